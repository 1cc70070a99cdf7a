//! The types in which SQL has stored columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::datatypes::{DataType, Field, Int64Type, IntervalMonthDayNano, IntervalUnit};
use puppi_core::columns::encoding::Encoding;
use puppi_table::values::arrays;

/// A column as SQL has it: DataFusion is fastest on views of text, and has its own interval.
pub fn sql_field(name: &str, encoding: Encoding) -> Field {
    match arrays::field(name, encoding) {
        field if encoding == Encoding::Interval => field.with_data_type(DataType::Interval(IntervalUnit::MonthDayNano)),
        field if *field.data_type() == DataType::Utf8 => field.with_data_type(DataType::Utf8View),
        field => field,
    }
}

/// An array in `encoding`, with the type that [`sql_field`] gives.
pub fn sql_array(array: &ArrayRef, encoding: Encoding) -> puppi_core::Result<ArrayRef> {
    if encoding != Encoding::Interval {
        return arrays::cast(array, sql_field("", encoding).data_type());
    }
    let part = |part, row| array.as_struct().column(part).as_primitive::<Int64Type>().value(row);
    let interval = |row| IntervalMonthDayNano::new(part(0, row) as i32, part(1, row) as i32, part(2, row));
    Ok(Arc::new(
        (0..array.len()).map(|row| array.is_valid(row).then(|| interval(row))).collect::<IntervalMonthDayNanoArray>(),
    ))
}

/// The type that SQL reads a column as, spelt so that a cast takes it.
pub fn type_name(encoding: Encoding) -> String {
    match encoding {
        Encoding::Null | Encoding::Integer => "bigint".into(),
        Encoding::Text => "varchar".into(),
        Encoding::Float => "double precision".into(),
        Encoding::Real => "real".into(),
        Encoding::Binary => "bytea".into(),
        Encoding::Numeric { precision, scale } => format!("decimal({precision},{scale})"),
        Encoding::Decimal(scale) => format!("decimal(38,{scale})"),
        Encoding::WideDecimal(scale) => format!("decimal(76,{scale})"),
        Encoding::TimestampMicros | Encoding::TimestampNanos => "timestamp with time zone".into(),
        other => crate::types::Type::of(&sql_field("", other)).to_string(),
    }
}
