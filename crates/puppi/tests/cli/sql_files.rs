//! Projects of `puppi.yml` and `.sql` files.

use serde_json::json;

use crate::harness::{Output, Project, statuses};
use crate::servers::Database;

fn started() -> Project {
    let project = Project::empty();
    project.cli("init --language sql").exits(0);
    project
}

#[test]
fn a_new_project_runs_with_no_node_and_holds_a_bad_file() {
    let project = started();
    let run = |code| Output::of(project.command("run --json").env("PUPPI_NODE", "/nowhere")).exits(code).json();
    assert_eq!(statuses(&run(0)), "raw/order:success mart/revenue:success");
    project.put("data/orders.csv", "id,customer,amount,note\n1,north,,\n");
    assert_eq!(statuses(&run(1)), "raw/order:failed_by_check mart/revenue:blocked");
    assert_eq!(project.rows("mart/revenue")[0], json!({ "customer": "south", "orders": 1, "revenue": 30.0 }));
    project.cli("schema raw/order").exits(0).says("  amount: float|null");
}

#[test]
fn the_editor_s_schema_takes_what_puppi_takes() {
    let verdicts = started().python(
        r#"
import json, yaml, jsonschema
schema = jsonschema.Draft7Validator(json.load(open("puppi.schema.json")))
more = "{catalog: {env: C}, sources: {a: {postgres: {url: {env: U}, query: q}, checks: {unique: {columns: id, severity: warn}}}}, destinations: [{key: b, from: a, file: b.csv}]}"
print([schema.is_valid(yaml.safe_load(text)) for text in (open("puppi.yml").read(), more, more.replace("warn", "wran"), more.replace("query", "sql"))])
"#,
    );
    assert_eq!(verdicts.trim(), "[True, True, False, False]");
}

#[test]
fn a_mistake_is_shown_at_its_file_line_and_column() {
    for (file, text, place, words) in [
        ("models/a.sql", "/* puppi\ntags: [x]\nshema: {}\n*/\nselect 1", "models/a.sql:3:1", "did you mean \"schema\""),
        ("models/a.sql", "/* puppi\ntags: [x]\n*/\nselect 1,\n  from from t)", "models/a.sql:5:", "does not parse"),
        ("models/a.sql", "-- Totals.\n/* puppi\n  tags: [x\n*/ select 1", "models/a.sql:3:", "not valid YAML"),
        ("models/a.sql", "select *\nfrom \"raw/ordr\"", "models/a.sql:2:7", "did you mean \"raw/order\""),
        ("models/a.sql", "select 1\n/* puppi always: true */", "models/a.sql:2:1", "must come first"),
        (
            "puppi.yml",
            "sources:\n  - key: a\n    file: { path: a.csv, skp: 1 }",
            "puppi.yml:3:26",
            "did you mean \"skip\"",
        ),
    ] {
        let project = started();
        project.put(file, text);
        project.cli("deploy").exits(2).says(place).says(words);
    }
    let project = started();
    project.put("models/a.sql", "/* puppi\ntags: [x]\n*/\nselect id,\n  amont from raw.order");
    ["deploy --dry-run", "run"].iter().for_each(|line| _ = project.cli(line).exits(1).says("models/a.sql:5:3"));
}

#[test]
fn only_the_query_and_its_options_make_a_model_stale_and_a_new_file_is_noticed() {
    let project = started();
    let model = |header: &str| {
        project
            .put("models/n.sql", format!("\u{feff}/* puppi\r\n{header}\r\n*/\r\nselect count(*) as n from raw.order"))
    };
    model("schedule: { cron: '0 */2 * * *' }");
    project.cli("run").exits(0);
    model("description: How many.\r\ntags: [small]");
    project.cli("deploy").exits(0);
    project.put("models/m.sql", "select 1 as one");
    let run = project.cli("run tag:small --json").exits(0).says("models/ has changed").json();
    assert_eq!(statuses(&run), "n:skipped");
}

#[test]
fn sql_typescript_and_postgresql_are_one_graph() {
    let (project, database) = (Project::empty(), Database::new());
    database.sql("create table orders as select 2 as id");
    project.put(".env", format!("SHOP={}", database.url));
    project.put(
        "puppi.yml",
        "sources:\n  raw/order:\n    postgres: { url: { env: SHOP }, query: select * from orders }\n\
         destinations:\n  - { key: out, from: last, postgres: { url: { env: SHOP }, table: copied } }",
    );
    project.code(r#"model({ key: "twice", run: async (ctx) => (await ctx.input("raw/order").rows()).map((row) => ({ id: row.id * 2 })) });"#);
    project.put("models/last.sql", "select id + 1 as id from twice");
    project.cli("run").exits(0);
    assert_eq!(database.sql("select id from copied").trim(), "5");
}
