//! How the other checks depend on the contract: when their answers mean nothing, and when a waiver carries over.

use super::contract::{ColumnFault, Fault, Verdict};
use super::verdicts::Verdicts;
use crate::columns::encoding::{Encoding, ReadColumn};
use crate::declare::check::{Check, CheckKind, Freshness};
use crate::declare::schema::ColumnType;

/// Whether the check is `freshness`, and values of the wrong type in its column were waived.
/// The table then has no newest moment, though each later batch has one.
pub fn has_waived_moments(base: &Verdicts, check: &Check) -> bool {
    let CheckKind::Freshness(Freshness { column, .. }) = &check.kind else { return false };
    let column_fault = |kind| ColumnFault { column: column.clone(), fault: Fault::Type(kind) };
    [ColumnType::Timestamp, ColumnType::Date].into_iter().any(|kind| base.has_waived(&column_fault(kind)))
}

/// Whether the check is a `unique` of the whole table, whose failure on the base was waived.
pub fn has_waived_repeats(base: &Verdicts, check: &Check) -> bool {
    base.has_waived_check(check) && matches!(check.kind, CheckKind::Unique { .. }) && check.sees_whole_table()
}

/// Why a check's answer means nothing, when the contract has found a column gone or of another type.
/// `used` are the names that the check uses as columns, and `errored` is whether it could not be evaluated.
pub fn why_not_run(
    check: &Check,
    used: &[String],
    errored: bool,
    contract: &Verdict,
    columns: &[ReadColumn],
) -> Option<String> {
    let broken = contract
        .problems
        .iter()
        .map(|problem| &problem.column_fault)
        .filter(|column_fault| column_fault.fault != Fault::Nulls);
    let column_fault = broken
        .clone()
        .find(|column_fault| used.contains(&column_fault.column))
        .or_else(|| broken.clone().next().filter(|_| errored))?;
    // Text compares with a number or a date without complaint, and wrongly. Equality of two values is still sound.
    let reads_as_text = |name: &String| {
        columns.iter().any(|column| column.name == *name && matches!(column.encoding, Encoding::Json | Encoding::Text))
    };
    let misleads = !matches!(check.kind, CheckKind::Unique { .. })
        && broken
            .clone()
            .any(|column_fault| used.contains(&column_fault.column) && reads_as_text(&column_fault.column));
    let problem = match column_fault.fault {
        Fault::Type(declared) => format!("is not all {declared}"),
        _ => "is missing".into(),
    };
    (errored || misleads).then(|| format!("the contract failed: {} {problem}", column_fault.column))
}
