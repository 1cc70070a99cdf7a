//! Where DataFusion 55 would give wrong rows from a right plan, or fail on one, and what is done instead.
//!
//! The cases in `tests/sql` hold each against PostgreSQL, so a correction can go once they pass without it.

mod frames;
mod guards;
mod orderings;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::NullEquality;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

pub use self::frames::for_window;
pub use self::guards::can_fail;

/// The simplifier loses nulls and drops narrowing casts, and the planner has already computed what is constant. An empty
/// input is wrongly taken to give no grand total. Moving a struct's fields down repeats columns. The rest have no work, since no subquery refers to an outer one.
const LEFT_OUT: [&str; 9] = [
    "simplify_expressions",
    "propagate_empty_relation",
    "extract_leaf_expressions",
    "push_down_leaf_projections",
    "rewrite_set_comparison",
    "unions_to_filter",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "decorrelate_lateral_join",
];

/// The physical pushdown of filters finds a column by its name alone, so below a join it can test the other side's
/// column (apache/datafusion#25259), and the logical one brings filters as far as the scans. A limit that is pushed into
/// `distinct` fails on rows that come in order. The last check loses track of equal columns, and refuses sound plans.
const LEFT_OUT_OF_PHYSICAL: [&str; 3] = ["FilterPushdown", "LimitedDistinctAggregation", "SanityCheckPlan"];

pub fn with_sound_rules(builder: SessionStateBuilder) -> SessionStateBuilder {
    let sound = |rule: Arc<dyn OptimizerRule + Send + Sync>| match rule.name() {
        "push_down_filter" => Arc::new(Unless(rule, is_over_a_total)),
        "extract_equijoin_predicate" => Arc::new(Unless(rule, joins_nulls)),
        _ => rule,
    };
    let logical = Optimizer::new().rules.into_iter().filter(|rule| !LEFT_OUT.contains(&rule.name())).map(sound);
    let mut physical = PhysicalOptimizer::new().rules;
    let before_sorts = physical.iter().position(|rule| rule.name() == "EnsureRequirements").unwrap_or(0);
    physical.insert(before_sorts, Arc::new(orderings::ForgetOrderings));
    physical.retain(|rule| !LEFT_OUT_OF_PHYSICAL.iter().any(|name| rule.name().starts_with(name)));
    builder
        .with_optimizer_rules(logical.collect())
        .with_physical_optimizer_rules(physical)
        .with_query_planner(Arc::new(Finishing))
}

/// The logical and physical planners disagree on whether some `case` expressions can be null, and the check refuses the query.
pub fn configure(options: &mut ConfigOptions) {
    options.execution.skip_physical_aggregate_schema_check = true;
}

/// A grand total is a row even when all the rows below it are gone, so no filter can go below it.
fn is_over_a_total(mut plan: &LogicalPlan) -> bool {
    while let LogicalPlan::Filter(filter) = plan {
        plan = &filter.input;
    }
    matches!(plan, LogicalPlan::Aggregate(own) if own.group_expr.is_empty())
}

/// Where one join matches nulls, reordering makes the joins beside it do so too. So it gets its keys only at the end.
fn joins_nulls(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Join(Join { filter: Some(condition), .. }) = plan else { return false };
    let matches_nulls = |part: &&Expr| matches!(part, Expr::BinaryExpr(own) if own.op == Operator::IsNotDistinctFrom);
    let keyed = || ExtractEquijoinPredicate::new().rewrite(plan.clone(), &OptimizerContext::new()).map(|own| own.data);
    split_conjunction(condition).iter().any(matches_nulls)
        && matches!(keyed(), Ok(LogicalPlan::Join(own)) if own.null_equality == NullEquality::NullEqualsNull)
}

/// A rule that leaves some nodes alone.
#[derive(Debug)]
struct Unless(Arc<dyn OptimizerRule + Send + Sync>, fn(&LogicalPlan) -> bool);

impl OptimizerRule for Unless {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if self.1(&plan) { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}

/// Makes the changes that must wait until the optimizer is done.
#[derive(Debug)]
struct Finishing;

#[async_trait]
impl QueryPlanner for Finishing {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let keyed = |node| {
            if joins_nulls(&node) {
                ExtractEquijoinPredicate::new().rewrite(node, &OptimizerContext::new())
            } else {
                Ok(Transformed::no(node))
            }
        };
        let plan = plan.clone().transform_up_with_subqueries(|node| keyed(node)?.transform_data(guards::guard))?.data;
        DefaultPhysicalPlanner::default().create_physical_plan(&plan, session).await
    }
}
