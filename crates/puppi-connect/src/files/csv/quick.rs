//! A shortcut for a clean column. It gives exactly what the careful way would, or gives up.
//! Without it and `regular`, the `sql` benchmark takes over twice as long.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, Date32Type, Float64Type, Int64Type, TimestampMicrosecondType};
use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::schema::ColumnType;
use puppi_table::values::{arrays, spelling};

use super::grid::Grid;
use super::plain::Plain;
use super::regular::gather;
use super::syntax::Span;
use crate::files::cell_rules::CellRules;
use crate::files::numbers::Number;

/// A column whose every cell is null or in the plainest spelling of `kind`.
pub fn column(grid: &Grid, index: usize, kind: ColumnType, rules: &CellRules) -> Option<(ArrayRef, Encoding)> {
    let cells = Cells { grid, index, rules };
    let array = match kind {
        ColumnType::String => cells.strings()?,
        ColumnType::Integer => cells.primitives::<Int64Type>(kind, Plain::integer)?,
        ColumnType::Float => cells.primitives::<Float64Type>(kind, Plain::float)?,
        ColumnType::Boolean => {
            let (values, nulls) = cells.parse(Plain::boolean)?;
            Arc::new(BooleanArray::new(pack(&values), nulls))
        }
        _ if rules.date_format.is_some() => return None,
        ColumnType::Date => cells.primitives::<Date32Type>(kind, |cell| {
            spelling::parse_date(cell.text().filter(|text| text.len() == 10)?)
        })?,
        ColumnType::Timestamp => cells.primitives::<TimestampMicrosecondType>(kind, |cell| {
            let nanos = spelling::parse_timestamp(cell.text().filter(|text| text.as_bytes().get(4) == Some(&b'-'))?)?;
            (nanos % 1000 == 0).then_some((nanos / 1000) as i64)
        })?,
        _ => return None,
    };
    Some((array, Encoding::plain(kind)))
}

/// Whether a float would round one of a column's numbers. It holds any 15 digits.
pub fn has_rounded(grid: &Grid, index: usize) -> bool {
    let long = grid.column_spans(index).map(Span::range).filter(|range| range.len() > 16);
    long.filter_map(|range| Number::parse(&grid.text[range], b'.', false)).any(|number| number.exact_float().is_none())
}

struct Cells<'a> {
    grid: &'a Grid<'a>,
    index: usize,
    rules: &'a CellRules,
}

// Each loop is a function of its own, so that its values stay in registers.
impl<'a> Cells<'a> {
    #[inline(never)]
    fn parse<T: Default + Clone>(
        &self,
        parse: impl Fn(Plain<'a>) -> Option<T>,
    ) -> Option<(Vec<T>, Option<NullBuffer>)> {
        let (text, rows, nulls) = (self.grid.text.as_bytes(), self.grid.rows(), &self.rules.nulls[..]);
        let (mut values, mut valid) = (vec![T::default(); rows], vec![true; rows]);
        for ((span, value), valid) in self.grid.column_spans(self.index).zip(&mut values).zip(&mut valid) {
            if span.range().is_empty() || is_listed(nulls, text, span) {
                *valid = false;
            } else {
                *value = parse(Plain::within(text, span.range()))?;
            }
        }
        Some((values, null_buffer(&valid)))
    }

    #[inline]
    fn primitives<T: ArrowPrimitiveType>(
        &self,
        kind: ColumnType,
        parse: impl Fn(Plain<'a>) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let (values, nulls) = self.parse(parse)?;
        Some(Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(arrays::data_type(Encoding::plain(kind))),
        ))
    }

    #[inline(never)]
    fn strings(&self) -> Option<ArrayRef> {
        let (text, spans) = (self.grid.text.as_bytes(), self.grid.column_spans(self.index));
        let nulls = &self.rules.nulls[..];
        // A copy of one fixed size is far quicker than one of a cell's own. The next cell overwrites the surplus.
        const SHORT: usize = 32;
        let mut values = vec![0; spans.clone().map(|span| span.range().len()).sum::<usize>() + SHORT];
        let (mut offsets, mut valid, mut used) = (vec![0; spans.len() + 1], vec![true; spans.len()], 0);
        for ((span, offset), valid) in spans.zip(&mut offsets[1..]).zip(&mut valid) {
            let bytes = &text[span.range()];
            if span.is_blank() || is_listed(nulls, text, span) {
                *valid = false;
            } else {
                match text[span.range().start..].first_chunk::<SHORT>() {
                    Some(more) if bytes.len() <= SHORT => values[used..][..SHORT].copy_from_slice(more),
                    _ => values[used..][..bytes.len()].copy_from_slice(bytes),
                }
                used += bytes.len();
            }
            *offset = used as i32;
        }
        values.truncate(used);
        Some(Arc::new(
            StringArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), null_buffer(&valid)).ok()?,
        ))
    }
}

#[inline]
fn is_listed(words: &[String], text: &[u8], span: Span) -> bool {
    !words.is_empty() && words.iter().any(|word| *word.as_bytes() == text[span.range()])
}

fn null_buffer(valid: &[bool]) -> Option<NullBuffer> {
    // With no early exit, this compiles to vector instructions.
    let all = valid.iter().fold(true, |all, valid| all & valid);
    (!all).then(|| pack(valid).into())
}

fn pack(flags: &[bool]) -> BooleanBuffer {
    let (whole, rest) = flags.as_chunks();
    let last = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(false));
    let bytes: Vec<_> = whole.iter().chain([&last]).map(|flags: &[bool; 8]| gather(flags.map(u8::from))).collect();
    BooleanBuffer::new(bytes.into(), 0, flags.len())
}
