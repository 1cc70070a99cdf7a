//! Dates, times and intervals as text, read and written as PostgreSQL does.

use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate};
use puppi_core::Result;
use regex::Regex;

use super::calendar::{self, DAY, HOUR, Interval, MINUTE, SECOND, Unit};
use super::zones;
use crate::functions::numbers::invalid;

/// A timestamp as it was written: the day's start, the time into it, and the zone.
pub struct Written<'a> {
    pub day: i128,
    pub time: i128,
    zone: &'a str,
}

impl Written<'_> {
    pub fn in_utc(&self) -> Result<i128> {
        let local = self.day + self.time;
        match zones::offset_seconds(self.zone) {
            Some(seconds) => Ok(local - i128::from(seconds) * SECOND),
            None if self.zone.is_empty() => Ok(local),
            None => zones::to_utc(local, self.zone),
        }
    }
}

/// `12.5` as nanoseconds.
fn seconds(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction
        .bytes()
        .chain(std::iter::repeat(b'0'))
        .take(9)
        .try_fold(0, |all, digit| Some(all * 10 + char::from(digit).to_digit(10)?));
    Some(i128::from(whole.parse::<u32>().ok()?) * SECOND + i128::from(fraction?))
}

/// `10:30`, `10:30:05.5` or `10:30 pm`, and what follows it.
fn clock(text: &str) -> Option<(i128, &str)> {
    let (digits, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(text.len()));
    let (mut parts, rest) = (digits.splitn(3, ':'), rest.trim_start());
    let (hour, minute): (i64, _) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let half =
        ["am", "pm"].iter().position(|half| rest.split(' ').next().is_some_and(|word| word.eq_ignore_ascii_case(half)));
    let (hour, rest) = match half {
        Some(half) => (Some(hour).filter(|own| *own <= 12)? % 12 + half as i64 * 12, rest[2..].trim_start()),
        None => (hour, rest),
    };
    Some((calendar::clock(hour, minute, parts.next().map_or(Some(0), seconds)?).ok()?, rest))
}

/// With the year first, or with the month's name. Digits that end in the year are month first, as in PostgreSQL.
fn day(text: &str) -> Option<(NaiveDate, &str)> {
    const FORMS: [&str; 11] = [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%m/%d/%Y",
        "%m-%d-%Y",
        "%B %d, %Y",
        "%B %d %Y",
        "%d %B %Y",
        "%d-%B-%Y",
        "%Y-%B-%d",
        "%Y%m%d",
    ];
    let quick = text.split_at_checked(10).and_then(|(date, rest)| {
        Some((NaiveDate::from_epoch_days(puppi_table::values::spelling::parse_date(date)?)?, rest))
    });
    // A year of two digits could be any century's, or a day.
    let has_year = |date: &NaiveDate| date.year() > 0 && text.contains(&format!("{:04}", date.year()));
    quick.filter(|(date, _)| date.year() > 0).or_else(|| {
        let forms =
            FORMS.iter().filter(|form| **form != "%Y%m%d" || text.bytes().take_while(u8::is_ascii_digit).count() == 8);
        forms.filter_map(|form| NaiveDate::parse_and_remainder(text, form).ok()).find(|(date, _)| has_year(date))
    })
}

pub fn parse_timestamp<'a>(given: &'a str, kind: &str) -> Result<Written<'a>> {
    let parse = |text: &'a str| {
        let (date, rest) = if text == "epoch" { (NaiveDate::default(), "") } else { day(text)? };
        let rest = rest
            .strip_prefix(['T', 't', ' '])
            .or(Some(rest).filter(|own| !own.starts_with(|c: char| c.is_ascii_digit())))?
            .trim_start();
        let (time, zone) = if rest.starts_with(|c: char| c.is_ascii_digit()) { clock(rest)? } else { (0, rest) };
        Some(Written { day: calendar::midnight(date), time, zone }).filter(|own| own.in_utc().is_ok())
    };
    parse(given.trim()).ok_or_else(|| match given.trim().to_lowercase().as_str() {
        "infinity" | "-infinity" => invalid(given, kind).hint("use '9999-12-31' or '0001-01-01'"),
        "now" | "today" | "yesterday" | "tomorrow" => invalid(given, kind).hint("use now() or current_date"),
        _ => {
            invalid(given, kind).hint("write it as '2026-03-01 10:30', or give its pattern to to_date or to_timestamp")
        }
    })
}

pub fn parse_time(text: &str) -> Result<i128> {
    let alone = clock(text.trim()).filter(|(_, rest)| rest.is_empty() || zones::offset_seconds(rest).is_some());
    let time = alone
        .map(|(time, _)| time)
        .or_else(|| Some(parse_timestamp(text, "time").ok().filter(|_| text.contains(':'))?.time));
    time.filter(|time| *time < DAY).ok_or_else(|| invalid(text, "time"))
}

