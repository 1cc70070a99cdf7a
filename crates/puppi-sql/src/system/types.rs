//! PostgreSQL's types as its catalog and its protocol number them, and its text for their values.

use std::fmt::Write;

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use puppi_core::Result;
use puppi_core::columns::encoding::Encoding;
use puppi_table::Value;
use puppi_table::values::{arrays, from_arrow};

use crate::functions::dates::spelling;
use crate::functions::numbers::float_text;
use crate::types::Type;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PostgresType {
    pub oid: u32,
    /// That of an array of it.
    pub list: u32,
    pub name: &'static str,
    /// As `format_type` gives it.
    pub spelling: &'static str,
    /// In bytes, or -1 if that varies.
    pub length: i16,
    pub category: &'static str,
}

const fn of(oid: u32, list: u32, [name, spelling, category]: [&'static str; 3], length: i16) -> PostgresType {
    PostgresType { oid, list, name, spelling, length, category }
}

pub const TEXT: PostgresType = of(25, 1009, ["text", "text", "S"], -1);

pub const ALL: [PostgresType; 21] = [
    of(16, 1000, ["bool", "boolean", "B"], 1),
    of(17, 1001, ["bytea", "bytea", "U"], -1),
    of(18, 1002, ["char", "\"char\"", "S"], 1),
    of(19, 1003, ["name", "name", "S"], 64),
    of(20, 1016, ["int8", "bigint", "N"], 8),
    of(21, 1005, ["int2", "smallint", "N"], 2),
    of(23, 1007, ["int4", "integer", "N"], 4),
    TEXT,
    of(26, 1028, ["oid", "oid", "N"], 4),
    of(114, 199, ["json", "json", "U"], -1),
    of(700, 1021, ["float4", "real", "N"], 4),
    of(701, 1022, ["float8", "double precision", "N"], 8),
    of(1043, 1015, ["varchar", "character varying", "S"], -1),
    of(1082, 1182, ["date", "date", "D"], 4),
    of(1083, 1183, ["time", "time without time zone", "D"], 8),
    of(1114, 1115, ["timestamp", "timestamp without time zone", "D"], 8),
    of(1184, 1185, ["timestamptz", "timestamp with time zone", "D"], 8),
    of(1186, 1187, ["interval", "interval", "T"], 16),
    of(1700, 1231, ["numeric", "numeric", "N"], -1),
    of(2950, 2951, ["uuid", "uuid", "U"], 16),
    of(3802, 3807, ["jsonb", "jsonb", "U"], -1),
];

/// A type, or an array of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClientType {
    pub item: PostgresType,
    pub is_list: bool,
    /// A decimal's precision and scale as PostgreSQL packs them, or -1.
    pub modifier: i32,
}

impl ClientType {
    pub fn named(name: &str) -> Self {
        Self { item: ALL.into_iter().find(|own| own.name == name).unwrap_or(TEXT), is_list: false, modifier: -1 }
    }

    pub fn numbered(oid: u32) -> Option<Self> {
        let item = ALL.into_iter().find(|own| own.oid == oid || own.list == oid)?;
        Some(Self { item, is_list: item.list == oid, modifier: -1 })
    }

    /// A list of plain values is an array, and any other nested value is JSON.
    pub fn of(encoding: Encoding) -> Self {
        let decimal = |precision: u8, scale: u8| Self {
            modifier: (i32::from(precision) << 16 | i32::from(scale)) + 4,
            ..Self::named("numeric")
        };
        Self::named(match encoding {
            Encoding::Null | Encoding::Text => "text",
            Encoding::Boolean => "bool",
            Encoding::Integer => "int8",
            Encoding::Float | Encoding::Real => "float8",
            Encoding::Binary => "bytea",
            Encoding::Date => "date",
            Encoding::Time => "time",
            Encoding::TimestampMicros | Encoding::TimestampNanos => "timestamptz",
            Encoding::LocalMicros | Encoding::LocalNanos => "timestamp",
            Encoding::Duration | Encoding::Interval => "interval",
            Encoding::Decimal(_) | Encoding::WideDecimal(_) => "numeric",
            Encoding::Numeric { precision, scale } => return decimal(precision, scale),
            Encoding::Nested(_)
                if let DataType::List(item) = arrays::data_type(encoding)
                    && !item.data_type().is_nested()
                    && let Ok(own) = from_arrow::observe_to_store(&item, &new_empty_array(item.data_type()), None) =>
            {
                return Self { is_list: true, ..Self::of(own.observed.encoding) };
            }
            Encoding::Json | Encoding::Tagged | Encoding::Nested(_) => "json",
        })
    }

