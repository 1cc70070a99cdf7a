//! Rows on their way from one step to the next, and into and out of DataFusion's operators.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

use super::Execution;
use super::slice::Slice;
use crate::optimizer::{Columns, Id};

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

pub struct Flow {
    pub ids: Vec<Id>,
    pub schema: SchemaRef,
    pub parts: Vec<Batches>,
    /// Whether the parts, one after another, have the rows in their order.
    pub are_stretches: bool,
}

pub fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// The position of each column.
pub fn places(ids: &[Id]) -> HashMap<Id, usize> {
    ids.iter().copied().zip(0..).collect()
}

impl Flow {
    pub fn each(self, change: impl FnMut(Batches) -> Batches) -> Self {
        Self { parts: self.parts.into_iter().map(change).collect(), ..self }
    }

    /// Batches of the columns `ids`, each made from one of its own.
    pub fn map(
        self,
        (ids, columns): (&[Id], &Columns),
        change: impl Fn(&RecordBatch, &SchemaRef) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Self {
        let (schema, change) = (columns.schema(ids), Arc::new(change));
        let changed = self.each(|part| {
            let (schema, change) = (schema.clone(), change.clone());
            part.map(move |own| change(&own?, &schema)).try_filter(|own| std::future::ready(own.num_rows() > 0)).boxed()
        });
        Self { ids: ids.to_vec(), schema, ..changed }
    }

    /// These columns, in this order. Those that it lacks are null.
    pub fn select(self, ids: &[Id], columns: &Columns) -> Self {
        if self.ids == ids {
            return self;
        }
        let own = places(&self.ids);
        let from = ids.iter().map(|id| own.get(id).copied()).collect_vec();
        self.map((ids, columns), move |given, schema| {
            let column = |(from, field): (&Option<usize>, &FieldRef)| {
                from.map_or_else(
                    || new_null_array(field.data_type(), given.num_rows()),
                    |place| given.column(place).clone(),
                )
            };
            batch(schema, from.iter().zip(schema.fields()).map(column).collect(), given.num_rows())
        })
    }

    /// Its columns as these, by their positions.
    pub fn renamed(self, ids: &[Id], columns: &Columns) -> Self {
        self.map((ids, columns), |given, schema| {
            let column = |(array, field): (&ArrayRef, &FieldRef)| typed(array.clone(), field);
            batch(schema, given.columns().iter().zip(schema.fields()).map(column).try_collect()?, given.num_rows())
        })
    }

    /// Each of these columns, as DataFusion's operators read it.
    pub fn reader(&self) -> impl Fn(Id) -> Arc<dyn PhysicalExpr> + use<> {
        let (places, schema) = (places(&self.ids), self.schema.clone());
        move |id| Arc::new(Column::new(schema.field(places[&id]).name(), places[&id]))
    }

    /// As an operator's input. The operator learns nothing of the rows but `order`, so it draws no wrong conclusion from them.
    pub fn into_plan(self, order: Option<LexOrdering>) -> Result<Arc<dyn ExecutionPlan>> {
        let part = |batches| Arc::new(Part(self.schema.clone(), Mutex::new(Some(batches)))) as Arc<dyn PartitionStream>;
        let parts = self.parts.into_iter().map(part).collect();
        Ok(Arc::new(StreamingTableExec::try_new(self.schema, parts, None, order, false, None)?))
    }
}

/// Arrays of one SQL type can differ in what a list calls its items, and in whether they are said to have nulls.
pub fn typed(array: ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    if array.data_type() == field.data_type() {
        return Ok(array);
    }
    Ok(cast_with_options(&array, field.data_type(), &CastOptions { safe: false, ..Default::default() })?)
}

/// A stream that starts when it is first read, and lets go of all that it holds when it ends.
pub fn later(start: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    stream::once(start).try_flatten().boxed()
}

/// The rows of an operator, in columns that have no numbers yet.
pub fn started(plan: &Arc<dyn ExecutionPlan>, context: impl Fn(usize) -> Arc<TaskContext>) -> Flow {
    let part = |partition| {
        let (plan, context) = (plan.clone(), context(partition));
        later(async move { Ok(plan.execute(partition, context)?.boxed()) })
    };
    let parts = (0..plan.output_partitioning().partition_count()).map(part).collect_vec();
    Flow { ids: Vec::new(), schema: plan.schema(), are_stretches: parts.len() == 1, parts }
}

impl Execution {
    pub(super) fn flow(&self, ids: &[Id], parts: Vec<Batches>) -> Flow {
        Flow { ids: ids.to_vec(), schema: self.columns().schema(ids), are_stretches: parts.len() == 1, parts }
    }

    /// The rows of an operator, as these columns.
    pub(super) fn run(&self, plan: Arc<dyn ExecutionPlan>, ids: &[Id]) -> Result<Flow> {
        Ok(started(&plan, |_| self.context.clone()).renamed(ids, self.columns()))
    }

    /// In one part, as the rows come.
    pub(super) fn merged(&self, flow: Flow) -> Result<Flow> {
        let ids = flow.ids.clone();
        if flow.parts.len() == 1 {
            Ok(flow)
        } else {
            self.run(Arc::new(CoalescePartitionsExec::new(flow.into_plan(None)?)), &ids)
        }
    }

    /// In one part, and in their order if they have one.
    pub(super) fn in_order(&self, flow: Flow) -> Result<Flow> {
        match flow.are_stretches {
            true => Ok(Flow { parts: vec![stream::iter(flow.parts).flatten().boxed()], ..flow }),
            false => self.merged(flow),
        }
    }

    /// With all the rows that have one value of `keys` in one part.
    pub(super) fn by_keys(&self, flow: Flow, keys: &[Id]) -> Result<Flow> {
        if flow.parts.len() == 1 || keys.is_empty() || self.splitting.cores == 1 {
            return self.in_order(flow);
        }
        let (ids, by) = (flow.ids.clone(), keys.iter().copied().map(flow.reader()).collect());
        self.run(
            Arc::new(RepartitionExec::try_new(flow.into_plan(None)?, Partitioning::Hash(by, self.splitting.cores))?),
            &ids,
        )
    }

    /// For tests: a table's few rows in as many parts as a large table's.
    pub(super) async fn scattered(&self, flow: Flow, slice: Slice) -> Result<Flow> {
        let ids = flow.ids.clone();
        let batches: Vec<_> = stream::iter(flow.parts).flatten().try_collect().await?;
        let (own, count) = (slice.of(batches.len() as u64), self.splitting.cores);
        let batches = &batches[own.start as usize..own.end as usize];
        let part = |at| {
            stream::iter(batches[at * batches.len() / count..(at + 1) * batches.len() / count].to_vec()).map(Ok).boxed()
        };
        Ok(Flow { are_stretches: true, ..self.flow(&ids, (0..count).map(part).collect()) })
    }
}

struct Part(SchemaRef, Mutex<Option<Batches>>);

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("rows")
    }
}

impl PartitionStream for Part {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches =
            self.1.lock().take().ok_or_else(|| datafusion::common::internal_datafusion_err!("rows are read twice"));
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), later(std::future::ready(batches))))
    }
}
