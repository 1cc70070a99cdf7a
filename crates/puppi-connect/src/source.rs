//! What every source does.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use puppi_core::Result;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::producer::Mending;
use puppi_core::state::increment::{Cursor, Stamp};
use puppi_table::{Progress, Staging, Written};

use crate::Access;

#[async_trait]
pub trait Source: Send + Sync {
    /// Reads rows into one write: for an incremental asset, only the new ones.
    async fn read(&self, request: SourceRequest<'_>) -> Result<Written>;

    /// Whether it needs a cursor to tell which rows are new.
    fn needs_cursor(&self) -> bool {
        true
    }

    /// Whether its options use the cursor's value, so that the asset must have one.
    fn uses_cursor(&self) -> bool {
        false
    }

    /// Whether it would read the file at `path`, which no destination below it may then write.
    fn reads_file(&self, _root: &Path, _path: &str) -> bool {
        false
    }

    fn mending(&self) -> Option<Mending> {
        None
    }
}

pub struct SourceRequest<'a> {
    pub asset: &'a Asset,
    pub access: &'a Access,
    /// The columns of the table that the rows will be added to, if there is one.
    pub stored: Option<&'a Observed>,
    /// How far that table has got: its greatest cursor value, and the files that it was read from.
    pub cursor: Option<&'a Cursor>,
    pub files_read: BTreeMap<String, Stamp>,
    pub staging: Arc<Staging>,
    pub progress: Progress,
    pub log: &'a dyn SourceLog,
}

/// The attempt's log.
pub trait SourceLog: Sync {
    fn note(&self, message: String);
    /// A warning is shown even where log lines are not.
    fn warn(&self, message: String);
}
