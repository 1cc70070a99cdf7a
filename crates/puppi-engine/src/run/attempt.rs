//! One asset of a run: its attempts, each from top to bottom.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use puppi_core::declare::asset::{Asset, Producer};
use puppi_core::judge::contract;
use puppi_core::judge::verdicts::Verdicts;
use puppi_core::plan::decision::Candidate;
use puppi_core::plan::{rebuild, staleness};
use puppi_core::state::attempt::{Attempt, AttemptStatus, LogLevel};
use puppi_core::state::materialization::InputVersion;
use puppi_core::{AssetKey, Error, ErrorKind, Result};
use puppi_table::{Progress, Staging};

use super::attempt_context::AttemptContext;
use super::base::BaseWrite;
use super::checked::CheckedWrite;
use super::delivery::Delivery;
use super::record::AttemptRecord;
use super::store::Ending;
use super::{Inputs, Log, Running, checks, history};
use crate::Report;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// How soon an attempt shows in the catalog as running. A quicker one is written once, when it ends.
const FIRST_HEARTBEAT: Duration = Duration::from_millis(50);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Builds the asset at `place` of the selection, trying again after a failure as often as it allows.
pub(super) async fn build(run: &Running, place: usize, failed_input: Option<Attempt>) -> Attempt {
    let (project, key) = (&run.context.project, &run.selection[place]);
    let mut number = 1;
    loop {
        let log = Arc::new(Log::new(project, run.context.secrets.clone(), key, number));
        let mut record = AttemptRecord { place, attempt: Attempt::begin(key.clone(), number, Utc::now()), log };
        let asset = run.context.manifest.assets.get(key.as_str());
        let outcome = match asset {
            _ if run.options.cancel.is_cancelled() => Err(Error::interrupted()),
            Some(asset) => AssertUnwindSafe(attempt(run, asset, &mut record, failed_input.as_ref()))
                .catch_unwind()
                .await
                .unwrap_or_else(|_| {
                    Err(Error::failed("puppi met a fault of its own, printed above; nothing was published"))
                }),
            None => Err(Error::failed("it is not in the deployment")),
        };
        if let Err(error) = outcome {
            let status =
                if error.kind == ErrorKind::Interrupted { AttemptStatus::Cancelled } else { AttemptStatus::Failed };
            record.fail(status, &error);
            run.store.record_failure(project, &record).await;
        }
        let again = record.attempt.status == AttemptStatus::Failed && number <= asset.map_or(0, |asset| asset.retries);
        let retry_in = again.then(|| FIRST_RETRY.saturating_mul(1 << (number - 1).min(16)).min(LONGEST_RETRY));
        project.report(Report::AttemptEnded { attempt: &record.attempt, retry_in });
        let Some(pause) = retry_in else { return record.attempt };
        run.options.cancel.run_until_cancelled(tokio::time::sleep(pause)).await;
        number += 1;
    }
}

async fn attempt(
    run: &Running,
    asset: &Asset,
    record: &mut AttemptRecord,
    failed_input: Option<&Attempt>,
) -> Result<()> {
    let Running { context, store, options, .. } = run;
    let project = &context.project;
    if let Some(input) = failed_input {
        return store.end(context, asset, record, Ending::Blocked(blocked_by(input))).await;
    }
    let lock = options
        .cancel
        .run_until_cancelled(store.lock_asset(project, &asset.key))
        .await
        .ok_or_else(Error::interrupted)??;
    let outcome = attempt_in_turn(run, asset, record).await;
    if let Some(lock) = lock {
        lock.end().await;
    }
    outcome
}

async fn attempt_in_turn(run: &Running, asset: &Asset, record: &mut AttemptRecord) -> Result<()> {
    let Running { context, store, options, .. } = run;
    let project = &context.project;
    let (inputs, base) = match store.begin(run, asset).await? {
        Ok(begun) => begun,
        Err(reason) => return store.end(context, asset, record, Ending::Blocked(reason)).await,
    };
    let forced = options.force || options.full_refresh || options.local;
    let is_current = !forced
        && staleness::can_skip(asset, base.latest.as_ref(), &inputs.versions, |reads| context.outside.digest(reads));
    let ending = match &asset.producer {
        Producer::Delivery(_) if options.local => Ending::Skipped,
        Producer::Delivery(to) => {
            let delivery = Delivery { run, asset, to, inputs: &inputs, base: &base, progress: Progress::default() };
            if is_current && supervise(run, asset, record, delivery.is_in_place().boxed()).await? {
                Ending::Skipped
            } else {
                project.report(Report::Building { asset: &asset.key, progress: &delivery.progress });
                supervise(run, asset, record, delivery.deliver().boxed()).await?
            }
        }
        _ if is_current => Ending::Skipped,
        _ => produce(run, asset, record, inputs, base).await?,
    };
    store.end(context, asset, record, ending).await
}

