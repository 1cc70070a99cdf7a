//! What puppi does for a dbt project that dbt itself does not. `tests/dbt` compares the rest with dbt.

use serde_json::json;

use crate::harness::{Output, Project, assert_has, attempt, results, statuses};
use crate::servers::Database;

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    project.put("dbt_project.yml", "name: shop\nprofile: shop");
    project.put("profiles.yml", "shop: { target: dev, outputs: { dev: { type: duckdb } } }");
    project.put("seeds/orders.csv", "id,customer\n1,7\n2,8\n");
    files.iter().for_each(|(file, text)| project.put(file, text));
    project
}

#[test]
fn a_test_over_several_models_holds_the_last_and_shows_its_rows() {
    let tests = "models: [{ name: first, columns: [{ name: customer, tests: [{ relationships: { to: ref('last'), field: customer } }] }] }]";
    let project = project(&[
        ("models/first.sql", "select * from {{ ref('orders') }}"),
        ("models/last.sql", "select customer from {{ ref('first') }} where customer < 9"),
        ("models/schema.yml", tests),
    ]);
    Output::of(project.command("run").env("PATH", "")).exits(0);
    project.put("seeds/orders.csv", "id,customer\n1,7\n2,8\n3,91\n");
    assert_eq!(statuses(&project.json("run", 1)), "orders:success first:success last:failed_by_check");
    project.cli("quarantine last").says("relationships_first_customer__customer__ref_last_").says("91");
    project.cli("check").exits(1);
}

#[test]
fn what_cannot_be_honoured_fails_its_model_alone_and_a_dry_run_says_so() {
    let project = project(&[
        ("models/good.sql", "{{ config(post_hook='analyze {{ this }}', grants={'select': ['bi']}) }} select 1 as id"),
        (
            "models/hooked.sql",
            "{{ config(pre_hook='{% if is_incremental() %}delete from {{ this }}{% endif %}', materialized='incremental') }} select 1 as id",
        ),
        ("models/custom.sql", "{{ config(materialized='insert_by_period') }} select 1 as id"),
        ("models/script.py", "def model(dbt, session): pass"),
        ("models/sourced.sql", "select * from {{ source('crm', 'lead') }}"),
        ("models/bare.sql", "select * from elsewhere.things"),
        ("models/slip.sql", "select 1,\n{{ cents(1) }}"),
        ("models/sources.yml", "sources: [{ name: crm, tables: [{ name: lead }] }]"),
    ]);
    let forecast = project
        .cli("deploy --dry-run --json")
        .exits(1)
        .says("`grants`: good")
        .says("hooks that change no row: good")
        .json();
    assert_eq!(forecast["refused"].as_array().unwrap().len(), 6);
    let run = project.json("run", 1);
    assert_eq!(attempt(&run, "good")["status"], "success");
    for (key, words) in [
        ("hooked", "its pre_hook could change rows"),
        ("custom", "insert_by_period"),
        ("script", "Python model"),
        ("sourced", "- key: crm/lead"),
        ("bare", "elsewhere.things"),
        ("slip", "models/slip.sql:2: cents is unknown"),
    ] {
        assert_has(&attempt(&run, key)["error"], words);
    }

    project.put("puppi.yml", "sources: [{ key: crm/lead, sql: select 4 as id }]");
    project.put(
        "models/sources.yml",
        "sources: [{ name: crm, tables: [{ name: lead, columns: [{ name: id, tests: [unique] }] }] }]",
    );
    project.cli("deploy").exits(0);
    let run = project.json("run --select source:crm+", 0);
    assert_eq!(results(attempt(&run, "crm/lead")), "source_unique_crm_lead_id:pass");
    assert_eq!(project.rows("sourced"), json!([{ "id": 4 }]));
}

#[test]
fn a_setting_of_the_profile_that_changes_values_fails_the_models() {
    let profile = "shop: { target: dev, outputs: { dev: { type: duckdb, settings: { threads: 2, default_null_order: nulls_first } } } }";
    let run = project(&[("profiles.yml", profile), ("models/one.sql", "select 1 as n")]).json("run", 1);
    assert_eq!(statuses(&run), "orders:success one:failed");
    assert_has(&attempt(&run, "one")["error"], "default_null_order");
}

#[test]
fn another_warehouse_is_refused_until_a_dialect_is_named() {
    let project = project(&[
        (
            "profiles.yml",
            "shop: { target: dev, outputs: { dev: { type: snowflake, password: \"{{ env_var('UNSET') }}\" } } }",
        ),
        ("models/half.sql", "select 7 / 2 as n"),
    ]);
    project.cli("run").exits(2).says("the profile is for snowflake").says("puppi.yml");
    project.put("puppi.yml", "dialect: postgres");
    project.cli("run").exits(0);
    assert_eq!(project.rows("half"), json!([{ "n": 3 }]));
}

