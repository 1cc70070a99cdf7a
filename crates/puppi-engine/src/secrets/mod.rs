//! Variables from the environment or `.env`, and keeping the secret ones out of logs, errors and deployments.

mod dotenv;
mod spellings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use parking_lot::RwLock;
use puppi_connect::Variables;
use puppi_core::declare::deployment::Manifest;
use puppi_core::declare::setting::Setting;
use puppi_core::{Environment, Error, Hint, Result, Step};
use puppi_project::FRONTENDS;
use puppi_table::S3Access;

use self::spellings::{is_secret_name, secrets_within, spellings};
use crate::Project;

const MASK: &str = "***";
/// Masking anything shorter would garble the log, and show what it was by the gaps.
const SHORTEST: usize = 4;
/// The same, for a value that only its name marks as a secret.
const SHORTEST_GUESSED: usize = 6;
/// A shorter value may be in a declaration by chance.
const SHORTEST_IN_DECLARATION: usize = 12;

pub(crate) struct Secrets {
    root: PathBuf,
    /// As it was when the operation began.
    file: Result<Vec<(String, String)>>,
    /// Each value that its name, or its place in a URL, marks as a secret; and that name.
    guessed: BTreeMap<String, String>,
    masked: RwLock<Masked>,
}

#[derive(Default)]
struct Masked {
    secrets: BTreeSet<String>,
    /// Longest first, so that no part of a secret is left beside a mask.
    spellings: Vec<String>,
}

impl Secrets {
    /// For the catalog and the storage, which all environments share. It masks only what it gives out.
    pub fn new(root: &Path) -> Self {
        Self::from_files(root, &[".env"])
    }

    /// Like [`Secrets::new`], with the environment's own file over `.env`.
    pub fn of_environment(root: &Path, environment: &Environment) -> Self {
        Self::from_files(root, &[".env", &format!(".env.{environment}")])
    }

    fn from_files(root: &Path, names: &[&str]) -> Self {
        let entries = |name: &&str| match std::fs::read_to_string(root.join(name)) {
            Ok(text) => Ok(dotenv::entries(text.trim_start_matches('\u{feff}'))
                .map(|(name, value)| (name.into(), value))
                .collect()),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(cause) => Err(Error::failed(format!("cannot read {name}: {cause}"))),
        };
        let file = names.iter().map(entries).flatten_ok().collect();
        Self { root: root.to_owned(), file, guessed: BTreeMap::new(), masked: RwLock::default() }
    }

    /// For running the project's code. Every secret that the code could come by is masked from the start.
    pub fn of(project: &Project, manifest: Option<&Manifest>) -> Self {
        let mut secrets = Self::of_environment(project.root(), project.environment());
        let left_out = manifest.iter().flat_map(|manifest| &manifest.left_out);
        let in_files = left_out.flat_map(|file| {
            FRONTENDS.iter().flat_map(|frontend| frontend.named_strings(&project.root().join(&*file)))
        });
        for (name, value) in secrets.all().chain(in_files).collect_vec() {
            let own = secrets_within(&value).into_iter().chain(is_secret_name(&name).then_some(value));
            secrets
                .guessed
                .extend(own.filter(|value| value.len() >= SHORTEST_GUESSED).map(|value| (value, name.clone())));
        }
        secrets.guessed.keys().for_each(|value| secrets.hide(value));
        let catalog = project.locations().catalog.as_ref().and_then(Setting::variable);
        // A `.env` that cannot be read is told of when a value is needed.
        manifest
            .iter()
            .flat_map(|manifest| manifest.secret_names())
            .chain(catalog)
            .for_each(|name| _ = secrets.reveal(name));
        secrets
    }

    /// The environment's variables come last, and so win.
    fn all(&self) -> impl Iterator<Item = (String, String)> {
        let set = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        self.file.iter().flatten().cloned().chain(set)
    }

    /// A value that nobody is shown.
    pub fn value(&self, name: &str) -> Result<Option<String>> {
        if let Ok(value) = std::env::var(name) {
            return Ok(Some(value));
        }
        let file = self.file.as_ref().map_err(Error::clone)?;
        match file.iter().rfind(|(known, _)| known == name) {
            Some((_, value)) => Ok(Some(value.clone())),
            None => puppi_project::derived_variable(&self.root, name, || self.all().collect()),
        }
    }

    /// A value to give out, which is masked from now on.
    pub fn reveal(&self, name: &str) -> Result<Option<String>> {
        self.value(name).inspect(|value| value.iter().for_each(|value| self.hide(value)))
    }

    fn hide(&self, value: &str) {
        let mut masked = self.masked.write();
        for secret in
            secrets_within(value).into_iter().chain([value.to_owned()]).filter(|secret| secret.len() >= SHORTEST)
        {
            if masked.secrets.insert(secret.clone()) {
                masked.spellings.extend(spellings(&secret).into_iter().filter(|spelling| spelling.len() >= SHORTEST));
                masked.spellings.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
                masked.spellings.dedup();
            }
        }
    }

    pub fn mask(&self, text: String) -> String {
        let mask =
            |text: String, secret: &String| if text.contains(secret) { text.replace(secret, MASK) } else { text };
        self.masked.read().spellings.iter().fold(text, mask)
    }

    pub fn mask_error(&self, error: Error) -> Error {
        let steps = error.hint.0.into_iter().map(|step| Step { text: self.mask(step.text), ..step });
        Error { message: self.mask(error.message), hint: Hint(steps.collect()), ..error }
    }

    /// Refuses declarations that the code has put a secret in, since they are stored.
    pub fn check_absent_from(&self, manifest: &Manifest, code: &impl serde::Serialize) -> Result<()> {
        let long = self.guessed.iter().filter(|(value, _)| value.len() >= SHORTEST_IN_DECLARATION).collect_vec();
        if long.is_empty() {
            return Ok(());
        }
        let stored = puppi_catalog::stored_text(manifest)?;
        let is_in = |text: &str, secret: &str| spellings(secret).iter().take(2).any(|spelling| text.contains(spelling));
        // What is written out in the code is stored with it anyway.
        let is_written_out = |secret: &str| is_in(&serde_json::to_string(code).unwrap_or_default(), secret);
        match long.into_iter().find(|(value, _)| is_in(&stored, value) && !is_written_out(value)) {
            Some((_, name)) => {
                Err(Error::project(format!("a declaration holds the secret in {name}, and would be stored with it"))
                    .hint("for a URL, write env(\"NAME\"); in `run`, use ctx.env"))
            }
            None => Ok(()),
        }
    }
}

impl Variables for Secrets {
    fn resolve(&self, setting: &Setting) -> Result<String> {
        match setting {
            Setting::Text(text) => Ok(text.clone()),
            Setting::Env(name) => self
                .reveal(name)?
                .filter(|value| !value.is_empty())
                .ok_or_else(|| Error::failed(format!("{name} is not set in the environment or in .env"))),
        }
    }

    fn s3_access(&self) -> Result<S3Access> {
        self.file.as_ref().map_err(Error::clone)?;
        Ok(S3Access(self.all().filter(|(name, _)| name.starts_with("AWS_")).collect()))
    }
}
