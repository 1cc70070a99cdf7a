//! How a column's values are laid out.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::Named;
use crate::declare::schema::ColumnType;

/// The physical form of a column. Each holds its values exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// The encodings from here on keep a SQL type that the contract does not tell apart from a general one above.
    /// These two are timestamps with no zone, which count as UTC wherever a zone is needed.
    LocalMicros,
    LocalNanos,
    /// A decimal of fewer than 38 digits.
    Numeric {
        precision: u8,
        scale: u8,
    },
    /// A list or a struct, which is `json` to all but SQL.
    Nested(NestedType),
    /// A float that SQL goes on computing with in 32 bits.
    Real,
}

/// The Arrow type of a list or a struct, as Arrow spells it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct NestedType(&'static str);

impl NestedType {
    /// Each spelling is kept for the life of the process, so that encodings stay cheap to copy and compare.
    pub fn new(spelling: &str) -> Self {
        static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = known.get(spelling).copied().unwrap_or_else(|| spelling.to_owned().leak());
        known.insert(kept);
        Self(kept)
    }

    pub fn spelling(self) -> &'static str {
        self.0
    }
}

impl<'de> Deserialize<'de> for NestedType {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|spelling| Self::new(&spelling))
    }
}

/// What an encoding keeps of a SQL type beyond its general encoding.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    #[default]
    General,
    Local,
    Real,
    Precision(u8),
    Nested(NestedType),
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

    /// The encoding that everything but SQL reads it in.
    pub fn general(self) -> Self {
        match self {
            Self::LocalMicros => Self::TimestampMicros,
            Self::LocalNanos => Self::TimestampNanos,
            Self::Numeric { scale, .. } => Self::Decimal(scale),
            Self::Nested(_) => Self::Json,
            Self::Real => Self::Float,
            general => general,
        }
    }

    pub fn form(self) -> Form {
        match self {
            Self::LocalMicros | Self::LocalNanos => Form::Local,
            Self::Numeric { precision, .. } => Form::Precision(precision),
            Self::Nested(kind) => Form::Nested(kind),
            Self::Real => Form::Real,
            _ => Form::General,
        }
    }

    /// The same encoding in another form, if it can take that one.
    pub fn with_form(self, form: Form) -> Self {
        match (self.general(), form) {
            (Self::TimestampMicros, Form::Local) => Self::LocalMicros,
            (Self::TimestampNanos, Form::Local) => Self::LocalNanos,
            (Self::Decimal(scale), Form::Precision(precision)) => Self::Numeric { precision, scale },
            (Self::Json, Form::Nested(kind)) => Self::Nested(kind),
            (Self::Float, Form::Real) => Self::Real,
            (general, _) => general,
        }
    }

    /// The one type that this encoding holds, if there is one.
    pub fn kind(self) -> Option<ColumnType> {
        Some(match self {
            Self::Null | Self::Tagged => return None,
            Self::Boolean => ColumnType::Boolean,
            Self::Integer => ColumnType::Integer,
            Self::Float | Self::Real => ColumnType::Float,
            Self::Text => ColumnType::String,
            Self::Json | Self::Nested(_) => ColumnType::Json,
            Self::Binary => ColumnType::Binary,
            Self::Date => ColumnType::Date,
            Self::Time => ColumnType::Time,
            Self::TimestampMicros | Self::TimestampNanos | Self::LocalMicros | Self::LocalNanos => {
                ColumnType::Timestamp
            }
            Self::Decimal(_) | Self::WideDecimal(_) | Self::Numeric { .. } => ColumnType::Decimal,
            Self::Duration | Self::Interval => ColumnType::Interval,
        })
    }
}

/// A column as readers get it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadColumn {
    pub name: String,
    pub encoding: Encoding,
}

impl Named for ReadColumn {
    fn all_names(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter()
    }
}

/// The same columns, in their general encodings.
pub fn general(columns: &[ReadColumn]) -> Vec<ReadColumn> {
    columns.iter().map(|column| ReadColumn { name: column.name.clone(), encoding: column.encoding.general() }).collect()
}
