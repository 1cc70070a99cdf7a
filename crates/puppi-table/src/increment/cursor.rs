//! The order of cursor values, and the greatest of them.

use std::cmp::Ordering;
use std::ops::Range;

use futures::TryStreamExt;
use puppi_core::declare::incremental::Incremental;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::state::cursor::Cursor;
use puppi_core::state::safe_point::{SafePoint, TextOrder};
use puppi_core::{Error, Result, Timestamp};

use crate::values::spelling::{DAY_NANOS, decimal_parts};
use crate::{RowFilter, Table, Value};

/// `None` for values that have no order between them, such as a word and a number.
pub fn order(one: &Value, other: &Value, text_order: TextOrder) -> Option<Ordering> {
    use Value::*;
    match (one, other) {
        (Integer(a), Integer(b)) | (Time(a), Time(b)) => Some(a.cmp(b)),
        (Timestamp(a), Timestamp(b)) => Some(a.cmp(b)),
        (Date(a), Date(b)) => Some(a.cmp(b)),
        (Text(a), Text(b)) => Some(match text_order {
            TextOrder::Bytes => a.cmp(b),
            TextOrder::IgnoringCase => a.to_lowercase().cmp(&b.to_lowercase()),
            TextOrder::Hexadecimal => {
                a.split('/').map(|part| (part.len(), part)).cmp(b.split('/').map(|part| (part.len(), part)))
            }
        }),
        (Float(a), Float(b)) => a.partial_cmp(b),
        (Integer(a), Float(b)) => (*a as f64).partial_cmp(b),
        (Float(a), Integer(b)) => a.partial_cmp(&(*b as f64)),
        (Integer(_) | Decimal(_), Integer(_) | Decimal(_)) => order_decimals(&one.to_string(), &other.to_string()),
        _ => None,
    }
}

fn order_decimals(one: &str, other: &str) -> Option<Ordering> {
    fn parts(text: &str) -> Option<(bool, (usize, &str, &str))> {
        let (negative, whole, fraction) = decimal_parts(text)?;
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        Some((negative && whole.len() + fraction.len() > 0, (whole.len(), whole, fraction)))
    }
    Some(match (parts(one)?, parts(other)?) {
        ((true, one), (true, other)) => other.cmp(&one),
        ((one_negative, one), (other_negative, other)) => other_negative.cmp(&one_negative).then(one.cmp(&other)),
    })
}

/// The greatest of `from` and the cursor values from row `first` on; and what is wrong, if some have no order.
pub async fn advance(
    from: Option<&Cursor>,
    table: &Table,
    first: u64,
    declared: &Incremental,
    schema: Option<&Schema>,
    text_order: TextOrder,
) -> Result<(Option<Cursor>, Option<Error>)> {
    let Some(name) = &declared.cursor else { return Ok((None, None)) };
    let kind = schema.and_then(|schema| schema.kind_of(name));
    let fits = |value: &Value| {
        let is_declared = kind.zip(value.kind()).is_none_or(|(declared, observed)| declared.accepts(observed));
        is_declared && order(value, value, text_order).is_some()
    };
    let mut greatest = from.and_then(value_of).filter(fits);
    let (mut batches, mut odd) = (table.select(&[name]).read_stored(first..table.rows()), None);
    while let Some(batch) = batches.try_next().await? {
        for value in (0..batch.rows()).flat_map(|row| batch.row(row)).filter(|value| *value != Value::Null) {
            match greatest.as_ref().map_or(Some(Ordering::Greater), |greatest| order(&value, greatest, text_order)) {
                Some(Ordering::Greater) if fits(&value) => greatest = Some(value.into_owned()),
                Some(Ordering::Less | Ordering::Equal) => {}
                _ => odd = odd.or(value.kind()),
            }
        }
    }
    let cursor = greatest.as_ref().and_then(cursor_of);
    let key_error = odd.map(|odd: ColumnType| {
        let beside = cursor.as_ref().map(|cursor| format!(" beside its {} values", cursor.kind)).unwrap_or_default();
        Error::failed(format!("the cursor column \"{name}\" has a {odd} value that has no order{beside}"))
            .hint("a cursor is of one type: a number, a timestamp, a date, a time or a string")
    });
    Ok((cursor, key_error))
}

/// The greater of a cursor, and the cursor values of these rows that have an order with it.
pub async fn past(
    cursor: Option<&Cursor>,
    (table, rows): (&Table, &RowFilter),
    name: &String,
    text_order: TextOrder,
) -> Result<Option<Cursor>> {
    let Some(mut greatest) = cursor.and_then(value_of) else { return Ok(None) };
    let (mut batches, mut numbers) = (table.select(&[name]).read_stored(0..table.rows()), 0..);
    while let Some(batch) = batches.try_next().await? {
        let wanted = (0..batch.rows()).zip(&mut numbers).filter(|(_, number)| rows.keeps(*number));
        for value in wanted.flat_map(|(row, _)| batch.row(row)) {
            if order(&value, &greatest, text_order) == Some(Ordering::Greater) {
                greatest = value.into_owned();
            }
        }
    }
    Ok(cursor_of(&greatest))
}

pub fn value_of(cursor: &Cursor) -> Option<Value<'_>> {
    Value::from_display(&cursor.text, cursor.kind)
}

fn cursor_of(value: &Value) -> Option<Cursor> {
    Some(Cursor { kind: value.kind()?, text: value.to_string() })
}

