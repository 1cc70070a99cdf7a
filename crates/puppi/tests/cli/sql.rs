//! SQL in a project: dialects, names and rules. Its values are tested in `tests/sql`, and a few here, which a cluster runs too.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::*;
use crate::servers::Database;

const TABLES: [(&str, &str); 3] = [
    (
        "a",
        "(0, 1, 2, 1.5), (1, 1, null, 'NaN'), (2, null, 0, 1.5), (3, 4, 1, 1.5), (4, 4, 3, 1.5), (5, 4, 3, 1.5), (6, 9, 1, null)",
    ),
    ("b", "(3, 1, 20, 0.5), (4, 4, 30, 0.5), (5, 4, null, 0.5), (9, null, 10, 0.5)"),
    ("c", "(9, 0, 7, 0.5), (10, 4, 8, 0.5)"),
];

const QUERIES: &[&str] = &[
    // Two sides of a join with a column of the same name.
    "select c.id from a right join c on a.k = c.id where a.id is null",
    "select c.id from c left join a on a.k = c.id where a.id is null",
    "select a.id from a left join c on a.k = c.id where c.id is null",
    "select x.id from (select distinct id, k from a) x right join b on x.id = b.k where x.k is null",
    "select a.id, b.id as other from a full join (select * from b where v > 10) b on a.k = b.k where coalesce(a.v, 0) < 2",
    "select c.id, g.one from c join (select a.id as one, b.id from a left join b on a.k = b.id group by a.id, b.id) g on c.id = g.id",
    "select a.v, b.v as other from a join b on a.id = b.id join a z on z.id = b.id order by b.v limit 1",
    // Joins with no equality, over several partitions.
    "select a.id, g.k from a left join (select k from b group by k) g on a.id < g.k",
    "select x.id, g.k from (select distinct id from a) x right join (select k from b group by k) g on x.id > g.k + 2",
    "select id from a where exists (select 1 from (select k from b group by k) g where g.k < a.k) or id = 1",
    // Ranges of row groups.
    "select id from a where f > 2",
    "select id from a where f <> 1.5",
    "select id from a where id > 4 or k is null",
    "select min(k) as low, max(k) as high, min(v + 1) as next from a",
    // Repeats.
    "select k from a except all select k from b",
    "select k, f from a except all select k, f from a where id > 4",
    "select k from a intersect all select k from b",
    "select k from a except select k from b",
    // Nulls in a list.
    "select id from a where id not in (select k from b)",
    "select id from a where k not in (select id from b)",
    "select id from a where 30 not in (select k from b)",
    "select id from a where id not in (select k from b) or id = 1",
    "select id from a where k not in (select id from b where id > 99) or id = 1",
    "select id from a where (id in (select k from b)) is null",
    "select id from a where not (k in (select id from c) and v > 0)",
    "select id from a where id not in (select z.k from a z where z.v < a.v)",
    "select id from a where v not in (select z.id from a z where z.k = a.k)",
    // Precedence.
    "select a.id from a join b on a.k is not distinct from b.k and a.id is distinct from b.id",
    "select id from a where id > 2 and k is distinct from 4 or not v is distinct from 0 and id < 9",
    "select id from a where (k > 1) is distinct from (v > 1) and id > 3",
    "select distinct case when k = v then k else 0 end as same from (select distinct case when k = v then k else 0 end as k, v from a) x",
];

pub fn project() -> Project {
    let table = |(key, rows)| {
        let rows = str::replace(rows, "'NaN'", "cast('NaN' as double)");
        format!("source({{ key: {key:?}, sql: \"select * from (values {rows}) t(id, k, v, f)\" }});")
    };
    let query = |(index, sql)| format!("model({{ key: \"q{index}\", sql: {sql:?} }});");
    Project::new(&TABLES.into_iter().map(table).chain(QUERIES.iter().enumerate().map(query)).join("\n"))
}

