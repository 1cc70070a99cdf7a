//! Which rows go because their keys have been deleted.

use std::ops::Range;

use itertools::Itertools;
use puppi_core::declare::incremental::Incremental;
use puppi_core::declare::schema::ColumnType;
use puppi_core::wording::listed;
use puppi_core::{Error, Result};

use super::cursor::each_value;
use crate::{RowFilter, Table, Value, compare};

/// Those of these rows that say that their key is deleted, and why a value says neither that nor the opposite.
pub async fn marked(table: &Table, rows: Range<u64>, declared: &Incremental) -> Result<(RowFilter, Option<Error>)> {
    let (mut marked, mut error) = (RowFilter::keeping_none(table), None);
    let Some(name) = &declared.deleted else { return Ok((marked, None)) };
    let judge = |row, value: Value| match value.cast(ColumnType::Boolean).cast(ColumnType::Timestamp) {
        Value::Null | Value::Boolean(false) => {}
        Value::Boolean(true) | Value::Timestamp(_) => marked.keep_row(row),
        other => {
            let message = format!("`deleted` names the column \"{name}\", in which {other} is no boolean and no time");
            error.get_or_insert(Error::failed(message));
        }
    };
    each_value(table, name, rows, judge).await?;
    Ok((marked, error))
}

/// Those of the rows whose key `existing` does not have. It has the key's columns by name, or else only those, in order.
pub async fn lacking(rows: compare::Rows<'_>, key: &[String], existing: &Table) -> Result<RowFilter> {
    let given = compare::names(existing);
    let theirs = if existing.rows() == 0 || key.iter().all(|name| given.contains(name)) { key } else { &given };
    let error = |fault: String| Err(Error::invalid(format!("`existingKeys` {fault}")));
    if theirs.len() != key.len() {
        return error(format!("gives {}, and the `primaryKey` is {}", listed(&given), listed(key)));
    }
    let kind = |table: &Table, name: &str| table.observed().column(name)?.kind();
    for (name, other) in key.iter().zip_eq(theirs) {
        // No key would match, and every row would go.
        if let (Some(own), Some(given)) = (kind(rows.0, name), kind(existing, other))
            && own != given
            && !(own.is_number() && given.is_number())
        {
            return error(format!("gives \"{other}\" as {given}, and the table has it as {own}"));
        }
    }
    let found = compare::among(rows, (existing, &RowFilter::keeping_all(existing)), [key, theirs]).await?;
    Ok(rows.1.and(&found.inverse()))
}
