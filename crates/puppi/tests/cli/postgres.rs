//! Sources that read a real PostgreSQL.

use serde_json::json;

use crate::harness::*;
use crate::servers::*;

/// A project whose `env("DB")` is this database.
pub fn project_on(database: &Database, code: &str) -> Project {
    let project = Project::new(code);
    project.put(".env", format!("DB={}", database.url));
    project
}

fn source(query: &str, options: &str) -> String {
    format!("source({{ key: \"a\", postgres: {{ url: env(\"DB\"), query: `{query}` }}, {options} }});")
}

pub const EVERY_TYPE: &str = r#"
    create type mood as enum ('calm');
    create table every (i2 smallint, i8 bigint, f4 real, f8 double precision, n numeric, b boolean, t text, c char(3), u uuid,
      bytes bytea, d date, tm time, ts timestamp, tz timestamptz, iv interval, j jsonb, ints int[], words text[], m mood, ip inet);
    insert into every values (-2, 9007199254740993, 0.1, 'NaN', -12345678901234567890.012300, true, 'é''s', 'abc',
      'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '\x00ff', '1969-12-31', '01:02:03.5', '2025-03-05 09:00:00.000001',
      '2025-03-05 09:00:00+02', '1 month 2 days 3 seconds', '{"a": [1, null]}', '{{1,2},{3,NULL}}', '{"a,b",NULL}', 'calm', '192.0.2.1/24');
    insert into every default values"#;

#[test]
fn every_type_arrives_exactly_and_an_empty_result_keeps_its_types() {
    let database = Database::new();
    database.sql(EVERY_TYPE);
    let project = project_on(&database, &source("select * from every order by i2; ", ""));
    project.json("run", 0);
    assert_eq!(
        project.rows("a")[0],
        json!({ "i2": -2, "i8": 9007199254740993_i64, "f4": 0.1, "f8": "NaN", "n": "-12345678901234567890.012300", "b": true,
            "t": "é's", "c": "abc", "u": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "bytes": "AP8=", "d": "1969-12-31",
            "tm": "01:02:03.500", "ts": "2025-03-05T09:00:00.000001Z", "tz": "2025-03-05T07:00:00Z", "iv": "P1M2DT3S",
            "j": { "a": [1, null] }, "ints": [[1, 2], [3, null]], "words": ["a,b", null], "m": "calm", "ip": "192.0.2.1/24" })
    );
    assert!(project.rows("a")[1].as_object().unwrap().values().all(|value| value.is_null()));
    let types = || pairs(&project.json("schema a", 0)["columns"], "name", "type").replace("|null", "");
    let with_rows = types();
    database.sql("delete from every");
    project.json("run", 0);
    assert_eq!((project.rows("a"), types()), (json!([]), with_rows));
}

#[test]
fn the_null_of_json_stays_apart_from_that_of_sql() {
    let database = Database::new();
    let assets = source("select 1 as id, 'null'::jsonb as j union all select 2, null order by id", "")
        + r#"model({ key: "b", sql: "select * from a" });
        destination({ key: "out", from: "b", postgres: { url: env("DB"), table: "out" } });"#;
    let project = project_on(&database, &assets);
    project.json("run", 0);
    assert_eq!(project.query("select j::text as j from b order by id"), json!([{ "j": "null" }, { "j": null }]));
    assert_eq!(database.sql("select id from out where j = 'null'"), "1");
}

