"""Random tables and queries. Each query has one right answer, whatever the order in which its rows are read."""

from typing import NamedTuple

CASTS = {
    "int": "bigint",
    "dec": "numeric(30,6)",
    "float": "float8",
    "text": "text",
    "bool": "boolean",
    "date": "date",
    "ts": "timestamp",
    "tz": "timestamptz",
    "span": "interval",
}
KINDS = ["int"] * 4 + ["dec", "text"] * 2 + ["float", "bool", "date", "ts", "tz", "span"]
COLUMNS = {"a": "int", "b": "int", "d": "dec", "f": "float", "s": "text", "p": "bool", "dt": "date", "ts": "ts"}
COLUMNS |= {"tz": "tz", "iv": "span"}
MOMENTS = ["2024-02-29 00:00:00", "2024-01-31 23:59:59.5", "2025-03-30 01:30:00", "2025-10-26 00:30:00"]
VALUES = {
    "int": ["0", "1", "1", "2", "2", "3", "4", "-1", "-3", "7", "100"],
    "dec": ["0.00", "1.00", "2.50", "-2.50", "0.05", "19.99", "3.00", "99.95", "0.35"],
    "float": ["0", "-0.0", "1", "2.5", "-0.25", "3.5", "1024"],
    "text": ["", "a", "A", "ab", "b", "a b", " a", "é", "a%", "12", "b,c"],
    "bool": ["true", "false"],
    "date": ["2024-02-29", "2024-01-31", "2025-12-31", "2024-03-01", "1969-12-31"],
    "ts": [*MOMENTS, "1969-12-31 23:59:59.999999"],
    "tz": [f"{moment}+00" for moment in MOMENTS],
    "span": ["1 day", "1 month", "30 hours", "-2 days", "90 minutes", "1 year 3 days 00:00:00.5", "0 seconds"],
}
EXTREMES = {
    "int": ["9223372036854775807", "-9223372036854775807", "4294967296", "9007199254740993"],
    "dec": ["9999999999.99", "-9999999999.99"],
    "float": ["NaN", "Infinity", "-Infinity"],
    "date": ["2900-12-31", "1600-01-01"],
    "ts": ["2900-12-31 23:59:59"],
}
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]

