//! Stores that a release made open whole, and go on working. `fixtures/make-history` made them, and they are never made again.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::*;
use crate::servers::*;

struct Released {
    project: Project,
    warehouse: Database,
    saved: PathBuf,
}

impl Released {
    /// The project, its files and its warehouse, with no store yet.
    fn unpack(kind: &str) -> Self {
        let fixture = repository().join("crates/puppi/tests/fixtures/history-1");
        let (project, saved, warehouse) =
            (Project::copy_of(&fixture.join("project")), fixture.join(kind), Database::new());
        Output::of(project.program("cp").arg("-R").args([saved.join("in"), saved.join("out")]).arg(".")).exits(0);
        warehouse.sql(&fs::read_to_string(saved.join("warehouse.sql")).unwrap());
        project.set("WAREHOUSE", &warehouse.url);
        Self { project, warehouse, saved }
    }

    fn on_sqlite() -> Self {
        let released = Self::unpack("sqlite");
        released.project.configure("");
        Output::of(released.project.program("cp").arg("-R").arg(released.saved.join("store")).arg(".puppi")).exits(0);
        released
    }

    fn on_postgres() -> Self {
        let (released, catalog, prefix) = (Self::unpack("postgres"), Database::new(), unique_name());
        let Self { project, saved, .. } = &released;
        catalog.sql(&fs::read_to_string(saved.join("catalog.sql")).unwrap());
        catalog.sql(&format!("update puppi.settings set value = '{}' where name = 'storage'", in_bucket(&prefix)));
        let objects = saved.join("objects");
        for key in
            Output::of(project.program("find").arg(&objects).args(["-type", "f", "-printf", "%P\n"])).stdout.lines()
        {
            s3(&format!("{prefix}/{key}"), &["--upload-file", objects.join(key).to_str().unwrap()]);
        }
        project.set("CATALOG", &catalog.url);
        project.set("STORAGE", &in_bucket(&prefix));
        project.configure(r#" catalog: env("CATALOG"), storage: env("STORAGE") "#);
        released
    }

    fn says_what_the_release_said(&self) {
        for line in fs::read_to_string(self.saved.join("said.jsonl")).unwrap().lines() {
            let said: Value = serde_json::from_str(line).unwrap();
            let words = said["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
            let now = Output::of(self.project.command("--json").args(words)).exits(0).json();
            assert_eq!(without_new_fields(&now, &said["printed"]), said["printed"], "{}", said["command"]);
        }
        self.project.cli("verify").exits(0);
        let served = crate::serve::Served::start(&self.project);
        let next = served.get("schedules")[0]["next"].clone();
        assert!(next.as_str().unwrap().ends_with("-01-01T05:00:00Z"), "{next}");
    }

    fn goes_on_working(&self) {
        let Self { project, warehouse, .. } = self;
        project.put("in/orders/4.csv", "id,day,total\n4,2025-03-04,4.00\n6,2025-03-04,6.00\n");
        project.put("in/price.csv", "sku,cents\ntea,700\n");
        let run = project.json("run shop/order+ shop/price+", 0);
        assert_eq!(
            pairs(&json!([attempt(&run, "shop/order"), attempt(&run, "core/order")]), "batch", "rows"),
            "2:5 2:5"
        );
        assert_eq!(warehouse.sql("select id from order_log order by id"), "1 2 2 3 4 4 6");
        assert_eq!(warehouse.sql("select id, total from orders order by id"), "1|10.50 2|8.00 3|-1.00 4|4.00 6|6.00");
        assert_eq!(warehouse.sql("select * from price"), "tea|700");
        assert_eq!(fs::read_to_string(project.path("out/dear.csv")).unwrap(), "sku,cents\ntea,700\n");

        assert_eq!(project.json("rollback shop/price", 0)["rows"], 2);
        project.json("release shop/stock --reason known", 0);
        assert_eq!(project.json("activate d1", 0)["cleared"], json!(["crm/customer"]));
        project.json("activate d3", 0);
        project.json("run later mart/dear", 0);
        assert_eq!(project.rows("mart/dear"), json!([{ "sku": "tea", "cents": 650 }]));
        project.json("gc", 0);
        project.cli("verify").exits(0);
    }
}

/// A later release may add fields to the JSON.
fn without_new_fields(now: &Value, then: &Value) -> Value {
    match now {
        Value::Object(fields) => {
            let known = fields.iter().filter_map(|(name, now)| Some((name, without_new_fields(now, then.get(name)?))));
            known.collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(at, now)| without_new_fields(now, &then[at])).collect(),
        other => other.clone(),
    }
}

#[test]
fn a_released_store_on_sqlite_opens_whole_and_goes_on_working() {
    let released = Released::on_sqlite();
    released.says_what_the_release_said();
    released.goes_on_working();
}

#[test]
fn a_released_store_on_postgres_and_s3_opens_whole_and_goes_on_working() {
    let released = Released::on_postgres();
    released.says_what_the_release_said();
    released.goes_on_working();
}

#[test]
fn a_migration_that_is_killed_is_made_again_and_keeps_a_copy_of_the_released_catalog() {
    let released = Released::on_sqlite();
    let project = &released.project;
    for point in ["migrate.before_commit", "migrate.after_commit"] {
        Output::of(project.command("assets").env("FAILPOINTS", format!("{point}=return(kill)"))).exits(137);
    }
    released.says_what_the_release_said();
    let read = "import sqlite3; print(sqlite3.connect('.puppi/catalog.format-1.db').execute('select max(version) from format').fetchone())";
    Output::of(project.program(variable("PUPPI_TEST_PYTHON")).args(["-c", read])).exits(0).says("(1,)");
}

#[test]
fn every_option_of_a_released_deployment_is_as_it_was() {
    let project = Project::copy_of(&repository().join("crates/puppi/tests/fixtures/options-1"));
    fs::rename(project.path("store"), project.path(".puppi")).unwrap();
    project.cli("verify").exits(0);
    assert_eq!(statuses(&project.json("runs r5", 0)), "keyed:failed_by_check named:failed");
    assert!(pairs(&project.asset("keyed")["history"], "event", "materialization").contains("removed:m1"));
    assert_eq!(project.json("release keyed --drop-offending", 0)["rows"], 5);
    project.put("in/6.csv", "title\n6;04.03.2025;2,5\n");
    project.json("run keyed", 0);
    assert_eq!(
        project.rows("keyed:batch")[0],
        json!({ "id": 6, "day": "2025-03-04", "total": 2.5, "file": "in/6.csv", "note": null })
    );

    // Only the list of variables, which format 1 did not keep, tells a new deployment of the same code from the old one.
    project.json("deploy", 0);
    let read = "import json, sqlite3; print(json.dumps([json.loads(m)['assets'] for m, in sqlite3.connect('.puppi/catalog.db').execute('select json from deployments')]))";
    let assets = Output::of(project.program(variable("PUPPI_TEST_PYTHON")).args(["-c", read])).exits(0).json();
    for (old, new) in assets[0].as_array().unwrap().iter().zip(assets[1].as_array().unwrap()) {
        let [mut old, mut new] = [old, new].map(Value::clone);
        // A new deployment has the newer fingerprint too, and leaves out what the code leaves out.
        new["code"]["version_2"].take();
        for asset in [&mut old, &mut new] {
            for kind in ["source", "sink"] {
                let Some(options) = asset.pointer_mut(&format!("/producer/{kind}/connector/options")) else { continue };
                if options.is_string() {
                    *options = json!({ "path": options });
                }
                if kind == "sink" && options["path"].is_string() {
                    options["format"].take();
                    options["escapeFormulas"] = json!(options["escapeFormulas"] != false);
                }
            }
        }
        assert_eq!(old, new);
    }
}
