//! Where data files live: a folder, or a prefix in a bucket.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use puppi_core::declare::setting;
use puppi_core::fail_point::step;
use puppi_core::state::materialization::DataFile;
use puppi_core::{Action, Context, Error, Result};

use crate::bucket::{self, Bucket};
use crate::{S3Access, Staging};

/// Beside the data in a bucket, this names the catalog whose data it is.
const OWNER_FILE: &str = "puppi-catalog-id";

/// A root of data files. They are read through `object_store`, and written by [`Staging`], since that does not sync.
#[derive(Debug, Clone)]
pub struct Storage {
    pub place: Place,
    store: Arc<dyn ObjectStore>,
}

#[derive(Debug, Clone)]
pub enum Place {
    Folder {
        root: Arc<Path>,
        durable: bool,
    },
    /// The prefix is empty or ends in a slash. The files are below `data/` in it.
    Bucket {
        bucket: Arc<Bucket>,
        prefix: Arc<str>,
    },
}

/// A data file, and where it is.
#[derive(Debug, Clone)]
pub struct StoredFile {
    pub data: DataFile,
    pub storage: Storage,
    /// Keeps a file that no catalog names yet from being removed.
    pub staging: Option<Arc<Staging>>,
}

impl Storage {
    pub fn open(root: &Path) -> Result<Self> {
        Self::folder(root, true)
    }

    /// Storage for files that no catalog will name, so that nothing is synced.
    pub fn scratch(root: &Path) -> Result<Self> {
        Self::folder(root, false)
    }

    /// A file that is in memory, and has yet to be written below `root`.
    pub(crate) async fn of_one_file(root: &Path, path: &str, bytes: Bytes) -> Result<Self> {
        let store = InMemory::new();
        store.put(&bucket::key(path)?, bytes.into()).await.context("cannot keep a data file in memory")?;
        Ok(Self { place: Place::Folder { root: root.into(), durable: false }, store: Arc::new(store) })
    }

    fn folder(root: &Path, durable: bool) -> Result<Self> {
        let failed = || format!("cannot open the data folder {}", root.display());
        fs::create_dir_all(root).with_context(failed)?;
        let store = LocalFileSystem::new_with_prefix(root).with_context(failed)?;
        Ok(Self { place: Place::Folder { root: root.into(), durable }, store: Arc::new(store) })
    }

    pub async fn connect(url: &str, access: &S3Access) -> Result<Self> {
        let (name, prefix) = setting::parse_storage_url(url).map_err(|error| error.within("storage"))?;
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        let bucket = Bucket::open(name, &format!("{prefix}{OWNER_FILE}"), access).await?;
        let store = PrefixStore::new(bucket.store.clone(), bucket::key(&format!("{prefix}data"))?);
        Ok(Self { place: Place::Bucket { bucket: Arc::new(bucket), prefix: prefix.into() }, store: Arc::new(store) })
    }

    /// The bucket's URL and prefix; `None` for a folder.
    pub fn url(&self) -> Option<String> {
        let Place::Bucket { bucket, prefix } = &self.place else { return None };
        Some(bucket.url(prefix).trim_end_matches('/').to_owned())
    }

