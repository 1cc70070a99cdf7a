//! The columns that a step takes from its inputs. A value that nothing above it wants is not computed, and so cannot fail.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::{Id, Node, Step, ids};

/// Both lists, with each column once.
pub fn and(wanted: &[Id], more: impl IntoIterator<Item = Id>) -> Vec<Id> {
    wanted.iter().copied().chain(more).unique().collect()
}

/// The columns that a step makes and that are wanted, each with what makes it.
pub fn asked<'a, T>(made: &'a [(Id, T)], wanted: &[Id]) -> impl Iterator<Item = (Id, &'a T)> + use<'a, T> {
    let wanted: HashSet<_> = wanted.iter().copied().collect();
    made.iter().filter(move |(id, _)| wanted.contains(id)).map(|(id, own)| (*id, own))
}

impl Node {
    /// What it needs of one input, to give the `wanted` columns.
    pub fn needs(&self, input: usize, wanted: &[Id]) -> Vec<Id> {
        let all = match &self.step {
            Step::Filter(conditions) => and(wanted, conditions.iter().flat_map(ids)),
            Step::Compute(values) => and(wanted, asked(values, wanted).flat_map(|(_, value)| ids(value))),
            Step::Join(join) => {
                and(wanted, join.keys.iter().flatten().copied().chain(join.conditions.iter().flat_map(ids)))
            }
            Step::Aggregate { keys, calls } => {
                and(keys, asked(calls, wanted).flat_map(|(_, call)| ids(&Expr::AggregateFunction(call.clone()))))
            }
            Step::Window { partition, calls } if asked(calls, wanted).next().is_some() => {
                let used = asked(calls, wanted).flat_map(|(_, call)| ids(&Expr::from(call.clone())));
                and(partition, used.chain(wanted.iter().copied()))
            }
            Step::Sort { order, .. } => and(wanted, order.iter().flat_map(|key| ids(&key.expr))),
            Step::Union(stacked) | Step::Recursive { stacked, .. } => {
                let from: HashMap<_, _> = stacked.columns.iter().zip(&stacked.from[input]).collect();
                and(&[], wanted.iter().map(|id| *from[id]))
            }
            Step::Unnest(lists) => and(wanted, lists.iter().map(|[list, _]| *list)),
            _ => wanted.to_vec(),
        };
        all.into_iter().filter(|id| self.inputs[input].columns.contains(id)).collect()
    }
}
