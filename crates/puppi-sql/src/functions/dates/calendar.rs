//! Arithmetic on timestamps and intervals. A timestamp is nanoseconds since 1970, and all of this is in UTC.

use arrow::datatypes::IntervalMonthDayNano;
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, Timelike};
use puppi_core::{Error, Result};
use puppi_table::values::spelling::DAY_NANOS;

use crate::functions::datum::out_of_range;

pub type Interval = IntervalMonthDayNano;

pub const DAY: i128 = DAY_NANOS;
pub const SECOND: i128 = 1_000_000_000;
pub const MINUTE: i128 = 60 * SECOND;
pub const HOUR: i128 = 60 * MINUTE;

/// How long a unit of time is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    Months(i32),
    Days(i32),
    Nanos(i128),
}

impl Unit {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "millennium" | "millennia" | "millenniums" => Self::Months(12_000),
            "century" | "centuries" => Self::Months(1200),
            "decade" | "decades" => Self::Months(120),
            "year" | "years" | "y" | "yr" | "yrs" => Self::Months(12),
            "quarter" | "quarters" | "qtr" => Self::Months(3),
            "month" | "months" | "mon" | "mons" => Self::Months(1),
            "week" | "weeks" | "w" => Self::Days(7),
            "day" | "days" | "d" => Self::Days(1),
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Nanos(HOUR),
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Nanos(MINUTE),
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Nanos(SECOND),
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => Self::Nanos(1_000_000),
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" => Self::Nanos(1000),
            "nanosecond" | "nanoseconds" | "ns" => Self::Nanos(1),
            _ => {
                return Err(Error::failed(format!("{name:?} is not a unit of time"))
                    .hint("use one such as 'year', 'week' or 'second'"));
            }
        })
    }
}

pub fn civil(nanos: i128) -> Result<NaiveDateTime> {
    let moment = i64::try_from(nanos.div_euclid(SECOND))
        .ok()
        .and_then(|seconds| DateTime::from_timestamp(seconds, nanos.rem_euclid(SECOND) as u32));
    moment.map(|own| own.naive_utc()).ok_or_else(|| out_of_range("timestamp"))
}

pub fn midnight(date: NaiveDate) -> i128 {
    i128::from(date.to_epoch_days()) * DAY
}

pub fn nanos(moment: NaiveDateTime) -> i128 {
    midnight(moment.date()) + i128::from(moment.num_seconds_from_midnight()) * SECOND + i128::from(moment.nanosecond())
}

pub fn date(year: i64, month: i64, day: i64) -> Result<NaiveDate> {
    let made = || {
        NaiveDate::from_ymd_opt(
            year.try_into().ok().filter(|own| *own > 0)?,
            month.try_into().ok()?,
            day.try_into().ok()?,
        )
    };
    made().ok_or_else(|| Error::failed(format!("there is no date {year:04}-{month:02}-{day:02}")))
}

/// Nanoseconds since midnight. A leap second and 24:00 run over into what follows.
pub fn clock(hour: i64, minute: i64, nanos: i128) -> Result<i128> {
    let all = i128::from(hour) * HOUR + i128::from(minute) * MINUTE + nanos;
    let is_valid = hour >= 0 && (0..60).contains(&minute) && (0..=MINUTE).contains(&nanos) && all <= DAY;
    is_valid.then_some(all).ok_or_else(|| out_of_range("time of day"))
}

pub fn interval(months: i128, days: i128, nanos: i128) -> Result<Interval> {
    let made = || Some(Interval::new(months.try_into().ok()?, days.try_into().ok()?, nanos.try_into().ok()?));
    made().ok_or_else(|| out_of_range("interval"))
}

pub fn parts(own: Interval) -> [i128; 3] {
    [own.months.into(), own.days.into(), own.nanoseconds.into()]
}

/// What intervals are compared by: a month counts as 30 days.
pub fn length(own: Interval) -> i128 {
    let [months, days, nanos] = parts(own);
    (months * 30 + days) * DAY + nanos
}

pub fn sum(a: Interval, b: Interval, sign: i128) -> Result<Interval> {
    let (a, b) = (parts(a), parts(b));
    interval(a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2])
}

