//! A run: building a selection of assets in dependency order.

mod arrived;
pub(crate) mod atomic;
mod attempt;
pub(crate) mod attempt_context;
pub(crate) mod base;
mod checked;
mod checked_write;
pub(crate) mod checks;
pub(crate) mod context;
mod cores;
mod delivery;
mod dispatch;
pub(crate) mod drift;
mod each_file;
mod file_queue;
mod history;
mod host;
mod idle;
mod inputs;
mod late_rows;
mod log;
mod outcome;
pub(crate) mod outside;
pub(crate) mod partitions;
mod produce;
mod profiled;
mod record;
mod retries;
pub(crate) mod schedules;
pub(crate) mod set_aside;
mod store;
mod stored_rows;
mod supervise;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use parking_lot::Mutex;
use puppi_catalog::Transaction;
use puppi_core::Timestamp;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::deployment::Deployment;
use puppi_core::declare::graph::Graph;
use puppi_core::declare::partition::Partition;
use puppi_core::plan::selector::{self, Selection};
use puppi_core::state::attempt::{Attempt, Run, RunStatus, Trigger};
use puppi_core::{AssetKey, DeploymentId, Environment, Error, Result, RunId};
use puppi_table::Table;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::context::RunContext;
use self::cores::Cores;
pub(crate) use self::inputs::{Built, Inputs};
pub(crate) use self::log::Log;
use self::store::RunStore;
use crate::{OperationContext, Project, Report, Sample};

#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    pub selectors: Vec<String>,
    pub exclude: Vec<String>,
    /// Readers get all of its writes at one moment, or none.
    pub atomic: bool,
    /// For a review, the assets to build, in the place of selectors.
    pub reviewed: Option<Vec<AssetKey>>,
    /// Builds what could be skipped.
    pub force: bool,
    /// Builds incremental assets from nothing, and delivers everything again.
    pub full_refresh: bool,
    /// For a backfill, its first and last partition.
    pub from: Option<String>,
    pub to: Option<String>,
    /// Lets the destinations that the selectors name write where there is content that puppi did not deliver.
    pub adopt: bool,
    /// Rejected or rolled-back files, by name or pattern, that the sources which the selectors name are to read again.
    pub reread: Vec<String>,
    /// Runs the working tree, and stores nothing.
    pub local: bool,
    /// Where a local run saves its output.
    pub out: Option<PathBuf>,
    /// How many assets may build at once.
    pub jobs: Option<usize>,
    pub trigger: Trigger,
    pub cancel: CancellationToken,
}

impl RunOptions {
    /// `None` unless it is a backfill.
    fn range(&self) -> Option<[Option<&str>; 2]> {
        Some([self.from.as_deref(), self.to.as_deref()]).filter(|ends| *ends != [None; 2])
    }
}

#[derive(Debug, Serialize)]
pub struct RunOutcome {
    #[serde(flatten)]
    pub run: Run,
    /// Each selected asset's last attempt, in dependency order.
    pub attempts: Vec<Attempt>,
    /// The first rows of what a local run built.
    #[serde(skip)]
    pub previews: Vec<(AssetKey, Sample)>,
}

/// What the attempts of one run share.
struct ActiveRun {
    context: RunContext,
    store: RunStore,
    options: RunOptions,
    selection: Vec<AssetKey>,
    /// Of the selection, the assets that a selector names itself.
    named: HashSet<AssetKey>,
    cores: Cores,
    started_at: Timestamp,
    /// Of each partitioned asset, the partitions that this run was to publish and could not.
    unpublished: Mutex<HashMap<AssetKey, Vec<Partition>>>,
}

/// A run that has its code and its selection, and is not yet on record.
pub(crate) struct Prepared {
    run: Run,
    context: RunContext,
    options: RunOptions,
    selection: Vec<AssetKey>,
}

/// A run that is on record, and has yet to build anything.
pub struct Started {
    run: Run,
    active: Arc<ActiveRun>,
}

/// How often a run looks whether another process has cancelled it.
const CANCEL_POLL: Duration = Duration::from_millis(400);

impl Prepared {
    /// `None` for a local run.
    pub fn deployment(&self) -> Option<DeploymentId> {
        self.run.deployment
    }

