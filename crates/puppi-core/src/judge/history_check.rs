//! Two checks that nobody declares. They hold a write against what its asset had before, and show only when they fail.

use super::result::{CheckResult, Outcome};
use crate::MaterializationId;
use crate::declare::check::Severity;

/// An incremental asset was built from nothing, and lacks rows that it had.
pub const LOST_ROWS: &str = "history.lost_rows";
/// The write brings back the rows that a rollback took away.
pub const ROLLED_BACK: &str = "history.rolled_back";

pub fn is_one(result: &CheckResult) -> bool {
    [LOST_ROWS, ROLLED_BACK].contains(&result.name.as_str())
}

/// `cause` says why the rows may be gone for good.
pub fn lost_rows(lost: u64, rows: u64, id: MaterializationId, cause: &str) -> CheckResult {
    let rows = crate::wording::count(rows, "row");
    failure(LOST_ROWS, format!("built from nothing, it would lose {lost} of the {rows} of {id}: {cause}"))
}

pub fn rolled_back(id: MaterializationId) -> CheckResult {
    failure(ROLLED_BACK, format!("it has the very rows that were rolled back with {id}"))
}

fn failure(name: &str, detail: String) -> CheckResult {
    CheckResult::new(name, Severity::Block, Outcome::Fail, Some(detail))
}
