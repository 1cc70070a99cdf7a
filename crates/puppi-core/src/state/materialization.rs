//! One stored, immutable write of an asset.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::files_read::{Arrival, FilesRead};
use super::increment::Increment;
use super::partition::{Part, PartChange};
use super::reads::Reads;
use crate::columns::encoding::Encoding;
use crate::columns::extent::Extent;
use crate::columns::observed::{Observed, ObservedColumn};
use crate::columns::origin::Origin;
use crate::columns::statistics::ColumnStatistics;
use crate::declare::asset::Asset;
use crate::declare::fingerprint::Fingerprint;
use crate::declare::partition::Partition;
use crate::judge::verdicts::Verdicts;
use crate::{AssetKey, Digest, Error, MaterializationId, Result, RunId, Timestamp};

#[derive(Debug, Clone, PartialEq)]
pub struct Materialization {
    pub id: MaterializationId,
    pub write: Write,
    pub status: WriteStatus,
}

impl Materialization {
    pub fn quarantined(&self) -> bool {
        self.status.verdicts.quarantined()
    }

    /// Whether it brought rows in the ordinary way: not by a replay, and not by building an incremental table again.
    pub fn is_a_delivery(&self) -> bool {
        let Write { run, derived_from, increment, .. } = &self.write;
        let is_batch = |own: &Increment| own.batch > 0 && (own.base.is_some() || self.status.replaced.is_none());
        (run.is_some() || derived_from.is_some()) && increment.as_ref().is_none_or(is_batch)
    }

    /// Fails if its files are gone.
    pub fn check_kept(&self) -> Result<()> {
        if self.status.removed { Err(self.id.removed()) } else { Ok(()) }
    }
}

impl MaterializationId {
    /// The error for reading it once its files are gone.
    pub fn removed(self) -> Error {
        Error::failed(format!("{self} was removed by gc, as it was past retention"))
    }
}

/// What was written, and from what. Never changes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Write {
    pub at: Timestamp,
    pub run: Option<RunId>,
    pub observed: Observed,
    /// Fingerprints the rows, in order.
    pub content: Digest,
    /// The asset's code fingerprint when it was built.
    pub code: Fingerprint,
    pub inputs: BTreeMap<AssetKey, InputVersion>,
    /// Its code read what changes by itself, such as the clock or the network.
    pub volatile: bool,
    /// What else a model's code or a destination read. Format 1 did not record it.
    pub reads: Option<Reads>,
    pub increment: Option<Increment>,
    pub set_aside: SetAside,
    /// For a write of one partition, and for one of the table that the partitions make.
    pub part: Option<Part>,
    pub part_change: Option<PartChange>,
    /// The write that a release made this from.
    pub derived_from: Option<MaterializationId>,
    /// For a write that was held, the delivered files that it is the batch of. No later write ends such a hold.
    pub arrivals: Vec<Arrival>,
    /// It is no table, and only keeps the bytes of files that are held or wait.
    pub is_copy: bool,
}

impl Write {
    /// How many of its rows it brought, which is all of them unless it is incremental.
    pub fn batch(&self) -> u64 {
        self.increment.as_ref().map_or(self.observed.rows, |increment| increment.batch)
    }

    /// What `volume` compares the next batch or file with.
    pub fn last_delivery(&self) -> u64 {
        self.increment.as_ref().map_or(self.observed.rows, |increment| increment.last_delivery)
    }

    /// Whether it has every row of its `base`, as it was.
    pub fn only_adds_to(&self, base: &Self) -> bool {
        self.increment
            .as_ref()
            .is_some_and(|own| own.removed == 0 && base.observed.rows + own.batch == self.observed.rows)
    }

    pub fn partition(&self) -> Option<&Partition> {
        self.part.as_ref().map(|part| &part.partition)
    }

    pub fn partition_name(&self) -> Option<String> {
        self.partition().map(|own| own.name.clone())
    }

    /// Whether it is a table of the partitions that the asset declares.
    pub fn has_partitions_of(&self, asset: &Asset) -> bool {
        let calendars = self.part_change.as_ref().zip(asset.partition.as_ref());
        calendars.is_some_and(|(own, declared)| own.calendar == declared.calendar)
    }

