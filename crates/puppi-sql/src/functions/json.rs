//! Functions of JSON, which SQL holds as its text. No number passes through a float.

use std::borrow::Cow;

use bigdecimal::{Signed, Zero};
use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::{Error, Result};
use serde_json::value::RawValue;

use super::datum::Datum;
use super::definition::{Definition, rust, sql, with_nulls};
use super::numbers::{invalid, parse_decimal};

fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|_| invalid(json, "JSON value"))
}

pub fn is_valid(json: &str) -> bool {
    parse::<&RawValue>(json).is_ok()
}

fn kind(json: &str) -> &'static str {
    match json.trim_start().as_bytes().first() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

fn expect<'a>(json: &'a str, wanted: &str) -> Result<&'a str> {
    match kind(json) {
        own if own == wanted => Ok(json),
        own => {
            Err(Error::failed(format!("a JSON {own} is not an {wanted}"))
                .hint("leave such values out with json_typeof"))
        }
    }
}

fn items(json: &str) -> Result<Vec<&str>> {
    Ok(parse::<Vec<&RawValue>>(expect(json, "array")?)?.into_iter().map(RawValue::get).collect())
}

fn members(json: &str) -> Result<IndexMap<String, &str>> {
    let all: IndexMap<String, &RawValue> = parse(expect(json, "object")?)?;
    Ok(all.into_iter().map(|(name, value)| (name, value.get())).collect())
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn object<K: AsRef<str>, V: AsRef<str>>(members: impl IntoIterator<Item = (K, V)>) -> String {
    let member = |(name, value): (K, V)| format!("{}:{}", string(name.as_ref()), value.as_ref());
    format!("{{{}}}", members.into_iter().map(member).join(","))
}

fn or_null<'a>(value: &'a Datum) -> &'a str {
    if value.is_null() { "null" } else { value.text() }
}

fn array(values: &[Datum]) -> Result<Datum<'static>> {
    Ok(format!("[{}]", values.iter().map(or_null).join(",")).into())
}

/// A string without its quotes, nothing for a null, and anything else as it is.
fn unquoted(json: &str) -> Result<Option<Cow<'_, str>>> {
    Ok(match kind(json) {
        "null" => None,
        "string" => Some(parse::<&str>(json).map(Cow::from).or_else(|_| parse::<String>(json).map(Cow::from))?),
        _ => Some(json.trim().into()),
    })
}

fn item(json: &str, index: i64) -> Result<Option<&str>> {
    let all = if kind(json) == "array" { items(json)? } else { Vec::new() };
    let index = if index < 0 { index + all.len() as i64 } else { index };
    Ok(usize::try_from(index).ok().and_then(|index| all.get(index).copied()))
}

fn member<'a>(json: &'a str, name: &str) -> Result<Option<&'a str>> {
    Ok(if kind(json) == "object" { members(json)?.get(name).copied() } else { None })
}

fn at_path<S: AsRef<str>>(json: &str, path: impl IntoIterator<Item = S>) -> Result<Datum<'static>> {
    let mut found = Some(json);
    for step in path {
        found = match (found, step.as_ref().parse()) {
            (Some(json), Ok(index)) if kind(json) == "array" => item(json, index)?,
            (Some(json), _) => member(json, step.as_ref())?,
            (None, _) => break,
        };
    }
    Ok(found.map(str::to_owned).into())
}

/// A key, a pointer such as `/a/0`, or a path such as `$.a[0]`.
fn extract(a: &[Datum]) -> Result<Datum<'static>> {
    let path = a[1].text();
    let Some(mut rest) = path.strip_prefix('$') else {
        return at_path(a[0].text(), path.strip_prefix('/').map_or(vec![path], |own| own.split('/').collect()));
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let plain = |own| str::split_at(own, str::find(own, ['.', '[']).unwrap_or(str::len(own)));
        let step = (rest.strip_prefix(".\"").and_then(|own| own.split_once('"')))
            .or_else(|| rest.strip_prefix('.').map(plain))
            .or_else(|| rest.strip_prefix('[')?.split_once(']'))
            .filter(|(step, _)| !step.contains('*'));
        let (step, after) = step.ok_or_else(|| {
            Error::failed(format!("{path:?} is not a path of keys and indexes"))
                .hint("for every item of an array, unnest it")
        })?;
        steps.push(step.trim_start_matches('#'));
        rest = after;
    }
    at_path(a[0].text(), steps)
}

