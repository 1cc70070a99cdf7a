//! Functions of JSON, which SQL holds as its text. No number passes through a float.

mod text;

use std::borrow::Cow;

use bigdecimal::{Signed, Zero};
use itertools::Itertools;
use puppi_core::{Error, Result};
use serde_json::value::RawValue;

pub use self::text::is_valid;
use self::text::{BUILT, COMPACT, JSONB, Spacing, items, kind, members, object, pairs, parse, respelt, string};
use super::datum::Datum;
use super::definition::{Definition, rust, sql, with_nulls};
use super::numbers::{invalid, parse_decimal};

fn as_jsonb(json: &str) -> Result<Datum<'static>> {
    respelt(json, JSONB).map(Datum::from)
}

fn or_null<'a>(value: &'a Datum) -> &'a str {
    if value.is_null() { "null" } else { value.text() }
}

fn array(values: &[Datum], between: &str) -> String {
    format!("[{}]", values.iter().map(or_null).join(between))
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

fn at_path<S: AsRef<str>>(json: &str, path: impl IntoIterator<Item = S>) -> Result<Option<&str>> {
    let mut found = Some(json);
    for step in path {
        found = match (found, step.as_ref().parse()) {
            (Some(json), Ok(index)) if kind(json) == "array" => item(json, index)?,
            (Some(json), _) => member(json, step.as_ref())?,
            (None, _) => break,
        };
    }
    Ok(found)
}

fn at_texts<'a>(json: &'a str, path: &[Datum]) -> Result<Option<&'a str>> {
    at_path(json, path.iter().map(Datum::text))
}

fn text_at(json: &str, path: &[Datum]) -> Result<Datum<'static>> {
    Ok(unquoted(at_texts(json, path)?.unwrap_or("null"))?.map(Cow::into_owned).into())
}

/// A key, a pointer such as `/a/0`, or a path such as `$.a[0]`.
fn extract<'a>(a: &'a [Datum]) -> Result<Option<&'a str>> {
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
            format!("5{:010}{}", all.len(), object(all, COMPACT))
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
            let kept = pairs(json)?.into_iter().filter(|(_, own)| kind(own) != "null");
            object(
                kept.map(|(name, own)| without_nulls(own).map(|own| (name, own))).collect::<Result<Vec<_>>>()?,
                COMPACT,
            )
        }
        _ => json.to_owned(),
    })
}

fn paired(a: &[Datum], spacing: Spacing) -> Result<String> {
    if !a.len().is_multiple_of(2) {
        return Err(Error::failed("a JSON object needs a value for each key"));
    }
    let named = a.iter().tuples().map(|(name, value)| {
        let name = unquoted(or_null(name))?.ok_or_else(|| Error::failed("a JSON object's key cannot be null"))?;
        Ok((name, or_null(value)))
    });
    Ok(object(named.collect::<Result<Vec<_>>>()?, spacing))
}

/// One object with the members of all.
fn merged(objects: &[Datum], spacing: Spacing) -> Result<String> {
    Ok(object(objects.iter().map(|own| pairs(own.text())).flatten_ok().collect::<Result<Vec<_>>>()?, spacing))
}

