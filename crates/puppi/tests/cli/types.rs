//! SQL types that the contract does not tell apart reach the next model as they left the last one.

use serde_json::json;

use crate::harness::*;
use crate::servers::variable;

const COLUMNS: [(&str, &str); 8] = [
    ("local", "timestamp '2026-03-01 10:00:00.000000001'"),
    ("zoned", "arrow_cast('2026-03-01T10:00:00Z', 'Timestamp(Microsecond, Some(\"UTC\"))')"),
    ("price", "cast(19.99 as decimal(12, 2))"),
    ("wide", "cast(1 as decimal(30, 10))"),
    ("tags", "['a', null, 'b']"),
    ("point", "{'x': 1, 'a b': {'y': [0.5]}}"),
    ("points", "[{'day': date '2026-03-01'}]"),
    ("none", "case when false then [1] end"),
];

pub fn project() -> Project {
    let select = itertools::join(COLUMNS.map(|(name, value)| format!("{value} as {name}")), ", ");
    Project::new(&format!(
        r#"source({{ key: "a", sql: {:?}, schema: {{ local: "timestamp", price: "decimal", tags: "json", point: "json" }} }});
        model({{ key: "b", sql: "select * from a" }});
        model({{ key: "flat", sql: "select local, price from a" }});
        model({{ key: "js", run: async (ctx) => ctx.emit((await ctx.query("select * from b")).rows), deps: ["b"] }});"#,
        format!("select {select}")
    ))
}

pub fn assert_types_are_kept(project: &Project) {
    project.json("run", 0);
    for (name, value) in COLUMNS {
        let table = if ["local", "price"].contains(&name) { "flat" } else { "b" };
        let compare = format!(
            "select arrow_typeof({name}) as kept, arrow_typeof({value}) as made, {name} is not distinct from {value} as same from {table}"
        );
        let found = &project.query(&compare)[0];
        assert_eq!((&found["kept"], &found["same"]), (&found["made"], &json!(true)), "{name}");
    }
}

#[test]
fn the_next_model_gets_each_type_and_all_other_readers_get_the_contracts() {
    let project = project();
    assert_types_are_kept(&project);
    let nested = "select unnest(tags) as tag, point['x'] as x, point ->> 'x', json_get_str(tags, 0), as_json(tags) as text from b";
    assert_eq!(
        project.query(nested)[2],
        json!({ "tag": "b", "x": 1, "point ->> 'x'": "1", "json_get_str(tags, 0)": "a", "text": ["a", null, "b"] })
    );
    let joined = "select a.tags, as_json(a.tags) from a join b on as_json(a.tags) = as_json(b.tags)";
    assert_eq!(project.query(joined)[0]["as_json(a.tags)"], json!(["a", null, "b"]));
    let as_text = r#"select concat(tags, '') a, cast(tags as text) b, tags like '["a"%' c, tags <> '[]' d, length(tags) e from b"#;
    assert_eq!(
        project.query(as_text),
        json!([{ "a": "{a,NULL,b}", "b": "{a,NULL,b}", "c": true, "d": true, "e": 14 }])
    );
    let narrow = "select ceil(d) up, floor(-d) down, lag(d, 1, 5000) over () before from (select cast('999.99' as decimal(5, 2)) d)";
    assert_eq!(project.query(narrow), json!([{ "up": "1000", "down": "-1000", "before": "5000.00" }]));
    let types =
        "local:timestamp zoned:timestamp price:decimal wide:decimal tags:json point:json points:json none:json|null";
    assert_eq!(pairs(&project.asset("b")["materializations"][0]["columns"], "name", "type"), types);
    let expected =
        json!([{ "price": "19.99", "point": { "x": 1, "a b": { "y": [0.5] } }, "points": [{ "day": "2026-03-01" }] }]);
    ["b", "js"]
        .iter()
        .for_each(|key| assert_eq!(project.query(&format!("select price, point, points from {key}")), expected));

    let describe = "import duckdb, sys; print([row[1] for row in duckdb.sql(f\"describe select price, tags from '{sys.argv[1]}'\").fetchall()])";
    let file = project.json("files b", 0)["files"][0].as_str().unwrap().to_owned();
    Output::of(project.program(variable("PUPPI_TEST_PYTHON")).args(["-c", describe, &file]))
        .says("['DECIMAL(12,2)', 'VARCHAR[]']");
}

#[test]
fn batches_keep_a_type_that_they_share_and_otherwise_lose_no_value() {
    let code = |price: &str, tags: &str, id: u32| {
        format!(
            r#"source({{ key: "a", mode: "incremental", cursor: "id", primaryKey: "id", checks: {{ rules: {{ cheap: {{ expect: "price < 500" }} }} }},
              sql: "select value as id, cast(value * 111 as {price}) as price, {tags} as tags from range({id}, {id} + 2)" }});"#
        )
    };
    let project = Project::new(&code("decimal(5, 2)", "[1]", 1));
    let types = || project.query("select distinct arrow_typeof(price) as price, arrow_typeof(tags) as tags from a");
    project.json("run", 0);
    project.deploy(&code("decimal(5, 2)", "[2]", 2));
    project.json("run", 0);
    assert_eq!(types(), json!([{ "price": "Decimal128(5, 2)", "tags": "List(Int64)" }]));
    project.deploy(&code("decimal(9, 3)", "['x']", 4));
    project.json("run", 1);
    assert_eq!(project.json("diff a --key id", 0)["by_key"]["unchanged"], 3);
    project.json("release a --drop-offending", 0);
    assert_eq!(types(), json!([{ "price": "Decimal128(38, 3)", "tags": "Utf8View" }]));
    assert_eq!(pairs(&project.rows("a"), "price", "tags"), r#"111.000:[1] 222.000:[2] 333.000:[2] 444.000:["x"]"#);
}

#[test]
fn the_planner_is_told_each_columns_range_nulls_and_distinct_values() {
    let project = Project::new(r#"source({ key: "a", sql: "select nullif(value % 7, 0) + 10 as v from range(70)" });"#);
    project.json("run", 0);
    for (condition, rows) in [("v = 12", 12), ("v is null", 10), ("v >= 14", 35)] {
        assert_has(
            &project.query(&format!("explain select v from a where {condition}"))[0]["plan"],
            &format!("expected {rows})"),
        );
    }
}
