//! Where a materialization's data files are, for other tools to read in place.
//!
//! Such a tool joins the files by their columns' names, and may round a value where two files differ in type. So a file
//! that is not laid out as its table is gets a copy that is, in `.puppi/copies`.

use std::collections::HashSet;
use std::path::PathBuf;

use itertools::Itertools;
use puppi_core::declare::schema::Schema;
use puppi_core::{AssetKey, Digest, MaterializationId, Result};
use serde::Serialize;

use crate::Project;
use crate::store::reading::{Opened, find, never_built};

#[derive(Debug, Serialize)]
pub struct FileList {
    pub key: AssetKey,
    pub materialization: MaterializationId,
    pub quarantined: bool,
    pub rows: u64,
    /// Absolute paths or URLs, in row order.
    pub files: Vec<String>,
}

impl Project {
    /// Of the materialization named, or else latest.
    pub async fn files(&self, key: &str, id: Option<MaterializationId>) -> Result<FileList> {
        let (mut reading, deployment) = self.reading().await?;
        let asset = deployment.manifest.assets.find_table(key)?;
        let key = &asset.key;
        let found = match id {
            Some(id) => find(&mut reading.catalog, key, id).await?,
            None => reading.catalog.state(key).await?.latest.ok_or_else(|| never_built(key))?,
        };
        found.check_kept()?;
        let Opened { materialization: found, table, .. } = reading.open(found, asset.schema()).await?;
        reading.close().await?;
        self.warn_if_quarantined(key, &found);
        let (mut files, layout) =
            (Vec::new(), Digest::of_value(&(table.observed().layout(), asset.schema().map(names))));
        for ((file, rows), is_alike) in table.file_rows().zip(table.are_alike_to_others()).collect_vec() {
            let copy = self.copies_folder().join(format!("{}-{layout}.parquet", Digest::of(&file.data.path)));
            if !is_alike && !copy.exists() {
                puppi_connect::files::save_stored(&table, rows, &copy).await?;
            }
            files.push(if is_alike { file.storage.locate(&file.data.path) } else { copy.display().to_string() });
        }
        Ok(FileList {
            key: key.clone(),
            materialization: found.id,
            quarantined: found.quarantined(),
            rows: table.rows(),
            files,
        })
    }

    fn copies_folder(&self) -> PathBuf {
        self.state_folder().join("copies")
    }

    /// Removes the copies of all data files but these. What cannot be removed stays for the next time.
    pub(crate) fn remove_copies<'a>(&self, kept: impl Iterator<Item = &'a String>) {
        let kept: HashSet<_> = kept.map(|path| Digest::of(path).to_string()).collect();
        for copy in self.copies_folder().read_dir().into_iter().flatten().flatten() {
            let is_old = || {
                copy.metadata()
                    .and_then(|found| found.modified())
                    .is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > 86_400))
            };
            // A name with no dash is that of a draft.
            if copy.file_name().to_string_lossy().split_once('-').map_or_else(is_old, |(of, _)| !kept.contains(of)) {
                let _ = std::fs::remove_file(copy.path());
            }
        }
    }
}

fn names(schema: &Schema) -> Vec<Vec<&String>> {
    schema
        .columns
        .iter()
        .filter(|column| !column.renamed_from.is_empty())
        .map(|column| column.names().collect())
        .collect()
}
