//! DataFusion computes both sides of `and` and `or` for every row, so `n <> 0 and total / n > 1` would fail on a zero.
//! Here a side that can fail is computed only for the rows that the other side leaves open.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit, when};
use itertools::Itertools;

use crate::functions::kernel::Kernel;

pub fn can_fail(value: &Expr) -> bool {
    value.exists(|part| Ok(Kernel::called_by(part).is_some_and(Kernel::can_fail))).unwrap_or(true)
}

fn guarded(part: Expr) -> Result<Transformed<Expr>> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) = &part else {
        return Ok(Transformed::no(part));
    };
    if !can_fail(right) || left.is_volatile() {
        return Ok(Transformed::no(part));
    }
    // With `a` null, the result is what `null and b` gives.
    let (decides, rest) = (
        *op == Operator::Or,
        BinaryExpr::new(Box::new(lit(datafusion::common::ScalarValue::Boolean(None))), *op, right.clone()),
    );
    let chosen = datafusion::logical_expr::case((**left).clone())
        .when(lit(decides), lit(decides))
        .when(lit(!decides), (**right).clone())
        .otherwise(Expr::BinaryExpr(rest));
    chosen.map(Transformed::yes)
}

/// A filter keeps a row only if all its conditions are true, so the safe ones can come first.
fn safe_first(condition: Expr) -> Result<Expr> {
    let (risky, safe): (Vec<_>, Vec<_>) = split_conjunction_owned(condition).into_iter().partition(can_fail);
    let risky: Vec<_> = risky.into_iter().map(|own| own.transform_up(guarded).map(|own| own.data)).try_collect()?;
    let mut all = safe.into_iter().reduce(Expr::and).into_iter().chain(risky);
    let first = all.next().unwrap_or(lit(true));
    all.try_fold(first, |earlier, own| when(earlier, own).otherwise(lit(false)))
}

pub fn guard(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::TableScan(_) => Ok(Transformed::no(node)),
        LogicalPlan::Filter(mut own) if can_fail(&own.predicate) => {
            own.predicate = safe_first(own.predicate)?;
            Ok(Transformed::yes(LogicalPlan::Filter(own)))
        }
        LogicalPlan::Join(mut own) if own.filter.as_ref().is_some_and(can_fail) => {
            own.filter = own.filter.map(safe_first).transpose()?;
            Ok(Transformed::yes(LogicalPlan::Join(own)))
        }
        _ => {
            let names = NamePreserver::new(&node);
            node.map_expressions(|value| {
                let Some(name) = can_fail(&value).then(|| names.save(&value)) else {
                    return Ok(Transformed::no(value));
                };
                Ok(value.transform_up(guarded)?.update_data(|own| name.restore(own)))
            })
        }
    }
}
