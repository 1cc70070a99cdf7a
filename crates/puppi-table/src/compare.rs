//! Comparing tables as bags of rows: their order does not count, and how often each one occurs does.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Write as _;
use std::io::{BufRead, Write as _};
use std::ops::Range;
use std::sync::Arc;

use arrow::row::{RowConverter, SortField};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use puppi_core::{Context, Result};
use twox_hash::XxHash3_128;

use crate::shares::{self, ByHash, Shares};
use crate::values::arrays::value_at;
use crate::{Batch, RowFilter, Table, Value};

/// With more rows than this unpaired, a table is taken a share at a time, which bounds the memory.
const ROWS_AT_ONCE: u64 = 1_500_000;

/// How many rows of `old` have no match in `new`, by these columns.
pub async fn lacking(old: &Table, new: &Table, columns: &[String]) -> Result<u64> {
    let mut lacking = 0;
    count([old, new], columns, |[old, new]| lacking += old.saturating_sub(new)).await?;
    Ok(lacking)
}

pub async fn same_rows(one: &Table, other: &Table) -> Result<bool> {
    let is_alike = one.rows() == other.rows() && one.observed().layout() == other.observed().layout();
    Ok(is_alike && lacking(one, other, &names(one)).await? == 0)
}

/// Whether `then` had rows that `now` has not, and `new` has them all.
pub async fn brings_back(then: &Table, now: &Table, new: &Table) -> Result<bool> {
    let (mut any, mut all) = (false, true);
    let tally = |[then, now, new]: [u64; 3]| {
        any |= then > now;
        all &= then <= now || then <= new;
    };
    count([then, now, new], &names(then), tally).await?;
    Ok(any && all)
}

pub fn names(table: &Table) -> Vec<String> {
    table.observed().columns.iter().map(|column| column.name.clone()).collect()
}

/// The rows that only `old` has, and those that only `new` has.
pub async fn difference(old: &Table, new: &Table) -> Result<[RowFilter; 2]> {
    let columns = names(old).into_iter().filter(|name| new.observed().column(name).is_some()).collect_vec();
    let [of_old, of_new] = unshared([old, new]);
    let [old_pairs, new_pairs] = pair_up([(old, &of_old), (new, &of_new)], &columns).await?;
    Ok([of_old.and(&old_pairs.inverse()), of_new.and(&new_pairs.inverse())])
}

/// The rows of a table that a filter keeps.
pub type Rows<'a> = (&'a Table, &'a RowFilter);

/// For each side, the rows that have an identical one on the other. No row is in two pairs. The two are read in step,
/// so that tables in much the same order take little memory.
pub async fn pair_up(sides: [Rows<'_>; 2], columns: &[String]) -> Result<[RowFilter; 2]> {
    let layout = |(table, _): Rows| table.select(&columns.iter().collect_vec()).observed().layout();
    let spelling = if layout(sides[0]) == layout(sides[1]) { Spelling::Encoded } else { Spelling::Typed };
    let mut needed = u64::from(sides.iter().all(|(_, rows)| rows.kept() > 0));
    'pairing: loop {
        let (shares, mut paired) = (needed, sides.map(|(table, _)| RowFilter::keeping_none(table)));
        for share in 0..shares {
            let mut streams = sides.map(|rows| Some(hashes(rows, columns, spelling)));
            let (mut unpaired, mut seen) = (HashMap::<u128, (usize, Vec<u64>)>::new(), [0; 2]);
            while let Some(side) = (0..2).filter(|side| streams[*side].is_some()).min_by_key(|side| seen[*side]) {
                let rows = match &mut streams[side] {
                    Some(stream) => stream.try_next().await?,
                    None => None,
                };
                streams[side].take_if(|_| rows.is_none());
                seen[side] += rows.as_ref().map_or(0, Vec::len);
                for (row, hash) in rows.into_iter().flatten().filter(|(_, hash)| *hash as u64 % shares == share) {
                    match unpaired.entry(hash) {
                        Entry::Occupied(mut known) if known.get().0 != side => {
                            paired[side].keep_row(row);
                            known.get_mut().1.pop().into_iter().for_each(|other| paired[1 - side].keep_row(other));
                            known.get().1.is_empty().then(|| known.remove());
                        }
                        entry if streams[1 - side].is_some() => entry.or_insert((side, Vec::new())).1.push(row),
                        _ => {}
                    }
                }
                if unpaired.len() as u64 > ROWS_AT_ONCE {
                    needed *= 4;
                    continue 'pairing;
                }
            }
        }
        return Ok(paired);
    }
}

