//! Getting out of a quarantine: release and rollback.

use serde_json::{Value, json};

use crate::harness::*;

fn pipeline(kind: &str, checks: &str) -> String {
    format!(
        r#"source({{ key: "a", schema: {{ v: "{kind}" }}, checks: {{ {checks} }}, run: feed("a") }});
        model({{ key: "b", sql: "select count(*) as n from a" }});"#
    )
}

fn write(project: &Project, values: Value, code: i32) -> String {
    project.feed("a", values.as_array().unwrap().iter().map(|v| json!({ "v": v })).collect());
    attempt(&project.json("run", code), "a")["materialization"].as_str().unwrap().to_owned()
}

#[test]
fn a_waiver_is_on_record_copies_nothing_and_lasts_until_a_new_problem() {
    let project = Project::new(&pipeline("integer", ""));
    let examined = write(&project, json!([null]), 1);
    let newer = write(&project, json!([1, null]), 1);
    let files = project.data_files();
    project.cli("release a").exits(1).says("--reason");
    project.cli(&format!("release a --reason known --id {examined}")).exits(1).says("nothing was released");
    project.json(&format!("release a --reason known --id {newer}"), 0);
    let released = &project.asset("a")["history"][0];
    assert_eq!([&released["event"], &released["reason"], &released["by"]], ["released", "known", "tester"]);
    assert_eq!(project.data_files(), files);

    assert_eq!(project.deploy(&pipeline("float", ""))["quarantined"], json!([]));
    assert_eq!(project.deploy(&pipeline("string", ""))["quarantined"], json!(["a"]));
    project.json("release a --reason again", 0);
    project.json("run b", 0);
    project.cli("release a").exits(1).says("no held write");
}

#[test]
fn a_release_runs_the_checks_that_changed_and_no_others() {
    let counted = r#"counted: { run: () => { fs.appendFileSync("ran", "x"); return { result: "pass" }; } }"#;
    let checks = |limit| {
        format!(
            r#"custom: {{ {counted}, small: {{ run: ({{ rows }}) => ({{ result: rows[0].v < {limit} ? "pass" : "fail" }}) }} }}"#
        )
    };
    let project = Project::new(&pipeline("integer", &checks(5)));
    write(&project, json!([7]), 1);
    project.deploy(&pipeline("integer", &checks(6)));
    project.cli("release a").exits(1).says("small failed");
    project.deploy(&pipeline("integer", &checks(8)));
    project.json("release a", 0);
    assert_eq!((project.rows("a"), project.ran()), (json!([{ "v": 7 }]), 2));
}

#[test]
fn dropping_offenders_publishes_the_rest_exactly_and_keeps_the_evidence() {
    let checks = r#"rules: { positive: { expect: "v > 0" }, odd: { expect: "v % 2 = 1", severity: "warn" },
      lucky: { sql: (ctx) => `select v from ${ctx.output} where v = 13` } }, unique: { columns: ["v"] }"#;
    let project = Project::new(&pipeline("integer", checks));
    let held = write(&project, json!([1, "x", -3, null, 2.5, 4, 13]), 1);
    assert_eq!(project.json("release a --drop-offending", 0)["dropped"], 5);
    assert_eq!(project.rows("a"), json!([{ "v": 1 }, { "v": 4 }]));
    assert_eq!(project.asset("a")["materializations"][0]["columns"][0]["type"], "integer");
    assert_eq!(project.rows(&format!("a@{held}")).as_array().unwrap().len(), 7);
    project.cli("assets a").exits(0).says("5 rows left out");

    for (values, words) in [(json!([1, 1, "x"]), "unique failed"), (json!(["x"]), "every row offends")] {
        write(&project, values, 1);
        let files = project.data_files();
        project.cli("release a --drop-offending").exits(1).says(words);
        assert_eq!(project.data_files(), files);
    }
}

#[test]
fn sifting_a_quarantined_latest_says_that_it_ends_a_newer_hold() {
    let project = Project::new(&pipeline("integer|null", ""));
    let latest = write(&project, json!([1, null]), 0);
    project.deploy(&pipeline("integer", ""));
    let held = write(&project, json!([2, null]), 1);
    project
        .cli(&format!("release a --id {latest} --drop-offending"))
        .exits(0)
        .says(&format!("{held} is no longer held"));
    assert_eq!((project.rows("a"), &project.asset("a")["held"]), (json!([{ "v": 1 }]), &json!(null)));
    assert_eq!(project.json("diff a --key v", 0)["by_key"]["unchanged"], 1);
}

#[test]
fn a_rollback_goes_back_once_for_each_content_and_makes_dependents_stale() {
    let project = Project::new(&pipeline("integer", ""));
    let ids = [(json!([1]), 0), (json!([2]), 0), (json!([null]), 1), (json!([2]), 0)]
        .map(|(values, code)| write(&project, values, code));
    assert_eq!(project.json("rollback a", 0)["latest"], ids[0]);
    assert_eq!(project.asset("b")["staleness"], "stale");
    project.cli("rollback a").exits(1).says("nothing to roll back to");
    project.cli(&format!("rollback a --to {}", ids[2])).exits(1).says("never been latest");
    project.cli("rollback a --to m99").exits(2);
    project.json(&format!("rollback a --to {}", ids[3]), 0);
    assert_eq!(project.asset("b")["staleness"], "current");
}