    /// Whose a bucket's prefix is marked as.
    pub async fn owner(&self) -> Result<Option<String>> {
        let Place::Bucket { bucket, prefix } = &self.place else { return Ok(None) };
        let key = bucket::key(&format!("{prefix}{OWNER_FILE}"))?;
        match async { bucket.store.get(&key).await?.bytes().await }.await {
            Ok(mark) => Ok(Some(String::from_utf8_lossy(&mark).into_owned())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(bucket.failed("read", &key, &error)),
        }
    }

    /// Whether a bucket's prefix is marked as `owner`'s. Fails if it is marked as neither that one's nor `former`'s:
    /// each of two catalogs on one prefix could remove files that the other needs.
    pub async fn is_claimed(&self, owner: Option<&str>, former: Option<&str>) -> Result<bool> {
        match self.owner().await?.as_deref() {
            None => Ok(false),
            mark if mark == owner => Ok(true),
            mark if mark == former => Ok(false),
            Some(_) => {
                let taken = format!("{} holds the data of another catalog", self.url().unwrap_or_default());
                Err(Error::failed(taken)
                    .hint("give this project a prefix of its own, or the same `catalog` as the other")
                    .action(
                        Action::AdoptStorage,
                        "takes the prefix over, if this catalog is a copy that replaces the other",
                    ))
            }
        }
    }

    /// Marks a bucket's prefix as `owner`'s, if it is nobody's or `former`'s.
    pub async fn claim(&self, owner: &str, former: Option<&str>) -> Result<()> {
        if self.is_claimed(Some(owner), former).await? { Ok(()) } else { self.take_over(owner).await }
    }

    /// Marks a bucket's prefix as `owner`'s, whoever's it is.
    pub async fn take_over(&self, owner: &str) -> Result<()> {
        let Place::Bucket { bucket, prefix } = &self.place else { return Ok(()) };
        let key = bucket::key(&format!("{prefix}{OWNER_FILE}"))?;
        let put = bucket.store.put(&key, owner.to_owned().into()).await;
        put.map(drop).map_err(|error| bucket.failed("write", &key, &error))
    }

    /// A local file is read on the caller's thread, since handing the work to another costs more than most reads do.
    pub(crate) async fn read(
        &self,
        path: &object_store::path::Path,
        ranges: &[Range<u64>],
    ) -> object_store::Result<Vec<Bytes>> {
        let on_disk = |root: &Path| -> std::io::Result<Vec<Bytes>> {
            let mut file = fs::File::open(root.join(path.as_ref()))?;
            let each = |range: &Range<u64>| {
                let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
                file.seek(SeekFrom::Start(range.start))?;
                (&file).take(range.end - range.start).read_to_end(&mut bytes).map(|_| bytes.into())
            };
            ranges.iter().map(each).collect()
        };
        // The store has a file that is still in memory, and says what is wrong with one that cannot be read.
        match &self.place {
            Place::Folder { root, .. } if let Ok(read) = on_disk(root) => Ok(read),
            _ => self.store.get_ranges(path, ranges).await,
        }
    }

    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// Where a data file is, for people and other tools: its path or its URL.
    pub fn locate(&self, path: &str) -> String {
        match &self.place {
            Place::Folder { root, .. } => root.join(path).display().to_string(),
            Place::Bucket { bucket, prefix } => bucket.url(format!("{prefix}data/{path}")),
        }
    }

    pub fn failed(&self, doing: &str, path: &str, error: &object_store::Error) -> Error {
        match &self.place {
            Place::Folder { .. } => Error::failed(format!("cannot {doing} {}: {error}", self.locate(path))),
            Place::Bucket { bucket, prefix } => bucket.failed(doing, &format!("{prefix}data/{path}").into(), error),
        }
    }

    /// Copies a local file in, as the data file `path`. It appears whole or not at all, and on return is durable.
    pub async fn upload(&self, file: &Path, path: &str) -> Result<()> {
        let key = bucket::key(path)?;
        let root = match &self.place {
            Place::Folder { root, .. } => root.clone(),
            Place::Bucket { bucket, prefix } => {
                return bucket.upload(file, &bucket::key(&format!("{prefix}data/{key}"))?).await;
            }
        };
        let (from, to) = (file.to_owned(), root.join(key.as_ref()));
        crate::threads::blocking(move || {
            let (folder, draft) = (to.parent().unwrap_or(&root), to.with_extension("draft"));
            let copy = || {
                fs::create_dir_all(folder)?;
                fs::copy(&from, &draft).and_then(|_| fs::File::open(&draft)?.sync_all())?;
                fs::rename(&draft, &to)?;
                let mut above = folder.ancestors().take(key.parts().count() + 1);
                above.try_for_each(|folder| fs::File::open(folder)?.sync_all())
            };
            copy().with_context(|| format!("cannot write {}", to.display()))
        })
        .await
    }

    /// Copies the data file `path` out to a local file.
    pub async fn download(&self, path: &str, file: &Path) -> Result<()> {
        match &self.place {
            Place::Folder { root, .. } => {
                let copied = tokio::fs::copy(root.join(path), file).await;
                copied.map(drop).with_context(|| format!("cannot copy {}", self.locate(path)))
            }
            Place::Bucket { bucket, prefix } => {
                bucket.download(&bucket::key(&format!("{prefix}data/{path}"))?, None, file).await
            }
        }
    }

    /// Every data file and its size. Only upkeep asks: state is never found by listing.
    pub async fn list(&self) -> Result<Vec<(String, u64)>> {
        let all: Vec<_> = self.store.list(None).try_collect().await.map_err(|error| self.failed("list", "", &error))?;
        // Another project's prefix may lie inside this one's.
        let marked = all.iter().filter(|file| file.location.filename() == Some(OWNER_FILE));
        let foreign: Vec<_> = marked.map(|mark| mark.location.as_ref().replace(OWNER_FILE, "data/")).collect();
        let files = all.iter().map(|file| (file.location.to_string(), file.size));
        Ok(files.filter(|(path, _)| !foreign.iter().any(|prefix| path.starts_with(prefix))).collect())
    }

    pub async fn remove(&self, path: &str) -> Result<()> {
        step("gc.remove").with_context(|| format!("cannot remove {path}"))?;
        self.delete(path).await
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        match self.store.delete(&bucket::key(path)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.map_err(|error| self.failed("remove", path, &error)),
        }
    }
}
