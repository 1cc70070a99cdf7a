//! Contracts that change while the rows are kept: new names, new types, and columns that nobody declared.

use serde_json::json;

use crate::feeds::{deliver, feed, table};
use crate::harness::*;

#[test]
fn a_rename_takes_the_proposed_schema_a_deploy_and_a_run() {
    let project = Project::new(&feed("", r#"schema: { id: "integer", "Country/Region": "string" },"#));
    project.put("in/1.csv", "id,Country/Region\n1,Peru\n");
    project.put("in/2.csv", "id,Country_Region,Active\n2,Chad,7\n");
    project.put("in/3.csv", "id,Country_Region\n3,Laos\n");
    project.json("run", 1);
    assert_has(&project.json("quarantine a", 0)["steps"][0]["action"]["type"], "show_schema");
    std::fs::remove_dir_all(project.path("in")).unwrap();

    project.code(&feed("", &project.cli("schema a").exits(0).stdout));
    project.json("deploy --dry-run", 0);
    project.json("deploy", 0);
    project.put("in/4.csv", "id,country/region\n4,Mali\n");
    project.json("run", 0);
    let row = |id, country, active: Option<i32>| json!({ "id": id, "Country_Region": country, "Active": active });
    assert_eq!(
        project.rows("a"),
        json!([row(1, "Peru", None), row(2, "Chad", Some(7)), row(3, "Laos", None), row(4, "Mali", None)])
    );
    project.put("in/5.csv", "id,Country/Region\n5,\n");
    project.cli("run").exits(1).says("Country_Region: declared string, observed string|null");
}

#[test]
fn rows_of_either_spelling_are_one_column_to_sql_code_and_keys_even_in_one_file() {
    let readers = r#"model({ key: "sql", sql: "select id, v from a where v > 1" });
      model({ key: "js", run: async (ctx) => ctx.emit(await ctx.input("a").rows()) });"#;
    let source = |options: &str| {
        format!(r#"source({{ key: "a", mode: "incremental", cursor: "id", run: feed("a"), {options} }});"#)
    };
    let project = Project::new(&source(""));
    for id in 1..=10 {
        project.feed("a", if id % 2 == 0 { json!([{ "id": id, "v": id }]) } else { json!([{ "id": id, "old": id }]) });
        project.json("run", 0);
    }
    let schema = r#"primaryKey: "v", schema: { columns: [{ name: "v", type: "integer", renamedFrom: ["old"] }] }"#;
    assert_eq!(project.deploy(&format!("{}{readers}", source(schema)))["quarantined"], json!([]));
    project.feed("a", json!([{ "id": 11, "old": 3 }]));
    project.json("run", 0);
    let rest = "2:2 4:4 5:5 6:6 7:7 8:8 9:9 10:10 11:3";
    assert_eq!((table(&project, "sql"), table(&project, "js")), (rest.into(), format!("1:1 {rest}")));
}

#[test]
fn a_changed_type_quarantines_latest_until_a_cast_and_the_files_can_still_be_corrected() {
    let typed = |kind: &str| feed(r#"onChange: "replace""#, &format!(r#"schema: {{ id: "integer", v: "{kind}" }}"#));
    let project = Project::new(&typed("string"));
    [("1", "1:n/a 2:2"), ("2", "3:3")].iter().for_each(|(name, rows)| deliver(&project, name, rows));
    project.json("run", 0);
    assert_eq!(project.deploy(&typed("integer"))["quarantined"], json!(["a"]));
    deliver(&project, "3", "4:4");
    assert_eq!(statuses(&project.json("run", 1)), "a:blocked");
    std::fs::remove_dir_all(project.path("in")).unwrap();
    project.cli("release a --cast").exits(1).says("--cast --drop-offending");
    assert_eq!(project.json("release a --cast --drop-offending", 0)["dropped"], 1);
    deliver(&project, "2", "3:30");
    project.json("run", 0);
    assert_eq!(project.rows("a"), json!([{ "id": 2, "v": 2 }, { "id": 4, "v": 4 }, { "id": 3, "v": 30 }]));

    project.deploy(&typed("string"));
    assert_has(&project.json("quarantine a", 0)["hint"], "--cast` converts");
    project.json("release a --cast", 0);
    assert_eq!(project.rows("a")[0], json!({ "id": 2, "v": "2" }));
}

#[test]
fn date_formats_and_nulls_are_lists_and_can_be_given_by_column() {
    let file = r#"dateFormat: { at: ["M/D/YY H:mm", "M/D/YYYY"], "*": ["DD/MM/YYYY", "MM/DD/YYYY"] }, nulls: { n: ["NA", "-"] }"#;
    let project =
        Project::new(&feed(file, r#"schema: { at: "timestamp", day: "date", n: "integer|null", code: "string" }"#));
    project.put("in/1.csv", "at,day,n,code\n1/2/20 9:05,13/01/2020,NA,NA\n1/2/2020,01/14/2020,1,-\n");
    project.put("in/2.csv", "at,day,n,code\n1/2/2020,01/02/2020,1,x\n");
    project.cli("run").exits(1).says("not date in 1 row (in/2.csv:2)");
    assert_eq!(
        project.rows("a"),
        json!([{ "at": "2020-01-02T09:05:00Z", "day": "2020-01-13", "n": null, "code": "NA" }, { "at": "2020-01-02T00:00:00Z", "day": "2020-01-14", "n": 1, "code": "-" }])
    );
}

#[test]
fn an_undeclared_column_widens_across_batches_as_it_does_in_one_read() {
    let project = Project::new(&format!(r#"{}source({{ key: "once", file: "in/*.csv" }});"#, feed("", "")));
    for (name, row) in [
        "94110,1,2025-03-05,9007199254740993,true",
        "02134,1.5,2025-03-05T10:00:00Z,0.5,maybe",
        "10001,2,2025-03-06,1,false",
    ]
    .iter()
    .enumerate()
    {
        project.put(&format!("in/{name}.csv"), format!("zip,n,at,big,flag\n{row}\n"));
        project.json("run", 0);
        assert_eq!(project.rows("a"), project.rows("once"), "after {row}");
    }
}

#[test]
fn the_first_place_that_is_named_is_the_first() {
    let project = Project::new(&feed("", r#"primaryKey: "id", schema: { id: "integer", v: "integer|null" }"#));
    for (name, rows) in [("1", "1: 2:2"), ("2", "2:3 3:")] {
        deliver(&project, name, rows);
        project.json("run", 0);
    }
    project.code(&feed("", r#"primaryKey: "id", schema: { id: "integer", v: "integer" }"#));
    assert!(!project.cli("deploy").exits(0).says("null in 2 rows").text().contains("first at in/2.csv"));
}

#[test]
fn mistaken_options_are_refused() {
    for (code, words) in [
        (
            feed(
                "",
                r#"schema: { columns: [{ name: "a", type: "date", renamedFrom: "b" }, { name: "b", type: "date" }] }"#,
            ),
            "two columns named \"b\"",
        ),
        (
            feed("", r#"primaryKey: "b", schema: { columns: [{ name: "a", type: "date", renamedFrom: "b" }] }"#),
            "did you mean \"a\"",
        ),
        (feed(r#"nulls: { V: "x" }"#, r#"schema: { v: "date" }"#), "did you mean \"v\""),
        (feed(r#"dateFormat: { v: ["YYYY"] }"#, ""), "does not give a day"),
        (feed(r#"onChange: "replce""#, ""), "did you mean \"replace\""),
        (r#"source({ key: "a", file: { path: "a.csv", onHold: "continue" } })"#.into(), "only an incremental asset"),
    ] {
        Project::new(&code).cli("deploy").exits(2).says(words);
    }
}

#[test]
fn a_row_with_both_spellings_does_not_make_up_for_one_with_neither() {
    let schema = r#"schema: { columns: [{ name: "v", type: "integer", renamedFrom: ["old"] }] }"#;
    let project =
        Project::new(&format!(r#"{}source({{ key: "once", file: "in/*.csv", {schema} }});"#, feed("", schema)));
    project.put("in/1.csv", "id,old,v\n1,5,5\n2,6,\n3,,7\n");
    project.json("run", 0);
    project.put("in/2.csv", "id,v\n4,\n");
    assert_eq!(statuses(&project.json("run", 1)), "a:failed_by_check once:failed_by_check");
    assert_eq!(table(&project, "a"), "1:5 2:6 3:7");
}

#[test]
fn advice_pairs_no_unrelated_columns_and_leaves_dates_their_type() {
    let project = Project::new(&feed("", r#"schema: { day: "date", price: "integer", n: "string" }"#));
    project.put("in/1.csv", "day,price,n\n2025-03-01,10,a\n");
    project.put("in/2.csv", "day,n,zipcode\n2025-03-02,b,90210\n");
    project.json("run", 1);
    assert!(!project.cli("schema a").exits(0).stdout.contains("renamedFrom"));
    project.put("in/2.csv", "day,cost,n\n2025-03-02,11,b\n");
    project.json("run", 1);
    project.cli("schema a").exits(0).says(r#"renamedFrom: ["price"]"#);
    project.put("in/2.csv", "day,price,n\n3/2/25,11,b\n");
    project.json("run", 1);
    assert_has(&project.json("quarantine a", 0)["steps"][0]["text"], "dateFormat");
}

#[test]
fn a_model_widens_with_its_input_and_a_cast_joins_no_two_keys() {
    let model = r#"model({ key: "b", mode: "incremental", cursor: "id", sql: "select * from a where $cursorFrom is null or id > $cursorFrom" });"#;
    let project = Project::new(&(feed("", r#"primaryKey: "v""#) + model));
    for (name, rows) in [("1", "1:1"), ("2", "2:01")] {
        deliver(&project, name, rows);
        project.json("run", 0);
    }
    assert_eq!(project.rows("b"), json!([{ "id": 1, "v": "1" }, { "id": 2, "v": "01" }]));
    project.deploy(&feed("", r#"primaryKey: "v", schema: { v: "integer" }"#));
    project.cli("release a --cast").exits(1).says("the same `primaryKey`");
}