# A kind in braces is an expression of that kind, and `{x}` and `{y}` are two of any one kind.
SHARED = {
    "int": """{int} + {int}; {int} - {int}; {int} * {int}; - {int}; abs({int}); {int} % nullif({int}, 0); length({text});
        cast({dec} as bigint); cast({bool} as int)::bigint; ({date} - {date})::bigint; strpos({text}, {text})::bigint;
        extract(year from {date})::bigint; extract(dow from {ts})::bigint; extract(week from {date})::bigint;
        extract(hour from {span})::bigint; extract(day from {span})::bigint; extract(month from {tz})::bigint""",
    "dec": """{dec} + {dec}; {dec} - {int}; {dec} * {dec}; {int} * 1.15; {dec} * 1.075; - {dec}; abs({dec});
        round({dec}, 1); round({dec}); floor({dec}); ceil({dec}); cast({dec} as numeric(20,1));
        {int}::numeric(25,2); {dec} % 0.4""",
    "float": """{float} + {float}; {float} * {int}; {float} - round({dec}); - {float}; abs({float}); {int}::float8;
        round({float}); floor({float}); {float} / 4""",
    "text": """{text} || {text}; upper({text}); lower({text}); trim({text}); left({text}, {small}); reverse({text});
        right({text}, {small}); substr({text}, {small}, 2); replace({text}, {text}, 'x'); concat({text}, {int}, {bool});
        split_part({text}, ' ', 1); lpad({text}, {small}, '0'); {int}::text; {date}::text; {bool}::text; {ts}::text;
        concat_ws('-', {text}, {date}); regexp_replace({text}, '[a-z]', '#', 'g'); md5({text})""",
    "bool": """{x} {op} {y}; {x} {op} {y}; {int} {op} {int}; {int} {op} {dec}; {dec} {op} {float}; {date} {op} {ts};
        {bool} and {bool}; {bool} or {bool}; not {bool}; {x} is null; {x} is not null; {x} is distinct from {y};
        {x} is not distinct from {y}; {bool} is true; {bool} is not false; {int} between {int} and {int};
        {x} not between {y} and {x}; {int} in (1, 2, 3, 4, 100); {int} not in (1, null); {x} in ({y}, {x});
        {text} like 'a%'; {text} not ilike '%B'; {text} like {text}; {dec} in (1, 2.5, 0.05, 3, 7)""",
    "date": "{date} + {small}; {date} - {small}; {ts}::date; {tz}::date; date_trunc('month', {date})::date",
    "ts": """{ts} + {span}; {ts} - {span}; {date} + {span}; {date}::timestamp; date_trunc('week', {ts});
        date_trunc('hour', {ts}); {tz} at time zone 'Asia/Tokyo'; {tz} at time zone 'Europe/Paris'; {tz}::timestamp""",
    "tz": "{tz} + {span}; {ts}::timestamptz; date_trunc('day', {tz})",
    "span": "{span} + {span}; - {span}; {span} * {small}; {ts} - {ts}",
}
OWN = {
    "postgres": {
        "int": "{int} / nullif({int}, 0); {int} / {int}; cast({float} as bigint); width_bucket({dec}, 0, 10, 4)::bigint",
        "dec": """round({dec} / nullif({dec}, 0), 6); round({int} / 7.0, 6); round({int} * 1.0 / nullif({int}, 0), 3);
            trunc({dec}, 1); round({dec}, -1); extract(second from {ts}); extract(epoch from {span}); sign({dec});
            {float}::numeric(30,3); round(extract(year from {date}) / 7, 4)""",
        "text": """to_char({ts}, 'YYYY-MM-DD HH24:MI:SS.US Dy FMMonth IW Q'); {span}::text; {tz}::text; initcap({text});
            to_char({dec}, 'FM9,990.09'); to_char({int}, '9099'); to_char({dec}, '999.9'); translate({text}, 'ab', 'x')""",
        "bool": "{int} = any(array[{int}, {int}]); {x} <> all(array[{x}, {y}]); ({int}, {text}) {op} ({int}, {text})",
        "tz": "{ts} at time zone 'Europe/Paris'",
        "span": "age({ts}, {ts}); {span} * 1.5; {span} / 7; justify_interval({span})",
    },
    "duckdb": {
        "int": """{int} // nullif({int}, 0); date_diff('month', {ts}, {ts}); date_diff('week', {date}, {date});
            date_diff('hour', {ts}, {ts}); date_sub('month', {date}, {date}); extract(second from {ts}); year({date})""",
        "float": "{int} / 4; round({dec}) / 8; round({float}, 1)",
        "text": "strftime({ts}, '%Y-%m-%d %H:%M:%S.%f'); monthname({date}); string_split({text}, ',')[-1]",
        "date": "last_day({date})",
    },
}
ANY_KIND = """case when {bool} then {x} else {y} end; case when {bool} then {x} when {bool} then {y} end;
    case {int} when {int} then {x} else {y} end; coalesce({x}, {y}); nullif({x}, {y}); greatest({x}, {y}); least({x}, {y})"""
AGGREGATES = {
    "int": "count(*); count({x}); count(distinct {x}); sum({int}); sum(distinct {int}); min({int}); max({int})",
    "dec": "sum({dec}); sum({int} * {dec}); sum(distinct {dec}); min({dec}); max({dec})",
    "float": "sum({float}); min({float}); max({float})",
    "bool": "bool_and({bool}); bool_or({bool})",
}
# These are only close to the judge's, so they stand last in the outermost query.
INEXACT = {
    "postgres": "avg({int}); avg({dec}); avg({float}); avg(distinct {dec}); sum({dec}) / nullif(sum({int}), 0); "
    "stddev({small}); var_pop({small}); percentile_cont(0.95) within group (order by {dec})",
    "duckdb": "avg({int}); avg({dec}); sum({dec}) / nullif(sum({int}), 0); stddev({small}); median({small})",
}


class Column(NamedTuple):
    sql: str
    kind: str


def forms(text):
    return [form.strip() for form in text.split(";") if form.strip()]


