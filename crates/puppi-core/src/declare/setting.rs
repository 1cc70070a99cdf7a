//! Values that a project may keep out of its code, and the servers that they name.

use serde::Serialize;
use url::Url;

use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    /// `env("NAME")`. Only the name is ever stored.
    Env(String),
    Text(String),
}

crate::option_value!(Setting, r#"a string, or env("NAME") with the name of a variable"#, |value| {
    let variable = value["$env"].as_str().filter(|name| !name.is_empty() && !name.contains(['=', '\0', '/', ':']));
    value.as_str().map(|text| Self::Text(text.into())).or(variable.map(|name| Self::Env(name.into())))
});

impl Setting {
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Env(name) => Some(name),
            Self::Text(_) => None,
        }
    }
}

/// How long a server has to answer a new connection.
pub const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

/// Parses a URL that may hold a secret, and so is never quoted back.
fn parse_url(text: &str, schemes: &[&str]) -> Result<Url> {
    Url::parse(text.trim()).ok().filter(|url| schemes.contains(&url.scheme())).ok_or_else(|| {
        Error::failed(format!("it is not a valid {}:// URL", schemes[0]))
            .hint("a character such as #, / or @ in a password must be percent-encoded")
    })
}

pub fn parse_web_url(text: &str) -> Result<Url> {
    parse_url(text, &["https", "http"])
}

pub fn parse_scheduler_url(text: &str) -> Result<Url> {
    let mut url =
        parse_url(text, &["df"]).map_err(|error| Error::failed(error.message).hint("write it as df://HOST:50050"))?;
    url.set_port(url.port().or(Some(50050))).map_err(|()| Error::failed("it names no host"))?;
    Ok(url)
}

/// The bucket and the key of an `s3://` URL. A key may be a pattern, so nothing in it is decoded.
pub fn split_s3(text: &str) -> Option<(&str, &str)> {
    let rest = text.strip_prefix("s3://")?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
        .filter(|(bucket, _)| !bucket.is_empty() && !bucket.contains(['@', ':']))
}

pub fn parse_storage_url(text: &str) -> Result<(&str, &str)> {
    let (bucket, prefix) = split_s3(text).ok_or_else(|| Error::failed("it is not a URL such as s3://bucket/prefix"))?;
    Ok((bucket, prefix.trim_matches('/')))
}

/// Refuses a path that is a URL of any other sort.
pub fn check_path(path: &str) -> Result<()> {
    if path.trim().is_empty() {
        return Err(Error::project("the path is empty"));
    }
    if path.contains("://") && split_s3(path).is_none_or(|(_, key)| key.is_empty()) {
        return Err(Error::project("the path is a URL, and only files and s3://bucket/key can be used"));
    }
    Ok(())
}

/// `host:port`, which is all of a URL that a message may show.
pub fn address(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or("localhost"), url.port_or_known_default().unwrap_or_default())
}

/// `cause` is `None` when the server did not answer in time.
pub fn unreachable(what: &str, url: &Url, cause: Option<impl std::fmt::Display>) -> Error {
    let cause = cause.map_or(format!("no answer in {}s", CONNECT_TIMEOUT.as_secs()), |cause| cause.to_string());
    Error::unavailable(format!("cannot connect to {what} at {}: {cause}", address(url)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_shows_no_credentials() {
        assert_eq!(address(&parse_web_url("https://me:secret@hooks.test/secret").unwrap()), "hooks.test:443");
        assert!(!parse_web_url("https://me:sec#ret@hooks.test").unwrap_err().to_string().contains("sec"));
    }
}
