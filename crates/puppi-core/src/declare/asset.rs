//! An asset as a deployment records it.

use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::check::{Check, CheckKind};
use super::dialect::Dialect;
use super::fingerprint::Fingerprint;
use super::incremental::{Incremental, OnCodeChange, VALID_FROM, VALID_TO};
use super::partition::{Partition, Partitioning};
use super::producer::Producer;
use super::retention::Retention;
use super::schedule::Schedule;
use super::schema::{ColumnType, Contract, Schema};
use super::set_aside::SetAsideLimits;
use super::setting::Setting;
use crate::sql_text::identifier;
use crate::{AssetKey, Digest};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Source,
    Model,
    /// Delivers its one input elsewhere. Its materializations record deliveries, and have no files.
    Destination,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Model => "model",
            Self::Destination => "destination",
        }
    }
}

/// Where SQL runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Compute {
    Local,
    /// The scheduler's URL.
    Ballista(Setting),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Cast {
    pub column: String,
    pub sql: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Asset {
    pub key: AssetKey,
    pub role: Role,
    pub producer: Producer,
    /// The language that declares it, and that its functions are in.
    pub language: String,
    pub inputs: Vec<AssetKey>,
    /// `file:line` of the declaration, or only the file if that is its query, line for line.
    pub declared_at: String,
    /// Fingerprints the declaration's values, to notice code that declares otherwise when it loads.
    pub declaration: Digest,
    /// Of the declaration, and of the code that it reaches.
    pub code: Fingerprint,
    pub description: Option<String>,
    pub tags: Vec<String>,
    /// What selectors know it by besides its key and its tags, such as `path:models/sale.sql`.
    pub labels: Vec<String>,
    /// For a source that reads these columns as text, the SQL that gives each its type.
    pub casts: Vec<Cast>,
    pub contract: Option<Contract>,
    pub checks: Vec<Check>,
    pub set_aside: Option<SetAsideLimits>,
    pub incremental: Option<Incremental>,
    /// A query of the keys that still exist.
    pub existing_keys: Option<String>,
    /// Each partition is built whole, so such an asset is not `incremental`.
    pub partition: Option<Partitioning>,
    pub on_code_change: Option<OnCodeChange>,
    /// Declared `always`, or has SQL or top-level code whose result changes by itself.
    pub always: bool,
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub retention: Option<Retention>,
    pub schedule: Option<Schedule>,
    pub compute: Option<Compute>,
    /// Of all its SQL: its query, its rules, and what its code asks.
    pub dialect: Dialect,
    /// The packages that its code reaches, as it imports them. Format 1 did not record them.
    pub packages: Option<Vec<String>>,
}

impl Asset {
    /// Whether its rows can come from SQL. A model's code can ask a query of its inputs.
    pub fn has_sql(&self) -> bool {
        self.producer.sql().is_some() || self.producer == Producer::Code && !self.inputs.is_empty()
    }

    /// Where a fault is that has this line and column in its query.
    pub fn place_in_sql(&self, position: Option<(u64, u64)>) -> String {
        match position.filter(|_| self.declared_at.to_lowercase().ends_with(".sql")) {
            Some((line, column)) => format!("{}:{line}:{column}", self.declared_at),
            None => self.declared_at.clone(),
        }
    }

    /// The query that applies its casts, to the rows that it reads as its output.
    pub fn cast_query(&self) -> Option<String> {
        let casts = self.casts.iter().map(|own| format!("{} as {}", own.sql, identifier(&own.column))).join(", ");
        (!casts.is_empty()).then(|| format!("select * replace ({casts}) from {}", identifier(&self.output_table())))
    }

    /// The query that tells its columns before it has run.
    pub fn planned_sql(&self) -> Option<String> {
        match &self.producer {
            Producer::Template(template) => template.first_run.clone(),
            other => other.sql().map(String::from).or_else(|| self.cast_query()),
        }
    }

    /// Whether its own code says which rows are new, so that puppi knows nothing of how they follow from its inputs.
    pub fn finds_its_own_batches(&self) -> bool {
        matches!(self.producer, Producer::Template(_)) && self.incremental.is_some()
    }

    /// Whether a full refresh leaves it alone unless it is named, since its rows cannot be had again.
    pub fn resists_refresh(&self) -> bool {
        self.is_history() || matches!(&self.producer, Producer::Template(own) if own.resists_refresh)
    }

    pub fn schema(&self) -> Option<&Schema> {
        self.contract.as_ref().map(|contract| &contract.schema)
    }

    /// What users know its producer as: `sql`, its language, or the kind of its source or sink.
    pub fn producer_name(&self) -> &str {
        let own = if self.producer == Producer::Code { &self.language } else { "sql" };
        self.producer.connector().map_or(own, |connector| &connector.kind)
    }

    /// How its batches join its table, if its producer gives only what is new.
    pub fn batches(&self) -> Option<&Incremental> {
        self.incremental.as_ref().filter(|own| !own.is_history)
    }

    pub fn is_history(&self) -> bool {
        self.incremental.as_ref().is_some_and(|own| own.is_history)
    }

    /// Whether puppi gives it this column, and not its producer.
    pub fn is_given_column(&self, name: &str) -> bool {
        self.is_history() && [VALID_FROM, VALID_TO].contains(&name)
    }

    /// The one of its partitions that a user has named.
    pub fn find_partition(&self, name: &str) -> crate::Result<Partition> {
        let declared = self.partition.as_ref();
        declared
            .ok_or_else(|| crate::Error::usage(format!("{} has no partitions", self.key)))?
            .calendar
            .times()?
            .named(name)
    }

    /// Whether a run leaves some of its stored rows as they are.
    pub fn keeps_rows(&self) -> bool {
        self.incremental.is_some() || self.partition.is_some()
    }

    /// Unless it says, only an incremental model does: the others may not be able to get their rows again.
    pub fn rebuilds_on_code_change(&self) -> bool {
        let by_default = self.role == Role::Model && self.batches().is_some();
        self.on_code_change.map_or(by_default, |policy| policy == OnCodeChange::Rebuild)
    }

    /// The columns that tell its rows apart, if it declares any.
    pub fn row_key(&self) -> Vec<String> {
        let primary = self.incremental.as_ref().map(|own| &own.primary_key).filter(|key| !key.is_empty());
        let mut unique = self.checks.iter().filter_map(|check| match &check.kind {
            CheckKind::Unique { columns, .. } => Some(columns),
            _ => None,
        });
        let declared = primary.or_else(|| unique.next()).cloned().unwrap_or_default();
        declared.into_iter().chain(self.is_history().then(|| VALID_FROM.to_owned())).collect()
    }

    /// Whether the same inputs could give other rows, or another verdict, than they did under the declaration `before`.
    pub fn differs_from(&self, before: &Self) -> bool {
        !self.code.has_same_rows_and_checks(&before.code) || self.partition != before.partition
    }

    /// The type declared for its cursor column.
    pub fn cursor_kind(&self) -> Option<ColumnType> {
        self.schema()?.kind_of(self.incremental.as_ref()?.cursor.as_ref()?)
    }

    /// Whether an attempt at it runs a function of the user's.
    pub fn has_code(&self) -> bool {
        let is_code = |check: &Check| matches!(check.kind, CheckKind::Custom { .. }) || check.kind.is_template();
        matches!(self.producer, Producer::Code | Producer::Template(_)) || self.checks.iter().any(is_code)
    }

    /// Whether the same code and inputs could give another result, so that a run never skips it.
    pub fn always_runs(&self) -> bool {
        self.always
            || self.role == Role::Source
            || self.inputs.is_empty()
            || self.checks.iter().any(|check| matches!(check.kind, CheckKind::Freshness(_)))
    }

    /// Whether it may: of code that is not known beforehand.
    pub fn reads_its_latest(&self) -> bool {
        matches!(self.producer, Producer::Code | Producer::Template(_))
            || self.producer.sql().is_some_and(|text| text.contains(&self.latest_table()))
    }

    /// The name by which it reads its own published rows.
    pub fn latest_table(&self) -> String {
        format!("{}@latest", self.key)
    }

    /// The name by which checks' SQL reads the write that is being checked: of an incremental write, its batch.
    pub fn output_table(&self) -> String {
        format!("{}@output", self.key)
    }
}
