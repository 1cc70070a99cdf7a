//! What checking gives to the commit.

use puppi_core::Error;
use puppi_core::plan::decision::Candidate;
use puppi_table::Written;

/// A write that has been checked and is not stored yet, with its files.
pub(super) struct CheckedWrite {
    pub candidate: Candidate,
    pub written: Written,
    /// What the first check that threw, threw.
    pub thrown: Option<Error>,
    /// Where the batch is of several files, the indexes of those that do not pass by themselves.
    pub failing_files: Vec<usize>,
    pub may_set_aside: bool,
}
