//! The one way in which an asset's state, or the active deployment, changes.

use puppi_catalog::Transaction;
use puppi_core::declare::deployment::Deployment;
use puppi_core::state::asset_state::Change;
use puppi_core::state::materialization::Write;
use puppi_core::{AssetKey, CommitId, MaterializationId, Result};
use puppi_table::Written;

use crate::project::nothing_deployed;
use crate::{Project, alerts};

/// Any number of changes, which readers get all at once or not at all. It holds the write lock, so what it reads from
/// `catalog` stays true until it ends. Dropping it changes nothing.
pub(crate) struct Commit {
    pub catalog: Transaction,
    /// The files that it names for the first time.
    new_files: Vec<Written>,
}

impl Project {
    pub(crate) async fn begin_commit(&self) -> Result<Commit> {
        let mut catalog = self.catalog().await?.write().await?;
        if let Some(locks) = self.locks_if_taken() {
            locks.confirm(&mut catalog).await?;
        }
        Ok(Commit { catalog, new_files: Vec::new() })
    }

    /// With the active deployment, for changes that make no sense without one.
    pub(crate) async fn begin_commit_deployed(&self) -> Result<(Commit, Deployment)> {
        self.check_not_moved()?;
        self.look().await?.ok_or_else(nothing_deployed)?;
        let mut commit = self.begin_commit().await?;
        let deployment = commit.catalog.active().await?.ok_or_else(nothing_deployed)?;
        Ok((commit, deployment))
    }
}

impl Commit {
    /// Stores a write. A change that is then applied publishes or holds it. Files that were made durable beforehand
    /// do not keep other writers waiting.
    pub async fn add_write(&mut self, key: &AssetKey, write: &Write, mut files: Written) -> Result<MaterializationId> {
        files.make_durable().await?;
        let id = self.catalog.add_materialization(key, write, &files.contents(write.increment.is_some())).await?;
        self.new_files.push(files);
        Ok(id)
    }

    /// Records a change of an asset's state, with the events that explain it and the alerts that they call for.
    pub async fn apply(&mut self, key: &AssetKey, change: &Change) -> Result<()> {
        self.catalog.save(key, change).await?;
        alerts::add(&mut self.catalog, alerts::of_change(key, change)).await
    }

    /// Gives the commit's number, unless it changed nothing that history shows. `operation` names the fail points.
    pub async fn finish(self, operation: &str) -> Result<Option<CommitId>> {
        // If the outcome is unknown, the catalog may name the files, so they must stay.
        self.new_files.iter().for_each(Written::keep);
        let id = self.catalog.commit_id();
        self.catalog.commit(operation).await.map(|()| id)
    }
}
