//! Which edits make which assets stale, and what a run skips.

use serde_json::json;

use crate::harness::*;

const CODE: &str = r#"import * as lib from "./lib.js";
import { half } from "./barrel.js";
const settings = new Map([["k", 1]]);
console.log("effect");
const rates = {};
const declareRate = (key, rate) => { rates[key] = rate; source({ key, sql: "select 1" }); };
declareRate("rate", 11);
const box = { merge(value) { box.value = value; } };
box.merge(22);
source({ key: "raw", run: feed("raw") });
model({ key: "doubled", retries: 1, run: async (ctx) => ctx.emit({ n: lib.double((await ctx.input("raw").rows()).length) }) });
model({ key: "halved", deps: ["raw"], run: (ctx) => ctx.emit({ n: half(settings.get("k") + rates.rate) }) });
model({ key: "top", sql: (ctx) => `select n + 1 as n from ${ctx.input("doubled")}` });"#;

const LIB: &str =
    "export const double = (n: number) => n * 2;\nconst TWO = 2.0;\nexport function half(n) { return n / TWO; }";

#[test]
fn an_edit_reaches_the_assets_whose_code_it_is_and_no_others() {
    let project = Project::new(CODE);
    project.put("src/lib.ts", LIB);
    project.put("src/barrel.ts", "export * from \"./lib.js\";");
    project.feed("raw", json!([{ "v": 1 }]));
    project.json("run", 0);
    for (from, to, stale) in [
        ("n * 2", "n * 3", "doubled top"),
        ("TWO = 2.0", "TWO = 4", "halved"),
        ("[\"k\", 1]", "[\"k\", 2]", "halved"),
        ("n + 1", "n + 2", "top"),
        ("\"effect\"", "\"other\"", "rate raw doubled halved top"),
        ("(22)", "(23)", "rate raw doubled halved top"),
        (", 11)", ", 12)", "rate halved"),
        ("retries: 1,", "timeout: \"1m\", retention: { keep: 1 },", ""),
        ("(n: number) =>", "(n: any) /* why */ =>\n\n", ""),
        ("source({ key: \"raw\"", "const unused = 1;\nsource({ key: \"raw\"", ""),
    ] {
        project.put("src/lib.ts", LIB.replace(from, to));
        project.deploy(&CODE.replace(from, to));
        let assets = project.json("assets", 0);
        let found = assets
            .as_array()
            .unwrap()
            .iter()
            .filter(|asset| asset["staleness"] == "stale")
            .map(|asset| asset["key"].as_str().unwrap());
        assert_eq!(itertools::join(found, " "), stale, "after {from} became {to}");
    }
}

#[test]
fn the_same_rows_are_the_same_input_however_they_were_emitted() {
    let project = Project::new(
        r#"source({ key: "a", run: (ctx) => {
          const [size, last] = JSON.parse(fs.readFileSync("plan.json", "utf8"));
          const rows = Array.from({ length: 20000 }, (_, i) => ({ v: i === 19999 ? last : i }));
          for (let at = 0; at < rows.length; at += size) ctx.emit(rows.slice(at, at + size));
        } });
        model({ key: "b", sql: "select count(*) from a" });
        model({ key: "clock", sql: "select now(), count(*) from a" });
        model({ key: "asks", deps: ["a"], run: (ctx) => ctx.query("select now()") });
        model({ key: "always", always: true, sql: "select count(*) from a" });"#,
    );
    for (plan, outcome) in
        [(json!([20000, 0.5]), "success"), (json!([7, 0.5]), "skipped"), (json!([7, 1.5]), "success")]
    {
        project.feed("plan", plan);
        assert_eq!(
            statuses(&project.json("run", 0)),
            format!("a:success b:{outcome} clock:success asks:success always:success")
        );
    }
}

/// Each model gives one value.
fn models(values: &[(&str, &str)], top: &str) -> Project {
    let model = |(key, value): &(&str, &str)| {
        format!("model({{ key: \"{key}\", deps: [\"in\"], run: async (ctx) => [{{ v: String({value}) }}] }});\n")
    };
    let code: String = values.iter().map(model).collect();
    Project::new(&format!("{top}\nsource({{ key: \"in\", sql: \"select 1\" }});\n{code}"))
}

fn built(run: &serde_json::Value) -> String {
    let all = statuses(run);
    itertools::join(all.split(' ').filter_map(|one| one.strip_suffix(":success")).filter(|key| *key != "in"), " ")
}

#[test]
fn a_model_is_built_again_when_what_it_read_has_changed_and_only_then() {
    let project = models(
        &[
            ("pure", "new Date(0) instanceof Date && new (class extends Date {})(5).getTime()"),
            ("secret", "ctx.env('RATE', 'none')"),
            ("variable", "process.env.REGION"),
            ("file", "fs.readFileSync('rate.txt')"),
            ("promised", "await fs.promises.readFile(new URL('../rate.txt', import.meta.url))"),
            ("folder", "fs.readdirSync('drop')"),
            ("absent", "fs.existsSync('later.txt')"),
            ("package", "tax"),
            ("computed", "(await import(`${process.cwd()}/rates.cjs`)).default"),
        ],
        "import tax from 'tax';",
    );
    project.put("rate.txt", "19");
    project.put("drop/1", "");
    project.put("rates.cjs", "module.exports = 1;");
    project.put("node_modules/tax/package.json", r#"{ "dependencies": { "base": "1" } }"#);
    project.put("node_modules/tax/index.js", "Date.now(); Math.random(); module.exports = require('base');");
    project.put("node_modules/base/index.js", "module.exports = 1;");
    project.json("run", 0);
    for (file, content, stale) in [
        ("rate.txt", "19", ""),
        ("node_modules/other/index.js", "", ""),
        (".env", "RATE=21", "secret"),
        ("rate.txt", "21", "file promised"),
        ("rates.cjs", "module.exports = 2;", "computed"),
        ("drop/2", "", "folder"),
        ("later.txt", "", "absent"),
        ("node_modules/base/index.js", "module.exports = 2;", "package"),
    ] {
        project.put(file, content);
        let said = pairs(&project.json("assets", 0), "key", "staleness");
        assert_eq!(itertools::join(said.split(' ').filter_map(|one| one.strip_suffix(":stale")), " "), stale, "{file}");
        assert_eq!(built(&project.json("run", 0)), stale, "{file}");
    }
    assert_eq!(built(&Output::of(project.command("run --json").env("REGION", "north")).json()), "variable");
}

#[test]
fn code_that_reads_the_clock_chance_or_another_process_is_never_skipped() {
    let values = [
        ("now", "Date.now()"),
        ("date", "new Date()"),
        ("format", "new Intl.DateTimeFormat().format()"),
        ("elapsed", "performance.now()"),
        ("random", "Math.random()"),
        ("uuid", "randomUUID() + crypto.randomUUID()"),
        ("child", "execSync('true')"),
        ("network", "await fetch('http://127.0.0.1:1').catch(() => 0)"),
        ("top", "LOADED_AT"),
        ("pure", "new Intl.DateTimeFormat().format(0)"),
    ];
    let top = "import { execSync } from 'node:child_process'; import { randomUUID } from 'node:crypto';\nconst LOADED_AT = Date.now();\nconst unused = randomUUID();\nconsole.log(new Date());";
    let project = models(&values, top);
    project.json("run", 0);
    assert_eq!(built(&project.json("run", 0)), "now date format elapsed random uuid child network top");
}
