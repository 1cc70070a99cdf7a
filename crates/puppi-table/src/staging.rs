//! The files of a write, from their first byte until a catalog names them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use puppi_core::fail_point::step;
use puppi_core::state::materialization::DataFile;
use puppi_core::{AssetKey, Context, Result};
use serde::{Deserialize, Serialize};

use crate::Storage;
use crate::storage::{Place, StoredFile};
use crate::write::FileWriter;

/// The files of a write that no catalog names yet. Dropping it removes them, unless they were kept.
#[derive(Debug)]
pub struct Staging {
    storage: Storage,
    naming: Naming,
    files: Mutex<Vec<String>>,
    drafts: Arc<Drafts>,
}

/// What the paths of a write's files start with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Naming {
    folder: String,
    writer: String,
    /// Keeps apart the files of other processes that write for the same writer.
    mark: String,
}

/// The files that are not yet synced, or not yet in the bucket.
#[derive(Debug)]
pub(crate) struct Drafts {
    /// Where they are written: the storage's own folder, or one to upload them from.
    root: PathBuf,
    /// By path, with the bytes of those that are only in memory.
    files: Mutex<HashMap<String, Option<Bytes>>>,
    /// Whether the way to their folder is known to be durable.
    settled_folder: AtomicBool,
}

impl Drafts {
    fn new(root: PathBuf, settled_folder: bool) -> Arc<Self> {
        Arc::new(Self { root, files: Mutex::default(), settled_folder: settled_folder.into() })
    }

    pub fn keep_in_memory(&self, path: &str, bytes: Bytes) {
        self.files.lock().entry(path.to_owned()).and_modify(|own| *own = Some(bytes));
    }

    /// Starts a file on disk with these bytes.
    pub fn create(&self, path: &str, bytes: &[u8]) -> io::Result<File> {
        let full = self.root.join(path);
        let mut file = match File::create_new(&full) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.settled_folder.store(false, Ordering::Relaxed);
                fs::create_dir_all(full.parent().unwrap_or(&self.root)).and_then(|()| File::create_new(&full))
            }
            other => other,
        }?;
        file.write_all(bytes).map(|()| file)
    }
}

impl Storage {
    /// Room for one write's files. Their names start with `writer`, which tells `gc` whose they are.
    pub fn stage(&self, asset: &AssetKey, writer: &str, scratch: &Path) -> Arc<Staging> {
        self.staged(Naming { folder: asset.to_string(), writer: writer.to_owned(), mark: String::new() }, scratch)
    }

    /// Room for a part of another process's write. No other part, and no other try at this one, gets the same names.
    pub fn stage_part(&self, naming: Naming, scratch: &Path) -> Arc<Staging> {
        self.staged(Naming { mark: uuid::Uuid::new_v4().simple().to_string(), ..naming }, scratch)
    }

    fn staged(&self, naming: Naming, scratch: &Path) -> Arc<Staging> {
        let root = match &self.place {
            Place::Folder { root, .. } => root.to_path_buf(),
            Place::Bucket { .. } => scratch.join("upload"),
        };
        Arc::new(Staging { storage: self.clone(), naming, files: Mutex::default(), drafts: Drafts::new(root, false) })
    }
}

impl Staging {
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn naming(&self) -> &Naming {
        &self.naming
    }

    fn local(&self, path: &str) -> PathBuf {
        self.drafts.root.join(path)
    }

    /// A file with no name, on the disk that the drafts are on.
    pub(crate) fn temporary_file(&self) -> io::Result<File> {
        fs::create_dir_all(&self.drafts.root).and_then(|()| tempfile::tempfile_in(&self.drafts.root))
    }

    /// Where a draft is on this machine's disk. One that was in memory is put there.
    pub(crate) fn on_disk(&self, path: &str) -> Result<PathBuf> {
        let in_memory = self.drafts.files.lock().get_mut(path).and_then(Option::take);
        let created = in_memory.map(|bytes| self.drafts.create(path, &bytes)).transpose();
        created.map(|_| self.local(path)).with_context(|| format!("cannot write {}", self.local(path).display()))
    }

