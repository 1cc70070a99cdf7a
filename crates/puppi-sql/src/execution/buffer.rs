//! Rows that wait: in memory while there is room, and then on disk.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::scalar::copy_array_data;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::spill_file::SpillFile;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::flow::{batch, later};
use super::{Batches, Execution, Flow, pool};
use crate::optimizer::Id;

/// On disk, small batches are joined until they have this much.
const SPILL_BYTES: usize = 128 << 10;

type Writer = Box<dyn FnMut(Option<&RecordBatch>) -> Result<Option<Arc<dyn SpillFile>>> + Send>;

pub struct Buffer {
    spills: SpillManager,
    /// Set once it is on disk. It is given each batch, and then none, for which it gives the file.
    writer: Mutex<Option<Writer>>,
    file: Option<Arc<dyn SpillFile>>,
    /// Those that are not on disk, and the memory that they need.
    pub batches: Vec<RecordBatch>,
    pub memory: MemoryReservation,
    unwritten: usize,
    /// What its reader needs beside each row, for a hash table.
    bytes_beside_a_row: usize,
    is_in_memory: bool,
    pub rows: usize,
    /// The memory that all its rows would need.
    pub bytes: usize,
}

impl Buffer {
    pub fn new(context: &TaskContext, schema: SchemaRef, bytes_beside_a_row: usize) -> Self {
        let spills =
            SpillManager::new(context.runtime_env(), SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0), schema);
        let (memory, batches) = (pool::reservation(context, "waiting rows", true), Vec::new());
        Self {
            spills,
            writer: Mutex::default(),
            file: None,
            batches,
            memory,
            unwritten: 0,
            bytes_beside_a_row,
            is_in_memory: true,
            rows: 0,
            bytes: 0,
        }
    }

    pub fn on_disk(context: &TaskContext, schema: SchemaRef, bytes_beside_a_row: usize) -> Self {
        Self { is_in_memory: false, ..Self::new(context, schema, bytes_beside_a_row) }
    }

    pub fn is_in_memory(&self) -> bool {
        self.is_in_memory
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let batch = compacted(batch)?;
        let bytes = needed(&batch, self.bytes_beside_a_row);
        (self.rows, self.bytes, self.unwritten) =
            (self.rows + batch.num_rows(), self.bytes + bytes, self.unwritten + bytes);
        self.batches.push(batch);
        self.is_in_memory = self.is_in_memory && self.memory.try_grow(bytes).is_ok();
        if !self.is_in_memory && self.unwritten > SPILL_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let write = match self.writer.get_mut() {
            Some(write) => write,
            none => {
                let mut file = self.spills.create_in_progress_file("waiting rows")?;
                none.insert(Box::new(move |batch| match batch {
                    Some(batch) => file.append_batch(batch).map(|_| None),
                    None => file.finish(),
                }))
            }
        };
        let mut batches = std::mem::take(&mut self.batches);
        if std::mem::take(&mut self.unwritten) < 4 * SPILL_BYTES {
            batches = vec![concat_batches(self.spills.schema(), &batches)?];
        }
        batches.into_iter().try_for_each(|batch| write(Some(&batch)).map(drop))?;
        self.memory.free();
        Ok(())
    }

    /// After this it can be read.
    pub fn finish(&mut self) -> Result<()> {
        self.file = self.writer.get_mut().take().map(|mut write| write(None)).transpose()?.flatten();
        Ok(())
    }

    /// Its rows, in order.
    pub fn read(&self) -> Batches {
        let spills = self.spills.clone();
        let read = move |file| spills.read_spill_as_stream_unbuffered(file, None);
        stream::iter(self.file.clone())
            .map(read)
            .try_flatten()
            .chain(stream::iter(self.batches.clone()).map(Ok))
            .boxed()
    }

    /// Like [`Buffer::read`], and its memory counts until they are read.
    pub fn into_rows(self: Arc<Self>) -> Batches {
        later(async move { Ok(self.read().inspect(move |_| _ = &self).boxed()) })
    }
}

/// The memory that a batch takes. One that is to be in a hash table is copied once more.
pub fn needed(batch: &RecordBatch, bytes_beside_a_row: usize) -> usize {
    let copies = if bytes_beside_a_row > 0 { 2 } else { 1 };
    batch.get_array_memory_size() * copies + batch.num_rows() * bytes_beside_a_row
}

/// A batch is often a small part of much larger arrays or pages, which it would keep in memory and be charged for.
pub fn compacted(given: &RecordBatch) -> Result<RecordBatch> {
    let column = |array: &ArrayRef| -> Result<ArrayRef> {
        let is_sparse = |used: usize| array.get_buffer_memory_size() > used + used / 2 + 256;
        Ok(match array.as_string_view_opt() {
            Some(texts) if is_sparse(16 * texts.len() + texts.total_buffer_bytes_used()) => Arc::new(texts.gc()),
            None if is_sparse(array.to_data().get_slice_memory_size()?) => {
                make_array(copy_array_data(&array.to_data()))
            }
            _ => array.clone(),
        })
    };
    batch(given.schema_ref(), given.columns().iter().map(column).collect::<Result<_>>()?, given.num_rows())
}

impl Execution {
    pub(super) async fn buffered(&self, flow: Flow, bytes_beside_a_row: usize) -> Result<Buffer> {
        let mut buffer = Buffer::new(&self.context, flow.schema.clone(), bytes_beside_a_row);
        let mut batches = stream::iter(self.merged(flow)?.parts).flatten();
        while let Some(batch) = batches.try_next().await? {
            buffer.push(&batch)?;
        }
        buffer.finish().map(|()| buffer)
    }

    pub(super) fn read(&self, rows: Arc<Buffer>, ids: &[Id]) -> Flow {
        self.flow(ids, vec![rows.into_rows()]).renamed(ids, self.columns())
    }
}
