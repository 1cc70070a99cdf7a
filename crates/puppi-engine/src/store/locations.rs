//! Opening the catalog and the storage where the config says they are, and making sure that they belong together.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use puppi_catalog::{Catalog, Transaction};
use puppi_connect::Variables;
use puppi_core::{Action, Context, Error, Hint, Result};
use puppi_table::Storage;

use crate::Project;
use crate::secrets::Secrets;

/// The catalog's settings: the URL of its bucket, if it has one; its own id; and that of the folder that has its data.
const STORAGE: &str = "storage";
pub(crate) const ID: &str = "id";
const FOLDER: &str = "folder";

const LEASE: Duration = Duration::from_secs(30);

impl Project {
    pub(crate) fn catalog_file(&self) -> PathBuf {
        self.state_folder().join("catalog.db")
    }

    pub(crate) fn data_folder(&self) -> PathBuf {
        self.state_folder().join("data")
    }

    #[tracing::instrument(skip_all)]
    pub(crate) async fn open_catalog(&self) -> Result<Catalog> {
        let (folder, url) = (self.state_folder(), &self.locations().catalog);
        let url = url
            .as_ref()
            .map(|url| Secrets::new(self.root()).resolve(url).map_err(|error| error.within("catalog")))
            .transpose()?;
        if !self.catalog_file().exists() {
            prepare_state_folder(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        match url {
            Some(url) => Catalog::connect(&url, self.actor(), lease()?).await,
            None => self.open_local_catalog().await,
        }
    }

    pub(crate) async fn open_local_catalog(&self) -> Result<Catalog> {
        Catalog::open(&self.catalog_file(), self.actor()).await
    }

    /// The storage that the config names, whoever's it is.
    pub(crate) async fn open_storage(&self) -> Result<Storage> {
        let secrets = Secrets::new(self.root());
        match &self.locations().storage {
            Some(url) => {
                Storage::connect(&secrets.resolve(url).map_err(|error| error.within("storage"))?, &secrets.s3_access()?)
                    .await
            }
            None => Storage::open(&self.data_folder()),
        }
    }

    /// Like [`Project::open_storage`], if it is this catalog's or nobody's. It writes nothing.
    pub(crate) async fn open_own_storage(&self) -> Result<Storage> {
        let (catalog, storage) = (self.catalog().await?, self.open_storage().await?);
        let mut view = catalog.read().await?;
        self.is_on_record(&mut view, &storage).await?;
        let id = if storage.url().is_some() { view.setting(ID).await? } else { None };
        drop(view);
        storage.is_claimed(id.map(|id| self.owner(catalog, id)).transpose()?.as_deref(), None).await?;
        Ok(storage)
    }

    /// Ties the catalog and the storage to each other, as they must be before a file is written or removed.
    pub(crate) async fn claim(&self, storage: &Storage) -> Result<()> {
        let catalog = self.catalog().await?;
        super::reserve::keep(&self.state_folder());
        if !self.is_on_record(&mut catalog.read().await?, storage).await? {
            let mut catalog = catalog.write().await?;
            self.is_on_record(&mut catalog, storage).await?;
            self.put_on_record(&mut catalog, storage).await?;
            catalog.commit("settings").await?;
        }
        if storage.url().is_some() {
            storage.claim(&self.owner_of(catalog).await?, None).await?;
        }
        Ok(())
    }

    /// Whether the catalog has this as its storage. Fails if it has data in another.
    pub(crate) async fn is_on_record(&self, catalog: &mut Transaction, storage: &Storage) -> Result<bool> {
        let (recorded, wanted) = (storage_of(catalog).await?, storage.url());
        let refusal = if recorded != wanted {
            elsewhere(recorded, wanted)
        } else if self.needs_folder_id(storage) && !self.is_folder(catalog.setting(FOLDER).await?) {
            Error::failed("this catalog's data files are in another copy of the project's folder")
                .hint("to share them, set `storage` in the config of that copy")
                .action(Action::Migrate, "then moves them there")
        } else {
            return Ok(true);
        };
        if catalog.has_materializations().await? { Err(refusal) } else { Ok(false) }
    }

    pub(crate) async fn put_on_record(&self, catalog: &mut Transaction, storage: &Storage) -> Result<()> {
        if self.needs_folder_id(storage) && !self.is_folder(catalog.setting(FOLDER).await?) {
            let (id, file) = (uuid::Uuid::new_v4().to_string(), self.folder_id_file());
            let write = || {
                fs::write(&file, &id)?;
                [&file, &self.state_folder()].iter().try_for_each(|path| fs::File::open(path)?.sync_all())
            };
            write().with_context(|| format!("cannot write {}", file.display()))?;
            catalog.put_setting(FOLDER, &id).await?;
        }
        catalog.put_setting(STORAGE, &storage.url().unwrap_or_default()).await
    }

    /// Every machine has a project folder, so a shared catalog must know which of them has its data.
    fn needs_folder_id(&self, storage: &Storage) -> bool {
        self.is_shared() && storage.url().is_none()
    }

    fn folder_id_file(&self) -> PathBuf {
        self.state_folder().join("folder-id")
    }

    fn is_folder(&self, id: Option<String>) -> bool {
        id.is_some() && id == fs::read_to_string(self.folder_id_file()).ok()
    }

    /// The name that a bucket knows a catalog by.
    pub(crate) async fn owner_of(&self, catalog: &Catalog) -> Result<String> {
        self.owner(catalog, id_of(catalog).await?)
    }

    /// A copy of a local catalog has the original's id, and soon a history of its own. Its file tells them apart.
    fn owner(&self, catalog: &Catalog, id: String) -> Result<String> {
        if catalog.lease().is_some() {
            return Ok(id);
        }
        Ok(format!("{id} {}", self.catalog_file().metadata().context("cannot read the catalog's file")?.ino()))
    }

    /// A process that lives on must not go on writing where the project has moved from.
    pub(crate) fn check_not_moved(&self) -> Result<()> {
        match self.frontend().locations(self.root()) {
            Ok(now) if now != *self.locations() => {
                Err(Error::failed("the config's `catalog` or `storage` has changed since this process started")
                    .hint("start it again"))
            }
            _ => Ok(()),
        }
    }
}

/// Makes `.puppi`, durably, and tells git to ignore it.
pub(crate) fn prepare_state_folder(folder: &Path) -> std::io::Result<()> {
    if folder.join(".gitignore").exists() {
        return Ok(());
    }
    make_private(folder)?;
    fs::write(folder.join(".gitignore"), "*\n")?;
    fs::File::open(folder.parent().unwrap_or(folder))?.sync_all()
}

/// Makes a folder that only its owner can enter.
pub(crate) fn make_private(folder: &Path) -> std::io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Closes a folder that every user of the machine can enter. One that is open to a group alone was opened on purpose.
pub(crate) fn close_to_others(folder: &Path) {
    if folder.metadata().is_ok_and(|found| found.mode() & 0o007 != 0) {
        // Only its owner can, and not on a read-only disk.
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    }
}

/// `None` for the project's folder.
pub(crate) async fn storage_of(catalog: &mut Transaction) -> Result<Option<String>> {
    Ok(catalog.setting(STORAGE).await?.filter(|url| !url.is_empty()))
}

async fn id_of(catalog: &Catalog) -> Result<String> {
    if let Some(id) = catalog.read().await?.setting(ID).await? {
        return Ok(id);
    }
    let mut catalog = catalog.write().await?;
    let id = catalog.setting(ID).await?.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    catalog.put_setting(ID, &id).await?;
    catalog.commit("settings").await.map(|()| id)
}

pub(crate) fn elsewhere(recorded: Option<String>, wanted: Option<String>) -> Error {
    let hint = match &recorded {
        Some(url) => Hint::advice(Some(format!("set storage: \"{url}\" in the config"))),
        None => Hint::action(Action::Migrate, "copies them there"),
    };
    let [recorded, wanted] = [recorded, wanted].map(|url| url.unwrap_or("the project's folder".into()));
    Error {
        hint,
        ..Error::failed(format!("this catalog's data files are in {recorded}, and the config says {wanted}"))
    }
}

fn lease() -> Result<Duration> {
    let Ok(text) = std::env::var("PUPPI_LEASE_SECONDS") else { return Ok(LEASE) };
    let seconds = text.parse().ok().filter(|seconds| (1..=86_400).contains(seconds));
    seconds
        .map(Duration::from_secs)
        .ok_or_else(|| Error::usage("PUPPI_LEASE_SECONDS must be a whole number from 1 to 86400"))
}
