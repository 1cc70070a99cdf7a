//! The `file` option of a source, and of a destination.

use std::collections::BTreeMap;

use puppi_core::declare::incremental::{OnChange, OnHold};
use puppi_core::declare::options::values::{Length, read_as};
use puppi_core::declare::options::{self, OptionError, Parsed};
use puppi_core::declare::setting;
use puppi_core::{Error, option_value};
use puppi_table::ExportFormat;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    Csv,
    Tsv,
    Jsonl,
    Json,
    Parquet,
    Xlsx,
}

impl FileFormat {
    /// By a file's extension, past those of compression.
    pub fn of_name(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        Some(match name.rsplit('.').find(|extension| !["gz", "zst", "zip"].contains(extension))? {
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "jsonl" | "ndjson" => Self::Jsonl,
            "json" => Self::Json,
            "parquet" => Self::Parquet,
            "xlsx" | "xlsm" => Self::Xlsx,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Header {
    /// Whether the first row names the columns.
    Present(bool),
    /// The columns' names, for a file that has no header.
    Names(Vec<String>),
}

option_value!(Header, "true, false or a list of names", |value| {
    value.as_bool().map(Self::Present).or_else(|| Vec::deserialize(value).ok().map(Self::Names))
});

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sheet {
    /// Counted from 1.
    Number(usize),
    Name(String),
}

option_value!(Sheet, "a sheet's name, or its number from 1", |value| {
    let number = value.as_u64().filter(|number| *number >= 1).map(|number| Self::Number(number as usize));
    number.or(value.as_str().map(|name| Self::Name(name.into())))
});

/// The character around a quoted cell, if cells can be quoted.
#[derive(Debug, Clone, Copy)]
pub struct Quote(pub Option<u8>);

impl Default for Quote {
    fn default() -> Self {
        Self(Some(b'"'))
    }
}

option_value!(Quote, r#"false, or one character such as "'""#, |value| match value.as_bool() {
    Some(is_quoted) => Some(if is_quoted { Self::default() } else { Self(None) }),
    None => punctuation(value).map(|quote| Self(Some(quote))),
});

fn punctuation(value: &Value) -> Option<u8> {
    if let [byte] = value.as_str()?.as_bytes() { Some(*byte).filter(u8::is_ascii_punctuation) } else { None }
}

/// Whatever is `None` is detected.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileSource {
    /// A path or a glob, from the project's folder.
    pub path: String,
    pub format: Option<FileFormat>,
    #[serde(default, deserialize_with = "delimiter")]
    pub delimiter: Option<u8>,
    #[serde(default)]
    pub quote: Quote,
    #[serde(default, deserialize_with = "escape")]
    pub escape: Option<u8>,
    /// Whether the spaces around an unquoted cell are removed.
    pub trim: Option<bool>,
    pub encoding: Option<String>,
    /// Lines, or a sheet's rows, to pass over before the header.
    pub skip: Option<u64>,
    pub header: Option<Header>,
    pub sheet: Option<Sheet>,
    #[serde(default)]
    pub date_format: ByColumn,
    #[serde(default, deserialize_with = "decimal_mark")]
    pub decimal_mark: Option<u8>,
    /// Cells that mean null.
    #[serde(default)]
    pub nulls: ByColumn,
    /// The name of an added column that holds each row's file.
    pub file_column: Option<String>,
    pub on_change: Option<OnChange>,
    pub on_hold: Option<OnHold>,
    /// A file that changed more recently than this is passed over.
    pub settle: Option<Length>,
}

/// Text, or a list of it, for every column; or an object that gives each column its own, and the others that of `*`.
#[derive(Debug, Clone, Default)]
pub struct ByColumn {
    pub general: Vec<String>,
    pub own: BTreeMap<String, Vec<String>>,
}

option_value!(ByColumn, "text, a list of it, or an object with one of those for each column", |value| {
    let list = |value: &Value| value.as_str().map(|one| vec![one.to_owned()]).or_else(|| Vec::deserialize(value).ok());
    let Some(columns) = value.as_object() else { return list(value).map(Self::from) };
    let own = columns.iter().map(|(name, value)| Some((name.clone(), list(value)?)).filter(|_| name != "$env"));
    let mut own: BTreeMap<_, _> = own.collect::<Option<_>>()?;
    Some(Self { general: own.remove("*").unwrap_or_default(), own })
});

impl From<Vec<String>> for ByColumn {
    fn from(general: Vec<String>) -> Self {
        Self { general, own: BTreeMap::new() }
    }
}

impl ByColumn {
    /// For the column with these names.
    pub fn of(&self, names: &[&String]) -> &[String] {
        names.iter().find_map(|name| self.own.get(*name)).unwrap_or(&self.general)
    }
}

impl FileSource {
    pub fn parse(value: &Value) -> Parsed<Self> {
        options::parse("file", &long_form(value))
    }
}

/// A path alone stands for `{ path }`.
fn long_form(value: &Value) -> Value {
    if value.is_string() { serde_json::json!({ "path": value }) } else { value.clone() }
}

fn delimiter<'de, D: Deserializer<'de>>(given: D) -> Result<Option<u8>, D::Error> {
    read_as(given, r#"one ASCII character, such as ";" or "\t""#, |value| match value.as_str()?.as_bytes() {
        [byte] if !b"\"\r\n".contains(byte) => Some(Some(*byte)),
        _ => None,
    })
}

fn escape<'de, D: Deserializer<'de>>(given: D) -> Result<Option<u8>, D::Error> {
    read_as(given, r#"one character, such as "\\""#, |value| punctuation(value).map(Some))
}

fn decimal_mark<'de, D: Deserializer<'de>>(given: D) -> Result<Option<u8>, D::Error> {
    read_as(given, r#""." or ",""#, |value| match value.as_str()?.as_bytes() {
        [mark @ (b'.' | b',')] => Some(Some(*mark)),
        _ => None,
    })
}

pub struct FileDestination {
    pub path: String,
    pub format: ExportFormat,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DestinationOptions {
    path: String,
    format: Option<WrittenFormat>,
    escape_formulas: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum WrittenFormat {
    Csv,
    Jsonl,
    Json,
    Parquet,
}

impl FileDestination {
    pub fn parse(value: &Value) -> Parsed<Self> {
        let DestinationOptions { path, format, escape_formulas } = options::parse("file", &long_form(value))?;
        let refuse = |error| OptionError::at("file", error).on(value);
        setting::check_path(&path).map_err(refuse)?;
        let named = path.rsplit_once('.').and_then(|(_, extension)| FileFormat::of_name(extension));
        let format = match (format, named) {
            (Some(WrittenFormat::Csv), _) | (None, Some(FileFormat::Csv)) => {
                ExportFormat::Csv { guard_formulas: escape_formulas.unwrap_or(true) }
            }
            (Some(WrittenFormat::Jsonl), _) | (None, Some(FileFormat::Jsonl)) => ExportFormat::JsonLines,
            (Some(WrittenFormat::Json), _) | (None, Some(FileFormat::Json)) => ExportFormat::Json,
            (Some(WrittenFormat::Parquet), _) | (None, Some(FileFormat::Parquet)) => ExportFormat::Parquet,
            _ => {
                let error = Error::project("the name does not tell a format that can be written");
                return Err(refuse(error.hint("end it in .csv, .jsonl, .json or .parquet, or write { path, format }")));
            }
        };
        Ok(Self { path, format })
    }
}
