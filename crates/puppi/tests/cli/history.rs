//! No write erases stored values, loses stored rows or undoes a rollback, unless a person accepts it.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;
use crate::incremental::{append, column, source};

fn detail(run: &Value, key: &str) -> Value {
    attempt(run, key)["checks"].as_array().unwrap().iter().find(|check| check["result"] == "fail").unwrap()["detail"]
        .clone()
}

fn contacts(mode: &str, optional: bool) -> String {
    let columns =
        format!(r#"{{ name: "id", type: "integer" }}, {{ name: "email", type: "string|null", optional: {optional} }}"#);
    format!(r#"source({{ key: "a", file: "in/*", {mode} schema: {{ columns: [{columns}] }} }});"#)
}

#[test]
fn a_file_that_lacks_a_declared_column_is_held_unless_the_column_is_optional() {
    let keyed = r#"mode: "incremental", primaryKey: "id","#;
    let lacking =
        [("2.csv", "id,mail\n1,x\n"), ("2.csv", "id\n"), ("2.csv", "404: Not Found"), ("2.jsonl", "{\"id\":1}")];
    for (mode, (name, content), beside) in itertools::iproduct!(["", keyed], lacking, [false, true]) {
        let project = Project::new(&contacts(mode, false));
        project.put("in/1.csv", "id,email\n0,\n1,a@shop.test\n");
        project.json("run", 0);
        project.put(&format!("in/{name}"), content);
        if beside {
            project.put("in/3.csv", "id,email\n3,c@shop.test\n");
        }
        assert_has(
            &detail(&project.json("run", 1), "a"),
            &format!("email: declared string|null, but the column is missing from in/{name}"),
        );
        assert_eq!(column(&project, "a", "email"), json!([null, "a@shop.test"]));
        project.cli("quarantine a").exits(0).says("is missing from");
        if content.starts_with("id,") {
            let proposed = if content.contains("mail") { r#"renamedFrom: ["email"]"# } else { "optional: true" };
            project.cli("schema a").exits(0).says(proposed);
            project.deploy(&contacts(mode, true));
            project.json("release a", 0);
        }
    }
}

#[test]
fn a_batch_that_lacks_a_declared_column_is_held_each_time_and_an_empty_one_is_not() {
    let project = Project::new(&source(r#"schema: { email: "string|null" },"#));
    append(&project, json!([{ "at": 1, "email": "x", "extra": 1 }]), 0);
    append(&project, json!([]), 0);
    let held = append(&project, json!([{ "at": 2, "emails": "y" }]), 1);
    assert_has(&detail(&held, "a"), "missing from the batch\n  hint: likely renamed to \"emails\"");
    project.cli("release a --drop-offending").exits(1).says("leaving out rows cannot mend");
    project.json("release a --reason known", 0);
    append(&project, json!([{ "at": 3 }]), 1);
    append(&project, json!([{ "at": 3, "email": null }]), 0);
}

#[test]
fn a_full_refresh_is_held_when_it_would_lose_the_rows_of_archived_files() {
    let project = Project::new(r#"source({ key: "a", mode: "incremental", file: "in/*.csv" });"#);
    project.put("in/1.csv", "id\n1\n2\n");
    project.put("in/2.csv", "id\n3\n3\n");
    project.json("run", 0);
    // A corrected file and a renamed one lose nothing.
    project.put("in/2.csv", "id\n4\n");
    project.cli("run --full-refresh").exits(1).says("lose 1 of the 4 rows of m1: its files have fewer now");
    project.put("in/2.csv", "id\n4\n4\n");
    project.json("run --full-refresh", 0);
    fs::rename(project.path("in/1.csv"), project.path("in/0.csv")).unwrap();
    project.json("run --full-refresh", 0);

    fs::remove_file(project.path("in/0.csv")).unwrap();
    project.json("run --full-refresh --local", 1);
    project
        .cli("run --full-refresh")
        .exits(1)
        .says("lose 2 of the 4 rows of m4: in/0.csv is no longer there")
        .says("puppi release a --reason");
    assert_eq!(pairs(&project.json("quarantine a", 0)["findings"], "check", "result"), "history.lost_rows:fail");
    project.cli("release a").exits(1);
    assert_eq!(column(&project, "a", "id"), json!([1, 2, 4, 4]));
    project.json("release a --reason meant", 0);
    project.put("in/3.csv", "id\n5\n");
    project.json("run", 0);
    assert_eq!(column(&project, "a", "id"), json!([4, 4, 5]));
    project.cli("verify").exits(0);
}

fn daily(options: &str, columns: &str, filter: &str) -> String {
    format!(
        r#"source({{ key: "a", run: feed("a") }}); model({{ key: "b", {options} sql: "select {columns} from a where {filter}" }});"#
    )
}

const HISTORY: &str = r#"mode: "incremental", cursor: "day","#;
const NEW: &str = "$cursorFrom is null or day > $cursorFrom";

#[test]
fn an_edit_is_held_when_it_would_lose_history_that_the_input_no_longer_has() {
    let project = Project::new(&daily(HISTORY, "day", NEW));
    (1..=3).for_each(|day| drop(append(&project, json!([{ "day": day }]), 0)));
    let logging = format!("console.log('hi'); {}", daily(HISTORY, "day", NEW));
    for edited in [daily(HISTORY, "day, 1 as one", NEW), logging, daily("", "day", "true")] {
        project.deploy(&edited);
        assert_has(&detail(&project.json("run", 1), "b"), "lose 2 of the 3 rows");
        assert_eq!(column(&project, "b", "day"), json!([1, 2, 3]));
    }
    project.deploy(&daily(HISTORY, "day, 1 as one", NEW));
    append(&project, json!([{ "day": 1 }, { "day": 2 }, { "day": 3 }]), 0);

    // Built once from the input as it still is, it has nothing that cannot be had again.
    project.code(&daily(HISTORY, "day", &format!("day > 1 and ({NEW})")));
    project.json("run --local", 0);
    project.json("deploy", 0);
    project.json("run", 0);
    assert_eq!(column(&project, "b", "day"), json!([2, 3]));
}

#[test]
fn a_rollback_of_the_input_takes_its_rows_from_a_model_and_no_others() {
    let project = Project::new(&daily(HISTORY, "day", NEW));
    (1..=2).for_each(|day| drop(append(&project, json!([{ "day": day }]), 0)));
    project.json("rollback a", 0);
    project.json("run b", 0);
    assert_eq!(column(&project, "b", "day"), json!([1]));

    (3..=4).for_each(|day| drop(append(&project, json!([{ "day": day }]), 0)));
    project.json("rollback a", 0);
    assert_has(&detail(&project.json("run b", 1), "b"), "lose 1 of the 2 rows");
}

#[test]
fn rows_that_were_rolled_back_are_held_until_they_are_released() {
    let project = Project::new(r#"source({ key: "a", retention: { keep: 0 }, run: feed("a") });"#);
    let rows = |values: &[i32]| values.iter().map(|v| json!({ "v": v })).collect::<Value>();
    append(&project, rows(&[1]), 0);
    append(&project, rows(&[8, 9]), 0);
    project.json("rollback a", 0);
    project.json("gc", 0);
    for again in [[8, 9], [9, 8]] {
        assert_eq!(
            detail(&append(&project, rows(&again), 1), "a"),
            "it has the very rows that were rolled back with m2"
        );
    }
    append(&project, rows(&[8, 2]), 0);
    append(&project, rows(&[8, 9]), 1);
    project.json("release a --reason meant", 0);
    [&[8, 9][..], &[3], &[8, 9]].iter().for_each(|values| drop(append(&project, rows(values), 0)));
}

#[test]
fn a_batch_that_was_rolled_back_is_held_among_newer_rows_and_passes_once_mended() {
    let project = Project::new(&source(""));
    append(&project, json!([{ "at": 1, "v": 1 }]), 0);
    append(&project, json!([{ "at": 2, "v": -2 }, { "at": 3, "v": 3 }]), 0);
    project.json("rollback a", 0);
    project.json("run", 1);
    append(&project, json!([{ "at": 2, "v": -2 }, { "at": 3, "v": 3 }, { "at": 4, "v": 4 }]), 1);
    append(&project, json!([{ "at": 2, "v": 2 }, { "at": 3, "v": 3 }, { "at": 4, "v": 4 }]), 0);
    assert_eq!(column(&project, "a", "v"), json!([1, 2, 3, 4]));
}

#[test]
fn a_rollback_passes_over_a_waived_write_and_not_over_those_that_inherit_its_waiver() {
    let project = Project::new(&source(r#"schema: { v: "integer" },"#));
    append(&project, json!([{ "at": 1, "v": 1 }]), 0);
    append(&project, json!([{ "at": 2, "v": null }]), 1);
    project.json("release a --reason known", 0);
    (3..=4).for_each(|at| drop(append(&project, json!([{ "at": at, "v": at }]), 0)));
    assert_eq!([(); 2].map(|()| project.json("rollback a", 0)["latest"].clone()), ["m3", "m1"]);
    assert_eq!(project.json("rollback a --to m2", 0)["latest"], "m2");
}

#[test]
fn dropping_offenders_waives_only_the_checks_that_are_named() {
    let checks = r#"checks: { unique: { columns: "id" }, volume: { min: 3 } }"#;
    let project =
        Project::new(&format!(r#"source({{ key: "a", schema: {{ id: "integer" }}, {checks}, run: feed("a") }});"#));
    append(&project, json!([{ "id": 1 }, { "id": 1 }, { "id": null }]), 1);
    project.cli("release a --drop-offending --reason known").exits(1).says("--waive unique --waive volume");
    project
        .cli("release a --drop-offending --reason known --waive unique")
        .exits(1)
        .says("--waive unique --waive volume");
    project.cli("release a --reason known --waive unique").exits(1).says("schema_contract failed");
    project.cli("release a --reason known --waive uniq").exits(2).says("did you mean \"unique\"");
    let released = project.json("release a --drop-offending --reason known --waive unique --waive volume", 0);
    assert_eq!(pairs(&released["waived"], "name", "waived"), "unique:true volume:true");
}
