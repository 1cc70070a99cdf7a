//! What was seen in a write: every value counted, none sampled.

use std::collections::BTreeMap;

use itertools::Itertools;

use serde::{Deserialize, Serialize};

use super::encoding::{Encoding, ReadColumn};
use crate::declare::schema::{Column, ColumnType, Schema};
use crate::{ByName, Named};

/// How many values of one sort a column has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    /// Where the first one is, if the producer has an order: `row 7`, `orders.csv:8`.
    pub first: Option<Place>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// Counted from 0.
    pub row: u64,
    pub origin: Option<String>,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.origin {
            Some(origin) => f.write_str(origin),
            None => write!(f, "row {}", self.row + 1),
        }
    }
}

impl Tally {
    /// `rows` values, of which the first is in row `first`.
    pub fn new(rows: u64, first: u64) -> Self {
        Self { rows, first: (rows > 0).then_some(Place { row: first, origin: None }) }
    }

    /// Adds the tally of a stretch of rows that starts at `offset`.
    pub fn append(&mut self, later: &Self, offset: u64) {
        // Where the first of the earlier ones is not known, no later one may stand in for it.
        if self.rows == 0 {
            self.first = later.first.clone().map(|place| Place { row: place.row + offset, ..place });
        }
        self.rows += later.rows;
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObservedColumn {
    pub name: String,
    pub encoding: Encoding,
    /// A typed producer, such as SQL, gives a column its type even when it has no values.
    pub types: BTreeMap<ColumnType, Tally>,
    pub nulls: Tally,
}

impl ObservedColumn {
    pub fn stored_as(&self) -> ReadColumn {
        ReadColumn { name: self.name.clone(), encoding: self.encoding }
    }

    /// Whether every value that is not null satisfies `declared`.
    pub fn satisfies(&self, declared: ColumnType) -> bool {
        self.types.keys().all(|observed| declared.accepts(*observed))
    }

    /// The narrowest type that the column satisfies, unless it is all null or mixed.
    pub fn kind(&self) -> Option<ColumnType> {
        match self.types.keys().copied().collect_vec()[..] {
            [only] | [ColumnType::Integer, only @ (ColumnType::Float | ColumnType::Decimal)] => Some(only),
            _ => None,
        }
    }

    /// Names each tally's first row by `origin`, or forgets it where that gives nothing.
    pub fn locate(&mut self, origin: impl Fn(u64) -> Option<String>) {
        for tally in self.types.values_mut().chain([&mut self.nulls]) {
            tally.first =
                tally.first.take().and_then(|Place { row, .. }| Some(Place { row, origin: Some(origin(row)?) }));
        }
    }

    /// `integer`, `string|null`, `mixed`, `null`.
    pub fn spelling(&self) -> String {
        if self.types.is_empty() {
            return "null".into();
        }
        let kind = self.kind().map_or("mixed", ColumnType::name);
        format!("{kind}{}", if self.nulls.rows > 0 { "|null" } else { "" })
    }

    /// The spelling, with a count per type when the column is mixed.
    pub fn describe(&self) -> String {
        if self.types.is_empty() || self.kind().is_some() {
            return self.spelling();
        }
        let counts = self.types.iter().map(|(kind, tally)| format!("{} {kind}", tally.rows)).join(", ");
        format!("{} ({counts})", self.spelling())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    pub rows: u64,
    pub columns: ByName<ObservedColumn>,
    /// Those of the columns that the write's batch, or one of its files, did not have at all. They hold nulls there.
    pub absent: BTreeMap<String, Absence>,
    /// For stored columns that were declared to be one: in how many rows none of them has a value.
    #[serde(skip)]
    pub joint_nulls: BTreeMap<Vec<String>, u64>,
}

/// The files, or the batch, that lack a column.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Absence {
    pub rows: u64,
    /// How many files lack it, and the first of them.
    pub files: u64,
    pub first_file: Option<String>,
}

impl Named for ObservedColumn {
    fn all_names(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter()
    }
}

impl Observed {
    pub fn new(rows: u64, columns: Vec<ObservedColumn>) -> Self {
        Self { rows, columns: columns.into(), ..Self::default() }
    }

    /// Notes the columns that one part of the write lacks: a file, or with no name, the batch.
    pub fn note_part(&mut self, file: Option<&str>, rows: u64, has: impl Fn(&str) -> bool) {
        for column in self.columns.iter().filter(|column| !has(&column.name)) {
            let absence = self.absent.entry(column.name.clone()).or_default();
            absence.rows += rows;
            absence.files += u64::from(file.is_some());
            absence.first_file = absence.first_file.take().or(file.map(String::from));
        }
    }

    pub fn column(&self, name: &str) -> Option<&ObservedColumn> {
        self.columns.named(name)
    }

    /// No rows and no columns: there is nothing to hold against a contract.
    pub fn is_blank(&self) -> bool {
        self.rows == 0 && self.columns.is_empty()
    }

    /// The columns as they are stored.
    pub fn layout(&self) -> Vec<ReadColumn> {
        self.columns.iter().map(ObservedColumn::stored_as).collect()
    }

    /// The tightest schema that these columns satisfy.
    pub fn to_schema(&self) -> Schema {
        let columns = self.columns.iter().map(|column| Column {
            nullable: column.nulls.rows > 0 || column.types.is_empty() || self.absent.contains_key(&column.name),
            optional: self.absent.contains_key(&column.name),
            ..Column::new(
                &column.name,
                column.kind().unwrap_or(if column.types.is_empty() { ColumnType::String } else { ColumnType::Json }),
            )
        });
        Schema { columns: columns.collect() }
    }
}
