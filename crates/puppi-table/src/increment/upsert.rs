//! Which rows are left when each replaces the one with the same key.

use std::cmp::Ordering;
use std::collections::hash_map::Entry;
use std::io::{self, BufRead, Read, Write};
use std::ops::Range;

use futures::TryStreamExt;
use puppi_core::declare::incremental::Incremental;
use puppi_core::state::safe_point::TextOrder;
use puppi_core::{Context, Result};
use twox_hash::XxHash3_128;

use super::cursor::order;
use super::overlap::Joined;
use crate::shares::{self, ByHash, Shares, next};
use crate::values::arrays::value_at;
use crate::{Batch, RowFilter, Staging, Table, Value};

/// Which of two rows with one key stays.
pub struct Precedence<'a> {
    pub text_order: TextOrder,
    /// A row from here on beats any before it, whatever their cursors.
    pub fresh_from: u64,
    /// Each file's rows, and its place in the order of arrival.
    pub arrivals: &'a [(Range<u64>, u64)],
}

impl Precedence<'_> {
    /// The greatest cursor wins, and of equals the one that arrived last.
    fn beats(&self, (row, cursor): &(u64, Value), (other_row, other_cursor): &(u64, Value)) -> bool {
        let arrival = |row: &u64| {
            let found = self.arrivals.get(self.arrivals.partition_point(|(rows, _)| rows.end <= *row));
            (found.filter(|(rows, _)| rows.contains(row)).map(|(_, number)| *number), *row)
        };
        let nulls_lose = (*cursor != Value::Null).cmp(&(*other_cursor != Value::Null));
        let by_cursor = order(cursor, other_cursor, self.text_order).unwrap_or(nulls_lose);
        let by_freshness = (*row >= self.fresh_from).cmp(&(*other_row >= self.fresh_from));
        by_freshness.then(by_cursor).then_with(|| arrival(row).cmp(&arrival(other_row))) == Ordering::Greater
    }
}

