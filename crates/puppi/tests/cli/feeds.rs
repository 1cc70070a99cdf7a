//! Incremental file sources: each file is a delivery, which is published, held, corrected or rejected by itself.

use std::fs;

use serde_json::json;

use crate::faults::Fault;
use crate::harness::*;
use crate::postgres::project_on;
use crate::servers::*;

pub fn feed(file: &str, options: &str) -> String {
    format!(r#"source({{ key: "a", mode: "incremental", file: {{ path: "in/*.csv", {file} }}, {options} }});"#)
}

const SCHEMA: &str = r#"schema: { id: "integer", v: "integer" },"#;

/// Rows are `id:v`, with spaces between.
pub fn deliver(project: &Project, name: &str, rows: &str) {
    let lines = rows.split_whitespace().map(|row| row.replace(':', ",") + "\n");
    project.put(&format!("in/{name}.csv"), ["id,v\n".to_owned()].into_iter().chain(lines).collect::<String>());
}

pub fn table(project: &Project, key: &str) -> String {
    pairs(&project.query(&format!("select id, v from \"{key}\" order by id, v")), "id", "v")
}

fn remove(project: &Project, name: &str) {
    fs::remove_file(project.path(&format!("in/{name}.csv"))).unwrap();
}

fn rename(project: &Project, from: &str, to: &str) {
    fs::rename(project.path(&format!("in/{from}.csv")), project.path(&format!("in/{to}.csv"))).unwrap();
}

#[test]
fn good_files_are_published_the_bad_one_stays_held_and_later_ones_wait_though_all_are_moved_away() {
    for project in [Project::new(&feed("", SCHEMA)), Project::shared(&feed("", SCHEMA))] {
        [("1", "1:1"), ("2", "2:2"), ("3", "3:3 4:four"), ("4", "5:5")]
            .iter()
            .for_each(|(name, rows)| deliver(&project, name, rows));
        let local = project.json("run --local", 1);
        let attempt = project.json("run", 1)["attempts"][0].clone();
        assert_eq!(
            (&attempt["status"], &attempt["files"]),
            (&json!("failed_by_check"), &json!({ "published": 2, "held": ["in/3.csv"], "waiting": 1 }))
        );
        assert_eq!(
            (&local["attempts"][0]["checks"], &local["attempts"][0]["files"]),
            (&attempt["checks"], &attempt["files"])
        );
        ["1", "2", "3", "4"].iter().for_each(|name| remove(&project, name));
        deliver(&project, "5", "6:6");
        assert_eq!(project.json("run", 1)["attempts"][0]["materialization"], attempt["materialization"]);
        remove(&project, "5");
        project.json("gc", 0);
        project.cli("assets").says("2 files waiting");
        assert_eq!(table(&project, "a"), "1:1 2:2");

        project.cli("release a --drop-offending").exits(0).says("Waiting: 2 files");
        project.json("run", 0);
        assert_eq!(table(&project, "a"), "1:1 2:2 3:3 5:5 6:6");
        assert!(project.json("gc", 0)["files"].as_u64() > Some(0), "the copies are no longer needed");
        project.cli("verify").exits(0);
    }
}

#[test]
fn a_held_file_that_was_moved_away_is_read_again_under_new_options() {
    let project = Project::new(&feed("", SCHEMA));
    deliver(&project, "1", "1:1");
    project.json("run", 0);
    deliver(&project, "2", "2:2 3:none");
    project.json("run", 1);
    remove(&project, "2");
    project.json("gc", 0);
    project.deploy(&feed(r#"nulls: ["none"]"#, r#"schema: { id: "integer", v: "integer|null" },"#));
    project.json("run", 0);
    assert_eq!(table(&project, "a"), "1:1 2:2 3:null");
}

#[test]
fn a_corrected_file_ends_its_hold_and_a_rejected_one_is_read_again_only_on_request() {
    let project = Project::new(&feed("", SCHEMA));
    [("1", "1:x"), ("2", "2:y"), ("3", "3:z"), ("4", "4:4")]
        .iter()
        .for_each(|(name, rows)| deliver(&project, name, rows));
    project.json("run", 1);
    deliver(&project, "1", "1:1");
    deliver(&project, "2", "2:2");
    assert_eq!(project.json("run", 1)["attempts"][0]["files"]["held"], json!(["in/3.csv"]));
    assert_eq!(project.json("reject a --reason junk", 0)["files"], json!(["in/3.csv"]));
    project.cli("run").exits(0).says("passed over what was rejected: in/3.csv");
    project.json("run --full-refresh", 0);
    assert_eq!((table(&project, "a"), project.json("quarantine", 0)), ("1:1 2:2 4:4".into(), json!([])));
    project.cli("reject a").exits(1).says("no held write");
    project.cli("run a --reread in/4.csv").exits(1).says("no file that was rejected");
    project.json("run a --reread in/3*", 1);
    deliver(&project, "3", "3:3");
    project.json("run", 0);
    assert_eq!(table(&project, "a"), "1:1 2:2 3:3 4:4");
}

#[test]
fn rolled_back_bytes_are_not_read_again_even_as_the_start_of_a_longer_file() {
    let project = Project::new(&feed("", SCHEMA));
    deliver(&project, "1", "1:1");
    project.json("run", 0);
    deliver(&project, "1", "1:1 2:-2");
    deliver(&project, "2", "3:3");
    project.json("run", 0);
    assert_eq!(project.json("rollback a", 0)["files"], json!(["in/1.csv", "in/2.csv"]));
    project.json("run", 0);
    assert_eq!(table(&project, "a"), "1:1");
    deliver(&project, "1", "1:1 2:-2 4:4");
    project.json("run a --reread in/2.csv", 0);
    assert_eq!(table(&project, "a"), "1:1 3:3 4:4");
}

#[test]
fn tolerance_volume_and_unique_each_find_the_file_at_fault() {
    let clean = |from: u32, rows: u32| (from..from + rows).map(|id| format!("{id}:1 ")).collect::<String>();
    for (checks, bad, detail) in [
        (
            r#"rules: { r: { expect: "v > 0", tolerance: 0.1 } }"#,
            "50:1 51:-1".to_owned(),
            "v > 0 is false in 1 of 2 rows",
        ),
        (
            r#"volume: { scope: "batch", maxDrop: 0.5 }"#,
            clean(50, 3),
            "in/3.csv has 3 rows: down 70% from the last delivery's 10",
        ),
        (r#"volume: { scope: "batch", min: 1, max: 10 }"#, String::new(), "in/3.csv has 0 rows"),
        (r#"unique: { columns: "id" }"#, clean(19, 10), "id is repeated"),
    ] {
        let project = Project::new(&feed("", &format!("{SCHEMA} checks: {{ {checks} }}")));
        [clean(0, 10), clean(10, 10), bad, clean(60, 10)]
            .iter()
            .zip(1..)
            .for_each(|(rows, name)| deliver(&project, &name.to_string(), rows));
        let attempt = project.json("run", 1)["attempts"][0].clone();
        assert_eq!(attempt["files"], json!({ "published": 2, "held": ["in/3.csv"], "waiting": 1 }), "{checks}");
        assert_has(&attempt["checks"][1]["detail"], detail);
        project.json("reject a", 0);
        project.json("run", 0);
        assert_eq!(project.json("run", 0)["attempts"][0]["materialization"], json!(null), "{checks}");
        assert_eq!(project.asset("a")["rows"], 30);
    }
}

#[test]
fn a_file_that_is_no_part_of_the_table_is_held_whatever_is_declared() {
    for options in ["", SCHEMA, r#"primaryKey: "id""#] {
        let project = Project::new(&feed("", options));
        deliver(&project, "1", "1:1");
        project.json("run", 0);
        for junk in ["404: Not Found", "", "<html>\n<body>Gone</body>\n</html>\n", "id,v\n2,\"2\n"] {
            project.put("in/2.csv", junk);
            assert_eq!(statuses(&project.json("run", 1)), "a:failed_by_check", "{junk:?} under {options}");
        }
        assert_has(&project.json("quarantine a", 0)["hint"], "`puppi run a` reads the file again");
        deliver(&project, "2", "2:2");
        project.json("run", 0);
        assert_eq!(project.rows("a"), json!([{ "id": 1, "v": 1 }, { "id": 2, "v": 2 }]));
    }
}

#[test]
fn with_continue_later_files_pass_and_a_late_release_overwrites_no_newer_row() {
    let checks = r#"primaryKey: "id", checks: { rules: { small: { expect: "v < 100" } } }"#;
    let project = Project::new(&feed(r#"onHold: "continue""#, checks));
    [("1", "1:1 2:1 3:1"), ("2", "1:200 2:200"), ("3", "3:300"), ("4", "1:1")]
        .iter()
        .for_each(|(name, rows)| deliver(&project, name, rows));
    assert_eq!(
        project.json("run", 1)["attempts"][0]["files"],
        json!({ "published": 2, "held": ["in/2.csv", "in/3.csv"], "waiting": 0 })
    );
    deliver(&project, "5", "4:4");
    project.cli("run").exits(0).says("Held: in/2.csv, in/3.csv");
    let held = project.asset("a")["held_writes"].clone();
    project.json(&format!("release a --id {} --reason fine", held[1].as_str().unwrap()), 0);
    project.json("release a --reason fine", 0);
    assert_eq!((table(&project, "a"), project.json("quarantine", 0)), ("1:1 2:200 3:300 4:4".into(), json!([])));
    project.cli("verify").exits(0);
}

#[test]
fn a_file_may_be_renamed_grow_and_give_its_name_to_another() {
    let project = Project::new(&format!(r#"{}model({{ key: "b", sql: "select * from a" }});"#, feed("", SCHEMA)));
    deliver(&project, "today", "1:1");
    project.json("run", 0);
    rename(&project, "today", "monday");
    assert_eq!(statuses(&project.json("run", 0)), "a:success b:skipped");
    deliver(&project, "monday", "1:1 2:2");
    deliver(&project, "today", "1:1");
    project.json("run", 0);
    remove(&project, "today");
    project.json("run", 0);
    deliver(&project, "today", "3:3");
    project.json("run", 0);
    assert_eq!(table(&project, "a"), "1:1 1:1 2:2 3:3");

    // The last row was cut short, and so has changed.
    project.put("in/cut.csv", "id,v\n4,4");
    project.json("run", 0);
    deliver(&project, "cut", "4:44");
    assert_eq!(results(&project.json("run", 1)["attempts"][0]), "schema_contract:pass file.changed:fail");
}

#[test]
fn one_release_says_what_the_changed_files_are_and_everything_below_follows() {
    let below = r#"model({ key: "b", mode: "incremental", cursor: "id", sql: "select * from a where $cursorFrom is null or id > $cursorFrom" });
      destination({ key: "log", from: "a", postgres: { url: env("DB"), table: "log" }, write: "append" });
      destination({ key: "now", from: "a", postgres: { url: env("DB"), table: "now" }, write: "merge", primaryKey: "id" });"#;
    for (choice, expected) in [("replace", "1:10 3:3 4:40 5:5"), ("append", "1:1 1:10 2:2 3:3 4:4 4:40 5:5")] {
        let database = Database::new();
        let project = project_on(&database, &format!("{}{below}", feed("", SCHEMA)));
        [("1", "1:1 2:2"), ("2", "3:3"), ("3", "4:4")].iter().for_each(|(name, rows)| deliver(&project, name, rows));
        project.json("run", 0);
        [("1", "1:10"), ("3", "4:40"), ("4", "5:5")].iter().for_each(|(name, rows)| deliver(&project, name, rows));
        project.cli("run").exits(1).says("in/1.csv, in/3.csv have changed since they were read");
        project.cli("release a --reason anyway").exits(1).says("--as replace");
        project.json(&format!("release a --as {choice}"), 0);
        project.json("run", 0);
        let sent = |name| database.sql(&format!("select id || ':' || v from {name} order by id, v"));
        assert_eq!([table(&project, "a"), table(&project, "b"), sent("log")], [expected; 3], "{choice}");
        assert_eq!(sent("now"), if choice == "replace" { expected } else { "1:10 2:2 3:3 4:40 5:5" });
    }
}

#[test]
fn a_replaced_file_swaps_just_its_own_rows_after_compaction_upserts_and_a_release() {
    for key in ["", r#"primaryKey: "id","#] {
        let project = Project::new(&feed(r#"onChange: "replace""#, &format!("{SCHEMA}{key}")));
        for day in 10..22 {
            deliver(
                &project,
                &day.to_string(),
                &format!("0:{day} {day}:{day} {}", if day == 12 { "99:x" } else { "" }),
            );
            project.json("run", i32::from(day == 12));
            (day == 12).then(|| project.json("release a --drop-offending", 0));
        }
        deliver(&project, "12", "0:12 12:120 99:99");
        deliver(&project, "14", "0:14");
        project.json("run", 0);
        let corrected = table(&project, "a");
        assert!(corrected.contains("0:21 10:10 11:11 12:120 13:13 15:15"), "{corrected}");
        project.json("run --full-refresh", 0);
        assert_eq!(table(&project, "a"), corrected);
    }
}

#[test]
fn objects_in_a_bucket_grow_wait_and_are_corrected_as_files_do() {
    let folder = unique_name();
    let project = Project::new(&feed("", SCHEMA).replace("in/*.csv", &in_bucket(&format!("{folder}/*.csv"))));
    let put = |name: &str, rows: &str| put_object(&format!("{folder}/{name}.csv"), &format!("id,v\n{rows}"));
    put("1", "1,1\n");
    project.json("run", 0);
    [("1", "1,1\n2,2\n"), ("2", "3,x\n"), ("3", "4,4\n")].iter().for_each(|(name, rows)| put(name, rows));
    project.json("run", 1);
    s3(&format!("{folder}/3.csv"), &["-X", "DELETE"]);
    put("2", "3,3\n");
    project.json("run", 0);
    assert_eq!(table(&project, "a"), "1:1 2:2 3:3 4:4");
}

#[test]
fn a_full_refresh_takes_every_file_or_none() {
    let project = Project::new(&feed("", SCHEMA));
    [("1", "1:1"), ("2", "2:2")].iter().for_each(|(name, rows)| deliver(&project, name, rows));
    project.json("run", 0);
    deliver(&project, "2", "2:x");
    project.json("run", 1);
    project.json("run --full-refresh", 1);
    assert_eq!(table(&project, "a"), "1:1 2:2");
    deliver(&project, "2", "2:20");
    project.json("run --full-refresh", 0);
    assert_eq!((table(&project, "a"), project.json("quarantine", 0)), ("1:1 2:20".into(), json!([])));
}

/// Breaks a run that publishes, holds and stores files, or the rejection after it.
pub fn while_files_are_sorted(faults: Vec<Fault>) {
    for fault in faults {
        let project = Project::new(&feed("", SCHEMA));
        [("1", "1:1"), ("2", "2:x"), ("3", "3:3")].iter().for_each(|(name, rows)| deliver(&project, name, rows));
        project.json("deploy", 0);
        let rejects = fault.point.starts_with("reject");
        if !rejects {
            fault.fail(&mut project.command("run"));
        }
        project.json("run", 1);
        ["1", "2", "3"].iter().for_each(|name| remove(&project, name));
        if rejects {
            fault.fail(&mut project.command("reject a"));
        }
        project.cli("reject a").exits(i32::from(rejects && fault.follows_commit()));
        project.json("gc", 0);
        project.json("run", 0);
        assert_eq!(table(&project, "a"), "1:1 3:3", "{fault}");
        project.json("gc", 0);
        assert_eq!(project.json("verify", 0)["files"], project.data_files().len(), "{fault} left debris");
    }
}

#[test]
fn a_waiting_file_is_not_lost_when_its_name_is_used_again() {
    for (file, is_seen_gone) in [("", true), (r#"onChange: "append""#, false), ("", false)] {
        let project = Project::new(&feed(file, SCHEMA));
        deliver(&project, "0", "0:junk");
        deliver(&project, "today", "1:1");
        project.json("run", 1);
        if is_seen_gone {
            remove(&project, "today");
            project.json("run", 1);
        }
        deliver(&project, "today", "2:22");
        project.json("run", 1);
        project.json("reject a", 0);
        if file.is_empty() && !is_seen_gone {
            project.cli("run").exits(1).says("today.csv has changed");
            project.json("release a --as append", 0);
        }
        project.json("run", 0);
        assert_eq!(table(&project, "a"), "1:1 2:22", "{file} {is_seen_gone}");
    }
}

#[test]
fn a_custom_check_judges_each_file() {
    let check = r#"checks: { custom: { two: { run: (ctx) => ({ result: ctx.rows.filter((row) => row.v).length >= 2 ? "pass" : "fail" }) } } }"#;
    let project = Project::new(&feed(r#"onHold: "continue""#, check));
    [("1", "1:1 2:2"), ("2", "3:3 0:0"), ("3", "4:4 5:5")]
        .iter()
        .for_each(|(name, rows)| deliver(&project, name, rows));
    assert_eq!(project.json("run", 1)["attempts"][0]["files"]["held"], json!(["in/2.csv"]));
    assert_eq!(table(&project, "a"), "1:1 2:2 4:4 5:5");
}
