//! Delimited text: telling its dialect, and cutting it into blocks at the ends of rows.

mod cells;
pub(super) mod clues;
mod grid;
mod plain;
mod quick;
mod regular;
mod syntax;

use std::sync::Arc;

use itertools::Itertools;
use puppi_core::{Error, Result, limits};
use puppi_table::Chunk;

use self::grid::Grid;
use self::syntax::{Records, Syntax};
use super::header::{self, HEAD_ROWS, HeadRow, Heading};
use super::options::FileFormat;
use super::text::{Text, line_ends};
use super::{Block, Feed, Request, too_large};

/// What every block of one file shares.
struct Layout {
    request: Arc<Request>,
    file: usize,
    name: String,
    syntax: Syntax,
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
    let is_tsv = source.format == Some(FileFormat::Tsv);
    let given = source.delimiter.or(announced).or(is_tsv.then_some(expected));
    let delimiters =
        given.map_or_else(|| [expected].into_iter().chain(*b",;\t|").unique().collect(), |given| vec![given]);
    let (quote, escape) = (source.quote.0, source.escape.filter(|escape| Some(*escape) != source.quote.0));
    let candidates = delimiters.into_iter().filter(|own| ![quote, escape].contains(&Some(*own)));
    let candidates = candidates
        .map(|delimiter| Syntax { delimiter, quote, escape, trims: source.trim != Some(false) })
        .collect_vec();
    let (syntax, rows, ends) = choose_delimiter(text, &candidates, feed)?;
    let delimiter = syntax.delimiter;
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

    // In a table of one column, a blank line is a null. Those at the end are only spacing if the column can have none.
    let declared = |name| feed.request.schema.as_ref()?.column_named(name);
    let ends_at_last_value = matches!(&headings[..], [only] if declared(&only.name).is_some_and(|own| !own.nullable));
    let (request, name) = (feed.request.clone(), feed.name.to_owned());
    let layout = Arc::new(Layout { request, file: feed.index, name, syntax, headings, width });
    let mut blank = String::new();
    loop {
        let (line, mut block) = (text.line - line_ends(&blank), take_block(text, syntax, feed)?);
        if ends_at_last_value {
            block.insert_str(0, &blank);
            blank = block.split_off(blank_lines_start(&block, syntax));
        }
        let layout = layout.clone();
        feed.push(move || layout.parse(&block, line))?;
        if text.ended && text.pending.is_empty() {
            return Ok(());
        }
    }
}

/// Where the blank lines at the end of whole rows start.
fn blank_lines_start(rows: &str, syntax: Syntax) -> usize {
    let mut records = Records::new(rows, syntax, 0);
    let mut end = 0;
    loop {
        match records.next(&mut Vec::new()) {
            Ok(Some(_)) => end = records.position(),
            Ok(None) => return end,
            Err(_) => return rows.len(),
        }
    }
}

/// A column whose every cell is `text`, read as it would be in a file.
pub(super) fn add_column(block: &mut Block, request: &Request, file: usize, name: &str, text: &str) {
    let (column, reading, clues) =
        cells::read_column(&Grid::repeating(text, block.chunk.rows), 0, (request, file, name), false);
    block.chunk.columns.push(column);
    block.findings.push((name.to_owned(), reading, clues));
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
        return Err(too_large(feed.name, text.line)
            .hint("is a quote on that line never closed? If the file quotes nothing, set `quote: false`"));
    };
    text.read_more(text.pending.len().max(feed.request.block_bytes).min(room))
}

