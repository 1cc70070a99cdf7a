//! Where DuckDB gives another value than PostgreSQL.

use std::borrow::Cow;
use std::sync::LazyLock;

use arrow::datatypes::IntervalMonthDayNano;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::Differences;
use crate::functions::dates::{calendar, spelling};
use crate::functions::datum::Datum;
use crate::functions::definition::{Definition, refused, rust, sql};
use crate::functions::numbers::{float_text, invalid, nearest_float, parse_decimal, parse_float};
use crate::functions::{index, text};

pub static DIFFERENCES: Differences = Differences {
    nulls_last: true,
    own_types: true,
    ignores_length: true,
    types: &[
        ("float", "real"),
        ("numeric", "numeric(18, 3)"),
        ("decimal", "numeric(18, 3)"),
        ("dec", "numeric(18, 3)"),
    ],
    functions: LazyLock::new(|| index(FUNCTIONS.iter())),
};

const FUNCTIONS: &[Definition] = &[
    rust("/(float, float) float", |a| Ok((a[0].float() / a[1].float()).into())),
    sql("//(float, float)", "$1 / $2"),
    sql("//(decimal, decimal)", "$1::float8 / $2"),
    sql("% mod(decimal, decimal)", "$1 % $2"),
    sql("% mod(integer, integer)", "$1 % $2"),
    rust("% mod(float, float) float", |a| Ok((a[0].float() % a[1].float()).into())),
    rust("power pow ^(float, float) float", |a| Ok(a[0].float().powf(a[1].float()).into())),
    rust("exp(float) float", |a| Ok(a[0].float().exp().into())),
    rust("round(strictly_float) float", |a| Ok(a[0].float().round().into())),
    rust("round(strictly_float, integer) float", |a| {
        let exact = BigDecimal::try_from(a[0].float())
            .map(|own| own.with_scale_round(a[1].integer().clamp(-400, 400), RoundingMode::HalfUp));
        Ok(exact.map_or(a[0].float(), |own| nearest_float(&own)).into())
    }),
    rust("cast(text) integer", |a| Ok(integer(a[0].text()).ok_or_else(|| invalid(a[0].text(), "integer"))?.into())),
    rust("cast(text) float", |a| Ok(parse_float(&without_separators(a[0].text(), 10))?.into())),
    rust("cast(text) decimal", |a| Ok(parse_decimal(&without_separators(a[0].text(), 10))?.into())),
    rust("_scaled(float, integer) float", |a| Ok((a[0].float() * 10_f64.powi(a[1].integer() as i32)).round().into())),
    rust("cast(real) text", |a| Ok(float((a[0].float() as f32).to_string().parse().unwrap_or(f64::NAN)).into())),
    rust("cast(float) text", |a| Ok(float(a[0].float()).into())),
    rust("cast(interval) text", |a| {
        Ok(spelling::interval_text(a[0].interval())
            .replace(" mon", " month")
            .replace('+', "")
            .replace("-1 days", "-1 day")
            .replace("-1 months", "-1 month")
            .replace("-1 years", "-1 year")
            .into())
    }),
    rust("+(timestamptz, interval) same", |a| moved(&a[0], a[1].interval())),
    rust("-(timestamptz, interval) same", |a| {
        moved(&a[0], calendar::sum(IntervalMonthDayNano::ZERO, a[1].interval(), -1)?)
    }),
    sql("_shown(boolean)", "$1::text"),
    rust("_array_text(text[]) text", |a| Ok(format!("[{}]", a[0].items().iter().map(item_text).join(", ")).into())),
    sql("_arrays_text(text[])", "'[' || array_to_string($1, ', ', 'NULL') || ']'"),
    rust("cast(binary) text", |a| Ok(a[0].bytes().iter().map(byte_text).collect::<String>().into())),
    sql("concat(list, same)", "list_concat($1, $2)"),
    refused("concat(list, same...)", "use list_concat"),
    refused("json_contains(any, any)", "take the value out with json_extract, and compare it"),
    rust("substring substr(text, integer) text", substring),
    rust("substring substr(text, integer, integer) text", substring),
    sql("_like(text)", "_like($1, '')"),
    sql("_similar(text)", "'^(?:' || $1 || ')$'"),
    sql("regexp_matches ~(text, text)", "regexp_like($1, $2, 'r')"),
    sql("regexp_matches(text, text, text)", "regexp_like($1, $2, 'r' || $3)"),
    sql("regexp_replace(text, text, text)", "regexp_replace($1, $2, $3, 'r')"),
    sql("regexp_replace(text, text, text, text)", "regexp_replace($1, $2, $3, 'r' || $4)"),
    sql("regexp_split_to_array string_split_regex(text, text)", "regexp_split_to_array($1, $2, 'r')"),
    rust("format(text, astext...) text", format),
    sql("to_hex hex(integer)", "upper(to_hex($1))"),
    sql(
        "split_part(text, text, integer)",
        "case when $1 || $2 || $3 is not null then coalesce(array_element(string_split($1, $2), $3), '') end",
    ),
    sql("_item(text, integer)", "substr($1, case when $2 < 0 then length($1) + $2 + 1 else $2 end, 1)"),
    sql("list_sort array_sort(list)", "_sorted($1, false)"),
    sql("list_sort array_sort(list, text)", "_sorted($1, upper($2) = 'DESC')"),
    sql("list_distinct array_distinct(list)", "array_remove(_distinct($1), null)"),
    sql("list_has_any array_has_any(list, same)", "$1 && $2"),
    sql("list_has_all array_has_all @>(list, same)", "$1 @> array_remove($2, null)"),
    sql("list_intersect array_intersect(list, same)", "array_remove(array_intersect($1, $2), null)"),
    sql("map_extract(any, any)", "array_remove(map_extract($1, $2), null)"),
    sql("struct_extract(any, text)", "get_field($1, $2)"),
    sql("json_extract_path(json, text)", "json_extract($1, $2)"),
    sql("json_extract_path_text(json, text)", "json_extract_string($1, $2)"),
    sql("_json_timestamp(timestamp)", "$1::text"),
    sql("string_to_array(text, text)", "string_split($1, $2)"),
    sql("sha256(text)", "encode(sha256($1), 'hex')"),
    sql("_item(list, integer)", "array_element($1, $2)"),
    sql("_slice(list, integer, integer)", "array_slice($1, $2, $3)"),
    sql("array_length(list, integer)", "len($1)"),
    sql("generate_series(integer)", "_generate_series($1)"),
    sql("generate_series(any, any)", "_generate_series($1, $2)"),
    sql("generate_series(any, any, any)", "_generate_series($1, $2, $3)"),
    sql("generate_series _generate_series(date, date, interval)", "_generate_series($1::timestamp, $2::timestamp, $3)"),
    sql("range(date, date, interval)", "range($1::timestamp, $2::timestamp, $3)"),
    sql("length(list)", "len($1)"),
    sql("date_trunc datetrunc(text, timestamp)", "_truncate_from_00($2, $1)"),
    sql("date_trunc datetrunc(text, date)", "_truncate_from_00($2::timestamp, $1)"),
    sql("timezone(text, timestamptz)", "timezone(_eastward($1), $2)"),
    sql("timezone(text, timestamp)", "timezone(_eastward($1), $2)"),
    sql("timezone(text, date)", "timezone(_eastward($1), $2::timestamp)"),
    sql("->(json, integer)", "json_extract($1, $2)"),
    sql("->>(json, integer)", "json_extract_string($1, $2)"),
    sql("->(json, text)", "json_extract($1, $2)"),
    sql("->>(json, text)", "json_extract_string($1, $2)"),
];

