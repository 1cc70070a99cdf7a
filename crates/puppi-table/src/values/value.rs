//! One value of any type, held exactly.

use std::borrow::Cow;
use std::fmt::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use puppi_core::columns::extent::MAX_SAFE_INTEGER;
use puppi_core::declare::schema::ColumnType;
use puppi_core::limits;

use super::{Extent, spelling};

#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
    /// Valid JSON text.
    Json(Cow<'a, str>),
    Binary(Cow<'a, [u8]>),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// Nanoseconds since 1970.
    Timestamp(i128),
    /// Digits, with an optional sign and point.
    Decimal(Cow<'a, str>),
    Interval {
        months: i32,
        days: i32,
        nanos: i64,
    },
}

impl<'a> Value<'a> {
    pub fn kind(&self) -> Option<ColumnType> {
        Some(match self {
            Self::Null => return None,
            Self::Boolean(_) => ColumnType::Boolean,
            Self::Integer(_) => ColumnType::Integer,
            Self::Float(_) => ColumnType::Float,
            Self::Text(_) => ColumnType::String,
            Self::Json(_) => ColumnType::Json,
            Self::Binary(_) => ColumnType::Binary,
            Self::Date(_) => ColumnType::Date,
            Self::Time(_) => ColumnType::Time,
            Self::Timestamp(_) => ColumnType::Timestamp,
            Self::Decimal(_) => ColumnType::Decimal,
            Self::Interval { .. } => ColumnType::Interval,
        })
    }

    /// Makes room for this value.
    pub fn widen(&self, extent: &mut Extent) {
        self.kind().into_iter().for_each(|kind| extent.include_kind(kind));
        match self {
            Self::Integer(integer) => extent.include_integer(*integer),
            Self::Decimal(text) => {
                let (_, whole, fraction) = spelling::decimal_parts(text).unwrap_or_default();
                extent.include_digits(whole.trim_start_matches('0').len(), fraction.len());
            }
            Self::Timestamp(nanos) => extent.include_timestamp(*nanos),
            Self::Interval { months, days, .. } => extent.include_interval(*months, *days),
            _ => {}
        }
    }

    /// A number from a source with one number type: an integer if it is whole and safe.
    pub fn number(number: f64) -> Self {
        if is_safe_integer(number) { Self::Integer(number as i64) } else { Self::Float(number) }
    }

    /// A whole number of any size.
    pub fn whole(digits: Cow<'a, str>) -> Self {
        digits.parse().map_or(Self::Decimal(digits), Self::Integer)
    }

    /// A string, which stands for a declared type that JSON cannot spell if it is in that type's form.
    pub fn string(text: Cow<'a, str>, declared: Option<ColumnType>) -> Self {
        match declared {
            Some(ColumnType::Decimal) if spelling::decimal_parts(&text).is_some() => return Self::Decimal(text),
            Some(ColumnType::Timestamp) => spelling::parse_timestamp(&text).map(Self::Timestamp),
            Some(ColumnType::Date) => spelling::parse_date(&text).map(Self::Date),
            Some(ColumnType::Time) => spelling::parse_time(&text).map(Self::Time),
            Some(ColumnType::Interval) => spelling::parse_interval(&text),
            _ => None,
        }
        .unwrap_or(Self::Text(text))
    }

    /// A moment, which under a declared date is that date if it is at midnight UTC.
    pub fn moment(nanos: i128, declared: Option<ColumnType>) -> Self {
        match i32::try_from(nanos / spelling::DAY_NANOS) {
            Ok(days) if declared == Some(ColumnType::Date) && nanos % spelling::DAY_NANOS == 0 => Self::Date(days),
            _ => Self::Timestamp(nanos),
        }
    }

    /// JSON if the text is valid JSON within the nesting limit, and otherwise a string.
    pub fn json_or_text(text: Cow<'a, str>) -> Self {
        let shallow =
            text.len() <= 2 * limits::JSON_DEPTH || spelling::json_depth(text.as_bytes()) <= limits::JSON_DEPTH;
        if shallow && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok() {
            Self::Json(text)
        } else {
            Self::Text(text)
        }
    }

    /// The same for text that is only declared to be JSON, in which `null` stands for a missing value.
    pub fn declared_json(text: Cow<'a, str>) -> Self {
        if text.trim() == "null" { Self::Null } else { Self::json_or_text(text) }
    }

    /// The inverse of `Display`, for a value known to be of type `kind`.
    pub fn from_display(text: &'a str, kind: ColumnType) -> Option<Self> {
        Some(match kind {
            ColumnType::Boolean => Self::Boolean(text.parse().ok()?),
            ColumnType::Integer => Self::Integer(text.parse().ok()?),
            ColumnType::Float => Self::Float(text.parse().ok()?),
            ColumnType::Json => Self::Json(text.into()),
            ColumnType::Binary => Self::Binary(BASE64_STANDARD.decode(text).ok()?.into()),
            _ => Self::string(text.into(), Some(kind)),
        })
    }

    /// Appends the value as JSON. What JSON has no form for becomes a string.
    pub fn write_json(&self, out: &mut String) {
        // Writing to a String cannot fail.
        let _ = match self {
            Self::Text(text) => write!(out, "{}", serde_json::to_string(text).unwrap_or_default()),
            // Raw line breaks in valid JSON are only layout, and would split a line of JSON Lines.
            Self::Json(text) if text.contains(['\n', '\r']) => out.write_str(&text.replace(['\n', '\r'], " ")),
            Self::Null | Self::Boolean(_) | Self::Integer(_) | Self::Json(_) => write!(out, "{self}"),
            Self::Float(number) if number.is_finite() => write!(out, "{self}"),
            _ => write!(out, "\"{self}\""),
        };
    }

    pub fn to_json(&self) -> String {
        let mut out = String::new();
        self.write_json(&mut out);
        out
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Float(value) => Value::Float(value),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Json(text) => Value::Json(text.into_owned().into()),
            Self::Binary(bytes) => Value::Binary(bytes.into_owned().into()),
            Self::Date(days) => Value::Date(days),
            Self::Time(nanos) => Value::Time(nanos),
            Self::Timestamp(nanos) => Value::Timestamp(nanos),
            Self::Decimal(text) => Value::Decimal(text.into_owned().into()),
            Self::Interval { months, days, nanos } => Value::Interval { months, days, nanos },
        }
    }
}

pub fn is_safe_integer(number: f64) -> bool {
    (number as i64) as f64 == number && number.abs() <= MAX_SAFE_INTEGER as f64
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) if value.is_infinite() => {
                f.write_str(if *value > 0.0 { "Infinity" } else { "-Infinity" })
            }
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) | Self::Json(text) | Self::Decimal(text) => f.write_str(text),
            Self::Binary(bytes) => f.write_str(&BASE64_STANDARD.encode(bytes)),
            Self::Date(days) => spelling::write_date(f, i64::from(*days)),
            Self::Time(nanos) => spelling::write_time(f, *nanos),
            Self::Timestamp(nanos) => spelling::write_timestamp(f, *nanos),
            Self::Interval { months, days, nanos } => spelling::write_interval(f, *months, *days, *nanos),
        }
    }
}

