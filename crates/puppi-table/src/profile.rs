//! Making profiles of stored rows. A large table is sampled, so that the cost hardly grows with it.

use std::collections::HashMap;
use std::ops::Range;

use futures::TryStreamExt;
use itertools::Itertools;
use puppi_core::drift::profile::{ColumnProfile, Profile};
use puppi_core::{Context, Digest, Result, Timestamp};
use tokio_util::task::AbortOnDropHandle;

use crate::threads::cores;
use crate::values::arrays::value_at;
use crate::values::spelling::{DAY_NANOS, parse_date};
use crate::{Table, Value};

/// The sample is this many evenly spaced stretches of this many rows.
const STRETCHES: u64 = 32;
const STRETCH_ROWS: u64 = 256;
/// A column has categories if it has at most so many short texts, or so many whole numbers.
const MOST_TEXTS: usize = 150;
const MOST_NUMBERS: usize = 24;
const SHORT_BYTES: usize = 80;

/// Some rows that follow one another: all of a write, a batch, or a delivered file's.
pub struct Part {
    pub file: Option<String>,
    pub rows: u64,
}

/// One for each of the parts that make up the table, which was written `at` that time.
pub async fn profiles(table: &Table, parts: &[Part], at: Timestamp) -> Result<Vec<Profile>> {
    let starts = parts.iter().scan(0, |next, part| Some(std::mem::replace(next, *next + part.rows)));
    let samples = starts.zip(parts).map(|(first, part)| sample(first, part.rows)).collect_vec();
    let names = table.observed().columns.iter().map(|column| &column.name).collect_vec();
    // Each core takes some of the columns.
    let start = |share: &[&String]| AbortOnDropHandle::new(tokio::spawn(tally(table.select(share), samples.clone())));
    let tasks = names.chunks(names.len().div_ceil(cores()).max(1)).map(start).collect_vec();
    let mut of_parts = vec![Vec::new(); parts.len()];
    for task in tasks {
        let share = task.await.context("a background task stopped")??;
        of_parts.iter_mut().zip(share).for_each(|(all, more)| all.extend(more));
    }
    let profile = |(part, columns): (&Part, Vec<Tallied>)| {
        let dated = columns.iter().find_map(|(_, hour)| *hour).or_else(|| hour_in_name(part.file.as_deref()?));
        Profile {
            rows: part.rows,
            file: part.file.clone(),
            hour: dated.unwrap_or(at.timestamp() / 3600),
            columns: columns.into_iter().map(|(column, _)| column).collect(),
        }
    };
    Ok(parts.iter().zip(of_parts).map(profile).collect())
}

/// With the hour that the column's values are of, if they tell.
type Tallied = (ColumnProfile, Option<i64>);

/// Each column, for each sample.
async fn tally(table: Table, samples: Vec<Vec<Range<u64>>>) -> Result<Vec<Vec<Tallied>>> {
    let (columns, mut batches) = (&table.observed().columns, table.read_stretches(&samples.concat()));
    let (mut batch, mut next, mut all) = (batches.try_next().await?, 0, Vec::new());
    for stretches in samples {
        let mut tallies = columns.iter().map(|_| Tally::default()).collect_vec();
        let mut wanted = stretches.iter().map(|rows| (rows.end - rows.start) as usize).sum::<usize>();
        while let Some(rows) = batch.as_ref().filter(|_| wanted > 0) {
            let taken = next..rows.rows().min(next + wanted);
            for (tally, column) in tallies.iter_mut().zip(&rows.columns) {
                taken.clone().for_each(|row| tally.add(value_at(&column.array, column.encoding, row)));
            }
            (wanted, next) = (wanted - taken.len(), taken.end);
            if next == rows.rows() {
                (batch, next) = (batches.try_next().await?, 0);
            }
        }
        tallies.iter_mut().for_each(Tally::sort);
        all.push(tallies.iter().zip(columns).map(|(own, column)| (own.finish(&column.name), own.hour())).collect());
    }
    Ok(all)
}

fn sample(first: u64, rows: u64) -> Vec<Range<u64>> {
    let (stretches, length) =
        if rows > STRETCHES * STRETCH_ROWS { (STRETCHES, STRETCH_ROWS) } else { (rows.min(1), rows) };
    (0..stretches).map(|place| first + place * rows / stretches).map(|start| start..start + length).collect()
}

