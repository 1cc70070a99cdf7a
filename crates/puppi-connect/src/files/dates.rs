//! Dates and times as people write them.

use chrono::format::{Item, Numeric, Parsed, StrftimeItems};
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Error, Result};
use puppi_table::Value;
use puppi_table::values::spelling::{self, DAY_NANOS, civil_date, clock, digits};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Day {
    /// Days since 1970, from a spelling that can be read only one way.
    Fixed(i32),
    /// What it is with the day first, and with the month first.
    Either(Option<i32>, Option<i32>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spelt {
    pub day: Day,
    /// Nanoseconds from midnight UTC of that day, if a time was given. With no zone, it is UTC.
    pub time: Option<i64>,
}

impl Spelt {
    /// With a `dateFormat`, a date is in that format or in ISO's.
    pub fn read(text: &str, format: Option<&DateFormat>) -> Option<Self> {
        let is_iso = |_: &Self| text.get(..10).and_then(puppi_table::values::spelling::parse_date).is_some();
        match format {
            Some(format) => format.read(text).or_else(|| Self::parse(text).filter(is_iso)),
            None => Self::parse(text),
        }
    }

    /// Reads any spelling with a four-digit year. Where the century would be a guess, it is no date.
    pub fn parse(text: &str) -> Option<Self> {
        let Some(colon) = text.find(':') else { return Some(Self { day: parse_day(text)?, time: None }) };
        let date = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
        Some(Self {
            day: parse_day(date.strip_suffix(['T', 't', ' '])?.trim_end_matches([' ', ',']))?,
            time: Some(parse_time(&text[date.len()..])?),
        })
    }

    /// `None` if it is no date in that order, or needs an order and has none.
    pub fn value(self, order: Option<Order>, declared: Option<ColumnType>) -> Option<Value<'static>> {
        let days = match (self.day, order) {
            (Day::Fixed(days), _) => days,
            (Day::Either(days, _), Some(Order::DayFirst)) | (Day::Either(_, days), Some(Order::MonthFirst)) => days?,
            (Day::Either(..), None) => return None,
        };
        Some(match (self.time, declared) {
            (None, None | Some(ColumnType::Date)) => Value::Date(days),
            (time, _) => Value::moment(i128::from(days) * DAY_NANOS + i128::from(time.unwrap_or(0)), declared),
        })
    }
}

fn parse_day(text: &str) -> Option<Day> {
    if text.len() == 10
        && let Some(days) = spelling::parse_date(text)
    {
        return Some(Day::Fixed(days));
    }
    let year = |text: &str| digits(text).filter(|_| text.len() == 4).map(|year| year as i32);
    let small = |text: &str| digits(text).filter(|_| text.len() <= 2);
    let month = |name: &str| {
        let name = name.to_ascii_lowercase();
        MONTHS
            .iter()
            .position(|full| {
                *full == name || name.len() == 3 && full.starts_with(&name) || (*full, &*name) == ("september", "sept")
            })
            .map(|index| index as u32 + 1)
    };
    if text.len() == 8 && digits(text).is_some() {
        return civil_date(
            year(&text[..4]).filter(|year| (1900..2200).contains(year))?,
            digits(&text[4..6])?,
            digits(&text[6..])?,
        )
        .map(Day::Fixed);
    }
    let mut parts = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let (a, b, c) = (parts.next()?, parts.next()?, parts.next()?);
    if parts.next().is_some() || !text.starts_with(a) || !text.ends_with(c) {
        return None;
    }
    if let Some(month) = month(b) {
        return year(a)
            .map_or_else(|| civil_date(year(c)?, month, small(a)?), |year| civil_date(year, month, small(c)?))
            .map(Day::Fixed);
    }
    if let Some(month) = month(a) {
        return civil_date(year(c)?, month, small(b)?).map(Day::Fixed);
    }
    // Numbers alone make a date only with one kind of separator between them.
    ['-', '/', '.']
        .into_iter()
        .find(|separator| text.matches(*separator).count() == 2 && text.len() == a.len() + b.len() + c.len() + 2)?;
    if let Some(year) = year(a) {
        return civil_date(year, small(b)?, small(c)?).map(Day::Fixed);
    }
    match (civil_date(year(c)?, small(b)?, small(a)?), civil_date(year(c)?, small(a)?, small(b)?)) {
        (None, None) => None,
        (Some(one), Some(other)) if one == other => Some(Day::Fixed(one)),
        (day_first, month_first) => Some(Day::Either(day_first, month_first)),
    }
}

/// `9:05`, `09:05:30.25`, `9:05 PM`; with `Z`, `UTC`, `+01`, `+0100` or `+01:00` after it.
pub fn parse_time(text: &str) -> Option<i64> {
    let (time, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !matches!(c, ':' | '.' | ',')).unwrap_or(text.len()));
    let (time, fraction) = match time.split_once(['.', ',']) {
        Some((time, fraction)) if time.matches(':').count() == 2 => (time, spelling::parse_fraction(fraction)?),
        _ => (time, 0),
    };
    let two = |text: &str| digits(text).filter(|_| text.len() == 2);
    let (hour, minutes) = time.split_once(':')?;
    let (minute, second) = minutes.split_once(':').unwrap_or((minutes, "00"));
    let rest = rest.trim_start().to_ascii_uppercase();
    let (hour, zone) = match (digits(hour)?, rest.split_at_checked(2)) {
        (hour @ 1..=12, Some((half @ ("AM" | "PM"), zone))) => {
            (hour % 12 + if half == "PM" { 12 } else { 0 }, zone.trim_start())
        }
        (hour, _) => (hour, rest.as_str()),
    };
    let offset = match zone {
        "" | "Z" | "UTC" | "GMT" => 0,
        _ => {
            let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_at_checked(2)?;
            let minutes = if minutes.is_empty() { 0 } else { two(minutes.strip_prefix(':').unwrap_or(minutes))? };
            clock(two(hours)?, minutes, 0)? * if zone.starts_with('-') { -1 } else { 1 }
        }
    };
    Some(clock(hour, two(minute)?, two(second)?)? + fraction - offset)
}

