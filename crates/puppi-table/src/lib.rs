//! Tables: observing rows, storing them as Parquet, and reading them back, directly or in SQL.
//!
//! This crate knows nothing of the catalog or of Node. Every producer turns its rows into
//! [`Chunk`]s, a [`TableWriter`] observes and stores them, and the result is a [`Written`]: the
//! files, and the columns observed. A [`Table`] reads those files, and [`Sql`] queries tables.

mod bucket;
pub mod checks;
mod checksum;
pub mod compare;
pub mod diff;
mod export;
pub mod file_delivery;
pub mod files;
mod formula;
pub mod increment;
pub mod postgres;
mod read;
mod sql;
mod staging;
mod storage;
mod values;
mod write;

pub use bucket::S3Access;
pub use export::{ExportFormat, Exporter};
pub use read::Table;
pub use read::annotated::ANNOTATED;
pub use sql::{Cluster, Query, Ran, Rows, Sql, Tables, Target};
pub use staging::Staging;
pub use storage::Storage;
pub use values::{Batch, Chunk, Value};
pub use write::{Progress, Sieve, TableWriter, Written};

use puppi_core::{Context, Result};

/// How to reach the files that a project reads and delivers.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The project's folder.
    pub root: std::path::PathBuf,
    /// For files on their way to or from a bucket.
    pub scratch: std::path::PathBuf,
    pub s3: S3Access,
}

/// Starts a short computation on the async threads. There is one for each core, where the blocking pool would add
/// threads that take turns on the cores and each keep memory of their own.
fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> tokio::task::JoinHandle<T> {
    tokio::spawn(async { work() })
}

/// Runs work that is long or waits on a disk, off the async threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("a background task stopped")?
}

fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
