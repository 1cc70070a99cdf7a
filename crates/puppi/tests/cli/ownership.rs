//! A catalog and its storage belong together, and no project writes or removes another's files.

use serde_json::json;

use crate::harness::*;
use crate::serve::Served;
use crate::servers::*;

const CODE: &str = r#"source({ key: "a", run: (ctx) => gate().then(() => ctx.emit({ v: 1 })) });"#;
const TAKEN: &str = "holds the data of another catalog";

/// With a local catalog.
fn stored_in(prefix: &str) -> Project {
    let project = Project::new(CODE);
    project.share();
    project.set("STORAGE", &in_bucket(prefix));
    project.configure(r#"storage: env("STORAGE")"#);
    project
}

#[test]
fn gc_spares_a_project_whose_prefix_is_inside_its_own() {
    let prefix = unique_name();
    let (outer, inner) = (stored_in(&prefix), stored_in(&format!("{prefix}/data")));
    outer.json("run", 0);
    inner.json("run", 0);
    assert_eq!(outer.json("gc", 0)["files"], 0);
    inner.cli("verify").exits(0);
}

#[test]
fn a_copy_of_a_local_catalog_has_no_right_to_the_bucket_until_it_is_given_it() {
    let prefix = unique_name();
    let project = stored_in(&prefix);
    project.json("run", 0);
    let copy = Project::copy_of(&project.path(""));
    copy.cli("gc").exits(1).says(TAKEN).says("puppi gc --adopt");
    copy.json("gc --adopt", 0);
    copy.json("run", 0);
    project.cli("gc").exits(1).says(TAKEN);
}

#[test]
fn a_local_run_claims_no_bucket() {
    let project = Project::shared(CODE);
    project.json("deploy", 0);
    project.json("run --local", 0);
    assert_eq!(objects(&project.prefix().unwrap()), [""; 0]);
}

#[test]
fn a_migration_that_is_refused_leaves_the_bucket_to_the_local_catalog() {
    let project = stored_in(&unique_name());
    project.json("run", 0);
    let run = project.start_gated("run");
    project.configure(SHARED);
    project.cli("migrate").exits(1).says("is still going");
    project.configure(r#"storage: env("STORAGE")"#);
    project.open_gate();
    run.finish().exits(0);
    project.cli("verify").exits(0);
}

#[test]
fn a_server_stops_writing_once_its_project_has_moved() {
    let project = Project::new(CODE);
    project.json("run", 0);
    let served = Served::start(&project);
    served.post("runs", json!({}), 202);
    eventually(|| project.json("runs r2", 0)["status"] == "success");
    project.share();
    project.json("migrate", 0);
    assert_has(&served.post("runs", json!({}), 409)["error"]["message"], "has changed since this process started");
    assert_eq!(pairs(&project.json("runs", 0), "id", "status"), "r2:success r1:success");
}

#[test]
fn a_shared_catalog_with_no_storage_keeps_to_the_folder_that_has_its_data() {
    let project = Project::shared(CODE);
    project.configure(r#"catalog: env("CATALOG")"#);
    project.json("run", 0);
    project.elsewhere().cli("run").exits(1).says("in another copy of the project's folder");
    project.cli("verify").exits(0);
}
