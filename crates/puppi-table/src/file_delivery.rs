//! Writing a table to a file that readers see whole or not at all.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use futures::TryStreamExt;
use puppi_core::destination::FileDestination;
use puppi_core::fail_point::step;
use puppi_core::file_source::FileFormat;
use puppi_core::setting::split_s3;
use puppi_core::{Context, Digest, Result};

use crate::bucket::{self, Bucket};
use crate::{ExportFormat, Exporter, Progress, Surroundings, Table, blocking};

/// Whether the file is still there.
pub async fn is_delivered(around: &Surroundings, to: &FileDestination) -> Result<bool> {
    match split_s3(&to.path) {
        Some((name, key)) => Ok(Bucket::open(name, key, &around.s3).await?.head(&bucket::key(key)?).await?.is_some()),
        None => Ok(around.root.join(&to.path).is_file()),
    }
}

pub async fn deliver(table: &Table, around: &Surroundings, to: &FileDestination, progress: &Progress) -> Result<()> {
    let format = match to.format {
        FileFormat::Parquet => ExportFormat::Parquet,
        FileFormat::Jsonl => ExportFormat::JsonLines,
        FileFormat::Json => ExportFormat::Json,
        _ => ExportFormat::Csv { guard_formulas: to.escape_formulas },
    };
    let Some((name, key)) = split_s3(&to.path) else {
        return save(table, &around.root.join(&to.path), format, progress).await;
    };
    let bucket = Bucket::open(name, key, &around.s3).await?;
    let folder = tempfile::tempdir_in(&around.scratch).context("cannot make a scratch folder")?;
    save(table, &folder.path().join("delivery"), format, progress).await?;
    bucket.upload(&folder.path().join("delivery"), &bucket::key(key)?).await
}

/// On return the file is durable. It keeps the permissions of the one that it replaces, and a link to it is followed.
pub async fn save(table: &Table, path: &Path, format: ExportFormat, progress: &Progress) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path)).context("cannot find the current folder")?;
    let failed = format!("cannot write {}", path.display());
    let folder = path.parent().unwrap_or(&path).to_owned();
    // Its name is the same each time, so the next delivery takes over what a crash left.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let draft = Draft(folder.join(format!(".{}.puppi-draft", Digest::of(&*name))));
    let file = fs::create_dir_all(&folder).and_then(|()| File::create(&draft.0)).context(&failed)?;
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
    blocking(move || {
        let draft = draft;
        file.get_ref().sync_all().and_then(|()| step("deliver.commit")).context(&failed)?;
        fs::rename(&draft.0, &path).and_then(|()| File::open(&folder)?.sync_all()).context(&failed)
    })
    .await
}

/// Removed when dropped, unless it has been renamed.
struct Draft(std::path::PathBuf);

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
