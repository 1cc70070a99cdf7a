//! The bytes of delivered files, stored as a table, so that a file which is held or waits can be read when it is gone.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;
use puppi_core::state::files_read::Arrival;
use puppi_core::{Context, Digest, Error, Result};
use puppi_table::values::Column;
use puppi_table::{Chunk, Progress, Staging, Table, TableWriter, Value, Written};
use twox_hash::XxHash3_128;

use super::feed::LocalFile;
use super::open::Input;

const PIECE_BYTES: u64 = 1 << 20;

/// A row for each piece of each file: the file's digest, and the piece.
pub async fn copy(files: &[LocalFile], staging: Arc<Staging>) -> Result<Written> {
    let mut writer = TableWriter::new(staging, Progress::default());
    for LocalFile { input, stamp, .. } in files.iter().unique_by(|file| file.stamp.digest) {
        let (failed, digest) = (|| format!("cannot read {}", input.name), stamp.digest.unwrap_or_default());
        let (mut file, mut hasher) = (File::open(&input.path).with_context(failed)?, XxHash3_128::new());
        loop {
            let mut piece = Vec::new();
            let length = (&mut file).take(PIECE_BYTES).read_to_end(&mut piece).with_context(failed)?;
            hasher.write(&piece);
            let cells = [("digest", Value::Text(digest.to_string().into())), ("bytes", Value::Binary(piece.into()))];
            let columns = cells.map(|(name, value)| Column::from_values(name, &[value]));
            writer.write(Chunk { rows: 1, columns: columns.into() }).await?;
            if length < PIECE_BYTES as usize {
                break;
            }
        }
        if Digest(hasher.finish_128()) != digest {
            return Err(Error::changed_meanwhile(&input.name));
        }
    }
    writer.finish(None).await
}

/// Writes these files out of their copy into `folder`.
pub async fn restore(copy: &Table, arrivals: &[&Arrival], folder: &Path) -> Result<Vec<LocalFile>> {
    let name = |arrival: &Arrival| arrival.stamp.digest.unwrap_or_default().to_string();
    let wanted: HashSet<_> = arrivals.iter().map(|arrival| name(arrival)).collect();
    let (mut batches, mut paths) = (copy.read(0..copy.rows()), HashMap::new());
    while let Some(batch) = batches.try_next().await? {
        for row in 0..batch.rows() {
            if let Some((Value::Text(digest), Value::Binary(piece))) = batch.row(row).collect_tuple()
                && wanted.contains(&*digest)
            {
                let path = folder.join(&*digest);
                let is_first = paths.insert(digest.into_owned(), path.clone()).is_none();
                let file = if is_first { File::create(&path) } else { File::options().append(true).open(&path) };
                file.and_then(|mut file| file.write_all(&piece)).context("cannot write out a stored file")?;
            }
        }
    }
    let local = |arrival: &&Arrival| {
        let path = paths
            .get(&name(arrival))
            .ok_or_else(|| Error::failed(format!("the copy of {} is missing", arrival.name)))?;
        let input = Input { path: path.clone(), name: arrival.name.clone(), object: None };
        Ok(LocalFile { input, stamp: arrival.stamp.clone(), listed: None })
    };
    arrivals.iter().map(local).collect()
}
