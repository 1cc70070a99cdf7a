//! How processes on several machines know of each other: each renews a lease in the catalog that they share.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use puppi_catalog::{Catalog, Transaction};
use puppi_core::{AssetKey, Error, MaterializationId, Result};
use tokio_util::task::AbortOnDropHandle;

use super::files::FileLocks;
use super::{AssetLock, Lock, Locks};
use crate::threads;

const LOCK_POLL: Duration = Duration::from_millis(100);

pub struct Leases {
    /// For the name, and the scratch folder.
    files: FileLocks,
    catalog: Catalog,
    renewing: AbortOnDropHandle<()>,
}

impl Leases {
    pub async fn take(files: FileLocks, catalog: &Catalog) -> Result<Self> {
        catalog.take_lease(files.name()).await?;
        let renewing = threads::control()?.spawn(renew(catalog.clone(), files.name().to_owned()));
        Ok(Self { files, catalog: catalog.clone(), renewing: AbortOnDropHandle::new(renewing) })
    }
}

async fn renew(catalog: Catalog, owner: String) {
    // A connection that the threads for rows had opened would wait on them.
    let (catalog, pause) = (catalog.with_own_connection(), catalog.lease().unwrap_or_default() / 5);
    loop {
        tokio::time::sleep(pause).await;
        // A connection that has gone silent must not use up the lease.
        if let Ok(Ok(false)) = tokio::time::timeout(2 * pause, catalog.renew_lease(&owner)).await {
            return;
        }
    }
}

#[async_trait]
impl Locks for Leases {
    fn name(&self) -> &str {
        self.files.name()
    }

    fn scratch(&self) -> PathBuf {
        self.files.scratch()
    }

    async fn lock_asset(&self, key: &AssetKey, waiting: &(dyn Fn() + Sync)) -> Result<AssetLock> {
        let (catalog, key, owner) = (self.catalog.clone(), key.clone(), self.name().to_owned());
        let mut waiting = Some(waiting);
        loop {
            match catalog.lock_asset(&key, &owner).await {
                // If unlocking fails, the lock ends with the lease.
                Ok(true) => return Ok(Box::pin(async move { _ = catalog.unlock_asset(&key, &owner).await })),
                Ok(false) => waiting.take().map_or((), |waiting| waiting()),
                Err(error) => return self.confirm(&mut catalog.read().await?).await.and(Err(error)),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    async fn hold_off_gc(&self) -> Result<Lock> {
        self.files.hold_off_gc().await
    }

    async fn pin(&self, catalog: &mut Transaction, ids: &[MaterializationId]) -> Result<()> {
        catalog.pin(ids);
        Ok(())
    }

    async fn save_pins(&self, catalog: Transaction) -> Result<()> {
        catalog.save_pins(self.name()).await
    }

    async fn confirm(&self, catalog: &mut Transaction) -> Result<()> {
        if catalog.has_lease(self.name()).await? {
            return Ok(());
        }
        Err(Error::failed("this process's lease on the catalog has lapsed, so nothing was published")
            .hint("it was cut off or stood still for longer than PUPPI_LEASE_SECONDS; run it again"))
    }

    async fn leave(&self) {
        self.files.leave().await;
        self.renewing.abort();
        // If ending it fails, it lapses.
        let _ = tokio::time::timeout(Duration::from_secs(2), self.catalog.end_lease(self.name())).await;
    }
}
