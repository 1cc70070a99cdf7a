//! What only a whole column can tell: its type if none is declared, whether day or month comes
//! first, and its decimal mark.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::columns::extent::MAX_SAFE_INTEGER;
use puppi_core::columns::origin::Lines;
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Error, Result};
use puppi_table::Value;

use super::grid::Cell;
use crate::files::cell_rules::CellRules;
use crate::files::dates::{Day, Order, Spelt};
use crate::files::numbers::{Number, could_be_grouped};
use crate::files::{Fault, Request};

const INTEGER: u16 = 1;
/// An integer that a float would round.
const LARGE_INTEGER: u16 = 1 << 1;
/// A number that neither an integer nor a float holds.
const LONG: u16 = 1 << 2;
const FRACTION: u16 = 1 << 3;
const BOOLEAN: u16 = 1 << 4;
const DATE: u16 = 1 << 5;
const TIMESTAMP: u16 = 1 << 6;
const TEXT: u16 = 1 << 7;

/// How a column's cells are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reading {
    /// `None` for a column with no values.
    pub kind: Option<ColumnType>,
    pub order: Option<Order>,
    pub mark: u8,
}

impl Reading {
    pub fn plain(kind: Option<ColumnType>, rules: &CellRules) -> Self {
        Self { kind, order: None, mark: rules.decimal_mark.unwrap_or(b'.') }
    }
}

/// How many cells can be read only one way, and how many could be read the other way too.
#[derive(Debug, Clone, Copy, Default)]
struct Votes {
    sure: u64,
    unsure: u64,
}

impl Votes {
    fn add(&mut self, sure: bool) {
        *(if sure { &mut self.sure } else { &mut self.unsure }) += 1;
    }

    fn any(self) -> bool {
        self.sure + self.unsure > 0
    }
}

#[derive(Debug, Clone, Default)]
pub struct Clues {
    sorts: u16,
    quoted_empty: bool,
    day_first: u64,
    month_first: u64,
    /// The first date that can be read both ways, and its line.
    ambiguous: Option<(u64, String)>,
    /// The first date that is not in ISO's spelling.
    unusual: Option<String>,
    commas: Votes,
    points: Votes,
}

impl Clues {
    /// The clues of cells that are all in the plainest spelling of `kind`.
    pub fn of_plain(kind: Option<ColumnType>, quoted_empty: bool) -> Self {
        let sorts = kind.map_or(0, |kind| match kind {
            ColumnType::Integer => INTEGER,
            ColumnType::Float => FRACTION,
            ColumnType::Decimal => LONG,
            ColumnType::Boolean => BOOLEAN,
            ColumnType::Date => DATE,
            ColumnType::Timestamp => TIMESTAMP,
            _ => TEXT,
        });
        Self { sorts, quoted_empty, ..Self::default() }
    }

