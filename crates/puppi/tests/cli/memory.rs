//! SQL under a limit on its memory, and tables of many columns.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::*;

/// Spilt files stay open, so puppi must not stop at a low soft limit on them.
fn limited(project: &Project, arguments: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut shell = project.program("sh");
    shell.args(["-c", r#"ulimit -Sn 16 && exec "$0" "$@""#]).arg(binary()).args(arguments);
    Output::of(shell.envs(variables.iter().copied()))
}

fn query_within(project: &Project, memory: &str, sql: &str) -> Output {
    limited(project, &["query", sql, "--format", "jsonl"], &[("PUPPI_SQL_MEMORY", memory)])
}

/// Each table has 16 MB of keys, and half of them are in the other too.
fn two_tables() -> Project {
    let project = Project::new(
        r#"const rows = (from: number) => `select value as id, repeat('x', 400) || value as k from range(${from}, ${from + 40000})`;
        source({ key: "a", sql: rows(0) });
        source({ key: "b", sql: rows(20000) });"#,
    );
    project.json("run", 0);
    project
}

#[track_caller]
fn assert_counts(project: &Project, cases: &[(&str, i64)]) {
    for (sql, count) in cases {
        let row: Value = query_within(project, "4M", sql).exits(0).json();
        assert_eq!(row, json!({ "n": count }), "{sql}");
    }
}

#[test]
fn models_and_checks_finish_under_a_memory_limit() {
    let project = Project::new(
        r#"source({ key: "a", sql: "select value as id, repeat(cast(value as varchar), 16) as text from range(300000)",
          checks: { unique: { columns: "text" } } });
        model({ key: "joined", sql: "select x.id, y.text from a x join a y on x.text = y.text where x.id >= y.id",
          checks: { references: { text: { asset: "a", column: "text" } } } });
        model({ key: "sorted", sql: "select * from a order by text desc" });"#,
    );
    let run = limited(&project, &["run", "--json"], &[("PUPPI_SQL_MEMORY", "16MB")]);
    assert_eq!(pairs(&run.exits(0).json()["attempts"], "status", "rows"), ["success:300000"; 3].join(" "));
    limited(&project, &["run", "--force"], &[("PUPPI_SQL_MEMORY", "lots")]).exits(1).says("must be a size");
}

#[test]
fn every_kind_of_join_spills() {
    assert_counts(
        &two_tables(),
        &[
            ("select count(*) as n from a join b using (k)", 20_000),
            ("select count(*) - count(b.id) as n from a left join b using (k)", 20_000),
            ("select count(a.id) + count(b.id) + count(*) as n from a full join b using (k)", 140_000),
            ("select min(id) as n from a where k in (select k from b)", 20_000),
            ("select max(id) as n from a where k not in (select k from b)", 19_999),
            ("select count(*) as n from a where not exists (select from b where b.k = a.k and b.id > 30000)", 30_001),
        ],
    );
}

#[test]
fn a_join_spills_when_one_key_has_too_many_rows() {
    let one_key =
        |table, key| format!("(select id, k, case when id % 20000 > 0 then {key} end as one from {table}) {table}");
    let (a, b) = (one_key("a", "id / 100000"), one_key("b", "id / 100000 + 1"));
    let sql = format!("select count(a.k) + count(b.k) + count(*) as n from {a} full join {b} on a.one = b.one");
    assert_counts(&two_tables(), &[(&sql, 160_000)]);
}

#[test]
fn aggregates_windows_and_kept_queries_spill() {
    let lengths = (0..40_000).map(|id: i64| 400 + id.to_string().len() as i64).sum::<i64>();
    assert_counts(
        &two_tables(),
        &[
            ("select length(string_agg(k, '')) as n from a", lengths),
            ("select sum(length(s)) as n from (select string_agg(k, '') as s from a group by id % 100)", lengths),
            ("select count(distinct k) + count(*) as n from a", 80_000),
            (
                "select sum(total) + sum(length(k)) as n from (select k, count(id) over () as total from a)",
                1_600_000_000 + lengths,
            ),
            (
                "select max(place) as n from (select row_number() over (partition by id % 4 order by k) as place from a)",
                10_000,
            ),
            ("with c as (select k, count(*) from a group by k) select count(*) as n from c join c d using (k)", 40_000),
        ],
    );
}

#[test]
fn what_cannot_spill_is_refused_and_so_is_a_spill_past_its_cap() {
    let project = two_tables();
    let large = "(select repeat('x', 4000) || value as v from range(100000))";
    for sql in [
        format!("select len(array_agg(v)) from {large}"),
        format!("select count(m) from (select max(v) over () as m from {large})"),
    ] {
        query_within(&project, "4M", &sql).exits(1).says("raise PUPPI_SQL_MEMORY");
    }
    let join = ["query", "select count(*) from a join b using (k)"];
    limited(&project, &join, &[("PUPPI_SQL_MEMORY", "4M"), ("PUPPI_SQL_DISK", "1M")])
        .exits(1)
        .says("raise PUPPI_SQL_DISK");
}

#[test]
fn a_table_of_the_most_columns_loads_in_little_memory_and_can_be_filtered_and_compared() {
    let project = Project::new(r#"source({ key: "a", file: "a.csv" });"#);
    for last in [1, 2] {
        let row = |id: i32| [id].into_iter().chain([0; 9998]).chain([last * id]).join(",");
        project.put("a.csv", format!("{}\n{}\n{}\n", (0..10_000).map(|at| format!("c{at}")).join(","), row(0), row(1)));
        project.json("deploy", 0);
        let mut shell = project.program("sh");
        Output::of(
            shell.args(["-c", r#"ulimit -d 3500000 && exec "$0" run"#]).arg(binary()).env("TOKIO_WORKER_THREADS", "2"),
        )
        .exits(0);
    }
    assert_eq!(project.query("select * from a where c0 > 0")[0]["c9999"], 2);
    let rows = &project.json("diff a --key c0", 0)["by_key"];
    assert_eq!(
        [&rows["changed"], &rows["unchanged"], &rows["samples"][0]["cells"][0]["column"]],
        [&json!(1), &json!(1), &json!("c9999")]
    );
}
