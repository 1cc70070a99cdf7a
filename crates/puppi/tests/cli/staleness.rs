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
