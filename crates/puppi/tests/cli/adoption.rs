//! A destination changes only what puppi put there, and knows when that has gone.

use std::fs;

use serde_json::json;

use crate::destinations::to_table;
use crate::faults::{DELIVERING, faults};
use crate::harness::*;
use crate::incremental::append;
use crate::postgres::project_on;
use crate::servers::*;

const SOURCE: &str = r#"source({ key: "a", run: feed("a") });"#;
const MERGE: &str = r#"write: "merge", primaryKey: "id""#;

fn ids(ids: &[i32]) -> serde_json::Value {
    ids.iter().map(|id| json!({ "id": id })).collect()
}

#[test]
fn a_file_with_other_content_is_refused_until_it_is_adopted() {
    let key = format!("{}/out.csv", unique_name());
    for path in ["out.csv".to_owned(), in_bucket(&key)] {
        let project = Project::new(&format!(r#"{SOURCE} destination({{ key: "out", from: "a", file: "{path}" }});"#));
        let is_local = path == "out.csv";
        let put = |text: &str| if is_local { project.put(&path, text) } else { put_object(&key, text) };
        let read = || if is_local { fs::read_to_string(project.path(&path)).unwrap() } else { s3(&key, &[]) };
        project.feed("a", ids(&[1]));
        for (theirs, words) in [("mine", "did not deliver"), ("edited", "was changed after")] {
            put(theirs);
            project.cli("run").exits(1).says(words).says("puppi run out --adopt");
            project.json("run --force --full-refresh", 1);
            project.cli("run a+ --adopt").exits(2).says("no destination is named");
            assert_eq!(read(), theirs);
            project.json("run out --adopt", 0);
            assert_eq!((read().as_str(), statuses(&project.json("run out", 0)).as_str()), ("id\n1\n", "out:skipped"));
        }
        // Another project loses nothing by delivering the very same bytes.
        fs::remove_dir_all(project.path(".puppi")).unwrap();
        project.json("run", 0);
        append(&project, ids(&[2]), 0);
        assert_eq!(read(), "id\n2\n");
    }
}

#[test]
fn a_file_is_one_place_however_it_is_spelt() {
    let project = Project::new("");
    project.put("data/in.csv", "id\n1\n");
    std::os::unix::fs::symlink("data", project.path("link")).unwrap();
    let from =
        r#"source({ key: "a", file: "data/*.csv" }); destination({ key: "one", from: "a", file: "out/x.csv" });"#;
    for (path, words) in [
        ("`${process.cwd()}/data/in.csv`", "its own source"),
        ("'link/new.csv'", "its own source"),
        ("'src/../data/in.csv'", "its own source"),
        ("'link/../out/x.csv'", "as \"two\" does"),
    ] {
        project.code(&format!(r#"{from} destination({{ key: "two", from: "a", file: {path} }});"#));
        project.cli("deploy").exits(2).says(words);
    }
}

#[test]
fn a_table_with_other_rows_is_refused_until_it_is_adopted() {
    for (write, adopted) in [("", "1"), (r#"write: "append""#, "1 100"), (MERGE, "1 100")] {
        let database = Database::new();
        database.sql("create table t (id bigint); insert into t values (100)");
        let project = project_on(&database, &format!("{SOURCE}{}", to_table("t", write)));
        assert_has(&attempt(&append(&project, ids(&[1]), 1), "out")["error"], "puppi run out --adopt");
        project.json("run --full-refresh", 1);
        assert_eq!(database.sql("select id from t"), "100");
        project.json("run out --adopt", 0);
        assert_eq!(database.sql("select id from t order by id"), adopted);
        append(&project, ids(&[2]), 0);

        database.sql("drop table t; create table t (id bigint); insert into t values (200)");
        project.json("run", 1);
        assert_eq!(database.sql("select id from t"), "200", "{write}");
    }
}

#[test]
fn replace_spares_rows_that_others_add_and_rows_of_other_tables() {
    let database = Database::new();
    database.sql(
        "create table t (id bigint primary key); create table child (parent bigint references t on delete cascade)",
    );
    let project = project_on(&database, &format!("{SOURCE}{}", to_table("t", "")));
    append(&project, ids(&[1, 2]), 0);
    append(&project, ids(&[1]), 0);
    database.sql("insert into t values (100)");
    project.cli("run").exits(1).says("holds 1 row that puppi did not deliver");
    database.sql("insert into child values (1)");
    project.cli("run out --adopt").exits(1).says("rows of child, whose foreign key follows them");
    assert_eq!(database.sql("select id from t union all select parent from child order by 1"), "1 1 100");
}

#[test]
fn replace_tells_rows_that_others_changed_from_rows_that_they_only_removed() {
    let database = Database::new();
    database.sql("create table t (id bigint primary key); create table child (parent bigint references t)");
    let project = project_on(&database, &format!("{SOURCE}{}", to_table("t", "")));
    append(&project, ids(&[1, 2]), 0);
    database.sql("delete from t where id = 1");
    project.json("run", 0);
    database.sql("update t set id = 100 where id = 1");
    project.cli("run").exits(1).says("holds 1 row that puppi did not deliver");
    assert_eq!(database.sql("select id from t order by id"), "2 100");
}

#[test]
fn a_full_refresh_takes_out_only_the_rows_that_puppi_delivered() {
    let database = Database::new();
    let log = to_table("log", r#"write: "append""#).replace("\"out\"", "\"log\"");
    let project = project_on(&database, &format!("{SOURCE}{}{log}", to_table("t", MERGE)));
    let table = |name: &str| database.sql(&format!("select id from {name} order by id"));
    [[1, 2], [1, 3], [1, 4]].iter().for_each(|batch| drop(append(&project, ids(batch), 0)));
    database.sql("alter table t add note text; update t set note = 'mine' where id = 1; insert into t values (100)");
    project.cli("run --full-refresh").exits(1).says("log has 4 more rows than a");
    assert_eq!((table("t"), database.sql("select note from t where id = 1")), ("1 4 100".into(), "mine".into()));

    project.json("run log --full-refresh", 0);
    assert_eq!(table("log"), "1 4");
    database.sql("insert into log values (100); delete from log where id = 1");
    project.cli("run log --full-refresh").exits(1).says("others have changed the rows of log");
    database.sql("delete from log where id < 100");
    project.json("run log --full-refresh --adopt", 0);
    assert_eq!(table("log"), "1 4 100");
}

#[test]
fn a_full_refresh_is_blocked_by_keys_that_only_removed_writes_could_explain() {
    let database = Database::new();
    let source = SOURCE.replace("run:", "retention: { keep: 1 }, run:");
    let project = project_on(&database, &format!("{source}{}", to_table("t", MERGE)));
    [[1, 2], [1, 3], [1, 5], [1, 4]].iter().for_each(|batch| drop(append(&project, ids(batch), 0)));
    project.json("gc", 0);
    project.cli("run out --full-refresh").exits(1).says("t has 2 rows that a lacks");
    database.sql("delete from t where id = 2");
    project.json("run out --full-refresh --adopt", 0);
    assert_eq!(database.sql("select id from t order by id"), "1 3 4");
    project.json("run out --full-refresh", 0);
}

#[test]
fn two_spellings_of_a_table_are_one_place() {
    let database = Database::new();
    let other = to_table("public.t", "").replace("\"out\"", "\"other\"").replace("\"DB\"", "\"SAME\"");
    let project = project_on(&database, &format!("{SOURCE}{}{other}", to_table("t", "")));
    project.set("SAME", &database.url.replace("127.0.0.1", "localhost"));
    project.feed("a", ids(&[1]));
    project.cli("run").exits(1).says("1 delivered").says("delivers too");
    project.json("run out other --adopt", 1);
}

#[test]
fn a_delivery_is_made_again_when_its_table_has_gone_or_its_url_has_changed() {
    for write in ["", r#"write: "append""#, MERGE] {
        let (first, second) = (Database::new(), Database::new());
        let project = project_on(&first, &format!("{SOURCE}{}", to_table("t", write)));
        append(&project, ids(&[1]), 0);
        assert_eq!(statuses(&project.json("run out", 0)), "out:skipped");
        for change in ["drop table t", "drop table t; create table t (id bigint)"] {
            first.sql(change);
            project.json("run out", 0);
            assert_eq!(first.sql("select id from t"), "1", "{write} after {change}");
        }
        project.set("DB", &second.url);
        assert_eq!(project.asset("out")["staleness"], "stale");
        project.json("run out", 0);
        assert_eq!(second.sql("select id from t"), "1");
    }
}

#[test]
fn a_first_delivery_that_is_killed_leaves_nothing_to_adopt() {
    for fault in faults(DELIVERING) {
        let database = Database::new();
        let file = r#"destination({ key: "file", from: "a", file: "out.csv" });"#;
        let project = project_on(&database, &format!("{SOURCE}{file}{}", to_table("t", "")));
        project.feed("a", ids(&[1, 2]));
        for key in ["+out", "+file"] {
            fault.fail(&mut project.command(&format!("run {key}")));
        }
        append(&project, ids(&[3]), 0);
        assert_eq!(database.sql("select id from t"), "3");
    }
}
