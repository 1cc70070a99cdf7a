//! Closing the runs whose process has died.

use std::path::Path;

use chrono::Utc;
use puppi_catalog::{Catalog, Transaction};
use puppi_core::state::attempt::{Attempt, AttemptStatus, Run, RunStatus};
use puppi_core::{Environment, Error, Result, RunId};

use crate::{alerts, locks};

/// Records as interrupted every run whose process has died.
pub(crate) async fn close_dead_runs(catalog: &Catalog, state: &Path) -> Result<()> {
    let dead = async |view: &mut Transaction| {
        let mut dead = Vec::new();
        for (id, owner) in view.unfinished_runs().await? {
            dead.extend((!locks::is_alive(catalog, view, state, &owner).await?).then_some((id, owner)));
        }
        Ok::<_, Error>(dead)
    };
    if dead(&mut catalog.read().await?).await?.is_empty() {
        return Ok(());
    }
    // Asked again under the write lock: a run may have ended in good order in between.
    let (is_shared, mut catalog) = (catalog.lease().is_some(), catalog.write().await?);
    for (id, owner) in dead(&mut catalog).await? {
        // A process that died left its folder. One that did not ended its run in another copy of this catalog.
        if !is_shared && !locks::left_folder(state, &owner) {
            catalog.forget_writer(&owner).await?;
        }
        let finished_at = Some(Utc::now());
        for (place, attempt) in
            catalog.attempts(id).await?.into_iter().filter(|(_, attempt)| attempt.status == AttemptStatus::Running)
        {
            let error = Some("its process died".into());
            catalog.put_attempt(id, place, &Attempt { status: AttemptStatus::Interrupted, error, ..attempt }).await?;
        }
        if let Some(run) = catalog.run(id).await? {
            catalog.enter(&Environment::named(&run.environment));
            catalog.end_run(id, &Run { status: RunStatus::Interrupted, finished_at, ..run }).await?;
            alerts::add(&mut catalog, alerts::of_death(id)).await?;
        }
        abandon(&mut catalog, id, &owner).await?;
    }
    catalog.commit("recover").await
}

/// If an atomic run had yet to publish, its attempts are made to say so.
async fn abandon(catalog: &mut Transaction, run: RunId, owner: &str) -> Result<()> {
    let passing = Environment::passing(owner);
    if catalog.environments().await?.iter().all(|own| own.name != passing) {
        return Ok(());
    }
    for (place, mut attempt) in catalog.attempts(run).await? {
        attempt.withhold("its process died");
        attempt.materialization = None;
        catalog.put_attempt(run, place, &attempt).await?;
    }
    catalog.remove_environment(&passing).await
}
