//! `except all` and `intersect all` are planned as joins that ask whether a row is there, and not how often.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, JoinType, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::ident;

/// Only a set operation is planned with nulls equal. Without `all`, its left side is made distinct.
pub fn keeps_repeats(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        && join.null_equality == NullEquality::NullEqualsNull
        && !matches!(*join.left, LogicalPlan::Distinct(_))
}

/// Numbers the copies of each row on both sides, and joins on that too.
pub fn counting_repeats(join: Join) -> Result<LogicalPlan> {
    const COPIES: [&str; 2] = ["@left copy", "@right copy"];
    let columns = |plan: &LogicalPlan| plan.schema().columns().into_iter().map(Expr::Column).collect::<Vec<_>>();
    let numbered = |side: &Arc<LogicalPlan>, name: &str| {
        let copy = row_number().partition_by(columns(side)).build()?.alias(name);
        LogicalPlanBuilder::from(side.clone()).window([copy])?.build().map(Arc::new)
    };
    let (left, right) = (numbered(&join.left, COPIES[0])?, numbered(&join.right, COPIES[1])?);
    let on = join.on.into_iter().chain([(ident(COPIES[0]), ident(COPIES[1]))]).collect();
    let joined = Join::try_new(left, right, on, None, join.join_type, join.join_constraint, join.null_equality, false)?;
    LogicalPlanBuilder::from(LogicalPlan::Join(joined)).project(columns(&join.left))?.build()
}
