//! What a write costs to store, and which edits count as a change.

use std::fs;

use serde_json::json;

use crate::harness::*;
use crate::incremental::column;
use crate::servers::variable;

/// The bytes that the catalog has on writes and their files.
fn catalog_bytes(project: &Project) -> u64 {
    let sum = "import sqlite3; db = sqlite3.connect('.puppi/catalog.db'); \
               print(sum(len(str(row)) for table in ('materializations', 'files') for row in db.execute(f'select * from {table}')))";
    Output::of(project.program(variable("PUPPI_TEST_PYTHON")).args(["-c", sum])).exits(0).stdout.trim().parse().unwrap()
}

#[test]
fn later_batches_add_no_more_to_the_catalog_than_earlier_ones_and_every_write_still_reads() {
    let project = Project::new(r#"source({ key: "a", mode: "incremental", file: "in/*.csv", primaryKey: "id" });"#);
    let add = |days: std::ops::Range<u32>| {
        for day in days {
            project.put(&format!("in/the-delivery-of-day-{day:03}.csv"), format!("id,day\n{},{day}\n", day % 16));
            project.json("run", 0);
        }
        catalog_bytes(&project)
    };
    let (start, first, second) = (add(0..16), add(16..32), add(32..48));
    assert!(second - first < (first - start) * 5 / 4, "{start} bytes, then {first}, and then {second}");
    assert_eq!(column(&project, "a", "day"), (32..48).collect::<serde_json::Value>());
    assert_eq!(column(&project, "a@m20", "day"), (4..20).collect::<serde_json::Value>());
}

#[test]
fn lines_of_a_file_with_line_breaks_in_its_cells_stay_out_of_the_catalog_and_are_still_told() {
    let project = Project::new(r#"source({ key: "a", file: "*.csv", schema: { id: "integer" } });"#);
    let rows: String =
        (0..20_000_u32).map(|id| format!("{id},\"{}\"\n", "\n".repeat(id.count_ones() as usize % 3))).collect();
    project.put("0.csv", "id,note\n");
    project.put("1.csv", format!("id,note\n{rows}x,\n"));
    project.json("run", 1);
    assert!(catalog_bytes(&project) < 10_000);
    let line = rows.matches('\n').count() + 2;
    assert_eq!(project.json("quarantine a", 0)["findings"][0]["places"], json!([format!("1.csv:{line}")]));
    assert_eq!(project.json("release a --drop-offending", 0)["rows"], 20_000);
    project.json("gc", 0);
    assert_eq!(project.json("verify", 0)["files"], project.data_files().len());
}

#[test]
fn the_same_bytes_are_stored_once_until_they_are_damaged_or_collected() {
    for make in [Project::new, Project::shared] {
        let project = make(r#"source({ key: "a", file: "a.csv", schema: { v: "integer" }, retention: { keep: 1 } });"#);
        for (value, code, files) in [("x", 1, 1), ("x", 1, 1), ("1", 0, 2), ("2", 0, 3), ("1", 0, 3), ("3", 0, 4)] {
            project.put("a.csv", format!("v\n{value}\n"));
            project.json("run", code);
            assert_eq!(project.data_files().len(), files, "{value}");
        }
        // The write that first had the file of m5 goes, and the file stays.
        assert_eq!(pairs(&project.json("gc", 0)["removed"], "key", "materialization"), "a:m4 a:m3 a:m2 a:m1");
        assert_eq!((project.rows("a@m5"), project.data_files().len()), (json!([{ "v": 1 }]), 2));
        project.put("a.csv", "v\n2\n");
        project.json("run", 0);
        project.cli("verify").exits(0);
        if project.prefix().is_none() {
            project.data_files().iter().for_each(|file| fs::write(file, "damaged").unwrap());
            project.json("run", 0);
        }
        assert_eq!(project.rows("a"), json!([{ "v": 2 }]));
    }
}

#[test]
fn a_description_changes_nothing_and_a_check_makes_stale_without_a_rebuild() {
    let code = |options: &str| {
        format!(
            r#"source({{ key: "today", file: "today.csv" }}); source({{ key: "days", sql: "select value as day from range(9)" }});
            model({{ key: "all", mode: "incremental", cursor: "day", {options}
              sql: "select * from today where $cursorFrom is null or day > $cursorFrom" }});"#
        )
    };
    let project = Project::new(&code(""));
    let run_day = |day: u32| {
        project.put("today.csv", format!("day\n{day}\n"));
        project.json("run", 0)
    };
    run_day(1);
    for (day, options, reason) in [
        (2, r#"description: "every day","#, json!(null)),
        (3, r#"checks: { references: { day: { asset: "days", column: "day" } } },"#, json!("its checks changed")),
        (4, r#"checks: { custom: { any: { run: () => ({ result: "pass" }) } } },"#, json!("its checks changed")),
    ] {
        project.deploy(&code(options));
        assert_eq!(project.asset("all")["stale_reason"], reason);
        assert_eq!(attempt(&run_day(day), "all")["rows"], day);
        assert_eq!(project.asset("all")["staleness"], "current");
    }
}

#[test]
fn changes_that_happen_at_once_share_a_commit() {
    let code = |kind| {
        format!(r#"for (const key of ["a", "b"]) source({{ key, sql: "select 1 as v", schema: {{ v: "{kind}" }} }});"#)
    };
    let project = Project::new(&code("integer"));
    project.json("run --jobs 1", 0);
    project.deploy(&code("string"));
    let history = |key| pairs(&project.asset(key)["history"], "event", "commit");
    assert_eq!([history("a"), history("b")], ["quarantined:c4 published:c2", "quarantined:c4 published:c3"]);
    assert_eq!(project.json("release a --reason known", 0)["commit"], "c5");
}
