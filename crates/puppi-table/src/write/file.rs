//! The bytes of one data file, as they are written.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::thread::JoinHandle;

use puppi_core::fail_point::step;
use puppi_core::state::materialization::DataFile;

use crate::checksum::Summer;
use crate::staging::Drafts;

pub struct FileWriter {
    drafts: Arc<Drafts>,
    /// `None` while its bytes are few enough for `small`.
    file: Option<File>,
    small: Vec<u8>,
    path: String,
    bytes: u64,
    summer: Summer,
    /// The size at which the next early sync starts.
    syncs_at: Option<u64>,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

/// A large file is synced as it grows, which leaves the last sync little to wait for.
const SYNC_BYTES: u64 = 32 << 20;

/// A smaller file stays in memory until it is made durable, which many never are.
const SMALL_BYTES: usize = 64 << 10;

impl FileWriter {
    pub(crate) fn new(drafts: Arc<Drafts>, path: String, will_be_synced: bool) -> Self {
        let (summer, syncs_at) = (Summer::default(), will_be_synced.then_some(SYNC_BYTES));
        Self { drafts, file: None, small: Vec::new(), path, bytes: 0, summer, syncs_at, syncing: None }
    }

    fn sync_early(&mut self) -> io::Result<()> {
        if self.syncs_at.is_some_and(|size| self.bytes >= size)
            && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.await_sync()?;
            let Some(file) = self.file.as_ref().map(File::try_clone).transpose()? else { return Ok(()) };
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
        if self.file.is_none() {
            self.drafts.keep_in_memory(&self.path, self.small.into());
        }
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
        if self.file.is_none() && self.small.len() + bytes.len() > SMALL_BYTES {
            self.file = Some(self.drafts.create(&self.path, &std::mem::take(&mut self.small))?);
        }
        let written = match &mut self.file {
            Some(file) => file.write(bytes)?,
            None => self.small.write(bytes)?,
        };
        self.summer.update(&bytes[..written]);
        self.bytes += written as u64;
        self.sync_early().map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
