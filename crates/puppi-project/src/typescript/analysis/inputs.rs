//! The inputs that an asset's code names.

use std::collections::HashSet;

use super::index::within;
use super::{Declared, Referent, Span};
use crate::declaration::Declaration;

impl Declared<'_> {
    /// The keys given to `ctx.input` in these functions of the asset's, and in top-level functions that they name.
    pub fn named_inputs(&self, declaration: &Declaration, functions: &[&str]) -> Vec<String> {
        let analysis = self.analysis;
        let mut pending = self.own_code(declaration, functions);
        let (mut keys, mut followed) = (Vec::new(), HashSet::new());
        while let Some((module, span)) = pending.pop() {
            let index = &analysis.modules[module];
            keys.extend(within(&index.inputs, &span, |input| input.0).iter().map(|(_, key)| key.clone()));
            for reference in within(&index.references, &span, |reference| reference.at) {
                let target = analysis.resolve(module, &reference.binding, reference.member.as_deref(), 0);
                if reference.is_input {
                    keys.extend(self.asset_named_by(&target).map(String::from));
                } else if let Referent::Statement(id) = target {
                    let statement = &analysis.modules[id.0].statements[id.1];
                    if (statement.is_function || statement.binds_call)
                        && !self.held.contains_key(&id)
                        && followed.insert(id)
                    {
                        pending.push(self.span_of(id));
                    }
                }
            }
        }
        keys
    }

    /// The key of the asset in `const customers = source({ ... })`.
    pub(super) fn asset_named_by(&self, target: &Referent) -> Option<&str> {
        let Referent::Statement(id) = target else { return None };
        match self.held.get(id)?[..] {
            [only] if self.analysis.modules[id.0].statements[id.1].binds_call => only.key(),
            _ => None,
        }
    }

    fn own_code(&self, declaration: &Declaration, functions: &[&str]) -> Vec<Span> {
        let analysis = self.analysis;
        let mut spans: Vec<_> = functions.iter().flat_map(|text| self.find_function(declaration, text)).collect();
        // A function that a wrapper hides is still among the arguments of the declaration, or of its factory.
        let hidden = |(module, span): &Span| {
            analysis
                .declaring_call(declaration)
                .is_none_or(|(own, call)| own != *module || !call.span.contains(&span.start))
                || within(&analysis.modules[*module].locals, span, |local| local.0)
                    .iter()
                    .any(|(_, declared)| !span.contains(declared))
        };
        if !functions.is_empty() && (spans.is_empty() || spans.iter().any(hidden)) {
            let sites: Vec<_> = analysis.sites(declaration).collect();
            for (module, offset) in &sites {
                let call = analysis.modules[*module].call_at(*offset);
                // Arguments that hold the declaration itself, as a loop's callback does, hold its neighbours too.
                let own = call
                    .filter(|call| !sites.iter().any(|(other, site)| other == module && call.arguments.contains(site)));
                let single = own.filter(|call| {
                    call.object.is_some() || !analysis.modules[*module].code[call.arguments.clone()].starts_with('[')
                });
                spans.extend(single.map(|call| (*module, call.arguments.clone())));
            }
        }
        spans
    }
}
