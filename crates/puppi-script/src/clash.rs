//! A destination whose file something else in the project writes, or reads on the way to it.

use puppi_core::asset::{Asset, Producer};
use puppi_core::destination::Destination;
use puppi_core::graph::Graph;
use puppi_core::setting::plain_path;

use crate::load::Inspector;

pub fn delivered_file(asset: &Asset) -> Option<&str> {
    let Producer::Delivery(to) = &asset.producer else { return None };
    if let Destination::File(file) = &**to { Some(&file.path) } else { None }
}

/// Who else has a use for a destination's file.
pub fn clash(graph: &Graph, asset: &Asset, path: &str, inspector: &dyn Inspector) -> Option<String> {
    let upstream = graph.with_upstream([&asset.key].into());
    graph.iter().filter(|other| other.key != asset.key).find_map(|other| match &other.producer {
        Producer::File(source) if upstream.contains(&other.key) && inspector.reads(source, path) => {
            Some(format!("which its own source \"{}\" reads", other.key))
        }
        _ => (plain_path(delivered_file(other)?) == plain_path(path)).then(|| format!("as \"{}\" does", other.key)),
    })
}
