//! Planning and running a query over tables.

use crate::{cluster, corrections, memory};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::catalog::{CatalogProvider, MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::sql_text::literal;
use puppi_core::state::increment::Cursor;
use puppi_core::{Error, Result};
use puppi_table::threads::cores;
use puppi_table::values::Column;
use puppi_table::{Progress, Staging, Table, Value, Written};

use crate::cluster::Cluster;
use crate::errors::explain;
use crate::query::Query;
use crate::rows::Rows;
use crate::tables::annotated::{self, ANNOTATED};
use crate::tables::provider::{Provider, sql_array, sql_field};

/// Below this many rows for each core, splitting a query costs more than it saves.
const PARTITION_ROWS: u64 = 100_000;

/// The tables that a query may read, by the name that it reads them under.
#[derive(Debug, Clone, Default)]
pub struct Tables(HashMap<String, Table>);

impl Tables {
    pub fn insert(&mut self, name: impl Into<String>, table: &Table) {
        self.0.insert(name.into(), table.clone());
    }

    pub fn get(&self, name: &str) -> Result<&Table> {
        self.0.get(name).ok_or_else(|| {
            Error::failed(format!("the table \"{name}\" is not an input here"))
                .hint(format!("name it with ctx.input(\"{name}\"), or add it to deps"))
                .suggest(name, self.0.keys())
        })
    }

    fn provider(&self, name: &str) -> Result<(Arc<dyn TableProvider>, u64)> {
        let table = self.get(name.trim_end_matches(ANNOTATED))?;
        Ok(match name.ends_with(ANNOTATED) {
            true => (Arc::new(annotated::provider(table).map_err(explain)?), table.rows()),
            false => (Arc::new(Provider::new(table)), table.rows()),
        })
    }
}

/// Functions and settings, set up once and shared by every query.
#[derive(Clone)]
pub struct Sql {
    pub(crate) state: Arc<SessionState>,
    pub(crate) catalog: Arc<dyn CatalogProvider>,
    /// The expression that `$cursorFrom` stands for.
    pub(crate) cursor: Arc<str>,
    cluster: Option<Cluster>,
}

/// Where a query's result is stored.
pub struct Output<'a> {
    pub staging: Arc<Staging>,
    pub progress: Progress,
    pub declared: Option<&'a Schema>,
    /// Otherwise each partition has a file of its own.
    pub in_one_piece: bool,
}

/// A query that is ready to run here, and what it takes to run it elsewhere.
#[cfg_attr(not(feature = "ballista"), expect(dead_code, reason = "only a cluster needs the query again"))]
pub(crate) struct Planned<'a> {
    pub(crate) query: &'a Query,
    pub(crate) tables: &'a Tables,
    pub(crate) rows: Rows,
}

impl Sql {
    pub fn new() -> Result<Self> {
        let mut config = SessionConfig::new().with_default_catalog_and_schema("puppi", "none");
        let options = config.options_mut();
        // Names are case-sensitive, as they are in TypeScript.
        options.sql_parser.enable_ident_normalization = false;
        // Each partition then reads one stretch of a table, so a query that does not reorder rows keeps their order.
        options.optimizer.enable_round_robin_repartition = false;
        options.execution.enable_file_stream_work_stealing = false;
        corrections::configure(options);
        memory::configure_spills(options)?;
        let mut state = corrections::without_physical_pushdown(SessionStateBuilder::new())
            .with_config(config)
            .with_runtime_env(memory::runtime()?)
            .with_default_features()
            .build();
        datafusion_functions_json::register_all(&mut state).map_err(explain)?;
        let catalog = state.catalog_list().catalog("puppi").ok_or_else(|| Error::failed("SQL did not start"))?;
        Ok(Self { state: Arc::new(state), catalog, cursor: "null".into(), cluster: None })
    }

