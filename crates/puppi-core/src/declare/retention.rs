//! How long an asset's materializations are kept.

use std::time::Duration;

/// A materialization stays while either limit that is set keeps it. With neither, all stay.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Retention {
    /// Keeps this many of the newest.
    pub keep: Option<u64>,
    /// Keeps those younger than this.
    pub max_age: Option<Duration>,
}
