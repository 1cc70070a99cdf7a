//! The documents say what the binary does. `UPDATE_DOCS=1` rewrites the output that they show.

use std::fs;
use std::path::PathBuf;

use regex::Regex;
use serde_json::json;

use crate::editor::{started, type_check, with_zod};
use crate::harness::*;
use crate::servers::variable;

fn pages() -> Vec<(PathBuf, String)> {
    let manual = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let others = ["README.md", "CONTRIBUTING.md", "examples/shop/README.md"].map(|page| repository().join(page));
    let all = manual.chain(others).filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    all.map(|page| (page.clone(), fs::read_to_string(page).unwrap())).collect()
}

/// The code blocks in this language, of every page whose path ends so.
fn blocks(ending: &str, language: &str) -> Vec<String> {
    let of_page = |(_, text): (PathBuf, String)| {
        let fenced = text.split("```").skip(1).step_by(2);
        fenced
            .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
            .collect::<Vec<_>>()
    };
    let found: Vec<_> =
        pages().into_iter().filter(|(page, _)| page.to_string_lossy().ends_with(ending)).flat_map(of_page).collect();
    assert!(!found.is_empty(), "no {language} in {ending}");
    found
}

fn path_with_puppi() -> String {
    format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap())
}

/// Types each `$` line of the document's console blocks, and gives the document with what came out.
fn replay(document: &str, project: &Project) -> String {
    let path = path_with_puppi();
    let (mut replayed, mut in_console) = (String::new(), false);
    for line in document.lines() {
        let command = line.strip_prefix("$ ").filter(|_| in_console);
        in_console = line == "```console" || in_console && line != "```";
        if !in_console || line == "```console" || command.is_some() {
            replayed += &format!("{line}\n");
        }
        if let Some(command) = command {
            replayed += &stable(
                &Output::of(project.program("sh").args(["-c", &format!("exec 2>&1; {command}")]).env("PATH", &path))
                    .stdout,
            );
        }
    }
    replayed
}

#[test]
fn the_shop_walks_as_its_readme_says() {
    let project = Project::copy_of(&repository().join("examples/shop"));
    let _ = fs::remove_dir_all(project.path(".puppi"));
    let file = repository().join("examples/shop/README.md");
    let document = fs::read_to_string(&file).unwrap();
    let replayed = replay(&document, &project);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&file, &replayed).unwrap();
    }
    assert_eq!(replayed, document);
    let shown = blocks(&format!("{}/README.md", repository().display()), "").remove(0);
    assert!(replayed.contains(&shown), "the README shows other output than the example gives");
    assert_eq!(project.query("select count(*) as n from \"core/sale\"")[0]["n"], 10);
}

#[test]
fn the_commands_page_names_every_command_and_option() {
    let (project, page) = (Project::empty(), fs::read_to_string(repository().join("docs/commands.md")).unwrap());
    let help = project.cli("--help").exits(0).stdout;
    let commands = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    for command in commands
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        assert!(page.contains(&format!("`{command}")), "{command}");
        for option in
            project.cli(&format!("{command} --help")).stdout.split_whitespace().filter(|word| word.starts_with("--"))
        {
            assert!(page.contains(option), "{command} {option}");
        }
    }
}

/// A snippet is a config, a module, some declarations, or options: one to a line, or one that fills it.
#[test]
fn every_typescript_snippet_type_checks_and_loads() {
    let project = started();
    with_zod(&project);
    let around = r#"import { source } from "@puppi/sdk"; import { z } from "zod"; export { z };
        for (const key of ["core/customer", "core/line"]) source({ key, sql: "select 1" });"#;
    for snippet in blocks(".md", "ts").into_iter().filter(|snippet| !snippet.contains("\ntype ")) {
        let with_options = |(index, options)| format!("source({{ key: \"s{index}\", sql: \"select 1\", {options} }});");
        let (file, code) = match &snippet {
            config if config.contains("defineConfig") => ("puppi.config.ts", snippet.clone()),
            module if module.starts_with("import") => ("src/pipeline.ts", snippet.clone()),
            calls if calls.starts_with("source(") => ("src/pipeline.ts", format!("{around}{calls}")),
            lines if lines.starts_with("schema") => (
                "src/pipeline.ts",
                format!("{around}{}", lines.lines().enumerate().map(with_options).collect::<String>()),
            ),
            options => ("src/pipeline.ts", format!("{around}{}", with_options((0, options.as_str())))),
        };
        project.configure("");
        project.put(file, code);
        type_check(&project).exits(0);
        // With nowhere to connect to, a shared catalog's config loads as far as asking for it.
        let shared = snippet.contains("catalog:");
        project.cli("deploy --dry-run").exits(i32::from(shared)).says(if shared { "is not set" } else { "dry run" });
    }
}