    /// With `$cursorFrom` bound. With no value yet it is a null, of the type `declared` if there is one.
    pub fn with_cursor(&self, cursor: Option<&Cursor>, declared: Option<ColumnType>) -> Self {
        let typed = |text: &str, encoding| {
            format!("arrow_cast({text}, {})", literal(&sql_field("", encoding).data_type().to_string()))
        };
        let value = cursor.and_then(|cursor| Value::from_display(&cursor.text, cursor.kind));
        let expression = match (value, declared) {
            (Some(value), _) => typed(
                &literal(&value.to_string()),
                Column::from_values("", std::slice::from_ref(&value)).observed.encoding,
            ),
            (None, Some(kind)) => typed("null", Encoding::plain(kind)),
            (None, None) => "null".into(),
        };
        Self { cursor: expression.into(), ..self.clone() }
    }

    /// The columns that a query would give, if it plans against these tables. Nothing is read.
    pub async fn check(&self, query: &Query, tables: &Tables) -> Result<Vec<ReadColumn>> {
        self.run(query, tables, &[]).await?.columns()
    }

    /// With its queries sent to `cluster` where they can be.
    pub fn on(self, cluster: Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Starts a query here, with `$1` and so on bound to `parameters`.
    pub async fn run(&self, query: &Query, tables: &Tables, parameters: &[Value<'_>]) -> Result<Rows> {
        self.prepare(query, tables, parameters).await.map(|planned| planned.rows)
    }

    /// Parses and runs a query, and gives all its rows.
    pub async fn fetch(&self, text: &str, tables: &Tables) -> Result<Vec<Vec<Value<'static>>>> {
        let query = self.parse(text)?;
        let planned = self.prepare(&query, tables, &[]).await?;
        if let Some(cluster) = &self.cluster
            && let Some(rows) = cluster.told(cluster::fetch(cluster, &planned).await?)
        {
            return Ok(rows);
        }
        planned.rows.collect().await
    }

    /// Runs a query, and stores its result.
    pub async fn write(&self, query: &Query, tables: &Tables, target: &Output<'_>) -> Result<Written> {
        let planned = self.prepare(query, tables, &[]).await?;
        planned.rows.check_names()?;
        if let Some(cluster) = &self.cluster
            && let Some(written) = cluster.told(cluster::write(cluster, &planned, target).await?)
        {
            return Ok(written);
        }
        planned.rows.write(target).await
    }

    async fn prepare<'a>(&self, query: &'a Query, tables: &'a Tables, parameters: &[Value<'_>]) -> Result<Planned<'a>> {
        let (state, mut logical) = self.plan(query, tables).await?;
        if !parameters.is_empty() {
            let values = parameters.iter().map(scalar).collect::<Result<Vec<_>>>()?;
            logical = logical.with_param_values(values).map_err(explain)?;
        }
        Ok(Planned { query, tables, rows: Rows::plan(logical, state).await? })
    }

    async fn plan(&self, query: &Query, tables: &Tables) -> Result<(SessionState, LogicalPlan)> {
        query.check_only_reads()?;
        let schema = MemorySchemaProvider::new();
        let mut rows = 0;
        for name in query.tables() {
            let (provider, size) = tables.provider(name)?;
            schema.register_table(name.clone(), provider).map_err(explain)?;
            rows += size;
        }
        // Each query gets a schema of its own in the shared catalog, for as long as it is being planned.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let name = format!("inputs{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let mut state = SessionState::clone(&self.state);
        state.mark_start_execution();
        let options = state.config_mut().options_mut();
        options.catalog.default_schema = name.clone();
        options.execution.target_partitions = ((rows / PARTITION_ROWS) as usize).clamp(1, cores());
        self.catalog.register_schema(&name, Arc::new(schema)).map_err(explain)?;
        let plan = corrections::logical_plan(&state, query.statement()).await;
        self.catalog.deregister_schema(&name, true).map_err(explain)?;
        let plan = plan.map_err(explain)?;
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&plan).map_err(|error| explain(error).within("SQL here is read-only"))?;
        Ok((state, plan))
    }
}

fn scalar(value: &Value) -> Result<ScalarValue> {
    let column = Column::from_values("", std::slice::from_ref(value));
    ScalarValue::try_from_array(&sql_array(&column.array, column.observed.encoding)?, 0).map_err(explain)
}
