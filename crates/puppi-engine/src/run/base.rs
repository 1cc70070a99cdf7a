//! What a write follows: latest, and for an incremental asset, the table that its batch is added to.

use puppi_core::columns::observed::{Observed, ObservedColumn};
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::incremental::Incremental;
use puppi_core::declare::partition::Partition;
use puppi_core::declare::producer::Producer;
use puppi_core::plan::rebuild;
use puppi_core::state::asset_state::AssetState;
use puppi_core::state::cursor::Cursor;
use puppi_core::state::files_read::FilesRead;
use puppi_core::state::inbox::Inbox;
use puppi_core::state::materialization::{Materialization, SetAside};
use puppi_core::{Action, CommitId, Result};
use puppi_table::increment::overlap::Overlap;
use puppi_table::increment::{Base, Merged, Merger, NewRows};
use puppi_table::set_aside::StoredSetAside;
use puppi_table::{Staging, partition};

use super::Inputs;
use crate::store::continuity;
use crate::store::reading::{Opened, Reading};
use puppi_table::RowFilter;

#[derive(Default)]
pub(crate) struct BaseWrite {
    pub latest: Option<Materialization>,
    /// The commit that made it latest.
    pub moved_in: CommitId,
    pub held: Vec<Materialization>,
    pub inbox: Inbox,
    /// For a model's code whose input has late or corrected rows.
    pub rereading: Option<Rereading>,
    pub opened: Option<Opened>,
    /// What `ctx.latest` reads, unless the asset is built from nothing.
    pub published: Option<Materialization>,
    /// The partition that is being written. `latest`, `held` and `rolled_back` are then that partition's.
    pub partition: Option<Partition>,
    /// Latest's, whether or not it is the base.
    pub set_aside: StoredSetAside,
    /// Why latest is not the base, or is in spite of a change.
    pub note: Option<String>,
    /// The writes that a rollback moved latest away from.
    pub rolled_back: Vec<Materialization>,
}

/// What code is to read again, since its inputs had late or corrected rows.
pub(crate) struct Rereading {
    /// In place of the cursor. `None` stands for the start.
    pub from: Option<Cursor>,
    pub superseded: RowFilter,
    /// How many rows the inputs' corrections took out. The model may come to have as many fewer.
    pub may_lose: u64,
    /// Whether an input no longer has all the rows from there on, and not by a correction.
    pub lacks_rows: bool,
}

impl BaseWrite {
    pub async fn find(
        reading: &mut Reading<'_>,
        asset: &Asset,
        partition: Option<Partition>,
        inputs: &Inputs,
        full_refresh: bool,
    ) -> Result<Self> {
        let AssetState { latest, held, moved_in } = reading.catalog.state_of(asset, partition.as_ref()).await?;
        let mut base = Self { latest, moved_in, held, partition, ..Self::default() };
        if base.latest.is_some() || base.partition.is_some() {
            base.rolled_back = reading.catalog.rolled_back(&asset.key).await?;
            base.rolled_back.retain(|write| write.write.partition() == base.partition.as_ref());
        }
        if asset.reads_its_latest() && !full_refresh {
            base.published = reading.catalog.latest(&asset.key).await?;
            reading.pin(base.published.as_ref().map(|own| own.id).as_slice()).await?;
        }
        if asset.batches().is_some() && asset.role == Role::Source {
            base.inbox = reading.catalog.inbox(&asset.key).await?;
        }
        // The write will be compared with these, by when latest may have moved on.
        let compared = base.rolled_back.iter().chain(&base.latest).map(|write| write.id).collect::<Vec<_>>();
        if !base.rolled_back.is_empty() || base.latest.as_ref().is_some_and(|latest| latest.write.increment.is_some()) {
            reading.pin(&compared).await?;
        }
        if let Some(latest) = base.latest.clone().filter(|latest| latest.write.set_aside != SetAside::default()) {
            base.set_aside = reading.open(latest, None).await?.set_aside;
        }
        let Some(latest) = base.latest.clone().filter(|_| asset.incremental.is_some() && !full_refresh) else {
            return Ok(base);
        };
        let mut rebuilt = rebuild::is_rebuilt(asset, &latest).then(|| "its code changed".to_owned());
        if asset.finds_its_own_batches() {
            rebuilt = rebuilt.or(latest.write.increment.is_none().then(|| "it has become incremental".into()));
        } else if rebuilt.is_none() && asset.role == Role::Model && !asset.is_history() {
            rebuilt = continuity::first_break(&mut reading.catalog, &latest.write.inputs, &inputs.versions).await?;
        }
        base.note = match &rebuilt {
            Some(why) => Some(format!("{why}, so it is rebuilt in full")),
            None => (!latest.write.code.gives_same_rows(&asset.code)).then(|| {
                format!("its code changed, and it keeps its history; {} starts again", Action::full_refresh(&asset.key))
            }),
        };
        match rebuilt {
            Some(_) => base.published = None,
            None => base.opened = Some(reading.open(latest, asset.schema()).await?),
        }
        Ok(base)
    }

