//! Rows that have been read.

use arrow::array::ArrayRef;
use puppi_core::columns::encoding::Encoding;

use super::{Chunk, Value, arrays};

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
