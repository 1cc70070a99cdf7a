//! Writing and reading dates by a pattern: PostgreSQL's, such as `YYYY-MM`, or one with `%`.

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDate, NaiveDateTime, Weekday};
use puppi_core::{Error, Result};

use super::calendar::{self, DAY, HOUR, Interval, MINUTE, SECOND};
use super::zones;

/// Each field, with the digits that it is padded to. A longer one comes before those that it starts with.
const FIELDS: [(&str, usize); 47] = [
    ("A.M.", 0),
    ("P.M.", 0),
    ("AM", 0),
    ("PM", 0),
    ("AD", 0),
    ("BC", 0),
    ("CC", 2),
    ("DAY", 0),
    ("DDD", 3),
    ("DD", 2),
    ("DY", 0),
    ("D", 1),
    ("FF1", 1),
    ("FF2", 2),
    ("FF3", 3),
    ("FF4", 4),
    ("FF5", 5),
    ("FF6", 6),
    ("HH24", 2),
    ("HH12", 2),
    ("HH", 2),
    ("IDDD", 3),
    ("ID", 1),
    ("IW", 2),
    ("IYYY", 4),
    ("IYY", 3),
    ("IY", 2),
    ("I", 1),
    ("J", 1),
    ("MI", 2),
    ("MM", 2),
    ("MONTH", 0),
    ("MON", 0),
    ("MS", 3),
    ("OF", 0),
    ("Q", 1),
    ("RM", 0),
    ("SSSSS", 1),
    ("SSSS", 1),
    ("SS", 2),
    ("TZH", 0),
    ("TZM", 2),
    ("TZ", 0),
    ("US", 6),
    ("WW", 2),
    ("W", 1),
    ("YYYY", 4),
];
const SHORT_YEARS: [(&str, usize); 3] = [("YYY", 3), ("YY", 2), ("Y", 1)];

enum Part<'a> {
    Text(&'a str),
    Field { name: &'static str, written: &'a str, width: usize, is_padded: bool, suffix: &'a str },
}

/// A field is in capitals or in small letters. A month's or a day's name can also start with one capital.
fn parts(mut pattern: &str) -> Vec<Part<'_>> {
    let mut all = Vec::new();
    while let Some(first) = pattern.chars().next() {
        let plain = pattern.trim_start_matches("FX").trim_start_matches("TM");
        let rest = plain.strip_prefix("FM").or_else(|| plain.strip_prefix("fm"));
        let (is_padded, rest) = (rest.is_none() && !pattern.starts_with("TM"), rest.unwrap_or(plain));
        let is_spelt = |name: &str, own: &str| {
            own == name
                || own.eq_ignore_ascii_case(name)
                    && (!own.contains(char::is_uppercase) || ["Month", "Mon", "Day", "Dy"].contains(&own))
        };
        let field = FIELDS
            .iter()
            .chain(&SHORT_YEARS)
            .find(|(name, _)| rest.get(..name.len()).is_some_and(|own| is_spelt(name, own)));
        let (part, after) = match (field, pattern.strip_prefix('"')) {
            (Some(&(name, width)), _) => {
                let (written, after) = rest.split_at(name.len());
                let (suffix, after) =
                    after.split_at(if after.starts_with("TH") || after.starts_with("th") { 2 } else { 0 });
                (Part::Field { name, written, width, is_padded, suffix }, after)
            }
            (None, Some(quoted)) => {
                quoted.split_once('"').map_or((Part::Text(quoted), ""), |(text, after)| (Part::Text(text), after))
            }
            (None, None) => (Part::Text(&pattern[..first.len_utf8()]), &pattern[first.len_utf8()..]),
        };
        all.push(part);
        pattern = after;
    }
    all
}

fn has_percent(pattern: &str) -> bool {
    pattern
        .split('%')
        .skip(1)
        .any(|after| after.starts_with(|c: char| c.is_ascii_alphabetic() || "-_.:+369".contains(c)))
}

