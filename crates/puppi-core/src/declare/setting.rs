//! Values that a project may keep out of its code, and the servers that they name.

use serde::Serialize;
use url::Url;

use super::options::{OptionError, Parsed};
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

/// Refuses a PostgreSQL URL that is written out and is not valid, or has a password.
/// The error points at no line, since the line would show the password.
pub fn check_postgres_option(path: &str, url: &Setting) -> Parsed<()> {
    let Setting::Text(text) = url else { return Ok(()) };
    let error = match parse_postgres_url(text) {
        Ok(parsed) if !has_password(&parsed) => return Ok(()),
        Ok(_) => Error::project("a URL with a password would be stored with the deployment")
            .hint("put it in the environment or in .env, and write env(\"NAME\")"),
        Err(error) => error,
    };
    Err(OptionError { error: error.within(path), word: None })
}

/// How long a server has to answer a new connection.
pub const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

/// Parses a URL that may hold a secret, and so is never quoted back.
pub fn parse_url(text: &str, schemes: &[&str]) -> Result<Url> {
    Url::parse(text.trim()).ok().filter(|url| schemes.contains(&url.scheme())).ok_or_else(|| {
        Error::failed(format!("it is not a valid {}:// URL", schemes[0]))
            .hint("a character such as #, / or @ in a password must be percent-encoded")
    })
}

pub fn parse_postgres_url(text: &str) -> Result<Url> {
    parse_url(text, &["postgres", "postgresql"])
}

pub fn parse_web_url(text: &str) -> Result<Url> {
    parse_url(text, &["https", "http"])
}

pub fn parse_scheduler_url(text: &str) -> Result<Url> {
    let mut url = parse_url(text, &["df"])?;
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

fn has_password(url: &Url) -> bool {
    url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password")
}

/// `host:port`, which is all of a URL that a message may show.
pub fn address(url: &Url) -> String {
    let option = |wanted| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned());
    let host = option("host").or(url.host_str().map(String::from)).unwrap_or("localhost".into());
    let port = option("port").or(url.port_or_known_default().map(|port| port.to_string()));
    format!("{host}:{}", port.unwrap_or("5432".into()))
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
        for (url, shown) in [
            ("postgres://me:secret@db/shop", "db:5432"),
            ("postgres:///shop?host=db&port=7&password=secret", "db:7"),
            ("https://hooks.test/secret", "hooks.test:443"),
        ] {
            assert_eq!(address(&Url::parse(url).unwrap()), shown);
        }
        assert!(!parse_postgres_url("postgres://me:sec#ret@db").unwrap_err().to_string().contains("sec"));
    }
}
