//! Reviews, unit tests, column lineage, and dry runs of SQL.

use serde_json::{Value, json};

use crate::harness::*;

const CODE: &str = r#"source({ key: "raw/sale", file: "sale.csv" });
model({ key: "core/sale", sql: `select id, day, price * qty as total, note from "raw/sale" where qty > 0`,
  checks: { unique: { columns: "id" }, rules: { small: { expect: "total < 100" } } } });
model({ key: "daily", sql: `select day, sum(total) as total from "core/sale" group by day` });
model({ key: "score", run: async (ctx) => (await ctx.input("core/sale").rows()).map(({ id, note }) => ({ id, long: note?.length > 2 })) });
destination({ key: "out", from: "core/sale", file: "out.csv" });"#;

fn started() -> Project {
    let project = Project::new(CODE);
    project
        .put("sale.csv", "id,day,price,qty,note\n1,2025-01-01,10,1,a\n2,2025-01-01,20,2,`x`|y\n3,2025-01-02,5,0,c\n");
    project.json("run", 0);
    project
}

#[test]
fn a_review_shows_rows_columns_and_destinations_and_leaves_production_untouched() {
    let project = started();
    let state = || ["assets", "assets daily", "runs", "deployments", "env list"].map(|line| project.json(line, 0));
    let (before, files) = (state(), project.data_files());
    assert_eq!(project.json("review", 0)["assets"], json!([]));
    project.code(&CODE.replace("qty as total, note", "qty * qty as total").replace("where qty > 0", "where id > 1"));
    let review = project.json("review", 0);
    let counts = |place: usize| {
        ["added", "removed", "changed"].map(|own| review["assets"][place]["diff"]["by_key"][own].clone())
    };
    assert_eq!(pairs(&review["assets"], "key", "code"), "core/sale:changed daily:unchanged score:unchanged");
    assert_eq!([counts(0), counts(1)], [[1, 1, 1], [2, 1, 0]]);
    assert_eq!(review["broken_destinations"], json!([{ "key": "out", "reason": "its readers lose note" }]));
    insta::assert_snapshot!(stable(&project.cli("review --quiet").exits(0).stdout));

    project.code(
        &CODE
            .replace("price * qty", "price * qty * 3")
            .replace(", note from", ", note || repeat(chr(96), 3) as note from"),
    );
    insta::assert_snapshot!(project.cli("review --quiet --format markdown").exits(1).stdout);
    project.code(&CODE.replace(r#"file: "sale.csv""#, r#"file: "sale.csv", schema: { id: "string" }"#));
    assert_eq!(project.json("review", 1)["quarantined"], json!(["raw/sale"]));
    project.json("gc", 0);
    assert_eq!((state(), project.data_files()), (before, files));
}

const TESTS: &str = r#"
unit_tests:
  - name: totals
    model: core/sale
    given:
      - input: source('raw', 'sale')
        rows:
          - { id: 1, price: 2.50, qty: 2, day: 2025-03-01 }
          - { id: 2, price: 900, qty: 1 }
          - { id: 3 }
    expect:
      rows: [{ id: 2, total: 900 }, { id: 1, total: 5, day: 2025-03-01 }]
  - name: code
    model: score
    given:
      - { input: core/sale, format: csv, fixture: notes }
    expect: { format: sql, rows: "select 1 as id, true as long union all select 2, false" }
  - name: nothing
    model: ref('daily')
    given: [{ input: "ref('core/sale')", rows: [] }]
    expect: { rows: [] }
"#;

#[test]
fn unit_tests_need_no_catalog_and_show_the_rows_that_differ() {
    let project = started();
    project.put("tests/deep/sale.yml", TESTS);
    project.put("tests/fixtures/notes.csv", "\u{feff}id,note\r\n1,007\r\n2,\r\n");
    project.json("schema --all", 0);
    std::fs::remove_dir_all(project.path(".puppi")).unwrap();
    project.cli("test").exits(0).says("3 unit tests passed");
    assert!(!project.path(".puppi/catalog.db").exists());

    project.code(&CODE.replace("price * qty", "price + qty"));
    let [failed] = &project.json("test core/*", 1).as_array().unwrap().clone()[..] else {
        panic!("one test is selected")
    };
    assert_eq!([&failed["missing"][0]["total"], &failed["unexpected"][1]["id"]], [&json!("900.0"), &json!(2)]);
    project.cli("review").exits(1).says("1 of 3 unit tests failed");
    for (wrong, code, words) in [
        (TESTS.replace("total: 900", "totl: 900"), 1, "did you mean \"total\""),
        (TESTS.replace("qty: 1", "qty: 1, nite: x"), 1, "did you mean \"note\""),
        (TESTS.replace("qty: 1", "qty: 1, note: 1.10"), 1, "put quotes round"),
        (TESTS.replace("5, day: 2025-03-01", "5, day: 2025-03-01 10:00:00"), 1, "has a time"),
        (TESTS.replace("id: 3", "id: three"), 1, "the rows of raw/sale"),
        (TESTS.replace("input: core/sale", "input: daily"), 2, "daily is no input of score"),
        (
            TESTS.replace("expect: { rows", "expekt: { rows"),
            2,
            "tests/deep/sale.yml: \"nothing\": unknown field `expekt`",
        ),
    ] {
        project.put("tests/deep/sale.yml", wrong);
        project.cli("test").exits(code).says(words);
    }
}

#[test]
fn a_unit_test_takes_values_of_every_type_and_builds_the_partition_that_it_names() {
    let project = Project::new(
        r#"source({ key: "a", file: "a.csv", schema: { at: "timestamp", d: "decimal", f: "float", j: "json", b: "boolean" } });
        model({ key: "mean", sql: "select at, avg(d) as d, sum(f) as f, max(j ->> 'k') as k, bool_or(b) as b from a group by at" });
        model({ key: "letters", sql: "select length(k) as n from mean" });
        model({ key: "p", partition: { by: "day", column: "at", start: "2025-01-01" }, sql: "select * from mean where at >= $from and at < $to" });"#,
    );
    project.put(
        "tests/all.yaml",
        "unit_tests:
  - name: types
    model: mean
    given: [{ input: a, rows: [{ at: 2025-01-02 10:00:00, d: 1, f: 0.1, j: { k: NO }, b: true }, { at: 2025-01-02T10:00:00Z, d: 2, f: 0.2 }] }]
    expect: { rows: [{ at: 2025-01-02T11:00:00+01:00, d: 1.5, f: 0.3, k: NO, b: true }] }
  - name: one day
    model: p
    overrides: { partition: 2025-01-02 }
    given: [{ input: mean, rows: [{ at: 2025-01-01, d: 1 }, { at: 2025-01-02, d: 1.5 }] }]
    expect: { rows: [{ d: 1.5 }] }
  - name: a postcode keeps its zero
    model: letters
    given: [{ input: mean, rows: [{ k: 01234 }] }]
    expect: { rows: [{ n: 5 }] }",
    );
    project.cli("test").exits(0).says("3 unit tests passed");
}

fn linked(list: &Value) -> String {
    let name = |own: &Value| format!("{}.{}:{}", own["key"], own["column"], own["by"]).replace('"', "");
    itertools::join(list.as_array().unwrap().iter().map(name), " ")
}

#[test]
fn lineage_follows_columns_through_every_kind_of_step() {
    let cases = [
        ("with own as (select * from a) select x + y as v from own", "a.x:value a.y:value"),
        (
            "with own as (select x, y from a) select one.x as v from own one join own two on one.y = two.y",
            "a.x:value a.y:rows",
        ),
        ("select x as v from a union all select z from b", "a.x:value b.z:value"),
        ("select sum(x) over (order by y) as v from a", "a.x:value a.y:value"),
        ("select count(*) as v from a group by y", "a.y:rows"),
        ("select (select max(z) from b) as v from a", "b.z:value"),
        ("select x as v from a where exists (select from b where z = y)", "a.x:value a.y:rows b.z:rows"),
        ("select unnest(array[x, 1]) as v from a", "a.x:value"),
        (
            "with recursive own (v, w) as (select x, y from a union select w, v from own) select v from own",
            "a.x:value a.y:value",
        ),
    ];
    let mut code = r#"source({ key: "a", file: "a.csv", schema: { x: "integer", y: "integer", unused: "string" } });
        source({ key: "b", file: "b.csv", schema: { z: "integer" } });"#
        .to_owned();
    code.extend(
        cases.iter().enumerate().map(|(place, (sql, _))| format!(r#"model({{ key: "q{place}", sql: "{sql}" }});"#)),
    );
    let project = Project::new(&code);
    project.json("deploy", 0);
    for (place, (sql, expected)) in cases.iter().enumerate() {
        assert_eq!(
            linked(&project.json(&format!("lineage q{place}.v"), 0)["columns"][0]["comes_from"]),
            *expected,
            "{sql}"
        );
    }
    assert_eq!(linked(&project.json("lineage a.unused", 0)["columns"][0]["feeds"]), "");
    project.cli("lineage a.unusde").exits(2).says("did you mean \"unused\"");
}

#[test]
fn a_dropped_or_bad_column_is_followed_downstream_and_a_dry_run_fails_on_sql_that_would_not_plan() {
    let project = started();
    let feeds = "core/sale.total:value daily.total:value out.*:value score.*:code";
    assert_eq!(linked(&project.json("lineage raw/sale.price", 0)["columns"][0]["feeds"]), feeds);
    project.put("sale.csv", "id,day,price,qty,note\n1,2025-01-01,500,1,a\n");
    project.json("run", 1);
    project.cli("quarantine core/sale").exits(0).says("It reaches daily.total, out.*");

    project.code(&CODE.replace("as total, note", "as amount, note"));
    project.cli("deploy --dry-run").exits(1).says("daily would not plan").says("core/sale.total reaches daily.total");
    project.json("schema --all", 0);
    project.cli("deploy").exits(0).says("warning: daily does not plan");
    std::fs::remove_dir_all(project.path(".puppi")).unwrap();
    assert_eq!(project.json("deploy --dry-run", 1)["unplannable"][0]["key"], "daily");
    std::fs::remove_file(project.path("puppi.columns.json")).unwrap();
    project.cli("deploy --dry-run").exits(0).says("Could not judge core/sale");
}
