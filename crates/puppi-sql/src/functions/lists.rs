//! Functions of arrays, and those that finish an aggregate which collected its values in one.

use std::cmp::Ordering;

use itertools::Itertools;
use puppi_core::{Error, Result};

use super::dates::calendar;
use super::datum::Datum;
use super::definition::{Definition, native, rust, sql, with_nulls};
use super::numbers::invalid;

/// The most items that a series in one row may have.
const LONGEST: usize = 10_000_000;

/// NaN comes after every number, and a null after that.
fn order(a: &Datum, b: &Datum) -> Ordering {
    let rank = |own: &Datum| (own.is_null(), own.float().is_nan());
    rank(a).cmp(&rank(b)).then_with(|| a.partial_cmp(b).unwrap_or(Ordering::Equal))
}

fn sorted<'a>(list: &Datum<'a>, is_descending: bool) -> Vec<Datum<'a>> {
    let given = list.items().iter().filter(|own| !own.is_null()).cloned();
    given.sorted_by(|a, b| if is_descending { order(b, a) } else { order(a, b) }).collect()
}

fn fraction(given: &Datum) -> Result<f64> {
    let is_valid = (0.0..=1.0).contains(&given.float());
    is_valid.then(|| given.float()).ok_or_else(|| Error::failed("a percentile is between 0 and 1"))
}

/// The value that a continuous percentile lies at or after, the next one, and how far between them it lies.
fn around<'a>(a: &[Datum<'a>]) -> Result<[Datum<'a>; 3]> {
    let all = sorted(&a[0], a[2].boolean());
    let place = fraction(&a[1])? * all.len().saturating_sub(1) as f64;
    let at = |place: f64| all.get(place as usize).cloned().into();
    Ok([at(place.floor()), at(place.ceil()), place.fract().into()])
}

/// From the first argument towards the second, which is included if the fourth says so.
fn series<'a>(
    a: &[Datum<'a>],
    direction: Ordering,
    next: impl Fn(&Datum<'a>) -> Option<Datum<'a>>,
) -> Result<Datum<'a>> {
    if direction == Ordering::Equal {
        return Err(Error::failed("the step of a series cannot be zero"));
    }
    let is_within = |own: &Datum| order(&a[1], own) == direction || a[3].boolean() && *own == a[1];
    let all: Datum = std::iter::successors(Some(a[0].clone()), next).take_while(is_within).take(LONGEST + 1).collect();
    match all.items().len() > LONGEST {
        true => Err(Error::failed(format!("a series has more than {LONGEST} values, which is the limit"))
            .hint("only one of constant integers in `from` can be longer")),
        false => Ok(all),
    }
}

/// `{a,"b c",NULL}`
fn parse(text: &str) -> Option<Datum<'static>> {
    let mut letters = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim().chars().peekable();
    let mut items = Vec::new();
    while letters.peek().is_some() {
        while letters.next_if(|letter| letter.is_whitespace()).is_some() {}
        let (is_quoted, mut item) = (letters.next_if_eq(&'"').is_some(), String::new());
        while let Some(letter) = letters.next_if(|letter| *letter != if is_quoted { '"' } else { ',' }) {
            item.push(if letter == '\\' {
                letters.next()?
            } else {
                Some(letter).filter(|own| is_quoted || !"{}\"".contains(*own))?
            });
        }
        letters.find(|letter| *letter == ',');
        items.push(if is_quoted {
            Some(item)
        } else {
            Some(item.trim().to_owned()).filter(|own| !own.eq_ignore_ascii_case("null"))
        });
    }
    Some(items.into_iter().collect())
}

fn spelt(item: &Datum) -> String {
    let is_special = |letter: char| letter.is_ascii_whitespace() || "{},\"\\".contains(letter);
    match item.text() {
        _ if item.is_null() => "NULL".into(),
        text if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) => {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        text => text.into(),
    }
}

fn field_text(field: &Datum) -> String {
    let is_special = |letter: char| letter.is_ascii_whitespace() || "(),\"\\".contains(letter);
    match field.text() {
        text if !field.is_null() && (text.is_empty() || text.contains(is_special)) => {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\"\""))
        }
        text => text.into(),
    }
}

fn split(text: &str, separator: &str) -> Vec<String> {
    if separator.is_empty() {
        text.chars().map(String::from).collect()
    } else {
        text.split(separator).map(String::from).collect()
    }
}

