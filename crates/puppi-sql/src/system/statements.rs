//! What a client sends: queries, and the statements that steer its session.

use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use itertools::Itertools;
use puppi_core::{Error, Result};

use crate::dialect;

#[derive(Debug, Clone, PartialEq)]
pub enum Statement {
    Query(String),
    Begin,
    /// With the tag that PostgreSQL answers, and whether another transaction begins at once.
    End(&'static str, bool),
    /// Nothing is written, so a savepoint only has to get a transaction out of its error.
    Savepoint(&'static str),
    /// With no value, back to the default. With no name, all of them.
    Set {
        name: Option<String>,
        value: Option<String>,
        is_local: bool,
    },
    Show(String),
    Declare {
        name: String,
        query: String,
        is_held: bool,
        is_binary: bool,
    },
    /// With no count, all the rows.
    Fetch {
        name: String,
        count: Option<u64>,
        is_move: bool,
    },
    /// With no name, all of them.
    Close(Option<String>),
    Deallocate(Option<String>),
    Discard,
    /// One that has nothing to do here, with its tag.
    Nothing(&'static str),
    /// One that would change something.
    Change(String),
}

const CHANGES: &str = "alter analyze call checkpoint cluster comment copy create delete do drop grant import insert listen load lock merge \
    notify reassign refresh reindex revoke security truncate update vacuum";

pub fn split(text: &str) -> Result<Vec<Statement>> {
    let tokens = dialect::tokens(text)?;
    let lines = text
        .split_inclusive('\n')
        .scan(0, |next, line| Some(std::mem::replace(next, *next + line.len())))
        .collect_vec();
    let offset = |at: Location| {
        let Some(start) = lines.get(at.line as usize - 1) else { return text.len() };
        text[*start..].char_indices().nth(at.column as usize - 1).map_or(text.len(), |(own, _)| start + own)
    };
    let text_of = |own: &[TokenWithSpan]| match (own.first(), own.last()) {
        (Some(first), Some(last)) => text[offset(first.span.start)..offset(last.span.end)].to_owned(),
        _ => String::new(),
    };
    let each = tokens.split(|own| own.token == Token::SemiColon).filter(|own| !own.is_empty());
    each.map(|own| statement(own, &text_of)).collect()
}

fn statement(tokens: &[TokenWithSpan], text_of: &dyn Fn(&[TokenWithSpan]) -> String) -> Result<Statement> {
    let word = |own: &TokenWithSpan| match &own.token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
        other => other.to_string(),
    };
    let owned = tokens.iter().take(200).map(word).collect_vec();
    let words = owned.iter().map(String::as_str).collect_vec();
    let unless_all = |name: &str| (name != "all").then(|| name.to_owned());
    Ok(match words[..] {
        ["begin", ..] | ["start", "transaction", ..] => Statement::Begin,
        ["rollback", .., "to", _] | ["rollback", .., "to", "savepoint", _] => Statement::Savepoint("ROLLBACK"),
        ["commit" | "end", ..] => Statement::End("COMMIT", words.ends_with(&["and", "chain"])),
        ["rollback" | "abort", ..] => Statement::End("ROLLBACK", words.ends_with(&["and", "chain"])),
        ["savepoint", _] => Statement::Savepoint("SAVEPOINT"),
        ["release", ..] => Statement::Savepoint("RELEASE"),
        ["set", "transaction", ..] | ["set", "session", "characteristics", ..] => Statement::Nothing("SET"),
        ["set", "local" | "session", ref rest @ ..] | ["set", ref rest @ ..] => {
            let (name, values) = setting(rest);
            let values = values.strip_prefix(&["to"]).or(values.strip_prefix(&["="])).unwrap_or(values);
            let value = values.join("").replace(',', ", ").replace(",  ", ", ");
            Statement::Set {
                name: Some(name),
                value: Some(value).filter(|own| own != "default"),
                is_local: words[1] == "local",
            }
        }
        ["reset", ref rest @ ..] => Statement::Set { name: unless_all(&setting(rest).0), value: None, is_local: false },
        ["show", "tables"] => Statement::Query(text_of(tokens)),
        ["show", ref rest @ ..] => Statement::Show(setting(rest).0),
        ["declare", name, ref rest @ ..] if let Some(at) = rest.iter().position(|own| *own == "for") => {
            Statement::Declare {
                name: name.into(),
                query: text_of(&tokens[at + 3..]),
                is_held: rest[..at].ends_with(&["with", "hold"]),
                is_binary: rest[..at].contains(&"binary"),
            }
        }
        [verb @ ("fetch" | "move"), ref how @ .., name] => {
            let count = match how.iter().filter(|own| !["forward", "from", "in"].contains(own)).collect_vec()[..] {
                [] | [&"next"] => Some(1),
                [&"all"] => None,
                [count] if let Ok(count) = count.parse() => Some(count),
                _ => {
                    return Err(
                        Error::invalid("a cursor here only goes forward").hint("declare it again to start over")
                    );
                }
            };
            Statement::Fetch { name: name.into(), count, is_move: verb == "move" }
        }
        ["close", name] => Statement::Close(unless_all(name)),
        ["deallocate", .., name] => Statement::Deallocate(unless_all(name)),
        ["discard", "all"] => Statement::Discard,
        ["discard", ..] => Statement::Nothing("DISCARD"),
        ["unlisten", ..] => Statement::Nothing("UNLISTEN"),
        [first, ..] if CHANGES.split_whitespace().any(|own| own == first) => Statement::Change(first.to_uppercase()),
        _ => Statement::Query(text_of(tokens)),
    })
}

/// The name of a setting, and the words after it.
fn setting<'a>(words: &'a [&'a str]) -> (String, &'a [&'a str]) {
    match words {
        ["time", "zone", rest @ ..] => ("timezone".into(), rest),
        ["transaction", "isolation", "level", rest @ ..] => ("transaction_isolation".into(), rest),
        ["names", rest @ ..] => ("client_encoding".into(), rest),
        ["schema", rest @ ..] => ("search_path".into(), rest),
        [first, ".", second, rest @ ..] => (format!("{first}.{second}"), rest),
        [name, rest @ ..] => (name.to_string(), rest),
        [] => (String::new(), &[]),
    }
}
