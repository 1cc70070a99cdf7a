//! What a run leaves alone outside production, where it builds only what changes have made stale.

use futures::FutureExt;
use puppi_core::Stop;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::plan::staleness;
use puppi_core::state::materialization::Materialization;

use super::attempt_context::AttemptContext;
use super::record::AttemptRecord;
use super::supervise::supervise;
use super::{ActiveRun, stored_rows};

impl ActiveRun {
    /// Whether the asset is built only if it is stale, even where a run in production would always build it.
    pub(super) fn is_sparing(&self, asset: &Asset) -> bool {
        !self.context.project.environment().is_production() && !self.named.contains(&asset.key)
    }
}

/// Ends the attempt at a destination, or at a source that has not changed. It says whether it did.
pub(super) async fn skip(run: &ActiveRun, asset: &Asset, record: &mut AttemptRecord) -> Result<bool, Stop> {
    let project = &run.context.project;
    let note = match asset.role {
        _ if project.environment().is_production() => return Ok(false),
        Role::Destination => "only prod delivers",
        Role::Source if run.is_sparing(asset) && asset.partition.is_none() => {
            let (inputs, base) = run.store.begin(run, asset, false).await?;
            let (versions, Some(latest)) = (&inputs.versions, &base.latest) else { return Ok(false) };
            let has_same_inputs = versions.iter().map(|(key, own)| (key, own.identity)).eq(latest
                .write
                .inputs
                .iter()
                .map(|(key, own)| (key, own.identity)));
            if !latest.write.code.gives_same_rows(&asset.code) || !has_same_inputs {
                return Ok(false);
            }
            let mut work = AttemptContext::new(&run.context, asset, inputs, base, record.log.clone()).await?;
            let judge = async { Ok(stored_rows::judge(run, &mut work, |_| true).await?) };
            record.attempt.checks = supervise(run, asset, record, judge.boxed()).await?;
            work.stop_code().await;
            "it is read again only if it is named"
        }
        _ => return Ok(false),
    };
    record.attempt.note = Some(note.into());
    run.store.pass_over(project, record).await?;
    Ok(true)
}

/// Whether a model's latest is what its code and inputs give, though the clock may have moved on.
pub(super) fn is_unchanged(run: &ActiveRun, AttemptContext { asset, base, inputs, .. }: &AttemptContext<'_>) -> bool {
    let is_known = |latest: &&Materialization| latest.write.reads.iter().all(|reads| reads.digest.is_some());
    let mut latest =
        base.latest.iter().filter(is_known).filter(|latest| run.is_sparing(asset) && !latest.quarantined());
    let read_again = |reads: &_| run.context.outside.digest(reads);
    latest.any(|latest| staleness::outdated(asset, latest, |key| inputs.get(key).copied(), read_again).is_none())
}
