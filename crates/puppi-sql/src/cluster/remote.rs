//! A query as the cluster needs it: over files that it can list, with none of our functions or providers.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use ballista::prelude::{SessionConfigExt, SessionContextExt};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DataFusionError, ScalarValue, TableReference};
use datafusion::config::TableParquetOptions;
use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, cast};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use itertools::Itertools;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::declare::schema::ColumnType;
use puppi_core::declare::setting::{self, CONNECT_TIMEOUT};
use puppi_core::{Error, Result, limits};
use puppi_table::values::arrays;
use puppi_table::{Table, Value, Written};

use super::{Cluster, Tried, footer};
use crate::{Output, Planned, corrections, explain};

/// Passes on why the cluster cannot run the query.
macro_rules! unless_lacking {
    ($tried:expr) => {
        match $tried {
            Ok(value) => value,
            Err(why) => return Ok(Err(why)),
        }
    };
}

pub async fn fetch(cluster: &Cluster, planned: &Planned<'_>) -> Tried<Vec<Vec<Value<'static>>>> {
    let frame = unless_lacking!(frame(cluster, planned).await?);
    let batches = unless_lacking!(outcome(cluster, frame.collect().await)?);
    batches.iter().map(|batch| planned.rows.values(batch)).flatten_ok().collect::<Result<_>>().map(Ok)
}

pub async fn write(cluster: &Cluster, planned: &Planned<'_>, target: &Output<'_>) -> Tried<Written> {
    let storage = target.staging.storage();
    if storage.url().is_none() {
        return Ok(Err("the cluster can write only to `storage` in S3".into()));
    }
    let layout = unless_lacking!(layout(planned, target)?);
    let frame = unless_lacking!(frame(cluster, planned).await?);
    let stored = |(column, own): (Column, &ReadColumn)| {
        cast(Expr::Column(column), arrays::data_type(own.encoding)).alias(&own.name)
    };
    let columns = frame.schema().columns().into_iter().zip(&layout).map(stored).collect_vec();
    let (path, mut parquet) = (target.staging.reserve(), TableParquetOptions::default());
    (parquet.global.compression, parquet.global.max_row_group_size) = (Some("snappy".into()), 128 << 10);
    let (url, options) = (storage.locate(&path), DataFrameWriteOptions::new().with_single_file_output(true));
    let copy = frame.select(columns).map_err(explain)?.write_parquet(&url, options, Some(parquet));
    let counts = unless_lacking!(outcome(cluster, copy.await)?);
    let rows = match counts
        .iter()
        .find(|batch| batch.num_rows() > 0)
        .map(|batch| ScalarValue::try_from_array(batch.column(0), 0))
    {
        Some(Ok(ScalarValue::UInt64(Some(rows)))) => rows,
        _ => return Err(Error::failed("the cluster did not say how many rows it wrote")),
    };
    if rows == 0 {
        // The cluster makes no file for no rows.
        return planned.rows.write_none(target).await.map(Ok);
    }
    target.progress.add(rows);
    footer::observe(&target.staging, path, &layout, rows).await.map(Ok)
}

/// How the result is to be stored, if a cast is all that it takes.
fn layout(planned: &Planned, target: &Output) -> Tried<Vec<ReadColumn>> {
    let mut layout = planned.rows.columns()?;
    limits::check_columns(layout.len())?;
    for (ReadColumn { name, encoding }, field) in layout.iter_mut().zip(planned.rows.logical.schema().fields()) {
        let declared_json = target.declared.and_then(|schema| schema.kind_of(name)) == Some(ColumnType::Json);
        let is_text = matches!(field.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
        match (*encoding, field.data_type()) {
            (Encoding::Json, _) if is_text => {}
            (Encoding::Text, _) if !declared_json => {}
            (Encoding::Json | Encoding::Text, _) => {
                return Ok(Err(format!("the cluster cannot make JSON of the column \"{name}\"")));
            }
            (Encoding::Interval, _) => {
                return Ok(Err(format!("the cluster cannot store the interval column \"{name}\"")));
            }
            (_, DataType::Timestamp(TimeUnit::Nanosecond, _)) => *encoding = Encoding::TimestampNanos,
            _ => {}
        }
    }
    Ok(Ok(layout))
}

async fn frame(cluster: &Cluster, Planned { query, tables, rows }: &Planned<'_>) -> Tried<DataFrame> {
    let mut config = SessionConfig::new_with_ballista();
    config.options_mut().sql_parser.enable_ident_normalization = false;
    // A task that runs alone must not take its siblings' files.
    config.options_mut().execution.enable_file_stream_work_stealing = false;
    // Merged across files whose types differ, statistics give a wrong `max`.
    config.options_mut().execution.collect_statistics = false;
    corrections::configure(config.options_mut());
    // A scheduler pushes filters down by name, and its adaptive planner never finishes some `not in` subqueries.
    for option in ["datafusion.optimizer.enable_dynamic_filter_pushdown", "ballista.planner.adaptive.enabled"] {
        config.options_mut().set(option, "false").map_err(explain)?;
    }
    let state = SessionStateBuilder::new().with_config(config).with_default_features().build();
    let context = SessionContext::remote_with_state(cluster.scheduler.as_str(), state).await.map_err(explain)?;
    if let Some(what) = lacks(&rows.logical, query.tables(), &context).map_err(explain)? {
        return Ok(Err(format!("the cluster lacks {what}")));
    }
    for name in query.tables() {
        let Ok(table) = tables.get(name) else { return Ok(Err(format!("the cluster cannot read \"{name}\""))) };
        let listing = unless_lacking!(listing(table).map_err(explain)?.map_err(|why| format!("{name} {why}")));
        context.register_table(TableReference::bare(name.as_str()), Arc::new(listing)).map_err(explain)?;
    }
    let state = context.state();
    let plan = corrections::logical_plan(&state, query.statement()).await.map_err(explain)?;
    if has_a_keyless_outer_join(&state.optimize(&plan).map_err(explain)?).map_err(explain)? {
        return Ok(Err("the cluster needs an equality in an outer join, `in` or `exists`".into()));
    }
    match tokio::time::timeout(CONNECT_TIMEOUT, tokio::net::TcpStream::connect(setting::address(&cluster.scheduler)))
        .await
    {
        Ok(Ok(_)) => Ok(Ok(DataFrame::new(state, plan))),
        failed => {
            Err(setting::unreachable("the Ballista scheduler", &cluster.scheduler, failed.ok().and_then(Result::err)))
        }
    }
}

/// What a plan uses that stock servers do not have.
fn lacks(plan: &LogicalPlan, tables: &[String], stock: &SessionContext) -> datafusion::error::Result<Option<String>> {
    let (state, mut lacked) = (stock.state(), None);
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::RecursiveQuery(_) => lacked = Some("recursive queries".into()),
            // Ballista 55 repeats or loses the rows of a branch that sorts, limits or aggregates, or hangs on it.
            LogicalPlan::Union(_) => lacked = Some("a `union` that can be trusted".into()),
            LogicalPlan::TableScan(scan)
                if lacked.is_none() && !tables.iter().any(|name| name == scan.table_name.table()) =>
            {
                lacked = Some(format!("the table function {}", scan.table_name))
            }
            _ => {}
        }
        node.apply_expressions(|expression| {
            expression.apply(|part| {
                if let Expr::ScalarFunction(call) = part
                    && !state.scalar_functions().contains_key(call.name())
                {
                    lacked = Some(format!("the function {}", call.name()));
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(lacked)
}

/// Each task of such a join sees only its own matches, and gives the other rows as unmatched.
fn has_a_keyless_outer_join(optimized: &LogicalPlan) -> datafusion::error::Result<bool> {
    let search = optimized.apply_with_subqueries(|node| match node {
        LogicalPlan::Join(join) if join.join_type != JoinType::Inner && join.on.is_empty() => {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    });
    Ok(search? == TreeNodeRecursion::Stop)
}

/// The table as its readers get it, over its own files and no others.
fn listing(table: &Table) -> datafusion::error::Result<Result<ListingTable, String>> {
    if table.files().any(|file| file.storage.url().is_none()) {
        return Ok(Err("is not in S3".into()));
    }
    for layout in table.stretches().map(|(layout, _)| layout) {
        let unreadable = |own: &&ReadColumn| {
            table.columns().iter().any(|read| read.name == own.name && !is_a_cast(own.encoding, read.encoding))
        };
        if let Some(column) = layout.iter().find(unreadable) {
            return Ok(Err(format!("has a column, \"{}\", that only puppi can read", column.name)));
        }
    }
    if table.files().next().is_none() {
        return Ok(Err("has no files".into()));
    }
    // The scan casts each file's columns to these, and fills in those that it lacks.
    let fields = table.columns().iter().map(|read| Field::new(&read.name, arrays::data_type(read.encoding), true));
    let urls = table.files().map(|file| ListingTableUrl::parse(file.storage.locate(&file.data.path))).try_collect()?;
    let mut parquet = TableParquetOptions::default();
    parquet.global.schema_force_view_types = false;
    // Pruning would trust a filter that was pushed down by name, and ranges that leave NaN out.
    (parquet.global.pruning, parquet.global.enable_page_index) = (false, false);
    let listing = ListingTableConfig::new_with_multi_paths(urls)
        .with_listing_options(ListingOptions::new(Arc::new(ParquetFormat::default().with_options(parquet))))
        .with_schema(Arc::new(Schema::new(fields.collect_vec())));
    ListingTable::try_new(listing).map(Ok)
}

fn is_a_cast(from: Encoding, to: Encoding) -> bool {
    use Encoding::*;
    (from == to && from != Interval)
        || matches!(
            (from, to),
            (Null, _)
                | (Integer, Float)
                | (Integer | Decimal(_) | WideDecimal(_), Decimal(_) | WideDecimal(_))
                | (TimestampMicros, TimestampNanos)
        )
}

/// Ballista sends its errors as text, so a plan that it cannot carry is told by its words.
fn outcome<T>(cluster: &Cluster, outcome: Result<T, DataFusionError>) -> Tried<T> {
    let cannot_carry = ["failed to serialize", "Unsupported plan", "LogicalExtensionCodec", "PhysicalExtensionCodec"];
    match outcome.map_err(|error| explain(error).message) {
        Ok(value) => Ok(Ok(value)),
        Err(text) if cannot_carry.iter().any(|words| text.contains(words)) => {
            Ok(Err("the cluster cannot run its plan".into()))
        }
        Err(text) => {
            Err(Error::failed(format!("on the Ballista cluster at {}: {text}", setting::address(&cluster.scheduler))))
        }
    }
}
