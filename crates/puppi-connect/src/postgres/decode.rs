//! A query's rows into observed columns.

use postgres_protocol::types;
use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Error, Result};
use puppi_postgres::driver::Row;
use puppi_postgres::driver::types::{FromSql, Type};
use puppi_table::values::{Column, arrays, spelling};
use puppi_table::{Chunk, Value};

use super::{EPOCH_DAYS, EPOCH_MICROS, columns};

/// In any other style than ISO, a zone is only letters, which may be read back as another zone's.
const RANGE_IN_ISO: &str = "
    case when isempty({}) is not false or current_setting('datestyle') like 'ISO%' then {}::text
    else concat(left({}::text, 1), to_json(lower({})), ',', to_json(upper({})), right({}::text, 1)) end";

/// A value of any type, in its binary form.
struct Bytes<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Bytes<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub struct Field {
    pub name: String,
    kind: ColumnType,
    /// What the server is to make of the column before it sends it, with `{}` for the column.
    pub sent_as: &'static str,
    declared_json: bool,
}

/// The type that one of PostgreSQL's is read as, and what the server is to make of it first.
fn kind_of(given: &Type) -> Option<(ColumnType, &'static str)> {
    use ColumnType::*;
    Some(match *given {
        Type::BOOL => (Boolean, "{}"),
        Type::INT2 | Type::INT4 | Type::INT8 => (Integer, "{}::bigint"),
        Type::FLOAT4 | Type::FLOAT8 => (Float, "{}"),
        Type::BYTEA => (Binary, "{}"),
        Type::DATE => (Date, "{}"),
        Type::TIME => (Time, "{}"),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => (Timestamp, "{}"),
        Type::INTERVAL => (Interval, "{}"),
        Type::NUMERIC => (Decimal, "{}::text"),
        Type::JSON | Type::JSONB => (Json, "{}::text"),
        Type::TSTZ_RANGE | Type::TS_RANGE | Type::DATE_RANGE => (String, RANGE_IN_ISO),
        Type::VOID => (String, "{}::text"),
        _ => return None,
    })
}

impl Field {
    /// A type with no counterpart comes as its own text, and arrays and rows as JSON.
    pub fn new(given: &columns::Column, declared: Option<ColumnType>) -> Self {
        use ColumnType::*;
        let (kind, sent_as) = match given.kind.as_ref().and_then(kind_of) {
            Some(known) => known,
            _ if ["A", "C", "P"].contains(&&*given.category) => (Json, "to_jsonb({})::text"),
            _ => (String, "{}::text"),
        };
        Self { name: given.name.clone(), kind, sent_as, declared_json: declared == Some(Json) }
    }

