//! A running query's result.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream, execute_stream_partitioned};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use puppi_core::encoding::{Encoding, ReadColumn};
use puppi_core::{Context, Error, Result, schema};
use tokio::task::JoinSet;

use super::explain;
use super::json_lineage::is_json;
use crate::values::{Chunk, arrays, from_arrow};
use crate::{Batch, Progress, Staging, TableWriter, Value, Written};

pub struct Rows {
    schema: SchemaRef,
    /// A name that the query gave to two columns.
    repeated: Option<String>,
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
}

impl Rows {
    pub(super) fn start(
        logical: &LogicalPlan,
        plan: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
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
            let marked = if is_json(logical, index) { Encoding::Json } else { Encoding::Text };
            arrays::field(&name, marked).with_data_type(given.data_type().clone())
        };
        let fields: Vec<_> = logical.schema().fields().iter().zip(physical.fields()).enumerate().map(field).collect();
        Ok(Self { schema: Arc::new(Schema::new(fields)), repeated, plan, context })
    }

    fn no_rows(&self, declared: Option<&schema::Schema>) -> Result<Chunk> {
        observe(&self.schema, &RecordBatch::new_empty(self.schema.clone()), declared)
    }

    pub fn columns(&self) -> Result<Vec<ReadColumn>> {
        let columns = self.no_rows(None)?.columns.into_iter();
        Ok(columns
            .map(|column| ReadColumn { name: column.observed.name, encoding: column.observed.encoding })
            .collect())
    }

    /// The result, in order.
    pub fn batches(self) -> Result<BoxStream<'static, Result<Batch>>> {
        let batches = self.in_order()?;
        Ok(batches.map(move |batch| Ok(observe(&self.schema, &batch.map_err(explain)?, None)?.into())).boxed())
    }

    fn in_order(&self) -> Result<SendableRecordBatchStream> {
        let (plan, context) = (self.plan.clone(), self.context.clone());
        // Partitions that only read their own stretch can wait their turn. Those that exchange rows cannot.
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
        self.batches()?.map_ok(|batch| batch.to_rows().collect::<Vec<_>>()).try_concat().await
    }

    /// Stores the result, each partition in a file of its own unless it must be `in_one_piece`.
    pub async fn write(
        self,
        staging: Arc<Staging>,
        progress: Progress,
        declared: Option<&schema::Schema>,
        in_one_piece: bool,
    ) -> Result<Written> {
        if let Some(name) = &self.repeated {
            return Err(
                Error::failed(format!("the query gives two columns named \"{name}\"")).hint("rename one with `as`")
            );
        }
        let no_rows = self.no_rows(declared)?;
        let mut tasks = JoinSet::new();
        let partitions = if in_one_piece {
            vec![self.in_order()?]
        } else {
            execute_stream_partitioned(self.plan, self.context).map_err(explain)?
        };
        for (index, partition) in partitions.into_iter().enumerate() {
            let writer = TableWriter::new(staging.clone(), progress.clone());
            let write = write_partition(partition, writer, self.schema.clone(), declared.cloned());
            tasks.spawn(async move { write.await.map(|writer| (index, writer)) });
        }
        let mut writers = Vec::new();
        while let Some(done) = tasks.join_next().await {
            writers.push(done.context("the query stopped on a fault in the SQL engine")??);
        }
        writers.sort_by_key(|(index, _)| *index);
        let mut writers = writers.into_iter().map(|(_, writer)| writer).collect::<Vec<_>>();
        let mut first = TableWriter::new(staging, progress.clone());
        if writers.iter().all(TableWriter::is_blank) {
            first.write(no_rows).await?;
        } else {
            writers.retain(|writer| !writer.is_blank());
            first = writers.remove(0);
        }
        let mut written = TableWriter::finish_all(first, writers, declared).await?;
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
            writer.write(observe(&schema, &batch, declared.as_ref())?).await?;
        }
    }
    Ok(writer)
}

fn observe(schema: &Schema, batch: &RecordBatch, declared: Option<&schema::Schema>) -> Result<Chunk> {
    let column = |(field, array): (&Arc<Field>, _)| {
        from_arrow::observe(field, array, declared.and_then(|declared| declared.kind_of(field.name())))
            .map_err(|error| error.within(format!("column \"{}\"", field.name())))
    };
    Ok(Chunk {
        rows: batch.num_rows(),
        columns: schema.fields().iter().zip(batch.columns()).map(column).collect::<Result<_>>()?,
    })
}