fn clock_number(name: &str, time: i128) -> Option<i128> {
    Some(match name {
        "HH24" => time / HOUR,
        "HH" | "HH12" => (time / HOUR + 11) % 12 + 1,
        "MI" => time / MINUTE % 60,
        "SS" => time / SECOND % 60,
        "SSSS" | "SSSSS" => time / SECOND,
        "MS" => time % SECOND / 1_000_000,
        "US" => time % SECOND / 1000,
        _ => time % SECOND / 10_i128.pow(9 - name.strip_prefix("FF")?.parse::<u32>().ok()?),
    })
}

fn date_number(name: &str, width: usize, at: NaiveDateTime) -> Option<i128> {
    let last_digits = |year: i32| if width == 4 { year } else { year % 10_i32.pow(width as u32) };
    let (weekday, week) = (at.weekday().number_from_monday() as i32, at.iso_week());
    Some(i128::from(match name {
        "YYYY" | "YYY" | "YY" | "Y" => last_digits(at.year()),
        "IYYY" | "IYY" | "IY" | "I" => last_digits(week.year()),
        "CC" => (at.year() + 99) / 100,
        "Q" => at.quarter() as i32,
        "MM" => at.month() as i32,
        "IW" => week.week() as i32,
        "WW" => at.ordinal0() as i32 / 7 + 1,
        "W" => at.day0() as i32 / 7 + 1,
        "DDD" => at.ordinal() as i32,
        "IDDD" => week.week0() as i32 * 7 + weekday,
        "DD" => at.day() as i32,
        "D" => weekday % 7 + 1,
        "ID" => weekday,
        "J" => at.date().to_epoch_days() + 2_440_588,
        "TZM" => 0,
        _ => return None,
    }))
}

/// A word, and the width that it is padded to.
fn date_word(name: &str, at: NaiveDateTime, is_zoned: bool) -> Option<(String, usize)> {
    const ROMAN: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];
    let (form, width) = match name {
        "MONTH" => ("%B", 9),
        "MON" => ("%b", 0),
        "DAY" => ("%A", 9),
        "DY" => ("%a", 0),
        "AM" | "PM" => ("%p", 0),
        "A.M." | "P.M." => return Some((at.format("%p").to_string().replace('M', ".M."), 0)),
        "RM" => (ROMAN[at.month0() as usize], 4),
        "AD" | "BC" => ("AD", 0),
        "TZ" => (if is_zoned { "UTC" } else { "" }, 0),
        "OF" | "TZH" => ("+00", 0),
        _ => return None,
    };
    Some((at.format(form).to_string(), width))
}

fn write(
    pattern: &str,
    number: impl Fn(&str, usize) -> Option<i128>,
    word: impl Fn(&str) -> Option<(String, usize)>,
) -> Result<String> {
    let mut out = String::new();
    for part in parts(pattern) {
        let Part::Field { name, written, width, is_padded, suffix } = part else {
            out += if let Part::Text(text) = part { text } else { "" };
            continue;
        };
        let like =
            |model: &str, text: &str| match (model.contains(char::is_uppercase), model.contains(char::is_lowercase)) {
                (true, false) => text.to_uppercase(),
                (false, true) => text.to_lowercase(),
                _ => text.to_owned(),
            };
        if let Some(number) = number(name, width) {
            let is_fraction = matches!(name, "MS" | "US") || name.starts_with("FF");
            let width = if is_padded || is_fraction { width + usize::from(number < 0) } else { 0 };
            let ending = if number % 100 / 10 == 1 {
                "th"
            } else {
                ["th", "st", "nd", "rd"].get((number % 10) as usize).unwrap_or(&"th")
            };
            out += &format!("{number:0width$}{}", if suffix.is_empty() { String::new() } else { like(suffix, ending) });
        } else {
            let (text, width) =
                word(name).ok_or_else(|| Error::failed(format!("to_char cannot give {written} of an interval")))?;
            out += &format!("{:<1$}", like(written, &text), if is_padded { width } else { 0 });
        }
    }
    Ok(out)
}

