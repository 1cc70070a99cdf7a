//! Writing a table to a file that readers see whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::ops::Range;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use puppi_core::fail_point::step;
use puppi_core::{Context, Digest, Result};
use puppi_table::threads::blocking;
use puppi_table::{ExportFormat, Exporter, Progress, Table};

/// On return the file is durable.
pub async fn save(table: &Table, path: &Path, format: ExportFormat, progress: &Progress) -> Result<()> {
    Draft::write(table, path, format, progress).await?.commit().await
}

/// Some rows as Parquet, in the types that they are stored in. Other processes may be saving the same file.
pub async fn save_stored(table: &Table, rows: Range<u64>, path: &Path) -> Result<()> {
    let (failed, folder) = (|| format!("cannot write {}", path.display()), path.parent().unwrap_or(path));
    let draft =
        fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder)).with_context(failed)?;
    let mut exporter =
        Exporter::new(BufWriter::new(draft.as_file()), ExportFormat::Parquet, table.observed().layout())?;
    let mut batches = table.read_stored(rows);
    while let Some(batch) = batches.try_next().await? {
        exporter.write(&batch)?;
    }
    exporter.finish()?.get_ref().sync_all().with_context(failed)?;
    draft.persist(path).map(drop).with_context(failed)
}

/// A file beside the one that it is to replace, whose permissions it takes. It is removed when dropped.
pub struct Draft {
    pub file: PathBuf,
    /// With links followed.
    replaces: PathBuf,
}

impl Draft {
    /// Its name is the same each time, so the next delivery takes over what a crash left.
    pub fn of(path: &Path) -> io::Result<Self> {
        let replaces = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let name = Digest::of(&*replaces.file_name().unwrap_or_default().to_string_lossy());
        Ok(Self { file: replaces.with_file_name(format!(".{name}.puppi-draft")), replaces })
    }

    pub async fn write(table: &Table, path: &Path, format: ExportFormat, progress: &Progress) -> Result<Self> {
        let failed = format!("cannot write {}", path.display());
        let draft = Self::of(path).context(&failed)?;
        let folder = draft.file.parent().unwrap_or(path);
        // A process that was taken for dead may still write to the draft that it had opened.
        let _ = fs::remove_file(&draft.file);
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

    pub async fn commit(self) -> Result<()> {
        blocking(move || {
            let commit = || {
                step("deliver.commit")?;
                let is_first = !self.replaces.exists();
                fs::rename(&self.file, &self.replaces)?;
                sync_folders(&self.replaces, is_first)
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

/// Makes a file's name durable.
pub fn sync_folders(file: &Path, with_those_above: bool) -> io::Result<()> {
    let mut folders = file.ancestors().skip(1).map(|folder| File::open(folder)?.sync_all());
    folders.next().transpose()?;
    // The folders above may be new too. One that cannot be synced is not one that puppi made.
    folders.take(if with_those_above { usize::MAX } else { 0 }).for_each(drop);
    Ok(())
}
