//! Tables: observing rows, storing them as checksummed Parquet, and reading them back.
//!
//! This crate knows nothing of where rows come from. Every producer turns its rows into [`Chunk`]s, a [`TableWriter`]
//! observes and stores them, and the result is a [`Written`]: the files, and the columns observed. A [`Table`] reads those files.

pub mod bucket;
pub mod checksum;
pub mod compare;
mod export;
mod formula;
pub mod increment;
mod origins;
pub mod partition;
pub mod profile;
pub mod read;
pub mod set_aside;
mod shares;
mod staging;
mod storage;
pub mod threads;
pub mod values;
pub mod write;

pub use bucket::S3Access;
pub use export::{ArrowForOthers, ExportFormat, Exporter, for_others};
pub use origins::Origins;
pub use read::Table;
pub use staging::{Naming, Staging};
pub use storage::{Storage, StoredFile};
pub use values::{Batch, Batches, Chunk, Value};
pub use write::{Progress, RowFilter, TableWriter, Written};
