//! The checks that need no code, and the evidence that they give.

use serde_json::{Value, json};

use crate::harness::*;

fn guarded() -> Project {
    Project::new(
        r#"source({ key: "known", sql: "select 1 as id, 'x' as part union all select 2, 'y'" });
        source({ key: "a", run: feed("a"), schema: { id: "integer|null", part: "string", v: "integer|null" }, checks: {
          unique: [{ columns: ["id", "v"] }, { columns: "v", severity: "warn" }],
          rules: {
            positive: { expect: "v > 0 -- a comment" },
            mostly_small: { expect: "v < 100", tolerance: 0.5 },
            not_seven: { sql: (ctx) => `select id, v from ${ctx.output} where v = 7 and id in (select id from ${ctx.input("known")})` },
          },
          references: { id: { asset: "known", column: "id" }, pair: { asset: "known", columns: { id: "id", part: "part" } } },
        } });"#,
    )
}

fn write(project: &Project, rows: &[(Value, &str, Value)]) -> String {
    project.feed("a", rows.iter().map(|(id, part, v)| json!({ "id": id, "part": part, "v": v })).collect());
    let results = results(attempt(&project.cli("run --json").json(), "a"));
    itertools::join(results.split(' ').filter(|result| !result.ends_with(":pass")), " ")
}

#[test]
fn each_check_finds_its_own_fault_and_null_passes() {
    let project = guarded();
    let null = || Value::Null;
    assert_eq!(write(&project, &[(null(), "z", null()), (null(), "z", null()), (json!(1), "x", json!(100))]), "");
    assert_eq!(
        write(&project, &[(json!(1), "x", json!(1)), (json!(1), "x", json!(1))]),
        "unique.id,v:fail unique.v:fail"
    );
    assert_eq!(
        write(&project, &[(json!(1), "x", json!(0)), (json!(2), "y", json!(7))]),
        "positive:fail not_seven:fail"
    );
    assert_eq!(write(&project, &[(json!(1), "y", json!(100))]), "mostly_small:fail references.pair:fail");
    assert_eq!(write(&project, &[(json!(3), "x", json!(1))]), "references.id:fail references.pair:fail");
    assert_eq!(
        write(&project, &[(json!(1), "x", json!("n/a"))]),
        "schema_contract:fail positive:not_run mostly_small:not_run not_seven:not_run"
    );
    assert_eq!(project.json("runs", 0)[0]["attempts"][1]["status"], "failed_by_check");
}

#[test]
fn each_finding_has_its_count_its_rows_and_a_query_that_selects_them_all() {
    let project = guarded();
    write(
        &project,
        &[
            (json!(1), "x", json!(7)),
            (json!(2), "y", json!(7)),
            (json!(9), "y", json!(-1)),
            (json!(1), "x", json!(1.5)),
        ],
    );
    let findings = &project.json("quarantine a --limit 1", 0)["findings"];
    assert_eq!(
        pairs(findings, "check", "count"),
        "schema_contract:1 unique.v:2 positive:1 not_seven:2 references.id:1 references.pair:1"
    );
    assert_eq!(
        pairs(findings, "column", "places"),
        r#"v:["row 4"] v:["row 1"] v:["row 3"] null:["row 1"] id:["row 3"] null:["row 3"]"#
    );
    assert_eq!(findings[0]["rows"], json!([{ "id": 1, "part": "x", "v": 1.5 }]));
    for finding in findings.as_array().unwrap() {
        assert_eq!(
            project.query(finding["query"].as_str().unwrap()).as_array().unwrap().len(),
            finding["count"],
            "{finding}"
        );
    }
}

#[test]
fn volume_looks_at_latest_and_freshness_at_the_clock() {
    let project = Project::new(
        r#"source({ key: "a", run: feed("a"), schema: { at: "timestamp" }, checks: { volume: { maxGrowth: 1 }, freshness: { column: "at", maxAge: "24h" } } });"#,
    );
    let rows =
        |count, hours| Value::from(vec![json!({ "at": chrono::Utc::now() - chrono::TimeDelta::hours(hours) }); count]);
    for (rows, code, verdicts) in
        [(rows(2, 23), 0, "volume:pass freshness:pass"), (rows(5, 25), 1, "volume:fail freshness:fail")]
    {
        project.feed("a", rows);
        assert_eq!(results(&project.json("run", code)["attempts"][0]), format!("schema_contract:pass {verdicts}"));
    }
}

#[test]
fn a_rule_that_is_wrong_by_itself_fails_the_attempt() {
    let project = Project::new(
        r#"source({ key: "a", sql: "select 1 as total", checks: { rules: { typo: { expect: "totl > 0" } } } });"#,
    );
    project.cli("run").exits(1).says("\"typo\" could not finish").says("did you mean \"total\"?");
    assert_eq!(project.asset("a")["materializations"], json!([]));
}

#[test]
fn the_query_that_is_shown_selects_the_rows_that_were_counted() {
    let project = Project::new(
        r#"source({ key: "known", sql: 'select 1 as "Key.Id"' });
        source({ key: "a", run: feed("a"), schema: { mixed: "integer", empty: "integer", wrong: "string" }, checks: {
          unique: { columns: ["Odd.Name", "k"] }, references: { "Odd.Name": { asset: "known", column: "Key.Id" } },
          rules: { small: { expect: "k < 2 -- comment" }, listed: { expect: 'k in (select "Key.Id" from known)' },
                   own: { sql: (ctx) => `select k from ${ctx.output} where k > 2` } } } });"#,
    );
    let row =
        |name, k, mixed| json!({ "Odd.Name": name, "k": k, "mixed": mixed, "empty": (k > 1).then_some(k), "wrong": 1 });
    project.feed(
        "a",
        json!([
            row(Some(1), 1, json!(1)),
            row(Some(1), 1, json!("x")),
            row(Some(2), 2, json!(1)),
            row(None, 3, json!(1)),
            row(None, 3, json!(1))
        ]),
    );
    project.json("run", 1);
    let findings = &project.json("quarantine a", 0)["findings"];
    let counts =
        "schema_contract:1 schema_contract:2 schema_contract:5 unique:2 small:3 listed:3 own:2 references.Odd.Name:1";
    assert_eq!(pairs(findings, "check", "count"), counts);
    for finding in findings.as_array().unwrap() {
        let lengths = [&project.query(finding["query"].as_str().unwrap()), &finding["places"]]
            .map(|list| list.as_array().unwrap().len());
        assert_eq!(json!(lengths), json!([finding["count"], finding["count"]]), "{finding}");
    }
}
