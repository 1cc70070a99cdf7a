//! The `postgres` option of a source, and the URL that it shares with a destination.

use puppi_core::Error;
use puppi_core::declare::asset::Producer;
use puppi_core::declare::setting::{self, Setting};

use super::field::{Field, OptionError, Parsed};

pub fn source(field: &Field) -> Parsed<Producer> {
    let options = field.object(&["url", "query"])?;
    Ok(Producer::Postgres { url: options.required("url", url)?, query: options.required("query", Field::string)? })
}

/// A mistake here points at no line, since the line would show the password.
pub fn url(field: &Field) -> Parsed<Setting> {
    let url = field.setting()?;
    let Setting::Text(text) = &url else { return Ok(url) };
    let error = match setting::parse_postgres_url(text) {
        Ok(parsed) if !setting::has_password(&parsed) => return Ok(url),
        Ok(_) => Error::project("a URL with a password would be stored with the deployment")
            .hint("put it in the environment or in .env, and write env(\"NAME\")"),
        Err(error) => error,
    };
    Err(OptionError { word: None, ..field.refuse(error) })
}
