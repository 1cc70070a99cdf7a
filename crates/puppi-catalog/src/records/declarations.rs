//! The record of a deployment's manifest.

use std::collections::BTreeMap;
use std::time::Duration;

use puppi_core::declare::asset::{Asset, Cast, Compute, Role};
use puppi_core::declare::check::{Check, CheckKind, Drift, Freshness, Reference, Severity, Test, Volume};
use puppi_core::declare::deployment::{Config, Manifest};
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::fingerprint::{Fingerprint, Version2};
use puppi_core::declare::graph::Graph;
use puppi_core::declare::incremental::{Incremental, OnCodeChange};
use puppi_core::declare::partition::{Calendar, Partitioning, Period};
use puppi_core::declare::producer::{Connector, Destination, Mending, Producer, Template, WriteMode};
use puppi_core::declare::retention::Retention;
use puppi_core::declare::schedule::Schedule;
use puppi_core::declare::schema::{Column, ColumnType, Contract, Schema};
use puppi_core::declare::set_aside::SetAsideLimits;
use puppi_core::declare::setting::Setting;
use puppi_core::{AssetKey, Digest};

use super::{Stored, choice, record};

record!(Manifest {
    config: Config,
    assets: Graph,
    code: BTreeMap<String, Digest>,
    sources: BTreeMap<String, Digest>,
    lock_file: Option<Digest>,
    variables: Vec<String>,
    left_out: Vec<String>,
});
record!(Config {
    name: Option<String>,
    entry: Option<String>,
    retention: Option<Retention>,
    webhook: Option<Setting>,
    compute: Option<Compute>,
    dialect: Dialect,
});

impl Stored for Graph {
    type Record = Vec<<Asset as Stored>::Record>;

    fn to_record(&self) -> Self::Record {
        self.iter().map(Asset::to_record).collect()
    }

    fn from_record(record: Self::Record) -> Self {
        Self::already_ordered(record.into_iter().map(Asset::from_record))
    }
}

record!(Asset {
    key: AssetKey,
    role: Role,
    producer: Producer,
    language: String,
    inputs: Vec<AssetKey>,
    declared_at: String,
    declaration: Digest,
    code: Fingerprint,
    description: Option<String>,
    tags: Vec<String>,
    labels: Vec<String>,
    casts: Vec<Cast>,
    contract: Option<Contract>,
    checks: Vec<Check>,
    set_aside: Option<SetAsideLimits>,
    incremental: Option<Incremental>,
    existing_keys: Option<String>,
    partition: Option<Partitioning>,
    on_code_change: Option<OnCodeChange>,
    always: bool,
    timeout: Option<Duration>,
    retries: u32,
    retention: Option<Retention>,
    schedule: Option<Schedule>,
    compute: Option<Compute>,
    dialect: Dialect,
    packages: Option<Vec<String>>,
});
record!(Cast { column: String, sql: String });
record!(Template { first_run: Option<String>, resists_refresh: bool });
record!(Fingerprint { version_1: Digest, version_2: Option<Version2> });
record!(Version2 { rows: Digest, checked: Digest });
choice!(Role { Source, Model, Destination });
choice!(Producer {
    Code,
    Sql(text: String),
    Template(template: Template),
    Source { connector: Connector, mending: Option<Mending> },
    Sink(destination: Destination),
});
choice!(Setting { Env(name: String), Text(text: String) });
choice!(Dialect { Postgres, DuckDb });
choice!(Compute { Local, Ballista(url: Setting) });
choice!(Schedule { Cron { cron: String, timezone: String }, Every(period: Duration) });
record!(SetAsideLimits { max_share: Option<f64>, max_rows: Option<u64> });
record!(Retention { keep: Option<u64>, max_age: Option<Duration> });
record!(Incremental { cursor: Option<String>, primary_key: Vec<String>, deleted: Option<String>, is_history: bool });
choice!(OnCodeChange { Rebuild, Keep });
record!(Partitioning { calendar: Calendar, start: i64, end: Option<i64>, lookback: u32, current: bool });
record!(Calendar { by: Period, column: String, timezone: String });
choice!(Period { Hour, Day, Month });

record!(Contract { schema: Schema, severity: Severity });
record!(Schema { columns: Vec<Column> });
record!(Column { name: String, kind: ColumnType, nullable: bool, optional: bool, renamed_from: Vec<String> });
choice!(ColumnType { String, Integer, Float, Boolean, Timestamp, Date, Decimal, Binary, Json, Time, Interval });

record!(Check { name: String, severity: Severity, kind: CheckKind, on_batch: bool });
choice!(Severity { Block, Warn });
choice!(CheckKind {
    Custom { code: Digest },
    Unique { columns: Vec<String> },
    Expect { predicate: String, tolerance: f64 },
    Offenders { sql: String, tolerance: f64 },
    Test(test: Test),
    References(reference: Reference),
    Volume(volume: Volume),
    Freshness(freshness: Freshness),
    Drift(drift: Drift),
});
record!(Test { sql: Option<String>, code: Digest, failures: String, fails_if: String });
record!(Reference { columns: Vec<String>, asset: AssetKey, targets: Vec<String>, tolerance: f64 });
record!(Volume { min: Option<u64>, max: Option<u64>, max_drop: Option<f64>, max_growth: Option<f64> });
record!(Drift { columns: Option<Vec<String>>, sensitivity: f64 });
record!(Freshness { column: String, max_age: Duration });

record!(Connector { kind: String, options: serde_json::Value });
choice!(Mending { FileOptions, PostgresCast });
record!(Destination { connector: Connector, write: WriteMode, adds_columns: bool });
choice!(WriteMode { Replace, Append, Merge(key: Vec<String>) });
