//! Reading a data file a row group at a time, for a reader that decodes some columns before it knows whether it needs others.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use bytes::{Buf, Bytes};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescriptor;
use puppi_core::Result;

use super::{CheckedFile, batch_rows, unreadable};
use crate::write::statistics;

/// Columns are given by their places in the file's layout. Text is read as views of the file's pages.
#[derive(Debug, Clone)]
pub struct Footer {
    metadata: ArrowReaderMetadata,
    leaves: Arc<[usize]>,
    batch_rows: usize,
}

/// Some columns of a row group, checked and not yet decoded.
pub struct RowGroup {
    footer: Footer,
    index: usize,
    chunks: Chunks,
}

/// Stretches of a file, in order and by their offsets.
#[derive(Clone)]
struct Chunks(Arc<[(u64, Bytes)]>);

/// For each column, where its Parquet columns start, and last where they all end.
pub fn first_leaves(schema: &SchemaDescriptor) -> Vec<usize> {
    let firsts =
        (0..schema.num_columns()).dedup_by(|a, b| schema.get_column_root_idx(*a) == schema.get_column_root_idx(*b));
    firsts.chain([schema.num_columns()]).collect()
}

impl CheckedFile {
    pub async fn footer(&mut self) -> Result<Footer> {
        let file = self.get_metadata(None).await.map_err(unreadable)?;
        let as_view = |field: &FieldRef| match field.data_type() {
            DataType::Utf8 => Arc::new(Field::clone(field).with_data_type(DataType::Utf8View)),
            _ => field.clone(),
        };
        let plain = ArrowReaderMetadata::try_new(file.clone(), ArrowReaderOptions::new()).map_err(unreadable)?;
        let schema = Arc::new(Schema::new(plain.schema().fields().iter().map(as_view).collect_vec()));
        let (leaves, batch_rows) = (first_leaves(plain.parquet_schema()).into(), batch_rows(&file));
        let metadata =
            ArrowReaderMetadata::try_new(file, ArrowReaderOptions::new().with_schema(schema)).map_err(unreadable)?;
        Ok(Footer { metadata, leaves, batch_rows })
    }

    pub async fn row_group(&mut self, footer: &Footer, index: usize, columns: &[usize]) -> Result<RowGroup> {
        let group = footer.metadata.metadata().row_group(index);
        let ranges = footer.leaves_of(columns).map(|leaf| group.column(leaf).byte_range());
        let ranges = ranges.sorted().map(|(start, length)| start..start + length).collect_vec();
        let chunks = ranges.iter().map(|range| range.start).zip(self.read(&ranges).await?).collect();
        Ok(RowGroup { footer: footer.clone(), index, chunks: Chunks(chunks) })
    }
}

impl Footer {
    fn leaves_of(&self, columns: &[usize]) -> impl Iterator<Item = usize> {
        columns.iter().flat_map(|column| self.leaves[*column]..self.leaves[column + 1])
    }

    pub fn group_rows(&self) -> impl Iterator<Item = u64> {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64)
    }

    /// How many rows a batch should have at most.
    pub fn batch_rows(&self) -> usize {
        self.batch_rows
    }

    /// The least and the greatest value of a column in a row group, in the units that it is stored in.
    pub fn range(&self, group: usize, column: usize) -> Option<(i64, i64)> {
        let is_flat = !self.metadata.schema().field(column).data_type().is_nested();
        statistics::range(&self.metadata.metadata().row_groups()[group..=group], self.leaves[column])
            .filter(|_| is_flat)
    }
}

impl RowGroup {
    pub fn rows(&self) -> usize {
        self.footer.metadata.metadata().row_group(self.index).num_rows() as usize
    }

    /// These columns in the file's order, of all rows or of `only` some.
    pub fn decode(
        &self,
        columns: &[usize],
        only: Option<&BooleanArray>,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let metadata = self.footer.metadata.clone();
        let projection = ProjectionMask::leaves(metadata.parquet_schema(), self.footer.leaves_of(columns));
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(self.chunks.clone(), metadata)
            .with_row_groups(vec![self.index])
            .with_projection(projection)
            .with_batch_size(batch_rows);
        if let Some(only) = only {
            reader = reader.with_row_selection(RowSelection::from_filters(std::slice::from_ref(only)));
        }
        Ok(reader.build().map_err(unreadable)?.map(|batch| batch.map_err(|error| unreadable(error.into()))))
    }
}

impl Chunks {
    fn from(&self, offset: u64) -> Result<Bytes, ParquetError> {
        let last = self.0[..self.0.partition_point(|(start, _)| *start <= offset)].last();
        let within = last.filter(|(start, bytes)| offset - start <= bytes.len() as u64);
        within
            .map(|(start, bytes)| bytes.slice((offset - start) as usize..))
            .ok_or_else(|| ParquetError::EOF(format!("at byte {offset}")))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.from(start)?.get_bytes(0, length)
    }
}
