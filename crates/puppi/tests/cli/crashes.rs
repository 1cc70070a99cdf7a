//! A process that dies or meets an I/O error at any step loses nothing, and needs no repair.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::faults::Fault;
use crate::harness::*;

const CODE: &str = r#"source({ key: "a", file: "a.csv", schema: { v: "integer" }, retention: { keep: 0 }, checks: { volume: { min: 1 } } });
model({ key: "b", sql: "select sum(v) as total from a" });"#;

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

/// Breaks a command after which the values of `a` add up to `after`. Before it, they are 3.
pub fn of_command(line: &str, after: i64) -> impl FnOnce(Vec<Fault>) {
    move |faults| {
        let template = lived_in();
        for fault in faults {
            let project = Project::copy_of(&template.path(""));
            fault.fail(&mut project.command(line));
            let step = fault.point.split('.').next().unwrap();
            let committed = fault.follows_commit() && !["run_start", "writer"].contains(&step) || step == "run_end";
            project.cli("verify").exits(0);
            assert_eq!(total(&project), if committed { after } else { 3 }, "{fault}");
            project.json("run", 0);
            assert_eq!(project.rows("b"), json!([{ "total": 5 }]), "{fault}");
            project.json("gc", 0);
            assert_eq!(project.json("verify", 0)["files"], project.data_files().len(), "{fault} left debris");
        }
    }
}

fn with_one_row() -> Project {
    let project = Project::new(CODE);
    project.put("a.csv", "v\n1\n");
    project
}

pub fn while_a_token_is_made(faults: Vec<Fault>) {
    for fault in faults {
        let project = with_one_row();
        project.json("deploy", 0);
        fault.fail(&mut project.command("token create chart"));
        project.json("token revoke chart", if fault.follows_commit() { 0 } else { 2 });
        project.json("token create chart", 0);
        assert_eq!(project.json("token list", 0).as_array().unwrap().len(), 1, "{fault}");
    }
}

/// Any other skip changes nothing, and has no commit of its own.
pub fn while_a_skip_ends_a_hold(faults: Vec<Fault>) {
    let template = Project::new(
        &CODE.replace(r#"from a" }"#, r#"from a", checks: { rules: { low: { expect: "total < 9" } } } }"#),
    );
    for (value, line, code) in [(1, "run", 0), (50, "run", 1), (1, "run a", 0)] {
        template.put("a.csv", format!("v\n{value}\n"));
        template.json(line, code);
    }
    for fault in faults {
        let project = Project::copy_of(&template.path(""));
        fault.fail(&mut project.command("run b"));
        assert_eq!(project.asset("b")["held"].is_null(), fault.follows_commit(), "{fault}");
        assert_eq!(statuses(&project.json("run b", 0)), "b:skipped", "{fault}");
        assert_eq!(project.rows("b"), json!([{ "total": 1 }]), "{fault}");
    }
}

pub fn while_the_catalog_is_made(faults: Vec<Fault>) {
    for fault in faults {
        let project = with_one_row();
        fault.fail(&mut project.command("deploy"));
        assert_eq!(statuses(&project.json("run", 0)), "a:success b:success", "{fault}");
    }
}

pub fn while_a_dead_run_is_recorded(faults: Vec<Fault>) {
    for fault in faults {
        let project = with_one_row();
        Output::of(project.command("run").env("FAILPOINTS", "sync.file=return(kill)")).exits(137);
        // A command that only reads goes on when the disk is full.
        Output::of(fault.arm(&mut project.command("assets"))).exits(if fault.kills { 137 } else { 0 });
        project.json("run", 0);
        assert_eq!(pairs(&project.json("runs", 0), "id", "status"), "r2:success r1:interrupted", "{fault}");
    }
}

/// `PUPPI_KILLS` sets how many.
#[test]
fn kills_at_random_moments_lose_nothing_that_was_reported_and_show_nothing_partial() {
    let project = Project::new(
        r#"source({ key: "a", schema: { round: "integer" }, retention: { keep: 3 }, run: (ctx) => {
          const { round, bad } = JSON.parse(fs.readFileSync("plan.json", "utf8"));
          ctx.emit(Array.from({ length: 20000 }, (_, i) => ({ round: bad && i === 19999 ? null : round })));
        } });
        model({ key: "b", sql: "select round from a", retention: { keep: 3 } });
        model({ key: "witness", run: async (ctx) => fs.appendFileSync("seen", `${(await ctx.query("select max(round) as round from a")).rows[0].round}\n`), deps: ["a"] });"#,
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
        let command = project.start(if collecting { "gc" } else { "run --json" });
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
        // The write was reported if a dependent was started on it, or the command lived to give its outcome.
        let outcome = serde_json::from_str::<serde_json::Value>(&said.stdout).ok().filter(|_| !collecting);
        let status = outcome.as_ref().map(|run| attempt(run, "a")["status"].as_str().unwrap());
        let was_seen =
            std::fs::read_to_string(project.path("seen")).unwrap().lines().any(|seen| seen == round.to_string());
        let reported = was_seen || status == Some("success");
        assert!(
            if reported { latest == round } else { latest == published || latest == round && !bad && !collecting },
            "round {round}: {latest} after {published}"
        );
        if status == Some("failed_by_check") {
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
