//! The operations on a project: deploy, run, query, release, rollback, verify and gc.
//!
//! This crate knows nothing of the terminal, or of the catalog's SQL. Each operation is a method of
//! [`Project`]; it returns its outcome as data, and tells a [`Reporter`] how it is getting on.
//! `run/attempt.rs` follows one attempt from top to bottom.

mod alerts;
mod assets;
mod backup;
mod continuity;
mod deploy;
mod diff;
mod dry_run;
mod files;
mod gc;
mod homes;
mod init;
mod inventory;
mod migrate;
mod outside;
mod presence;
mod preview;
mod project;
mod quarantine;
mod query;
mod reading;
mod release;
mod report;
mod rollback;
mod run;
mod runs;
mod schedules;
mod secrets;
mod trial;
mod verify;

pub use assets::{AssetDetail, AssetSummary, MaterializationSummary};
pub use backup::{Backup, Restored};
pub use deploy::{Activation, Affected, Target};
pub use diff::Comparison;
pub use dry_run::{AssetChange, Changes, Forecast};
pub use gc::Collected;
pub use init::{Scaffold, init};
pub use migrate::Migration;
pub use project::Project;
pub use puppi_catalog::DeploymentSummary;
pub use puppi_table::{Batch, ExportFormat, Exporter, Progress, Rows, Value, diff as table_diff};
pub use quarantine::{Case, Evidence, Finding};
pub use release::{Release, Released};
pub use report::{Report, Reporter, Sample};
pub use rollback::RolledBack;
pub use run::{RunOptions, RunOutcome, Started};
pub use runs::RunDetail;
pub use schedules::Timetable;
pub use verify::Audit;
