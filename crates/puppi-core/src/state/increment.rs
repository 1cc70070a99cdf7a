//! Incremental assets: a write is latest's rows and a batch, and carries its own cursor.

use std::fmt;

use serde::Serialize;

use crate::MaterializationId;
use crate::declare::incremental::Incremental;
use crate::declare::schema::ColumnType;

/// The greatest value of the cursor column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Cursor {
    #[serde(rename = "type")]
    pub kind: ColumnType,
    pub text: String,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// What an incremental write added, and to what.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Increment {
    /// `None` for a write made from nothing.
    pub base: Option<MaterializationId>,
    /// The batch is the table's last rows, this many, in files of their own.
    pub batch: u64,
    pub cursor: Option<Cursor>,
    pub declared: Incremental,
}

/// Tells one version of a file from another without reading it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stamp {
    pub bytes: u64,
    /// Its time of change, or an object store's tag.
    pub version: String,
    /// Of its bytes, which settles whether a file that was only touched has changed.
    pub digest: Option<crate::Digest>,
}
