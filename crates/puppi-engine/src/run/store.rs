//! Where a run's results go: the catalog and real storage, or for a local run, nowhere that lasts.

use std::sync::Arc;

use chrono::Utc;
use futures::TryStreamExt;
use parking_lot::Mutex;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::plan::decision::{Candidate, Decision};
use puppi_core::state::attempt::{Attempt, AttemptStatus, Run};
use puppi_core::state::materialization::{Materialization, Write, WriteStatus};
use puppi_core::{Action, AssetKey, DeploymentId, Error, Result, RunId, Stop};
use puppi_table::{ExportFormat, Progress, Staging, Storage};

use super::attempt_context::AttemptContext;
use super::base::BaseWrite;
use super::checked::CheckedWrite;
use super::context::RunContext;
use super::inputs::Built;
use super::record::AttemptRecord;
use super::{ActiveRun, Inputs};
use crate::locks::AssetLock;
use crate::{Project, Report, Sample, alerts};

const PREVIEW_ROWS: u64 = 5;

pub(super) enum RunStore {
    Catalog { run: RunId, deployment: DeploymentId },
    Scratch { storage: Storage, built: Mutex<Built> },
}

impl RunStore {
    /// One attempt at an asset at a time, across processes.
    pub async fn lock_asset(&self, project: &Project, key: &AssetKey) -> Result<AssetLock> {
        match self {
            Self::Catalog { .. } => {
                project.locks().await?.lock_asset(key, &|| project.report(Report::Waiting { asset: key })).await
            }
            Self::Scratch { .. } => Ok(Box::pin(async {})),
        }
    }

    /// The asset's inputs and base, from one moment of the catalog.
    #[tracing::instrument(skip_all)]
    pub async fn begin(&self, run: &ActiveRun, asset: &Asset) -> Result<(Inputs, BaseWrite), Stop> {
        let mut reading = run.context.project.try_reading().await?;
        let scratch = match self {
            Self::Catalog { .. } => None,
            Self::Scratch { built, .. } => Some(built.lock().clone()),
        };
        let inputs = Inputs::fix(reading.as_mut(), &run.context.manifest.assets, asset, scratch.as_ref()).await?;
        let Some(mut reading) = reading else { return Ok((inputs, BaseWrite::default())) };
        let base = BaseWrite::find(&mut reading, asset, &inputs, run.options.full_refresh).await?;
        reading.close().await?;
        Ok((inputs, base))
    }

    /// Room for the attempt's files.
    pub async fn stage(
        &self,
        AttemptContext { context, asset, base, .. }: &AttemptContext<'_>,
    ) -> Result<Arc<Staging>> {
        let storage = match self {
            Self::Catalog { .. } => context.project.storage_to_change().await?,
            Self::Scratch { storage, .. } => storage,
        };
        let staging = context.project.stage(storage, &asset.key).await?;
        if base.latest.as_ref().is_some_and(|latest| !latest.write.observed.columns.is_empty()) {
            staging.follows_a_stored_file();
        }
        Ok(staging)
    }

    /// Records the attempt as it stands, and its log so far.
    pub async fn record(&self, project: &Project, record: &AttemptRecord) -> Result<()> {
        let Self::Catalog { run, .. } = self else { return Ok(()) };
        let mut catalog = project.catalog().await?.write().await?;
        record.save(&mut catalog, *run).await?;
        catalog.commit("attempt").await
    }

    pub async fn record_stop(&self, project: &Project, record: &AttemptRecord) {
        if let Err(error) = self.record(project, record).await {
            project.report(Report::Warning(&format!(
                "the attempt at {} could not be recorded: {error}",
                record.attempt.asset
            )));
        }
    }

    /// Ends an attempt that found nothing to build.
    pub async fn skip(&self, project: &Project, asset: &Asset, record: &mut AttemptRecord) -> Result<()> {
        record.end(AttemptStatus::Skipped);
        let Self::Catalog { run, .. } = self else { return Ok(()) };
        let mut commit = project.begin_commit().await?;
        let mut state = commit.catalog.state(&asset.key).await?;
        let change = state.skip(*run);
        commit.apply(&asset.key, &state, &change).await?;
        record.save(&mut commit.catalog, *run).await?;
        commit.finish("attempt").await.map(drop)
    }