/// For each table, the rows of the files that not all of them have.
fn unshared<const N: usize>(tables: [&Table; N]) -> [RowFilter; N] {
    let paths = tables.map(|table| table.files().map(|file| &file.data.path).collect::<HashSet<_>>());
    tables.map(|table| {
        let own = table.file_rows().filter(|(file, _)| !paths.iter().all(|paths| paths.contains(&file.data.path)));
        RowFilter::keeping(table, own.map(|(_, rows)| rows))
    })
}

/// For each distinct row of the first table, tells how often each table has it. Files that all of them share are left out.
async fn count<const N: usize>(tables: [&Table; N], columns: &[String], mut tell: impl FnMut([u64; N])) -> Result<()> {
    let rows = unshared(tables);
    if rows[0].kept() == 0 {
        return Ok(());
    }
    let mut shares = Shares::for_rows(rows[0].kept(), tempfile::tempfile).context(shares::FAILED)?;
    let mut counts = ByHash::<[u64; N]>::default();
    let tally = |counts: &mut ByHash<[u64; N]>, side: usize, hash| match side {
        0 => counts.entry(hash).or_insert([0; N])[0] += 1,
        _ => _ = counts.entry(hash).and_modify(|counts| counts[side] += 1),
    };
    for side in 0..N {
        let mut batches = hashes((tables[side], &rows[side]), columns, Spelling::Loose);
        while let Some(batch) = batches.try_next().await? {
            for (_, hash) in batch {
                match shares.of(hash) {
                    Some(share) => (share.write_all(&[side as u8]).and_then(|()| share.write_all(&hash.to_le_bytes())))
                        .context(shares::FAILED)?,
                    None => tally(&mut counts, side, hash),
                }
            }
        }
    }
    counts.drain().for_each(|(_, own)| tell(own));
    for share in shares.read() {
        let mut share = share.context(shares::FAILED)?;
        while !share.fill_buf().context(shares::FAILED)?.is_empty() {
            let [side, hash @ ..] = shares::next::<17>(&mut share).context(shares::FAILED)?;
            tally(&mut counts, side.into(), u128::from_le_bytes(hash));
        }
        counts.drain().for_each(|(_, own)| tell(own));
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// Which values have one hash.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// Equal numbers of any types, and the text that spells them.
    Loose,
    /// Like `Loose`, by the columns' names, so that a column that is null is as good as none.
    Named,
    /// Equal numbers of any types.
    Typed,
    /// Those with the same bytes, which is quick. It compares only columns that have one encoding.
    Encoded,
}

/// Tells each row's number, and a hash of its values in these columns. At 128 bits, rows with one hash are taken to be equal.
pub async fn each_hash(
    rows: Rows<'_>,
    columns: &[String],
    spelling: Spelling,
    mut tell: impl FnMut(u64, u128),
) -> Result<()> {
    let mut batches = hashes(rows, columns, spelling);
    while let Some(batch) = batches.try_next().await? {
        batch.into_iter().for_each(|(row, hash)| tell(row, hash));
    }
    Ok(())
}

/// Those of the rows whose values in some columns are those of one of the `others` in theirs.
pub async fn among(rows: Rows<'_>, others: Rows<'_>, [own, theirs]: [&[String]; 2]) -> Result<RowFilter> {
    const KEYS_AT_ONCE: u64 = 8 << 20;
    let encodings = |(table, _): Rows, names: &[String]| {
        names.iter().map(|name| table.observed().column(name).map(|column| column.encoding)).collect_vec()
    };
    let spelling = if encodings(rows, own) == encodings(others, theirs) { Spelling::Encoded } else { Spelling::Loose };
    let (mut found, shares) = (RowFilter::keeping_none(rows.0), others.1.kept().div_ceil(KEYS_AT_ONCE));
    for share in (0..shares).take_while(|_| rows.1.kept() > 0) {
        let (mut known, is_due) = (Vec::new(), |hash: &u128| *hash as u64 % shares == share);
        each_hash(others, theirs, spelling, |_, hash| known.extend(Some(hash).filter(is_due))).await?;
        known.sort_unstable();
        let mark = |row, hash| _ = (is_due(&hash) && known.binary_search(&hash).is_ok()).then(|| found.keep_row(row));
        each_hash(rows, own, spelling, mark).await?;
    }
    Ok(found)
}

/// The rows whose values in these columns have a [`Spelling::Typed`] hash that is wanted.
pub async fn rows_with(table: &Table, columns: &[String], is_wanted: impl Fn(u128) -> bool) -> Result<RowFilter> {
    let mut found = RowFilter::keeping_none(table);
    let mark = |row, hash| _ = is_wanted(hash).then(|| found.keep_row(row));
    each_hash((table, &RowFilter::keeping_all(table)), columns, Spelling::Typed, mark).await?;
    Ok(found)
}

fn hashes<'a>(
    (table, wanted): Rows<'a>,
    columns: &[String],
    spelling: Spelling,
) -> BoxStream<'a, Result<Vec<(u64, u128)>>> {
    let table = table.select(&columns.iter().collect_vec());
    let place = |name: &String| table.columns().iter().position(|column| column.name == *name);
    let places: Arc<[_]> = columns.iter().map(place).collect();
    let stretches =
        table.file_rows().map(|(_, rows)| rows).filter(|rows| wanted.kept_in(rows.clone()) > 0).collect_vec();
    let of_stretch = move |mut numbers: Range<u64>| {
        let places = places.clone();
        table.read_stored(numbers.clone()).map(move |batch| {
            let batch = batch?;
            let rows = (0..batch.rows()).zip(&mut numbers).filter(|(_, number)| wanted.keeps(*number));
            hash_rows(&batch, rows, &places, spelling)
        })
    };
    stream::iter(stretches).flat_map(of_stretch).boxed()
}

