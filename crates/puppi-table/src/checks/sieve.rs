//! Writing a table again without some of its rows.

use arrow::array::{BooleanArray, BooleanBufferBuilder};
use arrow::compute::filter;
use futures::TryStreamExt;
use puppi_core::schema::Schema;
use puppi_core::{Context, Result};

use crate::values::{BatchColumn, Column, arrays};
use crate::{Chunk, Table, TableWriter, Written};

/// One bit for each row of a table.
pub struct Sieve(BooleanBufferBuilder);

impl Sieve {
    pub fn keeping_all(table: &Table) -> Self {
        let mut kept = BooleanBufferBuilder::new(table.rows() as usize);
        kept.append_n(table.rows() as usize, true);
        Self(kept)
    }

    pub(super) fn drop_row(&mut self, row: u64) {
        if (row as usize) < self.0.len() {
            self.0.set_bit(row as usize, false);
        }
    }

    pub fn dropped(&self) -> u64 {
        (self.0.len() - self.0.finish_cloned().count_set_bits()) as u64
    }

    /// The rows that are kept are observed afresh, so a column that held one bad value narrows again.
    pub async fn write(mut self, table: &Table, mut writer: TableWriter, declared: Option<&Schema>) -> Result<Written> {
        let (kept, mut first) = (self.0.finish(), 0);
        let mut batches = table.read_stored(0..table.rows());
        while let Some(batch) = batches.try_next().await? {
            let mask = BooleanArray::new(kept.slice(first, batch.rows), None);
            first += batch.rows;
            let column = |(BatchColumn { name, encoding, array }, observed): (
                &BatchColumn,
                &puppi_core::observed::ObservedColumn,
            )| {
                let array = filter(array, &mask).context("cannot leave out rows")?;
                Ok(match observed.types.len() == 1 && encoding.kind().is_some() {
                    true => Column::untyped_if_null(name, array, *encoding),
                    false => Column::from_values(name, &arrays::loose_values(&array, *encoding)),
                })
            };
            let columns = batch.columns.iter().zip(&table.observed().columns).map(column).collect::<Result<_>>()?;
            writer.write(Chunk { rows: mask.true_count(), columns }).await?;
        }
        writer.finish(declared).await
    }
}
