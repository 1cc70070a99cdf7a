//! Finding materializations and opening them, so that `gc` cannot take them away meanwhile.

use puppi_catalog::Transaction;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::schema::Schema;
use puppi_core::state::files_read::FilesRead;
use puppi_core::state::materialization::Materialization;
use puppi_core::state::rollback;
use puppi_core::{Action, AssetKey, Error, MaterializationId, Result};
use puppi_table::set_aside::StoredSetAside;
use puppi_table::{Origins, Storage, Table};

use crate::Project;
use crate::locks::{Lock, Locks};
use crate::project::nothing_deployed;

/// One moment of the catalog. Keep it only as long as it takes to open tables, since it holds up `gc`,
/// and close it before reading them.
pub(crate) struct Reading<'a> {
    pub catalog: Transaction,
    storage: &'a Storage,
    /// `None` on a disk that is full or read-only. Tables are read all the same, and `gc` could then fail the read.
    locks: Option<(&'a dyn Locks, Lock)>,
}

pub(crate) struct Opened {
    pub materialization: Materialization,
    pub table: Table,
    pub origins: Origins,
    pub read: FilesRead,
    /// A held batch before its primary key left rows out, and its origins.
    pub arrived: Option<(Table, Origins)>,
    pub set_aside: StoredSetAside,
}

impl Project {
    /// `None` before the first deploy.
    pub(crate) async fn try_reading(&self) -> Result<Option<Reading<'_>>> {
        if !self.has_catalog() {
            return Ok(None);
        }
        let storage = self.storage().await?;
        let locks = match self.locks().await {
            Err(error) if error.is_unwritable() => None,
            locks => Some((locks.clone()?, locks?.hold_off_gc().await?)),
        };
        Ok(Some(Reading { catalog: self.catalog().await?.read_to_pin().await?, storage, locks }))
    }

    /// For one write that is known already.
    pub(crate) async fn open(&self, stored: &Materialization, schema: Option<&Schema>) -> Result<Opened> {
        let (mut reading, _) = self.reading().await?;
        let opened = reading.open(stored.clone(), schema).await?;
        reading.close().await.map(|()| opened)
    }

    /// The one that a user named, or else latest, or else the held write, if they may read it.
    pub(crate) async fn shown_write(
        &self,
        catalog: &mut Transaction,
        key: &AssetKey,
        id: Option<MaterializationId>,
    ) -> Result<Materialization> {
        let found = match catalog.latest(key).await? {
            Some(latest) if id.is_none_or(|id| id == latest.id) => return Ok(latest),
            _ => newest_or(catalog, key, id).await?,
        };
        self.check_may_read(&found).map(|()| found)
    }

    pub(crate) async fn reading(&self) -> Result<(Reading<'_>, puppi_core::declare::deployment::Deployment)> {
        let mut reading = self.try_reading().await?.ok_or_else(nothing_deployed)?;
        let deployment = reading.catalog.active().await?.ok_or_else(nothing_deployed)?;
        Ok((reading, deployment))
    }
}

impl Reading<'_> {
    pub async fn pin(&mut self, ids: &[MaterializationId]) -> Result<()> {
        let Some((locks, _)) = &self.locks else { return Ok(()) };
        locks.pin(&mut self.catalog, ids).await.or_else(|error| if error.is_disk_full() { Ok(()) } else { Err(error) })
    }

    /// In a shared catalog, this is what makes the pins count.
    pub async fn close(self) -> Result<()> {
        let Some((locks, _)) = &self.locks else { return Ok(()) };
        locks.save_pins(self.catalog).await
    }

    /// The columns of a write, with only the rows of these partitions of it.
    pub async fn open_parts(
        &mut self,
        table: &Materialization,
        parts: &[Materialization],
        schema: Option<&Schema>,
    ) -> Result<Table> {
        self.pin(&[table.id]).await?;
        let mut files = Vec::new();
        for part in parts.iter().filter(|part| part.write.observed.rows > 0) {
            files
                .extend(self.catalog.contents(part.id).await?.files.into_iter().map(|file| self.storage.holding(file)));
        }
        Ok(Table::new(self.storage, &table.write.observed, Vec::new(), schema).with_files(files))
    }

    /// The rows that a write has set aside. Those of a partitioned latest are its partitions'.
    pub async fn set_aside_of(&mut self, asset: &Asset, opened: &Opened) -> Result<Vec<StoredSetAside>> {
        let (write, mut all) = (&opened.materialization, Vec::new());
        if write.write.part_change.is_none() || write.write.set_aside.rows == 0 {
            return Ok(vec![opened.set_aside.clone()]);
        }
        let history = self.catalog.history(&asset.key).await?;
        for part in rollback::parts_of(&history, write).values().filter_map(|id| history.get(id)) {
            if part.write.set_aside.rows > 0 {
                all.push(self.open(part.clone(), None).await?.set_aside);
            }
        }
        Ok(all)
    }

    pub async fn open(&mut self, materialization: Materialization, schema: Option<&Schema>) -> Result<Opened> {
        self.pin(&[materialization.id]).await?;
        let contents = self.catalog.contents(materialization.id).await?;
        let origins = Origins::of(self.storage, &contents);
        let table = Table::new(self.storage, &materialization.write.observed, contents.files, schema);
        let arrived = match contents.arrived {
            Some(arrived) => Some((
                Table::described(self.storage, arrived.files.clone(), schema)?,
                Origins::of(self.storage, &arrived),
            )),
            None => None,
        };
        let files = contents.set_aside.into_iter().map(|file| self.storage.holding(file)).collect();
        let set_aside = StoredSetAside::new(&materialization, files);
        Ok(Opened { materialization, table, origins, read: contents.read, arrived, set_aside })
    }
}

/// The materialization that a user named.
pub(crate) async fn find(catalog: &mut Transaction, key: &AssetKey, id: MaterializationId) -> Result<Materialization> {
    let found = catalog.materialization(key, id).await?;
    found.ok_or_else(|| {
        Error::not_found(format!("{key} has no materialization {id}"))
            .action(Action::ShowAsset { key: key.clone() }, "lists them")
    })
}

/// The one that a user named, or else the held write, or else latest.
pub(crate) async fn newest_or(
    catalog: &mut Transaction,
    key: &AssetKey,
    id: Option<MaterializationId>,
) -> Result<Materialization> {
    if let Some(id) = id {
        return find(catalog, key, id).await;
    }
    let state = catalog.state(key).await?;
    state.first_held().or(state.latest.as_ref()).cloned().ok_or_else(|| never_built(key))
}

pub(crate) fn never_built(key: &AssetKey) -> Error {
    Error::failed(format!("{key} has not been built yet"))
        .action(Action::RunWithInputs { key: key.clone() }, "builds it")
}
