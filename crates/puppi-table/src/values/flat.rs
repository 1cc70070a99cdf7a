//! Each encoding as an Arrow array: its type, building one, and reading one that is not nested.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use puppi_core::columns::encoding::Encoding;
use puppi_core::{Context, Result};

use super::Value;
use super::spelling::decimal_parts;

const EXTENSION: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";

pub fn data_type(encoding: Encoding) -> DataType {
    match encoding {
        Encoding::Null => DataType::Null,
        Encoding::Boolean => DataType::Boolean,
        Encoding::Integer => DataType::Int64,
        Encoding::Float | Encoding::Real => DataType::Float64,
        Encoding::Text | Encoding::Json => DataType::Utf8,
        Encoding::Binary => DataType::Binary,
        Encoding::Date => DataType::Date32,
        Encoding::Time => DataType::Time64(TimeUnit::Nanosecond),
        Encoding::TimestampMicros => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Encoding::TimestampNanos => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        Encoding::Decimal(scale) => DataType::Decimal128(38, scale as i8),
        Encoding::WideDecimal(scale) => DataType::Decimal256(76, scale as i8),
        Encoding::Duration => DataType::Duration(TimeUnit::Nanosecond),
        // Parquet's own interval has only milliseconds.
        Encoding::Interval => DataType::Struct(interval_fields()),
        Encoding::Tagged => DataType::Struct(tagged_fields()),
        Encoding::LocalMicros => DataType::Timestamp(TimeUnit::Microsecond, None),
        Encoding::LocalNanos => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Encoding::Numeric { precision, scale } => DataType::Decimal128(precision, scale as i8),
        // Only a spelling that parses is ever stored. With any other, a file fails to read as the type.
        Encoding::Nested(kind) => kind.spelling().parse().unwrap_or(DataType::Null),
    }
}

fn interval_fields() -> Fields {
    ["months", "days", "nanos"].into_iter().map(|name| Field::new(name, DataType::Int64, true)).collect()
}

fn tagged_fields() -> Fields {
    ["type", "value"].into_iter().map(|name| Field::new(name, DataType::Utf8, true)).collect()
}

pub fn field(name: &str, encoding: Encoding) -> Field {
    let field = Field::new(name, data_type(encoding), true);
    match encoding {
        Encoding::Json => field.with_metadata(HashMap::from([(EXTENSION.into(), JSON_EXTENSION.into())])),
        _ => field,
    }
}

pub fn is_json(field: &Field) -> bool {
    field.metadata().get(EXTENSION).is_some_and(|name| name == JSON_EXTENSION)
}

/// A cast that fails where the default would give a null.
pub fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() }).context("a value does not fit")
}

/// A nested array must have been made JSON text first.
pub fn value_at(array: &dyn Array, encoding: Encoding, row: usize) -> Value<'_> {
    if array.is_null(row) {
        return Value::Null;
    }
    fn at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
        array.as_primitive::<T>().value(row)
    }
    match encoding {
        Encoding::Null => Value::Null,
        Encoding::Boolean => Value::Boolean(array.as_boolean().value(row)),
        Encoding::Integer => Value::Integer(at::<Int64Type>(array, row)),
        Encoding::Float | Encoding::Real => Value::Float(at::<Float64Type>(array, row)),
        Encoding::Text => Value::Text(array.as_string::<i32>().value(row).into()),
        Encoding::Json | Encoding::Nested(_) => Value::Json(array.as_string::<i32>().value(row).into()),
        Encoding::Binary => Value::Binary(array.as_binary::<i32>().value(row).into()),
        Encoding::Date => Value::Date(at::<Date32Type>(array, row)),
        Encoding::Time => Value::Time(at::<Time64NanosecondType>(array, row)),
        Encoding::TimestampMicros | Encoding::LocalMicros => {
            Value::Timestamp(i128::from(at::<TimestampMicrosecondType>(array, row)) * 1000)
        }
        Encoding::TimestampNanos | Encoding::LocalNanos => {
            Value::Timestamp(at::<TimestampNanosecondType>(array, row).into())
        }
        Encoding::Decimal(scale) | Encoding::Numeric { scale, .. } => decimal(at::<Decimal128Type>(array, row), scale),
        Encoding::WideDecimal(scale) => decimal(at::<Decimal256Type>(array, row), scale),
        Encoding::Duration => Value::Interval { months: 0, days: 0, nanos: at::<DurationNanosecondType>(array, row) },
        Encoding::Interval => {
            let [months, days, nanos] = [0, 1, 2].map(|part| at::<Int64Type>(array.as_struct().column(part), row));
            Value::Interval { months: months as i32, days: days as i32, nanos }
        }
        Encoding::Tagged => {
            let [kind, text] = [0, 1].map(|part| array.as_struct().column(part).as_string::<i32>().value(row));
            kind.parse().ok().and_then(|kind| Value::from_display(text, kind)).unwrap_or(Value::Text(text.into()))
        }
    }
}

pub fn decimal(unscaled: impl ToString, scale: u8) -> Value<'static> {
    let text = unscaled.to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let padded = format!("{digits:0>width$}", width = usize::from(scale) + 1);
    let (whole, fraction) = padded.split_at(padded.len() - usize::from(scale));
    Value::Decimal(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }).into())
}