/// Of a date such as `2025-03-14` or `20250314`.
fn hour_in_name(name: &str) -> Option<i64> {
    let digits: String = name.chars().filter(|letter| !"-_/".contains(*letter)).collect();
    let date = |run: &str| parse_date(&format!("{}-{}-{}", run.get(..4)?, run.get(4..6)?, run.get(6..8)?));
    digits.split(|letter: char| !letter.is_ascii_digit()).find_map(date).map(|days| i64::from(days) * 24)
}

#[derive(Default)]
struct Tally {
    rows: u64,
    nulls: u64,
    numbers: Vec<f64>,
    moments: Vec<i128>,
    /// A long text is known by its digest.
    texts: HashMap<String, u64>,
    has_long_text: bool,
    characters: usize,
}

impl Tally {
    fn add(&mut self, value: Value) {
        self.rows += 1;
        match value {
            Value::Integer(number) => self.numbers.push(number as f64),
            Value::Float(number) if number.is_finite() => self.numbers.push(number),
            Value::Null | Value::Float(_) => self.nulls += 1,
            Value::Decimal(digits) => self.numbers.push(digits.parse().unwrap_or_default()),
            Value::Date(days) => self.moments.push(i128::from(days) * DAY_NANOS),
            Value::Timestamp(nanos) => self.moments.push(nanos),
            Value::Text(text) | Value::Json(text) => self.add_text(&text),
            other => self.add_text(&other.to_string()),
        }
    }

    fn add_text(&mut self, text: &str) {
        self.characters += text.chars().count();
        self.has_long_text |= text.len() > SHORT_BYTES;
        let digest = (text.len() > SHORT_BYTES).then(|| Digest::of(text).to_string());
        let known_as = digest.as_deref().unwrap_or(text);
        match self.texts.get_mut(known_as) {
            Some(rows) => *rows += 1,
            None => _ = self.texts.insert(known_as.to_owned(), 1),
        }
    }

    fn sort(&mut self) {
        self.numbers.sort_unstable_by(f64::total_cmp);
        self.moments.sort_unstable();
    }

    /// Of the middle moment, or the commonest text if that starts with a date.
    fn hour(&self) -> Option<i64> {
        let of_text = || {
            let (text, _) = self.texts.iter().max_by_key(|(text, rows)| (**rows, *text))?;
            parse_date(text.get(..10)?).map(|days| i64::from(days) * 24)
        };
        self.moments.get(self.moments.len() / 2).map(|nanos| nanos.div_euclid(DAY_NANOS / 24) as i64).or_else(of_text)
    }

    fn finish(&self, name: &str) -> ColumnProfile {
        let Self { rows, nulls, numbers, moments, texts, .. } = self;
        let of_numbers = numbers.iter().dedup_with_count().collect_vec();
        let of_moments = moments.iter().dedup_with_count().map(|(rows, _)| rows as u64);
        let counts = of_numbers
            .iter()
            .map(|(rows, _)| *rows as u64)
            .chain(of_moments)
            .chain(texts.values().copied())
            .collect_vec();
        let (with_text, at) = (texts.values().sum::<u64>(), |tenths: usize| numbers[numbers.len() * tenths / 10]);
        let are_few_and_whole =
            of_numbers.len() <= MOST_NUMBERS && of_numbers.iter().all(|(_, own)| own.fract() == 0.0);
        let categories = match (with_text, numbers.len()) {
            (1.., 0) if texts.len() <= MOST_TEXTS && !self.has_long_text => Some(texts.clone().into_iter().collect()),
            (0, 1..) if are_few_and_whole => {
                Some(of_numbers.iter().map(|(rows, own)| (own.to_string(), *rows as u64)).collect())
            }
            _ => None,
        };
        ColumnProfile {
            name: name.to_owned(),
            rows: *rows,
            nulls: *nulls,
            distinct: counts.len() as u64,
            commonest: counts.into_iter().max().unwrap_or(0),
            zeros: numbers.iter().filter(|number| **number == 0.0).count() as u64,
            quantiles: (!numbers.is_empty()).then(|| [1, 5, 9].map(at)),
            length: (with_text > 0).then(|| self.characters as f64 / with_text as f64),
            categories,
        }
    }
}
