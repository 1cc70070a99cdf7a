//! Where a run's results go: the catalog and real storage, or for a local run, nowhere that lasts.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use parking_lot::Mutex;
use puppi_core::declare::asset::Asset;
use puppi_core::state::attempt::{Attempt, AttemptStatus, Run};
use puppi_core::{AssetKey, DeploymentId, Result, RunId, Stop};
use puppi_table::{ExportFormat, Progress, Staging, Storage};

use super::attempt_context::AttemptContext;
use super::base::BaseWrite;
use super::checked_write::CheckedWrite;
use super::context::RunContext;
use super::inputs::Built;
use super::record::{AttemptRecord, FIRST_HEARTBEAT};
use super::{ActiveRun, Inputs, outcome};
use crate::locks::AssetLock;
use crate::{Project, Report, Sample, alerts};

const PREVIEW_ROWS: u64 = 5;

pub(super) enum RunStore {
    /// `unsaved` has the attempts that have ended and are to be saved with a later one: those that changed nothing, and
    /// those that could not reach the catalog.
    Catalog {
        run: RunId,
        deployment: DeploymentId,
        unsaved: Mutex<Vec<AttemptRecord>>,
    },
    Scratch {
        storage: Storage,
        built: Mutex<Built>,
    },
}

impl RunStore {
    /// One attempt at an asset at a time, across processes.
    pub async fn lock_asset(&self, project: &Project, key: &AssetKey) -> Result<AssetLock> {
        let Self::Catalog { run, .. } = self else { return Ok(AssetLock::of(())) };
        let locks = project.locks().await?;
        let name = if project.writes_of().is_production() {
            key.to_string()
        } else {
            format!("{key}@{}", project.writes_of())
        };
        let lock = locks.lock_asset(&name, &|| project.report(Report::Waiting { asset: key })).await?;
        if lock.follows_a_lapse {
            project.report(Report::Warning(
                "this process's lease on the catalog had lapsed, and it goes on with a new one",
            ));
            let reopen = async {
                let mut catalog = project.catalog().await?.write().await?;
                catalog.reopen_run(*run, locks.name()).await?;
                catalog.commit("run_start").await
            };
            // The run's end is recorded either way.
            let _ = reopen.await;
        }
        Ok(lock)
    }

    /// The asset's inputs and base, from one moment of the catalog.
    #[tracing::instrument(skip_all)]
    pub async fn begin(&self, run: &ActiveRun, asset: &Asset, full_refresh: bool) -> Result<(Inputs, BaseWrite), Stop> {
        let mut reading = run.context.project.try_reading().await?;
        let scratch = self.built().map(|built| built.lock().clone());
        let inputs = Inputs::fix(reading.as_mut(), &run.context.manifest.assets, asset, scratch.as_ref()).await?;
        let Some(mut reading) = reading else { return Ok((inputs, BaseWrite::default())) };
        // A history that is lost cannot be had again, so a refresh of everything leaves it alone.
        let full_refresh = full_refresh && (!asset.resists_refresh() || run.named.contains(&asset.key));
        let base = BaseWrite::find(&mut reading, asset, None, &inputs, full_refresh).await?;
        reading.close().await?;
        Ok((inputs, base))
    }

    /// What a local run has built so far.
    pub fn built(&self) -> Option<&Mutex<Built>> {
        if let Self::Scratch { built, .. } = self { Some(built) } else { None }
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
        let Self::Catalog { run, unsaved, .. } = self else { return Ok(()) };
        let mut catalog = project.catalog().await?.write().await?;
        let earlier = std::mem::take(&mut *unsaved.lock());
        let save = async {
            for own in earlier.iter().chain([record]) {
                own.save(&mut catalog, *run).await?;
            }
            catalog.commit("attempt").await
        };
        save.await.inspect_err(|_| unsaved.lock().extend(earlier))
    }

    /// Ends an attempt that has changed nothing. One that was too quick to show as running costs no commit.
    pub async fn pass_over(&self, project: &Project, record: &mut AttemptRecord) -> Result<()> {
        record.end(AttemptStatus::Skipped);
        match self {
            Self::Catalog { unsaved, .. } if record.began.elapsed() < FIRST_HEARTBEAT && record.attempt.number == 1 => {
                unsaved.lock().push(record.clone());
                Ok(())
            }
            _ => self.record(project, record).await,
        }
    }

    pub async fn record_stop(&self, project: &Project, record: &AttemptRecord) {
        if let Err(error) = self.record(project, record).await {
            project.report(Report::Warning(&format!(
                "the attempt at {} could not be recorded: {error}",
                record.attempt.asset
            )));
            if let Self::Catalog { unsaved, .. } = self {
                unsaved.lock().push(record.clone());
            }
        }
    }

    /// Ends an attempt that found nothing to build.
    pub async fn skip(&self, work: &AttemptContext<'_>, record: &mut AttemptRecord) -> Result<()> {
        let (project, asset) = (&work.context.project, work.asset);
        if work.base.held.is_empty() {
            return self.pass_over(project, record).await;
        }
        record.end(AttemptStatus::Skipped);
        let Self::Catalog { run, .. } = self else { return Ok(()) };
        let mut commit = project.begin_commit().await?;
        let mut state = commit.catalog.state(&asset.key).await?;
        let change = state.skip(*run, &HashSet::new());
        commit.apply(&asset.key, &change).await?;
        record.save(&mut commit.catalog, *run).await?;
        commit.finish("attempt").await.map(drop)
    }

    /// Publishes or holds a write. In the catalog, that and all that it changes are one transaction.
    /// The attempt ends with it, unless files are left.
    #[tracing::instrument(skip_all)]
    pub async fn commit(
        &self,
        active: &ActiveRun,
        work: &mut AttemptContext<'_>,
        record: &mut AttemptRecord,
        checked: CheckedWrite,
    ) -> Result<(), Stop> {
        match self {
            Self::Catalog { run, deployment, .. } => {
                outcome::store(work, *run, *deployment, record, checked).await?;
                if !record.has_ended() {
                    work.base = self.begin(active, work.asset, false).await?.1;
                    work.base.locate_files().await?;
                }
                Ok(())
            }
            Self::Scratch { built, .. } => outcome::keep_in_memory(work, built, record, checked),
        }
    }

    /// Ends an attempt whose other files have to wait.
    pub async fn keep_waiting(&self, work: &mut AttemptContext<'_>, record: &mut AttemptRecord) -> Result<(), Stop> {
        let run = if let Self::Catalog { run, .. } = self { Some(*run) } else { None };
        let staging = self.stage(work).await?;
        outcome::keep_waiting(work, run, record, staging).await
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
            Self::Catalog { run, unsaved, .. } => {
                let (mut catalog, unsaved) = (project.catalog().await?.write().await?, unsaved.lock().clone());
                for attempt in unsaved {
                    attempt.save(&mut catalog, *run).await?;
                }
                catalog.end_run(*run, record).await?;
                alerts::note_failures(&mut catalog, *run, &active.context.manifest.assets, attempts).await?;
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
