//! How an asset's rows are divided into hours, days or months.

use std::fmt;
use std::ops::Range;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime, date};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{Error, Result, Timestamp, limits, time_zone};

/// What SQL calls the ends of a partition.
pub const FROM_PARAMETER: &str = "$from";
pub const TO_PARAMETER: &str = "$to";

/// In seconds since 1970.
pub type Span = Range<i64>;
pub const ALL_TIME: Span = i64::MIN..i64::MAX;

const HOUR: i64 = 3600;
const EPOCH: Date = date(1970, 1, 1);
/// The years 2 to 9998, within which no reckoning with a calendar fails.
const RECKONED: Span = -62_100_000_000..253_360_000_000;

pub fn overlap(one: &Span, other: &Span) -> bool {
    one.start < other.end && other.start < one.end
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Hour,
    Day,
    Month,
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["hour", "day", "month"][*self as usize])
    }
}

/// What decides which partition a row is in. Stored partitions are of no use under another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Calendar {
    pub by: Period,
    pub column: String,
    pub timezone: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partitioning {
    pub calendar: Calendar,
    /// When the first partition begins, and the last one ends.
    pub start: i64,
    pub end: Option<i64>,
    pub lookback: u32,
    /// Whether a run also builds the partition that has not ended.
    pub current: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub name: String,
    pub from: Edge,
    pub to: Edge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    pub second: i64,
    /// For a day or a month: the date that begins then in its time zone, in days since 1970.
    pub day: Option<i64>,
}

impl Edge {
    pub fn moment(self) -> Timestamp {
        Timestamp::from_timestamp(self.second, 0).unwrap_or_default()
    }
}

impl Partition {
    pub fn span(&self) -> Span {
        self.from.second..self.to.second
    }
}

impl Calendar {
    pub fn times(&self) -> Result<Times> {
        Ok(Times { by: self.by, zone: time_zone::find(&self.timezone)? })
    }
}

/// A calendar with the rules of its time zone.
pub struct Times {
    by: Period,
    zone: TimeZone,
}

impl Times {
    fn local(&self, second: i64) -> jiff::ZonedDateTime {
        jiff::Timestamp::constant(second.clamp(RECKONED.start, RECKONED.end), 0).to_zoned_datetime(self.zone.clone())
    }

    fn second_of(&self, time: DateTime) -> i64 {
        let unreckoned = if time.year() < 1970 { RECKONED.start } else { RECKONED.end };
        self.zone.to_timestamp(time).map_or(unreckoned, |moment| moment.as_second())
    }

    /// When a date begins, given in days since 1970.
    pub fn start_of_day(&self, day: i64) -> i64 {
        self.second_of(EPOCH.saturating_add(day.clamp(-800_000, 3_000_000).days()).into())
    }

    pub fn containing(&self, second: i64) -> Partition {
        let day = self.local(second).date();
        let edge = |day: Date| Edge { second: self.second_of(day.into()), day: Some((day - EPOCH).get_days().into()) };
        let (name, first, next) = match self.by {
            Period::Hour => return self.hour_containing(second),
            Period::Day => (day.to_string(), day, day + 1.day()),
            Period::Month => (day.strftime("%Y-%m").to_string(), day.first_of_month(), day.last_of_month() + 1.day()),
        };
        Partition { name, from: edge(first), to: edge(next) }
    }

    /// Hours keep one length even where the clocks change by less than one. The second of two with one name has its offset.
    fn hour_containing(&self, second: i64) -> Partition {
        const NEW_YEAR_2020: i64 = 1_577_836_800;
        let from = second - (second + i64::from(self.local(NEW_YEAR_2020).offset().seconds())).rem_euclid(HOUR);
        let local = self.local(from);
        let name = local.strftime(if self.second_of(local.datetime()) == from { "%FT%H" } else { "%FT%H%:z" });
        let [from, to] = [from, from + HOUR].map(|second| Edge { second, day: None });
        Partition { name: name.to_string(), from, to }
    }

    /// The partitions that overlap it.
    pub fn within(&self, span: Span) -> Vec<Partition> {
        let first = (!span.is_empty()).then(|| self.containing(span.start));
        let next =
            |last: &Partition| (last.to.second < span.end.min(RECKONED.end)).then(|| self.containing(last.to.second));
        std::iter::successors(first, next).collect()
    }

