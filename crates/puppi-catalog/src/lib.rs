//! The record of deployments, runs, materializations, latest and the event log.
//!
//! This crate knows nothing of rows, and decides nothing: it stores the state that `puppi-core`'s
//! rules give. All access is through a [`Transaction`]. Statements keep to the SQL that SQLite and
//! PostgreSQL share; `database` has what differs, and only PostgreSQL has leases.

mod assets;
mod connection;
mod contents;
mod copy;
mod database;
mod deployments;
mod environments;
mod leases;
mod migrations;
mod outbox;
mod partitions;
mod places;
mod profiles;
mod records;
mod runs;
mod settings;
mod statement;
mod ticks;
mod tokens;
mod transaction;
mod writers;

pub use connection::Catalog;
pub use contents::StoredData;
pub use deployments::{DeploymentSummary, stored_text};
pub use environments::EnvironmentRecord;
pub use outbox::Alert;
pub use ticks::Tick;
pub use tokens::TokenRecord;
pub use transaction::{Actor, Transaction};
