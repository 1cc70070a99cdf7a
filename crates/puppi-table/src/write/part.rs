//! One Parquet file with one layout. Row groups are encoded side by side and appended in order.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use puppi_core::columns::encoding::ReadColumn;
use puppi_core::columns::statistics::ColumnStatistics;
use puppi_core::state::materialization::DataFile;
use puppi_core::{Context, Error, Result};
use tokio::task::JoinHandle;

use super::FileWriter;
use super::encoders::{self, COMPRESSION, Encoders, leaves, properties};
use crate::Staging;
use crate::threads::{compute, cores};

pub const GROUP_ROWS: usize = 64 << 10;
const GROUP_BYTES: usize = 8 << 20;

/// How many row groups are encoded side by side.
pub fn groups_at_once() -> usize {
    cores().min(8)
}

/// A finished part. Rows that came before any column have no file.
pub struct Part {
    pub rows: u64,
    pub layout: Vec<ReadColumn>,
    pub file: Option<DataFile>,
}

impl Part {
    pub fn without_columns(rows: u64) -> Self {
        Self { rows, layout: Vec::new(), file: None }
    }
}

pub fn cannot_write(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => Error::failed(format!("cannot write a data file: {cause}")),
        other => Error::failed(format!("cannot write a data file: {other}")),
    }
}

/// An open Parquet file, and the means to encode row groups for it.
pub struct ParquetFile {
    pub schema: SchemaRef,
    pub writer: SerializedFileWriter<FileWriter>,
    pub encoders: Arc<Encoders>,
}

impl ParquetFile {
    pub fn create(staging: &Staging, layout: &[ReadColumn]) -> Result<Self> {
        let schema = encoders::schema(layout);
        let writer = ArrowWriter::try_new(staging.create()?, schema.clone(), Some(properties(&[], COMPRESSION)));
        let (writer, _) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(cannot_write)?;
        Ok(Self { schema, writer, encoders: Arc::new(Encoders::new(layout).map_err(cannot_write)?) })
    }

    fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<(), ParquetError> {
        let mut group = self.writer.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    }

    /// Of the file's statistics, only the ranges are filled in.
    pub fn close(self, rows: u64) -> Result<DataFile> {
        let (mut statistics, mut leaf) = (Vec::new(), 0);
        for field in self.schema.fields() {
            let range = super::statistics::range(self.writer.flushed_row_groups(), leaf)
                .filter(|_| !field.data_type().is_nested());
            statistics.push(ColumnStatistics { range, ..Default::default() });
            leaf += leaves(field);
        }
        let file = self.writer.into_inner().map_err(cannot_write)?.finish(rows).context("cannot write a data file")?;
        Ok(DataFile { statistics, ..file })
    }
}

pub struct PartWriter {
    layout: Vec<ReadColumn>,
    file: ParquetFile,
    rows: u64,
    group: Group,
    encoding: VecDeque<JoinHandle<Result<Vec<ArrowColumnChunk>, ParquetError>>>,
}

#[derive(Default)]
struct Group {
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
}

impl PartWriter {
    pub fn create(staging: &Staging, layout: Vec<ReadColumn>) -> Result<Self> {
        Ok(Self {
            file: ParquetFile::create(staging, &layout)?,
            layout,
            rows: 0,
            group: Group::default(),
            encoding: VecDeque::new(),
        })
    }

    pub fn layout(&self) -> &[ReadColumn] {
        &self.layout
    }

    pub async fn write(&mut self, arrays: Vec<ArrayRef>) -> Result<()> {
        let rows = arrays.first().map_or(0, |array| array.len());
        self.rows += rows as u64;
        self.group.rows += rows;
        self.group.bytes +=
            arrays.iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or_default()).sum::<usize>();
        self.group.batches.push(arrays);
        if self.group.rows >= GROUP_ROWS || self.group.bytes >= GROUP_BYTES {
            self.drain(groups_at_once() - 1).await?;
            let encode = self.take_group();
            self.encoding.push_back(compute(encode));
        }
        Ok(())
    }

    fn take_group(&mut self) -> impl FnOnce() -> Result<Vec<ArrowColumnChunk>, ParquetError> + use<> {
        let (group, encoders) = (std::mem::take(&mut self.group), self.file.encoders.clone());
        move || encode(&encoders, &group.batches)
    }

    /// Appends row groups until at most `left` are still being encoded.
    async fn drain(&mut self, left: usize) -> Result<()> {
        while self.encoding.len() > left
            && let Some(next) = self.encoding.pop_front()
        {
            let chunks = next.await.context("a background task stopped")?;
            chunks.and_then(|chunks| self.file.append(chunks)).map_err(cannot_write)?;
        }
        Ok(())
    }

    pub async fn close(mut self) -> Result<Part> {
        let last = (self.group.rows > 0).then(|| self.take_group()());
        self.drain(0).await?;
        last.map(|chunks| self.file.append(chunks?)).transpose().map_err(cannot_write)?;
        Ok(Part { rows: self.rows, file: Some(self.file.close(self.rows)?), layout: self.layout })
    }
}

/// Encodes one column at a time, which keeps its dictionary and buffers in the processor's cache.
fn encode(encoders: &Encoders, batches: &[Vec<ArrayRef>]) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
    let columns = encoders.for_a_row_group().enumerate();
    columns.map(|(index, encoder)| encoder?.encode(batches.iter().map(|batch| &batch[index]))).flatten_ok().collect()
}
