//! A query as the cluster needs it: over files that it can list, with none of our functions or providers.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use ballista::prelude::{SessionConfigExt, SessionContextExt};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DataFusionError, ScalarValue};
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

use super::NoResult::Unable;
use super::{Cluster, Tried, footer};
use crate::functions::kernel::Kernel;
use crate::plan::Inputs;
use crate::{Output, Planned, explain};

pub async fn fetch(cluster: &Cluster, planned: &Planned<'_>) -> Tried<Vec<Vec<Value<'static>>>> {
    let frame = frame(cluster, planned).await?;
    let batches = outcome(cluster, frame.collect().await)?;
    Ok(batches.iter().map(|batch| planned.rows.values(batch)).flatten_ok().collect::<Result<_>>()?)
}

pub async fn write(cluster: &Cluster, planned: &Planned<'_>, output: &Output<'_>) -> Tried<Written> {
    let storage = output.staging.storage();
    if storage.url().is_none() {
        return Err(Unable("the cluster can write only to `storage` in S3".into()));
    }
    let layout = layout(planned, output)?;
    let frame = frame(cluster, planned).await?;
    let stored = |(column, own): (Column, &ReadColumn)| {
        // A cast to the type that a column already has would not check that each decimal fits it.
        cast(cast(Expr::Column(column), arrays::data_type(own.encoding.general())), arrays::data_type(own.encoding))
            .alias(&own.name)
    };
    let columns = frame.schema().columns().into_iter().zip(&layout).map(stored).collect_vec();
    let (path, mut parquet) = (output.staging.reserve(), TableParquetOptions::default());
    (parquet.global.compression, parquet.global.max_row_group_size) = (Some("snappy".into()), 128 << 10);
    let (url, options) = (storage.locate(&path), DataFrameWriteOptions::new().with_single_file_output(true));
    let copy = frame.select(columns).map_err(explain)?.write_parquet(&url, options, Some(parquet));
    let counts = outcome(cluster, copy.await)?;
    let rows = match counts
        .iter()
        .find(|batch| batch.num_rows() > 0)
        .map(|batch| ScalarValue::try_from_array(batch.column(0), 0))
    {
        Some(Ok(ScalarValue::UInt64(Some(rows)))) => rows,
        _ => return Err(Error::failed("the cluster did not say how many rows it wrote").into()),
    };
    if rows == 0 {
        // The cluster makes no file for no rows.
        return Ok(planned.rows.write_none(output).await?);
    }
    output.progress.add(rows);
    Ok(footer::observe(&output.staging, path, &layout, rows).await?)
}

/// How the result is to be stored, if a cast is all that it takes.
fn layout(planned: &Planned, output: &Output) -> Tried<Vec<ReadColumn>> {
    let mut layout = planned.rows.stored_columns()?;
    limits::check_columns(layout.len())?;
    for (ReadColumn { name, encoding }, field) in layout.iter_mut().zip(planned.rows.logical.schema().fields()) {
        let declared_json = output.declared.and_then(|schema| schema.kind_of(name)) == Some(ColumnType::Json);
        let is_text = matches!(field.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
        match (*encoding, field.data_type()) {
            (Encoding::Json, _) if is_text => {}
            (Encoding::Text, _) if !declared_json => {}
            (Encoding::Json | Encoding::Text, _) => {
                return Err(Unable(format!("the cluster cannot make JSON of the column \"{name}\"")));
            }
            (Encoding::Nested(_), _) => {
                return Err(Unable(format!("the cluster cannot store the nested column \"{name}\"")));
            }
            (Encoding::Interval, _) => {
                return Err(Unable(format!("the cluster cannot store the interval column \"{name}\"")));
            }
            (_, DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
                *encoding = Encoding::TimestampNanos.with_form(encoding.form())
            }
            _ => {}
        }
    }
    Ok(layout)
}

async fn frame(cluster: &Cluster, Planned { plan, tables, rows }: &Planned<'_>) -> Tried<DataFrame> {
    let mut config = SessionConfig::new_with_ballista();
    // A task that runs alone must not take its siblings' files.
    config.options_mut().execution.enable_file_stream_work_stealing = false;
    // Merged across files whose types differ, statistics give a wrong `max`.
    config.options_mut().execution.collect_statistics = false;
    // The logical and physical planners disagree on whether some `case` expressions can be null.
    config.options_mut().execution.skip_physical_aggregate_schema_check = true;
    // A scheduler pushes filters down by name, and its adaptive planner never finishes some `not in` subqueries.
    for option in ["datafusion.optimizer.enable_dynamic_filter_pushdown", "ballista.planner.adaptive.enabled"] {
        config.options_mut().set(option, "false").map_err(explain)?;
    }
    let state = SessionStateBuilder::new().with_config(config).with_default_features().build();
    let context = SessionContext::remote_with_state(cluster.scheduler.as_str(), state).await.map_err(explain)?;
    if let Some(what) = lacks(&rows.logical, &context).map_err(explain)? {
        return Err(Unable(format!("the cluster lacks {what}")));
    }
    let mut listings = HashMap::new();
    for name in plan.tables() {
        let table = tables.get(name).map_err(|_| Unable(format!("the cluster cannot read \"{name}\"")))?;
        listings.insert(name, Arc::new(listing(name, table)?));
    }
    let state = context.state();
    let plan = plan.logical(&Inputs {
        state: &state,
        now: chrono::Utc::now(),
        tables,
        sources: &|name| Ok(datafusion::datasource::provider_as_source(listings[name].clone())),
        parameters: &[],
    })?;
    if has_a_keyless_outer_join(&state.optimize(&plan).map_err(explain)?).map_err(explain)? {
        return Err(Unable("the cluster needs an equality in an outer join, `in` or `exists`".into()));
    }
    match tokio::time::timeout(CONNECT_TIMEOUT, tokio::net::TcpStream::connect(setting::address(&cluster.scheduler)))
        .await
    {
        Ok(Ok(_)) => Ok(DataFrame::new(state, plan)),
        failed => {
            Err(setting::unreachable("the Ballista scheduler", &cluster.scheduler, failed.ok().and_then(Result::err))
                .into())
        }
    }
}

/// What a plan uses that stock servers do not have.
fn lacks(plan: &LogicalPlan, stock: &SessionContext) -> datafusion::error::Result<Option<String>> {
    let (state, mut lacked) = (stock.state(), None);
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::RecursiveQuery(_) => lacked = Some("recursive queries".into()),
            // Ballista 55 repeats or loses the rows of a branch that sorts, limits or aggregates, or hangs on it.
            LogicalPlan::Union(_) => lacked = Some("a `union` that can be trusted".into()),
            LogicalPlan::TableScan(scan) if lacked.is_none() && scan.table_name.table().ends_with("()") => {
                lacked = Some(format!("the table function {}", scan.table_name))
            }
            _ => {}
        }
        node.apply_expressions(|expression| {
            expression.apply(|part| {
                match part {
                    _ if Kernel::called_by(part).is_some() => {
                        lacked = Some("puppi's arithmetic, casts and functions".into())
                    }
                    Expr::ScalarFunction(call) if !state.scalar_functions().contains_key(call.name()) => {
                        lacked = Some(format!("the function {}", call.name()))
                    }
                    Expr::WindowFunction(_) | Expr::ScalarSubquery(_) => {
                        lacked = Some("puppi's corrections to windows and subqueries".into())
                    }
                    _ => {}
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
fn listing(name: &str, table: &Table) -> Tried<ListingTable> {
    if table.files().any(|file| file.storage.url().is_none()) {
        return Err(Unable(format!("{name} is not in S3")));
    }
    if let Some(column) = table.renamed_columns().next() {
        return Err(Unable(format!("{name} has a column, \"{column}\", that is stored under an earlier name")));
    }
    for layout in table.stretches().map(|(layout, _)| layout) {
        let unreadable = |own: &&ReadColumn| {
            table.sql_columns().iter().any(|read| read.name == own.name && !is_a_cast(own.encoding, read.encoding))
        };
        if let Some(column) = layout.iter().find(unreadable) {
            return Err(Unable(format!("{name} has a column, \"{}\", that only puppi can read", column.name)));
        }
    }
    if table.files().next().is_none() {
        return Err(Unable(format!("{name} has no files")));
    }
    // The scan casts each file's columns to these, and fills in those that it lacks.
    let fields = table.sql_columns().iter().map(|read| Field::new(&read.name, arrays::data_type(read.encoding), true));
    let urls = table
        .files()
        .map(|file| ListingTableUrl::parse(file.storage.locate(&file.data.path)))
        .try_collect()
        .map_err(explain)?;
    let mut parquet = TableParquetOptions::default();
    parquet.global.schema_force_view_types = false;
    // Pruning would trust a filter that was pushed down by name, and ranges that leave NaN out.
    (parquet.global.pruning, parquet.global.enable_page_index) = (false, false);
    let listing = ListingTableConfig::new_with_multi_paths(urls)
        .with_listing_options(ListingOptions::new(Arc::new(ParquetFormat::default().with_options(parquet))))
        .with_schema(Arc::new(Schema::new(fields.collect_vec())));
    Ok(ListingTable::try_new(listing).map_err(explain)?)
}

fn is_a_cast(from: Encoding, to: Encoding) -> bool {
    use Encoding::*;
    (from == to && from != Interval)
        || matches!(
            (from.general(), to.general()),
            (Null, _)
                | (Integer, Float)
                | (Integer | Decimal(_) | WideDecimal(_), Decimal(_) | WideDecimal(_))
                | (TimestampMicros | TimestampNanos, TimestampNanos)
                | (TimestampMicros, TimestampMicros)
        )
}

/// Ballista sends its errors as text, so a plan that it cannot carry is told by its words.
fn outcome<T>(cluster: &Cluster, outcome: Result<T, DataFusionError>) -> Tried<T> {
    let cannot_carry = ["failed to serialize", "Unsupported plan", "LogicalExtensionCodec", "PhysicalExtensionCodec"];
    match outcome.map_err(|error| explain(error).message) {
        Ok(value) => Ok(value),
        Err(text) if cannot_carry.iter().any(|words| text.contains(words)) => {
            Err(Unable("the cluster cannot run its plan".into()))
        }
        Err(text) => {
            Err(Error::failed(format!("on the Ballista cluster at {}: {text}", setting::address(&cluster.scheduler)))
                .into())
        }
    }
}
