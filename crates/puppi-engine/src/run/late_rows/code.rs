//! Code whose input has late rows is told to read from further back. What it then gives takes the place of the stored
//! rows from there on.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use puppi_core::Result;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::producer::Producer;
use puppi_core::declare::schema::ColumnType;
use puppi_core::judge::undeclared;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::cursor::Cursor;
use puppi_core::state::safe_point::TextOrder;
use puppi_table::increment::{NewRows, cursor};
use puppi_table::{RowFilter, Table, Value, Written, compare};

use super::trial::Trial;
use super::unit::Unit;
use super::{InputChange, is_at_most};
use crate::run::attempt_context::AttemptContext;
use crate::run::base::{BaseWrite, Rereading};
use crate::run::{ActiveRun, Inputs, Log};

/// The inputs that count are the incremental ones or, if it has none, all of them.
pub(in crate::run) async fn prepare_code(
    run: &ActiveRun,
    asset: &Asset,
    inputs: &Inputs,
    base: &mut BaseWrite,
    log: &Arc<Log>,
) -> Result<()> {
    let declared = asset.batches().filter(|_| asset.role == Role::Model && asset.producer == Producer::Code);
    let (Some(declared), Some(opened)) = (declared, &base.opened) else { return Ok(()) };
    let (Some(name), Some(cursor)) = (&declared.cursor, base.cursor(asset).await?) else { return Ok(()) };
    let all = asset.inputs.iter().filter_map(|key| run.context.manifest.assets.get(key.as_str())).collect_vec();
    let has_incremental = all.iter().any(|input| input.keeps_rows());
    let counted = all.into_iter().filter(|input| input.keeps_rows() || !has_incremental).collect_vec();
    let mut changes = Vec::new();
    for input in &counted {
        let now = (&inputs.versions, &inputs.tables);
        let change = InputChange::find(&run.context, input, &opened.materialization, now).await?;
        changes.extend(change.filter(|own| own.is_corrected || own.removed.is_some()).map(|own| (input, own)));
    }

    // A trial gets no rows of the inputs that have the cursor, so that a table which is only joined to them gives nothing.
    let (mut columns, mut others) = (HashMap::new(), inputs.tables.clone());
    for input in counted.iter().filter(|_| !changes.is_empty()) {
        let table = inputs.tables.get(input.key.as_str())?;
        let found = columns_of_cursor(table, name, &cursor).await?;
        if !found.is_empty() {
            others.insert(input.key.as_str(), &table.with_files(Vec::new()));
            columns.insert(&input.key, found);
        }
    }

    let (mut late, mut expired, mut may_lose, mut is_unknown) = (Vec::new(), Vec::new(), 0_u64, false);
    for (input, change) in &changes {
        let key_of_input = input.batches().map(|own| &own.primary_key).filter(|key| !key.is_empty());
        // The new version of a row replaces the old one in the model as it did in the input.
        let follows_by_key = key_of_input == Some(&declared.primary_key) && !change.has_lost_keys;
        let removed = change.removed.as_ref().filter(|_| !follows_by_key);
        let (mut balances, mut is_one_to_one) = (Vec::new(), true);
        if let Some(columns) = columns.get(&input.key) {
            for (column, units) in columns {
                balances.extend(balance((&change.added, removed), (column, units), &cursor).await?);
            }
        } else {
            let note = format!(
                "{} has no column with the values of \"{name}\", so the code is tried on its changes",
                input.key
            );
            log.add(LogLevel::Info, note);
            let trial = Trial { run, asset, input: &input.key, others: &others, base, cursor: (name, &cursor), log };
            let tried = async {
                let came = trial.passed_over(&change.added, false).await?;
                let Some(removed) = removed.filter(|_| change.is_corrected || came.1.kept() > 0) else {
                    return Ok((came, None));
                };
                let went = trial.passed_over(removed, true).await?;
                is_one_to_one = (came.0.rows(), went.0.rows()) == (change.added.1.kept(), removed.1.kept());
                Result::Ok((came, Some(went)))
            };
            match tried.await {
                Ok((came, went)) => balances = balance((&came, went.as_ref()), (name, &[]), &cursor).await?,
                Err(error) => {
                    log.add(LogLevel::Info, format!("the code cannot run on those rows alone: {}", log.mask(error)));
                    is_unknown |= columns.is_empty();
                }
            }
        }
        for (value, more) in balances {
            match more {
                _ if change.is_corrected || more > 0 => late.push(value),
                0 if is_one_to_one => {}
                // A group has both gained and lost rows, and nothing tells whether they are the same ones.
                0 => [&mut late, &mut expired].into_iter().for_each(|values| values.push(value.clone())),
                _ => expired.push(value),
            }
        }
        if change.is_corrected {
            may_lose = may_lose.saturating_add(change.removed.as_ref().map_or(u64::MAX, |(_, rows)| rows.kept()));
        }
    }
    if is_unknown {
        let superseded = RowFilter::keeping_all(&opened.table);
        let lacks_rows = changes.iter().any(|(_, change)| !change.is_complete());
        base.rereading = Some(Rereading { from: None, superseded, may_lose, lacks_rows });
        base.published = None;
        base.note = Some("all is read again to find any late rows".into());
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

/// Each value at or below the cursor that the rows have in a column, and how many more of them came than went.
async fn balance(
    (came, went): (&(Table, RowFilter), Option<&(Table, RowFilter)>),
    (column, units): (&String, &[Unit]),
    cursor: &Cursor,
) -> Result<Vec<(Value<'static>, i64)>> {
    let mut balance = HashMap::<String, (Value<'static>, i64)>::new();
    for (rows, sign) in [(Some(came), 1), (went, -1)] {
        let Some((table, rows)) = rows else { continue };
        let low = |row, value: Value| {
            let starts = units.iter().filter_map(|unit| unit.start(&value, cursor.kind));
            let value = starts.reduce(earlier).unwrap_or(value);
            if rows.keeps(row) && cursor::value_of(cursor).is_some_and(|own| is_at_most(&value, &own)) {
                balance.entry(value.to_string()).or_insert_with(|| (value.into_owned(), 0)).1 += sign;
            }
        };
        let first = rows.kept_rows().first().copied().unwrap_or(table.rows());
        cursor::each_value(table, column, first..table.rows(), low).await?;
    }
    Ok(balance.into_values().collect())
}

pub(in crate::run) async fn after_code(work: &mut AttemptContext<'_>, written: Written) -> Result<NewRows> {
    let Some(Rereading { from, superseded, may_lose, lacks_rows }) = work.base.rereading.take() else {
        return Ok(written.into());
    };
    let (stored, mut given) = (superseded.kept(), written.observed.rows);
    if let (None, Some(base), Some(declared)) = (from, &work.base.opened, work.asset.batches()) {
        let (identity, again) = (declared.identity(), written.table(work.asset.schema()));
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
    let is_alike = |kind| kind == cursor.kind || is_time(kind) && !units.is_empty();
    let named = table
        .observed()
        .column(name)
        .filter(|own| own.kind().is_none_or(|kind| is_alike(kind) || kind.is_number() && cursor.kind.is_number()));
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