    pub(super) fn gather<'a>(
        cells: impl Iterator<Item = Cell<'a>>,
        lines: &Lines,
        declared: Option<ColumnType>,
        marks_vary: bool,
        rules: &CellRules,
    ) -> Self {
        use ColumnType::{Date, Decimal, Float, Integer, Timestamp};
        let mut clues = Self::default();
        for (row, cell) in (0..).zip(cells).filter(|(_, cell)| !rules.is_null(cell.text)) {
            let (text, line) = (cell.text.trim_matches([' ', '\t']), || lines.line_of(row).unwrap_or(0));
            match declared {
                _ if cell.text.is_empty() => clues.quoted_empty |= cell.quoted,
                Some(Integer | Float | Decimal) if marks_vary => _ = clues.number(text, marks_vary, rules),
                Some(Date | Timestamp) => _ = clues.date(text, line, rules),
                Some(_) => break,
                None if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => {
                    clues.sorts |= BOOLEAN
                }
                None => {
                    let formatted = rules.date_format.as_ref().is_some_and(|format| format.read(text).is_some());
                    let number = if formatted { None } else { clues.number(text, marks_vary, rules) };
                    clues.sorts |= number.or_else(|| clues.date(text, line, rules)).unwrap_or(TEXT);
                    if clues.sorts & TEXT != 0 {
                        break;
                    }
                }
            }
        }
        clues
    }

    fn number(&mut self, text: &str, marks_vary: bool, rules: &CellRules) -> Option<u16> {
        let mark = rules.decimal_mark.unwrap_or(if marks_vary && text.contains(',') { b',' } else { b'.' });
        let number = Number::parse(text, mark, rules.decimal_mark.is_some())?;
        if marks_vary && text.contains(char::from(mark)) {
            (if mark == b',' { &mut self.commas } else { &mut self.points }).add(!could_be_grouped(text));
        }
        Some(match number.is_plain_whole().then(|| number.narrowest()).flatten() {
            _ if number.looks_like_a_code() => TEXT,
            Some(Value::Integer(integer)) if integer.unsigned_abs() <= MAX_SAFE_INTEGER as u64 => INTEGER,
            Some(Value::Integer(_)) => LARGE_INTEGER,
            Some(_) => LONG,
            None if number.exact_float().is_some() => FRACTION,
            None => number.float().map_or(TEXT, |_| LONG),
        })
    }

    fn date(&mut self, text: &str, line: impl FnOnce() -> u64, rules: &CellRules) -> Option<u16> {
        let spelt = Spelt::read(text, rules.date_format.as_ref())?;
        match spelt.day {
            Day::Either(Some(_), None) => self.day_first += 1,
            Day::Either(None, _) => self.month_first += 1,
            Day::Either(..) => _ = self.ambiguous.get_or_insert_with(|| (line(), text.to_owned())),
            Day::Fixed(_) => {}
        }
        if self.unusual.is_none()
            && rules.date_format.is_none()
            && text.get(..10).and_then(puppi_table::values::spelling::parse_date).is_none()
        {
            self.unusual = Some(text.to_owned());
        }
        Some(if spelt.time.is_some() { TIMESTAMP } else { DATE })
    }

    fn merge(&mut self, later: &Self) {
        self.sorts |= later.sorts;
        self.quoted_empty |= later.quoted_empty;
        self.day_first += later.day_first;
        self.month_first += later.month_first;
        self.ambiguous = self.ambiguous.take().into_iter().chain(later.ambiguous.clone()).min();
        self.unusual = self.unusual.take().or_else(|| later.unusual.clone());
        for (own, more) in [(&mut self.commas, later.commas), (&mut self.points, later.points)] {
            *own = Votes { sure: own.sure + more.sure, unsure: own.unsure + more.unsure };
        }
    }

    /// The order that most dates need. Any that need the other are then bad values.
    fn order(&self) -> Option<Order> {
        (self.day_first + self.month_first > 0).then_some(if self.day_first >= self.month_first {
            Order::DayFirst
        } else {
            Order::MonthFirst
        })
    }

    fn uses_commas(&self) -> bool {
        self.commas.any() && self.commas.sure >= self.points.sure
    }

    /// What the cells are, once those that do not fit the order or the mark count as text.
    fn sorts_under(&self, Reading { order, mark, .. }: Reading) -> u16 {
        let wrong_order = match order {
            Some(Order::DayFirst) => self.month_first > 0,
            Some(Order::MonthFirst) => self.day_first > 0,
            None => self.ambiguous.is_some(),
        };
        let wrong_mark = if mark == b',' { self.points } else { self.commas }.any();
        self.sorts | if wrong_order || wrong_mark { TEXT } else { 0 }
    }

    /// The reading that these clues alone call for.
    pub(super) fn reading(&self, declared: Option<ColumnType>, rules: &CellRules) -> Reading {
        let plain = Reading::plain(None, rules);
        let style = Reading { order: self.order(), mark: if self.uses_commas() { b',' } else { plain.mark }, ..plain };
        Reading { kind: declared.or_else(|| narrowest(self.sorts_under(style), self.quoted_empty)), ..style }
    }

    /// Whether these cells come out the same under both readings.
    fn agree(&self, used: Reading, right: Reading, declared: bool) -> bool {
        let is_text = |reading: Reading| reading.kind == Some(ColumnType::String);
        if !declared && self.sorts == 0 {
            return !self.quoted_empty || is_text(used) == is_text(right);
        }
        let same_order = used.order == right.order || self.order().is_none() && self.ambiguous.is_none();
        let same_mark = used.mark == right.mark || !self.commas.any() && !self.points.any();
        used.kind == right.kind && (is_text(right) || same_order && same_mark)
    }
}

/// The narrowest type that holds values of these sorts.
fn narrowest(sorts: u16, quoted_empty: bool) -> Option<ColumnType> {
    if sorts == 0 {
        return quoted_empty.then_some(ColumnType::String);
    }
    let ladder = [
        (INTEGER | LARGE_INTEGER, ColumnType::Integer),
        (INTEGER | FRACTION, ColumnType::Float),
        (INTEGER | LARGE_INTEGER | LONG | FRACTION, ColumnType::Decimal),
        (BOOLEAN, ColumnType::Boolean),
        (DATE, ColumnType::Date),
        (DATE | TIMESTAMP, ColumnType::Timestamp),
    ];
    Some(ladder.into_iter().find(|(held, _)| sorts & !held == 0).map_or(ColumnType::String, |(_, kind)| kind))
}

/// The right reading of each column of each file.
#[derive(Debug, Clone, Default)]
pub struct Readings(HashMap<String, HashMap<usize, Reading>>);

impl Readings {
    pub fn get(&self, file: usize, column: &str) -> Option<Reading> {
        self.0.get(column)?.get(&file).copied()
    }
}

/// For each column and file: the readings that blocks used, each with the clues of those blocks.
#[derive(Default)]
pub struct Findings(IndexMap<String, IndexMap<usize, Vec<(Reading, Clues)>>>);

pub struct Settled {
    pub readings: Readings,
    pub needs_second_pass: bool,
    pub notes: Vec<String>,
}

