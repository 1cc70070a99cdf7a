//! One asset of a run: its lock, and as many attempts as it may have.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::FutureExt;
use puppi_core::declare::asset::Asset;
use puppi_core::state::attempt::{Attempt, AttemptStatus};
use puppi_core::{Error, Result, Stop};

use super::attempt::attempt;
use super::record::AttemptRecord;
use super::{ActiveRun, Log, idle, partitions};
use crate::Report;
use crate::locks::AssetLock;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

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

#[tracing::instrument(name = "attempt", skip_all, fields(asset = %asset.key))]
async fn attempt_with_lock(run: &ActiveRun, asset: &Asset, record: &mut AttemptRecord) -> Result<(), Stop> {
    let lock = run.options.cancel.run_until_cancelled(run.store.lock_asset(&run.context.project, &asset.key));
    let AssetLock { unlock, lost, .. } = lock.await.ok_or_else(Error::interrupted)??;
    (record.began, record.lock_lost) = (Instant::now(), lost);
    let work = async {
        match &asset.partition {
            _ if idle::skip(run, asset, record).await? => Ok(()),
            Some(declared) => partitions::attempt(run, asset, declared, record).await,
            None => attempt(run, asset, record).await,
        }
    };
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    unlock.await;
    outcome.unwrap_or_else(|_| {
        Err(Error::failed("puppi met a fault of its own, printed above; nothing was published").into())
    })
}

fn blocked_by(input: &Attempt) -> Stop {
    let how = match input.status {
        AttemptStatus::FailedByCheck => "failed its checks",
        AttemptStatus::Blocked => "is blocked",
        _ => "failed",
    };
    Stop::Blocked(Error::failed(format!("{} {how}", input.asset)))
}