fn unscaled<N: ArrowNativeTypeOp>(value: &Value, scale: u8, number: impl Fn(i64) -> N) -> Option<N> {
    let ten = number(10);
    let (digits, places) = match value {
        Value::Integer(integer) => (number(*integer), 0),
        Value::Decimal(text) => {
            let (negative, whole, fraction) = decimal_parts(text)?;
            let push = |sum: N, digit: u8| sum.mul_wrapping(ten).add_wrapping(number((digit - b'0').into()));
            let size = whole.bytes().chain(fraction.bytes()).fold(N::ZERO, push);
            (if negative { size.neg_wrapping() } else { size }, fraction.len())
        }
        _ => return None,
    };
    Some(digits.mul_wrapping(ten.pow_wrapping(usize::from(scale).checked_sub(places)? as u32)))
}

/// Builds an array from values that the encoding holds, as their [`super::Extent`] says.
pub fn build<'v>(values: &[Value<'v>], encoding: Encoding) -> ArrayRef {
    macro_rules! primitive {
        ($type:ty, $value:ident => $native:expr) => {
            Arc::new(values.iter().map(|$value| $native).collect::<PrimitiveArray<$type>>().with_data_type(data_type(encoding)))
        };
        ($type:ty, $($pattern:pat => $native:expr),+) => {
            primitive!($type, value => match value { $($pattern => Some($native),)+ _ => None })
        };
    }
    let nulls = || Some(values.iter().map(|value| *value != Value::Null).collect::<NullBuffer>());
    match encoding {
        // No loose value has the form of a list or a struct, so such a column is built only of nulls.
        Encoding::Null | Encoding::Nested(_) => new_null_array(&data_type(encoding), values.len()),
        Encoding::Boolean => {
            Arc::new(BooleanArray::new(values.iter().map(|value| *value == Value::Boolean(true)).collect(), nulls()))
        }
        Encoding::Integer => primitive!(Int64Type, Value::Integer(integer) => *integer),
        Encoding::Float | Encoding::Real => {
            primitive!(Float64Type, Value::Float(float) => *float, Value::Integer(integer) => *integer as f64)
        }
        Encoding::Text => strings(values, display),
        Encoding::Json => strings(values, Value::write_json),
        Encoding::Binary => {
            let bytes = values.iter().map(|value| if let Value::Binary(bytes) = value { Some(bytes) } else { None });
            Arc::new(bytes.collect::<BinaryArray>())
        }
        Encoding::Date => primitive!(Date32Type, Value::Date(days) => *days),
        Encoding::Time => primitive!(Time64NanosecondType, Value::Time(nanos) => *nanos),
        Encoding::TimestampMicros | Encoding::LocalMicros => {
            primitive!(TimestampMicrosecondType, Value::Timestamp(nanos) => nanos.div_euclid(1000) as i64)
        }
        Encoding::TimestampNanos | Encoding::LocalNanos => {
            primitive!(TimestampNanosecondType, Value::Timestamp(nanos) => *nanos as i64)
        }
        Encoding::Decimal(scale) | Encoding::Numeric { scale, .. } => {
            primitive!(Decimal128Type, value => unscaled(value, scale, i128::from))
        }
        Encoding::WideDecimal(scale) => primitive!(Decimal256Type, value => unscaled(value, scale, i256::from)),
        Encoding::Duration => primitive!(DurationNanosecondType, Value::Interval { nanos, .. } => *nanos),
        Encoding::Interval => {
            let part = |part: usize| -> ArrayRef {
                let parts = values.iter().map(|value| match value {
                    Value::Interval { months, days, nanos } => Some([(*months).into(), (*days).into(), *nanos][part]),
                    _ => None,
                });
                Arc::new(parts.collect::<Int64Array>())
            };
            Arc::new(StructArray::new(interval_fields(), vec![part(0), part(1), part(2)], nulls()))
        }
        Encoding::Tagged => {
            // As when a float column is widened, so that the result does not depend on where a chunk ended.
            let loosen =
                |value: &Value<'v>| if let Value::Float(float) = value { Value::number(*float) } else { value.clone() };
            let values = &values.iter().map(loosen).collect::<Vec<_>>();
            let kinds = strings(values, |value, out| out.push_str(value.kind().map_or("", |kind| kind.name())));
            Arc::new(StructArray::new(tagged_fields(), vec![kinds, strings(values, display)], nulls()))
        }
    }
}

fn display(value: &Value, out: &mut String) {
    match value {
        Value::Text(text) => out.push_str(text),
        // Writing to a String cannot fail.
        other => drop(write!(out, "{other}")),
    }
}

fn strings<'v>(values: &[Value<'v>], write: impl Fn(&Value<'v>, &mut String)) -> ArrayRef {
    let mut builder = StringBuilder::with_capacity(values.len(), 0);
    let mut text = String::new();
    for value in values {
        text.clear();
        write(value, &mut text);
        builder.append_option((*value != Value::Null).then_some(&text));
    }
    Arc::new(builder.finish())
}