/// An underscore between two digits stands for nothing.
fn without_separators(text: &str, radix: u32) -> Cow<'_, str> {
    let is_digit = |own: char| own.is_digit(radix);
    let is_between = |(at, _): (usize, &str)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    if text.contains('_') && text.match_indices('_').all(is_between) {
        text.replace('_', "").into()
    } else {
        text.into()
    }
}

/// It can be in hexadecimal or in binary, and a fraction is rounded.
fn integer(text: &str) -> Option<i64> {
    let (radix, digits) = match text.trim_start().split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => {
            return parse_decimal(&without_separators(text, 10))
                .ok()?
                .with_scale_round(0, RoundingMode::HalfUp)
                .to_i64();
        }
    };
    i64::from_str_radix(&without_separators(digits, radix), radix).ok().filter(|_| !digits.starts_with(['+', '-']))
}

/// `{}` or `{1}`, each with an optional `:,` for thousands and `.2f` for places.
fn format(a: &[Datum]) -> Result<Datum<'static>> {
    let refused = || {
        Error::failed("format takes {}, {0}, {:,} and {:.2f}, and a value for each")
            .hint("use lpad or strftime for the rest")
    };
    let (mut out, mut rest, mut next) = (String::new(), a[0].text(), 0..);
    while let Some((before, after)) = rest.split_once('{') {
        let (field, after) = after.split_once('}').ok_or_else(refused)?;
        let (position, style) = field.split_once(':').unwrap_or((field, ""));
        let position = if position.is_empty() { next.next() } else { position.parse().ok() };
        let mut text = position.and_then(|own: usize| a[1..].get(own)).ok_or_else(refused)?.text().to_owned();
        if !style.trim_start_matches(',').is_empty() {
            let places = style
                .trim_start_matches(',')
                .strip_prefix('.')
                .and_then(|own| own.strip_suffix('f')?.parse::<u8>().ok());
            let (places, number) = places.zip(text.parse::<f64>().ok()).ok_or_else(refused)?;
            text = format!("{number:.*}", places.into());
        }
        let mut end = if style.starts_with(',') { text.find('.').unwrap_or(text.len()) } else { 0 };
        while end > 3 + usize::from(text.starts_with('-')) && text.is_ascii() {
            end -= 3;
            text.insert(end, ',');
        }
        (out, rest) = (out + before + &text, after);
    }
    Ok((out + rest).into())
}

