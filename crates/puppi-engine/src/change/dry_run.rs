//! What a deploy would do, found out without changing anything.

use std::collections::HashSet;

use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::deployment::Manifest;
use puppi_core::declare::graph::Graph;
use puppi_core::declare::schema_change::{self, SchemaChange};
use puppi_core::judge::contract;
use puppi_core::plan::lineage::LinkedColumn;
use puppi_core::{AssetKey, DeploymentId, Error, Result};
use puppi_project::Loaded;
use serde::Serialize;
use ts_rs::TS;

use super::deploy::{find_deployment, recheck};
use crate::inspect::expected_columns::{Planned, States, Unplannable};
use crate::project::nothing_deployed;
use crate::{Activation, DeploymentChoice, DeploymentSummary, Project};

#[derive(Debug, Serialize, TS)]
pub struct Forecast {
    /// Always true. It tells this from an activation, whose fields it shares.
    pub dry_run: bool,
    #[serde(flatten)]
    pub activation: Activation,
    #[serde(flatten)]
    pub changes: Changes,
    /// SQL models that would not plan against their inputs' columns, and why.
    pub unplannable: Vec<Unplannable>,
    /// The assets that cannot be built whatever their inputs are, and why.
    pub refused: Vec<Unplannable>,
    /// SQL models that could not be planned, since nothing tells what columns an input has.
    pub not_judged: Vec<AssetKey>,
    /// The columns that it drops, changes or finds at fault, each with those that it feeds now.
    pub reaches: Vec<ColumnReach>,
    /// How many contracts had a latest to be held against.
    pub compared: usize,
    /// The assets whose contract had none.
    pub not_compared: Vec<AssetKey>,
}

#[derive(Debug, Serialize, TS)]
pub struct AssetChange {
    pub key: AssetKey,
    pub schema: Vec<SchemaChange>,
}

#[derive(Debug, Serialize, TS)]
pub struct ColumnReach {
    pub key: AssetKey,
    pub column: String,
    pub feeds: Vec<LinkedColumn>,
}

/// How one deployment's assets differ from another's.
#[derive(Debug, Serialize, TS)]
pub struct Changes {
    pub added: Vec<AssetKey>,
    pub removed: Vec<AssetKey>,
    pub changed: Vec<AssetChange>,
}

impl Changes {
    fn between(old: &Graph, new: &Graph) -> Self {
        let only_in =
            |one: &Graph, other: &Graph| one.keys().filter(|key| other.get(key.as_str()).is_none()).cloned().collect();
        let changed = new.iter().filter_map(|asset| {
            let before = old.get(asset.key.as_str())?;
            let schema = schema_change::between(before.schema(), asset.schema());
            let moved = Asset { declared_at: asset.declared_at.clone(), ..before.clone() };
            (moved != *asset).then(|| AssetChange { key: asset.key.clone(), schema })
        });
        Self { added: only_in(new, old), removed: only_in(old, new), changed: changed.collect() }
    }
}

#[derive(Debug, Serialize, TS)]
pub struct DeploymentDetail {
    #[serde(flatten)]
    pub summary: DeploymentSummary,
    /// Against the deployment that was made before it.
    pub changes: Changes,
}

impl Project {
    pub async fn deployment(&self, id: DeploymentId) -> Result<DeploymentDetail> {
        let mut catalog = self.look().await?.ok_or_else(nothing_deployed)?;
        let new = find_deployment(&mut catalog, id).await?.manifest.assets;
        let mut since = catalog.deployments().await?.into_iter().skip_while(|summary| summary.id != id);
        let summary =
            since.next().ok_or_else(|| Error::not_found(format!("{id} is a deployment of another environment")))?;
        let old = catalog.deployment(since.next().map(|own| own.id).unwrap_or_default()).await?;
        let old = old.map(|old| old.manifest.assets).unwrap_or_default();
        Ok(DeploymentDetail { summary, changes: Changes::between(&old, &new) })
    }