    /// Ends an attempt with its write. In the catalog, that and all that it changes are one transaction.
    #[tracing::instrument(skip_all)]
    pub async fn commit(
        &self,
        work: &AttemptContext<'_>,
        record: &mut AttemptRecord,
        mut checked: CheckedWrite,
    ) -> Result<(), Stop> {
        let AttemptContext { asset, base, .. } = work;
        match self {
            Self::Catalog { run, deployment } => store(work, *run, *deployment, record, checked).await,
            Self::Scratch { built, .. } => {
                // Latest is judged as a deploy of the working tree would judge it.
                let mut latest = base.latest.clone();
                latest
                    .iter_mut()
                    .for_each(|latest| latest.status.verdicts.recheck_contract(asset, &latest.write.observed));
                let decision = checked.candidate.decide(asset, latest.as_ref());
                record.judged(&checked, &decision)?;
                let written = &checked.written;
                built.lock().insert(asset.key.clone(), (written.table(asset.schema()), written.content));
                Ok(())
            }
        }
    }

    /// Ends the run. A local run gives the first rows of all that it built, and saves the rest in `out`.
    pub async fn close(
        &self,
        active: &ActiveRun,
        record: &Run,
        attempts: &[Attempt],
    ) -> Result<Vec<(AssetKey, Sample)>> {
        let ActiveRun { context: RunContext { project, .. }, selection: order, options, .. } = active;
        let mut previews = Vec::new();
        match self {
            Self::Catalog { run, .. } => {
                let mut catalog = project.catalog().await?.write().await?;
                catalog.end_run(*run, record).await?;
                alerts::add(&mut catalog, alerts::of_run(*run, record.status, attempts)).await?;
                catalog.commit("run_end").await?;
            }
            Self::Scratch { built, .. } => {
                let built = std::mem::take(&mut *built.lock());
                for (key, (table, _)) in order.iter().filter_map(|key| built.get_key_value(key)) {
                    let rows = table
                        .read(0..PREVIEW_ROWS)
                        .map_ok(|batch| batch.to_rows().collect::<Vec<_>>())
                        .try_concat()
                        .await?;
                    previews.push((
                        key.clone(),
                        Sample { columns: table.columns().iter().map(|column| column.name.clone()).collect(), rows },
                    ));
                    if let Some(out) = &options.out {
                        let file = out.join(format!("{key}.parquet"));
                        puppi_connect::files::save(table, &file, ExportFormat::Parquet, &Progress::default()).await?;
                    }
                }
            }
        }
        Ok(previews)
    }
}

/// Publishes or holds a write, under the write lock and by the deployment that is active now.
async fn store(
    AttemptContext { context: RunContext { project, .. }, asset, base, .. }: &AttemptContext<'_>,
    run: RunId,
    deployment: DeploymentId,
    record: &mut AttemptRecord,
    mut checked: CheckedWrite,
) -> Result<(), Stop> {
    let (key, show) = (&asset.key, || Action::ShowAsset { key: asset.key.clone() });
    project.prepare_files(key, &mut checked.written, base.has_writes).await?;
    let mut commit = project.begin_commit().await?;
    let newer =
        if commit.catalog.active_id().await? == Some(deployment) { None } else { commit.catalog.active().await? };
    let declared = newer.as_ref().and_then(|newer| newer.manifest.assets.get(key.as_str())).unwrap_or(asset);
    let mut state = commit.catalog.state(key).await?;
    if state.moved_in != base.moved_in {
        let error = Error::failed(
            "latest was moved by a release or a rollback while this attempt ran, so its write was not stored",
        );
        return Err(error
            .action(show(), "shows what happened")
            .action(Action::run(key), "builds it again, if that is still wanted")
            .into());
    }
    let decision = checked.candidate.decide(declared, state.latest.as_ref());
    record.judged(&checked, &decision)?;
    let CheckedWrite { candidate: Candidate { write, verdicts, .. }, mut written, .. } = checked;
    let change = match decision {
        Decision::Store { .. } => {
            written.arrived.take_if(|_| !verdicts.quarantined());
            let write = Write { at: Utc::now(), run: Some(run), ..write };
            let id = commit.add_write(key, &write, written).await?;
            (record.attempt.materialization, record.attempt.delivered) = (Some(id), asset.role == Role::Destination);
            state.store(
                Materialization { id, write, status: WriteStatus { verdicts, ..WriteStatus::default() } },
                declared,
            )
        }
        _ => state.skip(run),
    };
    commit.apply(key, &state, &change).await?;
    record.save(&mut commit.catalog, run).await?;
    commit.finish("store").await.map_err(|error| error.action(show(), "tells whether the write was stored"))?;
    Ok(())
}
