//! Where a write's rows came from, kept in a data file when that would be too much for the catalog. A file whose cells
//! hold line breaks has an origin for every few rows.

use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;
use puppi_core::columns::origin::{Lines, Origin};
use puppi_core::state::materialization::{Contents, DataFile};
use puppi_core::{Error, Result};

use crate::storage::StoredFile;
use crate::values::Column;
use crate::{Chunk, Progress, Staging, Storage, Table, TableWriter, Value};

/// The catalog lists up to this many runs of lines.
const MOST_LISTED: usize = 32;
const CHUNK_ROWS: usize = 8192;
/// The file has a row for each run of lines. `file` is null in a row that goes on with the file before.
const COLUMNS: [&str; 5] = ["file", "has_lines", "line", "rows", "step"];

/// A stored write's origins, which are read only if they are asked for.
pub enum Origins {
    Listed(Vec<Origin>),
    InFile(Storage, Box<DataFile>),
}

impl Origins {
    pub fn of(storage: &Storage, contents: &Contents) -> Self {
        match &contents.origins_file {
            Some(file) => Self::InFile(storage.clone(), Box::new(file.clone())),
            None => Self::Listed(contents.origins.clone()),
        }
    }

    pub async fn read(&self) -> Result<Vec<Origin>> {
        let table = match self {
            Self::Listed(origins) => return Ok(origins.clone()),
            Self::InFile(storage, file) => Table::described(storage, vec![(**file).clone()], None)?,
        };
        let (mut files, mut batches) = (Vec::<(_, _, Vec<_>)>::new(), table.read(0..table.rows()));
        while let Some(batch) = batches.try_next().await? {
            for row in batch.to_rows() {
                let [file, Value::Boolean(has_lines), Value::Integer(line), Value::Integer(rows), Value::Integer(step)] =
                    &row[..]
                else {
                    return Err(Error::failed("the file of a write's origins has other columns than it should"));
                };
                files.extend((*file != Value::Null).then(|| (file.to_string(), *has_lines, Vec::new())));
                if let Some((_, _, runs)) = files.last_mut().filter(|_| *rows > 0) {
                    runs.push([line, rows, step].map(|number| *number as u64));
                }
            }
        }
        Ok(files
            .into_iter()
            .map(|(file, has_lines, runs)| Origin { file, has_lines, lines: Lines::from_runs(runs) })
            .collect())
    }
}

/// Writes the origins to a file, if they are too many to list.
pub async fn write_if_many(origins: &[Origin], staging: Arc<Staging>) -> Result<Option<StoredFile>> {
    let runs = origins.iter().flat_map(|origin| {
        let own = origin.lines.runs().pad_using(1, |_| [0; 3]);
        own.enumerate().map(move |(place, run)| (origin, place == 0, run))
    });
    let runs = runs.collect_vec();
    if runs.len() <= MOST_LISTED {
        return Ok(None);
    }
    let mut writer = TableWriter::new(staging, Progress::default());
    for runs in runs.chunks(CHUNK_ROWS) {
        let column = |(index, name)| {
            let values = runs.iter().map(|(origin, is_first, run)| match index {
                0 if *is_first => Value::Text(origin.file.as_str().into()),
                0 => Value::Null,
                1 => Value::Boolean(origin.has_lines),
                number => Value::Integer(run[number - 2] as i64),
            });
            Column::from_values(name, &values.collect_vec())
        };
        writer
            .write(Chunk { rows: runs.len(), columns: COLUMNS.into_iter().enumerate().map(column).collect() })
            .await?;
    }
    Ok(writer.finish(None).await?.files.pop())
}
