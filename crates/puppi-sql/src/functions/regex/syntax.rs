//! Regular expressions as PostgreSQL and DuckDB write them, in the syntax of the `regex` crates.

use puppi_core::{Error, Result};
use regex_automata::util::syntax::Config;

/// The pattern and how to read it. `flags` are PostgreSQL's, and `r` asks for DuckDB's meaning.
pub fn translated(pattern: &str, flags: &str) -> Result<(String, Config)> {
    let is_duckdb = flags.contains('r');
    let embedded = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
    let (more, pattern) = embedded
        .filter(|(own, _)| !is_duckdb && !flags.contains('q') && own.chars().all(|flag| flag.is_ascii_alphabetic()))
        .unwrap_or(("", pattern));
    let (mut config, mut is_literal) = (Config::new().dot_matches_new_line(true), false);
    for flag in flags.chars().chain(more.chars()) {
        config = match flag {
            'g' | 'q' => config,
            'i' | 'c' => config.case_insensitive(flag == 'i'),
            'x' => config.ignore_whitespace(true),
            'n' | 'm' | 'p' | 'r' | 's' => config.multi_line("nm".contains(flag)).dot_matches_new_line(flag == 's'),
            _ => {
                return Err(Error::failed(format!("'{flag}' is no flag of a regular expression"))
                    .hint("they are g, i, c, n, m, p, s, q and x"));
            }
        };
        is_literal |= flag == 'q';
    }
    let keeps_to_line = !is_duckdb && !config.get_dot_matches_new_line();
    Ok((if is_literal { regex_syntax::escape(pattern) } else { respelt(pattern, is_duckdb, keeps_to_line)? }, config))
}

/// DuckDB's classes have only ASCII, and PostgreSQL's have every alphabet's letters. If the pattern `keeps_to_line`,
/// `[^a]` does not match a line's end.
fn respelt(pattern: &str, is_duckdb: bool, keeps_to_line: bool) -> Result<String> {
    const LETTERS: [(&str, &str); 4] = [
        ("[:alpha:]", r"\p{Alphabetic}"),
        ("[:alnum:]", r"\p{Alphabetic}0-9"),
        ("[:upper:]", r"\p{Lu}"),
        ("[:lower:]", r"\p{Ll}"),
    ];
    // Inside brackets, this is how many items they have so far.
    let pattern = pattern.replace("[[:<:]]", r"\m").replace("[[:>:]]", r"\M");
    let (mut out, mut rest, mut items, mut is_negated) = (String::new(), &pattern[..], None, false);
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
            (_, Some('B'), _) => {
                if is_duckdb {
                    r"(?-u:\B)"
                } else {
                    r"\\"
                }
            }
            (_, Some('s'), _) => {
                if is_duckdb {
                    r"[\t\n\f\r\x20]"
                } else {
                    r"[\s--\x85\xa0\u2007\u202f]"
                }
            }
            (_, Some('S'), _) => {
                if is_duckdb {
                    r"[^\t\n\f\r\x20]"
                } else {
                    r"[\S\x85\xa0\u2007\u202f]"
                }
            }
            (']', _, Some(1..)) if is_negated && keeps_to_line => r"\n]",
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
        is_negated = if items.is_none() { after.starts_with('^') } else { is_negated };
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
