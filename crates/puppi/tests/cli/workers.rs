//! Whatever user code does, only its own attempt is affected.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

/// The same project in TypeScript and in Python.
fn both(typescript: &str, python: &str) -> [Project; 2] {
    let in_python = Project::empty();
    in_python.put("puppi.yml", "");
    let lines = python.lines().map(|line| line.strip_prefix("        ").unwrap_or(line));
    let start = ["import logging, os, sys, time, urllib.parse", "from puppi import source"];
    in_python.put("src/pipeline.py", start.into_iter().chain(lines).collect::<Vec<_>>().join("\n"));
    [Project::new(typescript), in_python]
}

#[test]
fn each_way_of_going_wrong_fails_its_own_attempt_and_no_other() {
    let projects = both(
        r#"const ways = {
          throws: () => { throw new Error("boom", { cause: new Error("root") }); },
          exits: () => process.exit(0),
          crashes: () => process.kill(process.pid, "SIGKILL"),
          hangs: () => new Promise(() => {}),
          rejects: () => { Promise.reject(new Error("unhandled")); },
          hoards: () => { for (const all = []; ; ) all.push(new Array(1e5).fill(all.length)); },
          spins: () => { for (;;); },
        };
        for (const [key, run] of Object.entries(ways)) {
          source({ key, run, timeout: key === "spins" ? "3s" : "5m" });
          source({ key: `after-${key}`, run: (ctx) => ctx.emit({ v: 1 }) });
        }"#,
        r#"def throws(ctx):
            raise ValueError("boom") from OSError("root")
        ways = {
            "throws": throws, "exits": lambda ctx: os._exit(0), "quits": lambda ctx: sys.exit(0),
            "crashes": lambda ctx: os.kill(os.getpid(), 9), "hoards": lambda ctx: bytes(1 << 60),
            "spins": lambda ctx: sum(iter(int, 1)),
        }
        for key, run in ways.items():
            source(key=key, run=run, timeout="3s" if key == "spins" else "5m")
            source(key=f"after-{key}", run=lambda ctx: ctx.emit({"v": 1}))"#,
    );
    let shared = [("exits", "exited with code 0"), ("crashes", "killed by signal 9"), ("spins", "timed out")];
    let of_node = [
        ("throws", "boom\n    at Object.throws (src/pipeline.ts:6:33)"),
        ("throws", "caused by root"),
        ("hangs", "never settle"),
        ("rejects", "unhandled"),
        ("hoards", "out of memory"),
    ];
    let of_python = [
        ("throws", "ValueError: boom\n  File \"src/pipeline.py\", line 4, in throws\n    raise ValueError("),
        ("throws", "caused by OSError: root"),
        ("quits", "exited with code 0"),
        ("hoards", "MemoryError"),
    ];
    for (project, own) in projects.iter().zip([&of_node[..], &of_python]) {
        let mut command = project.command("run --json --jobs 1");
        let run = Output::of(command.env("NODE_OPTIONS", "--max-old-space-size=100")).exits(1).json();
        for (key, words) in shared.iter().chain(own) {
            assert_has(&attempt(&run, key)["error"], words);
            assert_eq!(attempt(&run, &format!("after-{key}"))["status"], "success");
        }
    }
}

#[test]
fn nothing_that_an_attempt_leaves_behind_reaches_a_later_one() {
    for project in both(
        r#"import next from "counter";
        let own = 0;
        for (const key of ["a", "b"]) source({ key, run: (ctx) => {
          ctx.emit({ own: ++own, package: next(), global: (globalThis.seen = (globalThis.seen ?? 0) + 1), home: fs.existsSync("src") });
          process.chdir("/");
        } });"#,
        r#"own = []
        def run(ctx):
            own.append(1)
            logging.seen, os.environ["SEEN"] = getattr(logging, "seen", 0) + 1, os.getenv("SEEN", "") + "x"
            yield {"own": len(own), "package": logging.seen, "global": len(os.environ["SEEN"]), "home": os.path.exists("src")}
            os.chdir("/")
        for key in "ab":
            source(key=key, run=run)"#,
    ) {
        project.put("node_modules/counter/index.js", "let n = 0; module.exports = () => ++n;");
        project.json("run --jobs 1", 0);
        let first = json!([{ "own": 1, "package": 1, "global": 1, "home": true }]);
        assert_eq!([project.rows("a"), project.rows("b")], [first.clone(), first]);
    }
}

