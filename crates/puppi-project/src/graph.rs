//! Joining every language's assets into one graph, and refusing those that do not fit together.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::graph::{Graph, GraphError};
use puppi_core::declare::producer::Producer;
use puppi_core::sql_text::table_named;
use puppi_core::{AssetKey, Error, Result, SourceLocation};

use crate::frontend::Part;

pub fn join(root: &Path, parts: &[Part]) -> Result<Graph> {
    let mut assets = parts.iter().flat_map(|part| part.assets.clone()).collect_vec();
    let keys: HashSet<_> = assets.iter().map(|asset| asset.key.clone()).collect();
    // SQL can name an input in another letter case.
    for asset in assets.iter_mut().filter(|asset| asset.producer.sql().is_some() || !asset.checks.is_empty()) {
        let meant =
            |input: AssetKey| keys.get(&input).or_else(|| table_named(input.as_str(), &keys)).cloned().unwrap_or(input);
        asset.inputs = asset.inputs.drain(..).map(meant).unique().collect();
    }
    let places = parts.iter().flat_map(|part| (0..part.assets.len()).map(move |own| (part, own))).collect_vec();
    let at = |asset: usize, word: &str| places[asset].0.locate.as_ref()?(places[asset].1, word);
    let graph = Graph::new(&assets).map_err(|error| explain(error, &assets, at))?;
    for (position, asset) in assets.iter().enumerate() {
        if let Some((place, clash)) = clash(root, &graph, asset)? {
            let error = Error::project(format!("\"{}\" delivers to {place}, {clash}", asset.key));
            return Err(error
                .hint("give it a place of its own, or unite the inputs in one model")
                .at(at(position, &place)));
        }
    }
    Ok(graph)
}

fn explain(error: GraphError, assets: &[Asset], at: impl Fn(usize, &str) -> Option<SourceLocation>) -> Error {
    match error {
        GraphError::Duplicate { first, second } => {
            Error::project(format!("the key \"{}\" is declared twice", assets[first].key))
                .hint(format!("it was first declared at {}; rename one of them", assets[first].declared_at))
                .at(at(second, "key"))
        }
        GraphError::UnknownInput { asset, input } => {
            let others = assets.iter().map(|other| &other.key).filter(|key| **key != assets[asset].key);
            let how = if assets[asset].producer.sql().is_some() { "selects from" } else { "reads" };
            Error::project(format!("\"{}\" {how} \"{input}\", and there is no such asset", assets[asset].key))
                .hint("declare it, or import the file that does")
                .suggest(input.as_str(), others)
                .at(at(asset, input.as_str()))
        }
        GraphError::ReadsDestination { asset, input } => {
            Error::project(format!("\"{}\" reads \"{input}\", which is a destination", assets[asset].key))
                .hint("read the asset that it delivers")
                .at(at(asset, input.as_str()))
        }
        GraphError::Cycle(cycle) if cycle.len() == 1 => {
            let key = &assets[cycle[0]].key;
            Error::project(format!("\"{key}\" reads itself, which is a cycle: {key} → {key}"))
                .hint("to read the rows that it has published, use ctx.latest")
                .at(at(cycle[0], key.as_str()))
        }
        GraphError::Cycle(cycle) => {
            let path = cycle.iter().chain(&cycle[..1]).map(|asset| &assets[*asset].key).join(" → ");
            Error::project(format!("these assets read each other in a cycle: {path}"))
                .hint("remove one of these inputs")
                .at(at(cycle[0], assets[cycle[1 % cycle.len()]].key.as_str()))
        }
    }
}

/// The place that a destination delivers to, and who else writes it, or reads it on the way there.
/// Only its server can tell that two names are one table, so a delivery asks again.
fn clash(root: &Path, graph: &Graph, asset: &Asset) -> Result<Option<(String, String)>> {
    let Some(to) = asset.producer.destination() else { return Ok(None) };
    let (sink, upstream) = (puppi_connect::sink(to)?, graph.with_upstream([&asset.key].into()));
    let location = sink.location(root);
    for other in graph.iter().filter(|other| other.key != asset.key) {
        let clash = match (&other.producer, sink.file()) {
            (Producer::Source { connector, .. }, Some(file))
                if upstream.contains(&other.key) && puppi_connect::source(connector)?.reads_file(root, file) =>
            {
                format!("which its own source \"{}\" reads", other.key)
            }
            (Producer::Sink(theirs), _)
                if theirs.connector.kind == to.connector.kind
                    && puppi_connect::sink(theirs)?.location(root) == location =>
            {
                format!("as \"{}\" does", other.key)
            }
            _ => continue,
        };
        return Ok(Some((sink.name(), clash)));
    }
    Ok(None)
}
