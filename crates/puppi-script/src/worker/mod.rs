//! Running user code on Node. Each attempt has a process of its own, so nothing carries over from another.

mod process;
mod protocol;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use puppi_core::Result;
use puppi_core::asset::{Asset, Role};
use puppi_core::attempt::LogLevel;
use puppi_core::cells::Cells;
use serde_json::json;

pub(crate) use self::process::Worker;
pub use self::session::{Session, Traces};
use crate::Bundle;

/// Rows that user code asks for.
pub enum Read {
    /// An input or the attempt's own write, from a row on.
    Table { name: String, from: u64 },
    /// The parameters are the columns of one row.
    Query { sql: String, parameters: Cells },
}

/// What an attempt's code can ask of the engine.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// The worker is held back until this returns.
    async fn emit(&self, cells: Cells) -> Result<()>;
    /// How many rows have been emitted, those that the worker has yet to send included.
    fn emitted(&self, rows: u64);
    async fn read(&self, read: Read) -> Result<BoxStream<'static, Result<Cells>>>;
    fn secret(&self, name: &str) -> Result<Option<String>>;
    fn log(&self, level: LogLevel, message: String);
}

/// One deployment's code, unpacked for its workers.
pub struct Workers {
    root: PathBuf,
    folder: PathBuf,
    entry: String,
}

impl Workers {
    /// `cache` must be two folders below `root`.
    pub fn new(root: &Path, cache: &Path, bundle: &Bundle) -> Result<Self> {
        Ok(Self { root: root.to_owned(), folder: bundle.completed(root)?.unpack(cache)?, entry: bundle.entry.clone() })
    }

    /// Starts a worker for one attempt at `asset`.
    pub async fn begin(&self, asset: &Asset, host: Arc<dyn Host>) -> Result<Session> {
        let (mut worker, mut printed) = (Worker::start(&self.root, &self.folder).await?, Vec::new());
        // No run skips a source, so what it reads is of no interest.
        let load = json!({ "type": "load", "url": format!("./{}", self.entry), "watch": asset.role != Role::Source });
        if let Err(error) = worker.load(load, &mut printed).await {
            printed.into_iter().for_each(|line| host.log(LogLevel::Info, line));
            return Err(error.within("the deployed code does not load"));
        }
        Session::begin(worker, asset, host).await
    }
}