#[test]
fn a_failure_is_tried_again_and_a_verdict_is_not() {
    for project in both(
        r#"source({ key: "a", schema: { v: "integer" }, retries: 2, run: feed("a") });"#,
        r#"import json
        @source(key="a", schema={"v": "integer"}, retries=2)
        def a(ctx):
            open("ran", "a").write("x")
            return json.load(open("a.json"))"#,
    ) {
        project.json("run", 1);
        assert_eq!(pairs(&project.json("runs r1", 0)["attempts"], "number", "status"), "1:failed 2:failed 3:failed");
        project.feed("a", json!([{ "v": null }]));
        project.json("run", 1);
        assert_eq!(project.ran(), 4);
    }
}

#[test]
fn logs_are_masked_and_capped_and_no_secret_is_stored() {
    for project in both(
        r#"source({ key: "a", run: (ctx) => {
          const url = ctx.env("DB");
          ctx.log(`url ${url}`); console.warn(encodeURIComponent(url)); process.stdout.write("pass "); process.stdout.write(`${new URL(url).password}\n`);
          throw new Error(`cannot reach ${url}`);
        } });
        source({ key: "chatty", run: () => { for (let i = 0; i < 20000; i++) console.log(i); } });
        source({ key: "unset", run: (ctx) => ctx.env("NOT_SET_ANYWHERE") });"#,
        r#"@source(key="a")
        def a(ctx):
            url = ctx.env("DB")
            ctx.log(f"url {url}")
            print(urllib.parse.quote(url, safe=""), file=sys.stderr)
            print("pass", urllib.parse.urlparse(url).password)
            raise Exception(f"cannot reach {url}")
        source(key="chatty", run=lambda ctx: any(map(print, range(20000))))
        source(key="unset", run=lambda ctx: ctx.env("NOT_SET_ANYWHERE"))"#,
    ) {
        project.put(".env", "DB=\"postgres://me:hunter2x@db/x\"\n");
        let said = project.cli("run").exits(1).says("cannot reach ***").says("NOT_SET_ANYWHERE is not set").text();
        assert!(!said.contains("hunter2x"));
        let logs = pairs(&project.json("logs a", 0), "level", "message").replace("Exception: ", "");
        assert!(logs.starts_with("info:url *** warn:*** info:pass *** error:cannot reach ***"), "{logs}");
        Output::of(project.program("grep").args(["-r", "hunter2x", ".puppi"])).exits(1);
        let chatty = project.json("logs r1 chatty", 0);
        assert_eq!(chatty.as_array().unwrap().len(), 10_001);
        assert_has(&chatty[10_000]["message"], "capped");
    }
}

fn is_running(process: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_signal_stops_a_busy_loop_and_leaves_no_process_behind() {
    for (signal, code, status) in
        [(Signal::INT, 130, "cancelled"), (Signal::TERM, 130, "cancelled"), (Signal::KILL, -1, "interrupted")]
    {
        for project in both(
            r#"source({ key: "a", run: () => { fs.writeFileSync("waiting", `${process.pid}\n`); for (;;); } });"#,
            r#"source(key="a", run=lambda ctx: open("waiting", "w").write(f"{os.getpid()}\n{os.getppid()}\n") + sum(iter(int, 1)))"#,
        ) {
            let run = project.start_gated("run");
            eventually(|| project.json("runs", 0)[0]["attempts"][0]["status"] == "running");
            let waiting = std::fs::read_to_string(project.path("waiting")).unwrap();
            let processes = || waiting.lines().map(|line| line.parse().unwrap());
            assert!(processes().all(is_running));
            run.signal(signal);
            run.finish().exits(code);
            eventually(|| !processes().any(is_running));
            let recorded = project.json("runs r1", 0);
            assert_eq!((&recorded["status"], statuses(&recorded)), (&json!(status), format!("a:{status}")));
        }
    }
}

#[test]
fn a_timeout_aborts_the_signal() {
    for project in both(
        r#"source({ key: "a", timeout: "3s", run: (ctx) => new Promise((stop) => {
          setInterval(() => {}, 1000);
          ctx.signal.onabort = () => stop(ctx.log("cleaning up"));
        }) });"#,
        r#"source(key="a", timeout="3s", run=lambda ctx: ctx.signal.wait() and ctx.log("cleaning up"))"#,
    ) {
        project.cli("run").exits(1).says("cleaning up").says("timed out after 3.0s");
    }
}

#[test]
fn a_row_that_cannot_be_stored_shows_no_secret() {
    for project in both(
        r#"source({ key: "a", run: (ctx) => ctx.emit([[ctx.env("KEY")]]) });"#,
        r#"source(key="a", run=lambda ctx: ctx.emit([[ctx.env("KEY")]]))"#,
    ) {
        project.put(".env", format!("KEY=hunter2{}", "x".repeat(60)));
        assert!(!project.cli("run").exits(1).says("a row must be a").text().contains("hunter2"));
    }
}