/// The delimiter under which the header names the most declared columns and the rows agree best on
/// their width; the first rows under it, and where each ends.
fn choose_delimiter(text: &mut Text, candidates: &[Syntax], feed: &Feed) -> Result<(Syntax, Vec<HeadRow>, Vec<usize>)> {
    let first = candidates.first().ok_or_else(|| Error::invalid("`delimiter`, `quote` and `escape` must differ"))?;
    while !text.ended && first.last_row_end(text.pending.trim_start().as_bytes()).is_none() {
        grow(text, feed)?;
    }
    let head = |syntax: &Syntax| {
        let whole =
            if text.ended { text.pending.len() } else { syntax.last_row_end(text.pending.as_bytes()).unwrap_or(0) };
        let mut records = Records::new(&text.pending[..whole], *syntax, text.line);
        let (mut rows, mut ends, mut flaw) = (Vec::new(), Vec::new(), None);
        while rows.len() < HEAD_ROWS && flaw.is_none() {
            match records.next_head_row() {
                Ok(Some(row)) => (rows.push(row), ends.push(records.position())),
                Ok(None) => break,
                Err(found) => (flaw = Some(found), ()),
            };
        }
        (*syntax, rows, ends, flaw)
    };
    let score = |(_, rows, _, flaw): &(Syntax, Vec<HeadRow>, _, Option<_>)| {
        let (index, named) = header::locate(rows, feed.request);
        let width = rows.get(index).map_or(0, |header| header.cells.len());
        // Every delimiter that a file lacks gives it rows that agree, on one column.
        let agreeing = rows.iter().skip(index).filter(|row| row.cells.len() == width && width > 1).count();
        // A stray quote is no reason to cut at something else, so a flaw only settles a tie.
        std::cmp::Reverse((named, width > 1, agreeing * 10 / rows.len().max(1), flaw.is_none(), width))
    };
    // The delimiters that a file lacks all read it alike.
    let found = |own: &&Syntax| memchr::memchr(own.delimiter, text.pending.as_bytes()).map(|_| own.delimiter);
    match candidates.iter().unique_by(found).map(head).min_by_key(score) {
        Some((_, rows, _, Some(flaw))) if rows.is_empty() => Err(flaw.into_error(feed.name)),
        Some((syntax, rows, ends, _)) => Ok((syntax, rows, ends)),
        None => Err(Error::failed("there is no delimiter to try")),
    }
}

fn take_block(text: &mut Text, syntax: Syntax, feed: &Feed) -> Result<String> {
    let size = feed.request.block_bytes;
    if !text.ended && text.pending.len() < size {
        text.read_more(size - text.pending.len())?;
    }
    let first = &text.pending.as_bytes()[..size.min(text.pending.len())];
    if let Some(end) = syntax.last_row_end(first).filter(|_| !text.ended || text.pending.len() > size) {
        return Ok(text.take(end));
    }
    loop {
        match syntax.last_row_end(text.pending.as_bytes()) {
            _ if text.ended => return Ok(text.take(text.pending.len())),
            Some(end) => return Ok(text.take(end)),
            None => grow(text, feed)?,
        }
    }
}

impl Layout {
    fn parse(&self, text: &str, first_line: u64) -> Result<Block> {
        let regular = if self.request.careful { None } else { regular::split(text, self, first_line) };
        let grid = regular.map_or_else(|| Grid::parse(text, self, first_line), Ok)?;
        let mut block = Block { chunk: Chunk { rows: grid.rows(), columns: Vec::new() }, ..Block::default() };
        for (index, heading) in self.headings.iter().enumerate() {
            if !heading.unnamed || grid.column(index).any(|cell| !cell.text.is_empty()) {
                let (column, reading, clues) = cells::read_column(
                    &grid,
                    index,
                    (&self.request, self.file, &heading.name),
                    self.syntax.delimiter == b';',
                );
                block.chunk.columns.push(column);
                block.findings.push((heading.name.clone(), reading, clues));
            }
        }
        if grid.has_row_of_nulls && self.headings.len() > 1 {
            block.notes.push(
                "a row of only delimiters is read as nulls; to pass over such rows, declare a column that cannot be null".into(),
            );
        }
        Ok(Block { lines: grid.lines, blank_rows: grid.blank_rows, short_rows: grid.short_rows, ..block })
    }
}