    /// The month, day or hour that a user has written.
    pub fn parse(&self, text: &str) -> Result<Span> {
        let of_day = |text: &str| text.parse::<Date>().ok().map(|day| self.second_of(day.into()));
        let of_time = || {
            let (hour, rest) = text.split_at_checked(13)?;
            let time = format!("{hour}{}{rest}", if rest.starts_with(':') { "" } else { ":00" });
            let moment = time.parse::<jiff::Timestamp>().ok().map(|moment| moment.as_second());
            moment.or_else(|| Some(self.second_of(time.parse().ok()?)))
        };
        let (by, second) = match text.len() {
            7 => (Period::Month, of_day(&format!("{text}-01"))),
            10 => (Period::Day, of_day(text)),
            _ => (Period::Hour, of_time()),
        };
        let second = second.filter(|second| RECKONED.contains(second)).ok_or_else(|| {
            Error::usage(format!("\"{text}\" is no month, day or hour"))
                .hint("write 2025-03, 2025-03-05 or 2025-03-05T14")
        })?;
        Ok(Self { by, zone: self.zone.clone() }.containing(second).span())
    }

    /// The one partition that a user has named.
    pub fn named(&self, text: &str) -> Result<Partition> {
        let span = self.parse(text)?;
        let found = self.containing(span.start);
        match found.span() == span {
            true => Ok(found),
            false => {
                Err(Error::usage(format!("\"{text}\" is not one {}", self.by)).hint(format!("write {}", found.name)))
            }
        }
    }
}

impl Partitioning {
    /// The part of a span in which it has partitions.
    pub fn clip(&self, span: Span) -> Span {
        span.start.max(self.start)..span.end.min(self.end.unwrap_or(i64::MAX))
    }

    /// Those between two that a user has named, both included. The one that has not ended by `now` is only among
    /// them if it is asked for, or declared `current`.
    pub fn between(&self, [from, to]: [Option<&str>; 2], now: Timestamp) -> Result<Vec<Partition>> {
        let times = self.calendar.times()?;
        let present = times.containing(now.timestamp()).span();
        let start = from.map_or(Ok(i64::MIN), |text| times.parse(text).map(|span| span.start))?;
        let last = if self.current { present.end } else { present.start };
        let end = to.map_or(Ok(last), |text| times.parse(text).map(|span| span.end.min(present.end)))?;
        Ok(times.within(self.clip(start..end)))
    }

    pub fn check_size(&self, now: i64) -> Result<()> {
        let shortest = HOUR * [1, 24, 28 * 24][self.calendar.by as usize];
        match (self.clip(i64::MIN..now).end - self.start) / shortest > limits::PARTITIONS {
            true => Err(Error::project(format!("it makes more than {} partitions, the limit", limits::PARTITIONS))),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn times(by: Period, timezone: &str) -> Times {
        Calendar { by, column: "at".into(), timezone: timezone.into() }.times().unwrap()
    }

    #[test]
    fn partitions_leave_no_gap_and_are_found_by_their_names_whatever_the_clocks_do() {
        for zone in ["UTC", "America/New_York", "Asia/Kathmandu", "America/Santiago", "Australia/Lord_Howe"] {
            for by in [Period::Hour, Period::Day, Period::Month] {
                let times = times(by, zone);
                let all = times.within(times.parse("2024-01").unwrap().start..times.parse("2024-12-31").unwrap().end);
                assert_eq!(all.len(), [366 * 24, 366, 12][by as usize], "{zone}");
                assert!(all.iter().tuple_windows().all(|(one, next)| one.to == next.from), "{zone}");
                for one in all.iter().filter(|_| zone != "Australia/Lord_Howe" || by != Period::Hour) {
                    assert_eq!(&times.named(&one.name).unwrap(), one, "{zone}");
                }
            }
        }
    }

    #[test]
    fn a_day_on_which_the_clocks_go_back_has_an_hour_twice() {
        let hours = times(Period::Hour, "America/New_York");
        let names = hours.within(hours.parse("2025-11-02").unwrap()).into_iter().map(|hour| hour.name).collect_vec();
        assert_eq!((names.len(), names[1..3].join(" ")), (25, "2025-11-02T01 2025-11-02T01-05:00".into()));
        assert!(
            ["2025-3-5", "2025-02-30", "yesterday", "", "0000-01", "é123456789012"]
                .iter()
                .all(|own| hours.parse(own).is_err())
        );
    }
}
