//! One asset of a run: its attempts, each from top to bottom.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use puppi_core::declare::asset::Asset;
use puppi_core::state::attempt::{Attempt, AttemptStatus, LogLevel};
use puppi_core::{Error, Result, Stop};

use super::attempt_context::AttemptContext;
use super::file_queue::FileQueue;
use super::record::{AttemptRecord, FIRST_HEARTBEAT};
use super::{ActiveRun, Log, idle, late_rows, partitions, produce, set_aside, stored_rows};
use crate::Report;
use crate::locks::{AssetLock, lapsed};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// One try at an asset. Every kind of asset takes these steps, in a local run too. A partitioned one takes them for each
/// partition.
#[tracing::instrument(skip_all, fields(asset = %asset.key))]
async fn attempt(run: &ActiveRun, asset: &Asset, record: &mut AttemptRecord) -> Result<(), Stop> {
    let ActiveRun { context, store, .. } = run;

    if idle::skip(run, asset, record).await? {
        return Ok(());
    }
    if let Some(declared) = &asset.partition {
        return partitions::attempt(run, asset, declared, record).await;
    }

    // Begin: fix the inputs, and the write that this one follows.
    let (inputs, mut base) = store.begin(run, asset, run.options.full_refresh).await?;
    late_rows::prepare_code(&context.project, &context.manifest.assets, asset, &inputs, &mut base).await?;
    let mut work = AttemptContext::new(context, asset, inputs, base, record.log.clone()).await?;
    let judge = async { Ok(stored_rows::judge_base(run, &mut work).await?) };
    record.attempt.checks = supervise(run, asset, record, judge.boxed()).await?;
    let prepare = async {
        work.files = FileQueue::open(run, asset, &mut work.base, &work.inputs, &work.host.log).await?;
        produce::can_skip(run, &work).await
    };
    if supervise(run, asset, record, prepare.boxed()).await? {
        return Ok(store.skip(&work, record).await?);
    }

    write(run, work, record).await
}

/// Produces, checks and commits.
pub(super) async fn write(
    run: &ActiveRun,
    mut work: AttemptContext<'_>,
    record: &mut AttemptRecord,
) -> Result<(), Stop> {
    let (store, asset) = (&run.store, work.asset);
    if let Some(rows) = work.rows_of_a_large_query() {
        // The wait is no part of its time limit.
        let since = Instant::now();
        work.turn =
            Some(run.options.cancel.run_until_cancelled(run.cores.turn(rows)).await.ok_or_else(Error::interrupted)?);
        record.began += since.elapsed();
    }

    // An attempt makes one write, unless its rows come in files of which some are to be held.
    while work.files.as_ref().is_none_or(FileQueue::has_work) {
        // Produce rows, merge them into the table, and check the result.
        let staging = store.stage(&work).await?;
        let write = async {
            let rows = produce::rows(run, &mut work, staging.clone()).await?;
            let checked = set_aside::merge_and_check(&mut work, rows, &staging).await?;
            stored_rows::judge_if_write_fails(run, &mut work, &checked).await?;
            Ok::<_, Stop>(checked)
        };
        let outcome = supervise(run, asset, record, write.boxed()).await;
        work.stop_code().await;
        work.turn = None;
        let checked = outcome?;
        if work.files.as_mut().is_some_and(|files| files.take_fewer(asset, &checked)) {
            continue;
        }

        // Commit: publish the write, or hold it.
        if let Some(partition) = &work.partition {
            partition.earlier_has_ended.cancelled().await;
        }
        store.commit(run, &mut work, record, checked).await?;
        if record.has_ended() {
            return Ok(());
        }
    }
    store.keep_waiting(&mut work, record).await
}

