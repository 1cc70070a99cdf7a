//! Where cells and rows end.

use std::borrow::Cow;

use puppi_core::{Error, limits};

use crate::files::header::HeadRow;
use crate::files::text::line_ends;

#[derive(Debug, Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Before a character that has a meaning, it stands for that character. Before any other it is itself.
    pub escape: Option<u8>,
    pub trims: bool,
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

/// Space around a cell that is not part of it.
#[inline]
pub fn is_padding(byte: u8, delimiter: u8) -> bool {
    ((byte == b' ') | (byte == b'\t')) & (byte != delimiter)
}

impl Syntax {
    fn pads(self, byte: u8) -> bool {
        self.trims && is_padding(byte, self.delimiter)
    }

    fn ends_cell(self, byte: u8) -> bool {
        [self.delimiter, b'\n', b'\r'].contains(&byte)
    }

    /// Whether these bytes start with an escape and the character that it is for.
    fn is_escape(self, bytes: &[u8]) -> bool {
        let has_meaning = |byte: u8| self.ends_cell(byte) || [self.quote, self.escape].contains(&Some(byte));
        matches!(bytes, [first, next, ..] if Some(*first) == self.escape && has_meaning(*next))
    }

    /// The same length of text, in which nothing is escaped.
    fn masked(self, text: &[u8]) -> Cow<'_, [u8]> {
        let (mut masked, mut from) = (Cow::from(text), 0);
        for at in self.escape.into_iter().flat_map(|escape| memchr::memchr_iter(escape, text)) {
            if at >= from && self.is_escape(&text[at..]) {
                from = at + 2;
                masked.to_mut()[at..from].fill(0xff);
            }
        }
        masked
    }

    /// Just past the last line end that is outside quotes. The text must start at the start of a row.
    pub fn last_row_end(self, text: &[u8]) -> Option<usize> {
        let (masked, delimiter) = (self.masked(text), self.delimiter);
        // A carriage return at the very end may be the first half of a line end.
        let text = masked.strip_suffix(b"\r").unwrap_or(&masked);
        let line_end = |from: usize, to: usize| memchr::memrchr2(b'\n', b'\r', &text[from..to]).map(|at| from + at + 1);
        let Some(quote) = self.quote else { return line_end(0, text.len()) };
        let (mut quotes, mut outside_from, mut last) = (memchr::memchr_iter(quote, text).peekable(), 0, None);
        while let Some(open) = quotes.next() {
            let before = text[..open].iter().rfind(|byte| !self.pads(**byte));
            if before.is_some_and(|byte| !self.ends_cell(*byte)) {
                continue;
            }
            if open - outside_from > 1 || before != Some(&delimiter) {
                last = line_end(outside_from, open).or(last);
            }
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
}

pub struct SyntaxError {
    line: u64,
    column: usize,
    problem: &'static str,
}

impl SyntaxError {
    pub fn into_error(self, file: &str) -> Error {
        Error::failed(format!("{file}:{}: column {}: {}", self.line, self.column, self.problem)).hint(
            r#"a quote inside a quoted cell is written twice; if it is written \", set `escape: "\\"`; if the file quotes nothing, set `quote: false`; if this line is a title, set `skip`"#,
        )
    }
}

/// Reads rows, and copies out the text of their cells. Libraries do not tell whether a cell was quoted, which is what
/// parts a null from an empty string, and they forgive a quote that is never closed.
pub struct Records<'a> {
    text: &'a str,
    at: usize,
    line: u64,
    syntax: Syntax,
    /// A blank row with this many cells is a row of nulls, and not spacing.
    pub width_of_nulls: Option<usize>,
    pub out: String,
    /// In the row just read.
    pub cells: usize,
    pub has_line_end: bool,
    pub blank_rows: u64,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, syntax: Syntax, line: u64) -> Self {
        let out = String::with_capacity(text.len());
        Self { text, at: 0, line, syntax, width_of_nulls: None, out, cells: 0, has_line_end: true, blank_rows: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn next_head_row(&mut self) -> Result<Option<HeadRow>, SyntaxError> {
        let mut spans = Vec::new();
        let line = self.next(&mut spans)?;
        Ok(line.map(|line| HeadRow { line, cells: spans.iter().map(|span| self.out[span.range()].into()).collect() }))
    }

    /// Adds the cells of the next row that is not blank, and returns its line.
    pub fn next(&mut self, spans: &mut Vec<Span>) -> Result<Option<u64>, SyntaxError> {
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
            if self.width_of_nulls == Some(self.cells) || spans[first..].iter().any(|span| !span.is_blank()) {
                return Ok(Some(line));
            }
            spans.truncate(first);
            self.blank_rows += 1;
        }
        Ok(None)
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn skip_padding(&mut self) {
        self.at += self.rest().iter().take_while(|byte| self.syntax.pads(**byte)).count();
    }

    fn copy(&mut self, bytes: usize) {
        self.out.push_str(&self.text[self.at..self.at + bytes]);
        self.at += bytes;
    }

    /// Copies text up to the first character that `stops` it and is not escaped.
    fn copy_until(&mut self, stops: impl Fn(u8) -> bool) {
        let escape = self.syntax.escape;
        loop {
            self.copy(self.rest().iter().take_while(|byte| !stops(**byte) && Some(**byte) != escape).count());
            if self.rest().first().is_none_or(|byte| Some(*byte) != escape) {
                return;
            }
            self.at += usize::from(self.syntax.is_escape(self.rest()));
            self.copy(1);
        }
    }

    /// Reads a cell, up to but not over what ends it.
    fn cell(&mut self) -> Result<Span, SyntaxError> {
        self.skip_padding();
        let (from, start, syntax) = (self.at, self.out.len(), self.syntax);
        let quote = syntax.quote.filter(|quote| self.rest().first() == Some(quote));
        match quote {
            Some(quote) => self.quoted(quote)?,
            None => {
                self.copy_until(|byte| syntax.ends_cell(byte));
                let padding = self.out[start..].bytes().rev().take_while(|byte| syntax.pads(*byte));
                self.out.truncate(self.out.len() - padding.count());
            }
        }
        if quote.or(syntax.escape).is_some() {
            // An escaped carriage return and the line feed after it are one line end.
            let raw = &self.text[from..self.at];
            self.line += line_ends(raw) - u64::from(raw.ends_with('\r') && self.rest().starts_with(b"\n"));
        }
        Ok(Span::new(start, self.out.len(), quote.is_some()))
    }

    fn quoted(&mut self, quote: u8) -> Result<(), SyntaxError> {
        let start = self.out.len();
        self.at += 1;
        self.copy_until(|byte| byte == quote);
        while self.rest().starts_with(&[quote; 2]) {
            self.at += 1;
            self.copy(1);
            self.copy_until(|byte| byte == quote);
        }
        let problem = if self.rest().is_empty() {
            "a quote is opened and never closed"
        } else {
            self.at += 1;
            self.skip_padding();
            match self.rest().first() {
                Some(next) if !self.syntax.ends_cell(*next) && self.out[start..].contains(['\n', '\r']) => {
                    "a quote is opened and not closed where its cell ends"
                }
                Some(next) if !self.syntax.ends_cell(*next) => "there is text after the quote that closes the cell",
                _ => return Ok(()),
            }
        };
        Err(SyntaxError { line: self.line, column: self.cells, problem })
    }

    /// Steps over what ends a cell, and returns whether it ends the row too.
    fn end_of_cell(&mut self) -> bool {
        let (length, ends_row) = match *self.rest() {
            [] => (0, true),
            [b'\r', b'\n', ..] => (2, true),
            [byte, ..] => (1, byte != self.syntax.delimiter),
        };
        self.at += length;
        self.line += u64::from(ends_row);
        self.has_line_end = length > 0;
        ends_row
    }
}
