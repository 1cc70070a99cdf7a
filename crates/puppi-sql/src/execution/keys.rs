//! The keys that a join has on one side, with which a scan drops the other side's rows that cannot match.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Date32Type, Int64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;

use super::flow::{Flow, places};
use crate::optimizer::{Columns, Id};

/// Keys that lie this close together get a bit each.
const EXACT_BITS: u64 = 1 << 24;
const BITS_FOR_A_KEY: u64 = 16;

#[derive(Clone)]
pub struct KeyFilter {
    pub column: Id,
    pub keys: Arc<Keys>,
}

/// It may say that it has a key which it has not, and never the opposite.
pub struct Keys {
    /// A key's bit is its distance from `least`, wrapped around.
    bits: Vec<u64>,
    least: i64,
    greatest: i64,
    /// Whether keys stand for themselves, and not for their hashes.
    are_numbers: bool,
    pub distinct: usize,
}

pub fn hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    // A seed of its own, or the rows that a hash puts together would all fall in one part of DataFusion's tables.
    let mut hashes = vec![0; rows];
    create_hashes(columns, &RandomState::with_seed(1), &mut hashes)?;
    Ok(hashes)
}

/// A number for each value. That of a null is arbitrary.
fn numbers(array: &ArrayRef) -> Result<Cow<'_, [i64]>> {
    Ok(match array.data_type() {
        DataType::Int64 => Cow::Borrowed(array.as_primitive::<Int64Type>().values()),
        DataType::Date32 => array.as_primitive::<Date32Type>().values().iter().map(|own| i64::from(*own)).collect(),
        _ => hashes(std::slice::from_ref(array), array.len())?.into_iter().map(u64::cast_signed).collect(),
    })
}

impl KeyFilter {
    pub fn applied(self, rows: Flow, columns: &Columns) -> Flow {
        let ids = rows.ids.clone();
        let place = places(&ids)[&self.column];
        rows.map((&ids, columns), move |batch, _| {
            Ok(filter_record_batch(batch, &self.keys.have(batch.column(place))?)?)
        })
    }

    /// For a column that has the same values.
    pub fn on(&self, column: Id, columns: &Columns) -> Option<Self> {
        let is_alike = columns.field(column).data_type() == columns.field(self.column).data_type();
        is_alike.then(|| Self { column, keys: self.keys.clone() })
    }
}

impl Keys {
    /// Of the values that are not null.
    pub fn of(arrays: &[&ArrayRef], kind: &DataType) -> Result<Self> {
        let each = |visit: &mut dyn FnMut(&[i64])| {
            arrays.iter().try_for_each(|array| {
                let all = numbers(array)?;
                match array.logical_nulls() {
                    Some(nulls) => nulls.valid_slices().for_each(|(start, end)| visit(&all[start..end])),
                    None => visit(&all),
                }
                Ok::<_, datafusion::error::DataFusionError>(())
            })
        };
        let (mut least, mut greatest, mut count) = (i64::MAX, i64::MIN, 0);
        each(&mut |keys| {
            count += keys.len() as u64;
            (least, greatest) =
                keys.iter().fold((least, greatest), |(least, greatest), key| (least.min(*key), greatest.max(*key)));
        })?;
        let length = match greatest.abs_diff(least) {
            range @ ..EXACT_BITS => range + 1,
            range => range.min(count * BITS_FOR_A_KEY),
        };
        let mut bits = vec![0_u64; length.div_ceil(64).next_power_of_two() as usize];
        let last = bits.len() - 1;
        each(&mut |keys| {
            for distance in keys.iter().map(|key| key.wrapping_sub(least) as usize) {
                bits[(distance / 64) & last] |= 1 << (distance % 64);
            }
        })?;
        let distinct = bits.iter().map(|word| word.count_ones() as usize).sum();
        Ok(Self { bits, least, greatest, are_numbers: matches!(kind, DataType::Int64 | DataType::Date32), distinct })
    }

    /// Whether any key can lie in a range of stored values.
    pub fn overlap(&self, (least, greatest): (i64, i64)) -> bool {
        !self.are_numbers || least <= self.greatest && self.least <= greatest
    }

    pub fn have(&self, array: &ArrayRef) -> Result<BooleanArray> {
        let (keys, last, range) = (numbers(array)?, self.bits.len() - 1, self.greatest.abs_diff(self.least));
        let found = BooleanBuffer::collect_bool(keys.len(), |row| {
            let distance = keys[row].wrapping_sub(self.least).cast_unsigned();
            (distance <= range) & (self.bits[(distance / 64) as usize & last] >> (distance % 64) & 1 == 1)
        });
        Ok(BooleanArray::new(array.logical_nulls().map_or(found.clone(), |given| &found & given.inner()), None))
    }
}
