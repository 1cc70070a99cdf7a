//! Reading a stored table.

pub(crate) mod annotated;
mod checked;
pub(crate) mod provider;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use puppi_core::encoding::{ReadColumn, read_columns};
use puppi_core::materialization::DataFile;
use puppi_core::observed::Observed;
use puppi_core::schema::Schema;
use puppi_core::{Error, Result};

use self::checked::CheckedFile;
use crate::values::{BatchColumn, arrays};
use crate::{Batch, Storage, Written};

const BATCH_ROWS: usize = 8192;
/// A batch of wide rows has fewer of them, so that it stays near this size.
const BATCH_BYTES: usize = 16 << 20;

/// A materialization's rows, read as the schema that they were opened under has them.
#[derive(Debug, Clone)]
pub struct Table(Arc<Stored>);

#[derive(Debug)]
struct Stored {
    observed: Observed,
    columns: Vec<ReadColumn>,
    files: Vec<CheckedFile>,
}

impl Table {
    pub fn new(storage: &Storage, observed: &Observed, files: &[DataFile], schema: Option<&Schema>) -> Self {
        let files = files.iter().map(|file| CheckedFile::new(storage, file)).collect();
        Self(Arc::new(Stored { columns: read_columns(observed, schema), observed: observed.clone(), files }))
    }

    /// No rows, for planning a query against columns that are only expected.
    pub fn empty(columns: Vec<ReadColumn>) -> Self {
        Self(Arc::new(Stored { columns, observed: Observed::default(), files: Vec::new() }))
    }

    pub fn rows(&self) -> u64 {
        self.0.observed.rows
    }

    pub fn observed(&self) -> &Observed {
        &self.0.observed
    }

    pub fn columns(&self) -> &[ReadColumn] {
        &self.0.columns
    }

    /// The rows in this range, in order.
    pub fn read(&self, rows: Range<u64>) -> BoxStream<'static, Result<Batch>> {
        let table = self.clone();
        self.read_stored(rows).and_then(move |stored| std::future::ready(table.present(&stored))).boxed()
    }

    /// Like [`Table::read`], in the encodings of the files.
    pub(crate) fn read_stored(&self, rows: Range<u64>) -> BoxStream<'static, Result<Batch>> {
        let rows = rows.start..rows.end.min(self.rows());
        if self.0.observed.columns.is_empty() {
            let batch =
                move |first| Ok(Batch { rows: BATCH_ROWS.min((rows.end - first) as usize), columns: Vec::new() });
            return stream::iter(rows.clone().step_by(BATCH_ROWS).map(batch)).boxed();
        }
        let stretches = overlaps(self.0.files.iter().map(|file| file.rows()), rows);
        let files: Vec<_> = stretches.map(|(index, rows)| (self.0.files[index].clone(), rows)).collect();
        let table = self.clone();
        stream::iter(files)
            .then(|(file, rows)| read_file(file, rows))
            .try_flatten()
            .map_ok(move |batch| table.label(&batch))
            .boxed()
    }

    fn label(&self, batch: &RecordBatch) -> Batch {
        let columns = self.0.observed.columns.iter().zip(batch.columns());
        let columns = columns.map(|(column, array)| BatchColumn {
            name: column.name.clone(),
            encoding: column.encoding,
            array: array.clone(),
        });
        Batch { rows: batch.num_rows(), columns: columns.collect() }
    }

    /// Stored rows as readers get them.
    pub(crate) fn present(&self, stored: &Batch) -> Result<Batch> {
        let column = |(index, ReadColumn { name, encoding }): (usize, &ReadColumn)| {
            let array = match stored.columns.get(index) {
                Some(column) => arrays::convert(&column.array, column.encoding, *encoding)?,
                None => new_null_array(&arrays::data_type(*encoding), stored.rows),
            };
            Ok(BatchColumn { name: name.clone(), encoding: *encoding, array })
        };
        Ok(Batch { rows: stored.rows, columns: self.columns().iter().enumerate().map(column).collect::<Result<_>>()? })
    }
}

impl Written {
    pub fn table(&self, schema: Option<&Schema>) -> Table {
        Table::new(self.staging.storage(), &self.observed, &self.contents.files, schema)
    }
}

impl Storage {
    /// Reads a whole file against its recorded size and checksums.
    pub async fn verify(&self, file: &DataFile) -> Result<()> {
        CheckedFile::new(self, file).verify().await
    }
}

/// Which of these consecutive stretches `rows` touches, and where within each.
fn overlaps(lengths: impl Iterator<Item = u64>, rows: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
    let starts = lengths.scan(0, |next, length| Some((std::mem::replace(next, *next + length), length)));
    let within = move |(start, length)| rows.start.saturating_sub(start)..rows.end.saturating_sub(start).min(length);
    starts.map(within).enumerate().filter(|(_, rows)| !rows.is_empty())
}

async fn read_file(file: CheckedFile, rows: Range<u64>) -> Result<impl futures::Stream<Item = Result<RecordBatch>>> {
    let builder = ParquetRecordBatchStreamBuilder::new(file).await.map_err(unreadable)?;
    let groups = builder.metadata().row_groups();
    let wanted: Vec<_> = overlaps(groups.iter().map(|group| group.num_rows() as u64), rows.clone()).collect();
    let batch_rows = batch_rows(builder.metadata());
    let batches = builder
        .with_offset(wanted.first().map_or(0, |(_, rows)| rows.start as usize))
        .with_row_groups(wanted.into_iter().map(|(group, _)| group).collect())
        .with_limit((rows.end - rows.start) as usize)
        .with_batch_size(batch_rows)
        .build();
    Ok(batches.map_err(unreadable)?.map_err(unreadable))
}

pub(crate) fn batch_rows(file: &parquet::file::metadata::ParquetMetaData) -> usize {
    let row_bytes = file.row_groups().iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    (BATCH_BYTES / row_bytes.unwrap_or(0).max(1) as usize).clamp(1, BATCH_ROWS)
}

fn unreadable(error: parquet::errors::ParquetError) -> Error {
    own_cause(&error).unwrap_or_else(|| Error::failed(format!("cannot read a data file: {error}")))
}

/// The error of ours that a library's error wraps, if it wraps one.
pub(crate) fn own_cause(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref::<Error>().cloned())
}
