//! Converting between UTC and the clocks of a time zone.

use std::cell::RefCell;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use puppi_core::{Result, time_zone};

use super::calendar::{DAY, SECOND};

/// Abbreviations have one offset all year, even where a zone has the same name.
const HOURS_EAST: [(&str, i8); 20] = [
    ("utc", 0),
    ("gmt", 0),
    ("z", 0),
    ("wet", 0),
    ("bst", 1),
    ("cet", 1),
    ("cest", 2),
    ("eet", 2),
    ("eest", 3),
    ("jst", 9),
    ("kst", 9),
    ("aest", 10),
    ("est", -5),
    ("edt", -4),
    ("cst", -6),
    ("cdt", -5),
    ("mst", -7),
    ("mdt", -6),
    ("pst", -8),
    ("pdt", -7),
];

/// The seconds in `+05:30`, `-0800` or `+9`.
pub fn offset_seconds(text: &str) -> Option<i32> {
    let (sign, digits) =
        text.strip_prefix('-').map(|rest| (-1, rest)).or_else(|| Some((1, text.strip_prefix('+')?)))?;
    let (hours, minutes) = digits
        .split_once(':')
        .or_else(|| digits.split_at_checked(2).filter(|_| digits.len() == 4))
        .unwrap_or((digits, "0"));
    let (hours, minutes): (u8, u8) =
        (hours.parse().ok().filter(|own| *own < 16)?, minutes.parse().ok().filter(|own| *own < 60)?);
    Some(sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60))
}

/// As in POSIX, the offset in a name such as `UTC+3` counts westward.
fn find(name: &str) -> Result<TimeZone> {
    thread_local!(static LAST: RefCell<(String, TimeZone)> = RefCell::new(("UTC".into(), TimeZone::UTC)));
    LAST.with_borrow_mut(|last| {
        if last.0 != name {
            let lower = name.to_ascii_lowercase();
            let east = HOURS_EAST.iter().find(|(own, _)| *own == lower).map(|(_, hours)| i32::from(*hours) * 3600);
            let seconds = east.or_else(|| {
                offset_seconds(lower.trim_start_matches("utc").trim_start_matches("gmt")).map(|west| -west)
            });
            let fixed = seconds.and_then(|seconds| Offset::from_seconds(seconds).ok()).map(TimeZone::fixed);
            let named = || {
                time_zone::find(name)
                    .map_err(|error| puppi_core::Error { kind: puppi_core::ErrorKind::Invalid, ..error })
            };
            *last = (name.to_owned(), fixed.map_or_else(named, Ok)?);
        }
        Ok(last.1.clone())
    })
}

/// The calendar repeats every 400 years, so a year too late for the rules has those of an earlier one.
fn within_rules(moment: i128) -> jiff::Timestamp {
    let cycle = 146_097 * DAY;
    let moment = if moment > 10 * cycle { moment % cycle + 9 * cycle } else { moment.max(-10 * cycle) };
    jiff::Timestamp::from_second(moment.div_euclid(SECOND) as i64).unwrap_or_default()
}

pub fn to_local(moment: i128, zone: &str) -> Result<i128> {
    Ok(moment + i128::from(find(zone)?.to_offset(within_rules(moment)).seconds()) * SECOND)
}

/// A time that the clocks skip has the offset from before they moved, and one that they repeat has that from after.
pub fn to_utc(local: i128, zone: &str) -> Result<i128> {
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { after: offset, .. }) =
        find(zone)?.to_ambiguous_timestamp(Offset::UTC.to_datetime(within_rules(local))).offset();
    Ok(local - i128::from(offset.seconds()) * SECOND)
}