/// Builds the asset at `place` of the selection, and tries again after a failure that may pass, as often as it allows.
pub(super) async fn build(run: &ActiveRun, place: usize, failed_input: Option<Attempt>) -> Attempt {
    let (project, key) = (&run.context.project, &run.selection[place]);
    let asset = run.context.manifest.assets.get(key.as_str());
    let mut number = 1;
    loop {
        let log = Arc::new(Log::new(project, run.context.secrets.clone(), key, number));
        let mut record = AttemptRecord {
            place,
            attempt: Attempt::begin(key.clone(), number, Utc::now()),
            log,
            may_pass: false,
            began: Instant::now(),
            lock_lost: Default::default(),
            is_of_partition: false,
        };
        let outcome = match (asset, &failed_input) {
            _ if run.options.cancel.is_cancelled() => Err(Error::interrupted().into()),
            (_, Some(input)) => Err(blocked_by(input)),
            (Some(asset), None) => attempt_with_lock(run, asset, &mut record).await,
            (None, None) => Err(Error::invalid("it is not in the deployment").into()),
        };
        if let Err(stop) = &outcome {
            record.stop(stop);
        }
        let again = record.may_pass && number <= asset.map_or(0, |asset| asset.retries);
        let retry_in = again.then(|| FIRST_RETRY.saturating_mul(1 << (number - 1).min(16)).min(LONGEST_RETRY));
        record.attempt.retry_at = retry_in.map(|pause| Utc::now() + pause);
        if outcome.is_err() || again {
            run.store.record_stop(project, &record).await;
        }
        project.report(Report::AttemptEnded { attempt: &record.attempt, retry_in });
        let Some(pause) = retry_in else { return record.attempt };
        run.options.cancel.run_until_cancelled(tokio::time::sleep(pause)).await;
        number += 1;
    }
}

async fn attempt_with_lock(run: &ActiveRun, asset: &Asset, record: &mut AttemptRecord) -> Result<(), Stop> {
    let lock = run.options.cancel.run_until_cancelled(run.store.lock_asset(&run.context.project, &asset.key));
    let AssetLock { unlock, lost, .. } = lock.await.ok_or_else(Error::interrupted)??;
    (record.began, record.lock_lost) = (Instant::now(), lost);
    let outcome = AssertUnwindSafe(attempt(run, asset, record)).catch_unwind().await;
    unlock.await;
    outcome.unwrap_or_else(|_| {
        Err(Error::failed("puppi met a fault of its own, printed above; nothing was published").into())
    })
}

/// Runs the work until it ends, its time is up or the run is cancelled, and keeps the catalog told meanwhile.
pub(super) async fn supervise<T>(
    run: &ActiveRun,
    asset: &Asset,
    record: &AttemptRecord,
    work: BoxFuture<'_, Result<T, Stop>>,
) -> Result<T, Stop> {
    let limit = asset.timeout.unwrap_or(Duration::MAX);
    let spent = record.began.elapsed();
    let (stop, stopped) = tokio::sync::watch::channel(());
    let work = async move {
        let _stop = stop;
        tokio::select! {
            outcome = work => outcome,
            () = run.options.cancel.cancelled() => Err(Error::interrupted().into()),
            () = record.lock_lost.cancelled() => Err(lapsed().into()),
            () = tokio::time::sleep(limit.saturating_sub(spent)), if asset.timeout.is_some() => {
                let error = Error::failed(format!("timed out after {}", puppi_core::wording::span(limit)));
                Err(error.hint("its `timeout` sets the limit").into())
            }
        }
    };
    // A heartbeat is never dropped half-way, or the log lines that it took would be lost.
    let heartbeats = async move {
        let (mut stopped, mut pause) = (stopped, FIRST_HEARTBEAT);
        while tokio::time::timeout(pause, stopped.changed()).await.is_err() {
            if (pause == FIRST_HEARTBEAT || record.log.has_unsaved())
                && let Err(error) = run.store.record(&run.context.project, record).await
            {
                record.log.add(LogLevel::Warn, format!("some of this log was not saved: {error}"));
            }
            pause = HEARTBEAT;
        }
    };
    tokio::join!(work, heartbeats).0
}

fn blocked_by(input: &Attempt) -> Stop {
    let how = match input.status {
        AttemptStatus::FailedByCheck => "failed its checks",
        AttemptStatus::Blocked => "is blocked",
        _ => "failed",
    };
    Stop::Blocked(Error::failed(format!("{} {how}", input.asset)))
}
