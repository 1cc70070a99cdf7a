//! Reading and writing YAML.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use puppi_core::{Error, Result};
use regex::Regex;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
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

/// Each value that has no quotes and no tag, with its place. Keys are left out.
fn plain_values(text: &str) -> impl Iterator<Item = (Cow<'_, str>, Range<usize>)> {
    Parser::new_from_str(text).map_while(Result::ok).filter_map(|(event, span)| {
        let Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } = event else { return None };
        let at = span.byte_range().filter(|at| !text[at.end..].trim_start_matches(' ').starts_with(':'))?;
        Some((value, at))
    })
}

/// Refuses a number that has lost digits on its way from the `text` into these `rows`.
pub fn check_digits(text: &str, rows: &Value) -> Result<()> {
    fn has(value: &Value, float: f64) -> bool {
        match value {
            Value::Array(items) => items.iter().any(|own| has(own, float)),
            Value::Object(fields) => fields.values().any(|own| has(own, float)),
            _ => value.is_f64() && value.as_f64() == Some(float),
        }
    }
    let digits = |own: &str| own.replace(['-', '+', '.'], "").trim_matches('0').to_owned();
    let is_rounded = |own: &str| {
        own.bytes().all(|byte| b"0123456789.-".contains(&byte))
            && own.parse::<f64>().is_ok_and(|float| digits(&float.to_string()) != digits(own) && has(rows, float))
    };
    match plain_values(text).find(|(value, _)| is_rounded(value)) {
        Some((value, _)) => Err(Error::project(format!("{value} would lose digits, so put quotes round it"))),
        None => Ok(()),
    }
}

/// As dbt reads it: the last of two equal keys counts, and a value with no quotes has its meaning of YAML 1.1.
pub fn parse_as_dbt(file: &str, text: &str) -> Result<Value> {
    let read = |own: &str| {
        let mut options = options();
        options.duplicate_keys = DuplicateKeyPolicy::LastWins;
        parse_with(options, own, file, text)
    };
    let (mut respelt, mut copied) = (String::new(), 0);
    for (value, at) in plain_values(text) {
        if let Some(meaning) = in_yaml_1_1(&value).filter(|own| *own != value) {
            respelt.extend([&text[copied..at.start], &meaning]);
            copied = at.end;
        }
    }
    read(&(respelt + &text[copied..]))
}

/// What PyYAML makes of a value that may be a boolean or a number, spelt in YAML 1.2.
fn in_yaml_1_1(plain: &str) -> Option<String> {
    static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let whole = "0b(?<binary>[01_]+)|0(?<octal>[0-7_]+)|0x(?<hex>[0-9a-fA-F_]+)|(?<whole>0|[1-9][0-9_]*)";
        let clock = r"(?<clock>[1-9][0-9_]*(:[0-5]?[0-9])+|[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*)";
        let float = r"([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?";
        Regex::new(&format!("^([-+]?({whole}|{clock})|{float})$")).ok()
    });
    match plain {
        "yes" | "Yes" | "YES" | "on" | "On" | "ON" => return Some("true".into()),
        "no" | "No" | "NO" | "off" | "Off" | "OFF" => return Some("false".into()),
        _ if !plain.trim_start_matches(['-', '+', '.']).starts_with(|own: char| own.is_ascii_digit()) => return None,
        _ => {}
    }
    let Some(found) = NUMBER.as_ref()?.captures(plain) else {
        return (!plain.contains([' ', '-', '\n']) || plain.parse::<f64>().is_ok())
            .then(|| Value::from(plain).to_string());
    };
    let (digits, sign) =
        (|name| Some(found.name(name)?.as_str().replace('_', "")), if plain.starts_with('-') { "-" } else { "" });
    for (name, radix) in [("binary", 2), ("octal", 8), ("hex", 16), ("whole", 10)] {
        if let Some(digits) = digits(name) {
            return Some(format!("{sign}{}", u128::from_str_radix(&format!("0{digits}"), radix).ok()?));
        }
    }
    let Some(clock) = digits("clock") else {
        return Some(format!("{:?}", plain.replace('_', "").parse::<f64>().ok()?));
    };
    let value = clock.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?;
    Some(if clock.contains('.') { format!("{sign}{value:?}") } else { format!("{sign}{value}") })
}

pub fn spell(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap_or_else(|_| value.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_number_in_a_row_keeps_its_digits_or_is_refused() {
        let check = |text: &str| super::check_digits(text, &super::parse_as_dbt("a.yml", text)?["rows"]);
        check("rows: [1.50, 9007199254740993, 18446744073709551615, 0.30000000000000004, '1.00000000000000001']")
            .unwrap();
        check("rows: [2.5]\nmeta: 1.00000000000000001").unwrap();
        let whole = ["-100000000000000000001", "100000000000000000001"].map(|long| (long, "out of range"));
        for (long, cause) in whole.into_iter().chain([("1.00000000000000001", "would lose digits")]) {
            let error = check(&format!("rows: [{{ a: {long} }}]")).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn dbt_has_the_values_of_yaml_1_1() {
        let text = "on: [yes, Off, y, 'no', 010, 019, -0x1F, 0b11, 0o17, 1_000, 12:30, 1:02.5, 1e3, -1e-3, 1.5e+3, -.5, .5, 1.]\n\
                    é: &at 0:30\nday: 2025-01-02\nagain: *at\nwords: 3 of them\nsplit: no\n  way\n";
        let list = json!([
            true, false, "y", "no", 8, "019", -31, 3, "0o17", 1000, 750, 62.5, "1e3", "-1e-3", 1500.0, "-.5", 0.5, 1.0
        ]);
        let all = json!({ "on": list, "é": "0:30", "day": "2025-01-02", "again": "0:30", "words": "3 of them", "split": "no way" });
        assert_eq!(super::parse_as_dbt("a.yml", text).unwrap(), all);
    }
}
