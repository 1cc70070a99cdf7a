//! A process that dies or meets an I/O error at any step loses nothing, and needs no repair.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

const CODE: &str = r#"source({ key: "a", file: "a.csv", schema: { v: "integer" }, retention: { keep: 0 }, checks: { volume: { min: 1 } } });
model({ key: "b", sql: "select sum(v) as total from a" });"#;

/// Each command, the steps that it passes, and the values of `a` once it has worked. Before, they are 3.
const STEPS: &[(&str, &str, i64)] = &[
    ("run", "write.create write.bytes sync.file sync.folder check.start check.end run_start store run_end", 5),
    ("run b", "attempt", 3),
    ("activate d1", "activate", 3),
    ("release a --reason known", "release", 4),
    ("release a --drop-offending", "write.create write.bytes sync.file sync.folder check.start writer release", 4),
    ("rollback a", "rollback", 2),
    ("gc", "gc gc.remove", 3),
];

/// A step with no dot is a commit, which can be broken before and after.
fn points(steps: &str) -> impl Iterator<Item = String> {
    let both = |step: &str| ["before", "after"].map(|side| format!("{step}.{side}_commit")).to_vec();
    steps.split(' ').flat_map(move |step| if step.contains('.') { vec![step.to_owned()] } else { both(step) })
}

fn total(project: &Project) -> i64 {
    project.query("select sum(v) as total from a")[0]["total"].as_i64().unwrap()
}

/// Two deployments, three published writes, a held one, and a good file waiting.
fn lived_in() -> Project {
    let project = Project::new(&format!("{CODE}// first"));
    project.json("deploy", 0);
    project.deploy(CODE);
    for (values, code) in [("1", 0), ("2", 0), ("3", 0), ("4\n\"\"", 1)] {
        project.put("a.csv", format!("v\n{values}\n"));
        project.json("run", code);
    }
    project.put("a.csv", "v\n5\n");
    project
}

fn break_every_step(action: &str) {
    let template = lived_in();
    for (command, steps, after) in STEPS {
        for point in points(steps) {
            let project = Project::copy_of(&template.path(""));
            let broken = Output::of(project.command(command).env("FAILPOINTS", format!("{point}=return({action})")));
            let told = if action == "kill" {
                broken.code == 137
            } else {
                broken.code == 1 && broken.text().contains(&format!("os error {action}"))
            };
            assert!(told, "{command} at {point} exited {}:\n{}", broken.code, broken.text());

            let committed =
                point.ends_with("after_commit") && !point.starts_with("run_start") && !point.starts_with("writer")
                    || point.starts_with("run_end");
            project.cli("verify").exits(0);
            assert_eq!(total(&project), if committed { *after } else { 3 }, "{command} at {point}");
            project.json("run", 0);
            assert_eq!(project.rows("b"), json!([{ "total": 5 }]), "{command} at {point}");
            project.json("gc", 0);
            assert_eq!(
                project.json("verify", 0)["files"],
                project.data_files().len(),
                "{command} at {point} left debris"
            );
        }
    }
}

#[test]
fn a_kill_at_every_step() {
    break_every_step("kill");
}

#[test]
fn a_full_disk_at_every_step() {
    break_every_step("28");
}

#[test]
fn a_kill_or_an_error_while_the_catalog_is_made_or_a_dead_run_is_recorded() {
    for (point, action, code) in points("migrate").flat_map(|point| [(point.clone(), "kill", 137), (point, "5", 1)]) {
        let project = Project::new(CODE);
        let breaking = |line, point: &str, action: &str| {
            Output::of(project.command(line).env("FAILPOINTS", format!("{point}=return({action})")))
        };
        project.put("a.csv", "v\n1\n");
        breaking("deploy", &point, action).exits(code);
        breaking("run", "sync.file", "kill").exits(137);
        breaking("assets", &point.replace("migrate", "recover"), action).exits(code);
        project.json("run", 0);
        assert_eq!(pairs(&project.json("runs", 0), "id", "status"), "r2:success r1:interrupted");
    }
}

/// A fail point that no test reaches proves nothing. Those that need a server are broken beside their features.
#[test]
fn every_fail_point_in_the_source_is_broken_by_a_test() {
    let pattern = r#"(step|sync|\.commit)\("[a-z_.]+""#;
    let found = Output::of(
        Project::empty()
            .program("grep")
            .args(["-rhoE", "--include=*.rs", "--exclude-dir=tests", pattern])
            .arg(repository().join("crates")),
    );
    let named: BTreeSet<_> = found.stdout.lines().filter_map(|call| call.split('"').nth(1)).collect();
    let delivery = crate::destinations::POINTS
        .map(|point| point.trim_end_matches(".before_commit").trim_end_matches(".after_commit"));
    let tested: BTreeSet<_> = STEPS
        .iter()
        .flat_map(|(_, steps, _)| steps.split(' '))
        .chain(["migrate", "recover", "alert", "tick", "cancel", "upload.finish", "settings", "copy"])
        .chain(["backup.finish", "restore"])
        .chain(delivery)
        .collect();
    assert_eq!(named, tested);
}

/// `PUPPI_KILLS` sets how many.
#[test]
fn kills_at_random_moments_lose_nothing_that_was_reported_and_show_nothing_partial() {
    let project = Project::new(
        r#"source({ key: "a", schema: { round: "integer" }, retention: { keep: 3 }, run: (ctx) => {
          const { round, bad } = JSON.parse(fs.readFileSync("plan.json", "utf8"));
          ctx.emit(Array.from({ length: 20000 }, (_, i) => ({ round: bad && i === 19999 ? null : round })));
        } });
        model({ key: "b", sql: "select round from a", retention: { keep: 3 } });"#,
    );
    project.feed("plan", json!({ "round": 0 }));
    project.json("deploy", 0);
    let started = Instant::now();
    project.json("run", 0);
    let (usual, mut random, mut published, mut kills) = (started.elapsed(), 1_u64, 0, 0);
    for round in 1.. {
        random = random * 48271 % 2_147_483_647;
        let (bad, collecting) = (random % 4 == 0, random % 7 == 0);
        project.feed("plan", json!({ "round": round, "bad": bad }));
        let command = project.start(if collecting { "gc" } else { "run" });
        std::thread::sleep(
            usual.mul_f64((random % 1000) as f64 / if collecting { 8000.0 } else { 900.0 }) + Duration::from_micros(1),
        );
        command.signal(Signal::KILL);
        let said = command.finish();
        kills += u64::from(said.code == -1);

        project.cli("verify").exits(0);
        let seen = project.query("select count(round) as n, min(round) as low, max(round) as high from a union all select count(round), min(round), max(round) from b");
        assert!(
            seen.as_array().unwrap().iter().all(|table| table["n"] == 20000 && table["low"] == table["high"]),
            "round {round}: {seen}"
        );
        let latest = project.query("select max(round) as round from a")[0]["round"].as_i64().unwrap();
        let reported = said.stderr.contains("a  published");
        assert!(
            if reported { latest == round } else { latest == published || latest == round && !bad && !collecting },
            "round {round}: {latest} after {published}"
        );
        if said.stderr.contains("a  held") {
            assert_eq!(project.query("select max(round) as round from \"a@held\"")[0]["round"], round);
        }
        published = latest;
        if kills == setting("PUPPI_KILLS", 8) {
            break;
        }
    }
    project.feed("plan", json!({ "round": -1 }));
    project.json("run", 0);
    project.json("gc", 0);
    assert_eq!(project.json("verify", 0)["files"], project.data_files().len());
}
