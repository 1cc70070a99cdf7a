//! A run whose writes readers get all at once, or not at all.
//!
//! It builds in a passing environment, whose changes one commit then makes its parent's. Destinations come after that.

use std::sync::Arc;

use chrono::Utc;
use itertools::Itertools;
use parking_lot::Mutex;
use puppi_catalog::{EnvironmentRecord, Transaction};
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::graph::Graph;
use puppi_core::plan::staleness;
use puppi_core::state::asset_state::AssetState;
use puppi_core::state::attempt::{Attempt, AttemptStatus};
use puppi_core::state::files_read::Relation;
use puppi_core::state::materialization::Materialization;
use puppi_core::{Action, AssetKey, DeploymentId, Environment, Error, Result, RunId};

use super::context::RunContext;
use super::cores::Cores;
use super::store::RunStore;
use super::{ActiveRun, dispatch};
use crate::commit::Commit;
use crate::store::reading::find;

pub(super) async fn build_all(active: &Arc<ActiveRun>) -> Result<Vec<Attempt>> {
    let ActiveRun {
        context: RunContext { project, manifest, .. }, store, options, selection, named, started_at, ..
    } = &**active;
    let RunStore::Catalog { run, deployment, .. } = *store else {
        return Err(Error::invalid("a local run is not atomic"));
    };
    let passing = Environment::passing(project.locks().await?.name());
    let apart = Arc::new(ActiveRun {
        context: RunContext::new(&project.with(project.context().clone(), &passing), manifest.clone(), None),
        store: RunStore::Catalog { run, deployment, unsaved: Mutex::default() },
        options: options.clone(),
        selection: selection.clone(),
        named: named.clone(),
        cores: Cores::new(),
        started_at: *started_at,
        unpublished: Mutex::default(),
    });
    let assets = selection.iter().filter_map(|key| manifest.assets.get(key.as_str()));
    let tables: Vec<_> = assets.filter(|asset| asset.role != Role::Destination).collect();
    let mut attempts = dispatch::build_all(&apart, 0..tables.len()).await;

    let mut commit = project.begin_commit().await?;
    let child = commit.catalog.environment_named(&passing).await?.ok_or_else(Error::interrupted)?;
    let failure = merge(&mut commit, &child, (run, deployment), &tables, &mut attempts).await?;
    if let Some(why) = &failure {
        attempts.iter_mut().for_each(|attempt| attempt.withhold(why));
        attempts.extend(selection[tables.len()..].iter().map(|key| {
            let (now, note) = (Utc::now(), Some(format!("the run is atomic, and {why}")));
            Attempt {
                status: AttemptStatus::Blocked,
                error: note.clone(),
                note,
                finished_at: Some(now),
                ..Attempt::begin(key.clone(), 1, now)
            }
        }));
    }
    for (place, attempt) in attempts.iter().enumerate() {
        commit.catalog.put_attempt(run, place, attempt).await?;
    }
    commit.catalog.remove_environment(&passing).await?;
    commit.finish("atomic").await?;
    if failure.is_none() {
        attempts.extend(dispatch::build_all(active, tables.len()..selection.len()).await);
    }
    Ok(attempts)
}

