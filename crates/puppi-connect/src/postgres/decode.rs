//! Rows of a binary `COPY` into observed columns.

use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Error, Result};
use puppi_table::values::{Column, arrays, spelling};
use puppi_table::{Chunk, Value};
use sqlx::postgres::{PgTypeInfo, PgTypeKind};

use super::{EPOCH_DAYS, EPOCH_MICROS, oid};

pub struct Field {
    pub name: String,
    kind: ColumnType,
    /// What the server is to make of the column before it sends it, with `{}` for the column.
    pub sent_as: &'static str,
    declared_json: bool,
}

impl Field {
    /// A type with no counterpart comes as its own text, and arrays and rows as JSON.
    pub fn new(name: &str, given: &PgTypeInfo, declared: Option<ColumnType>) -> Self {
        use ColumnType::*;
        let (kind, sent_as) = match given.oid().map_or(0, |oid| oid.0) {
            oid::BOOL => (Boolean, "{}"),
            oid::INT2 | oid::INT4 | oid::INT8 => (Integer, "{}"),
            oid::FLOAT4 | oid::FLOAT8 => (Float, "{}"),
            oid::TEXT | oid::VARCHAR => (String, "{}"),
            oid::BYTEA => (Binary, "{}"),
            oid::DATE => (Date, "{}"),
            oid::TIME => (Time, "{}"),
            oid::TIMESTAMP | oid::TIMESTAMPTZ => (Timestamp, "{}"),
            oid::INTERVAL => (Interval, "{}"),
            oid::NUMERIC => (Decimal, "{}::text"),
            oid::JSON | oid::JSONB => (Json, "{}::text"),
            _ if matches!(given.kind(), PgTypeKind::Array(_) | PgTypeKind::Composite(_) | PgTypeKind::Pseudo) => {
                (Json, "to_jsonb({})::text")
            }
            _ => (String, "{}::text"),
        };
        Self { name: name.to_owned(), kind, sent_as, declared_json: declared == Some(Json) }
    }

    /// What has no counterpart, such as `infinity`, is kept as text, for the contract to judge.
    fn value<'a>(&self, bytes: &'a [u8]) -> Option<Value<'a>> {
        let text = || simdutf8::basic::from_utf8(bytes).ok();
        let whole = |bytes: &[u8]| match bytes.len() {
            2 => Some(i16::from_be_bytes(bytes.try_into().ok()?).into()),
            4 => Some(i32::from_be_bytes(bytes.try_into().ok()?).into()),
            _ => Some(i64::from_be_bytes(bytes.try_into().ok()?)),
        };
        let infinity = |count: i64| Value::Text(if count > 0 { "infinity" } else { "-infinity" }.into());
        Some(match self.kind {
            ColumnType::Boolean => Value::Boolean(bytes != [0]),
            ColumnType::Integer => Value::Integer(whole(bytes)?),
            // By way of its shortest spelling, a `real` 0.1 stays 0.1.
            ColumnType::Float if bytes.len() == 4 => {
                Value::Float(f32::from_be_bytes(bytes.try_into().ok()?).to_string().parse().ok()?)
            }
            ColumnType::Float => Value::Float(f64::from_be_bytes(bytes.try_into().ok()?)),
            ColumnType::String if !self.declared_json => Value::Text(text()?.into()),
            ColumnType::String | ColumnType::Json => Value::json_or_text(text()?.into()),
            ColumnType::Decimal => Value::string(text()?.into(), Some(ColumnType::Decimal)),
            ColumnType::Binary => Value::Binary(bytes.into()),
            ColumnType::Date => match whole(bytes)? as i32 {
                days @ (i32::MIN | i32::MAX) => infinity(days.into()),
                days => Value::Date(days.checked_add(EPOCH_DAYS)?),
            },
            ColumnType::Time => match whole(bytes)?.checked_mul(1000)? {
                nanos if i128::from(nanos) == spelling::DAY_NANOS => Value::Text("24:00:00".into()),
                nanos => Value::Time(nanos),
            },
            ColumnType::Timestamp => match whole(bytes)? {
                micros @ (i64::MIN | i64::MAX) => infinity(micros),
                micros => Value::Timestamp(i128::from(i64::try_from(i128::from(micros) + EPOCH_MICROS).ok()?) * 1000),
            },
            ColumnType::Interval => Value::Interval {
                nanos: whole(bytes.get(..8)?)?.checked_mul(1000)?,
                days: whole(bytes.get(8..12)?)? as i32,
                months: whole(bytes.get(12..)?)? as i32,
            },
        })
    }

    fn column(&self, cells: &[Option<&[u8]>]) -> Result<Column> {
        let unfit = || Error::failed(format!("column \"{}\" has a {} that is out of range", self.name, self.kind));
        let mut values = Vec::with_capacity(cells.len());
        for cell in cells {
            values.push(cell.map_or(Some(Value::Null), |bytes| self.value(bytes)).ok_or_else(unfit)?);
        }
        if values.iter().any(|value| *value != Value::Null) {
            return Ok(Column::from_values(&self.name, &values));
        }
        let encoding = Encoding::plain(self.kind);
        Ok(Column::typed(&self.name, arrays::build(&values, encoding), encoding))
    }
}

/// `bytes` are whole rows, and perhaps the mark that ends them.
pub fn decode(fields: &[Field], bytes: &[u8]) -> Result<Chunk> {
    let (rows, cells) =
        split(fields.len(), bytes).ok_or_else(|| Error::failed("PostgreSQL sent a row that is cut short"))?;
    let columns = fields.iter().zip(&cells).map(|(field, cells)| field.column(cells));
    Ok(Chunk { rows, columns: columns.collect::<Result<_>>()? })
}

type Cells<'a> = Vec<Option<&'a [u8]>>;

fn split(columns: usize, mut bytes: &[u8]) -> Option<(usize, Vec<Cells<'_>>)> {
    let (mut rows, mut cells) = (0, vec![Vec::new(); columns]);
    while !bytes.is_empty() && bytes.split_off(..2)? != [0xff, 0xff] {
        for column in &mut cells {
            column.push(match usize::try_from(i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?)) {
                Ok(length) => Some(bytes.split_off(..length)?),
                Err(_) => None,
            });
        }
        rows += 1;
    }
    Some((rows, cells))
}