/// The `dateFormat` option, which has at least one pattern.
#[derive(Debug, Clone)]
pub struct DateFormat(Vec<Pattern>);

impl DateFormat {
    pub fn parse(patterns: &[String]) -> Result<Option<Self>> {
        let patterns = patterns.iter().map(|pattern| Pattern::parse(pattern)).collect::<Result<Vec<_>>>()?;
        Ok((!patterns.is_empty()).then_some(Self(patterns)))
    }

    /// Text that two patterns read differently is no date.
    pub fn read(&self, text: &str) -> Option<Spelt> {
        let mut readings = self.0.iter().filter_map(|pattern| pattern.read(text));
        readings.next().filter(|first| readings.all(|other| other == *first))
    }
}

/// `DD/MM/YYYY`, or the same in `strftime`'s letters.
#[derive(Debug, Clone)]
struct Pattern {
    items: Vec<Item<'static>>,
    packed_width: Option<usize>,
}

impl Pattern {
    fn parse(format: &str) -> Result<Self> {
        let strftime = if format.contains('%') { format.to_owned() } else { to_strftime(format) };
        let items = StrftimeItems::new(&strftime).parse_to_owned().ok();
        let parsed = items.map(|items| Self { packed_width: packed_width(&items), items });
        // A format must be able to read back a date that it wrote.
        let whole = |format: &Self| {
            let sample = puppi_core::Timestamp::from_timestamp(981_173_106, 0).unwrap_or_default();
            let read = format.read(&sample.format_with_items(format.items.iter()).to_string());
            matches!(read, Some(Spelt { day: Day::Fixed(days), .. }) if days == sample.date_naive().to_epoch_days())
        };
        parsed.filter(whole).ok_or_else(|| {
            Error::project(format!("the dateFormat \"{format}\" does not give a day, a month and a year"))
                .hint("write it like \"DD/MM/YYYY\" or \"M/D/YY HH:mm\"")
        })
    }

    /// A time may follow a date even where the format has none.
    fn read(&self, text: &str) -> Option<Spelt> {
        let mut parsed = Parsed::new();
        let rest = chrono::format::parse_and_remainder(&mut parsed, text, self.items.iter()).ok()?;
        let date = parsed.to_naive_date().ok().filter(|date| chrono::Datelike::year(date) >= 1000)?;
        if self.packed_width.is_some_and(|width| width != text.len() - rest.len()) {
            return None;
        }
        let time = match parsed.hour_mod_12() {
            Some(_) if !rest.is_empty() => return None,
            Some(_) => {
                let since_midnight = parsed.to_naive_time().ok()? - chrono::NaiveTime::MIN;
                Some(
                    since_midnight.num_nanoseconds()?
                        - i64::from(parsed.offset().unwrap_or(0)) * spelling::SECOND_NANOS,
                )
            }
            None if rest.is_empty() => None,
            None => Some(parse_time(rest.strip_prefix(['T', ' '])?)?),
        };
        Some(Spelt { day: Day::Fixed(date.to_epoch_days()), time })
    }
}

/// How long the text must be where numbers have nothing between them, since `2024111` could be either of two days.
fn packed_width(items: &[Item]) -> Option<usize> {
    let width = |item: &Item| match item {
        Item::Numeric(Numeric::Year, _) => Some(4),
        Item::Numeric(Numeric::Ordinal, _) => Some(3),
        Item::Numeric(..) => Some(2),
        Item::OwnedLiteral(text) | Item::OwnedSpace(text) => Some(text.len()),
        _ => None,
    };
    let is_packed = items.windows(2).any(|pair| matches!(pair, [Item::Numeric(..), Item::Numeric(..)]));
    if is_packed { items.iter().map(width).sum() } else { None }
}

fn to_strftime(format: &str) -> String {
    let twelve_hours = format.contains(['a', 'A']);
    let mut out = String::new();
    for run in format.replace(".SSS", "S").chars().collect::<Vec<_>>().chunk_by(|a, b| a == b) {
        let letter = match (run[0].to_ascii_lowercase(), run.len()) {
            ('y', 2) => "%y",
            ('y', _) => "%Y",
            // As in spreadsheets, `mm` after an hour is minutes.
            ('m', _) if out.contains("%H") && !out.contains("%M") || out.contains("%I") && !out.contains("%M") => "%M",
            ('m', 1 | 2) => "%m",
            ('m', _) => "%B",
            ('d', 1 | 2) => "%d",
            ('d', _) => "%A",
            ('h', _) => {
                if twelve_hours {
                    "%I"
                } else {
                    "%H"
                }
            }
            ('s', _) if run[0] == 'S' && out.contains("%S") => "%.f",
            ('s', _) => "%S",
            ('a', _) => "%p",
            ('z', _) => "%z",
            _ => {
                out.extend(run);
                continue;
            }
        };
        out.push_str(letter);
    }
    out
}
