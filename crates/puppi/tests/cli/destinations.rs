//! Deliveries to files and to a real PostgreSQL.

use std::fs;

use serde_json::json;

use crate::faults::Fault;
use crate::harness::*;
use crate::incremental::{append, source};
use crate::postgres::{EVERY_TYPE, project_on};
use crate::servers::*;

pub fn to_table(table: &str, options: &str) -> String {
    format!(
        "destination({{ key: \"out\", from: \"a\", postgres: {{ url: env(\"DB\"), table: {table:?} }}, {options} }});"
    )
}

#[test]
fn a_file_gets_published_rows_only_and_is_stale_until_it_has_them() {
    let project = Project::new(
        r#"source({ key: "a", schema: { v: "string" }, run: feed("a") });
        destination({ key: "csv", from: "a", file: "out/deep/a.csv" });
        for (const kind of ["jsonl", "parquet"]) destination({ key: kind, from: "a", file: `out/a.${kind}` });
        source({ key: "back", file: "out/a.parquet" });"#,
    );
    let read = |file| fs::read_to_string(project.path(file)).unwrap();
    project.feed("a", json!([{ "v": "=1" }]));
    assert_eq!(statuses(&project.json("run a+ --local", 0)), "a:success csv:skipped jsonl:skipped parquet:skipped");
    assert!(!project.path("out").exists());
    project.cli("run a+").exits(0).says("3 delivered");
    project.cli("assets csv").exits(0).says("delivers to out/deep/a.csv");
    project.json("run back", 0);
    assert_eq!((read("out/deep/a.csv"), read("out/a.jsonl")), ("v\n'=1\n".into(), "{\"v\":\"=1\"}\n".into()));
    assert_eq!(project.rows("back"), project.rows("a"));

    fs::remove_file(project.path("out/a.jsonl")).unwrap();
    assert_eq!(statuses(&project.json("run csv jsonl", 0)), "csv:skipped jsonl:success");
    project.feed("a", json!([{ "v": 2 }]));
    assert_eq!(statuses(&project.json("run +csv", 1)), "a:failed_by_check csv:blocked");
    for (command, content) in [("release a --reason known", "v\n2\n"), ("rollback a", "v\n'=1\n")] {
        project.json(command, 0);
        assert_eq!(project.asset("csv")["staleness"], "stale");
        project.json("run csv", 0);
        assert_eq!((read("out/deep/a.csv").as_str(), &project.asset("csv")["staleness"]), (content, &json!("current")));
    }
    project.cli("rollback csv").exits(2).says("is a destination");
    project.cli("verify").exits(0);
}

#[test]
fn a_spreadsheet_gets_no_formula_unless_the_file_is_for_programs() {
    let project = Project::new(
        r#"source({ key: "a", run: (ctx) => ctx.emit(["=1+1", "@SUM(A1)", "+44 20 7946 0000", "-5", "@name"].map((v) => ({ "=v": v }))) });
        destination({ key: "safe", from: "a", file: "safe.csv" });
        destination({ key: "raw", from: "a", file: { path: "raw.csv", escapeFormulas: false } });"#,
    );
    project.json("run", 0);
    let [safe, raw] = ["safe.csv", "raw.csv"].map(|file| fs::read_to_string(project.path(file)).unwrap());
    assert_eq!(safe, "'=v\n'=1+1\n'@SUM(A1)\n+44 20 7946 0000\n-5\n@name\n");
    assert_eq!(raw, safe.replace('\'', ""));
}

#[test]
fn append_takes_a_whole_table_again_only_when_its_rows_have_changed() {
    let database = Database::new();
    let code = r#"source({ key: "s", run: feed("a") }); model({ key: "a", sql: "select * from s" });"#;
    let project = project_on(&database, &format!("{code}{}", to_table("t", "write: \"append\"")));
    for (values, delivered) in [([1, 2], "1 2"), ([1, 2], "1 2"), ([2, 1], "1 2"), ([2, 2], "1 2 2 2")] {
        project.feed("a", values.iter().map(|v| json!({ "v": v })).collect());
        project.json("run --force", 0);
        assert_eq!(database.sql("select v from t order by v"), delivered);
    }
}

#[test]
fn gc_keeps_the_batches_that_append_has_yet_to_deliver() {
    let database = Database::new();
    let code = source("primaryKey: \"id\", retention: { keep: 0 },") + &to_table("t", "write: \"append\"");
    let project = project_on(&database, &code);
    append(&project, json!([{ "id": 1, "at": 1 }]), 0);
    for at in 2..6 {
        project.feed("a", json!([{ "id": 1, "at": at }]));
        project.json("run a", 0);
    }
    assert_eq!(project.json("gc", 0)["removed"], json!([]));
    project.json("run out", 0);
    assert_eq!(database.sql("select at from t order by at"), "1 2 3 4 5");
    assert_eq!(project.json("gc", 0)["removed"].as_array().unwrap().len(), 3);
}