/// Publishes all that the run made, or else keeps only its held writes and says why.
async fn merge(
    commit: &mut Commit,
    child: &EnvironmentRecord,
    (run, deployment): (RunId, DeploymentId),
    tables: &[&Asset],
    attempts: &mut [Attempt],
) -> Result<Option<String>> {
    let catalog = &mut commit.catalog;
    let (meanwhile, is_redeployed) =
        (catalog.changed_since(child.commit).await?, catalog.active_id().await? != Some(deployment));
    catalog.enter(&child.name);
    let (own, mut states) = (catalog.changed_since(child.commit).await?, catalog.states().await?);
    catalog.enter(&child.parent);
    for attempt in attempts.iter_mut().filter(|attempt| own.contains(&attempt.asset)) {
        if is_redeployed || meanwhile.contains(&attempt.asset) {
            let what = if is_redeployed { "there was a deploy" } else { "something else changed it" };
            attempt.withhold(what);
            (attempt.status, attempt.materialization, attempt.note) = (AttemptStatus::Failed, None, None);
            attempt.error = Some(format!("{what} while this atomic run went on, so its write was not stored"));
        }
    }
    let failure = attempts.iter().find(|attempt| !attempt.status.is_good()).map(|attempt| match attempt.status {
        AttemptStatus::Cancelled => "was cancelled".into(),
        _ => format!("{} was not published", attempt.asset),
    });
    for asset in tables.iter().filter(|asset| !is_redeployed && !meanwhile.contains(&asset.key)) {
        let state = states.remove(&asset.key).unwrap_or_default();
        if failure.is_none() {
            commit.catalog.merge_asset(child, &asset.key).await?;
            continue;
        }
        keep_evidence(commit, child, run, asset, state).await?;
    }
    if failure.is_none() && child.parent.is_production() {
        commit.catalog.release_alerts(&child.name).await?;
    }
    Ok(failure)
}

/// Holds in the parent what the run has held. `state` is the asset's in the passing environment.
async fn keep_evidence(
    commit: &mut Commit,
    child: &EnvironmentRecord,
    run: RunId,
    asset: &Asset,
    state: AssetState,
) -> Result<()> {
    let (key, mut copies) = (&asset.key, Vec::new());
    let has_moved = state.latest.as_ref().is_some_and(|latest| latest.write.run == Some(run));
    if !has_moved && asset.role == Role::Source && asset.batches().is_some() {
        commit.catalog.enter(&child.name);
        let inbox = commit.catalog.inbox(key).await?;
        commit.catalog.enter(&child.parent);
        commit.catalog.put_inbox(key, &inbox).await?;
        copies.extend(inbox.waiting.iter().filter_map(|file| file.copy));
    }
    for mut held in state.held.into_iter().filter(|held| held.write.run == Some(run)) {
        // The good files before it are read again after it. Where that order could change a row, it gives up its place,
        // and is held only until the next run.
        let is_in_any_order = asset.batches().is_some_and(|own| own.primary_key.is_empty())
            && held.write.arrivals.iter().all(|file| file.relation == Relation::New);
        if has_moved && !is_in_any_order && !std::mem::take(&mut held.write.arrivals).is_empty() {
            commit.catalog.amend_write(held.id, &held.write).await?;
        }
        copies.extend(held.write.arrivals.iter().filter_map(|file| file.copy));
        let numbers = held.write.arrivals.iter().map(|file| file.number).collect();
        let mut parent = commit.catalog.state_of(asset, held.write.partition()).await?;
        commit.apply_to(asset, parent.store(held, asset, &numbers), Some(run)).await?;
    }
    for id in copies.into_iter().unique().collect_vec() {
        let copy = find(&mut commit.catalog, key, id).await?;
        commit.apply(key, &AssetState::keep_copy(copy)).await?;
    }
    Ok(())
}

/// Refuses a held write that would bring readers what an atomic run has kept from them.
pub(crate) async fn check_built_on_published(
    catalog: &mut Transaction,
    graph: &Graph,
    key: &AssetKey,
    held: &Materialization,
) -> Result<()> {
    let base = held.write.base().filter(|_| held.write.arrivals.is_empty()).map(|id| (key, id, None));
    let inputs = held.write.inputs.iter().map(|(input, read)| (input, read.materialization, Some(read.identity)));
    for (input, id, identity) in inputs.chain(base).collect_vec() {
        if catalog.sees(id).await? {
            continue;
        }
        let now = graph.get(input.as_str()).zip(catalog.latest(input).await?);
        if now.is_none_or(|(input, latest)| Some(staleness::version(input, &latest).identity) != identity) {
            let message = format!(
                "{} was built on rows of {input} that its atomic run did not publish; nothing was released",
                held.id
            );
            return Err(Error::failed(message).action(
                Action::RunWithInputs { key: key.clone() },
                "publishes those, and holds a write that can be released",
            ));
        }
    }
    Ok(())
}