/// `rows` are each one's place in the batch, and its number.
fn hash_rows(
    batch: &Batch,
    rows: impl Iterator<Item = (usize, u64)>,
    places: &[Option<usize>],
    spelling: Spelling,
) -> Result<Vec<(u64, u128)>> {
    if spelling == Spelling::Encoded && !batch.columns.is_empty() {
        let arrays = batch.columns.iter().map(|column| column.array.clone()).collect_vec();
        let converter =
            RowConverter::new(arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect());
        let encoded =
            converter.and_then(|converter| converter.convert_columns(&arrays)).context("cannot compare rows")?;
        return Ok(rows.map(|(row, number)| (number, XxHash3_128::oneshot(encoded.row(row).data()))).collect());
    }
    let mut spelt = String::new();
    let hash = |(row, number)| {
        spelt.clear();
        for column in places.iter().map(|place| place.map(|place| &batch.columns[place])) {
            let value = column.map_or(Value::Null, |own| value_at(&own.array, own.encoding, row));
            match column.filter(|_| spelling == Spelling::Named) {
                Some(_) if value == Value::Null => continue,
                Some(column) => spelt.push_str(&column.name),
                None => {}
            }
            spell(&value, &mut spelt);
            spelt.extend((spelling == Spelling::Typed && matches!(value, Value::Text(_))).then_some('"'));
        }
        (number, XxHash3_128::oneshot(spelt.as_bytes()))
    };
    Ok(rows.map(hash).collect())
}

/// A value as text and its length. A number is spelt the same whatever its type or scale.
fn spell(value: &Value, out: &mut String) {
    let start = out.len();
    let _ = match value {
        Value::Null => return out.push_str("/null,"),
        Value::Float(number) => write!(out, "{number}"),
        Value::Decimal(digits) if digits.contains('.') => {
            out.write_str(digits.trim_end_matches('0').trim_end_matches('.'))
        }
        other => write!(out, "{other}"),
    };
    let length = out.len() - start;
    let _ = write!(out, "/{length},");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::Column;
    use crate::{Chunk, Progress, Storage, TableWriter};

    #[tokio::test]
    async fn rows_that_are_dealt_into_files_are_counted_as_often_as_they_occur() {
        let folder = tempfile::tempdir().unwrap();
        let staging = Storage::scratch(folder.path()).unwrap().stage(&"a".parse().unwrap(), "w", folder.path());
        let table = async |rows: Range<i64>| {
            let values = rows.map(|row| Value::Integer(row / 3)).collect_vec();
            let mut writer = TableWriter::new(staging.another(), Progress::default());
            writer.write(Chunk { rows: values.len(), columns: vec![Column::from_values("k", &values)] }).await.unwrap();
            writer.finish(None).await.unwrap().table(None)
        };
        let (all, later, wider) = (table(0..60).await, table(10..70).await, table(0..61).await);
        assert_eq!(lacking(&all, &later, &names(&all)).await.unwrap(), 10);
        assert!(brings_back(&all, &later, &wider).await.unwrap());
        assert!(!brings_back(&all, &later, &table(1..60).await).await.unwrap());
    }
}
