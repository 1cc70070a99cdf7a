//! The options of a source that reads files.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sheet {
    /// Counted from 1.
    Number(usize),
    Name(String),
}

/// Whatever is `None` is detected.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FileSource {
    /// A path or a glob, from the project's folder.
    pub path: String,
    pub format: Option<FileFormat>,
    pub delimiter: Option<u8>,
    pub encoding: Option<String>,
    /// Lines, or a sheet's rows, to pass over before the header.
    pub skip: Option<u64>,
    pub header: Option<Header>,
    pub sheet: Option<Sheet>,
    pub date_format: Option<String>,
    pub decimal_mark: Option<u8>,
    /// Cells that mean null.
    pub nulls: Vec<String>,
    /// The name of an added column that holds each row's file.
    pub file_column: Option<String>,
}
