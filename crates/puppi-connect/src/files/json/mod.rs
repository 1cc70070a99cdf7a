//! JSON Lines and JSON arrays.

mod keys;
mod rows;

use std::sync::Arc;

use indexmap::IndexMap;
use jiter::{Jiter, JiterError, Peek};
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Result, limits};
use puppi_table::Value;

use self::keys::Keys;
use self::rows::{Rows, place};
use super::cell_rules::CellRules;
use super::csv::clues::{Clues, Reading};
use super::numbers::Number;
use super::open::Input;
use super::text::{Text, line_ends};
use super::{Block, Feed, Request, too_large};

pub(super) fn read(text: &mut Text, input: &Input, feed: &Feed) -> Result<()> {
    let keys = Arc::new(Keys::of(input));
    rows::cut(text, feed.name, feed.request.block_bytes, |rows| {
        let (request, file, own) = (feed.request.clone(), (feed.index, feed.name.to_owned()), keys.clone());
        feed.push(move || parse(&request, (file.0, &file.1), &rows, &own)).map(|()| keys.rows_at_once())
    })
}

struct Columns<'a> {
    request: &'a Request,
    /// Each column's values, with their rows.
    by_name: IndexMap<String, (ColumnReading<'a>, Vec<(usize, Value<'a>)>)>,
}

fn parse(request: &Request, (index, file): (usize, &str), rows: &Rows, keys: &Keys) -> Result<Block> {
    let (text, first_line, rows) = (&rows.text, rows.first_line, &rows.ranges);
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
    keys.add(columns.by_name.keys(), request)?;
    block.chunk.rows = rows.len();
    for (name, ((declared, rules), given)) in columns.by_name {
        let mut values = vec![Value::Null; rows.len()];
        given.into_iter().for_each(|(row, value)| values[row] = value);
        let has = |kind: &ColumnType| values.iter().any(|value| value.kind() == Some(*kind));
        // One number that a float would round makes all of the column's fractions decimals.
        if let Some(seen) =
            declared.is_none().then(|| [ColumnType::Decimal, ColumnType::Float].into_iter().find(has)).flatten()
        {
            if [Some(seen), request.known.get(index, &name).and_then(|known| known.kind)]
                .contains(&Some(ColumnType::Decimal))
            {
                for value in values.iter_mut().filter(|value| matches!(value, Value::Float(_))) {
                    *value = value.clone().cast(ColumnType::Decimal);
                }
            }
            block.findings.push((name.clone(), Reading::plain(Some(seen), rules), Clues::of_plain(Some(seen), false)));
        }
        block.chunk.columns.push(request.column(&name, &values));
    }
    Ok(block)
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
                if values.last().is_some_and(|(last, _)| *last == row) {
                    return Err((parser.current_index(), format!("the key \"{name}\" is repeated")));
                }
                values.push((row, value));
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
                    _ => number(raw, declared),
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
fn number(raw: &str, declared: Option<ColumnType>) -> Value<'_> {
    let Some(number) = Number::parse(raw, b'.', false) else {
        return raw.parse().map_or(Value::Text(raw.into()), Value::Float);
    };
    let value = match declared {
        _ if number.is_plain_whole() => Some(Value::whole(raw.into())),
        Some(ColumnType::Decimal) => number.exact().map(Value::Decimal),
        _ => match if declared == Some(ColumnType::Float) { number.float() } else { number.exact_float() }
            .map(Value::number)
        {
            None if declared == Some(ColumnType::Json) => Some(Value::Json(raw.into())),
            None => number.narrowest(),
            float => float,
        },
    };
    value.unwrap_or(Value::Text(raw.into()))
}
