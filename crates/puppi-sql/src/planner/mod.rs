//! Turns parsed SQL into a plan for DataFusion, with PostgreSQL's rules for names, types and subqueries.
//!
//! DataFusion's own planner is not used, since its rules are others. In a plan from here every conversion is spelt out,
//! every column has a name of its own, and no subquery refers to the query around it.
//!
//! `values` works on typed values, `expressions` on the syntax of one expression, and `relations` on that of a query.

mod expressions;
mod lateral;
pub mod nodes;
mod relations;
mod scope;
mod steps;
mod system;
pub mod totals;
mod values;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::TableSource;
use puppi_core::Result;

pub use self::expressions::AGGREGATES;
pub use self::nodes::replaced;
pub use self::relations::{Mark, rule_column};
use self::scope::{Column, Cte};
pub use self::values::{Typed, constant};
#[cfg(test)]
pub use self::{expressions::SET_FUNCTIONS, expressions::WINDOW_FUNCTIONS, values::SPECIAL_FUNCTIONS};
use crate::dialect::{Differences, differences};
use crate::query::Query;

/// A table that a query reads.
pub struct Source<'a> {
    pub rows: Arc<dyn TableSource>,
    pub table: &'a puppi_table::Table,
}

/// What stays the same for a whole query.
pub struct Context<'a> {
    pub state: &'a SessionState,
    pub now: puppi_core::Timestamp,
    pub source: &'a dyn Fn(&str) -> Result<Source<'a>>,
    /// For what the system's tables and functions tell of.
    pub tables: &'a crate::Tables,
    /// What `$1` and so on stand for.
    pub parameters: &'a [Typed],
    pub columns_named: Cell<usize>,
    /// For each parameter that stands in for a value, the type that it was last converted to.
    pub inferred: &'a std::cell::RefCell<std::collections::BTreeMap<usize, crate::types::Type>>,
}

/// Where in a query the planning is.
#[derive(Clone)]
pub struct Planner<'a> {
    context: &'a Context<'a>,
    query: &'a Query,
    dialect: &'static Differences,
    ctes: Vec<Rc<Cte>>,
    /// The columns of the queries around this one, the innermost last.
    outer: Vec<Rc<[Column]>>,
}

impl<'a> Planner<'a> {
    pub fn new(context: &'a Context<'a>, query: &'a Query) -> Self {
        Self { context, query, dialect: differences(query.dialect()), ctes: Vec::new(), outer: Vec::new() }
    }

    /// A name that no other column of the plan has.
    fn fresh(&self, name: &str) -> String {
        let number = self.context.columns_named.replace(self.context.columns_named.get() + 1);
        format!("{}#{number}", name.chars().take(30).collect::<String>())
    }

    /// For a subquery, which sees these columns.
    fn inside(&self, columns: Rc<[Column]>) -> Self {
        let mut inner = self.clone();
        inner.outer.push(columns);
        inner
    }
}
