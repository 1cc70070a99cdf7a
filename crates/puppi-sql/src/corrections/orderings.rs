//! DataFusion skips a sort when it can tell that the rows are in order already. It forgets that an outer join adds nulls to
//! a constant, and that a running `min` starts with nulls. It also plans a window on equalities that it later loses. So
//! around those nodes it is made to forget all that it knew of the rows.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Statistics};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

#[derive(Debug)]
pub struct ForgetOrderings;

fn is_outer_join(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let hash = plan.downcast_ref::<HashJoinExec>().map(|own| *own.join_type());
    let looped = plan.downcast_ref::<NestedLoopJoinExec>().map(|own| *own.join_type());
    let merged = plan.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::join_type);
    matches!(hash.or(looped).or(merged), Some(JoinType::Left | JoinType::Right | JoinType::Full))
}

impl PhysicalOptimizerRule for ForgetOrderings {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let each = |node: Arc<dyn ExecutionPlan>| {
            Ok(match node.name().ends_with("WindowAggExec") {
                true => Transformed::yes(Forget::over(
                    node.map_children(|input| Ok(Transformed::yes(Forget::over(input))))?.data,
                )),
                false if is_outer_join(&node) => Transformed::yes(Forget::over(node)),
                false => Transformed::no(node),
            })
        };
        Ok(plan.transform_up(each)?.data)
    }

    fn name(&self) -> &str {
        "ForgetOrderings"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Gives its input's rows as they come.
#[derive(Debug)]
struct Forget {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl Forget {
    fn over(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let properties =
            PlanProperties::clone(input.properties()).with_eq_properties(EquivalenceProperties::new(input.schema()));
        Arc::new(Self { input, properties: properties.into() })
    }
}

impl DisplayAs for Forget {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Forget {
    fn name(&self) -> &str {
        "ForgetOrderings"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(children.remove(0)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        // An exact range of one value would be taken for a constant again.
        Ok(Arc::new(Statistics::clone(&inputs[0]).to_inexact()))
    }
}
