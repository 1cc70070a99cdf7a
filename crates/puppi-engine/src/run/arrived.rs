//! The files of a batch, before they are merged into the table.

use puppi_core::columns::observed::Observed;
use puppi_core::declare::schema::Schema;
use puppi_table::{Table, Written};

/// A batch as its files gave it, before a key left rows out.
#[derive(Clone)]
pub(super) struct Arrived {
    pub table: Table,
    /// Each file's name, how many of the rows it gave, and what was observed in it.
    pub files: Vec<(String, u64, Observed)>,
    pub added_column: Option<String>,
    /// Rows have since been mended or set aside, so the files' faults of the contract may be gone.
    pub is_changed: bool,
}

impl Arrived {
    /// With `rows` in the place of its own.
    pub fn reduced_to(&self, rows: &Written, schema: Option<&Schema>) -> Self {
        let files = self.files.iter().zip(&rows.origins);
        Self {
            table: rows.table(schema),
            files: files.map(|((name, _, own), origin)| (name.clone(), origin.lines.rows(), own.clone())).collect(),
            added_column: self.added_column.clone(),
            is_changed: self.is_changed || rows.observed != *self.table.observed(),
        }
    }
}
