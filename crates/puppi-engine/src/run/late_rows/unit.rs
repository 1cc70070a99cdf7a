//! The stretches of time that code may group its rows by, in UTC.

use chrono::{DateTime, Datelike, NaiveTime, Timelike, Weekday};
use puppi_core::declare::schema::ColumnType;
use puppi_table::Value;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Unit {
    pub const ALL: [Self; 6] = [Self::Minute, Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];

    /// When the one that has a date or a time begins, as a value of that `kind`.
    pub fn start(self, value: &Value, kind: ColumnType) -> Option<Value<'static>> {
        let at = match *value {
            Value::Date(days) => DateTime::from_timestamp(i64::from(days) * 86_400, 0)?,
            Value::Timestamp(nanos) => DateTime::from_timestamp(nanos.div_euclid(1_000_000_000).try_into().ok()?, 0)?,
            _ => return None,
        };
        let (day, midnight) = (at.date_naive(), NaiveTime::MIN);
        let (day, time) = match self {
            Self::Minute => (day, at.time().with_second(0)?),
            Self::Hour => (day, midnight.with_hour(at.hour())?),
            Self::Day => (day, midnight),
            Self::Week => (day.week(Weekday::Mon).checked_first_day()?, midnight),
            Self::Month => (day.with_day(1)?, midnight),
            Self::Year => (day.with_ordinal(1)?, midnight),
        };
        let second = day.and_time(time).and_utc().timestamp();
        match kind {
            ColumnType::Date => Some(Value::Date(second.div_euclid(86_400).try_into().ok()?)),
            ColumnType::Timestamp => Some(Value::Timestamp(i128::from(second) * 1_000_000_000)),
            _ => None,
        }
    }
}
