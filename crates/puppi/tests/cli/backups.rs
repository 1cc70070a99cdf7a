//! Backups, and catalogs that are lost or older than their storage.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::faults::Fault;
use crate::harness::*;
use crate::incremental::{append, column};
use crate::servers::*;

const CODE: &str = r#"source({ key: "a", mode: "incremental", cursor: "at", primaryKey: "id", retention: { keep: 1 },
  run: async (ctx) => { await gate(); await feed("a")(ctx); } });"#;
const AHEAD: &str = "storage is ahead of the catalog";

fn add(project: &Project, at: i32) {
    append(project, json!([{ "id": at, "at": at }]), 0);
}

#[track_caller]
fn refuses_and_deletes_nothing(project: &Project) {
    let files = project.data_files();
    project.cli("verify").exits(1).says(AHEAD);
    project.cli("gc").exits(1).says(AHEAD).says("puppi gc --adopt");
    assert_eq!(project.data_files(), files);
}

#[test]
fn a_catalog_that_is_emptied_or_made_anew_deletes_nothing() {
    let project = Project::new(CODE);
    add(&project, 1);
    project.put(".puppi/catalog.db", "");
    refuses_and_deletes_nothing(&project);
    fs::remove_file(project.path(".puppi/catalog.db")).unwrap();
    refuses_and_deletes_nothing(&project);
    add(&project, 2);
    refuses_and_deletes_nothing(&project);
    assert_eq!(project.json("gc --adopt", 0)["kept"].as_array().unwrap().len(), 1);
    project.cli("verify").exits(0);
    assert_eq!((project.json("gc", 0)["files"].clone(), project.data_files().len()), (json!(0), 2));
}

#[test]
fn a_copy_of_the_catalog_from_the_middle_of_a_run_takes_that_run_for_no_debris() {
    let project = Project::new(CODE);
    add(&project, 1);
    project.feed("a", json!([{ "id": 2, "at": 2 }]));
    let run = project.start_gated("run");
    let copy = Project::copy_of(&project.path(".puppi"));
    project.open_gate();
    run.finish().exits(0);
    for file in ["catalog.db", "catalog.db-wal"] {
        fs::copy(copy.path(file), project.path(".puppi").join(file)).unwrap();
    }
    refuses_and_deletes_nothing(&project);
}

/// A project whose catalog is a dump of this one's, on the same storage.
fn from_dump(project: &Project) -> Project {
    let (copy, database) = (project.elsewhere(), Database::new());
    let dump =
        Output::of(project.program("pg_dump").args(["--inserts", &project.setting("CATALOG").unwrap()])).exits(0);
    copy.put("dump.sql", dump.stdout);
    Output::of(copy.program("psql").args(["-Xq", &database.url, "-f", "dump.sql"])).exits(0);
    copy.set("CATALOG", &database.url);
    copy
}

fn on_own_database() -> Project {
    let project = Project::shared(CODE);
    project.set("CATALOG", &Database::new().url);
    project
}

#[test]
fn a_restored_dump_deletes_no_file_of_the_live_catalog() {
    let project = on_own_database();
    (1..=3).for_each(|at| drop(append(&project, json!([{ "id": 1, "at": at }]), 0)));
    let before = from_dump(&project);
    before.cli("gc").exits(1).says("loaded from a dump");

    project.feed("a", json!([{ "id": 1, "at": 4 }]));
    let run = project.start_gated("run");
    let during = from_dump(&project);
    project.open_gate();
    run.finish().exits(0);
    [&before, &during].into_iter().for_each(refuses_and_deletes_nothing);
    s3(&format!("{}/puppi-catalog-id", project.prefix().unwrap()), &["--request", "DELETE"]);
    refuses_and_deletes_nothing(&before);
    project.cli("verify").exits(0);
    assert_eq!(project.json("gc", 0)["files"], 2);
}

