//! Secrets reach no log and no store, and rows reach no other user of the machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::*;
use crate::servers::*;

#[track_caller]
fn assert_not_stored(project: &Project, secret: &str) {
    Output::of(project.program("grep").args(["-rlaF", secret, ".puppi"])).exits(1);
}

#[test]
fn every_secret_is_masked_from_the_start_in_every_spelling() {
    let project = Project::new(
        r#"console.log("loading", process.env.SHOP_API_TOKEN);
        source({ key: "db", postgres: { url: env("SHOP"), query: "select 1" } });
        source({ key: "unused", run: (ctx) => ctx.env("LATER") });
        source({ key: "a", run: () => {
          for (const name of ["SHOP", "LATER", "SHOP_API_TOKEN", "OTHER_URL", "AWS_SECRET_ACCESS_KEY", "REGION"]) console.log(process.env[name]);
          const token = process.env.SHOP_API_TOKEN;
          for (const user of ["", "a:", "api:"]) console.log(btoa(user + token), Buffer.from(user + token).toString("base64url"));
          console.log(encodeURI(token), new URLSearchParams({ token }).toString(), new URL(`http://h/?t=${token}`).href);
          throw new Error(`refused ${encodeURIComponent(token)}`);
        } });"#,
    );
    let mut run = project.command("run a");
    run.envs([
        ("SHOP", "postgres://app:zq9f8e7@127.0.0.1:1/shop"),
        ("LATER", "zq9f8e7-later"),
        ("SHOP_API_TOKEN", "zq9f8e7 /+?>>>'~d6c5b4a"),
        ("OTHER_URL", "redis://:zq9f8e7x@127.0.0.1:1"),
        ("AWS_SECRET_ACCESS_KEY", "zq9f8e7-aws"),
        ("REGION", "europe-west"),
    ]);
    let said = Output::of(&mut run).exits(1).says("loading ***").says("europe-west").says("redis://:***@").text();
    assert!(!said.contains("zq9f8e7"), "{said}");
    assert_not_stored(&project, "zq9f8e7");
    let logs = project.json("logs a", 0);
    for encoded in &logs.as_array().unwrap()[6..9] {
        assert!(
            encoded["message"].as_str().unwrap().split(' ').all(|one| one.contains("***") && one.len() < 14),
            "{encoded}"
        );
    }
}

#[test]
fn the_url_of_the_catalog_is_masked() {
    let project = Project::shared(r#"source({ key: "a", run: () => console.log(fs.readFileSync(".env", "utf8")) });"#);
    assert!(!project.cli("run").exits(0).says("CATALOG=***").text().contains(PASSWORD));
}

#[test]
fn a_declaration_that_holds_a_secret_is_refused() {
    let project = Project::new(r#"source({ key: "a", sql: `select '${process.env.SHOP_TOKEN}' as v` });"#);
    Output::of(project.command("deploy").env("SHOP_TOKEN", "zq9f8e7d6c5b4a")).exits(2).says("the secret in SHOP_TOKEN");
}

#[test]
fn files_that_git_ignores_are_read_from_the_working_tree_and_never_stored() {
    let project = Project::new(
        r#"import account from "../account.json"; import { apiKey } from "./keys/shop.js"; import { kept } from "./keys/kept.js";
        source({ key: "s", sql: "select 1" });
        model({ key: "a", deps: ["s"], run: (ctx) => { console.log(account, apiKey); return { rows: [{ n: account.private_key.length + kept }] }; } });"#,
    );
    project.put(".gitignore", "account.json\nsrc/keys/*\n!src/keys/kept.ts\n");
    project.put("account.json", r#"{ "private_key": "zq9f8e7-one" }"#);
    project.put("src/keys/shop.ts", r#"export const apiKey: string = "zq9f8e7-two";"#);
    project.put("src/keys/kept.ts", "export const kept = 100;");
    assert!(!project.cli("run").exits(0).text().contains("zq9f8e7"));
    assert_not_stored(&project, "zq9f8e7");

    fs::remove_file(project.path("src/keys/kept.ts")).unwrap();
    project.put("account.json", r#"{ "private_key": "zq9f8e7-rotated" }"#);
    project.json("run", 0);
    assert_eq!(project.rows("a"), json!([{ "n": 115 }]));
    fs::remove_file(project.path("account.json")).unwrap();
    project.cli("run").exits(1).says("git ignores it");
}

#[test]
fn the_state_folder_is_private_unless_it_was_opened_to_a_group() {
    let project = Project::new(r#"source({ key: "a", sql: "select 1" });"#);
    let mode = || project.path(".puppi").metadata().unwrap().permissions().mode() & 0o777;
    project.json("run", 0);
    assert_eq!(mode(), 0o700);
    for (given, left) in [(0o755, 0o700), (0o770, 0o770)] {
        fs::set_permissions(project.path(".puppi"), fs::Permissions::from_mode(given)).unwrap();
        project.json("assets", 0);
        assert_eq!(mode(), left);
    }
}
