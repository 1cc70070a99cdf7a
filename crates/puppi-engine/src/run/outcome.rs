//! Recording what an attempt has made: a write that is published or held, and the files that are left waiting.

use std::sync::Arc;

use chrono::Utc;
use parking_lot::Mutex;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::plan::decision::{Candidate, Decision};
use puppi_core::plan::rebuild;
use puppi_core::state::asset_state::AssetState;
use puppi_core::state::materialization::{Materialization, Write, WriteStatus};
use puppi_core::{Action, AssetKey, DeploymentId, Error, MaterializationId, Result, RunId, Stop};
use puppi_table::set_aside::StoredSetAside;
use puppi_table::{Origins, Staging, Written};

use super::attempt_context::AttemptContext;
use super::base::BaseWrite;
use super::checked_write::CheckedWrite;
use super::file_queue::FileQueue;
use super::inputs::Built;
use super::record::AttemptRecord;
use crate::commit::Commit;
use crate::store::reading::Opened;

/// Publishes or holds a write, under the write lock and by the deployment that is active now.
pub(super) async fn store(
    AttemptContext { context, asset, base, files, profiled, .. }: &mut AttemptContext<'_>,
    run: RunId,
    deployment: DeploymentId,
    record: &mut AttemptRecord,
    mut checked: CheckedWrite,
) -> Result<(), Stop> {
    let (project, key) = (&context.project, &asset.key);
    project.prepare_files(key, &mut checked.written, base.has_writes()).await?;
    let mut copy = None;
    let holds_files = files.as_ref().is_some_and(FileQueue::holds_files) && {
        checked.candidate.decide(asset, base.latest.as_ref());
        checked.candidate.verdicts.quarantined()
    };
    if let Some(files) = files.as_ref().filter(|_| holds_files) {
        copy = files.copy(false, project.stage(project.storage().await?, key).await?).await?;
    }

    let mut commit = project.begin_commit().await?;
    let newer =
        if commit.catalog.active_id().await? == Some(deployment) { None } else { commit.catalog.active().await? };
    let declared = newer.as_ref().and_then(|newer| newer.manifest.assets.get(key.as_str())).unwrap_or(asset);
    if declared.partition.as_ref().map(|own| &own.calendar) != asset.partition.as_ref().map(|own| &own.calendar) {
        return Err(Error::invalid(
            "a deploy changed its partitions while this attempt ran, so its write was not stored",
        )
        .into());
    }
    let mut state = unmoved_state(&mut commit, asset, base, files.as_ref()).await?;
    let decision = checked.candidate.decide(declared, state.latest.as_ref());
    record.judged(&checked, &decision)?;
    let CheckedWrite { candidate: Candidate { write, verdicts, .. }, mut written, .. } = checked;
    let settled = files.as_mut().map(|files| files.settled(!verdicts.quarantined())).unwrap_or_default();
    let (change, stored) = match decision {
        Decision::Store { .. } => {
            let mut write = Write { at: Utc::now(), run: Some(run), ..write };
            if let Some(files) = files.as_mut().filter(|_| holds_files && verdicts.quarantined()) {
                add_copy(&mut commit, key, run, files, copy, false).await?;
                write.arrivals = files.arrivals();
            }
            written.arrived.take_if(|_| !verdicts.quarantined());
            let id = commit.add_write(key, &write, written).await?;
            std::mem::take(profiled).save(&mut commit.catalog, key, id).await?;
            (record.attempt.materialization, record.attempt.delivered) = (Some(id), asset.role == Role::Destination);
            let new = Materialization { id, write, status: WriteStatus { verdicts, ..WriteStatus::default() } };
            let kept = files.is_some().then(|| new.clone());
            (state.store(new, declared, &settled), kept)
        }
        _ => (state.skip(run, &settled), None),
    };
    commit.apply_to(declared, change, Some(run)).await?;
    if let Some(files) = files {
        if let Some(inbox) = files.advance(stored.as_ref(), state.held) {
            commit.catalog.put_inbox(key, &inbox).await?;
        }
        end_or_resume(files, record, state.latest.is_some(), true);
    }
    record.save(&mut commit.catalog, run).await?;
    let show = Action::ShowAsset { key: key.clone() };
    commit.finish("store").await.map_err(|error| error.action(show, "tells whether the write was stored"))?;
    Ok(())
}