/// The file stays whole, and is delivered again even after a rollback.
pub fn while_a_file_is_delivered(faults: Vec<Fault>) {
    for fault in faults {
        let project = Project::new(
            r#"source({ key: "a", file: "a.csv" }); destination({ key: "out", from: "a", file: "out/a.csv" });"#,
        );
        let read = || fs::read_to_string(project.path("out/a.csv")).unwrap();
        project.put("a.csv", "v\n1\n");
        project.json("run", 0);
        project.put("a.csv", "v\n2\n");
        fault.fail(&mut project.command("run"));
        assert_eq!(read(), if fault.point == "deliver.done" { "v\n2\n" } else { "v\n1\n" }, "{fault}");
        project.json("rollback a", 0);
        project.json("run out", 0);
        assert_eq!((read().as_str(), fs::read_dir(project.path("out")).unwrap().count()), ("v\n1\n", 1), "{fault}");
    }
}

#[test]
fn every_type_makes_the_round_trip_into_a_new_table_and_into_one_that_exists() {
    let database = Database::new();
    database.sql(&format!("{EVERY_TYPE}; create table copy (like every); create view seen as select * from copy; grant select on copy to public"));
    let code = format!(
        r#"source({{ key: "a", postgres: {{ url: env("DB"), query: "select * from every" }} }});{}
        destination({{ key: "new", from: "a", postgres: {{ url: env("DB"), table: 'Odd "one".x; drop table every' }} }});"#,
        to_table("copy", "")
    );
    let project = project_on(&database, &code);
    project.json("run", 0);
    project.json("run --force", 0);
    let all = |columns: &str, table: &str| database.sql(&format!("select {columns} from {table} order by i2"));
    assert_eq!(all("*", "seen"), all("*", "every"));
    let alike = "i2, i8, f4, f8, n, b, t, c, u, bytes, d, tm, tz, iv, j, m, ip";
    assert_eq!(all(alike, r#""Odd ""one"""."x; drop table every""#), all(alike, "every"));
    assert_eq!(
        database.sql("select has_table_privilege('public', 'copy', 'select'), to_regclass('puppi_deliveries')"),
        "t|"
    );
}

#[test]
fn decimals_of_every_shape_arrive_as_they_are() {
    let database = Database::new();
    let project = project_on(
        &database,
        &format!(r#"source({{ key: "a", schema: {{ v: "decimal" }}, run: feed("a") }});{}"#, to_table("t", "")),
    );
    for values in [&["0", "-1", "10000", "99999999"][..], &["0.00000", "-0.00001", "1234.56789", "12345.00000"]] {
        append(&project, values.iter().map(|v| json!({ "v": v })).collect(), 0);
        assert_eq!(database.sql("select v from t"), values.join(" "));
    }
}

#[test]
fn a_delivery_that_fails_leaves_the_table_as_it_was() {
    let database = Database::new();
    database.sql("create table t (v smallint not null); ");
    let project = project_on(&database, &format!(r#"source({{ key: "a", run: feed("a") }});{}"#, to_table("t", "")));
    append(&project, json!([{ "v": 1 }]), 0);
    for (rows, words) in [
        (json!([{ "v": 2 }, { "v": 70000 }]), "70000 does not fit the table's column \"v\""),
        (json!([{ "v": 2 }, { "v": null }]), "not-null constraint"),
        (json!([{ "v": 2.5 }]), "2.5 would be cut"),
        (json!([{ "v": 2, "w": 3 }]), "add column \"w\" bigint"),
    ] {
        assert_has(&attempt(&append(&project, rows, 1), "out")["error"], words);
        assert_eq!(database.sql("select v from t"), "1");
    }
}

pub fn while_a_batch_is_delivered(faults: Vec<Fault>) {
    let database = Database::new();
    let project = project_on(&database, &format!("{}{}", source(""), to_table("t", "write: \"append\"")));
    let mut at = 0;
    let mut next = || {
        at += 1;
        project.feed("a", json!([{ "at": at }]));
        itertools::join(1..=at, " ")
    };
    next();
    project.json("run", 0);
    for fault in faults {
        next();
        fault.fail(&mut project.command("run"));
        let all = next();
        project.json("run", 0);
        project.json("run out --force", 0);
        assert_eq!(database.sql("select at from t order by at"), all, "{fault}");
    }
}

#[test]
fn append_and_merge_follow_batches_and_are_blocked_by_a_rollback() {
    let database = Database::new();
    let merge = to_table("m", "write: \"merge\", primaryKey: \"id\"").replace("\"out\"", "\"merged\"");
    let project = project_on(
        &database,
        &format!("{}{}{merge}", source("primaryKey: \"id\","), to_table("t", "write: \"append\"")),
    );
    let tables = || ["t", "m"].map(|table| database.sql(&format!("select id, at from {table} order by id, at")));
    append(&project, json!([{ "id": 1, "at": 1 }, { "id": 2, "at": 1 }]), 0);
    for at in [2, 3] {
        project.feed("a", json!([{ "id": 1, "at": at }]));
        project.json("run a", 0);
    }
    append(&project, json!([{ "id": 3, "at": 4 }]), 0);
    assert_eq!(tables(), ["1|1 1|2 1|3 2|1 3|4", "1|3 2|1 3|4"]);

    project.json("rollback a", 0);
    let run = append(&project, json!([{ "id": 4, "at": 4 }]), 1);
    assert_eq!(statuses(&run), "a:success out:blocked merged:blocked");
    assert_has(&attempt(&run, "out")["error"], "puppi run out --full-refresh");
    project.json("run out merged --full-refresh", 0);
    assert_eq!(tables(), ["1|3 2|1 4|4"; 2]);

    database.sql("drop table m; drop table puppi_deliveries");
    assert_eq!(statuses(&project.json("run out merged --force", 1)), "out:blocked merged:success");
    assert_eq!(tables(), ["1|3 2|1 4|4"; 2]);
}

#[test]
fn of_rows_with_one_key_a_merge_takes_the_last_and_keeps_other_columns() {
    let database = Database::new();
    database
        .sql("create table t (id int, v text, note text); insert into t values (1, 'old', 'mine'), (9, 'kept', null)");
    let code = format!(
        r#"source({{ key: "a", run: feed("a") }});{}"#,
        to_table("t", "write: \"merge\", primaryKey: [\"id\"]")
    );
    let project = project_on(&database, &code);
    append(&project, json!([{ "id": 1, "v": "x" }, { "id": 2, "v": "y" }, { "id": 1, "v": "z" }]), 1);
    project.json("run out --adopt", 0);
    assert_eq!(database.sql("select * from t order by id"), "1|z|mine 2|y| 9|kept|");
    assert_has(&attempt(&append(&project, json!([{ "id": null, "v": "x" }]), 1), "out")["error"], "has a null");
}

#[test]
fn mistaken_destinations_are_refused() {
    for (code, words) in [
        (r#"destination({ key: "o", from: "a", file: "a.txt" });"#, "end it in .csv"),
        (r#"destination({ key: "o", from: "b", file: "a.csv" });"#, "no such asset"),
        (r#"destination({ key: "o", from: "a", file: "a.csv", write: "append" });"#, "always replaced"),
        (
            r#"destination({ key: "o", from: "a", file: "a.csv" }); model({ key: "m", sql: "select * from o" });"#,
            "is a destination",
        ),
        (
            r#"for (const file of ["x.csv", "./x.csv"]) destination({ key: `o${file.length}`, from: "a", file });"#,
            "as \"o7\" does",
        ),
        (
            r#"destination({ key: "o", from: source({ key: "s", file: "d/*.csv" }), file: "./d/o.csv" });"#,
            "its own source",
        ),
        (&to_table("t", "write: \"merge\""), "`primaryKey` is missing"),
        ("destination({ key: \"o\", from: \"a\", file: `${env(\"X\")}.csv` });", "is not text"),
    ] {
        Project::new(&format!("source({{ key: \"a\", sql: \"select 1\" }});{code}")).cli("deploy").exits(2).says(words);
    }
}

#[test]
fn a_renamed_destination_carries_on_and_two_cannot_share_a_table() {
    let (database, out) = (Database::new(), to_table("t", r#"write: "append""#));
    let (renamed, project) = (out.replace("\"out\"", "\"other\""), project_on(&database, &(source("") + &out)));
    append(&project, json!([]), 0);
    for (at, destination) in [(1, &out), (2, &renamed), (3, &out)] {
        project.deploy(&(source("") + destination));
        append(&project, json!([{ "at": at }]), 0);
    }
    assert_eq!(database.sql("select at from t order by 1"), "1 2 3");
    project.code(&(source("") + &out + &renamed));
    project.cli("deploy").exits(2).says("delivers to t, as \"other\" does");
}

#[test]
fn text_arrives_as_it_is_from_a_mixed_column_and_is_never_cut_to_fit() {
    let database = Database::new();
    database.sql("create domain short as varchar(3); create table t (at int, id short)");
    let project = project_on(&database, &(source("") + &to_table("t", r#"write: "merge", primaryKey: ["id"]"#)));
    append(&project, json!([{ "at": 1, "id": "a" }]), 0);
    append(&project, json!([{ "at": 2, "id": "a" }, { "at": 3, "id": 7 }]), 0);
    assert_has(&attempt(&append(&project, json!([{ "at": 4, "id": "abcdef" }]), 1), "out")["error"], "too long");
    assert_eq!(database.sql("select at, id from t order by 1"), "2|a 3|7");
}

#[test]
fn files_with_long_names_that_start_alike_keep_their_own_rows() {
    let project = Project::new(
        r#"for (const key of ["a", "b"]) {
          source({ key, sql: `select '${key}' as v from range(50000)` });
          destination({ key: `out/${key}`, from: key, file: `${"x".repeat(200)}${key}.csv` });
        }"#,
    );
    project.json("run", 0);
    for key in ["a", "b"] {
        let delivered = fs::read_to_string(project.path(&format!("{}{key}.csv", "x".repeat(200)))).unwrap();
        assert!(delivered == format!("v\n{}", format!("{key}\n").repeat(50_000)));
    }
}
