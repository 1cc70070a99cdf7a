//! A data file whose every block is checked before anything is decoded from it.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use md5::{Digest, Md5};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use puppi_core::declare::setting::CONNECT_TIMEOUT;
use puppi_core::{Action, Error, Result};

use crate::checksum::{BLOCK, Checksums};
use crate::storage::StoredFile;

#[derive(Debug, Clone)]
pub struct CheckedFile {
    file: Arc<Shared>,
    /// The blocks last read, by their offset. A small file's footer and columns are all in one.
    recent: Vec<(u64, Bytes)>,
}

#[derive(Debug)]
struct Shared {
    stored: StoredFile,
    checksums: Checksums,
    metadata: std::sync::OnceLock<Arc<ParquetMetaData>>,
}

impl CheckedFile {
    pub fn new(stored: StoredFile) -> Self {
        let (checksums, metadata) = (Checksums::decode(&stored.data.checksums), Default::default());
        Self { file: Arc::new(Shared { stored, checksums, metadata }), recent: Vec::new() }
    }

    pub fn stored(&self) -> &StoredFile {
        &self.file.stored
    }

    pub fn rows(&self) -> u64 {
        self.stored().data.rows
    }

    pub fn bytes(&self) -> u64 {
        self.stored().data.bytes
    }

    fn damaged(&self, how: impl std::fmt::Display) -> Error {
        Error::failed(format!("the data file {} {how}", self.stored().storage.locate(&self.stored().data.path)))
            .hint("restore the file from a backup")
            .action(Action::Verify, "lists all damage")
            .action(
                Action::Run { selector: None, force: true, full_refresh: false, adopt: false },
                "builds the data again",
            )
    }

    fn unreadable(&self, error: object_store::Error) -> Error {
        match error {
            object_store::Error::NotFound { .. } => self.damaged("is missing"),
            other if self.stored().storage.url().is_some() => {
                self.stored().storage.failed("read", &self.stored().data.path, &other)
            }
            other => self.damaged(format!("is damaged or cannot be read: {other}")),
        }
    }

    fn location(&self) -> Result<Path> {
        Path::parse(&self.stored().data.path).map_err(|error| self.unreadable(error.into()))
    }

    fn check_size(&self, size: u64) -> Result<()> {
        match size == self.bytes() {
            true => Ok(()),
            false => {
                Err(self.damaged(format!("is damaged: it has {size} bytes, and was written with {}", self.bytes())))
            }
        }
    }

    pub async fn verify(mut self) -> Result<()> {
        const STEP: u64 = 128 * BLOCK;
        let found =
            self.stored().storage.store().head(&self.location()?).await.map_err(|error| self.unreadable(error))?;
        let size = found.size;
        self.check_size(size)?;
        if let Some(etag) = self.stored().data.etag.clone() {
            let same = found.e_tag.as_ref() == Some(&etag) || self.has_etag(etag.trim_matches('"')).await?;
            return if same { Ok(()) } else { Err(self.damaged("is damaged: the store's checksum of it has changed")) };
        }
        for start in (0..size).step_by(STEP as usize) {
            self.read(std::slice::from_ref(&(start..size.min(start + STEP)))).await?;
        }
        Ok(())
    }

    /// An upload in other parts gives the same bytes another tag, so the first one is computed again.
    async fn has_etag(&mut self, etag: &str) -> Result<bool> {
        /// The cluster of format 1 uploaded a larger file in parts of this size.
        const PART: u64 = 10 << 20;
        let (size, mut whole, mut parts) = (self.bytes(), Md5::new(), Md5::new());
        for start in (0..size).step_by(PART as usize) {
            let part = self.read(std::slice::from_ref(&(start..size.min(start + PART)))).await?.concat();
            whole.update(&part);
            parts.update(Md5::digest(&part));
        }
        Ok(etag == format!("{:x}", whole.finalize())
            || etag == format!("{:x}-{}", parts.finalize(), size.div_ceil(PART)))
    }

    fn cached(&self, range: &Range<u64>) -> Option<Bytes> {
        let before = &self.recent[..self.recent.partition_point(|(start, _)| *start <= range.start)];
        let (start, blocks) = before.last().filter(|(start, blocks)| range.end <= start + blocks.len() as u64)?;
        Some(blocks.slice((range.start - start) as usize..(range.end - start) as usize))
    }

    pub(super) async fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(all) = ranges.iter().map(|range| self.cached(range)).collect() {
            return Ok(all);
        }
        let mut spans: Vec<_> = ranges
            .iter()
            .map(|range| range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(self.bytes()))
            .collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, span| {
            let touches = next.start <= span.end;
            span.end = if touches { span.end.max(next.end) } else { span.end };
            touches
        });
        let (storage, location) = (&self.stored().storage, self.location()?);
        let read = storage.read(&location, &spans).await;
        // Of a file that was cut short, a store says only that the range is wrong.
        if read.is_err()
            && let Ok(Ok(found)) = tokio::time::timeout(CONNECT_TIMEOUT, storage.store().head(&location)).await
        {
            self.check_size(found.size)?;
        }
        let read = read.map_err(|error| self.unreadable(error))?;
        let read: Vec<_> = spans.iter().map(|span| span.start).zip(read).collect();
        let mut summed = read.iter().filter(|_| self.stored().data.etag.is_none());
        if let Some(offset) = summed.find_map(|(start, blocks)| self.file.checksums.first_mismatch(*start, blocks)) {
            return Err(self.damaged(format!("is damaged: the block at byte {offset} does not match its checksum")));
        }
        self.recent = read;
        ranges
            .iter()
            .map(|range| self.cached(range).ok_or_else(|| self.damaged("is damaged: it is cut short")))
            .collect()
    }
}

impl AsyncFileReader for CheckedFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.get_byte_ranges(vec![range]).map(|read| Ok(read?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move { self.read(&ranges).await.map_err(|error| ParquetError::External(Box::new(error))) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        async move {
            if let Some(known) = self.file.metadata.get() {
                return Ok(known.clone());
            }
            let bytes = self.bytes();
            let metadata = ParquetMetaDataReader::new()
                .with_prefetch_hint(Some(BLOCK as usize))
                .load_and_finish(&mut *self, bytes)
                .await?;
            Ok(self.file.metadata.get_or_init(|| Arc::new(metadata)).clone())
        }
        .boxed()
    }
}

#[cfg(test)]
mod tests {
    use puppi_core::state::materialization::DataFile;

    use crate::Storage;

    /// The tags are those that `md5sum` gives for the bytes, and for the sums of their parts.
    #[tokio::test]
    async fn a_file_with_only_a_tag_is_whole_if_its_bytes_give_that_tag() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a"), vec![0; 11 << 20]).unwrap();
        let storage = Storage::scratch(folder.path()).unwrap();
        for (etag, is_whole) in [
            ("041e2458cccc0bff6e10520d9e282eb1", true),
            ("\"6bc875906ba061db38a5a580113f3733-2\"", true),
            ("6bc875906ba061db38a5a580113f3733-3", false),
        ] {
            let (rows, checksums, columns, statistics) = Default::default();
            let data = DataFile {
                path: "a".into(),
                rows,
                bytes: 11 << 20,
                checksums,
                etag: Some(etag.into()),
                columns,
                statistics,
            };
            assert_eq!(storage.verify(&data).await.is_ok(), is_whole, "{etag}");
        }
    }
}