pub fn strftime(moment: i128, pattern: &str) -> Result<String> {
    let mut out = String::new();
    let written = write!(out, "{}", calendar::civil(moment)?.and_utc().format(pattern));
    written.map(|()| out).map_err(|_| Error::failed(format!("{pattern:?} has a % that is no field of a date")))
}

pub fn to_char(moment: i128, pattern: &str, is_zoned: bool) -> Result<String> {
    if has_percent(pattern) {
        return strftime(moment, pattern);
    }
    let at = calendar::civil(moment)?;
    let number =
        |name: &str, width| clock_number(name, moment.rem_euclid(DAY)).or_else(|| date_number(name, width, at));
    write(pattern, number, |name| date_word(name, at, is_zoned))
}

pub fn interval_to_char(own: Interval, pattern: &str) -> Result<String> {
    let [months, days, time] = calendar::parts(own);
    if has_percent(pattern) {
        return strftime(time, pattern);
    }
    let number = |name: &str, _| match name {
        "YYYY" => Some(months / 12),
        "MM" => Some(months % 12),
        "DD" => Some(days),
        _ => clock_number(name, time),
    };
    write(pattern, number, |name| {
        date_word(name, calendar::civil(time).ok()?, false).filter(|_| name.starts_with(['A', 'P']))
    })
}

fn mismatch(text: &str, pattern: &str) -> Error {
    Error::failed(format!("{text:?} is not a date in the pattern {pattern:?}"))
}

/// What the pattern leaves out is the first of its kind.
pub fn strptime(text: &str, pattern: &str) -> Result<i128> {
    let read = || {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text.trim(), StrftimeItems::new(pattern)).ok()?;
        if parsed.year_mod_100() == Some(69) && parsed.year().is_none() {
            parsed.set_year_div_100(19).ok()?;
        }
        if parsed.timestamp().is_none() {
            if parsed.to_naive_date().is_err() {
                // Each of these is refused if the text gave the field.
                let _ = (
                    parsed.set_day(1),
                    parsed.set_month(1),
                    parsed.year_mod_100().is_none().then(|| parsed.set_year(1900)),
                );
            }
            let _ = (parsed.hour_mod_12().is_none().then(|| parsed.set_hour(0)), parsed.set_minute(0));
        }
        let offset = parsed.offset().unwrap_or(0);
        Some(calendar::nanos(parsed.to_naive_datetime_with_offset(offset).ok()?) - i128::from(offset) * SECOND)
    };
    read().ok_or_else(|| mismatch(text, pattern))
}

/// The fields that a text has given so far.
#[derive(Default)]
struct Fields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    week: Option<i64>,
    weekday: Option<i64>,
    hour: i64,
    is_of_twelve: bool,
    is_afternoon: bool,
    minute: i64,
    nanos: i128,
    offset: i32,
}

