//! The types of SQL's values. Each has one Arrow layout, so that a function has one case for each.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use puppi_table::values::arrays;

/// The most digits that a decimal has.
pub const DIGITS: u8 = 76;
/// The most places that arithmetic keeps after the point.
pub const PLACES: u8 = 40;

/// A value is computed as PostgreSQL computes it, and then stored in the type that [`Type::stored`] gives.
#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Null,
    /// Text in quotes, which takes the type of what it meets.
    Quoted,
    Boolean,
    Integer,
    /// An integer that PostgreSQL has as a decimal, such as a date's year. Dividing it keeps the fraction.
    Whole,
    /// A float that has been rounded to 32 bits.
    Real,
    Float,
    Decimal(Decimal),
    Text,
    Json(Json),
    Binary,
    Date,
    Time,
    Timestamp(Timestamp),
    Interval,
    List(Box<Type>),
    /// A struct or a map.
    Other(DataType),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Decimal {
    pub precision: u8,
    pub scale: u8,
    /// The scale is only an upper bound, as a quotient's is, so zeros at the end mean nothing.
    pub free: bool,
    /// It was made of integers and literals alone, and is stored as a float.
    pub as_float: bool,
}

/// Where a JSON value comes from.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Json {
    /// An item of a JSON array. It is stored as the string, number or boolean that it is.
    Item,
    /// A column whose values have several types.
    Mixed,
    Document,
    /// What `case` or `coalesce` gave, which can be declared as a string too.
    Chosen,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Timestamp {
    pub zoned: bool,
    /// Otherwise it counts microseconds.
    pub nanos: bool,
    /// It is a date plus whole days, and is stored as a date.
    pub as_date: bool,
}

impl Decimal {
    pub const FREE: Self = Self { precision: DIGITS, scale: PLACES, free: true, as_float: false };
    pub const INTEGER: Self = Self { precision: 19, scale: 0, free: false, as_float: true };

    pub fn new(precision: u8, scale: u8) -> Self {
        Self { precision, scale, free: false, as_float: false }
    }

    /// The digits before the point.
    pub fn whole(self) -> u8 {
        self.precision.saturating_sub(self.scale)
    }

    pub fn is_wide(self) -> bool {
        self.precision > 38
    }

    pub fn resized(self, whole: u8, scale: u8) -> Self {
        Self { precision: whole.saturating_add(scale).clamp(1, DIGITS), scale, ..self }
    }

    /// The type that holds the values of both.
    pub fn with(self, other: Self) -> Self {
        let both = Self { free: self.free || other.free, as_float: self.as_float && other.as_float, ..self };
        both.resized(self.whole().max(other.whole()), self.scale.max(other.scale))
    }
}

impl Type {
    pub const JSON: Self = Self::Json(Json::Document);
    pub const LOCAL: Self = Self::Timestamp(Timestamp { zoned: false, nanos: false, as_date: false });
    pub const ZONED: Self = Self::Timestamp(Timestamp { zoned: true, nanos: false, as_date: false });
    /// Any number, held exactly and stored as a float.
    pub const NUMBER: Self = Self::Decimal(Decimal { as_float: true, ..Decimal::FREE });

    pub fn list(self) -> Self {
        Self::List(Box::new(self))
    }

    /// The type of a list's items.
    pub fn item(&self) -> Self {
        if let Self::List(item) = self { (**item).clone() } else { Self::Null }
    }

