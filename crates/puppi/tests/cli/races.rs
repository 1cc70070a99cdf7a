//! Several processes on one project, with each kind of catalog.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::*;

type Make = fn(&str) -> Project;

macro_rules! on_both_catalogs {
    ($($test:ident),*) => {
        mod sqlite { $(#[test] fn $test() { super::$test(super::Project::new) })* }
        mod postgres { $(#[test] fn $test() { super::$test(super::Project::shared) })* }
    };
}

on_both_catalogs!(
    a_write_is_judged_by_the_deployment_that_is_active_when_it_is_stored,
    an_attempt_fails_if_latest_moved_under_it,
    a_second_attempt_waits_its_turn_and_gc_spares_the_first,
    first_runs_can_start_together,
    eight_processes_race_and_readers_see_only_whole_writes_that_passed
);

fn pipeline(kind: &str, checks: &str) -> String {
    format!(
        r#"source({{ key: "a", schema: {{ v: "{kind}" }}, run: feed("a"),
          checks: {{ {checks} custom: {{ wait: {{ run: () => gate().then(() => ({{ result: "pass" }})) }} }} }} }});"#
    )
}

/// Two published writes, and a third that waits in its check.
fn mid_attempt(make: Make) -> (Project, Background) {
    let project = make(&pipeline("integer", ""));
    for v in [1, 2] {
        project.feed("a", json!([{ "v": v }]));
        project.json("run", 0);
    }
    project.feed("a", json!([{ "v": 3 }]));
    let run = project.start_gated("run --json");
    (project, run)
}

fn a_write_is_judged_by_the_deployment_that_is_active_when_it_is_stored(make: Make) {
    for (kind, checks, code, verdicts) in [
        ("string", "", 1, "schema_contract:fail wait:pass"),
        ("integer", "volume: { min: 1 },", 1, "schema_contract:pass volume:not_run wait:pass"),
        ("float", "", 0, "schema_contract:pass wait:pass"),
    ] {
        let (project, run) = mid_attempt(make);
        project.deploy(&pipeline(kind, checks));
        project.open_gate();
        assert_eq!(results(&run.finish().exits(code).json()["attempts"][0]), verdicts);
        assert_eq!(project.asset("a")["latest"], if code == 0 { "m3" } else { "m2" });
    }
}

fn an_attempt_fails_if_latest_moved_under_it(make: Make) {
    let (project, run) = mid_attempt(make);
    project.json("rollback a", 0);
    project.open_gate();
    run.finish().exits(1).says("latest was moved");
    assert_eq!((project.rows("a"), project.data_files().len()), (json!([{ "v": 1 }]), 2));
}

fn a_second_attempt_waits_its_turn_and_gc_spares_the_first(make: Make) {
    let (project, first) = mid_attempt(make);
    let second = project.start("run");
    eventually(|| project.json("runs", 0).as_array().unwrap().len() == 4);
    assert_eq!((project.json("gc", 0)["files"].as_u64(), project.ran()), (Some(0), 3));
    project.open_gate();
    first.finish().exits(0);
    second.finish().exits(0);
    assert_eq!(pairs(&project.asset("a")["history"], "materialization", "replaced"), "m4:m3 m3:m2 m2:m1 m1:null");
}

fn first_runs_can_start_together(make: Make) {
    let project = make(r#"source({ key: "a", sql: "select 1" });"#);
    [(); 4].map(|()| project.start("run")).into_iter().for_each(|run| drop(run.finish().exits(0)));
    assert_eq!(project.json("deployments", 0).as_array().unwrap().len(), 1);
}

/// `PUPPI_RACE_SECONDS` sets for how long.
fn eight_processes_race_and_readers_see_only_whole_writes_that_passed(make: Make) {
    let code = |kind| {
        format!(
            r#"source({{ key: "a", schema: {{ v: "{kind}" }}, retention: {{ keep: 1 }}, sql: `with once as (select random() as r)
              select case when r < 0.3 and value = 0 then null else cast(r * 1e9 as bigint) end as v from once, range(1000)` }});
            model({{ key: "b", sql: "select v from a", retention: {{ keep: 1 }} }});"#
        )
    };
    let project = make(&code("float"));
    project.json("deploy", 0);
    project.deploy(&code("integer"));
    eventually(|| project.cli("run").code == 0);
    let expected = [
        "held",
        "latest was moved",
        "no held write",
        "nothing was released",
        "nothing to roll back to",
        "is quarantined",
    ];
    let read = "query --json select(count(*))n,count(v)filled,min(v)=max(v)same/**/from";
    let roles = [
        "run",
        "run",
        "run b --force",
        "deploy|activate previous",
        "release a --drop-offending|rollback a",
        "gc|verify",
        &format!("{read}\"a\""),
        &format!("{read}\"b\""),
    ];
    let deadline = Instant::now() + Duration::from_secs(setting("PUPPI_RACE_SECONDS", 8));
    let race = |role: &str| {
        let mut done = 0;
        for line in role.split('|').cycle().take_while(|_| Instant::now() < deadline) {
            let output = project.cli(line);
            assert!(
                output.code == 0
                    || output.code == 1
                        && expected.iter().any(|words| output.text().contains(words))
                        && line != "verify",
                "{line}:\n{}",
                output.text()
            );
            assert!(!output.text().contains("is locked"), "{line}:\n{}", output.text());
            if line.starts_with("query") {
                let seen = &output.json()[0];
                assert!(
                    seen["n"] == seen["filled"] && seen["n"].as_u64() >= Some(999) && seen["same"] == true,
                    "{seen}"
                );
            }
            done += 1;
        }
        done
    };
    let done: Vec<u64> = std::thread::scope(|scope| {
        roles.map(|role| scope.spawn(move || race(role))).map(|racer| racer.join().unwrap()).into()
    });
    println!("commands by each process: {done:?}");
    project.cli("verify").exits(0);
}
