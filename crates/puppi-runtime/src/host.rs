//! What the engine does for running code, whatever its language.

use async_trait::async_trait;
use puppi_core::Result;
use puppi_core::columns::encoding::ReadColumn;
use puppi_core::state::attempt::LogLevel;
use puppi_table::{Batches, Chunk, Value};

/// Rows that user code asks for.
pub enum Read {
    /// An input or the attempt's own write, from a row on.
    Table {
        name: String,
        from: u64,
    },
    Query {
        sql: String,
        parameters: Vec<Value<'static>>,
    },
}

/// What an attempt's code can ask of the engine. Rows cross as Arrow arrays.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// The worker is held back until this returns.
    async fn emit(&self, rows: Chunk) -> Result<()>;
    /// How many rows have been emitted, those that the worker has yet to send included.
    fn emitted(&self, rows: u64);
    /// With `as_sql_does`, lists, structs and timestamps with no zone keep their forms.
    async fn read(&self, read: Read, as_sql_does: bool) -> Result<Batches>;
    /// Those that a query would give. Nothing is read.
    async fn columns(&self, sql: &str) -> Result<Vec<ReadColumn>>;
    fn secret(&self, name: &str) -> Result<Option<String>>;
    fn log(&self, level: LogLevel, message: String);
}
