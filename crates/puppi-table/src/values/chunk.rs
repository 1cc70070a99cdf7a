//! Rows that have been observed and are ready to write.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{max, min};
use arrow::datatypes::{Decimal128Type, Int64Type, TimestampMicrosecondType};
use puppi_core::columns::encoding::Encoding;
use puppi_core::columns::observed::{ObservedColumn, Tally};
use puppi_core::declare::schema::ColumnType;

use super::{Extent, Value, flat};

/// What every producer hands to the writer. Chunks of one write may differ in columns and types.
#[derive(Debug, Clone, Default)]
pub struct Chunk {
    pub rows: usize,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub observed: ObservedColumn,
    pub extent: Extent,
    pub array: ArrayRef,
}

impl Column {
    /// Observes values of any types, and encodes them in the narrowest way that holds them all.
    pub fn from_values(name: &str, values: &[Value]) -> Self {
        Self::within(Extent::default(), name, values)
    }

    /// Like [`Column::from_values`], for a column already known to need this extent.
    pub fn within(mut extent: Extent, name: &str, values: &[Value]) -> Self {
        // One slot for each type, and the last for nulls: how many, and the first.
        let mut seen = [(0, 0); ColumnType::ALL.len() + 1];
        for (row, value) in values.iter().enumerate().rev() {
            value.widen(&mut extent);
            let slot = &mut seen[value.kind().map_or(ColumnType::ALL.len(), |kind| kind as usize)];
            *slot = (slot.0 + 1, row as u64);
        }
        let [types @ .., nulls] = seen.map(|(rows, first)| Tally::new(rows, first));
        let types = ColumnType::ALL.into_iter().zip(types).filter(|(_, tally)| tally.rows > 0).collect();
        let encoding = extent.encoding();
        let observed = ObservedColumn { name: name.to_owned(), encoding, types, nulls };
        Self { observed, extent, array: flat::build(values, encoding) }
    }

    /// Observes an array whose values are all of the one type that `encoding` holds.
    pub fn typed(name: &str, array: ArrayRef, encoding: Encoding) -> Self {
        let nulls = array.logical_null_count();
        let first =
            |valid| array.nulls().and_then(|nulls| nulls.iter().position(|bit| bit == valid)).unwrap_or(0) as u64;
        let values = Tally::new((array.len() - nulls) as u64, first(true));
        let types = BTreeMap::from_iter(encoding.kind().map(|kind| (kind, values)));
        let nulls = Tally::new(nulls as u64, if nulls > 0 { first(false) } else { 0 });
        let mut extent = Extent::of(encoding);
        extremes(&array, encoding).iter().for_each(|value| value.widen(&mut extent));
        Self { observed: ObservedColumn { name: name.to_owned(), encoding, types, nulls }, extent, array }
    }

    /// A column with no rows has the type that was declared for it, if one was.
    pub fn without_rows(name: &str, declared: Option<ColumnType>) -> Self {
        let encoding = declared.map_or(Encoding::Null, Encoding::plain);
        Self::typed(name, flat::build(&[], encoding), encoding)
    }

    /// Like [`Column::typed`], for a producer whose columns have no type but that of their values.
    pub fn untyped_if_null(name: &str, array: ArrayRef, encoding: Encoding) -> Self {
        if array.null_count() == array.len() {
            return Self::from_values(name, &vec![Value::Null; array.len()]);
        }
        Self::typed(name, array, encoding)
    }
}

/// The values that decide how far a typed array can be widened.
fn extremes(array: &dyn Array, encoding: Encoding) -> Vec<Value<'_>> {
    macro_rules! ends {
        ($type:ty, $value:expr) => {{
            let array = array.as_primitive::<$type>();
            [min(array), max(array)].into_iter().flatten().map($value).collect()
        }};
    }
    match encoding.general() {
        // Only the size counts, and one plain pass finds it sooner than the two kernels do.
        Encoding::Integer if array.null_count() == 0 => {
            let integers = array.as_primitive::<Int64Type>().values().iter().copied();
            integers.max_by_key(|integer| integer.unsigned_abs()).map(Value::Integer).into_iter().collect()
        }
        Encoding::Integer => ends!(Int64Type, Value::Integer),
        Encoding::Decimal(scale) => ends!(Decimal128Type, |unscaled| flat::decimal(unscaled, scale)),
        Encoding::TimestampMicros => {
            ends!(TimestampMicrosecondType, |micros| Value::Timestamp(i128::from(micros) * 1000))
        }
        Encoding::WideDecimal(_) => (0..array.len()).map(|row| flat::value_at(array, encoding, row)).collect(),
        _ => Vec::new(),
    }
}