    /// Adds the run to `catalog`, which the caller commits.
    pub async fn record(mut self, catalog: &mut Transaction, owner: &str, deployment: DeploymentId) -> Result<Started> {
        let run = *self.run.id.insert(catalog.add_run(&self.run, owner).await?);
        catalog.add_writer(owner).await?;
        if self.options.atomic {
            catalog.remove_environment(&Environment::passing(owner)).await?;
            catalog.add_environment(&Environment::passing(owner), true).await?;
        }
        Ok(self.start(RunStore::Catalog { run, deployment, unsaved: Default::default() }))
    }

    fn start(self, store: RunStore) -> Started {
        let Self { run, context, options, selection } = self;
        let named = selector::named(&context.manifest.assets, &options.selectors);
        let (cores, started_at, unpublished) = (Cores::new(), run.started_at, Mutex::default());
        Started {
            run,
            active: Arc::new(ActiveRun { context, store, options, selection, named, cores, started_at, unpublished }),
        }
    }
}

impl Started {
    /// `None` for a local run.
    pub fn id(&self) -> Option<RunId> {
        self.run.id
    }

    /// An asset that fails is part of the outcome. An error means that the run's end could not be recorded.
    #[tracing::instrument(name = "run", skip_all)]
    pub async fn finish(self) -> Result<RunOutcome> {
        let Self { mut run, active } = self;
        let project = &active.context.project;
        let publishes = !active.options.atomic && active.options.reviewed.is_none();
        project.report(Report::RunStarted { assets: &active.selection, id: run.id, publishes });
        let watch = run.id.map(|id| tokio::spawn(watch_for_cancel(project.clone(), id, active.options.cancel.clone())));
        let watch = watch.map(AbortOnDropHandle::new);
        let attempts = match active.options.atomic && run.id.is_some() {
            true => atomic::build_all(&active).await?,
            false => dispatch::build_all(&active, 0..active.selection.len()).await,
        };
        drop(watch);
        (run.status, run.finished_at) = (RunStatus::of(&attempts), Some(Utc::now()));
        let previews = active.store.close(&active, &run, &attempts).await?;
        Ok(RunOutcome { run, attempts, previews })
    }
}

async fn watch_for_cancel(project: Project, id: RunId, cancel: CancellationToken) {
    let is_cancelled = async || project.catalog().await?.read().await?.is_cancelled(id).await;
    loop {
        tokio::time::sleep(CANCEL_POLL).await;
        if is_cancelled().await.unwrap_or(false) {
            return cancel.cancel();
        }
    }
}

impl Project {
    pub async fn run(&self, options: RunOptions) -> Result<RunOutcome> {
        self.start_run(options).await?.finish().await
    }

    pub async fn start_run(&self, options: RunOptions) -> Result<Started> {
        let (prepared, locks) = (self.prepare_run(options).await?, self.locks().await?);
        let Some(deployment) = prepared.deployment() else {
            let storage = self.scratch_storage().await?;
            return Ok(prepared.start(RunStore::Scratch { storage, built: Default::default() }));
        };
        let mut catalog = self.catalog().await?.write().await?;
        let started = prepared.record(&mut catalog, locks.name(), deployment).await?;
        catalog.commit("run_start").await.map(|()| started)
    }