impl Fields {
    /// Reads one field from the start of `text`, and gives the rest. Digits run to the next separator, if there is one.
    fn read<'a>(&mut self, name: &str, text: &'a str, most: usize) -> Option<&'a str> {
        let until = |is_part: fn(char) -> bool| text.find(|c| !is_part(c)).unwrap_or(text.len());
        let word = |form: &str, names: &mut dyn Iterator<Item = NaiveDate>| {
            let mut spelt = names.map(|date| date.format(form).to_string()).zip(1..);
            spelt
                .find(|(own, _)| text.get(..own.len()).is_some_and(|start| start.eq_ignore_ascii_case(own)))
                .map(|(own, number)| (number, &text[own.len()..]))
        };
        match name {
            "MONTH" | "MON" => {
                let (month, rest) = word(
                    if name == "MON" { "%b" } else { "%B" },
                    &mut (1..=12).filter_map(|month| NaiveDate::from_ymd_opt(2001, month, 1)),
                )?;
                self.month = Some(month);
                return Some(rest);
            }
            "DAY" | "DY" => {
                return Some(
                    word(if name == "DY" { "%a" } else { "%A" }, &mut NaiveDate::default().iter_days().take(7))?.1,
                );
            }
            "AM" | "PM" | "A.M." | "P.M." => {
                let (half, rest) = text.split_at_checked(name.len())?;
                self.is_afternoon =
                    ["am", "pm"].iter().position(|own| half.replace('.', "").eq_ignore_ascii_case(own))? == 1;
                return Some(rest);
            }
            "TZH" | "OF" => {
                let (offset, rest) = text.split_at(until(|c| c.is_ascii_digit() || "+-:".contains(c)));
                self.offset = zones::offset_seconds(offset)?;
                return Some(rest);
            }
            _ => {}
        }
        let (digits, rest) = text.split_at(until(|c| c.is_ascii_digit()).min(most));
        let number: i64 = digits.parse().ok()?;
        match name {
            "YYYY" | "IYYY" => self.year = Some(number),
            "YY" | "IY" => {
                self.year = Some(
                    number
                        + if digits.len() > 3 {
                            0
                        } else if (70..100).contains(&number) {
                            1900
                        } else {
                            2000
                        },
                )
            }
            "MM" => self.month = Some(number),
            "DD" => self.day = Some(number),
            "DDD" => self.day_of_year = Some(number),
            "IW" => self.week = Some(number),
            "ID" => self.weekday = Some(number),
            "HH24" => self.hour = number,
            "HH" | "HH12" => {
                (self.hour, self.is_of_twelve) = (Some(number).filter(|own| (1..=12).contains(own))?, true)
            }
            "MI" => self.minute = number,
            "SS" => self.nanos += i128::from(Some(number).filter(|own| *own < 60)?) * SECOND,
            "Q" => {}
            _ if matches!(name, "MS" | "US") || name.starts_with("FF") => {
                self.nanos += i128::from(number) * 10_i128.pow(9_u32.checked_sub(digits.len() as u32)?)
            }
            _ => return None,
        }
        Some(rest)
    }

    fn moment(&self) -> Option<i128> {
        let year = self.year?;
        let date = match (self.week, self.day_of_year) {
            (Some(week), _) => NaiveDate::from_isoywd_opt(
                year.try_into().ok()?,
                week as u32,
                Weekday::try_from(self.weekday.unwrap_or(1) as u8 - 1).ok()?,
            )?,
            (_, Some(day)) => NaiveDate::from_yo_opt(year.try_into().ok()?, day.try_into().ok()?)?,
            _ => calendar::date(year, self.month.unwrap_or(1), self.day.unwrap_or(1)).ok()?,
        };
        let hour = if self.is_of_twelve || self.is_afternoon {
            self.hour % 12 + 12 * i64::from(self.is_afternoon)
        } else {
            self.hour
        };
        let time = calendar::clock(hour, self.minute, self.nanos).ok().filter(|own| *own < DAY)?;
        Some(calendar::midnight(date) + time - i128::from(self.offset) * SECOND)
    }
}

pub fn to_timestamp(given: &str, pattern: &str) -> Result<i128> {
    if has_percent(pattern) {
        return strptime(given, pattern);
    }
    let (all, mut fields, mut text) = (parts(pattern), Fields::default(), given);
    for (index, part) in all.iter().enumerate() {
        if text.is_empty() {
            break;
        }
        text = match part {
            // A separator stands for any other, and can be missing.
            Part::Text(own) => own.chars().fold(text, |rest, wanted| {
                rest.strip_prefix(|c: char| {
                    wanted.is_alphanumeric() || !(c.is_alphanumeric() || wanted == ' ' && "+-".contains(c))
                })
                .unwrap_or(rest)
            }),
            Part::Field { name, width, suffix, .. } => {
                let most = if matches!(all.get(index + 1), Some(Part::Field { width: 1.., .. })) && suffix.is_empty() {
                    *width
                } else {
                    9
                };
                let rest = fields.read(name, text.trim_start(), most).ok_or_else(|| mismatch(given, pattern))?;
                rest.get(suffix.len()..).unwrap_or("")
            }
        };
    }
    fields.moment().ok_or_else(|| mismatch(given, pattern))
}
