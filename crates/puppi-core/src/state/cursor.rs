//! How far an incremental asset has read.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::declare::schema::ColumnType;

/// The greatest value of the cursor column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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
