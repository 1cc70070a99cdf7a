//! Where a run's results go: the catalog and real storage, or for a local run, nowhere that lasts.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use chrono::Utc;
use futures::TryStreamExt;
use parking_lot::Mutex;
use puppi_catalog::Transaction;
use puppi_core::asset::Asset;
use puppi_core::attempt::{Attempt, AttemptStatus, LogLevel, Run};
use puppi_core::judgement::Judgement;
use puppi_core::materialization::{InputVersion, Materialization, Standing, Write};
use puppi_core::state::AssetState;
use puppi_core::{AssetKey, Context, DeploymentId, Error, MaterializationId, Result, RunId};
use puppi_table::{ExportFormat, Exporter, Staging, Storage, Table, Tables, Written};

use super::workshop::Workshop;
use super::{Inputs, Log};
use crate::presence::Lock;
use crate::{Project, Report, Sample};

const PREVIEW_ROWS: u64 = 5;

pub(super) enum Ledger {
    Catalog { run: RunId, deployment: DeploymentId },
    Scratch { storage: Storage, built: Mutex<HashMap<AssetKey, (Table, Written)>> },
}

/// An attempt in progress.
pub(super) struct Entry {
    pub place: usize,
    pub attempt: Attempt,
    pub log: Arc<Log>,
}

impl Entry {
    fn end(&mut self, status: AttemptStatus) {
        (self.attempt.status, self.attempt.finished_at) = (status, Some(Utc::now()));
    }

    pub fn fail(&mut self, status: AttemptStatus, error: &Error) {
        let message = self.log.clean(error.to_string());
        if status == AttemptStatus::Failed {
            self.log.keep(LogLevel::Error, message.clone());
        }
        (self.attempt.error, self.attempt.materialization) = (Some(message), None);
        self.end(status);
    }

    /// Ends the attempt by its verdicts. If a check threw, the write is kept only where another check holds it.
    fn judged(&mut self, judgement: &Judgement, thrown: Option<Error>) -> Result<()> {
        self.attempt.checks = judgement.checks().to_vec();
        match thrown {
            Some(error) if judgement.has_blocking_failure() => self.fail(AttemptStatus::Failed, &error),
            Some(error) => return Err(error),
            None => {
                self.end(if judgement.quarantined() { AttemptStatus::FailedByCheck } else { AttemptStatus::Success })
            }
        }
        Ok(())
    }

    async fn save(&self, catalog: &mut Transaction, run: RunId) -> Result<()> {
        catalog.put_attempt(run, self.place, &self.attempt).await?;
        catalog.add_log(run, &self.log.take_unsaved()).await
    }
}

pub(super) enum Ending {
    Blocked(String),
    Skipped,
    Written(Box<Product>),
}

/// A checked write that is not yet stored.
pub(super) struct Product {
    pub written: Written,
    pub judgement: Judgement,
    /// What the first check that threw, threw.
    pub thrown: Option<Error>,
    pub inputs: BTreeMap<AssetKey, InputVersion>,
    pub volatile: bool,
    /// Latest, when the attempt began.
    pub replaces: Option<MaterializationId>,
}

impl Ledger {
    pub async fn open(project: &Project, run: &mut Run) -> Result<Self> {
        let presence = project.presence().await?;
        let Some(deployment) = run.deployment else {
            return Ok(Self::Scratch {
                storage: Storage::scratch(&presence.scratch().join("data"))?,
                built: Mutex::default(),
            });
        };
        let mut catalog = project.catalog().await?.write().await?;
        let id = catalog.add_run(run, presence.name()).await?;
        catalog.commit("run_start").await?;
        run.id = Some(id);
        Ok(Self::Catalog { run: id, deployment })
    }

    /// One attempt at an asset at a time, across processes.
    pub async fn take_turn(&self, project: &Project, key: &AssetKey) -> Result<Option<Lock>> {
        match self {
            Self::Catalog { .. } => project
                .presence()
                .await?
                .take_turn(key, || project.report(Report::Waiting { asset: key }))
                .await
                .map(Some),
            Self::Scratch { .. } => Ok(None),
        }
    }

    /// The asset's state and its inputs, from one moment of the catalog.
    pub async fn begin(&self, workshop: &Workshop, asset: &Asset) -> Result<(AssetState, Result<Inputs, String>)> {
        let mut reading = workshop.project.try_reading().await?;
        let state = match &mut reading {
            Some(reading) => reading.catalog.state(&asset.key).await?,
            None => AssetState::default(),
        };
        let graph = &workshop.manifest.assets;
        let inputs = match self {
            Self::Catalog { .. } => Inputs::fix(reading.as_mut(), graph, asset, None).await?,
            Self::Scratch { built, .. } => {
                let mut scratch = Tables::default();
                built.lock().iter().for_each(|(key, (table, _))| scratch.insert(key.as_str(), table));
                Inputs::fix(reading.as_mut(), graph, asset, Some(&scratch)).await?
            }
        };
        Ok((state, inputs))
    }

    pub async fn stage(&self, project: &Project, key: &AssetKey) -> Result<Arc<Staging>> {
        let storage = match self {
            Self::Catalog { .. } => project.storage().await?,
            Self::Scratch { storage, .. } => storage,
        };
        Ok(storage.stage(key, project.presence().await?.name()))
    }

