//! Secrets from the environment or `.env`. Each one that is given out is masked from then on.

use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use puppi_core::setting::Setting;
use puppi_core::{Error, Result};
use puppi_table::S3Access;

const MASK: &str = "***";
/// Masking anything shorter would garble the log, and show what it was by the gaps.
const SHORTEST: usize = 4;

pub(crate) struct Secrets {
    file: PathBuf,
    /// Longest first, so that no part of a secret is left beside a mask.
    spellings: RwLock<Vec<String>>,
}

impl Secrets {
    pub fn new(root: &Path) -> Self {
        Self { file: root.join(".env"), spellings: RwLock::default() }
    }

    pub fn reveal(&self, name: &str) -> Result<Option<String>> {
        let value = match std::env::var(name) {
            Ok(value) => Some(value),
            Err(_) => self.look_in_file(name)?,
        };
        let mut known = self.spellings.write();
        known.extend(value.iter().flat_map(|value| spellings(value)).filter(|spelling| spelling.len() >= SHORTEST));
        known.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        known.dedup();
        Ok(value)
    }

    pub fn resolve(&self, setting: &Setting) -> Result<String> {
        match setting {
            Setting::Text(text) => Ok(text.clone()),
            Setting::Env(name) => self
                .reveal(name)?
                .filter(|value| !value.is_empty())
                .ok_or_else(|| Error::failed(format!("{name} is not set in the environment or in .env"))),
        }
    }

    /// The environment's variables come last, and so win.
    pub fn s3_access(&self) -> Result<S3Access> {
        let set = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let all: Vec<_> = self.in_file()?.into_iter().chain(set).filter(|(name, _)| name.starts_with("AWS_")).collect();
        for (name, _) in all.iter().filter(|(name, _)| name.contains("SECRET") || name.ends_with("TOKEN")) {
            self.reveal(name)?;
        }
        Ok(S3Access(all))
    }

    fn look_in_file(&self, name: &str) -> Result<Option<String>> {
        Ok(self.in_file()?.into_iter().rfind(|(known, _)| known == name).map(|(_, value)| value))
    }

    fn in_file(&self) -> Result<Vec<(String, String)>> {
        let text = match std::fs::read_to_string(&self.file) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.map_err(|cause| Error::failed(format!("cannot read .env: {cause}")))?,
        };
        Ok(entries(text.trim_start_matches('\u{feff}')).map(|(name, value)| (name.to_owned(), value)).collect())
    }

    pub fn mask(&self, text: String) -> String {
        self.spellings
            .read()
            .iter()
            .fold(text, |text, secret| if text.contains(secret) { text.replace(secret, MASK) } else { text })
    }
}

/// Reads `.env` as Node does. The crates for it expand `$`, which cuts a password short in silence.
fn entries(mut rest: &str) -> impl Iterator<Item = (&str, String)> {
    std::iter::from_fn(move || {
        loop {
            let line = rest.split_inclusive('\n').next()?;
            let assignment = line.split_once('=').filter(|_| !line.trim_start().starts_with('#'));
            let Some((name, plain)) = assignment else {
                rest = &rest[line.len()..];
                continue;
            };
            let given = rest[name.len() + 1..].trim_start_matches([' ', '\t']);
            let quoted = ['"', '\'', '`']
                .into_iter()
                .find_map(|quote| Some((quote, given.strip_prefix(quote)?.split_once(quote)?)));
            let value;
            (value, rest) = match quoted {
                Some(('"', (inside, after))) => (inside.replace("\\n", "\n"), after),
                Some((_, (inside, after))) => (inside.to_owned(), after),
                None => (plain.split(" #").next().unwrap_or_default().trim().to_owned(), &rest[line.len()..]),
            };
            return Some((name.trim().trim_start_matches("export ").trim(), value));
        }
    })
}

/// The forms in which a secret turns up in messages: as it is, escaped, in a URL, by the line, or as a URL's password.
fn spellings(secret: &str) -> Vec<String> {
    let escaped = serde_json::Value::from(secret).to_string();
    let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let in_path = [("+", "%20"), ("%21", "!"), ("%27", "'"), ("%28", "("), ("%29", ")"), ("%7E", "~")];
    let in_path = in_path.iter().fold(in_form.clone(), |text, (from, to)| text.replace(from, to));
    let password = url::Url::parse(secret).ok().and_then(|url| url.password().map(String::from));
    // As `console.log` shows a string inside an object: with its own escapes, and cut at this length.
    let inspected = escaped[1..escaped.len() - 1].replace("\\\"", "\"");
    let inspected = [inspected.replace('\'', "\\'"), inspected, secret.chars().take(10_000).collect()];
    let lines = secret.lines().map(|line| line.trim().to_owned());
    [secret.to_owned(), escaped[1..escaped.len() - 1].to_owned(), in_form, in_path]
        .into_iter()
        .chain(inspected)
        .chain(password)
        .chain(lines)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_kept_as_written() {
        let text = "# A=no\nA=pa$word#1 # why\r\nexport B = 'x # y'\n\nC=\"two\nD=lines\\n\" # E=no\nF=";
        let expected = [("A", "pa$word#1"), ("B", "x # y"), ("C", "two\nD=lines\n"), ("F", "")];
        assert_eq!(entries(text).collect::<Vec<_>>(), expected.map(|(name, value)| (name, value.to_owned())));
    }
}