    /// What has no counterpart, such as `infinity`, is kept as text, for the contract to judge.
    fn value<'a>(&self, bytes: &'a [u8]) -> Option<Value<'a>> {
        let text = || simdutf8::basic::from_utf8(bytes).ok();
        let infinity = |count: i64| Value::Text(if count > 0 { "infinity" } else { "-infinity" }.into());
        Some(match self.kind {
            ColumnType::Boolean => Value::Boolean(types::bool_from_sql(bytes).ok()?),
            ColumnType::Integer => Value::Integer(types::int8_from_sql(bytes).ok()?),
            // By way of its shortest spelling, a `real` 0.1 stays 0.1.
            ColumnType::Float if bytes.len() == 4 => {
                Value::Float(types::float4_from_sql(bytes).ok()?.to_string().parse().ok()?)
            }
            ColumnType::Float => Value::Float(types::float8_from_sql(bytes).ok()?),
            ColumnType::String if !self.declared_json => Value::Text(text()?.into()),
            ColumnType::String => Value::declared_json(text()?.into()),
            ColumnType::Json => Value::json_or_text(text()?.into()),
            ColumnType::Decimal => Value::string(text()?.into(), Some(ColumnType::Decimal)),
            ColumnType::Binary => Value::Binary(bytes.into()),
            ColumnType::Date => match types::date_from_sql(bytes).ok()? {
                days @ (i32::MIN | i32::MAX) => infinity(days.into()),
                days => Value::Date(days.checked_add(EPOCH_DAYS)?),
            },
            ColumnType::Time => match types::time_from_sql(bytes).ok()?.checked_mul(1000)? {
                nanos if i128::from(nanos) == spelling::DAY_NANOS => Value::Text("24:00:00".into()),
                nanos => Value::Time(nanos),
            },
            ColumnType::Timestamp => match types::timestamp_from_sql(bytes).ok()? {
                micros @ (i64::MIN | i64::MAX) => infinity(micros),
                micros => Value::Timestamp(i128::from(i64::try_from(i128::from(micros) + EPOCH_MICROS).ok()?) * 1000),
            },
            ColumnType::Interval => Value::Interval {
                nanos: types::int8_from_sql(bytes.get(..8)?).ok()?.checked_mul(1000)?,
                days: types::int4_from_sql(bytes.get(8..12)?).ok()?,
                months: types::int4_from_sql(bytes.get(12..)?).ok()?,
            },
        })
    }

    fn column(&self, rows: &[Row], index: usize) -> Result<Column> {
        let unfit =
            || Error::failed(format!("column \"{}\" has a value that is out of range for {}", self.name, self.kind));
        let mut values = Vec::with_capacity(rows.len());
        for row in rows {
            let cell = row.get::<_, Option<Bytes>>(index);
            values.push(cell.map_or(Some(Value::Null), |Bytes(bytes)| self.value(bytes)).ok_or_else(unfit)?);
        }
        if values.iter().any(|value| *value != Value::Null) {
            return Ok(Column::from_values(&self.name, &values));
        }
        let encoding = Encoding::plain(self.kind);
        Ok(Column::typed(&self.name, arrays::build(&values, encoding), encoding))
    }
}

/// A value in the binary form of the type with this oid. `None` if it is no such value.
pub fn binary_value(bytes: &[u8], oid: u32) -> Option<Value<'_>> {
    let kind = match Type::from_oid(oid)? {
        Type::INT2 => return types::int2_from_sql(bytes).ok().map(|own| Value::Integer(own.into())),
        Type::INT4 => return types::int4_from_sql(bytes).ok().map(|own| Value::Integer(own.into())),
        Type::OID => return types::oid_from_sql(bytes).ok().map(|own| Value::Integer(own.into())),
        Type::UUID => return Some(Value::Text(uuid::Uuid::from_slice(bytes).ok()?.to_string().into())),
        Type::NUMERIC => return numeric(bytes).map(|text| Value::Text(text.into())),
        Type::JSONB => return binary_value(bytes.get(1..)?, Type::TEXT.oid()),
        Type::JSON => ColumnType::String,
        other => kind_of(&other).map_or(ColumnType::String, |(kind, _)| kind),
    };
    Field { name: String::new(), kind, sent_as: "", declared_json: false }.value(bytes)
}

/// From digits in base 10,000, after their count, the power of the first, the sign and the scale.
fn numeric(bytes: &[u8]) -> Option<String> {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|own| i16::from_be_bytes(*own)).collect();
    let [_, power, sign @ (0 | 0x4000), scale @ 0..=i16::MAX, ref digits @ ..] = words[..] else { return None };
    let group = |own: i32| {
        format!("{:04}", usize::try_from(i32::from(power) - own).ok().and_then(|at| digits.get(at)).unwrap_or(&0))
    };
    let whole: String = (0..=i32::from(power.max(0))).rev().map(group).collect();
    let fraction: String =
        (1..).flat_map(|own| group(-own).into_bytes()).take(scale as usize).map(char::from).collect();
    Some(format!("{}{whole}{}{fraction}", if sign == 0 { "" } else { "-" }, if scale > 0 { "." } else { "" }))
}

pub fn decode(fields: &[Field], rows: &[Row]) -> Result<Chunk> {
    let columns = fields.iter().enumerate().map(|(index, field)| field.column(rows, index));
    Ok(Chunk { rows: rows.len(), columns: columns.collect::<Result<_>>()? })
}
