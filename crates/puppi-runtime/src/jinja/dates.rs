//! Python's `datetime`.

use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::sync::Arc;

use arrow::array::timezone::Tz;
use chrono::{
    DateTime, Datelike, FixedOffset, Local, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike, Utc,
};
use minijinja::Value;
use minijinja::value::{DynObject, Object, ObjectRepr};

use super::objects::{Arguments, CALL, Outcome, fault, function, giving, object};

/// A date, or a time as a clock shows it.
#[derive(Clone, Copy)]
pub struct Moment {
    pub at: NaiveDateTime,
    pub offset: Option<FixedOffset>,
    pub is_date: bool,
}

#[derive(Clone, Copy)]
struct Length(TimeDelta);

const PARTS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "microsecond"];

impl Moment {
    pub fn in_utc(at: DateTime<Utc>) -> Self {
        Self { at: at.naive_utc(), offset: Some(Utc.fix()), is_date: false }
    }

    fn with_no_zone(at: NaiveDateTime, is_date: bool) -> Self {
        Self { at: if is_date { at.date().into() } else { at }, offset: None, is_date }
    }

    fn utc(self) -> NaiveDateTime {
        self.offset.map_or(self.at, |offset| self.at - offset)
    }

    fn in_zone(self, zone: &str) -> Outcome<Self> {
        let offset = zone.parse::<Tz>().map_err(fault)?.offset_from_utc_datetime(&self.utc()).fix();
        Ok(Self { at: self.utc() + offset, offset: Some(offset), is_date: false })
    }

    fn parts(self) -> [i64; 7] {
        let at = self.at;
        [at.year() as u32, at.month(), at.day(), at.hour(), at.minute(), at.second(), at.nanosecond() / 1000]
            .map(i64::from)
    }

    /// With the parts that the arguments give.
    fn replaced(self, given: &Arguments) -> Outcome {
        let mut parts = self.parts();
        for (place, part) in parts.iter_mut().enumerate() {
            *part = given.number(place, PARTS[place])?.unwrap_or(*part);
        }
        let [year, month, day, hour, minute, second, micros] = parts.map(|own| own as u32);
        let at = NaiveDate::from_ymd_opt(year as i32, month, day)
            .and_then(|own| own.and_hms_micro_opt(hour, minute, second, micros));
        let at = at.ok_or_else(|| fault("there is no such date"))?;
        let offset = match given.given_text(7, "tzinfo") {
            Some(zone) => {
                zone.parse::<Tz>().map_err(fault)?.offset_from_local_datetime(&at).latest().map(|own| own.fix())
            }
            None => self.offset.filter(|_| given.get(7, "tzinfo").is_none()),
        };
        Ok(Value::from_object(Self { at, offset, ..self }))
    }

    fn formatted(self, pattern: &str) -> Outcome<String> {
        let (mut text, pattern) = (String::new(), pattern.replace("%f", "%6f"));
        let written = match self.offset {
            Some(offset) => write!(text, "{}", offset.from_utc_datetime(&self.utc()).format(&pattern)),
            None => write!(text, "{}", self.at.format(&pattern)),
        };
        written.map(|()| text).map_err(|_| fault(format!("\"{pattern}\" is no format for {self:?}")))
    }

    fn spelt(self, separator: &str) -> String {
        let fraction = if self.at.nanosecond() >= 1000 { ".%f" } else { "" };
        let time = format!("{separator}%H:%M:%S{fraction}{}", self.offset.map_or("", |_| "%:z"));
        self.formatted(&format!("%Y-%m-%d{}", if self.is_date { "" } else { &time })).unwrap_or_default()
    }
}

impl fmt::Debug for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelt(" "))
    }
}

impl Object for Moment {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let own = **self;
        Some(match key.as_str()? {
            name if let Some(place) = PARTS.iter().position(|own| *own == name) => own.parts()[place].into(),
            "strftime" => function(move |given| own.formatted(&given.text(0, "format")?).map(Value::from)),
            "isoformat" => {
                function(move |given| Ok(own.spelt(&given.given_text(0, "sep").unwrap_or("T".into())).into()))
            }
            "replace" => function(move |given| own.replaced(&given)),
            "astimezone" => function(move |given| own.in_zone(&given.text(0, "tz")?).map(Value::from_object)),
            "date" => giving(Value::from_object(Self::with_no_zone(own.at, true))),
            "weekday" => giving(own.at.weekday().num_days_from_monday()),
            "isoweekday" => giving(own.at.weekday().number_from_monday()),
            "timestamp" => giving(own.utc().and_utc().timestamp_micros() as f64 / 1e6),
            _ => return None,
        })
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.utc().cmp(&other.downcast_ref::<Self>()?.utc()))
    }
}