class Generator:
    def __init__(self, random, dialect):
        self.random, self.dialect, self.names, self.tables = random, dialect, 0, {}

    def chance(self, share):
        return self.random.random() < share

    def pick(self, choices):
        return self.random.choice(list(choices))

    def name(self, start):
        self.names += 1
        return f"{start}{self.names}"

    def literal(self, kind, extremes=0.02):
        value = self.pick(EXTREMES[kind] if kind in EXTREMES and self.chance(extremes) else VALUES[kind])
        if self.chance(0.12):
            return f"null::{CASTS[kind]}"
        return f"({value})" if kind in ("dec", "bool") else f"'{value}'::{CASTS[kind]}"

    def table(self, name):
        """The query that makes a table."""
        self.tables[name] = {"id": "int", **COLUMNS}
        count, extremes = self.pick([0, 1, 3, 5, 6, 8, 9, 12]), self.pick([0, 0, 0.08])
        cell = lambda kind: self.literal(kind, extremes) + ("::numeric(12,2)" if kind == "dec" else "")
        rows = [f"({at}::bigint, {', '.join(map(cell, COLUMNS.values()))})" for at in range(max(count, 1))]
        return f"select * from (values {', '.join(rows)}) t(id, {', '.join(COLUMNS)}) where id < {count}"

    def fill(self, form, part, kind=None):
        kind = kind or self.pick(KINDS)
        parts = form.replace("}", "{").split("{")
        special = {"op": lambda: self.pick(COMPARISONS), "small": lambda: f"(({part('int')} % 4)::int)"}
        each = lambda name: special[name]() if name in special else part(kind if name in "xy" else name)
        return "".join(each(text) if at % 2 else text for at, text in enumerate(parts))

    def value(self, kind, scope, depth, nesting=0):
        """`nesting` is how deep its subqueries may go."""
        if nesting and self.chance(0.3 if kind == "bool" else 0.08):
            return self.subquery(kind, scope, nesting - 1)
        if depth <= 0 or self.chance(0.2):
            columns = [column.sql for column in scope if column.kind == kind]
            return self.pick(columns) if columns and self.chance(0.8) else self.literal(kind)
        part = lambda kind: self.value(kind, scope, depth - 1, nesting)
        if self.chance(0.2):
            # DuckDB's `greatest` orders intervals otherwise than its `>` does.
            usable = forms(ANY_KIND)[: -2 if (self.dialect, kind) == ("duckdb", "span") else None]
            return f"({self.fill(self.pick(usable), part, kind)})"
        form = self.pick(forms(SHARED[kind]) + forms(OWN[self.dialect].get(kind, "")))
        if (self.dialect, kind) == ("duckdb", "dec"):
            # DuckDB rounds a decimal where one type for it and its neighbour would have more than 38 digits.
            return f"({self.fill(form, part)})::numeric(18,4)"
        return f"({self.fill(form, part)}){'::bigint' if form.startswith('length') else ''}"

    def equality(self, left, right):
        kind = self.pick(["int", "int", "int", self.pick(KINDS)])
        operator = self.pick(["=", "=", "=", "=", "is not distinct from", "<"])
        return f"{self.value(kind, left, self.pick([0, 0, 1]))} {operator} {self.value(kind, right, 0)}"

    def subquery(self, kind, scope, nesting):
        outer = scope if self.chance(0.7) else []
        if kind == "bool" and self.chance(0.85):
            own = self.pick(KINDS)
            rows = self.query([own], outer, nesting)
            test = self.pick(["in", "not in", f"{self.pick(COMPARISONS)} {self.pick(['any', 'all'])}"])
            exists = f"({self.pick(['', 'not '])}exists ({rows}))"
            return exists if self.chance(0.45) else f"({self.value(own, scope, 1)} {test} ({rows}))"
        if self.chance(0.5):
            return f"({self.grouped([kind], outer, nesting, is_total=True)})"
        rows = self.query([kind], outer, nesting)
        return f"(select * from ({rows}) {self.name('q')} order by 1 {self.direction()} limit 1)"

    def direction(self):
        return self.pick(["", "desc", "nulls first", "desc nulls last"])

    def source(self, outer, nesting, lateral=None):
        alias = self.name("t")
        if nesting and (lateral or self.chance(0.3)):
            kinds = ["int", *(self.pick(KINDS) for _ in range(self.random.randint(1, 3)))]
            rows, columns = self.query(kinds, outer + (lateral or []), nesting - 1), dict(self.named(kinds))
            sql = f"{'lateral ' if lateral else ''}({rows}) {alias}({', '.join(columns)})"
        else:
            name = self.pick(self.tables)
            sql, columns = f"{name} {alias}", self.tables[name]
        return sql, [Column(f"{alias}.{name}", kind) for name, kind in columns.items()]

    @staticmethod
    def named(kinds):
        return [("id" if at == 0 else f"c{at}", kind) for at, kind in enumerate(kinds)]

    def rows(self, outer, nesting):
        """`from` and `where`, and the columns that they give."""
        sql, scope = self.source(outer, nesting)
        for at in range(self.pick([0, 0, 0, 1, 1, 2]) if nesting else self.pick([0, 0, 0, 1])):
            kind = self.pick(["", "", "left", "left", "right", "full", "cross"])
            is_lateral = kind in ("", "left", "cross") and self.chance(0.2)
            right, columns = self.source(outer, nesting, scope if is_lateral else None)
            on = self.equality(scope, columns)
            if kind == "full":
                on = f"{self.pick(c.sql for c in scope if c.kind == 'int')} = {columns[0].sql}"
            if self.chance(0.4):
                on += f" {'and' if kind == 'full' else self.pick(['and', 'or'])} "
                on += self.value("bool", scope + columns + outer, 1, kind == "" and nesting)
            if at == 0 and kind != "cross" and self.chance(0.2):
                sql, scope = f"{sql} {kind} join {right} using (id)", [*scope, *columns]
                return self.filtered(sql, [Column("id", "int"), *scope] if not outer else scope, outer, nesting)
            sql, scope = f"{sql} {kind} join {right}{'' if kind == 'cross' else f' on {on}'}", scope + columns
        return self.filtered(sql, scope, outer, nesting)

    def filtered(self, sql, scope, outer, nesting):
        conditions = [self.equality(scope, outer)] if outer and self.chance(0.75) else []
        conditions += [self.value("bool", scope + outer, 2, nesting)] if self.chance(0.45) else []
        return f"from {sql}{' where ' if conditions else ''}{' and '.join(conditions)}", scope

    def aggregate(self, kind, scope, over=""):
        choices = [
            form for form in forms(AGGREGATES.get(kind, "min({k}); max({k})")) if not (over and "distinct" in form)
        ]
        form = self.pick(choices).replace("{k}", f"{{{kind}}}")
        if kind == "text" and not over and self.chance(0.4):
            text = self.value("text", scope, 1)
            form = f"string_agg({self.pick(['', 'distinct '])}{text}, ',' order by {text} {self.direction()})"
        call = self.fill(form, lambda kind: self.value(kind, scope, self.pick([0, 0, 1])))
        call += f" filter (where {self.value('bool', scope, 1)})" if self.chance(0.2) else ""
        # DuckDB rounds a sum of decimals to the scale of whatever it meets, and PostgreSQL's sum of integers is a decimal.
        cast = {"int": "::bigint", "dec": "::numeric(18,4)" if self.dialect == "duckdb" else ""}.get(kind, "")
        return f"({call} {over}){cast}"

    def grouped(self, kinds, outer, nesting, is_total=False, inexact=False):
        rows, scope = self.rows(outer, nesting)
        picked = [] if is_total else self.random.sample(scope, min(len(scope), self.pick([0, 1, 1, 2, 3])))
        # DuckDB gives null for a key that a rollup has twice, under the two names that `using` gives it.
        if self.dialect == "duckdb" and any(key.sql.endswith(".id") for key in picked):
            picked = [key for key in picked if key.sql != "id"]
        keys = [
            key if self.chance(0.8) else Column(f"coalesce({key.sql}, {self.value(key.kind, scope, 1)})", key.kind)
            for key in picked
        ]
        listed = ", ".join(key.sql for key in keys)
        clause = (
            self.pick(["{}"] * 3 + ["rollup ({})", "cube ({})", f"grouping sets (({{}}), ({keys[0].sql}), ())"])
            if keys
            else ""
        )
        columns = [key for key in keys if "(" not in key.sql]

        def item(kind):
            own = [key.sql for key in keys if key.kind == kind]
            if kind == "int" and keys and clause != "{}" and self.chance(0.3):
                return f"grouping({listed})::bigint"
            if own and self.chance(0.7):
                return self.pick(own)
            return (
                self.value(kind, [*columns, Column(self.aggregate(kind, scope), kind)], 1)
                if self.chance(0.2)
                else self.aggregate(kind, scope)
            )

        items = [item(kind) for kind in kinds]
        if inexact:
            items.append(self.fill(self.pick(forms(INEXACT[self.dialect])), lambda kind: self.value(kind, scope, 0)))
        having = f" having {item('int')} {self.pick(COMPARISONS)} {self.value('int', columns, 0, nesting)}"
        having = having if self.chance(0.25) else ""
        total = "" if "(count(" in items[0] or "(sum(" in items[0] else " group by ()"
        return f"select {', '.join(items)} {rows}{' group by ' + clause.format(listed) if keys else total}{having}"

    def window(self, kind, scope):
        partition = f"partition by {self.value(self.pick(KINDS), scope, 0)}" if self.chance(0.6) else ""
        by = f"{self.value(self.pick(KINDS), scope, 1)} {self.direction()}"
        whole = ", ".join([by, *(column.sql for column in scope)])
        ends = [
            "unbounded preceding",
            "2 preceding",
            "1 preceding",
            "current row",
            "1 following",
            "unbounded following",
        ]
        start = self.random.randrange(5)
        frame = f"between {ends[start]} and {ends[self.random.randrange(max(start, 1), 6)]}"
        number = f"{self.value(self.pick(['int', 'dec']), scope, 0)} {self.direction()}"
        value = lambda: self.value(kind, scope, 1)
        if kind == "int" and self.chance(0.3):
            call, order = self.pick(
                [("rank()", by), ("dense_rank()", by), ("row_number()", whole), ("ntile(3)", whole)]
            )
            return f"({call} over ({partition} order by {order}))::bigint"
        if self.chance(0.3):
            call = self.pick([f"lag({value()})", f"lead({value()}, 2)", f"lag({value()}, 1, {value()})"])
            framed = self.pick([f"first_value({value()})", f"last_value({value()})", f"nth_value({value()}, 2)"])
            return self.pick(
                [
                    f"{call} over ({partition} order by {whole})",
                    f"{framed} over ({partition} order by {whole} rows {frame})",
                ]
            )
        order = self.pick(
            [
                "",
                f"order by {by}",
                f"order by {whole} rows {frame}",
                f"order by {number} range {frame}",
                f"order by {by} groups {frame}",
            ]
        )
        return self.aggregate(kind, scope, f"over ({partition} {order})")

    def query(self, kinds, outer, nesting):
        shape = self.random.random()
        if shape < 0.25:
            return self.grouped(kinds, outer, nesting)
        if shape < 0.37 and nesting:
            operator = f"{self.pick(['union', 'union', 'intersect', 'except'])} {self.pick(['', 'all'])}"
            return f"({self.query(kinds, outer, nesting - 1)}) {operator} ({self.query(kinds, outer, nesting - 1)})"
        if shape < 0.45 and nesting:
            name, own, known = self.name("w"), ["int", *kinds], dict(self.tables)
            start = f"with {name}({', '.join(dict(self.named(own)))}) as ({self.query(own, [], nesting - 1)})"
            if self.chance(0.3):
                shown = ", ".join(f"c{at + 1} as v{at}" for at in range(len(kinds)))
                tests = ["id is null", "id > 2", "id = 1", "id in (0, 3)", "id < 4 and c1 is not null"]
                reads = (f"select {shown} from {name} where {self.pick(tests)}" for _ in range(2))
                return f"{start} {' union all '.join(reads)}"
            self.tables[name] = dict(self.named(own))
            rest, self.tables = self.query(kinds, outer, nesting - 1), known
            return f"{start} select * from ({rest}) {self.name('q')}"
        rows, scope = self.rows(outer, nesting)
        # One such window has one answer. Two could number the same rows differently.
        window = self.random.randrange(len(kinds)) if self.chance(0.3) else None
        item = lambda at, kind: (
            self.window(kind, scope) if at == window else self.value(kind, scope + outer, 2, nesting)
        )
        sql = f"select {self.pick(['', '', '', 'distinct '])}{', '.join(f'{item(at, kind)} as v{at}' for at, kind in enumerate(kinds))} {rows}"
        order = ", ".join(f"{at + 1} {self.direction()}" for at in range(len(kinds)))
        return (
            f"{sql} order by {order} limit {self.pick([0, 1, 2, 5])} offset {self.pick([0, 0, 1])}"
            if self.chance(0.15)
            else sql
        )

    def statement(self):
        kinds = [self.pick(KINDS) for _ in range(self.random.randint(1, 3))]
        nesting = self.pick([0, 1, 1, 2])
        return self.grouped(kinds, [], nesting, inexact=True) if self.chance(0.1) else self.query(kinds, [], nesting)

    def model(self):
        """A query to store, and the columns that later queries then find."""
        kinds = ["int", *(self.pick(KINDS) for _ in range(4))]
        columns = dict(self.named(kinds))
        casts = ", ".join(f"{name}::{CASTS[kind]} as {name}" for name, kind in columns.items())
        order = ", ".join(str(at + 1) for at in range(len(kinds)))
        return (
            f"select {casts} from ({self.query(kinds, [], 1)}) m({', '.join(columns)}) order by {order} limit 15",
            columns,
        )
