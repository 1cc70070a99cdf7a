//! Opening the catalog and the storage where the config says they are, and making sure that they belong together.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use puppi_catalog::{Catalog, Transaction};
use puppi_core::{Context, Error, Result};
use puppi_table::Storage;

use crate::Project;
use crate::secrets::Secrets;

/// The catalog's settings: the URL of its bucket, if it has one, and the name that the bucket knows it by.
pub(crate) const STORAGE: &str = "storage";
pub(crate) const ID: &str = "id";

const LEASE: Duration = Duration::from_secs(30);

impl Project {
    pub(crate) fn catalog_file(&self) -> PathBuf {
        self.state_folder().join("catalog.db")
    }

    pub(crate) fn data_folder(&self) -> PathBuf {
        self.state_folder().join("data")
    }

    pub(crate) async fn open_catalog(&self) -> Result<Catalog> {
        let (folder, url) = (self.state_folder(), &self.homes().catalog);
        let url = url
            .as_ref()
            .map(|url| Secrets::new(self.root()).resolve(url).map_err(|error| error.within("catalog")))
            .transpose()?;
        if !folder.join(".gitignore").exists() && !self.catalog_file().exists() {
            let make = || {
                fs::create_dir_all(&folder)?;
                fs::write(folder.join(".gitignore"), "*\n")?;
                fs::File::open(self.root())?.sync_all()
            };
            make().with_context(|| format!("cannot create {}", folder.display()))?;
        }
        match url {
            Some(url) => Catalog::connect(&url, &user(), lease()?).await,
            None => self.open_local_catalog().await,
        }
    }

    pub(crate) async fn open_local_catalog(&self) -> Result<Catalog> {
        Catalog::open(&self.catalog_file(), &user()).await
    }

    /// The storage that the config names, whoever's it is.
    pub(crate) async fn open_storage(&self) -> Result<Storage> {
        let secrets = Secrets::new(self.root());
        match &self.homes().storage {
            Some(url) => {
                Storage::connect(&secrets.resolve(url).map_err(|error| error.within("storage"))?, &secrets.s3_access()?)
                    .await
            }
            None => Storage::open(&self.data_folder()),
        }
    }

    pub(crate) async fn open_own_storage(&self) -> Result<Storage> {
        let (catalog, storage) = (self.catalog().await?, self.open_storage().await?);
        let wanted = storage.url();
        let recorded = storage_of(&mut catalog.read().await?).await?;
        if recorded != wanted {
            let mut catalog = catalog.write().await?;
            let recorded = storage_of(&mut catalog).await?;
            if recorded != wanted && catalog.has_materializations().await? {
                return Err(elsewhere(recorded, wanted));
            }
            catalog.put_setting(STORAGE, wanted.as_deref().unwrap_or_default()).await?;
            catalog.commit("settings").await?;
        }
        if wanted.is_some() {
            storage.claim(&id_of(catalog).await?, None).await?;
        }
        Ok(storage)
    }
}

/// `None` for the project's folder.
pub(crate) async fn storage_of(catalog: &mut Transaction) -> Result<Option<String>> {
    Ok(catalog.setting(STORAGE).await?.filter(|url| !url.is_empty()))
}

pub(crate) async fn id_of(catalog: &Catalog) -> Result<String> {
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
        Some(url) => format!("set storage: \"{url}\" in the config"),
        None => "`puppi migrate` copies them there".into(),
    };
    let [recorded, wanted] = [recorded, wanted].map(|url| url.unwrap_or("the project's folder".into()));
    Error::failed(format!("this catalog's data files are in {recorded}, and the config says {wanted}")).hint(hint)
}

fn lease() -> Result<Duration> {
    let Ok(text) = std::env::var("PUPPI_LEASE_SECONDS") else { return Ok(LEASE) };
    let seconds = text.parse().ok().filter(|seconds| (1..=86_400).contains(seconds));
    seconds
        .map(Duration::from_secs)
        .ok_or_else(|| Error::usage("PUPPI_LEASE_SECONDS must be a whole number from 1 to 86400"))
}

/// Whom the history names for what this process does.
fn user() -> String {
    let named = ["PUPPI_USER", "USER", "LOGNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
    named.unwrap_or_else(|| match rustix::process::getuid() {
        id if id.is_root() => "root".into(),
        id => format!("user {}", id.as_raw()),
    })
}