fn string_to_array(a: &[Datum]) -> Result<Datum<'static>> {
    let parts = match (a[0].text(), a[1].text()) {
        _ if a[0].is_null() => return Ok(Datum::Null),
        ("", _) => Vec::new(),
        (text, "") if !a[1].is_null() => vec![text.to_owned()],
        (text, separator) => split(text, separator),
    };
    let is_null = |part: &String| a.get(2).is_some_and(|own| !own.is_null() && own.text() == part);
    Ok(parts.into_iter().map(|part| Some(part).filter(|own| !is_null(own))).collect())
}

pub const DEFINITIONS: &[Definition] = &[
    rust("_parse_array(text) text[]", |a| parse(a[0].text()).ok_or_else(|| invalid(a[0].text(), "array"))),
    rust("_array_text(text[]) text", |a| Ok(format!("{{{}}}", a[0].items().iter().map(spelt).join(",")).into())),
    sql("_arrays_text(text[])", "'{' || array_to_string($1, ',', 'NULL') || '}'"),
    with_nulls("_row_text(astext...) text", |a| Ok(format!("({})", a.iter().map(field_text).join(",")).into())),
    with_nulls("string_to_array(text, text) text[]", string_to_array),
    with_nulls("string_to_array(text, text, text) text[]", string_to_array),
    rust("string_split str_split split string_to_list(text, text) text[]", |a| {
        Ok(split(a[0].text(), a[1].text()).into_iter().collect())
    }),
    rust("array_to_string list_to_string array_join list_join(text[], text) text", |a| {
        Ok(super::text::given(a[0].items()).join(a[1].text()).into())
    }),
    with_nulls("array_to_string list_to_string array_join list_join(text[], text, text) text", |a| {
        let all = a[0].items().iter().map(|own| if own.is_null() { &a[2] } else { own }).filter(|own| !own.is_null());
        Ok((!a[0].is_null() && !a[1].is_null()).then(|| all.map(Datum::text).join(a[1].text())).into())
    }),
    native("array_length list_length len(list)", "array_length"),
    sql("array_length array_upper(list, integer)", "case when $2 = 1 then nullif(len($1), 0) end"),
    sql("array_lower(list, integer)", "case when array_length($1, $2) > 0 then 1 end"),
    native("_dimensions(list)", "array_dims"),
    sql("array_dims(list)", "'[1:' || array_to_string(_dimensions($1), '][1:') || ']'"),
    sql("cardinality(list)", "case when len($1) = 0 then 0 else _cardinality($1) end"),
    native("_cardinality(list)", "cardinality"),
    native("cardinality(any)", "cardinality"),
    native("array_element list_element list_extract array_extract(list, integer)", "array_element"),
    sql("_item(list, integer)", "array_element($1, greatest($2, 0))"),
    rust("_slice(list, integer, integer) same", |a| {
        let start = a[1].integer().max(1) - 1;
        Ok(a[0]
            .items()
            .iter()
            .skip(start as usize)
            .take(a[2].integer().saturating_sub(start).max(0) as usize)
            .cloned()
            .collect())
    }),
    rust("array_position list_position array_indexof list_indexof(list, item) integer", |a| {
        Ok(a[0].items().iter().position(|own| order(own, &a[1]).is_eq()).map(|at| at + 1).into())
    }),
    sql(
        "array_contains list_contains array_has list_has contains(list, any)",
        "case when $1 is not null and $2 is not null then ($2 = any($1)) is true end",
    ),
    with_nulls("array_append list_append array_push_back list_push_back(list, item) same", |a| {
        Ok(a[0].items().iter().chain(&a[1..]).cloned().collect())
    }),
    with_nulls("_array_prepend(list, item) same", |a| Ok(a[1..].iter().chain(a[0].items()).cloned().collect())),
    sql("array_prepend list_prepend array_push_front list_push_front(any, list)", "_array_prepend($2, $1)"),
    with_nulls("array_cat array_concat list_cat list_concat(list, same...) same", |a| {
        Ok(a.iter()
            .any(|own| !own.is_null())
            .then(|| a.iter().flat_map(Datum::items).cloned().collect::<Datum>())
            .into())
    }),
    with_nulls("array_remove list_remove(list, item) same", |a| {
        Ok((!a[0].is_null())
            .then(|| a[0].items().iter().filter(|own| order(own, &a[1]).is_ne()).cloned().collect::<Datum>())
            .into())
    }),
    with_nulls("array_replace list_replace(list, item, item) same", |a| {
        let swapped = a[0].items().iter().map(|own| if order(own, &a[1]).is_eq() { a[2].clone() } else { own.clone() });
        Ok((!a[0].is_null()).then(|| swapped.collect::<Datum>()).into())
    }),
    rust("@>(list, same) boolean", |a| {
        Ok(a[1].items().iter().all(|own| !own.is_null() && a[0].items().contains(own)).into())
    }),
    sql("<@(list, same)", "$2 @> $1"),
    rust("&&(list, same) boolean", |a| {
        Ok(a[1].items().iter().any(|own| !own.is_null() && a[0].items().contains(own)).into())
    }),
    rust("_series(integer, integer, integer, boolean) integer[]", |a| {
        series(a, a[2].integer().cmp(&0), |own| own.integer().checked_add(a[2].integer()).map(Datum::from))
    }),
    rust("_series(decimal, decimal, decimal, boolean) number[]", |a| {
        series(a, a[2].decimal().cmp(&0.into()), |own| Some((own.decimal() + a[2].decimal()).into()))
    }),
    rust("_series(timestamp, timestamp, interval, boolean) same[]", |a| {
        let step = a[2].interval();
        series(a, calendar::length(step).cmp(&0), |own| calendar::add(own.nanos(), step).ok().map(Datum::Timestamp))
    }),
    sql("_series(date, date, interval, boolean)", "_series($1::timestamptz, $2::timestamptz, $3, $4)"),
    sql("_generate_series(integer)", "_series(0, $1, 1, true)"),
    sql("_generate_series(number, number)", "_series($1, $2, 1, true)"),
    sql("_generate_series(any, any, any)", "_series($1, $2, $3, true)"),
    sql("range(integer)", "_series(0, $1, 1, false)"),
    sql("range(number, number)", "_series($1, $2, 1, false)"),
    sql("range(any, any, any)", "_series($1, $2, $3, false)"),
    sql("_positions(list, integer)", "_series(1, array_length($1, $2), 1, true)"),
    rust("_sorted(list, boolean) same", |a| {
        Ok(sorted(&a[0], a[1].boolean()).into_iter().pad_using(a[0].items().len(), |_| Datum::Null).collect())
    }),
    sql("list_reverse_sort(list)", "_sorted($1, true)"),
    sql("list_unique(list)", "len(array_remove(_distinct($1), null))"),
    rust("_distinct(list) same", |a| {
        let places = (0..a[0].items().len()).sorted_by(|x, y| order(&a[0].items()[*x], &a[0].items()[*y]));
        let firsts = places.dedup_by(|x, y| order(&a[0].items()[*x], &a[0].items()[*y]).is_eq());
        Ok(firsts.sorted().map(|at| a[0].items()[at].clone()).collect())
    }),
    rust("_mode(list, boolean) item", |a| {
        let runs = sorted(&a[0], a[1].boolean()).into_iter().dedup_by_with_count(|x, y| order(x, y).is_eq());
        Ok(runs.min_by_key(|(count, _)| std::cmp::Reverse(*count)).map(|(_, value)| value).into())
    }),
    rust("_percentile_disc(list, float, boolean) item", |a| {
        let all = sorted(&a[0], a[2].boolean());
        Ok(all.get(((fraction(&a[1])? * all.len() as f64).ceil() as usize).saturating_sub(1)).cloned().into())
    }),
    rust("_percentile_cont(float[], float, boolean) float", |a| {
        let [low, high, share] = around(a)?;
        let (from, to) = (low.float(), high.float());
        Ok(if share.float() == 0.0 { low } else { (from + share.float() * (to - from)).into() })
    }),
    rust("_percentile_low(list, float, boolean) item", |a| Ok(around(a)?[0].clone())),
    rust("_percentile_high(list, float, boolean) item", |a| Ok(around(a)?[1].clone())),
    rust("_percentile_share(list, float, boolean) float", |a| Ok(around(a)?[2].clone())),
    sql(
        "_percentile_between(list, float, boolean)",
        "_percentile_low($1, $2, $3) + (_percentile_high($1, $2, $3) - _percentile_low($1, $2, $3)) * _percentile_share($1, $2, $3)::numeric",
    ),
    rust("_exact_sum(list) decimal", |a| {
        Ok(a[0].items().iter().filter(|own| !own.is_null()).map(Datum::decimal).reduce(|x, y| x + y).into())
    }),
    rust("_product(float[]) float", |a| {
        Ok(a[0].items().iter().filter(|own| !own.is_null()).map(Datum::float).reduce(|x, y| x * y).into())
    }),
];
