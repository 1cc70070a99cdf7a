//! The macros and vars that a template may reach, going by the words in it.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use puppi_core::Digest;
use puppi_runtime::jinja::{Node, Templates};

pub struct Reach<'a> {
    templates: &'a Templates,
    /// The text of each macro or var, by its name with no prefix such as `default__`.
    texts: HashMap<&'a str, Vec<String>>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|own: char| !own.is_alphanumeric() && own != '_').filter(|own| !own.is_empty())
}

impl<'a> Reach<'a> {
    pub fn new(templates: &'a Templates) -> Self {
        let macros = templates.macros.values().flatten().flat_map(|(name, own)| {
            let names = [Some(name.as_str()), name.split_once("__").map(|own| own.1)];
            names.into_iter().flatten().map(move |name| (name, own.body.clone()))
        });
        let vars = templates
            .vars
            .values()
            .flatten()
            .flat_map(|(name, own)| words(name).map(move |word| (word, format!("{name}: {own}"))));
        Self { templates, texts: macros.chain(vars).into_group_map() }
    }

    /// The template, and all that it may reach.
    pub fn of<'t>(&'t self, template: &'t str) -> BTreeSet<&'t str> {
        let (mut all, mut pending, mut seen) = (BTreeSet::new(), vec![template], HashSet::new());
        while let Some(text) = pending.pop() {
            all.insert(text);
            pending.extend(
                words(text)
                    .filter(|own| seen.insert(*own))
                    .filter_map(|own| self.texts.get(own))
                    .flatten()
                    .map(String::as_str),
            );
        }
        all
    }

    /// Of all that can change what a node renders as, but for what its attempt tells it.
    pub fn fingerprint(&self, node: &Node) -> Digest {
        let mut config = node.config.clone();
        config.retain(|name, _| !["tags", "docs", "persist_docs", "grants"].contains(&name.as_str()));
        config.get_mut("meta").and_then(|own| own.as_object_mut()).map(|own| own.shift_remove("puppi"));
        let template = format!("{} {} {}", node.code, node.properties["arguments"], serde_json::Value::from(config));
        let (texts, Templates { target, dispatch, nodes, .. }) = (self.of(&template), self.templates);
        let reads = |name: &str| texts.iter().any(|own| words(own).any(|word| word == name));
        let graph = reads("graph").then_some(nodes);
        Digest::of_value(&(
            &texts,
            target,
            dispatch,
            &node.place,
            graph,
            reads("model").then(|| &node.properties["columns"]),
        ))
    }
}
