//! Files for rows that do not fit in memory. They have no names, so the system frees them however the process ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

const READ_BYTES: usize = 128 << 10;

pub struct Spills;

impl TempFileFactory for Spills {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Spill(Arc::new(tempfile::tempfile().map_err(failed)?))))
    }
}

struct Spill(Arc<File>);

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        self.0.metadata().ok().map(|found| found.len())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let next = |(file, at): (Arc<File>, u64)| {
            let mut bytes = vec![0; READ_BYTES];
            let read = file.read_at(&mut bytes, at).map_err(failed)?;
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
        self.0.write(bytes).map_err(|cause| io::Error::new(cause.kind(), described(&cause)))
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
