//! Regular expressions as PostgreSQL and DuckDB write them, for the `regex` crate.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use puppi_core::{Error, Result};
use regex::Regex;

/// `flags` are PostgreSQL's, where `.` matches a line's end unless `n` is given. `r` asks for DuckDB's meaning.
pub fn compiled(pattern: &str, flags: &str) -> Result<Rc<Regex>> {
    thread_local!(static KNOWN: RefCell<HashMap<String, HashMap<String, Rc<Regex>>>> = RefCell::default());
    if let Some(known) = KNOWN.with_borrow(|known| known.get(flags)?.get(pattern).cloned()) {
        return Ok(known);
    }
    let mut source = String::from("(?s)");
    for flag in flags.chars() {
        source += match flag {
            'g' | 'q' => "",
            'i' => "(?i)",
            'c' => "(?-i)",
            'x' => "(?x)",
            'n' | 'm' => "(?m-s)",
            'p' | 'r' => "(?-ms)",
            's' => "(?s-m)",
            _ => {
                return Err(Error::failed(format!("'{flag}' is no flag of a regular expression"))
                    .hint("they are g, i, c, n, m, p, s, q and x"));
            }
        };
    }
    source += &if flags.contains('q') { regex::escape(pattern) } else { respelt(pattern, flags.contains('r'))? };
    let regex = Rc::new(Regex::new(&source).map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        Error::failed(format!("{pattern:?} is not a regular expression that puppi takes: {cause}"))
    })?);
    KNOWN.with_borrow_mut(|known| {
        let alike = known.entry(flags.to_owned()).or_default();
        if alike.len() == 64 {
            alike.clear();
        }
        alike.insert(pattern.to_owned(), regex.clone());
    });
    Ok(regex)
}

/// DuckDB's classes have only ASCII, and PostgreSQL's have every alphabet's letters.
fn respelt(pattern: &str, is_duckdb: bool) -> Result<String> {
    const LETTERS: [(&str, &str); 4] = [
        ("[:alpha:]", r"\p{Alphabetic}"),
        ("[:alnum:]", r"\p{Alphabetic}0-9"),
        ("[:upper:]", r"\p{Lu}"),
        ("[:lower:]", r"\p{Ll}"),
    ];
    // Inside brackets, this is how many items they have so far.
    let (mut out, mut rest, mut items) = (String::new(), pattern, None);
    while let Some(letter) = rest.chars().next() {
        let (after, escaped) = (&rest[letter.len_utf8()..], rest.strip_prefix('\\').and_then(|own| own.chars().next()));
        let class = rest
            .starts_with("[:")
            .then(|| rest.find(":]"))
            .flatten()
            .filter(|_| items.is_some())
            .map(|end| &rest[..end + 2]);
        let counts = after.split_once('}').is_some_and(|(own, _)| {
            own.starts_with(|c: char| c.is_ascii_digit()) && own.chars().all(|c| c.is_ascii_digit() || c == ',')
        });
        let own = class.unwrap_or(&rest[..letter.len_utf8() + escaped.map_or(0, char::len_utf8)]);
        let quoted = format!("\\{letter}");
        out += match (letter, escaped, items) {
            _ if class.is_some() => {
                LETTERS.iter().find(|(name, _)| *name == own && !is_duckdb).map_or(own, |(_, meant)| meant)
            }
            (_, Some('b'), _) if !is_duckdb => {
                return Err(Error::failed(r"\b is a backspace in PostgreSQL's regular expressions")
                    .hint(r"for the edge of a word, write \y"));
            }
            (_, Some('b'), _) => r"(?-u:\b)",
            (_, Some('w'), _) if is_duckdb => "[0-9A-Za-z_]",
            (_, Some('W'), _) if is_duckdb => "[^0-9A-Za-z_]",
            (_, Some('m'), _) => r"\b{start}",
            (_, Some('M'), _) => r"\b{end}",
            (_, Some('y'), _) => r"\b",
            (_, Some('Y'), _) => r"\B",
            (_, Some('Z'), _) => r"\z",
            (_, Some('d'), _) => "[0-9]",
            (_, Some('D'), _) => "[^0-9]",
            (_, Some('<' | '>'), _) => &own[1..],
            ('[' | '&' | '~', _, Some(_)) | (']' | '-', _, Some(0)) => &quoted,
            ('-', _, Some(_)) if out.ends_with('-') || after.starts_with(']') => &quoted,
            ('{', _, None) if !counts && !out.ends_with("\\p") && !out.ends_with("\\P") && !out.ends_with("\\x") => {
                &quoted
            }
            _ => own,
        };
        items = match (own, items) {
            ("[", None) => Some(0),
            ("^", Some(0)) if out.ends_with("[^") => Some(0),
            ("]", Some(1..)) => None,
            _ => items.map(|count| count + 1),
        };
        rest = &rest[own.len()..];
    }
    Ok(out)
}
