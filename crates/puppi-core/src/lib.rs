//! The rules of puppi, as plain data and pure functions.
//!
//! This crate knows nothing of I/O, async or Arrow. Start with [`contract::judge`] for the verdict
//! on a write, [`state::AssetState`] for how each event moves latest, and [`staleness`] for what
//! needs building.

pub mod asset;
pub mod attempt;
pub mod cells;
pub mod check;
pub mod contract;
pub mod debris;
pub mod deployment;
pub mod destination;
mod digest;
pub mod encoding;
mod error;
pub mod event;
pub mod extent;
pub mod fail_point;
pub mod file_source;
pub mod graph;
pub mod history_check;
mod id;
pub mod increment;
pub mod judgement;
mod key;
pub mod limits;
pub mod materialization;
pub mod observed;
pub mod origin;
pub mod place;
pub mod reads;
pub mod retention;
pub mod rollback;
pub mod schedule;
pub mod schema;
pub mod schema_change;
pub mod selector;
pub mod setting;
pub mod sql_text;
pub mod staleness;
pub mod state;
pub mod wording;

#[cfg(test)]
mod samples;

pub use digest::{Digest, Digester};
pub use error::{Context, Error, ErrorKind, Result, SourceLocation, root_cause};
pub use id::{DeploymentId, MaterializationId, RunId};
pub use key::AssetKey;

/// A moment, in UTC.
pub type Timestamp = chrono::DateTime<chrono::Utc>;