    /// The type that holds every value of an Arrow field.
    pub fn of(field: &Field) -> Self {
        use DataType::*;
        match field.data_type() {
            Null => Self::Null,
            Boolean => Self::Boolean,
            kind if kind.is_integer() => Self::Integer,
            kind if kind.is_floating() => Self::Float,
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale) => {
                Self::Decimal(self::Decimal::new(digits + scale.min(&0).unsigned_abs(), *scale.max(&0) as u8))
            }
            Utf8 | LargeUtf8 | Utf8View if arrays::is_json(field) => Self::JSON,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(unit, zone) => Self::Timestamp(self::Timestamp {
                zoned: zone.is_some(),
                nanos: *unit == TimeUnit::Nanosecond,
                as_date: false,
            }),
            Duration(_) | Interval(_) => Self::Interval,
            List(item) | LargeList(item) | FixedSizeList(item, _) => Self::of(item).list(),
            Dictionary(_, values) => Self::of(&field.clone().with_data_type((**values).clone())),
            other => Self::Other(other.clone()),
        }
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Integer | Self::Whole => DataType::Int64,
            Self::Real | Self::Float => DataType::Float64,
            Self::Decimal(own) if own.is_wide() => DataType::Decimal256(own.precision, own.scale as i8),
            Self::Decimal(own) => DataType::Decimal128(own.precision, own.scale as i8),
            Self::Quoted | Self::Text | Self::Json(_) => DataType::Utf8View,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Nanosecond),
            Self::Timestamp(own) => DataType::Timestamp(
                if own.nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                own.zoned.then(|| "UTC".into()),
            ),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::List(item) => DataType::List(Arc::new(Field::new_list_field(item.arrow(), true))),
            Self::Other(kind) => kind.clone(),
        }
    }

    /// The type in which a value leaves the query.
    pub fn stored(&self) -> Self {
        match self {
            Self::Quoted => Self::Text,
            Self::Whole => Self::Integer,
            Self::Decimal(own) if own.as_float => Self::Float,
            Self::Timestamp(own) if own.as_date => Self::Date,
            Self::List(item) if matches!(**item, Self::Json(_)) => Self::JSON,
            Self::List(item) => item.stored().list(),
            other => other.clone(),
        }
    }

    /// The type of a column that has this value, which is no longer a literal.
    pub fn settled(self) -> Self {
        if self == Self::Quoted { Self::Text } else { self }
    }

    /// An integer or a decimal, as a decimal.
    pub fn exact(&self) -> Option<Decimal> {
        match self {
            Self::Integer | Self::Whole => Some(Decimal::INTEGER),
            Self::Decimal(own) => Some(*own),
            _ => None,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Integer | Self::Whole)
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Real | Self::Float)
    }

    pub fn is_number(&self) -> bool {
        self.is_float() || self.exact().is_some()
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Quoted)
    }

    pub fn is_json(&self) -> bool {
        matches!(self, Self::Json(_))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Other(_))
    }

    /// The type that values of both can be given, as in `union` or `case`.
    pub fn common(&self, other: &Self) -> Option<Self> {
        use Type::*;
        let one_way = |a: &Self, b: &Self| {
            Some(match (a, b) {
                (Null, other) => other.clone(),
                (Quoted | Text, Json(self::Json::Item | self::Json::Mixed)) | (Text, Json(_)) => Text,
                (Quoted, other) if *other != Null => other.clone(),
                (Integer, Whole) => Whole,
                (Real | Float, other) if other.is_number() => Float,
                (Decimal(own), other) => Decimal(own.with(other.exact()?)),
                (Date, Timestamp(own)) => Timestamp(*own),
                (Timestamp(a), Timestamp(b)) => Timestamp(self::Timestamp {
                    zoned: a.zoned || b.zoned,
                    nanos: a.nanos || b.nanos,
                    as_date: a.as_date && b.as_date,
                }),
                (Json(a), Json(b)) => Json(if a > b { *a } else { *b }),
                (Json(own), other) if other.is_nested() => Json(*own),
                (Json(own), other) if *own < self::Json::Document && (other.is_number() || *other == Boolean) => {
                    Json(*own)
                }
                (List(a), List(b)) => a.common(b)?.list(),
                (Other(a), Other(b)) => Other(datafusion::logical_expr::binary::comparison_coercion(a, b)?),
                _ => return None,
            })
        };
        if self == other { Some(self.clone()) } else { one_way(self, other).or_else(|| one_way(other, self)) }
    }
}

/// The name that the manual has for it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Integer | Self::Whole => "integer",
            Self::Real | Self::Float => "float",
            Self::Decimal(_) => "decimal",
            Self::Quoted | Self::Text => "text",
            Self::Json(_) => "json",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp(own) if own.zoned => "timestamptz",
            Self::Timestamp(_) => "timestamp",
            Self::Interval => "interval",
            Self::List(item) => return write!(f, "{item}[]"),
            Self::Other(DataType::Map(..)) => "map",
            Self::Other(_) => "struct",
        })
    }
}
