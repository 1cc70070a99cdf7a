//! A declaration as the worker describes it, before it is validated.

use puppi_core::declare::asset::{Asset, Role};
use puppi_core::{Context, Digest, Error, Result, SourceLocation};
use serde::Deserialize;
use serde_json::Value;

use super::snapshot::{Module, Snapshot};

/// Options that say when and how to run an asset, and have no bearing on its rows.
pub const OPERATIONAL_OPTIONS: [&str; 5] = ["compute", "schedule", "retries", "timeout", "retention"];

#[derive(Debug, Deserialize)]
pub struct Declaration {
    pub role: Role,
    pub options: Value,
    /// The keys that its SQL functions gave to `ctx.input`.
    pub asked: Vec<String>,
    /// The calls that led to it, innermost first.
    #[serde(default)]
    pub sites: Vec<Site>,
}

/// Positions are a line and a column of UTF-16 units, both from 1.
#[derive(Debug, Deserialize)]
pub struct Site {
    pub module: String,
    pub compiled: (usize, usize),
    pub source: (usize, usize),
}

impl Declaration {
    pub fn key(&self) -> Option<&str> {
        self.options["key"].as_str()
    }

    /// Fingerprints the declared values.
    pub fn digest(&self) -> Digest {
        let options = self.options.as_object().into_iter().flatten();
        let significant: Vec<_> = options.filter(|(name, _)| !OPERATIONAL_OPTIONS.contains(&name.as_str())).collect();
        Digest::of_value(&(self.role, significant))
    }

    /// The text of its `run` and of its custom checks.
    pub fn functions(&self) -> Vec<&str> {
        let checks = self.options["checks"]["custom"].as_object().into_iter().flat_map(|checks| checks.values());
        [&self.options].into_iter().chain(checks).filter_map(|owner| function_text(&owner["run"])).collect()
    }

    fn source_sites<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = (&'a Module, &'a Site)> {
        self.sites.iter().filter_map(|site| Some((snapshot.modules.get(&site.module)?, site)))
    }

    /// `file:line`.
    pub fn place(&self, snapshot: &Snapshot) -> String {
        self.source_sites(snapshot)
            .next()
            .map(|(module, site)| format!("{}:{}", module.path, site.source.0))
            .unwrap_or_default()
    }

    /// Where `word` is written, as near the declaration as it can be found; or else the declaration.
    pub fn locate(&self, snapshot: &Snapshot, word: &str) -> Option<SourceLocation> {
        let starts =
            || self.source_sites(snapshot).map(|(module, site)| (module, byte_offset(&module.source, site.source)));
        let anywhere = snapshot.modules.values().map(|module| (module, 0));
        let mut places = starts().chain(starts().map(|(module, _)| (module, 0))).chain(anywhere);
        places.find_map(|(module, from)| locate_word(module, from, word)).or_else(|| {
            let (module, start) = starts().next()?;
            let length = module.source[start..].find(|c: char| !c.is_alphanumeric()).unwrap_or(0);
            Some(SourceLocation::new(&module.path, &module.source, start..start + length))
        })
    }
}

pub fn function_text(value: &Value) -> Option<&str> {
    value["$function"].as_str()
}

/// The first place at or after byte `from` where `word` stands whole.
pub fn locate_word(module: &Module, from: usize, word: &str) -> Option<SourceLocation> {
    let text = &module.source;
    let part_of_word = |c: char| c.is_alphanumeric() || c == '_' || c == '/';
    let whole = |at: &usize| !text[..*at].ends_with(part_of_word) && !text[at + word.len()..].starts_with(part_of_word);
    let at = text[from..].match_indices(word).map(|(at, _)| from + at).find(whole).filter(|_| !word.is_empty())?;
    Some(SourceLocation::new(&module.path, text, at..at + word.len()))
}

pub fn byte_offset(text: &str, (line, column): (usize, usize)) -> usize {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let mut units = 0;
    let past = |(_, c): &(usize, char)| {
        units += c.len_utf16();
        units >= column
    };
    text[start..].char_indices().find(past).map_or(text.len(), |(at, _)| start + at)
}

/// Fails unless a worker's description of an asset is the one that was deployed.
pub fn check_declared(asset: &Asset, described: &Value) -> Result<()> {
    let declared = Option::<Declaration>::deserialize(described).context("cannot read the declaration")?;
    if declared.map(|declared| declared.digest()) == Some(asset.declaration) {
        return Ok(());
    }
    Err(Error::failed("once loaded, the code declares this asset differently from the deployment's record of it").hint(
        "its declaration depends on something that has changed, such as a file or a variable; run `puppi deploy`",
    ))
}