#[test]
fn a_large_result_keeps_its_order_and_a_value_with_no_counterpart_is_held() {
    let database = Database::new();
    let query =
        "select i, case i when 99999 then 'infinity' else date '2025-01-01' end as d from generate_series(1, 100000) i";
    let project = project_on(&database, &source(query, "schema: { i: \"integer\", d: \"date\" }"));
    project.cli("run").exits(1).says("not date in 1 row (row 99999)");
    assert_eq!(project.query(r#"select count(*) as n from "a@held:annotated" where i = "@row""#)[0]["n"], 100000);
}

#[test]
fn the_cursor_is_bound_as_a_value_of_its_column() {
    for (kind, first, second) in [
        ("timestamptz", "2025-01-01 00:00:00.000001", "2025-01-01 00:00:00.000002"),
        ("timestamp", "2025-01-01 00:00:00", "2025-01-01 00:30:00"),
        ("text", "a''); drop table t; --\\", "b"),
        ("numeric", "9.5", "10"),
    ] {
        let database = Database::new();
        database.sql(&format!("create table t (at {kind}); insert into t values ('{first}')"));
        database
            .sql(&format!("alter database {} set timezone = 'Asia/Tokyo'", database.sql("select current_database()")));
        let query = "select at from t where $cursorFrom is null or at > $cursorFrom -- new rows";
        let project = project_on(&database, &source(query, "mode: \"incremental\", cursor: \"at\""));
        let batch = || project.json("run", 0)["attempts"][0]["batch"].clone();
        assert_eq!([batch(), batch()], [1, 0], "{kind}");
        database.sql(&format!("insert into t values ('{second}')"));
        assert_eq!([batch(), batch()], [1, 0], "{kind}");
    }
}

#[test]
fn tls_follows_sslmode_and_the_query_cannot_write() {
    let database = Database::new();
    database.sql("create sequence s");
    let project = project_on(&database, &source("select ssl from pg_stat_ssl where pid = pg_backend_pid()", ""));
    for (mode, encrypted) in [("require", true), ("disable", false)] {
        project.put(".env", format!("DB={}?sslmode={mode}", database.url));
        project.json("run", 0);
        assert_eq!(project.rows("a")[0]["ssl"], encrypted);
    }
    Output::of(project.command("run").env("DB", format!("{}?sslmode=verify-full", database.url)))
        .exits(1)
        .says("certificate");
    project.deploy(&source("select nextval('s')", ""));
    project.cli("run").exits(1).says("read-only transaction");
}

#[test]
fn failures_name_the_server_and_the_secret_is_kept_nowhere() {
    let database = Database::new();
    let project = project_on(&database, &source("select 1 / (3 - i) from generate_series(1, 5) i", ""));
    let (refusing, silent) = (free_port(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let at = |port: u16| format!("postgres://puppi:{PASSWORD}@127.0.0.1:{port}/db");
    for (url, words) in [
        (database.url.clone(), "division by zero".to_owned()),
        (database.url.replace(PASSWORD, &format!("{PASSWORD}x")), "password authentication failed".into()),
        (at(refusing), format!("cannot connect to PostgreSQL at 127.0.0.1:{refusing}")),
        (at(silent.local_addr().unwrap().port()), "no answer in 5s".into()),
        (format!("postgres://puppi:{PASSWORD}/@127.0.0.1"), "not a valid postgres:// URL".into()),
        (String::new(), "DB is not set".into()),
    ] {
        let said = Output::of(project.command("run").env("DB", url)).exits(1).says(&words);
        assert!(!said.text().contains(PASSWORD), "{}", said.text());
    }
    Output::of(project.program("grep").args(["-r", PASSWORD, ".puppi"])).exits(1);
    project.code(&source("select 1", "").replace("env(\"DB\")", &format!("\"{}\"", at(1))));
    assert!(!project.cli("deploy").exits(2).says("write env(").text().contains(PASSWORD));
}

#[test]
fn a_cursor_is_compared_by_the_server_as_puppi_orders_it() {
    let database = Database::new();
    database.sql(
        r#"create table t (k text collate "en-x-icu", at timestamptz); insert into t values ('a'), ('B');
        create type size as enum ('small', 'large'); create table e as select 'small'::size as k"#,
    );
    let by = |cursor: &str, query| source(query, &format!("mode: \"incremental\", cursor: {cursor:?}"));
    let project = project_on(&database, &by("k", "select * from t where $cursorFrom is null or k > $cursorFrom"));
    assert_eq!([(); 2].map(|()| project.json("run", 0)["attempts"][0]["rows"].clone()), [2, 2]);
    project.deploy(&by("k", "select * from e where $cursorFrom is null or k > $cursorFrom"));
    project.cli("run").exits(1).says("is an enum");
    project.deploy(&by("at", "select * from t where $cursorFrom is null or at > $cursorFrom - interval '1 day'"));
    project.cli("run --full-refresh").exits(1).says("declare \"at\" in the schema");
}
