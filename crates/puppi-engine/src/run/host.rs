//! What the engine does for an attempt's code.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::schema::ColumnType;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::increment::Cursor;
use puppi_core::{Error, Result};
use puppi_runtime::{Host, Read};
use puppi_sql::{Sql, Tables};
use puppi_table::{Batch, Chunk, Progress, Table, TableWriter};

use super::Log;
use super::context::RunContext;
use crate::Project;
use crate::secrets::Secrets;

pub(crate) struct AttemptHost {
    project: Project,
    secrets: Arc<Secrets>,
    cursor_kind: Option<ColumnType>,
    dialect: Dialect,
    pub cursor: Option<Cursor>,
    progress: Progress,
    tables: Mutex<Tables>,
    pub log: Arc<Log>,
    /// Whether the code has read what changes by itself, such as the clock.
    pub volatile: AtomicBool,
    /// Present while `run` may emit.
    pub writer: tokio::sync::Mutex<Option<TableWriter>>,
}

impl AttemptHost {
    pub fn new(
        context: &RunContext,
        asset: &Asset,
        inputs: Tables,
        cursor: Option<Cursor>,
        log: Arc<Log>,
        progress: Progress,
    ) -> Self {
        let (project, secrets) = (context.project.clone(), context.secrets.clone());
        Self {
            project,
            secrets,
            cursor_kind: asset.cursor_kind(),
            dialect: asset.dialect,
            cursor,
            progress,
            tables: Mutex::new(inputs),
            log,
            volatile: false.into(),
            writer: None.into(),
        }
    }

    pub async fn sql(&self) -> Result<Sql> {
        Ok(self.project.sql().await?.in_dialect(self.dialect).with_cursor(self.cursor.as_ref(), self.cursor_kind))
    }

    pub fn tables(&self) -> Tables {
        self.tables.lock().clone()
    }

    /// Lets checks read the write.
    pub fn offer(&self, name: &str, table: &Table) {
        self.tables.lock().insert(name, table);
    }
}

#[async_trait]
impl Host for AttemptHost {
    async fn emit(&self, rows: Chunk) -> Result<()> {
        let mut writer = self.writer.lock().await;
        let writer = writer.as_mut().ok_or_else(|| Error::failed("rows were emitted after `run` had returned"))?;
        writer.write(rows).await?;
        self.emitted(writer.rows());
        Ok(())
    }

    fn emitted(&self, rows: u64) {
        self.progress.add(rows.saturating_sub(self.progress.rows()));
    }

    async fn read(&self, read: Read) -> Result<BoxStream<'static, Result<Batch>>> {
        let tables = self.tables();
        Ok(match read {
            Read::Table { name, from } => tables.get(&name)?.read(from..u64::MAX),
            Read::Query { sql: text, parameters } => {
                let sql = self.sql().await?;
                let query = sql.parse(&text)?;
                self.volatile.fetch_or(query.is_volatile(), Ordering::Relaxed);
                sql.run(&query, &tables, &parameters).await?.batches()
            }
        })
    }

    fn secret(&self, name: &str) -> Result<Option<String>> {
        self.secrets.reveal(name)
    }

    fn log(&self, level: LogLevel, message: String) {
        self.log.add(level, message);
    }
}
