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
use puppi_core::judge::verdicts::Judgement;
use puppi_core::plan::decision::Candidate;
use puppi_core::plan::{rebuild, staleness};
use puppi_core::state::attempt::{Attempt, AttemptStatus, LogLevel};
use puppi_core::state::materialization::InputVersion;
use puppi_core::{AssetKey, Error, ErrorKind, Result};
use puppi_table::{Progress, Staging};

use super::attempt_context::Bench;
use super::base::Footing;
use super::checked::Product;
use super::delivery::Courier;
use super::record::Entry;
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
    let (project, key) = (&run.workshop.project, &run.selection[place]);
    let mut number = 1;
    loop {
        let log = Arc::new(Log::new(project, run.workshop.secrets.clone(), key, number));
        let mut entry = Entry { place, attempt: Attempt::begin(key.clone(), number, Utc::now()), log };
        let asset = run.workshop.manifest.assets.get(key.as_str());
        let outcome = match asset {
            _ if run.options.cancel.is_cancelled() => Err(Error::interrupted()),
            Some(asset) => AssertUnwindSafe(attempt(run, asset, &mut entry, failed_input.as_ref()))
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
            entry.fail(status, &error);
            run.ledger.record_failure(project, &entry).await;
        }
        let again = entry.attempt.status == AttemptStatus::Failed && number <= asset.map_or(0, |asset| asset.retries);
        let retry_in = again.then(|| FIRST_RETRY.saturating_mul(1 << (number - 1).min(16)).min(LONGEST_RETRY));
        project.report(Report::AttemptEnded { attempt: &entry.attempt, retry_in });
        let Some(pause) = retry_in else { return entry.attempt };
        run.options.cancel.run_until_cancelled(tokio::time::sleep(pause)).await;
        number += 1;
    }
}

async fn attempt(run: &Running, asset: &Asset, entry: &mut Entry, failed_input: Option<&Attempt>) -> Result<()> {
    let Running { workshop, ledger, options, .. } = run;
    let project = &workshop.project;
    if let Some(input) = failed_input {
        return ledger.end(workshop, asset, entry, Ending::Blocked(blocked_by(input))).await;
    }
    let turn = options
        .cancel
        .run_until_cancelled(ledger.take_turn(project, &asset.key))
        .await
        .ok_or_else(Error::interrupted)??;
    let outcome = attempt_in_turn(run, asset, entry).await;
    if let Some(turn) = turn {
        turn.end().await;
    }
    outcome
}

async fn attempt_in_turn(run: &Running, asset: &Asset, entry: &mut Entry) -> Result<()> {
    let Running { workshop, ledger, options, .. } = run;
    let project = &workshop.project;
    let (inputs, footing) = match ledger.begin(run, asset).await? {
        Ok(begun) => begun,
        Err(reason) => return ledger.end(workshop, asset, entry, Ending::Blocked(reason)).await,
    };
    let forced = options.force || options.full_refresh || options.local;
    let is_current = !forced
        && staleness::can_skip(asset, footing.latest.as_ref(), &inputs.versions, |reads| {
            workshop.outside.digest(reads)
        });
    let ending = match &asset.producer {
        Producer::Delivery(_) if options.local => Ending::Skipped,
        Producer::Delivery(to) => {
            let courier = Courier { run, asset, to, inputs: &inputs, footing: &footing, progress: Progress::default() };
            if is_current && supervise(run, asset, entry, courier.is_in_place().boxed()).await? {
                Ending::Skipped
            } else {
                project.report(Report::Building { asset: &asset.key, progress: &courier.progress });
                supervise(run, asset, entry, courier.deliver().boxed()).await?
            }
        }
        _ if is_current => Ending::Skipped,
        _ => produce(run, asset, entry, inputs, footing).await?,
    };
    ledger.end(workshop, asset, entry, ending).await
}

async fn produce(run: &Running, asset: &Asset, entry: &Entry, inputs: Inputs, footing: Footing) -> Result<Ending> {
    let Running { workshop, ledger, .. } = run;
    let project = &workshop.project;
    footing.note.iter().for_each(|note| entry.log.add(LogLevel::Info, note.clone()));
    let mut bench = Bench::new(workshop, asset, inputs.tables, footing, entry.log.clone()).await?;
    project.report(Report::Building { asset: &asset.key, progress: &bench.progress });
    let staging = ledger.stage(project, &asset.key).await?;
    let latest = bench.footing.latest.clone();
    if latest.as_ref().is_some_and(|latest| !latest.write.observed.columns.is_empty()) {
        staging.follows_a_stored_file();
    }
    let outcome = supervise(run, asset, entry, write_and_check(&mut bench, staging, inputs.versions).boxed()).await;
    let product = bench.finish(outcome).await?;
    Ok(Ending::Written(Box::new(product), latest.map(Box::new)))
}

async fn write_and_check(
    bench: &mut Bench<'_>,
    staging: Arc<Staging>,
    inputs: BTreeMap<AssetKey, InputVersion>,
) -> Result<Product> {
    let asset = bench.asset;
    let rows = bench.produce(staging.clone()).await.map_err(|error| rebuild::hint_at_cursor(asset, error))?;
    let read_more = rows.read.len() > bench.footing.files_read().len();
    let table = bench.footing.complete(asset, rows, &staging).await?;
    let (whole, mut judgement) = (table.written.table(asset.schema()), Judgement::default());
    let batch = whole.batch(table.batch(), asset.schema())?;
    if let Some(flaw) = &table.flaw
        && !contract::judge(asset, batch.observed()).is_some_and(|verdict| verdict.to_check().blocks())
    {
        return Err(flaw.clone());
    }
    for warning in bench.footing.surprises(asset, whole.observed()) {
        bench.host.log.warn(warning);
    }
    let thrown = checks::judge(bench, &whole, &batch, &mut judgement).await?;
    judgement.record_history(history::check(&bench.workshop.project, asset, &bench.footing, &inputs, &table).await?);
    let Product { candidate: Candidate { mut write, .. }, written, .. } = Product::new(asset, table, inputs);
    (write.volatile, write.reads) = (bench.host.volatile.load(Ordering::Relaxed), bench.reads.take());
    let (batch, has_news) = (batch.observed().clone(), read_more || thrown.is_some());
    Ok(Product { candidate: Candidate { write, batch, judgement, has_news }, written, thrown })
}

/// Runs the work until it ends, its time is up or the run is cancelled, and keeps the catalog told meanwhile.
async fn supervise<T>(run: &Running, asset: &Asset, entry: &Entry, work: BoxFuture<'_, Result<T>>) -> Result<T> {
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
            if (pause == FIRST_HEARTBEAT || entry.log.has_unsaved())
                && let Err(error) = run.ledger.record(&run.workshop.project, entry).await
            {
                entry.log.add(LogLevel::Warn, format!("some of this log was not saved: {error}"));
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
