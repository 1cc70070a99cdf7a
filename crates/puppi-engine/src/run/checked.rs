//! Checking an attempt's write: its keys, its declared checks, and what it would do to the asset's history.

use std::sync::atomic::Ordering;

use chrono::Utc;
use itertools::Itertools;
use puppi_core::Result;
use puppi_core::declare::asset::Compute;
use puppi_core::judge::verdicts::Verdicts;
use puppi_core::judge::{contract, undeclared};
use puppi_core::plan::decision::Candidate;
use puppi_core::state::materialization::Write;
use puppi_table::Staging;
use puppi_table::increment::Merged;

use super::attempt_context::AttemptContext;
use super::checked_write::CheckedWrite;
use super::{checks, each_file, history};

#[tracing::instrument(skip_all)]
pub(super) async fn check(work: &mut AttemptContext<'_>, mut table: Merged, staging: &Staging) -> Result<CheckedWrite> {
    let asset = work.asset;
    if matches!(work.compute, Some(Compute::Ballista(_))) {
        table.written.make_durable().await?;
    }
    let (whole, mut verdicts) = (table.written.table(asset.schema()), Verdicts::default());
    let batch = whole.batch(table.batch(), asset.schema())?;
    let breaks_contract = contract::judge(asset, batch.observed()).is_some_and(|verdict| verdict.to_check().blocks());
    match (table.key_error.take().filter(|_| !breaks_contract), &work.files) {
        (Some(error), None) => return Err(error),
        (Some(error), Some(_)) => work.faults.push(undeclared::file_unreadable(error)),
        (None, _) => {}
    }
    if work.faults.iter().any(|fault| fault.name == undeclared::FILE_UNREADABLE) {
        table.deliveries = Some(Vec::new());
    }
    for warning in work.base.surprises(asset, whole.observed()) {
        work.host.log.warn(warning);
    }
    if let Some(partition) = &work.partition {
        work.faults.extend(partition.lost_rows(work.base.latest.as_ref(), whole.rows()));
        partition.excuse(asset, &mut verdicts);
    }
    let thrown = checks::judge(work, &whole, &batch, table.deliveries.as_deref(), &mut verdicts).await?;
    let failing_files = each_file::judge(work, &table, staging, &mut verdicts).await?;
    verdicts.record_undeclared(std::mem::take(&mut work.faults).into_iter().unique_by(|fault| fault.name.clone()));
    verdicts.record_undeclared(history::check(&work.context.project, asset, &work.base, &work.inputs, &table).await?);

    let Merged { written, increment, has_news, set_aside, .. } = table;
    let write = Write {
        at: Utc::now(),
        observed: written.observed.clone(),
        content: written.content,
        code: asset.code,
        inputs: work.inputs.clone(),
        volatile: work.host.volatile.load(Ordering::Relaxed),
        reads: work.reads.clone(),
        set_aside,
        increment,
        part: work.partition.as_ref().map(|own| own.part.clone()),
        ..Write::default()
    };
    let has_news = has_news || thrown.is_some();
    Ok(CheckedWrite {
        candidate: Candidate { write, batch: batch.observed().clone(), verdicts, has_news },
        written,
        thrown,
        failing_files,
        may_set_aside: asset.set_aside.is_some(),
    })
}
