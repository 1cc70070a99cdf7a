//! An attempt at a partitioned asset. Each partition is produced, checked and committed by itself, oldest first.

mod due;
mod inputs;
mod stored;
pub(super) mod work;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use futures::{FutureExt, StreamExt, stream};
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::CheckKind;
use puppi_core::declare::partition::{ALL_TIME, Partition, Partitioning};
use puppi_core::judge::result::CheckResult;
use puppi_core::state::attempt::{Attempt, AttemptStatus, PartitionOutcome};
use puppi_core::state::materialization::Materialization;
use puppi_core::state::partition::Part;
use puppi_core::wording::listed;
use puppi_core::{Action, Digest, Error, ErrorKind, Result, Stop};
use puppi_table::Table;
use tokio_util::sync::CancellationToken;

use self::due::Due;
pub(crate) use self::due::{check_range, input_rows};
use self::inputs::OpenInputs;
pub(crate) use self::stored::judge_stored;
use self::work::PartitionWork;
use super::ActiveRun;
use super::attempt::write;
use super::attempt_context::AttemptContext;
use super::record::AttemptRecord;
use super::supervise::supervise;

/// After so many failures in a row, the cause is taken to be none of one partition, and the rest are not tried.
const MOST_FAILURES: usize = 10;
const AT_ONCE: usize = 4;

pub(super) async fn attempt(
    run: &ActiveRun,
    asset: &Asset,
    declared: &Partitioning,
    record: &mut AttemptRecord,
) -> Result<(), Stop> {
    run.unpublished.lock().remove(&asset.key);
    let (project, due) = (&run.context.project, due::find(run, asset, declared).await?);
    if due.len() > 1 {
        run.store.record(project, record).await?;
    }
    let (inputs, mut ended, mut local, mut is_interrupted) = (OpenInputs::default(), Vec::new(), Vec::new(), false);
    let (failures, mut last) = (AtomicUsize::new(0), CancellationToken::new());
    last.cancel();
    let start = |one: Due| {
        let mut own = AttemptRecord { began: Instant::now(), is_of_partition: true, ..record.clone() };
        let (earlier, has_ended) = (std::mem::take(&mut last), last.clone().drop_guard());
        let (inputs, failures) = (&inputs, &failures);
        async move {
            let outcome = match failures.load(Ordering::Relaxed) {
                MOST_FAILURES.. => Err(Stop::Blocked(Error::failed("the partitions before it have failed"))),
                _ => build(run, asset, &one, (inputs, earlier.clone()), &mut own).await,
            };
            earlier.cancelled().await;
            drop(has_ended);
            (one, own, outcome)
        }
        .boxed()
    };
    let mut built = stream::iter(due).map(start).buffered(at_once(run, asset));
    // None is dropped half-way, as it may be in its commit.
    while let Some((one, mut own, outcome)) = built.next().await {
        match outcome {
            Err(Stop::Failed(error)) if error.kind == ErrorKind::Interrupted => is_interrupted = true,
            Err(Stop::Failed(error)) => own.stop(&error.within(&one.partition.name).into()),
            Err(Stop::Blocked(error)) => own.stop(&Stop::Blocked(error)),
            Ok(()) => {}
        }
        match own.attempt.status {
            AttemptStatus::Failed => _ = failures.fetch_add(1, Ordering::Relaxed),
            AttemptStatus::Blocked => {}
            _ => failures.store(0, Ordering::Relaxed),
        }
        let table = run.store.built().and_then(|built| built.lock().remove(&asset.key));
        local.extend(table.filter(|_| own.attempt.status.is_good()).map(|(table, _)| (one.partition.clone(), table)));
        ended.push((one.partition, own));
    }
    drop(built);
    if is_interrupted {
        return Err(Error::interrupted().into());
    }
    record.began = Instant::now();
    let latest = supervise(run, asset, record, stored::judge_table(run, asset, record).boxed()).await?;
    keep_local(run, asset, local).await?;
    sum_up(record, &ended, latest.as_ref());
    if let Some(latest) = latest.filter(|own| own.quarantined() && record.attempt.status.is_good()) {
        let error =
            Error::failed(format!("its latest is quarantined by {}", listed(latest.status.verdicts.blocking())));
        record.attempt.checks = latest.status.verdicts.checks;
        let error = error.hint("backfill the partitions that do not pass");
        return Err(Stop::Blocked(error.action(Action::ListQuarantine, "shows why")));
    }
    let unpublished = ended.into_iter().filter(|(_, own)| !own.attempt.status.is_good());
    run.unpublished.lock().insert(asset.key.clone(), unpublished.map(|(partition, _)| partition).collect());
    Ok(run.store.record(project, record).await?)
}

