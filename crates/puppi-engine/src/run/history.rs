//! Holding a write against its asset's history: it must lose no rows unasked, nor undo a rollback.

use std::collections::BTreeMap;

use itertools::Itertools;
use puppi_catalog::Transaction;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::incremental::{Incremental, VALID_FROM};
use puppi_core::judge::result::CheckResult;
use puppi_core::judge::undeclared;
use puppi_core::state::inbox::Inbox;
use puppi_core::state::materialization::{InputVersion, Materialization};
use puppi_core::state::rollback;
use puppi_core::wording::listed;
use puppi_core::{AssetKey, Result};
use puppi_table::increment::Merged;
use puppi_table::{Table, compare};

use super::base::BaseWrite;
use crate::Project;
use crate::store::continuity;
use crate::store::reading::{Opened, find};

type Versions = BTreeMap<AssetKey, InputVersion>;

/// A new write, and what it would follow.
struct Comparison<'a> {
    project: &'a Project,
    asset: &'a Asset,
    latest: &'a Materialization,
    inbox: &'a Inbox,
    new: &'a Merged,
    table: Table,
}

/// The history checks that the write fails.
pub(super) async fn check(
    project: &Project,
    asset: &Asset,
    base: &BaseWrite,
    inputs: &Versions,
    new: &Merged,
) -> Result<Vec<CheckResult>> {
    let Some(latest) = &base.latest else {
        // Only a partition can have been rolled back to nothing.
        let same = base.rolled_back.iter().find(|own| own.write.content == new.written.content);
        return Ok(same.map(|own| undeclared::rolled_back(own.id)).into_iter().collect());
    };
    let comparison =
        Comparison { project, asset, latest, inbox: &base.inbox, new, table: new.written.table(asset.schema()) };
    let mut failures = Vec::new();
    // Nothing but a person's full refresh, or their `onCodeChange`, starts such a model again.
    let is_asked_for = asset.finds_its_own_batches() && !asset.resists_refresh();
    if latest.write.increment.is_some() && base.opened.is_none() && !is_asked_for {
        failures.extend(comparison.lost_rows(inputs).await?);
    }
    for rolled_back in &base.rolled_back {
        if comparison.brings_back(rolled_back).await? {
            failures.push(undeclared::rolled_back(rolled_back.id));
            break;
        }
    }
    Ok(failures)
}

impl Comparison<'_> {
    async fn open(&self, stored: &Materialization) -> Result<Opened> {
        self.project.open(stored, self.asset.schema()).await
    }

    async fn lost_rows(&self, inputs: &Versions) -> Result<Option<CheckResult>> {
        let was_history = self.latest.write.increment.as_ref().is_some_and(|own| own.declared.is_history);
        let to_keep = match self.asset.role {
            Role::Model if !was_history => {
                self.rows_to_keep(&mut self.project.catalog().await?.read().await?, inputs).await?
            }
            _ => Some(self.latest.clone()),
        };
        let Some(before) = to_keep else { return Ok(None) };
        let old = self.open(&before).await?;
        let in_both = |name: &String| [&old.table, &self.table].iter().all(|one| one.observed().column(name).is_some());
        let mut columns = old.table.columns().iter().map(|column| column.name.clone()).filter(in_both).collect_vec();
        let cause = if !old.read.is_empty() && !self.new.written.read.is_empty() {
            // A file that is still there may have been corrected, so only the number of its rows counts.
            match self.inbox.locate(&old.read).lost_in(&self.new.written.read)[..] {
                [] => {
                    let fewer = old.table.rows().saturating_sub(self.table.rows());
                    return Ok((fewer > 0).then(|| {
                        undeclared::lost_rows(fewer, old.table.rows(), before.id, "its files have fewer now")
                    }));
                }
                [only] => format!("{only} is no longer there"),
                ref gone => format!("{} are no longer there", listed(gone)),
            }
        } else {
            // New code may change a row's values. It is the same row while it has its key, or else its cursor.
            let declared = before.write.increment.iter().map(|increment| &increment.declared);
            let key = |own: &Incremental| {
                own.primary_key.iter().cloned().chain(own.is_history.then(|| VALID_FROM.to_owned())).collect_vec()
            };
            let mut names =
                declared.flat_map(|own| [key(own), own.primary_key.clone(), own.cursor.iter().cloned().collect()]);
            columns = names.find(|names| !names.is_empty() && names.iter().all(in_both)).unwrap_or(columns);
            format!("it has no row for them, by {}", if columns.is_empty() { "count".into() } else { listed(&columns) })
        };
        let lost = compare::lacking(&old.table, &self.table, &columns).await?;
        Ok((lost > 0).then(|| undeclared::lost_rows(lost, old.table.rows(), before.id, &cause)))
    }

    /// The write of a model whose rows must all be there again. Rows that came from a rolled-back input are meant to go.
    async fn rows_to_keep(&self, catalog: &mut Transaction, inputs: &Versions) -> Result<Option<Materialization>> {
        let mut write = self.latest.clone();
        while continuity::first_break(catalog, &write.write.inputs, inputs).await?.is_some() {
            match write.write.base() {
                Some(base) => write = find(catalog, &self.asset.key, base).await?,
                None => return Ok((write.id != self.latest.id).then(|| self.latest.clone())),
            }
        }
        // One build from the inputs as they still are has nothing that cannot be had again.
        let is_unchanged =
            |(key, then): (_, &InputVersion)| inputs.get(key).is_some_and(|now| now.identity == then.identity);
        let is_repeatable = !write.write.volatile && !self.asset.always && !write.write.inputs.is_empty();
        if write.write.base().is_none() && is_repeatable && write.write.inputs.iter().all(is_unchanged) {
            return Ok(None);
        }
        Ok(Some(if write.status.removed { self.latest.clone() } else { write }))
    }

    async fn brings_back(&self, rolled_back: &Materialization) -> Result<bool> {
        let written = &self.new.written;
        if written.content == self.latest.write.content {
            return Ok(false);
        }
        if written.content == rolled_back.write.content {
            let history = self.project.catalog().await?.read().await?.history(&self.asset.key).await?;
            return Ok(!rollback::was_taken_back(rolled_back, &history));
        }
        // Until the next publish, the rows are also looked for in another order, or among newer ones.
        if rolled_back.id < self.latest.id || rolled_back.status.removed || self.new.batch() == 0 {
            return Ok(false);
        }
        let (then, now) = (self.open(rolled_back).await?.table, self.open(self.latest).await?.table);
        let is_batch = self.new.increment.as_ref().is_some_and(|increment| increment.base.is_some());
        Ok(match is_batch {
            true => compare::brings_back(&then, &now, &self.table).await?,
            false => compare::same_rows(&then, &self.table).await? && !compare::same_rows(&now, &self.table).await?,
        })
    }
}