/// A row's key as its hash, and its number with its cursor.
type Contender = (u128, (u64, Value<'static>));

/// The row that stays of each key, so far.
struct Winners<'a> {
    by_key: ByHash<(u64, Value<'static>)>,
    first: u64,
    precedence: &'a Precedence<'a>,
}

impl Winners<'_> {
    /// The new rows must come before the older ones.
    fn admit(&mut self, (key, row): Contender, kept_rows: &mut RowFilter) {
        match self.by_key.entry(key) {
            Entry::Vacant(entry) if row.0 >= self.first => _ = entry.insert(row),
            Entry::Vacant(_) => {}
            Entry::Occupied(mut entry) => {
                let wins = self.precedence.beats(&row, entry.get());
                kept_rows.drop_row(if wins { entry.insert(row) } else { row }.0);
            }
        }
    }
}

/// Of the rows that `kept_rows` has, drops all but one for each key. The rows before `first` share none among themselves.
/// A null matches a null.
pub async fn drop_replaced(
    table: &Table,
    first: u64,
    (declared, staging): (&Incremental, &Staging),
    precedence: &Precedence<'_>,
    kept_rows: &mut RowFilter,
) -> Result<()> {
    let sharing = Joined { table, old_rows: first }.may_share(&declared.primary_key);
    let older = table.file_rows().map(|(_, rows)| rows).filter(|rows| sharing.keeps(rows.start));
    let stretches: Vec<_> = std::iter::once(first..table.rows()).chain(older).collect();
    let table = table.select(&declared.primary_key.iter().chain(&declared.cursor).collect::<Vec<_>>());
    let place = |name: &String| table.columns().iter().position(|column| column.name == *name);
    let key: Vec<_> = declared.primary_key.iter().filter_map(place).collect();
    let cursor = declared.cursor.as_ref().and_then(place);
    if key.is_empty() || first == table.rows() {
        return Ok(());
    }
    let mut shares = Shares::for_rows(table.rows() - first, || staging.temporary_file()).context(shares::FAILED)?;
    let (mut winners, mut bytes) = (Winners { by_key: ByHash::default(), first, precedence }, Vec::new());
    for rows in stretches {
        let (mut batches, mut numbers) = (table.read_stored(rows.clone()), rows);
        while let Some(batch) = batches.try_next().await? {
            for (row, number) in (0..batch.rows()).zip(&mut numbers) {
                if !kept_rows.keeps(number) {
                    continue;
                }
                let hash = hash(&batch, &key, row, &mut bytes);
                let own = (hash, (number, cursor.map_or(Value::Null, |at| cell(&batch, at, row).into_owned())));
                match shares.of(hash) {
                    Some(share) => spill(&own, share).context(shares::FAILED)?,
                    None => winners.admit(own, kept_rows),
                }
            }
        }
    }
    for share in shares.read() {
        let mut share = share.context(shares::FAILED)?;
        winners.by_key.clear();
        while let Some(own) = unspill(&mut share).context(shares::FAILED)? {
            winners.admit(own, kept_rows);
        }
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// The commonest cursors are a tag and a number. Any other is its type and its text, after their length.
fn spill((key, (number, cursor)): &Contender, to: &mut impl Write) -> io::Result<()> {
    let (tag, value, text) = match cursor {
        Value::Null => (0, 0, Vec::new()),
        Value::Integer(own) => (1, i128::from(*own), Vec::new()),
        Value::Timestamp(own) => (2, *own, Vec::new()),
        other => serde_json::to_vec(&(other.kind(), other.to_string())).map(|text| (3, text.len() as i128, text))?,
    };
    let parts = [&key.to_le_bytes()[..], &number.to_le_bytes(), &[tag], &value.to_le_bytes(), &text];
    parts.into_iter().try_for_each(|part| to.write_all(part))
}

fn unspill(from: &mut impl BufRead) -> io::Result<Option<Contender>> {
    if from.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (key, number) = (u128::from_le_bytes(next(from)?), u64::from_le_bytes(next(from)?));
    let cursor = match (next(from)?, i128::from_le_bytes(next(from)?)) {
        ([0], _) => Value::Null,
        ([1], own) => Value::Integer(own as i64),
        ([2], own) => Value::Timestamp(own),
        (_, length) => {
            let (kind, text): (_, String) = serde_json::from_reader(Read::take(from, length as u64))?;
            Value::from_display(&text, kind).ok_or(io::ErrorKind::InvalidData)?.into_owned()
        }
    };
    Ok(Some((key, (number, cursor))))
}

fn cell(batch: &Batch, column: usize, row: usize) -> Value<'_> {
    value_at(&batch.columns[column].array, batch.columns[column].encoding, row)
}

/// At 128 bits, keys with one hash are taken to be one key.
fn hash(batch: &Batch, key: &[usize], row: usize, bytes: &mut Vec<u8>) -> u128 {
    bytes.clear();
    for column in key {
        // Each value is its kind, its length and its bytes, so no two keys run together.
        let mut add = |kind: u8, own: &[u8]| {
            [&[kind][..], &(own.len() as u32).to_le_bytes(), own]
                .into_iter()
                .for_each(|part| bytes.extend_from_slice(part))
        };
        let is_mixed = batch.columns[*column].encoding.kind().is_none();
        match cell(batch, *column, row) {
            Value::Integer(own) if !is_mixed => add(0, &own.to_le_bytes()),
            Value::Text(own) if !is_mixed => add(1, own.as_bytes()),
            Value::Date(own) if !is_mixed => add(2, &own.to_le_bytes()),
            Value::Timestamp(own) if !is_mixed => add(3, &own.to_le_bytes()),
            other => add(4, other.to_json().as_bytes()),
        }
    }
    XxHash3_128::oneshot(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::Column;
    use crate::{Chunk, Progress, Storage, TableWriter};

    #[tokio::test]
    async fn keys_that_are_dealt_into_files_keep_their_greatest_cursor() {
        let cursors: [fn(i64) -> Value<'static>; 4] = [
            Value::Integer,
            |own| Value::Timestamp(i128::from(own) * 1000),
            |own| Value::Date(own as i32),
            |own| if own == 0 { Value::Null } else { Value::Text(format!("v{own}").into()) },
        ];
        for cursor in cursors {
            let folder = tempfile::tempdir().unwrap();
            let staging = Storage::scratch(folder.path()).unwrap().stage(&"a".parse().unwrap(), "w", folder.path());
            let keys: Vec<_> = (0..60).map(|row| Value::Integer(row % 20)).collect();
            let versions: Vec<_> = (0..60).map(|row| cursor([1, 2, 0][row / 20])).collect();
            let columns = vec![Column::from_values("k", &keys), Column::from_values("v", &versions)];
            let mut writer = TableWriter::new(staging.clone(), Progress::default());
            writer.write(Chunk { rows: 60, columns }).await.unwrap();
            let table = writer.finish(None).await.unwrap().table(None);
            let declared =
                Incremental { cursor: Some("v".into()), primary_key: vec!["k".into()], ..Default::default() };
            let precedence = Precedence { text_order: TextOrder::Bytes, fresh_from: 0, arrivals: &[] };
            let mut kept = RowFilter::keeping_all(&table);
            drop_replaced(&table, 0, (&declared, &staging), &precedence, &mut kept).await.unwrap();
            assert_eq!(kept.kept_rows(), (20..40).collect::<Vec<_>>());
        }
    }
}
