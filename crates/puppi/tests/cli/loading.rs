//! Which projects load, and what the refusal of the others says.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::*;

#[test]
fn a_project_that_does_not_load_is_refused_with_its_place_and_a_suggestion() {
    let project = Project::new("");
    let mut said = String::new();
    for code in [
        "source({ key: \"a\",, });",
        "source({ key: \"a\", run() {} });\nsource({ key: \"a\", run() {} });",
        "source({ key: \"order\", run() {} });\nmodel({ key: \"b\", run: (ctx) => ctx.input(\"ordre\") });",
        "model({ key: \"a\", deps: [\"b\"], run() {} });\nmodel({ key: \"b\", sql: 'select * from a' });",
        "source({ key: \"a\", run() {},\n  schema: { id: \"number\" } });",
        "source({ key: \"a\", run() {}, shcema: {} });",
        "source({ key: \"a\", run() {}, checks: { schema_contract: { severity: \"warning\" } } });",
        "source({ key: \"a\", run() {}, checks: { rules: { big: { expect: \"v >\" } } } });",
        "source({ key: \"a\", run() {}, timeout: 10 });",
        "source({ key: \"a b\", run() {} });",
        "source({ key: \"a\", file: { path: \"a.csv\", dateFormat: \"DD/MM\" } });",
        "model({ key: \"a\", sql: () => \"selec 1\" });",
        "model({ key: \"a\" });",
        "import { modle } from \"@puppi/sdk\"; modle();",
        "import \"./pipelin.js\";",
        "\nthrow new Error(\"not today\");",
    ] {
        project.code(code);
        said += &format!("{}\n", project.cli("deploy").exits(2).text());
    }
    insta::assert_snapshot!(said);
    assert_eq!(project.json("deployments", 0), json!([]));
}

#[test]
fn imports_resolve_as_in_typescript_and_the_deployment_keeps_its_own_files() {
    let project = Project::new("");
    project.put("puppi.config.ts", "export default { entry: \"flows/main.ts\" };");
    project.put("tsconfig.json", r#"{ "compilerOptions": { "paths": { "@lib/*": ["./lib/*"] } } }"#);
    project.put("lib/rate.ts", "export enum Rate { Low = 3 }\nexport interface Unused {}");
    project.put("lib/old.js", "module.exports = { five: 5 };");
    project.put("lib/names.json", r#"{ "first": "x" }"#);
    project.put("lib/folder/index.ts", "export * from \"../rate.js\";");
    project.put("flows/beside.txt", "beside");
    project.put("node_modules/answer/index.js", "module.exports = 42;");
    project.put(
        "flows/main.ts",
        r#"import { source } from "@puppi/sdk";
        import { readFileSync } from "node:fs";
        import answer from "answer";
        import { Rate, Unused } from "@lib/folder";
        import old from "../lib/old.js";
        import names from "../lib/names.json" with { type: "json" };
        source({ key: "a", run: async (ctx) => ctx.emit({ all: [answer, Rate.Low, old.five, names.first,
          (await import("../lib/rate.js")).Rate[3], readFileSync(new URL("beside.txt", import.meta.url), "utf8")] }) });"#,
    );
    project.json("deploy", 0);
    std::fs::remove_dir_all(project.path("lib")).unwrap();
    project.cli("-C flows run").exits(0);
    assert_eq!(project.rows("a"), json!([{ "all": [42, 3, 5, "x", "Low", "beside"] }]));
}

#[test]
fn inputs_come_from_literals_handles_sql_and_deps_and_from_nowhere_else() {
    let project = Project::new(
        r#"for (const key of ["x", "y"]) source({ key, sql: "select 1 as v" });
        const z = source({ key: "z", sql: "select 1 as v" });
        function readX(ctx) { return ctx.input("x").rows(); }
        const viaX = (ctx) => readX(ctx);
        const wrap = (inner) => (ctx) => inner(ctx);
        const make = (key, run) => model({ key, run: wrap(run) });
        model({ key: "helper", run: (ctx) => viaX(ctx) });
        model({ key: "handle", run: ({ input }) => input(z) });
        [1].forEach(() => {
          model({ key: "wrapped", run: wrap((ctx) => ctx.input("x")) });
          make("made", (ctx) => ctx.input(`y`));
        });
        model({ key: "text", sql: (ctx) => `select * from ${ctx.input("xy"[0])}, y`, deps: [z] });
        model({ key: "checked", sql: "select 1", checks: { custom: { c: { run: (ctx) => ctx.input("y") } } } });
        model({ key: "computed", run: (ctx) => ctx.input("xy"[0]) });"#,
    );
    project.cli("run computed").exits(1).says("\"x\" is not a declared input");
    assert_eq!(
        pairs(&project.json("assets", 0), "key", "inputs"),
        r#"x:[] y:[] z:[] helper:["x"] handle:["z"] wrapped:["x"] made:["y"] text:["z","x","y"] checked:["y"] computed:[]"#
    );
}

#[test]
fn a_node_that_is_too_old_is_named() {
    let project = Project::new("");
    project.put("node", "#!/bin/sh\necho v18.19.0\n");
    std::fs::set_permissions(project.path("node"), PermissionsExt::from_mode(0o755)).unwrap();
    // A process that another test is starting may hold the new file open for a moment.
    eventually(|| {
        Output::of(project.command("deploy").env("PUPPI_NODE", project.path("node")))
            .text()
            .contains("Node.js v18.19.0 is too old")
    });
}

#[test]
fn init_overwrites_nothing_and_from_a_file_guards_it() {
    let project = Project::empty();
    project.put("Sales 2024 [new].csv", "Monthly sales\n\nzip;amount;day\n0870;12,5;31.01.2024\n1234;NA;01.02.2024\n");
    project.put(".gitignore", "own");
    project.cli_with("init --from", "Sales 2024 [new].csv").exits(0);
    insta::assert_snapshot!(std::fs::read_to_string(project.path("src/pipeline.ts")).unwrap());
    assert!(std::fs::read_to_string(project.path(".gitignore")).unwrap().starts_with("own\n.puppi/\n"));
    project.cli("init").exits(1).says("already exists");
    project.json("run", 0);
    assert_eq!(project.rows("raw/sales_2024_new")[0], json!({ "zip": "0870", "amount": 12.5, "day": "2024-01-31" }));
}
