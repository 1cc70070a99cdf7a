//! Setting a write's offending rows aside, so that the rest can be published.

mod offences;
pub(crate) mod record;
pub(crate) mod separation;

use std::collections::HashSet;

use itertools::Itertools;
use puppi_core::declare::set_aside::SetAsideLimits;
use puppi_core::{Result, limits};
use puppi_table::increment::NewRows;
use puppi_table::increment::overlap::Overlap;
use puppi_table::set_aside::{Decision, Recognised};
use puppi_table::write::Mends;
use puppi_table::{RowFilter, Staging};

use self::record::Record;
use self::separation::{Separation, Trial};
use super::arrived::Arrived;
use super::attempt_context::AttemptContext;
use super::base::BaseWrite;
use super::checked::check;
use super::checked_write::CheckedWrite;

/// Merges a producer's rows into the table, and checks the result. If it passes only without its offending rows, and
/// those are few enough, it is that write. Otherwise it has every row.
pub(super) async fn merge_and_check(
    work: &mut AttemptContext<'_>,
    mut batch: NewRows,
    staging: &Staging,
) -> Result<CheckedWrite> {
    let asset = work.asset;
    if asset.set_aside.is_none() && work.base.set_aside.is_empty() {
        let table = work.base.merge(asset, batch, staging).await?;
        return check(work, table, staging).await;
    }
    let (earlier, table) = (work.base.set_aside.read(asset.schema()).await?, batch.written.table(asset.schema()));
    // A file is read once, so its row is a new one even where an earlier file had the same.
    let may_repeat = work.base.opened.is_some() && batch.arrivals.is_none();
    let recognised = Recognised::of(&table, &earlier.notes, may_repeat).await?;
    let open: HashSet<_> = earlier.notes.open.iter().filter(|_| may_repeat).map(|note| note.id).collect();
    let (mut kept, mut favoured, mut mends) =
        (RowFilter::keeping_all(&table), RowFilter::keeping_none(&table), Mends::new());
    for (row, id) in &recognised.ids {
        match earlier.notes.decisions.get(id) {
            _ if open.contains(id) => kept.drop_row(*row),
            Some(Decision::Discard) => kept.drop_row(*row),
            Some(decision) => {
                favoured.keep_row(*row);
                mends.extend(Some((*row, decision.mends())).filter(|(_, cells)| !cells.is_empty()));
            }
            None => {}
        }
    }
    if may_repeat && batch.overlap == Overlap::None && favoured.kept() > 0 {
        batch.overlap = Overlap::Repeats;
    }
    let separation = Separation { batch: &batch, mends: &mends, favoured, staging };
    let mut whole = separation.merge(work, kept).await?;
    let mut record = Record { separation: &separation, table, earlier: &earlier, recognised };

    let arrived = work.files.as_mut().and_then(|files| files.arrived.take());
    let can_pass =
        work.faults.is_empty() && !work.base.opened.as_ref().is_some_and(|base| base.materialization.quarantined());
    let allows = |offending: &RowFilter, own: &SetAsideLimits| {
        let excess = excess(own, offending, &whole, &batch, &work.base);
        excess.inspect(|why| work.host.log.warn(why.clone())).is_none()
    };
    if let Some(own) = asset.set_aside.as_ref().filter(|_| can_pass)
        && let Some((mut rest, offences)) = separation.separate(work, &whole, |rows| allows(rows, own)).await?
    {
        record.write(work, &mut rest, &offences).await?;
        if rest.merged.key_error.is_none() {
            let mut checked = check_trial(work, rest, arrived.as_ref(), staging).await?;
            checked.candidate.decide(asset, work.base.latest.as_ref());
            if !checked.candidate.verdicts.quarantined() && checked.thrown.is_none() && checked.failing_files.is_empty()
            {
                return Ok(checked);
            }
            let blocking = checked.candidate.verdicts.blocking().join(", ");
            if !blocking.is_empty() {
                work.host.log.warn(format!("no rows are set aside, since the rest would not pass {blocking}"));
            }
            work.reads = checked.candidate.write.reads;
        }
    }
    let reads = work.reads.clone();
    record.write(work, &mut whole, &[]).await?;
    let mut checked = check_trial(work, whole, arrived.as_ref(), staging).await?;
    // What the producer's code read went with its session, if the rows were checked once before.
    checked.candidate.write.reads = reads.or(checked.candidate.write.reads);
    Ok(checked)
}

async fn check_trial(
    work: &mut AttemptContext<'_>,
    trial: Trial,
    arrived: Option<&Arrived>,
    staging: &Staging,
) -> Result<CheckedWrite> {
    if let Some(files) = &mut work.files {
        files.arrived = arrived.map(|arrived| arrived.reduced_to(&trial.rows, work.asset.schema()));
    }
    check(work, trial.merged, staging).await
}

/// Why these rows are too many, if they are. Each delivered file is held to the limits by itself.
fn excess(
    own: &SetAsideLimits,
    offending: &RowFilter,
    whole: &Trial,
    batch: &NewRows,
    base: &BaseWrite,
) -> Option<String> {
    let earlier = base.opened.as_ref().map(|base| base.materialization.write.set_aside.rows);
    if earlier.unwrap_or(0) + offending.kept() > limits::SET_ASIDE_ROWS {
        return Some(format!("more than {} rows would be set aside, which is the limit", limits::SET_ASIDE_ROWS));
    }
    if earlier.is_none() && offending.kept() == whole.kept.kept() {
        return Some("every row offends, so none is set aside".into());
    }
    if batch.arrivals.is_none() {
        // All the rows of a history table's write are delivered, whether or not they have changed.
        let is_history = whole.merged.increment.as_ref().is_some_and(|own| own.declared.is_history);
        let stored = whole.merged.fates.as_ref().filter(|_| !is_history).map_or(0, |[_, stored]| stored.kept());
        return own.excess(offending.kept(), whole.kept.kept() - stored);
    }
    let mut next = 0;
    batch.written.origins.iter().find_map(|origin| {
        let rows = next..next + origin.lines.rows();
        next = rows.end;
        own.excess(offending.kept_in(rows), origin.lines.rows()).map(|why| format!("{}: {why}", origin.file))
    })
}
