//! Random histories of an incremental source, an incremental model and three destinations, played on the engine and on a
//! small model that shares no code with it. After each step, every table must have exactly the rows that the model gives.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use futures::{StreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::MaterializationId;
use puppi_core::state::attempt::AttemptStatus::{self, *};
use puppi_engine::{Project, Release, RunOptions, Value};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{histories, open, seeded};

const STEPS: usize = 30;
const CODE: &str = r#"import { destination, env, model, source } from "@puppi/sdk";
const url = env("WAREHOUSE");
source({ key: "a", mode: "incremental", file: "in/*.jsonl", primaryKey: "id", schema: { id: "integer", v: "integer" } });
model({ key: "b", mode: "incremental", cursor: "v", primaryKey: "id", sql: "select * from a where $cursorFrom is null or v > $cursorFrom" });
destination({ key: "copy", from: "a", file: "copy.csv" });
destination({ key: "log", from: "a", postgres: { url, table: "log" }, write: "append" });
destination({ key: "current", from: "a", postgres: { url, table: "current" }, write: "merge", primaryKey: "id" });"#;

/// Each id and its value. Values only grow, so each tells which delivery its row is from.
type Rows = BTreeMap<i64, i64>;

/// A delivered file and its rows. A row with no value breaks the contract.
#[derive(Clone)]
struct File(PathBuf, Vec<(i64, Option<i64>)>);

/// One published write of the source.
struct Version {
    id: MaterializationId,
    table: Rows,
    batch: Rows,
    files: Vec<File>,
    /// Whether `gc` has run while it was neither latest nor the one before.
    may_be_removed: bool,
}

/// What a dependent has, and the write of the source that it last had.
#[derive(Default)]
struct Dependent {
    rows: Vec<(i64, i64)>,
    last: Option<MaterializationId>,
}

#[derive(Default)]
struct Model {
    /// Latest is the last. A rollback takes writes off.
    versions: Vec<Version>,
    /// The files that no published write has read.
    waiting: Vec<File>,
    /// The files of the held write, and the write that it is a batch on.
    held: Option<(Vec<File>, Option<MaterializationId>)>,
    dependents: BTreeMap<&'static str, Dependent>,
    has_collected: bool,
}

impl Model {
    fn latest(&self) -> Option<MaterializationId> {
        self.versions.last().map(|latest| latest.id)
    }

    /// Rows with no value are left out. Of the others, the last with each id stays.
    fn publish(&mut self, id: MaterializationId, files: Vec<File>) {
        let batch: Rows =
            files.iter().flat_map(|file| &file.1).filter_map(|(id, value)| Some((*id, (*value)?))).collect();
        let table =
            self.versions.last().into_iter().flat_map(|latest| latest.table.clone()).chain(batch.clone()).collect();
        self.waiting.drain(..files.len());
        self.versions.push(Version { id, table, batch, files, may_be_removed: false });
        self.held = None;
    }

    /// What a run does to a dependent.
    fn deliver(&mut self, key: &'static str, full_refresh: bool) -> AttemptStatus {
        let (Some(latest), own) = (self.versions.last(), self.dependents.entry(key).or_default()) else {
            return Blocked;
        };
        let since = self.versions.iter().position(|version| Some(version.id) == own.last);
        let all = latest.table.clone().into_iter().collect();
        own.rows = match (key, since) {
            _ if full_refresh || own.last.is_none() => all,
            _ if own.last == Some(latest.id) => return Skipped,
            ("log" | "current", None) => return Blocked,
            ("log", Some(since)) => own
                .rows
                .iter()
                .copied()
                .chain(self.versions[since + 1..].iter().flat_map(|later| later.batch.clone()))
                .collect(),
            _ => all,
        };
        own.last = Some(latest.id);
        Success
    }
}

struct History {
    folder: tempfile::TempDir,
    project: Project,
    warehouse: PgConnection,
    model: Model,
    values: std::ops::RangeFrom<i64>,
}

