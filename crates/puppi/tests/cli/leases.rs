//! A process that stands still for longer than its lease, and then goes on.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;
use crate::servers::*;
use crate::shared::{gated, start_gated};

#[test]
fn an_attempt_whose_lease_has_lapsed_cannot_publish() {
    let project = gated(0);
    let frozen = start_gated(&project, "PUPPI_LEASE_SECONDS", "4");
    frozen.signal(Signal::STOP);
    let other = project.elsewhere();
    eventually(|| other.json("runs", 0)[0]["status"] == "interrupted");
    other.put("a.json", "not JSON");
    assert_has(&other.json("run", 1)["attempts"][0]["error"], "JSON");
    project.open_gate();
    frozen.signal(Signal::CONT);
    frozen.finish().exits(1).says("lease on the catalog has lapsed");
    other.json("gc", 0);
    assert_eq!((&other.asset("a")["latest"], other.data_files().len()), (&json!(null), 0));
}

#[test]
fn it_takes_a_new_lease_for_its_next_try_and_for_other_assets() {
    let project = Project::shared(
        r#"source({ key: "a", retries: 1, run: (ctx) => gate().then(() => ctx.emit([{ v: 1 }])) });
        model({ key: "b", sql: "select * from a" });"#,
    );
    let frozen = start_gated(&project, "PUPPI_LEASE_SECONDS", "4");
    frozen.signal(Signal::STOP);
    eventually(|| project.json("runs", 0)[0]["status"] == "interrupted");
    project.json("gc", 0);
    project.open_gate();
    frozen.signal(Signal::CONT);
    frozen.finish().exits(0).says("goes on with a new one");
    assert_eq!(statuses(&project.json("runs r1", 0)), "a:failed a:success b:success");
    assert_eq!((&project.json("runs", 0)[0]["status"], project.rows("b")), (&json!("success"), json!([{ "v": 1 }])));
    project.cli("verify").exits(0);
}

/// A run of the destination `out`, which has stood still at this step until it was taken for dead.
fn frozen_at(project: &Project, step: &str) -> Background {
    let mut command = project.command("run out");
    let run =
        Background::of(command.env("PUPPI_LEASE_SECONDS", "4").env("FAILPOINTS", format!("{step}=1*sleep(3500)")));
    eventually(|| project.json("runs", 0)[0]["status"] == "running");
    std::thread::sleep(Duration::from_secs(2));
    run.signal(Signal::STOP);
    eventually(|| project.json("runs", 0)[0]["status"] == "interrupted");
    run
}

#[test]
fn it_does_not_replace_a_file_that_another_has_delivered_since() {
    // A larger object goes up in parts.
    for (step, count, is_local) in
        [("upload.finish", 1, false), ("upload.finish", 300_000, false), ("deliver.rows", 1, true)]
    {
        let key = format!("{}.csv", unique_name());
        let project = Project::shared(&format!(
            r#"source({{ key: "v", run: feed("v") }});
            model({{ key: "a", sql: "select v, repeat('x', 30) as x from v, range({count}) r(i) where v = 1 or i = 0" }});
            destination({{ key: "out", from: "a", file: "{}" }});"#,
            if is_local { key.clone() } else { in_bucket(&key) }
        ));
        project.feed("v", json!([{ "v": 1 }]));
        project.json("run +a", 0);
        let frozen = frozen_at(&project, step);
        project.feed("v", json!([{ "v": 2 }]));
        project.json("run", 0);
        frozen.signal(Signal::CONT);
        frozen.finish().exits(1);
        let delivered = if is_local { std::fs::read_to_string(project.path(&key)).unwrap() } else { s3(&key, &[]) };
        assert!(delivered == format!("v,x\n2,{}\n", "x".repeat(30)), "{step} of {count} rows");
    }
}

#[test]
fn it_neither_blocks_a_table_nor_commits_to_it() {
    for (step, another_delivers) in [("deliver.rows", true), ("deliver.commit", false)] {
        let (database, project) = (
            Database::new(),
            Project::shared(
                r#"source({ key: "a", run: feed("a") });
                destination({ key: "out", from: "a", postgres: { url: env("DB"), table: "out" } });"#,
            ),
        );
        project.set("DB", &database.url);
        for (v, line) in [(1, "run"), (2, "run a")] {
            project.feed("a", json!([{ "v": v }]));
            project.json(line, 0);
        }
        let frozen = frozen_at(&project, step);
        if another_delivers {
            project.feed("a", json!([{ "v": 3 }]));
            project.cli("run").exits(0).says("ended a delivery to out by a process that has lost its lease");
        }
        frozen.signal(Signal::CONT);
        frozen.finish().exits(1).says("lease on the catalog has lapsed");
        assert_eq!(database.sql("select v from out"), if another_delivers { "3" } else { "1" });
    }
}
