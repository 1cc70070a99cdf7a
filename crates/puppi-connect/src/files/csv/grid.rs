//! A block of text cut into cells, with care for everything that a file can hold.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use puppi_core::columns::origin::Lines;
use puppi_core::{Error, Result, limits};

use super::Layout;
use crate::files::header::{self, HeadRow};
use crate::files::text::line_ends;

#[derive(Debug, Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub quoted: bool,
}

/// Where a cell's text is, with the top bit of `end` set if it was quoted.
#[derive(Clone, Copy, Default)]
pub struct Span {
    start: u32,
    end: u32,
}

const QUOTED: u32 = 1 << 31;

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize, quoted: bool) -> Self {
        Self { start: start as u32, end: end as u32 | if quoted { QUOTED } else { 0 } }
    }

    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..(self.end & !QUOTED) as usize
    }

    #[inline]
    pub fn quoted(self) -> bool {
        self.end & QUOTED != 0
    }

    pub fn is_blank(self) -> bool {
        self.start == self.end
    }
}

pub struct Grid<'a> {
    pub text: Cow<'a, str>,
    /// Row after row, `width` to a row.
    pub spans: Vec<Span>,
    pub width: usize,
    pub lines: Lines,
    pub blank_rows: u64,
    pub short_rows: u64,
}

/// Space around a cell that is not part of it.
#[inline]
pub fn is_padding(byte: u8, delimiter: u8) -> bool {
    ((byte == b' ') | (byte == b'\t')) & (byte != delimiter)
}

impl<'a> Grid<'a> {
    pub fn parse(text: &'a str, layout: &Layout, first_line: u64) -> Result<Self> {
        let mut records = Records::new(text, layout.delimiter, first_line);
        let (mut spans, mut lines, width) = (Vec::new(), Lines::default(), layout.headings.len());
        let mut short_rows = 0;
        while let Some(line) = records.next(&mut spans).map_err(|flaw| flaw.into_error(&layout.name))? {
            let row = &spans[spans.len() - records.cells..];
            if row.len() > layout.width || row.iter().skip(width).any(|extra| !extra.range().is_empty()) {
                return Err(header::too_long(&format!("{}:{line}", layout.name), row.len(), width));
            }
            // Cells that a short row lacks are null.
            short_rows += u64::from(row.len() < width);
            spans.resize(spans.len() - records.cells + width, Span::default());
            lines.push(line);
        }
        records.out.truncate(records.used);
        let text = String::from_utf8(std::mem::take(&mut records.out))
            .map_err(|_| Error::failed("a cell was cut inside a character"))?;
        Ok(Self { text: text.into(), spans, width, lines, blank_rows: records.blank_rows, short_rows })
    }

    pub fn rows(&self) -> usize {
        self.spans.len() / self.width.max(1)
    }

    pub fn column_spans(&self, index: usize) -> impl ExactSizeIterator<Item = Span> + Clone {
        self.spans.chunks_exact(self.width).map(move |row| row[index])
    }

    pub fn column(&self, index: usize) -> impl ExactSizeIterator<Item = Cell<'_>> + Clone {
        self.column_spans(index).map(|span| Cell { text: &self.text[span.range()], quoted: span.quoted() })
    }
}

pub struct SyntaxError {
    line: u64,
    column: usize,
    problem: &'static str,
}

impl SyntaxError {
    pub fn into_error(self, file: &str) -> Error {
        Error::failed(format!("{file}:{}: column {}: {}", self.line, self.column, self.problem))
            .hint("a quote inside a quoted cell is written twice")
    }
}

/// Reads rows with `csv-core`, one field at a time, so that what it does not tell can be seen in the
/// text: whether a cell was quoted, the spaces around it, and a quote that was never closed.
pub struct Records<'a> {
    text: &'a str,
    at: usize,
    line: u64,
    delimiter: u8,
    reader: Reader,
    out: Vec<u8>,
    used: usize,
    /// In the row just read.
    cells: usize,
    blank_rows: u64,
}

thread_local! {
    /// By delimiter. Building one takes longer than reading a small file.
    static SPARE_READERS: RefCell<HashMap<u8, Reader>> = RefCell::default();
}

