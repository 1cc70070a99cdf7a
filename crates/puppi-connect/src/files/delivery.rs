//! Writing a table to a file that readers see whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use puppi_core::declare::destination::FileDestination;
use puppi_core::declare::file_source::FileFormat;
use puppi_core::declare::setting::split_s3;
use puppi_core::fail_point::step;
use puppi_core::{Context, Digest, Result};
use puppi_table::bucket::{self, Bucket};
use puppi_table::threads::blocking;
use puppi_table::{ExportFormat, Exporter, Progress, Table, checksum};
use tempfile::TempDir;

use crate::FileAccess;

/// The checksum of what the file holds now. `None` if it is empty, or not there.
pub async fn stamp(access: &FileAccess, to: &FileDestination) -> Result<Option<String>> {
    if let Some((name, key)) = split_s3(&to.path) {
        return Bucket::open(name, key, &access.s3).await?.stamp(&bucket::key(key)?).await;
    }
    let path = access.root.join(&to.path);
    let read = |path: &Path| match path.metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a file")),
        Ok(found) if found.len() == 0 => Ok(None),
        _ => checksum::of_file(path).map(|digest| Some(digest.to_string())),
    };
    blocking(move || read(&path).with_context(|| format!("cannot deliver to {}", path.display()))).await
}

/// Removes what a delivery that crashed has left beside the file.
pub fn remove_draft(access: &FileAccess, to: &FileDestination) {
    drop(Draft::of(&access.root.join(&to.path)));
}

/// A delivery that is written in full, and not yet in its place.
pub struct FileDelivery {
    draft: Draft,
    /// The object that it is to become, and the folder that holds it meanwhile.
    upload: Option<(Bucket, String, TempDir)>,
    /// What [`stamp`] gives once it is committed.
    pub stamp: String,
}

impl FileDelivery {
    pub async fn write(table: &Table, access: &FileAccess, to: &FileDestination, progress: &Progress) -> Result<Self> {
        let format = match to.format {
            FileFormat::Parquet => ExportFormat::Parquet,
            FileFormat::Jsonl => ExportFormat::JsonLines,
            FileFormat::Json => ExportFormat::Json,
            _ => ExportFormat::Csv { guard_formulas: to.escape_formulas },
        };
        let (path, upload) = match split_s3(&to.path) {
            None => (access.root.join(&to.path), None),
            Some((name, key)) => {
                let folder = tempfile::tempdir_in(&access.scratch).context("cannot make a scratch folder")?;
                let path = folder.path().join("delivery");
                (path, Some((Bucket::open(name, key, &access.s3).await?, key.to_owned(), folder)))
            }
        };
        let draft = Draft::write(table, &path, format, progress).await?;
        let written = draft.file.clone();
        let stamp = blocking(move || checksum::of_file(&written).context("cannot read the delivery back")).await?;
        Ok(Self { draft, upload, stamp: stamp.to_string() })
    }

    pub async fn commit(self) -> Result<()> {
        match &self.upload {
            Some((bucket, key, _)) => bucket.upload(&self.draft.file, &bucket::key(key)?, Some(self.stamp)).await,
            None => self.draft.commit().await,
        }
    }
}

/// On return the file is durable.
pub async fn save(table: &Table, path: &Path, format: ExportFormat, progress: &Progress) -> Result<()> {
    Draft::write(table, path, format, progress).await?.commit().await
}

/// A file beside the one that it is to replace, whose permissions it takes. It is removed when dropped.
struct Draft {
    file: PathBuf,
    /// With links followed.
    replaces: PathBuf,
}

impl Draft {
    /// Its name is the same each time, so the next delivery takes over what a crash left.
    fn of(path: &Path) -> io::Result<Self> {
        let replaces = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let name = Digest::of(&*replaces.file_name().unwrap_or_default().to_string_lossy());
        Ok(Self { file: replaces.with_file_name(format!(".{name}.puppi-draft")), replaces })
    }

    async fn write(table: &Table, path: &Path, format: ExportFormat, progress: &Progress) -> Result<Self> {
        let failed = format!("cannot write {}", path.display());
        let draft = Self::of(path).context(&failed)?;
        let folder = draft.file.parent().unwrap_or(path);
        let file = fs::create_dir_all(folder).and_then(|()| File::create(&draft.file)).context(&failed)?;
        path.metadata().map_or(Ok(()), |old| file.set_permissions(old.permissions())).context(&failed)?;
        let mut exporter = Exporter::new(BufWriter::new(file), format, table.columns().to_vec())?;
        let mut batches = table.read(0..table.rows());
        while let Some(batch) = batches.try_next().await? {
            progress.add(batch.rows() as u64);
            exporter = blocking(move || exporter.write(&batch).map(|()| exporter))
                .await
                .map_err(|error| error.within(path.display()))?;
            step("deliver.rows").context(&failed)?;
        }
        let file = exporter.finish()?;
        blocking(move || file.get_ref().sync_all().context(&failed)).await.map(|()| draft)
    }

    async fn commit(self) -> Result<()> {
        blocking(move || {
            let commit = || {
                step("deliver.commit")?;
                fs::rename(&self.file, &self.replaces)?;
                File::open(self.file.parent().unwrap_or(&self.file))?.sync_all()
            };
            commit().with_context(|| format!("cannot write {}", self.replaces.display()))
        })
        .await
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}
