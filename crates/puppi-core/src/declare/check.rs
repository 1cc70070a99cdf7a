//! The checks that an asset declares besides its contract.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{AssetKey, Digest};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Block,
    Warn,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Check {
    pub name: String,
    pub severity: Severity,
    pub kind: CheckKind,
    /// Declared `scope: "batch"`.
    pub on_batch: bool,
}

impl Check {
    /// Changes when the check could give another outcome for the same rows.
    pub fn fingerprint(&self) -> Digest {
        if self.on_batch { Digest::of_value(&(&self.kind, "batch")) } else { Digest::of_value(&self.kind) }
    }

    /// Whether it judges all of an incremental write, rather than the batch.
    pub fn sees_whole_table(&self) -> bool {
        use CheckKind::{Freshness, Test, Unique, Volume};
        !self.on_batch && matches!(self.kind, Unique { .. } | Test(_) | Volume(_) | Freshness(_))
    }

    /// Whether it is about a table's rows whenever they came, so that stored ones can fail it.
    pub fn bears_on_stored_rows(&self) -> bool {
        !self.on_batch && !matches!(self.kind, CheckKind::Volume(_) | CheckKind::Freshness(_) | CheckKind::Drift(_))
    }
}

impl CheckKind {
    /// The SQL that the user wrote for it.
    pub fn sql(&self) -> Option<&str> {
        match self {
            Self::Expect { predicate: text, .. } | Self::Offenders { sql: text, .. } => Some(text),
            Self::Test(test) => test.sql.as_deref(),
            _ => None,
        }
    }

    pub fn is_template(&self) -> bool {
        matches!(self, Self::Test(Test { sql: None, .. }))
    }

    /// For a check that judges each row by itself, the share of rows that may break it.
    pub fn tolerance(&self) -> Option<f64> {
        match self {
            Self::Expect { tolerance, .. } | Self::Offenders { tolerance, .. } => Some(*tolerance),
            Self::References(reference) => Some(reference.tolerance),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    /// A function of the user's; `code` fingerprints all that it reaches.
    Custom {
        code: Digest,
    },
    Unique {
        columns: Vec<String>,
    },
    /// A predicate that each row must not make false.
    Expect {
        predicate: String,
        tolerance: f64,
    },
    /// A query that selects the offending rows.
    Offenders {
        sql: String,
        tolerance: f64,
    },
    Test(Test),
    References(Reference),
    Volume(Volume),
    Freshness(Freshness),
    Drift(Drift),
}

/// A query of offending rows over the whole table, and when they are too many.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Test {
    /// `None` if the asset's runtime writes it once there are rows to look at. `code` then fingerprints what writes it.
    pub sql: Option<String>,
    pub code: Digest,
    /// Aggregates of its rows, such as `count(*)` and `count(*) > 10`.
    pub failures: String,
    pub fails_if: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Reference {
    pub columns: Vec<String>,
    pub asset: AssetKey,
    pub targets: Vec<String>,
    pub tolerance: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Volume {
    pub min: Option<u64>,
    pub max: Option<u64>,
    pub max_drop: Option<f64>,
    pub max_growth: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Freshness {
    pub column: String,
    pub max_age: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Drift {
    /// `None` for all.
    pub columns: Option<Vec<String>>,
    /// At 2, the bands are half as wide.
    pub sensitivity: f64,
}

impl Default for Drift {
    fn default() -> Self {
        Self { columns: None, sensitivity: 1.0 }
    }
}
