//! An asset whose declaration is data, with no function in it.

use itertools::Itertools;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::fingerprint::{Fingerprint, Version2};
use puppi_core::declare::options::OptionError;
use puppi_core::{Digest, Error, Result, SourceLocation};
use puppi_sql::Sql;
use serde_json::{Value, json};

use crate::declaration::{Declaration, NOT_IN_CHECKED, NOT_IN_ROWS};
use crate::working_tree::locate_word;
use crate::{contract, options};

/// The options that may be `{ env: NAME }`.
const SETTINGS: [&str; 5] = ["url", "webhook", "catalog", "storage", "ballista"];

/// With each `{ env: NAME }` as the options of every language spell it.
pub fn with_variables(value: &Value) -> Value {
    let Value::Object(members) = value else { return value.clone() };
    let member = |(name, own): (&String, &Value)| match own.get("env").filter(|_| SETTINGS.contains(&&**name)) {
        Some(variable) if own.as_object().is_some_and(|own| own.len() == 1) => {
            (name.clone(), json!({ "$env": variable }))
        }
        _ if name == "schema" => (name.clone(), own.clone()),
        _ => (name.clone(), with_variables(own)),
    };
    Value::Object(members.iter().map(member).collect())
}

/// The file that has a declaration, and where in it that starts.
#[derive(Clone)]
pub struct Place {
    pub file: String,
    pub text: std::sync::Arc<str>,
    pub start: usize,
}

impl Place {
    pub fn locate(&self, word: &str) -> Option<SourceLocation> {
        let within = |from| locate_word(&self.file, &self.text, from, word);
        let last_part = || locate_word(&self.file, &self.text, self.start, word.rsplit('/').next()?);
        let start = || Some(SourceLocation::new(&self.file, &self.text, self.start..self.start));
        within(self.start).or_else(|| within(0)).or_else(last_part).or_else(start)
    }
}

pub struct Declarer<'a> {
    pub root: &'a std::path::Path,
    pub language: &'static str,
    /// Of all the project's assets.
    pub keys: &'a [&'a str],
    pub sql: &'a Sql,
}

pub struct Declared {
    pub asset: Asset,
    /// The contract's file, and what cannot be enforced of it.
    pub source: Option<(String, Digest)>,
    pub warning: Option<String>,
}

impl Declarer<'_> {
    pub fn declare(&self, role: Role, options: &Value, place: &Place) -> Result<Declared> {
        let given = Declaration { role, options: with_variables(options), asked: Vec::new(), sites: Vec::new() };
        let refusal = |OptionError { error, word }| -> Error {
            given.refusal(error).at(word.and_then(|word: String| place.locate(&word)))
        };
        let expanded = contract::expand(&given, self.root, self.keys, self.sql).map_err(refusal)?;
        let (source, warning) = expanded.as_ref().map(|own| (own.source.clone(), own.warning.clone())).unzip();
        let mut declaration = expanded.map_or_else(
            || Declaration { options: given.options.clone(), asked: Vec::new(), sites: Vec::new(), role },
            |own| own.declaration,
        );
        let mut asset = options::asset(&declaration, self.language, &[], self.sql).map_err(refusal)?;
        asset.declared_at = format!("{}:{}", place.file, place.text[..place.start].matches('\n').count() + 1);
        asset.packages = Some(Vec::new());

        // The lines that stand in for a header are no part of the query, and the order of the options means nothing.
        if let Some(text) = asset.producer.sql() {
            declaration.options["sql"] = text.trim().into();
        }
        declaration.options.as_object_mut().into_iter().for_each(serde_json::Map::sort_keys);
        let [rows, checked] =
            [NOT_IN_ROWS, NOT_IN_CHECKED].map(|own| Digest::of_value(&(declaration.digest(own), asset.dialect)));
        asset.code = Fingerprint { version_1: checked, version_2: Some(Version2 { rows, checked }) };
        Ok(Declared { asset, source, warning: warning.flatten() })
    }
}

/// Makes an asset's fingerprint cover more that can change its rows.
pub fn add_to_rows(asset: &mut Asset, more: &impl serde::Serialize) {
    if let Some(Version2 { rows, checked }) = &mut asset.code.version_2 {
        [*rows, *checked] = [*rows, *checked].map(|own| Digest::of_value(&(own, more)));
    }
}

/// Makes it cover the checks and the inputs that it has now.
pub fn add_checks(asset: &mut Asset) {
    let checks = asset.checks.iter().map(|own| (&own.name, own.severity, own.fingerprint())).collect_vec();
    if let Some(Version2 { checked, .. }) = &mut asset.code.version_2 {
        *checked = Digest::of_value(&(*checked, checks, &asset.inputs));
    }
}
