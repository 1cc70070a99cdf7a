//! Deliveries to tables that others have shaped.

use serde_json::json;

use crate::destinations::to_table;
use crate::harness::*;
use crate::postgres::project_on;
use crate::servers::*;

/// The file `a.csv`, delivered to the table `t`.
fn delivering(tables: &str, schema: &str, options: &str) -> (Database, Project) {
    let database = Database::new();
    database.sql(tables);
    let code = format!(r#"source({{ key: "a", file: "a.csv", schema: {{ {schema} }} }});{}"#, to_table("t", options));
    let project = project_on(&database, &code);
    (database, project)
}

impl Project {
    fn deliver(&self, csv: &str) -> Output {
        self.put("a.csv", csv);
        self.cli("run")
    }
}

#[test]
fn a_key_is_matched_as_the_table_rounds_it_and_two_keys_never_become_one() {
    let (database, project) = delivering(
        "create table t (at timestamptz(3), n numeric(5, 1), v int)",
        r#"n: "decimal""#,
        r#"write: "merge", primaryKey: ["at", "n"]"#,
    );
    for v in 1..3 {
        project.deliver(&format!("at,n,v\n2025-01-01T00:00:00.123456Z,1.26,{v}\n")).exits(0);
    }
    project
        .deliver("at,n,v\n2025-01-01T00:00:00.1231Z,1,3\n2025-01-01T00:00:00.1232Z,1,4\n")
        .exits(1)
        .says("several keys would become");
    assert_eq!(database.sql("table t"), "2025-01-01 00:00:00.123+00|1.3|2");
}

#[test]
fn a_value_is_converted_only_if_nothing_is_cut() {
    let (database, project) =
        delivering("create table t (n bigint, day date, puppi_place int, place int)", r#"n: "decimal""#, "");
    project.deliver("n,day,puppi_place,place\n12.00,2025-03-05T00:00:00Z,1,2\n").exits(0);
    project.deliver("n,day\n12.50,2025-03-05\n").exits(1).says("12.50 would be cut to fit the bigint column \"n\"");
    project.deliver("n,day\n1,2025-03-05T09:30:00Z\n").exits(1).says("2025-03-05T09:30:00Z would be cut");
    assert_eq!(database.sql("table t"), "12|2025-03-05|1|2");
}

#[test]
fn nanoseconds_are_lost_only_to_a_column_that_rounds() {
    let (database, project) = delivering("create table t (at timestamptz, words text, short timestamptz(3))", "", "");
    project.deliver("at\n2025-03-05T09:30:00.000000001Z\n").exits(1).says("\"at\" is finer than a microsecond");
    project.deliver("words\n2025-03-05T09:30:00.000000001Z\n").exits(0);
    assert_eq!(database.sql("select words from t"), "2025-03-05T09:30:00.000000001Z");
    project.deliver("short\n2025-03-05T09:30:00.001500001Z\n").exits(0);
    assert_eq!(database.sql("select max(extract(microseconds from short)) from t"), "2000");
}

#[test]
fn what_postgresql_would_cut_in_silence_fails_and_nested_values_arrive() {
    let database = Database::new();
    database.sql(&format!(
        "create type pair as (a int, b text); alter database {} set datestyle = 'SQL, DMY'; alter database {0} set timezone = 'Asia/Kolkata';
         create table t (days date[], span interval day, word name, pair pair, docs jsonb[], during tstzrange)",
        database.sql("select current_database()")
    ));
    let project = project_on(&database, "");
    let deliver = |columns: &str| {
        let source =
            format!(r#"source({{ key: "a", postgres: {{ url: env("DB"), query: `select {columns}; -- all` }} }});"#);
        project.deploy(&(source + &to_table("t", "")));
        project.cli("run")
    };
    for cut in ["array[timestamp '2024-02-01 10:00'] as days", "interval '30 hours' as span", "repeat('x', 70) as word"]
    {
        deliver(cut).exits(1).says("would be cut");
    }
    let [pair, docs, during] =
        ["(1, 'x')::pair", "array['[1]', '[2]']::jsonb[]", "tstzrange('2024-02-01 00:00Z', null)"];
    deliver(&format!("{pair} as pair, {docs} as docs, {during} as during, array[date '2024-02-01'] as days")).exits(0);
    assert_eq!(
        database
            .sql(&format!("select pair = {pair}, docs = {docs}, during = {during}, days = '{{2024-02-01}}' from t")),
        "t|t|t|t"
    );
}

#[test]
fn a_view_and_row_level_security_take_rows_and_sequences_move_past_them() {
    for options in ["", r#"write: "merge", primaryKey: "id""#, r#"write: "append""#] {
        for shape in ["create view t as table base", "alter table base rename to t"] {
            let role = unique_name();
            let (database, project) = delivering(
                &format!(
                    "create role {role} login password '{PASSWORD}'; grant all on schema public to {role}; set role {role};
                     create table base (id int generated always as identity, other serial, v text);
                     alter table base enable row level security, force row level security;
                     create policy own on base using (v <> 'theirs'); {shape}"
                ),
                "",
                options,
            );
            project.set("DB", &database.url.replace("puppi:", &format!("{role}:")));
            project.deliver("id,other,v\n7,20,a\n").exits(0);
            project.deliver("id,other,v\n8,21,theirs\n").exits(1).says("row-level security");
            assert_eq!(
                database.sql("insert into t (v) values ('next'); select * from t order by 1"),
                "7|20|a 8|21|next"
            );
        }
    }
}

#[test]
fn no_delete_is_passed_on_through_a_view() {
    let tables = "create table base (id int primary key); create view t as table base; create table child (id int references base on delete cascade)";
    let (database, project) = delivering(tables, "", "");
    project.deliver("id\n1\n").exits(0);
    database.sql("insert into child values (1)");
    project.deliver("id\n2\n").exits(1).says("rows of child");
    assert_eq!(database.sql("table child"), "1");
}

#[test]
fn a_long_name_is_kept_as_postgresql_keeps_it_and_a_new_column_is_added_if_asked() {
    let long = "é".repeat(40);
    let (database, project) = delivering("select", "", &format!(r#"write: "merge", primaryKey: "{long}""#));
    project.deliver(&format!("{long}\n1\n")).exits(0);
    project.deliver(&format!("{long},extra\n2,x\n")).exits(1).says("set onNewColumn: \"add\"");
    project.deploy(&format!(
        r#"source({{ key: "a", file: "a.csv" }});{}"#,
        to_table("t", &format!(r#"write: "merge", primaryKey: "{long}", onNewColumn: "add""#))
    ));
    project.json("run", 0);
    assert_eq!(
        (database.sql("select * from t order by 1"), project.rows("a")[0]["extra"].clone()),
        ("1| 2|x".into(), json!("x"))
    );
    project.deliver(&format!("{long},{long}2\n1,2\n")).exits(1).says("keeps 63 bytes");
}