/// The dry run of a command, and the command that asks for just that.
fn foreseen(project: &Project, line: &str, code: i32) -> (Value, String) {
    let before = (project.json("assets a", 0), project.data_files());
    let forecast = project.json(&format!("{line} --dry-run"), code);
    assert_eq!((project.json("assets a", 0), project.data_files()), before);
    let line = format!("{line} --expect {}", forecast["fingerprint"].as_str().unwrap());
    (forecast, line)
}

#[test]
fn a_rollback_that_was_foreseen_happens_once() {
    let project = Project::new(&pipeline("integer", ""));
    let ids = [1, 2, 3].map(|v| write(&project, json!([v]), 0));
    let (forecast, line) = foreseen(&project, "rollback a", 0);
    assert_eq!((&forecast["latest"], &forecast["checks"][0]["result"]), (&json!(ids[1]), &json!("pass")));
    project.json(&line, 0);
    project.cli(&line).exits(1).says("no longer do what the dry run showed");
    assert_eq!(project.asset("a")["latest"], ids[1]);
}

#[test]
fn a_release_does_what_its_dry_run_showed_or_nothing() {
    let project = Project::new(&pipeline("integer", ""));
    write(&project, json!([1, "x"]), 1);
    let (forecast, stale) = foreseen(&project, "release a --reason known", 0);
    assert_eq!(forecast["waived"][0]["name"], "schema_contract");
    assert!(forecast["warnings"][0].as_str().unwrap().contains("reads as json, not integer"));
    write(&project, json!([1, "x", null]), 1);
    project.cli(&stale).exits(1).says("no longer do what the dry run showed");

    let (forecast, line) = foreseen(&project, "release a --drop-offending", 0);
    assert_eq!((&forecast["rows"], &forecast["dropped"]), (&json!(1), &json!(2)));
    project.json(&line, 0);
    assert_eq!(project.rows("a"), json!([{ "v": 1 }]));
}

#[test]
fn a_deployment_becomes_active_as_it_was_foreseen_or_not_at_all() {
    let project = Project::new(&pipeline("integer|null", ""));
    write(&project, json!([1]), 0);
    project.code(&pipeline("integer", ""));
    let (_, stale) = foreseen(&project, "deploy", 0);
    project.json("deploy --no-activate", 0);
    let (_, also_stale) = foreseen(&project, "activate d2", 0);
    write(&project, json!([null]), 0);
    for line in [stale, also_stale] {
        project.cli(&line).exits(1).says("no longer do what the dry run showed");
    }
    let (_, line) = foreseen(&project, "activate d2", 1);
    assert_eq!(project.json(&line, 0)["quarantined"], json!(["a"]));

    project.code(&pipeline("float", ""));
    let (forecast, line) = foreseen(&project, "deploy", 0);
    assert_eq!((&forecast["quarantined"], &forecast["still_quarantined"]), (&json!([]), &json!(["a"])));
    project.cli(&line).exits(0).says("a is still quarantined");
}

#[test]
fn undoing_a_rollback_does_not_reject_the_write_that_it_went_to() {
    let project = Project::new(r#"source({ key: "a", run: feed("a") });"#);
    for v in 1..=3 {
        project.feed("a", json!([{ "v": v }]));
        project.json("run", 0);
    }
    let moves = ["rollback a", "rollback a --to m3", "rollback a"].map(|line| project.json(line, 0)["latest"].clone());
    assert_eq!(moves, ["m2", "m3", "m2"]);
    project.cli("diff a --key v,v").exits(2).says("twice");
}

#[test]
fn a_hint_is_an_action_and_its_text_is_a_command_that_does_what_it_says() {
    let project = Project::new(r#"source({ key: "a", file: "a.csv", schema: { v: "integer" } });"#);
    project.put("a.csv", "v\n1\nx\n");
    project.json("run", 1);
    let error = &project.json("release a", 1)["error"];
    let action = json!({ "type": "release", "key": "a", "id": "m1", "with_reason": false, "waive": [], "drop_offending": true, "cast": false, "as": null });
    assert_eq!(error["steps"][0], json!({ "action": action, "text": "publishes the other rows" }));
    let command = error["hint"].as_str().unwrap().split("`puppi ").nth(1).unwrap().split('`').next().unwrap();
    assert_eq!(project.json(command, 0)["rows"], 1);
}

#[test]
fn a_column_may_have_the_name_of_an_annotation() {
    let project = Project::new(
        r#"source({ key: "a", file: "a.csv", schema: { id: "integer" }, checks: { unique: { columns: ["@copies"] } } });"#,
    );
    project.put("a.csv", "id,@row,id@type,@copies\n1,9,t,1\nx,8,t,2\n");
    project.json("run", 1);
    let finding = &project.json("quarantine a", 0)["findings"][0];
    assert_eq!(finding["places"], json!(["a.csv:3"]));
    assert_eq!(project.query(finding["query"].as_str().unwrap())[0]["@row"], 8);
    project.json("release a --drop-offending", 0);
    assert_eq!(project.rows("a"), json!([{ "id": 1, "@row": 9, "id@type": "t", "@copies": 1 }]));
}
