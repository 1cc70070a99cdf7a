//! The operations on a project: deploy, run, query, release, rollback, verify and gc.
//!
//! This crate knows nothing of the terminal, or of the catalog's SQL. Each operation is a method of
//! [`Project`]; it returns its outcome as data, and tells a [`Reporter`] how it is getting on.
//! `run/attempt.rs` follows one attempt from top to bottom.

mod alerts;
mod change;
mod commit;
mod init;
mod inspect;
mod locks;
mod project;
mod report;
mod review;
mod run;
mod secrets;
mod store;
pub mod threads;
mod tokens;
mod upkeep;
mod webhook;

pub use crate::store::snapshots::{Snapshot, Snapshots};
pub use init::{Scaffold, init};
pub use project::{OperationContext, Project};
pub use puppi_catalog::{DeploymentSummary, TokenRecord};
pub use puppi_project::Arguments as ProjectArguments;
pub use puppi_runtime::python::frames as frames_for_python;
pub use puppi_sql::{Rows, diff as table_diff};
pub use puppi_table::{Batch, ExportFormat, Exporter, Progress, Value};
pub use report::{Report, Reporter, Sample};
pub use run::{RunOptions, RunOutcome, Started};
pub use tokens::NewToken;

pub use crate::change::consent::Consent;
pub use crate::change::deploy::{Activation, Affected, DeploymentChoice, Overview};
pub use crate::change::dry_run::{AssetChange, Changes, DeploymentDetail, Forecast};
pub use crate::change::environments::{EnvironmentSummary, Refreshed};
pub use crate::change::promote::Promotion;
pub use crate::change::reject::Rejected;
pub use crate::change::release::{Release, Released};
pub use crate::change::replay::{Replay, ReplayCounts, Replayed};
pub use crate::change::rollback::RolledBack;
pub use crate::inspect::assets::{AssetDetail, AssetSummary, MaterializationSummary, ProposedSchema};
pub use crate::inspect::check::CheckedAsset;
pub use crate::inspect::contract::ExportedContract;
pub use crate::inspect::delivered::{DeliveredFile, FileState};
pub use crate::inspect::diff::Comparison;
pub use crate::inspect::expected_columns::SavedColumns;
pub use crate::inspect::finding::Finding;
pub use crate::inspect::lineage::{AssetLineage, ColumnLineage};
pub use crate::inspect::partitions::{PartitionCounts, PartitionSummary};
pub use crate::inspect::preview::{FirstRows, Preview};
pub use crate::inspect::profile::AssetProfile;
pub use crate::inspect::quarantine::{Evidence, QuarantineEntry};
pub use crate::inspect::runs::{Queued, RunDetail};
pub use crate::inspect::suggest::Suggestion;
pub use crate::review::comparison::{Review, ReviewedAsset};
pub use crate::review::unit_tests::UnitTestResult;
pub use crate::run::schedules::{ScheduleSummary, Schedules};
pub use crate::upkeep::backup::{Backup, Restored};
pub use crate::upkeep::gc::Collected;
pub use crate::upkeep::migrate::Migration;
pub use crate::upkeep::verify::Verification;
