//! Past runs and their logs.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use puppi_catalog::Transaction;
use puppi_core::plan::selector::Selection;
use puppi_core::state::attempt::{Attempt, AttemptStatus, LogLine, Run, RunStatus};
use puppi_core::{Action, AssetKey, Error, Result, RunId};
use serde::Serialize;
use ts_rs::TS;

use crate::Project;
use crate::change::deploy::find_deployment;
use crate::store::dead_runs::close_dead_runs;

#[derive(Debug, Serialize, TS)]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: Run,
    /// In dependency order, with every try at an asset that was tried again.
    pub attempts: Vec<Attempt>,
    /// The selected assets that have had no attempt, if it is running or was interrupted.
    pub queued: Vec<Queued>,
}

#[derive(Debug, Serialize, TS)]
pub struct Queued {
    pub asset: AssetKey,
    /// Another run that is building the asset now.
    pub waits_for: Option<RunId>,
}

impl RunDetail {
    /// Each asset's last attempt, from the last asset to the first.
    pub fn last_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().rev().unique_by(|attempt| &attempt.asset)
    }
}

impl Project {
    /// Newest first.
    pub async fn runs(&self, limit: u32, offset: u32) -> Result<Vec<RunDetail>> {
        let Some(mut catalog) = self.look().await? else { return Ok(Vec::new()) };
        let mut details = Vec::new();
        for run in catalog.runs(limit, offset).await? {
            details.push(detail(&mut catalog, run).await?);
        }
        Ok(details)
    }

    pub async fn count_runs(&self) -> Result<u64> {
        match self.look().await? {
            Some(mut catalog) => catalog.count_runs().await,
            None => Ok(0),
        }
    }

    /// Asks whichever process has the run to stop it.
    pub async fn cancel(&self, id: RunId) -> Result<Run> {
        let run = self.past_run(Some(id)).await?.run;
        if run.status != RunStatus::Running {
            return Err(Error::failed(format!("run {id} has already ended")));
        }
        let mut catalog = self.catalog().await?.write().await?;
        catalog.cancel_run(id).await?;
        catalog.commit("cancel").await.map(|()| run)
    }

    /// Notices runs whose process has died. Opening the catalog does so too.
    pub async fn recover(&self) -> Result<()> {
        match self.has_catalog() {
            true => close_dead_runs(self.catalog().await?, &self.state_folder()).await,
            false => Ok(()),
        }
    }

    /// The run with this id, or else the newest.
    pub async fn past_run(&self, id: Option<RunId>) -> Result<RunDetail> {
        let missing = || match id {
            Some(id) => Error::not_found(format!("there is no run {id}")).action(Action::ListRuns, "lists them"),
            None => Error::failed("nothing has been run yet").action(Action::RUN_ALL, "builds the project"),
        };
        let mut catalog = self.look().await?.ok_or_else(missing)?;
        let run = match id {
            Some(id) => catalog.run(id).await?,
            None => catalog.runs(1, 0).await?.pop(),
        };
        detail(&mut catalog, run.ok_or_else(missing)?).await
    }

    /// What a run's attempts logged, or one asset's. With no run named, it is the newest that has the asset.
    pub async fn logs(&self, id: Option<RunId>, key: Option<&str>) -> Result<(RunId, Vec<LogLine>)> {
        const SEARCHED_RUNS: u32 = 100;
        let has_key =
            |run: &RunDetail| key.is_none_or(|key| run.attempts.iter().any(|attempt| attempt.asset.as_str() == key));
        let mut run = self.past_run(id).await?;
        if id.is_none() && !has_key(&run) {
            run = self.runs(SEARCHED_RUNS, 0).await?.into_iter().find(has_key).unwrap_or(run);
        }
        let id = run.run.id.unwrap_or(RunId(0));
        if let Some(key) = key.filter(|_| !has_key(&run)) {
            let error = Error::not_found(format!("run {id} has no attempt at \"{key}\""))
                .action(Action::ShowRun { id }, "lists its attempts");
            return Err(error.suggest(key, run.attempts.iter().map(|attempt| &attempt.asset)));
        }
        let lines = self.catalog().await?.read().await?.log(id).await?.into_iter();
        Ok((
            id,
            lines
                .filter(|line| key.is_none_or(|key| line.asset.as_str() == key))
                .sorted_by_key(|line| line.at)
                .collect(),
        ))
    }
}

async fn detail(catalog: &mut Transaction, run: Run) -> Result<RunDetail> {
    let attempts = catalog.attempts(run.id.unwrap_or(RunId(0))).await?;
    let attempts = attempts.into_iter().map(|(_, attempt)| attempt).collect_vec();
    Ok(RunDetail { queued: queued(catalog, &run, &attempts).await?, run, attempts })
}

async fn queued(catalog: &mut Transaction, run: &Run, attempts: &[Attempt]) -> Result<Vec<Queued>> {
    let Some(id) = run.deployment.filter(|_| matches!(run.status, RunStatus::Running | RunStatus::Interrupted)) else {
        return Ok(Vec::new());
    };
    let mut builders = HashMap::new();
    for (other, _) in catalog.unfinished_runs().await?.into_iter().filter(|_| run.status == RunStatus::Running) {
        if catalog.run(other).await?.is_none_or(|other| other.environment != run.environment) {
            continue;
        }
        let running =
            catalog.attempts(other).await?.into_iter().filter(|(_, own)| own.status == AttemptStatus::Running);
        builders.extend(running.map(|(_, attempt)| (attempt.asset, other)));
    }
    let begun: HashSet<_> = attempts.iter().map(|attempt| &attempt.asset).collect();
    let selection = Selection { selectors: &run.selectors, exclude: &run.exclude, stale: &run.stale };
    let selection = selection.keys(&find_deployment(catalog, id).await?.manifest.assets)?;
    let waiting = selection.into_iter().filter(|asset| !begun.contains(asset));
    Ok(waiting.map(|asset| Queued { waits_for: builders.get(&asset).copied(), asset }).collect())
}
