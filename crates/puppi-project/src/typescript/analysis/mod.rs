//! What code each asset reaches, and which inputs that code names.
//!
//! The analysis reads compiled code, so layout, comments and types change nothing. The worker says
//! where each declaration was made, by its call stack, so loops and factories need no recognising.

mod effects;
mod index;
mod inputs;
mod names;
mod reach;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::{Error, Result};
use puppi_runtime::node::sdk;

use self::index::{Call, ModuleIndex};
use self::names::Binding;
pub use self::reach::Fingerprints;
use super::snapshot::Snapshot;
use crate::declaration::{Declaration, Site};
use crate::working_tree::locate_word;

/// A module, and a byte range of its compiled code.
type Span = (usize, Range<usize>);
/// A module, and the position of one of its top-level statements.
type StatementId = (usize, usize);

pub struct Analysis<'a> {
    snapshot: &'a Snapshot,
    modules: IndexMap<&'a str, ModuleIndex<'a>>,
}

/// What a name stands for, once imports are followed.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Referent {
    Statement(StatementId),
    /// Anything that a module exports.
    Module(usize),
    /// A package's specifier, and the name taken from it.
    Package(String, String),
}

impl<'a> Analysis<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            modules: snapshot
                .modules
                .iter()
                .map(|(name, module)| (name.as_str(), ModuleIndex::new(name, &module.code)))
                .collect(),
        }
    }

    /// Refuses an import of a name that is not exported, for which Node would name a compiled file.
    pub fn check_imports(&self) -> Result<()> {
        for (module, index) in self.snapshot.modules.values().zip(self.modules.values()) {
            for (specifier, name) in &index.imported {
                let (from, exported): (_, Vec<_>) = match self.module_of(specifier) {
                    Some(target) if self.export(target, name, 0).is_none() => (
                        self.snapshot.modules[target].path.as_str(),
                        self.modules[target].exports.keys().map(String::as_str).collect(),
                    ),
                    None if specifier.ends_with(&sdk::file("index")) && !sdk::EXPORTS.contains(&name.as_str()) => {
                        (sdk::PACKAGE, sdk::EXPORTS.into())
                    }
                    _ => continue,
                };
                return Err(Error::project(format!("{from} exports no value named \"{name}\""))
                    .hint("if it is a type, write `import type` or `export type`")
                    .suggest(name, exported)
                    .at(locate_word(&module.path, &module.source, 0, name)));
            }
        }
        Ok(())
    }

    /// The variables that the code names in `env` or `ctx.env`.
    pub fn variables(&self) -> Vec<String> {
        self.modules.values().flat_map(|index| &index.variables).sorted().dedup().cloned().collect()
    }

    fn module_of(&self, specifier: &str) -> Option<usize> {
        self.modules.get_index_of(specifier.strip_prefix("./")?)
    }

    /// `member` is the property taken from the binding, which narrows a namespace import.
    fn resolve(&self, module: usize, binding: &Binding, member: Option<&str>, depth: usize) -> Referent {
        match binding {
            Binding::Statement(statement) => Referent::Statement((module, *statement)),
            Binding::Import { specifier, name } => {
                let name = name.as_deref().or(member);
                match self.module_of(specifier) {
                    Some(from) => {
                        name.and_then(|name| self.export(from, name, depth + 1)).unwrap_or(Referent::Module(from))
                    }
                    None => Referent::Package(specifier.clone(), name.unwrap_or("*").to_owned()),
                }
            }
        }
    }

    fn export(&self, module: usize, name: &str, depth: usize) -> Option<Referent> {
        let index = &self.modules[module];
        if index.is_commonjs {
            return Some(Referent::Module(module));
        }
        // Modules that re-export each other would be followed for ever.
        if depth > 16 {
            return None;
        }
        if let Some(binding) = index.exports.get(name) {
            return Some(self.resolve(module, binding, None, depth));
        }
        let own = index
            .stars
            .iter()
            .filter_map(|star| self.module_of(star))
            .find_map(|from| self.export(from, name, depth + 1));
        own.or_else(|| {
            Some(Referent::Package(
                index.stars.iter().find(|star| self.module_of(star).is_none())?.clone(),
                name.to_owned(),
            ))
        })
    }

    /// Where in the project's code the calls that led to a declaration are, innermost first.
    fn sites<'d>(&'d self, declaration: &'d Declaration) -> impl Iterator<Item = (usize, usize)> + 'd {
        declaration.sites.iter().filter_map(|site| self.locate(site))
    }

    fn locate(&self, site: &Site) -> Option<(usize, usize)> {
        let (module, _, index) = self.modules.get_full(site.module.as_str())?;
        Some((module, index.offset(site.compiled)))
    }

    /// The call of `source` or `model`.
    fn declaring_call(&self, declaration: &Declaration) -> Option<(usize, &Call)> {
        let (module, offset) = self.sites(declaration).next()?;
        Some((module, self.modules[module].call_at(offset)?))
    }

    /// The top-level statements that hold a declaration.
    fn holders(&self, declaration: &Declaration) -> Vec<StatementId> {
        self.sites(declaration)
            .filter_map(|(module, offset)| Some((module, self.modules[module].statement_at(offset)?)))
            .collect()
    }

    /// Prepares to answer for each of the project's declarations.
    pub fn of<'d>(&'d self, declarations: &'d [Declaration]) -> Declared<'d> {
        let mut held: HashMap<_, Vec<_>> = HashMap::new();
        for declaration in declarations {
            self.holders(declaration).into_iter().for_each(|holder| held.entry(holder).or_default().push(declaration));
        }
        Declared { analysis: self, declarations, held }
    }
}

pub struct Declared<'a> {
    analysis: &'a Analysis<'a>,
    declarations: &'a [Declaration],
    /// The declarations that each top-level statement holds.
    held: HashMap<StatementId, Vec<&'a Declaration>>,
}

impl<'a> Declared<'a> {
    /// The top-level statements that these places are in.
    pub fn statements_at<'s>(&self, sites: impl Iterator<Item = &'s Site>) -> HashSet<StatementId> {
        let places = sites.filter_map(|site| self.analysis.locate(site));
        places.filter_map(|(module, at)| Some((module, self.analysis.modules[module].statement_at(at)?))).collect()
    }

    /// Where a function's text stands in the compiled code: in the declaration, or else wherever it is found.
    fn find_function(&self, declaration: &Declaration, text: &str) -> Vec<Span> {
        let modules = &self.analysis.modules;
        if let Some((module, call)) = self.analysis.declaring_call(declaration)
            && let Some(at) = modules[module].code[call.arguments.clone()].find(text)
        {
            return vec![(module, call.arguments.start + at..call.arguments.start + at + text.len())];
        }
        let search =
            |module: usize| modules[module].code.match_indices(text).map(move |(at, _)| (module, at..at + text.len()));
        let near: Vec<_> = self.analysis.sites(declaration).flat_map(|(module, _)| search(module)).collect();
        if near.is_empty() { (0..modules.len()).flat_map(search).collect() } else { near }
    }

    fn span_of(&self, (module, statement): StatementId) -> Span {
        (module, self.analysis.modules[module].statements[statement].span.clone())
    }
}
