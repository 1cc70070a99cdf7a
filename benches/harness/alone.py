"""The workloads that set puppi against itself: `scale`, `contract`, `batches`, `wide` and the like."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace

from . import answers, events
from .measure import Contender, Session, measure
from .peers import EMIT_ROWS, SQL_ROWS, aggregated, contender, emitted
from .pipeline import Asset, Column, File, Pipeline, Query
from .process import Command, Failure, call
from .report import Report, Target
from .tools import puppi


def scale(session: Session) -> Iterator[Report]:
    for name, pipeline, full in (("emit", emitted, EMIT_ROWS), ("sql", aggregated, SQL_ROWS)):
        rows = session.scaled(full)
        sizes = [contender(session, "puppi", pipeline(size), f"{name} {size:,}") for size in (rows, rows * 10)]
        results = measure(sizes, session.repeat)
        small, large = results.values()
        memory = large.peak_mib / small.peak_mib if large.peak_mib and small.peak_mib else None
        targets = [Target("time", large.median / small.median, "at most", 11), Target("memory", memory, "at most", 1.5)]
        yield Report(f"`scale`: `{name}` at ten times the rows", results, targets)


def contract(session: Session) -> Iterator[Report]:
    rows = session.scaled(EMIT_ROWS)
    [clean] = emitted(rows)
    last_row = f'await ctx.emit({{ ...event({rows - 1}), qty: "many" }});'
    run = f"async (ctx) => {{ await emitEvents(ctx, {rows - 1}); {last_row} }}"
    spoiled = f'source({{ key: "events", schema: {puppi.schema(clean)}, run: {run} }});'
    yield _contract(session, "emit", rows, clean, spoiled)

    rows = session.scaled(SQL_ROWS)
    clean = Asset("events", events.COLUMNS, File(events.csv(rows)))
    copy = shutil.copyfile(events.csv(rows), session.scratch / "spoiled.csv")
    with copy.open("a") as file:
        file.write(f"{rows},0,many,view,user0@example.com,0.0,true,\n")
    yield _contract(session, "CSV", rows, clean, puppi.declaration(replace(clean, body=File(copy))))


def batches(session: Session) -> Iterator[Report]:
    rows = session.scaled(EMIT_ROWS)
    [source] = emitted(rows)
    columns = (Column("n", "integer"), Column("qty", "integer"), Column("letters", "integer"))
    query = Query("select count(*) as n, sum(qty) as qty, sum(length(email)) as letters from $events")
    tally = Asset("tally", columns, query)
    reader = f"""model({{
  key: "tally",
  schema: {puppi.schema(tally)},
  run: async (ctx) => {{
    const tally = {{ n: 0, qty: 0, letters: 0 }};
    for await (const rows of ctx.input("events").batches()) {{
      for (const row of rows) {{
        tally.n += 1;
        tally.qty += row.qty;
        tally.letters += row.email.length;
      }}
    }}
    await ctx.emit(tally);
  }},
}});"""
    reading = _declared(session, "read", [puppi.declaration(source), reader], [source, tally])
    folder = session.scratch / reading.name
    emitting = Contender("emit", puppi.run(session.puppi, folder, "events"))
    results = measure([emitting, replace(reading, command=puppi.run(session.puppi, folder, "tally"))], session.repeat)
    target = Target("read / emit", results["read"].median / results["emit"].median, "at most", 1.5)
    yield Report(f"`batches`: {rows:,} rows read into JavaScript", results, [target])


def appends(session: Session) -> Iterator[Report]:
    count, batch = session.scaled(1000), 1000
    columns = "id, id % 1000 as user_id, concat('user', id % 1000) as email"
    contenders = []
    for name, writes, rows in ((f"{count:,} appends", count, batch), ("one write", 1, count * batch)):
        ids = f"select coalesce($cursorFrom, 0) + value as id from generate_series(1, {rows})"
        source = f'source({{ key: "a", mode: "incremental", cursor: "id", sql: "select {columns} from ({ids})" }});'
        folder = session.scratch / name
        puppi.deploy(session.puppi, folder, [source])
        for _ in range(writes):
            puppi.run(session.puppi, folder).output()
        query = "select count(*) as n, sum(id) as ids, sum(user_id + length(email)) as rest from a"
        contenders.append(Contender(name, Command([session.puppi, "query", "--json", query], folder)))
    if len({contender.command.output() for contender in contenders}) != 1:
        raise Failure("the two tables differ")
    results = measure(contenders, max(session.repeat, 15))
    many, one = (result.median for result in results.values())
    yield Report(
        f"`appends`: reading {count * batch:,} rows", results, [Target("appends / one write", many / one, "at most", 2)]
    )


def files(session: Session) -> Iterator[Report]:
    count, rows, inbox = session.scaled(20_000), 10, session.scratch / "in"
    inbox.mkdir()
    for number in range(count):
        lines = "".join(f"{number * rows + row},user{row},{row + 1}\n" for row in range(rows))
        (inbox / f"{number:05}.csv").write_text(f"id,name,qty\n{lines}")
    options = f"""file: {json.dumps(f"{inbox}/*.csv")}, schema: {{ id: "integer", name: "string", qty: "integer" }},
      checks: {{ rules: {{ sold: {{ expect: "qty > 0" }} }} }}"""

    def loading(name: str, mode: str) -> Contender:
        folder = session.scratch / name
        puppi.deploy(session.puppi, folder, [f'source({{ key: "a", {mode} {options} }});'])

        def check() -> None:
            if json.loads(call([session.puppi, "assets", "a", "--json"], folder))["rows"] != count * rows:
                raise Failure(f"{name}: the wrong number of rows")

        return Contender(name, puppi.run(session.puppi, folder, "--full-refresh"), check)

    results = measure([loading("deliveries", 'mode: "incremental",'), loading("one table", "")], session.repeat)
    yield Report(f"`files`: {count:,} files of {rows} rows", results, [])


def memory(session: Session) -> Iterator[Report]:
    rows, folder = session.scaled(SQL_ROWS), session.scratch / "memory"
    queries = {
        "join": 'sql: "select x.id, y.email from events x join events y on x.id = y.id"',
        "sort": 'sql: "select * from events order by email, id"',
        "unique": 'sql: "select id, email from events", checks: { unique: { columns: ["id", "email"] } }',
    }
    source = puppi.declaration(Asset("events", events.COLUMNS, File(events.csv(rows))))
    puppi.deploy(
        session.puppi, folder, [source, *(f'model({{ key: "{key}", {body} }});' for key, body in queries.items())]
    )
    puppi.run(session.puppi, folder, "events").output()

    def limited(key: str) -> Contender:
        def check() -> None:
            if json.loads(call([session.puppi, "assets", key, "--json"], folder))["rows"] != rows:
                raise Failure(f"{key}: the wrong number of rows")

        return Contender(key, replace(puppi.run(session.puppi, folder, key), env={"PUPPI_SQL_MEMORY": "100M"}), check)

    results = measure([limited(key) for key in queries], session.repeat)
    yield Report(f"`memory`: {rows:,} rows with PUPPI_SQL_MEMORY=100M", results, [])


def wide(session: Session) -> Iterator[Report]:
    def contenders(width: int) -> list[Contender]:
        folder, names = session.scratch / str(width), [f"c{place}" for place in range(width)]
        schema = json.dumps(dict.fromkeys(names, "integer"))
        puppi.deploy(session.puppi, folder, [f'source({{ key: "a", file: "a.csv", schema: {schema} }});'])
        for last in (1, 2):
            rows = [names, *([str(row)] * (width - 1) + [str(last)] for row in range(10))]
            (folder / "a.csv").write_text("".join(",".join(row) + "\n" for row in rows))
            puppi.run(session.puppi, folder).output()
        commands = {
            "filter": ["query", f"select {', '.join(names)} from a where c0 > 5", "--format", "csv"],
            "diff": ["diff", "a", "--key", "c0"],
            "load": ["run", "--force"],
        }
        return [
            Contender(f"{name} {width:,}", Command([session.puppi, *own], folder)) for name, own in commands.items()
        ]

    width = session.scaled(2000, least=2)
    pairs = list(zip(contenders(width), contenders(5 * width), strict=True))
    results = measure([each for pair in pairs for each in pair], session.repeat)
    targets = [Target(b.name, results[b.name].median / results[a.name].median, "under", 7) for a, b in pairs]
    yield Report("`wide`: five times the columns", results, targets)


def _contract(session: Session, kind: str, rows: int, clean: Asset, spoiled: str) -> Report:
    contenders = [
        _declared(session, f"{kind}, no schema", [puppi.declaration(clean, contract=False)], [clean]),
        contender(session, "puppi", [clean], f"{kind}, schema"),
        _held(session, f"{kind}, last row wrong", spoiled),
    ]
    results = measure(contenders, session.repeat)
    bare, checked, held = (result.median for result in results.values())
    targets = [
        Target("cost of the contract", (checked / bare - 1) * 100, "under", 3, "%"),
        Target("last row wrong / clean", held / checked, "at most", 2),
    ]
    return Report(f"`contract`: {rows:,} rows by {kind}", results, targets)


def _declared(session: Session, name: str, declarations: list[str], equivalent: Pipeline) -> Contender:
    """A project given as TypeScript, which must store what the equivalent pipeline would."""
    folder = session.scratch / name
    puppi.deploy(session.puppi, folder, declarations)
    return Contender(
        name,
        puppi.run(session.puppi, folder),
        lambda: answers.check(name, puppi.export(session.puppi, folder, equivalent), equivalent),
    )


def _held(session: Session, name: str, declaration: str) -> Contender:
    """A project whose every write must be held by its contract, rather than fail for another reason."""
    folder = session.scratch / name
    puppi.deploy(session.puppi, folder, [declaration])

    def check() -> None:
        asset = json.loads(call([session.puppi, "assets", "events", "--json"], folder))
        if asset["latest"] or not asset["held"] or len(asset["materializations"]) != session.repeat + 1:
            raise Failure(f"{name}: not every write was held")

    return Contender(name, replace(puppi.run(session.puppi, folder), exit_code=1), check)
