//! What `puppi.config.ts` exports.

use puppi_core::Error;
use puppi_core::deployment::Config;
use puppi_core::setting::{self, Setting};
use serde_json::Value;

use super::field::{Field, Mistake, Parsed};
use super::retention;

pub fn config(value: &Value) -> Parsed<Config> {
    if !value.is_object() {
        return Err(Mistake::new(
            Error::project("it exports no config").hint("write `export default defineConfig({})`"),
            "",
        ));
    }
    let config = Field::root(value).object(&["name", "entry", "retention", "notify"])?;
    Ok(Config {
        name: config.optional("name", Field::string)?,
        entry: config.optional("entry", Field::string)?,
        retention: config.optional("retention", retention)?,
        webhook: config.optional("notify", |notify| notify.object(&["webhook"])?.required("webhook", webhook))?,
    })
}

fn webhook(field: &Field) -> Parsed<Setting> {
    let webhook = field.setting()?;
    if let Setting::Text(url) = &webhook {
        setting::parse_web_url(url).map_err(|error| field.refuse(error))?;
    }
    Ok(webhook)
}
