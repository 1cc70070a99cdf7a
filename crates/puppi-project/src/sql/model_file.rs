//! A model's file: its options in a leading `/* puppi … */` comment, and then its query.

use std::path::Path;
use std::sync::LazyLock;

use puppi_core::{Error, ErrorKind, Result};
use puppi_sql::Sql;
use regex::Regex;
use serde_json::{Value, json};

use crate::data_declaration::Place;
use crate::working_tree::{locate_position, locate_word, text_of};
use crate::yaml;

/// The comment ends at a `*/` that space follows, and so not within `*/5 * * * *`.
static HEADER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?s)\A(?:\s|--[^\n]*)*(/\*+\s*(?i:puppi)\b:?)(.*?)(\*/(?:\s|[a-zA-Z(]|\z)|\z)").ok());

/// As many lines and columns, with nothing in them.
fn blank(text: &str) -> String {
    text.chars().map(|own| if own == '\n' { own } else { ' ' }).collect()
}

pub fn read(root: &Path, file: &str, sql: &Sql) -> Result<(Value, Place)> {
    let text = text_of(root, file)?;
    let place = Place { file: file.into(), text: text.as_str().into(), start: 0 };
    let refuse = |message: &str, word| Error::project(message).within(file).at(place.locate(word));
    let (mut options, mut query) = (json!({}), text.clone());
    if let Some(header) = HEADER.as_ref().and_then(|own| own.captures(&text)) {
        let inner = header.get(2).map_or(0..0, |own| own.range());
        if header[3].is_empty() {
            return Err(refuse("its `/* puppi` comment has no end", "puppi"));
        }
        let padded = blank(&text[..inner.start]) + &text[inner.clone()];
        options = match yaml::parse_at(&padded, file, &text)? {
            Value::Null => json!({}),
            own @ Value::Object(_) => own,
            _ => return Err(refuse("its `/* puppi` comment must have options, such as `tags: [daily]`", "puppi")),
        };
        let (before, after) = text.split_at(inner.end + 2);
        let last_line = before.rfind('\n').map_or(0, |at| at + 1);
        query = "\n".repeat(before.matches('\n').count()) + &blank(&before[last_line..]) + after;
    }
    // Options that are passed over would let bad rows through.
    if let Some(late) =
        query.match_indices("/*").find(|(at, _)| query[at + 2..].split_whitespace().next() == Some("puppi"))
    {
        let line = query[..late.0].matches('\n').count() + 1;
        let error = Error::project("a `/* puppi` comment must come first in its file, and only once").within(file);
        return Err(error.at(Some(locate_position(file, &text, line, 1))));
    }
    if let Some(name) = ["key", "sql"].into_iter().find(|name| options.get(name).is_some()) {
        return Err(refuse(
            &format!("a model's file has no `{name}`: its path is its key, and its text its query"),
            name,
        ));
    }
    if query.trim().is_empty() {
        return Err(refuse("it has no query", ""));
    }
    if let Err(mut error) = sql.parse(&query) {
        if query.contains("{{") {
            error = error.hint("only a dbt project has Jinja; here an input is named by its key, such as raw.order");
        }
        let position = puppi_sql::position_of_syntax_error(&error)
            .map(|(line, column)| locate_position(file, &text, line, column));
        let error = Error { kind: ErrorKind::Project, ..error }.within(file);
        return Err(error.at(position.or_else(|| locate_word(file, &text, 0, query.split_whitespace().next()?))));
    }
    let key = file.split_once('/').and_then(|(_, path)| path.rsplit_once('.')).map(|(key, _)| key);
    (options["key"], options["sql"]) = (json!(key), query.into());
    Ok((options, place))
}
