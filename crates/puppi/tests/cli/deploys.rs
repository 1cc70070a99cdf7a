//! What activating a deployment does to stored data.

use serde_json::json;

use crate::harness::*;

fn pipeline(options: &str) -> String {
    format!(
        r#"source({{ key: "a", {options} run: feed("a") }});
        model({{ key: "b", sql: (ctx) => `select v from ${{ctx.input("a")}}` }});"#
    )
}

fn published() -> Project {
    let project = Project::new(&pipeline(r#"schema: { v: "integer" },"#));
    project.feed("a", json!([{ "v": 1 }]));
    project.json("run", 0);
    project
}

#[test]
fn an_activation_quarantines_and_clears_without_running_anything() {
    let project = published();
    assert_eq!(project.deploy(&pipeline(r#"schema: { v: "string" },"#))["quarantined"], json!(["a"]));
    project.cli("assets").exits(0).says("stale, quarantined");
    project.cli_with("query", "select * from a").exits(0).says("is quarantined by schema_contract");
    assert_eq!(statuses(&project.json("run b", 1)), "b:blocked");

    assert_eq!(project.json("activate previous", 0)["cleared"], json!(["a"]));
    assert_eq!(project.json("activate previous", 0)["quarantined"], json!(["a"]));
    assert_eq!(project.deploy(&pipeline(""))["cleared"], json!(["a"]));
    assert_eq!(
        pairs(&project.asset("a")["history"], "event", "materialization"),
        "cleared:m1 quarantined:m1 cleared:m1 quarantined:m1 published:m1"
    );
    assert_eq!(project.ran(), 1);
}

#[test]
fn a_warning_or_another_check_quarantines_nothing() {
    let project = published();
    for options in [
        r#"schema: { v: "string" }, checks: { schema_contract: { severity: "warn" } },"#,
        "checks: { volume: { min: 5 } },",
    ] {
        assert_eq!(project.deploy(&pipeline(options))["quarantined"], json!([]));
        assert_eq!(project.asset("a")["staleness"], "stale");
    }
}

#[test]
fn the_same_code_makes_no_new_deployment_and_one_can_wait_unactivated() {
    let project = published();
    assert_eq!(project.json("deploy", 0)["deployment"], "d1");
    project.code(&pipeline(r#"schema: { v: "string" },"#));
    assert_eq!(project.json("deploy --no-activate", 0)["quarantined"], json!([]));
    assert_eq!(pairs(&project.json("deployments", 0), "id", "active"), "d2:false d1:true");
    project.cli("activate previous").exits(1);
    project.cli("activate d9").exits(2);
    assert_eq!(project.json("activate d2", 0)["quarantined"], json!(["a"]));
}

#[test]
fn a_dry_run_foresees_and_changes_nothing() {
    let project = published();
    let before = (project.json("assets", 0), project.json("deployments", 0));
    project.code(&(pipeline(r#"schema: { w: "integer" },"#) + r#"source({ key: "new", run: feed("a") });"#));
    let forecast = project.json("deploy --dry-run", 1);
    assert_eq!((&forecast["quarantined"], &forecast["added"]), (&json!(["a"]), &json!(["new"])));
    assert_eq!(pairs(&forecast["changed"][0]["schema"], "column", "breaking"), "w:true v:true");
    assert_eq!(
        (&forecast["unplannable"][0]["key"], &forecast["mismatches"][0]["dependents"]),
        (&json!("b"), &json!(["b"]))
    );
    assert_eq!((project.json("assets", 0), project.json("deployments", 0)), before);

    Project::new(&pipeline(r#"schema: { v: "integer" },"#))
        .cli("deploy --dry-run")
        .exits(0)
        .says("no stored data to compare");
}
