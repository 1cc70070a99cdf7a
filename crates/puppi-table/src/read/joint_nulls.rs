//! Counting the nulls of a column that is stored under several names, where one row may have a value under two.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use puppi_core::Result;
use puppi_core::declare::schema::Schema;

use crate::{Table, Value, Written};

impl Written {
    /// Only the files that have several of a column's names are read.
    pub async fn count_joint_nulls(&mut self, schema: Option<&Schema>) -> Result<()> {
        let mut counts = BTreeMap::new();
        for declared in schema.into_iter().flat_map(|schema| &schema.columns) {
            let names = self.observed.spellings(declared);
            if names.len() < 2 {
                continue;
            }
            let (table, mut nulls) = (self.table(schema).select(&[&declared.name]), 0);
            for (file, rows) in table.file_rows() {
                let own = file.data.columns.as_ref().map(|columns| {
                    columns.iter().map(|(column, _)| column).filter(|own| names.contains(&own.name)).collect::<Vec<_>>()
                });
                nulls += match own.as_deref() {
                    Some([]) => file.data.rows,
                    Some([only]) => only.nulls.rows,
                    _ => count_nulls(&table, rows).await?,
                };
            }
            counts.insert(names, nulls);
        }
        self.observed.joint_nulls = counts;
        Ok(())
    }
}

async fn count_nulls(table: &Table, rows: std::ops::Range<u64>) -> Result<u64> {
    let (mut batches, mut nulls) = (table.read_stored(rows), 0);
    while let Some(batch) = batches.try_next().await? {
        nulls += (0..batch.rows()).flat_map(|row| batch.row(row)).filter(|value| *value == Value::Null).count() as u64;
    }
    Ok(nulls)
}
