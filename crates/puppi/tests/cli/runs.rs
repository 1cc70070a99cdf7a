//! What a run publishes, holds and blocks.

use serde_json::json;

use crate::harness::*;

fn pipeline(checks: &str) -> String {
    format!(
        r#"source({{ key: "a", schema: {{ v: "integer" }}, checks: {{ {checks} }}, run: feed("a") }});
        model({{ key: "b", sql: (ctx) => `select v from ${{ctx.input("a")}}` }});
        model({{ key: "c", run: async (ctx) => ctx.emit(await ctx.input("b").rows()) }});
        source({{ key: "apart", sql: "select 1 as x" }});"#
    )
}

pub fn published(checks: &str) -> Project {
    let project = Project::new(&pipeline(checks));
    project.feed("a", json!([{ "v": 1 }]));
    project.cli("run").exits(0).says("deployed first");
    project
}

#[test]
fn a_blocking_failure_is_stored_and_blocks_only_what_is_downstream() {
    let project = published("");
    project.feed("a", json!([{ "v": null }]));
    let run = project.json("run", 1);
    assert_eq!(statuses(&run), "a:failed_by_check b:blocked c:blocked apart:success");
    assert_eq!(project.asset("a")["held"], attempt(&run, "a")["materialization"]);
    assert_eq!((project.rows("a"), project.rows("a@held")), (json!([{ "v": 1 }]), json!([{ "v": null }])));

    assert_eq!(statuses(&project.json("run b --force", 0)), "b:success");
    assert_eq!(project.rows("b"), json!([{ "v": 1 }]));
}

#[test]
fn a_warning_becomes_latest_with_the_failure_on_record() {
    let project = published(r#"schema_contract: { severity: "warn" }"#);
    project.feed("a", json!([{ "v": "x" }]));
    project.json("run", 0);
    assert_eq!(results(&project.asset("a")["materializations"][0]), "schema_contract:fail");
    assert_eq!(project.rows("c"), json!([{ "v": "x" }]));
}

#[test]
fn every_check_runs_and_a_throw_keeps_the_write_only_beside_a_blocking_failure() {
    let project = published(
        r#"custom: {
          touchy: { severity: "warn", run: ({ rows }) => { if (rows[0].v !== 1) throw new Error("boom"); return { result: "pass" }; } },
          short: { run: ({ rows }) => ({ result: rows.length < 2 ? "pass" : "fail", detail: `${rows.length} rows` }) } }"#,
    );
    assert_eq!(project.asset("a")["materializations"][0]["checks"][2]["detail"], "1 rows");
    for (rows, verdicts, held) in [
        (json!([{ "v": 2 }]), "schema_contract:pass touchy:not_run short:pass", false),
        (json!([{ "v": 2 }, { "v": 3 }]), "schema_contract:pass touchy:not_run short:fail", true),
    ] {
        project.feed("a", rows);
        let failed = &project.json("run a", 1)["attempts"][0];
        assert_eq!((&failed["status"], results(failed).as_str()), (&json!("failed"), verdicts));
        assert_has(&failed["error"], "\"touchy\" could not finish: boom");
        assert_eq!((project.asset("a")["held"].is_string(), project.rows("a")), (held, json!([{ "v": 1 }])));
    }
}

#[test]
fn a_missing_input_blocks_and_a_skip_ends_a_hold() {
    let project = Project::new(
        r#"source({ key: "a", run: feed("a") });
        model({ key: "b", schema: { v: "integer" }, sql: 'select v from "a"' });"#,
    );
    assert_eq!(statuses(&project.json("run b", 1)), "b:blocked");
    for (value, code, outcome) in
        [(json!(1), 0, "success"), (json!("x"), 1, "failed_by_check"), (json!(1), 0, "skipped")]
    {
        project.feed("a", json!([{ "v": value }]));
        assert_eq!(attempt(&project.json("run", code), "b")["status"], outcome);
        assert_eq!(project.asset("b")["held"].is_string(), code == 1);
    }
}

