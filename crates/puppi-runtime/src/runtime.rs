//! What every language's runtime does.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::partition::Partition;
use puppi_core::judge::result::Outcome;
use puppi_core::state::cursor::Cursor;
use puppi_core::{Error, Result, Timestamp};

use crate::Host;

/// One deployment's code in one language, ready to run.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// Loads the code for one attempt at `asset`. Nothing carries over from another attempt.
    async fn begin(&self, asset: &Asset, host: Arc<dyn Host>) -> Result<Box<dyn Session>>;
}

/// One attempt's use of the code. Dropping it stops whatever is still running.
#[async_trait]
pub trait Session: Send + Sync {
    /// The asset's declaration, as the code gave it once it had loaded. `None` if no code makes it.
    fn declared(&self) -> Option<&serde_json::Value>;

    /// Calls the asset's `run`. On return, all that it emitted has reached the host. A template emits nothing, and gives SQL.
    async fn run(&mut self, given: &Given) -> Result<Option<Rendered>>;

    /// The SQL of a test that has none until the host has the write.
    async fn render_test(&mut self, name: &str) -> Result<String> {
        Err(Error::invalid(format!("{name} is no template")))
    }

    /// Calls a custom check on the `rows` rows that the host reads as `table`, and gives its verdict and detail.
    async fn check(&mut self, name: &str, table: &str, rows: u64) -> Result<(Outcome, Option<String>)>;

    /// Fails if the code threw, or went on using its `ctx`, after its function had returned.
    async fn end(self: Box<Self>) -> Result<Traces>;

    /// Tells code that is still running to stop, and gives it a moment to clean up.
    async fn abort(self: Box<Self>);
}

pub struct Rendered {
    pub rows: String,
    /// Selects the numbers of latest's rows that those take the place of. It reads them as the asset's output.
    pub replaced: Option<String>,
}

/// What `run` is told, besides its inputs.
#[derive(Clone, Default, serde::Serialize)]
pub struct Given {
    pub cursor: Option<Cursor>,
    /// The name under which the host has the asset's own latest.
    pub latest: Option<String>,
    pub partition: Option<Partition>,
    /// When the run began, and whether it is a full refresh.
    #[serde(skip)]
    pub started_at: Option<Timestamp>,
    #[serde(skip)]
    pub is_refresh: bool,
    /// In a unit test, the macros and variables that it gives other values.
    #[serde(skip)]
    pub overrides: Option<serde_json::Value>,
}

/// What the code read besides its inputs.
#[derive(Default, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traces {
    pub variables: BTreeSet<String>,
    pub files: BTreeSet<String>,
    pub file_times: BTreeSet<String>,
    /// Whether its functions read what changes by itself, such as the clock; and whether any top-level code did.
    pub volatile: bool,
    pub volatile_at_load: bool,
}
