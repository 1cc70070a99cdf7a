//! The analysis, on declarations that real Node has evaluated.

use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::deployment::Manifest;

use crate::Folder;

/// `// FILE` on a line of its own starts the text of `src/lib.ts`.
async fn load(code: &str) -> Manifest {
    let folder = tempfile::tempdir().unwrap();
    let (root, (main, lib)) = (folder.path().canonicalize().unwrap(), code.split_once("// FILE").unwrap_or((code, "")));
    let main = format!("import {{ env, model, source }} from \"@puppi/sdk\";\n{main}");
    std::fs::create_dir(root.join("src")).unwrap();
    for (file, text) in [("puppi.config.ts", "export default {};"), ("src/pipeline.ts", &main), ("src/lib.ts", lib)] {
        std::fs::write(root.join(file), text).unwrap();
    }
    let (scratch, sql) = (root.join("a/b/c"), puppi_sql::Sql::new().unwrap());
    let (arguments, variable) = (&Default::default(), std::sync::Arc::new(|_: &str| None));
    crate::load(&Folder { root: &root, scratch: &scratch, sql: &sql, arguments, variable }).await.unwrap().manifest
}

fn each(manifest: &Manifest, describe: impl Fn(&Asset) -> Option<String>) -> String {
    manifest.assets.iter().sorted_by_key(|asset| &asset.key).filter_map(describe).join(" ")
}

const PROJECT: &str = r#"
import { double } from "./lib.ts";
import * as lib from "./lib.ts";
const LIMIT = 10;
const seen = [];
function inner() { return 1; }
const outer = () => inner() + 1;
seen.push("first");
const a = source({ key: "a", description: "about a", retries: 1, run: (ctx) => ctx.emit([{ v: outer() }]) });
model({ key: "b", run: async (ctx) => ctx.emit((await ctx.input(a).rows()).map((row) => ({ v: double(row.v) }))),
  checks: { custom: { few: { run: ({ rows }) => ({ result: rows.length < lib.MOST ? "pass" : "fail" }) } } } });
for (const key of ["c", "d"]) model({ key, sql: `select v from a limit ${LIMIT}` });
// FILE
export const MOST = 100;
export function double(v: number): number { return 2 * v; }
export function unused() { return 0; }
"#;

#[tokio::test]
async fn an_edit_changes_the_fingerprints_of_the_assets_that_reach_it() {
    let before = load(PROJECT).await;
    for (old, new, changed) in [
        ("return 1;", "return 7;", "a:rows"),
        ("2 * v", "3 * v", "b:rows"),
        ("LIMIT = 10", "LIMIT = 20", "c:rows d:rows"),
        ("v from a", "v + 1 from a", "c:rows d:rows"),
        (r#"push("first")"#, r#"push("second")"#, "a:rows b:rows c:rows d:rows"),
        ("MOST = 100", "MOST = 5", "b:checks"),
        ("retries: 1", "retries: 1, checks: { volume: { min: 1 } }", "a:checks"),
        ("about a", "all about a", ""),
        ("retries: 1", "retries: 5, timeout: \"1m\"", ""),
        ("return 0;", "return 7;", ""),
        ("(v: number): number { return", "(v: any) {\n  // Twice.\n  return", ""),
        ("function inner() { return 1; }", "import { inner } from './lib.ts';", ""),
    ] {
        assert!(PROJECT.contains(old));
        let after = load(&(PROJECT.replace(old, new) + "export function inner() { return 1; }")).await;
        let found = each(&after, |asset| {
            let old = &before.assets.get(asset.key.as_str())?.code;
            let part = if old.gives_same_rows(&asset.code) { "checks" } else { "rows" };
            (!old.has_same_rows_and_checks(&asset.code)).then(|| format!("{}:{part}", asset.key))
        });
        assert_eq!(found, changed, "{old} to {new}");
    }
}

/// If this fails, a release would make users' assets stale. Add a version of the fingerprint instead.
#[tokio::test]
async fn known_code_has_known_fingerprints() {
    let found = each(&load(PROJECT).await, |Asset { key, code, .. }| {
        Some(format!("{key} {} {} {}\n", code.version_1, code.version_2?.rows, code.version_2?.checked))
    });
    assert_eq!(found.split_whitespace().collect_vec(), PINNED.split_whitespace().collect_vec());
}

/// Each asset's version 1, and then its version 2 of rows and of checks.
const PINNED: &str = "
    a 099384406b052a7baaf406e4394576c5 3f80dd02485f14bf0cc1f3d37d791ab3 3f80dd02485f14bf0cc1f3d37d791ab3
    b 6927b5b36b3b8f904b41e97b0d2e225e 5eecd5a598b267c7dec605f5f880ba65 6927b5b36b3b8f904b41e97b0d2e225e
    c 67623077df0a3337996134ed504317c7 fab0bb8a0e0d100001e1f2a933010ab2 67623077df0a3337996134ed504317c7
    d 8399ccf972b64926b0c19d5fb7528af1 88fcc171955df5ba76cdadb7436974a1 8399ccf972b64926b0c19d5fb7528af1";

#[tokio::test]
async fn inputs_are_found_through_functions_and_are_not_taken_from_neighbours() {
    let manifest = load(
        r#"import { viaLib } from "./lib.ts";
        const x = source({ key: "x", sql: "select 1" });
        for (const key of ["y", "z"]) source({ key, sql: "select 1" });
        const retrying = (run) => (ctx) => run(ctx);
        model({ key: "by_handle", run: (ctx) => ctx.input(x) });
        model({ key: "by_import", run: (ctx) => viaLib(ctx) });
        model({ key: "by_check", run() {}, checks: { custom: { c: { run: (ctx) => ctx.input("y") } } } });
        model({ key: "wrapped", run: retrying((ctx) => ctx.input("y")) });
        [model({ key: "left", run: (ctx) => ctx.input("y") }), model({ key: "right", run: (ctx) => ctx.input("z") })];
        // FILE
        export const viaLib = (ctx) => ctx.input("z");"#,
    )
    .await;
    let inputs = each(&manifest, |asset| Some(format!("{}<{}", asset.key, asset.inputs.iter().exactly_one().ok()?)));
    assert_eq!(inputs, "by_check<y by_handle<x by_import<z left<y right<z wrapped<y");
}

#[tokio::test]
async fn variables_packages_and_reads_of_the_clock_are_put_down_to_the_code_that_has_them() {
    let manifest = load(
        r#"import { join } from "node:path";
        const loadedAt = Date.now();
        source({ key: "db", postgres: { url: env("DB"), query: "select 1" } });
        model({ key: "clock", run: (ctx) => ctx.emit([{ loadedAt }]) });
        model({ key: "paths", run: (ctx) => ctx.emit([{ path: join("a", ctx.env("FOLDER")) }]) });"#,
    )
    .await;
    assert_eq!(manifest.variables, ["DB", "FOLDER"]);
    assert_eq!(each(&manifest, |asset| asset.always.then(|| asset.key.to_string())), "clock");
    assert_eq!(
        each(&manifest, |asset| Some(format!("{}:{}", asset.key, asset.packages.as_ref()?.first()?))),
        "paths:node:path"
    );
}