/// What a local run does in place of [`store`].
pub(super) fn keep_in_memory(
    AttemptContext { asset, base, files, .. }: &mut AttemptContext<'_>,
    built: &Mutex<Built>,
    record: &mut AttemptRecord,
    mut checked: CheckedWrite,
) -> Result<(), Stop> {
    // Latest is judged as a deploy of the working tree would judge it.
    let mut latest = base.latest.clone();
    latest.iter_mut().for_each(|latest| latest.status.verdicts.recheck(asset, &latest.write.observed));
    let decision = checked.candidate.decide(asset, latest.as_ref());
    record.judged(&checked, &decision)?;
    let CheckedWrite { candidate: Candidate { write, verdicts, .. }, written, .. } = checked;
    let (table, is_held) = (written.table(asset.schema()), verdicts.quarantined());
    if !is_held || !built.lock().contains_key(&asset.key) {
        built.lock().insert(asset.key.clone(), (table.clone(), written.content));
    }
    let Some(files) = files else { return Ok(()) };

    let arrivals = if is_held && files.holds_files() { files.arrivals() } else { Vec::new() };
    let status = WriteStatus { verdicts, ..WriteStatus::default() };
    let new = Materialization { id: MaterializationId(i64::MAX), write: Write { arrivals, ..write }, status };
    let mut state = AssetState { latest, held: files.held.clone(), ..AssetState::default() };
    let _ = state.store(new.clone(), asset, &files.settled(!is_held));
    files.advance(Some(&new), state.held);
    if !is_held {
        let origins = Origins::Listed(Vec::new());
        let (read, set_aside) = (written.read, StoredSetAside::new(&new, written.set_aside));
        let opened =
            Opened { materialization: new.clone(), table, origins, read, arrived: None, set_aside: set_aside.clone() };
        *base = BaseWrite { latest: Some(new), opened: Some(opened), set_aside, ..BaseWrite::default() };
    }
    end_or_resume(files, record, base.latest.is_some(), false);
    Ok(())
}

/// Stores the files that are left, and ends the attempt. A local run has no `run`, and stores nothing.
pub(super) async fn keep_waiting(
    AttemptContext { context, asset, base, files, .. }: &mut AttemptContext<'_>,
    run: Option<RunId>,
    record: &mut AttemptRecord,
    staging: Arc<Staging>,
) -> Result<(), Stop> {
    let (key, Some(files)) = (&asset.key, files) else { return Ok(()) };
    let quarantined = base.latest.as_ref().filter(|latest| latest.quarantined() && run.is_some());
    let Some(run) = run else {
        files.conclude(record, base.latest.is_some(), false);
        return Ok(());
    };
    let copy = files.copy(true, staging).await?;
    let mut commit = context.project.begin_commit().await?;
    let mut state = unmoved_state(&mut commit, asset, base, Some(files)).await?;
    add_copy(&mut commit, key, run, files, copy, true).await?;
    let settled = files.settled(false);
    if !settled.is_empty() {
        commit.apply(key, &state.skip(run, &settled)).await?;
    }
    if let Some(inbox) = files.advance(None, state.held) {
        commit.catalog.put_inbox(key, &inbox).await?;
    }
    files.conclude(record, state.latest.is_some(), true);
    quarantined.iter().for_each(|latest| record.stop(&Stop::Blocked(rebuild::quarantined_base(asset, latest.id))));
    record.save(&mut commit.catalog, run).await?;
    Ok(commit.finish("waiting").await.map(drop)?)
}

fn end_or_resume(files: &FileQueue, record: &mut AttemptRecord, has_latest: bool, is_stored: bool) {
    if files.is_empty() { files.conclude(record, has_latest, is_stored) } else { record.resume() }
}

/// Fails if a person has decided something about the asset since the attempt last looked.
async fn unmoved_state(
    commit: &mut Commit,
    asset: &Asset,
    base: &BaseWrite,
    files: Option<&FileQueue>,
) -> Result<AssetState> {
    let (key, state) = (&asset.key, commit.catalog.state_of(asset, base.partition.as_ref()).await?);
    let what = match files {
        _ if state.moved_in != base.moved_in => "latest was moved by a release or a rollback",
        Some(files)
            if !state.held.iter().map(|held| held.id).eq(files.held.iter().map(|held| held.id))
                || commit.catalog.inbox(key).await? != files.stored_inbox =>
        {
            "a file was released, rejected or rolled back"
        }
        _ => return Ok(state),
    };
    Err(Error::failed(format!("{what} while this attempt ran, so its write was not stored"))
        .action(Action::ShowAsset { key: key.clone() }, "shows what happened")
        .action(Action::run(key), "builds it again, if that is still wanted"))
}

async fn add_copy(
    commit: &mut Commit,
    key: &AssetKey,
    run: RunId,
    files: &mut FileQueue,
    copy: Option<Written>,
    all: bool,
) -> Result<()> {
    let Some(copy) = copy else { return Ok(()) };
    let (observed, content) = (copy.observed.clone(), copy.content);
    let write = Write { at: Utc::now(), run: Some(run), observed, content, is_copy: true, ..Write::default() };
    let id = commit.add_write(key, &write, copy).await?;
    commit.apply(key, &AssetState::keep_copy(Materialization { id, write, status: WriteStatus::default() })).await?;
    files.note_copy(all, id);
    Ok(())
}
