//! `puppi.yml`.

use std::path::Path;
use std::sync::Arc;

use puppi_core::declare::asset::Role;
use puppi_core::declare::deployment::{Config, Locations};
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::options::{self as parsing, OptionError};
use puppi_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use crate::data_declaration::{Place, with_variables};
use crate::working_tree::{locate_word, text_of};
use crate::{options, yaml};

pub const CONFIG_FILE: &str = "puppi.yml";
const LISTS: [&str; 2] = ["sources", "destinations"];

pub struct Settings {
    pub text: Arc<str>,
    all: Value,
}

impl Settings {
    pub fn read(root: &Path) -> Result<Option<Self>> {
        if !root.join(CONFIG_FILE).is_file() {
            return Ok(None);
        }
        let text = text_of(root, CONFIG_FILE)?;
        let all = Some(yaml::parse_file(CONFIG_FILE, &text)?).filter(|own| !own.is_null()).unwrap_or(json!({}));
        Ok(Some(Self { text: text.into(), all: with_variables(&all) }))
    }

    fn refusal(&self, OptionError { error, word }: OptionError) -> Error {
        let place = word.and_then(|word| locate_word(CONFIG_FILE, &self.text, 0, &word));
        Error { kind: ErrorKind::Project, ..error }.within(CONFIG_FILE).at(place)
    }

    pub fn locations(&self) -> Result<Locations> {
        options::locations(&self.all).map_err(|own| self.refusal(own))
    }

    /// `None` unless the file names one.
    pub fn dialect(&self) -> Result<Option<Dialect>> {
        parsing::parse("dialect", &self.all["dialect"]).map_err(|own| self.refusal(own))
    }

    /// `other` is that of another config file, which then has the settings.
    pub fn config(&self, other: Option<&Config>) -> Result<Config> {
        let (config, _) = options::config(&self.all, &LISTS).map_err(|own| self.refusal(own))?;
        let Some(other) = other else { return Ok(config) };
        let mut names = self.all.as_object().into_iter().flat_map(|own| own.keys());
        match names.find(|name| !LISTS.contains(&name.as_str()) && !["name", "dialect"].contains(&name.as_str())) {
            Some(name) => {
                let error = Error::project("this project has its settings in puppi.config.ts").hint("move it there");
                Err(self.refusal(OptionError::at(name, error)))
            }
            None => Ok(Config { name: other.name.clone().or(config.name), ..other.clone() }),
        }
    }

    /// The file can list them, or give each under its key.
    pub fn declarations(&self, list: &str, role: Role) -> Result<Vec<(Role, Value, Place)>> {
        let with_key = |(key, own): (&String, &Value)| match own.clone() {
            Value::Object(own) => Value::Object([("key".into(), json!(key))].into_iter().chain(own).collect()),
            other => other,
        };
        let all = match &self.all[list] {
            Value::Null => Vec::new(),
            Value::Array(all) => all.clone(),
            Value::Object(all) if !all.contains_key("key") => all.iter().map(with_key).collect(),
            other => return Err(self.refusal(OptionError::expected(list, "a list", other))),
        };
        let find =
            |word: &str, from| locate_word(CONFIG_FILE, &self.text, from, word).map_or(from, |own| own.bytes.start);
        let mut start = find(list, 0);
        let declaration = |own: Value| {
            start = find(own["key"].as_str().unwrap_or_default(), start);
            let line = self.text[..start].rfind('\n').map_or(0, |at| at + 1);
            (role, own, Place { file: CONFIG_FILE.into(), text: self.text.clone(), start: line })
        };
        Ok(all.into_iter().map(declaration).collect())
    }
}
