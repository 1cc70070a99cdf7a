//! DataFusion computes both sides of `and` and `or` for every row, so `n <> 0 and total / n > 1` would fail on a zero.
//! Here a side that can fail is computed only for the rows that the other side leaves open.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit, when};

use crate::functions::kernel::Kernel;

pub fn can_fail(value: &Expr) -> bool {
    value.exists(|part| Ok(Kernel::called_by(part).is_some_and(Kernel::can_fail))).unwrap_or(true)
}

fn guard(part: Expr) -> Result<Transformed<Expr>> {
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

pub fn guarded(value: Expr) -> Result<Expr> {
    Ok(value.transform_up(guard)?.data)
}

/// All the conditions as one. A row is kept only if each is true, so one that can fail gets only the rows that are left.
pub fn safe_first(conditions: Vec<Expr>) -> Result<Option<Expr>> {
    let (risky, safe): (Vec<_>, Vec<_>) = conditions.into_iter().partition(can_fail);
    let mut all = safe.into_iter().reduce(Expr::and).into_iter().chain(risky);
    all.next().map(|first| all.try_fold(first, |earlier, own| when(earlier, own).otherwise(lit(false)))).transpose()
}
