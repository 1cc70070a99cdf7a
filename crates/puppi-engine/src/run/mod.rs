//! A run: building a selection of assets in dependency order.

mod attempt;
mod delivery;
pub(crate) mod footing;
mod host;
mod inputs;
pub(crate) mod judging;
mod ledger;
mod log;
mod product;
mod schedule;
pub(crate) mod workshop;

use std::path::PathBuf;
use std::sync::Arc;

use chrono::Utc;
use puppi_core::attempt::{Attempt, Run, RunStatus};
use puppi_core::deployment::{Deployment, Manifest};
use puppi_core::{AssetKey, Error, Result, selector};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub(crate) use self::inputs::Inputs;
use self::ledger::Ledger;
pub(crate) use self::log::Log;
use self::workshop::Workshop;
use crate::{Project, Report, Sample};

#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    pub selectors: Vec<String>,
    /// Builds what could be skipped.
    pub force: bool,
    /// Builds incremental assets from nothing, and delivers everything again.
    pub full_refresh: bool,
    /// Runs the working tree, and stores nothing.
    pub local: bool,
    /// Where a local run saves its output.
    pub out: Option<PathBuf>,
    /// How many assets may build at once.
    pub jobs: Option<usize>,
    pub cancel: CancellationToken,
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
struct Running {
    workshop: Workshop,
    ledger: Ledger,
    options: RunOptions,
    selection: Vec<AssetKey>,
}

impl Project {
    /// An asset that fails is part of the outcome. An error means that the run could not be started or recorded.
    pub async fn run(&self, options: RunOptions) -> Result<RunOutcome> {
        let prepared = options.cancel.run_until_cancelled(self.prepare(options.local)).await;
        let (deployment, workshop) = prepared.ok_or_else(Error::interrupted)??;
        let selection = selector::select(&workshop.manifest.assets, &options.selectors)?;
        let mut run = Run {
            id: None,
            deployment,
            status: RunStatus::Running,
            selectors: options.selectors.clone(),
            started_at: Utc::now(),
            finished_at: None,
        };
        let ledger = Ledger::open(self, &mut run).await?;
        self.report(Report::RunStarted { assets: &selection, id: run.id });

        let running = Arc::new(Running { workshop, ledger, options, selection });
        let attempts = schedule::build_all(&running).await;
        (run.status, run.finished_at) = (RunStatus::of(&attempts), Some(Utc::now()));
        let previews = running.ledger.close(self, &run, &running.selection, running.options.out.as_deref()).await?;
        Ok(RunOutcome { run, attempts, previews })
    }

    async fn prepare(&self, local: bool) -> Result<(Option<puppi_core::DeploymentId>, Workshop)> {
        if local {
            let loaded = self.load().await?;
            return Ok((None, Workshop::new(self, loaded.manifest, Some(loaded.bundle))));
        }
        let active = match self.look().await? {
            Some(mut catalog) => catalog.active().await?,
            None => None,
        };
        let Deployment { id, manifest } = match active {
            Some(active) => {
                self.warn_of_drift(&active);
                active
            }
            None => {
                self.report(Report::Notice("nothing is deployed yet, so the project is deployed first"));
                self.report(Report::Deployed(&self.deploy(true).await?));
                self.look_deployed().await?.1
            }
        };
        Ok((Some(id), Workshop::new(self, manifest, None)))
    }

    fn warn_of_drift(&self, Deployment { id, manifest: Manifest { sources, lock_file, .. } }: &Deployment) {
        if let Some(file) = puppi_script::changed_source(self.root(), sources) {
            self.report(Report::Warning(&format!(
                "the working tree differs from deployment {id} ({file} has changed), and it is {id} that runs\n\
                 `puppi deploy` deploys your changes, and `puppi run --local` tries them out"
            )));
        }
        if puppi_script::lock_file_digest(self.root()) != *lock_file {
            self.report(Report::Warning(&format!(
                "the package lock file has changed since deployment {id}, which may now load other packages"
            )));
        }
    }
}