impl fmt::Debug for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (days, seconds) = (self.0.num_seconds().div_euclid(86_400), self.0.num_seconds().rem_euclid(86_400));
        if days != 0 {
            write!(f, "{days} day{}, ", if days.abs() == 1 { "" } else { "s" })?;
        }
        write!(f, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    }
}

impl Object for Length {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match key.as_str()? {
            "days" => self.0.num_seconds().div_euclid(86_400).into(),
            "seconds" => self.0.num_seconds().rem_euclid(86_400).into(),
            "total_seconds" => giving(self.0.as_seconds_f64()),
            _ => return None,
        })
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast_ref::<Self>()?.0))
    }
}

/// `None` unless they are dates or lengths of time that can be added, or with a negative sign, subtracted.
pub fn add(left: &Value, sign: i32, right: &Value) -> Option<Value> {
    let (moment, length) = (Value::downcast_object_ref::<Moment>, Value::downcast_object_ref::<Length>);
    Some(match (moment(left), length(left), moment(right), length(right)) {
        (Some(own), .., Some(Length(by))) => {
            let by = if own.is_date { TimeDelta::days(by.num_seconds().div_euclid(86_400)) } else { *by };
            Value::from_object(Moment { at: own.at.checked_add_signed(by * sign)?, ..*own })
        }
        (_, Some(_), Some(_), _) if sign > 0 => add(right, sign, left)?,
        (Some(own), _, Some(other), _) if sign < 0 => Value::from_object(Length(own.utc() - other.utc())),
        (_, Some(own), _, Some(other)) => Value::from_object(Length(own.0.checked_add(&(other.0 * sign))?)),
        _ => return None,
    })
}

/// `modules.datetime`. It tells the time by `clock`.
pub fn module(clock: impl Fn() -> DateTime<Utc> + Clone + Send + Sync + 'static) -> Value {
    object("datetime", move |name| match name {
        "date" | "datetime" => Some(class(name == "date", clock.clone())),
        "timedelta" => Some(function(length)),
        "timezone" => Some(object("timezone", |name| (name == "utc").then(|| "UTC".into()))),
        _ => None,
    })
}

fn class(is_date: bool, clock: impl Fn() -> DateTime<Utc> + Clone + Send + Sync + 'static) -> Value {
    let plain = move |at| Value::from_object(Moment::with_no_zone(at, is_date));
    let parsed = move |text: &str, pattern: &str| {
        let pattern = pattern.replace(".%f", "%.f");
        let at = NaiveDateTime::parse_from_str(text, &pattern)
            .or_else(|_| NaiveDate::parse_from_str(text, &pattern).map(Into::into));
        let offset = DateTime::parse_from_str(text, &pattern).ok().map(|own| *own.offset());
        let moment = at.map(|at| Value::from_object(Moment { offset, ..Moment::with_no_zone(at, is_date) }));
        moment.map_err(|cause| fault(format!("\"{text}\" does not have the format \"{pattern}\": {cause}")))
    };
    object(if is_date { "date" } else { "datetime" }, move |name| {
        let clock = clock.clone();
        Some(match name {
            CALL => function(move |given| Moment::with_no_zone(NaiveDateTime::default(), is_date).replaced(&given)),
            "utcnow" => function(move |_| Ok(plain(clock().naive_utc()))),
            "now" | "today" => function(move |given| match given.given_text(0, "tz") {
                Some(zone) => Moment::in_utc(clock()).in_zone(&zone).map(Value::from_object),
                None => Ok(plain(clock().with_timezone(&Local).naive_local())),
            }),
            "strptime" => function(move |given| parsed(&given.text(0, "text")?, &given.text(1, "format")?)),
            "fromisoformat" => function(move |given| {
                let text = given.text(0, "text")?.replacen(' ', "T", 1);
                let or_else = |found: Outcome, pattern| found.or_else(|_| parsed(&text, pattern));
                ["%FT%T%.f%#z", "%FT%T%.f", "%FT%R"].into_iter().fold(parsed(&text, "%F"), or_else)
            }),
            _ => return None,
        })
    })
}

fn length(given: Arguments) -> Outcome {
    let units = [
        ("days", 864e8),
        ("seconds", 1e6),
        ("microseconds", 1.0),
        ("milliseconds", 1e3),
        ("minutes", 6e7),
        ("hours", 36e8),
        ("weeks", 6048e8),
    ];
    if let Some(name) = given.named.keys().find(|name| units.iter().all(|(own, _)| own != name)) {
        return Err(fault(format!("timedelta takes no `{name}`")));
    }
    let each = units
        .iter()
        .enumerate()
        .filter_map(|(place, (name, micros))| Some(f64::try_from(given.get(place, name)?).map(|own| own * micros)));
    Ok(Value::from_object(Length(TimeDelta::microseconds(each.sum::<Outcome<f64>>()?.round() as i64))))
}
