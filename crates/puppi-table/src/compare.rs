//! Comparing tables as bags of rows: their order does not count, and how often each one occurs does.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use futures::TryStreamExt;
use itertools::Itertools;
use puppi_core::Result;
use twox_hash::XxHash3_128;

use crate::values::arrays::value_at;
use crate::{Table, Value};

/// A larger table is taken a share of its rows at a time, which bounds the memory.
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

fn names(table: &Table) -> Vec<String> {
    table.observed().columns.iter().map(|column| column.name.clone()).collect()
}

/// For each distinct row of the first table, tells how often each table has it. Files that all of them share are left out.
async fn count<const N: usize>(tables: [&Table; N], columns: &[String], mut tell: impl FnMut([u64; N])) -> Result<()> {
    let paths = tables.map(|table| table.files().map(|file| &file.data.path).collect::<HashSet<_>>());
    let stretches = tables.map(|table| {
        let starts = table.files().scan(0, |next, file| Some((std::mem::replace(next, *next + file.data.rows), file)));
        let own = starts.filter(|(_, file)| !paths.iter().all(|paths| paths.contains(&file.data.path)));
        own.map(|(start, file)| start..start + file.data.rows).collect_vec()
    });
    let shares = stretches[0].iter().map(|rows| rows.end - rows.start).sum::<u64>().div_ceil(ROWS_AT_ONCE);
    let mut spelt = String::new();
    for share in 0..shares {
        let mut counts: HashMap<u128, [u64; N]> = HashMap::new();
        for side in 0..N {
            let table = tables[side].select(&columns.iter().collect_vec());
            let place = |name: &String| table.columns().iter().position(|column| column.name == *name);
            let places = columns.iter().map(place).collect_vec();
            for rows in stretches[side].clone() {
                let mut batches = table.read_stored(rows);
                while let Some(batch) = batches.try_next().await? {
                    for row in 0..batch.rows() {
                        spelt.clear();
                        for column in places.iter().map(|place| place.map(|place| &batch.columns[place])) {
                            let value = column.map_or(Value::Null, |own| value_at(&own.array, own.encoding, row));
                            spell(&value, &mut spelt);
                        }
                        match XxHash3_128::oneshot(spelt.as_bytes()) {
                            hash if hash as u64 % shares != share => {}
                            hash if side == 0 => counts.entry(hash).or_insert([0; N])[0] += 1,
                            hash => _ = counts.entry(hash).and_modify(|counts| counts[side] += 1),
                        }
                    }
                }
            }
        }
        counts.into_values().for_each(&mut tell);
    }
    Ok(())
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