    pub fn has_writes(&self) -> bool {
        self.latest.is_some() || !self.held.is_empty()
    }

    /// The greatest published cursor value. If the column has changed, it is found in the base's rows.
    pub async fn cursor(&self, asset: &Asset) -> Result<Option<Cursor>> {
        if let Some(again) = &self.rereading {
            return Ok(again.from.clone());
        }
        let (Some(base), Some(declared)) = (&self.opened, asset.batches()) else { return Ok(None) };
        match &base.materialization.write.increment {
            Some(known) if known.declared.cursor == declared.cursor && !known.declared.is_history => {
                Ok(known.cursor.clone())
            }
            _ => puppi_table::increment::greatest(&base.table, declared, asset.schema()).await,
        }
    }

    /// Makes the base's record of its files say where each was last seen.
    pub async fn locate_files(&mut self) -> Result<()> {
        let Some(base) = &mut self.opened else { return Ok(()) };
        // A write that was not incremental stamped none of them.
        if base.read.is_empty() {
            base.read = FilesRead::named(base.origins.read().await?.into_iter().map(|origin| origin.file));
        }
        base.read = self.inbox.locate(&base.read);
        Ok(())
    }

    /// What a batch does to the table that its contract does not show.
    pub fn surprises(&self, asset: &Asset, whole: &Observed) -> Vec<String> {
        let warning = |column: &ObservedColumn| {
            format!(
                "with this batch \"{}\" is {}, so every row of it reads as json; declare its type, and {} starts again",
                column.name,
                column.describe(),
                Action::full_refresh(&asset.key)
            )
        };
        self.newly_mixed(asset, whole).into_iter().map(warning).collect()
    }

    /// The undeclared columns of which a batch has made a mix, so that the older rows too now read as `json`.
    fn newly_mixed<'a>(&self, asset: &Asset, whole: &'a Observed) -> Vec<&'a ObservedColumn> {
        let had_one_type = |name: &str| self.opened.as_ref()?.table.observed().column(name)?.kind();
        let is_undeclared = |name: &str| asset.schema().is_none_or(|schema| schema.column(name).is_none());
        let mixed = whole.columns.iter().filter(|column| column.kind().is_none() && !column.types.is_empty());
        mixed.filter(|column| is_undeclared(&column.name) && had_one_type(&column.name).is_some()).collect()
    }

    /// The whole table that a producer's rows make.
    #[tracing::instrument(skip_all)]
    pub async fn merge(&self, asset: &Asset, rows: NewRows, staging: &Staging) -> Result<Merged> {
        let base = self.opened.as_ref().map(|Opened { materialization, table, read, .. }| Base {
            materialization,
            table,
            read,
        });
        let outside = match asset.partition.as_ref().zip(self.partition.as_ref()) {
            Some((declared, own)) => {
                partition::check(&rows.written.table(asset.schema()), &declared.calendar, own).await?
            }
            None => None,
        };
        // A replay adds rows to a table that is otherwise built whole.
        let appending = Incremental::default();
        let mut merged = match asset.incremental.as_ref().or(base.map(|_| &appending)) {
            Some(declared) => Merger { declared, schema: asset.schema(), staging }.extend(base, rows).await?,
            None => Merged { written: rows.written, ..Merged::default() },
        };
        merged.key_error = merged.key_error.or(outside);
        merged.written.count_joint_nulls(asset.schema()).await.map(|()| merged)
    }
}

/// Why the asset's batches may have rows that are stored.
pub(crate) fn overlap(asset: &Asset) -> Result<Overlap> {
    Ok(match &asset.producer {
        Producer::Source { connector, .. } if puppi_connect::source(connector)?.rereads() => Overlap::Reread,
        Producer::Code | Producer::Template(_) => Overlap::None,
        _ => Overlap::Repeats,
    })
}
