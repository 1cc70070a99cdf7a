//! Matching text with `like`, `similar to` and regular expressions.

use puppi_core::{Error, Result};
use regex::Captures;

use super::datum::Datum;
use super::definition::{Definition, rust, sql};
use super::regex::compiled;

fn flags<'a>(a: &'a [Datum], at: usize) -> &'a str {
    a.get(at).map_or("", Datum::text)
}

fn matches(a: &[Datum]) -> Result<Datum<'static>> {
    Ok(compiled(a[1].text(), flags(a, 2))?.is_match(a[0].text()).into())
}

/// Each group of a match, or the whole of it if the pattern has none.
fn groups(found: Captures) -> Datum<'static> {
    found.iter().skip(usize::from(found.len() > 1)).map(|group| group.map(|own| own.as_str().to_owned())).collect()
}

fn first_match(a: &[Datum]) -> Result<Datum<'static>> {
    Ok(compiled(a[1].text(), flags(a, 2))?.captures(a[0].text()).map(groups).into())
}

fn all_matches(a: &[Datum]) -> Result<Datum<'static>> {
    let count = if flags(a, 2).contains('g') { usize::MAX } else { 1 };
    Ok(compiled(a[1].text(), flags(a, 2))?.captures_iter(a[0].text()).take(count).map(groups).collect())
}

fn replace(a: &[Datum]) -> Result<Datum<'static>> {
    let replacement = |found: &Captures| {
        let (mut out, mut letters) = (String::new(), a[2].text().chars());
        while let Some(letter) = letters.next() {
            match (letter, if letter == '\\' { letters.next() } else { None }) {
                (_, Some(digit @ '1'..='9')) => {
                    out += found.get(digit as usize - '0' as usize).map_or("", |own| own.as_str())
                }
                (_, Some('&')) => out += &found[0],
                (_, Some('\\')) => out.push('\\'),
                (_, other) => out.extend([letter].into_iter().chain(other)),
            }
        }
        out
    };
    let count = usize::from(!flags(a, 3).contains('g'));
    Ok(compiled(a[1].text(), flags(a, 3))?.replacen(a[0].text(), count, replacement).into_owned().into())
}

/// An empty match splits nothing at either end of the text, or right after another match.
fn split(a: &[Datum]) -> Result<Datum<'static>> {
    let (text, mut parts, mut start) = (a[0].text(), Vec::new(), 0);
    for found in compiled(a[1].text(), flags(a, 2))?.find_iter(text) {
        if found.start() < text.len() && found.end() > start {
            parts.push(&text[start..found.start()]);
            start = found.end();
        }
    }
    Ok(parts.into_iter().chain([&text[start..]]).map(str::to_owned).collect())
}

fn group(found: &Captures, a: &[Datum]) -> String {
    found.get(a.get(2).map_or(0, |own| own.integer() as usize)).map_or("", |own| own.as_str()).to_owned()
}

fn extract(a: &[Datum]) -> Result<Datum<'static>> {
    Ok(compiled(a[1].text(), "r")?.captures(a[0].text()).map(|found| group(&found, a)).unwrap_or_default().into())
}

fn extract_all(a: &[Datum]) -> Result<Datum<'static>> {
    Ok(compiled(a[1].text(), "r")?.captures_iter(a[0].text()).map(|found| group(&found, a)).collect())
}

/// Each character of a pattern, and whether the escape character came before it.
fn escaped(a: &[Datum]) -> Result<Vec<(char, bool)>> {
    let (mut letters, mut all) = (a[0].text().chars(), Vec::new());
    if a[1].text().chars().count() > 1 {
        return Err(Error::failed("`escape` takes one character"));
    }
    while let Some(letter) = letters.next() {
        all.push(match a[1].text().starts_with(letter) {
            true => {
                (letters.next().ok_or_else(|| Error::failed("a pattern cannot end in its escape character"))?, true)
            }
            false => (letter, false),
        });
    }
    Ok(all)
}

fn similar(a: &[Datum]) -> Result<Datum<'static>> {
    let (mut out, mut in_class) = (String::new(), false);
    for (letter, is_escaped) in escaped(a)? {
        match letter {
            _ if is_escaped => out.extend(['\\', letter]),
            '%' if !in_class => out += ".*",
            '_' if !in_class => out += ".",
            '.' | '^' | '$' | '\\' if !in_class => out.extend(['\\', letter]),
            _ => out.push(letter),
        }
        in_class = !is_escaped && letter == '[' || in_class && letter != ']';
    }
    Ok(format!("^(?:{out})$").into())
}

pub const DEFINITIONS: &[Definition] = &[
    sql("_like(text)", r"_like($1, '\')"),
    // The same pattern with a backslash for its escape, as Arrow takes it.
    rust("_like(text, text) text", |a| {
        let spelt = |(letter, is_escaped)| {
            (letter == '\\' || is_escaped && "%_".contains(letter)).then_some('\\').into_iter().chain([letter])
        };
        Ok(escaped(a)?.into_iter().flat_map(spelt).collect::<String>().into())
    }),
    sql("_similar(text)", r"_similar($1, '\')"),
    rust("_similar(text, text) text", similar),
    rust("regexp_like ~(text, text) boolean", matches),
    rust("regexp_like(text, text, text) boolean", matches),
    sql("~*(text, text)", "regexp_like($1, $2, 'i')"),
    sql("regexp_full_match(text, text)", "regexp_like($1, '^(?:' || $2 || ')$', 'r')"),
    rust("regexp_match(text, text) text[]", first_match),
    rust("regexp_match(text, text, text) text[]", first_match),
    rust("_regexp_matches(text, text) text[][]", all_matches),
    rust("_regexp_matches(text, text, text) text[][]", all_matches),
    sql("substring(text, text)", "(regexp_match($1, $2))[1]"),
    rust("regexp_substr(text, text) text", |a| {
        Ok(compiled(a[1].text(), "")?.find(a[0].text()).map(|own| own.as_str().to_owned()).into())
    }),
    sql("regexp_substr(text, text, integer)", "regexp_substr($1, $2, $3, 1)"),
    sql(
        "regexp_substr(text, text, integer, integer)",
        "(_regexp_matches(substr($1, $3), '(' || $2 || ')', 'g'))[$4][1]",
    ),
    rust("regexp_replace(text, text, text) text", replace),
    rust("regexp_replace(text, text, text, text) text", replace),
    rust("regexp_split_to_array string_split_regex(text, text) text[]", split),
    rust("regexp_split_to_array(text, text, text) text[]", split),
    rust("regexp_extract(text, text) text", extract),
    rust("regexp_extract(text, text, integer) text", extract),
    rust("regexp_extract_all(text, text) text[]", extract_all),
    rust("regexp_extract_all(text, text, integer) text[]", extract_all),
    sql("regexp_count(text, text)", "regexp_count($1, $2, 1, '')"),
    sql("regexp_count(text, text, integer)", "regexp_count($1, $2, $3, '')"),
    rust("regexp_count(text, text, integer, text) integer", |a| {
        let rest = super::text::between(a[0].text(), a[2].integer().saturating_sub(1), i64::MAX);
        Ok(compiled(a[1].text(), a[3].text())?.find_iter(rest).count().into())
    }),
];
