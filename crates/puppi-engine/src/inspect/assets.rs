//! The state of assets: from the catalog, and for staleness, from what their code read.

use std::collections::HashMap;

use itertools::Itertools;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::graph::Graph;
use puppi_core::declare::schema::{Column, Schema};
use puppi_core::judge::contract;
use puppi_core::judge::result::CheckResult;
use puppi_core::plan::staleness::{self, Staleness};
use puppi_core::state::asset_state::AssetState;
use puppi_core::state::event::LoggedEvent;
use puppi_core::state::materialization::Materialization;
use puppi_core::{AssetKey, MaterializationId, Result, RunId, Timestamp};
use serde::Serialize;

use crate::Project;
use crate::run::outside::Outside;
use crate::secrets::Secrets;
use crate::store::reading::newest_or;

#[derive(Debug, Serialize)]
pub struct AssetSummary {
    pub key: AssetKey,
    pub staleness: &'static str,
    pub stale_reason: Option<String>,
    /// Of latest.
    pub quarantined: bool,
    pub latest: Option<MaterializationId>,
    pub held: Option<MaterializationId>,
    /// The checks that quarantine latest, that only warn on it, and that hold the held write.
    pub quarantined_by: Vec<String>,
    pub warnings: Vec<String>,
    pub held_by: Vec<String>,
    /// Of latest.
    pub rows: Option<u64>,
    pub built_at: Option<Timestamp>,
    pub role: Role,
    pub producer: String,
    pub inputs: Vec<AssetKey>,
    pub incremental: bool,
    pub schedule: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct AssetDetail {
    #[serde(flatten)]
    pub summary: AssetSummary,
    pub description: Option<String>,
    pub declared_at: String,
    /// A destination's path or table.
    pub delivers_to: Option<String>,
    pub schema: Option<Vec<Column>>,
    /// Newest first, as is the history.
    pub materializations: Vec<MaterializationSummary>,
    pub history: Vec<LoggedEvent>,
}

#[derive(Debug, Serialize)]
pub struct MaterializationSummary {
    pub id: MaterializationId,
    pub rows: u64,
    pub quarantined: bool,
    pub columns: Vec<ColumnSummary>,
    /// The verdicts now in force.
    pub checks: Vec<CheckResult>,
    pub created_at: Timestamp,
    pub run: Option<RunId>,
    /// Whether it has been latest.
    pub published: bool,
    /// How many rows an incremental write brought, and its cursor.
    pub batch: Option<u64>,
    pub cursor: Option<String>,
    /// The columns that break the active contract.
    pub mismatches: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ColumnSummary {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}

impl Project {
    /// The assets of the active deployment, in dependency order.
    pub async fn assets(&self) -> Result<Vec<AssetSummary>> {
        let Some(mut catalog) = self.look().await? else { return Ok(Vec::new()) };
        let Some(deployment) = catalog.active().await? else { return Ok(Vec::new()) };
        let (graph, states) = (&deployment.manifest.assets, catalog.states().await?);
        let staleness = self.staleness(graph, &states);
        Ok(graph.iter().map(|asset| summarise(asset, states.get(&asset.key), &staleness[&asset.key])).collect())
    }

    pub async fn asset(&self, key: &str) -> Result<AssetDetail> {
        let (mut catalog, deployment) = self.look_deployed().await?;
        let (graph, states) = (&deployment.manifest.assets, catalog.states().await?);
        let asset = graph.find(key)?;
        let stored = catalog.history(&asset.key).await?.into_values().rev().filter(|stored| !stored.status.removed);
        Ok(AssetDetail {
            summary: summarise(asset, states.get(&asset.key), &self.staleness(graph, &states)[&asset.key]),
            description: asset.description.clone(),
            declared_at: asset.declared_at.clone(),
            delivers_to: asset.producer.destination().map(puppi_connect::sink).transpose()?.map(|sink| sink.name()),
            schema: asset.schema().map(|schema| schema.columns.clone()),
            materializations: stored.map(|stored| MaterializationSummary::of(&stored, asset)).collect(),
            history: catalog.events(&asset.key).await?.into_iter().rev().collect(),
        })
    }

    fn staleness<'g>(
        &self,
        graph: &'g Graph,
        states: &HashMap<AssetKey, AssetState>,
    ) -> HashMap<&'g AssetKey, Staleness> {
        let outside = Outside::new(self.root(), Secrets::new(self.root()).into());
        staleness::of_all(graph, states, |reads| outside.digest(reads))
    }

    /// The tightest schema that a write satisfies: the one named, or else the held write, or else latest.
    pub async fn observed_schema(
        &self,
        key: &str,
        id: Option<MaterializationId>,
    ) -> Result<(MaterializationId, Schema)> {
        let (mut catalog, deployment) = self.look_deployed().await?;
        let asset = deployment.manifest.assets.find_table(key)?;
        let examined = newest_or(&mut catalog, &asset.key, id).await?;
        let mut schema = examined.write.observed.to_schema();
        // A column of nothing but nulls has no type to report, so it keeps the one that it was given.
        for (column, observed) in schema.columns.iter_mut().zip(&examined.write.observed.columns) {
            column.kind = asset
                .schema()
                .and_then(|declared| declared.kind_of(&column.name))
                .filter(|_| observed.types.is_empty())
                .unwrap_or(column.kind);
        }
        Ok((examined.id, schema))
    }
}

fn summarise(asset: &Asset, state: Option<&AssetState>, staleness: &Staleness) -> AssetSummary {
    let (latest, held) = (state.and_then(|state| state.latest.as_ref()), state.and_then(|state| state.held.as_ref()));
    let named = |write: Option<&Materialization>, wanted: fn(&CheckResult) -> bool| {
        let checks = write.into_iter().flat_map(|write| write.status.verdicts.checks());
        checks.filter(|check| wanted(check)).map(|check| check.name.clone()).collect()
    };
    AssetSummary {
        key: asset.key.clone(),
        staleness: staleness.name(),
        stale_reason: if let Staleness::Stale(reason) = staleness { Some(reason.to_string()) } else { None },
        quarantined: latest.is_some_and(Materialization::quarantined),
        latest: latest.map(|latest| latest.id),
        held: held.map(|held| held.id),
        quarantined_by: named(latest, CheckResult::blocks),
        warnings: named(latest, CheckResult::warns),
        held_by: named(held, CheckResult::blocks),
        rows: latest.map(|latest| latest.write.observed.rows),
        built_at: latest.map(|latest| latest.write.at),
        role: asset.role,
        producer: asset.producer_name().to_owned(),
        inputs: asset.inputs.clone(),
        incremental: asset.incremental.is_some(),
        schedule: asset.schedule.as_ref().map(ToString::to_string),
    }
}

impl MaterializationSummary {
    fn of(stored: &Materialization, asset: &Asset) -> Self {
        let observed = &stored.write.observed;
        let problems = contract::judge(asset, observed).into_iter().flat_map(|verdict| verdict.problems);
        Self {
            id: stored.id,
            rows: observed.rows,
            quarantined: stored.quarantined(),
            columns: observed
                .columns
                .iter()
                .map(|column| ColumnSummary { name: column.name.clone(), kind: column.spelling() })
                .collect(),
            checks: stored.status.verdicts.checks().to_vec(),
            created_at: stored.write.at,
            run: stored.write.run,
            published: stored.status.published,
            batch: stored.write.increment.as_ref().map(|increment| increment.batch),
            cursor: stored.write.cursor().map(ToString::to_string),
            mismatches: problems.map(|problem| problem.column_fault.column).dedup().collect(),
        }
    }
}
