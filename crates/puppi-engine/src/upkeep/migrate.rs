//! Copying a local project's data and catalog to the shared ones that its config now names.
//!
//! Files go first, and the history last, in one transaction. Nothing local is removed, and what is
//! already there and whole is not copied again, so it can be run again after any interruption.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use puppi_catalog::{Catalog, StoredData, Transaction};
use puppi_core::state::materialization::DataFile;
use puppi_core::wording::count;
use puppi_core::{Error, Result};
use puppi_table::Storage;
use serde::Serialize;

use crate::store::locations::{elsewhere, storage_of};
use crate::{Project, Report};

/// The target's setting: the fingerprint of the history that was copied into it.
const COPIED: &str = "copied";
/// The target's setting from when a migration begins, which keeps a first deploy from filling it.
pub(crate) const AWAITED: &str = "awaited";
const FILES_AT_ONCE: usize = 4;

#[derive(Debug, Default, Serialize)]
pub struct Migration {
    /// Whether an earlier `migrate` had finished the work.
    pub already_done: bool,
    pub materializations: usize,
    pub files: usize,
    pub bytes: u64,
    /// Of the files, those that were not there yet.
    pub files_copied: usize,
    /// The bucket that the files are in now, if any.
    pub storage: Option<String>,
}

impl Project {
    pub async fn migrate(&self) -> Result<Migration> {
        if *self.locations() == Default::default() {
            return Err(Error::usage("the config names no shared catalog or storage to migrate to")
                .hint("set `catalog: env(\"...\")`, `storage: \"s3://bucket/prefix\"` or both"));
        }
        let shared = if self.is_shared() { Some(self.catalog().await?) } else { None };
        if let Some(shared) = shared.filter(|_| self.catalog_file().exists()) {
            let mut target = shared.write().await?;
            target.put_setting(AWAITED, "").await?;
            target.commit("settings").await?;
        }
        let storage = self.open_storage().await?;
        if let Some(shared) = shared.filter(|_| storage.url().is_some()) {
            let mut view = shared.read().await?;
            // The catalog moved earlier, and only the data is left to.
            if view.has_materializations().await? && storage_of(&mut view).await?.is_none() {
                drop(view);
                return self.migrate_from(shared, None, &storage).await;
            }
        }
        if !self.catalog_file().exists() {
            return Err(Error::failed("there is no local catalog to migrate"));
        }
        let local = self.open_local_catalog().await?;
        let outcome = self.migrate_from(&local, shared, &storage).await;
        local.close();
        outcome
    }

    /// With no `target`, the history stays where it is.
    async fn migrate_from(&self, source: &Catalog, target: Option<&Catalog>, storage: &Storage) -> Result<Migration> {
        crate::store::dead_runs::close_dead_runs(source, &self.state_folder()).await?;
        let mut view = source.read().await?;
        let (from, to) = (storage_of(&mut view).await?, storage.url());
        if from.is_some() && from != to {
            return Err(elsewhere(from, to));
        }
        let already_done = match target {
            Some(target) => has_copy(&mut target.read().await?, &view.copy(None).await?.to_string()).await?,
            None => from == to,
        };
        drop(view);
        let mut migration = Migration { already_done, storage: to.clone(), ..Migration::default() };
        // The bucket changes hands last, so that a migration that is refused leaves it to the project as it was.
        let (former, owner) = (self.owner_of(source).await?, self.owner_of(target.unwrap_or(source)).await?);
        if !already_done {
            storage.claim(&former, Some(&owner)).await?;
            self.copy_all(source, target, storage, from != to, &mut migration).await?;
        }
        storage.claim(&owner, Some(&former)).await.map(|()| migration)
    }

    async fn copy_all(
        &self,
        source: &Catalog,
        target: Option<&Catalog>,
        storage: &Storage,
        moves: bool,
        migration: &mut Migration,
    ) -> Result<()> {
        let stored = source.read().await?.stored_data().await?;
        let mut copier = Copier { project: self, storage, moves, done: HashSet::new() };
        copier.copy(&stored, migration).await?;
        // The write lock keeps the history still from here on, and what was stored meanwhile is copied under it.
        let mut source = source.write().await?;
        if let Some((run, _)) = source.unfinished_runs().await?.first() {
            return Err(Error::failed(format!("run {run} is still going")).hint("migrate again when it has ended"));
        }
        copier.copy(&source.stored_data().await?, migration).await?;
        let mut target = match target {
            Some(target) => copy_history(&mut source, target.write().await?).await?,
            None => source,
        };
        self.put_on_record(&mut target, storage).await?;
        target.commit("copy").await
    }
}

struct Copier<'a> {
    project: &'a Project,
    storage: &'a Storage,
    /// Otherwise the files stay where they are, and are only verified.
    moves: bool,
    done: HashSet<String>,
}

impl Copier<'_> {
    async fn copy(&mut self, stored: &StoredData, migration: &mut Migration) -> Result<()> {
        let all = stored.files.iter().map(|(_, _, file)| file);
        let files = all.filter(|file| self.done.insert(file.path.clone())).collect_vec();
        if !files.is_empty() {
            self.project.report(Report::Notice(&format!("copying and verifying {}", count(files.len(), "data file"))));
        }
        let copies = files.iter().map(|file| self.copy_file(file)).collect_vec();
        let copied: Vec<_> = futures::stream::iter(copies).buffer_unordered(FILES_AT_ONCE).try_collect().await?;
        migration.materializations = stored.writes.len();
        migration.files += files.len();
        migration.bytes += files.iter().map(|file| file.bytes).sum::<u64>();
        migration.files_copied += copied.into_iter().filter(|copied| *copied).count();
        Ok(())
    }

    /// Whether it had to be copied. Either way it has been read back against its checksums.
    async fn copy_file(&self, file: &DataFile) -> Result<bool> {
        match self.storage.verify(file).await {
            Err(_) if self.moves => {}
            found => return found.map(|()| false),
        }
        let folder = self.project.data_folder();
        Storage::open(&folder)?.verify(file).await?;
        self.storage.upload(&folder.join(&file.path), &file.path).await?;
        self.storage.verify(file).await.map(|()| true)
    }
}

/// Fails if the target has any other history.
async fn has_copy(target: &mut Transaction, history: &str) -> Result<bool> {
    match target.setting(COPIED).await? {
        Some(copied) if copied == history => Ok(true),
        None if target.deployments().await?.is_empty() => Ok(false),
        _ => {
            Err(Error::failed("the shared catalog already has a history that is not this one, and nothing was changed")
                .hint("migrate into an empty one: another database, or another `?schema=NAME` in its URL"))
        }
    }
}

async fn copy_history(source: &mut Transaction, mut target: Transaction) -> Result<Transaction> {
    has_copy(&mut target, "").await?;
    let history = source.copy(Some(&mut target)).await?;
    if target.copy(None).await? != history {
        return Err(Error::failed("the copy of the catalog differs from the original, and was undone"));
    }
    for token in source.tokens().await? {
        target.add_token(&token).await?;
    }
    target.put_setting(COPIED, &history.to_string()).await.map(|()| target)
}