/// Where a source is to be read from, so that a `>` gives every row that its last read could not see.
/// `None` stands for the start.
pub async fn reread_from(table: &Table, name: &String, cursor: &Cursor, point: &SafePoint) -> Result<Option<Cursor>> {
    let (moment, text_order) = (&point.moment, point.moment.text_order);
    let is_below = |one: &Value, other: &Value| order(one, other, text_order) == Some(Ordering::Less);
    let earliest = match value_of(cursor) {
        Some(own @ (Value::Timestamp(_) | Value::Date(_))) => {
            let is_past = |value: &Value| time_of(value).is_some_and(|time| time <= moment.now);
            let newest = if is_past(&own) {
                Some(own.clone())
            } else {
                greatest_where(table, name, text_order, is_past).await?
            };
            let earliest = moment.earliest_unseen(newest.as_ref().and_then(time_of).unwrap_or(moment.now));
            let nanos = i128::from(earliest.timestamp_micros()) * 1000;
            Some(if cursor.kind == ColumnType::Date {
                Value::Date(nanos.div_euclid(DAY_NANOS) as i32)
            } else {
                Value::Timestamp(nanos)
            })
        }
        own => own
            .zip(point.settled.as_ref().and_then(value_of))
            .map(|(own, settled)| if is_below(&own, &settled) { own } else { settled }),
    };
    let below = match earliest {
        Some(Value::Timestamp(nanos)) => Some(Value::Timestamp(nanos - 1000)),
        Some(Value::Date(days)) => Some(Value::Date(days - 1)),
        Some(Value::Integer(number)) if number > i64::from(i16::MIN) => Some(Value::Integer(number - 1)),
        Some(earliest) => greatest_where(table, name, text_order, |value| is_below(value, &earliest)).await?,
        None => None,
    };
    Ok(below.as_ref().and_then(cursor_of))
}

/// Keeps those of these rows that `> cursor` would not select.
pub async fn not_above(
    table: &Table,
    name: &String,
    rows: Range<u64>,
    cursor: Option<&Cursor>,
    text_order: TextOrder,
) -> Result<RowFilter> {
    let (mut low, cursor) = (RowFilter::keeping_none(table), cursor.and_then(value_of));
    let mark = |row, value: Value| {
        if cursor.as_ref().is_none_or(|cursor| order(&value, cursor, text_order) != Some(Ordering::Greater)) {
            low.keep_row(row);
        }
    };
    each_value(table, name, rows, mark).await?;
    Ok(low)
}

/// Keeps the rows that are below the cursor.
pub async fn below(table: &Table, name: &String, cursor: &Cursor) -> Result<RowFilter> {
    let (mut low, cursor) = (RowFilter::keeping_all(table), value_of(cursor).unwrap_or(Value::Null));
    let mark = |row, value: Value| {
        _ = order(&value, &cursor, TextOrder::Bytes).is_some_and(Ordering::is_ge).then(|| low.drop_row(row))
    };
    each_value(table, name, 0..table.rows(), mark).await?;
    Ok(low)
}

/// The greatest value of `table` that is below `late`.
pub async fn just_below(table: &Table, name: &String, late: &Value<'_>) -> Result<Option<Cursor>> {
    let is_below = |value: &Value| order(value, late, TextOrder::Bytes) == Some(Ordering::Less);
    Ok(greatest_where(table, name, TextOrder::Bytes, is_below).await?.as_ref().and_then(cursor_of))
}

fn time_of(value: &Value) -> Option<Timestamp> {
    let nanos = match value {
        Value::Timestamp(nanos) => *nanos,
        Value::Date(days) => i128::from(*days) * DAY_NANOS,
        _ => return None,
    };
    Timestamp::from_timestamp_micros(i64::try_from(nanos.div_euclid(1000)).ok()?)
}

async fn greatest_where(
    table: &Table,
    name: &String,
    text_order: TextOrder,
    counts: impl Fn(&Value) -> bool,
) -> Result<Option<Value<'static>>> {
    let mut greatest = None;
    let compare = |_, value: Value| {
        if counts(&value)
            && greatest.as_ref().is_none_or(|known| order(&value, known, text_order) == Some(Ordering::Greater))
        {
            greatest = Some(value.into_owned());
        }
    };
    each_value(table, name, 0..table.rows(), compare).await?;
    Ok(greatest)
}

/// Tells each row's number, and its value in one column. It tells nothing if the table has no such column.
pub async fn each_value(
    table: &Table,
    name: &String,
    rows: Range<u64>,
    mut tell: impl FnMut(u64, Value),
) -> Result<()> {
    let (mut batches, mut numbers) = (table.select(&[name]).read_stored(rows.clone()), rows);
    while let Some(batch) = batches.try_next().await? {
        (0..batch.rows()).flat_map(|row| batch.row(row)).zip(&mut numbers).for_each(|(value, row)| tell(row, value));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_and_integers_are_ordered_by_value() {
        let ascending = ["-10", "-9.5", "-0.01", "0", "0.001", "0.10", "2", "10.0", "100000000000000000000.5"];
        for (i, one) in ascending.iter().enumerate() {
            for (j, other) in ascending.iter().enumerate() {
                let ordered = order(&Value::whole((*one).into()), &Value::Decimal((*other).into()), TextOrder::Bytes);
                assert_eq!(ordered, Some(i.cmp(&j)), "{one} {other}");
            }
        }
        assert_eq!(order(&Value::Decimal("-0.0".into()), &Value::Integer(0), TextOrder::Bytes), Some(Ordering::Equal));
        assert_eq!(order(&Value::Text("1".into()), &Value::Integer(0), TextOrder::Bytes), None);
    }
}
