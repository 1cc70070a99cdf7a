//! A destination whose file or table something else in the project writes, or reads on the way to it.
//!
//! Only its server can tell that two names are one table, so a delivery asks again.

use puppi_core::declare::asset::{Asset, Producer};
use puppi_core::declare::destination::Destination;
use puppi_core::declare::graph::Graph;

use crate::Inspector;

/// Who else has a use for where `asset` delivers `to`.
pub fn clash(graph: &Graph, asset: &Asset, to: &Destination, inspector: &dyn Inspector) -> Option<String> {
    let upstream = graph.with_upstream([&asset.key].into());
    graph.iter().filter(|other| other.key != asset.key).find_map(|other| match (&other.producer, to) {
        (Producer::File(source), Destination::File(file))
            if upstream.contains(&other.key) && inspector.reads(source, &file.path) =>
        {
            Some(format!("which its own source \"{}\" reads", other.key))
        }
        (Producer::Delivery(theirs), _) if is_same(theirs, to, inspector) => Some(format!("as \"{}\" does", other.key)),
        _ => None,
    })
}

fn is_same(one: &Destination, other: &Destination, inspector: &dyn Inspector) -> bool {
    match (one, other) {
        (Destination::File(one), Destination::File(other)) => {
            inspector.resolve(&one.path) == inspector.resolve(&other.path)
        }
        _ => one.is_same_place(other),
    }
}
