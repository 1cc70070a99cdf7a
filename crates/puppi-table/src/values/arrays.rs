//! Reading an array of any encoding, and widening it to another.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array, new_null_array};
use arrow::datatypes::DataType;
use puppi_core::columns::encoding::Encoding;
use puppi_core::{Context, Result};

pub use super::flat::{build, cast, data_type, decimal, field, is_json};
use super::{Value, flat, nested};

#[inline]
pub fn value_at(array: &dyn Array, encoding: Encoding, row: usize) -> Value<'_> {
    match encoding {
        Encoding::Nested(_) => nested::to_json(&array.slice(row, 1))
            .map_or(Value::Null, |json| flat::value_at(&json, encoding, 0).into_owned()),
        _ => flat::value_at(array, encoding, row),
    }
}

/// The same values in an encoding that holds them all, or as the type that they are read as.
pub fn convert(array: &ArrayRef, from: Encoding, to: Encoding) -> Result<ArrayRef> {
    Ok(match (from, to) {
        _ if from == to => array.clone(),
        (Encoding::Null, _) => new_null_array(&data_type(to), array.len()),
        (Encoding::Nested(_), _) => convert(&(Arc::new(nested::to_json(array)?) as ArrayRef), Encoding::Json, to)?,
        // The numbers are the same in every form.
        _ if from.general() == to.general() => {
            make_array(array.to_data().into_builder().data_type(data_type(to)).build().context("a value does not fit")?)
        }
        (Encoding::Integer, Encoding::Float) => cast(array, &DataType::Float64)?,
        (_, Encoding::Json | Encoding::Tagged) => build(&loose_values(array, from), to),
        _ => build(&values(array, from), to),
    })
}

pub fn values(array: &dyn Array, encoding: Encoding) -> Vec<Value<'_>> {
    (0..array.len()).map(|row| value_at(array, encoding, row)).collect()
}

/// The values, with the integers that a float or decimal encoding took in as integers again.
pub fn loose_values(array: &dyn Array, encoding: Encoding) -> Vec<Value<'_>> {
    let loosen = |value| match value {
        Value::Float(float) if encoding.general() == Encoding::Float => Value::number(float),
        Value::Decimal(text) if matches!(encoding.general(), Encoding::Decimal(0) | Encoding::WideDecimal(0)) => {
            Value::whole(text)
        }
        other => other,
    };
    values(array, encoding).into_iter().map(loosen).collect()
}

/// For each row, the value of the first of these arrays that has one.
pub fn first_given(mut arrays: impl Iterator<Item = Result<ArrayRef>>) -> Result<Option<ArrayRef>> {
    let Some(first) = arrays.next().transpose()? else { return Ok(None) };
    let fill_in = |known: ArrayRef, next: Result<ArrayRef>| {
        let next = next?;
        let filled = arrow::compute::is_not_null(&known)
            .and_then(|given| arrow::compute::kernels::zip::zip(&given, &known, &next));
        puppi_core::Context::context(filled, "cannot join the spellings of a column")
    };
    arrays.try_fold(first, fill_in).map(Some)
}
