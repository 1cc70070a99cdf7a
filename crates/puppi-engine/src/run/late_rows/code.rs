//! Code cannot be asked what some rows alone would give. It is told to read from further back, and what it then gives
//! takes the place of the stored rows from there on.

use std::collections::HashMap;

use itertools::Itertools;
use puppi_core::Result;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::graph::Graph;
use puppi_core::declare::producer::Producer;
use puppi_core::declare::schema::ColumnType;
use puppi_core::judge::undeclared;
use puppi_core::state::cursor::Cursor;
use puppi_core::state::safe_point::TextOrder;
use puppi_table::increment::{NewRows, cursor};
use puppi_table::{RowFilter, Table, Value, Written, compare};

use super::InputChange;
use super::unit::Unit;
use crate::Project;
use crate::run::Inputs;
use crate::run::attempt_context::AttemptContext;
use crate::run::base::{BaseWrite, Rereading};
use crate::store::reading::Opened;

/// The inputs that count are the incremental ones or, if it has none, all of them.
pub(in crate::run) async fn prepare_code(
    project: &Project,
    graph: &Graph,
    asset: &Asset,
    inputs: &Inputs,
    base: &mut BaseWrite,
) -> Result<()> {
    let declared = asset.batches().filter(|_| asset.role == Role::Model && asset.producer == Producer::Code);
    let (Some(declared), Some(opened)) = (declared, &base.opened) else { return Ok(()) };
    let (Some(name), Some(cursor)) = (&declared.cursor, base.cursor(asset).await?) else { return Ok(()) };
    let all = asset.inputs.iter().filter_map(|key| graph.get(key.as_str())).collect_vec();
    let has_incremental = all.iter().any(|input| input.keeps_rows());
    let counted = all.into_iter().filter(|input| input.keeps_rows() || !has_incremental).collect_vec();
    let (mut late, mut expired, mut may_lose) = (Vec::new(), Vec::new(), 0_u64);
    let (mut has_changed, mut is_complete, mut has_column) = (false, true, false);
    for input in &counted {
        let now = (&inputs.versions, &inputs.tables);
        let change = InputChange::find(project, input, &opened.materialization, now).await?;
        let Some(change) = change.filter(|change| change.is_corrected || change.removed.is_some()) else { continue };
        let key_of_input = input.batches().map(|own| &own.primary_key).filter(|key| !key.is_empty());
        // The new version of a row replaces the old one in the model as it did in the input.
        let follows_by_key = key_of_input == Some(&declared.primary_key) && !change.has_lost_keys;
        (has_changed, is_complete) = (true, is_complete && change.is_complete());
        for (column, units) in columns_of_cursor(&change.added.0, name, &cursor).await? {
            has_column = true;
            let mut balance = HashMap::<String, (Value<'static>, i64)>::new();
            for (rows, sign) in [(Some(&change.added), 1), (change.removed.as_ref().filter(|_| !follows_by_key), -1)] {
                let Some((table, rows)) = rows else { continue };
                let low = |row, value: Value| {
                    let value = units
                        .iter()
                        .filter_map(|unit| unit.start(&value, cursor.kind))
                        .reduce(earlier)
                        .unwrap_or(value);
                    if rows.keeps(row) && cursor::value_of(&cursor).is_some_and(|own| is_at_most(&value, &own)) {
                        balance.entry(value.to_string()).or_insert_with(|| (value.into_owned(), 0)).1 += sign;
                    }
                };
                let first = rows.kept_rows().first().copied().unwrap_or(table.rows());
                cursor::each_value(table, &column, first..table.rows(), low).await?;
            }
            for (value, more) in balance.into_values() {
                match more {
                    _ if change.is_corrected || more > 0 => late.push(value),
                    0 => {}
                    _ => expired.push(value),
                }
            }
        }
        if change.is_corrected {
            may_lose = may_lose.saturating_add(change.removed.as_ref().map_or(u64::MAX, |(_, rows)| rows.kept()));
        }
    }
    if has_changed
        && is_complete
        && !has_column
        && is_computed(asset, (opened, name, &cursor), &counted, inputs).await?
    {
        let superseded = RowFilter::keeping_all(&opened.table);
        base.rereading = Some(Rereading { from: None, superseded, may_lose, lacks_rows: false });
        base.published = None;
        base.note = Some(format!("no input has the values of \"{name}\", so all is read again to find any late rows"));
        return Ok(());
    }
    let Some(earliest) = late.into_iter().reduce(earlier) else {
        return Ok(());
    };
    let from = cursor::just_below(&opened.table, name, &earliest).await?;
    let superseded = match &from {
        Some(_) => cursor::not_above(&opened.table, name, 0..opened.table.rows(), from.as_ref(), TextOrder::Bytes)
            .await?
            .inverse(),
        None => RowFilter::keeping_all(&opened.table),
    };
    let lacks_rows = expired.iter().any(|value| is_at_most(&earliest, value));
    base.rereading = Some(Rereading { from, superseded, may_lose, lacks_rows });
    base.note = Some(format!("an input has late or corrected rows, so it is read again from {earliest}"));
    Ok(())
}

/// Whether the code makes its cursor of its inputs' values, in a way that no column of theirs shows. It does not if it
/// has another source of rows, or if it counts.
async fn is_computed(
    asset: &Asset,
    (base, name, cursor): (&Opened, &String, &Cursor),
    counted: &[&Asset],
    inputs: &Inputs,
) -> Result<bool> {
    let write = &base.materialization.write;
    if write.volatile || write.reads.is_none() || asset.always {
        return Ok(false);
    }
    for input in counted {
        if !columns_of_cursor(inputs.tables.get(input.key.as_str())?, name, cursor).await?.is_empty() {
            return Ok(false);
        }
    }
    let mut counts = false;
    cursor::each_value(&base.table, name, 0..base.table.rows(), |_, own| {
        counts |= matches!(own, Value::Integer(0 | 1))
    })
    .await?;
    Ok(!counts)
}

pub(in crate::run) async fn after_code(work: &mut AttemptContext<'_>, written: Written) -> Result<NewRows> {
    let Some(Rereading { from, superseded, may_lose, lacks_rows }) = work.base.rereading.take() else {
        return Ok(written.into());
    };
    let (stored, mut given) = (superseded.kept(), written.observed.rows);
    if let (None, Some(base), Some(declared)) = (from, &work.base.opened, work.asset.batches()) {
        let identity = if declared.primary_key.is_empty() { declared.cursor.as_slice() } else { &declared.primary_key };
        let again = written.table(work.asset.schema());
        if identity.iter().all(|name| again.observed().column(name).is_some()) {
            given = stored - compare::lacking(&base.table, &again, identity).await?;
        }
    }
    if lacks_rows {
        let doubt = "an input has rows below the cursor that are new, and no longer has all that it had";
        work.faults.push(undeclared::late_rows(doubt.to_owned()));
    } else if stored > given.saturating_add(may_lose) {
        let doubt = format!("the code was asked again for {stored} stored rows, and gave only {given}");
        work.faults.push(undeclared::late_rows(doubt));
    }
    Ok(NewRows { superseded: Some(superseded), ..written.into() })
}

fn is_at_most(one: &Value, other: &Value) -> bool {
    cursor::order(one, other, TextOrder::Bytes).is_some_and(|order| order.is_le())
}

fn earlier<'a>(one: Value<'a>, other: Value<'a>) -> Value<'a> {
    if is_at_most(&one, &other) { one } else { other }
}

/// The input's column of the cursor's name or, since code may rename it, each one in which the cursor's value is found.
/// Failing that, each whose dates or times give that value when they are cut down, with the units that they may be cut to.
async fn columns_of_cursor(table: &Table, name: &str, cursor: &Cursor) -> Result<Vec<(String, Vec<Unit>)>> {
    let Some(wanted) = cursor::value_of(cursor) else { return Ok(Vec::new()) };
    let gives = |unit: Unit, value: &Value| unit.start(value, cursor.kind).as_ref() == Some(&wanted);
    let units = Unit::ALL.into_iter().filter(|unit| gives(*unit, &wanted)).collect_vec();
    let is_time = |kind| matches!(kind, ColumnType::Date | ColumnType::Timestamp);
    let is_number = |kind| matches!(kind, ColumnType::Integer | ColumnType::Float | ColumnType::Decimal);
    let is_alike = |kind| kind == cursor.kind || is_time(kind) && !units.is_empty();
    let named = table
        .observed()
        .column(name)
        .filter(|own| own.kind().is_none_or(|kind| is_alike(kind) || is_number(kind) && is_number(cursor.kind)));
    let (mut same, mut cut) = (Vec::new(), Vec::new());
    let candidates = match named {
        Some(_) if units.is_empty() => Vec::new(),
        Some(own) => vec![own],
        None => table.observed().columns.iter().filter(|own| own.kind().is_some_and(is_alike)).collect(),
    };
    for column in candidates {
        let (mut has_it, mut gives_it) = (false, false);
        let look = |_, value: Value| {
            has_it |= wanted == value;
            gives_it = gives_it || units.iter().any(|unit| gives(*unit, &value));
        };
        cursor::each_value(table, &column.name, 0..table.rows(), look).await?;
        same.extend(has_it.then(|| (column.name.clone(), Vec::new())));
        cut.extend(gives_it.then(|| (column.name.clone(), units.clone())));
    }
    let by_name = named.map(|own| (own.name.clone(), Vec::new())).into_iter().collect();
    Ok([same, cut].into_iter().find(|found| !found.is_empty()).unwrap_or(by_name))
}
