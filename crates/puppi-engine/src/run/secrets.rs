//! Secrets from the environment or `.env`. Each one that is given out is masked from then on.

use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use puppi_core::{Error, Result};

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

    fn look_in_file(&self, name: &str) -> Result<Option<String>> {
        let text = match std::fs::read_to_string(&self.file) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| Error::failed(format!("cannot read .env: {cause}")))?,
        };
        let mut found = None;
        for (index, entry) in dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes()).enumerate() {
            // The parser's own message would quote the line, secret and all.
            let malformed = |_| {
                Error::failed(format!("entry {} of .env is not NAME=value", index + 1))
                    .hint("put a value with spaces in quotes")
            };
            let (known, value) = entry.map_err(malformed)?;
            found = if known == name { Some(value) } else { found };
        }
        Ok(found)
    }

    pub fn mask(&self, text: String) -> String {
        self.spellings
            .read()
            .iter()
            .fold(text, |text, secret| if text.contains(secret) { text.replace(secret, MASK) } else { text })
    }
}

/// The forms in which a secret turns up in messages: as it is, escaped, in a URL, by the line, or as a URL's password.
fn spellings(secret: &str) -> Vec<String> {
    let escaped = serde_json::Value::from(secret).to_string();
    let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let in_path = [("+", "%20"), ("%21", "!"), ("%27", "'"), ("%28", "("), ("%29", ")"), ("%7E", "~")];
    let in_path = in_path.iter().fold(in_form.clone(), |text, (from, to)| text.replace(from, to));
    let password = url::Url::parse(secret).ok().and_then(|url| url.password().map(String::from));
    let lines = secret.lines().map(|line| line.trim().to_owned());
    [secret.to_owned(), escaped[1..escaped.len() - 1].to_owned(), in_form, in_path]
        .into_iter()
        .chain(password)
        .chain(lines)
        .collect()
}
