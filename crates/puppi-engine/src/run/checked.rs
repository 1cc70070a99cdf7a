//! Checking an attempt's write: its keys, its declared checks, and what it would do to the asset's history.

use std::sync::atomic::Ordering;

use chrono::Utc;
use puppi_core::judge::contract;
use puppi_core::judge::verdicts::Verdicts;
use puppi_core::plan::decision::Candidate;
use puppi_core::state::materialization::Write;
use puppi_core::{Error, Result};
use puppi_table::Written;
use puppi_table::increment::Merged;

use super::attempt_context::AttemptContext;
use super::{checks, history};

/// A write that has been checked and is not stored yet, with its files.
pub(super) struct CheckedWrite {
    pub candidate: Candidate,
    pub written: Written,
    /// What the first check that threw, threw.
    pub thrown: Option<Error>,
}

#[tracing::instrument(skip_all)]
pub(super) async fn check(work: &mut AttemptContext<'_>, table: Merged) -> Result<CheckedWrite> {
    let asset = work.asset;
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
    verdicts.record_history(history::check(&work.context.project, asset, &work.base, &work.inputs, &table).await?);

    let Merged { written, increment, .. } = table;
    let write = Write {
        at: Utc::now(),
        run: None,
        observed: written.observed.clone(),
        content: written.content,
        code: asset.code,
        inputs: work.inputs.clone(),
        volatile: work.host.volatile.load(Ordering::Relaxed),
        reads: work.reads.take(),
        increment,
        derived_from: None,
    };
    let has_news = written.read.len() > work.base.files_read().await?.len() || thrown.is_some();
    Ok(CheckedWrite {
        candidate: Candidate { write, batch: batch.observed().clone(), verdicts, has_news },
        written,
        thrown,
    })
}
