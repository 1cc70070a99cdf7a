//! Functions of text. They count characters from 1, and order them by their code points.

use itertools::Itertools;
use puppi_core::{Error, Result};

use super::datum::Datum;
use super::definition::{Definition, native, rust, sql, with_nulls};
use super::numbers::invalid;

/// The most bytes that padding or repeating may make.
const LONGEST: usize = 1 << 28;

/// Where the character at `index` starts, counted from 0.
fn offset(text: &str, index: i64) -> usize {
    text.char_indices().nth(index.max(0) as usize).map_or(text.len(), |(at, _)| at)
}

/// The characters from `start` up to `end`, counted from 0.
pub fn between(text: &str, start: i64, end: i64) -> &str {
    let rest = &text[offset(text, start)..];
    &rest[..offset(rest, end.saturating_sub(start.max(0)))]
}

pub fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

fn substring<'a>(a: &[Datum<'a>]) -> Result<Datum<'a>> {
    let start = a[1].integer().saturating_sub(1);
    match a.get(2).map(Datum::integer) {
        Some(..0) => Err(Error::failed("the length of a substring cannot be negative")),
        count => {
            Ok(a[0].part(|text| between(text, start, count.map_or(i64::MAX, |count| start.saturating_add(count)))))
        }
    }
}

/// A cast to `char(n)`, or with a negative width to `bpchar`. PostgreSQL keeps spaces at the end in some uses of such a
/// value and drops them in others, so only a value with none is taken.
fn unpadded<'a>(a: &[Datum<'a>]) -> Result<Datum<'a>> {
    let width = a[1].integer();
    let cut = a[0].part(|text| if width < 0 { text } else { between(text, 0, width) });
    if cut.text().ends_with(' ') || length(cut.text()) < width {
        return Err(Error::failed(format!(
            "{:?} would be padded as a char, and puppi has no padded text",
            a[0].text()
        ))
        .hint("cast it to varchar, or pad it with rpad"));
    }
    Ok(cut)
}

fn check_length(bytes: usize, times: i64) -> Result<usize> {
    let times = times.max(0) as usize;
    let fits = bytes.saturating_mul(times) <= LONGEST;
    fits.then_some(times)
        .ok_or_else(|| Error::failed(format!("the text would be longer than {LONGEST} bytes, which is the limit")))
}

/// The text cut to the width, and what fills the rest of it.
fn padding(a: &[Datum]) -> Result<[String; 2]> {
    let (text, fill) = (between(a[0].text(), 0, a[1].integer()), a.get(2).map_or(" ", Datum::text));
    let missing = check_length(1, a[1].integer().saturating_sub(length(text)))?;
    Ok([text.to_owned(), fill.chars().cycle().take(missing).collect()])
}

/// A letter whose other case is several letters, such as `ß`, stays as it is.
fn in_case(letter: char, upper: bool) -> char {
    if upper {
        letter.to_uppercase().exactly_one().unwrap_or(letter)
    } else {
        letter.to_lowercase().next().unwrap_or(letter)
    }
}

fn cased(text: &str, upper: bool) -> Datum<'static> {
    match (text.is_ascii(), upper) {
        (true, true) => text.to_ascii_uppercase(),
        (true, false) => text.to_ascii_lowercase(),
        (false, _) => text.chars().map(|letter| in_case(letter, upper)).collect(),
    }
    .into()
}

fn split_part<'a>(a: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (separator, place) = (a[1].text(), a[2].integer());
    if place == 0 {
        return Err(Error::failed("split_part counts from 1, or from -1 at the end"));
    }
    Ok(a[0].part(|text| {
        let parts = if separator.is_empty() { vec![text] } else { text.split(separator).collect() };
        let index = if place > 0 { place - 1 } else { place.saturating_add(parts.len() as i64) };
        usize::try_from(index).ok().and_then(|index| parts.get(index).copied()).unwrap_or("")
    }))
}

