//! Moves each condition down to the first step at which it can be tested.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use itertools::Itertools;

use super::columns::id;
use super::{Columns, Id, JoinKind, Node, Step, ids};
use crate::corrections::can_fail;
use crate::functions::kernel::Kernel;
use crate::planner::replaced;

/// A condition stops at the step that computes its columns, rather than grow past this many parts.
const MOST_PARTS: usize = 200;

/// Those that `test` accepts, and the others. A condition such as `random() < 0.5` stays where it was written.
pub(super) fn movable(conditions: Vec<Expr>, test: impl Fn(&Expr) -> bool) -> (Vec<Expr>, Vec<Expr>) {
    conditions.into_iter().partition(|own| test(own) && !own.is_volatile())
}

impl Columns {
    /// The rows of `node` that meet the conditions.
    #[recursive::recursive]
    pub(super) fn filtered(&mut self, node: &Arc<Node>, conditions: Vec<Expr>) -> Result<Arc<Node>> {
        let uses_only =
            |allowed: &[Id], own: &Expr| !allowed.is_empty() && ids(own).iter().all(|id| allowed.contains(id));
        let (below, above) = match &node.step {
            Step::Filter(own) => {
                let (own, fixed) = movable(own.iter().filter(|own| **own != lit(true)).cloned().collect(), |_| true);
                let rows = self.filtered(&node.inputs[0], [own, conditions].concat())?;
                return Ok(self.over(Step::Filter(fixed), rows));
            }
            Step::Scan { name, table, first, .. } => {
                let scan = Step::Scan { name: name.clone(), table: table.clone(), first: *first, conditions };
                return Ok(Node::new(scan, Vec::new(), self));
            }
            Step::Join(join) => return self.filtered_join(node, join.kind, join.conditions.clone(), conditions),
            Step::Union(stacked) => {
                let mut inputs = Vec::new();
                for (input, own) in node.inputs.iter().zip(&stacked.from) {
                    let typed = |(to, from): (&Id, &Id)| {
                        let (kind, value) = (self.field(*to).data_type(), self.value(*from));
                        let is_alike = kind == self.field(*from).data_type();
                        (*to, if is_alike { value } else { datafusion::logical_expr::cast(value, kind.clone()) })
                    };
                    let values = stacked.columns.iter().zip(own).map(typed).collect_vec();
                    let values = values.iter().map(|(id, value)| (*id, value)).collect();
                    inputs.push(self.filtered(input, conditions.iter().map(|own| spelt_out(own, &values)).collect())?);
                }
                return Ok(Node::new(node.step.clone(), inputs, self));
            }
            Step::Compute(values) => {
                let values = values.iter().map(|(id, value)| (*id, value)).collect();
                conditions.into_iter().partition_map(|own| match spelt_out(&own, &values) {
                    whole if whole == own || !whole.is_volatile() && parts(&whole) <= MOST_PARTS => {
                        itertools::Either::Left(whole)
                    }
                    _ => itertools::Either::Right(own),
                })
            }
            Step::Aggregate { keys: allowed, .. } | Step::Window { partition: allowed, .. } => {
                movable(conditions, |own| uses_only(allowed, own))
            }
            Step::Sort { fetch: None, .. } | Step::Unnest(_) => movable(conditions, |own| node.inputs[0].has(own)),
            _ => (Vec::new(), conditions),
        };
        let inputs = node.inputs.iter().map(|input| self.filtered(input, below.clone())).try_collect()?;
        Ok(self.over(Step::Filter(above), Node::new(node.step.clone(), inputs, self)))
    }

    fn filtered_join(
        &mut self,
        node: &Arc<Node>,
        kind: JoinKind,
        on: Vec<Expr>,
        conditions: Vec<Expr>,
    ) -> Result<Arc<Node>> {
        let (kind, [left, right]) = narrowest(node, kind, &conditions);
        if kind == JoinKind::Inner {
            return self.inner_joins([left, right], on, conditions);
        }
        let on = on.into_iter().filter(|own| *own != lit(true)).collect();
        let (mut of_left, above) = movable(conditions, |own| kind != JoinKind::Full && left.has(own));
        let (mut of_right, on) = movable(on, |own| kind != JoinKind::Full && right.has(own));
        let (also_of_left, on) = movable(on, |own| kind == JoinKind::Semi && left.has(own));
        of_left.extend(also_of_left);
        if kind != JoinKind::Full {
            of_left.extend(above.iter().filter_map(|own| implied(own, left)));
            of_right.extend(on.iter().filter_map(|own| implied(own, right)));
        }
        let inputs = [self.filtered(left, of_left)?, self.filtered(right, of_right)?];
        let joined = self.joined(kind, inputs, on)?;
        Ok(self.over(Step::Filter(above), joined))
    }
}

/// An outer join need not keep rows that a condition then drops for their nulls.
pub(super) fn narrowest<'n>(join: &'n Node, kind: JoinKind, conditions: &[Expr]) -> (JoinKind, [&'n Arc<Node>; 2]) {
    let [left, right] = [&join.inputs[0], &join.inputs[1]];
    match (kind, [left, right].map(|side| conditions.iter().any(|own| needs_row(own, side)))) {
        (JoinKind::Left, [_, true]) | (JoinKind::Full, [true, true]) => (JoinKind::Inner, [left, right]),
        (JoinKind::Full, [true, false]) => (JoinKind::Left, [left, right]),
        (JoinKind::Full, [false, true]) => (JoinKind::Left, [right, left]),
        _ => (kind, [left, right]),
    }
}

/// Whether a condition cannot be true where all the columns of `side` are null.
#[recursive::recursive]
fn needs_row(condition: &Expr, side: &Node) -> bool {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            needs_row(left, side) || needs_row(right, side)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            needs_row(left, side) && needs_row(right, side)
        }
        Expr::IsNotNull(value) => is_null_without(value, side),
        value => is_null_without(value, side),
    }
}

#[recursive::recursive]
fn is_null_without(value: &Expr, side: &Node) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let is_null = |part: &Expr| is_null_without(part, side);
    match value {
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            is_null(left) || is_null(right)
        }
        Expr::Not(own) | Expr::Negative(own) => is_null(own),
        Expr::Cast(own) => is_null(&own.expr),
        Expr::Like(own) => is_null(&own.expr),
        Expr::InList(own) => is_null(&own.expr),
        Expr::ScalarFunction(call) => {
            Kernel::called_by(value).is_some_and(Kernel::keeps_nulls) && call.args.iter().any(is_null)
        }
        _ => id(value).is_some_and(|own| side.columns.contains(&own)),
    }
}

/// What `(a and b) or (c and d)` asks of one side of a join alone, such as `a or c`.
#[recursive::recursive]
pub(super) fn implied(condition: &Expr, side: &Node) -> Option<Expr> {
    if side.has(condition) {
        return (!ids(condition).is_empty() && !can_fail(condition) && !condition.is_volatile())
            .then(|| condition.clone());
    }
    let Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) = condition else { return None };
    let each = |branch| split_conjunction(branch).into_iter().filter_map(|part| implied(part, side)).reduce(Expr::and);
    split_binary(condition, Operator::Or)
        .into_iter()
        .map(each)
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .reduce(Expr::or)
}

fn spelt_out(condition: &Expr, values: &HashMap<Id, &Expr>) -> Expr {
    replaced(condition.clone(), |part| values.get(&id(part)?).copied().cloned())
}

fn parts(value: &Expr) -> usize {
    let mut count = 0;
    let _ = value.apply(|_| {
        count += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    count
}
