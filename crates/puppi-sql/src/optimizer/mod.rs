//! Turns a plan into the steps that run it: each condition as early as it can be, and joins in a good order.
//!
//! DataFusion's optimizers are not used. Several of their rules give wrong rows, they join in the order written, and their
//! time grows with the square of a table's width. Here each column has a number, so renaming one is no step at all.

mod columns;
mod conditions;
mod convert;
mod estimates;
mod explain;
mod groups;
mod joins;
mod kept;
mod needs;
mod stages;
mod statistics;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use puppi_table::Table;

pub use self::columns::{Columns, Id, ids};
pub use self::estimates::Bounds;
pub use self::needs::{and, asked};
pub use self::stages::Stage;

pub struct Optimized {
    pub main: Tree,
    /// The parts that run once, however often they are read. A placeholder names one by its position.
    pub kept: Vec<Tree>,
    /// Those of them that use the rows of a recursive query's last step, and so run once for each step.
    pub kept_for_a_step: HashSet<usize>,
    pub columns: Columns,
}

pub struct Tree {
    pub node: Arc<Node>,
    pub output: Vec<Id>,
}

/// A step, and those that give it rows. It can give any of its `columns`, and computes only those that are asked for.
pub struct Node {
    pub step: Step,
    pub inputs: Vec<Arc<Node>>,
    pub columns: HashSet<Id>,
    /// An estimate.
    pub rows: f64,
    /// The rows that it has given, and for a scan those that it has read.
    pub given: AtomicU64,
    pub read: AtomicU64,
}

#[derive(Clone)]
pub enum Step {
    /// `first` is the number of the table's first column, and the others follow it.
    Scan {
        name: String,
        table: Table,
        first: Id,
        conditions: Vec<Expr>,
    },
    /// Rows that come from no stored table, such as a series.
    Provided(Arc<dyn TableProvider>, Vec<Id>),
    Kept(usize, Vec<Id>),
    /// The rows that the recursive query of this name added last.
    Earlier(String, Vec<Id>),
    Filter(Vec<Expr>),
    /// Adds these columns.
    Compute(Vec<(Id, Expr)>),
    Join(Join),
    /// Each argument is a column or a constant, as are those of a window.
    Aggregate {
        keys: Vec<Id>,
        calls: Vec<(Id, AggregateFunction)>,
    },
    /// The calls share their partitions and their order.
    Window {
        partition: Vec<Id>,
        calls: Vec<(Id, WindowFunction)>,
    },
    Sort {
        order: Vec<SortExpr>,
        fetch: Option<usize>,
    },
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    Union(Stacked),
    /// The first input is the start, and the second the step.
    Recursive {
        name: String,
        is_distinct: bool,
        stacked: Stacked,
    },
    /// Each list, and the column for its items.
    Unnest(Vec<[Id; 2]>),
}

/// The columns of the result, and those that fill them from each input.
#[derive(Clone)]
pub struct Stacked {
    pub columns: Vec<Id>,
    pub from: Vec<Vec<Id>>,
}

#[derive(Clone)]
pub struct Join {
    pub kind: JoinKind,
    /// Columns of the left and of the right input that must be equal.
    pub keys: Vec<[Id; 2]>,
    pub nulls_match: bool,
    pub conditions: Vec<Expr>,
}

/// A right join is a left join with its inputs the other way round.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    Semi,
    Anti,
}

impl Join {
    fn on(kind: JoinKind, conditions: Vec<Expr>) -> Self {
        Self { kind, keys: Vec::new(), nulls_match: false, conditions }
    }
}

impl Node {
    fn new(step: Step, inputs: Vec<Arc<Self>>, known: &Columns) -> Arc<Self> {
        let below = |count| inputs.iter().take(count).flat_map(|input| input.columns.iter().copied());
        let columns = match &step {
            Step::Scan { table, first, .. } => (*first..first + table.sql_columns().len()).collect(),
            Step::Provided(_, own) | Step::Kept(_, own) | Step::Earlier(_, own) => own.iter().copied().collect(),
            Step::Union(own) | Step::Recursive { stacked: own, .. } => own.columns.iter().copied().collect(),
            Step::Compute(values) => below(1).chain(values.iter().map(|(id, _)| *id)).collect(),
            Step::Window { calls, .. } => below(1).chain(calls.iter().map(|(id, _)| *id)).collect(),
            Step::Unnest(lists) => below(1).chain(lists.iter().map(|[_, item]| *item)).collect(),
            Step::Aggregate { keys, calls } => keys.iter().copied().chain(calls.iter().map(|(id, _)| *id)).collect(),
            Step::Join(Join { kind: JoinKind::Semi | JoinKind::Anti, .. }) => below(1).collect(),
            _ => below(2).collect(),
        };
        let rows = known.rows(&step, &inputs);
        Arc::new(Self { step, inputs, columns, rows, given: 0.into(), read: 0.into() })
    }

    /// Whether it has every column that `value` uses.
    pub fn has(&self, value: &Expr) -> bool {
        ids(value).iter().all(|id| self.columns.contains(id))
    }
}

impl Columns {
    fn over(&self, step: Step, input: Arc<Node>) -> Arc<Node> {
        match &step {
            Step::Filter(none) if none.is_empty() => input,
            Step::Compute(none) if none.is_empty() => input,
            _ => Node::new(step, vec![input], self),
        }
    }
}

pub fn optimize(plan: &LogicalPlan) -> Result<Optimized> {
    let mut converter = convert::Converter::default();
    let (main, _) = converter.optimized(plan)?;
    converter.columns.narrow(&main.node, &mut converter.kept, &converter.kept_as_written)?;
    Ok(Optimized { main, kept: converter.kept, kept_for_a_step: converter.kept_for_a_step, columns: converter.columns })
}
