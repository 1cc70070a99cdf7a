//! Shortcuts for clean blocks. Each gives exactly what the careful way would, or gives up.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, Date32Type, Float64Type, Int64Type, TimestampMicrosecondType};
use puppi_core::encoding::Encoding;
use puppi_core::origin::Lines;
use puppi_core::schema::ColumnType;

use super::Layout;
use super::grid::{Grid, Span, is_padding};
use crate::files::Request;
use crate::values::{arrays, spelling};

/// Cuts a block in which every row is one line of the full width, with no escaped quotes.
pub fn split<'a>(text: &'a str, layout: &Layout, first_line: u64) -> Option<Grid<'a>> {
    let (bytes, delimiter, width) = (text.as_bytes(), layout.delimiter, layout.headings.len());
    if bytes.last() != Some(&b'\n') || layout.width != width || width == 0 {
        return None;
    }
    let mut spans = Vec::with_capacity(bytes.len() / 6);
    // Where the cell being read starts, and the position of the next mark that counts.
    let (mut start, mut resume, mut row_start) = (0, 0, 0);
    let mut quoted = None;
    for (window, chunk) in bytes.chunks(64).enumerate() {
        let mut marks = marks(chunk, delimiter);
        while marks != 0 {
            let at = window * 64 + marks.trailing_zeros() as usize;
            marks &= marks - 1;
            if at < resume {
                continue;
            }
            let byte = bytes[at];
            if byte == b'"' {
                let close = at + 1 + memchr::memchr3(b'"', b'\n', b'\r', &bytes[at + 1..])?;
                if at != start || bytes[close] != b'"' || ![delimiter, b'\n', b'\r'].contains(bytes.get(close + 1)?) {
                    return None;
                }
                (quoted, resume) = (Some(Span::new(at + 1, close, true)), close + 1);
                continue;
            }
            spans.push(quoted.take().unwrap_or_else(|| trimmed(bytes, start, at, delimiter)));
            start = at + 1;
            if byte != delimiter {
                if byte == b'\r' {
                    bytes.get(start).filter(|next| **next == b'\n')?;
                    start += 1;
                    resume = start;
                }
                if spans.len() - row_start != width || spans[row_start..].iter().all(|span| span.is_blank()) {
                    return None;
                }
                row_start = spans.len();
            }
        }
    }
    let mut lines = Lines::default();
    lines.push_consecutive(first_line, (spans.len() / width) as u64);
    Some(Grid { text: text.into(), spans, width, lines, blank_rows: 0, short_rows: 0 })
}

/// A bit for each delimiter, quote and line end in up to 64 bytes. The comparisons compile to vector instructions.
#[inline]
fn marks(chunk: &[u8], delimiter: u8) -> u64 {
    let padded;
    let chunk: &[u8; 64] = match chunk.try_into() {
        Ok(whole) => whole,
        Err(_) => {
            padded = std::array::from_fn(|index| chunk.get(index).copied().unwrap_or(0xff));
            &padded
        }
    };
    let mut flags = [0; 64];
    for (flag, byte) in flags.iter_mut().zip(chunk) {
        *flag = u8::from((*byte == delimiter) | (*byte == b'\n') | (*byte == b'\r') | (*byte == b'"'));
    }
    // The multiplication gathers the lowest bit of each of eight bytes into the top byte.
    let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |marks, (index, flags)| marks | gather(flags) << (index * 8))
}

#[inline]
fn trimmed(bytes: &[u8], mut start: usize, mut end: usize, delimiter: u8) -> Span {
    while start < end && is_padding(bytes[start], delimiter) {
        start += 1;
    }
    while start < end && is_padding(bytes[end - 1], delimiter) {
        end -= 1;
    }
    Span::new(start, end, false)
}

/// A column whose every cell is null or in the plainest spelling of `kind`.
pub fn column(grid: &Grid, index: usize, kind: ColumnType, request: &Request) -> Option<(ArrayRef, Encoding)> {
    let cells = Cells { grid, index, request };
    let text = |bytes| str::from_utf8(bytes).ok();
    let array = match kind {
        ColumnType::String => cells.strings()?,
        ColumnType::Integer => cells.primitives::<Int64Type>(kind, integer)?,
        ColumnType::Float => cells.primitives::<Float64Type>(kind, float)?,
        ColumnType::Boolean => {
            let (values, nulls) = cells.parse(boolean)?;
            Arc::new(BooleanArray::new(values.into(), nulls))
        }
        _ if request.date_format.is_some() => return None,
        ColumnType::Date => cells.primitives::<Date32Type>(kind, |bytes| {
            spelling::parse_date(text(bytes).filter(|text| text.len() == 10)?)
        })?,
        ColumnType::Timestamp => cells.primitives::<TimestampMicrosecondType>(kind, |bytes| {
            let nanos = spelling::parse_timestamp(text(bytes).filter(|text| text.as_bytes().get(4) == Some(&b'-'))?)?;
            (nanos % 1000 == 0).then_some((nanos / 1000) as i64)
        })?,
        _ => return None,
    };
    Some((array, Encoding::plain(kind)))
}

