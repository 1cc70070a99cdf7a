//! The rows of a part of a query that is read several times. It runs once, when they are first read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DataFusionError;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::Mutex;

type Batches = Shared<BoxFuture<'static, Result<Arc<(Vec<RecordBatch>, MemoryReservation)>, Arc<DataFusionError>>>>;

#[derive(Debug)]
pub struct Kept {
    plan: LogicalPlan,
    schema: SchemaRef,
    /// With whether they were planned with hash joins, since a query can be planned again without.
    rows: Mutex<Option<(bool, Batches)>>,
}

impl Kept {
    pub fn new(plan: LogicalPlan) -> Self {
        let fields = plan
            .schema()
            .fields()
            .iter()
            .zip(0..)
            .map(|(own, at)| Field::new(format!("kept {at}"), own.data_type().clone(), true));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), plan, rows: Mutex::default() }
    }
}

async fn collect(
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    context: Arc<TaskContext>,
) -> Result<(Vec<RecordBatch>, MemoryReservation)> {
    let (mut all, memory) = (Vec::new(), MemoryConsumer::new("kept rows").register(context.memory_pool()));
    let mut batches = execute_stream(plan, context)?;
    while let Some(batch) = batches.try_next().await? {
        // A batch is often a slice of a much larger one, which its whole size would count again and again.
        memory.try_grow(
            batch.columns().iter().filter_map(|column| column.to_data().get_slice_memory_size().ok()).sum(),
        )?;
        all.push(RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?);
    }
    Ok((all, memory))
}

#[async_trait]
impl TableProvider for Kept {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut kept, joins_by_hash) = (self.rows.lock().await, state.config_options().optimizer.prefer_hash_join);
        let rows = match kept.take().filter(|(own, _)| *own == joins_by_hash) {
            Some((_, rows)) => rows,
            None => collect(state.create_physical_plan(&self.plan).await?, self.schema(), state.task_ctx())
                .map_ok(Arc::new)
                .map_err(Arc::new)
                .boxed()
                .shared(),
        };
        *kept = Some((joins_by_hash, rows.clone()));
        StreamingTable::try_new(self.schema(), vec![Arc::new(Reader(self.schema(), rows))])?
            .scan(state, projection, filters, limit)
            .await
    }
}

#[derive(Debug)]
struct Reader(SchemaRef, Batches);

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches =
            self.1.clone().map_ok(|rows| stream::iter(rows.0.clone()).map(Ok)).map_err(DataFusionError::Shared);
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), batches.try_flatten_stream()))
    }
}