#[test]
fn a_backup_that_is_made_during_a_run_restores_on_either_kind_of_store() {
    for project in [Project::new(CODE), Project::shared(CODE)] {
        (1..=2).for_each(|at| add(&project, at));
        let history = project.asset("a");
        let run = project.start_gated("run");
        assert_eq!(project.json("backup saved/one.zip", 0)["materializations"], 2);
        project.cli("restore saved/one.zip").exits(1).says("is still going");
        project.open_gate();
        run.finish().exits(0);
        let file = project.path("saved/one.zip");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        project.cli("backup saved/one.zip").exits(1).says("already exists");

        for other in [Project::new(CODE), Project::shared(CODE)] {
            other.cli_with("restore", file.to_str().unwrap()).exits(0);
            assert_eq!(other.asset("a"), history);
            add(&other, 3);
            assert_eq!(column(&other, "a", "at"), json!([1, 2, 3]));
            other.json("gc", 0);
            other.cli("verify").exits(0);
        }
    }
}

#[test]
fn a_restore_mends_a_damaged_store_and_destroys_nothing_newer() {
    let project = Project::new(CODE);
    add(&project, 1);
    project.json("backup one.zip", 0);
    add(&project, 2);
    let newer = project.json("restore one.zip", 0)["replaced"].clone();
    assert_eq!(column(&project, "a", "at"), json!([1]));
    project.json("gc", 0);
    project.cli("verify").exits(0);
    project.cli_with("restore", newer.as_str().unwrap()).exits(0);
    assert_eq!(column(&project, "a", "at"), json!([1, 2]));

    project.data_files().iter().for_each(|file| fs::write(file, "damaged").unwrap());
    project.put(".puppi/catalog.db", "not a database, and long enough to be taken for one".repeat(100));
    project.json("restore one.zip", 0);
    assert_eq!(column(&project, "a", "at"), json!([1]));
    let whole = fs::read(project.path("one.zip")).unwrap();
    project.put("cut.zip", &whole[..whole.len() / 2]);
    project.cli("restore cut.zip").exits(1).says("is not a whole backup");
}

pub fn while_backing_up_or_restoring(faults: Vec<Fault>) {
    for fault in faults {
        let project = Project::new(CODE);
        add(&project, 1);
        if fault.point == "backup.finish" {
            fault.fail(&mut project.command("backup one.zip"));
            assert!(!project.path("one.zip").exists(), "{fault}");
            continue;
        }
        project.json("backup one.zip", 0);
        add(&project, 2);
        fault.fail(&mut project.command("restore one.zip"));
        assert_eq!(
            column(&project, "a", "at"),
            if fault.follows_commit() { json!([1]) } else { json!([1, 2]) },
            "{fault}"
        );
        project.cli("verify").exits(0);
    }
}

#[test]
fn incremental_rows_are_not_left_behind_by_a_deploy_to_a_new_shared_catalog() {
    let project = Project::new(CODE);
    add(&project, 1);
    project.share();
    project.cli("run").exits(1).says("the rows of a would stay behind");
    project.json("migrate", 0);
    add(&project, 2);
}

#[test]
fn destinations_follow_a_restore() {
    let (database, table) = (Database::new(), crate::destinations::to_table);
    let log = table("log", r#"write: "append""#).replace("\"out\"", "\"log\"");
    let file = r#"destination({ key: "file", from: "a", file: "out.csv" });"#;
    let project = crate::postgres::project_on(&database, &format!("{CODE}{}{log}{file}", table("t", "")));
    add(&project, 1);
    project.json("backup one.zip", 0);
    add(&project, 2);
    project.json("restore one.zip", 0);
    assert_eq!(statuses(&project.json("run out log file", 1)), "out:success log:blocked file:success");
    project.json("run log --full-refresh", 0);
    assert_eq!(database.sql("select id from t union all select id from log"), "1 1");
    assert_eq!(fs::read_to_string(project.path("out.csv")).unwrap(), "id,at\n1,1\n");
}