#[test]
fn the_deployment_runs_and_a_declaration_that_has_drifted_fails() {
    let project = Project::new(
        r#"source({ key: "a", schema: JSON.parse(fs.readFileSync("schema.json", "utf8")), run: (ctx) => ctx.emit({ v: 1 }) });"#,
    );
    project.feed("schema", json!({ "v": "integer" }));
    project.json("deploy", 0);
    project.code("");
    project.put("package-lock.json", "{}");
    project.cli("run").exits(0).says("working tree differs").says("lock file has changed");
    project.feed("schema", json!({ "v": "float" }));
    project.cli("run").exits(1).says("`puppi deploy` records it as it is now");
}

#[test]
fn a_local_run_gives_the_same_verdict_and_leaves_no_trace() {
    let project = published("");
    let state = || Output::of(project.program("sh").args(["-c", "find .puppi -type f | sort | xargs cksum"])).stdout;
    let before = state();
    project.feed("a", json!([{ "v": 7 }]));
    assert_eq!(statuses(&project.json("run --local --out out a b", 0)), "a:success b:success");
    assert!(project.path("out/b.parquet").is_file());
    project.cli("run --local a+").exits(0).says("\n  7\n");
    project.cli("run --local c").exits(0).says("\n  1\n");
    project.feed("a", json!([{ "v": 1.5 }]));
    let local = project.json("run --local", 1);
    assert_eq!(state(), before);

    let real = project.json("run", 1);
    assert_eq!((statuses(&local), &attempt(&local, "a")["checks"]), (statuses(&real), &attempt(&real, "a")["checks"]));
}

#[test]
fn a_local_run_needs_no_deployment() {
    let project = Project::new(r#"source({ key: "a", sql: "select 1 as v" });"#);
    project.json("run --local", 0);
    assert!(!project.path(".puppi").exists());
}

#[test]
fn sql_runs_and_state_is_read_with_no_node() {
    let project = Project::new(
        r#"model({ key: "a", schema: { v: "integer" }, sql: "select 1 as v", checks: { unique: { columns: ["v"] } } });"#,
    );
    let without_node = |line| Output::of(project.command(line).env("PUPPI_NODE", "/no/such/node"));
    without_node("deploy").exits(1).says("Node.js is needed");
    project.json("deploy", 0);
    without_node("run").exits(0);
    std::fs::remove_dir_all(project.path(".puppi/data")).unwrap();
    for line in ["assets", "assets a", "runs", "activate d1", "deployments"] {
        without_node(line).exits(0);
    }
}

#[test]
fn independent_assets_build_side_by_side() {
    let project = Project::new(
        r#"source({ key: "waits", run: gate });
        source({ key: "opens", run: async () => { while (!fs.existsSync("waiting")) await new Promise((go) => setTimeout(go, 10)); fs.rmSync("closed"); } });"#,
    );
    project.put("closed", "");
    assert_eq!(statuses(&project.json("run --jobs 2", 0)), "waits:success opens:success");
}

#[test]
fn only_a_failure_that_may_pass_is_tried_again() {
    let project = Project::new(
        r#"source({ key: "typo", sql: "select nothing", retries: 1 }); source({ key: "late", file: "late.csv", retries: 1 });"#,
    );
    project.json("run", 1);
    assert_eq!(pairs(&project.json("runs r1", 0)["attempts"], "asset", "number"), "typo:1 late:1 late:2");
}

#[test]
fn a_trace_times_each_part_of_an_attempt() {
    let project = Project::new(r#"source({ key: "a", sql: "select 1" });"#);
    assert!(!project.cli("run").exits(0).stderr.contains("time.busy"));
    let traced = Output::of(project.command("run").env("PUPPI_TRACE", "1")).exits(0).stderr;
    for part in ["begin", "produce", "check", "commit"] {
        assert!(traced.contains(&format!("attempt{{asset=a}}:{part}: close time.busy")), "{part} in {traced}");
    }
}