#[test]
fn a_source_is_read_from_the_profile_s_database_whose_password_is_not_stored() {
    let database = Database::new();
    database.sql("create schema crm; create table crm.leads as select 1 as id, now() - interval '3 days' as seen");
    let place = database.sql("select current_user, inet_server_port(), current_database()");
    let [user, port, name] = place.trim().split('|').collect::<Vec<_>>()[..] else { panic!("{place}") };
    let password = database
        .url
        .split_once('@')
        .and_then(|(start, _)| start.rsplit_once(':'))
        .filter(|own| !own.1.starts_with("//"))
        .map_or("a long password", |own| own.1);
    let target = format!(
        "type: postgres, host: 127.0.0.1, port: {port}, user: {user}, password: '{password}', dbname: {name}, schema: dbt"
    );
    let source = |days| {
        format!(
            "sources: [{{ name: crm, loaded_at_field: seen, tables: [{{ name: lead, identifier: leads, \
         freshness: {{ warn_after: {{ count: 1, period: day }}, error_after: {{ count: {days}, period: day }} }} }}] }}]"
        )
    };
    let project = project(&[
        ("profiles.yml", &format!("shop: {{ target: dev, outputs: {{ dev: {{ {target} }} }} }}")),
        ("models/sources.yml", &source(5)),
        ("models/leads.sql", "select id, length('{{ env_var('SHOP_TOKEN') }}') as n from {{ source('crm', 'lead') }}"),
        (".env", "SHOP_TOKEN=a-token-that-is-secret"),
    ]);
    assert_eq!(results(attempt(&project.json("run", 0), "crm/lead")), "freshness:pass freshness.warn:fail");
    assert_eq!(project.rows("leads"), json!([{ "id": 1, "n": 22 }]));
    let stored = String::from_utf8_lossy(&std::fs::read(project.path(".puppi/catalog.db")).unwrap()).into_owned();
    assert!(
        stored.contains("SHOP_TOKEN") && !stored.contains("a-token-that") && !stored.contains(&format!(":{port}/"))
    );
    assert_eq!(database.sql("select count(*) from pg_tables where schemaname in ('dbt', 'public')").trim(), "0");

    project.put(".env", "SHOP_TOKEN=shorter");
    assert_eq!(attempt(&project.json("run", 0), "leads")["status"], "success");
    project.put("models/sources.yml", source(2));
    project.cli("deploy").exits(0);
    assert_eq!(attempt(&project.json("run", 1), "crm/lead")["status"], "failed_by_check");
}

#[test]
fn vars_last_for_one_run_and_an_old_deployment_has_its_own_templates() {
    let model = "{{ config(materialized='incremental') }} select {{ number() }} as n";
    let project =
        project(&[("models/n.sql", model), ("macros/n.sql", "{% macro number() %}{{ var('n', 1) }}{% endmacro %}")]);
    project.cli_with("run --vars", "{n: 2}").exits(0);
    project.cli("run").exits(0);
    project.put("macros/n.sql", "{% macro number() %}3{% endmacro %}");
    ["deploy", "run", "activate d1", "run"].iter().for_each(|line| _ = project.cli(line).exits(0));
    assert_eq!(project.rows("n"), json!([{ "n": 2 }, { "n": 1 }, { "n": 3 }, { "n": 1 }]));
    project.cli("rollback n").exits(0);
    assert_eq!(project.rows("n").as_array().unwrap().len(), 3);
}

#[test]
fn a_row_that_is_set_aside_replaces_no_stored_one() {
    let properties = "models: [{ name: kept, config: { meta: { puppi: { setAside: { maxRows: 1 } } } }, columns: [{ name: customer, tests: [not_null] }] }]";
    let model = "{{ config(materialized='incremental', unique_key='id') }} select * from {{ ref('orders') }}";
    let project = project(&[("models/kept.sql", model), ("models/schema.yml", properties)]);
    project.cli("run").exits(0);
    project.put("seeds/orders.csv", "id,customer\n1,\n2,9\n");
    assert_eq!(attempt(&project.json("run", 0), "kept")["set_aside"], 1);
    assert_eq!(
        project.query("select * from kept order by id"),
        json!([{ "id": 1, "customer": 7 }, { "id": 2, "customer": 9 }])
    );
}

#[test]
fn selectors_are_dbt_s_and_a_review_sees_an_edited_seed() {
    let project = project(&[
        ("models/staging/sale.sql", "{{ config(tags=['nightly']) }} select * from {{ ref('orders') }}"),
        ("models/marts/total.sql", "{{ config(materialized='table') }} select sum(id) as n from {{ ref('sale') }}"),
    ]);
    project.cli("run").exits(0);
    for (selection, keys) in [
        ("staging", "sale"),
        ("shop.marts.* orders", "orders total"),
        ("path:models/staging+", "sale total"),
        ("+total,tag:nightly", "sale"),
        ("1+total --exclude config.materialized:table", "sale"),
        ("resource_type:seed", "orders"),
    ] {
        let run = statuses(&project.json(&format!("run --force --select {selection}"), 0));
        assert_eq!(run.replace(":success", ""), keys, "{selection}");
    }
    project.cli("lineage total.n").says("orders.id");
    project.put("seeds/orders.csv", "id,customer\n5,7\n");
    assert_eq!(project.json("review", 0)["assets"].as_array().unwrap().len(), 3);
}
