//! When a change is worth telling a person of. An incident is told once when it begins, and once when it ends.

use itertools::Itertools;

use super::materialization::Materialization;
use crate::MaterializationId;
use crate::declare::asset::{Asset, Role};
use crate::declare::check::CheckKind;
use crate::judge::contract;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    Held { write: MaterializationId, files: Vec<String>, causes: Vec<Cause> },
    HoldEnded { files: Vec<String> },
    QuarantineCleared { latest: MaterializationId },
    NewColumns(Vec<String>),
    SetAside { write: MaterializationId, rows: u64 },
    Quarantined { latest: MaterializationId, causes: Vec<Cause> },
}

/// A check that holds a write, and the columns that it is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cause {
    pub check: String,
    pub columns: Vec<String>,
}

fn causes(held: &Materialization, asset: &Asset) -> Vec<Cause> {
    let (observed, verdicts) = (held.write.observed.renamed(asset.schema()), &held.status.verdicts);
    let named_in = |text: &str| {
        let is_named = |name: &&String| {
            let is_word = |(at, _): (usize, &str)| {
                let mut neighbours =
                    text[..at].chars().next_back().into_iter().chain(text[at + name.len()..].chars().next());
                neighbours.all(|c| !c.is_alphanumeric() && c != '_')
            };
            text.match_indices(name.as_str()).any(is_word)
        };
        observed.columns.iter().map(|column| &column.name).filter(is_named).cloned().collect()
    };
    let columns = |name: &str| match asset.checks.iter().find(|check| check.name == name).map(|check| &check.kind) {
        Some(CheckKind::Unique { columns }) => columns.clone(),
        Some(CheckKind::References(reference)) => reference.columns.clone(),
        Some(CheckKind::Freshness(freshness)) => vec![freshness.column.clone()],
        Some(kind) if let Some(text) = kind.sql() => named_in(text),
        None if name == contract::CHECK => {
            let faults = contract::judge(asset, &observed).into_iter().flat_map(|verdict| verdict.problems);
            let faults = faults.map(|problem| problem.column_fault).filter(|fault| !verdicts.has_waived(fault));
            faults.map(|fault| fault.column).unique().collect()
        }
        _ => Vec::new(),
    };
    verdicts.blocking().map(|check| Cause { check: check.to_owned(), columns: columns(check) }).collect()
}

/// Of its delivered files, or of its partition.
fn names(held: &Materialization) -> impl Iterator<Item = String> {
    held.write.file_names().into_iter().chain(held.write.partition_name())
}

/// `None` if the incident is known: the write takes the place of one with the same causes.
pub fn of_hold(new: &Materialization, ended: &[Materialization], asset: &Asset) -> Option<Notice> {
    let own = causes(new, asset);
    let is_known = ended.iter().any(|earlier| causes(earlier, asset) == own);
    (!is_known).then(|| Notice::Held { write: new.id, files: names(new).collect(), causes: own })
}

pub fn of_quarantine(latest: &Materialization, asset: &Asset) -> Notice {
    Notice::Quarantined { latest: latest.id, causes: causes(latest, asset) }
}

/// Rows that an earlier write had set aside too are no news.
pub fn of_set_aside(new: &Materialization) -> Option<Notice> {
    let rows = new.write.set_aside.new;
    (rows > 0).then_some(Notice::SetAside { write: new.id, rows })
}

pub fn of_ending(ended: &[Materialization]) -> Option<Notice> {
    (!ended.is_empty()).then(|| Notice::HoldEnded { files: ended.iter().flat_map(names).collect() })
}

/// The undeclared columns that a source's new latest has, and the one before had not.
pub fn of_columns(new: &Materialization, before: Option<&Materialization>, asset: &Asset) -> Option<Notice> {
    let before = before.filter(|before| asset.role == Role::Source && before.write.observed.rows > 0)?;
    // A column that an edit of the source's own code added is no news.
    if asset.producer.connector().is_none() && !before.write.code.gives_same_rows(&new.write.code) {
        return None;
    }
    let is_declared = |name: &str| asset.schema().is_some_and(|schema| schema.kind_of(name).is_some());
    let names = new.write.observed.columns.iter().map(|column| &column.name);
    let new =
        names.filter(|name| before.write.observed.column(name).is_none() && !is_declared(name)).cloned().collect_vec();
    (!new.is_empty()).then_some(Notice::NewColumns(new))
}