impl Findings {
    pub fn add(&mut self, file: usize, block: Vec<(String, Reading, Clues)>) {
        for (column, reading, clues) in block {
            let used = self.0.entry(column).or_default().entry(file).or_default();
            match used
                .iter_mut()
                .find(|(known, known_clues)| *known == reading && (known_clues.sorts == 0) == (clues.sorts == 0))
            {
                Some((_, known)) => known.merge(&clues),
                None => used.push((reading, clues)),
            }
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Decides each column on the whole input. A date that nothing settles is an error, never a guess.
    pub(in crate::files) fn settle(&self, request: &Request, files: &[&str]) -> Result<Settled, Fault> {
        let merged = |used: &[(Reading, Clues)]| {
            let mut all = Clues::default();
            used.iter().for_each(|(_, clues)| all.merge(clues));
            all
        };
        // Whether each file has a number that can only have a decimal comma, and one that can only have a point.
        let mut sure = vec![[false; 2]; files.len()];
        for (file, clues) in self.0.values().flatten().map(|(file, used)| (*file, merged(used))) {
            if clues.sorts & TEXT == 0 {
                sure[file] = [sure[file][0] || clues.commas.sure > 0, sure[file][1] || clues.points.sure > 0];
            }
        }
        let mut settled = Settled { readings: Readings::default(), needs_second_pass: false, notes: Vec::new() };

        for (column, by_file) in &self.0 {
            let (declared, rules) = (request.declared(column), request.rules.of(column));
            let clues = by_file.iter().map(|(file, used)| (*file, merged(used))).collect_vec();
            let shared_order = clues.iter().filter_map(|(_, clues)| clues.order()).all_equal_value().ok();
            let style = |(file, clues): &(usize, Clues)| {
                let own = clues.reading(declared, rules);
                let mark = clues.doubtful_mark(sure[*file], declared).unwrap_or(own.mark);
                Reading { order: own.order.or(shared_order), mark, ..own }
            };
            let sorts = clues.iter().fold(0, |sorts, file| sorts | file.1.sorts_under(style(file)));
            let kind = declared.or_else(|| narrowest(sorts, clues.iter().any(|(_, clues)| clues.quoted_empty)));
            for entry @ (file, own) in &clues {
                let right = Reading { kind, ..style(entry) };
                if right.mark == b',' && own.commas.any() && kind != Some(ColumnType::String) {
                    settled.notes.push(format!("{}: column \"{column}\" has decimal commas", files[*file]));
                }
                settled
                    .notes
                    .extend(own.date_note(right, declared.is_some(), files[*file], column).map_err(Fault::of(*file))?);
                settled.needs_second_pass |=
                    !by_file[file].iter().all(|(used, clues)| clues.agree(*used, right, declared.is_some()));
                settled.readings.0.entry(column.clone()).or_default().insert(*file, right);
            }
        }
        Ok(settled)
    }
}

impl Clues {
    /// The mark for a column whose every mark could be setting thousands apart, as in `1.234`. It is
    /// a decimal mark if the rest of the file agrees, or for a comma by the custom of such files.
    /// Otherwise the other mark is chosen, which leaves those cells as text.
    fn doubtful_mark(&self, [sure_commas, sure_points]: [bool; 2], declared: Option<ColumnType>) -> Option<u8> {
        let by_custom =
            !sure_points && self.commas.any() && !self.points.any() && declared != Some(ColumnType::Integer);
        match (self.commas, self.points) {
            (Votes { sure: 1.., .. }, _) | (_, Votes { sure: 1.., .. }) => None,
            (Votes { unsure: 1.., .. }, _) => Some(if sure_commas || by_custom { b',' } else { b'.' }),
            (_, Votes { unsure: 1.., .. }) => Some(if sure_points && !sure_commas { b'.' } else { b',' }),
            _ => None,
        }
    }

    fn date_note(&self, reading: Reading, declared: bool, file: &str, column: &str) -> Result<Option<String>> {
        if let Some((line, date)) = self
            .ambiguous
            .as_ref()
            .filter(|_| reading.order.is_none() && (declared || self.sorts & !(DATE | TIMESTAMP) == 0))
        {
            let doubt = format!(
                "{file}:{line}: column \"{column}\": \"{date}\" could have the day or the month first, and no other value settles it"
            );
            let mend = "set `dateFormat` in the source's `file`, such as \"DD/MM/YYYY\" or \"MM/DD/YYYY\"";
            return if declared {
                Err(Error::failed(doubt).hint(mend))
            } else {
                Ok(Some(format!("{doubt}, so it is kept as text; {mend}")))
            };
        }
        let how = match reading.order {
            Some(Order::DayFirst) => ", day first",
            Some(Order::MonthFirst) => ", month first",
            None => "",
        };
        let unusual =
            self.unusual.as_ref().filter(|_| matches!(reading.kind, Some(ColumnType::Date | ColumnType::Timestamp)));
        Ok(unusual.map(|date| format!("{file}: column \"{column}\" has dates like \"{date}\"{how}")))
    }
}
