//! What must be done to the rows before an expression can be computed from them, such as a subquery or a window.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use itertools::Itertools;
use puppi_core::Result;

use super::lateral::Outer;
use super::{Planner, nodes};

#[derive(Debug, Clone)]
pub enum Step {
    /// Each of these three adds a column of this name.
    Compute(String, Expr),
    Window(String, Expr),
    Unnest(String, Expr),
    Filter(Expr),
    /// Joins each row with its rows of a subquery.
    Join(JoinType, LogicalPlan),
    /// Adds a column that is true where the subquery has a row, and otherwise null.
    Mark(String, LogicalPlan),
}

impl Step {
    pub fn value(&mut self) -> Option<&mut Expr> {
        match self {
            Self::Compute(_, value) | Self::Window(_, value) | Self::Unnest(_, value) | Self::Filter(value) => {
                Some(value)
            }
            Self::Join(..) | Self::Mark(..) => None,
        }
    }

    /// The names of the columns that it reads.
    pub fn reads(&self) -> Vec<String> {
        match self {
            Self::Compute(_, value) | Self::Window(_, value) | Self::Unnest(_, value) | Self::Filter(value) => {
                value.column_refs().into_iter().map(|column| column.name.clone()).collect()
            }
            Self::Join(_, plan) | Self::Mark(_, plan) => {
                nodes::outer_columns(plan).into_iter().map(|(_, column)| column.name).collect()
            }
        }
    }

    fn adds(&self) -> Vec<String> {
        match self {
            Self::Compute(name, _) | Self::Window(name, _) | Self::Unnest(name, _) | Self::Mark(name, _) => {
                vec![name.clone()]
            }
            Self::Join(_, plan) => plan.schema().fields().iter().map(|field| field.name().clone()).collect(),
            Self::Filter(_) => Vec::new(),
        }
    }

    /// Whether one node of the plan can do both.
    fn goes_with(&self, first: &Self) -> bool {
        match (self, first) {
            (Self::Unnest(..), Self::Unnest(..)) => true,
            (Self::Window(_, Expr::WindowFunction(a)), Self::Window(_, Expr::WindowFunction(b))) => {
                (&a.params.partition_by, &a.params.order_by) == (&b.params.partition_by, &b.params.order_by)
            }
            _ => false,
        }
    }
}

impl Planner<'_> {
    /// Takes the steps in order, except that lists are unnested after all that does not need their items.
    pub(super) fn take(&self, steps: Vec<Step>, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        let mut depths: Vec<(Vec<String>, usize)> = Vec::new();
        let mut depth_of = |step: &Step| {
            let reads = step.reads();
            let after = depths
                .iter()
                .filter(|(adds, _)| adds.iter().any(|name| reads.contains(name)))
                .map(|(_, depth)| *depth)
                .max()
                .unwrap_or(0);
            let is_unnest = matches!(step, Step::Unnest(..));
            depths.push((step.adds(), after + usize::from(is_unnest)));
            (after, is_unnest)
        };
        let mut steps =
            steps.into_iter().map(|step| (depth_of(&step), step)).sorted_by_key(|(depth, _)| *depth).peekable();
        while let Some((depth, step)) = steps.next() {
            let alike = steps
                .peeking_take_while(|(own, next)| *own == depth && next.goes_with(&step))
                .map(|(_, next)| next)
                .collect_vec();
            let named = std::iter::once(step.clone()).chain(alike).filter_map(|own| match own {
                Step::Compute(name, value) | Step::Window(name, value) | Step::Unnest(name, value) => {
                    Some((Column::new_unqualified(&name), value.alias(name)))
                }
                _ => None,
            });
            let (names, values): (Vec<_>, Vec<_>) = named.unzip();
            plan = match step {
                Step::Compute(..) => nodes::extend(plan, values)?,
                Step::Window(..) => nodes::window(plan, values)?,
                Step::Unnest(..) => nodes::unnest(nodes::extend(plan, values)?, names)?,
                Step::Filter(condition) => nodes::filter(plan, [condition])?,
                Step::Join(kind, inner) => Outer::new(self, plan, &inner).join(kind, &inner, Vec::new())?,
                Step::Mark(name, inner) => Outer::new(self, plan, &inner).marked(&name, &inner)?,
            };
        }
        Ok(plan)
    }
}
