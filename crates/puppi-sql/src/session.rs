//! Planning and running a query over tables.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, ident, lit};
use itertools::Itertools;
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
use crate::plan::Plan;
use crate::query::Query;
use crate::rows::Rows;
use crate::tables::annotated::{self, ANNOTATED};
use crate::tables::provider::{Provider, external, sql_array, sql_field};
use crate::{cluster, corrections, functions, memory};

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

    fn provider(&self, name: &str) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let table = self.get(name.trim_end_matches(ANNOTATED)).map_err(external)?;
        Ok(if name.ends_with(ANNOTATED) {
            Arc::new(annotated::provider(table)?)
        } else {
            Arc::new(Provider::new(table))
        })
    }
}

/// Functions and settings, set up once and shared by every query.
#[derive(Clone)]
pub struct Sql {
    pub(crate) state: Arc<SessionState>,
    /// The expression that `$cursorFrom` stands for.
    pub(crate) cursor: Arc<str>,
    pub(crate) cluster: Option<Cluster>,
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
    pub(crate) plan: &'a Plan,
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
        functions::register(&mut state).map_err(explain)?;
        Ok(Self { state: Arc::new(state), cursor: "null".into(), cluster: None })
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

    /// The columns that a query would store, if it plans against these tables. Nothing is read.
    pub async fn check(&self, query: &Query, tables: &Tables) -> Result<Vec<ReadColumn>> {
        self.run(query, tables, &[]).await?.stored_columns()
    }

    /// With its queries sent to `cluster` where they can be.
    pub fn on(self, cluster: Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Starts a query here, with `$1` and so on bound to `parameters`.
    pub async fn run(&self, query: &Query, tables: &Tables, parameters: &[Value<'_>]) -> Result<Rows> {
        query.check_only_reads()?;
        self.start(&query.into(), tables, parameters).await
    }

    /// Runs a plan, and gives all its rows.
    pub(crate) async fn fetch(&self, plan: &Plan, tables: &Tables) -> Result<Vec<Vec<Value<'static>>>> {
        let planned = Planned { plan, tables, rows: self.start(plan, tables, &[]).await? };
        if let Some(cluster) = &self.cluster
            && let Some(rows) = cluster.told(cluster::fetch(cluster, &planned).await)?
        {
            return Ok(rows);
        }
        planned.rows.collect().await
    }

    /// Runs a query, and stores its result.
    pub async fn write(&self, query: &Query, tables: &Tables, output: &Output<'_>) -> Result<Written> {
        let planned = Planned { plan: &query.into(), tables, rows: self.run(query, tables, &[]).await? };
        planned.rows.check_names()?;
        if let Some(cluster) = &self.cluster
            && let Some(written) = cluster.told(cluster::write(cluster, &planned, output).await)?
        {
            return Ok(written);
        }
        planned.rows.write(output).await
    }

    /// Runs a query here, and stores those of its rows that `column > cursor` would not select.
    pub async fn write_not_above(
        &self,
        query: &Query,
        (column, cursor): (&str, &Cursor),
        tables: &Tables,
        output: &Output<'_>,
    ) -> Result<Written> {
        let value = scalar(&Value::from_display(&cursor.text, cursor.kind).unwrap_or(Value::Null))?;
        let is_low = ident(column).lt_eq(lit(value)).or(ident(column).is_null());
        let low = Plan::from(query).then(move |rows| rows.filter(is_low.clone()));
        self.start(&low, tables, &[]).await?.write(output).await
    }

    pub(crate) async fn start(&self, plan: &Plan, tables: &Tables, parameters: &[Value<'_>]) -> Result<Rows> {
        let sizes = plan
            .tables()
            .into_iter()
            .unique()
            .map(|name| tables.get(name.trim_end_matches(ANNOTATED)).map(Table::rows));
        let mut state = SessionState::clone(&self.state);
        state.mark_start_execution();
        let partitions = (sizes.sum::<Result<u64>>()? / PARTITION_ROWS) as usize;
        state.config_mut().options_mut().execution.target_partitions = partitions.clamp(1, cores());
        let mut logical = plan.logical(&state, &|name| tables.provider(name)).await.map_err(explain)?;
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&logical).map_err(|error| explain(error).within("SQL here is read-only"))?;
        if !parameters.is_empty() {
            let values = parameters.iter().map(scalar).collect::<Result<Vec<_>>>()?;
            logical = logical.with_param_values(values).map_err(explain)?;
        }
        Rows::plan(logical, state).await
    }
}

fn scalar(value: &Value) -> Result<ScalarValue> {
    let column = Column::from_values("", std::slice::from_ref(value));
    ScalarValue::try_from_array(&sql_array(&column.array, column.observed.encoding)?, 0).map_err(explain)
}
