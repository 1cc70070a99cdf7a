//! Taking JSON text apart, and spelling it as each database does.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::{Error, Result};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::functions::numbers::{invalid, parse_decimal};

pub fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|_| invalid(json, "JSON value"))
}

pub fn is_valid(json: &str) -> bool {
    parse::<&RawValue>(json).is_ok()
}

pub fn kind(json: &str) -> &'static str {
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

pub fn items(json: &str) -> Result<Vec<&str>> {
    Ok(parse::<Vec<&RawValue>>(expect(json, "array")?)?.into_iter().map(RawValue::get).collect())
}

/// An object's keys and values as it has them, also where a key repeats.
pub fn pairs(json: &str) -> Result<Vec<(String, &str)>> {
    struct Pairs;
    impl<'a> Visitor<'a> for Pairs {
        type Value = Vec<(String, &'a str)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut all: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| all.next_entry::<_, &RawValue>().transpose())
                .map_ok(|(name, own)| (name, own.get()))
                .collect()
        }
    }
    serde_json::Deserializer::from_str(expect(json, "object")?)
        .deserialize_map(Pairs)
        .map_err(|_| invalid(json, "JSON value"))
}

pub fn members(json: &str) -> Result<IndexMap<String, &str>> {
    pairs(json).map(IndexMap::from_iter)
}

pub fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// What stands between two items, and between a key and its value. The databases' functions differ in it.
#[derive(Clone, Copy, PartialEq)]
pub struct Spacing(&'static str, &'static str);

pub const COMPACT: Spacing = Spacing(",", ":");
pub const JSONB: Spacing = Spacing(", ", ": ");
pub const BUILT: Spacing = Spacing(", ", " : ");

pub fn object<K: AsRef<str>, V: AsRef<str>>(members: impl IntoIterator<Item = (K, V)>, spacing: Spacing) -> String {
    let member = |(name, value): (K, V)| format!("{}{}{}", string(name.as_ref()), spacing.1, value.as_ref());
    format!("{{{}}}", members.into_iter().map(member).join(spacing.0))
}

/// As a `jsonb` prints: with one spelling for each value, and an object's shorter keys first. Otherwise as DuckDB does.
#[recursive::recursive]
pub fn respelt(json: &str, spacing: Spacing) -> Result<String> {
    Ok(match kind(json) {
        "array" => {
            let all: Vec<_> = items(json)?.into_iter().map(|own| respelt(own, spacing)).try_collect()?;
            format!("[{}]", all.join(spacing.0))
        }
        "object" => {
            let all = match spacing {
                JSONB => {
                    members(json)?.into_iter().sorted_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b))).collect()
                }
                _ => pairs(json)?,
            };
            object(
                all.into_iter().map(|(name, own)| Ok((name, respelt(own, spacing)?))).collect::<Result<Vec<_>>>()?,
                spacing,
            )
        }
        "string" => string(&parse::<String>(json)?),
        "number" if spacing == JSONB => parse_decimal(parse::<&RawValue>(json)?.get())?.to_plain_string(),
        "number" if json.contains(['.', 'e', 'E']) => {
            let short = serde_json::Value::from(parse::<f64>(json).ok()).to_string();
            if parse_decimal(&short).ok() == Some(parse_decimal(json)?) { short } else { json.trim().into() }
        }
        _ => parse::<&RawValue>(json)?.get().into(),
    })
}
