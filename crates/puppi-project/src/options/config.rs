//! The settings in a project's config file.

use puppi_core::declare::deployment::{Config, Locations};
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::options::{Parsed, check_names, names, part};
use puppi_core::declare::postgres_url::PostgresUrl;
use puppi_core::declare::setting::{self, Setting};
use serde::Deserialize;
use serde_json::Value;

use super::values::{RetentionOptions, compute, url};

#[derive(Deserialize)]
struct Options {
    name: Option<String>,
    entry: Option<String>,
    retention: Option<RetentionOptions>,
    notify: Option<Notify>,
    compute: Option<Value>,
    #[serde(default)]
    dialect: Dialect,
}

#[derive(Deserialize)]
struct Notify {
    webhook: Setting,
}

#[derive(Deserialize)]
struct LocationOptions {
    catalog: Option<Setting>,
    storage: Option<Setting>,
}

/// The file may have these `others` too.
pub fn config(value: &Value, others: &[&'static str]) -> Parsed<(Config, Locations)> {
    check_names(value, &[names::<Options>(), names::<LocationOptions>(), others].concat())?;
    let options: Options = part(value)?;
    let webhook = |Notify { webhook }| url("notify.webhook", webhook, |url| setting::parse_web_url(url).map(drop));
    let config = Config {
        name: options.name,
        entry: options.entry,
        retention: options.retention.map(Into::into),
        webhook: options.notify.map(webhook).transpose()?,
        compute: options.compute.as_ref().map(compute).transpose()?,
        dialect: options.dialect,
    };
    Ok((config, locations(value)?))
}

pub fn locations(value: &Value) -> Parsed<Locations> {
    let LocationOptions { catalog, storage } = part(value)?;
    catalog.iter().try_for_each(|url| PostgresUrl::check_option("catalog", url))?;
    let storage = storage.map(|storage| url("storage", storage, |url| setting::parse_storage_url(url).map(drop)));
    Ok(Locations { catalog, storage: storage.transpose()? })
}
