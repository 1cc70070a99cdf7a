//! A recursive query: its step runs on the rows that were added last, until it adds none.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};

use super::buffer::Buffer;
use super::{Execution, Flow, pool};
use crate::optimizer::{Node, Stacked};

struct Recursion {
    execution: Execution,
    node: Arc<Node>,
    name: String,
    stacked: Stacked,
    /// For `union`, every row so far.
    seen: Option<Seen>,
}

type Seen = (RowConverter, HashSet<Box<[u8]>>, MemoryReservation);

impl Execution {
    pub(super) async fn recursion(
        &self,
        node: &Arc<Node>,
        name: &str,
        is_distinct: bool,
        stacked: &Stacked,
    ) -> Result<Flow> {
        let fields = stacked.columns.iter().map(|id| SortField::new(self.columns().field(*id).data_type().clone()));
        let converter = is_distinct.then(|| RowConverter::new(fields.collect())).transpose()?;
        let seen =
            converter.map(|own| (own, HashSet::new(), pool::reservation(&self.context, "a recursive query", false)));
        let all = Recursion {
            execution: self.clone(),
            node: node.clone(),
            name: name.into(),
            stacked: stacked.clone(),
            seen,
        };
        let next = |(mut all, input): (Recursion, usize)| async move {
            tokio::task::coop::consume_budget().await;
            all.add(input).await.map(|added| (added.rows > 0).then(|| (added.into_rows(), (all, 1))))
        };
        Ok(self.flow(&stacked.columns, vec![stream::try_unfold((all, 0), next).try_flatten().boxed()]))
    }
}

impl Recursion {
    /// Runs the start or the step, and gives the rows that are new.
    async fn add(&mut self, input: usize) -> Result<Arc<Buffer>> {
        let rows = self.execution.stacked(&self.node, &self.stacked, input, &self.stacked.columns, &[]).await?;
        let mut added = Buffer::new(&self.execution.context, rows.schema.clone(), 0);
        let mut batches = stream::iter(self.execution.in_order(rows)?.parts).flatten();
        while let Some(batch) = batches.try_next().await? {
            added.push(&self.unseen(batch)?)?;
        }
        added.finish()?;
        let (added, execution) = (Arc::new(added), &mut self.execution);
        execution.earlier.insert(self.name.clone(), added.clone());
        execution.query.kept_for_a_step.iter().for_each(|place| execution.kept[*place] = Arc::default());
        Ok(added)
    }

    fn unseen(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some((converter, seen, memory)) = &mut self.seen else { return Ok(batch) };
        let rows = converter.convert_columns(batch.columns())?;
        let is_new: BooleanArray = rows.iter().map(|row| Some(seen.insert(row.data().into()))).collect();
        memory.try_grow(is_new.true_count() * (rows.size() / batch.num_rows().max(1) + 32))?;
        Ok(filter_record_batch(&batch, &is_new)?)
    }
}
