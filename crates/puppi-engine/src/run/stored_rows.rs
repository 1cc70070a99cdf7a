//! Judging latest by the checks that were declared after it was stored, and quarantining it if it fails one.

use itertools::Itertools;
use puppi_core::Result;
use puppi_core::declare::check::{Check, CheckKind, Severity};
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::judge::verdicts::Verdicts;

use super::attempt_context::AttemptContext;
use super::checked_write::CheckedWrite;
use super::store::RunStore;
use super::{ActiveRun, checks};

/// Before a batch is added to it. Gives the results that quarantined it.
pub(super) async fn judge_base(run: &ActiveRun, work: &mut AttemptContext<'_>) -> Result<Vec<CheckResult>> {
    let has_base = work.base.opened.is_some();
    judge(run, work, |_| has_base).await
}

/// A write that is built whole takes the place of latest, unless it is held.
pub(super) async fn judge_if_write_fails(
    run: &ActiveRun,
    work: &mut AttemptContext<'_>,
    new: &CheckedWrite,
) -> Result<()> {
    let is_whole = work.base.opened.is_none() && work.base.partition.is_none();
    let fails = |check: &Check| {
        let result = new.candidate.verdicts.result(&check.name);
        // Code may count on what its own `run` has just done.
        is_whole
            && !matches!(check.kind, CheckKind::Custom { .. })
            && result.is_some_and(|own| own.result == Outcome::Fail)
    };
    judge(run, work, fails).await.map(drop)
}

/// By those of the new checks that are due.
pub(super) async fn judge(
    run: &ActiveRun,
    work: &mut AttemptContext<'_>,
    is_due: impl Fn(&Check) -> bool,
) -> Result<Vec<CheckResult>> {
    let (asset, project, latest) = (work.asset, &run.context.project, work.base.latest.as_ref());
    let (RunStore::Catalog { run, deployment, .. }, Some(latest)) =
        (&run.store, latest.filter(|own| !own.quarantined()))
    else {
        return Ok(Vec::new());
    };
    let blocking = asset.checks.iter().filter(|check| check.severity == Severity::Block);
    let new = blocking.filter(|check| is_due(check) && latest.status.verdicts.predate(check)).collect_vec();
    if new.is_empty() {
        return Ok(Vec::new());
    }
    let (table, mut verdicts) = (project.open(latest, asset.schema()).await?.table, Verdicts::default());
    // One that throws does so again on the write, and fails the attempt then.
    checks::judge_these(work, new, [&table, &table], None, &mut verdicts).await?;
    work.stop_code().await;
    let failed =
        verdicts.checks.into_iter().filter(|result| result.result == Outcome::Fail && result.blocks()).collect_vec();
    if failed.is_empty() {
        return Ok(failed);
    }
    let mut commit = project.begin_commit().await?;
    let mut state = commit.catalog.state(&asset.key).await?;
    if state.moved_in != work.base.moved_in || commit.catalog.active_id().await? != Some(*deployment) {
        return Ok(Vec::new());
    }
    commit.apply(&asset.key, &state.judge_stored(asset, (*run, *deployment), failed.clone())).await?;
    commit.finish("quarantine").await?;
    if let (Some(base), Some(latest)) = (&mut work.base.opened, &state.latest) {
        base.materialization = latest.clone();
    }
    work.base.latest = state.latest;
    Ok(failed)
}
