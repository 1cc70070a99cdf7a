//! The checks that nobody declares. They hold a write against what its asset had before, and show only when they fail.

use std::fmt::Display;

use super::result::{CheckResult, Outcome};
use crate::MaterializationId;
use crate::columns::observed::Observed;
use crate::declare::check::Severity;
use crate::state::files_read::{Arrival, FilesRead, Relation};
use crate::wording::{count, listed};

/// An incremental asset was built from nothing, and lacks rows that it had.
pub const LOST_ROWS: &str = "history.lost_rows";
/// The write brings back the rows that a rollback took away.
pub const ROLLED_BACK: &str = "history.rolled_back";
/// An input's rows came late or were corrected, and it is in doubt what that does to an incremental model's rows.
pub const LATE_ROWS: &str = "history.late_rows";
/// A file has changed since it was read. No waiver covers this: it takes a choice.
pub const FILE_CHANGED: &str = "file.changed";
/// A delivered file cannot be read, or is not a part of this table.
pub const FILE_UNREADABLE: &str = "file.unreadable";

pub const ALL: [&str; 5] = [LOST_ROWS, ROLLED_BACK, LATE_ROWS, FILE_CHANGED, FILE_UNREADABLE];

pub fn is_one(result: &CheckResult) -> bool {
    ALL.contains(&result.name.as_str())
}

/// Whether it is about the asset's history, and points at no rows or files.
pub fn is_of_history(result: &CheckResult) -> bool {
    [LOST_ROWS, ROLLED_BACK, LATE_ROWS].contains(&result.name.as_str())
}

/// `cause` says why the rows may be gone for good.
pub fn lost_rows(lost: u64, rows: u64, id: MaterializationId, cause: &str) -> CheckResult {
    let rows = count(rows, "row");
    failure(LOST_ROWS, format!("built from nothing, it would lose {lost} of the {rows} of {id}: {cause}"))
}

pub fn lost_rows_of_partition(rows: u64, before: u64, id: MaterializationId) -> CheckResult {
    let (rows, before) = (count(rows, "row"), count(before, "row"));
    failure(
        LOST_ROWS,
        format!("built again, it has {rows} where {id} has {before}, which may not be there to read any more"),
    )
}

pub fn rolled_back(id: MaterializationId) -> CheckResult {
    failure(ROLLED_BACK, format!("it has the very rows that were rolled back with {id}"))
}

pub fn late_rows(doubt: impl Display) -> CheckResult {
    failure(LATE_ROWS, doubt.to_string())
}

pub fn file_changed(arrivals: &[Arrival], read: &FilesRead) -> Option<CheckResult> {
    let files = read.files();
    let changed = arrivals.iter().filter_map(|arrival| match arrival.relation {
        Relation::Changed { file } => Some((&arrival.name, *files.get(&file)?)),
        _ => None,
    });
    let changed: Vec<_> = changed.collect();
    let finding = match changed[..] {
        [] => return None,
        [(name, old)] if *name != old.name => format!("{name} has the rows of {}, which is gone", old.name),
        [(name, old)] if old.gone => format!("{name} is back with the rows that were read from it"),
        [(name, _)] => format!("{name} has changed since it was read"),
        _ => format!("{} have changed since they were read", listed(changed.iter().map(|(name, _)| name))),
    };
    let limit = match changed.iter().all(|(_, old)| read.can_locate(old.file)) {
        true => "",
        false => "; its earlier rows are not on record, so only a full refresh can replace them",
    };
    Some(failure(FILE_CHANGED, format!("{finding}, and may be a correction or a new delivery{limit}")))
}

pub fn file_unreadable(cause: impl Display) -> CheckResult {
    failure(FILE_UNREADABLE, cause.to_string())
}

/// A file that shares no column with the table, as an error page does. `added` is a column that puppi gave it.
pub fn foreign_file(name: &str, own: &Observed, table: Option<&Observed>, added: Option<&str>) -> Option<CheckResult> {
    let names: Vec<_> =
        own.columns.iter().map(|column| column.name.as_str()).filter(|name| Some(*name) != added).collect();
    let is_status = |word: &str| {
        word.get(..3).and_then(|code| code.parse().ok()).is_some_and(|code: u16| (400..600).contains(&code))
    };
    let is_foreign = match table.filter(|table| table.rows > 0) {
        Some(table) => !names.is_empty() && names.iter().all(|name| table.column(name).is_none()),
        None => matches!(names[..], [only] if only.starts_with('<') || own.rows == 0 && is_status(only)),
    };
    is_foreign.then(|| {
        file_unreadable(format!(
            "{name} has none of the table's columns, but {}",
            listed(names.iter().map(|name| format!("\"{name}\"")))
        ))
    })
}

fn failure(name: &str, detail: String) -> CheckResult {
    CheckResult::new(name, Severity::Block, Outcome::Fail, Some(detail))
}
