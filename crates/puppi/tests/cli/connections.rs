//! Reaching PostgreSQL as `psql` does, directly and through PgBouncer.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::destinations::to_table;
use crate::harness::*;
use crate::postgres::{EVERY_TYPE, project_on};
use crate::servers::*;

fn source(query: &str, options: &str) -> String {
    format!("source({{ key: \"a\", postgres: {{ url: env(\"DB\"), query: `{query}` }}, {options} }});")
}

fn pooled(database: &Database) -> Database {
    Database { url: database.url.replace(&variable("PUPPI_TEST_POSTGRES"), &variable("PUPPI_TEST_POOLER")) }
}

#[test]
fn a_source_and_the_catalog_connect_just_where_psql_does() {
    let (database, folder) = (Database::new(), variable("PUPPI_TEST_SERVER"));
    let (by_number, pooler) = (&database.url, pooled(&database).url);
    let (by_name, port) = (by_number.replace("127.0.0.1", "localhost"), by_number.rsplit([':', '/']).nth(1).unwrap());
    let (root, other) = (format!("sslrootcert={folder}/root.crt"), format!("sslrootcert={folder}/pooler.crt"));
    let (project, shared) = (Project::new(&source("select 1 as one", "")), Project::new(""));
    project.json("deploy", 0);
    shared.configure(r#"catalog: env("DB")"#);
    project.put(".pgpass", format!("127.0.0.1:*:*:puppi:{PASSWORD}"));
    Output::of(project.program("chmod").args(["600", ".pgpass"])).exits(0);
    for (url, connects) in [
        (format!("{by_number}?sslmode=require"), true),
        (format!("{by_number}?sslmode=allow"), true),
        (format!("{by_number}?sslmode=require&{other}"), false),
        (format!("{by_number}?sslmode=verify-ca&{root}"), true),
        (format!("{by_number}?sslmode=verify-ca"), false),
        (format!("{by_number}?sslmode=verify-full&{root}"), false),
        (format!("{by_name}?hostaddr=127.0.0.1&sslmode=verify-full&{root}"), true),
        (format!("{by_name}?hostaddr=127.0.0.1&sslmode=verify-full&{other}"), false),
        (format!("{by_name}?hostaddr=127.0.0.1&sslmode=verify-full"), false),
        (format!("{pooler}?sslmode=verify-full&{other}"), true),
        (format!("{by_number}?channel_binding=require"), true),
        (format!("{by_number}?channel_binding=require&sslmode=disable"), false),
        (format!("{by_number}?sslmod=verify-full"), false),
        (format!("{}?host={folder}&port={port}", by_number.replace(&format!("127.0.0.1:{port}"), "")), true),
        (by_number.replace('@', &format!("@127.0.0.1:{},", free_port())), true),
        (format!("{by_number}?target_session_attrs=read-only"), false),
        (format!("{by_number}?target_session_attrs=prefer-standby"), true),
        (by_number.replace(&format!(":{PASSWORD}"), ""), true),
    ] {
        let mut psql = Command::new("psql");
        psql.args(["-Xw", &url, "-c", "select"]);
        for mut client in [psql, project.command("run --force"), shared.command("assets")] {
            let said = Output::of(
                client.env("DB", &url).env("HOME", project.path("")).env("PGPASSFILE", project.path(".pgpass")),
            );
            assert_eq!(said.code == 0, connects, "{client:?}: {}", said.text());
        }
    }
    // The system's own authorities count only where no file is named.
    let trusting = |url: String| {
        let url = format!("{by_name}?hostaddr=127.0.0.1&sslmode=verify-full{url}");
        Output::of(project.command("run --force").env("DB", url).env("SSL_CERT_FILE", format!("{folder}/root.crt")))
    };
    trusting(String::new()).exits(0);
    trusting(format!("&{other}")).exits(1).says("certificate is not trusted");
}

#[test]
fn the_databases_own_time_zone_and_date_order_apply() {
    let database = Database::new();
    let name = database.sql("select current_database()");
    database.sql(&format!(
        "alter database {name} set timezone = 'Asia/Tokyo'; alter database {name} set datestyle = 'SQL, DMY';
         alter database {name} set extra_float_digits = 0; create table t (day date, at date, said date, floats jsonb)"
    ));
    let query = "select at::date as day, '2024-01-05'::date as at, '01/02/2024' as said, array[0.1::float8 + 0.2::float8] as floats
                 from (select timestamptz '2025-03-05 20:00Z' as at) given";
    let project = project_on(&database, &(source(query, "") + &to_table("t", "")));
    project.json("run", 0);
    assert_eq!(
        database.sql("set datestyle = 'ISO'; table t"),
        "2025-03-06|2024-01-05|2024-02-01|[0.30000000000000004]"
    );
    project.set("DB", &format!("{}?options=-ctimezone%3DAmerica/Denver", database.url));
    project.json("run a --force", 0);
    assert_eq!(project.rows("a")[0]["day"], "2025-03-05");
}

#[test]
fn a_pooler_in_transaction_mode_serves_all_three_and_is_left_as_it_was() {
    let database = Database::new();
    database.sql(&format!(
        "{EVERY_TYPE}; delete from every where i2 is null; alter table every add spans int4multirange default '{{[1,3)}}';
         create table copy (like every)"
    ));
    let pooler = pooled(&database);
    let query = "select *, set_config('work_mem', '9MB', false) is null as no from every where $cursorFrom is null or i2 > $cursorFrom";
    let options = r#"write: "merge", primaryKey: "i2", onNewColumn: "add""#;
    let project =
        project_on(&pooler, &(source(query, r#"mode: "incremental", cursor: "i2""#) + &to_table("copy", options)));
    let session = "select pg_backend_pid(), (select count(*) from pg_prepared_statements),
                          (select count(*) from pg_class where relpersistence = 't'),
                          (select string_agg(name, ',') from pg_settings where source = 'session' and name not in ('application_name', 'TimeZone'))";
    let before = pooler.sql(session);
    project.json("run", 0);
    database.sql("insert into every (i2) values (5)");
    project.json("run", 0);
    project.json("run out --full-refresh", 0);
    project.json("run", 0);
    assert_eq!(database.sql("select i2, m, spans, no from copy order by 1"), "-2|calm|{[1,3)}|f 5||{[1,3)}|f");

    assert_eq!(pooler.sql(session), before);

    let shared = project_on(&pooler, r#"source({ key: "a", sql: "select 1 as v" });"#);
    shared.configure(r#"catalog: env("DB")"#);
    shared.json("deploy", 0);
    let before = pooler.sql(session);
    shared.json("run", 0);
    assert_eq!((shared.rows("a"), pooler.sql(session)), (json!([{ "v": 1 }]), before));
}

#[test]
fn a_timeout_a_cancel_or_a_kill_ends_the_query() {
    let database = Database::new();
    let running = || {
        database
            .sql("select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'")
    };
    for way in [Database { url: database.url.clone() }, pooled(&database)] {
        let project = project_on(&way, &source("select pg_sleep(600)::text as slept", r#"timeout: "1s", retries: 1"#));
        project.cli("run").exits(1).says("timed out");
        eventually(|| running() == "0");
        project.deploy(&source("select pg_sleep(600)::text as slept", ""));
        for signal in [Signal::INT, Signal::KILL] {
            let run = project.start("run");
            eventually(|| running() == "1");
            run.signal(signal);
            run.finish();
            eventually(|| running() == "0");
        }
    }
}
