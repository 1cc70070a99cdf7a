//! Running user code on Node. Each attempt has a process of its own, so nothing carries over from another.

pub mod bundle;
pub mod compile;
mod process;
mod protocol;
pub mod sdk;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use puppi_core::Result;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::state::attempt::LogLevel;
use serde_json::json;

use self::bundle::Bundle;
pub use self::process::Worker;
pub use self::session::{Session, Traces};
use crate::Host;

/// One deployment's code, unpacked for its workers.
pub struct Workers {
    root: PathBuf,
    folder: PathBuf,
    entry: String,
}

impl Workers {
    /// `cache` must be two folders below `root`.
    pub fn new(root: &Path, cache: &Path, bundle: &Bundle) -> Result<Self> {
        Ok(Self { root: root.to_owned(), folder: bundle.unpack(cache)?, entry: bundle.entry.clone() })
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