/// A fraction of a month becomes days, and a fraction of a day becomes time.
pub fn scaled(own: Interval, scale: impl Fn(f64) -> f64) -> Result<Interval> {
    let to_micros = |amount: f64| (amount * 1e6).round_ties_even() / 1e6;
    let (months, days) = (scale(own.months.into()), scale(own.days.into()));
    let spare_days = to_micros(months.fract() * 30.0);
    let seconds = to_micros((days.fract() + spare_days.fract()) * 86_400.0);
    let carried = (seconds / 86_400.0).trunc();
    let micros = (scale(own.nanoseconds as f64 / 1000.0) + (seconds - carried * 86_400.0) * 1e6).round_ties_even();
    if !(months + days + micros).is_finite() {
        return Err(out_of_range("interval"));
    }
    interval(
        months as i128,
        (days.trunc() + spare_days.trunc() + carried) as i128,
        (micros as i128).saturating_mul(1000),
    )
}

/// Months are added first, and a day that the month lacks becomes its last.
pub fn add(moment: i128, by: Interval) -> Result<i128> {
    let months = Months::new(by.months.unsigned_abs());
    let moved = match by.months {
        0 => Some(moment),
        1.. => civil(moment)?.checked_add_months(months).map(nanos),
        _ => civil(moment)?.checked_sub_months(months).map(nanos),
    };
    Ok(moved.ok_or_else(|| out_of_range("timestamp"))? + i128::from(by.days) * DAY + i128::from(by.nanoseconds))
}

/// In whole days and the rest.
pub fn difference(nanos: i128) -> Result<Interval> {
    interval(0, nanos / DAY, nanos % DAY)
}

/// In months, days and the rest. Days are borrowed from the earlier one's month.
pub fn age(later: i128, earlier: i128) -> Result<Interval> {
    let (sign, high, low) = if later < earlier { (-1, earlier, later) } else { (1, later, earlier) };
    let (to, from) = (civil(high)?, civil(low)?);
    let time = high.rem_euclid(DAY) - low.rem_euclid(DAY);
    let days = i128::from(to.day()) - i128::from(from.day()) - i128::from(time < 0);
    let months = i128::from(month_number(to) - month_number(from)) - i128::from(days < 0);
    let days = if days < 0 { days + i128::from(from.date().num_days_in_month()) } else { days };
    interval(sign * months, sign * days, sign * time.rem_euclid(DAY))
}

fn month_number(moment: NaiveDateTime) -> i32 {
    moment.year() * 12 + moment.month0() as i32
}

fn first_of(month_number: i32) -> Result<i128> {
    let first = NaiveDate::from_ymd_opt(month_number.div_euclid(12), month_number.rem_euclid(12) as u32 + 1, 1);
    first.map(midnight).ok_or_else(|| out_of_range("timestamp"))
}

/// The start of the period that has `moment`, where periods of this `width` follow each other from `origin`.
pub fn bin(width: Interval, moment: i128, origin: i128) -> Result<i128> {
    match (width.months, length(width)) {
        (0, width @ 1..) => Ok(moment - (moment - origin).rem_euclid(width)),
        (months @ 1.., _) if width.days == 0 && width.nanoseconds == 0 => {
            let passed = month_number(civil(moment)?) - month_number(civil(origin)?);
            let start = |back: i32| add(origin, Interval::new((passed.div_euclid(months) - back) * months, 0, 0));
            if start(0)? > moment { start(1) } else { start(0) }
        }
        _ => Err(Error::failed("a bin is a positive number of months, or of days and time")),
    }
}

/// A week starts on Monday, and a century in the year that ends in 01.
pub fn truncate(moment: i128, unit: Unit) -> Result<i128> {
    match unit {
        Unit::Nanos(width) => Ok(moment - moment.rem_euclid(width)),
        Unit::Days(days) => Ok(moment - (moment + 3 * DAY).rem_euclid(i128::from(days) * DAY)),
        Unit::Months(months) => {
            let number = month_number(civil(moment)?);
            first_of(number - (number - if months > 120 { 12 } else { 0 }).rem_euclid(months))
        }
    }
}

/// How many starts of the unit lie after one moment, up to another. Weeks are whole ones.
pub fn boundaries(unit: Unit, from: i128, to: i128) -> Result<i128> {
    Ok(match unit {
        Unit::Nanos(width) => to.div_euclid(width) - from.div_euclid(width),
        Unit::Days(days) => (to.div_euclid(DAY) - from.div_euclid(DAY)) / i128::from(days),
        Unit::Months(months) => {
            (month_number(civil(to)?).div_euclid(months) - month_number(civil(from)?).div_euclid(months)).into()
        }
    })
}
