//! Read-only SQL over tables, on DataFusion: models, queries, built-in checks and diffs.
//!
//! This crate knows nothing of the catalog or of languages. [`Sql`] parses a [`Query`] and runs it over [`Tables`].

pub mod checks;
pub mod cluster;
mod corrections;
pub mod cursor;
mod dialect;
pub mod diff;
mod errors;
mod execution;
#[cfg(test)]
mod function_list;
mod functions;
mod lineage;
mod optimizer;
mod plan;
mod planner;
mod query;
mod renaming;
mod rows;
mod session;
mod settings;
pub mod system;
mod tables;
mod types;

pub use cluster::{Cluster, Ran};
use errors::explain;
pub use errors::{position_of_fault, position_of_syntax_error};
pub use lineage::columns::ColumnUses;
pub use lineage::cursor_filter::CursorFilter;
pub use plan::Plan;
pub use query::{CHECKED_ROWS, Query};
pub use renaming::rename_tables;
pub use rows::Rows;
pub use session::{Output, ROWS_FOR_A_CORE, Sql, Tables};
pub use tables::annotated::{ANNOTATED, row_column};
pub use tables::fields::type_name;
