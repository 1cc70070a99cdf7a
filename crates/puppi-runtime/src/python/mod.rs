//! Running user code in Python. One parent imports the packages, and forks a worker for each attempt.

mod pages;
mod parent;
mod pickle;
mod received;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use puppi_core::Result;
use puppi_core::declare::asset::Asset;
use puppi_table::Batches;
use serde_json::Value;

pub use self::pages::frames;
use self::parent::Parent;
use crate::cache::Sdk;
use crate::worker::{self, Language, Pages, SentRows, Worker};
use crate::{Bundle, Host, Runtime, Session};

pub const LANGUAGE: &str = "python";
/// The file of a bundle that says which packages each asset imports.
pub const IMPORTS_FILE: &str = "puppi-imports.json";

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../sdk/python/puppi/", $name, ".py")))),*] };
}

const SOURCES: &[(&str, &str)] = &embedded![
    "__init__",
    "_analysis",
    "_asset",
    "_attempt",
    "_call",
    "_channel",
    "_context",
    "_declare",
    "_describe",
    "_dlt",
    "_emit",
    "_frames",
    "_modules",
    "_notebook",
    "_options",
    "_output",
    "_parent",
    "_reach",
    "_reads",
    "_schema",
    "_statements",
    "_table",
    "_values",
    "_worker"
];

const SDK: Sdk = Sdk {
    sources: SOURCES,
    file,
    compiled: || Ok(SOURCES.iter().map(|(name, text)| (file(name), (*text).into())).collect()),
};

/// No module of a project can be in a folder with this name.
fn file(name: &str) -> String {
    format!("puppi-sdk/puppi/{name}.py")
}

struct Python {
    root: PathBuf,
    folder: PathBuf,
    entry: String,
    parent: tokio::sync::Mutex<Option<Parent>>,
}

pub(crate) fn open(root: &Path, cache: &Path, bundle: &Bundle) -> Result<Box<dyn Runtime>> {
    let (folder, entry) = (SDK.unpack(bundle, cache)?, bundle.entry.clone());
    Ok(Box::new(Python { root: root.to_owned(), folder, entry, parent: None.into() }))
}

#[async_trait]
impl Runtime for Python {
    async fn begin(&self, asset: &Asset, host: Arc<dyn Host>) -> Result<Box<dyn Session>> {
        let mut kept = self.parent.lock().await;
        let parent = match kept.take().filter(Parent::is_alive) {
            Some(parent) => kept.insert(parent),
            None => kept.insert(Parent::start(&self.root, &self.folder, &self.folder, &self.entry).await?),
        };
        let worker = parent.fork(asset.key.as_str()).await?;
        drop(kept);
        worker::begin(worker, &self.entry, asset, host).await
    }
}

/// Loads the working tree's code, and gives what the worker says of it. `sdk/python/puppi/_analysis.py` says what that is.
pub async fn describe(
    root: &Path,
    scratch: &Path,
    entry: &str,
    left_out: Value,
    printed: &mut Vec<String>,
) -> Result<Value> {
    SDK.write(scratch)?;
    let parent = Parent::start(root, scratch, root, entry).await?;
    let mut worker: Worker = parent.fork("").await?;
    worker.load(serde_json::json!({ "type": "declarations", "leftOut": left_out }), printed).await
}

struct Values;

impl Language for Values {
    fn name(&self) -> &'static str {
        "Python"
    }

    fn exit_function(&self) -> &'static str {
        "os._exit"
    }

    fn receive(&self, cells: Value, frame: &mut Vec<u8>, start: usize) -> Option<Box<dyn SentRows>> {
        Some(Box::new(received::Received::new(cells, std::mem::take(frame), start)?))
    }

    fn pages(&self, rows: Batches, as_arrow: bool) -> Pages {
        pages::pages(rows, as_arrow)
    }
}
