//! The types that dbt gives a seed's columns, and DuckDB those of an external file.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveDateTime};
use itertools::Itertools;
use puppi_connect::files::escape_pattern;
use puppi_core::declare::asset::Cast;
use puppi_core::declare::dialect::Dialect;
use puppi_core::sql_text::identifier;
use puppi_core::{Error, Result};
use puppi_runtime::jinja::Node;
use regex::Regex;
use serde_json::{Value, json};

use super::contract::contract_type;

type Fits = fn(&str) -> bool;

/// In the order that they are tried. dbt takes the first that every value fits.
const TYPES: [(&str, Fits); 7] = [
    ("bigint", |own| number(own).is_some_and(|own| own.fract() == 0.0)),
    ("double precision", |own| number(own).is_some()),
    ("date", |own| own.len() >= 8 && NaiveDate::parse_from_str(own, "%Y-%m-%d").is_ok()),
    ("timestamp", |own| NaiveDateTime::parse_from_str(own, "%Y-%m-%d %H:%M:%S").is_ok()),
    ("timestamp", is_iso_time),
    ("boolean", |own| own.eq_ignore_ascii_case("true") || own.eq_ignore_ascii_case("false")),
    ("text", |_| true),
];
/// What a number may have in it, besides its digits.
const ORNAMENTS: &str = "%$€£¥,";

const SAMPLED_ROWS: usize = 20_480;

fn number(text: &str) -> Option<f64> {
    text.replace(|own| ORNAMENTS.contains(own), "").parse().ok()
}

fn is_iso_time(text: &str) -> bool {
    static ISO: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^\d{4}-\d\d-\d\dT\d\d(:\d\d(:\d\d([.,]\d+)?)?)?(Z|[-+]\d\d(:?\d\d)?)?$").ok());
    ISO.as_ref().is_some_and(|own| own.is_match(text))
}

/// The `file` option that reads a seed.
pub fn file(node: &Node, content: &str, dialect: Dialect) -> Value {
    // DuckDB finds that a file with no double quotes has its text in single ones.
    let mut quoted = content
        .split(['\n', '\r'])
        .flat_map(|own| own.split(delimiter(node)))
        .filter(|own| own.starts_with('\''))
        .peekable();
    let has_single_quotes = dialect == Dialect::DuckDb
        && !content.contains('"')
        && quoted.peek().is_some()
        && quoted.all(|own| own.len() > 1 && own.ends_with('\''));
    json!({
        "path": escape_pattern(&node.file), "format": "csv", "delimiter": delimiter(node), "header": true, "skip": 0,
        "quote": if has_single_quotes { "'" } else { "\"" }, "trim": false,
    })
}

/// For a CSV file that DuckDB would read, the columns that it types otherwise than puppi, going by the first rows.
pub fn casts_of_external(root: &Path, file: &Value, is_all_text: bool) -> Vec<Cast> {
    let (path, delimiter) =
        (file["path"].as_str().unwrap_or_default(), file["delimiter"].as_str().and_then(|own| own.bytes().next()));
    let is_csv = file["format"] == "csv" || path.ends_with(".csv");
    let first = matching_files(root, path).into_iter().next().filter(|_| is_csv && file["skip"].is_null());
    let Some(mut reader) =
        first.and_then(|own| csv::ReaderBuilder::new().delimiter(delimiter.unwrap_or(b',')).from_path(own).ok())
    else {
        return Vec::new();
    };
    let (names, rows) =
        (reader.headers().cloned().unwrap_or_default(), reader.records().take(SAMPLED_ROWS).flatten().collect_vec());
    let cast = |(at, name): (usize, &str)| {
        let cells = || rows.iter().map(|row| &row[at]).filter(|own| !own.is_empty());
        let has_no_zone = |own: &str| {
            ["%F %T%.f", "%FT%T%.f"].iter().any(|format| NaiveDateTime::parse_from_str(own, format).is_ok())
        };
        let is_boolean = |own: &str| ["yes", "no", "t", "f"].iter().any(|word| own.eq_ignore_ascii_case(word));
        let kind =
            [("text", is_all_text), ("timestamp", cells().all(has_no_zone)), ("boolean", cells().all(is_boolean))]
                .into_iter()
                .find(|own| own.1)?
                .0;
        (is_all_text || cells().next().is_some()).then(|| Cast {
            column: name.trim().into(),
            sql: format!("cast(nullif({}, '') as {kind})", identifier(name.trim())),
        })
    };
    names.iter().enumerate().filter_map(cast).collect()
}

fn matching_files(root: &Path, pattern: &str) -> Vec<PathBuf> {
    glob::glob(&Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(pattern).to_string_lossy())
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}

fn delimiter(node: &Node) -> &str {
    node.setting("delimiter").as_str().unwrap_or(",")
}

pub fn casts(node: &Node, content: &str, dialect: Dialect) -> Result<Vec<Cast>> {
    let unreadable = |cause| Error::project(format!("{}: {cause}", node.file));
    let delimiter = delimiter(node).bytes().next().unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(content.as_bytes());
    let names = reader.headers().map_err(unreadable)?.clone();
    // For each column, the types that it may still have, and whether each value is plain digits.
    let mut columns = vec![(TYPES.to_vec(), true); names.len()];
    for row in reader.records() {
        for ((types, is_plain), cell) in columns.iter_mut().zip(&row.map_err(unreadable)?) {
            if !cell.is_empty() && !cell.eq_ignore_ascii_case("null") {
                types.retain(|(_, fits)| fits(cell));
                *is_plain &= cell.bytes().all(|own| own.is_ascii_digit() || own == b'-');
            }
        }
    }
    let cast = |(name, (types, is_plain)): (&str, (Vec<(&str, _)>, bool))| {
        let (column, declared) = (identifier(name), node.setting("column_types")[name].as_str());
        let kind = declared.unwrap_or(types[0].0);
        let is_text = contract_type(kind) == Some("string");
        // DuckDB copies the file, in which only an empty cell is null.
        let value = match is_text && dialect == Dialect::DuckDb {
            true => format!("nullif({column}, '')"),
            false => format!("case when lower(trim({column})) not in ('', 'null') then {column} end"),
        };
        let digits = format!("regexp_replace({value}, '[{ORNAMENTS}]', '', 'g')");
        let value = match kind {
            "bigint" if declared.is_none() && !is_plain => format!("cast({digits} as decimal(38, 1))"),
            "double precision" if declared.is_none() => digits,
            _ => value,
        };
        Cast { column: name.into(), sql: format!("cast({value} as {kind})") }
    };
    Ok(names.iter().zip(columns).filter(|(name, _)| !name.is_empty()).map(cast).collect_vec())
}
