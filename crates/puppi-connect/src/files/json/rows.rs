//! Finding the rows in JSON Lines or a JSON array. Which of the two a file is shows in its first character.

use std::ops::Range;

use puppi_core::{Error, Result, limits};

use crate::files::text::{Text, line_ends};

/// A stretch of a file, and where each row is in it.
pub struct Rows {
    pub text: String,
    pub first_line: u64,
    pub ranges: Vec<Range<usize>>,
}

/// What may come next, between rows.
#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Start,
    Line,
    FirstItem,
    Item,
    Comma,
    Nothing,
}

/// `visit` gives the most rows that the next stretch may have.
pub fn cut(
    text: &mut Text,
    name: &str,
    block_bytes: usize,
    mut visit: impl FnMut(Rows) -> Result<usize>,
) -> Result<()> {
    let mut most_rows = 256;
    let (mut expect, mut rows, mut at) = (Expect::Start, Vec::new(), 0);
    loop {
        let bytes = text.pending.as_bytes();
        at += bytes[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        let broken = |problem: &str| Err(place(name, &text.pending, text.line, at, problem));
        let step = match (expect, bytes.get(at)) {
            (_, None) => None,
            (Expect::Start, Some(b'[')) => Some((1, Expect::FirstItem)),
            (Expect::FirstItem | Expect::Comma, Some(b']')) => Some((1, Expect::Nothing)),
            (Expect::Comma, Some(b',')) => Some((1, Expect::Item)),
            (Expect::Comma, _) => return broken("broken JSON: expected `,` or `]`"),
            (Expect::Nothing, _) => return broken("broken JSON: there is more after the end of the array"),
            (Expect::Item, Some(b']')) => return broken("broken JSON: a comma after the last item"),
            (_, Some(b'{')) => match object_length(&bytes[at..]) {
                Err(TooDeep) => {
                    return broken(&format!(
                        "JSON is nested more than {} deep, which is the limit",
                        limits::JSON_DEPTH
                    ));
                }
                Ok(None) if !text.ended && bytes.len() - at <= limits::ROW_BYTES => None,
                // An object with no end goes to the parser, which says where it went wrong.
                Ok(length) => {
                    let length = length.unwrap_or(bytes.len() - at);
                    rows.push(at..at + length);
                    Some((
                        length,
                        if matches!(expect, Expect::Start | Expect::Line) { Expect::Line } else { Expect::Comma },
                    ))
                }
            },
            _ => return broken("broken JSON: expected an object, with a key for each column"),
        };
        if let Some((length, next)) = step {
            (at, expect) = (at + length, next);
            if rows.len() < most_rows {
                continue;
            }
        }
        // A carriage return stays with the line feed that may follow it.
        let cut = at - usize::from(text.pending[..at].ends_with('\r'));
        most_rows = visit(Rows { first_line: text.line, text: text.take(cut), ranges: std::mem::take(&mut rows) })?;
        at = 0;
        match (step, expect) {
            (Some(_), _) => {}
            _ if !text.ended => text.read_more(text.pending.len().max(block_bytes))?,
            (_, Expect::Start) => return Err(Error::failed(format!("{}:1: the file is empty", name))),
            (_, Expect::Line | Expect::Nothing) => return Ok(()),
            _ => {
                return Err(Error::failed(format!(
                    "{}:{}: broken JSON: the file ends before its array does",
                    name, text.line
                )));
            }
        }
    }
}

pub fn place(file: &str, text: &str, first_line: u64, at: usize, problem: &str) -> Error {
    let before = &text[..text.floor_char_boundary(at)];
    let column = before.chars().rev().take_while(|c| !matches!(c, '\n' | '\r')).count() + 1;
    Error::failed(format!("{file}:{}:{column}: {problem}", first_line + line_ends(before)))
}

struct TooDeep;

/// How long the object at the start of `bytes` is, if it ends there. Only brackets and strings are looked at.
fn object_length(bytes: &[u8]) -> Result<Option<usize>, TooDeep> {
    let (mut depth, mut at) = (0, 0);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' if depth > limits::JSON_DEPTH => return Err(TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Ok(Some(at)),
            b'}' | b']' => depth -= 1,
            b'"' => loop {
                let Some(next) = bytes.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest)) else {
                    return Ok(None);
                };
                at += next + 1;
                match bytes[at - 1] {
                    b'\\' => at += 1,
                    b'"' => break,
                    _ => return Ok(Some(at)),
                }
            },
            _ => {}
        }
    }
    Ok(None)
}
