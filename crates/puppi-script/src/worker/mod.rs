//! Running user code on a pool of long-lived Node processes.

mod process;
mod protocol;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use puppi_core::Result;
use puppi_core::asset::Asset;
use puppi_core::attempt::LogLevel;
use puppi_core::cells::Cells;
use serde_json::json;

pub(crate) use self::process::Worker;
pub use self::session::Session;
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

/// The workers of one deployment. Each runs one attempt at a time, and is started only when needed.
pub struct Workers {
    root: PathBuf,
    folder: PathBuf,
    entry: String,
    idle: Mutex<Vec<Worker>>,
}

impl Workers {
    /// `cache` must be two folders below `root`.
    pub fn new(root: &Path, cache: &Path, bundle: &Bundle) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            root: root.to_owned(),
            folder: bundle.unpack(cache)?,
            entry: bundle.entry.clone(),
            idle: Mutex::default(),
        }))
    }

    /// Takes a worker for one attempt at `asset`.
    pub async fn begin(self: &Arc<Self>, asset: &Asset, host: Arc<dyn Host>) -> Result<Session> {
        let idle = self.idle.lock().pop();
        // What the project's own top-level code left running may have ended an idle worker.
        if let Some(worker) = idle
            && let Ok(session) = Session::begin(self.clone(), worker, asset, host.clone()).await
        {
            return Ok(session);
        }
        let mut worker = Worker::start(&self.root, &self.folder).await?;
        let mut printed = Vec::new();
        if let Err(error) =
            worker.load(json!({ "type": "load", "url": format!("./{}", self.entry) }), &mut printed).await
        {
            printed.into_iter().for_each(|line| host.log(LogLevel::Info, line));
            return Err(error.within("the deployed code does not load"));
        }
        Session::begin(self.clone(), worker, asset, host).await
    }
}
