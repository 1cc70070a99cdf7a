//! One of several equal stretches of rows.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Slice {
    pub index: u64,
    pub count: u64,
}

impl Slice {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    pub(super) fn of(self, rows: u64) -> Range<u64> {
        rows * self.index / self.count..rows * (self.index + 1) / self.count
    }
}
