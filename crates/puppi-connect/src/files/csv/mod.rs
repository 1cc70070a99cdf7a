//! Delimited text: telling its dialect, and cutting it into blocks at the ends of rows.

mod cells;
pub(super) mod clues;
mod grid;
mod plain;
mod quick;
mod regular;

use std::sync::Arc;

use itertools::Itertools;
use puppi_core::{Error, Result, limits};
use puppi_table::Chunk;

use self::grid::{Grid, Records};
use super::header::{self, HEAD_ROWS, HeadRow, Heading};
use super::text::Text;
use super::{Block, Feed, Request, too_large};

/// What every block of one file shares.
struct Layout {
    request: Arc<Request>,
    file: usize,
    name: String,
    delimiter: u8,
    headings: Vec<Heading>,
    /// How many cells a row may have. Those beyond the header must be empty.
    width: usize,
}

pub(super) fn read(text: &mut Text, tabs_expected: bool, feed: &Feed) -> Result<()> {
    let source = &feed.request.source;
    for _ in 0..source.skip.unwrap_or(0) {
        if take_line(text, feed)?.is_empty() {
            break;
        }
    }
    let announced = match text.pending.trim_start_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n' | b'"', ..] if delimiter.is_ascii() => {
            Some(*delimiter)
        }
        _ => None,
    };
    if announced.is_some() {
        take_line(text, feed)?;
    }
    let expected = if tabs_expected { b'\t' } else { b',' };
    let candidates = source
        .delimiter
        .or(announced)
        .map_or_else(|| [expected].into_iter().chain(*b",;\t|").unique().collect(), |given| vec![given]);
    let (delimiter, rows, ends) = choose_delimiter(text, &candidates, feed)?;
    if source.delimiter.is_none() && (delimiter != expected || announced.is_some()) {
        let name = if delimiter == b'\t' { "tab".into() } else { format!("\"{}\"", char::from(delimiter)) };
        feed.note(format!(
            "the delimiter is {name}{}",
            if announced.is_some() { ", as its sep= line says" } else { "" }
        ))?;
    }
    let (headings, above) = header::read(&rows, feed, |line| format!("{}:{line}", feed.name))?;
    // Only where most rows end in an extra delimiter is that a habit of the writer, and not a shifted row.
    let widths = rows[above..].iter().map(|row| row.cells.len()).sorted().collect_vec();
    let width = widths.get(widths.len().saturating_sub(1) / 2).copied().unwrap_or(0).max(headings.len());
    if width > headings.len() || headings.last().is_some_and(|last| last.unnamed) {
        feed.note("the last column has no name, and is left out if it is empty")?;
    }
    text.take(above.checked_sub(1).map_or(0, |header| ends[header]));

    let layout = Arc::new(Layout {
        request: feed.request.clone(),
        file: feed.index,
        name: feed.name.to_owned(),
        delimiter,
        headings,
        width,
    });
    loop {
        let (line, block) = (text.line, take_block(text, delimiter, feed)?);
        let layout = layout.clone();
        feed.push(move || layout.parse(&block, line))?;
        if text.ended && text.pending.is_empty() {
            return Ok(());
        }
    }
}

fn take_line(text: &mut Text, feed: &Feed) -> Result<String> {
    loop {
        match text.pending.find(['\n', '\r']).filter(|end| end + 1 < text.pending.len() || text.ended) {
            Some(end) => return Ok(text.take(end + 1 + usize::from(text.pending[end..].starts_with("\r\n")))),
            None if text.ended => return Ok(text.take(text.pending.len())),
            None => grow(text, feed)?,
        }
    }
}

/// Doubles what is pending, to reach the end of a long row.
fn grow(text: &mut Text, feed: &Feed) -> Result<()> {
    let Some(room) = (limits::ROW_BYTES + 2).checked_sub(text.pending.len()).filter(|room| *room > 0) else {
        return Err(too_large(feed.name, text.line).hint("is a quote on that line never closed?"));
    };
    text.read_more(text.pending.len().max(feed.request.block_bytes).min(room))
}

