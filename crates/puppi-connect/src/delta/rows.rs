//! A table's columns in Delta's types, and its rows as files with statistics.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::path::Path;

use futures::TryStreamExt;
use itertools::Itertools;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::fail_point::step;
use puppi_core::{Context, Error, Result};
use puppi_table::threads::blocking;
use puppi_table::values::arrays;
use puppi_table::{Batch, ExportFormat, Exporter, Progress, Table, Value};
use serde_json::{Map, json};

/// Longer text would make the log large, and has no range.
const LONGEST_BOUND: usize = 64;
const MILLISECOND: i128 = 1_000_000;

/// What Delta has no type for is text.
pub fn columns(table: &Table) -> Result<Vec<ReadColumn>> {
    if table.columns().is_empty() {
        return Err(Error::invalid("a Delta table needs a column, and the input has none").hint("declare its schema"));
    } else if let Some(twice) = table.columns().iter().duplicates_by(|own| own.name.to_lowercase()).next() {
        return Err(Error::invalid(format!(
            "Delta takes \"{}\" for another column's name, in another letter case",
            twice.name
        ))
        .hint("rename it in a model"));
    }
    let encoding = |own: Encoding| match own {
        Encoding::TimestampNanos => Encoding::TimestampMicros,
        _ if type_name(own) == "string" => Encoding::Text,
        _ => own,
    };
    Ok(table
        .columns()
        .iter()
        .map(|own| ReadColumn { name: own.name.clone(), encoding: encoding(own.encoding) })
        .collect())
}

fn type_name(encoding: Encoding) -> String {
    match encoding {
        Encoding::Boolean => "boolean",
        Encoding::Integer => "long",
        Encoding::Float => "double",
        Encoding::Binary => "binary",
        Encoding::Date => "date",
        Encoding::TimestampMicros => "timestamp",
        Encoding::Decimal(scale) => return format!("decimal(38,{scale})"),
        _ => "string",
    }
    .into()
}

pub fn fields(columns: &[ReadColumn]) -> Vec<serde_json::Value> {
    columns
        .iter()
        .map(|own| json!({ "name": own.name, "type": type_name(own.encoding), "nullable": true, "metadata": {} }))
        .collect()
}

/// Gives the file's size, and its statistics.
pub async fn write(
    table: &Table,
    rows: Range<u64>,
    columns: &[ReadColumn],
    path: &Path,
    progress: &Progress,
) -> Result<(u64, String)> {
    let failed = format!("cannot write {}", path.display());
    let exporter =
        Exporter::new(BufWriter::new(File::create(path).context(&failed)?), ExportFormat::Parquet, columns.to_vec())?;
    let (mut state, mut batches) = ((exporter, vec![Seen::default(); columns.len()]), table.read(rows.clone()));
    while let Some(batch) = batches.try_next().await? {
        progress.add(batch.rows() as u64);
        let add = move || {
            // Other kinds of time become text, which keeps every digit.
            for own in batch.columns.iter().filter(|own| own.encoding == Encoding::TimestampNanos) {
                crate::check_micros(&own.name, &own.array, own.encoding)?;
            }
            note(&mut state.1, &batch);
            state.0.write(&batch).map(|()| state)
        };
        state = blocking(add).await?;
        step("deliver.rows").context(&failed)?;
    }
    let size = state.0.finish()?.get_ref().metadata().context(&failed)?.len();
    let [mut least, mut greatest, mut nulls] = [(); 3].map(|()| Map::new());
    for (column, seen) in columns.iter().zip(state.1) {
        nulls.insert(column.name.clone(), seen.nulls.into());
        let bounds =
            seen.range.filter(|_| !seen.is_unordered).and_then(|[low, high]| bound(low, false).zip(bound(high, true)));
        if let Some((low, high)) = bounds {
            least.insert(column.name.clone(), low);
            greatest.insert(column.name.clone(), high);
        }
    }
    let stats =
        json!({ "numRecords": rows.end - rows.start, "minValues": least, "maxValues": greatest, "nullCount": nulls });
    Ok((size, stats.to_string()))
}

#[derive(Clone, Default)]
struct Seen {
    nulls: u64,
    range: Option<[Value<'static>; 2]>,
    /// Whether it has values that no range is known to hold for every reader, such as NaN.
    is_unordered: bool,
}

fn order(one: &Value, other: &Value) -> Option<std::cmp::Ordering> {
    match (one, other) {
        (Value::Integer(one), Value::Integer(other)) => Some(one.cmp(other)),
        (Value::Float(one), Value::Float(other)) => one.partial_cmp(other),
        (Value::Text(one), Value::Text(other)) => Some(one.cmp(other)),
        (Value::Date(one), Value::Date(other)) => Some(one.cmp(other)),
        (Value::Timestamp(one), Value::Timestamp(other)) => Some(one.cmp(other)),
        _ => None,
    }
}

fn note(all: &mut [Seen], batch: &Batch) {
    for (seen, column) in all.iter_mut().zip(&batch.columns) {
        seen.nulls += column.array.logical_null_count() as u64;
        let values = (0..batch.rows()).map(|row| arrays::value_at(&column.array, column.encoding, row));
        for value in values.filter(|own| *own != Value::Null) {
            let [low, high] = seen.range.get_or_insert_with(|| [(); 2].map(|()| value.clone().into_owned()));
            match order(&value, low).zip(order(&value, high)) {
                Some((to_low, _)) if to_low.is_lt() => *low = value.into_owned(),
                Some((_, to_high)) if to_high.is_gt() => *high = value.into_owned(),
                Some(_) => {}
                None => {
                    seen.is_unordered = true;
                    break;
                }
            }
        }
    }
}

/// Delta has a moment to the millisecond.
fn bound(value: Value, is_upper: bool) -> Option<serde_json::Value> {
    let in_usual_years = |own: Value| Some(own.to_string()).filter(|text| text.find('-') == Some(4)).map(Into::into);
    match value {
        Value::Integer(number) => Some(number.into()),
        Value::Float(number) => number.is_finite().then(|| number.into()),
        Value::Text(text) => (text.len() <= LONGEST_BOUND).then(|| text.into()),
        Value::Timestamp(nanos) => {
            let nanos = nanos + if is_upper { MILLISECOND - 1 } else { 0 };
            in_usual_years(Value::Timestamp(nanos - nanos.rem_euclid(MILLISECOND)))
        }
        other => in_usual_years(other),
    }
}