impl Drop for Records<'_> {
    fn drop(&mut self) {
        SPARE_READERS.with_borrow_mut(|spare| spare.insert(self.delimiter, std::mem::take(&mut self.reader)));
    }
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8, line: u64) -> Self {
        let spare = SPARE_READERS.with_borrow_mut(|spare| spare.remove(&delimiter));
        let mut reader = spare.unwrap_or_else(|| ReaderBuilder::new().delimiter(delimiter).build());
        reader.reset();
        // The parser drops a byte-order mark from the first input that it sees, and a block is not the start of a file.
        reader.read_field(b"\n", &mut [0]);
        Self { text, at: 0, line, delimiter, reader, out: vec![0; text.len() + 1], used: 0, cells: 0, blank_rows: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn next_head_row(&mut self) -> Result<Option<HeadRow>, SyntaxError> {
        let mut spans = Vec::new();
        let line = self.next(&mut spans)?;
        Ok(line.map(|line| HeadRow {
            line,
            cells: spans.iter().map(|span| String::from_utf8_lossy(&self.out[span.range()]).into()).collect(),
        }))
    }

    /// Adds the cells of the next row that is not blank, and returns its line.
    fn next(&mut self, spans: &mut Vec<Span>) -> Result<Option<u64>, SyntaxError> {
        // Some old tools end a file with Ctrl-Z.
        while !matches!(&self.text[self.at..], "" | "\u{1a}") {
            let (line, first) = (self.line, spans.len());
            self.cells = 0;
            loop {
                self.cells += 1;
                spans.push(self.cell()?);
                if self.end_of_cell() || self.cells > 2 * limits::COLUMNS {
                    break;
                }
            }
            if spans[first..].iter().any(|span| !span.is_blank()) {
                return Ok(Some(line));
            }
            spans.truncate(first);
            self.blank_rows += 1;
        }
        Ok(None)
    }

    fn skip_padding(&mut self) {
        self.at += self.text.as_bytes()[self.at..].iter().take_while(|byte| is_padding(**byte, self.delimiter)).count();
    }

    /// Reads a cell, up to but not over what ends it.
    fn cell(&mut self) -> Result<Span, SyntaxError> {
        self.skip_padding();
        let (input, start, delimiter) = (&self.text.as_bytes()[self.at..], self.used, self.delimiter);
        if input.first().is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte)) {
            return Ok(Span::new(start, start, false));
        }
        let (result, read, written) = self.reader.read_field(input, &mut self.out[start..]);
        let raw = &self.text[self.at..self.at + read - usize::from(matches!(result, ReadFieldResult::Field { .. }))];
        let trimmed = raw.trim_end_matches(|c: char| c.is_ascii() && is_padding(c as u8, delimiter));
        let quoted = raw.starts_with('"');
        if quoted {
            self.check_quotes(trimmed)?;
            self.line += line_ends(raw);
        }
        self.at += raw.len();
        self.used += written - (raw.len() - trimmed.len());
        Ok(Span::new(start, self.used, quoted))
    }

    /// The parser forgives both of these, and would run two rows together or drop a quote.
    fn check_quotes(&self, raw: &str) -> Result<(), SyntaxError> {
        let mut quotes = memchr::memchr_iter(b'"', raw.as_bytes()).skip(1).peekable();
        let problem = loop {
            match quotes.next() {
                None => break "a quote is opened and never closed",
                Some(at) if quotes.next_if_eq(&(at + 1)).is_some() => {}
                Some(at) if at + 1 == raw.len() => return Ok(()),
                Some(at) if raw[..at].contains(['\n', '\r']) => {
                    break "a quote is opened and not closed where its cell ends";
                }
                Some(_) => break "there is text after the quote that closes the cell",
            }
        };
        Err(SyntaxError { line: self.line, column: self.cells, problem })
    }

    /// Steps over what ends a cell, and returns whether it ends the row too.
    fn end_of_cell(&mut self) -> bool {
        let (length, ends_row) = match self.text.as_bytes()[self.at..] {
            [] => return true,
            [b'\r', b'\n', ..] => (2, true),
            [byte, ..] => (1, byte != self.delimiter),
        };
        self.at += length;
        self.line += u64::from(ends_row);
        ends_row
    }
}
