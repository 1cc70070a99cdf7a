//! Where a destination delivers its input, and how.

use serde::Serialize;

use super::file_source::FileFormat;
use super::setting::Setting;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    File(FileDestination),
    Postgres(PostgresDestination),
}

impl Destination {
    pub fn url(&self) -> Option<&Setting> {
        match self {
            Self::File(_) => None,
            Self::Postgres(to) => Some(&to.url),
        }
    }

    /// Whether the two spell one place alike, however they write to it.
    pub fn is_same_place(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => one.path == other.path,
            (Self::Postgres(one), Self::Postgres(other)) => {
                (&one.url, &one.schema, &one.table) == (&other.url, &other.schema, &other.table)
            }
            _ => false,
        }
    }

    /// The path or the table. A server's URL may hold a secret, and is left out.
    pub fn place(&self) -> String {
        match self {
            Self::File(file) => file.path.clone(),
            Self::Postgres(PostgresDestination { schema: Some(schema), table, .. }) => format!("{schema}.{table}"),
            Self::Postgres(to) => to.table.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FileDestination {
    pub path: String,
    pub format: FileFormat,
    pub escape_formulas: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PostgresDestination {
    pub url: Setting,
    pub schema: Option<String>,
    pub table: String,
    pub write: WriteMode,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteMode {
    Replace,
    Append,
    /// By these columns.
    Merge(Vec<String>),
}
