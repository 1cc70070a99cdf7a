//! How a column's values are laid out.

use serde::Serialize;

use crate::declare::schema::ColumnType;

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