pub fn assert_rows_are_those_of_postgres(project: &Project) {
    let database = Database::new();
    for (name, rows) in TABLES {
        database
            .sql(&format!("create table {name} (id int, k int, v int, f float8); insert into {name} values {rows}"));
    }
    project.json("run", 0);
    let sorted = |rows: Value| rows.as_array().unwrap().iter().map(Value::to_string).sorted().collect_vec();
    let wrong = QUERIES.iter().enumerate().filter_map(|(index, sql)| {
        let right = database.sql(&format!("select coalesce(json_agg(q), '[]') from ({sql}) q"));
        let (right, given) =
            (sorted(serde_json::from_str(&right).unwrap()), sorted(project.rows(&format!("q{index}"))));
        (given != right).then(|| format!("{sql}\n  gave {given:?}\n  not {right:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn rows_are_those_that_postgres_gives() {
    assert_rows_are_those_of_postgres(&project());
}

#[test]
fn a_filter_skips_the_row_groups_that_cannot_pass_it() {
    let project = Project::new(r#"source({ key: "a", sql: "select value as id from range(150000)" });"#);
    project.json("run", 0);
    assert_eq!(project.query("select count(*) as n from a where id >= 149000"), json!([{ "n": 1000 }]));
    assert_has(&scan_of(&project, "select id from a where id >= 149000"), "gave 1000, read 18928");
}

/// The line of `explain analyze` on the scan of `a`.
fn scan_of(project: &Project, sql: &str) -> Value {
    let lines = project.query(&format!("explain analyze {sql}"));
    lines
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line["plan"].clone())
        .find(|line| line.to_string().contains("scan a"))
        .unwrap()
}

#[test]
fn a_join_starts_with_its_smallest_result_and_its_keys_filter_the_scan_of_a_large_table() {
    let project = Project::new(
        r#"source({ key: "a", sql: "select value as id, value / 1000 as day, value % 5000 as item from range(150000)" });
        source({ key: "days", sql: "select value as day, 'day ' || value as name from range(150)" });
        source({ key: "items", sql: "select value as item, value % 2 as kind from range(5000)" });"#,
    );
    project.json("run", 0);
    let sql =
        "select count(*) as n from items join a using (item) join days using (day) where name = 'day 3' and kind = 1";
    assert_eq!(project.query(sql), json!([{ "n": 500 }]));
    assert_has(&scan_of(&project, sql), "gave 1000, read 65536");
    let steps = project.query(&format!("explain {sql}")).to_string();
    assert!(steps.find("join on item").unwrap() < steps.find("join on day").unwrap(), "{steps}");
}

#[test]
fn a_query_that_is_read_twice_runs_once_for_the_rows_that_its_readers_want() {
    let project =
        Project::new(r#"source({ key: "a", sql: "select value as id, value % 10 as year from range(1000)" });"#);
    project.json("run", 0);
    let sql = "with c as (select year, sum(id) as total from a group by year)
               select y.total - x.total as n from c x, c y where x.year = 1 and y.year = 2";
    assert_eq!(project.query(sql), json!([{ "n": 100 }]));
    assert_has(&scan_of(&project, sql), "gave 200, read 1000");
}

#[test]
fn keys_that_repeat_on_both_sides_of_in_and_intersect_are_not_paired_off() {
    let project = Project::new(r#"source({ key: "a", sql: "select value as id, value % 2 as k from range(2000)" });"#);
    project.json("run", 0);
    for sql in [
        "select count(*) from a where k in (select k from a)",
        "select id / 1000 from a intersect select id / 1000 from a",
        "select k from a except select k from a",
    ] {
        let steps = project.query(&format!("explain analyze {sql}")).to_string();
        let (_, inputs) = steps.split_once(" join on ").unwrap();
        assert!(inputs.split("aggregate by").nth(1).unwrap().split(')').next().unwrap().ends_with("gave 2"), "{steps}");
    }
}

#[test]
fn the_dialect_is_the_assets_or_else_the_projects() {
    let project = Project::new(
        r#"source({ key: "a", sql: "select 7 as v" });
        const half = "select v / 2 as v from a";
        model({ key: "plain", sql: half });
        model({ key: "pg", sql: half, dialect: "postgres" });
        model({ key: "code", dialect: "duckdb", deps: ["a"], run: async (ctx) => (await ctx.query(half)).rows,
          checks: { rules: { fraction: { expect: "1 / 2 > 0" } } } });"#,
    );
    let halves = || ["plain", "pg", "code"].map(|key| project.rows(key)[0]["v"].as_f64().unwrap());
    project.json("run", 0);
    assert_eq!((halves(), project.query("select 1 / 2 as v")), ([3.0, 3.0, 3.5], json!([{ "v": 0 }])));
    project.cli_with("query --dialect duckdb", "select 1 / 2").exits(0).says("0.5");
    project.configure(r#"dialect: "duckdb""#);
    project.cli("deploy").exits(0);
    assert_eq!(project.asset("plain")["staleness"], "stale");
    project.json("run", 0);
    assert_eq!((halves(), project.query("select 1 / 2 as v")), ([3.5, 3.0, 3.5], json!([{ "v": 0.5 }])));
    project.configure(r#"dialect: "duck""#);
    project.cli("deploy").exits(2).says("duckdb");
}

#[test]
fn a_table_is_found_by_its_dotted_name_in_any_case_and_is_listed() {
    let project = Project::new(
        r#"source({ key: "core/sale", run: () => [{ userId: 1, status: "paid", tags: ["a"] }, { userId: 2, status: 0, tags: [] }] });
        model({ key: "m", schema: { userId: "integer", tag: "string" },
          sql: "select sale.USERID, unnest(tags) as tag from Core.Sale where status = 'paid' and 'a' = any(tags)" });"#,
    );
    project.json("run", 0);
    assert_eq!(project.rows("m"), json!([{ "userId": 1, "tag": "a" }]));
    assert_eq!(
        project.query("select userid from core.sale where status = 0 or status like 'x%'"),
        json!([{ "userId": 2 }])
    );
    assert_eq!(pairs(&project.query("show tables"), "table_schema", "table_name"), "core:sale public:m");
    let columns = project.query("select * from information_schema.columns where table_name = 'm'");
    assert_eq!(pairs(&columns, "column_name", "data_type"), "userId:bigint tag:text");
    assert_eq!(pairs(&project.query("describe public.m"), "column_name", "data_type"), "userId:bigint tag:text");
}

#[test]
fn a_rule_fails_a_nan_can_use_a_window_and_can_end_in_a_comment() {
    let project = Project::new(
        r#"source({ key: "known", run: () => [{ id: 1 }] });
        source({ key: "a", run: () => [{ id: 1, total: 2.5, ref: 9 }, { id: 2, total: NaN, ref: null }, { id: 3, total: 1.5, ref: null }],
          checks: { references: { ref: { asset: "known", column: "id", tolerance: 0.5 } }, rules: {
            positive: { expect: "total >= 0; -- why" },
            first: { expect: "row_number() over (order by id) < 3" },
            own: { sql: (ctx) => `select * from ${ctx.output} where id = 1; -- why` } } } });"#,
    );
    let checks = attempt(&project.json("run", 1), "a")["checks"].clone();
    assert_eq!(pairs(&checks, "name", "result").matches(":fail").count(), 4, "{checks}");
    let evidence = project.json("quarantine a", 0);
    let ids = evidence["findings"].as_array().unwrap().iter().map(|finding| {
        let rows = project.query(finding["query"].as_str().unwrap());
        format!(
            "{}:{}",
            finding["check"].as_str().unwrap(),
            rows.as_array().unwrap().iter().map(|row| &row["id"]).join(",")
        )
    });
    assert_eq!(ids.sorted().join(" "), "first:3 own:1 positive:2 references.ref:1");
}
