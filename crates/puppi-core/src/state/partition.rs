//! The writes of a partitioned asset.
//!
//! Each partition is written, judged, held and rolled back as a table of its own. Whenever its latest moves, the same
//! commit publishes a write of the whole table, which has that partition's files in the place of its earlier ones.

use crate::columns::encoding::Encoding;
use crate::declare::partition::{Calendar, Partition};
use crate::{AssetKey, Digest, MaterializationId};

/// What a write of one partition has besides its rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    pub partition: Partition,
    /// Whether the partition had ended when it was built.
    pub is_complete: bool,
    pub reads: Vec<InputRead>,
}

/// The rows of an input that a partition was built from.
#[derive(Debug, Clone, PartialEq)]
pub struct InputRead {
    pub key: AssetKey,
    pub window: Window,
    pub digest: Digest,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Window {
    Whole,
    /// Of a partitioned input, those that overlap these seconds.
    Partitions {
        from: i64,
        to: i64,
    },
    /// Of any other, the files that can have such values.
    Values(Limit),
}

/// The values of a time or a date that a query lets through, in the units of its encoding.
#[derive(Debug, Clone, PartialEq)]
pub struct Limit {
    pub column: String,
    pub encoding: Encoding,
    pub least: i64,
    pub greatest: i64,
}

/// How a write of the whole table differs from its base.
#[derive(Debug, Clone, PartialEq)]
pub struct PartChange {
    pub calendar: Calendar,
    /// When the partition begins, and the write that it now has.
    pub partition: i64,
    pub part: Option<MaterializationId>,
    /// How many such writes came before it.
    pub number: u64,
}
