//! Files for rows that do not fit in memory. They have no names, so the system frees them however the process ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

const READ_BYTES: usize = 128 << 10;
pub const VARIABLE: &str = "PUPPI_SQL_DISK";
pub const MOST_BYTES: usize = 100 << 30;

/// The bytes that may still be spilt.
pub struct Spills(Arc<AtomicUsize>);

impl Spills {
    pub fn new(most_bytes: usize) -> Self {
        Self(Arc::new(most_bytes.into()))
    }
}

impl TempFileFactory for Spills {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let file = tempfile::tempfile().map_err(failed)?;
        Ok(Arc::new(Spill(Arc::new(Counted { file, bytes: 0.into(), room: self.0.clone() }))))
    }
}

struct Spill(Arc<Counted>);

struct Counted {
    file: File,
    bytes: AtomicUsize,
    room: Arc<AtomicUsize>,
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.room.fetch_add(*self.bytes.get_mut(), Relaxed);
    }
}

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        Some(self.0.bytes.load(Relaxed) as u64)
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let next = |(file, at): (Arc<Counted>, u64)| {
            let mut bytes = vec![0; READ_BYTES];
            let read = file.file.read_at(&mut bytes, at).map_err(failed)?;
            bytes.truncate(read);
            Ok((read > 0).then(|| (bytes.into(), (file, at + read as u64))))
        };
        Ok(Box::pin(futures::stream::try_unfold((self.0.clone(), 0), move |place| std::future::ready(next(place)))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Self(self.0.clone())))
    }
}

impl Write for Spill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.room.try_update(Relaxed, Relaxed, |room| room.checked_sub(bytes.len())).is_err() {
            let hint = format!("raise {VARIABLE}, which by default is {}G", MOST_BYTES >> 30);
            return Err(io::Error::other(format!("the query needs more disk space than SQL may take; {hint}")));
        }
        self.0.bytes.fetch_add(bytes.len(), Relaxed);
        (&self.0.file)
            .write_all(bytes)
            .map(|()| bytes.len())
            .map_err(|cause| io::Error::new(cause.kind(), described(&cause)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Spill {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

fn described(cause: &io::Error) -> String {
    format!("cannot keep the query's rows in {}, which TMPDIR sets: {cause}", std::env::temp_dir().display())
}

fn failed(cause: io::Error) -> DataFusionError {
    io::Error::new(cause.kind(), described(&cause)).into()
}
