//! A `postgres://` URL, read as `psql` reads it. It may have several hosts, which a web address cannot.

use std::collections::BTreeMap;

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::options::{OptionError, Parsed};
use super::setting::Setting;
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 5432;

/// Its settings, by the names that PostgreSQL gives them. `host` and `port` are lists with commas.
#[derive(Clone, Default)]
pub struct PostgresUrl(pub BTreeMap<String, String>);

impl PostgresUrl {
    /// The text may hold a secret, and so is never quoted back.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text.trim()).filter(|url| url.ports().is_some()).ok_or_else(|| {
            Error::failed("it is not a valid postgres:// URL")
                .hint("a character such as /, % or @ in a password must be percent-encoded")
        })
    }

    fn read(text: &str) -> Option<Self> {
        let rest = text.strip_prefix("postgres://").or(text.strip_prefix("postgresql://"))?;
        let before_path = rest.split('/').next()?;
        let (login, rest) = before_path.rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        // An @ here follows a slash in a password, whose start would be shown as the host.
        let (servers, database) = Some(rest).filter(|rest| !rest.contains('@'))?.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers
            .split(',')
            .map(|server| server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, "")))
            .map(|(host, port)| (host.trim_matches(['[', ']']), port))
            .unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
        let named = query.split('&').filter(|setting| !setting.is_empty()).map(|setting| setting.split_once('='));
        let decode = |text| percent_decode_str(text).decode_utf8().ok().map(String::from);
        let settings =
            parts.into_iter().filter(|(_, value)| !value.trim_matches(',').is_empty()).map(Some).chain(named);
        settings.map(|setting| decode(setting?.0).zip(decode(setting?.1))).collect::<Option<_>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// One for all the hosts, or one for each.
    pub fn ports(&self) -> Option<Vec<u16>> {
        let port = |port: &str| if port.is_empty() { Some(DEFAULT_PORT) } else { port.parse().ok() };
        self.get("port").unwrap_or_default().split(',').map(port).collect()
    }

    /// Each `host:port`, which is all of a URL that a message may show.
    pub fn address(&self) -> String {
        let hosts = self.get("host").or(self.get("hostaddr")).unwrap_or("localhost").split(',');
        hosts
            .zip(self.ports().unwrap_or_default().iter().cycle())
            .map(|(host, port)| format!("{host}:{port}"))
            .join(",")
    }

    /// Refuses a URL that is written out and is not valid, or has a password.
    /// The error points at no line, since the line would show the password.
    pub fn check_option(path: &str, url: &Setting) -> Parsed<()> {
        let Setting::Text(text) = url else { return Ok(()) };
        let error = match Self::parse(text) {
            Ok(url) if url.get("password").or(url.get("sslpassword")).is_none() => return Ok(()),
            Ok(_) => Error::project("a URL with a password would be stored with the deployment")
                .hint("put it in the environment or in .env, and write env(\"NAME\")"),
            Err(error) => error,
        };
        Err(OptionError { error: error.within(path), word: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_every_host_and_no_password() {
        for (text, address, password) in [
            ("postgres://me:se%2Fc#r@t@db/shop", "db:5432", Some("se/c#r@t")),
            ("postgres:///shop?host=db&port=7&password=a+b", "db:7", Some("a+b")),
            ("postgresql://me@/shop?host=/run/postgresql", "/run/postgresql:5432", None),
            ("postgres://%2Ftmp:9", "/tmp:9", None),
            ("postgres://a:1,b,[::1]:3,[::2]/shop", "a:1,b:5432,::1:3,::2:5432", None),
            ("postgres://ignored/shop?host=a,b&port=6", "a:6,b:6", None),
        ] {
            let url = PostgresUrl::parse(text).unwrap();
            assert_eq!((url.address().as_str(), url.get("password")), (address, password));
        }
        for text in ["postgres://me:sec/ret@db", "postgres://me:12/sec@db", "postgres://db?sec", "mysql://sec"] {
            assert!(!PostgresUrl::parse(text).err().unwrap().to_string().contains("sec"));
        }
    }
}
