//! How a column's values are laid out, and what a stored column reads as.

use serde::Serialize;

use crate::observed::{Observed, ObservedColumn};
use crate::schema::{ColumnType, Schema};

/// The physical form of a column. Each holds its values exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Null,
    Boolean,
    Integer,
    Float,
    Text,
    Json,
    Binary,
    Date,
    Time,
    TimestampMicros,
    TimestampNanos,
    /// Up to 38 digits, with this scale.
    Decimal(u8),
    /// Up to 76 digits, with this scale.
    WideDecimal(u8),
    /// Nanoseconds.
    Duration,
    /// Months, days and nanoseconds.
    Interval,
    /// Each value as text beside its type, for values that no one encoding above holds.
    Tagged,
}

impl Encoding {
    /// The encoding of a column of this type that has no values to ask for more.
    pub fn plain(kind: ColumnType) -> Self {
        match kind {
            ColumnType::String => Self::Text,
            ColumnType::Integer => Self::Integer,
            ColumnType::Float => Self::Float,
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Timestamp => Self::TimestampMicros,
            ColumnType::Date => Self::Date,
            ColumnType::Decimal => Self::Decimal(0),
            ColumnType::Binary => Self::Binary,
            ColumnType::Json => Self::Json,
            ColumnType::Time => Self::Time,
            ColumnType::Interval => Self::Interval,
        }
    }

    /// The one type that this encoding holds, if there is one.
    pub fn kind(self) -> Option<ColumnType> {
        Some(match self {
            Self::Null | Self::Tagged => return None,
            Self::Boolean => ColumnType::Boolean,
            Self::Integer => ColumnType::Integer,
            Self::Float => ColumnType::Float,
            Self::Text => ColumnType::String,
            Self::Json => ColumnType::Json,
            Self::Binary => ColumnType::Binary,
            Self::Date => ColumnType::Date,
            Self::Time => ColumnType::Time,
            Self::TimestampMicros | Self::TimestampNanos => ColumnType::Timestamp,
            Self::Decimal(_) | Self::WideDecimal(_) => ColumnType::Decimal,
            Self::Duration | Self::Interval => ColumnType::Interval,
        })
    }
}

/// A column as readers get it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ReadColumn {
    pub name: String,
    pub encoding: Encoding,
}

/// The columns that readers get: the stored ones, as their declared type where they satisfy it,
/// then the declared ones that may be absent and are.
pub fn read_columns(observed: &Observed, schema: Option<&Schema>) -> Vec<ReadColumn> {
    let stored = observed.columns.iter().map(|column| ReadColumn {
        name: column.name.clone(),
        encoding: read_encoding(column, schema.and_then(|schema| schema.kind_of(&column.name))),
    });
    let absent = schema
        .into_iter()
        .flat_map(|schema| &schema.columns)
        .filter(|column| (column.optional || observed.is_blank()) && observed.column(&column.name).is_none())
        .map(|column| ReadColumn { name: column.name.clone(), encoding: Encoding::plain(column.kind) });
    stored.chain(absent).collect()
}

fn read_encoding(column: &ObservedColumn, declared: Option<ColumnType>) -> Encoding {
    match (declared.filter(|declared| column.satisfies(*declared)), column.encoding) {
        // Too many digits for any decimal encoding; as text they stay exact.
        (Some(ColumnType::Decimal), Encoding::Tagged) => Encoding::Text,
        (Some(declared), stored) if stored.kind() != Some(declared) => Encoding::plain(declared),
        (_, Encoding::Tagged) => Encoding::Json,
        (_, stored) => stored,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{observed, schema};

    #[test]
    fn a_column_reads_as_the_declaration_that_it_satisfies() {
        for (values, declared, read) in [
            ("integer", "float", Encoding::Float),
            ("integer", "decimal", Encoding::Decimal(0)),
            ("string", "json", Encoding::Json),
            ("null", "date|null", Encoding::Date),
            ("float", "integer", Encoding::Float),
            ("integer string", "integer", Encoding::Json),
        ] {
            let columns = read_columns(&observed(&[("c", values)]), Some(&schema(&[("c", declared)])));
            assert_eq!(columns[0].encoding, read, "{values} under {declared}");
        }
    }

    #[test]
    fn only_an_optional_column_is_filled_in() {
        let mut declared = schema(&[("gone", "string|null"), ("maybe", "date|null")]);
        declared.columns[1].optional = true;
        let names: Vec<_> =
            read_columns(&observed(&[("c", "integer")]), Some(&declared)).into_iter().map(|c| c.name).collect();
        assert_eq!(names, ["c", "maybe"]);
    }
}
