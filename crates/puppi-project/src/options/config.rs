//! What `puppi.config.ts` exports.

use puppi_core::declare::asset::Compute;
use puppi_core::declare::deployment::{Config, Locations};
use puppi_core::declare::setting::{self, Setting};
use puppi_core::{Error, Result};
use serde_json::Value;

use super::field::{Field, OptionError, Parsed};
use super::{postgres, retention};

pub fn config(value: &Value) -> Parsed<(Config, Locations)> {
    if !value.is_object() {
        return Err(OptionError::new(
            Error::project("it exports no config").hint("write `export default defineConfig({})`"),
            "",
        ));
    }
    let options =
        Field::root(value).object(&["name", "entry", "retention", "notify", "catalog", "storage", "compute"])?;
    let webhook = |field: &Field| url(field, |url| setting::parse_web_url(url).map(drop));
    let config = Config {
        name: options.optional("name", Field::string)?,
        entry: options.optional("entry", Field::string)?,
        retention: options.optional("retention", retention)?,
        webhook: options.optional("notify", |notify| notify.object(&["webhook"])?.required("webhook", webhook))?,
        compute: options.optional("compute", compute)?,
    };
    Ok((config, locations(value)?))
}

pub fn locations(value: &Value) -> Parsed<Locations> {
    let options = Field::root(value);
    Ok(Locations {
        catalog: options.optional("catalog", postgres::url)?,
        storage: options.optional("storage", |field| url(field, |url| setting::parse_storage_url(url).map(drop)))?,
    })
}

pub fn compute(field: &Field) -> Parsed<Compute> {
    if field.value.is_string() {
        return field.choice(&[("local", ())]).map(|()| Compute::Local);
    }
    let scheduler = |field: &Field| url(field, |url| setting::parse_scheduler_url(url).map(drop));
    field.object(&["ballista"])?.required("ballista", scheduler).map(Compute::Ballista)
}

/// One that is written out is checked now, and one from `env` when it is used.
fn url(field: &Field, check: fn(&str) -> Result<()>) -> Parsed<Setting> {
    let url = field.setting()?;
    if let Setting::Text(text) = &url {
        check(text).map_err(|error| field.refuse(error))?;
    }
    Ok(url)
}