fn joined(a: &[Datum]) -> Result<Datum<'static>> {
    if a.iter().all(|own| kind(own.text()) == "object") {
        return as_jsonb(&merged(a, COMPACT)?);
    }
    let all = a.iter().flat_map(|own| items(own.text()).unwrap_or_else(|_| vec![own.text()]));
    as_jsonb(&format!("[{}]", all.format(",")))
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
            object(all, COMPACT)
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
    rust("_jsonb(json) json", |a| as_jsonb(a[0].text())),
    rust("_compact(json) json", |a| respelt(a[0].text(), COMPACT).map(Datum::from)),
    sql("to_json row_to_json array_to_json(asjson)", "$1"),
    sql("to_jsonb(asjson)", "_jsonb($1)"),
    sql("json(text)", "_compact($1::json)"),
    rust("->(json, text) json", |a| Ok(member(a[0].text(), a[1].text())?.map(str::to_owned).into())),
    rust("->(json, integer) json", |a| Ok(item(a[0].text(), a[1].integer())?.map(str::to_owned).into())),
    sql("->>(json, text)", "_unquoted($1 -> $2)"),
    sql("->>(json, integer)", "_unquoted($1 -> $2)"),
    rust("#>(json, text[]) json", |a| Ok(at_texts(a[0].text(), a[1].items())?.map(str::to_owned).into())),
    sql("#>>(json, text[])", "_unquoted($1 #> $2)"),
    rust("json_extract_path json_get(json, astext...) json", |a| {
        Ok(at_texts(a[0].text(), &a[1..])?.map(str::to_owned).into())
    }),
    rust("json_extract_path_text(json, astext...) text", |a| text_at(a[0].text(), &a[1..])),
    rust("jsonb_extract_path(json, astext...) json", |a| {
        at_texts(a[0].text(), &a[1..])?.map_or(Ok(Datum::Null), as_jsonb)
    }),
    rust("jsonb_extract_path_text(json, astext...) text", |a| text_at(&respelt(a[0].text(), JSONB)?, &a[1..])),
    rust("json_extract(json, text) json", |a| Ok(extract(a)?.map(|own| respelt(own, COMPACT)).transpose()?.into())),
    sql("json_extract(json, integer)", "_compact($1 -> $2)"),
    sql("json_extract_string(json, any)", "_unquoted(json_extract($1, $2))"),
    rust("? jsonb_exists(json, text) boolean", |a| match kind(a[0].text()) {
        "object" => Ok(members(a[0].text())?.contains_key(a[1].text()).into()),
        _ => Ok(contains(a[0].text(), &string(a[1].text()), true)?.into()),
    }),
    rust("@>(json, json) boolean", |a| Ok(contains(a[0].text(), a[1].text(), true)?.into())),
    rust("jsonb_set(json, text[], json) json", |a| as_jsonb(&set(a[0].text(), a[1].items(), a[2].text())?)),
    sql("json_exists(json, text)", "case when $1 is not null then json_extract($1, $2) is not null end"),
    sql("json_array_length(json, text)", "json_array_length(json_extract($1, $2))"),
    sql("<@(json, json)", "$2 @> $1"),
    rust("_join_json(json, json) json", joined),
    rust("-(json, text) json", |a| match kind(a[0].text()) {
        "array" => {
            let mut kept =
                items(a[0].text())?.into_iter().filter(|own| !parse::<String>(own).is_ok_and(|own| own == a[1].text()));
            as_jsonb(&format!("[{}]", kept.join(",")))
        }
        _ => as_jsonb(&object(pairs(a[0].text())?.into_iter().filter(|(name, _)| name != a[1].text()), COMPACT)),
    }),
    rust("json_typeof jsonb_typeof(json) text", |a| Ok(Datum::Text(kind(a[0].text()).into()))),
    rust("json_valid(text) boolean", |a| Ok(is_valid(a[0].text()).into())),
    rust("json_array_length jsonb_array_length(json) integer", |a| Ok(items(a[0].text())?.len().into())),
    rust("json_strip_nulls(json) json", |a| Ok(without_nulls(a[0].text())?.into())),
    sql("jsonb_strip_nulls(json)", "_jsonb(json_strip_nulls(_jsonb($1)))"),
    rust("json_keys(json) text[]", |a| Ok(pairs(a[0].text())?.into_iter().map(|(name, _)| name).collect())),
    rust("_json_values(json) json[]", |a| Ok(owned(pairs(a[0].text())?.into_iter().map(|(_, own)| own)))),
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
    with_nulls("json_object(asjson...) json", |a| Ok(paired(a, COMPACT)?.into())),
    with_nulls("json_build_object(asjson...) json", |a| Ok(paired(a, BUILT)?.into())),
    with_nulls("jsonb_build_object(asjson...) json", |a| as_jsonb(&paired(a, COMPACT)?)),
    with_nulls("json_array(asjson...) json", |a| Ok(array(a, ",").into())),
    with_nulls("json_build_array(asjson...) json", |a| Ok(array(a, ", ").into())),
    with_nulls("jsonb_build_array(asjson...) json", |a| as_jsonb(&array(a, ","))),
    sql("_json_array _json_group_array(json[])", "_json_array($1, ',')"),
    rust("_json_array(json[], text) json", |a| Ok(array(a[0].items(), a[1].text()).into())),
    sql("_jsonb_agg(json[])", "_jsonb(_json_array($1))"),
    rust("_json_group_object(json[]) json", |a| Ok(merged(a[0].items(), COMPACT)?.into())),
    rust("_json_object_agg(json[]) json", |a| {
        merged(a[0].items(), BUILT).map(|own| format!("{{ {} }}", &own[1..own.len() - 1]).into())
    }),
    sql("_jsonb_object_agg(json[])", "_jsonb(_json_group_object($1))"),
];
