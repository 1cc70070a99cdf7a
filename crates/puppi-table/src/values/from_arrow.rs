//! Observing Arrow arrays of any type, from SQL or from another tool's Parquet.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, TimeUnit};
use itertools::Itertools;
use puppi_core::Result;
use puppi_core::columns::encoding::{Encoding, Form, NestedType};
use puppi_core::declare::schema::ColumnType;

use super::{Column, arrays, from_flat, nested};

/// In the metadata of a field whose floats SQL has rounded to 32 bits.
pub const REAL: &str = "puppi.real";

/// Observes an array by its Arrow type, whatever its width or layout, and by its real nulls.
pub fn observe(field: &Field, array: &ArrayRef, declared: Option<ColumnType>) -> Result<Column> {
    let array = from_flat::expanded(array)?;
    match array.data_type().is_nested() && !matches!(array.data_type(), DataType::Union(..)) {
        true => Ok(Column::typed(field.name(), Arc::new(nested::to_json(&array)?), Encoding::Json)),
        false => from_flat::observe(field, &array, declared),
    }
}

/// Like [`observe`], for a column that is to be stored, and so keeps the form of its SQL type.
pub fn observe_to_store(field: &Field, array: &ArrayRef, declared: Option<ColumnType>) -> Result<Column> {
    let form = match array.data_type() {
        DataType::Timestamp(_, None) => Form::Local,
        DataType::Float64 if field.metadata().contains_key(REAL) => Form::Real,
        DataType::Decimal32(digits, 0..)
        | DataType::Decimal64(digits, 0..)
        | DataType::Decimal128(digits @ ..38, 0..) => Form::Precision(*digits),
        kind => match storable(kind)
            .filter(|stored| stored.is_nested() && stored.to_string().parse().ok().as_ref() == Some(stored))
        {
            Some(stored) => {
                let encoding = Encoding::Nested(NestedType::new(&stored.to_string()));
                return Ok(Column::typed(field.name(), arrays::cast(array, &stored)?, encoding));
            }
            None => return observe(field, array, declared),
        },
    };
    in_form(observe(field, array, declared)?, form)
}

/// The type in which Parquet holds every value of this one. A list or a struct with no such type is stored as JSON.
fn storable(kind: &DataType) -> Option<DataType> {
    use DataType::*;
    let member = |name: &str, field: &Field| {
        Some(Arc::new(Field::new(name, storable(field.data_type()).filter(|_| !arrays::is_json(field))?, true)))
    };
    Some(match kind {
        List(item) | LargeList(item) | FixedSizeList(item, _) => List(member(Field::LIST_FIELD_DEFAULT_NAME, item)?),
        Struct(fields) if !fields.is_empty() && fields.iter().map(|field| field.name()).all_unique() => {
            Struct(fields.iter().map(|field| member(field.name(), field)).collect::<Option<_>>()?)
        }
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView => Binary,
        Decimal128(_, scale @ 0..) => Decimal128(38, *scale),
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Null | Boolean | Float32 | Float64 | Date32 | Time64(_) | Timestamp(..) => kind.clone(),
        // SQL has no unsigned integers, and no wider ones for a list to hold.
        _ if kind.is_integer() && *kind != UInt64 => kind.clone(),
        _ => return None,
    })
}

/// The same values, in this form if they fit it.
fn in_form(mut column: Column, form: Form) -> Result<Column> {
    column.extent.form = form;
    let from = column.observed.encoding;
    if column.extent.encoding().general() == from {
        column.observed.encoding = column.extent.encoding();
        column.array = arrays::convert(&column.array, from, column.observed.encoding)?;
    }
    column.extent.form = column.observed.encoding.form();
    Ok(column)
}
