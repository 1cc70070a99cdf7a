//! The standard text forms of dates, times, intervals and decimals.

use std::fmt::{Formatter, Result};

use chrono::{Datelike, NaiveDate};

use super::Value;

pub const SECOND_NANOS: i64 = 1_000_000_000;
pub const DAY_NANOS: i128 = 86_400 * SECOND_NANOS as i128;
/// The calendar repeats every 400 years, which lets `chrono` serve for years beyond its range.
const ERA_DAYS: i64 = 146_097;

pub fn digits(text: &str) -> Option<u32> {
    if text.is_empty() || text.len() > 9 {
        return None;
    }
    text.bytes().try_fold(0, |number, byte| byte.is_ascii_digit().then(|| number * 10 + u32::from(byte - b'0')))
}

/// Days since 1970, if there is such a day.
pub fn civil_date(year: i32, month: u32, day: u32) -> Option<i32> {
    let in_era = NaiveDate::from_ymd_opt(year.rem_euclid(400), month, day)?.to_epoch_days();
    (i64::from(in_era) + i64::from(year.div_euclid(400)) * ERA_DAYS).try_into().ok()
}

/// `YYYY-MM-DD`; beyond the years 0 to 9999, a sign and six digits, as JavaScript writes them.
pub fn parse_date(text: &str) -> Option<i32> {
    let (year, rest) = text.split_at_checked(text.len().checked_sub(6)?)?;
    let year = match year.len() {
        4 => digits(year)? as i32,
        7 if year.starts_with(['+', '-']) => year.parse().ok()?,
        _ => return None,
    };
    let (month, day) = rest.strip_prefix('-')?.split_once('-').filter(|(month, _)| month.len() == 2)?;
    civil_date(year, digits(month)?, digits(day)?)
}

/// The digits after a point as nanoseconds, if that loses none.
pub fn parse_fraction(fraction: &str) -> Option<i64> {
    let (kept, beyond) = fraction.split_at_checked(fraction.len().min(9))?;
    let nanos = i64::from(digits(kept)?) * 10_i64.pow(9 - kept.len() as u32);
    beyond.bytes().all(|byte| byte == b'0').then_some(nanos)
}

pub fn clock(hour: u32, minute: u32, second: u32) -> Option<i64> {
    (hour < 24 && minute < 60 && second < 60).then(|| i64::from(hour * 3600 + minute * 60 + second) * SECOND_NANOS)
}

/// `HH:MM:SS`, with an optional fraction.
pub fn parse_time(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_at_checked(8)?;
    let [_, _, b':', _, _, b':', _, _] = whole.as_bytes() else { return None };
    let nanos = if fraction.is_empty() { 0 } else { parse_fraction(fraction.strip_prefix('.')?)? };
    Some(clock(digits(whole.get(..2)?)?, digits(whole.get(3..5)?)?, digits(whole.get(6..)?)?)? + nanos)
}

/// RFC 3339.
pub fn parse_timestamp(text: &str) -> Option<i128> {
    let (date, rest) = text.split_once(['T', 't', ' '])?;
    let (time, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-'])?);
    let offset = match zone.as_bytes() {
        b"Z" | b"z" => 0,
        [sign @ (b'+' | b'-'), _, _, b':', _, _] => {
            clock(digits(zone.get(1..3)?)?, digits(zone.get(4..)?)?, 0)? * if *sign == b'-' { -1 } else { 1 }
        }
        _ => return None,
    };
    let nanos = i128::from(parse_date(date)?) * DAY_NANOS + i128::from(parse_time(time)? - offset);
    i64::try_from(nanos / 1000).is_ok().then_some(nanos)
}

/// An ISO 8601 duration, each part with its own sign.
/// In ISO 8601, or as puppi writes one for other tools.
pub fn parse_interval(text: &str) -> Option<Value<'static>> {
    if text.starts_with('P') {
        return parse_iso_interval(text);
    }
    let (months, rest) = text.split_once(" months ").unwrap_or(("0", text));
    let (days, time) = rest.split_once(" days ").unwrap_or(("0", rest));
    let (sign, time) = time.strip_prefix('-').map_or(("", time), |time| ("-", time));
    let (hours, minutes, seconds) = itertools::Itertools::collect_tuple(time.split(':'))?;
    let is_sixtieths = |text: &str| text.len() == 2 && digits(text).is_some_and(|count| count < 60);
    digits(hours).filter(|_| is_sixtieths(minutes) && seconds.split('.').next().is_some_and(is_sixtieths))?;
    let (months, days) = (months.parse::<i32>().ok()?, days.parse::<i32>().ok()?);
    parse_iso_interval(&format!("P{months}M{days}DT{sign}{hours}H{sign}{minutes}M{sign}{seconds}S"))
}

