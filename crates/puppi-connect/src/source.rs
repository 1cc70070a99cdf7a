//! What every source does.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use puppi_core::Result;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::options::Parsed;
use puppi_core::declare::partition::Partition;
use puppi_core::declare::producer::Mending;
use puppi_core::state::cursor::Cursor;
use puppi_table::increment::NewRows;
use puppi_table::{Progress, Staging};

use crate::Access;
use crate::files::FileFeed;

#[async_trait]
pub trait Source: Send + Sync {
    /// Reads rows into one write: for an incremental asset, only the new ones.
    async fn read(&self, request: SourceRequest<'_>) -> Result<NewRows>;

    /// For an incremental source whose rows come in files: those that are there now. They take the place of `read`.
    async fn feed(&self, _access: &Access, _may_be_none: bool) -> Result<Option<FileFeed>> {
        Ok(None)
    }

    /// Refuses options that do not fit the rest of the declaration.
    fn check_asset(&self, _asset: &Asset) -> Parsed<()> {
        Ok(())
    }

    /// Whether rows can turn up below its cursor. It is then read again from a safe point, and must give the moment of each read.
    fn rereads(&self) -> bool {
        false
    }

    /// Whether it needs a cursor to tell which rows are new.
    fn needs_cursor(&self) -> bool {
        true
    }

    /// Which of `$cursorFrom`, `$from` and `$to` its options use, so that the asset must have them.
    fn parameters(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Whether it is read by a query. It can then give one partition, and it answers `existingKeys` itself.
    fn answers_queries(&self) -> bool {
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
    /// The greatest published value of the cursor column.
    pub cursor: Option<&'a Cursor>,
    /// For a source that is read again, the value to read from. With none, it is read from the start.
    pub reread_from: Option<&'a Cursor>,
    pub partition: Option<&'a Partition>,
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
