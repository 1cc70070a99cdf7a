//! How an incremental asset's batches join its table.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// What SQL calls the cursor.
pub const CURSOR_PARAMETER: &str = "$cursorFrom";

/// How an asset's batches join its table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Incremental {
    /// Only a file source or a history table can have none.
    pub cursor: Option<String>,
    pub primary_key: Vec<String>,
    /// The column that says of a row that its key is to be removed.
    pub deleted: Option<String>,
    /// Its producer gives all the current rows, and the table keeps each version of them.
    pub is_history: bool,
}

impl Incremental {
    /// The columns that tell rows apart: the key, or else the cursor.
    pub fn identity(&self) -> &[String] {
        if self.primary_key.is_empty() { self.cursor.as_slice() } else { &self.primary_key }
    }
}

/// The columns that a history table adds to each version of a row.
pub const VALID_FROM: &str = "valid_from";
pub const VALID_TO: &str = "valid_to";

/// What a change of code does to the rows that an asset keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnCodeChange {
    Rebuild,
    Keep,
}

/// What a file is that has changed since it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum OnChange {
    /// A correction, whose rows take the place of those that it gave before.
    Replace,
    /// A new delivery under an old name.
    Append,
}

/// What becomes of the files that come after a held one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnHold {
    #[default]
    Wait,
    Continue,
}
