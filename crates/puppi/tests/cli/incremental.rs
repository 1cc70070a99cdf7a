//! Incremental assets: batches, cursors, keys, and the quarantine across them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::*;

/// Emits the rows of `a.json` that are past the cursor.
pub fn source(options: &str) -> String {
    format!(
        r#"source({{ key: "a", mode: "incremental", cursor: "at", {options}
          run: (ctx) => ctx.emit(JSON.parse(fs.readFileSync("a.json", "utf8")).filter((row) => !(row.at <= ctx.cursorFrom))) }});"#
    )
}

const SCHEMA: &str = r#"schema: { at: "integer", v: "integer" },"#;
const MODEL: &str = r#"model({ key: "b", mode: "incremental", cursor: "at",
  sql: "select * from a where $cursorFrom is null or at > $cursorFrom" });"#;

#[track_caller]
pub fn append(project: &Project, rows: Value, code: i32) -> Value {
    project.feed("a", rows);
    project.json("run", code)
}

pub fn column(project: &Project, table: &str, name: &str) -> Value {
    project.rows(table).as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn an_append_adds_a_file_and_an_empty_batch_stores_nothing() {
    let project = Project::new(&format!("{}{MODEL}", source(SCHEMA)));
    append(&project, json!([]), 0);
    append(&project, json!([{ "at": 1, "v": 1 }, { "at": 2, "v": 2 }]), 0);
    let before = project.data_files();
    let run = append(&project, json!([{ "at": 2, "v": 2 }, { "at": 3, "v": 3 }]), 0);
    assert_eq!(pairs(&run["attempts"], "batch", "rows"), "1:3 1:3");
    assert!(before.iter().all(|file| project.data_files().contains(file)));
    assert_eq!((column(&project, "b", "v"), column(&project, "a:batch", "v")), (json!([1, 2, 3]), json!([3])));

    let files = project.data_files();
    project.cli("run").exits(0).says("a  unchanged").says("b  skipped");
    assert_eq!((project.data_files(), &project.asset("a")["materializations"][0]["cursor"]), (files, &json!("3")));
    project.cli("verify").exits(0);
}

#[test]
fn the_cursor_moves_with_a_release_and_back_with_a_rollback() {
    let project = Project::new(&source(SCHEMA));
    append(&project, json!([{ "at": 1, "v": 1 }]), 0);
    append(&project, json!([{ "at": 2, "v": 2 }]), 0);
    append(&project, json!([{ "at": 3, "v": null }]), 1);
    assert_eq!(append(&project, json!([{ "at": 3, "v": null }]), 1)["attempts"][0]["batch"], 1);
    project.json("release a --reason known", 0);
    assert_eq!(project.json("run", 0)["attempts"][0]["batch"], 0);

    append(&project, json!([{ "at": 4, "v": "x" }]), 1);
    project.json("rollback a", 0);
    project.cli("release a --reason anyway").exits(1).says("no longer the latest");
    append(&project, json!([{ "at": 3, "v": 3 }]), 0);
    assert_eq!(column(&project, "a", "v"), json!([1, 2, 3]));
}

#[test]
fn a_waiver_covers_the_old_rows_and_no_new_ones() {
    let project = Project::new(&source(&format!("{SCHEMA} checks: {{ unique: {{ columns: \"v\" }} }},")));
    append(&project, json!([{ "at": 1, "v": null }, { "at": 2, "v": 5 }, { "at": 3, "v": 5 }]), 1);
    project.json("release a --reason known", 0);
    append(&project, json!([{ "at": 4, "v": 6 }]), 0);
    let held = |v: Value| {
        append(&project, json!([{ "at": 5, "v": v }]), 1);
        project.asset("a")["held_by"].clone()
    };
    assert_eq!(
        [held(json!(null)), held(json!(6)), held(json!(5))],
        [json!(["schema_contract"]), json!(["unique"]), json!(["unique"])]
    );
}

#[test]
fn an_append_never_clears_a_quarantine() {
    let keyed = |schema: &str| source(&format!("primaryKey: \"id\", schema: {{ {schema} }},"));
    let project = Project::new(&keyed(""));
    append(&project, json!([{ "id": 1, "at": 1, "v": null }]), 0);
    assert_eq!(project.deploy(&keyed("v: \"integer\""))["quarantined"], json!(["a"]));
    for (id, status) in [(2, "failed_by_check"), (1, "blocked")] {
        let run = append(&project, json!([{ "id": id, "at": 2, "v": 2 }]), 1);
        assert_eq!(run["attempts"][0]["status"], status);
        assert_has(
            &run["attempts"][0]["error"],
            "`puppi rollback a` goes back to an earlier write; `puppi run a --full-refresh` starts again",
        );
    }
    project.json("run --full-refresh", 0);
    assert_eq!(
        (project.rows("a"), &project.asset("a")["quarantined"]),
        (json!([{ "id": 1, "at": 2, "v": 2 }]), &json!(false))
    );
}

#[test]
fn batches_with_other_columns_and_types_read_as_one_table_and_rewrite_nothing() {
    let copy = r#"model({ key: "js", run: async (ctx) => ctx.emit(await ctx.input("a").rows()) });"#;
    let project = Project::new(&format!("{}{copy}", source("")));
    append(&project, json!([{ "at": 1, "n": 1, "m": 1, "gone": "x", "late": null }]), 0);
    let first = project.data_files().remove(0);
    append(&project, json!([{ "new": true, "m": "two", "n": 2.5, "at": 2, "late": 7 }]), 0);
    let expected = json!([
        { "at": 1, "n": 1.0, "m": 1, "gone": "x", "late": null, "new": null },
        { "at": 2, "n": 2.5, "m": "two", "gone": null, "late": 7, "new": true },
    ]);
    assert_eq!(
        (project.rows("a"), project.query("select at, n, gone, late, new from js")[1]["n"].clone()),
        (expected, json!(2.5))
    );
    assert_eq!(
        project.query("select count(*) as n, sum(late) as late from a where n > 0"),
        json!([{ "n": 2, "late": 7 }])
    );
    assert_eq!(
        pairs(&project.asset("a")["materializations"][0]["columns"], "name", "type"),
        "at:integer n:float m:mixed gone:string|null late:integer|null new:boolean|null"
    );
    assert!(first.exists());
}

#[test]
fn random_upserts_agree_with_a_map_and_leave_few_files() {
    let project = Project::new(
        r#"source({ key: "a", mode: "incremental", file: "in/*.jsonl", cursor: "at", primaryKey: ["k", "j"] });"#,
    );
    let (mut random, mut model, mut serial) = (7_u64, BTreeMap::new(), 0);
    let mut below = |bound| {
        random = random * 48271 % 2_147_483_647;
        (random >> 4) % bound
    };
    for round in 0..40 {
        let mut lines = String::new();
        for _ in 0..=below(6) {
            serial += 1;
            let (key, at) = ((below(30), below(2)), below(10) + round / 4);
            let row = json!({ "k": key.0, "j": key.1.to_string(), "at": at, "serial": serial });
            lines += &format!("{row}\n");
            if model.get(&key).is_none_or(|(known, _)| *known <= at) {
                model.insert(key, (at, row));
            }
        }
        project.put(&format!("in/{}.jsonl", 99 - round), lines);
        project.json("run", 0);
    }
    assert_eq!(
        project.query("select * from a order by k, j"),
        model.into_values().map(|(_, row)| row).collect::<Value>()
    );
    assert!(project.json("files a", 0)["files"].as_array().unwrap().len() <= 8);
    project.cli("verify").exits(0);
}

#[test]
fn only_the_file_that_holds_a_replaced_key_is_rewritten() {
    let project = Project::new(&source("primaryKey: \"id\","));
    let files = || project.json("files a", 0)["files"].as_array().unwrap().clone();
    append(&project, json!([{ "id": 1, "at": 1 }, { "id": 2, "at": 1 }]), 0);
    append(&project, json!([{ "id": 3, "at": 2 }, { "id": 4, "at": 2 }]), 0);
    let before = files();
    append(&project, json!([{ "id": 3, "at": 3 }]), 0);
    assert_eq!(files().iter().map(|file| before.contains(file)).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(column(&project, "a", "id"), json!([1, 2, 4, 3]));
}

#[test]
fn a_file_source_reads_late_arrivals_and_passes_over_a_touched_file() {
    let project =
        Project::new(r#"source({ key: "a", mode: "incremental", file: "in/*.csv", schema: { v: "integer" } });"#);
    project.put("in/2.csv", "v\n2\n");
    project.json("run", 0);
    project.put("in/1.csv", "v\n1\nx\n3\n");
    project.json("run", 1);
    assert_eq!(project.json("quarantine a", 0)["findings"][0]["places"], json!(["in/1.csv:3"]));
    assert_eq!(project.json("release a --drop-offending", 0)["dropped"], 1);
    project.put("in/2.csv", "v\n2\n");
    project.cli("run").exits(0).says("unchanged");
    std::fs::remove_dir_all(project.path("in")).unwrap();
    project.json("run", 0);
    assert_eq!(column(&project, "a", "v"), json!([2, 1, 3]));
}

#[test]
fn each_check_sees_the_table_or_the_batch() {
    let checks = r#"checks: {
        unique: [{ columns: "v", severity: "warn" }, { columns: "w", scope: "batch", severity: "warn" }],
        volume: { max: 2, scope: "batch" },
        rules: { positive: { expect: "v > 0 or old = 1", severity: "warn" } },
        references: { parent: { asset: "a", column: "at" } },
        custom: { seen: { run: ({ rows }) => ({ result: "pass", detail: rows.map((row) => row.at).join() }) } } },"#;
    let project = Project::new(&source(checks));
    append(
        &project,
        json!([{ "at": 1, "v": 0, "w": 1, "old": 0, "parent": null }, { "at": 2, "v": 1, "w": 2, "parent": 1 }]),
        0,
    );
    let run = append(&project, json!([{ "at": 3, "v": 1, "w": 1, "parent": 1 }]), 0);
    assert_eq!(
        results(&run["attempts"][0]),
        "unique.v:fail unique.w:pass positive:pass references.parent:pass volume:pass seen:pass"
    );
    assert_eq!(run["attempts"][0]["checks"][5]["detail"], "3");

    append(&project, json!([{ "at": 4, "v": 4, "w": 4, "parent": 1 }, { "at": 5, "v": 5, "w": 5, "parent": 9 }]), 1);
    let finding = project.json("quarantine a", 0)["findings"][1].clone();
    assert_eq!(
        (&finding["places"], &project.query(finding["query"].as_str().unwrap())[0]["at"]),
        (&json!(["row 5"]), &json!(5))
    );
    project.json("release a --drop-offending", 0);
    assert_eq!(column(&project, "a", "at"), json!([1, 2, 3, 4]));
}

#[test]
fn rows_that_were_rolled_back_leave_every_incremental_model_below() {
    let further = r#"model({ key: "plain", sql: "select * from a" });
      model({ key: "c", mode: "incremental", cursor: "at", sql: "select * from plain where at > coalesce($cursorFrom, 0)" });"#;
    let project = Project::new(&format!("{}{MODEL}{further}", source(SCHEMA)));
    append(&project, json!([{ "at": 1, "v": 1 }]), 0);
    append(&project, json!([{ "at": 2, "v": -2 }]), 0);
    project.json("rollback a", 0);
    project.feed("a", json!([{ "at": 2, "v": 2 }]));
    project.cli("run").exits(0).says("a was rolled back since");
    assert_eq!([column(&project, "b", "v"), column(&project, "c", "v")], [json!([1, 2]), json!([1, 2])]);
    project.json("run a --full-refresh", 1);
    project.json("release a --reason meant", 0);
    project.cli("run b").exits(0).says("a was rebuilt since");
    assert_eq!(column(&project, "b", "v"), json!([2]));
}

#[test]
fn changed_code_rebuilds_a_model_and_a_source_keeps_its_history() {
    let project = Project::new(&format!("source({{ key: \"a\", run: feed(\"a\") }});{MODEL}"));
    append(&project, json!([{ "id": 1, "at": 1 }, { "id": 1, "at": 2 }]), 0);
    project.deploy(&format!("{}{}", source("primaryKey: \"id\","), MODEL.replace("*", "at * 10 as tens, at")));
    project.feed("a", json!([{ "id": 9, "at": 2 }, { "id": 2, "at": 3 }]));
    project.cli("run").exits(1).says("it keeps its history").says("its code changed, so it is rebuilt in full");
    project.json("release b --reason meant", 0);
    assert_eq!((column(&project, "a", "id"), column(&project, "b", "tens")), (json!([1, 2]), json!([20, 30])));
}

#[test]
fn a_cursor_keeps_its_type_and_its_precision() {
    for (kind, value, seen) in [
        ("timestamp", "2025-01-01T00:00:00.000123Z", "\"2025-01-01T00:00:00.000123Z\" object"),
        ("date", "2025-01-02", "\"2025-01-02\" string"),
        ("decimal", "10.50", "\"10.50\" string"),
        ("string", "it's", "\"it's\" string"),
    ] {
        let project = Project::new(&format!(
            r#"source({{ key: "a", mode: "incremental", cursor: "at", schema: {{ at: "{kind}" }}, run: (ctx) => {{
              ctx.log(`${{JSON.stringify(ctx.cursorFrom)}} ${{typeof ctx.cursorFrom}}`);
              if (ctx.cursorFrom === null) ctx.emit({{ at: "{value}" }});
            }} }});{MODEL}"#
        ));
        project.cli("run").exits(0).says("null object");
        project.cli("run --force").exits(0).says(seen);
        assert_eq!(project.rows("b"), json!([{ "at": value }]));
    }
}