fn parse_iso_interval(text: &str) -> Option<Value<'static>> {
    let text = text.strip_prefix('P').filter(|rest| rest.len() > 1)?;
    let (calendar, time) = text.split_once('T').unwrap_or((text, ""));
    let (mut months, mut days, mut nanos) = (0_i32, 0_i32, 0_i64);
    for part in calendar.split_inclusive(['Y', 'M', 'W', 'D']) {
        let amount: i32 = part.get(..part.len() - 1)?.parse().ok()?;
        let (total, factor) = match part.as_bytes().last()? {
            b'Y' => (&mut months, 12),
            b'M' => (&mut months, 1),
            b'W' => (&mut days, 7),
            b'D' => (&mut days, 1),
            _ => return None,
        };
        *total = total.checked_add(amount.checked_mul(factor)?)?;
    }
    for part in time.split_inclusive(['H', 'M', 'S']) {
        let (negative, whole, fraction) = decimal_parts(part.get(..part.len() - 1)?)?;
        let seconds = match part.as_bytes().last()? {
            b'H' => 3600,
            b'M' => 60,
            b'S' => 1,
            _ => return None,
        };
        let fraction = if fraction.is_empty() { 0 } else { parse_fraction(fraction)? };
        let amount =
            whole.parse::<i64>().ok()?.checked_mul(SECOND_NANOS)?.checked_add(fraction)?.checked_mul(seconds)?;
        nanos = nanos.checked_add(if negative { -amount } else { amount })?;
    }
    Some(Value::Interval { months, days, nanos })
}

/// Whether a plain decimal is negative, and its digits before and after the point.
pub fn decimal_parts(text: &str) -> Option<(bool, &str, &str)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let plain =
        whole.len() + fraction.len() > 0 && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    plain.then(|| (text.starts_with('-'), whole, fraction))
}

/// How deep arrays and objects nest in JSON text.
pub fn json_depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string, mut escaped) = (0_usize, 0, false, false);
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

pub fn write_date(f: &mut Formatter<'_>, days: i64) -> Result {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(ERA_DAYS) as i32).unwrap_or_default();
    match i64::from(date.year()) + days.div_euclid(ERA_DAYS) * 400 {
        year @ 0..=9999 => write!(f, "{year:04}")?,
        year => write!(f, "{year:+07}")?,
    }
    write!(f, "-{:02}-{:02}", date.month(), date.day())
}

fn write_fraction(f: &mut Formatter<'_>, nanos: u64) -> Result {
    match nanos {
        0 => Ok(()),
        _ if nanos.is_multiple_of(1_000_000) => write!(f, ".{:03}", nanos / 1_000_000),
        _ if nanos.is_multiple_of(1000) => write!(f, ".{:06}", nanos / 1000),
        _ => write!(f, ".{nanos:09}"),
    }
}

pub fn write_time(f: &mut Formatter<'_>, nanos: i64) -> Result {
    let seconds = nanos / SECOND_NANOS;
    write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    write_fraction(f, (nanos % SECOND_NANOS).unsigned_abs())
}

pub fn write_timestamp(f: &mut Formatter<'_>, nanos: i128) -> Result {
    write_date(f, nanos.div_euclid(DAY_NANOS) as i64)?;
    f.write_str("T")?;
    write_time(f, nanos.rem_euclid(DAY_NANOS) as i64)?;
    f.write_str("Z")
}

pub fn write_interval(f: &mut Formatter<'_>, months: i32, days: i32, nanos: i64) -> Result {
    let part =
        |f: &mut Formatter<'_>, amount: i64, unit| if amount == 0 { Ok(()) } else { write!(f, "{amount}{unit}") };
    f.write_str("P")?;
    part(f, months.into(), 'M')?;
    part(f, days.into(), 'D')?;
    if nanos == 0 {
        return if months == 0 && days == 0 { f.write_str("T0S") } else { Ok(()) };
    }
    let (minutes, rest) = (nanos / (60 * SECOND_NANOS), (nanos % (60 * SECOND_NANOS)).unsigned_abs());
    f.write_str("T")?;
    part(f, minutes / 60, 'H')?;
    part(f, minutes % 60, 'M')?;
    if rest > 0 {
        write!(f, "{}{}", if nanos < 0 { "-" } else { "" }, rest / SECOND_NANOS as u64)?;
        write_fraction(f, rest % SECOND_NANOS as u64)?;
        f.write_str("S")?;
    }
    Ok(())
}
