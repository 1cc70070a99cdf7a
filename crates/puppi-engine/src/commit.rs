//! The one way in which an asset's state, or the active deployment, changes.

use chrono::Utc;
use puppi_catalog::Transaction;
use puppi_core::RunId;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::deployment::Deployment;
use puppi_core::state::asset_state::{AssetState, Change};
use puppi_core::state::event::EventKind;
use puppi_core::state::incident::Notice;
use puppi_core::state::materialization::{DataFile, Materialization, Write, WriteStatus};
use puppi_core::state::rollback;
use puppi_core::state::table_write::{observed_after, table_write};
use puppi_core::{AssetKey, CommitId, MaterializationId, Result};
use puppi_table::Written;
use puppi_table::values::Column;
use puppi_table::write::Seen;

use crate::project::nothing_deployed;
use crate::{Project, alerts};

/// While so many partitions of an asset are held, a further hold is no news.
const MOST_ALERTS: i64 = 5;

/// Any number of changes, which readers get all at once or not at all. It holds the write lock, so what it reads from
/// `catalog` stays true until it ends. Dropping it changes nothing.
pub(crate) struct Commit {
    pub catalog: Transaction,
    /// The files that it names for the first time.
    new_files: Vec<Written>,
}

impl Project {
    pub(crate) async fn begin_commit(&self) -> Result<Commit> {
        let mut catalog = self.catalog().await?.write().await?;
        if let Some(locks) = self.locks_if_taken() {
            locks.confirm(&mut catalog).await?;
        }
        catalog.environment_named(self.writes_of()).await?;
        Ok(Commit { catalog, new_files: Vec::new() })
    }

    /// With the active deployment, for changes that make no sense without one.
    pub(crate) async fn begin_commit_deployed(&self) -> Result<(Commit, Deployment)> {
        self.check_not_moved()?;
        self.look().await?.ok_or_else(nothing_deployed)?;
        let mut commit = self.begin_commit().await?;
        let deployment = commit.catalog.active().await?.ok_or_else(nothing_deployed)?;
        Ok((commit, deployment))
    }
}

impl Commit {
    /// Stores a write. A change that is then applied publishes or holds it. Files that were made durable beforehand
    /// do not keep other writers waiting.
    pub async fn add_write(&mut self, key: &AssetKey, write: &Write, mut files: Written) -> Result<MaterializationId> {
        files.make_durable().await?;
        let id = self
            .catalog
            .add_materialization(key, write, &files.contents(write.increment.is_some() || write.part.is_some()))
            .await?;
        self.new_files.push(files);
        Ok(id)
    }

    /// Records a change of an asset's state, with the events that explain it and the alerts that they call for.
    pub async fn apply(&mut self, key: &AssetKey, change: &Change) -> Result<()> {
        self.catalog.save(key, change).await?;
        alerts::add(&mut self.catalog, alerts::of_change(key, change)).await
    }

    /// Like [`Commit::apply`]. If the change moves a partition's latest, this also publishes the table that has it.
    pub async fn apply_to(&mut self, asset: &Asset, mut change: Change, run: Option<RunId>) -> Result<()> {
        let key = &asset.key;
        let is_hold = |notice: &Notice| matches!(notice, Notice::Held { .. } | Notice::HoldEnded { .. });
        if asset.partition.is_some()
            && change.notices.iter().any(is_hold)
            && self.catalog.count_held(key).await? >= MOST_ALERTS
        {
            change.notices.retain(|notice| !is_hold(notice));
        }
        let (Some(declared), Some((partition, after))) = (&asset.partition, change.moved_partition()) else {
            return self.apply(key, &change).await;
        };
        let before = self.catalog.partitions(asset, partition.span()).await?.pop();
        let mut state = AssetState { latest: self.catalog.partitioned_table(asset).await?, ..AssetState::default() };
        let table = state.latest.clone();
        if table.is_none() {
            self.catalog.forget_partitions(key).await?;
        }
        self.apply(key, &change).await?;
        if table.is_none() {
            // What was held of the table that this replaces can never be released.
            let times = declared.calendar.times()?;
            state = self.catalog.state(key).await?;
            state
                .held
                .retain(|held| held.write.partition().is_none_or(|own| times.containing(own.from.second) != *own));
        }

        let (parts, mut files) = ([before.as_ref(), after], [Vec::new(), Vec::new()]);
        for (part, files) in parts.iter().zip(&mut files) {
            if let Some(part) = part.filter(|part| part.write.observed.rows > 0) {
                *files = self.catalog.contents(part.id).await?.files.into_iter().filter(|file| file.rows > 0).collect();
            }
        }
        let mut write = table_write(table.as_ref(), (&declared.calendar, partition), parts, files[0] == files[1]);
        (write.at, write.run, write.observed) = (Utc::now(), run, self.observe(table.as_ref(), parts, &files).await?);
        let id = self.catalog.add_replacement(key, &write, [&files[0], &files[1]]).await?;
        let new = Materialization { id, write, status: WriteStatus::default() };
        self.apply(key, &state.publish_table(new, after, asset)).await
    }

    /// Makes latest a write that has been published before, with its partitions. The holds that `ends` picks end.
    pub async fn take(
        &mut self,
        key: &AssetKey,
        state: &mut AssetState,
        (new, kind): (Materialization, EventKind),
        ends: fn(&Materialization) -> bool,
    ) -> Result<()> {
        if new.write.part_change.is_some() {
            let history = self.catalog.history(key).await?;
            let parts: Vec<_> = rollback::parts_of(&history, &new).values().filter_map(|id| history.get(id)).collect();
            parts.iter().try_for_each(|part| part.check_kept())?;
            self.catalog.set_partitions(key, &parts).await?;
        }
        new.check_kept()?;
        self.apply(key, &state.take(new, kind, ends)).await
    }

    /// The columns of a partitioned table, once one partition's files have taken the place of another's.
    async fn observe(
        &mut self,
        table: Option<&Materialization>,
        parts: [Option<&Materialization>; 2],
        [removed, added]: &[Vec<DataFile>; 2],
    ) -> Result<Observed> {
        let (of_parts, mut files, mut seen) =
            (parts.map(|own| Some(&own?.write.observed)), Vec::new(), Seen::default());
        if let Some(table) = table {
            if let Some(observed) = observed_after(&table.write.observed, of_parts) {
                return Ok(observed);
            }
            files = self.catalog.contents(table.id).await?.files;
        }
        for file in files.iter().filter(|file| !removed.contains(file)).chain(added) {
            seen.add(file.rows, file.columns.iter().flatten().map(|(column, extent)| (column, *extent)))?;
        }
        if seen.rows == 0 {
            let known = of_parts[1].filter(|own| !own.is_blank()).or(table.map(|own| &own.write.observed));
            let columns = known.into_iter().flat_map(|own| &own.columns);
            let empty = columns.map(|own| Column::without_rows(&own.name, own.kind())).collect::<Vec<_>>();
            seen.add(0, empty.iter().map(|own| (&own.observed, own.extent)))?;
        }
        seen.columns.values_mut().for_each(|(column, _)| column.locate(|_| None));
        Ok(seen.into_observed())
    }

    /// Gives the commit's number, unless it changed nothing that history shows. `operation` names the fail points.
    pub async fn finish(self, operation: &str) -> Result<Option<CommitId>> {
        // If the outcome is unknown, the catalog may name the files, so they must stay.
        self.new_files.iter().for_each(Written::keep);
        let id = self.catalog.commit_id();
        self.catalog.commit(operation).await.map(|()| id)
    }
}
