//! How an incremental asset's batches join its table.

/// What SQL calls the cursor.
pub const CURSOR_PARAMETER: &str = "$cursorFrom";

/// How an asset's batches join its table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Incremental {
    /// Only a file source has none.
    pub cursor: Option<String>,
    pub primary_key: Vec<String>,
}
