//! A running query's result.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream, execute_stream_partitioned};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use puppi_core::columns::encoding::{Encoding, ReadColumn, general};
use puppi_core::declare::schema;
use puppi_core::{Context, Error, Result};
use puppi_table::values::{Chunk, Column, arrays, from_arrow};
use puppi_table::{Batch, TableWriter, Value, Written};
use tokio::task::JoinSet;

use crate::lineage::json::is_json;
use crate::memory::is_exhausted;
use crate::{Output, explain};

pub struct Rows {
    schema: SchemaRef,
    /// A name that the query gave to two columns.
    repeated: Option<String>,
    pub(super) logical: LogicalPlan,
    plan: Arc<dyn ExecutionPlan>,
    state: SessionState,
}

impl Rows {
    pub(super) async fn plan(logical: LogicalPlan, state: SessionState) -> Result<Self> {
        let plan = state.create_physical_plan(&logical).await.map_err(explain)?;
        let (mut names, mut repeated) = (HashSet::new(), None);
        let physical = plan.schema();
        // Names and the JSON mark are the query's own; types are those of the arrays that it gives.
        let field = |(index, (asked, given)): (usize, (&Arc<Field>, &Arc<Field>))| {
            let mut name = asked.name().clone();
            for copy in 1.. {
                if names.insert(name.clone()) {
                    break;
                }
                repeated.get_or_insert_with(|| asked.name().clone());
                name = format!("{}:{copy}", asked.name());
            }
            let marked = if is_json(&logical, index) { Encoding::Json } else { Encoding::Text };
            arrays::field(&name, marked).with_data_type(given.data_type().clone())
        };
        let fields: Vec<_> = logical.schema().fields().iter().zip(physical.fields()).enumerate().map(field).collect();
        Ok(Self { schema: Arc::new(Schema::new(fields)), repeated, logical, plan, state })
    }

    fn no_rows(&self, declared: Option<&schema::Schema>) -> Result<Chunk> {
        observe(&self.schema, &RecordBatch::new_empty(self.schema.clone()), declared, from_arrow::observe_to_store)
    }

    /// As [`Rows::batches`] gives them.
    pub fn columns(&self) -> Result<Vec<ReadColumn>> {
        self.stored_columns().map(|columns| general(&columns))
    }

    pub(super) fn stored_columns(&self) -> Result<Vec<ReadColumn>> {
        let columns = self.no_rows(None)?.columns.into_iter();
        Ok(columns
            .map(|column| ReadColumn { name: column.observed.name, encoding: column.observed.encoding })
            .collect())
    }

    /// The same query, slower and in less memory: a hash join cannot spill, and a merge join can.
    async fn frugally(&self) -> Result<Self> {
        let mut state = self.state.clone();
        let options = state.config_mut().options_mut();
        options.optimizer.prefer_hash_join = false;
        // With one partition, DataFusion chooses a hash join whatever it is asked.
        options.execution.target_partitions = 2;
        options.execution.sort_spill_reservation_bytes = 1 << 20;
        state.config_mut().options_mut().set("datafusion.execution.batch_size", "1024").map_err(explain)?;
        Self::plan(self.logical.clone(), state).await
    }

