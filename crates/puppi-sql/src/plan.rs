//! A query of puppi's own, such as a check or a diff. It is built of plan nodes and never of text, so no dialect can
//! change what it means. Only its leaves can be the user's SQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{Column, TableReference, plan_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use crate::{Query, corrections};

type Build = dyn Fn(Vec<LogicalPlanBuilder>) -> Result<LogicalPlanBuilder> + Send + Sync;
/// Gives each table that a plan reads: here, or on a cluster.
pub(crate) type Providers<'a> = &'a (dyn Fn(&str) -> Result<Arc<dyn TableProvider>> + Sync);

#[derive(Clone)]
pub struct Plan(Node);

#[derive(Clone)]
enum Node {
    Table(String),
    /// With a table's name in the query, and the table that it stands for.
    Query(Arc<Query>, Option<[String; 2]>),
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

    /// The tables that it reads.
    pub(crate) fn tables(&self) -> Vec<&str> {
        match &self.0 {
            Node::Table(name) => vec![name],
            Node::Query(query, alias) => query.tables().iter().map(|name| meant(name, alias)).collect(),
            Node::Step(inputs, _) => inputs.iter().flat_map(Self::tables).collect(),
        }
    }

    pub(crate) async fn logical(&self, state: &SessionState, providers: Providers<'_>) -> Result<LogicalPlan> {
        corrections::correct(self.uncorrected(state, providers).await?.build()?)
    }

    async fn uncorrected(&self, state: &SessionState, providers: Providers<'_>) -> Result<LogicalPlanBuilder> {
        match &self.0 {
            Node::Table(name) => LogicalPlanBuilder::scan(
                TableReference::bare(name.as_str()),
                provider_as_source(providers(name)?),
                None,
            ),
            Node::Query(query, alias) => {
                let schema = MemorySchemaProvider::new();
                for name in query.tables() {
                    schema.register_table(name.clone(), providers(meant(name, alias))?)?;
                }
                plan_query(query, schema, state.clone()).await.map(LogicalPlanBuilder::from)
            }
            Node::Step(inputs, build) => {
                let mut planned = Vec::new();
                for input in inputs {
                    planned.push(Box::pin(input.uncorrected(state, providers)).await?);
                }
                build(planned)
            }
        }
    }
}

fn meant<'a>(name: &'a str, alias: &'a Option<[String; 2]>) -> &'a str {
    alias.as_ref().filter(|[own, _]| own == name).map_or(name, |[_, table]| table)
}

/// Each query gets a schema of its own in the shared catalog, for as long as it is being planned.
async fn plan_query(query: &Query, schema: MemorySchemaProvider, mut state: SessionState) -> Result<LogicalPlan> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let name = format!("inputs{}", NEXT.fetch_add(1, Ordering::Relaxed));
    let catalog = state.catalog_list().catalog(&state.config_options().catalog.default_catalog);
    let catalog = catalog.ok_or_else(|| plan_datafusion_err!("SQL has no catalog"))?;
    state.config_mut().options_mut().catalog.default_schema = name.clone();
    catalog.register_schema(&name, Arc::new(schema))?;
    let plan = state.statement_to_plan(query.statement().clone()).await;
    catalog.deregister_schema(&name, true).and(plan)
}

pub(crate) const NO_GROUPS: [Expr; 0] = [];

pub(crate) fn count_rows() -> Expr {
    count(lit(1))
}

/// A column of one side of a join. Its name is taken as it is, dots and capitals too.
pub(crate) fn column_of(side: &str, name: &str) -> Expr {
    Expr::Column(Column::new(Some(side), name))
}