#[test]
fn a_batch_with_no_usable_cursor_is_refused_and_a_local_run_moves_nothing() {
    let project = Project::new(&source(""));
    append(&project, json!([{ "at": 1 }]), 0);
    assert_has(&append(&project, json!([{ "At": 2 }]), 1)["attempts"][0]["error"], "did you mean \"At\"");
    assert_has(&append(&project, json!([{ "at": "soon" }]), 1)["attempts"][0]["error"], "has no order");
    project.feed("a", json!([{ "at": 1 }, { "at": 2 }]));
    assert_eq!(pairs(&project.json("run --local", 0)["attempts"], "batch", "rows"), "1:2");
    assert_eq!((project.rows("a"), project.data_files().len()), (json!([{ "at": 1 }]), 1));
}

#[test]
fn two_runs_at_once_neither_lose_nor_double_a_batch_and_gc_keeps_shared_files() {
    let project = Project::new(
        r#"source({ key: "a", mode: "incremental", cursor: "at", retention: { keep: 1 }, sql: "select coalesce($cursorFrom, 0) + 1 as at" });"#,
    );
    project.json("deploy", 0);
    [(); 10].map(|()| project.start("run")).into_iter().for_each(|run| drop(run.finish().exits(0)));
    project.json("gc", 0);
    assert_eq!(column(&project, "a", "at"), (1..=10).collect::<Value>());
    assert_eq!(project.json("verify", 0)["files"], project.data_files().len());
}