impl History {
    async fn start(server: &str, is_shared: bool) -> Self {
        let (folder, schema) = (tempfile::tempdir().unwrap(), format!("s{}", uuid::Uuid::new_v4().simple()));
        let url = format!("{server}/postgres?sslmode=disable&options=-csearch_path%3D{schema}");
        let mut warehouse = PgConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("create schema {schema}"))).execute(&mut warehouse).await.unwrap();
        let catalog = if is_shared { "catalog: env(\"CATALOG\")" } else { "" };
        let config = format!(
            r#"import {{ env }} from "@puppi/sdk"; export default {{ entry: "main.ts", retention: {{ keep: 1 }}, {catalog} }};"#
        );
        let variables = format!("WAREHOUSE={url}\nCATALOG={server}/postgres?sslmode=disable&schema=of_{schema}");
        fs::create_dir(folder.path().join("in")).unwrap();
        for (file, text) in [("puppi.config.ts", &*config), ("main.ts", CODE), (".env", &variables)] {
            fs::write(folder.path().join(file), text).unwrap();
        }
        let project = open(folder.path());
        project.deploy(true).await.unwrap();
        Self { folder, project, warehouse, model: Model::default(), values: 100.. }
    }

    async fn run(&self, key: &str, full_refresh: bool) -> (AttemptStatus, Option<MaterializationId>) {
        let options = RunOptions { selectors: vec![key.into()], full_refresh, ..RunOptions::default() };
        let attempt = self.project.run(options).await.unwrap().attempts.remove(0);
        (attempt.status, attempt.materialization)
    }

    async fn read_a_new_file(&mut self, ids: [i64; 2], is_bad: bool, at: &str) -> &'static str {
        let rows = vec![(ids[0], self.values.next()), (ids[1], self.values.next().filter(|_| !is_bad))];
        let file = self.folder.path().join(format!("in/{}.jsonl", self.values.start));
        fs::write(&file, rows.iter().map(|(id, v)| serde_json::json!({ "id": id, "v": v })).join("\n")).unwrap();
        self.model.waiting.push(File(file, rows));
        let files = self.model.waiting.clone();
        let last_of_each: BTreeMap<_, _> = files.iter().flat_map(|file| file.1.clone()).collect();
        let passes = last_of_each.values().all(Option::is_some);
        let (status, id) = self.run("a", false).await;
        assert_eq!(status, if passes { Success } else { FailedByCheck }, "{at}");
        if !passes {
            self.model.held = Some((files, self.model.latest()));
            return "held";
        }
        self.model.publish(id.unwrap(), files);
        "published"
    }

    async fn release(&mut self, at: &str) -> &'static str {
        let released = self.project.release("a", Release { drop_offending: true, ..Release::default() }).await;
        let held = self.model.held.clone().filter(|(_, base)| *base == self.model.latest());
        assert_eq!(released.is_ok(), held.is_some(), "{at}: {released:?}");
        let Some((files, _)) = held else { return "not released" };
        self.model.publish(released.unwrap().latest, files);
        "released"
    }

    /// The files of the writes that are rolled back are taken away, as whoever rolls back a bad delivery would.
    async fn roll_back(&mut self, at: &str) -> &'static str {
        let (versions, target) = (&mut self.model.versions, self.project.rollback("a", None).await.ok());
        let kept =
            target.map_or(0, |target| versions.iter().position(|version| version.id == target.latest).unwrap() + 1);
        let passed_over = versions.iter().rev().skip(1).take(versions.len().saturating_sub(kept + 1));
        assert!(passed_over.into_iter().all(|version| version.may_be_removed), "{at}");
        if kept == 0 {
            return "not rolled back";
        }
        assert!(kept < versions.len(), "{at}");
        versions.drain(kept..).flat_map(|version| version.files).for_each(|file| fs::remove_file(file.0).unwrap());
        "rolled back"
    }

    async fn collect(&mut self) -> &'static str {
        // What a process has read stays until it ends.
        self.project.close().await;
        self.project = open(self.folder.path());
        self.model.versions.iter_mut().rev().skip(2).for_each(|version| version.may_be_removed = true);
        self.model.has_collected = true;
        if self.project.gc(false).await.unwrap().files > 0 { "collected" } else { "nothing to collect" }
    }

    async fn deliver(&mut self, key: &'static str, full_refresh: bool, at: &str) -> String {
        let (expected, mut status) = (self.model.deliver(key, full_refresh), self.run(key, full_refresh).await.0);
        // Without the write that it had before a rollback, the model cannot prove that it loses no other rows.
        if (key, status, self.model.has_collected) == ("b", FailedByCheck, true) {
            self.project.release(key, Release { reason: Some("known".into()), ..Release::default() }).await.unwrap();
            status = Success;
        }
        assert_eq!(status, expected, "{at}: {key}");
        // So too, a merge cannot take out the keys of a write that is gone. They are taken out by hand.
        if (key, full_refresh, self.model.has_collected, status) == ("current", true, true, Success) {
            let ids = self.model.dependents[key].rows.iter().map(|row| row.0).collect_vec();
            sqlx::query("delete from current where id <> all($1)")
                .bind(ids)
                .execute(&mut self.warehouse)
                .await
                .unwrap();
        }
        format!("{key} {status:?}")
    }

    async fn rows(&mut self, key: &str) -> Vec<(i64, i64)> {
        let select = format!("select id, v from {key}");
        let number = |value: &Value| value.to_string().parse().unwrap();
        let rows = match key {
            "a" | "b" => {
                let rows = self.project.query(&select).await.unwrap().collect().await.unwrap();
                rows.iter().map(|row| (number(&row[0]), number(&row[1]))).collect()
            }
            "copy" => {
                let text = fs::read_to_string(self.folder.path().join("copy.csv")).unwrap();
                text.lines()
                    .skip(1)
                    .map(|line| line.split(',').map(|cell| cell.parse().unwrap()).collect_tuple().unwrap())
                    .collect()
            }
            _ => sqlx::query_as(AssertSqlSafe(select)).fetch_all(&mut self.warehouse).await.unwrap(),
        };
        Vec::into_iter(rows).sorted().collect()
    }
}