/// So many of a unit. A fraction of a year is rounded to months.
pub fn amount(count: f64, unit: Unit) -> Result<Interval> {
    match unit {
        Unit::Months(months @ 12..) => calendar::interval((count * f64::from(months)).round_ties_even() as i128, 0, 0),
        Unit::Months(months) => calendar::scaled(Interval::new(months, 0, 0), |own| own * count),
        Unit::Days(days) => calendar::scaled(Interval::new(0, days, 0), |own| own * count),
        Unit::Nanos(nanos) => {
            let fraction = (count.fract() * nanos as f64 / 1000.0).round_ties_even() as i128 * 1000;
            calendar::interval(0, 0, (count as i128).saturating_mul(nanos).saturating_add(fraction))
        }
    }
}

/// `1 year 2 days`, `1.5 hours ago`, `3 days 04:05:06` or `P1DT2H`. A number with no unit counts `bare`.
pub fn parse_interval(given: &str, bare: Unit) -> Result<Interval> {
    static PART: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^[\s,@]*([-+]?)\s*(?:(\d+):(\d+)(?::([\d.]+))?|(\d+)-(\d+)\b|(\d*\.?\d+)\s*([a-z]*))").ok()
    });
    let lower = given.trim().to_lowercase();
    let text = match lower.strip_prefix('p') {
        Some(iso) => {
            let (date, time) = iso.split_once('t').unwrap_or((iso, ""));
            date.replace('m', "mon") + time
        }
        None => lower,
    };
    let (mut rest, sign) = text.strip_suffix("ago").map_or((&text[..], 1), |own| (own.trim_end(), -1));
    let mut parse = || {
        let mut all = None;
        while !rest.is_empty() {
            let part = PART.as_ref()?.captures(rest)?;
            rest = &rest[part[0].len()..];
            let number = |at| part.get(at).and_then(|own| own.as_str().parse::<u32>().ok()).map(i128::from);
            let own = match (part.get(8).map(|unit| unit.as_str()), number(2)) {
                (Some(""), _) if rest.contains(':') => amount(part[7].parse().ok()?, Unit::Days(1)),
                (Some(""), _) => amount(part[7].parse().ok()?, Some(bare).filter(|_| rest.is_empty())?),
                (Some(unit), _) => amount(part[7].parse().ok()?, Unit::named(unit).ok()?),
                (None, Some(hours)) => {
                    let time = number(3).filter(|own| *own < 60)? * MINUTE
                        + part.get(4).map_or(Some(0), |own| seconds(own.as_str()))?;
                    calendar::interval(0, 0, (hours * HOUR + time + 500) / 1000 * 1000)
                }
                (None, None) => calendar::interval(number(5)? * 12 + number(6).filter(|own| *own < 12)?, 0, 0),
            };
            all = Some(
                calendar::sum(all.unwrap_or(Interval::ZERO), own.ok()?, if &part[1] == "-" { -sign } else { sign })
                    .ok()?,
            );
        }
        all
    };
    parse().ok_or_else(|| invalid(given, "interval").hint("write it as '1 month 2 days 03:04:05'"))
}

pub fn date_text(moment: i128) -> Result<String> {
    let date = calendar::civil(moment)?;
    if date.year() < 1 {
        return Err(crate::functions::datum::out_of_range("year"));
    }
    Ok(format!("{:04}-{:02}-{:02}", date.year(), date.month(), date.day()))
}

pub fn time_text(nanos: i128) -> String {
    let text =
        format!("{:02}:{:02}:{:02}.{:09}", nanos / HOUR, nanos / MINUTE % 60, nanos / SECOND % 60, nanos % SECOND);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub fn timestamp_text(moment: i128) -> Result<String> {
    Ok(format!("{} {}", date_text(moment)?, time_text(moment.rem_euclid(DAY))))
}

/// `1 year 2 mons -3 days +04:05:06`
pub fn interval_text(own: Interval) -> String {
    let [months, days, nanos] = calendar::parts(own);
    let (mut parts, mut plus) = (Vec::new(), "");
    for (count, unit) in
        [(months / 12, "year"), (months % 12, "mon"), (days, "day")].into_iter().filter(|(count, _)| *count != 0)
    {
        parts.push(format!("{}{count} {unit}{}", if count > 0 { plus } else { "" }, if count == 1 { "" } else { "s" }));
        plus = if count < 0 { "+" } else { "" };
    }
    if nanos != 0 || parts.is_empty() {
        parts.push(format!("{}{}", if nanos < 0 { "-" } else { plus }, time_text(nanos.abs())));
    }
    parts.join(" ")
}
