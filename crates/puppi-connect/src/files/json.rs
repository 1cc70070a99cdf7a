//! JSON Lines and JSON arrays. Which of the two a file is shows in its first character.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use jiter::{Jiter, JiterError, Peek};
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Error, Result, limits};
use puppi_table::{Chunk, Value};

use super::cell_rules::CellRules;
use super::numbers::Number;
use super::text::{Text, line_ends};
use super::{Block, Feed, Request, too_large};

/// Rows with many different keys are mostly nulls, so a block's size is bounded in rows too.
const BLOCK_ROWS: usize = 4096;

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

pub(super) fn read(text: &mut Text, feed: &Feed) -> Result<()> {
    let (mut expect, mut rows, mut at) = (Expect::Start, Vec::new(), 0);
    loop {
        let bytes = text.pending.as_bytes();
        at += bytes[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        let broken = |problem: &str| Err(place(feed.name, &text.pending, text.line, at, problem));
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
            if rows.len() < BLOCK_ROWS {
                continue;
            }
        }
        // A carriage return stays with the line feed that may follow it.
        let cut = at - usize::from(text.pending[..at].ends_with('\r'));
        let (request, name, line, block, rows) =
            (feed.request.clone(), feed.name.to_owned(), text.line, text.take(cut), std::mem::take(&mut rows));
        feed.push(move || parse(&request, &name, &block, line, &rows))?;
        at = 0;
        match (step, expect) {
            (Some(_), _) => {}
            _ if !text.ended => text.read_more(text.pending.len().max(feed.request.block_bytes))?,
            (_, Expect::Start) => return Err(Error::failed(format!("{}:1: the file is empty", feed.name))),
            (_, Expect::Line | Expect::Nothing) => return Ok(()),
            _ => {
                return Err(Error::failed(format!(
                    "{}:{}: broken JSON: the file ends before its array does",
                    feed.name, text.line
                )));
            }
        }
    }
}

fn place(file: &str, text: &str, first_line: u64, at: usize, problem: &str) -> Error {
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

struct Columns<'a> {
    request: &'a Request,
    by_name: IndexMap<String, (ColumnReading<'a>, Vec<Value<'a>>)>,
}

fn parse(request: &Arc<Request>, file: &str, text: &str, first_line: u64, rows: &[Range<usize>]) -> Result<Block> {
    let (mut block, mut columns) = (Block::default(), Columns { request, by_name: IndexMap::new() });
    let (mut line, mut counted) = (first_line, 0);
    for (row, range) in rows.iter().enumerate() {
        line += line_ends(&text[counted..range.start]);
        counted = range.start;
        block.lines.push(line);
        let added = columns.add_row(&text[range.clone()], row);
        if range.len() > limits::ROW_BYTES && added.as_ref().err().is_none_or(|(at, _)| *at > limits::ROW_BYTES / 2) {
            return Err(too_large(file, line));
        }
        added.map_err(|(at, problem)| {
            let began = if text[range.clone()].bytes().take(at).any(|byte| byte == b'\n') {
                format!(", in the row that starts on line {line}")
            } else {
                String::new()
            };
            place(file, text, first_line, range.start + at, &format!("{problem}{began}"))
        })?;
    }
    let column = |(name, (_, mut values)): (String, (_, Vec<_>))| {
        values.resize(rows.len(), Value::Null);
        request.column(&name, &values)
    };
    Ok(Block { chunk: Chunk { rows: rows.len(), columns: columns.by_name.into_iter().map(column).collect() }, ..block })
}

/// A column's declared type, and the options for its cells.
type ColumnReading<'a> = (Option<ColumnType>, &'a CellRules);

impl<'a> Columns<'a> {
    /// On failure, gives the position in the object and what is wrong.
    fn add_row(&mut self, object: &'a str, row: usize) -> Result<(), (usize, String)> {
        let broken = |error: JiterError| (error.index, format!("broken JSON: {}", error.error_type));
        // Python writes NaN and Infinity into JSON, and means floats by them.
        let mut parser = Jiter::new(object.as_bytes()).with_allow_inf_nan();
        let mut expected = 0;
        let mut key = parser.next_object().map_err(broken)?;
        while let Some(name) = key {
            let in_order = self.by_name.get_index(expected).is_some_and(|(known, _)| known == name);
            let index = if in_order { Some(expected) } else { self.by_name.get_index_of(name) };
            let index = index.unwrap_or_else(|| {
                self.by_name
                    .insert_full(
                        name.to_owned(),
                        ((self.request.declared(name), self.request.rules.of(name)), Vec::new()),
                    )
                    .0
            });
            limits::check_columns(self.by_name.len()).map_err(|error| (0, error.message))?;
            let value = self.value(&mut parser, object, self.by_name[index].0).map_err(broken)?;
            if let Some((name, (_, values))) = self.by_name.get_index_mut(index) {
                if values.len() > row {
                    return Err((parser.current_index(), format!("the key \"{name}\" is repeated")));
                }
                values.resize(row, Value::Null);
                values.push(value);
            }
            expected = index + 1;
            key = parser.next_key().map_err(broken)?;
        }
        parser.finish().map_err(broken)
    }

    fn value(
        &self,
        parser: &mut Jiter<'a>,
        object: &'a str,
        (declared, rules): ColumnReading,
    ) -> Result<Value<'a>, JiterError> {
        let (peek, start) = (parser.peek()?, parser.current_index());
        Ok(match peek {
            Peek::Null => parser.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Boolean(parser.known_bool(peek)?),
            Peek::String => {
                let unescaped = parser.known_str()?;
                let raw = object.get(start + 1..start + 1 + unescaped.len()).filter(|raw| !raw.contains('\\'));
                rules.typed_string(raw.map_or_else(|| unescaped.to_owned().into(), Into::into), declared)
            }
            _ => {
                parser.known_skip(peek)?;
                let raw = &object[start..parser.current_index()];
                match peek {
                    Peek::Array | Peek::Object if raw.contains("NaN") || raw.contains("Infinity") => {
                        // Inside a json value there is no way to keep them.
                        Jiter::new(raw.as_bytes())
                            .next_skip()
                            .map_err(|error| JiterError { index: start + error.index, ..error })?;
                        Value::Json(compact(raw))
                    }
                    Peek::Array | Peek::Object => Value::Json(compact(raw)),
                    _ if rules.is_null(raw) => Value::Null,
                    _ => number(raw),
                }
            }
        })
    }
}

/// Without the file's layout, so that equal values are equal text.
fn compact(json: &str) -> std::borrow::Cow<'_, str> {
    if !json.contains([' ', '\t', '\n', '\r']) {
        return json.into();
    }
    let (mut in_string, mut escaped) = (false, false);
    let kept = |c: &char| {
        in_string ^= *c == '"' && !escaped;
        escaped = *c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(kept).collect()
}

/// JSON has one kind of number, so a whole one is an integer however it is written. Beyond 2^53, a point or an exponent makes a float.
fn number(raw: &str) -> Value<'_> {
    match Number::parse(raw, b'.', false) {
        Some(number) if number.is_plain_whole() => Value::whole(raw.into()),
        Some(number) => match number.float().map(Value::number) {
            Some(Value::Integer(_)) | None => number.narrowest().unwrap_or(Value::Text(raw.into())),
            Some(float) => float,
        },
        None => raw.parse().map_or(Value::Text(raw.into()), Value::Float),
    }
}
