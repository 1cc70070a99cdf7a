//! What an asset declares about its columns.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::check::Severity;
use crate::Error;
use crate::{ByName, Named};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    String,
    Integer,
    Float,
    Boolean,
    Timestamp,
    Date,
    Decimal,
    Binary,
    Json,
    Time,
    Interval,
}

impl ColumnType {
    pub const ALL: [Self; 11] = [
        Self::String,
        Self::Integer,
        Self::Float,
        Self::Boolean,
        Self::Timestamp,
        Self::Date,
        Self::Decimal,
        Self::Binary,
        Self::Json,
        Self::Time,
        Self::Interval,
    ];

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Float | Self::Decimal)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Float => "float",
            Self::Boolean => "boolean",
            Self::Timestamp => "timestamp",
            Self::Date => "date",
            Self::Decimal => "decimal",
            Self::Binary => "binary",
            Self::Json => "json",
            Self::Time => "time",
            Self::Interval => "interval",
        }
    }

    /// Whether a value observed as `observed` satisfies this declared type.
    pub fn accepts(self, observed: Self) -> bool {
        self == observed || matches!((self, observed), (Self::Json, _) | (Self::Float | Self::Decimal, Self::Integer))
    }

    /// What other tools call a type.
    fn from_foreign_name(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().split('(').next()? {
            "text" | "varchar" | "char" | "uuid" | "utf8" => Self::String,
            "bigint" | "smallint" | "long" | "int32" | "int64" => Self::Integer,
            "number" | "double" | "real" => Self::Float,
            "datetime" | "timestamptz" => Self::Timestamp,
            "numeric" | "money" | "decimal" => Self::Decimal,
            "bytes" | "blob" | "bytea" => Self::Binary,
            "object" | "array" | "list" | "struct" | "any" => Self::Json,
            "duration" => Self::Interval,
            _ => return None,
        })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|known| known.name() == name).ok_or_else(|| {
            Error::project(format!("unknown type \"{name}\""))
                .hint(format!("the types are {}; add |null to allow nulls", Self::ALL.iter().join(", ")))
                .suggest(Self::from_foreign_name(name).map_or(name, |known| known.name()), Self::ALL.map(Self::name))
        })
    }
}

/// A declared column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, TS)]
#[ts(rename = "DeclaredColumn")]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nullable: bool,
    /// May be absent altogether. An optional column is also nullable.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Its other names. Stored rows and files that have one of them read as this column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renamed_from: Vec<String>,
}

impl Column {
    pub fn new(name: &str, kind: ColumnType) -> Self {
        Self { name: name.to_owned(), kind, nullable: false, optional: false, renamed_from: Vec::new() }
    }

    /// Its own name first.
    pub fn names(&self) -> impl Iterator<Item = &String> + Clone {
        [&self.name].into_iter().chain(&self.renamed_from)
    }

    /// Reads a type as users write it: `integer`, `string|null`.
    pub fn parse(name: &str, spelling: &str) -> Result<Self, Error> {
        let (nulls, kinds): (Vec<_>, Vec<_>) = spelling.split('|').map(str::trim).partition(|part| *part == "null");
        match kinds[..] {
            [kind] => Ok(Self { nullable: !nulls.is_empty(), ..Self::new(name, kind.parse()?) }),
            _ => Err(Error::project(format!("unknown type \"{spelling}\""))
                .hint("a column has one type, such as \"string\" or \"string|null\"; \"json\" accepts any value")),
        }
    }

    /// The inverse of [`Column::parse`].
    pub fn spelling(&self) -> String {
        format!("{}{}", self.kind, if self.nullable { "|null" } else { "" })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub columns: ByName<Column>,
}

/// A schema, and what it means when a write breaks it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contract {
    pub schema: Schema,
    pub severity: Severity,
}

impl Named for Column {
    fn all_names(&self) -> impl Iterator<Item = &String> {
        self.names()
    }
}

impl Schema {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.column_named(name).filter(|column| column.name == name)
    }

    /// The column that has this name, or had it.
    pub fn column_named(&self, name: &str) -> Option<&Column> {
        self.columns.named(name)
    }

    pub fn kind_of(&self, name: &str) -> Option<ColumnType> {
        self.column_named(name).map(|column| column.kind)
    }

    /// The `schema` option that declares these columns.
    pub fn to_options(&self) -> serde_json::Value {
        use serde_json::json;
        if self.columns.iter().all(|own| !own.optional && own.renamed_from.is_empty() && !own.name.starts_with('$')) {
            return self.columns.iter().map(|own| (own.name.clone(), own.spelling())).collect();
        }
        let column = |own: &Column| {
            let renamed = (!own.renamed_from.is_empty()).then(|| ("renamedFrom", json!(own.renamed_from)));
            let more = own.optional.then(|| ("optional", json!(true))).into_iter().chain(renamed);
            [("name", json!(own.name)), ("type", json!(own.spelling()))].into_iter().chain(more).collect()
        };
        json!({ "columns": self.columns.iter().map(column).collect::<Vec<serde_json::Value>>() })
    }

    /// The same, ready to paste into TypeScript.
    pub fn to_typescript(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        // JavaScript would reorder keys that are numbers, and take `__proto__` for the prototype.
        let fits_a_key =
            |name: &str| name != "__proto__" && !name.starts_with(['$', '~']) && name.parse::<u32>().is_err();
        if self
            .columns
            .iter()
            .all(|column| fits_a_key(&column.name) && !column.optional && column.renamed_from.is_empty())
        {
            let key = |name: &str| if crate::sql_text::is_plain_name(name) { name.to_owned() } else { quoted(name) };
            let lines =
                self.columns.iter().map(|column| format!("  {}: \"{}\",\n", key(&column.name), column.spelling()));
            return format!("schema: {{\n{}}},", lines.format(""));
        }
        let lines = self.columns.iter().map(|column| {
            let optional = if column.optional { ", optional: true" } else { "" };
            let renamed = match column.renamed_from.iter().map(|name| quoted(name)).join(", ") {
                none if none.is_empty() => none,
                names => format!(", renamedFrom: [{names}]"),
            };
            format!("    {{ name: {}, type: \"{}\"{optional}{renamed} }},\n", quoted(&column.name), column.spelling())
        });
        format!("schema: {{\n  columns: [\n{}  ],\n}},", lines.format(""))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_unknown_type_suggests_ours() {
        for (given, suggested) in
            [("intger", "integer"), ("number", "float"), ("VARCHAR(20)", "string"), ("bool", "boolean")]
        {
            assert_eq!(
                Column::parse("c", given).unwrap_err().hint.text(),
                Some(format!("did you mean \"{suggested}\"?"))
            );
        }
    }

    #[test]
    fn null_may_stand_on_either_side() {
        assert_eq!(Column::parse("c", "null | date").unwrap().spelling(), "date|null");
        assert!(Column::parse("c", "null").is_err() && Column::parse("c", "date|string").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_parses_to_a_type_that_round_trips_or_to_an_error(text in "(string|date|null|\\|| |\\(|\\PC){0,6}") {
            match Column::parse("c", &text) {
                Ok(column) => prop_assert_eq!(Column::parse("c", &column.spelling()).unwrap(), column),
                Err(error) => prop_assert!(error.message.starts_with("unknown type")),
            }
        }
    }
}
