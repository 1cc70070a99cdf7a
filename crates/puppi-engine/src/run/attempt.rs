//! One attempt at an asset, from top to bottom.

use std::time::Instant;

use futures::FutureExt;
use puppi_core::declare::asset::Asset;
use puppi_core::{Error, Result, Stop};

use super::attempt_context::AttemptContext;
use super::file_queue::FileQueue;
use super::record::AttemptRecord;
use super::supervise::supervise;
use super::{ActiveRun, late_rows, produce, set_aside, stored_rows};

/// One try at an asset. Every kind of asset takes these steps, in a local run too. A partitioned one begins each
/// partition in `partitions`, and then calls [`write`] for it.
pub(super) async fn attempt(run: &ActiveRun, asset: &Asset, record: &mut AttemptRecord) -> Result<(), Stop> {
    let ActiveRun { context, store, .. } = run;

    // Begin: fix the inputs, and the write that this one follows.
    let (inputs, mut base) = store.begin(run, asset, run.options.full_refresh).await?;
    let look_back = async { Ok(late_rows::prepare_code(run, asset, &inputs, &mut base, &record.log).await?) };
    supervise(run, asset, record, look_back.boxed()).await?;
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
