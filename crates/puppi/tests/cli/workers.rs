//! Whatever user code does, only its own attempt is affected.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[test]
fn each_way_of_going_wrong_fails_its_own_attempt_and_no_other() {
    let project = Project::new(
        r#"const ways = {
          throws: () => { throw new Error("boom", { cause: new Error("root") }); },
          exits: () => process.exit(0),
          hangs: () => new Promise(() => {}),
          rejects: () => { Promise.reject(new Error("unhandled")); },
          hoards: () => { for (const all = []; ; ) all.push(new Array(1e5).fill(all.length)); },
          spins: () => { for (;;); },
        };
        for (const [key, run] of Object.entries(ways)) {
          source({ key, run, timeout: key === "spins" ? "3s" : "5m" });
          source({ key: `after-${key}`, run: (ctx) => ctx.emit({ v: 1 }) });
        }"#,
    );
    let run = Output::of(project.command("run --json --jobs 1").env("NODE_OPTIONS", "--max-old-space-size=100"))
        .exits(1)
        .json();
    for (key, words) in [
        ("throws", "boom\n    at Object.throws (src/pipeline.ts:6:33)"),
        ("throws", "caused by root"),
        ("exits", "exited with code 0"),
        ("hangs", "never settle"),
        ("rejects", "unhandled"),
        ("hoards", "out of memory"),
        ("spins", "timed out"),
    ] {
        assert_has(&attempt(&run, key)["error"], words);
        assert_eq!(attempt(&run, &format!("after-{key}"))["status"], "success");
    }
}

#[test]
fn nothing_that_an_attempt_leaves_behind_reaches_a_later_one() {
    let project = Project::new(
        r#"import next from "counter";
        let own = 0;
        for (const key of ["a", "b"]) source({ key, run: (ctx) => {
          ctx.emit({ own: ++own, package: next(), global: (globalThis.seen = (globalThis.seen ?? 0) + 1), home: fs.existsSync("src") });
          process.chdir("/");
        } });"#,
    );
    project.put("node_modules/counter/index.js", "let n = 0; module.exports = () => ++n;");
    project.json("run --jobs 1", 0);
    let first = json!([{ "own": 1, "package": 1, "global": 1, "home": true }]);
    assert_eq!([project.rows("a"), project.rows("b")], [first.clone(), first]);
}

#[test]
fn a_failure_is_tried_again_and_a_verdict_is_not() {
    let project = Project::new(r#"source({ key: "a", schema: { v: "integer" }, retries: 2, run: feed("a") });"#);
    project.json("run", 1);
    assert_eq!(pairs(&project.json("runs r1", 0)["attempts"], "number", "status"), "1:failed 2:failed 3:failed");
    project.feed("a", json!([{ "v": null }]));
    project.json("run", 1);
    assert_eq!(project.ran(), 4);
}

#[test]
fn logs_are_masked_and_capped_and_no_secret_is_stored() {
    let project = Project::new(
        r#"source({ key: "a", run: (ctx) => {
          const url = ctx.env("DB");
          ctx.log(`url ${url}`); console.warn(encodeURIComponent(url)); process.stdout.write("pass "); process.stdout.write(`${new URL(url).password}\n`);
          throw new Error(`cannot reach ${url}`);
        } });
        source({ key: "chatty", run: () => { for (let i = 0; i < 20000; i++) console.log(i); } });
        source({ key: "unset", run: (ctx) => ctx.env("NOT_SET_ANYWHERE") });"#,
    );
    project.put(".env", "DB=\"postgres://me:hunter2x@db/x\"\n");
    let said = project.cli("run").exits(1).says("cannot reach ***").says("NOT_SET_ANYWHERE is not set").text();
    assert!(!said.contains("hunter2x"));
    assert!(
        pairs(&project.json("logs a", 0), "level", "message")
            .starts_with("info:url *** warn:*** info:pass *** error:cannot reach ***")
    );
    Output::of(project.program("grep").args(["-r", "hunter2x", ".puppi"])).exits(1);
    let chatty = project.json("logs r1 chatty", 0);
    assert_eq!(chatty.as_array().unwrap().len(), 10_001);
    assert_has(&chatty[10_000]["message"], "capped");
}

fn is_running(process: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_signal_stops_a_busy_loop_and_leaves_no_process_behind() {
    for (signal, code, status) in
        [(Signal::INT, 130, "cancelled"), (Signal::TERM, 130, "cancelled"), (Signal::KILL, -1, "interrupted")]
    {
        let project = Project::new(
            r#"source({ key: "a", run: () => { fs.writeFileSync("waiting", `${process.pid}\n`); for (;;); } });"#,
        );
        let run = project.start_gated("run");
        eventually(|| project.json("runs", 0)[0]["attempts"][0]["status"] == "running");
        let node = project.waiting_process().unwrap();
        assert!(is_running(node));
        run.signal(signal);
        run.finish().exits(code);
        eventually(|| !is_running(node));
        let recorded = project.json("runs r1", 0);
        assert_eq!((&recorded["status"], statuses(&recorded)), (&json!(status), format!("a:{status}")));
    }
}

#[test]
fn a_timeout_aborts_the_signal() {
    let project = Project::new(
        r#"source({ key: "a", timeout: "3s", run: (ctx) => new Promise((stop) => {
          setInterval(() => {}, 1000);
          ctx.signal.onabort = () => stop(ctx.log("cleaning up"));
        }) });"#,
    );
    project.cli("run").exits(1).says("cleaning up").says("timed out after 3.0s");
}

#[test]
fn a_row_that_cannot_be_stored_shows_no_secret() {
    let project = Project::new(r#"source({ key: "a", run: (ctx) => ctx.emit([[ctx.env("KEY")]]) });"#);
    project.put(".env", format!("KEY=hunter2{}", "x".repeat(60)));
    assert!(!project.cli("run").exits(1).says("a row must be an object").text().contains("hunter2"));
}