    /// The result, in order.
    pub fn batches(self) -> BoxStream<'static, Result<Batch>> {
        let start = async move {
            let mut batches = self.observed()?;
            match batches.next().await {
                Some(Err(error)) if is_exhausted(&error) => {
                    let again = self.frugally().await?;
                    drop((batches, self));
                    again.observed()
                }
                first => Ok(stream::iter(first).chain(batches).boxed()),
            }
        };
        stream::once(start).try_flatten().boxed()
    }

    fn observed(&self) -> Result<BoxStream<'static, Result<Batch>>> {
        let schema = self.schema.clone();
        Ok(self
            .in_order()?
            .map(move |batch| Ok(observe(&schema, &batch.map_err(explain)?, None, from_arrow::observe)?.into()))
            .fuse()
            .boxed())
    }

    fn in_order(&self) -> Result<SendableRecordBatchStream> {
        let (plan, context) = (self.plan.clone(), self.state.task_ctx());
        // Partitions that only read their own stretch can run one after another. Those that exchange rows cannot.
        let partitions = match exchanges_rows(&self.plan) {
            true => execute_stream(plan, context).map(|merged| vec![merged]),
            false => execute_stream_partitioned(plan, context),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.plan.schema(),
            stream::iter(partitions.map_err(explain)?).flatten(),
        )))
    }

    pub async fn collect(self) -> Result<Vec<Vec<Value<'static>>>> {
        self.batches().map_ok(|batch| batch.to_rows().collect::<Vec<_>>()).try_concat().await
    }

    /// A batch of this query's that was computed elsewhere.
    #[cfg(feature = "ballista")]
    pub(super) fn values(&self, batch: &RecordBatch) -> Result<Vec<Vec<Value<'static>>>> {
        Ok(Batch::from(observe(&self.schema, batch, None, from_arrow::observe)?).to_rows().collect())
    }

    /// A result can be shown with two columns of one name, but not stored.
    pub(super) fn check_names(&self) -> Result<()> {
        self.repeated.as_ref().map_or(Ok(()), |name| {
            Err(Error::failed(format!("the query gives two columns named \"{name}\"")).hint("rename one with `as`"))
        })
    }

    pub(super) async fn write(self, output: &Output<'_>) -> Result<Written> {
        match self.write_once(output).await {
            Err(error) if is_exhausted(&error) => {
                let again = self.frugally().await?;
                drop(self);
                output.progress.reset();
                again.write_once(output).await
            }
            written => written,
        }
    }

    /// Stores the result's columns, with no rows.
    pub(super) async fn write_none(&self, Output { staging, progress, declared, .. }: &Output<'_>) -> Result<Written> {
        let mut writer = TableWriter::new(staging.clone(), progress.clone());
        writer.write(self.no_rows(*declared)?).await?;
        writer.finish(*declared).await
    }

    async fn write_once(&self, output: &Output<'_>) -> Result<Written> {
        let Output { ref staging, ref progress, declared, in_one_piece } = *output;
        let mut tasks = JoinSet::new();
        let partitions = if in_one_piece {
            vec![self.in_order()?]
        } else {
            execute_stream_partitioned(self.plan.clone(), self.state.task_ctx()).map_err(explain)?
        };
        for (index, partition) in partitions.into_iter().enumerate() {
            let writer = TableWriter::new(staging.clone(), progress.clone());
            let write = write_partition(partition, writer, self.schema.clone(), declared.cloned());
            tasks.spawn(async move { write.await.map(|writer| (index, writer)) });
        }
        let mut writers = Vec::new();
        while let Some(done) = tasks.join_next().await {
            match done.context("the query stopped on a fault in the SQL engine")? {
                Ok(writer) => writers.push(writer),
                Err(error) => {
                    // Their memory must be free before the query is tried again.
                    tasks.shutdown().await;
                    return Err(error);
                }
            }
        }
        writers.sort_by_key(|(index, _)| *index);
        let mut writers = writers.into_iter().map(|(_, writer)| writer).filter(|writer| !writer.is_blank());
        let Some(first) = writers.next() else { return self.write_none(output).await };
        let mut written = TableWriter::finish_all(first, writers.collect(), declared).await?;
        // A query's rows have no numbers that a user could look up.
        written.locate(|_| None);
        Ok(written)
    }
}

fn exchanges_rows(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let waits_on_others = plan.name() == "RepartitionExec" || plan.name().contains("Join");
    plan.output_partitioning().partition_count() > 1
        && (waits_on_others || plan.children().into_iter().any(exchanges_rows))
}

async fn write_partition(
    mut partition: SendableRecordBatchStream,
    mut writer: TableWriter,
    schema: SchemaRef,
    declared: Option<schema::Schema>,
) -> Result<TableWriter> {
    while let Some(batch) = partition.try_next().await.map_err(explain)? {
        if batch.num_rows() > 0 {
            writer.write(observe(&schema, &batch, declared.as_ref(), from_arrow::observe_to_store)?).await?;
        }
    }
    Ok(writer)
}

type Observe = fn(&Field, &ArrayRef, Option<schema::ColumnType>) -> Result<Column>;

fn observe(schema: &Schema, batch: &RecordBatch, declared: Option<&schema::Schema>, observe: Observe) -> Result<Chunk> {
    let column = |(field, array): (&Arc<Field>, _)| {
        observe(field, array, declared.and_then(|declared| declared.kind_of(field.name())))
            .map_err(|error| error.within(format!("column \"{}\"", field.name())))
    };
    Ok(Chunk {
        rows: batch.num_rows(),
        columns: schema.fields().iter().zip(batch.columns()).map(column).collect::<Result<_>>()?,
    })
}
