//! Where data files live, and how new ones become durable.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use puppi_core::fail_point::step;
use puppi_core::materialization::DataFile;
use puppi_core::{AssetKey, Context, Result};

use crate::checksum::Summer;

/// A root of data files. They are read through `object_store`, and written here, since that does not sync.
#[derive(Debug, Clone)]
pub struct Storage {
    root: Arc<Path>,
    store: Arc<dyn ObjectStore>,
    durable: bool,
}

impl Storage {
    pub fn open(root: &Path) -> Result<Self> {
        let failed = || format!("cannot open the data folder {}", root.display());
        fs::create_dir_all(root).with_context(failed)?;
        let store = LocalFileSystem::new_with_prefix(root).with_context(failed)?;
        Ok(Self { root: root.into(), store: Arc::new(store), durable: true })
    }

    /// Storage for files that no catalog will name, so that nothing is synced.
    pub fn scratch(root: &Path) -> Result<Self> {
        Ok(Self { durable: false, ..Self::open(root)? })
    }

    pub(crate) fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// Where a data file is, for people and other tools.
    pub fn locate(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// Room for one write's files. Their names start with `writer`, which tells `gc` whose they are.
    pub fn stage(&self, asset: &AssetKey, writer: &str) -> Arc<Staging> {
        Arc::new(Staging {
            storage: self.clone(),
            folder: asset.to_string(),
            writer: writer.to_owned(),
            files: Mutex::default(),
            settled_folder: false.into(),
        })
    }

    /// Every data file and its size. Only `gc` asks, to find debris: state is never found by listing.
    pub async fn list(&self) -> Result<Vec<(String, u64)>> {
        let all: Vec<_> = self.store.list(None).try_collect().await.context("cannot list the data files")?;
        let ours = all.into_iter().filter(|file| file.location.extension() == Some("parquet"));
        Ok(ours.map(|file| (file.location.to_string(), file.size)).collect())
    }

    /// The `writer` that [`Storage::stage`] was given for this file.
    pub fn writer_of(path: &str) -> Option<&str> {
        Some(path.rsplit('/').next()?.rsplit_once('-')?.0)
    }

    pub async fn remove(&self, path: &str) -> Result<()> {
        let failed = || format!("cannot remove {path}");
        step("gc.remove").with_context(failed)?;
        match self.store.delete(&object_store::path::Path::parse(path).with_context(failed)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.with_context(failed),
        }
    }
}

/// A data file, and where it is.
#[derive(Debug, Clone)]
pub(crate) struct StoredFile {
    pub data: DataFile,
    pub storage: Storage,
    /// Keeps a file that no catalog names yet from being removed.
    pub staging: Option<Arc<Staging>>,
}

/// The files of a write that no catalog names yet. Dropping it removes them, unless they were kept.
#[derive(Debug)]
pub struct Staging {
    storage: Storage,
    folder: String,
    writer: String,
    files: Mutex<Vec<String>>,
    /// Whether the way to its folder is known to be durable.
    settled_folder: AtomicBool,
}

impl Staging {
    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Room for more files of the same asset, which stay or go apart from these.
    pub fn another(&self) -> Arc<Self> {
        Arc::new(Self {
            storage: self.storage.clone(),
            folder: self.folder.clone(),
            writer: self.writer.clone(),
            files: Mutex::default(),
            settled_folder: self.settled_folder.load(Ordering::Relaxed).into(),
        })
    }

    /// Says that the asset has a committed file, whose writer synced the folders above it.
    pub fn follows_a_stored_file(&self) {
        self.settled_folder.store(true, Ordering::Relaxed);
    }

    pub(crate) fn keep(&self) {
        self.files.lock().clear();
    }

    pub(crate) fn create(&self) -> Result<Sink> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let path = format!("{}/{}-{}.parquet", self.folder, self.writer, NEXT.fetch_add(1, Ordering::Relaxed));
        let full = self.storage.locate(&path);
        let create = || {
            step("write.create")?;
            match File::create_new(&full) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.settled_folder.store(false, Ordering::Relaxed);
                    fs::create_dir_all(self.storage.locate(&self.folder))?;
                    File::create_new(&full)
                }
                other => other,
            }
        };
        let file = create().with_context(|| format!("cannot create {}", full.display()))?;
        self.files.lock().push(path.clone());
        Ok(Sink { file, path, bytes: 0, summer: Summer::default() })
    }

    /// On return the files, and every folder entry that leads to them, survive a power cut. All
    /// other files of this write are gone.
    pub(crate) async fn settle(self: Arc<Self>, files: Vec<DataFile>) -> Result<Vec<StoredFile>> {
        crate::blocking(move || {
            self.sync(&files)?;
            let stored = |data| StoredFile { data, storage: self.storage.clone(), staging: Some(self.clone()) };
            Ok(files.into_iter().map(stored).collect())
        })
        .await
    }

    fn sync(&self, files: &[DataFile]) -> Result<()> {
        self.discard(|path| files.iter().all(|file| file.path != path));
        if !self.storage.durable || files.is_empty() {
            return Ok(());
        }
        let sync = |point, path: &Path| {
            step(point)
                .and_then(|()| File::open(path)?.sync_all())
                .with_context(|| format!("cannot sync {}", path.display()))
        };
        files.iter().try_for_each(|file| sync("sync.file", &self.storage.locate(&file.path)))?;
        // Another process may have made a folder and died before it synced it, so none is taken on trust.
        let folders = if self.settled_folder.load(Ordering::Relaxed) { 1 } else { self.folder.split('/').count() + 2 };
        let folder = self.storage.locate(&self.folder);
        folder.ancestors().take(folders).try_for_each(|folder| sync("sync.folder", folder))
    }

    fn discard(&self, unwanted: impl Fn(&str) -> bool) {
        for path in self.files.lock().extract_if(.., |path| unwanted(path)) {
            // What cannot be removed now is debris for `gc`.
            let _ = fs::remove_file(self.storage.locate(&path));
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.discard(|_| true);
    }
}

/// A data file being written.
pub(crate) struct Sink {
    file: File,
    path: String,
    bytes: u64,
    summer: Summer,
}

impl Sink {
    pub fn finish(self, rows: u64) -> DataFile {
        DataFile { path: self.path, rows, bytes: self.bytes, checksums: self.summer.finish(), columns: None }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        step("write.bytes")?;
        let written = self.file.write(bytes)?;
        self.summer.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