    pub(crate) fn of_value(kind: &Type) -> Self {
        Self::named(match kind {
            Type::List(item) => return Self { is_list: true, ..Self::of_value(item) },
            Type::Boolean => "bool",
            Type::Integer | Type::Whole => "int8",
            Type::Real | Type::Float => "float8",
            Type::Decimal(_) => "numeric",
            Type::Json(_) => "json",
            Type::Binary => "bytea",
            Type::Date => "date",
            Type::Time => "time",
            Type::Timestamp(own) if own.zoned => "timestamptz",
            Type::Timestamp(_) => "timestamp",
            Type::Interval => "interval",
            Type::Null | Type::Quoted | Type::Text | Type::Other(_) => "text",
        })
    }

    pub fn oid(self) -> u32 {
        if self.is_list { self.item.list } else { self.item.oid }
    }

    pub fn spelling(self) -> String {
        let digits = (self.modifier >= 4 && self.item.name == "numeric")
            .then(|| format!("({},{})", (self.modifier - 4) >> 16, (self.modifier - 4) & 0xffff));
        format!("{}{}{}", self.item.spelling, digits.unwrap_or_default(), if self.is_list { "[]" } else { "" })
    }
}

/// Appends a value that is not null, as PostgreSQL sends it. Times are cut to the microsecond, which is all that clients read.
pub fn write_text(out: &mut String, value: &Value, kind: PostgresType) -> Result<()> {
    let micros = |nanos: i128| nanos - nanos.rem_euclid(1000);
    // Writing to a String cannot fail.
    let _ = match value {
        Value::Text(text) | Value::Json(text) | Value::Decimal(text) => out.write_str(text),
        Value::Boolean(yes) => out.write_char(if *yes { 't' } else { 'f' }),
        Value::Float(number) if (1e-4..1e15).contains(&number.abs()) => write!(out, "{number}"),
        Value::Float(number) => out.write_str(&float_text(*number, 15)),
        Value::Binary(bytes) => {
            out.write_str("\\x").and_then(|()| bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")))
        }
        Value::Date(days) => {
            out.write_str(&spelling::date_text(i128::from(*days) * puppi_table::values::spelling::DAY_NANOS)?)
        }
        Value::Time(nanos) => out.write_str(&spelling::time_text(micros((*nanos).into()))),
        Value::Timestamp(nanos) => {
            out.push_str(&spelling::timestamp_text(micros(*nanos))?);
            out.write_str(if kind.name == "timestamp" { "" } else { "+00" })
        }
        Value::Interval { months, days, nanos } => {
            out.write_str(&spelling::interval_text(IntervalMonthDayNano::new(*months, *days, nanos / 1000 * 1000)))
        }
        Value::Integer(_) | Value::Null => write!(out, "{value}"),
    };
    Ok(())
}

/// Appends an array's items, between braces.
pub fn write_list<'a>(out: &mut String, items: impl Iterator<Item = Value<'a>>, kind: PostgresType) -> Result<()> {
    out.push('{');
    for (index, item) in items.enumerate() {
        let mut text = String::new();
        write_text(&mut text, &item, kind)?;
        let is_plain = !text.is_empty()
            && !text.eq_ignore_ascii_case("null")
            && !text.contains(|own: char| own.is_whitespace() || "{},\"\\".contains(own));
        out.extend((index > 0).then_some(','));
        match item {
            Value::Null => out.push_str("NULL"),
            _ if is_plain => out.push_str(&text),
            _ => out.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\""]),
        }
    }
    out.push('}');
    Ok(())
}
