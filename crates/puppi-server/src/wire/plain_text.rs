//! The text of the commonest values, straight from their arrays. It is what `write_text` gives, in a fraction of the time.

use arrow::array::{AsArray, BooleanArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Date32Type, Decimal128Type, Int64Type, TimestampMicrosecondType};
use bytes::{BufMut, BytesMut};
use chrono::{Datelike, NaiveDate};
use puppi_core::columns::encoding::Encoding;
use puppi_table::values::BatchColumn;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

pub struct PlainText<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Booleans(&'a BooleanArray),
    Integers(&'a [i64]),
    /// With their scale.
    Decimals(&'a [i128], usize),
    Texts(&'a StringArray),
    Dates(&'a [i32]),
    /// In microseconds, with what follows the time.
    Timestamps(&'a [i64], &'static [u8]),
}

impl<'a> PlainText<'a> {
    pub fn of(BatchColumn { array, encoding, .. }: &'a BatchColumn) -> Option<Self> {
        let micros = || array.as_primitive::<TimestampMicrosecondType>().values();
        let values = match *encoding {
            Encoding::Boolean => Values::Booleans(array.as_boolean()),
            Encoding::Integer => Values::Integers(array.as_primitive::<Int64Type>().values()),
            Encoding::Decimal(scale) | Encoding::Numeric { scale, .. } => {
                Values::Decimals(array.as_primitive::<Decimal128Type>().values(), scale.into())
            }
            Encoding::Text if !array.as_string::<i32>().values().contains(&0) => Values::Texts(array.as_string()),
            Encoding::Date => Values::Dates(array.as_primitive::<Date32Type>().values()),
            Encoding::TimestampMicros => Values::Timestamps(micros(), b"+00"),
            Encoding::LocalMicros => Values::Timestamps(micros(), b""),
            _ => return None,
        };
        Some(Self { nulls: array.nulls(), values })
    }

    /// Appends a cell with its length, or nothing if it is an unusual one.
    pub fn put(&self, out: &mut BytesMut, row: usize) -> Option<()> {
        let mut put = |parts: &[&[u8]]| {
            out.put_i32(parts.iter().map(|own| own.len() as i32).sum());
            parts.iter().for_each(|own| out.extend_from_slice(own));
        };
        match self.values {
            _ if self.nulls.is_some_and(|own| own.is_null(row)) => out.put_i32(-1),
            Values::Booleans(all) => put(&[if all.value(row) { b"t" } else { b"f" }]),
            Values::Integers(all) => put(&[itoa::Buffer::new().format(all[row]).as_bytes()]),
            Values::Texts(all) => put(&[all.value(row).as_bytes()]),
            Values::Decimals(all, scale) => {
                let (mut text, number) = ([b'0'; 48], i64::try_from(all[row]).ok()?);
                let count = number.unsigned_abs().checked_ilog10().map_or(1, |own| own as usize + 1);
                let text = text.get_mut(..count.max(scale + 1))?;
                fill(text, number.unsigned_abs());
                let (whole, fraction) = text.split_at(text.len() - scale);
                put(&[&b"-"[..usize::from(number < 0)], whole, &b"."[..scale.min(1)], fraction]);
            }
            Values::Dates(all) => put(&[&date(all[row])?]),
            Values::Timestamps(all, zone) => {
                let (mut time, micros) = (*b" 00:00:00.000000", all[row].rem_euclid(DAY));
                let seconds = micros / SECOND;
                for (place, part) in
                    [(1..3, seconds / 3600), (4..6, seconds / 60 % 60), (7..9, seconds % 60), (10..16, micros % SECOND)]
                {
                    fill(&mut time[place], part as u64);
                }
                let end = time[10..].iter().rposition(|own| *own != b'0').map_or(9, |last| 11 + last);
                put(&[&date(all[row].div_euclid(DAY) as i32)?, &time[..end], zone]);
            }
        }
        Some(())
    }
}

fn fill(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
}

fn date(days: i32) -> Option<[u8; 10]> {
    let (date, mut text) =
        (NaiveDate::from_epoch_days(days).filter(|own| (1..=9999).contains(&own.year()))?, *b"0000-00-00");
    for (place, part) in [(0..4, date.year() as u32), (5..7, date.month()), (8..10, date.day())] {
        fill(&mut text[place], part.into());
    }
    Some(text)
}
