//! The partition that an attempt is writing.

use puppi_core::AssetKey;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::CheckKind;
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::judge::undeclared;
use puppi_core::judge::verdicts::Verdicts;
use puppi_core::plan::partitions::{InputRows, Scan};
use puppi_core::state::materialization::Materialization;
use puppi_core::state::partition::Part;
use tokio_util::sync::CancellationToken;

pub(crate) struct PartitionWork {
    pub part: Part,
    pub(super) inputs: Vec<(AssetKey, std::sync::Arc<InputRows>)>,
    pub(super) fewest_rows: u64,
    pub(super) is_newest: bool,
    /// Partitions are committed in their order.
    pub earlier_has_ended: CancellationToken,
}

impl PartitionWork {
    pub fn note_reads(&mut self, scans: &[Scan]) {
        let reads = self.inputs.iter().filter_map(|(key, rows)| rows.read_by(key, scans, &self.part.partition));
        self.part.reads = reads.collect();
    }

    pub fn lost_rows(&self, latest: Option<&Materialization>, rows: u64) -> Option<CheckResult> {
        let latest = latest.filter(|_| rows < self.fewest_rows)?;
        Some(undeclared::lost_rows_of_partition(rows, latest.write.observed.rows, latest.id))
    }

    /// An older partition is meant to be old.
    pub fn excuse(&self, asset: &Asset, verdicts: &mut Verdicts) {
        for check in asset.checks.iter().filter(|own| !self.is_newest && matches!(own.kind, CheckKind::Freshness(_))) {
            verdicts
                .record(check, check.result(Outcome::Pass, Some("only the newest partition has to be fresh".into())));
        }
    }
}
