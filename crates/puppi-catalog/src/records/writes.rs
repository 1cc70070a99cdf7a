//! The records of writes: what was written, where it is, and what has been decided about it.

use puppi_core::plan::promotion::PromotionRecord;
use std::collections::{BTreeMap, BTreeSet};

use puppi_core::columns::encoding::{Encoding, Form, NestedType};
use puppi_core::columns::extent::Extent;
use puppi_core::columns::observed::{Absence, Observed, ObservedColumn, Place, Tally};
use puppi_core::columns::origin::{Lines, Origin};
use puppi_core::columns::statistics::ColumnStatistics;
use puppi_core::declare::check::Severity;
use puppi_core::declare::fingerprint::Fingerprint;
use puppi_core::declare::incremental::Incremental;
use puppi_core::declare::partition::{Calendar, Edge, Partition};
use puppi_core::declare::schema::ColumnType;
use puppi_core::drift::profile::{ColumnProfile, Profile};
use puppi_core::judge::contract::{ColumnFault, Fault};
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::judge::verdicts::Verdicts;
use puppi_core::state::change_set::ChangeSet;
use puppi_core::state::cursor::Cursor;
use puppi_core::state::event::{Event, EventKind};
use puppi_core::state::files_read::{Arrival, FileRead, Relation, Stamp};
use puppi_core::state::inbox::{Inbox, Refusal, Sighting};
use puppi_core::state::increment::Increment;
use puppi_core::state::materialization::{DataFile, InputVersion, SetAside, Write, WriteStatus};
use puppi_core::state::partition::{InputRead, Limit, Part, PartChange, Window};
use puppi_core::state::place::{Content, PlaceRecord};
use puppi_core::state::reads::Reads;
use puppi_core::state::safe_point::{Moment, SafePoint, TextOrder};
use puppi_core::{AssetKey, DeploymentId, Digest, MaterializationId, RunId, Timestamp};

use super::{Stored, choice, record};

record!(Write {
    at: Timestamp,
    run: Option<RunId>,
    observed: Observed,
    content: Digest,
    code: Fingerprint,
    inputs: BTreeMap<AssetKey, InputVersion>,
    volatile: bool,
    reads: Option<Reads>,
    increment: Option<Increment>,
    set_aside: SetAside,
    part: Option<Part>,
    part_change: Option<PartChange>,
    derived_from: Option<MaterializationId>,
    arrivals: Vec<Arrival>,
    is_copy: bool,
});
record!(SetAside { rows: u64, read: u64, new: u64, newest_with: Option<MaterializationId>, decisions: Digest });
record!(Part { partition: Partition, is_complete: bool, reads: Vec<InputRead> });
record!(Partition { name: String, from: Edge, to: Edge });
record!(Edge { second: i64, day: Option<i64> });
record!(InputRead { key: AssetKey, window: Window, digest: Digest });
choice!(Window { Whole, Partitions { from: i64, to: i64 }, Values(limit: Limit) });
record!(Limit { column: String, encoding: Encoding, least: i64, greatest: i64 });
record!(PartChange { calendar: Calendar, partition: i64, part: Option<MaterializationId>, number: u64 });
record!(InputVersion { materialization: MaterializationId, identity: Digest });
record!(Reads {
    language: String,
    variables: BTreeSet<String>,
    files: BTreeSet<String>,
    file_times: BTreeSet<String>,
    packages: BTreeSet<String>,
    digest: Option<Digest>,
});
record!(Increment { base: Option<MaterializationId>, batch: u64, removed: u64, last_delivery: u64, cursor: Option<Cursor>, safe_point: Option<SafePoint>, declared: Incremental });
record!(SafePoint { moment: Moment, settled: Option<Cursor>, next: Option<(Cursor, Timestamp)>, dropped: Vec<Digest> });
record!(Moment { now: Timestamp, oldest_open: Option<Timestamp>, text_order: TextOrder });
choice!(TextOrder { Bytes, IgnoringCase, Hexadecimal });
record!(Cursor { kind: ColumnType, text: String });

record!(Observed { rows: u64, columns: Vec<ObservedColumn>, absent: BTreeMap<String, Absence>, joint_nulls: BTreeMap<Vec<String>, u64> });
record!(ObservedColumn { name: String, encoding: Encoding, types: BTreeMap<ColumnType, Tally>, nulls: Tally });
record!(Tally { rows: u64, first: Option<Place> });
record!(Place { row: u64, origin: Option<String> });
record!(Absence { rows: u64, files: u64, first_file: Option<String> });
choice!(Encoding {
    Null, Boolean, Integer, Float, Text, Json, Binary, Date, Time, TimestampMicros, TimestampNanos,
    Decimal(scale: u8), WideDecimal(scale: u8), Duration, Interval, Tagged,
    LocalMicros, LocalNanos, Numeric { precision: u8, scale: u8 }, Nested(kind: NestedType), Real,
});
choice!(Form { General, Local, Real, Precision(digits: u8), Nested(kind: NestedType) });

impl Stored for NestedType {
    type Record = String;

    fn to_record(&self) -> String {
        self.spelling().to_owned()
    }

    fn from_record(spelling: String) -> Self {
        Self::new(&spelling)
    }
}

