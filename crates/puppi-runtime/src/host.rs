//! What the engine does for running code, whatever its language.

use async_trait::async_trait;
use futures::stream::BoxStream;
use puppi_core::Result;
use puppi_core::columns::cells::Cells;
use puppi_core::state::attempt::LogLevel;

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