fn quoted(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

/// `%s` and `%L`, each with an optional position and width.
fn format(a: &[Datum]) -> Result<Datum<'static>> {
    let (mut out, mut rest, mut next) = (String::new(), a[0].text(), 1);
    let refused =
        || Error::failed("format takes %s, %L and %%, and a value for each").hint("use to_char for numbers and dates");
    while let Some((before, after)) = rest.split_once('%') {
        let end = after.find(['s', 'L', '%']).ok_or_else(refused)?;
        let (position, width) =
            after[..end].split_once('$').map_or((Ok(next), &after[..end]), |(at, width)| (at.parse(), width));
        (out, rest) = (out + before, &after[end + 1..]);
        if after.starts_with('%') {
            out.push('%');
            continue;
        }
        let (position, width): (usize, i16) =
            position.ok().zip(if width.is_empty() { Some(0) } else { width.parse().ok() }).ok_or_else(refused)?;
        let text = match (a.get(position).filter(|_| position > 0).ok_or_else(refused)?, &after[end..=end]) {
            (value, "s") => value.text().to_owned(),
            (Datum::Null, _) => "NULL".into(),
            (value, _) => quoted(value.text(), "'"),
        };
        let size = usize::from(width.unsigned_abs());
        (out, next) =
            (out + &if width < 0 { format!("{text:<size$}") } else { format!("{text:>size$}") }, position + 1);
    }
    Ok((!a[0].is_null()).then(|| out + rest).into())
}

pub fn given<'a>(values: &'a [Datum]) -> impl Iterator<Item = &'a str> {
    values.iter().filter(|value| !value.is_null()).map(Datum::text)
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}

