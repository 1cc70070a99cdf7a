//! Giving each stored value its meaning, however deep in lists, structs and maps it is.

use std::slice::Iter;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use itertools::Itertools;
use puppi_core::{Context, Result};
use puppi_table::Value;
use puppi_table::values::arrays;

use super::pandas;

/// What one of a file's columns of values holds.
#[derive(Clone, PartialEq)]
pub enum Leaf {
    Plain,
    Json,
    Cast(DataType),
    Uuid,
    /// Months, days and milliseconds. Only Arrow's own writers give the last a sign.
    Interval {
        is_signed: bool,
    },
    /// Spark's timestamps. As nanoseconds they wrap around beyond the years 1677 to 2262, and as microseconds they lose digits.
    Int96,
    /// Polars' integers of 128 bits.
    WideInteger {
        is_signed: bool,
    },
    /// With its frequency.
    Period(String),
}

/// The field with each of its leaves' types replaced, in order.
pub fn retyped(field: &FieldRef, leaf: &mut impl FnMut(&DataType) -> DataType) -> FieldRef {
    let kind = match field.data_type() {
        DataType::List(item) => DataType::List(retyped(item, leaf)),
        DataType::Map(entries, is_sorted) => DataType::Map(retyped(entries, leaf), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| retyped(field, leaf)).collect()),
        other => leaf(other),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}

/// `in_micros` is the same array with its INT96 timestamps read so.
pub fn convert(array: &ArrayRef, in_micros: &ArrayRef, leaves: &mut Iter<Leaf>) -> Result<ArrayRef> {
    if !array.data_type().is_nested() {
        return leaves.next().unwrap_or(&Leaf::Plain).convert(array, in_micros);
    }
    let (data, again) = (array.to_data(), in_micros.to_data());
    let child =
        |(own, again): (&ArrayData, &ArrayData)| convert(&make_array(own.clone()), &make_array(again.clone()), leaves);
    let children: Vec<_> = data.child_data().iter().zip(again.child_data()).map(child).try_collect()?;
    let field =
        |own: &FieldRef, index: usize| Arc::new(Field::clone(own).with_data_type(children[index].data_type().clone()));
    let kind = match array.data_type() {
        DataType::List(item) => DataType::List(field(item, 0)),
        DataType::Map(entries, is_sorted) => DataType::Map(field(entries, 0), *is_sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().zip(0..).map(|(own, index)| field(own, index)).collect())
        }
        other => other.clone(),
    };
    if kind == *array.data_type() {
        return Ok(array.clone());
    }
    let children = children.iter().map(|child| child.to_data()).collect();
    data.into_builder().data_type(kind).child_data(children).build().map(make_array).context("cannot read it")
}

impl Leaf {
    fn convert(&self, array: &ArrayRef, in_micros: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self {
            Self::Plain | Self::Json => array.clone(),
            Self::Cast(kind) => arrays::cast(array, kind)?,
            Self::Uuid => {
                Arc::new(each::<16, _, StringArray>(array, |bytes| uuid::Uuid::from_bytes(bytes).to_string()))
            }
            Self::Interval { is_signed } => Arc::new(each::<12, _, IntervalMonthDayNanoArray>(array, |bytes| {
                let [months, days, millis] = [0, 1, 2].map(|part| i32::from_le_bytes(bytes.as_chunks().0[part]));
                let millis = if *is_signed { i64::from(millis) } else { i64::from(millis as u32) };
                IntervalMonthDayNano::new(months, days, millis * 1_000_000)
            })),
            Self::WideInteger { is_signed } => {
                let wide = each::<16, _, Decimal256Array>(array, |bytes| match is_signed {
                    true => i256::from_i128(i128::from_le_bytes(bytes)),
                    false => i256::from_parts(u128::from_le_bytes(bytes), 0),
                });
                // Arrow's own cast to 64 bits drops the higher ones.
                match wide
                    .try_unary::<_, Int64Type, _>(|own| own.to_i128().and_then(|own| own.try_into().ok()).ok_or(()))
                {
                    Ok(narrow) => Arc::new(narrow),
                    Err(()) => {
                        let wide = wide.with_data_type(DataType::Decimal256(76, 0));
                        arrays::cast(&wide, &DataType::Decimal128(38, 0)).unwrap_or(Arc::new(wide))
                    }
                }
            }
            Self::Period(frequency) => {
                let ordinals = arrays::cast(array, &DataType::Int64)?;
                let spell =
                    |ordinal: Option<i64>| ordinal.map(|ordinal| pandas::period(ordinal, frequency)).transpose();
                Arc::new(ordinals.as_primitive::<Int64Type>().iter().map(spell).collect::<Result<StringArray>>()?)
            }
            Self::Int96 => moments(array, in_micros),
        })
    }
}

fn each<const BYTES: usize, T, Out: FromIterator<Option<T>>>(array: &ArrayRef, read: impl Fn([u8; BYTES]) -> T) -> Out {
    array.as_fixed_size_binary().iter().map(|bytes| bytes?.try_into().ok().map(&read)).collect()
}

/// In the unit that holds them all, or else as text.
fn moments(wrapped: &ArrayRef, in_micros: &ArrayRef) -> ArrayRef {
    let wrapped = wrapped.as_primitive::<TimestampNanosecondType>();
    let Some(micros) = in_micros.as_primitive_opt::<TimestampMicrosecondType>() else {
        return Arc::new(wrapped.clone().with_timezone("UTC"));
    };
    let exact = |(micros, nanos): (Option<i64>, &i64)| {
        micros.map(|micros| i128::from(micros) * 1000 + i128::from(nanos.wrapping_sub(micros.wrapping_mul(1000))))
    };
    let exact = micros.iter().zip(wrapped.values()).map(exact).collect_vec();
    if exact.iter().flatten().all(|nanos| nanos % 1000 == 0) {
        Arc::new(micros.clone().with_timezone("UTC"))
    } else if exact.iter().flatten().all(|nanos| i64::try_from(*nanos).is_ok()) {
        Arc::new(wrapped.clone().with_timezone("UTC"))
    } else {
        Arc::new(exact.into_iter().map(|nanos| Some(Value::Timestamp(nanos?).to_string())).collect::<StringArray>())
    }
}
