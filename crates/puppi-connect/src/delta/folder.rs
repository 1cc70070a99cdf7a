//! Where a table is: a folder, or a prefix in a bucket.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use puppi_core::declare::setting::split_s3;
use puppi_core::fail_point::step;
use puppi_core::{Context, Error, Result};
use puppi_table::bucket::{self, Bucket};
use puppi_table::threads::blocking;
use tempfile::NamedTempFile;

use crate::Access;
use crate::files::sync_folders;

pub struct Folder {
    /// The table's own, or for a bucket the one that has its drafts.
    local: PathBuf,
    bucket: Option<(Bucket, String)>,
}

impl Folder {
    pub async fn open(path: &str, access: &Access) -> Result<Self> {
        let Some((name, prefix)) = split_s3(path) else {
            return Ok(Self { local: access.root.join(path), bucket: None });
        };
        let bucket = Bucket::open(name, prefix, &access.variables.s3_access()?).await?;
        Ok(Self { local: access.scratch.clone(), bucket: Some((bucket, prefix.to_owned())) })
    }

    fn failed(&self, doing: &str, name: &str) -> String {
        format!("cannot {doing} {}", self.local.join(name).display())
    }

    /// Of the files directly in one of its folders.
    pub async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let Some((bucket, prefix)) = &self.bucket else {
            let entries = match fs::read_dir(self.local.join(folder)) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
                entries => entries
                    .and_then(Iterator::collect::<io::Result<Vec<_>>>)
                    .with_context(|| self.failed("list", folder))?,
            };
            return Ok(entries
                .iter()
                .filter(|own| !own.path().is_dir())
                .map(|own| own.file_name().display().to_string())
                .collect());
        };
        let key = bucket::key(&format!("{prefix}/{folder}"))?;
        let found =
            bucket.store.list_with_delimiter(Some(&key)).await.map_err(|error| bucket.failed("list", &key, &error))?;
        Ok(found.objects.iter().filter_map(|own| own.location.filename().map(String::from)).collect())
    }

    pub async fn read(&self, name: &str) -> Result<Bytes> {
        let Some((bucket, prefix)) = &self.bucket else {
            return fs::read(self.local.join(name)).map(Bytes::from).with_context(|| self.failed("read", name));
        };
        let key = bucket::key(&format!("{prefix}/{name}"))?;
        async { bucket.store.get(&key).await?.bytes().await }.await.map_err(|error| bucket.failed("read", &key, &error))
    }

    /// A file that readers of the table pass over. It is as open to others as any new file is.
    pub fn draft(&self, name: &str) -> Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".puppi-draft-").permissions(fs::Permissions::from_mode(0o666));
        fs::create_dir_all(&self.local)
            .and_then(|()| builder.tempfile_in(&self.local))
            .with_context(|| self.failed("write", name))
    }

    /// On return the file is whole and durable.
    pub async fn put(&self, name: &str, draft: NamedTempFile) -> Result<()> {
        match &self.bucket {
            Some((bucket, prefix)) => bucket.upload(draft.path(), &bucket::key(&format!("{prefix}/{name}"))?).await,
            None => self.keep(name, draft, true).await,
        }
    }

    /// Like [`Folder::put`], unless another file has that name by then.
    pub async fn put_new(
        &self,
        name: &str,
        draft: NamedTempFile,
        stamp: String,
        last_check: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        step("deliver.commit").with_context(|| self.failed("write", name))?;
        let Some((bucket, prefix)) = &self.bucket else {
            last_check.await?;
            return self.keep(name, draft, false).await;
        };
        let key = bucket::key(&format!("{prefix}/{name}"))?;
        match bucket.object(&key).await? {
            object if object.stamp.is_none() => object.replace(draft.path(), stamp, last_check).await,
            _ => Err(taken(bucket.url(&key))),
        }
    }

    async fn keep(&self, name: &str, draft: NamedTempFile, may_replace: bool) -> Result<()> {
        let (file, failed) = (self.local.join(name), self.failed("write", name));
        blocking(move || {
            let keep = || {
                fs::create_dir_all(file.parent().unwrap_or(&file))?;
                draft.as_file().sync_all()?;
                if may_replace { draft.persist(&file) } else { draft.persist_noclobber(&file) }?;
                sync_folders(&file, !may_replace)
            };
            match keep() {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Err(taken(file.display())),
                kept => kept.context(&failed),
            }
        })
        .await
    }
}

fn taken(file: impl std::fmt::Display) -> Error {
    Error::failed(format!("{file} was written by another process meanwhile, and is left as it is"))
}