#[test]
fn mistaken_declarations_are_refused() {
    for (options, words) in [
        (r#"cursor: "at", sql: "select 1""#, "add mode: \"incremental\""),
        (r#"mode: "incremental", sql: "select 1""#, "`cursor` is missing"),
        (r#"sql: "select $cursorFrom""#, "it has no cursor"),
        (r#"mode: "incremental", cursor: "At", schema: { at: "date" }, sql: "select 1""#, "did you mean \"at\""),
    ] {
        Project::new(&format!("source({{ key: \"a\", {options} }});")).cli("deploy").exits(2).says(words);
    }
}

#[test]
fn a_new_mix_in_a_format_with_types_is_warned_of() {
    let project =
        Project::new(r#"source({ key: "a", mode: "incremental", file: "in/*.jsonl", schema: { id: "integer" } });"#);
    project.put("in/1.jsonl", r#"{"id": 1, "n": 1}"#);
    project.json("run", 0);
    project.put("in/2.jsonl", r#"{"id": "x", "n": "many"}"#);
    project.cli("run --quiet").exits(1).says("\"n\" is mixed (1 string, 1 integer), so every row of it reads as json");
    project.cli("release a --reason known").exits(0).says("every row of \"id\" reads as json, not integer");
}

#[test]
fn dropping_an_offender_brings_back_the_row_that_it_replaced_in_its_batch() {
    let project = Project::new(&source(r#"primaryKey: "id", checks: { rules: { positive: { expect: "v > 0" } } },"#));
    let rows = |all: &[(i32, i32, i32)]| {
        all.iter().map(|(id, at, v)| json!({ "id": id, "at": at, "v": v })).collect::<Value>()
    };
    append(&project, rows(&[(1, 1, 10), (2, 2, 20)]), 0);
    append(&project, rows(&[(1, 3, 11), (1, 4, -1), (2, 5, -2), (3, 4, 30)]), 1);
    project.json("gc", 0);
    assert_eq!(project.json("release a --drop-offending", 0)["dropped"], 2);
    assert_eq!(column(&project, "a", "v"), json!([20, 11, 30]));
    append(&project, rows(&[(4, 6, 1), (4, 7, 2)]), 0);
    assert_eq!(project.json("verify", 0)["files"], project.data_files().len());
}

#[test]
fn a_run_that_finds_nothing_new_is_no_drop_and_clears_no_warning() {
    let checks = r#"checks: { volume: { scope: "batch", maxDrop: 0.5 }, rules: { big: { expect: "at > 1", severity: "warn" } } },"#;
    let project = Project::new(&source(checks));
    append(&project, json!([{ "at": 1 }, { "at": 2 }, { "at": 3 }]), 0);
    assert_eq!(project.json("run", 0)["attempts"][0]["materialization"], json!(null));
    assert_eq!(project.asset("a")["warnings"], json!(["big"]));
    append(&project, json!([{ "at": 4 }]), 1);
}

#[test]
fn rows_that_a_new_key_removed_come_back_with_a_rollback() {
    let project = Project::new(&source(""));
    append(&project, json!([{ "at": 1, "id": 1 }, { "at": 2, "id": 1 }]), 0);
    project.deploy(&source(r#"primaryKey: ["id"],"#));
    assert_eq!(append(&project, json!([]), 0)["attempts"][0]["rows"], 1);
    assert_eq!(project.json("rollback a", 0)["rows"], 2);
}

#[test]
fn only_offenders_are_dropped_from_a_batch_that_arrived_with_as_many_rows_as_the_table_has() {
    let project = Project::new(&source(&format!("{SCHEMA} primaryKey: \"id\",")));
    append(&project, json!([{ "id": 1, "at": 1, "v": 1 }]), 0);
    let row = |id, at, v: Option<u32>| json!({ "id": id, "at": at, "v": v });
    append(&project, json!([row(2, 2, None), row(3, 2, Some(2)), row(3, 3, Some(3))]), 1);
    assert_eq!(project.json("release a --drop-offending", 0)["dropped"], 1);
    assert_eq!(pairs(&project.rows("a"), "id", "v"), "1:1 3:3");
}
