//! A page of a materialization's rows, as text.

use futures::TryStreamExt;
use puppi_core::{MaterializationId, Result};
use puppi_table::{Batch, Value};
use serde::Serialize;

use super::assets::ColumnSummary;
use crate::Project;
use crate::store::reading::{find, never_built};

/// A longer cell is cut, and a page of wide rows has fewer of them.
const CELL_BYTES: usize = 2_000;
const CELLS: u64 = 50_000;

#[derive(Debug, Serialize)]
pub struct Preview {
    pub materialization: MaterializationId,
    pub total: u64,
    pub offset: u64,
    pub columns: Vec<ColumnSummary>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Project {
    /// Of the materialization named, or else latest, or else the held write.
    pub async fn preview(&self, key: &str, id: Option<MaterializationId>, offset: u64, limit: u64) -> Result<Preview> {
        let (mut reading, deployment) = self.reading().await?;
        let asset = deployment.manifest.assets.find_table(key)?;
        let state = reading.catalog.state(&asset.key).await?;
        let found = match id {
            Some(id) => find(&mut reading.catalog, &asset.key, id).await?,
            None => state.latest.as_ref().or(state.first_held()).cloned().ok_or_else(|| never_built(&asset.key))?,
        };
        let (materialization, table) = (found.id, reading.open(found, asset.schema()).await?.table);
        reading.close().await?;

        let limit = limit.min(CELLS / table.columns().len().max(1) as u64);
        let texts = |batch: Batch| (0..batch.rows()).map(|row| batch.row(row).map(text).collect()).collect::<Vec<_>>();
        let rows =
            table.read(offset.min(table.rows())..offset.saturating_add(limit)).map_ok(texts).try_concat().await?;
        let columns = table.columns().iter().map(|column| ColumnSummary {
            name: column.name.clone(),
            kind: table.observed().column(&column.name).map_or("null".into(), |observed| observed.spelling()),
        });
        Ok(Preview { materialization, total: table.rows(), offset, columns: columns.collect(), rows })
    }
}

fn text(value: Value) -> Option<String> {
    let whole = (value != Value::Null).then(|| value.to_string())?;
    Some(if whole.len() > CELL_BYTES {
        format!("{}…", &whole[..whole.floor_char_boundary(CELL_BYTES)])
    } else {
        whole
    })
}
