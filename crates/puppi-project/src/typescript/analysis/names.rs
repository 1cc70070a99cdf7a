//! What an identifier in a module stands for.

use std::collections::HashMap;

use oxc::ast::ast::{self, IdentifierReference};
use oxc::semantic::{Scoping, SymbolId};

#[derive(Debug, Clone)]
pub enum Binding {
    Statement(usize),
    /// With no name, the whole module.
    Import {
        specifier: String,
        name: Option<String>,
    },
}

/// Tells top-level names from local and global ones.
pub struct Names<'s> {
    pub scoping: &'s Scoping,
    pub bindings: HashMap<SymbolId, Binding>,
}

pub enum Name<'n> {
    TopLevel(&'n Binding),
    /// Declared at this position.
    Local(usize),
    Global,
}

impl Names<'_> {
    pub fn of(&self, identifier: &IdentifierReference) -> Name<'_> {
        match self.scoping.get_reference(identifier.reference_id()).symbol_id() {
            Some(symbol) => self
                .bindings
                .get(&symbol)
                .map_or(Name::Local(self.scoping.symbol_span(symbol).start as usize), Name::TopLevel),
            None => Name::Global,
        }
    }

    pub fn is_redeclared(&self, identifier: &ast::BindingIdentifier) -> bool {
        !self.scoping.symbol_redeclarations(identifier.symbol_id()).is_empty()
    }

    pub fn is_written(&self, identifier: &IdentifierReference) -> bool {
        self.scoping.get_reference(identifier.reference_id()).is_write()
    }
}
