//! Several processes on one project, with each kind of catalog.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;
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
    a_second_attempt_waits_and_gc_spares_the_first,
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

fn a_second_attempt_waits_and_gc_spares_the_first(make: Make) {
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
    let read = "query --json select(count(*))n,count(v)filled,min(v)low,max(v)high/**/from";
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
    // The race goes on for its time, and until each command has worked and each reader has seen three writes.
    let (worked, seen) = (Mutex::new(BTreeSet::new()), Mutex::new(BTreeSet::new()));
    let lines: BTreeSet<_> = roles.iter().flat_map(|role| role.split('|')).collect();
    let has_progressed = || {
        let by_reader = seen.lock().unwrap().iter().map(|(line, _): &(&str, String)| *line).counts();
        *worked.lock().unwrap() == lines && by_reader.len() == 2 && by_reader.values().all(|writes| *writes >= 3)
    };
    let (start, usual) = (Instant::now(), Duration::from_secs(setting("PUPPI_RACE_SECONDS", 8)));
    let goes_on = || start.elapsed() < usual || !has_progressed() && start.elapsed() < usual + Duration::from_secs(240);
    std::thread::scope(|scope| {
        for role in roles {
            scope.spawn(|| {
                for line in role.split('|').cycle().take_while(|_| goes_on()) {
                    let output = project.cli(line);
                    let is_expected = output.code == 1
                        && line != "verify"
                        && expected.iter().any(|words| output.text().contains(words));
                    assert!(output.code == 0 || is_expected, "{line}:\n{}", output.text());
                    assert!(!output.text().contains("is locked"), "{line}:\n{}", output.text());
                    worked.lock().unwrap().extend((output.code == 0).then_some(line));
                    if line.starts_with("query") {
                        let read = &output.json()[0];
                        assert!(
                            read["n"] == read["filled"]
                                && read["n"].as_u64() >= Some(999)
                                && read["low"] == read["high"],
                            "{read}"
                        );
                        seen.lock().unwrap().insert((line, read["low"].to_string()));
                    }
                }
            });
        }
    });
    assert!(has_progressed(), "only these worked: {worked:?}\nand readers saw: {seen:?}");
    project.cli("verify").exits(0);

    // Each move of latest replaced what the one before it left, in a later commit.
    let asset = project.asset("a");
    let moves = asset["history"].as_array().unwrap().iter().rev().filter(|event| event.get("replaced").is_some());
    for (earlier, later) in moves.tuple_windows() {
        let number = |event: &serde_json::Value| event["commit"].as_str().unwrap()[1..].parse::<u64>().unwrap();
        assert!(
            later["replaced"] == earlier["materialization"] && number(earlier) < number(later),
            "{earlier} {later}"
        );
    }
}
