//! The state of assets: from the catalog, and for staleness, from what their code read.

use std::collections::HashMap;

use itertools::Itertools;
use puppi_catalog::Transaction;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::graph::Graph;
use puppi_core::declare::schema::Column;
use puppi_core::judge::result::CheckResult;
use puppi_core::judge::{contract, proposal};
use puppi_core::plan::staleness::{self, Staleness};
use puppi_core::state::asset_state::AssetState;
use puppi_core::state::attempt::Failure;
use puppi_core::state::event::{EventKind, LoggedEvent};
use puppi_core::state::materialization::{Materialization, Write};
use puppi_core::{AssetKey, MaterializationId, Result, RunId, Timestamp};
use serde::Serialize;
use ts_rs::TS;

use super::partitions::{self, PartitionCounts, PartitionSummary};
use crate::Project;
use crate::store::reading::{never_built, newest_or};

#[derive(Debug, Serialize, TS)]
pub struct AssetSummary {
    pub key: AssetKey,
    #[ts(type = r#""missing" | "current" | "stale""#)]
    pub staleness: &'static str,
    pub stale_reason: Option<String>,
    /// Of latest.
    pub quarantined: bool,
    pub latest: Option<MaterializationId>,
    /// The held write that awaits a decision first, and all of them.
    pub held: Option<MaterializationId>,
    /// How many rows latest has set aside.
    pub set_aside: u64,
    pub held_writes: Vec<MaterializationId>,
    /// The delivered files of the first, and how many files wait.
    pub held_files: Vec<String>,
    pub waiting: usize,
    /// Its last attempt, if that failed.
    pub failure: Option<Failure>,
    /// The checks that quarantine latest, that only warn on it, and that hold the held write.
    pub quarantined_by: Vec<String>,
    pub warnings: Vec<String>,
    pub held_by: Vec<String>,
    /// The assets upstream of it that have a held write or a quarantined latest, up to ten.
    pub held_up_by: Vec<AssetKey>,
    /// Of latest.
    pub rows: Option<u64>,
    pub built_at: Option<Timestamp>,
    pub role: Role,
    pub producer: String,
    pub inputs: Vec<AssetKey>,
    pub tags: Vec<String>,
    pub incremental: bool,
    pub partition_counts: Option<PartitionCounts>,
    pub schedule: Option<String>,
}

#[derive(Debug, Serialize, TS)]
pub struct AssetDetail {
    #[serde(flatten)]
    pub summary: AssetSummary,
    pub description: Option<String>,
    pub declared_at: String,
    /// The assets that read it.
    pub dependents: Vec<AssetKey>,
    /// A destination's path or table.
    pub delivers_to: Option<String>,
    pub schema: Option<Vec<Column>>,
    /// Oldest first.
    pub partitions: Vec<PartitionSummary>,
    /// Newest first, as is the history. Of the tables that partitions have made, only latest is among them.
    pub materializations: Vec<MaterializationSummary>,
    pub history: Vec<LoggedEvent>,
}

#[derive(Debug, Serialize, TS)]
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
    /// The delivered files that it was held for.
    pub files: Vec<String>,
    pub partition: Option<String>,
    /// The columns that break the active contract.
    pub mismatches: Vec<String>,
}

