//! A cell's value, and what its number format says of it.

use calamine::{DataRef, ExcelDateTime};
use puppi_core::declare::schema::ColumnType;
use puppi_table::Value;
use puppi_table::values::spelling::{self, DAY_NANOS};

use crate::files::cell_rules::CellRules;
use crate::files::dates::{Spelt, parse_time};

/// The day that a sheet counts from, in days since 1970.
const DAY_0: i32 = -25_569;

/// As in `B7`. Both are counted from 0.
pub fn name((row, column): (u32, u32)) -> String {
    format!("{}{}", letters(column), u64::from(row) + 1)
}

pub fn letters(column: u32) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.into() } else { format!("{}{last}", letters(column / 26 - 1)) }
}

/// A number format that the value alone does not tell of.
#[derive(Clone)]
pub enum Format {
    /// Hours with no date, so that 1 is 24:00 and not a day in 1900.
    Hours,
    /// Digits padded with zeros, as for a postcode.
    Code(String),
}

impl Format {
    pub fn of(code: &str) -> Option<Self> {
        let letters = code.rsplit(']').next().unwrap_or_default().to_lowercase();
        if letters.contains(':') && !letters.contains(['d', 'y']) {
            return Some(Self::Hours);
        }
        (code.contains("00") && !code.contains(['.', ',', '%', 'E', 'e', '$', '/'])).then(|| Self::Code(code.into()))
    }

    /// Whether this format changes what the cell is read as.
    pub fn bears_on(&self, cell: &DataRef) -> bool {
        match (self, cell) {
            (Self::Hours, DataRef::DateTime(serial)) => (1.0..366.0).contains(&serial.as_f64()),
            (Self::Code(_), DataRef::Int(_) | DataRef::Float(_)) => true,
            _ => false,
        }
    }
}

pub fn value(cell: &DataRef, format: Option<&Format>) -> Value<'static> {
    let text = |text: &str| if text.is_empty() { Value::Null } else { Value::Text(text.to_owned().into()) };
    match cell {
        DataRef::Empty => Value::Null,
        DataRef::Int(integer) => Value::Integer(*integer),
        DataRef::Float(number) => Value::number(*number),
        DataRef::Bool(boolean) => Value::Boolean(*boolean),
        DataRef::String(string) => text(string),
        DataRef::SharedString(string) => text(string),
        DataRef::Error(error) => text(&error.to_string()),
        DataRef::DateTime(serial) if matches!(format, Some(Format::Hours)) => {
            duration(serial).unwrap_or(Value::number(serial.as_f64()))
        }
        DataRef::DateTime(serial) => moment(serial).unwrap_or(Value::number(serial.as_f64())),
        DataRef::DateTimeIso(iso) => Spelt::parse(iso)
            .and_then(|spelt| spelt.value(None, Some(ColumnType::Date)))
            .or(parse_time(iso).map(Value::Time))
            .unwrap_or(text(iso)),
        DataRef::DurationIso(iso) => spelling::parse_interval(iso).unwrap_or(text(iso)),
    }
}

/// A number with a date's format. At midnight it is a date, until its column says otherwise.
fn moment(serial: &ExcelDateTime) -> Option<Value<'static>> {
    let days = Some(serial.as_f64()).filter(|days| days.abs() < 3e6)?;
    if serial.is_duration() {
        return duration(serial);
    }
    let nanos = i128::from(serial.as_datetime()?.and_utc().timestamp_micros()) * 1000;
    // Before 1900 the library counts the 29 February that Excel gives that year, and the programs that write such days do not.
    let is_late = days < 0.0 && nanos.div_euclid(DAY_NANOS) == i128::from(days.floor() as i32 + DAY_0 + 1);
    let nanos = nanos - i128::from(is_late) * DAY_NANOS;
    Some(if (0.0..1.0).contains(&days) {
        Value::Time(nanos.rem_euclid(DAY_NANOS) as i64)
    } else {
        Value::moment(nanos, Some(ColumnType::Date))
    })
}

fn duration(serial: &ExcelDateTime) -> Option<Value<'static>> {
    Some(Value::Interval { months: 0, days: 0, nanos: serial.as_duration()?.num_nanoseconds()? })
}

/// A sheet has one kind of number and one of time, so a declared type says which of ours is meant.
pub fn as_declared(
    value: Value<'static>,
    format: Option<&Format>,
    declared: Option<ColumnType>,
    rules: &CellRules,
) -> Value<'static> {
    match (value, declared) {
        (Value::Text(text), _) => rules.typed_string(text, declared),
        (number @ (Value::Integer(_) | Value::Float(_)), _) if rules.is_null_number(&number) => Value::Null,
        (Value::Integer(whole), Some(ColumnType::String)) => {
            let code = if let Some(Format::Code(code)) = format {
                ssfmt::format_default(whole as f64, code).ok()
            } else {
                None
            };
            Value::Text(code.map_or_else(|| whole.to_string(), |code| code.trim().to_owned()).into())
        }
        // A whole number that is still a float has lost digits.
        (Value::Float(number), Some(ColumnType::String)) if number.fract() != 0.0 => Value::Text(shown(number).into()),
        (Value::Float(number), Some(ColumnType::Decimal)) if number.fract() != 0.0 => {
            Value::Decimal(shown(number).into())
        }
        (Value::Time(nanos), Some(ColumnType::Interval)) => Value::Interval { months: 0, days: 0, nanos },
        (Value::Interval { months: 0, days: 0, nanos }, Some(ColumnType::Time))
            if (0..DAY_NANOS).contains(&nanos.into()) =>
        {
            Value::Time(nanos)
        }
        (other, _) => other,
    }
}

/// A sheet shows 15 digits, which hides the error in a sum such as 0.1 + 0.2. A number that needs them all keeps the rest too.
fn shown(number: f64) -> String {
    let rounded = format!("{number:.14e}");
    rounded.parse().ok().filter(|_| rounded.contains("00e")).unwrap_or(number).to_string()
}
