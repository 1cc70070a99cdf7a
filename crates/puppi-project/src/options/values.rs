//! Values that several kinds of declaration take.

use puppi_core::declare::asset::Compute;
use puppi_core::declare::options::values::Length;
use puppi_core::declare::options::{self, OptionError, Parsed};
use puppi_core::declare::retention::Retention;
use puppi_core::declare::schedule::Schedule;
use puppi_core::declare::setting::{self, Setting};
use puppi_core::{AssetKey, Error, Result, option_value};
use serde::Deserialize;
use serde_json::{Value, json};

pub fn key(text: &str) -> Parsed<AssetKey> {
    text.parse().map_err(|error| OptionError::new(error, text))
}

/// The one of these options that is given, and its value.
pub fn one_of<'a>(declaration: &'a Value, names: &[&'static str]) -> Parsed<(&'static str, &'a Value)> {
    let given = names.iter().map(|name| (*name, &declaration[name])).filter(|(_, value)| !value.is_null());
    itertools::Itertools::exactly_one(given).map_err(|_| OptionError::not_one_of("", names))
}

/// A key, or what `source` or `model` returned.
pub struct AssetName(pub String);

option_value!(AssetName, "an asset or its key", |value| Some(Self(value.get("key").unwrap_or(value).as_str()?.into())));

#[derive(Default)]
pub struct Retries(pub u32);

option_value!(Retries, "a whole number, from 0 to 100", |value| {
    value.as_u64().filter(|times| *times <= 100).map(|times| Self(times as u32))
});

#[derive(Deserialize)]
pub struct ScheduleOptions {
    cron: Option<String>,
    timezone: Option<String>,
    every: Option<Length>,
}

impl ScheduleOptions {
    pub fn validate(self) -> Parsed<Schedule> {
        match (self.cron, self.every) {
            (Some(cron), None) => {
                Schedule::cron(&cron, self.timezone.as_deref()).map_err(|error| OptionError::at("schedule", error))
            }
            (None, Some(_)) if self.timezone.is_some() => {
                Err(OptionError::at("schedule.timezone", Error::project("only `cron` has one")))
            }
            (None, Some(Length(period))) if period.as_secs() == 0 => {
                Err(OptionError::at("schedule.every", Error::project("it must be at least \"1s\"")))
            }
            (None, Some(Length(period))) => Ok(Schedule::Every(period)),
            _ => Err(OptionError::not_one_of("schedule", &["cron", "every"])),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetentionOptions {
    keep: Option<u64>,
    max_age: Option<Length>,
}

impl From<RetentionOptions> for Retention {
    fn from(options: RetentionOptions) -> Self {
        Self { keep: options.keep, max_age: options.max_age.map(|age| age.0) }
    }
}

pub fn compute(value: &Value) -> Parsed<Compute> {
    #[derive(Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Named {
        Local,
    }

    #[derive(Deserialize)]
    struct Cluster {
        ballista: Setting,
    }

    if value.is_string() {
        return options::parse("compute", value).map(|Named::Local| Compute::Local);
    }
    let Cluster { ballista } = options::parse("compute", value)?;
    url("compute.ballista", ballista, |url| setting::parse_scheduler_url(url).map(drop)).map(Compute::Ballista)
}

/// A URL that is written out is checked now, and one from `env` when it is used.
pub fn url(path: &str, url: Setting, check: fn(&str) -> Result<()>) -> Parsed<Setting> {
    if let Setting::Text(text) = &url {
        check(text).map_err(|error| OptionError::at(path, error).on(&json!(text)))?;
    }
    Ok(url)
}