#[derive(Debug, Serialize, TS)]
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
        Ok(self.summaries(&mut catalog, &deployment.manifest.assets).await?.into_iter().map(|(own, _)| own).collect())
    }

    pub async fn asset(&self, key: &str) -> Result<AssetDetail> {
        let (mut catalog, deployment) = self.look_deployed().await?;
        let graph = &deployment.manifest.assets;
        let asset = graph.find(key)?;
        let summary = self.summaries(&mut catalog, graph).await?.into_iter().find(|(own, _)| own.key == asset.key);
        let (summary, partitions) = summary.ok_or_else(|| never_built(&asset.key))?;
        let (all, mut history) = (catalog.history(&asset.key).await?, catalog.events(&asset.key).await?);
        let write_of = |logged: &LoggedEvent| all.get(&logged.event.materialization).map(|own| &own.write);
        history.retain(|logged| {
            let is_routine = matches!(logged.event.kind, EventKind::Published { .. } | EventKind::Removed);
            !is_routine || write_of(logged).is_none_or(|write| write.part_change.is_none())
        });
        let named = |logged: LoggedEvent| LoggedEvent {
            partition: write_of(&logged).and_then(Write::partition_name),
            ..logged
        };
        let is_listed = |own: &&Materialization| own.write.part_change.is_none() || Some(own.id) == summary.latest;
        let stored = all.values().rev().filter(|own| !own.status.removed && !own.write.is_copy).filter(is_listed);
        let materializations = stored.map(|stored| MaterializationSummary::of(stored, asset)).collect();
        Ok(AssetDetail {
            summary,
            partitions,
            description: asset.description.clone(),
            declared_at: asset.declared_at.clone(),
            dependents: graph.iter().filter(|own| own.inputs.contains(&asset.key)).map(|own| own.key.clone()).collect(),
            delivers_to: asset.producer.destination().map(puppi_connect::sink).transpose()?.map(|sink| sink.name()),
            schema: asset.schema().map(|schema| schema.columns.to_vec()),
            materializations,
            history: history.into_iter().rev().map(named).collect(),
        })
    }

    /// Of these declarations, those that are stale or missing.
    pub(crate) async fn not_current(&self, graph: &Graph) -> Result<Vec<AssetKey>> {
        let Some(mut catalog) = self.look().await? else { return Ok(graph.keys().cloned().collect()) };
        let all = self.summaries(&mut catalog, graph).await?.into_iter().map(|(own, _)| own);
        Ok(all.filter(|own| own.staleness != Staleness::Current.name()).map(|own| own.key).collect())
    }

    pub(crate) async fn summaries(
        &self,
        catalog: &mut Transaction,
        graph: &Graph,
    ) -> Result<Vec<(AssetSummary, Vec<PartitionSummary>)>> {
        let states = catalog.states().await?;
        self.summaries_of(catalog, graph, &states).await
    }

    pub(crate) async fn summaries_of(
        &self,
        catalog: &mut Transaction,
        graph: &Graph,
        states: &HashMap<AssetKey, AssetState>,
    ) -> Result<Vec<(AssetSummary, Vec<PartitionSummary>)>> {
        let (inboxes, mut failures) = (catalog.inboxes().await?, catalog.failures().await?);
        let outside = self.outside();
        let mut of_partitions = HashMap::new();
        for asset in graph.iter().filter(|asset| asset.partition.is_some()).collect_vec() {
            of_partitions.insert(asset.key.clone(), partitions::summaries(catalog, graph, asset, &outside).await?);
        }
        let reason = |key: &AssetKey| partitions::reason(of_partitions.get(key)?);
        let staleness = staleness::of_all(graph, states, reason, |reads| outside.digest(reads));
        let awaits_decision = |key: &AssetKey| states.get(key).is_some_and(|state| state.in_question().is_some());
        let mut held_up_by = graph.marked_upstream(awaits_decision, 10);
        let summary = |asset @ Asset { key, .. }: &Asset| {
            let waiting = inboxes.get(key).map_or(0, |inbox| inbox.waiting.len());
            let summary = summarise(asset, states.get(key), &staleness[key], waiting, failures.remove(key));
            let partitions = of_partitions.remove(key).unwrap_or_default();
            let partition_counts =
                asset.partition.as_ref().map(|own| PartitionCounts::of(own.calendar.by, &partitions));
            (
                AssetSummary { held_up_by: held_up_by.remove(key).unwrap_or_default(), partition_counts, ..summary },
                partitions,
            )
        };
        Ok(graph.iter().map(summary).collect())
    }

    /// For a held write, the smallest change to the schema that fits both it and latest. For the write named, or with
    /// nothing to fit it to, the tightest schema that it satisfies.
    pub async fn propose_schema(&self, key: &str, id: Option<MaterializationId>) -> Result<ProposedSchema> {
        let (mut catalog, deployment) = self.look_deployed().await?;
        let graph = &deployment.manifest.assets;
        let asset = graph.find_table(key)?;
        let (examined, state) = (newest_or(&mut catalog, &asset.key, id).await?, catalog.state(&asset.key).await?);
        let latest = state.latest.filter(|latest| id.is_none() && latest.id != examined.id);
        let schema = match &latest {
            Some(latest) => {
                let (held, of_batch) = (&examined.write.observed, catalog.contents(examined.id).await?.files.pop());
                let order: Vec<_> = match of_batch.and_then(|file| file.columns) {
                    Some(own) => own.into_iter().map(|(column, _)| column.name).collect(),
                    None => held.columns.iter().map(|column| column.name.clone()).collect(),
                };
                proposal::fitting(asset, &latest.write.observed, held, &order, |name| {
                    proposal::is_in_use(graph, asset, name)
                })
            }
            None => proposal::tightest(&examined.write.observed, asset.schema()),
        };
        let column = |own @ Column { name, optional, renamed_from, .. }: &Column| ProposedColumn {
            name: name.clone(),
            kind: own.spelling(),
            optional: *optional,
            renamed_from: renamed_from.clone(),
        };
        Ok(ProposedSchema {
            key: asset.key.clone(),
            materialization: examined.id,
            also_fits: latest.map(|latest| latest.id),
            columns: schema.columns.iter().map(column).collect(),
            declaration: puppi_project::frontend(&asset.language)?.spell_schema(&schema),
        })
    }
}

#[derive(Debug, Serialize, TS)]
pub struct ProposedSchema {
    pub key: AssetKey,
    pub materialization: MaterializationId,
    pub also_fits: Option<MaterializationId>,
    pub columns: Vec<ProposedColumn>,
    pub declaration: String,
}

/// As the `schema` option takes it.
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct ProposedColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renamed_from: Vec<String>,
}

fn summarise(
    asset: &Asset,
    state: Option<&AssetState>,
    staleness: &Staleness,
    waiting: usize,
    failure: Option<Failure>,
) -> AssetSummary {
    let (latest, held) = (state.and_then(|state| state.latest.as_ref()), state.and_then(AssetState::first_held));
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
        set_aside: state.map_or(0, AssetState::set_aside),
        held_writes: state.into_iter().flat_map(|state| &state.held).map(|held| held.id).collect(),
        held_files: held.map(|held| held.write.file_names()).unwrap_or_default(),
        waiting,
        failure,
        quarantined_by: named(latest, CheckResult::blocks),
        warnings: named(latest, CheckResult::warns),
        held_by: named(held, CheckResult::blocks),
        held_up_by: Vec::new(),
        rows: latest.map(|latest| latest.write.observed.rows),
        built_at: latest.map(|latest| latest.write.at),
        role: asset.role,
        producer: asset.producer_name().to_owned(),
        inputs: asset.inputs.clone(),
        tags: asset.tags.clone(),
        incremental: asset.incremental.is_some(),
        partition_counts: None,
        schedule: asset.schedule.as_ref().map(ToString::to_string),
    }
}

impl MaterializationSummary {
    fn of(stored: &Materialization, asset: &Asset) -> Self {
        let observed = &*stored.write.observed.renamed(asset.schema());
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
            files: stored.write.file_names(),
            partition: stored.write.partition_name(),
            mismatches: problems.map(|problem| problem.column_fault.column).dedup().collect(),
        }
    }
}
