//! A part of a query that is read several times makes only the rows that one of its readers can want.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::{Columns, Id, Node, Step, Tree, ids};
use crate::corrections::can_fail;
use crate::planner::replaced;

/// A reader's own numbers for the columns, and its conditions.
type Reader = (Vec<Id>, Vec<Expr>);

impl Columns {
    /// A part is read only by `main` and by later parts.
    pub(super) fn narrow(&mut self, main: &Node, kept: &mut [Tree], as_written: &[Arc<Node>]) -> Result<()> {
        let mut readers = vec![Vec::new(); kept.len()];
        add_readers(main, &[], &mut readers);
        for (place, part) in kept.iter_mut().enumerate().rev() {
            let wanted = readers[place].iter().map(|reader| self.by_column(reader, &part.output)).collect_vec();
            let of_all = |column| {
                let each: Vec<_> = wanted.iter().map(|own| own.get(column)).collect::<Option<_>>()?;
                each.into_iter().unique().cloned().reduce(Expr::or)
            };
            let conditions = wanted.iter().take(1).flat_map(BTreeMap::keys).filter_map(of_all).collect_vec();
            if !conditions.is_empty() {
                part.node = self.filtered(&as_written[place], conditions)?;
            }
            add_readers(&part.node, &[], &mut readers);
        }
        Ok(())
    }

    /// What a reader asks of each single column of the part.
    fn by_column(&self, (own, conditions): &Reader, output: &[Id]) -> BTreeMap<Id, Expr> {
        let (from, mut found): (HashMap<_, _>, _) = (own.iter().zip(output).collect(), BTreeMap::new());
        for condition in conditions {
            // A subquery may itself read the part.
            let has_subquery = condition.exists(|part| Ok(matches!(part, Expr::Placeholder(_)))).unwrap_or(true);
            if let [only] = ids(condition)[..]
                && self.field(only).data_type() == self.field(*from[&only]).data_type()
                && !(has_subquery || can_fail(condition) || condition.is_volatile())
            {
                let column = *from[&only];
                let moved = replaced(condition.clone(), |part| part.try_as_col().map(|_| self.value(column)));
                let all = found.remove(&column).into_iter().fold(moved, Expr::and);
                found.insert(column, all);
            }
        }
        found
    }
}

#[recursive::recursive]
fn add_readers(node: &Node, conditions: &[Expr], readers: &mut [Vec<Reader>]) {
    match &node.step {
        Step::Kept(place, own) => readers[*place].push((own.clone(), conditions.to_vec())),
        Step::Filter(own) => add_readers(&node.inputs[0], own, readers),
        _ => node.inputs.iter().for_each(|input| add_readers(input, &[], readers)),
    }
}
