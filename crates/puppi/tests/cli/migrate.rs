//! Moving a local project to a shared catalog and storage.

use serde_json::{Value, json};

use crate::faults::Fault;
use crate::harness::*;
use crate::incremental::{append, source};
use crate::servers::*;

fn lived_in() -> Project {
    let project = Project::new(&format!(
        "{}model({{ key: \"b\", sql: \"select * from a\" }});",
        source("schema: { v: \"integer\" },")
    ));
    append(&project, json!([{ "at": 1, "v": 1 }]), 0);
    append(&project, json!([{ "at": 2, "v": 2 }]), 0);
    append(&project, json!([{ "at": 3, "v": "x" }]), 1);
    project
}

fn everything(project: &Project) -> Vec<Value> {
    let commands = ["assets a", "assets b", "runs", "deployments", "quarantine a", "logs", "verify"];
    commands.map(|line| project.json(line, 0)).into_iter().chain([project.rows("a"), project.rows("b@m2")]).collect()
}

#[test]
fn the_whole_history_moves() {
    let project = lived_in();
    let before = everything(&project);
    project.cli("migrate").exits(2).says("names no shared catalog");
    project.share();
    assert_eq!(project.json("assets", 0), json!([]));
    project.json("migrate", 0);
    assert_eq!(project.json("migrate", 0)["already_done"], true);
    let other = project.elsewhere();
    assert_eq!(everything(&other), before);
    append(&other, json!([{ "at": 2, "v": 2 }, { "at": 3, "v": 3 }]), 0);
    assert_eq!(project.query("select sum(v) as total from b")[0]["total"], 6);
}

pub fn while_the_history_moves(faults: Vec<Fault>) {
    let template = lived_in();
    let before = everything(&template);
    for fault in faults {
        let project = Project::copy_of(&template.path(""));
        project.share();
        fault.fail(&mut project.command("migrate"));
        assert_eq!(project.json("migrate", 0)["already_done"], fault.point == "copy.after_commit", "{fault}");
        assert_eq!(everything(&project.elsewhere()), before, "{fault}");
    }
}

#[test]
fn the_catalog_and_the_data_can_move_one_after_the_other() {
    for first in ["catalog: env(\"CATALOG\")", "storage: env(\"STORAGE\")"] {
        let project = lived_in();
        let before = everything(&project);
        project.share();
        project.configure(first);
        project.json("migrate", 0);
        assert_eq!(everything(&project), before);
        project.configure(SHARED);
        project.json("migrate", 0);
        assert_eq!(everything(&project.elsewhere()), before);
    }
}

#[test]
fn damage_or_a_catalog_in_use_stops_it() {
    let project = lived_in();
    std::fs::write(&project.data_files()[0], "damaged").unwrap();
    project.share();
    project.cli("migrate").exits(1).says("is damaged");
    assert_eq!(project.json("deployments", 0), json!([]));
    project.cli("deploy").exits(1).says("a migration into this catalog has begun");

    let project = lived_in();
    project.share();
    let another = project.elsewhere();
    another.code(r#"source({ key: "b", sql: "select 1" });"#);
    another.json("deploy", 0);
    project.cli("migrate").exits(1).says("already has a history");

    let forgetful = lived_in();
    forgetful.share();
    forgetful.configure("storage: env(\"STORAGE\")");
    forgetful.cli("run").exits(1).says("`puppi migrate` copies them there");
}

#[test]
fn a_run_after_a_killed_migration_does_not_keep_it_from_finishing() {
    for step in ["upload.finish", "copy.after_commit"] {
        let project = Project::new(r#"source({ key: "a", sql: "select 1 as v" });"#);
        project.json("run", 0);
        project.share();
        Output::of(project.command("migrate").env("FAILPOINTS", format!("{step}=return(kill)"))).exits(137);
        project.cli("run").exits(1);
        project.json("migrate", 0);
        assert_eq!(project.rows("a@m1"), json!([{ "v": 1 }]));
        project.json("run", 0);
    }
}
