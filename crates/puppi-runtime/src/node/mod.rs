//! Running user code on Node. Each attempt has a process of its own, so nothing carries over from another.

mod cells;
pub mod compile;
mod process;
mod protocol;
pub mod sdk;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use puppi_core::Result;
use puppi_core::declare::asset::Asset;

pub use self::process::start;
use self::protocol::Values;
use crate::{Bundle, Host, Runtime, Session, worker};

pub const LANGUAGE: &str = "typescript";

struct Node {
    root: PathBuf,
    folder: PathBuf,
    entry: String,
}

pub(crate) fn open(root: &Path, cache: &Path, bundle: &Bundle) -> Result<Box<dyn Runtime>> {
    Ok(Box::new(Node { root: root.to_owned(), folder: sdk::SDK.unpack(bundle, cache)?, entry: bundle.entry.clone() }))
}

#[async_trait]
impl Runtime for Node {
    async fn begin(&self, asset: &Asset, host: Arc<dyn Host>) -> Result<Box<dyn Session>> {
        worker::begin(start(&self.root, &self.folder).await?, &format!("./{}", self.entry), asset, host).await
    }
}