impl serde::Serialize for Value<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::value::RawValue::from_string(self.to_json())
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_in_its_declared_form_is_that_type_and_prints_back() {
        use ColumnType::*;
        for (kind, text, printed) in [
            (Timestamp, "2024-01-31T10:00:00+01:00", "2024-01-31T09:00:00Z"),
            (Timestamp, "1969-12-31t23:59:59.5z", "1969-12-31T23:59:59.500Z"),
            (Timestamp, "9999-12-31T23:59:59.123456789Z", "9999-12-31T23:59:59.123456789Z"),
            (Timestamp, "+275760-09-13T00:00:00Z", "+275760-09-13T00:00:00Z"),
            (Date, "2024-02-29", "2024-02-29"),
            (Date, "-000001-03-01", "-000001-03-01"),
            (Decimal, "-0.50", "-0.50"),
            (Time, "23:59:01.000001", "23:59:01.000001"),
            (Interval, "P14M-2DT100H3.5S", "P14M-2DT100H3.500S"),
            (Interval, "PT-1H-0.001S", "PT-1H-0.001S"),
            (Interval, "P1Y", "P12M"),
            (Interval, "PT0S", "PT0S"),
        ] {
            let value = Value::string(text.into(), Some(kind));
            assert_eq!((value.kind(), value.to_string().as_str()), (Some(kind), printed));
        }
    }

    #[test]
    fn a_string_that_is_invalid_or_cannot_be_kept_exact_stays_a_string() {
        use ColumnType::*;
        for (kind, text) in [
            (Timestamp, "2024-01-31T10:00:00"),
            (Timestamp, "2024-01-31"),
            (Timestamp, "2024-01-31T24:00:00Z"),
            (Timestamp, "2016-12-31T23:59:60Z"),
            (Timestamp, "2024-01-31T10:00:00.1234567891Z"),
            (Timestamp, "+999999-01-01T00:00:00Z"),
            (Date, "2023-02-29"),
            (Date, "2024-1-1"),
            (Date, "２０２４-01-01"),
            (Decimal, "1e3"),
            (Decimal, "-"),
            (Decimal, ""),
            (Interval, "P"),
            (Integer, "42"),
        ] {
            assert_eq!(Value::string(text.into(), Some(kind)), Value::Text(text.into()));
        }
    }
}