    /// Records the attempt as it stands, and its log so far.
    pub async fn record(&self, project: &Project, entry: &Entry) -> Result<()> {
        let Self::Catalog { run, .. } = self else { return Ok(()) };
        let mut catalog = project.catalog().await?.write().await?;
        entry.save(&mut catalog, *run).await?;
        catalog.commit("attempt").await
    }

    pub async fn record_failure(&self, project: &Project, entry: &Entry) {
        if let Err(error) = self.record(project, entry).await {
            project.report(Report::Warning(&format!(
                "the failure of {} could not be recorded: {error}",
                entry.attempt.asset
            )));
        }
    }

    /// Ends an attempt. In the catalog, that and all that it changes are one transaction.
    pub async fn end(&self, workshop: &Workshop, asset: &Asset, entry: &mut Entry, ending: Ending) -> Result<()> {
        let project = &workshop.project;
        match (self, ending) {
            (_, Ending::Blocked(reason)) => {
                entry.attempt.error = Some(reason);
                entry.end(AttemptStatus::Blocked);
                self.record(project, entry).await
            }
            (Self::Scratch { .. }, Ending::Skipped) => Ok(()),
            (Self::Scratch { built, .. }, Ending::Written(product)) => {
                let Product { written, mut judgement, thrown, .. } = *product;
                judgement.conform(asset, &written.observed);
                entry.judged(&judgement, thrown)?;
                entry.attempt.rows = Some(written.observed.rows);
                built.lock().insert(asset.key.clone(), (written.table(asset.schema()), written));
                Ok(())
            }
            (Self::Catalog { run, .. }, Ending::Skipped) => {
                let mut catalog = project.catalog().await?.write().await?;
                let mut state = catalog.state(&asset.key).await?;
                let change = state.skip(*run);
                catalog.save(&asset.key, &state, &change).await?;
                entry.end(AttemptStatus::Skipped);
                entry.save(&mut catalog, *run).await?;
                catalog.commit("attempt").await
            }
            (Self::Catalog { run, deployment }, Ending::Written(product)) => {
                store(project, *run, *deployment, asset, entry, *product).await
            }
        }
    }

    /// Ends the run. A local run gives the first rows of all that it built, and saves the rest in `out`.
    pub async fn close(
        &self,
        project: &Project,
        record: &Run,
        order: &[AssetKey],
        out: Option<&Path>,
    ) -> Result<Vec<(AssetKey, Sample)>> {
        let mut previews = Vec::new();
        match self {
            Self::Catalog { run, .. } => {
                let mut catalog = project.catalog().await?.write().await?;
                catalog.end_run(*run, record).await?;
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
                    if let Some(out) = out {
                        save(table, &out.join(format!("{key}.parquet"))).await?;
                    }
                }
            }
        }
        Ok(previews)
    }
}

/// Publishes or holds a write, under the write lock and by the deployment that is active now.
async fn store(
    project: &Project,
    run: RunId,
    deployment: DeploymentId,
    asset: &Asset,
    entry: &mut Entry,
    product: Product,
) -> Result<()> {
    let Product { written, mut judgement, thrown, inputs, volatile, replaces } = product;
    let mut catalog = project.catalog().await?.write().await?;
    let newer = if catalog.active_id().await? == Some(deployment) { None } else { catalog.active().await? };
    let declared = newer.as_ref().and_then(|newer| newer.manifest.assets.get(asset.key.as_str())).unwrap_or(asset);
    let mut state = catalog.state(&asset.key).await?;
    if state.latest_id() != replaces {
        return Err(Error::failed(
            "latest was moved by a release or a rollback while this attempt ran, so its write was not stored",
        )
        .hint(format!("`puppi assets {}` shows what happened; run it again if that is still wanted", asset.key)));
    }
    judgement.conform(declared, &written.observed);
    entry.judged(&judgement, thrown)?;

    let Written { observed, content, contents, staging } = written;
    let write = Write { at: Utc::now(), run: Some(run), observed, content, code: asset.code, inputs, volatile };
    let id = catalog.add_materialization(&asset.key, &write, &contents).await?;
    (entry.attempt.materialization, entry.attempt.rows) = (Some(id), Some(write.observed.rows));
    let change =
        state.store(Materialization { id, write, standing: Standing { judgement, ..Standing::default() } }, declared);
    catalog.save(&asset.key, &state, &change).await?;
    entry.save(&mut catalog, run).await?;
    staging.keep();
    catalog
        .commit("store")
        .await
        .map_err(|error| error.hint(format!("the write may or may not be stored; `puppi assets {}` tells", asset.key)))
}

async fn save(table: &Table, path: &Path) -> Result<()> {
    let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create(path));
    let mut exporter = Exporter::new(
        file.with_context(|| format!("cannot write {}", path.display()))?,
        ExportFormat::Parquet,
        table.columns().to_vec(),
    )?;
    let mut batches = table.read(0..table.rows());
    while let Some(batch) = batches.try_next().await? {
        exporter.write(&batch)?;
    }
    exporter.finish().map(drop)
}
