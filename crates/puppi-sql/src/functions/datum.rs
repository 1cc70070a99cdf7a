//! One value of a row, for the functions that are written a row at a time.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::*;
use bigdecimal::{BigDecimal, Zero};
use puppi_core::{Context, Error, Result};

use super::digits;
use crate::types::Type;

#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Datum<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Decimal(BigDecimal),
    Text(Cow<'a, str>),
    Binary(Cow<'a, [u8]>),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// Nanoseconds since 1970.
    Timestamp(i128),
    Interval(IntervalMonthDayNano),
    List(Vec<Datum<'a>>),
}

/// The planner has given each argument the type in the function's signature, so the other arms are for nulls.
impl<'a> Datum<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn boolean(&self) -> bool {
        matches!(self, Self::Boolean(true))
    }

    pub fn integer(&self) -> i64 {
        match self {
            Self::Integer(own) | Self::Time(own) => *own,
            Self::Date(days) => (*days).into(),
            _ => 0,
        }
    }

    pub fn float(&self) -> f64 {
        if let Self::Float(own) = self { *own } else { 0.0 }
    }

    pub fn decimal(&self) -> BigDecimal {
        match self {
            Self::Decimal(own) => own.clone(),
            Self::Integer(own) => (*own).into(),
            _ => BigDecimal::zero(),
        }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(own) = self { own } else { "" }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Binary(own) = self { own } else { &[] }
    }

    pub fn nanos(&self) -> i128 {
        if let Self::Timestamp(own) = self { *own } else { 0 }
    }

    pub fn interval(&self) -> IntervalMonthDayNano {
        if let Self::Interval(own) = self { *own } else { IntervalMonthDayNano::ZERO }
    }

    pub fn items(&self) -> &[Datum<'a>] {
        if let Self::List(own) = self { own } else { &[] }
    }

    /// A part of its text, which is not copied.
    pub fn part(&self, cut: impl for<'t> FnOnce(&'t str) -> &'t str) -> Self {
        match self {
            Self::Text(Cow::Borrowed(text)) => Self::Text(cut(text).into()),
            other => cut(other.text()).to_owned().into(),
        }
    }
}

macro_rules! from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Datum<'_> {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
from!(bool => Boolean, i64 => Integer, f64 => Float, BigDecimal => Decimal, String => Text, IntervalMonthDayNano => Interval);

impl From<usize> for Datum<'_> {
    fn from(count: usize) -> Self {
        Self::Integer(count as i64)
    }
}

impl<T: Into<Self>> From<Option<T>> for Datum<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Datum<'_> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

pub type Reader<'a> = Box<dyn Fn(usize) -> Datum<'a> + 'a>;

/// Gives the value in each row of an array that has the layout of `kind`.
pub fn reader<'a>(array: &'a dyn Array, kind: &Type) -> Result<Reader<'a>> {
    fn of<'a, A: ArrayAccessor + 'a>(array: A, make: impl Fn(A::Item) -> Datum<'a> + 'a) -> Reader<'a> {
        Box::new(move |row| if array.is_null(row) { Datum::Null } else { make(array.value(row)) })
    }
    Ok(match kind {
        Type::Null => Box::new(|_| Datum::Null),
        Type::Boolean => of(array.as_boolean(), Datum::Boolean),
        Type::Integer | Type::Whole => of(array.as_primitive::<Int64Type>(), Datum::Integer),
        Type::Real | Type::Float => of(array.as_primitive::<Float64Type>(), Datum::Float),
        &Type::Decimal(own) if own.is_wide() => {
            of(array.as_primitive::<Decimal256Type>(), move |digits| digits::value(digits, own).into())
        }
        &Type::Decimal(own) => {
            of(array.as_primitive::<Decimal128Type>(), move |digits| digits::value(i256::from_i128(digits), own).into())
        }
        Type::Quoted | Type::Text | Type::Json(_) => of(array.as_string_view(), |text| Datum::Text(text.into())),
        Type::Binary => of(array.as_binary::<i32>(), |bytes| Datum::Binary(bytes.into())),
        Type::Date => of(array.as_primitive::<Date32Type>(), Datum::Date),
        Type::Time => of(array.as_primitive::<Time64NanosecondType>(), Datum::Time),
        Type::Timestamp(own) if own.nanos => {
            of(array.as_primitive::<TimestampNanosecondType>(), |nanos| Datum::Timestamp(nanos.into()))
        }
        Type::Timestamp(_) => {
            of(array.as_primitive::<TimestampMicrosecondType>(), |micros| Datum::Timestamp(i128::from(micros) * 1000))
        }
        Type::Interval => of(array.as_primitive::<IntervalMonthDayNanoType>(), Datum::Interval),
        Type::List(item) => {
            let lists = array.as_list::<i32>();
            let (item, ends) = (reader(lists.values(), item)?, lists.value_offsets());
            Box::new(move |row| match lists.is_null(row) {
                true => Datum::Null,
                false => (ends[row]..ends[row + 1]).map(|at| item(at as usize)).collect(),
            })
        }
        Type::Other(_) => {
            return Err(Error::invalid(format!("this function cannot take a {kind}")).hint("pass its fields"));
        }
    })
}

