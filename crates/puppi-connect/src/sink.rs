//! What every sink does, and what it may ask about earlier deliveries.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use puppi_core::state::materialization::Materialization;
use puppi_core::state::place::{Content, Place};
use puppi_core::{Action, AssetKey, Error, MaterializationId, Result, Stop};
use puppi_table::{Progress, Table};

use crate::{Access, SourceLog};

#[async_trait]
pub trait Sink: Send + Sync {
    /// Changes only what puppi put there, unless the delivery adopts the rest. Readers get all of it or none.
    /// It calls [`DeliveryRecords::record`] just before it commits.
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<(), Stop>;

    /// Whether the last delivery is known to be still there, so that a run may skip this one.
    async fn is_in_place(&self, delivery: &Delivery<'_>) -> Result<bool>;

    /// Its path or table, for messages. It holds no secret.
    fn name(&self) -> String;

    /// Equal for two sinks of one kind whose options name the same place.
    fn location(&self, root: &Path) -> String;

    /// The server that its variables name now, less any password.
    fn server(&self, _access: &Access) -> Result<String> {
        Ok(String::new())
    }

    /// The file that it writes, if it writes one.
    fn file(&self) -> Option<&str> {
        None
    }
}

/// One attempt at a destination.
pub struct Delivery<'a> {
    /// The destination's key.
    pub key: &'a AssetKey,
    /// The asset that it delivers, and the write of it that is to be delivered.
    pub input: &'a AssetKey,
    pub latest: &'a Materialization,
    pub table: &'a Table,
    pub full_refresh: bool,
    /// Whether the run's selectors name this destination itself.
    pub is_named: bool,
    /// Whether it may take over content that puppi did not deliver.
    pub adopts: bool,
    pub access: &'a Access,
    pub progress: &'a Progress,
    pub log: &'a dyn SourceLog,
    /// This process's name, and with a shared catalog the length of its lease.
    pub process: (&'a str, Option<Duration>),
    pub records: &'a dyn DeliveryRecords,
}

impl Delivery<'_> {
    /// Blocks the destination for what was found in `place`. `adoption` says what adopting that would do.
    pub fn refusal(&self, place: &str, finding: &str, adoption: &str) -> Stop {
        let error = Error::failed(format!("{place} {finding}, so nothing was written"));
        Stop::Blocked(error.action(Action::adopt(self.key, false), adoption))
    }
}

/// Some rows of a table.
pub type Stretch = (Table, Range<u64>);

/// What has been published since a delivery.
pub enum Since {
    Added(Vec<Stretch>),
    /// Rows were taken out of the table that was delivered, which is given.
    Corrected(Table),
}

/// What the catalog knows of a destination's earlier deliveries.
#[async_trait]
pub trait DeliveryRecords: Sync {
    /// What this destination, as it is declared now, last left in the place.
    async fn last_left(&self, place: &Place) -> Result<Option<Content>>;

    /// What puppi may have left in the place, the likeliest first. It is blocked while another destination delivers there.
    async fn known(&self, place: &Place) -> Result<Vec<Content>, Stop>;

    /// Format 1 kept no record of places. If its deliveries went where this one goes, the most rows that they left.
    async fn delivered_unrecorded(&self) -> Result<Option<u64>>;

    /// If the process dies after this call, the destination is left stale.
    async fn record(&self, place: &Place, before: Content, after: Content) -> Result<()>;

    /// Fails if others may have taken this process for dead. Otherwise they cannot for the length of its lease.
    async fn confirm(&self) -> Result<()>;

    /// Whether a process of this name worked for this catalog, and has been taken for dead.
    async fn is_given_up(&self, process: &str) -> Result<bool>;

    /// A write of the input.
    async fn write(&self, id: MaterializationId) -> Result<Option<Materialization>>;

    /// The rows of those of these writes that are still stored.
    async fn tables(&self, writes: &[(AssetKey, MaterializationId)]) -> Result<Vec<Table>>;

    /// It is blocked if the input no longer carries on from that write.
    async fn since(&self, delivered: &Materialization) -> Result<Since, Stop>;
}
