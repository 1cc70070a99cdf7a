//! Which rows a new write has set aside: those of its own, and those of its base that the table still lacks.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use puppi_core::Result;
use puppi_core::columns::origin;
use puppi_core::declare::asset::Asset;
use puppi_core::state::files_read::{Arrival, Relation};
use puppi_core::state::materialization::SetAside;
use puppi_table::increment::{Merged, NewRows, cursor};
use puppi_table::set_aside::{self, Note, Notes, Recognised, SetAsideRows};
use puppi_table::{RowFilter, Staging, Table};

use super::offences::Offence;
use super::separation::{Separation, Trial, reason};
use crate::run::attempt_context::AttemptContext;
use crate::run::base::BaseWrite;

/// What it takes to say which rows a write has set aside.
pub(super) struct Record<'a> {
    pub separation: &'a Separation<'a>,
    /// The batch as it was read.
    pub table: Table,
    pub earlier: &'a SetAsideRows,
    pub recognised: Recognised,
}

impl Record<'_> {
    pub async fn write(&mut self, work: &AttemptContext<'_>, trial: &mut Trial, offences: &[Offence]) -> Result<()> {
        let (asset, base, Separation { batch, mends, staging, .. }) = (work.asset, &work.base, self.separation);
        let any = |is_meant: &dyn Fn(&Offence) -> bool| {
            offences
                .iter()
                .filter(|own| is_meant(own))
                .fold(RowFilter::keeping_none(&self.table), |all, own| all.or(&own.rows))
        };
        let (offending, copies) = (any(&|_| true), any(&|own| own.is_copy));
        let cursor = asset.batches().and_then(|declared| declared.cursor.as_ref());
        // A cursor value that is itself in doubt could make the next run pass over good rows.
        let doubted = any(&|own| cursor.is_some_and(|name| own.columns.contains(name)) && !own.is_copy);
        if let (Some(name), Some(increment)) = (cursor, trial.merged.increment.as_mut()) {
            let (passed, order) = (offending.and(&doubted.inverse()), batch.moment.map(|own| own.text_order));
            if passed.kept() > 0 {
                let rows = (&self.table, &passed);
                increment.cursor =
                    cursor::past(increment.cursor.as_ref(), rows, name, order.unwrap_or_default()).await?;
            }
        }
        let mut new = offending.clone();
        if let Some(declared) = &asset.incremental {
            new = new.and(
                &set_aside::superseded((&self.table, &offending), (&self.table, &trial.kept), declared)
                    .await?
                    .inverse(),
            );
        }
        let mut older = still_open(base, asset, self.earlier, batch, &trial.rows.table(asset.schema())).await?;
        if base.opened.is_some() && batch.arrivals.is_none() {
            // A row that was read again came with this batch, so no other row of it is newer.
            let met: HashSet<_> = self.recognised.ids.values().collect();
            self.earlier
                .notes
                .open
                .iter()
                .positions(|note| met.contains(&note.id))
                .for_each(|row| older.keep_row(row as u64));
        }
        if new.kept() == 0 && older.dropped() == 0 {
            base.set_aside.pass_on(&mut trial.merged);
            trial.merged.has_news |= offending.kept() > 0;
            return Ok(());
        }

        self.recognised.include((&self.table, &new), &copies).await?;
        let mut notes = retained(&self.earlier.notes, &older);
        notes.open.extend(self.notes(&new, offences, base, trial));
        let rows = new.write_mended(&self.table, mends, staging.another(), None).await?.table(None);
        let sources = [(&self.earlier.table, &older), (&rows, &RowFilter::keeping_all(&rows))];
        set_aside::store(&notes, &sources, &mut trial.merged, staging).await?;
        trial.merged.set_aside = SetAside { read: new.kept(), ..trial.merged.set_aside };
        trial.merged.has_news = true;
        Ok(())
    }

    fn notes(&self, new: &RowFilter, offences: &[Offence], base: &BaseWrite, trial: &Trial) -> Vec<Note> {
        let mut notes = Vec::new();
        // A table that is built whole finds its rows again, and they are no news.
        let known = self.earlier.notes.open.iter().filter(|_| base.opened.is_none());
        let first_writes: HashMap<_, _> = known.map(|note| (note.id, note.write)).collect();
        let files: HashMap<_, _> = trial.merged.written.read.0.values().map(|read| (&read.name, read.file)).collect();
        let origins = new.origins(&self.separation.batch.written.origins).into_iter().flat_map(|own| {
            let (file, rows) = (files.get(&own.file).copied(), own.lines.rows());
            (0..rows).map(move |row| (origin::locate(std::slice::from_ref(&own), row), file))
        });
        for (row, (origin, file)) in new.kept_rows().into_iter().zip(origins.chain(std::iter::repeat((None, None)))) {
            let ((check, detail), id) = (reason(offences, row), self.recognised.ids[&row]);
            let origin = origin.unwrap_or_else(|| format!("row {}", row + 1));
            notes.push(Note { id, check, detail, origin, file, write: first_writes.get(&id).copied().flatten() });
        }
        notes
    }
}

/// With only the notes on these rows.
pub(crate) fn retained(notes: &Notes, rows: &RowFilter) -> Notes {
    let open = rows.kept_rows().into_iter().map(|row| notes.open[row as usize].clone());
    Notes { open: open.collect(), decisions: notes.decisions.clone() }
}

/// Of the rows that were set aside, those that the table still lacks once these rows of a batch are `added`. One whose
/// file is corrected, or whose key has a newer row, is replaced as a published row would be.
async fn still_open(
    base: &BaseWrite,
    asset: &Asset,
    earlier: &SetAsideRows,
    batch: &NewRows,
    added: &Table,
) -> Result<RowFilter> {
    let (Some(opened), Some(declared)) = (&base.opened, &asset.incremental) else {
        return Ok(RowFilter::keeping_none(&earlier.table));
    };
    let file_of = |arrival: &Arrival| match arrival.relation {
        Relation::Changed { file } | Relation::Replaces { file } if opened.read.can_locate(file) => Some(Some(file)),
        _ => None,
    };
    let corrected: HashSet<_> = batch.arrivals.iter().flatten().filter_map(file_of).collect();
    let mut open = RowFilter::keeping_all(&earlier.table);
    earlier
        .notes
        .open
        .iter()
        .positions(|note| corrected.contains(&note.file))
        .for_each(|row| open.drop_row(row as u64));
    // The rows of a corrected file are no newer than those of the files after it.
    if !corrected.is_empty() {
        return Ok(open);
    }
    Ok(set_aside::superseded((&earlier.table, &open), (added, &RowFilter::keeping_all(added)), declared)
        .await?
        .inverse())
}

/// [`BaseWrite::merge`] for a release, which sets no rows aside and keeps those that are.
pub(crate) async fn merge_keeping(
    base: &BaseWrite,
    asset: &Asset,
    batch: NewRows,
    staging: &Staging,
) -> Result<Merged> {
    let mut merged = base.merge(asset, batch.clone(), staging).await?;
    base.set_aside.pass_on(&mut merged);
    if base.opened.is_some() && merged.set_aside.rows > 0 {
        let earlier = base.set_aside.read(asset.schema()).await?;
        let open = still_open(base, asset, &earlier, &batch, &batch.written.table(asset.schema())).await?;
        set_aside::store(&retained(&earlier.notes, &open), &[(&earlier.table, &open)], &mut merged, staging).await?;
    }
    Ok(merged)
}
