//! Incremental assets: a write is latest's rows and a batch, and carries its own cursor.

use super::cursor::Cursor;
use super::safe_point::SafePoint;
use crate::MaterializationId;
use crate::declare::incremental::Incremental;

/// What an incremental write added, and to what.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Increment {
    /// `None` for a write made from nothing.
    pub base: Option<MaterializationId>,
    /// The batch is the table's last rows, this many, in files of their own.
    pub batch: u64,
    /// How many of the base's rows it took out, other than by replacing them with rows of the same key.
    pub removed: u64,
    /// The rows of the last file or batch that had any, which `volume` compares the next one with.
    pub last_delivery: u64,
    pub cursor: Option<Cursor>,
    /// For a source whose rows can turn up below its cursor.
    pub safe_point: Option<SafePoint>,
    pub declared: Incremental,
}
