//! Values into the rows of a binary `COPY`.

use std::io::Write;

use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Error, Result};
use puppi_table::values::arrays::value_at;
use puppi_table::values::spelling::decimal_parts;
use puppi_table::{Batch, Value};

use super::{EPOCH_DAYS, EPOCH_MICROS, oid};

/// The type of a column that puppi creates.
pub fn type_name(encoding: Encoding) -> &'static str {
    match encoding.kind().unwrap_or(ColumnType::String) {
        ColumnType::String => "text",
        ColumnType::Integer => "bigint",
        ColumnType::Float => "double precision",
        ColumnType::Timestamp => "timestamptz",
        ColumnType::Decimal => "numeric",
        ColumnType::Binary => "bytea",
        ColumnType::Json => "jsonb",
        same => same.name(),
    }
}

/// Whether such values can be written in the binary form of the type `target`.
pub fn fits(encoding: Encoding, target: u32) -> bool {
    use ColumnType::*;
    let Some(kind) = encoding.kind() else { return true };
    matches!(
        (kind, target),
        (_, oid::TEXT | oid::VARCHAR | oid::BPCHAR)
            | (Json | Integer | Float | Boolean, oid::JSON | oid::JSONB)
            | (Boolean, oid::BOOL)
            | (Integer, oid::INT2 | oid::INT4 | oid::INT8)
            | (Float, oid::FLOAT8)
            | (Integer | Decimal, oid::NUMERIC)
            | (String, oid::UUID)
            | (Binary, oid::BYTEA)
            | (Date, oid::DATE)
            | (Time, oid::TIME)
            | (Timestamp, oid::TIMESTAMP | oid::TIMESTAMPTZ)
            | (Interval, oid::INTERVAL)
    )
}

#[derive(Clone, Copy)]
pub struct TableColumn {
    /// A type that [`fits`] the column.
    pub kind: u32,
    /// The column reads as JSON only because its values have several types.
    pub mixed: bool,
}

pub fn encode(batch: &Batch, targets: &[TableColumn]) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(batch.rows() * targets.len() * 16);
    for row in 0..batch.rows() {
        out.extend((targets.len() as i16).to_be_bytes());
        for (column, target) in batch.columns.iter().zip(targets) {
            let (value, start) = (value_at(&column.array, column.encoding, row), out.len());
            out.extend((-1_i32).to_be_bytes());
            if value != Value::Null {
                let value = match value {
                    Value::Json(json) if target.mixed && ![oid::JSON, oid::JSONB].contains(&target.kind) => {
                        Value::Text(serde_json::from_str::<String>(&json).map_or(json, Into::into))
                    }
                    other => other,
                };
                write(&mut out, &value, target.kind).ok_or_else(|| {
                    Error::failed(format!("the value {value} does not fit the table's column \"{}\"", column.name))
                })?;
                let length = (out.len() - start - 4) as i32;
                out[start..start + 4].copy_from_slice(&length.to_be_bytes());
            }
        }
    }
    Ok(out)
}

fn write(out: &mut Vec<u8>, value: &Value, target: u32) -> Option<()> {
    match (value, target) {
        (_, oid::JSON | oid::JSONB) => {
            // The version of the binary form.
            out.extend((target == oid::JSONB).then_some(1));
            out.extend(value.to_json().as_bytes());
        }
        (Value::Text(text), oid::UUID) => {
            let digits = text.replace('-', "");
            let is_whole = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            out.extend(u128::from_str_radix(&digits, 16).ok().filter(|_| is_whole)?.to_be_bytes());
        }
        (Value::Text(text), _) => out.extend(text.as_bytes()),
        (_, oid::TEXT | oid::VARCHAR | oid::BPCHAR) => write!(out, "{value}").ok()?,
        (Value::Decimal(text), _) => numeric(out, text)?,
        (_, oid::NUMERIC) => numeric(out, &value.to_string())?,
        (Value::Integer(whole), oid::INT2) => out.extend(i16::try_from(*whole).ok()?.to_be_bytes()),
        (Value::Integer(whole), oid::INT4) => out.extend(i32::try_from(*whole).ok()?.to_be_bytes()),
        (Value::Integer(whole), _) => out.extend(whole.to_be_bytes()),
        (Value::Float(float), _) => out.extend(float.to_be_bytes()),
        (Value::Boolean(boolean), _) => out.push(u8::from(*boolean)),
        (Value::Binary(bytes), _) => out.extend_from_slice(bytes),
        (Value::Date(days), _) => out.extend(days.checked_sub(EPOCH_DAYS)?.to_be_bytes()),
        (Value::Time(nanos), _) => out.extend((nanos / 1000).to_be_bytes()),
        (Value::Timestamp(nanos), _) => {
            out.extend(i64::try_from(nanos.div_euclid(1000) - EPOCH_MICROS).ok()?.to_be_bytes())
        }
        (Value::Interval { months, days, nanos }, _) => {
            out.extend((nanos / 1000).to_be_bytes().into_iter().chain(days.to_be_bytes()).chain(months.to_be_bytes()))
        }
        (Value::Null | Value::Json(_), _) => return None,
    }
    Some(())
}

/// Digits in base 10,000, after their count, the power of the first, the sign and the scale.
fn numeric(out: &mut Vec<u8>, text: &str) -> Option<()> {
    let (negative, whole, fraction) = decimal_parts(text)?;
    let (before, after) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    let header = [(before + after) as i16, before as i16 - 1, if negative { 0x4000 } else { 0 }, fraction.len() as i16];
    out.extend(header.into_iter().flat_map(i16::to_be_bytes));
    let padding = std::iter::repeat_n(b'0', before * 4 - whole.len());
    let mut digits = padding.chain(whole.bytes()).chain(fraction.bytes()).chain(std::iter::repeat(b'0'));
    for _ in 0..before + after {
        out.extend(digits.by_ref().take(4).fold(0_i16, |sum, digit| sum * 10 + i16::from(digit - b'0')).to_be_bytes());
    }
    Some(())
}