    pub async fn forecast_deploy(&self) -> Result<Forecast> {
        let Loaded { manifest, refused, .. } = self.load().await?;
        let mut forecast = self.forecast(&manifest).await?;
        forecast.not_judged.retain(|key| refused.iter().all(|(own, _)| own != key));
        forecast.refused = refused.into_iter().map(|(key, error)| Unplannable { key, error }).collect();
        Ok(forecast)
    }

    pub async fn forecast_activation(&self, target: DeploymentChoice) -> Result<Forecast> {
        let deployment = target.find(&mut self.look().await?.ok_or_else(nothing_deployed)?).await?;
        self.forecast(&deployment.manifest).await
    }

    async fn forecast(&self, manifest: &Manifest) -> Result<Forecast> {
        let (active, mut states) = match self.look().await? {
            Some(mut catalog) => (catalog.active().await?, catalog.states().await?),
            None => Default::default(),
        };
        let (before, new) = (active.as_ref().map(|active| active.id), &manifest.assets);
        let old = active.map(|active| active.manifest.assets).unwrap_or_default();
        let has_latest = |key: &&AssetKey| states.get(*key).is_some_and(|state| state.latest.is_some());
        let (compared, not_compared): (Vec<_>, Vec<_>) =
            new.iter().filter(|asset| asset.contract.is_some()).map(|asset| &asset.key).partition(has_latest);
        let (changes, planned) =
            (Changes::between(&old, new), self.plan_models(&old, new, &states, &new.keys().collect()).await?);
        Ok(Forecast {
            dry_run: true,
            reaches: self.reaches([&old, new], &states, &planned, &changes).await?,
            changes,
            unplannable: planned.unplannable,
            refused: Vec::new(),
            not_judged: planned.not_judged,
            compared: compared.len(),
            not_compared: not_compared.into_iter().cloned().collect(),
            activation: recheck(manifest, &mut states, before, DeploymentId(0)).0,
        })
    }

    /// What reads the columns that the new deployment drops, changes or finds at fault.
    async fn reaches(
        &self,
        [old, new]: [&Graph; 2],
        states: &States,
        planned: &Planned,
        changes: &Changes,
    ) -> Result<Vec<ColumnReach>> {
        let breaking = changes.changed.iter().flat_map(|own| {
            own.schema.iter().filter(|change| change.breaking).map(|change| (&own.key, &change.column))
        });
        let mut columns = breaking.map(|(key, column)| (key.clone(), column.clone())).collect_vec();
        for asset in new.iter() {
            let Some(latest) = states.get(&asset.key).and_then(|state| state.latest.as_ref()) else { continue };
            let (stored, now) = (&latest.write.observed, planned.tables.get(asset.key.as_str()).ok());
            let now = now.map(|table| table.columns().iter().map(|own| &own.name).collect::<HashSet<_>>());
            let dropped = stored
                .columns
                .iter()
                .map(|own| own.name.clone())
                .filter(|name| now.as_ref().is_some_and(|now| !now.contains(name)));
            let faults = contract::judge(asset, stored).into_iter().flat_map(|verdict| verdict.problems);
            let faults = faults.map(|problem| problem.column_fault.column).filter(|_| !latest.quarantined());
            columns.extend(dropped.chain(faults).map(|column| (asset.key.clone(), column)));
        }
        let lineage = self.lineage_below(old, states, columns.iter().map(|(key, _)| key).collect()).await?;
        let is_kept = |own: &LinkedColumn| new.get(own.key.as_str()).is_some();
        let reach = |(key, column): &(AssetKey, String)| ColumnReach {
            key: key.clone(),
            column: column.clone(),
            feeds: lineage.feeds(key, column).into_iter().filter(is_kept).collect(),
        };
        Ok(columns.iter().unique().map(reach).filter(|own| !own.feeds.is_empty()).collect())
    }
}
