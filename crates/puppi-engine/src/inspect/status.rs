//! The state of a project for other tools: tables for a dashboard, and metrics for Prometheus.

use std::fmt::Write;

use chrono::Utc;
use puppi_core::state::attempt::{AttemptStatus, RunStatus};
use puppi_core::{Result, Timestamp};
use puppi_sql::system::{ListedTable, MemoryTable};
use puppi_table::Value;
use serde::Serialize;

use crate::{AssetSummary, Project, Snapshot};

/// `puppi.runs` has this many of the newest.
const RUNS: u32 = 1_000;

/// Each table's key, description and columns.
const TABLES: [[&str; 3]; 3] = [
    [
        "puppi/assets",
        "Each asset, with the state of its latest.",
        "key role description staleness stale_reason latest rows:integer built_at:timestamp quarantined:boolean held held_writes:integer \
         set_aside:integer failed:boolean",
    ],
    [
        "puppi/checks",
        "The verdict of each check on each latest and held write.",
        "asset materialization state name severity result waived:boolean detail written_at:timestamp",
    ],
    [
        "puppi/runs",
        "The newest runs.",
        "id status trigger deployment started_at:timestamp finished_at:timestamp published:integer held:integer failed:integer \
         blocked:integer skipped:integer",
    ],
];

fn find(name: &str) -> Option<&'static [&'static str; 3]> {
    TABLES.iter().find(|[key, ..]| key.eq_ignore_ascii_case(name))
}

pub(super) fn is_table(name: &str) -> bool {
    find(name).is_some()
}

pub(super) fn listed(is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = ListedTable> {
    TABLES.iter().filter(move |[key, ..]| is_wanted(key)).map(|[key, description, columns]| {
        ListedTable::new(
            key,
            Some(description),
            0,
            MemoryTable::columns(columns).into_iter().map(|own| (own, true)).collect(),
        )
    })
}

/// As it is in JSON.
fn cell(value: impl Serialize) -> Value<'static> {
    match serde_json::json!(value) {
        serde_json::Value::String(text) => Value::Text(text.into()),
        serde_json::Value::Bool(yes) => Value::Boolean(yes),
        other => other.as_i64().map_or(Value::Null, Value::Integer),
    }
}

fn moment(at: Option<Timestamp>) -> Value<'static> {
    at.map_or(Value::Null, |at| Value::Timestamp(i128::from(at.timestamp_micros()) * 1000))
}

pub(super) async fn table(snapshot: &Snapshot, reader: &Project, name: &str) -> Option<Result<MemoryTable>> {
    let [key, _, columns] = find(name)?;
    let rows = match *key {
        "puppi/assets" => assets(snapshot).await,
        "puppi/checks" => Ok(checks(snapshot, reader.user().sees_evidence())),
        _ => runs(reader).await,
    };
    Some(rows.and_then(|rows| MemoryTable::new(columns, rows)))
}

async fn assets(Snapshot { project, deployment, states, .. }: &Snapshot) -> Result<Vec<Vec<Value<'static>>>> {
    let (mut catalog, graph) = (project.catalog().await?.read().await?, &deployment.manifest.assets);
    let row = |((own, _), asset): ((AssetSummary, _), &puppi_core::declare::asset::Asset)| {
        vec![
            cell(own.key),
            cell(own.role),
            cell(&asset.description),
            cell(own.staleness),
            cell(own.stale_reason),
            cell(own.latest),
            cell(own.rows),
            moment(own.built_at),
            cell(own.quarantined),
            cell(own.held),
            cell(own.held_writes.len()),
            cell(own.set_aside),
            cell(own.failure.is_some()),
        ]
    };
    Ok(project.summaries_of(&mut catalog, graph, states).await?.into_iter().zip(graph.iter()).map(row).collect())
}

