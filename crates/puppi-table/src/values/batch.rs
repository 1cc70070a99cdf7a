//! Rows that have been read.

use arrow::array::{ArrayRef, new_null_array};
use puppi_core::Result;
use puppi_core::columns::encoding::{Encoding, ReadColumn};

use super::{Chunk, Value, arrays};

/// A table's or a query's rows, in order. Each column's encoding holds the values that every batch has for it.
pub struct Batches {
    pub columns: Vec<ReadColumn>,
    pub stream: futures::stream::BoxStream<'static, Result<Batch>>,
}

#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub rows: usize,
    pub columns: Vec<BatchColumn>,
}

#[derive(Debug, Clone)]
pub struct BatchColumn {
    pub name: String,
    pub encoding: Encoding,
    pub array: ArrayRef,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = Value<'_>> {
        self.columns.iter().map(move |column| arrays::value_at(&column.array, column.encoding, row))
    }

    /// Stored rows as these columns, which are the stored ones and then those that read as nulls.
    pub fn read_as(&self, columns: &[ReadColumn]) -> Result<Self> {
        let column = |(index, ReadColumn { name, encoding }): (usize, &ReadColumn)| {
            let array = match self.columns.get(index) {
                Some(column) => arrays::convert(&column.array, column.encoding, *encoding)?,
                None => new_null_array(&arrays::data_type(*encoding), self.rows),
            };
            Ok(BatchColumn { name: name.clone(), encoding: *encoding, array })
        };
        Ok(Self { rows: self.rows, columns: columns.iter().enumerate().map(column).collect::<Result<_>>()? })
    }

    /// Every row, as values that outlive the batch.
    pub fn to_rows(&self) -> impl Iterator<Item = Vec<Value<'static>>> {
        (0..self.rows).map(|row| self.row(row).map(Value::into_owned).collect())
    }
}

impl From<Chunk> for Batch {
    fn from(chunk: Chunk) -> Self {
        let columns = chunk.columns.into_iter().map(|column| BatchColumn {
            name: column.observed.name,
            encoding: column.observed.encoding,
            array: column.array,
        });
        Self { rows: chunk.rows, columns: columns.collect() }
    }
}