    #[tracing::instrument(name = "prepare", skip_all)]
    pub(crate) async fn prepare_run(&self, mut options: RunOptions) -> Result<Prepared> {
        self.check_not_moved()?;
        options.cancel = options.cancel.child_token();
        let prepared = options.cancel.run_until_cancelled(self.prepare(options.local)).await;
        let (deployment, context, warnings) = prepared.ok_or_else(Error::interrupted)??;
        warnings.iter().for_each(|warning| self.report(Report::Warning(warning)));
        let (graph, is_destination) = (&context.manifest.assets, |asset: &Asset| asset.role == Role::Destination);
        let (selection, stale) = self.select(graph, &options.selectors, &options.exclude).await?;
        let mut selection = options.reviewed.clone().unwrap_or(selection);
        selection.sort_by_key(|key| options.atomic && graph.get(key.as_str()).is_some_and(is_destination));
        let named = selector::named(graph, &options.selectors);
        if options.adopt && !named.iter().any(|key| graph.get(key.as_str()).is_some_and(is_destination)) {
            return Err(Error::usage("no destination is named, so there is nothing to adopt")
                .hint("name the destination whose file or table is to be taken over"));
        }
        let takes_files = |asset: &Asset| asset.role == Role::Source && asset.batches().is_some();
        if !options.reread.is_empty() && !named.iter().any(|key| graph.get(key.as_str()).is_some_and(takes_files)) {
            return Err(Error::usage("no incremental source is named, so there is nothing to read again")
                .hint("name the source whose files they are"));
        }
        options.range().map_or(Ok(()), |range| partitions::check_range(graph, &selection, range))?;
        let run = Run {
            id: None,
            deployment,
            status: RunStatus::Running,
            environment: self.environment().to_string(),
            selectors: options.selectors.clone(),
            exclude: options.exclude.clone(),
            stale,
            atomic: options.atomic,
            force: options.force,
            full_refresh: options.full_refresh,
            from: options.from.clone(),
            to: options.to.clone(),
            trigger: options.trigger,
            warnings,
            started_at: Utc::now(),
            finished_at: None,
        };
        Ok(Prepared { run, context, options, selection })
    }

    /// The selected assets in dependency order, and those that `state:stale` stood for.
    pub(crate) async fn select(
        &self,
        graph: &Graph,
        selectors: &[String],
        exclude: &[String],
    ) -> Result<(Vec<AssetKey>, Vec<AssetKey>)> {
        let (selection, mut stale) = (Selection { selectors, exclude, stale: &[] }, Vec::new());
        if selection.asks_for_state() {
            stale = self.not_current(graph).await?;
        }
        Ok((Selection { stale: &stale, ..selection }.keys(graph)?, stale))
    }

    /// Builds one asset from these tables, and stores nothing. Its rows come back whether or not they pass.
    pub(crate) async fn build_from(
        &self,
        context: RunContext,
        key: &AssetKey,
        inputs: Built,
        partition: Option<String>,
    ) -> Result<Table> {
        let options = RunOptions { local: true, from: partition.clone(), to: partition, ..RunOptions::default() };
        let (run, storage) = (Run { started_at: Utc::now(), ..Run::default() }, self.scratch_storage().await?);
        let prepared = Prepared { run, context, options, selection: vec![key.clone()] };
        let Started { active, .. } = prepared.start(RunStore::Scratch { storage, built: inputs.into() });
        let error = dispatch::build_all(&active, 0..1).await.pop().and_then(|attempt| attempt.error);
        let table = active.store.built().and_then(|built| built.lock().remove(key)).filter(|_| error.is_none());
        table.map(|(table, _)| table).ok_or_else(|| Error::failed(error.unwrap_or_else(|| "it built nothing".into())))
    }

    async fn prepare(&self, local: bool) -> Result<(Option<DeploymentId>, RunContext, Vec<String>)> {
        if local {
            let loaded = self.load().await?;
            return Ok((None, RunContext::new(self, loaded.manifest, Some(loaded.code)), Vec::new()));
        }
        let is_one_off = self.context().arguments != Default::default();
        let mut deployment = match self.active().await? {
            Some(active) => active,
            None => {
                self.report(Report::Notice("nothing is deployed yet, so the project is deployed first"));
                // The arguments are for this run alone, unless the project does not load without them.
                let plain = OperationContext { arguments: Default::default(), ..self.context().clone() };
                let loaded = match self.with(plain, self.writes_of()).load().await {
                    Err(_) if is_one_off => self.load().await?,
                    loaded => loaded?,
                };
                self.report(Report::Deployed(&self.deploy_loaded(loaded, true, None).await?));
                self.look_deployed().await?.1
            }
        };
        if is_one_off {
            let loaded = self.load().await?;
            deployment.manifest = loaded.manifest.clone();
            let own = self.deploy_loaded(loaded, false, None).await?.deployment.filter(|own| *own != deployment.id);
            let note = |own| {
                format!(
                    "with these arguments the working tree is {own}, which runs this once; {} stays active",
                    deployment.id
                )
            };
            own.map(note).iter().for_each(|note| self.report(Report::Notice(note)));
        }
        let (warnings, Deployment { id, manifest }) = (self.differences_from(&deployment), deployment);
        Ok((Some(id), RunContext::new(self, manifest, None), warnings))
    }
}
