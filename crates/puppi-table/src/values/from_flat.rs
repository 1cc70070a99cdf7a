//! Observing an Arrow array that is not a list, a struct or a map.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UnionArray};
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type, *};
use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Error, Result};

use super::{Column, Value, flat};

/// The values of a dictionary or of runs, one for each row. Any other array is as it is.
pub fn expanded(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Dictionary(_, values) => expanded(&flat::cast(array, values)?),
        DataType::RunEndEncoded(_, values) => expanded(&flat::cast(array, values.data_type())?),
        _ => Ok(array.clone()),
    }
}

/// The array must be [`expanded`].
pub fn observe(field: &Field, array: &ArrayRef, declared: Option<ColumnType>) -> Result<Column> {
    let name = field.name();
    let as_encoding = |encoding| Ok(Column::typed(name, flat::cast(array, &flat::data_type(encoding))?, encoding));
    let from_values = |values: Vec<Value>, encoding| match values.iter().all(|value| *value == Value::Null) {
        true => Column::typed(name, flat::build(&values, encoding), encoding),
        false => Column::from_values(name, &values),
    };
    match array.data_type() {
        DataType::Null => as_encoding(Encoding::Null),
        DataType::Boolean => as_encoding(Encoding::Boolean),
        DataType::UInt64 => as_encoding(Encoding::Integer).or_else(|_: Error| {
            let whole =
                |number: Option<u64>| number.map_or(Value::Null, |number| Value::whole(number.to_string().into()));
            Ok(from_values(array.as_primitive::<UInt64Type>().iter().map(whole).collect(), Encoding::Integer))
        }),
        kind if kind.is_integer() => as_encoding(Encoding::Integer),
        kind if kind.is_floating() => as_encoding(Encoding::Float),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View
            if flat::is_json(field) || declared == Some(ColumnType::Json) =>
        {
            // SQL can put any text in a column that is marked as JSON, so the mark is not trusted.
            let text = flat::cast(array, &DataType::Utf8)?;
            let read = if flat::is_json(field) { Value::json_or_text } else { Value::declared_json };
            let values = text.as_string::<i32>().iter().map(|text| text.map_or(Value::Null, |text| read(text.into())));
            Ok(from_values(values.collect(), Encoding::Json))
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => as_encoding(Encoding::Text),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            as_encoding(Encoding::Binary)
        }
        DataType::Date32 | DataType::Date64 => as_encoding(Encoding::Date),
        DataType::Time32(_) | DataType::Time64(_) => as_encoding(Encoding::Time),
        DataType::Timestamp(unit, _) => {
            let fine = *unit == TimeUnit::Nanosecond
                && array.as_primitive::<TimestampNanosecondType>().iter().flatten().any(|nanos| nanos % 1000 != 0);
            // With or without a zone, the number counts from 1970 in UTC.
            let encoding = if fine { Encoding::TimestampNanos } else { Encoding::TimestampMicros };
            let in_utc =
                flat::cast(&flat::cast(array, &DataType::Int64)?, &DataType::Timestamp(*unit, Some("UTC".into())))?;
            Ok(Column::typed(name, flat::cast(&in_utc, &flat::data_type(encoding))?, encoding))
        }
        // A cast would copy the numbers, which stay the same.
        DataType::Decimal128(_, scale @ 0..) => {
            let encoding = Encoding::Decimal(scale.cast_unsigned());
            let widest = array.as_primitive::<Decimal128Type>().clone().with_data_type(flat::data_type(encoding));
            Ok(Column::typed(name, Arc::new(widest), encoding))
        }
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => {
            as_encoding(Encoding::Decimal((*scale).max(0) as u8))
        }
        DataType::Decimal256(_, scale) => as_encoding(Encoding::WideDecimal((*scale).max(0) as u8)),
        DataType::Duration(_) => as_encoding(Encoding::Duration),
        DataType::Interval(_) => {
            let intervals = flat::cast(array, &DataType::Interval(IntervalUnit::MonthDayNano))?;
            let value = |IntervalMonthDayNano { months, days, nanoseconds }| Value::Interval {
                months,
                days,
                nanos: nanoseconds,
            };
            let values: Vec<_> = intervals
                .as_primitive::<IntervalMonthDayNanoType>()
                .iter()
                .map(|v| v.map_or(Value::Null, value))
                .collect();
            Ok(Column::typed(name, flat::build(&values, Encoding::Interval), Encoding::Interval))
        }
        DataType::Union(..) => {
            let values: Option<Vec<_>> = (0..array.len()).map(|row| accessed(array.as_union(), row)).collect();
            let values =
                values.ok_or_else(|| Error::failed("a union of types cannot be stored").hint("cast it to one type"))?;
            Ok(Column::typed(name, flat::build(&values, Encoding::Json), Encoding::Json))
        }
        other => Err(Error::failed(format!("a value of the type {other} cannot be stored"))),
    }
}

/// A value of the union that SQL's `->` and `json_get` give. `None` for any other union.
fn accessed(union: &UnionArray, row: usize) -> Option<Value<'_>> {
    let (kind, at) = (union.type_id(row), union.value_offset(row));
    let (member, (_, field)) = (union.child(kind), union.fields().iter().find(|(own, _)| *own == kind)?);
    Some(match field.name().as_str() {
        "null" => Value::Null,
        _ if member.is_null(at) => Value::Null,
        "bool" => Value::Boolean(member.as_boolean_opt()?.value(at)),
        "int" => Value::Integer(member.as_primitive_opt::<Int64Type>()?.value(at)),
        "float" => Value::Float(member.as_primitive_opt::<Float64Type>()?.value(at)),
        "str" => Value::Text(member.as_string_opt::<i32>()?.value(at).into()),
        "array" | "object" => Value::Json(member.as_string_opt::<i32>()?.value(at).into()),
        _ => return None,
    })
}
