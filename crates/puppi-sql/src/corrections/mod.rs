//! Where DataFusion 55 would give wrong rows with no error, and what is done instead.
//!
//! `tests/cli/sql.rs` in the `puppi` crate holds each against PostgreSQL, so a correction can go once that passes without it.

mod in_subquery;
mod precedence;
mod set_operation;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub use self::precedence::regroup;
use crate::functions;

/// The physical pushdown of filters finds a column by its name alone, so below a join it can test the other side's
/// column (apache/datafusion#25259). The logical pushdown is sound, and brings filters as far as the scans.
pub fn without_physical_pushdown(builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    builder.with_physical_optimizer_rules(rules)
}

/// The logical and physical planners disagree on whether some `case` expressions can be null, and the check refuses the query.
pub fn configure(options: &mut ConfigOptions) {
    options.execution.skip_physical_aggregate_schema_check = true;
}

pub fn correct(plan: LogicalPlan) -> Result<LogicalPlan> {
    let correct = |node| match node {
        LogicalPlan::Join(join) if set_operation::keeps_repeats(&join) => {
            set_operation::counting_repeats(join).map(Transformed::yes)
        }
        other => in_subquery::minding_nulls(other),
    };
    Ok(plan.transform_up_with_subqueries(|node| functions::unwrap_operands(node)?.transform_data(correct))?.data)
}