record!(ChangeSet { added: Vec<(usize, Digest)>, removed: Vec<Digest>, read: BTreeMap<u64, FileRead>, forgotten: Vec<u64> });
record!(DataFile {
    path: String,
    rows: u64,
    bytes: u64,
    checksums: String,
    etag: Option<String>,
    columns: Option<Vec<(ObservedColumn, Extent)>>,
    statistics: Vec<ColumnStatistics>,
});
record!(ColumnStatistics { nulls: u64, distinct: u64, range: Option<(i64, i64)> });
record!(Extent {
    kinds: u16,
    unsafe_integer: bool,
    whole_digits: usize,
    scale: usize,
    needs_nanos: bool,
    beyond_nanos: bool,
    calendar_interval: bool,
    tagged: bool,
    form: Form,
});
record!(Origin { file: String, has_lines: bool, lines: Lines });
record!(Stamp { bytes: u64, version: String, digest: Option<Digest> });
record!(FileRead { file: u64, number: u64, name: String, stamp: Stamp, rows_read: Option<u64>, rows: Option<u64>, gone: bool });
record!(Inbox { waiting: Vec<Arrival>, refused: Vec<(Arrival, Refusal)>, sightings: BTreeMap<u64, Sighting> });
record!(Arrival { number: u64, name: String, stamp: Stamp, relation: Relation, rows_read: Option<u64>, copy: Option<MaterializationId>, gone: bool });
choice!(Relation { New, Grown { file: u64, skip: u64 }, Changed { file: u64 }, Replaces { file: u64 } });
choice!(Refusal { Rejected, RolledBack });
record!(Sighting { name: String, stamp: Stamp, gone: bool });

impl Stored for Lines {
    type Record = Vec<[u64; 3]>;

    fn to_record(&self) -> Self::Record {
        self.runs().collect()
    }

    fn from_record(record: Self::Record) -> Self {
        Self::from_runs(record)
    }
}

/// A status but for `removed`, which holds in every environment and is a column of its own.
pub(crate) struct Decided {
    verdicts: Verdicts,
    published: bool,
    replaced: Option<MaterializationId>,
    rolled_back: bool,
    overwritten: bool,
}

record!(Decided { verdicts: Verdicts, published: bool, replaced: Option<MaterializationId>, rolled_back: bool, overwritten: bool });

impl Stored for WriteStatus {
    type Record = <Decided as Stored>::Record;

    fn to_record(&self) -> Self::Record {
        let Self { verdicts, published, replaced, rolled_back, overwritten, removed: _ } = self.clone();
        Decided { verdicts, published, replaced, rolled_back, overwritten }.to_record()
    }

    fn from_record(record: Self::Record) -> Self {
        let Decided { verdicts, published, replaced, rolled_back, overwritten } = Decided::from_record(record);
        Self { verdicts, published, replaced, rolled_back, overwritten, removed: false }
    }
}

record!(Verdicts { checks: Vec<CheckResult>, fingerprints: BTreeMap<String, Digest>, waived_faults: Vec<ColumnFault> });
record!(CheckResult { name: String, severity: Severity, result: Outcome, detail: Option<String>, waived: bool });
choice!(Outcome { Pass, Fail, NotRun });
record!(ColumnFault { column: String, fault: Fault });
choice!(Fault { Missing, Type(declared: ColumnType), Nulls });

record!(Event { materialization: MaterializationId, kind: EventKind });
choice!(EventKind {
    Published { run: Option<RunId>, replaced: Option<MaterializationId>, checks: Vec<CheckResult> },
    Held { run: Option<RunId>, checks: Vec<CheckResult> },
    HoldEnded { run: Option<RunId> },
    Rejected { reason: Option<String> },
    Quarantined { deployment: DeploymentId, contract: Option<CheckResult> },
    Cleared { deployment: DeploymentId },
    Rechecked { deployment: DeploymentId, contract: Option<CheckResult> },
    Derived { from: MaterializationId, dropped: u64 },
    Released { replaced: Option<MaterializationId>, reason: Option<String>, waived: Vec<CheckResult> },
    Replayed { replaced: MaterializationId, published: u64, discarded: u64, set: Vec<String>, condition: Option<String>, reason: Option<String> },
    FailedNewChecks { run: RunId, checks: Vec<CheckResult> },
    RolledBack { replaced: MaterializationId },
    Taken { from: String, replaced: Option<MaterializationId> },
    PromotionUndone { replaced: Option<MaterializationId> },
    Withdrawn,
    Removed,
});
record!(PromotionRecord {
    from: String,
    before: Option<DeploymentId>,
    after: DeploymentId,
    writes: Vec<(AssetKey, MaterializationId)>,
});

record!(Profile { rows: u64, file: Option<String>, hour: i64, columns: Vec<ColumnProfile> });
record!(ColumnProfile {
    name: String,
    rows: u64,
    nulls: u64,
    distinct: u64,
    commonest: u64,
    zeros: u64,
    quantiles: Option<[f64; 3]>,
    length: Option<f64>,
    categories: Option<BTreeMap<String, u64>>,
});

record!(PlaceRecord { destination: AssetKey, address: Digest, before: Content, after: Content });
record!(Content { stamp: String, rows: u64, transaction: Option<u64>, transaction_sum: Option<u64>, sent: Vec<(AssetKey, MaterializationId)> });
