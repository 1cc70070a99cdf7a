//! Values into the rows of a binary `COPY`.

use std::fmt::Write;

use bytes::{BufMut, BytesMut};
use postgres_protocol::types;
use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Error, Result};
use puppi_postgres::driver::types::Type;
use puppi_table::values::arrays::value_at;
use puppi_table::values::spelling::decimal_parts;
use puppi_table::{Batch, Value};

use super::{EPOCH_DAYS, EPOCH_MICROS};

/// What a binary `COPY` starts and ends with. The driver's own writer takes one row at a time, on the connection's thread.
pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const END: &[u8] = &[0xff, 0xff];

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
pub fn fits(encoding: Encoding, target: &Type) -> bool {
    use ColumnType::*;
    let Some(kind) = encoding.kind() else { return false };
    matches!(
        (kind, target.clone()),
        (_, Type::TEXT | Type::VARCHAR | Type::BPCHAR)
            | (Json | Integer | Float | Boolean, Type::JSON | Type::JSONB)
            | (Boolean, Type::BOOL)
            | (Integer, Type::INT2 | Type::INT4 | Type::INT8)
            | (Float, Type::FLOAT8)
            | (Integer | Decimal, Type::NUMERIC)
            | (String, Type::UUID)
            | (Binary, Type::BYTEA)
            | (Date, Type::DATE)
            | (Time, Type::TIME)
            | (Timestamp, Type::TIMESTAMP | Type::TIMESTAMPTZ)
            | (Interval, Type::INTERVAL)
    )
}

#[derive(Clone)]
pub struct TableColumn {
    /// A type that [`fits`] the column.
    pub kind: Type,
    /// The column reads as JSON only because its values have several types.
    pub mixed: bool,
    /// It has a precision, as `timestamp(3)` has, and so is meant to round.
    pub rounds: bool,
}

pub fn encode(batch: &Batch, targets: &[TableColumn]) -> Result<BytesMut> {
    for (column, target) in batch.columns.iter().zip(targets) {
        if !target.rounds && [Type::TIME, Type::TIMESTAMP, Type::TIMESTAMPTZ, Type::INTERVAL].contains(&target.kind) {
            crate::check_micros(&column.name, &column.array, column.encoding)?;
        }
    }
    let mut out = BytesMut::with_capacity(batch.rows() * targets.len() * 16);
    for row in 0..batch.rows() {
        out.put_i16(targets.len() as i16);
        for (column, target) in batch.columns.iter().zip(targets) {
            let (value, start) = (value_at(&column.array, column.encoding, row), out.len());
            out.put_i32(-1);
            if value != Value::Null {
                let value = match value {
                    Value::Json(json) if target.mixed && ![Type::JSON, Type::JSONB].contains(&target.kind) => {
                        Value::Text(serde_json::from_str::<String>(&json).map_or(json, Into::into))
                    }
                    other => other,
                };
                write(&mut out, &value, &target.kind).ok_or_else(|| {
                    Error::failed(format!("the value {value} does not fit the table's column \"{}\"", column.name))
                })?;
                let length = (out.len() - start - 4) as i32;
                out[start..start + 4].copy_from_slice(&length.to_be_bytes());
            }
        }
    }
    Ok(out)
}

/// A value that is not null, in the binary form of the type with this oid. `None` if it does not fit.
pub fn write_binary(out: &mut BytesMut, value: &Value, oid: u32) -> Option<()> {
    write(out, value, &Type::from_oid(oid)?)
}

fn write(out: &mut BytesMut, value: &Value, target: &Type) -> Option<()> {
    match (value, target) {
        (_, &Type::JSON | &Type::JSONB) => {
            // The version of the binary form.
            out.extend((*target == Type::JSONB).then_some(1_u8));
            types::text_to_sql(&value.to_json(), out);
        }
        (Value::Text(text), &Type::UUID) => types::uuid_to_sql(uuid::Uuid::try_parse(text).ok()?.into_bytes(), out),
        (Value::Text(text), _) => types::text_to_sql(text, out),
        (_, &Type::TEXT | &Type::VARCHAR | &Type::BPCHAR) => write!(out, "{value}").ok()?,
        (Value::Decimal(text), _) => numeric(out, text)?,
        (_, &Type::NUMERIC) => numeric(out, &value.to_string())?,
        (Value::Integer(whole), &Type::INT2) => types::int2_to_sql((*whole).try_into().ok()?, out),
        (Value::Integer(whole), &Type::INT4) => types::int4_to_sql((*whole).try_into().ok()?, out),
        (Value::Integer(whole), _) => types::int8_to_sql(*whole, out),
        (Value::Float(float), _) => types::float8_to_sql(*float, out),
        (Value::Boolean(boolean), _) => types::bool_to_sql(*boolean, out),
        (Value::Binary(bytes), _) => types::bytea_to_sql(bytes, out),
        (Value::Date(days), _) => types::date_to_sql(days.checked_sub(EPOCH_DAYS)?, out),
        (Value::Time(nanos), _) => types::time_to_sql(nanos / 1000, out),
        (Value::Timestamp(nanos), _) => {
            types::timestamp_to_sql((nanos.div_euclid(1000) - EPOCH_MICROS).try_into().ok()?, out)
        }
        (Value::Interval { months, days, nanos }, _) => {
            types::int8_to_sql(nanos / 1000, out);
            [days, months].into_iter().for_each(|part| types::int4_to_sql(*part, out));
        }
        (Value::Null | Value::Json(_), _) => return None,
    }
    Some(())
}

/// Digits in base 10,000, after their count, the power of the first, the sign and the scale.
fn numeric(out: &mut BytesMut, text: &str) -> Option<()> {
    let (negative, whole, fraction) = decimal_parts(text)?;
    let (before, after) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    let padding = std::iter::repeat_n(b'0', before * 4 - whole.len());
    let mut digits = padding.chain(whole.bytes()).chain(fraction.bytes()).chain(std::iter::repeat(b'0'));
    let groups: Vec<i16> = (0..before + after)
        .map(|_| digits.by_ref().take(4).fold(0, |sum, digit| sum * 10 + i16::from(digit - b'0')))
        .collect();
    // PostgreSQL leaves out the groups of zeros at both ends, and its clients count on that.
    let (groups, weight) = match groups.iter().position(|own| *own != 0).zip(groups.iter().rposition(|own| *own != 0)) {
        Some((first, last)) => (&groups[first..=last], before as i16 - 1 - first as i16),
        None => (&[][..], 0),
    };
    let header = [groups.len() as i16, weight, if negative { 0x4000 } else { 0 }, fraction.len() as i16];
    header.iter().chain(groups).for_each(|part| out.put_i16(*part));
    Some(())
}
