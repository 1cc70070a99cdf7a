//! A join holds its smaller input in memory. One that does not fit splits both inputs by their keys, on disk, and joins them
//! part by part.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::buffer::{Buffer, compacted, needed};
use super::flow::{later, places};
use super::keys::{Keys, hashes};
use super::values::Value;
use super::{Batches, Execution, Flow, KeyFilter, pool};
use crate::corrections::safe_first;
use crate::optimizer::{Id, Join, JoinKind, Node};

/// What a hash table takes for each row.
const TABLE_BYTES: usize = 32;
/// A right input of fewer rows is always the one that is held, so that the result has the left one's order.
const FEW_ROWS: f64 = 1000.0;
const MOST_PARTS: usize = 128;
/// How many pairs of rows a join with no keys tries before other work gets a turn.
const PAIRS_AT_ONCE: usize = 1 << 25;

/// A join with all that it takes to run it. In each pair, the left input's comes first.
#[derive(Clone)]
struct Joining {
    execution: Execution,
    kind: JoinKind,
    given: [Vec<Id>; 2],
    keys: [Vec<Id>; 2],
    nulls_match: bool,
    condition: Option<Arc<Value>>,
    wanted: Vec<Id>,
}

impl Execution {
    pub(super) async fn join(&self, node: &Node, join: &Join, wanted: &[Id], filters: &[KeyFilter]) -> Result<Flow> {
        let conditions = self.conditions(&join.conditions).await?;
        let condition =
            safe_first(conditions)?.as_ref().map(|own: &Expr| self.compiled(own)).transpose()?.map(Arc::new);
        let keys = [0, 1].map(|side| join.keys.iter().map(|key| key[side]).collect_vec());
        let (inputs, given) = (&node.inputs, [0, 1].map(|side| node.needs(side, wanted)));
        let size = |side: usize| inputs[side].rows * (given[side].len() + 3) as f64;
        let few_rows = if self.splitting.rows_for_each == 0 { 0.0 } else { FEW_ROWS };
        let (held, other) = if inputs[1].rows > few_rows && size(0) < size(1) { (0, 1) } else { (1, 0) };

        // A filter on one key is a filter on the other too, unless a row that has no match is kept.
        let mut filters = filters.to_vec();
        if join.kind != JoinKind::Full {
            let back = join.keys.iter().filter(|_| join.kind == JoinKind::Inner).map(|[left, right]| [*right, *left]);
            let alike = join
                .keys
                .iter()
                .copied()
                .chain(back)
                .cartesian_product(&filters)
                .filter(|([from, _], own)| *from == own.column);
            filters.extend(alike.filter_map(|([_, to], own)| own.on(to, self.columns())).collect_vec());
        }
        let rows = self.buffered(self.start(&inputs[held], &given[held], &filters).await?, TABLE_BYTES).await?;
        let keeps_unmatched =
            join.kind == JoinKind::Full || other == 0 && matches!(join.kind, JoinKind::Left | JoinKind::Anti);
        if rows.rows == 0 && !keeps_unmatched {
            return Ok(self.flow(wanted, vec![stream::empty().boxed()]));
        }
        let places = places(&given[held]);
        for key in join.keys.iter().filter(|_| rows.is_in_memory() && !keeps_unmatched) {
            let arrays = rows.batches.iter().map(|batch| batch.column(places[&key[held]])).collect_vec();
            if !join.nulls_match || arrays.iter().all(|array| array.logical_null_count() == 0) {
                let own = Keys::of(&arrays, self.columns().field(key[held]).data_type())?;
                filters.extend(KeyFilter { column: key[held], keys: Arc::new(own) }.on(key[other], self.columns()));
            }
        }
        let others = self.start(&inputs[other], &given[other], &filters).await?;
        let Join { kind, nulls_match, .. } = *join;
        let joining =
            Joining { execution: self.clone(), kind, given, keys, nulls_match, condition, wanted: wanted.to_vec() };
        match rows.is_in_memory() {
            true => joining.in_memory(held, (rows.batches, rows.memory), others),
            false => Ok(self.flow(wanted, vec![later(joining.in_parts(held, rows, others))])),
        }
    }
}