pub fn out_of_range(kind: impl std::fmt::Display) -> Error {
    Error::failed(format!("the {kind} is out of range"))
}

/// The values as an array of `kind`. A decimal or a timestamp is rounded to fit it.
pub fn array(values: Vec<Datum>, kind: &Type) -> Result<ArrayRef> {
    fn of<T: ArrowPrimitiveType>(
        values: &[Datum],
        kind: &Type,
        get: impl Fn(&Datum) -> Result<T::Native>,
    ) -> Result<ArrayRef> {
        let mut all = PrimitiveBuilder::<T>::with_capacity(values.len()).with_data_type(kind.arrow());
        for value in values {
            all.append_option(if value.is_null() { None } else { Some(get(value)?) });
        }
        Ok(Arc::new(all.finish()))
    }
    let given = || values.iter().map(|value| (!value.is_null()).then_some(value));
    let in_range = |number: i128| i64::try_from(number).map_err(|_| out_of_range(kind));
    match kind {
        Type::Null | Type::Other(_) => Ok(new_null_array(&kind.arrow(), values.len())),
        Type::Boolean => Ok(Arc::new(given().map(|value| value.map(Datum::boolean)).collect::<BooleanArray>())),
        Type::Integer | Type::Whole => of::<Int64Type>(&values, kind, |value| Ok(value.integer())),
        Type::Float => of::<Float64Type>(&values, kind, |value| Ok(value.float())),
        Type::Real => of::<Float64Type>(&values, kind, |value| match (value.float(), value.float() as f32) {
            (wide, narrow) if narrow.is_infinite() != wide.is_infinite() || (narrow == 0.0) != (wide == 0.0) => {
                Err(out_of_range("real"))
            }
            (_, narrow) => Ok(narrow.into()),
        }),
        Type::Decimal(own) if own.is_wide() => {
            of::<Decimal256Type>(&values, kind, |value| digits::digits(&value.decimal(), *own))
        }
        Type::Decimal(own) => {
            of::<Decimal128Type>(&values, kind, |value| digits::digits(&value.decimal(), *own).map(i256::as_i128))
        }
        Type::Quoted | Type::Text | Type::Json(_) => {
            Ok(Arc::new(given().map(|value| value.map(Datum::text)).collect::<StringViewArray>()))
        }
        Type::Binary => Ok(Arc::new(given().map(|value| value.map(Datum::bytes)).collect::<BinaryArray>())),
        Type::Date => {
            of::<Date32Type>(&values, kind, |value| value.integer().try_into().map_err(|_| out_of_range(kind)))
        }
        Type::Time => of::<Time64NanosecondType>(&values, kind, |value| Ok(value.integer())),
        Type::Timestamp(own) if own.nanos => of::<TimestampNanosecondType>(&values, kind, |value| {
            in_range(value.nanos()).map_err(|error| {
                error.hint("one with nanoseconds lies between the years 1678 and 2261: cast it to timestamp(6) first")
            })
        }),
        Type::Timestamp(_) => {
            of::<TimestampMicrosecondType>(&values, kind, |value| in_range((value.nanos() + 500).div_euclid(1000)))
        }
        Type::Interval => of::<IntervalMonthDayNanoType>(&values, kind, |value| Ok(value.interval())),
        Type::List(item) => {
            let nulls = given().map(|value| value.is_some()).collect();
            let ends = OffsetBuffer::from_lengths(values.iter().map(|value| value.items().len()));
            let items =
                values.into_iter().flat_map(|value| if let Datum::List(items) = value { items } else { Vec::new() });
            let field = Arc::new(Field::new_list_field(item.arrow(), true));
            let lists = ListArray::try_new(field, ends, array(items.collect(), item)?, Some(nulls));
            Ok(Arc::new(lists.context("cannot make a list")?))
        }
    }
}