/// The delimiter under which the header names the most declared columns and the rows agree best on
/// their width; the first rows under it, and where each ends.
fn choose_delimiter(text: &mut Text, candidates: &[u8], feed: &Feed) -> Result<(u8, Vec<HeadRow>, Vec<usize>)> {
    while !text.ended && last_row_end(text.pending.trim_start().as_bytes(), candidates[0]).is_none() {
        grow(text, feed)?;
    }
    let head = |delimiter: &u8| {
        let whole = if text.ended {
            text.pending.len()
        } else {
            last_row_end(text.pending.as_bytes(), *delimiter).unwrap_or(0)
        };
        let mut records = Records::new(&text.pending[..whole], *delimiter, text.line);
        let (mut rows, mut ends, mut flaw) = (Vec::new(), Vec::new(), None);
        while rows.len() < HEAD_ROWS && flaw.is_none() {
            match records.next_head_row() {
                Ok(Some(row)) => (rows.push(row), ends.push(records.position())),
                Ok(None) => break,
                Err(found) => (flaw = Some(found), ()),
            };
        }
        (*delimiter, rows, ends, flaw)
    };
    let score = |(_, rows, _, flaw): &(u8, Vec<HeadRow>, _, Option<_>)| {
        let (index, named) = header::locate(rows, feed.request);
        let width = rows.get(index).map_or(0, |header| header.cells.len());
        // Every delimiter that a file lacks gives it rows that agree, on one column.
        let agreeing = rows.iter().skip(index).filter(|row| row.cells.len() == width && width > 1).count();
        std::cmp::Reverse((named, width > 1, flaw.is_none(), agreeing * 10 / rows.len().max(1), width))
    };
    // The delimiters that a file lacks all read it alike.
    let distinct = candidates.iter().unique_by(|own| memchr::memchr(**own, text.pending.as_bytes()).map(|_| **own));
    match distinct.map(head).min_by_key(score) {
        Some((_, rows, _, Some(flaw))) if rows.is_empty() => Err(flaw
            .into_error(feed.name)
            .hint("a quote inside a quoted cell is written twice; if this line is a title, set `skip`")),
        Some((delimiter, rows, ends, _)) => Ok((delimiter, rows, ends)),
        None => Err(Error::failed("there is no delimiter to try")),
    }
}

fn take_block(text: &mut Text, delimiter: u8, feed: &Feed) -> Result<String> {
    let size = feed.request.block_bytes;
    if !text.ended && text.pending.len() < size {
        text.read_more(size - text.pending.len())?;
    }
    let first = &text.pending.as_bytes()[..size.min(text.pending.len())];
    if let Some(end) = last_row_end(first, delimiter).filter(|_| !text.ended || text.pending.len() > size) {
        return Ok(text.take(end));
    }
    loop {
        match last_row_end(text.pending.as_bytes(), delimiter) {
            _ if text.ended => return Ok(text.take(text.pending.len())),
            Some(end) => return Ok(text.take(end)),
            None => grow(text, feed)?,
        }
    }
}

/// Just past the last line end that is outside quotes. The text must start at the start of a row.
fn last_row_end(text: &[u8], delimiter: u8) -> Option<usize> {
    // A carriage return at the very end may be the first half of a line end.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    let line_end = |from: usize, to: usize| memchr::memrchr2(b'\n', b'\r', &text[from..to]).map(|at| from + at + 1);
    let (mut quotes, mut outside_from, mut last) = (memchr::memchr_iter(b'"', text).peekable(), 0, None);
    while let Some(open) = quotes.next() {
        let before = text[..open].iter().rfind(|byte| !grid::is_padding(**byte, delimiter));
        if before.is_some_and(|byte| ![delimiter, b'\n', b'\r'].contains(byte)) {
            continue;
        }
        last = if open - outside_from > 1 || before != Some(&delimiter) {
            line_end(outside_from, open).or(last)
        } else {
            last
        };
        loop {
            let Some(close) = quotes.next() else { return last };
            outside_from = close + 1;
            if quotes.next_if_eq(&(close + 1)).is_none() {
                break;
            }
        }
    }
    line_end(outside_from, text.len()).or(last)
}

impl Layout {
    fn parse(&self, text: &str, first_line: u64) -> Result<Block> {
        let regular = if self.request.careful { None } else { regular::split(text, self, first_line) };
        let grid = regular.map_or_else(|| Grid::parse(text, self, first_line), Ok)?;
        let mut block = Block { chunk: Chunk { rows: grid.rows(), columns: Vec::new() }, ..Block::default() };
        for (index, heading) in self.headings.iter().enumerate() {
            if !heading.unnamed || grid.column(index).any(|cell| !cell.text.is_empty()) {
                let (column, reading, clues) = cells::read_column(&grid, index, self);
                block.chunk.columns.push(column);
                block.findings.push((heading.name.clone(), reading, clues));
            }
        }
        Ok(Block { lines: grid.lines, blank_rows: grid.blank_rows, short_rows: grid.short_rows, ..block })
    }
}
