//! When a schedule fires.

use std::fmt;
use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;

use crate::{Error, Result, Timestamp, time_zone};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Schedule {
    Cron {
        cron: String,
        timezone: String,
    },
    /// At each multiple of this since 1970, so that it does not drift.
    Every(Duration),
}

impl Schedule {
    pub fn cron(cron: &str, timezone: Option<&str>) -> Result<Self> {
        let timezone = timezone.unwrap_or("UTC");
        parse(cron, timezone)?;
        let schedule = Self::Cron { cron: cron.to_owned(), timezone: timezone.to_owned() };
        match schedule.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(schedule),
            None => Err(Error::project(format!("\"{cron}\" names a day that never comes"))),
        }
    }

    pub fn next_after(&self, moment: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron { cron, timezone } => {
                let (cron, zone) = parse(cron, timezone).ok()?;
                let local = jiff::ZonedDateTime::new(jiff::Timestamp::from_second(moment.timestamp()).ok()?, zone);
                Timestamp::from_timestamp(cron.find_next_occurrence(&local, false).ok()?.timestamp().as_second(), 0)
            }
            Self::Every(period) => {
                let period = i64::try_from(period.as_millis()).ok()?;
                Timestamp::from_timestamp_millis(
                    (moment.timestamp_millis().checked_div_euclid(period)? + 1).checked_mul(period)?,
                )
            }
        }
    }
}

/// A time of day that the clocks skip fires when they have gone forward, and one that comes twice fires once.
fn parse(cron: &str, timezone: &str) -> Result<(Cron, TimeZone)> {
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let parsed = parser.parse(cron).map_err(|cause| {
        Error::project(format!("\"{cron}\" is not a cron expression: {cause}"))
            .hint("it has minute, hour, day, month and weekday: \"30 6 * * 1-5\" is 06:30 on weekdays")
    })?;
    Ok((parsed, time_zone::find(timezone)?))
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron { cron, timezone } => write!(f, "{cron} ({timezone})"),
            Self::Every(period) => write!(f, "every {}", humantime::format_duration(*period)),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn ticks(schedule: &Schedule, from: &str, count: usize) -> String {
        let all = std::iter::successors(Some(from.parse().unwrap()), |last| schedule.next_after(*last));
        all.skip(1).take(count).map(|tick| tick.format("%d %H:%M")).join(", ")
    }

    #[test]
    fn daylight_saving_neither_drops_nor_repeats_a_time_of_day() {
        for (cron, from, expected) in [
            ("30 2 * * *", "2025-03-29T00:00:00.5Z", "29 01:30, 30 01:00, 31 00:30"),
            ("30 2 * * *", "2025-10-25T00:00:00Z", "25 00:30, 26 00:30, 27 01:30"),
            ("30 2 * * *", "2025-10-26T01:10:00Z", "27 01:30, 28 01:30, 29 01:30"),
            ("30 2,14 * * *", "2025-10-26T00:00:00Z", "26 00:30, 26 13:30, 27 01:30"),
            ("0 * * * *", "2025-10-25T23:30:00Z", "26 00:00, 26 01:00, 26 02:00"),
            ("0 * * * *", "2025-03-29T23:30:00Z", "30 00:00, 30 01:00, 30 02:00"),
        ] {
            assert_eq!(
                ticks(&Schedule::cron(cron, Some("Europe/Paris")).unwrap(), from, 3),
                expected,
                "{cron} from {from}"
            );
        }
    }

    #[test]
    fn the_rules_know_that_vancouver_keeps_its_summer_time_from_2026() {
        assert_eq!(
            ticks(&Schedule::cron("0 12 * * *", Some("America/Vancouver")).unwrap(), "2026-12-01T00:00:00Z", 1),
            "01 19:00"
        );
    }

    #[test]
    fn a_period_keeps_to_round_times_and_mistakes_are_named() {
        assert_eq!(ticks(&Schedule::Every(Duration::from_secs(900)), "2025-01-01T00:07:00Z", 2), "01 00:15, 01 00:30");
        for (cron, zone, words) in [
            ("61 * * * *", "UTC", "not a cron"),
            ("0 0 30 2 *", "UTC", "never"),
            ("@daily", "Europe/Pari", "Europe/Paris"),
        ] {
            assert!(Schedule::cron(cron, Some(zone)).unwrap_err().to_string().contains(words), "{cron}");
        }
    }
}
