//! Window functions, over rows that are sorted by their partition and their order.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, concat_batches, partition};
use arrow::datatypes::SchemaRef;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, create_window_expr};
use datafusion::physical_planner::is_window_frame_bound_valid;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::buffer::{Buffer, compacted};
use super::flow::{batch, places, typed};
use super::groups::Arguments;
use super::{Batches, Execution, Flow, KeyFilter, and, pool};
use crate::optimizer::{Id, Node, asked, ids};

impl Execution {
    pub(super) async fn window(
        &self,
        node: &Node,
        partition: &[Id],
        calls: &[(Id, WindowFunction)],
        wanted: &[Id],
        filters: &[KeyFilter],
    ) -> Result<Flow> {
        let (input, (made, calls)): (_, (Vec<_>, Vec<_>)) = (&node.inputs[0], asked(calls, wanted).unzip());
        let Some(first) = calls.first() else { return self.start(input, wanted, filters).await };
        // The columns that the functions use come first, so they have the same places with and without the others.
        let used = and(partition, calls.iter().flat_map(|call| ids(&Expr::from((*call).clone()))));
        let given = node.needs(0, wanted);
        let filters = filters.iter().filter(|own| partition.contains(&own.column)).cloned().collect_vec();
        let mut rows = self.by_keys(self.start(input, &given, &filters).await?, partition)?;
        let (arguments, schema) = (Arguments(rows.reader()), rows.schema.clone());
        let (keys, order) = (arguments.values(&first.params.partition_by), arguments.order(&first.params.order_by));
        let function = |(id, WindowFunction { fun, params }): (&Id, &&WindowFunction)| {
            if !is_window_frame_bound_valid(&params.window_frame) {
                return plan_err!("a window's frame ends before it starts");
            }
            let (name, frame) = (self.columns().field(*id).name().clone(), Arc::new(params.window_frame.clone()));
            let (values, ignores_nulls) =
                (arguments.values(&params.args), params.null_treatment == Some(NullTreatment::IgnoreNulls));
            create_window_expr(
                fun,
                name,
                &values,
                &keys,
                &order,
                frame,
                schema.clone(),
                ignores_nulls,
                params.distinct,
                None,
            )
        };
        let functions: Vec<_> = made.iter().zip(&calls).map(function).try_collect()?;
        let sorted_by =
            keys.iter().cloned().map(PhysicalSortExpr::new_default).chain(order.iter().cloned()).collect_vec();
        if !sorted_by.is_empty() {
            rows = self.sorted(rows, sorted_by.clone(), None)?;
        }
        let output = [&given[..], &made].concat();
        if functions.iter().all(can_stream) {
            return self.streamed(rows, functions, LexOrdering::new(sorted_by), &output);
        }
        let places = places(&given);
        let whole = Arc::new(WholePartitions {
            execution: self.clone(),
            functions,
            keys: partition.iter().map(|key| places[key]).collect(),
            used: (0..used.len()).collect(),
            given: schema,
            made: self.columns().schema(&output),
        });
        Ok(self.flow(&output, rows.parts.into_iter().map(|part| whole.clone().over(part)).collect()))
    }

    /// DataFusion's operator gives each row once its frame is complete, and does not count the rows that wait in it.
    fn streamed(
        &self,
        rows: Flow,
        functions: Vec<Arc<dyn WindowExpr>>,
        order: Option<LexOrdering>,
        output: &[Id],
    ) -> Result<Flow> {
        let waiting = || (pool::reservation(&self.context, "a window", false), VecDeque::new());
        let waiting = rows.parts.iter().map(|_| Arc::new(Mutex::new(waiting()))).collect_vec();
        let (mut before, mut after) = (waiting.clone().into_iter(), waiting.into_iter());
        let rows = rows.each(|part| {
            counted(part, before.next(), |(memory, sizes), batch| {
                sizes.push_back((batch.num_rows(), batch.get_array_memory_size()));
                memory.try_grow(batch.get_array_memory_size())
            })
        });
        let plan = BoundedWindowAggExec::try_new(functions, rows.into_plan(order)?, InputOrderMode::Sorted, true)?;
        Ok(self.run(Arc::new(plan), output)?.each(|part| {
            counted(part, after.next(), |(memory, sizes), batch| {
                let mut done = batch.num_rows();
                while let Some((_, bytes)) = sizes.pop_front_if(|(rows, _)| {
                    let taken = done.min(*rows);
                    (done, *rows) = (done - taken, *rows - taken);
                    *rows == 0
                }) {
                    memory.shrink(bytes);
                }
                Ok(())
            })
        }))
    }
}

