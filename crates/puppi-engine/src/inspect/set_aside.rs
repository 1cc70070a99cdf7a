//! The rows that a write has set aside, by what is wrong with them.

use futures::TryStreamExt;
use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::Result;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::Severity;
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::sql_text::{identifier, literal};
use puppi_table::set_aside::{SetAsideRows, StoredSetAside};

use super::finding::Finding;
use super::query::REJECTED;
use crate::Sample;
use crate::store::reading::Opened;

/// Each with up to `limit` rows.
pub(super) async fn findings(
    asset: &Asset,
    opened: &Opened,
    stored: &[StoredSetAside],
    limit: usize,
) -> Result<Vec<Finding>> {
    let SetAsideRows { table, notes } = SetAsideRows::of_all(stored, asset.schema()).await?;
    let mut groups = IndexMap::<_, Vec<_>>::new();
    notes.open.iter().zip(0..).for_each(|(note, row)| groups.entry((&note.check, &note.detail)).or_default().push(row));
    let view = identifier(&format!("{}@{}{REJECTED}", asset.key, opened.materialization.id));
    let mut findings = Vec::new();
    for ((check, detail), numbers) in groups {
        let shown = numbers.iter().take(limit).map(|row| *row..row + 1).collect_vec();
        let rows = table.read_stretches(&shown).map_ok(|batch| batch.to_rows().collect_vec()).try_concat().await?;
        let result = CheckResult::new(check, Severity::Block, Outcome::Fail, Some(detail.clone()));
        findings.push(Finding {
            count: Some(numbers.len() as u64),
            rows: Sample { columns: puppi_table::compare::names(&table), rows },
            places: shown.iter().map(|row| notes.open[row.start as usize].origin.clone()).collect(),
            query: Some(format!("select * from {view} where \"@detail\" = {}", literal(detail))),
            ..Finding::new(&result, Vec::new())
        });
    }
    Ok(findings)
}