/// Text that is equal for equal values, and is in their order: nulls, strings, numbers, booleans, arrays, objects.
fn key(json: &str) -> Result<String> {
    Ok(match kind(json) {
        "null" => "0".into(),
        "string" => format!("1{}", unquoted(json)?.unwrap_or_default()),
        "boolean" => format!("3{}", json.trim()),
        "array" => {
            let all: Vec<_> = items(json)?.into_iter().map(key).try_collect()?;
            format!("4{:010}{}", all.len(), all.iter().map(|own| string(own)).join(","))
        }
        "object" => {
            let all: Vec<_> = members(json)?
                .into_iter()
                .sorted()
                .map(|(name, own)| key(own).map(|own| (name, string(&own))))
                .try_collect()?;
            format!("5{:010}{}", all.len(), object(all))
        }
        _ => match parse_decimal(json)?.normalized() {
            zero if zero.is_zero() => "2B".into(),
            number => {
                let digits =
                    format!("{:05}{}", number.order_of_magnitude() + 50_000, number.as_bigint_and_scale().0.abs());
                let mirrored = digits.bytes().map(|digit| char::from(b'9' - digit + b'0'));
                if number.is_negative() { format!("2A{}~", String::from_iter(mirrored)) } else { format!("2C{digits}") }
            }
        },
    })
}

fn contains(whole: &str, part: &str, is_outermost: bool) -> Result<bool> {
    let is_within = |whole: &str, part: &str| contains(whole, part, false).unwrap_or(false);
    Ok(match (kind(whole), kind(part)) {
        ("object", "object") => {
            let has = members(whole)?;
            members(part)?.iter().all(|(name, own)| has.get(name).is_some_and(|theirs| is_within(theirs, own)))
        }
        ("array", own) if own == "array" || is_outermost && own != "object" => {
            let (has, wanted) = (items(whole)?, if own == "array" { items(part)? } else { vec![part] });
            wanted.iter().all(|own| has.iter().any(|theirs| is_within(theirs, own)))
        }
        _ => key(whole)? == key(part)?,
    })
}

fn without_nulls(json: &str) -> Result<String> {
    Ok(match kind(json) {
        "array" => {
            format!("[{}]", items(json)?.into_iter().map(without_nulls).try_collect::<_, Vec<_>, _>()?.join(","))
        }
        "object" => {
            let kept = members(json)?.into_iter().filter(|(_, own)| kind(own) != "null");
            object(kept.map(|(name, own)| without_nulls(own).map(|own| (name, own))).collect::<Result<Vec<_>>>()?)
        }
        _ => json.to_owned(),
    })
}

fn paired<'a>(pairs: impl Iterator<Item = (&'a Datum<'a>, &'a Datum<'a>)>) -> Result<Datum<'static>> {
    let named = |(name, value): (&'a Datum, &'a Datum)| {
        Ok((
            unquoted(or_null(name))?.ok_or_else(|| Error::failed("a JSON object's key cannot be null"))?,
            or_null(value),
        ))
    };
    Ok(object(pairs.map(named).collect::<Result<IndexMap<_, _>>>()?).into())
}

fn joined(a: &[Datum]) -> Result<Datum<'static>> {
    let [left, right] = [a[0].text(), a[1].text()];
    if kind(left) == "object" && kind(right) == "object" {
        return Ok(object(members(left)?.into_iter().chain(members(right)?).collect::<IndexMap<_, _>>()).into());
    }
    let all = [left, right].into_iter().flat_map(|own| items(own).unwrap_or_else(|_| vec![own]));
    Ok(format!("[{}]", all.format(",")).into())
}

/// With the value at the path replaced, or added if only the last step is missing.
fn set(json: &str, path: &[Datum], value: &str) -> Result<String> {
    let Some((step, rest)) = path.split_first() else { return Ok(value.to_owned()) };
    let changed = |old: Option<&str>| {
        old.map(|own| set(own, rest, value)).or(rest.is_empty().then(|| Ok(value.to_owned()))).transpose()
    };
    Ok(match kind(json) {
        "object" => {
            let (mut all, new) = (members(json)?, changed(member(json, step.text())?)?);
            all.extend(new.as_deref().map(|own| (step.text().to_owned(), own)));
            object(all)
        }
        "array" => {
            let index: i64 = step.text().parse().map_err(|_| invalid(step.text(), "integer"))?;
            let (mut all, old) = (items(json)?, item(json, index)?);
            let (new, at) = (
                changed(old)?,
                (if index < 0 { index + all.len() as i64 } else { index }).clamp(0, all.len() as i64) as usize,
            );
            all.splice(at..at + usize::from(old.is_some()), new.as_deref());
            format!("[{}]", all.join(","))
        }
        _ => json.to_owned(),
    })
}

fn owned<'a>(values: impl IntoIterator<Item = &'a str>) -> Datum<'static> {
    values.into_iter().map(str::to_owned).collect()
}