async fn produce(
    run: &Running,
    asset: &Asset,
    record: &AttemptRecord,
    inputs: Inputs,
    base: BaseWrite,
) -> Result<Ending> {
    let Running { context, store, .. } = run;
    let project = &context.project;
    base.note.iter().for_each(|note| record.log.add(LogLevel::Info, note.clone()));
    let mut work = AttemptContext::new(context, asset, inputs.tables, base, record.log.clone()).await?;
    project.report(Report::Building { asset: &asset.key, progress: &work.progress });
    let staging = store.stage(project, &asset.key).await?;
    let latest = work.base.latest.clone();
    if latest.as_ref().is_some_and(|latest| !latest.write.observed.columns.is_empty()) {
        staging.follows_a_stored_file();
    }
    let outcome = supervise(run, asset, record, write_and_check(&mut work, staging, inputs.versions).boxed()).await;
    let checked = work.finish(outcome).await?;
    Ok(Ending::Written(Box::new(checked), latest.map(Box::new)))
}

async fn write_and_check(
    work: &mut AttemptContext<'_>,
    staging: Arc<Staging>,
    inputs: BTreeMap<AssetKey, InputVersion>,
) -> Result<CheckedWrite> {
    let asset = work.asset;
    let rows = work.produce(staging.clone()).await.map_err(|error| rebuild::hint_at_cursor(asset, error))?;
    let read_more = rows.read.len() > work.base.files_read().len();
    let table = work.base.complete(asset, rows, &staging).await?;
    let (whole, mut verdicts) = (table.written.table(asset.schema()), Verdicts::default());
    let batch = whole.batch(table.batch(), asset.schema())?;
    if let Some(key_error) = &table.key_error
        && !contract::judge(asset, batch.observed()).is_some_and(|verdict| verdict.to_check().blocks())
    {
        return Err(key_error.clone());
    }
    for warning in work.base.surprises(asset, whole.observed()) {
        work.host.log.warn(warning);
    }
    let thrown = checks::judge(work, &whole, &batch, &mut verdicts).await?;
    verdicts.record_history(history::check(&work.context.project, asset, &work.base, &inputs, &table).await?);
    let CheckedWrite { candidate: Candidate { mut write, .. }, written, .. } = CheckedWrite::new(asset, table, inputs);
    (write.volatile, write.reads) = (work.host.volatile.load(Ordering::Relaxed), work.reads.take());
    let (batch, has_news) = (batch.observed().clone(), read_more || thrown.is_some());
    Ok(CheckedWrite { candidate: Candidate { write, batch, verdicts, has_news }, written, thrown })
}

/// Runs the work until it ends, its time is up or the run is cancelled, and keeps the catalog told meanwhile.
async fn supervise<T>(
    run: &Running,
    asset: &Asset,
    record: &AttemptRecord,
    work: BoxFuture<'_, Result<T>>,
) -> Result<T> {
    let limit = asset.timeout.unwrap_or(Duration::MAX);
    let (stop, stopped) = tokio::sync::watch::channel(());
    let work = async move {
        let _stop = stop;
        tokio::select! {
            outcome = work => outcome,
            () = run.options.cancel.cancelled() => Err(Error::interrupted()),
            () = tokio::time::sleep(limit), if asset.timeout.is_some() => {
                Err(Error::failed(format!("timed out after {}", puppi_core::wording::span(limit))).hint("its `timeout` sets the limit"))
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

fn blocked_by(input: &Attempt) -> String {
    let how = match input.status {
        AttemptStatus::FailedByCheck => "failed its checks",
        AttemptStatus::Blocked => "is blocked",
        _ => "failed",
    };
    format!("{} {how}", input.asset)
}
