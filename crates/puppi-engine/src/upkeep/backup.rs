//! One file that holds a project's whole store, and bringing it back.
//!
//! A backup is a zip archive: the history as `catalog.db`, in SQLite whichever catalog it came from, and each data file
//! under `data/`. An older one is migrated as any catalog is.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use chrono::Utc;
use puppi_catalog::{Catalog, StoredData, Transaction};
use puppi_core::fail_point::step;
use puppi_core::state::debris::FileUse;
use puppi_core::{Context, Error, ErrorKind, Result};
use puppi_table::Storage;
use serde::Serialize;
use tokio::task::block_in_place;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::inventory::Inventory;
use crate::Project;
use crate::store::locations::ID;

const CATALOG: &str = "catalog.db";

#[derive(Debug, Serialize)]
pub struct Backup {
    pub file: PathBuf,
    pub materializations: usize,
    pub files: usize,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Restored {
    #[serde(flatten)]
    pub backup: Backup,
    /// Where the catalog that it replaced is kept.
    pub replaced: Option<PathBuf>,
}

impl Backup {
    fn of(file: &Path, stored: &StoredData) -> Self {
        let bytes = stored.files.iter().map(|(_, _, file)| file.bytes).sum();
        Self { file: file.to_owned(), materializations: stored.writes.len(), files: stored.files.len(), bytes }
    }
}

impl Project {
    /// Saves one moment of the catalog, and every data file that it needs. Runs go on meanwhile.
    pub async fn backup(&self, file: &Path) -> Result<Backup> {
        if file.exists() {
            return Err(
                Error::failed(format!("{} already exists", file.display())).hint("give each backup a name of its own")
            );
        }
        let (mut reading, _) = self.reading().await?;
        // This view is begun while `gc` is held off, and unlike the reading's own it holds up no writer.
        let mut view = self.catalog().await?.read().await?;
        let stored = view.stored_data().await?;
        reading.pin(&stored.writes).await?;
        reading.close().await?;
        let mut archive = self.archive_history(&mut view, file).await?;
        drop(view);

        let (storage, copy) = (self.storage().await?, self.locks().await?.scratch().join("backup.parquet"));
        for (_, _, data) in &stored.files {
            storage.verify(data).await?;
            storage.download(&data.path, &copy).await?;
            archive.add(&format!("data/{}", data.path), &copy)?;
        }
        archive.finish().map(|()| Backup::of(file, &stored))
    }

    async fn archive_history(&self, view: &mut Transaction, file: &Path) -> Result<Archive> {
        let scratch = tempfile::tempdir_in(self.locks().await?.scratch()).context("cannot make a scratch folder")?;
        let copy = Catalog::open(&scratch.path().join(CATALOG), self.actor()).await?;
        let mut target = copy.write().await?;
        view.copy(Some(&mut target)).await?;
        if let Some(id) = view.setting(ID).await? {
            target.put_setting(ID, &id).await?;
        }
        target.finish().await?;
        copy.close_whole().await?;
        let mut archive = Archive::create(file)?;
        archive.add(CATALOG, &scratch.path().join(CATALOG)).map(|()| archive)
    }

    /// Makes the project what it was at the backup. No data file is removed, and the history that it replaces is kept.
    pub async fn restore(&self, file: &Path) -> Result<Restored> {
        let unreadable = || format!("{} is not a whole backup", file.display());
        let opened = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        let mut archive = ZipArchive::new(opened).with_context(unreadable)?;
        archive.index_for_name(CATALOG).ok_or("it has no catalog").with_context(unreadable)?;
        let unusable = self.set_aside_unusable_catalog().await?;
        let scratch = self.locks().await?.scratch();
        extract(&mut archive, CATALOG, &scratch.join(CATALOG)).with_context(unreadable)?;
        let saved = Catalog::open(&scratch.join(CATALOG), self.actor()).await?;
        let mut source = saved.read().await?;
        let (stored, id) = (source.stored_data().await?, source.setting(ID).await?);

        // The bucket may be taken from the catalog that the backup was made of, and from no other.
        let (catalog, storage) = (self.catalog().await?, self.open_storage().await?);
        let own = self.owner_of(catalog).await?;
        let original = storage.owner().await?.filter(|mark| mark.split(' ').next() == id.as_deref());
        storage.is_claimed(Some(&own), original.as_deref()).await?;
        let mut mender = Mender { archive, storage: &storage, copy: scratch.join("restore.parquet") };
        mender.mend(&stored).await.map_err(|error| error.within(format!("cannot restore {}", file.display())))?;

        let mut inventory = Inventory::list(&storage).await?;
        let mut target = self.begin_commit().await?.catalog;
        if let Some((run, _)) = target.unfinished_runs().await?.first() {
            return Err(Error::failed(format!("run {run} is still going")).hint("restore again when it has ended"));
        }
        let mut replaced = unusable;
        if !target.deployments().await?.is_empty() {
            let aside = replaced.insert(self.name_for_replaced("backup"));
            self.archive_history(&mut target, aside).await?.finish()?;
        }
        let places = target.all_places().await?;
        target.clear().await?;
        source.copy(Some(&mut target)).await?;
        // Destinations still hold what they were last given. The ids of newer writes will be given out again.
        let newest = stored.writes.last().copied();
        for (place, mut record) in places {
            for left in [&mut record.before, &mut record.after] {
                left.sent.retain(|(_, id)| Some(*id) <= newest);
            }
            target.put_place(&place, &record).await?;
        }
        if let Some(id) = &id {
            target.put_setting(ID, id).await?;
        }
        self.put_on_record(&mut target, &storage).await?;
        inventory.ask(&mut target).await?;
        inventory.keep(&mut target, &[FileUse::Unknown, FileUse::Unstored, FileUse::Kept]).await?;
        target.mark_original().await?;
        target.commit("restore").await?;
        storage.take_over(&self.owner_of(catalog).await?).await?;
        // A `gc` that began under the old history may have removed a file meanwhile.
        mender.mend(&stored).await?;
        Ok(Restored { backup: Backup::of(file, &stored), replaced })
    }

