//! The order of cursor values, and the greatest of them.

use std::cmp::Ordering;

use futures::TryStreamExt;
use puppi_core::declare::incremental::Incremental;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::state::increment::Cursor;
use puppi_core::{Error, Result};

use crate::values::spelling::decimal_parts;
use crate::{Table, Value};

/// `None` for values that have no order between them, such as a word and a number.
pub fn order(one: &Value, other: &Value) -> Option<Ordering> {
    use Value::*;
    match (one, other) {
        (Integer(a), Integer(b)) | (Time(a), Time(b)) => Some(a.cmp(b)),
        (Timestamp(a), Timestamp(b)) => Some(a.cmp(b)),
        (Date(a), Date(b)) => Some(a.cmp(b)),
        (Text(a), Text(b)) => Some(a.cmp(b)),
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
) -> Result<(Option<Cursor>, Option<Error>)> {
    let Some(name) = &declared.cursor else { return Ok((None, None)) };
    let kind = schema.and_then(|schema| schema.kind_of(name));
    let fits = |value: &Value| {
        let is_declared = kind.zip(value.kind()).is_none_or(|(declared, observed)| declared.accepts(observed));
        is_declared && order(value, value).is_some()
    };
    let mut greatest = from.and_then(|from| Value::from_display(&from.text, from.kind)).filter(fits);
    let (mut batches, mut odd) = (table.select(&[name]).read_stored(first..table.rows()), None);
    while let Some(batch) = batches.try_next().await? {
        for value in (0..batch.rows()).flat_map(|row| batch.row(row)).filter(|value| *value != Value::Null) {
            match greatest.as_ref().map_or(Some(Ordering::Greater), |greatest| order(&value, greatest)) {
                Some(Ordering::Greater) if fits(&value) => greatest = Some(value.into_owned()),
                Some(Ordering::Less | Ordering::Equal) => {}
                _ => odd = odd.or(value.kind()),
            }
        }
    }
    let cursor = greatest.and_then(|value| Some(Cursor { kind: value.kind()?, text: value.to_string() }));
    let key_error = odd.map(|odd: ColumnType| {
        let beside = cursor.as_ref().map(|cursor| format!(" beside its {} values", cursor.kind)).unwrap_or_default();
        Error::failed(format!("the cursor column \"{name}\" has a {odd} value that has no order{beside}"))
            .hint("a cursor is of one type: a number, a timestamp, a date, a time or a string")
    });
    Ok((cursor, key_error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_and_integers_are_ordered_by_value() {
        let ascending = ["-10", "-9.5", "-0.01", "0", "0.001", "0.10", "2", "10.0", "100000000000000000000.5"];
        for (i, one) in ascending.iter().enumerate() {
            for (j, other) in ascending.iter().enumerate() {
                let ordered = order(&Value::whole((*one).into()), &Value::Decimal((*other).into()));
                assert_eq!(ordered, Some(i.cmp(&j)), "{one} {other}");
            }
        }
        assert_eq!(order(&Value::Decimal("-0.0".into()), &Value::Integer(0)), Some(Ordering::Equal));
        assert_eq!(order(&Value::Text("1".into()), &Value::Integer(0)), None);
    }
}
