//! What a person reads.

use serde_json::json;

use crate::harness::*;

fn transcript(project: &Project, lines: &[&str]) -> String {
    let typed = |line: &&str| {
        let output = project.cli(line);
        format!("$ puppi {line}\n{}[exit {}]\n\n", output.text(), output.code)
    };
    stable(&lines.iter().map(typed).collect::<String>())
}

#[test]
fn working_a_quarantine() {
    let code = |kind| {
        format!(
            r#"source({{ key: "raw/pay", file: "pay.csv", schema: {{ id: "integer", user_id: "integer", amount: "{kind}" }},
              checks: {{ rules: {{ positive: {{ expect: "amount > 0", severity: "warn" }} }}, volume: {{ min: 3 }} }} }});
            model({{ key: "mart/total", sql: 'select sum(amount) as total from "raw/pay"' }});"#
        )
    };
    let project = Project::new(&code("integer"));
    project.put("pay.csv", "id,user_id,amount\n1,7,10\n2,7,20\n3,8,30\n");
    let mut said = transcript(&project, &["run", "quarantine"]);
    project.put("pay.csv", "id,userId,amount\n1,7,10\n2,7,20.5\n4,9,-1\n5,9,\n");
    said += &transcript(
        &project,
        &[
            "run",
            "quarantine",
            "quarantine raw/pay --limit 2",
            "diff raw/pay --key id",
            "schema raw/pay",
            "release raw/pay",
            "release raw/pay --reason agreed",
            "rollback raw/pay",
        ],
    );
    project.code(&code("string"));
    said += &transcript(
        &project,
        &[
            "deploy --dry-run",
            "deploy",
            "assets",
            "assets raw/pay",
            "run mart/total",
            "deployments",
            "gc",
            "assets raw/pya",
        ],
    );
    insta::assert_snapshot!(said);
}

#[test]
fn a_run_that_goes_wrong() {
    let project = Project::new(
        r#"source({ key: "api", run: (ctx) => { ctx.log("fetching"); throw new RangeError("too far"); } });
        model({ key: "sums", sql: (ctx) => `select * from ${ctx.input("api")}` });
        source({ key: "typo", sql: "select valeu from range(3)" });
        source({ key: "half", schema: { v: "integer" }, sql: "select 0.5 as v" });"#,
    );
    insta::assert_snapshot!(transcript(&project, &["run --jobs 1", "logs api", "run --local half", "run sumz"]));
}

#[test]
fn control_characters_never_reach_a_terminal_raw() {
    let project = Project::new(
        r#"const evil = "\x1b[2J\u009b\r\u202e";
        source({ key: "a", description: evil, schema: { [evil]: "integer" }, run: (ctx) => { console.log(evil); ctx.emit({ [evil]: evil }); },
          checks: { custom: { [evil]: { run: () => ({ result: "fail", detail: evil }) } } } });
        source({ key: "b", run: () => { throw new Error(evil); } });"#,
    );
    for line in [
        "run",
        "run --local",
        "logs",
        "logs --json",
        "runs r1",
        "assets",
        "assets a",
        "quarantine",
        "quarantine a",
        "schema a",
        "release a",
        "query select*from\"a@held\"",
    ] {
        let said = project.cli(line).text();
        assert!(said.contains("[2J"), "{line} printed:\n{said}");
        assert!(!said.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']), "{line} printed {said:?}");
    }
}

#[test]
fn a_terminal_gets_live_row_counts_and_colour_unless_that_is_turned_off() {
    let project = Project::new(
        r#"source({ key: "a", run: (ctx) => {
          ctx.emit(Array.from({ length: 8192 }, () => ({ v: 1 })));
          while (!fs.readFileSync("screen", "utf8").includes("building   8,192 rows"));
        }, timeout: "2m" });"#,
    );
    for coloured in [true, false] {
        // `script` gives the command a terminal, and records what is drawn on it.
        let mut command = project.program("script");
        command
            .args(["-qefc", "stty cols 100 rows 30; \"$PUPPI\" run", "screen"])
            .env("PUPPI", binary())
            .env("TERM", "xterm");
        command.env_remove("NO_COLOR").envs((!coloured).then_some(("NO_COLOR", "1")));
        assert_eq!(Output::of(&mut command).exits(0).stdout.contains("\x1b[32m"), coloured);
    }
}

#[test]
fn json_is_one_value_even_when_a_command_fails() {
    let project = Project::new("");
    assert_has(
        &project.cli_with("query --json", "select 1 / (20000 - value) from range(30000)").exits(1).json()["error"]["message"],
        "zero",
    );
    assert_eq!(project.json("assets", 0), json!([]));
    assert_eq!(project.json("assets nothing", 2)["error"]["kind"], "not_found");
}

#[test]
fn query_formats_keep_values_apart_and_formulas_as_text() {
    let project = Project::new(r#"source({ key: "back", file: "out.parquet" });"#);
    let sql = "select '=1+1' as f, -1 as n, '' as empty, null as nothing, 'a,\"b\"' as q";
    let printed = |options: &str| project.cli_with(&format!("query --format {options}"), sql).exits(0).stdout;
    assert_eq!(printed("csv"), "f,n,empty,nothing,q\n=1+1,-1,\"\",,\"a,\"\"b\"\"\"\n");
    assert_eq!(printed("csv --escape-formulas"), printed("csv").replace('=', "'="));
    project.put("out.parquet", project.command("query --format parquet").arg(sql).output().unwrap().stdout);
    project.json("run", 0);
    assert_eq!(project.rows("back"), project.query(sql));
    project.cli("completions bash").exits(0).says("--drop-offending");
}
