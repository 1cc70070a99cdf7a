//! An opened table as data, from which another process opens it in the same way.

use std::sync::Arc;

use puppi_core::columns::encoding::{ReadColumn, general};
use puppi_core::columns::observed::Observed;
use puppi_core::state::materialization::DataFile;
use puppi_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{CheckedFile, Renames, Stored, Table};
use crate::Storage;

#[derive(Serialize, Deserialize)]
pub struct Description {
    observed: Observed,
    sql_columns: Vec<ReadColumn>,
    files: Vec<DataFile>,
    /// Each layout, and how many neighbouring files have it.
    layouts: Vec<(Arc<[ReadColumn]>, usize)>,
    renames: Renames,
}

impl Table {
    pub fn description(&self) -> Description {
        Description {
            observed: self.observed().clone(),
            sql_columns: self.sql_columns().to_vec(),
            files: self.files().map(|file| DataFile { columns: None, ..file.data.clone() }).collect(),
            layouts: self.stretches().map(|(layout, files)| (layout.into(), files.len())).collect(),
            renames: self.0.renames.clone(),
        }
    }
}

impl Description {
    /// A table with no files needs no storage.
    pub fn open(self, storage: Option<&Storage>) -> Result<Table> {
        let Self { observed, sql_columns, files, layouts, renames } = self;
        let file = |data| storage.map(|own| CheckedFile::new(own.holding(data)));
        let files = files.into_iter().map(file).collect::<Option<_>>();
        Ok(Table(Arc::new(Stored {
            observed,
            columns: general(&sql_columns),
            sql_columns,
            files: files.ok_or_else(|| Error::failed("a table has files, and no storage"))?,
            layouts: layouts.into_iter().flat_map(|(layout, count)| std::iter::repeat_n(layout, count)).collect(),
            renames,
        })))
    }
}