pub const DEFINITIONS: &[Definition] = &[
    rust("cast(text) json", |a| parse::<&RawValue>(a[0].text()).map(|_| a[0].clone())),
    rust("_unquoted(json) text", |a| Ok(unquoted(a[0].text())?.map(Cow::into_owned).into())),
    rust("_quoted(text) json", |a| Ok(string(a[0].text()).into())),
    rust("_key(json) text", |a| Ok(key(a[0].text())?.into())),
    sql("to_json to_jsonb row_to_json array_to_json(asjson)", "$1"),
    sql("json(text)", "$1::json"),
    rust("->(json, text) json", |a| Ok(member(a[0].text(), a[1].text())?.map(str::to_owned).into())),
    rust("->(json, integer) json", |a| Ok(item(a[0].text(), a[1].integer())?.map(str::to_owned).into())),
    sql("->>(json, text)", "_unquoted($1 -> $2)"),
    sql("->>(json, integer)", "_unquoted($1 -> $2)"),
    rust("#>(json, text[]) json", |a| at_path(a[0].text(), a[1].items().iter().map(Datum::text))),
    sql("#>>(json, text[])", "_unquoted($1 #> $2)"),
    rust("json_extract_path jsonb_extract_path json_get(json, astext...) json", |a| {
        at_path(a[0].text(), a[1..].iter().map(Datum::text))
    }),
    rust("json_extract_path_text jsonb_extract_path_text(json, astext...) text", |a| {
        match at_path(a[0].text(), a[1..].iter().map(Datum::text))? {
            Datum::Null => Ok(Datum::Null),
            found => Ok(unquoted(found.text())?.map(Cow::into_owned).into()),
        }
    }),
    rust("json_extract(json, text) json", extract),
    sql("json_extract(json, integer)", "$1 -> $2"),
    sql("json_extract_string(json, any)", "_unquoted(json_extract($1, $2))"),
    rust("? jsonb_exists(json, text) boolean", |a| match kind(a[0].text()) {
        "object" => Ok(members(a[0].text())?.contains_key(a[1].text()).into()),
        _ => Ok(contains(a[0].text(), &string(a[1].text()), true)?.into()),
    }),
    rust("@>(json, json) boolean", |a| Ok(contains(a[0].text(), a[1].text(), true)?.into())),
    rust("jsonb_set(json, text[], json) json", |a| Ok(set(a[0].text(), a[1].items(), a[2].text())?.into())),
    sql("json_exists(json, text)", "case when $1 is not null then json_extract($1, $2) is not null end"),
    sql("json_array_length(json, text)", "json_array_length(json_extract($1, $2))"),
    sql("<@(json, json)", "$2 @> $1"),
    rust("_join_json(json, json) json", joined),
    rust("-(json, text) json", |a| match kind(a[0].text()) {
        "array" => {
            Ok(format!("[{}]", items(a[0].text())?.into_iter().filter(|own| *own != string(a[1].text())).format(","))
                .into())
        }
        _ => Ok(object(members(a[0].text())?.into_iter().filter(|(name, _)| name != a[1].text())).into()),
    }),
    rust("json_typeof jsonb_typeof(json) text", |a| Ok(Datum::Text(kind(a[0].text()).into()))),
    rust("json_valid(text) boolean", |a| Ok(is_valid(a[0].text()).into())),
    rust("json_array_length jsonb_array_length(json) integer", |a| Ok(items(a[0].text())?.len().into())),
    rust("json_strip_nulls jsonb_strip_nulls(json) json", |a| Ok(without_nulls(a[0].text())?.into())),
    rust("json_keys(json) text[]", |a| Ok(members(a[0].text())?.into_keys().collect())),
    rust("_json_values(json) json[]", |a| Ok(owned(members(a[0].text())?.into_values()))),
    rust("_json_items(json) json[]", |a| Ok(owned(items(a[0].text())?))),
    // As a list, a JSON array has SQL's nulls.
    rust("_json_list(json) json[]", |a| {
        Ok(items(a[0].text())?.into_iter().map(|own| (kind(own) != "null").then(|| own.to_owned())).collect())
    }),
    rust("_json_texts(json[]) text[]", |a| {
        a[0].items().iter().map(|own| Ok(unquoted(or_null(own))?.map(Cow::into_owned))).collect()
    }),
    sql("json_build_object jsonb_build_object json_object()", "'{}'::json"),
    sql("json_build_array jsonb_build_array json_array()", "'[]'::json"),
    with_nulls("json_build_object jsonb_build_object json_object(asjson...) json", |a| match a.len() % 2 {
        0 => paired(a.iter().tuples()),
        _ => Err(Error::failed("a JSON object needs a value for each key")),
    }),
    with_nulls("json_build_array jsonb_build_array json_array(asjson...) json", array),
    rust("_json_array(json[]) json", |a| array(a[0].items())),
    rust("_json_merged(json[]) json", |a| {
        let all = a[0].items().iter().map(|own| members(own.text())).flatten_ok();
        Ok(object(all.collect::<Result<IndexMap<_, _>>>()?).into())
    }),
];
