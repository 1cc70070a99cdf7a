//! Fingerprinting all the code that an asset reaches.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use indexmap::IndexSet;
use itertools::Itertools;
use puppi_core::{Digest, Digester};

use super::index::{Object, Property, within};
use super::{Declared, Referent, Span, StatementId};
use crate::declaration::Declaration;

/// All the code that something reaches.
#[derive(Default)]
pub struct Reach {
    pub digest: Digest,
    statements: HashSet<StatementId>,
    /// Whether some of it read the clock, the network or the like as it loaded.
    pub is_volatile: bool,
    /// As they are imported.
    pub packages: BTreeSet<String>,
}

pub struct Fingerprints<'a> {
    declared: &'a Declared<'a>,
    /// The statements that read something volatile as they loaded.
    volatile: &'a HashSet<StatementId>,
    /// The options whose code does not count.
    left_out: &'a [&'a str],
    /// The options objects of declarations, by the statement that they are written in.
    options: HashMap<StatementId, Vec<&'a Object>>,
    /// Each statement's own hash, and what it refers to.
    statements: HashMap<StatementId, (Digest, Vec<Referent>)>,
    /// Every statement with side effects that declares no asset, and all that those reach.
    shared: Reach,
    /// For a top-level value, the statements that change it while they declare an asset.
    changers: HashMap<StatementId, Vec<StatementId>>,
}

