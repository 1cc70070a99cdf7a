//! The files in storage, and what each is to the catalog.

use itertools::Itertools;
use puppi_catalog::Transaction;
use puppi_core::state::debris::{FileUse, Knowledge, writer_of};
use puppi_core::wording::count;
use puppi_core::{Action, Error, Result};
use puppi_table::Storage;

use crate::Project;

pub(crate) struct Listed {
    pub path: String,
    pub bytes: u64,
    pub used: FileUse,
}

/// Storage is listed first, and the catalog is asked afterwards: it knows a writer before that one has a file.
pub(crate) struct Inventory {
    storage: Storage,
    pub files: Vec<Listed>,
}

impl Inventory {
    /// As it is to a catalog that knows nothing.
    pub async fn list(storage: &Storage) -> Result<Self> {
        let listed = |(path, bytes)| Listed { path, bytes, used: FileUse::Unknown };
        let mut inventory =
            Self { storage: storage.clone(), files: storage.list().await?.into_iter().map(listed).collect() };
        inventory.sort(&Knowledge::default());
        Ok(inventory)
    }

    pub async fn ask(&mut self, catalog: &mut Transaction) -> Result<()> {
        self.sort(&Knowledge {
            named: catalog.named_files().await?,
            writers: catalog.writers().await?,
            unrecorded_writers: catalog.unrecorded_writers().await?,
            is_copy: catalog.is_copy().await?,
        });
        Ok(())
    }

    fn sort(&mut self, knowledge: &Knowledge) {
        let uses = knowledge.sort(self.files.iter().map(|file| file.path.as_str()));
        self.files.iter_mut().zip(uses).for_each(|(file, used)| file.used = used);
    }

    /// Fails if storage has files that the catalog has never heard of.
    pub fn check_not_ahead(&self) -> Result<()> {
        let unknown = self.files.iter().filter(|file| file.used == FileUse::Unknown).collect_vec();
        let Some(first) = unknown.first() else { return Ok(()) };
        Err(Error::failed(format!(
            "storage is ahead of the catalog: it has {} that the catalog has never heard of, such as {}",
            count(unknown.len(), "data file"),
            self.storage.locate(&first.path)
        ))
        .hint("the catalog was lost, or is an older copy")
        .action(Action::Restore, "brings back a backup")
        .action(Action::AdoptStorage, "carries on with this catalog and keeps those files"))
    }

    /// Has the catalog keep, for good, the files that are of these uses to it.
    pub async fn keep(&mut self, catalog: &mut Transaction, uses: &[FileUse]) -> Result<()> {
        let mut files = self.files.iter_mut().filter(|file| uses.contains(&file.used)).collect_vec();
        files.iter_mut().for_each(|file| file.used = FileUse::Kept);
        catalog.adopt_writers(&files.iter().filter_map(|file| writer_of(&file.path)).unique().collect_vec()).await
    }
}

impl Project {
    /// Fails if the project has data files and no catalog. Looking creates nothing.
    pub(crate) async fn check_no_data(&self) -> Result<()> {
        if self.locations().storage.is_none() && !self.data_folder().exists() {
            return Ok(());
        }
        Inventory::list(&self.open_storage().await?).await?.check_not_ahead()
    }
}
