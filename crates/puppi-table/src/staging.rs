//! The files of a write, from their first byte until a catalog names them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use puppi_core::fail_point::step;
use puppi_core::state::materialization::DataFile;
use puppi_core::{AssetKey, Context, Result};

use crate::Storage;
use crate::checksum::Summer;
use crate::storage::{Place, StoredFile};

/// The files of a write that no catalog names yet. Dropping it removes them, unless they were kept.
#[derive(Debug)]
pub struct Staging {
    storage: Storage,
    /// Where they are written: the storage's own folder, or one to upload them from.
    root: PathBuf,
    folder: String,
    writer: String,
    files: Mutex<Vec<String>>,
    /// Those that are not yet synced, or not yet in the bucket.
    drafts: Mutex<HashSet<String>>,
    /// Whether the way to its folder is known to be durable.
    settled_folder: AtomicBool,
}

impl Storage {
    /// Room for one write's files. Their names start with `writer`, which tells `gc` whose they are.
    pub fn stage(&self, asset: &AssetKey, writer: &str, scratch: &Path) -> Arc<Staging> {
        let root = match &self.place {
            Place::Folder { root, .. } => root.to_path_buf(),
            Place::Bucket { .. } => scratch.join("upload"),
        };
        let (storage, folder, writer) = (self.clone(), asset.to_string(), writer.to_owned());
        let (files, drafts) = Default::default();
        Arc::new(Staging { storage, root, folder, writer, files, drafts, settled_folder: false.into() })
    }
}

impl Staging {
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Where a file is while it is being written.
    pub fn local(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// Room for more files of the same asset, which stay or go apart from these.
    pub fn another(&self) -> Arc<Self> {
        Arc::new(Self {
            storage: self.storage.clone(),
            root: self.root.clone(),
            folder: self.folder.clone(),
            writer: self.writer.clone(),
            files: Mutex::default(),
            drafts: Mutex::default(),
            settled_folder: self.settled_folder.load(Ordering::Relaxed).into(),
        })
    }

    /// Says that the asset has a committed file, whose writer synced the folders above it.
    pub fn follows_a_stored_file(&self) {
        self.settled_folder.store(true, Ordering::Relaxed);
    }

    pub fn keep(&self) {
        self.files.lock().clear();
    }

    /// The path of a new file of this write.
    pub fn reserve(&self) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let path = format!("{}/{}-{}.parquet", self.folder, self.writer, NEXT.fetch_add(1, Ordering::Relaxed));
        self.files.lock().push(path.clone());
        path
    }

    pub fn create(&self) -> Result<FileWriter> {
        let path = self.reserve();
        let full = self.local(&path);
        self.drafts.lock().insert(path.clone());
        let create = || {
            step("write.create")?;
            match File::create_new(&full) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.settled_folder.store(false, Ordering::Relaxed);
                    fs::create_dir_all(self.local(&self.folder))?;
                    File::create_new(&full)
                }
                other => other,
            }
        };
        let file = create().with_context(|| format!("cannot create {}", full.display()))?;
        let syncs_at = matches!(self.storage.place, Place::Folder { durable: true, .. }).then_some(SYNC_BYTES);
        Ok(FileWriter { file, path, bytes: 0, summer: Summer::default(), syncs_at, syncing: None })
    }

    /// Ends a write with these files, and removes its others. They are read from where they were written until
    /// [`Staging::make_durable`], so rows that no catalog comes to name cost no sync and no upload.
    pub fn close(self: Arc<Self>, files: Vec<DataFile>) -> Result<Vec<StoredFile>> {
        self.discard(|path| files.iter().all(|file| file.path != path));
        let storage = match &self.storage.place {
            Place::Folder { .. } => self.storage.clone(),
            Place::Bucket { .. } => Storage::scratch(&self.root)?,
        };
        Ok(files.into_iter().map(|data| StoredFile { storage: storage.clone(), ..self.holding(data) }).collect())
    }

    /// On return the files, and every folder entry that leads to them, survive a power cut.
    pub(crate) async fn make_durable(self: Arc<Self>, mut paths: Vec<String>) -> Result<()> {
        paths.retain(|path| self.drafts.lock().remove(path));
        match &self.storage.place {
            Place::Folder { durable: true, .. } if !paths.is_empty() => {
                crate::threads::blocking(move || self.sync(&paths)).await?
            }
            Place::Folder { .. } => {}
            Place::Bucket { .. } => {
                for path in &paths {
                    self.storage.upload(&self.local(path), path).await?;
                    let _ = fs::remove_file(self.local(path));
                }
            }
        }
        Ok(())
    }

    pub fn holding(self: &Arc<Self>, data: DataFile) -> StoredFile {
        StoredFile { data, storage: self.storage.clone(), staging: Some(self.clone()) }
    }

    fn sync(&self, files: &[String]) -> Result<()> {
        let sync = |point, path: &Path| {
            step(point)
                .and_then(|()| File::open(path)?.sync_all())
                .with_context(|| format!("cannot sync {}", path.display()))
        };
        files.iter().try_for_each(|file| sync("sync.file", &self.local(file)))?;
        // Another process may have made a folder and died before it synced it, so none is taken on trust.
        let folders = if self.settled_folder.load(Ordering::Relaxed) { 1 } else { self.folder.split('/').count() + 2 };
        let folder = self.local(&self.folder);
        folder.ancestors().take(folders).try_for_each(|folder| sync("sync.folder", folder))
    }

    pub fn discard(&self, unwanted: impl Fn(&str) -> bool) {
        for path in self.files.lock().extract_if(.., |path| unwanted(path)) {
            // What cannot be removed now is debris for `gc`.
            let _ = fs::remove_file(self.local(&path));
            if !self.drafts.lock().remove(&path)
                && let (Place::Bucket { .. }, Ok(runtime)) =
                    (&self.storage.place, tokio::runtime::Handle::try_current())
            {
                let storage = self.storage.clone();
                runtime.spawn(async move { storage.delete(&path).await });
            }
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.discard(|_| true);
    }
}

/// A data file being written.
pub struct FileWriter {
    file: File,
    path: String,
    bytes: u64,
    summer: Summer,
    /// The size at which the next early sync starts.
    syncs_at: Option<u64>,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

/// A large file is synced as it grows, which leaves the last sync little to wait for.
const SYNC_BYTES: u64 = 32 << 20;

impl FileWriter {
    fn sync_early(&mut self) -> io::Result<()> {
        if self.syncs_at.is_some_and(|size| self.bytes >= size)
            && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.await_sync()?;
            let file = self.file.try_clone()?;
            self.syncing = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
            self.syncs_at = Some(self.bytes + SYNC_BYTES);
        }
        Ok(())
    }

    /// The system reports a failed write to one sync only, so every outcome is looked at.
    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing
            .take()
            .map_or(Ok(()), |sync| sync.join().unwrap_or_else(|_| Err(io::Error::other("a sync stopped"))))
    }

    pub fn finish(mut self, rows: u64) -> io::Result<DataFile> {
        self.await_sync()?;
        Ok(DataFile {
            path: self.path,
            rows,
            bytes: self.bytes,
            checksums: self.summer.finish(),
            etag: None,
            columns: None,
            statistics: Vec::new(),
        })
    }
}

impl Write for FileWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        step("write.bytes")?;
        let written = self.file.write(bytes)?;
        self.summer.update(&bytes[..written]);
        self.bytes += written as u64;
        self.sync_early().map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
