//! How processes on one project know of each other: by file locks on one machine, and by leases in a shared catalog.

mod local;

use std::path::{Path, PathBuf};
use std::time::Duration;

use puppi_catalog::{Catalog, Transaction};
use puppi_core::{AssetKey, Error, MaterializationId, Result};
use tokio_util::task::AbortOnDropHandle;

use self::local::LocalLocks;
pub use self::local::{LiveProcesses, Lock, left_folder};

const LOCK_POLL: Duration = Duration::from_millis(100);

pub struct Locks {
    local: LocalLocks,
    /// The catalog that has its lease, and the task that renews it.
    lease: Option<(Catalog, AbortOnDropHandle<()>)>,
}

/// The right to make an attempt at an asset.
pub enum AssetLock {
    Locked(#[expect(dead_code, reason = "dropping it is what ends the lock")] Lock),
    Leased(Catalog, AssetKey, String),
}

impl AssetLock {
    pub async fn end(self) {
        if let Self::Leased(catalog, key, owner) = self {
            // Failing this, it ends with the lease.
            let _ = catalog.unlock_asset(&key, &owner).await;
        }
    }
}

impl Locks {
    pub async fn announce(state: PathBuf, shared: Option<&Catalog>) -> Result<Self> {
        let local = LocalLocks::announce(state).await?;
        let Some(catalog) = shared else { return Ok(Self { local, lease: None }) };
        catalog.take_lease(local.name()).await?;
        let renewing = tokio::spawn(renew(catalog.clone(), local.name().to_owned()));
        Ok(Self { local, lease: Some((catalog.clone(), AbortOnDropHandle::new(renewing))) })
    }

    pub fn name(&self) -> &str {
        self.local.name()
    }

    pub fn is_leased(&self) -> bool {
        self.lease.is_some()
    }

    /// A folder, two levels below the project, that goes when this process does.
    pub fn scratch(&self) -> PathBuf {
        self.local.scratch()
    }

    pub async fn hold_off_gc(&self) -> Result<Lock> {
        self.local.hold_off_gc().await
    }

    pub async fn pin(&self, gate: &Lock, catalog: &mut Transaction, ids: &[MaterializationId]) -> Result<()> {
        if self.is_leased() { catalog.pin(self.name(), ids).await } else { self.local.pin(gate, ids) }
    }

    /// `waiting` is called if another process has it.
    pub async fn lock_asset(&self, key: &AssetKey, waiting: impl FnOnce()) -> Result<AssetLock> {
        let Some((catalog, _)) = &self.lease else {
            return self.local.lock_asset(key, waiting).await.map(AssetLock::Locked);
        };
        let mut waiting = Some(waiting);
        loop {
            match catalog.lock_asset(key, self.name()).await {
                Ok(true) => return Ok(AssetLock::Leased(catalog.clone(), key.clone(), self.name().to_owned())),
                Ok(false) => waiting.take().map_or((), |waiting| waiting()),
                Err(error) => return self.confirm(&mut catalog.read().await?).await.and(Err(error)),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    /// Fails if the lease has lapsed, since others may then have taken this process's turns and removed its files.
    pub async fn confirm(&self, catalog: &mut Transaction) -> Result<()> {
        if self.is_leased() && !catalog.has_lease(self.name()).await? {
            return Err(Error::failed("this process's lease on the catalog has lapsed, so nothing was published")
                .hint("it was cut off or stood still for longer than PUPPI_LEASE_SECONDS; run it again"));
        }
        Ok(())
    }

    pub async fn leave(&self) {
        self.local.leave();
        if let Some((catalog, renewing)) = &self.lease {
            renewing.abort();
            // Failing this, it lapses.
            let _ = tokio::time::timeout(Duration::from_secs(2), catalog.end_lease(self.name())).await;
        }
    }
}

async fn renew(catalog: Catalog, owner: String) {
    let pause = catalog.lease().unwrap_or_default() / 5;
    loop {
        tokio::time::sleep(pause).await;
        // A connection that has gone silent must not use up the lease.
        if let Ok(Ok(false)) = tokio::time::timeout(2 * pause, catalog.renew_lease(&owner)).await {
            return;
        }
    }
}

pub async fn is_alive(catalog: &Catalog, view: &mut Transaction, state: &Path, name: &str) -> Result<bool> {
    if catalog.lease().is_some() { view.has_lease(name).await } else { Ok(local::is_alive(state, name)) }
}
