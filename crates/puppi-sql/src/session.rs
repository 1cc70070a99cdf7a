//! Planning and running a query over tables.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{LogicalPlan, TableSource};
use datafusion::prelude::{SessionConfig, ident};
use itertools::Itertools;
use puppi_core::columns::encoding::ReadColumn;
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::partition::Partition;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::sql_text::table_named;
use puppi_core::state::cursor::Cursor;
use puppi_core::{Error, Result, Timestamp};
use puppi_table::threads::cores;
use puppi_table::{Progress, Staging, Table, Value, Written};

use crate::checks::Count;
use crate::cluster::{Cluster, Question};
use crate::errors::explain;
use crate::execution::{Execution, Splitting, memory, pool};
use crate::optimizer::optimize;
use crate::plan::{Inputs, Plan};
use crate::planner::{Typed, constant};
use crate::query::Query;
use crate::rows::{Rows, Shown};
use crate::settings::Settings;
use crate::system::types::ClientType;
use crate::system::{Client, ListedTable, Listing, MemoryTable};
use crate::tables::annotated::{self, ANNOTATED};
use crate::tables::source::Source;

/// Below this many rows for each core, splitting a query costs more than it saves.
pub const ROWS_FOR_A_CORE: u64 = 100_000;

/// The tables that a query may read, by the name that it reads them under.
#[derive(Debug, Clone, Default)]
pub struct Tables {
    stored: HashMap<String, Table>,
    in_memory: HashMap<String, MemoryTable>,
    /// What the system's tables list. By default it is the stored tables.
    pub listing: Option<Arc<Listing>>,
    pub client: Arc<Client>,
}

impl Tables {
    pub fn for_client(client: Arc<Client>) -> Self {
        Self { client, ..Self::default() }
    }

    pub fn insert(&mut self, name: impl Into<String>, table: &Table) {
        self.stored.insert(name.into(), table.clone());
    }

    pub fn get(&self, name: &str) -> Result<&Table> {
        let spelt = self.stored.get(name).or_else(|| self.stored.get(name.strip_prefix("public/")?));
        spelt.or_else(|| self.stored.get(table_named(name, self.names())?)).ok_or_else(|| {
            Error::failed(format!("the table \"{name}\" is not an input here"))
                .hint(format!("name it with ctx.input(\"{name}\"), or add it to deps"))
                .suggest(name, self.stored.keys())
        })
    }

    pub fn insert_rows(&mut self, name: impl Into<String>, rows: MemoryTable) {
        self.in_memory.insert(name.into(), rows);
    }

    pub(crate) fn in_memory(&self, name: &str) -> Option<&MemoryTable> {
        self.in_memory.get(name)
    }

    pub(crate) fn listing(&self) -> Arc<Listing> {
        let listed = |(key, table): (&String, &Table)| ListedTable::stored(key, None, table.observed(), None);
        self.listing.clone().unwrap_or_else(|| Arc::new(self.stored.iter().map(listed).collect()))
    }

    /// Of them all.
    pub fn rows(&self) -> u64 {
        self.stored.values().map(Table::rows).sum()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.stored.keys()
    }

    /// The table whose rows a name gives, as they are or annotated.
    pub(crate) fn read_by(&self, name: &str) -> Result<&Table> {
        self.get(name.trim_end_matches(ANNOTATED))
    }

    pub(crate) fn source(&self, name: &str) -> Result<Arc<dyn TableSource>> {
        let table = self.read_by(name)?;
        Ok(if name.ends_with(ANNOTATED) {
            provider_as_source(Arc::new(annotated::provider(table).map_err(explain)?))
        } else {
            Arc::new(Source::stored(table))
        })
    }
}

/// Functions and settings, set up once and shared by every query.
#[derive(Clone)]
pub struct Sql {
    pub(crate) state: Arc<SessionState>,
    pub(crate) settings: Settings,
    context: Arc<TaskContext>,
    pub(crate) splitting: Splitting,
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

impl Sql {
    pub fn new() -> Result<Self> {
        Self::with_memory(1)
    }

    /// For the clients of PostgreSQL's protocol. They have memory of their own, so that none of them can starve a run.
    pub fn for_clients() -> Result<Self> {
        Self::with_memory(2).map(|own| own.with(Settings { is_client: true, ..Settings::default() }))
    }

    /// With one of so many parts of the memory that SQL may take.
    fn with_memory(parts: usize) -> Result<Self> {
        let mut config = SessionConfig::new().with_default_catalog_and_schema("puppi", "none");
        let runtime = memory::runtime(config.options_mut(), parts)?;
        // A join finds a key that is a number by its place in an array, which is smaller than a hash table down to this density.
        config.options_mut().execution.perfect_hash_join_min_key_density = 0.1;
        config.options_mut().execution.perfect_hash_join_small_build_threshold = 1 << 18;
        let context = pool::context_for(config.clone(), runtime.clone());
        let mut state =
            SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).with_default_features().build();
        datafusion_functions_json::register_all(&mut state).map_err(explain)?;
        Ok(Self {
            state: Arc::new(state),
            settings: Settings::default(),
            context,
            splitting: Splitting { cores: cores(), rows_for_each: ROWS_FOR_A_CORE },
            cluster: None,
        })
    }

    pub fn dialect(&self) -> Dialect {
        self.settings.dialect
    }

    /// What it parses has this dialect's meaning.
    pub fn in_dialect(&self, dialect: Dialect) -> Self {
        self.with(Settings { dialect, ..self.settings.clone() })
    }

