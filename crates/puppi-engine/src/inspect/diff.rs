//! Comparing a write with the one before it.

use puppi_core::{Action, AssetKey, Error, MaterializationId, Result};
use puppi_sql::diff::Diff;
use serde::Serialize;

use crate::Project;
use crate::store::reading::{Opened, find, newest_or};

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub key: AssetKey,
    pub before: Side,
    pub after: Side,
    #[serde(flatten)]
    pub diff: Diff,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub materialization: MaterializationId,
    pub rows: u64,
    pub held: bool,
}

impl Project {
    /// The held write against latest, or else latest against what it replaced. `row_key` matches rows.
    pub async fn diff(&self, key: &str, row_key: &[String], samples: usize) -> Result<Comparison> {
        let (mut reading, deployment) = self.reading().await?;
        let asset = deployment.manifest.assets.find_table(key)?;
        let after = newest_or(&mut reading.catalog, &asset.key, None).await?;
        let before = if after.status.published {
            after.status.replaced
        } else {
            reading.catalog.state(&asset.key).await?.latest_id()
        };
        let before = before.ok_or_else(|| {
            Error::failed(format!("nothing was published before {}, so there is nothing to compare it with", after.id))
                .action(Action::ShowSchema { key: asset.key.clone() }, "shows its columns")
        })?;
        let before = find(&mut reading.catalog, &asset.key, before).await?;
        let (before, after) = (reading.open(before, asset.schema()).await?, reading.open(after, asset.schema()).await?);
        reading.close().await?;
        let diff = self.sql().await?.diff(&before.table, &after.table, row_key, samples).await?;
        let side = |Opened { materialization, table, .. }| Side {
            materialization: materialization.id,
            rows: table.rows(),
            held: !materialization.status.published,
        };
        Ok(Comparison { key: asset.key.clone(), before: side(before), after: side(after), diff })
    }
}
