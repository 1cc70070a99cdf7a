//! What the engine does for an attempt's code.

use super::base::BaseWrite;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::declare::asset::Asset;
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::schema::{Column, ColumnType, Schema};
use puppi_core::plan::partitions::Scan;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::cursor::Cursor;
use puppi_core::state::materialization::Materialization;
use puppi_core::{Error, Result};
use puppi_runtime::{Given, Host, Read};
use puppi_sql::{ANNOTATED, Query, Sql, Tables};
use puppi_table::{Batches, Chunk, Progress, Table, TableWriter, Value};

use super::Log;
use super::context::RunContext;
use crate::Project;
use crate::secrets::Secrets;

pub(crate) struct AttemptHost {
    project: Project,
    secrets: Arc<Secrets>,
    cursor_kind: Option<ColumnType>,
    dialect: Dialect,
    pub given: Given,
    /// The asset's own latest, which is opened only if it is read; with its name and its schema.
    latest: (String, Option<Materialization>, Option<Schema>),
    /// Which rows of its inputs a partition's producer has read.
    pub scans: Mutex<Vec<Scan>>,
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
        mut inputs: Tables,
        (base, cursor): (&BaseWrite, Option<Cursor>),
        log: Arc<Log>,
        progress: Progress,
    ) -> Self {
        let (project, secrets) = (context.project.clone(), context.secrets.clone());
        let given_latest = context.unit_test.as_ref().and_then(|test| test.latest.as_ref());
        given_latest.iter().for_each(|table| inputs.insert(asset.latest_table(), table));
        Self {
            project,
            secrets,
            cursor_kind: asset.cursor_kind(),
            dialect: asset.dialect,
            given: Given {
                cursor,
                latest: (base.published.is_some() || given_latest.is_some()).then(|| asset.latest_table()),
                overrides: context.unit_test.as_ref().map(|test| test.overrides.clone()),
                partition: base.partition.clone(),
                ..Given::default()
            },
            latest: (asset.latest_table(), base.published.clone(), asset.schema().cloned()),
            scans: Mutex::default(),
            progress,
            tables: Mutex::new(inputs),
            log,
            volatile: false.into(),
            writer: None.into(),
        }
    }

    pub async fn sql(&self) -> Result<Sql> {
        let (sql, Given { cursor, partition, .. }) = (self.project.sql().await?.in_dialect(self.dialect), &self.given);
        Ok(sql.with_cursor(cursor.as_ref(), self.cursor_kind).in_partition(partition.as_ref()))
    }

    /// The tables, with the asset's own latest if that is among those that are named.
    async fn tables_named(&self, names: &[String]) -> Result<Tables> {
        let (name, latest, schema) = &self.latest;
        if names.iter().any(|own| own.trim_end_matches(ANNOTATED) == name) && self.tables().get(name).is_err() {
            let table = match latest {
                Some(latest) => self.project.open(latest, schema.as_ref()).await?.table,
                None => {
                    let column =
                        |own: &Column| ReadColumn { name: own.name.clone(), encoding: Encoding::plain(own.kind) };
                    Table::empty(schema.iter().flat_map(|schema| &schema.columns).map(column).collect())
                }
            };
            self.offer(name, &table);
        }
        Ok(self.tables())
    }

    /// The tables for a query that makes rows. For a partition, it notes what the query reads of them.
    pub async fn tables_for(&self, query: &Query, parameters: &[Value<'_>]) -> Result<Tables> {
        let tables = self.tables_named(query.tables()).await?;
        if self.given.partition.is_some() {
            let scans = self.sql().await?.scans(query, &tables, parameters)?;
            self.scans.lock().extend(scans);
        }
        Ok(tables)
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

    async fn read(&self, read: Read, as_sql_does: bool) -> Result<Batches> {
        Ok(match read {
            Read::Table { name, from } => {
                self.scans.lock().extend(self.given.partition.as_ref().map(|_| Scan::of_all_rows(&name)));
                let table = self.tables_named(std::slice::from_ref(&name)).await?.get(&name)?.clone();
                table.read_as(from..u64::MAX, if as_sql_does { table.sql_columns() } else { table.columns() })
            }
            Read::Query { sql: text, parameters } => {
                let sql = self.sql().await?;
                let query = sql.parse(&text)?;
                self.volatile.fetch_or(query.is_volatile(), Ordering::Relaxed);
                sql.run(&query, &self.tables_for(&query, &parameters).await?, &parameters)
                    .await?
                    .with_columns(as_sql_does)?
            }
        })
    }

    async fn columns(&self, text: &str) -> Result<Vec<ReadColumn>> {
        let sql = self.sql().await?;
        let query = sql.parse(text)?;
        sql.check(&query, &self.tables_named(query.tables()).await?).await
    }

    fn secret(&self, name: &str) -> Result<Option<String>> {
        self.secrets.reveal(name)
    }

    fn log(&self, level: LogLevel, message: String) {
        self.log.add(level, message);
    }
}
