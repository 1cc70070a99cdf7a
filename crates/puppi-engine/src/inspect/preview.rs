//! A page of a materialization's rows, or a query's first rows, as text.

use futures::TryStreamExt;
use puppi_core::columns::encoding::ReadColumn;
use puppi_core::declare::dialect::Dialect;
use puppi_core::{MaterializationId, Result};
use puppi_table::{Batch, Value};
use serde::Serialize;
use ts_rs::TS;

use super::assets::ColumnSummary;
use crate::Project;

/// A longer cell is cut unless its row is asked for alone, and a page of wide rows has fewer of them.
const CELL_BYTES: usize = 2_000;
const CELLS: u64 = 50_000;
/// A query gives no more rows once it has given this much text.
const QUERY_BYTES: usize = 8 << 20;

#[derive(Debug, Serialize, TS)]
pub struct Preview {
    pub materialization: MaterializationId,
    pub total: u64,
    pub offset: u64,
    /// How many rows a full page has, which is fewer than were asked for if they are wide.
    pub limit: u64,
    pub columns: Vec<ColumnSummary>,
    pub rows: Vec<Vec<Option<String>>>,
}

#[derive(Debug, Serialize, TS)]
pub struct FirstRows {
    pub columns: Vec<ColumnSummary>,
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether the query has more rows than these.
    pub more: bool,
}

impl Project {
    /// Of the materialization named, or else latest, or else the held write.
    pub async fn preview(&self, key: &str, id: Option<MaterializationId>, offset: u64, limit: u64) -> Result<Preview> {
        let (mut reading, deployment) = self.reading().await?;
        let asset = deployment.manifest.assets.find_table(key)?;
        let found = self.shown_write(&mut reading.catalog, &asset.key, id).await?;
        let (materialization, table) = (found.id, reading.open(found, asset.schema()).await?.table);
        reading.close().await?;

        let (cut, limit) = (if limit == 1 { usize::MAX } else { CELL_BYTES }, rows_that_fit(limit, table.columns()));
        let page = |batch: Batch| (0..batch.rows()).map(|row| texts(&batch, row, cut)).collect::<Vec<_>>();
        let rows = table.read(offset.min(table.rows())..offset.saturating_add(limit)).map_ok(page).try_concat().await?;
        let columns = table.columns().iter().map(|column| ColumnSummary {
            name: column.name.clone(),
            kind: table.observed().column(&column.name).map_or("null".into(), |observed| observed.spelling()),
        });
        Ok(Preview { materialization, total: table.rows(), offset, limit, columns: columns.collect(), rows })
    }

    /// The query is stopped once it has given them.
    pub async fn first_rows(&self, text: &str, dialect: Option<Dialect>, limit: u64) -> Result<FirstRows> {
        let result = self.query(text, dialect).await?;
        let columns = result.columns()?;
        let (limit, mut batches) = (rows_that_fit(limit, &columns) as usize, result.batches());
        let summary = |ReadColumn { name, encoding, .. }| ColumnSummary {
            name,
            kind: encoding.kind().map_or("null".into(), |kind| kind.to_string()),
        };
        let (mut first, mut bytes) =
            (FirstRows { columns: columns.into_iter().map(summary).collect(), rows: Vec::new(), more: false }, 0);
        while let Some(batch) = batches.try_next().await? {
            for row in 0..batch.rows() {
                if first.rows.len() == limit || bytes > QUERY_BYTES {
                    return Ok(FirstRows { more: true, ..first });
                }
                let row = texts(&batch, row, usize::MAX);
                bytes += row.iter().flatten().map(String::len).sum::<usize>();
                first.rows.push(row);
            }
        }
        Ok(first)
    }
}

fn rows_that_fit(limit: u64, columns: &[ReadColumn]) -> u64 {
    limit.min(CELLS / columns.len().max(1) as u64)
}

fn texts(batch: &Batch, row: usize, cut: usize) -> Vec<Option<String>> {
    let text = |value: Value| {
        let whole = (value != Value::Null).then(|| value.to_string())?;
        Some(if whole.len() > cut { format!("{}…", &whole[..whole.floor_char_boundary(cut)]) } else { whole })
    };
    batch.row(row).map(text).collect()
}
