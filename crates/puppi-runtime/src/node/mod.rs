//! Running user code on Node. Each attempt has a process of its own, so nothing carries over from another.

pub mod cache;
mod cells;
pub mod compile;
mod process;
mod protocol;
pub mod sdk;
mod session;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use puppi_core::Result;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::state::attempt::LogLevel;
use serde_json::json;

pub use self::process::Worker;
use self::session::NodeSession;
use crate::{Bundle, Host, Runtime, Session};

pub const LANGUAGE: &str = "typescript";

struct Node {
    root: PathBuf,
    folder: PathBuf,
    entry: String,
}

pub(crate) fn open(root: &Path, cache: &Path, bundle: &Bundle) -> Result<Box<dyn Runtime>> {
    Ok(Box::new(Node { root: root.to_owned(), folder: cache::unpack(bundle, cache)?, entry: bundle.entry.clone() }))
}

#[async_trait]
impl Runtime for Node {
    async fn begin(&self, asset: &Asset, host: Arc<dyn Host>) -> Result<Box<dyn Session>> {
        let (mut worker, mut printed) = (Worker::start(&self.root, &self.folder).await?, Vec::new());
        // No run skips a source, so what it reads is of no interest.
        let load = json!({ "type": "load", "url": format!("./{}", self.entry), "watch": asset.role != Role::Source });
        if let Err(error) = worker.load(load, &mut printed).await {
            printed.into_iter().for_each(|line| host.log(LogLevel::Info, line));
            return Err(error.within("the deployed code does not load"));
        }
        Ok(Box::new(NodeSession::begin(worker, asset, host).await?))
    }
}