/// The next partitions are produced while one is committed, unless they could depend on it.
fn at_once(run: &ActiveRun, asset: &Asset) -> usize {
    let learns = asset.checks.iter().any(|check| matches!(check.kind, CheckKind::Drift(_)));
    let is_by_itself = asset.producer.sql().is_some() && !asset.reads_its_latest() && !asset.has_code() && !learns;
    if is_by_itself && asset.timeout.is_none() && !run.context.is_local() { AT_ONCE } else { 1 }
}

#[tracing::instrument(name = "partition", skip_all)]
async fn build(
    run: &ActiveRun,
    asset: &Asset,
    due: &Due,
    (open, earlier_has_ended): (&OpenInputs, CancellationToken),
    record: &mut AttemptRecord,
) -> Result<(), Stop> {
    let Due { partition, fewest_rows, is_newest } = due;
    if run.options.cancel.is_cancelled() {
        return Err(Error::interrupted().into());
    }
    let (inputs, rows, base) = open.fix(run, asset, partition).await?;
    let mut work = AttemptContext::new(&run.context, asset, inputs, base, record.log.clone()).await?;
    let is_complete = partition.to.moment() <= run.started_at;
    let part = Part { partition: partition.clone(), is_complete, reads: Vec::new() };
    work.partition =
        Some(PartitionWork { part, inputs: rows, fewest_rows: *fewest_rows, is_newest: *is_newest, earlier_has_ended });
    write(run, work, record).await
}

/// The attempt ends as the first of its worst partitions did.
fn sum_up(record: &mut AttemptRecord, ended: &[(Partition, AttemptRecord)], latest: Option<&Materialization>) {
    use AttemptStatus::{Blocked, Failed, FailedByCheck, Skipped, Success};
    let with = |status| ended.iter().filter(move |(_, own)| own.attempt.status == status);
    let names = |status| with(status).map(|(partition, _)| partition.name.clone()).collect();
    let warned = with(Success).filter(|(_, own)| own.attempt.checks.iter().any(CheckResult::warns));
    let mut worst_first =
        [Failed, FailedByCheck, Blocked].into_iter().flat_map(with).chain(warned).chain(with(Success));
    let Some((_, worst)) = worst_first.next() else { return record.end(Skipped) };
    let (published, held, failed, blocked) = (names(Success), names(FailedByCheck), names(Failed), names(Blocked));
    record.attempt = Attempt {
        partitions: Some(PartitionOutcome { published, held, failed, blocked }),
        set_aside: ended.iter().filter_map(|(_, own)| own.attempt.set_aside).reduce(|all, own| all + own),
        ..worst.attempt.clone()
    };
    if worst.attempt.status == Success {
        let rows = with(Success).filter_map(|(_, own)| own.attempt.rows).sum();
        record.attempt.materialization = latest.map(|own| own.id);
        record.attempt.rows = Some(latest.map_or(rows, |own| own.write.observed.rows));
        record.attempt.batch = latest.map(|_| rows);
    }
    record.may_pass = ended.iter().any(|(_, own)| own.may_pass);
    record.end(worst.attempt.status);
}

/// Gives the rest of a local run the table that a real one would have published.
async fn keep_local(run: &ActiveRun, asset: &Asset, parts: Vec<(Partition, Table)>) -> Result<()> {
    let Some((built, (_, last))) = run.store.built().zip(parts.last()) else { return Ok(()) };
    let mut files = Vec::new();
    if let Some(mut reading) = run.context.project.try_reading().await?
        && let Some(table) = reading.catalog.partitioned_table(asset).await?
    {
        let mut others = reading.catalog.partitions(asset, ALL_TIME).await?;
        let start = |own: &Materialization| own.write.partition().map(|own| own.from.second);
        others.retain(|own| parts.binary_search_by_key(&start(own), |(new, _)| Some(new.from.second)).is_err());
        files.extend(reading.open_parts(&table, &others, None).await?.files().cloned());
        reading.close().await?;
    }
    files.extend(parts.iter().flat_map(|(_, table)| table.files()).filter(|file| file.data.rows > 0).cloned());
    let table = if files.is_empty() { last.clone() } else { Table::joining(files, asset.schema())? };
    built.lock().insert(asset.key.clone(), (table, Digest::default()));
    Ok(())
}