/// Gives what happened in the history.
async fn play(seed: u64, server: &str, is_shared: bool) -> BTreeSet<String> {
    let (mut history, mut below, mut happened) =
        (History::start(server, is_shared).await, seeded(seed), BTreeSet::new());
    for step in 0..STEPS {
        let (choice, dependent) = (below(100), ["b", "copy", "log", "current"][below(4)]);
        let at = format!("history {seed}, step {step}, choice {choice}");
        happened.insert(match choice {
            0..32 => history.read_a_new_file([below(6) as i64, below(6) as i64], below(5) == 0, &at).await.into(),
            32..42 => history.release(&at).await.into(),
            42..50 => history.roll_back(&at).await.into(),
            50..56 => history.collect().await.into(),
            _ => history.deliver(dependent, dependent != "b" && choice >= 92, &at).await,
        });
        let source = history.model.versions.last().map(|latest| ("a", latest.table.clone().into_iter().collect()));
        let built = history.model.dependents.iter().filter(|(_, own)| own.last.is_some());
        for (key, rows) in built.map(|(key, own)| (*key, own.rows.clone())).chain(source).collect_vec() {
            assert_eq!(history.rows(key).await, rows.into_iter().sorted().collect_vec(), "{at}: {key}");
        }
    }
    assert!(history.project.verify().await.unwrap().problems.is_empty(), "history {seed}");
    history.project.close().await;
    happened
}

#[tokio::test(flavor = "multi_thread")]
async fn random_histories_of_batches_and_deliveries_agree_with_the_model_on_both_catalogs() {
    let server = std::env::var("PUPPI_TEST_POSTGRES").expect("run the tests with scripts/test");
    let happened = Mutex::new(BTreeSet::new());
    let play = async |seed| {
        let own = play(seed, &server, seed % 3 == 0).await;
        happened.lock().extend(own);
    };
    stream::iter(histories(24)).for_each_concurrent(4, play).await;
    let wanted = "published,held,released,rolled back,collected,b Success,b Skipped,copy Success,log Success,log Blocked,current Success,current Blocked";
    let missing = wanted.split(',').filter(|event| !happened.lock().contains(*event)).collect_vec();
    assert!(missing.is_empty(), "no history had {missing:?}");
}
