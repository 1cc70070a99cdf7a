//! Where a materialization's data files are, for other tools to read in place.

use puppi_core::{AssetKey, MaterializationId, Result};
use serde::Serialize;

use crate::Project;
use crate::store::reading::{find, never_built};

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
        let (mut catalog, deployment) = self.look_deployed().await?;
        let key = &deployment.manifest.assets.find_table(key)?.key;
        let found = match id {
            Some(id) => find(&mut catalog, key, id).await?,
            None => catalog.state(key).await?.latest.ok_or_else(|| never_built(key))?,
        };
        found.check_kept()?;
        let contents = catalog.contents(found.id).await?;
        drop(catalog);
        self.warn_if_quarantined(key, &found);
        let storage = self.storage().await?;
        Ok(FileList {
            key: key.clone(),
            materialization: found.id,
            quarantined: found.quarantined(),
            rows: found.write.observed.rows,
            files: contents.files.iter().map(|file| storage.locate(&file.path)).collect(),
        })
    }
}
