//! How far a waiver reaches, and what is left when offending rows are dropped.

use serde_json::{Value, json};

use crate::harness::*;
use crate::incremental::{append, column, source};

fn typed(kind: &str) -> String {
    source(&format!(r#"schema: {{ v: "{kind}" }},"#))
}

#[test]
fn a_waiver_does_not_cover_rows_that_came_under_a_looser_contract() {
    let project = Project::new(&typed("integer"));
    append(&project, json!([{ "at": 1, "v": null }]), 1);
    project.json("release a --reason known", 0);
    project.deploy(&typed("integer|null"));
    append(&project, json!([{ "at": 2, "v": null }]), 0);
    assert_eq!(project.deploy(&typed("integer"))["quarantined"], json!(["a"]));
}

#[test]
fn freshness_goes_by_the_batch_once_a_bad_moment_is_waived() {
    let checks = r#"schema: { t: "timestamp" }, checks: { freshness: { column: "t", maxAge: "1h" } },"#;
    let (project, now) = (Project::new(&source(checks)), chrono::Utc::now().to_rfc3339());
    append(&project, json!([{ "at": 1, "t": now }, { "at": 2, "t": "soon" }]), 1);
    project.json("release a --reason known", 0);
    append(&project, json!([]), 0);
    assert_eq!(attempt(&append(&project, json!([{ "at": 3, "t": now }]), 0), "a")["checks"][1]["result"], "pass");
    append(&project, json!([]), 0);
    let old = append(&project, json!([{ "at": 4, "t": "2020-01-01T00:00:00Z" }]), 1);
    assert_eq!(attempt(&old, "a")["checks"][1]["result"], "fail");
}

fn with_held_batch(batch: Value) -> Project {
    let project = Project::new(&source(r#"primaryKey: ["id"], schema: { v: "integer" },"#));
    append(&project, json!([{ "id": 1, "at": 1, "v": 1 }, { "id": 2, "at": 2, "v": 2 }]), 0);
    append(&project, batch, 1);
    project
}

#[test]
fn the_base_stays_when_the_asset_has_stopped_being_incremental() {
    let project = with_held_batch(
        json!([{ "id": 3, "at": 3, "v": 0 }, { "id": 3, "at": 4, "v": 3 }, { "id": 4, "at": 5, "v": null }]),
    );
    project.deploy(r#"source({ key: "a", schema: { v: "integer" }, run: feed("a") });"#);
    assert_eq!(project.json("release a --drop-offending", 0)["dropped"], 1);
    assert_eq!(column(&project, "a", "v"), json!([1, 2, 3]));
}

#[test]
fn a_wholly_bad_batch_can_be_dropped_and_one_with_no_key_cannot_be_kept() {
    let project = with_held_batch(json!([{ "id": 3, "at": 3, "v": null }]));
    assert_eq!(project.json("release a --drop-offending", 0)["dropped"], 1);
    assert_eq!(column(&project, "a", "v"), json!([1, 2]));
    append(&project, json!([{ "at": 4, "v": 4 }, { "at": 5, "v": null }]), 1);
    project.cli("release a --drop-offending").exits(1).says("`primaryKey` names the column \"id\"");
}

#[test]
fn with_no_offender_left_the_write_is_judged_afresh() {
    let project = Project::new(
        r#"source({ key: "to", run: feed("to") });
        source({ key: "a", run: feed("a"), checks: { unique: { columns: "id" }, references: { id: { asset: "to", column: "id" } } } });"#,
    );
    project.feed("to", json!([{ "id": 1 }]));
    append(&project, json!([{ "id": 1 }, { "id": 1 }]), 1);
    assert!(!project.cli("release a --drop-offending").exits(1).text().contains("or --drop-offending"));
    append(&project, json!([{ "id": 1 }, { "id": 2 }]), 1);
    project.feed("to", json!([{ "id": 1 }, { "id": 2 }]));
    project.json("run to", 0);
    assert_eq!(project.json("release a --drop-offending", 0)["rows"], 2);
}

#[test]
fn rows_dropped_from_a_quarantined_latest_do_not_linger_downstream() {
    let code = |kind| {
        format!(
            r#"source({{ key: "a", schema: {{ v: "{kind}" }}, run: feed("a") }});
            model({{ key: "b", mode: "incremental", cursor: "at", sql: "select * from a where $cursorFrom is null or at > $cursorFrom" }});"#
        )
    };
    let project = Project::new(&code("integer|null"));
    append(&project, json!([{ "at": 1, "v": null }, { "at": 2, "v": 2 }]), 0);
    project.deploy(&code("integer"));
    project.json("release a --drop-offending", 0);
    project.json("run b", 0);
    assert_eq!(column(&project, "b", "v"), json!([2]));
}
