//! The rules of puppi, as plain data and pure functions.
//!
//! This crate knows nothing of I/O, async or Arrow. Each folder uses only those before it here:
//! [`declare`], [`columns`], [`judge`], [`state`], [`plan`]. Start with [`judge::contract::judge`] for the verdict on a
//! write, [`state::asset_state::AssetState`] for how each event moves latest, and [`plan::staleness`] for what needs building.

mod by_name;
pub mod columns;
pub mod declare;
mod digest;
pub mod drift;
mod environment;
mod error;
pub mod fail_point;
mod hint;
mod id;
pub mod judge;
mod key;
pub mod limits;
pub mod plan;
pub mod sql_text;
pub mod state;
pub mod time_zone;
pub mod user;
pub mod wording;

#[cfg(test)]
mod samples;

pub use by_name::{ByName, Named};
pub use digest::{Digest, Digester};
pub use environment::Environment;
pub use error::{Context, Error, ErrorKind, Result, SourceLocation, Stop, root_cause};
pub use hint::{Action, Hint, ReleaseChoices, ReplayChoice, Step};
pub use id::{CommitId, DeploymentId, MaterializationId, RunId};
pub use key::AssetKey;

/// A moment, in UTC.
pub type Timestamp = chrono::DateTime<chrono::Utc>;