    pub(crate) fn with(&self, settings: Settings) -> Self {
        Self { settings, ..self.clone() }
    }

    /// For tests: even a few rows are split into several partitions and batches, as a large table's are.
    pub fn splitting_everything(&self) -> Self {
        let context =
            pool::context_for(self.context.session_config().clone().with_batch_size(3), self.context.runtime_env());
        Self { context, splitting: Splitting { cores: 3, rows_for_each: 0 }, ..self.clone() }
    }

    /// Its queries use at most this many cores.
    pub fn on_cores(&self, cores: usize) -> Self {
        Self { splitting: Splitting { cores, ..self.splitting }, ..self.clone() }
    }

    /// With `$cursorFrom` bound. With no value yet it is a null, of the type `declared` if there is one.
    pub fn with_cursor(&self, cursor: Option<&Cursor>, declared: Option<ColumnType>) -> Self {
        self.with(Settings { cursor: cursor.cloned(), declared_cursor: declared, ..self.settings.clone() })
    }

    /// With `$from` and `$to` bound.
    pub fn in_partition(&self, partition: Option<&Partition>) -> Self {
        self.with(Settings { partition: partition.cloned(), ..self.settings.clone() })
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

    /// The type that each parameter meets in the query. It is text where nothing tells.
    pub fn parameter_types(&self, query: &Query, tables: &Tables) -> Vec<ClientType> {
        let parameters = (0..query.parameter_count()).map(Typed::stand_in).collect_vec();
        let inputs = Inputs {
            state: &self.state,
            now: chrono::Utc::now(),
            tables,
            parameters: &parameters,
            inferred: Default::default(),
        };
        // A fault shows again when the query is planned with its types.
        let _ = Plan::from(query).logical(&inputs);
        let inferred = inputs.inferred.borrow();
        (0..parameters.len())
            .map(|at| inferred.get(&at).map_or(ClientType::named("text"), ClientType::of_value))
            .collect()
    }

    /// Runs a plan here, and gives all its rows.
    pub(crate) async fn fetch(&self, plan: &Plan, tables: &Tables) -> Result<Vec<Vec<Value<'static>>>> {
        self.start(plan, tables, &[]).await?.collect().await
    }

    /// Runs a query, and gives all its rows.
    pub async fn all_rows(&self, query: &Query, tables: &Tables) -> Result<Vec<Vec<Value<'static>>>> {
        self.with(query.settings.clone()).answer(Question::Query(query.written.clone()), tables).await
    }

    /// The one row that a count gives.
    pub(crate) async fn count(&self, count: Count, tables: &Tables) -> Result<Vec<Value<'static>>> {
        Ok(self.answer(Question::Count(count), tables).await?.concat())
    }

    async fn answer(&self, question: Question, tables: &Tables) -> Result<Vec<Vec<Value<'static>>>> {
        match &self.cluster {
            Some(cluster) => cluster.answer(self, question, tables).await,
            None => self.fetch(&question.plan(self)?, tables).await,
        }
    }

    /// Runs a query, and stores its result.
    pub async fn write(&self, query: &Query, tables: &Tables, output: &Output<'_>) -> Result<Written> {
        match &self.cluster {
            Some(cluster) => {
                cluster
                    .write(&self.with(query.settings.clone()), Question::Query(query.written.clone()), tables, output)
                    .await
            }
            None => self.run(query, tables, &[]).await?.write(output).await,
        }
    }

    /// Runs a query here, and stores those of its rows that `column > cursor` would not select.
    pub async fn write_not_above(
        &self,
        query: &Query,
        (column, cursor): (&str, &Cursor),
        tables: &Tables,
        output: &Output<'_>,
    ) -> Result<Written> {
        let value = constant(&Value::from_display(&cursor.text, cursor.kind).unwrap_or(Value::Null))?;
        let is_low = ident(column).lt_eq(value.expr).or(ident(column).is_null());
        let low = Plan::from(query).then(move |rows| rows.filter(is_low.clone()));
        self.start(&low, tables, &[]).await?.write(output).await
    }

    pub(crate) async fn start(&self, plan: &Plan, tables: &Tables, parameters: &[Value<'_>]) -> Result<Rows> {
        self.start_at(chrono::Utc::now(), plan, tables, parameters)
    }

    /// With `now` as what `now()` gives.
    pub(crate) fn start_at(
        &self,
        now: Timestamp,
        plan: &Plan,
        tables: &Tables,
        parameters: &[Value<'_>],
    ) -> Result<Rows> {
        // Text from a program takes the type of what it meets, as text in quotes does.
        let parameter = |value: &Value| match value {
            Value::Text(text) => Ok(Typed::text(text)),
            other => constant(other),
        };
        let parameters: Vec<_> = parameters.iter().map(parameter).try_collect()?;
        let inputs = Inputs { state: &self.state, now, tables, parameters: &parameters, inferred: Default::default() };
        let logical = plan.logical(&inputs)?;
        let (query, shown) = match &logical {
            LogicalPlan::Explain(own) => (&*own.plan, Shown::Steps),
            LogicalPlan::Analyze(own) => (&*own.input, Shown::StepsAfterARun),
            query => (query, Shown::Rows),
        };
        let query = Arc::new(optimize(query).map_err(explain)?);
        Ok(Rows::new(&logical, shown, Execution::new(query, self.state.clone(), self.context.clone(), self.splitting)))
    }
}
