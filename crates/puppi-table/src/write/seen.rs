//! Adding up what was observed in each stretch of a table.

use indexmap::IndexMap;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::columns::observed::{Observed, ObservedColumn, Tally};
use puppi_core::{Result, limits};

use crate::values::Extent;

/// The observation of every row so far. Columns are in the order in which they appeared.
#[derive(Default)]
pub struct Seen {
    pub rows: u64,
    pub columns: IndexMap<String, (ObservedColumn, Extent)>,
}

impl Seen {
    pub fn add<'a>(&mut self, rows: u64, columns: impl Iterator<Item = (&'a ObservedColumn, Extent)>) -> Result<()> {
        let mut absent = vec![true; self.columns.len()];
        for (added, extent) in columns {
            let entry = self.columns.entry(added.name.clone());
            absent.get_mut(entry.index()).map(std::mem::take);
            let (column, total) = entry.or_insert_with(|| {
                let nulls = Tally::new(self.rows, 0);
                (ObservedColumn { name: added.name.clone(), encoding: Encoding::Null, types: [].into(), nulls }, extent)
            });
            total.merge(extent);
            column.encoding = total.encoding();
            column.nulls.append(&added.nulls, self.rows);
            for (kind, tally) in &added.types {
                column.types.entry(*kind).or_default().append(tally, self.rows);
            }
        }
        for ((column, _), _) in self.columns.values_mut().zip(absent).filter(|(_, absent)| *absent) {
            column.nulls.append(&Tally::new(rows, 0), self.rows);
        }
        self.rows += rows;
        limits::check_columns(self.columns.len())
    }

    pub fn layout(&self) -> Vec<ReadColumn> {
        self.columns.values().map(|(column, _)| column.stored_as()).collect()
    }

    /// The columns of a file that has these rows in the layout of the `whole` table.
    pub(super) fn as_part_of(&self, whole: &Self) -> Result<Vec<(ObservedColumn, Extent)>> {
        let blank = |own: &ObservedColumn| ObservedColumn { types: [].into(), nulls: Tally::default(), ..own.clone() };
        let columns = whole.columns.iter().map(|(name, (own, extent))| (name.clone(), (blank(own), *extent)));
        let mut part = Self { rows: 0, columns: columns.collect() };
        part.add(self.rows, self.columns.values().map(|(own, extent)| (own, *extent)))?;
        Ok(part.into_observed().columns.into_iter().zip(whole.columns.values().map(|(_, extent)| *extent)).collect())
    }

    pub fn into_observed(self) -> Observed {
        let mut columns: Vec<_> = self.columns.into_values().map(|(column, _)| column).collect();
        // A stretch with no values gives a column its type only if no other stretch has any.
        for column in columns.iter_mut().filter(|column| column.nulls.rows < self.rows) {
            column.types.retain(|_, tally| tally.rows > 0);
        }
        Observed::new(self.rows, columns)
    }
}