fn checks(snapshot: &Snapshot, with_details: bool) -> Vec<Vec<Value<'static>>> {
    let mut rows = Vec::new();
    for (key, state) in snapshot.deployment.manifest.assets.keys().filter_map(|key| snapshot.states.get_key_value(key))
    {
        for (write, place) in
            state.latest.iter().map(|own| (own, "latest")).chain(state.held.iter().map(|own| (own, "held")))
        {
            rows.extend(write.status.verdicts.checks().iter().map(|own| {
                let (detail, at) = (cell(own.detail.as_ref().filter(|_| with_details)), moment(Some(write.write.at)));
                vec![
                    cell(key),
                    cell(write.id),
                    cell(place),
                    cell(&own.name),
                    cell(own.severity),
                    cell(own.result),
                    cell(own.waived),
                    detail,
                    at,
                ]
            }));
        }
    }
    rows
}

async fn runs(project: &Project) -> Result<Vec<Vec<Value<'static>>>> {
    use AttemptStatus::{Blocked, Failed, FailedByCheck, Skipped, Success};
    let row = |own: &crate::RunDetail| {
        let counts = [Success, FailedByCheck, Failed, Blocked, Skipped]
            .map(|status| cell(own.last_attempts().filter(|own| own.status == status).count()));
        let run = &own.run;
        let facts = [
            cell(run.id),
            cell(run.status),
            cell(run.trigger),
            cell(run.deployment),
            moment(Some(run.started_at)),
            moment(run.finished_at),
        ];
        facts.into_iter().chain(counts).collect()
    };
    Ok(project.runs(RUNS, 0).await?.iter().map(row).collect())
}

type Gauge = (&'static str, &'static str, fn(&AssetSummary) -> Option<f64>);

const GAUGES: [Gauge; 7] = [
    ("latest_age_seconds", "How long ago the asset's latest was written.", |own| {
        Some((Utc::now() - own.built_at?).as_seconds_f64())
    }),
    ("latest_rows", "The rows of the asset's latest.", |own| Some(own.rows? as f64)),
    ("held_writes", "The asset's writes that await a decision.", |own| Some(own.held_writes.len() as f64)),
    ("quarantined", "1 if the asset's latest is quarantined.", |own| Some(own.quarantined.into())),
    ("set_aside_rows", "The rows that the asset has set aside.", |own| Some(own.set_aside as f64)),
    ("stale", "1 if the asset is stale or missing.", |own| Some((own.staleness != "current").into())),
    ("failed", "1 if the asset's last attempt failed.", |own| Some(own.failure.is_some().into())),
];

impl Project {
    /// In Prometheus's text format. No key or environment has a character that it would have to escape.
    pub async fn metrics(&self) -> Result<String> {
        use RunStatus::{Cancelled, Failed, Interrupted, Running, Success};
        let (environment, assets, mut text) = (self.environment(), self.assets().await?, String::new());
        let mut catalog = self.look().await?;
        // Writing to a String cannot fail.
        for (name, kind, help, statuses) in [
            ("runs_total", "counter", "The runs that have ended.", &[Success, Failed, Cancelled, Interrupted][..]),
            ("runs_running", "gauge", "The runs that are going on.", &[Running]),
        ] {
            let _ = writeln!(text, "# HELP puppi_{name} {help}\n# TYPE puppi_{name} {kind}");
            for status in statuses.iter().map(|own| cell(own).to_string()) {
                let count = match &mut catalog {
                    Some(catalog) => catalog.count_runs_that(&status).await?,
                    None => 0,
                };
                let _ = writeln!(text, "puppi_{name}{{environment=\"{environment}\",status=\"{status}\"}} {count}");
            }
        }
        for (name, help, value) in GAUGES {
            let _ = writeln!(text, "# HELP puppi_{name} {help}\n# TYPE puppi_{name} gauge");
            for (key, value) in assets.iter().filter_map(|own| Some((&own.key, value(own)?))) {
                let _ = writeln!(text, "puppi_{name}{{environment=\"{environment}\",asset=\"{key}\"}} {value}");
            }
        }
        Ok(text)
    }
}