fn item_text(item: &Datum) -> String {
    let is_special = |letter: char| "\"'(),:=[]{}".contains(letter);
    match item.text() {
        _ if item.is_null() => "NULL".into(),
        text if text.is_empty()
            || text.eq_ignore_ascii_case("null")
            || text.trim_ascii() != text
            || text.contains(is_special) =>
        {
            format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
        }
        text => text.into(),
    }
}

fn byte_text(byte: &u8) -> String {
    match byte {
        b' '..=b'~' if !b"\\'\"".contains(byte) => char::from(*byte).into(),
        _ => format!("\\x{byte:02X}"),
    }
}

/// A negative time is taken off first, which can change the day that months are counted from.
fn moved(moment: &Datum, by: IntervalMonthDayNano) -> Result<Datum<'static>> {
    let early = by.nanoseconds.min(0);
    let rest = IntervalMonthDayNano { nanoseconds: by.nanoseconds - early, ..by };
    calendar::add(moment.nanos() + i128::from(early), rest).map(Datum::Timestamp)
}

fn float(number: f64) -> String {
    let text = float_text(number, 16).replace("NaN", "nan").replace("Infinity", "inf");
    if text.contains(['.', 'e', 'n']) { text } else { text + ".0" }
}

/// A negative start counts from the end, and a negative length goes back from the start.
fn substring<'a>(a: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(a[0].part(|own| {
        let start = if a[1].integer() < 0 { text::length(own) + a[1].integer() } else { a[1].integer() - 1 };
        let end = a.get(2).map_or(i64::MAX, |count| start.saturating_add(count.integer()));
        text::between(own, start.min(end), start.max(end))
    }))
}