/// The memory of the batches that wait, and the rows and the bytes of each.
type Waiting = (MemoryReservation, VecDeque<(usize, usize)>);

fn counted(
    part: Batches,
    waiting: Option<Arc<Mutex<Waiting>>>,
    count: fn(&mut Waiting, &RecordBatch) -> Result<()>,
) -> Batches {
    let each = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        waiting.as_ref().map_or(Ok(()), |own| count(&mut own.lock(), &batch)).map(|()| batch)
    };
    part.map(each).boxed()
}

/// A `range` frame that ends before its row still has the row's peers if their key is null, and DataFusion does not wait for them.
fn can_stream(function: &Arc<dyn WindowExpr>) -> bool {
    let frame = function.get_window_frame();
    function.uses_bounded_memory()
        && !(frame.units == WindowFrameUnits::Range && matches!(frame.end_bound, WindowFrameBound::Preceding(_)))
}

/// Functions that need the whole of a partition. The columns that they use must fit in memory, and the others can wait on disk.
struct WholePartitions {
    execution: Execution,
    functions: Vec<Arc<dyn WindowExpr>>,
    /// Positions in `given`.
    keys: Vec<usize>,
    used: Vec<usize>,
    given: SchemaRef,
    made: SchemaRef,
}

impl WholePartitions {
    fn over(self: Arc<Self>, part: Batches) -> Batches {
        let next = |(this, mut part): (Arc<Self>, Option<(Option<RecordBatch>, Batches)>)| async move {
            let Some((first, batches)) = &mut part else { return Ok::<_, datafusion::error::DataFusionError>(None) };
            let mut rows = Buffer::new(&this.execution.context, this.given.clone(), 0);
            let (mut used, memory) = (Vec::new(), pool::reservation(&this.execution.context, "a window", false));
            let mut add = |batch: &RecordBatch| {
                let own = compacted(&batch.project(&this.used)?)?;
                memory.try_grow(2 * own.get_array_memory_size() + 32 * this.functions.len() * own.num_rows())?;
                used.push(own);
                rows.push(batch)
            };
            first.take().as_ref().map(&mut add).transpose()?;
            // It reads on until a partition ends within a batch.
            while first.is_none()
                && let Some(batch) = batches.try_next().await?
            {
                let end = this.partitions(&batch)?.last().map_or(0, |last| last.start);
                *first = (end > 0).then(|| batch.slice(end, batch.num_rows() - end));
                add(&if end > 0 { batch.slice(0, end) } else { batch })?;
            }
            part = part.filter(|(first, _)| first.is_some());
            rows.finish()?;
            Ok(Some((this.computed(rows, used, memory)?, (this, part))))
        };
        stream::try_unfold((self, Some((None, part))), next).try_flatten().boxed()
    }

    fn partitions(&self, batch: &RecordBatch) -> Result<Vec<std::ops::Range<usize>>> {
        let keys = self.keys.iter().map(|place| batch.column(*place).clone()).collect_vec();
        Ok(if keys.is_empty() { std::iter::once(0..batch.num_rows()).collect() } else { partition(&keys)?.ranges() })
    }

    fn computed(&self, rows: Buffer, used: Vec<RecordBatch>, memory: MemoryReservation) -> Result<Batches> {
        if rows.rows == 0 {
            return Ok(stream::empty().boxed());
        }
        let used = concat_batches(&self.given.project(&self.used)?.into(), &used)?;
        let partitions = self.partitions(&used)?;
        let column = |(function, field): (&Arc<dyn WindowExpr>, _)| {
            let each: Vec<_> =
                partitions.iter().map(|own| function.evaluate(&used.slice(own.start, own.len()))).try_collect()?;
            typed(concat(&each.iter().map(AsRef::as_ref).collect_vec())?, field)
        };
        let made: Vec<_> =
            self.functions.iter().zip(&self.made.fields()[self.given.fields().len()..]).map(column).try_collect()?;
        let (schema, mut done) = (self.made.clone(), 0);
        let beside = move |own: Result<RecordBatch>| {
            let (own, _counted) = (own?, &memory);
            done += own.num_rows();
            let values = made.iter().map(|column: &ArrayRef| column.slice(done - own.num_rows(), own.num_rows()));
            batch(&schema, own.columns().iter().cloned().chain(values).collect(), own.num_rows())
        };
        Ok(Arc::new(rows).into_rows().map(beside).boxed())
    }
}