    /// Moves a local catalog that is damaged out of the way, and gives its new name.
    async fn set_aside_unusable_catalog(&self) -> Result<Option<PathBuf>> {
        if self.is_shared() || !self.catalog_file().exists() {
            return Ok(None);
        }
        let is_whole = match self.open_local_catalog().await {
            Ok(catalog) => (catalog.damage().await.is_ok_and(|damage| damage.is_empty()), catalog.close()).0,
            Err(error) if error.kind == ErrorKind::Unavailable => false,
            Err(error) => return Err(error),
        };
        if is_whole {
            return Ok(None);
        }
        let aside = self.name_for_replaced("db");
        for ending in ["db-wal", "db-shm", "db"] {
            match fs::rename(self.catalog_file().with_extension(ending), aside.with_extension(ending)) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                moved => moved.context("cannot move the damaged catalog away")?,
            }
        }
        Ok(Some(aside))
    }

    fn name_for_replaced(&self, extension: &str) -> PathBuf {
        self.state_folder().join(format!("replaced-{}.{extension}", Utc::now().format("%Y%m%dT%H%M%S%3f")))
    }
}

/// A backup being written. Only its owner can read it, and it appears whole or not at all.
struct Archive {
    zip: ZipWriter<tempfile::NamedTempFile>,
    path: PathBuf,
}

impl Archive {
    fn create(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).context("cannot find the current folder")?;
        let folder = path.parent().unwrap_or(&path);
        let draft = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
        Ok(Self { zip: ZipWriter::new(draft.with_context(|| format!("cannot write {}", path.display()))?), path })
    }

    fn add(&mut self, name: &str, file: &Path) -> Result<()> {
        // Parquet is compressed already.
        let method = if name == CATALOG { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        let add = || {
            self.zip.start_file(name, options)?;
            io::copy(&mut File::open(file)?, &mut self.zip).map(drop)
        };
        block_in_place(add).with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn finish(self) -> Result<()> {
        let Self { zip, path } = self;
        let finish = || {
            let draft = zip.finish()?;
            draft.as_file().sync_all().and_then(|()| step("backup.finish"))?;
            draft.persist_noclobber(&path)?;
            File::open(path.parent().unwrap_or(&path))?.sync_all()
        };
        block_in_place(finish).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn extract(archive: &mut ZipArchive<File>, name: &str, to: &Path) -> io::Result<()> {
    block_in_place(|| io::copy(&mut archive.by_name(name)?, &mut File::create(to)?).map(drop))
}

/// Puts back the data files that storage lacks, or has damaged.
struct Mender<'a> {
    archive: ZipArchive<File>,
    storage: &'a Storage,
    /// Each passes through this scratch file.
    copy: PathBuf,
}

impl Mender<'_> {
    async fn mend(&mut self, stored: &StoredData) -> Result<()> {
        for (_, _, data) in &stored.files {
            if self.storage.verify(data).await.is_err() {
                extract(&mut self.archive, &format!("data/{}", data.path), &self.copy).context(&data.path)?;
                self.storage.upload(&self.copy, &data.path).await?;
                self.storage.verify(data).await?;
            }
        }
        Ok(())
    }
}
