//! Which rows are left when each replaces the one with the same key.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use futures::TryStreamExt;
use puppi_core::Result;
use puppi_core::declare::incremental::Incremental;
use twox_hash::XxHash3_128;

use super::cursor::order;
use crate::values::arrays::value_at;
use crate::{Batch, RowFilter, Table, Value};

/// More new keys than this are taken a share at a time, which bounds the memory.
const KEYS_AT_ONCE: u64 = 1_500_000;

/// Of the rows that share a key, the one with the greatest cursor stays, and of equals the last.
/// The rows before `first` share none among themselves. A row with a null in its key matches no other.
pub async fn survivors(table: &Table, first: u64, declared: &Incremental) -> Result<RowFilter> {
    let mut kept_rows = RowFilter::keeping_all(table);
    let table = table.select(&declared.primary_key.iter().chain(&declared.cursor).collect::<Vec<_>>());
    let place = |name: &String| table.columns().iter().position(|column| column.name == *name);
    let Some(key) = declared.primary_key.iter().map(place).collect::<Option<Vec<_>>>() else { return Ok(kept_rows) };
    let cursor = declared.cursor.as_ref().and_then(place);
    let shares = (table.rows() - first).div_ceil(KEYS_AT_ONCE);
    let mut spelt = String::new();
    for share in 0..shares {
        let mut winners: HashMap<u128, (u64, Value<'static>)> = HashMap::new();
        for rows in [first..table.rows(), 0..first] {
            let (mut batches, mut numbers) = (table.read_stored(rows.clone()), rows);
            while let Some(batch) = batches.try_next().await? {
                for (row, number) in (0..batch.rows()).zip(&mut numbers) {
                    let Some(hash) = hash(&batch, &key, row, &mut spelt).filter(|hash| *hash as u64 % shares == share)
                    else {
                        continue;
                    };
                    let own = || cursor.map_or(Value::Null, |column| cell(&batch, column, row).into_owned());
                    match winners.entry(hash) {
                        Entry::Vacant(entry) if number >= first => _ = entry.insert((number, own())),
                        Entry::Vacant(_) => {}
                        Entry::Occupied(mut entry) => {
                            let challenger = (number, own());
                            let loser =
                                if beats(&challenger, entry.get()) { entry.insert(challenger) } else { challenger };
                            kept_rows.drop_row(loser.0);
                        }
                    }
                }
            }
        }
    }
    Ok(kept_rows)
}

fn beats((row, cursor): &(u64, Value), (other_row, other_cursor): &(u64, Value)) -> bool {
    let nulls_lose = (*cursor != Value::Null).cmp(&(*other_cursor != Value::Null));
    order(cursor, other_cursor).unwrap_or(nulls_lose).then(row.cmp(other_row)) == Ordering::Greater
}

fn cell(batch: &Batch, column: usize, row: usize) -> Value<'_> {
    value_at(&batch.columns[column].array, batch.columns[column].encoding, row)
}

/// At 128 bits, keys with one hash are taken to be one key.
fn hash(batch: &Batch, key: &[usize], row: usize, spelt: &mut String) -> Option<u128> {
    spelt.clear();
    for column in key {
        match cell(batch, *column, row) {
            Value::Null => return None,
            Value::Integer(only) if key.len() == 1 => return Some(XxHash3_128::oneshot(&only.to_le_bytes())),
            value => value.write_json(spelt),
        }
        spelt.push(',');
    }
    // A seed of its own keeps eight bytes of text apart from an integer.
    Some(XxHash3_128::oneshot_with_seed(1, spelt.as_bytes()))
}
