//! `in (select ...)` is planned as a join that says true or false, where a null should make it unknown.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit, when};

pub fn minding_nulls(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => node.map_expressions(|condition| selecting(condition, true)),
        other => Ok(Transformed::no(other)),
    }
}

/// A condition for which unknown is as good as false. It is `required` if it stands under no `or`.
fn selecting(condition: Expr, required: bool) -> Result<Transformed<Expr>> {
    match &condition {
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let required = required && *op == Operator::And;
            condition.map_children(|side| selecting(side, required))
        }
        Expr::InSubquery(test) if !test.negated || required && has_a_join_that_minds_nulls(test) => {
            Ok(Transformed::no(condition))
        }
        _ => condition.transform_up(|part| match part {
            Expr::InSubquery(test) => three_valued(test).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        }),
    }
}

fn has_a_join_that_minds_nulls(test: &InSubquery) -> bool {
    test.subquery.outer_ref_columns.is_empty() && test.expr.any_column_refs()
}

fn three_valued(test: InSubquery) -> Result<Expr> {
    let InSubquery { expr: value, subquery, negated } = test;
    let any_row_where = |condition: Expr| -> Result<Expr> {
        let rows = LogicalPlanBuilder::from(subquery.subquery.clone()).filter(condition)?;
        let rows = if subquery.outer_ref_columns.is_empty() { rows.limit(0, Some(1))? } else { rows };
        Ok(Expr::Exists(Exists::new(Subquery { subquery: Arc::new(rows.build()?), ..subquery.clone() }, false)))
    };
    let listed = Expr::from(subquery.subquery.schema().qualified_field(0));
    let unknown = any_row_where(listed.is_null())?.or(value.clone().is_null().and(any_row_where(lit(true))?));
    let found = Expr::InSubquery(InSubquery::new(value, subquery, false));
    when(found, lit(!negated)).when(unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(negated))
}
