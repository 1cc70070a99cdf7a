//! Removing materializations that are past retention, and the debris of dead attempts.

use std::collections::HashSet;

use chrono::Utc;
use puppi_catalog::Transaction;
use puppi_core::{AssetKey, MaterializationId, Result};
use puppi_table::Storage;
use serde::Serialize;

use crate::Project;
use crate::presence::Census;

#[derive(Debug, Default, Serialize)]
pub struct Collected {
    pub dry_run: bool,
    pub removed: Vec<Removed>,
    /// Data files, the debris included.
    pub files: usize,
    pub debris: usize,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub key: AssetKey,
    pub materialization: MaterializationId,
}

impl Project {
    /// The catalog lets go of a file before it is deleted, so a crash leaves only debris for the next time.
    pub async fn gc(&self, dry_run: bool) -> Result<Collected> {
        let mut collected = Collected { dry_run, ..Collected::default() };
        if !self.has_catalog() {
            return Ok(collected);
        }
        // The order matters. A listed file whose writer is found dead has been committed by then, or never will be.
        let (catalog, storage) = (self.catalog().await?, self.storage_to_change().await?);
        let listed = storage.list().await?;
        let mut census = Census::take(&self.state_folder()).await?;
        let mut catalog = catalog.write().await?;
        if self.is_shared() {
            (census.alive, census.pinned) = catalog.census().await?;
        }
        let named_before = named_files(&mut catalog).await?;
        collected.removed = expire(&mut catalog, &census.pinned).await?;
        let named = if collected.removed.is_empty() { named_before.clone() } else { named_files(&mut catalog).await? };
        if dry_run {
            drop(catalog)
        } else {
            catalog.commit("gc").await?
        }
        census.open_gate();

        for (path, bytes) in listed.into_iter().filter(|(path, _)| !named.contains(path)) {
            let is_debris = !named_before.contains(&path);
            if is_debris && Storage::writer_of(&path).is_none_or(|writer| census.alive.contains(writer)) {
                continue;
            }
            if !dry_run {
                storage.remove(&path).await?;
            }
            collected.files += 1;
            collected.debris += usize::from(is_debris);
            collected.bytes += bytes;
        }
        // Another gc may be removing the same folder.
        census.abandoned.iter().filter(|_| !dry_run).for_each(|folder| _ = std::fs::remove_dir_all(folder));
        Ok(collected)
    }
}

async fn named_files(catalog: &mut Transaction) -> Result<HashSet<String>> {
    let stored = catalog.all_contents().await?;
    Ok(stored.iter().flat_map(|(_, _, contents)| contents.all_files()).map(|file| file.path.clone()).collect())
}

async fn expire(catalog: &mut Transaction, pinned: &HashSet<MaterializationId>) -> Result<Vec<Removed>> {
    let mut removed = Vec::new();
    let Some(active) = catalog.active().await? else { return Ok(removed) };
    for asset in active.manifest.assets.iter() {
        let Some(retention) = asset.retention.or(active.manifest.config.retention) else { continue };
        let (state, mut history) = (catalog.state(&asset.key).await?, catalog.history(&asset.key).await?);
        let expired =
            retention.expired(&history, &state, asset, Utc::now()).into_iter().filter(|id| !pinned.contains(id));
        let change = state.remove(expired.filter_map(|id| history.remove(&id)));
        catalog.save(&asset.key, &state, &change).await?;
        removed.extend(change.updated.iter().map(|gone| Removed { key: asset.key.clone(), materialization: gone.id }));
    }
    Ok(removed)
}