    /// Whether one run made both, as steps of the same backfill.
    pub fn is_in_a_backfill_with(&self, later: &Self) -> bool {
        self.part_change.is_some() && self.run.is_some() && self.run == later.run
    }

    pub fn file_names(&self) -> Vec<String> {
        self.arrivals.iter().map(|arrival| arrival.name.clone()).collect()
    }

    pub fn base(&self) -> Option<MaterializationId> {
        self.increment.as_ref()?.base
    }

    pub fn cursor(&self) -> Option<&Cursor> {
        self.increment.as_ref()?.cursor.as_ref()
    }
}

/// The rows that a write lacks because they offend.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SetAside {
    /// How many there are, with those of earlier batches.
    pub rows: u64,
    /// How many of them this write read, and how many of those no earlier write had.
    pub read: u64,
    pub new: u64,
    /// The write that set the newest of them aside, if it is not this one.
    pub newest_with: Option<MaterializationId>,
    /// Fingerprints the mends and discards, which later writes repeat.
    pub decisions: Digest,
}

/// An input as an attempt read it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InputVersion {
    pub materialization: MaterializationId,
    /// Equal whenever the input counts as the same; see [`crate::plan::staleness::version`].
    pub identity: Digest,
}

/// What has been decided about a write. Changes only with a logged event, but for `overwritten`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WriteStatus {
    pub verdicts: Verdicts,
    /// Whether it has ever been latest.
    pub published: bool,
    /// The latest that it replaced when it was published.
    pub replaced: Option<MaterializationId>,
    /// A rollback moved latest away from it.
    pub rolled_back: bool,
    /// Its files were given up to `gc`. The record stays, as a link in the history.
    pub removed: bool,
    /// A later delivery has begun, so the destination may no longer hold this one.
    pub overwritten: bool,
}

/// Where a materialization's rows are. Kept apart, since reading state has no use for it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Contents {
    /// In row order.
    pub files: Vec<DataFile>,
    /// Of the batch's rows.
    pub origins: Vec<Origin>,
    /// In their place, a file of them, where they are too many for the catalog.
    pub origins_file: Option<DataFile>,
    /// Every file that an incremental file source has read so far.
    pub read: FilesRead,
    /// A held batch as it came, where its primary key then left rows out. If the row that replaced one
    /// is dropped as offending, that one counts again.
    pub arrived: Option<Box<Contents>>,
    /// The notes on rows that are or were set aside, and then those that still are.
    pub set_aside: Vec<DataFile>,
}

impl Contents {
    /// Every file that it needs.
    pub fn all_files(&self) -> impl Iterator<Item = &DataFile> {
        let parts = [self].into_iter().chain(self.arrived.as_deref());
        parts.flat_map(|part| part.files.iter().chain(&part.origins_file)).chain(&self.set_aside)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    /// From the root of storage.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    /// One checksum for each block of the file, in base64.
    pub checksums: String,
    /// In place of those, the store's own checksum of a file that a cluster wrote in format 1.
    pub etag: Option<String>,
    /// The file's own columns, kept where it may become part of other tables. Without them, it has its table's.
    pub columns: Option<Vec<(ObservedColumn, Extent)>>,
    /// One for each of the file's columns. Files of format 1 have none.
    pub statistics: Vec<ColumnStatistics>,
}

impl DataFile {
    /// The least and the greatest value of a column that has a value in each row, with the encoding that gives their
    /// units. `table` is what was observed in a table that has the file.
    pub fn range_of(&self, name: &str, table: &Observed) -> Option<(Encoding, (i64, i64))> {
        let (place, column) = match &self.columns {
            Some(own) => own.iter().map(|(column, _)| column).find_position(|column| column.name == name)?,
            None => table.columns.iter().find_position(|column| column.name == name)?,
        };
        Some((column.encoding, self.statistics.get(place).filter(|own| own.nulls == 0)?.range?))
    }

    /// Equal for two files that have the same bytes.
    pub fn bytes_digest(&self) -> Digest {
        Digest::of_value(&(self.bytes, &self.checksums, &self.etag))
    }
}
