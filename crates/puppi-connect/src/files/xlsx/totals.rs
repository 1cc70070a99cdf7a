//! Telling a row of totals from a row of data, by its formulas and its label.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::cells::letters;

const LABELS: [&str; 8] = ["total", "totals", "subtotal", "sum", "totale", "totaal", "summe", "gesamt"];

/// A formula that uses other rows of its own column, and nothing in its own row.
#[derive(Clone)]
pub struct Summary {
    pub cell: (u32, u32),
    /// Counted from 1. `None` for a column of a table, which may be another table's.
    rows: Option<RangeInclusive<u64>>,
    adds: bool,
    aggregates: bool,
}

#[derive(PartialEq, PartialOrd, Eq, Ord)]
pub enum Role {
    Data,
    /// It adds up some of the rows above it, and no label says why.
    Doubtful,
    Total,
}

impl Summary {
    pub fn of(formula: &str, cell @ (row, column): (u32, u32), sheet: &str) -> Option<Self> {
        static CELLS: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"(?:('[^']*'|\w+)!)?\b([A-Z]{1,3})(\d+)\b(?::([A-Z]{1,3})(\d+))?").ok());
        let (formula, own_row, own_column) = (formula.replace('$', ""), u64::from(row) + 1, letters(column));
        let mut rows: Option<RangeInclusive<u64>> = None;
        for found in CELLS.as_ref()?.captures_iter(&formula) {
            let part = |index| found.get(index).map(|part| part.as_str());
            if part(1).is_some_and(|named| named.trim_matches('\'') != sheet) {
                continue;
            }
            let (first, last): (u64, u64) = (part(3)?.parse().ok()?, part(5).or(part(3))?.parse().ok()?);
            if (first..=last).contains(&own_row) {
                return None;
            }
            if part(2) == Some(&own_column) && part(4).is_none_or(|other| other == own_column) {
                rows = Some(rows.map_or(first..=last, |rows| first.min(*rows.start())..=last.max(*rows.end())));
            }
        }
        let calls = |functions: &[&str]| functions.iter().any(|function| formula.contains(&format!("{function}(")));
        let adds = calls(&["SUM", "SUBTOTAL", "AGGREGATE"]);
        let is_of_table = formula.contains('[') && !formula.contains('@') && !formula.contains("#This Row");
        let aggregates = adds || calls(&["AVERAGE", "COUNT", "COUNTA"]);
        (rows.is_some() || is_of_table).then_some(Self { cell, rows, adds, aggregates })
    }

    /// `data` are the rows of data above it.
    pub fn role(&self, labels: &[&str], data: Option<&RangeInclusive<u64>>) -> Role {
        let mut words = labels.iter().flat_map(|label| label.split(|letter: char| !letter.is_alphabetic()));
        let is_labelled = words.any(|word| LABELS.iter().any(|label| label.eq_ignore_ascii_case(word)));
        match self.rows.as_ref().zip(data) {
            _ if is_labelled => Role::Total,
            Some((own, data)) if self.aggregates && own.contains(data.start()) && own.contains(data.end()) => {
                Role::Total
            }
            Some((own, _)) if self.adds && own.start() < own.end() => Role::Doubtful,
            _ => Role::Data,
        }
    }
}