/// DataFusion's joins keep their thread until a row matches, and meanwhile no timeout or cancel can end them.
fn with_pauses(batches: Batches, most_rows: usize) -> Batches {
    let slices = move |batch: RecordBatch| {
        let starts = (0..batch.num_rows()).step_by(most_rows);
        stream::iter(starts.map(move |start| Ok(batch.slice(start, most_rows.min(batch.num_rows() - start)))))
    };
    batches.map_ok(slices).try_flatten().then(|slice| tokio::task::yield_now().map(|()| slice)).boxed()
}

impl Joining {
    /// Joins `batches`, which are of the side `held`, with the rows of the other side.
    fn in_memory(
        &self,
        held: usize,
        (batches, memory): (Vec<RecordBatch>, MemoryReservation),
        others: Flow,
    ) -> Result<Flow> {
        let (execution, other) = (&self.execution, 1 - held);
        let held_rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let at_once = if self.keys[0].is_empty() { (PAIRS_AT_ONCE / held_rows.max(1)).max(1) } else { usize::MAX };
        let others = if self.condition.is_some() { others.each(|part| with_pauses(part, at_once)) } else { others };
        let rows = execution.flow(&self.given[held], vec![stream::iter(batches).map(Ok).boxed()]);
        let kind = match self.kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Full => JoinType::Full,
            JoinKind::Semi => JoinType::LeftSemi,
            JoinKind::Anti => JoinType::LeftAnti,
        };
        let kind = if held == 0 { kind } else { kind.swap() };
        let made = match self.kind {
            JoinKind::Semi | JoinKind::Anti => places(&self.given[0]),
            _ => places(&[&self.given[held][..], &self.given[other]].concat()),
        };
        let (ids, projection): (Vec<_>, Vec<_>) =
            self.wanted.iter().filter_map(|id| Some((*id, *made.get(id)?))).unzip();
        let filter = self.condition.as_ref().map(|own| {
            let [of_held, of_other] = [held, other].map(|side| places(&self.given[side]));
            let place = |id: &Id| match of_held.get(id) {
                Some(index) => ColumnIndex { index: *index, side: JoinSide::Left },
                None => ColumnIndex { index: of_other[id], side: JoinSide::Right },
            };
            JoinFilter::new(own.expression.clone(), own.uses.iter().map(place).collect(), own.schema.clone())
        });
        let (of_held, of_other) = (rows.reader(), others.reader());
        let on = self.keys[held]
            .iter()
            .zip(&self.keys[other])
            .map(|(own, other)| (of_held(*own), of_other(*other)))
            .collect_vec();
        let (rows, others) = (rows.into_plan(None)?, others.into_plan(None)?);
        let plan: Arc<dyn ExecutionPlan> = match on.is_empty() {
            true => Arc::new(NestedLoopJoinExec::try_new(rows, others, filter, &kind, Some(projection))?),
            false => HashJoinExecBuilder::new(rows, others, on, kind)
                .with_filter(filter)
                .with_projection(Some(projection))
                .with_partition_mode(PartitionMode::CollectLeft)
                .with_null_equality(if self.nulls_match {
                    NullEquality::NullEqualsNull
                } else {
                    NullEquality::NullEqualsNothing
                })
                .build_exec()?,
        };
        // The memory is counted already, and stays so until the last part ends.
        let uncounted = Execution { context: pool::uncounted(&execution.context), ..execution.clone() };
        let memory = Arc::new(memory);
        Ok(uncounted.run(plan, &ids)?.select(&self.wanted, execution.columns()).each(|part| {
            let memory = memory.clone();
            later(async move { Ok(part.inspect(move |_| _ = &memory).boxed()) })
        }))
    }

    async fn in_parts(self, held: usize, rows: Buffer, others: Flow) -> Result<Batches> {
        let room = pool::room(&self.execution.context);
        let count = if self.keys[0].is_empty() { 1 } else { (2 * rows.bytes / room).clamp(2, MOST_PARTS) };
        let own = self.split(held, Arc::new(rows).into_rows(), count).await?;
        let others =
            self.split(1 - held, stream::iter(self.execution.merged(others)?.parts).flatten().boxed(), count).await?;
        let pairs =
            own.into_iter().zip(others).map(move |(own, other)| if held == 0 { [own, other] } else { [other, own] });
        Ok(stream::iter(pairs).flat_map(move |pair| self.one_part(pair.map(Arc::new))).boxed())
    }

    /// One side's rows on disk, with all those of a key in one part.
    async fn split(&self, side: usize, mut batches: Batches, count: usize) -> Result<Vec<Buffer>> {
        let (schema, places) = (self.execution.columns().schema(&self.given[side]), places(&self.given[side]));
        let mut parts =
            (0..count).map(|_| Buffer::on_disk(&self.execution.context, schema.clone(), TABLE_BYTES)).collect_vec();
        while let Some(batch) = batches.try_next().await? {
            let keys = self.keys[side].iter().map(|key| batch.column(places[key]).clone()).collect_vec();
            let mut rows = vec![Vec::new(); count];
            for (hash, row) in hashes(&keys, batch.num_rows())?.into_iter().zip(0_u32..) {
                rows[(hash >> 32) as usize % count].push(row);
            }
            for (part, rows) in parts.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
                part.push(&if count == 1 {
                    batch.clone()
                } else {
                    take_record_batch(&batch, &UInt32Array::from(rows))?
                })?;
            }
        }
        parts.iter_mut().try_for_each(Buffer::finish).map(|()| parts)
    }

    /// Where one key has too many rows, a part is still too large. Then its left rows are held some at a time, and each lot
    /// meets all the right ones.
    fn one_part(&self, [left, right]: [Arc<Buffer>; 2]) -> Batches {
        let is_right_smaller = right.bytes < left.bytes;
        let fits = left.bytes.min(right.bytes) <= pool::room(&self.execution.context);
        match self.kind {
            _ if fits => self.in_lots(is_right_smaller.into(), [left, right], true),
            JoinKind::Inner => self.in_lots(is_right_smaller.into(), [left, right], false),
            JoinKind::Full => {
                let (matched, mut unmatched) =
                    (Self { kind: JoinKind::Left, ..self.clone() }, Self { kind: JoinKind::Anti, ..self.clone() });
                unmatched.given.reverse();
                unmatched.keys.reverse();
                matched
                    .in_lots(0, [left.clone(), right.clone()], false)
                    .chain(unmatched.in_lots(0, [right, left], false))
                    .boxed()
            }
            _ => self.in_lots(0, [left, right], false),
        }
    }

    fn in_lots(&self, held: usize, sides: [Arc<Buffer>; 2], is_one_lot: bool) -> Batches {
        let next = move |(this, mut rows, others): (Self, Option<Batches>, Arc<Buffer>)| async move {
            let Some(source) = &mut rows else { return Ok::<_, datafusion::error::DataFusionError>(None) };
            let (mut lot, memory) = (Vec::new(), pool::reservation(&this.execution.context, "a join", true));
            loop {
                let Some(batch) = source.try_next().await? else {
                    rows = None;
                    break;
                };
                let batch = compacted(&batch)?;
                let bytes = needed(&batch, TABLE_BYTES);
                lot.push(batch);
                if memory.try_grow(bytes).is_err() && !is_one_lot {
                    break;
                }
            }
            let other_rows = this.execution.flow(&this.given[1 - held], vec![others.read()]);
            let joined = stream::iter(this.in_memory(held, (lot, memory), other_rows)?.parts).flatten();
            Ok(Some((joined, (this, rows, others))))
        };
        stream::try_unfold((self.clone(), Some(sides[held].read()), sides[1 - held].clone()), next)
            .try_flatten()
            .boxed()
    }
}
