//! An attempt's time limit, its cancelling and its heartbeat.

use std::time::Duration;

use futures::future::BoxFuture;
use puppi_core::declare::asset::Asset;
use puppi_core::state::attempt::LogLevel;
use puppi_core::{Error, Result, Stop};

use super::ActiveRun;
use super::record::{AttemptRecord, FIRST_HEARTBEAT};
use crate::locks::lapsed;

const HEARTBEAT: Duration = Duration::from_secs(1);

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