impl<'a> Fingerprints<'a> {
    pub fn new(declared: &'a Declared<'a>, volatile: &'a HashSet<StatementId>, left_out: &'a [&'a str]) -> Self {
        let analysis = declared.analysis;
        let objects = declared.declarations.iter().filter_map(|declaration| {
            let (module, call) = analysis.declaring_call(declaration)?;
            Some(((module, analysis.modules[module].statement_at(call.span.start)?), call.object.as_ref()?))
        });
        let options = objects
            .unique_by(|(id, object)| (*id, object.span.start))
            .sorted_by_key(|(_, object)| object.span.start)
            .into_group_map();
        let changes = |holder: &StatementId| {
            analysis.changed_by(*holder).into_iter().map(|changed| (changed, *holder)).collect_vec()
        };
        let changers = declared.held.keys().sorted().flat_map(changes).into_group_map();
        let mut this = Self {
            declared,
            volatile,
            left_out,
            options,
            changers,
            statements: HashMap::new(),
            shared: Reach::default(),
        };
        let all = (0..analysis.modules.len()).flat_map(|module| this.statements_of(module));
        let effects = all
            .filter(|id| !declared.held.contains_key(id) && analysis.has_effects(*id))
            .map(Referent::Statement)
            .collect_vec();
        this.shared = this.reach(Digester::default(), effects);
        this.shared.packages.extend(analysis.modules.values().flat_map(|index| &index.loaded).cloned());
        this
    }

    /// `values` is what the declaration evaluated to.
    pub fn asset(&mut self, declaration: &Declaration, values: Digest) -> Reach {
        let mut hash = Digester::default();
        hash.add_digest(values).add_digest(self.shared.digest);
        let holders = self.declared.analysis.holders(declaration).into_iter().map(Referent::Statement).collect();
        let mut reach = self.reach(hash, holders);
        // A value that only other assets use, and a line that is only printed, are nothing to this one's rows.
        let analysis = self.declared.analysis;
        let bears_on = |id: &&StatementId| {
            let code = analysis.modules[id.0].code[self.declared.span_of(**id).1].trim_start_matches("export ");
            !["const ", "let ", "var ", "function ", "async function ", "console."]
                .iter()
                .any(|start| code.starts_with(start))
                || analysis.changed_by(**id).iter().any(|changed| reach.statements.contains(changed))
        };
        let shared =
            self.shared.statements.iter().filter(|id| self.volatile.contains(id)).filter(bears_on).collect_vec();
        reach.is_volatile = !shared.is_empty() || !reach.statements.is_disjoint(self.volatile);
        reach.packages.extend(self.shared.packages.iter().cloned());
        reach.packages.retain(|package| !package.starts_with("./"));
        reach
    }

    /// Fingerprints one custom check, so that an edit elsewhere in its asset leaves its verdict
    /// in force. `None` if its code cannot be told apart from the rest.
    pub fn check(&mut self, declaration: &Declaration, name: &str, function: &str) -> Option<Digest> {
        let (module, call) = self.declared.analysis.declaring_call(declaration)?;
        let mut property = find(call.object.as_ref()?, "checks")?;
        for step in ["custom", name, "run"] {
            let Some(inner) = property.object.as_ref().and_then(|object| find(object, step)) else { break };
            property = inner;
        }
        let index = &self.declared.analysis.modules[module];
        // A loop's variable or a factory's parameter has a value that the code does not show.
        if within(&index.locals, &property.span, |local| local.0)
            .iter()
            .any(|(_, declared)| !property.span.contains(declared))
        {
            return None;
        }
        let (own, targets) = self.summarise(module, std::slice::from_ref(&property.span));
        let mut hash = Digester::default();
        hash.add(function).add_digest(own).add_digest(self.shared.digest);
        Some(self.reach(hash, targets).digest)
    }

    fn statements_of(&self, module: usize) -> impl Iterator<Item = StatementId> + use<> {
        (0..self.declared.analysis.modules[module].statements.len()).map(move |statement| (module, statement))
    }

    /// Hashes statements in the order in which they are reached, and each reference by the position
    /// of its target in that order, so that moving code between files changes nothing.
    fn reach(&mut self, mut hash: Digester, mut targets: Vec<Referent>) -> Reach {
        let analysis = self.declared.analysis;
        let (mut reached, mut modules, mut packages) = (IndexSet::new(), IndexSet::new(), BTreeSet::new());
        for next in 0.. {
            targets.reverse();
            while let Some(target) = targets.pop() {
                match target {
                    Referent::Statement(id) => _ = hash.add(reached.insert_full(id).0.to_string()),
                    Referent::Package(package, name) => {
                        hash.add(&package).add(name);
                        packages.insert(package);
                    }
                    Referent::Module(module) if modules.insert(module) => {
                        let index = &analysis.modules[module];
                        targets.extend(self.statements_of(module).map(Referent::Statement));
                        targets
                            .extend(index.exports.values().map(|binding| analysis.resolve(module, binding, None, 0)));
                        targets.extend(
                            index.stars.iter().filter_map(|star| analysis.module_of(star)).map(Referent::Module),
                        );
                    }
                    Referent::Module(_) => {}
                }
            }
            let Some(&id) = reached.get_index(next) else { break };
            if !self.statements.contains_key(&id) {
                self.statements.insert(id, self.summarise(id.0, &self.significant(id)));
            }
            let (own, referred) = &self.statements[&id];
            hash.add_digest(*own);
            targets.clone_from(referred);
            targets.extend(self.changers.get(&id).into_iter().flatten().copied().map(Referent::Statement));
        }
        Reach { digest: hash.finish(), statements: reached.into_iter().collect(), packages, is_volatile: false }
    }

    /// A statement's code, less the options that are left out.
    fn significant(&self, id: StatementId) -> Vec<Range<usize>> {
        let (_, mut rest): Span = self.declared.span_of(id);
        let mut spans = Vec::new();
        for object in self.options.get(&id).into_iter().flatten() {
            if object.span.start >= rest.start {
                let is_left_out =
                    |property: &&Property| property.name.as_deref().is_some_and(|name| self.left_out.contains(&name));
                spans.push(rest.start..object.span.start);
                spans.extend(
                    object
                        .properties
                        .iter()
                        .filter(|property| !is_left_out(property))
                        .map(|property| property.span.clone()),
                );
                rest.start = object.span.end;
            }
        }
        spans.push(rest);
        spans
    }

    fn summarise(&self, module: usize, spans: &[Range<usize>]) -> (Digest, Vec<Referent>) {
        let analysis = self.declared.analysis;
        let index = &analysis.modules[module];
        let (mut hash, mut targets) = (Digester::default(), Vec::new());
        for span in spans {
            hash.add(index.code[span.clone()].trim_start_matches("export "));
            for reference in within(&index.references, span, |reference| reference.at) {
                let target = analysis.resolve(module, &reference.binding, reference.member.as_deref(), 0);
                // Reading an asset depends on its rows, not on its code.
                if !(reference.is_input && self.declared.asset_named_by(&target).is_some()) {
                    targets.push(target);
                }
            }
        }
        (hash.finish(), targets)
    }
}

fn find<'o>(object: &'o Object, name: &str) -> Option<&'o Property> {
    // A spread or a computed name after it could replace it.
    object
        .properties
        .iter()
        .rev()
        .take_while(|property| property.name.is_some())
        .find(|property| property.name.as_deref() == Some(name))
}
