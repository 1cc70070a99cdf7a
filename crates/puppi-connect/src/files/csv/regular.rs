//! Cutting a regular block into cells: every row is one line of the full width, with no escaped quotes.
//!
//! It gives exactly what the careful way would, or gives up. Each step is one simple pass over the block, since those
//! compile to vector instructions and a parser's branches do not.

use puppi_core::columns::origin::Lines;

use super::Layout;
use super::grid::Grid;
use super::syntax::{Span, Syntax, is_padding};

pub fn split<'a>(text: &'a str, layout: &Layout, first_line: u64) -> Option<Grid<'a>> {
    let (bytes, Syntax { delimiter, quote, escape, trims }, width) =
        (text.as_bytes(), layout.syntax, layout.headings.len());
    let has_escapes = escape.is_some_and(|escape| memchr::memchr(escape, bytes).is_some());
    if bytes.last() != Some(&b'\n') || layout.width != width || width == 0 || has_escapes {
        return None;
    }
    // No text has this byte.
    let quote = quote.unwrap_or(0xff);
    let [rows, returns, quotes] = [b'\n', b'\r', quote].map(|byte| memchr::memchr_iter(byte, bytes).count());
    let ends = positions(&cell_ends(bytes, delimiter, Some(quote).filter(|_| quotes > 0)));
    if ends.len() != rows * width || ends.chunks_exact(width).any(|row| bytes[row[width - 1] as usize] != b'\n') {
        return None;
    }
    let after = ends.iter().zip(&ends[1..]).map(|(before, end)| Span::new(*before as usize + 1, *end as usize, false));
    let mut spans: Vec<_> = [Span::new(0, ends[0] as usize, false)].into_iter().chain(after).collect();
    if returns > 0 {
        (returns == rows).then_some(())?;
        for last in spans.iter_mut().skip(width - 1).step_by(width) {
            let cell = last.range();
            *last = Span::new(cell.start, cell.start + bytes[cell].strip_suffix(b"\r")?.len(), false);
        }
    }
    if trims && has_padding(bytes, delimiter) {
        spans.iter_mut().for_each(|span| *span = trimmed(bytes, *span, delimiter));
    }
    let is_blank = |row: &[Span]| row.iter().all(|span| span.is_blank());
    if quotes > 0 && unquote(bytes, &mut spans, quote) != quotes || spans.chunks_exact(width).any(is_blank) {
        return None;
    }
    let mut lines = Lines::default();
    lines.push_consecutive(first_line, rows as u64);
    Some(Grid { text: text.into(), spans, width, lines, blank_rows: 0, short_rows: 0, has_row_of_nulls: false })
}

/// For each 64 bytes, a bit for each delimiter and line feed that is outside quotes.
fn cell_ends(bytes: &[u8], delimiter: u8, quote: Option<u8>) -> Vec<u64> {
    let mut ends = mark(bytes, |byte| (byte == delimiter) | (byte == b'\n'));
    if let Some(quote) = quote {
        let mut carried = 0;
        for (ends, quotes) in ends.iter_mut().zip(mark(bytes, |byte| byte == quote)) {
            // A byte is inside quotes if an odd number come before it.
            let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |odd, step| odd ^ odd << step) ^ carried;
            carried = (inside >> 63).wrapping_neg();
            *ends &= !inside;
        }
    }
    ends
}

fn mark(bytes: &[u8], wanted: impl Fn(u8) -> bool) -> Vec<u64> {
    let (whole, rest) = bytes.as_chunks::<64>();
    // No text has this byte.
    let last = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0xff));
    let mut marks = vec![0; whole.len() + 1];
    for (index, marks) in marks.iter_mut().enumerate() {
        let mut flags = [0; 64];
        for (flag, byte) in flags.iter_mut().zip(whole.get(index).unwrap_or(&last)) {
            *flag = u8::from(wanted(*byte));
        }
        let bits = flags.as_chunks().0.iter().map(|flags| u64::from(gather(*flags)));
        *marks = bits.enumerate().fold(0, |all, (at, bits)| all | bits << (at * 8));
    }
    marks
}

/// Eight bytes that are each 0 or 1, as the bits of one. The multiplication moves them all into the top byte.
#[inline]
pub fn gather(flags: [u8; 8]) -> u8 {
    (u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

/// Where the bits are. They are taken a fixed number at a time, and the next word overwrites any surplus.
fn positions(words: &[u64]) -> Vec<u32> {
    const AT_ONCE: usize = 12;
    let mut positions = vec![0; words.iter().map(|word| word.count_ones() as usize).sum::<usize>() + AT_ONCE];
    let mut found = 0;
    for (mut word, first) in words.iter().copied().zip((0..).step_by(64)) {
        let mut next = found;
        found += word.count_ones() as usize;
        while word != 0 {
            for position in &mut positions[next..next + AT_ONCE] {
                *position = first + word.trailing_zeros();
                word &= word.wrapping_sub(1);
            }
            next += AT_ONCE;
        }
    }
    positions.truncate(found);
    positions
}

/// Whether any cell may start or end with padding.
fn has_padding(bytes: &[u8], delimiter: u8) -> bool {
    let is_edge = |byte| (byte == delimiter) | (byte == b'\n') | (byte == b'\r');
    let pads = |byte, beside| u8::from(is_padding(byte, delimiter) & is_edge(beside));
    bytes.iter().zip(&bytes[1..]).fold(pads(bytes[0], b'\n'), |any, (a, b)| any | pads(*a, *b) | pads(*b, *a)) != 0
}

#[inline]
fn trimmed(bytes: &[u8], span: Span, delimiter: u8) -> Span {
    let std::ops::Range { mut start, mut end } = span.range();
    while start < end && is_padding(bytes[start], delimiter) {
        start += 1;
    }
    while start < end && is_padding(bytes[end - 1], delimiter) {
        end -= 1;
    }
    Span::new(start, end, false)
}

/// Takes the quotes from around cells, and returns how many it took.
fn unquote(bytes: &[u8], spans: &mut [Span], quote: u8) -> usize {
    let mut taken = 0;
    for span in spans {
        if matches!(bytes[span.range()], [first, .., last] if first == quote && last == quote) {
            *span = Span::new(span.range().start + 1, span.range().end - 1, true);
            taken += 2;
        }
    }
    taken
}
