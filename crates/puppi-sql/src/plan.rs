//! A query of puppi's own, such as a check or a diff. It is built of plan nodes and never of text, so no dialect can
//! change what it means. Only its leaves can be the user's SQL.

use std::sync::Arc;

use datafusion::common::{Column, TableReference};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use crate::errors::{explain, external};
use crate::planner::{Context, Planner, Source, Typed};
use crate::query::Syntax;
use crate::{CHECKED_ROWS, Query, Tables};

type Build = dyn Fn(Vec<LogicalPlanBuilder>) -> Result<LogicalPlanBuilder> + Send + Sync;

/// What a plan is planned against.
pub(crate) struct Inputs<'a> {
    pub state: &'a SessionState,
    /// What `now()` gives.
    pub now: puppi_core::Timestamp,
    pub tables: &'a Tables,
    pub parameters: &'a [Typed],
    pub inferred: std::cell::RefCell<std::collections::BTreeMap<usize, crate::types::Type>>,
}

#[derive(Clone)]
pub struct Plan(Node);

#[derive(Clone)]
enum Node {
    Table(String),
    /// With a table's name in the query, and the table that it stands for.
    Query(Arc<Query>, Option<[String; 2]>),
    /// The rows of a table, and whether each breaks each rule.
    Rules(Vec<Query>, String),
    Step(Vec<Plan>, Arc<Build>),
}

impl From<&Query> for Plan {
    fn from(query: &Query) -> Self {
        Self(Node::Query(Arc::new(query.clone()), None))
    }
}

impl Plan {
    pub(crate) fn table(name: impl Into<String>) -> Self {
        Self(Node::Table(name.into()))
    }

    /// The query, with `table` where it says `name`.
    pub(crate) fn query_on(query: Query, name: &str, table: &str) -> Self {
        Self(Node::Query(Arc::new(query), Some([name.into(), table.into()])))
    }

    pub(crate) fn rules(rules: Vec<Query>, table: &str) -> Self {
        Self(Node::Rules(rules, table.into()))
    }

    /// A step whose inputs are these plans.
    pub(crate) fn of(
        inputs: Vec<Self>,
        build: impl Fn(Vec<LogicalPlanBuilder>) -> Result<LogicalPlanBuilder> + Send + Sync + 'static,
    ) -> Self {
        Self(Node::Step(inputs, Arc::new(build)))
    }

    pub(crate) fn then(
        &self,
        build: impl Fn(LogicalPlanBuilder) -> Result<LogicalPlanBuilder> + Send + Sync + 'static,
    ) -> Self {
        Self::of(vec![self.clone()], move |mut inputs| build(inputs.remove(0)))
    }

    /// Like [`Plan::then`], for a step on every column, which DataFusion's builder is too slow for.
    pub(crate) fn wide(
        &self,
        build: impl Fn(LogicalPlan) -> puppi_core::Result<LogicalPlan> + Send + Sync + 'static,
    ) -> Self {
        self.then(move |rows| build(rows.build()?).map(Into::into).map_err(external))
    }

    pub(crate) fn with(
        &self,
        other: &Self,
        build: impl Fn(LogicalPlanBuilder, LogicalPlanBuilder) -> Result<LogicalPlanBuilder> + Send + Sync + 'static,
    ) -> Self {
        Self::of(vec![self.clone(), other.clone()], move |mut inputs| build(inputs.remove(0), inputs.remove(0)))
    }

    /// The number of its rows.
    pub(crate) fn counted(&self) -> Self {
        self.then(|rows| rows.aggregate(NO_GROUPS, [count_rows()]))
    }

    /// Of `all`, the tables that it reads or lists.
    pub(crate) fn tables<'a>(&'a self, all: &'a Tables) -> Vec<&'a str> {
        match &self.0 {
            Node::Query(query, _) if query.lists_tables() => all.names().map(String::as_str).collect(),
            Node::Table(name) => vec![name],
            Node::Query(query, alias) => query.tables().iter().map(|name| meant(name, alias)).collect(),
            Node::Rules(rules, table) => rules
                .iter()
                .flat_map(Query::tables)
                .chain([table])
                .map(|name| if name == CHECKED_ROWS { table } else { name }.as_str())
                .collect(),
            Node::Step(inputs, _) => inputs.iter().flat_map(|own| own.tables(all)).collect(),
        }
    }

    pub(crate) fn logical(&self, inputs: &Inputs) -> puppi_core::Result<LogicalPlan> {
        let planned =
            |query: &Query, alias: &Option<[String; 2]>, plan: &dyn Fn(Planner) -> puppi_core::Result<LogicalPlan>| {
                let source = |name: &str| {
                    Ok(Source {
                        table: inputs.tables.read_by(meant(name, alias))?,
                        rows: inputs.tables.source(meant(name, alias))?,
                    })
                };
                let Inputs { state, now, tables, parameters, .. } = *inputs;
                plan(Planner::new(
                    &Context {
                        state,
                        now,
                        source: &source,
                        tables,
                        parameters,
                        columns_named: Default::default(),
                        inferred: &inputs.inferred,
                    },
                    query,
                ))
            };
        let built = match &self.0 {
            Node::Table(name) => {
                LogicalPlanBuilder::scan(TableReference::bare(name.as_str()), inputs.tables.source(name)?, None)
            }
            Node::Query(query, alias) => match &query.syntax {
                Syntax::Statement(statement) => return planned(query, alias, &|planner| planner.statement(statement)),
                Syntax::Rule(_) => return Err(puppi_core::Error::invalid("a condition is not a query")),
            },
            Node::Rules(rules, table) => match rules.first() {
                Some(first) => {
                    return planned(first, &Some([CHECKED_ROWS.into(), table.clone()]), &|planner| {
                        planner.rules(table, rules)
                    });
                }
                None => return Self::table(table).logical(inputs),
            },
            Node::Step(steps, build) => {
                build(steps.iter().map(|step| step.logical(inputs).map(Into::into)).collect::<puppi_core::Result<_>>()?)
            }
        };
        built.and_then(LogicalPlanBuilder::build).map_err(explain)
    }
}

fn meant<'a>(name: &'a str, alias: &'a Option<[String; 2]>) -> &'a str {
    alias.as_ref().filter(|[own, _]| own == name).map_or(name, |[_, table]| table)
}

pub(crate) const NO_GROUPS: [Expr; 0] = [];

pub(crate) fn count_rows() -> Expr {
    count(lit(1))
}

/// A column of one side of a join. Its name is taken as it is, dots and capitals too.
pub(crate) fn column_of(side: &str, name: &str) -> Expr {
    Expr::Column(Column::new(Some(side), name))
}
