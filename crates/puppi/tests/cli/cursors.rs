//! A PostgreSQL source's cursor loses no row and repeats none, with a key or without.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::feeds::table;
use crate::harness::*;
use crate::postgres::project_on;
use crate::servers::*;

const KEYS: [&str; 2] = [r#"primaryKey: "id""#, ""];

fn source(options: &str) -> String {
    let query = "select * from t where $cursorFrom is null or at > $cursorFrom";
    format!(
        r#"source({{ key: "a", mode: "incremental", cursor: "at", postgres: {{ url: env("DB"), query: "{query}" }}, {options} }});"#
    )
}

/// A transaction that has run this statement, and commits when it is dropped.
struct Open(Child);

impl Open {
    fn with(database: &Database, statement: &str) -> Self {
        let mut psql = Command::new("psql");
        let mut child =
            psql.args(["-XqAt", &database.url]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(child.stdin.as_ref().unwrap(), "begin; {statement}; select 'open';").unwrap();
        assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "open");
        Self(child)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        writeln!(self.0.stdin.take().unwrap(), "commit;").unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn a_row_that_commits_after_later_ones_were_read_is_read_once() {
    let columns = ["timestamptz default now()", "timestamp default now() at time zone 'America/Anchorage'", "serial"];
    for (key, column) in itertools::iproduct!(KEYS, columns) {
        let database = Database::new();
        database.sql(&format!(
            "create table t (id int, v int, at {})",
            column.replace("default ", "default (") + if column == "serial" { "" } else { ")" }
        ));
        let project = project_on(&database, &source(key));
        let slow = Open::with(&database, "insert into t values (1, 1)");
        for id in [2, 3] {
            database.sql(&format!("insert into t values ({id}, {id})"));
            project.json("run", 0);
        }
        drop(slow);
        assert_eq!(project.json("run", 0)["attempts"][0]["batch"], 1, "{column} {key}");
        assert_eq!(project.json("run", 0)["attempts"][0]["materialization"], json!(null), "{column} {key}");
        assert_eq!(table(&project, "a"), "1:1 2:2 3:3");
    }
}

#[test]
fn a_transaction_that_the_user_may_not_see_is_covered_by_the_lookback() {
    let (database, reader) = (Database::new(), unique_name());
    database.sql(&format!("create table t (id int, v int, at timestamptz); create role {reader} login password 'secret-word'; grant select on t to {reader}"));
    let project = Project::new(&source(KEYS[0]));
    project.set("DB", &format!("postgres://{reader}:secret-word@{}", database.url.rsplit('@').next().unwrap()));
    let slow = Open::with(&database, "insert into t values (1, 1, now() - interval '50 minutes')");
    database.sql("insert into t values (2, 2, now())");
    project.json("run", 0);
    drop(slow);
    project.json("run", 0);
    project.deploy(&source(KEYS[0]).replace("query:", r#"lookback: "3d", query:"#));
    project.json("run", 0);
    database.sql("insert into t values (3, 3, now() - interval '2 days')");
    project.json("run", 0);
    assert_eq!(table(&project, "a"), "1:1 2:2 3:3");
}

#[test]
fn ties_and_values_in_the_future_lose_nothing_and_odd_orders_repeat_nothing() {
    for (key, (kind, first, later)) in itertools::iproduct!(
        KEYS,
        [
            ("date", ["'2025-03-04'", "'2025-03-05'"], "'2025-03-05'"),
            ("int", ["7", "7"], "7"),
            ("numeric", ["1.5", "2.5"], "2.5"),
            ("timestamptz", ["now()", "'2099-01-01'"], "now()"),
            ("citext", ["'a'", "'B'"], "'c'"),
            ("pg_lsn", ["'0/F'", "'0/10'"], "'0/11'"),
        ]
    ) {
        let database = Database::new();
        database.sql(&format!("create extension citext; create table t (id int, v int, at {kind}); insert into t values (1, 1, {}), (2, 2, {})", first[0], first[1]));
        let project = project_on(&database, &source(key));
        project.json("run", 0);
        database.sql(&format!("insert into t values (3, 3, {later})"));
        for batch in [1, 0] {
            assert_eq!(project.json("run", 0)["attempts"][0]["batch"], batch, "{kind} {key}");
        }
        assert_eq!(table(&project, "a"), "1:1 2:2 3:3", "{kind} {key}");
        if !key.is_empty() {
            database.sql(&format!("update t set v = 20, at = {later} where id = 2"));
            project.json("run", 0);
            assert_eq!(table(&project, "a"), "1:1 2:20 3:3", "{kind}");
        }
    }
}

#[test]
fn a_row_that_a_release_left_out_holds_no_later_run_until_it_changes() {
    let database = Database::new();
    database.sql(
        "create table t (id int, v int, at timestamptz default now()); insert into t values (1, 1), (2, -2), (3, 3)",
    );
    let project =
        project_on(&database, &source(r#"primaryKey: "id", checks: { rules: { positive: { expect: "v > 0" } } }"#));
    project.json("run", 1);
    project.json("release a --drop-offending", 0);
    for change in ["select", "insert into t values (4, 4)", "select", "update t set v = 2, at = now() where id = 2"] {
        database.sql(change);
        project.json("run", 0);
    }
    assert_eq!(table(&project, "a"), "1:1 2:2 3:3 4:4");
}

#[test]
fn with_no_key_a_change_that_cannot_be_told_from_a_new_row_fails_and_a_limit_still_gets_on() {
    let database = Database::new();
    database.sql(
        "create table t (id int, v int, at date); insert into t values (1, 1, '2025-03-05'), (2, 2, '2025-03-05')",
    );
    let project = project_on(&database, &source(""));
    project.json("run", 0);
    database.sql("update t set v = 10 where id = 1");
    project.cli("run").exits(1).says("declare a `primaryKey`");

    let paged =
        project_on(&database, &source(KEYS[0]).replace("> $cursorFrom", "> $cursorFrom order by at, id limit 2"));
    database.sql("insert into t values (3, 3, '2025-03-06')");
    (0..2).for_each(|_| _ = paged.json("run", 0));
    assert_eq!(table(&paged, "a"), "1:10 2:2 3:3");
}

#[test]
fn a_query_with_no_cursor_adds_nothing_twice_and_one_with_no_guard_is_refused() {
    let database = Database::new();
    database.sql("create table t (id int, v int, at int); insert into t values (1, 1, 1), (1, 1, 1)");
    let own = r#"model({ key: "b", mode: "incremental", cursor: "at", always: true, sql: "select * from a where at >= coalesce($cursorFrom, 0)" });"#;
    let project =
        project_on(&database, &(source("").replace(" where $cursorFrom is null or at > $cursorFrom", "") + own));
    for change in ["select", "select", "insert into t values (2, 2, 1)", "select"] {
        database.sql(change);
        project.json("run", 0);
    }
    assert_eq!([table(&project, "a"), table(&project, "b")], ["1:1 1:1 2:2"; 2]);
    project_on(&database, &source("").replace("$cursorFrom is null or ", ""))
        .cli("run")
        .exits(1)
        .says("no row compares with null");
}

#[test]
fn a_row_with_no_cursor_value_is_read_once() {
    for key in KEYS {
        let database = Database::new();
        database
            .sql("create table t (id int, v int, at date); insert into t values (1, 1, '2025-03-01'), (2, 2, null)");
        let project = project_on(&database, &source(key));
        project.json("run", 0);
        database.sql("insert into t values (null, 3, null)");
        (0..2).for_each(|_| _ = project.json("run", 0));
        assert_eq!(table(&project, "a"), "1:1 2:2 null:3", "{key}");
    }
}
