//! Reading and writing YAML.

use std::sync::LazyLock;

use puppi_core::{Error, Result};
use regex::Regex;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};

use crate::working_tree::locate_position;

/// In YAML 1.2, Norway's `NO` is text. So is the postcode 01234 here, of which a number would lose a digit.
fn options() -> Options {
    let budget =
        serde_saphyr::budget! { max_nodes: 10_000_000, max_events: 20_000_000, enforce_alias_anchor_ratio: false };
    serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, with_snippet: false, budget: budget }
}

fn refusal(cause: &serde_saphyr::Error) -> Error {
    let cause = cause.to_string().replace(", set DuplicateKeyPolicy in Options if acceptable", "");
    Error::project(format!("it is not valid YAML: {cause}"))
}

pub fn parse(text: &str) -> Result<Value> {
    serde_saphyr::from_str_with_options(text, options()).map_err(|cause| refusal(&cause))
}

pub fn parse_file(file: &str, text: &str) -> Result<Value> {
    parse_at(text, file, text)
}

/// For YAML that has the lines and columns which it has in the `whole` of a file.
pub fn parse_at(text: &str, file: &str, whole: &str) -> Result<Value> {
    parse_with(options(), text, file, whole)
}

fn parse_with(options: Options, text: &str, file: &str, whole: &str) -> Result<Value> {
    serde_saphyr::from_str_with_options(text, options).map_err(|cause| {
        let place =
            cause.location().map(|own| locate_position(file, whole, own.line() as usize, own.column() as usize));
        refusal(&cause).within(file).at(place)
    })
}

/// As dbt reads it: the last of two equal keys counts, and `yes`, `no`, `on` and `off` are booleans, though `y` and `n` are not.
pub fn parse_as_dbt(file: &str, text: &str) -> Result<Value> {
    static WORD: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?im-u)[-:,\[]\s*(yes|no|on|off)\s*($|[,\]}#])").ok());
    let read = |is_strict| {
        let mut own = options();
        (own.duplicate_keys, own.strict_booleans) = (DuplicateKeyPolicy::LastWins, is_strict);
        parse_with(own, text, file, text)
    };
    let mut value = read(true)?;
    if WORD.as_ref().is_some_and(|word| word.is_match(text)) {
        take_booleans(&mut value, &read(false)?);
    }
    Ok(value)
}

fn take_booleans(value: &mut Value, lenient: &Value) {
    match value {
        Value::String(word) if word.len() > 1 && lenient.is_boolean() => *value = lenient.clone(),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, own)| take_booleans(own, &lenient[at])),
        Value::Object(members) => members.iter_mut().for_each(|(name, own)| take_booleans(own, &lenient[name])),
        _ => {}
    }
}

pub fn spell(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap_or_else(|_| value.to_string())
}
