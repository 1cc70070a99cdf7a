//! Where a destination delivers its input, and how.

use serde::{Deserialize, Serialize};

use crate::file_source::FileFormat;
use crate::setting::Setting;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    File(FileDestination),
    Postgres(PostgresDestination),
}

impl Destination {
    /// The path or the table. A server's URL may hold a secret, and is left out.
    pub fn place(&self) -> String {
        match self {
            Self::File(file) => file.path.clone(),
            Self::Postgres(PostgresDestination { schema: Some(schema), table, .. }) => format!("{schema}.{table}"),
            Self::Postgres(to) => to.table.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileDestination {
    pub path: String,
    pub format: FileFormat,
    pub escape_formulas: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostgresDestination {
    pub url: Setting,
    pub schema: Option<String>,
    pub table: String,
    pub write: WriteMode,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteMode {
    Replace,
    Append,
    /// By these columns.
    Merge(Vec<String>),
}
