//! One Parquet file with one layout. Row groups are encoded side by side and appended in order.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{self, Compression};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::columns::statistics::ColumnStatistics;
use puppi_core::state::materialization::DataFile;
use puppi_core::{Context, Error, Result};
use tokio::task::JoinHandle;

use super::FileWriter;
use crate::Staging;
use crate::threads::{compute, cores};
use crate::values::arrays;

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

/// Whether a row group's least and greatest values are kept, and may be used to skip it. Those of text cost a
/// comparison for each value and rarely help. Those of floats leave out NaN, whose rows would be skipped.
pub fn has_range(encoding: Encoding) -> bool {
    use Encoding::*;
    !matches!(encoding.general(), Text | Json | Binary | Float | Interval | Tagged)
}

pub fn properties(layout: &[ReadColumn], compression: Compression) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(compression)
        // Small pages stay in the processor's cache, and a reader holds less of them.
        .set_data_page_row_count_limit(8192)
        .set_data_page_size_limit(128 << 10)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_dictionary_page_size_limit(32 << 10);
    for column in layout {
        if !has_range(column.encoding) {
            properties = properties
                .set_column_statistics_enabled(ColumnPath::new(vec![column.name.clone()]), EnabledStatistics::None);
        }
        // Floats that a dictionary does not shrink hardly compress either.
        if column.encoding == Encoding::Float {
            properties = properties
                .set_column_compression(ColumnPath::new(vec![column.name.clone()]), Compression::UNCOMPRESSED);
        }
        if matches!(
            column.encoding.general(),
            Encoding::Integer | Encoding::TimestampMicros | Encoding::TimestampNanos | Encoding::Date
        ) {
            let path = ColumnPath::new(vec![column.name.clone()]);
            properties = properties
                .set_column_dictionary_enabled(path.clone(), false)
                .set_column_compression(path.clone(), Compression::UNCOMPRESSED)
                .set_column_encoding(path, basic::Encoding::DELTA_BINARY_PACKED);
        }
    }
    properties.build()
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
    pub encoders: ArrowRowGroupWriterFactory,
}

impl ParquetFile {
    pub fn create(staging: &Staging, layout: &[ReadColumn]) -> Result<Self> {
        let schema = Arc::new(Schema::new(
            layout.iter().map(|column| arrays::field(&column.name, column.encoding)).collect::<Vec<_>>(),
        ));
        let writer =
            ArrowWriter::try_new(staging.create()?, schema.clone(), Some(properties(layout, Compression::LZ4_RAW)));
        let (writer, encoders) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(cannot_write)?;
        Ok(Self { schema, writer, encoders })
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
            let encode = self.take_group()?;
            self.encoding.push_back(compute(encode));
        }
        Ok(())
    }

    fn take_group(&mut self) -> Result<impl FnOnce() -> Result<Vec<ArrowColumnChunk>, ParquetError> + use<>> {
        let (group, schema) = (std::mem::take(&mut self.group), self.file.schema.clone());
        // The row group's index matters only to encryption.
        let encoders = self.file.encoders.create_column_writers(0).map_err(cannot_write)?;
        Ok(move || encode(&schema, encoders, &group.batches))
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
        let last = if self.group.rows > 0 { Some(self.take_group()?()) } else { None };
        self.drain(0).await?;
        last.map(|chunks| self.file.append(chunks?)).transpose().map_err(cannot_write)?;
        Ok(Part { rows: self.rows, file: Some(self.file.close(self.rows)?), layout: self.layout })
    }
}

/// Encodes one column at a time, which keeps its dictionary and buffers in the processor's cache.
fn encode(
    schema: &Schema,
    encoders: Vec<ArrowColumnWriter>,
    batches: &[Vec<ArrayRef>],
) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
    let mut encoders = encoders.into_iter();
    let mut chunks = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        let own = encoders.by_ref().take(leaves(field)).collect();
        chunks.extend(encode_column(field, own, batches.iter().map(|batch| &batch[index]))?);
    }
    Ok(chunks)
}

/// How many Parquet columns a field of ours takes.
pub fn leaves(field: &Field) -> usize {
    match field.data_type() {
        DataType::Struct(members) => members.iter().map(|member| leaves(member)).sum(),
        DataType::List(item) => leaves(item),
        _ => 1,
    }
}

pub fn encode_column<'a>(
    field: &Field,
    mut encoders: Vec<ArrowColumnWriter>,
    arrays: impl Iterator<Item = &'a ArrayRef>,
) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
    for array in arrays {
        encoders.iter_mut().zip(compute_leaves(field, array)?).try_for_each(|(encoder, leaf)| encoder.write(&leaf))?;
    }
    encoders.into_iter().map(ArrowColumnWriter::close).collect()
}