    /// Room for more files of the same asset, which stay or go apart from these.
    pub fn another(&self) -> Arc<Self> {
        Arc::new(Self {
            storage: self.storage.clone(),
            naming: self.naming.clone(),
            files: Mutex::default(),
            drafts: Drafts::new(self.drafts.root.clone(), self.drafts.settled_folder.load(Ordering::Relaxed)),
        })
    }

    /// Says that the asset has a committed file, whose writer synced the folders above it.
    pub fn follows_a_stored_file(&self) {
        self.drafts.settled_folder.store(true, Ordering::Relaxed);
    }

    pub fn keep(&self) {
        self.files.lock().clear();
    }

    /// Takes on a durable file that another process wrote for this write.
    pub fn adopt(self: &Arc<Self>, data: DataFile) -> StoredFile {
        self.files.lock().push(data.path.clone());
        self.holding(data)
    }

    pub(crate) fn create(&self) -> Result<FileWriter> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let Naming { folder, writer, mark } = &self.naming;
        let path = format!("{folder}/{writer}-{mark}{}.parquet", NEXT.fetch_add(1, Ordering::Relaxed));
        self.files.lock().push(path.clone());
        step("write.create").with_context(|| format!("cannot create {}", self.local(&path).display()))?;
        self.drafts.files.lock().insert(path.clone(), None);
        let will_be_synced = matches!(self.storage.place, Place::Folder { durable: true, .. });
        Ok(FileWriter::new(self.drafts.clone(), path, will_be_synced))
    }

    /// Ends a write with these files, and removes its others. They are read from where they were written until
    /// [`Staging::make_durable`], so rows that no catalog comes to name cost no sync and no upload.
    pub async fn close(self: Arc<Self>, files: Vec<DataFile>) -> Result<Vec<StoredFile>> {
        self.discard(|path| files.iter().all(|file| file.path != path));
        let mut closed = Vec::new();
        for data in files {
            let in_memory = self.drafts.files.lock().get(&data.path).cloned().flatten();
            let storage = match (in_memory, &self.storage.place) {
                (Some(bytes), _) => Storage::of_one_file(&self.drafts.root, &data.path, bytes).await?,
                (None, Place::Folder { .. }) => self.storage.clone(),
                (None, Place::Bucket { .. }) => Storage::scratch(&self.drafts.root)?,
            };
            closed.push(StoredFile { storage, ..self.holding(data) });
        }
        Ok(closed)
    }

    /// On return the files, and every folder entry that leads to them, survive a power cut.
    pub(crate) async fn make_durable(self: Arc<Self>, mut paths: Vec<String>) -> Result<()> {
        paths.retain(|path| self.drafts.files.lock().contains_key(path));
        for path in &paths {
            let local = self.on_disk(path)?;
            self.drafts.files.lock().remove(path);
            if let Place::Bucket { .. } = self.storage.place {
                self.storage.upload(&local, path).await?;
                let _ = fs::remove_file(local);
            }
        }
        if matches!(self.storage.place, Place::Folder { durable: true, .. }) && !paths.is_empty() {
            crate::threads::blocking(move || self.sync(&paths)).await?;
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
        let folders = if self.drafts.settled_folder.load(Ordering::Relaxed) {
            1
        } else {
            self.naming.folder.split('/').count() + 2
        };
        let folder = self.local(&self.naming.folder);
        folder.ancestors().take(folders).try_for_each(|folder| sync("sync.folder", folder))
    }

    pub fn discard(&self, unwanted: impl Fn(&str) -> bool) {
        for path in self.files.lock().extract_if(.., |path| unwanted(path)) {
            // What cannot be removed now is debris for `gc`.
            let _ = fs::remove_file(self.local(&path));
            if self.drafts.files.lock().remove(&path).is_none()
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
