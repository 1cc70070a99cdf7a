//! Giving stored values another type. A value is converted only where the other type has its equal.

use std::collections::HashMap;

use futures::TryStreamExt;
use puppi_core::Result;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::schema::{ColumnType, Schema};

use super::spelling::{DAY_NANOS, decimal_parts, parse_date};
use super::{Value, is_safe_integer};
use crate::Table;

/// The type that each of these columns is to have.
pub type Casts = HashMap<String, ColumnType>;

/// The columns that do not have their declared types.
pub fn to_declared(observed: &Observed, schema: Option<&Schema>) -> Casts {
    let declared = observed.columns.iter().filter_map(|column| Some((column, schema?.kind_of(&column.name)?)));
    declared
        .filter(|(column, kind)| !column.satisfies(*kind))
        .map(|(column, kind)| (column.name.clone(), kind))
        .collect()
}

pub async fn is_possible(table: &Table, casts: &Casts) -> Result<bool> {
    for (name, kind) in casts {
        let mut batches = table.select(&[name]).read_stored(0..table.rows());
        while let Some(batch) = batches.try_next().await? {
            let mut values = (0..batch.rows()).flat_map(|row| batch.row(row));
            if !values.all(|value| value.cast(*kind).kind().is_none_or(|cast| kind.accepts(cast))) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

impl Value<'_> {
    /// Its equal in that type, or else itself.
    pub fn cast(self, to: ColumnType) -> Self {
        match self.kind() {
            Some(own) if !to.accepts(own) => self.equal_in(to).unwrap_or(self),
            _ => self,
        }
    }

    fn equal_in(&self, to: ColumnType) -> Option<Value<'static>> {
        let spelt = match self {
            Self::Float(number) if is_safe_integer(*number) || to != ColumnType::String => format!("{number}"),
            Self::Json(text) => serde_json::from_str(text).unwrap_or_else(|_| text.to_string()),
            Self::Binary(bytes) => String::from_utf8(bytes.to_vec()).ok()?,
            other => other.to_string(),
        };
        let text = spelt.trim();
        let number = decimal_parts(text).map(|(_, whole, fraction)| (whole, fraction.trim_end_matches('0')));
        Some(match (self, to) {
            (_, ColumnType::String) => Value::Text(spelt.into()),
            (Self::Text(_), ColumnType::Binary) => Value::Binary(spelt.into_bytes().into()),
            (Self::Boolean(value), ColumnType::Integer) => Value::Integer(i64::from(*value)),
            (_, ColumnType::Integer) if number?.1.is_empty() => Value::Integer(text.split('.').next()?.parse().ok()?),
            (_, ColumnType::Float) => {
                // A float stands for the shortest digits that lead to it.
                let (float, (whole, fraction)) = (text.parse::<f64>().ok()?, number?);
                let shortest = format!("{float}");
                let (_, own_whole, own_fraction) = decimal_parts(&shortest)?;
                let is_equal =
                    (own_whole.trim_start_matches('0'), own_fraction) == (whole.trim_start_matches('0'), fraction);
                is_equal.then_some(Value::Float(float))?
            }
            (_, ColumnType::Boolean) => match text.to_ascii_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "1" => Value::Boolean(true),
                "false" | "f" | "no" | "n" | "0" => Value::Boolean(false),
                _ => return None,
            },
            (_, ColumnType::Timestamp) if text.len() == 10 => {
                Value::Timestamp(i128::from(parse_date(text)?) * DAY_NANOS)
            }
            (Self::Timestamp(nanos), _) => {
                Some(Value::moment(*nanos, Some(to))).filter(|value| value.kind() == Some(to))?
            }
            _ => Some(Value::string(text.to_owned().into(), Some(to))).filter(|value| value.kind() == Some(to))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_cast_only_to_its_equal() {
        use ColumnType::*;
        let text = |text: &'static str| Value::Text(text.into());
        for (value, to, cast) in [
            (Value::Integer(7), String, Some("7")),
            (Value::Float(2.0), String, Some("2")),
            (Value::Float(2.0), Integer, Some("2")),
            (Value::Float(2.5), Integer, None),
            (Value::Float(1e300), Integer, None),
            (Value::Float(0.1), Decimal, Some("0.1")),
            (Value::Float(f64::NAN), Decimal, None),
            (Value::Decimal("12.50".into()), Float, Some("12.5")),
            (Value::Decimal("0.12345678901234567891".into()), Float, None),
            (text(" -12.00"), Integer, Some("-12")),
            (text("n/a"), Float, None),
            (text("2025-03-05"), Date, Some("2025-03-05")),
            (Value::Date(1), Timestamp, Some("1970-01-02T00:00:00Z")),
            (Value::Timestamp(DAY_NANOS), Date, Some("1970-01-02")),
            (Value::Timestamp(1), Date, None),
            (Value::Integer(2), Boolean, None),
        ] {
            let result = value.clone().cast(to);
            match cast {
                Some(cast) => assert_eq!((result.kind(), result.to_string().as_str()), (Some(to), cast)),
                None => assert_eq!(result.to_string(), value.to_string(), "{value} as {to}"),
            }
            assert_eq!(result.kind() == Some(to), cast.is_some(), "{value} as {to}");
        }
    }
}