#[test]
fn the_json_has_the_types_that_the_commands_page_gives() {
    let project = started();
    project.code(r#"source({ key: "a", sql: "select null as v", schema: { v: "integer" } });"#);
    let samples = [
        ("Activation", project.json("deploy", 0)),
        ("Run", project.json("run", 1)),
        ("Asset[]", project.json("assets", 0)),
        ("AssetDetail", project.asset("a")),
        ("Evidence", project.json("quarantine a", 0)),
        ("Failure", project.json("assets b", 2)),
    ];
    let fits = samples.map(|(kind, value)| format!("(<T extends {kind}>(value: T) => value)({value});\n")).concat();
    project.put("src/pipeline.ts", format!("export {{}};\n{}{fits}", blocks("commands.md", "ts").concat()));
    type_check(&project).exits(0);
}

#[test]
fn the_sql_and_the_first_steps_in_the_documents_run() {
    let project = Project::new(r#"source({ key: "raw/item", run: feed("a") });"#);
    project.feed("a", json!([{ "doc": { "name": "x", "size": 2, "tags": ["t"] } }]));
    project.json("run", 0);
    assert_eq!(project.query(&blocks("assets.md", "sql").concat()), json!([{ "name": "x", "size": 2, "tag": "t" }]));
    let steps = blocks("README.md", "sh").concat();
    let steps = steps.lines().find(|line| line.starts_with("puppi init")).unwrap();
    assert!(replay(&format!("```console\n$ {steps}\n```"), &Project::empty()).contains("Run r1 succeeded"));
}

#[test]
fn duckdb_and_polars_read_latest_in_place_and_nothing_that_is_held() {
    let project = Project::new(
        r#"source({ key: "shop/order", mode: "incremental", cursor: "id", schema: { id: "integer" }, run: feed("a") });"#,
    );
    for (batch, code) in [
        (json!([{ "id": 1, "item": "kettle" }]), 0),
        (json!([{ "id": 2, "item": "teapot", "gift": true }]), 0),
        (json!([{ "id": 3.5, "item": "spoilt" }]), 1),
    ] {
        project.feed("a", batch);
        project.json("run", code);
    }
    let mut python = project.program(variable("PUPPI_TEST_PYTHON"));
    python.args(["-c", &blocks("destinations.md", "python").concat()]).env("PATH", path_with_puppi());
    let printed = Output::of(python.env("PYTHONUTF8", "1")).exits(0).stdout;
    let times_shown = ["kettle", "teapot", "gift", "spoilt"].map(|word| printed.matches(word).count());
    assert_eq!(times_shown, [2, 2, 2, 0], "{printed}");
}

#[test]
fn every_link_between_documents_leads_somewhere() {
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let links = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for (page, text) in pages() {
        for link in links.captures_iter(&text) {
            let target = if link[1].is_empty() { page.clone() } else { page.with_file_name(&link[1]) };
            let has = |wanted: &str| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .filter_map(|line| line.split_once("# "))
                    .any(|(_, heading)| anchor(heading) == wanted)
            };
            assert!(
                target.exists() && link.get(2).is_none_or(|wanted| has(wanted.as_str())),
                "{} in {}",
                &link[0],
                page.display()
            );
        }
    }
}