struct Cells<'a> {
    grid: &'a Grid<'a>,
    index: usize,
    request: &'a Request,
}

impl<'a> Cells<'a> {
    #[inline]
    fn is_listed_null(&self, bytes: &[u8]) -> bool {
        self.request.source.nulls.iter().any(|word| word.as_bytes() == bytes)
    }

    #[inline]
    fn parse<T: Default>(&self, parse: impl Fn(&'a [u8]) -> Option<T>) -> Option<(Vec<T>, Option<NullBuffer>)> {
        let (text, rows) = (self.grid.text.as_bytes(), self.grid.rows());
        let (mut values, mut valid) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        for span in self.grid.column_spans(self.index) {
            let bytes = &text[span.range()];
            let is_null = bytes.is_empty() || self.is_listed_null(bytes);
            values.push(if is_null { T::default() } else { parse(bytes)? });
            valid.push(!is_null);
        }
        Some((values, null_buffer(&valid)))
    }

    #[inline]
    fn primitives<T: ArrowPrimitiveType>(
        &self,
        kind: ColumnType,
        parse: impl Fn(&'a [u8]) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let (values, nulls) = self.parse(parse)?;
        Some(Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(arrays::data_type(Encoding::plain(kind))),
        ))
    }

    fn strings(&self) -> Option<ArrayRef> {
        let (text, spans) = (self.grid.text.as_bytes(), self.grid.column_spans(self.index));
        let mut values = Vec::with_capacity(spans.clone().map(|span| span.range().len()).sum());
        let (mut offsets, mut valid) = (Vec::with_capacity(spans.len() + 1), Vec::with_capacity(spans.len()));
        offsets.push(0);
        for span in spans {
            let bytes = &text[span.range()];
            let is_null = span.is_blank() || self.is_listed_null(bytes);
            if !is_null {
                values.extend_from_slice(bytes);
            }
            offsets.push(values.len() as i32);
            valid.push(!is_null);
        }
        Some(Arc::new(
            StringArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), null_buffer(&valid)).ok()?,
        ))
    }
}

fn null_buffer(valid: &[bool]) -> Option<NullBuffer> {
    valid.contains(&false).then(|| BooleanBuffer::collect_bool(valid.len(), |row| valid[row]).into())
}

/// The digits of a number with no plus and no leading zero, and whether it is negative.
#[inline]
fn unsigned(bytes: &[u8]) -> Option<(&[u8], bool)> {
    let digits = bytes.strip_prefix(b"-").unwrap_or(bytes);
    match digits {
        [b'0', b'0'..=b'9', ..] => None,
        [b'0'..=b'9', ..] => Some((digits, digits.len() < bytes.len())),
        _ => None,
    }
}

#[inline]
fn add_digits(sum: i64, digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(sum, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit & 15)))
}

/// Up to 15 digits, which a float holds too.
#[inline]
fn integer(bytes: &[u8]) -> Option<i64> {
    let (digits, negative) = unsigned(bytes).filter(|(digits, _)| digits.len() <= 15)?;
    add_digits(0, digits).map(|size| if negative { -size } else { size })
}

#[inline]
fn float(bytes: &[u8]) -> Option<f64> {
    const POWERS: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let (digits, negative) = unsigned(bytes)?;
    let point = digits.iter().position(|byte| *byte == b'.');
    let (whole, fraction) = point.map_or((digits, &[][..]), |point| (&digits[..point], &digits[point + 1..]));
    let size = if whole.len() + fraction.len() <= 15 {
        // Both numbers are exact, so their quotient is the correctly rounded value.
        add_digits(add_digits(0, whole)?, fraction)? as f64 / POWERS[fraction.len()]
    } else {
        point.filter(|_| digits.len() < 40 && whole.iter().chain(fraction).all(u8::is_ascii_digit))?;
        lexical_core::parse(digits).ok()?
    };
    Some(if negative { -size } else { size })
}

#[inline]
fn boolean(bytes: &[u8]) -> Option<bool> {
    match bytes {
        b"true" | b"True" | b"TRUE" => Some(true),
        b"false" | b"False" | b"FALSE" => Some(false),
        _ => None,
    }
}
