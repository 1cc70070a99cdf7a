//! One thing that is wrong with a write, with rows that show it.

use itertools::Itertools;
use puppi_core::Hint;
use puppi_core::declare::check::Severity;
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::plan::lineage::LinkedColumn;
use serde::Serialize;
use ts_rs::TS;

use crate::Sample;

#[derive(Debug, Serialize, TS)]
pub struct Finding {
    pub check: String,
    /// The column at fault, if there is just one.
    pub column: Option<String>,
    /// Exactly how many rows offend; `None` for a check that does not point at rows.
    pub count: Option<u64>,
    pub rows: Sample,
    /// Where each sample row is: its file and line, or its number in the write.
    pub places: Vec<String>,
    /// Every column at fault.
    pub columns: Vec<String>,
    /// The columns of other assets that those feed.
    pub feeds: Vec<LinkedColumn>,
    pub severity: Severity,
    pub result: Outcome,
    pub waived: bool,
    pub detail: Option<String>,
    #[serde(flatten)]
    pub hint: Hint,
    /// Selects all the offending rows.
    pub query: Option<String>,
}

impl Finding {
    pub(super) fn new(result: &CheckResult, columns: Vec<String>) -> Self {
        Self {
            check: result.name.clone(),
            column: columns.iter().exactly_one().ok().cloned(),
            count: None,
            rows: Sample::default(),
            places: Vec::new(),
            columns,
            feeds: Vec::new(),
            severity: result.severity,
            result: result.result,
            waived: result.waived,
            detail: result.detail.clone(),
            hint: Hint::default(),
            query: None,
        }
    }
}
