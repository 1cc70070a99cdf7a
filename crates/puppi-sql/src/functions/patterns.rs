//! Matching text with `like`, `similar to` and regular expressions.

use puppi_core::{Error, Result};

use super::datum::Datum;
use super::definition::{Definition, rust, sql};
use super::regex::{Match, Pattern};
use super::text;

fn flags<'a>(a: &'a [Datum], at: usize) -> &'a str {
    a.get(at).map_or("", Datum::text)
}

fn matches(a: &[Datum]) -> Result<Datum<'static>> {
    Ok(Pattern::compiled(a[1].text(), flags(a, 2))?.is_match(a[0].text()).into())
}

/// The matches of the second argument in the first: all of them with the flag `g`, and otherwise one.
fn found(a: &[Datum], flags: &str) -> Result<Vec<Match>> {
    let count = if flags.contains('g') { usize::MAX } else { 1 };
    Ok(Pattern::compiled(a[1].text(), flags)?.matches(a[0].text(), 0)?.take(count).collect())
}

/// For each match its groups, or the whole of it if the pattern has none.
fn groups(a: &[Datum]) -> Result<impl Iterator<Item = Datum<'static>>> {
    let each = |own: Match| {
        let numbers = own.group_count().min(1)..=own.group_count();
        numbers.map(|number| own.group(a[0].text(), number).map(str::to_owned)).collect()
    };
    Ok(found(a, flags(a, 2))?.into_iter().map(each))
}

fn replace(a: &[Datum]) -> Result<Datum<'static>> {
    let (text, mut out, mut done) = (a[0].text(), String::new(), None);
    for own in found(a, flags(a, 3))? {
        // DuckDB passes over an empty match right after another.
        if done == Some(own.range().end) && flags(a, 3).contains('r') {
            continue;
        }
        out += &text[done.replace(own.range().end).unwrap_or(0)..own.range().start];
        let mut letters = a[2].text().chars();
        while let Some(letter) = letters.next() {
            match (letter, if letter == '\\' { letters.next() } else { None }) {
                (_, Some(digit @ '0'..='9')) if digit != '0' || flags(a, 3).contains('r') => {
                    out += own.group(text, digit as usize - '0' as usize).unwrap_or("")
                }
                (_, Some('&')) => out += &text[own.range()],
                (_, Some('\\')) => out.push('\\'),
                (_, other) => out.extend([letter].into_iter().chain(other)),
            }
        }
    }
    Ok((out + &text[done.unwrap_or(0)..]).into())
}

/// An empty match splits nothing at either end of the text, or right after another match.
fn split(a: &[Datum]) -> Result<Datum<'static>> {
    let (text, mut parts, mut start) = (a[0].text(), Vec::new(), 0);
    let is_duckdb = flags(a, 2).contains('r');
    for own in found(a, &format!("g{}", flags(a, 2)))?.iter().map(Match::range) {
        if is_duckdb && own.is_empty() && !a[1].text().is_empty() {
            return Err(Error::failed(format!(
                "the pattern {:?} matches empty text, where DuckDB splits by rules of its own",
                a[1].text()
            ))
            .hint("write it so that it matches at least one character, as with + in place of *"));
        }
        if own.start < text.len() && own.end > start {
            parts.push(&text[start..own.start]);
            start = own.end;
        }
    }
    let last = Some(&text[start..]).filter(|_| !(is_duckdb && text.is_empty() && a[1].text().is_empty()));
    Ok(parts.into_iter().chain(last).map(str::to_owned).collect())
}

fn extracted(a: &[Datum], flags: &str) -> Result<impl Iterator<Item = String>> {
    let number = a.get(2).map_or(0, |own| own.integer() as usize);
    Ok(found(a, flags)?.into_iter().map(move |own| own.group(a[0].text(), number).unwrap_or("").to_owned()))
}

/// The matches from the character that the third argument names.
fn from_place<T>(a: &[Datum], flags: &str, take: impl FnOnce(&mut dyn Iterator<Item = Match>) -> T) -> Result<T> {
    let (text, place) = (a[0].text(), a.get(2).map_or(1, Datum::integer));
    if place < 1 {
        return Err(Error::failed("a search starts at 1 or later"));
    }
    let start = text::between(text, 0, place - 1).len() + usize::from(place - 1 > text::length(text));
    Ok(take(&mut Pattern::compiled(a[1].text(), flags)?.matches(text, start)?))
}

/// The match that the fourth argument counts.
fn counted(a: &[Datum]) -> Result<Option<Match>> {
    let skipped = usize::try_from(a.get(3).map_or(1, Datum::integer).saturating_sub(1));
    let skipped = skipped.map_err(|_| Error::failed("matches are counted from 1"))?;
    from_place(a, "", |all| all.nth(skipped))
}

fn substring(a: &[Datum]) -> Result<Datum<'static>> {
    Ok(counted(a)?.map(|own| a[0].text()[own.range()].to_owned()).into())
}

/// A fifth argument of 1 asks for the place after the match.
fn position(a: &[Datum]) -> Result<Datum<'static>> {
    let edge =
        |own: Match| if a.get(4).is_some_and(|own| own.integer() == 1) { own.range().end } else { own.range().start };
    Ok(counted(a)?.map_or(0, |own| text::length(&a[0].text()[..edge(own)]) + 1).into())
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
    sql("regexp_match(text, text)", "regexp_match($1, $2, '')"),
    rust("regexp_match(text, text, text) text[]", |a| Ok(groups(a)?.next().into())),
    sql("_regexp_matches(text, text)", "_regexp_matches($1, $2, '')"),
    rust("_regexp_matches(text, text, text) text[][]", |a| Ok(groups(a)?.collect())),
    sql("substring(text, text)", "(regexp_match($1, $2))[1]"),
    rust("regexp_substr(text, text) text", substring),
    rust("regexp_substr(text, text, integer) text", substring),
    rust("regexp_substr(text, text, integer, integer) text", substring),
    rust("regexp_instr(text, text) integer", position),
    rust("regexp_instr(text, text, integer...) integer", position),
    rust("regexp_replace(text, text, text) text", replace),
    rust("regexp_replace(text, text, text, text) text", replace),
    rust("regexp_split_to_array string_split_regex(text, text) text[]", split),
    rust("regexp_split_to_array(text, text, text) text[]", split),
    sql("regexp_extract(text, text)", "regexp_extract($1, $2, 0)"),
    rust("regexp_extract(text, text, integer) text", |a| Ok(extracted(a, "r")?.collect::<String>().into())),
    sql("regexp_extract_all(text, text)", "regexp_extract_all($1, $2, 0)"),
    rust("regexp_extract_all(text, text, integer) text[]", |a| Ok(extracted(a, "gr")?.collect())),
    sql("regexp_count(text, text)", "regexp_count($1, $2, 1, '')"),
    sql("regexp_count(text, text, integer)", "regexp_count($1, $2, $3, '')"),
    rust("regexp_count(text, text, integer, text) integer", |a| from_place(a, a[3].text(), |all| all.count().into())),
];