pub const DEFINITIONS: &[Definition] = &[
    rust("cast(text) binary", |a| match a[0].text().strip_prefix("\\x") {
        None if !a[0].text().contains('\\') => Ok(Datum::Binary(a[0].text().as_bytes().to_vec().into())),
        hex => Ok(Datum::Binary(hex.and_then(unhex).ok_or_else(|| invalid(a[0].text(), "binary value"))?.into())),
    }),
    rust("_unpadded(text, integer) text", unpadded),
    rust("cast(binary) text", |a| Ok(format!("\\x{:02x}", a[0].bytes().iter().format("")).into())),
    rust("_uuid(text) text", |a| {
        let digits = a[0].text().trim_matches(['{', '}']).replace('-', "").to_lowercase();
        unhex(&digits).filter(|bytes| bytes.len() == 16).ok_or_else(|| invalid(a[0].text(), "uuid"))?;
        Ok([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-").into())
    }),
    sql("_shown(boolean)", "case when $1 then 't' when not $1 then 'f' end"),
    rust("||(text, text) text", |a| Ok([a[0].text(), a[1].text()].concat().into())),
    with_nulls("concat(astext...) text", |a| Ok(given(a).collect::<String>().into())),
    with_nulls("concat_ws(text, astext...) text", |a| {
        Ok((!a[0].is_null()).then(|| given(&a[1..]).join(a[0].text())).into())
    }),
    with_nulls("format(text) text", format),
    with_nulls("format(text, astext...) text", format),
    native("length char_length character_length len(text)", "character_length"),
    rust("length octet_length(binary) integer", |a| Ok(a[0].bytes().len().into())),
    native("octet_length strlen(text)", "octet_length"),
    rust("upper ucase(text) text", |a| Ok(cased(a[0].text(), true))),
    rust("lower lcase(text) text", |a| Ok(cased(a[0].text(), false))),
    rust("initcap(text) text", |a| {
        let letters = std::iter::once(' ').chain(a[0].text().chars()).tuple_windows();
        Ok(letters.map(|(before, letter)| in_case(letter, !before.is_alphanumeric())).collect::<String>().into())
    }),
    rust("substring substr(text, integer) text", substring),
    rust("substring substr(text, integer, integer) text", substring),
    rust("left(text, integer) text", |a| {
        Ok(a[0].part(|text| {
            between(
                text,
                0,
                Some(a[1].integer()).filter(|count| *count >= 0).unwrap_or_else(|| length(text) + a[1].integer()),
            )
        }))
    }),
    rust("right(text, integer) text", |a| {
        let count = a[1].integer();
        Ok(a[0].part(|text| {
            between(text, if count < 0 { count.saturating_neg() } else { length(text) - count }, i64::MAX)
        }))
    }),
    rust("lpad(text, integer) text", |a| Ok(padding(a)?.iter().rev().join("").into())),
    rust("lpad(text, integer, text) text", |a| Ok(padding(a)?.iter().rev().join("").into())),
    rust("rpad(text, integer) text", |a| Ok(padding(a)?.concat().into())),
    rust("rpad(text, integer, text) text", |a| Ok(padding(a)?.concat().into())),
    rust("trim btrim(text) text", |a| Ok(a[0].part(|text| text.trim_matches(' ')))),
    rust("ltrim(text) text", |a| Ok(a[0].part(|text| text.trim_start_matches(' ')))),
    rust("rtrim(text) text", |a| Ok(a[0].part(|text| text.trim_end_matches(' ')))),
    rust("trim btrim(text, text) text", |a| Ok(a[0].part(|text| text.trim_matches(|c| a[1].text().contains(c))))),
    rust("ltrim(text, text) text", |a| Ok(a[0].part(|text| text.trim_start_matches(|c| a[1].text().contains(c))))),
    rust("rtrim(text, text) text", |a| Ok(a[0].part(|text| text.trim_end_matches(|c| a[1].text().contains(c))))),
    rust("strpos instr position(text, text) integer", |a| {
        Ok(a[0].text().find(a[1].text()).map_or(0, |at| length(&a[0].text()[..at]) + 1).into())
    }),
    rust("replace(text, text, text) text", |a| {
        Ok(if a[1].text().is_empty() { a[0].clone() } else { a[0].text().replace(a[1].text(), a[2].text()).into() })
    }),
    rust("translate(text, text, text) text", |a| {
        let swapped =
            |own| a[1].text().chars().position(|from| from == own).map_or(Some(own), |at| a[2].text().chars().nth(at));
        Ok(a[0].text().chars().filter_map(swapped).collect::<String>().into())
    }),
    sql("overlay(text, text, integer)", "overlay($1 placing $2 from $3 for length($2))"),
    sql("overlay(text, text, integer, integer)", "substr($1, 1, $3 - 1) || $2 || substr($1, $3 + $4)"),
    rust("repeat(text, integer) text", |a| {
        Ok(a[0].text().repeat(check_length(a[0].text().len(), a[1].integer())?).into())
    }),
    rust("reverse(text) text", |a| Ok(a[0].text().chars().rev().collect::<String>().into())),
    rust("split_part(text, text, integer) text", split_part),
    rust("starts_with prefix ^@(text, text) boolean", |a| Ok(a[0].text().starts_with(a[1].text()).into())),
    rust("ends_with suffix(text, text) boolean", |a| Ok(a[0].text().ends_with(a[1].text()).into())),
    rust("contains(text, text) boolean", |a| Ok(a[0].text().contains(a[1].text()).into())),
    rust("ascii unicode ord(text) integer", |a| Ok(a[0].text().chars().next().map_or(0, |first| first as i64).into())),
    rust("chr(integer) text", |a| {
        let letter = u32::try_from(a[0].integer()).ok().filter(|code| *code > 0).and_then(char::from_u32);
        Ok(letter
            .ok_or_else(|| Error::failed(format!("no character has the code {}", a[0].integer())))?
            .to_string()
            .into())
    }),
    native("md5(text)", "md5"),
    native("md5(binary)", "md5"),
    with_nulls("quote_nullable(astext) text", |a| {
        Ok(if a[0].is_null() { "NULL".into() } else { quoted(a[0].text(), "'") }.into())
    }),
    rust("quote_literal(astext) text", |a| Ok(quoted(a[0].text(), "'").into())),
    rust("_utf8(binary) text", |a| {
        Ok(String::from_utf8(a[0].bytes().to_vec()).map_err(|_| Error::failed("the bytes are not UTF-8"))?.into())
    }),
    rust("_bytes(text) binary", |a| Ok(Datum::Binary(a[0].text().as_bytes().to_vec().into()))),
    rust("_is_utf8(text) boolean", |a| match a[0].text().replace('-', "").eq_ignore_ascii_case("utf8") {
        true => Ok(true.into()),
        false => {
            Err(Error::failed("SQL converts only to and from 'UTF8'")
                .hint("a file source reads others with `encoding`"))
        }
    }),
    sql("convert_from(binary, text)", "case when _is_utf8($2) then _utf8($1) end"),
    sql("convert_to(text, text)", "case when _is_utf8($2) then _bytes($1) end"),
    native("_encode(binary, text)", "encode"),
    rust("_padded(text) text", |a| {
        let padded = format!("{}{}", a[0].text(), "=".repeat(a[0].text().len().wrapping_neg() % 4));
        Ok(padded.chars().chunks(76).into_iter().map(String::from_iter).join("\n").into())
    }),
    sql("encode(binary, text)", "case when $2 = 'base64' then _padded(_encode($1, 'base64')) else _encode($1, $2) end"),
    sql("encode(text, text)", "encode(_bytes($1), $2)"),
];
