//! Incremental assets: a write is latest's rows and a batch, and carries its own cursor.

use std::fmt;

use serde::Serialize;

use crate::asset::{Asset, Role};
use crate::materialization::Materialization;
use crate::schema::ColumnType;
use crate::{Error, MaterializationId};

/// What SQL calls the cursor.
pub const CURSOR_PARAMETER: &str = "$cursorFrom";

/// How an asset's batches join its table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Incremental {
    /// Only a file source has none.
    pub cursor: Option<String>,
    pub primary_key: Vec<String>,
}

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

/// Whether a change of code makes the asset start again from nothing. A source may not be able to.
pub fn is_rebuilt(asset: &Asset, latest: &Materialization) -> bool {
    asset.role != Role::Source && latest.write.code != asset.code
}

/// The write that `later` carries on from: the base of a batch, or what a whole table replaced.
pub fn predecessor(later: &Materialization) -> Option<MaterializationId> {
    later.write.increment.as_ref().map_or(later.standing.replaced, |increment| increment.base)
}

/// What to say when a batch meets a quarantined latest.
pub fn quarantined_base(asset: &Asset, base: MaterializationId) -> String {
    let key = &asset.key;
    format!(
        "its latest, {base}, is quarantined, and an append never clears a quarantine: \
         use `puppi release {key}`, `puppi rollback {key}` or `puppi run --full-refresh {key}`"
    )
}

/// Before it has a value, an undeclared cursor has no type, and `$cursorFrom - interval '1 day'` is taken for an interval.
pub fn hint_at_cursor(asset: &Asset, error: Error) -> Error {
    let cursor = asset.incremental.as_ref().and_then(|incremental| incremental.cursor.as_ref());
    match cursor.filter(|_| asset.cursor_kind().is_none() && error.message.to_lowercase().contains("interval")) {
        Some(name) => error.hint(format!(
            "declare \"{name}\" in the schema, so that {CURSOR_PARAMETER} has its type from the first run"
        )),
        None => error,
    }
}
