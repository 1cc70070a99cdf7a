//! One moment of an environment, which queries read for as long as they like.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::declare::deployment::Deployment;
use puppi_core::state::asset_state::AssetState;
use puppi_core::state::materialization::Materialization;
use puppi_core::{AssetKey, Environment, MaterializationId, Result, Timestamp};
use puppi_sql::system::Listing;
use puppi_table::Table;

use crate::Project;
use crate::project::nothing_deployed;

/// A snapshot that nobody reads is let go after this long, since `gc` spares what it has.
const KEPT: Duration = Duration::from_secs(1);

/// `gc` spares its latest and held writes until its operation leaves.
pub struct Snapshot {
    pub(crate) project: Project,
    version: (i64, String),
    pub(crate) deployment: Arc<Deployment>,
    pub(crate) states: HashMap<AssetKey, AssetState>,
    pub(crate) listing: std::sync::OnceLock<Arc<Listing>>,
    /// A restore can give an id to another write, which then has another time.
    opened: Mutex<HashMap<(MaterializationId, Timestamp), Table>>,
    /// Whether the operation is its own, to end with it.
    owns_operation: bool,
}

impl Snapshot {
    /// What is still the same in `earlier` is not read again.
    pub(crate) async fn take(project: &Project, earlier: Option<&Self>) -> Result<Self> {
        let mut reading = project.try_reading().await?.ok_or_else(nothing_deployed)?;
        let catalog = &mut reading.catalog;
        catalog.environment_named(project.environment()).await?;
        // In a shared catalog no commit can come between these reads.
        let (version, active, states) = (catalog.version().await?, catalog.active_id().await?, catalog.states().await?);
        let earlier = earlier.filter(|own| Some(own.deployment.id) == active && own.version.0 <= version.0);
        let deployment = match earlier {
            Some(earlier) => earlier.deployment.clone(),
            None => Arc::new(catalog.active().await?.ok_or_else(nothing_deployed)?),
        };
        let writes = states
            .values()
            .flat_map(|own| own.latest.iter().chain(&own.held))
            .map(|own| (own.id, own.write.at))
            .collect_vec();
        reading.pin(&writes.iter().map(|(id, _)| *id).collect_vec()).await?;
        reading.close().await?;
        let opened = earlier.map(|own| own.opened.lock().clone()).unwrap_or_default();
        let opened = Mutex::new(writes.iter().filter_map(|own| Some((*own, opened.get(own)?.clone()))).collect());
        Ok(Self {
            project: project.clone(),
            version,
            deployment,
            states,
            listing: Default::default(),
            opened,
            owns_operation: false,
        })
    }

    pub(crate) async fn open(&self, key: &str, write: &Materialization) -> Result<Table> {
        let name = (write.id, write.write.at);
        if let Some(table) = self.opened.lock().get(&name) {
            return Ok(table.clone());
        }
        let table = self
            .project
            .open(write, self.deployment.manifest.assets.get(key).and_then(|own| own.schema()))
            .await?
            .table;
        self.opened.lock().insert(name, table.clone());
        Ok(table)
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if let Some(threads) = tokio::runtime::Handle::try_current().ok().filter(|_| self.owns_operation) {
            let project = self.project.clone();
            threads.spawn(async move { project.leave().await });
        }
    }
}

/// Each environment's newest snapshot, which its readers share. While nothing is published, a read writes nothing.
#[derive(Default)]
pub struct Snapshots {
    newest: Mutex<HashMap<String, Kept>>,
    taking: tokio::sync::Mutex<()>,
}

struct Kept {
    snapshot: Arc<Snapshot>,
    begun_at: Instant,
    used_at: Instant,
}

impl Snapshots {
    /// One that has every commit up to this call.
    pub async fn current(&self, reader: &Project) -> Result<Arc<Snapshot>> {
        let (asked_at, environment) = (Instant::now(), reader.environment());
        let version = reader.look().await?.ok_or_else(nothing_deployed)?.version().await?;
        let is_current = |own: &Kept| own.snapshot.version == version || own.begun_at >= asked_at;
        if let Some(snapshot) = self.find(environment, is_current) {
            return Ok(snapshot);
        }
        let _alone = self.taking.lock().await;
        if let Some(snapshot) = self.find(environment, is_current) {
            return Ok(snapshot);
        }
        let (begun_at, earlier) = (Instant::now(), self.find(environment, |_| true));
        let mut snapshot = Snapshot::take(&reader.for_operation(reader.context().clone()), earlier.as_deref()).await?;
        snapshot.owns_operation = true;
        let snapshot = Arc::new(snapshot);
        self.newest
            .lock()
            .insert(environment.to_string(), Kept { snapshot: snapshot.clone(), begun_at, used_at: Instant::now() });
        Ok(snapshot)
    }

    fn find(&self, environment: &Environment, fits: impl Fn(&Kept) -> bool) -> Option<Arc<Snapshot>> {
        let mut newest = self.newest.lock();
        let kept = newest.get_mut(environment.name()).filter(|own| fits(own))?;
        kept.used_at = Instant::now();
        Some(kept.snapshot.clone())
    }

    /// Lets go of those that nobody has asked for lately. It never returns.
    pub async fn expire(&self) {
        loop {
            tokio::time::sleep(KEPT / 4).await;
            self.newest.lock().retain(|_, own| own.used_at.elapsed() < KEPT);
        }
    }
}
