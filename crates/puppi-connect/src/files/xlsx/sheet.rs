//! A sheet's rows, as it shows them.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;

use calamine::{DataRef, Dimensions, Xlsx, XlsxError};
use itertools::Itertools;
use puppi_core::{Context, Result, limits};
use puppi_table::Value;

use super::cells::{self, Format};
use super::totals::Summary;
use crate::files::Feed;

pub type Workbook = Xlsx<BufReader<File>>;

/// Places are a row and a column, counted from 0.
#[derive(Default)]
pub struct Row {
    /// Counted from 1.
    pub number: u64,
    /// Up to the last that has a value.
    pub values: Vec<Value<'static>>,
    pub formats: Vec<(usize, Format)>,
    /// The first formula that has no saved value.
    pub uncalculated: Option<(u32, u32)>,
    pub summaries: Vec<Summary>,
    /// The merged cells that it has a part of. The first column of each has its value.
    pub merged: Vec<Dimensions>,
}

#[derive(Default)]
pub struct Sheet {
    pub name: String,
    /// Whether a formula's saved 0 stands for no value at all.
    pub is_uncalculated: bool,
    /// The last to start is first.
    merged: Vec<Dimensions>,
    formats: HashMap<(u32, u32), Format>,
}

impl Sheet {
    /// Enough to look for the header in.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Reads the sheet through for its merged cells, and for its number formats if any matters.
    pub fn survey(workbook: &mut Workbook, name: &str) -> Result<Self, XlsxError> {
        let mut sheet = Self { merged: workbook.merge_cells_by_sheet_name(name)?, ..Self::named(name) };
        sheet.merged.sort_by_key(|area| std::cmp::Reverse(area.start));
        let mut cells = workbook.worksheet_cells_reader(name)?;
        let format = |style: &calamine::Style| Format::of(&style.number_format.as_ref()?.format_code);
        let formats = cells.styles().iter().map(format).collect_vec();
        if formats.iter().any(Option::is_some) {
            while let Some((cell, style)) = cells.next_cell_with_style_id()? {
                let own = formats.get(style).and_then(Option::as_ref).filter(|own| own.bears_on(cell.get_value()));
                sheet.formats.extend(own.map(|own| (cell.get_position(), own.clone())));
            }
        }
        Ok(sheet)
    }

    /// Visits the rows that have a value of their own, until `visit` returns false.
    pub fn each_row(
        &self,
        workbook: &mut Workbook,
        feed: &Feed,
        mut visit: impl FnMut(Row) -> Result<bool>,
    ) -> Result<()> {
        let failed = || format!("cannot read the sheet \"{}\" of {}", self.name, feed.name);
        let mut reader = workbook.worksheet_cells_reader(&self.name).with_context(failed)?;
        let (mut later, mut open) = (self.merged.clone(), Vec::new());
        let mut finish = |mut row: Row| {
            fill_merged(&mut row, &mut later, &mut open);
            if row.values.is_empty() || row.number <= feed.request.source.skip.unwrap_or(0) {
                Ok(true)
            } else {
                visit(row)
            }
        };
        let mut row = Row::default();
        while let Some(cell) = reader.next_cell_with_formula().with_context(failed)? {
            let (number, column, format) =
                (u64::from(cell.pos.0) + 1, cell.pos.1 as usize, self.formats.get(&cell.pos));
            let is_zero = match &cell.value {
                DataRef::Float(number) => *number == 0.0,
                DataRef::DateTime(serial) => serial.as_f64() == 0.0,
                other => *other == DataRef::Int(0),
            };
            let lacking =
                cell.formula.as_ref().filter(|_| cell.value == DataRef::Empty || is_zero && self.is_uncalculated);
            let value = lacking
                .map_or_else(|| cells::value(&cell.value, format), |formula| Value::Text(format!("={formula}").into()));
            if value == Value::Null {
                continue;
            }
            if number != row.number && !finish(std::mem::replace(&mut row, Row { number, ..Row::default() }))? {
                return Ok(());
            }
            limits::check_columns(column + 1).map_err(|error| error.within(failed()))?;
            row.values.resize(row.values.len().max(column + 1), Value::Null);
            row.values[column] = value;
            row.formats.extend(format.map(|format| (column, format.clone())));
            row.uncalculated = row.uncalculated.or(lacking.map(|_| cell.pos));
            row.summaries.extend(cell.formula.and_then(|formula| Summary::of(&formula, cell.pos, &self.name)));
        }
        finish(row).map(drop)
    }
}

/// `open` are the merged cells that have begun, each with its value and its format.
fn fill_merged(
    row: &mut Row,
    later: &mut Vec<Dimensions>,
    open: &mut Vec<(Dimensions, Value<'static>, Option<Format>)>,
) {
    let Some(index) = row.number.checked_sub(1).map(|index| index as u32) else { return };
    while let Some(area) = later.pop_if(|area| area.start.0 <= index) {
        let column = area.start.1 as usize;
        let value = row.values.get(column).filter(|value| area.start.0 == index && **value != Value::Null);
        let format = row.formats.iter().find(|(own, _)| *own == column).map(|(_, format)| format.clone());
        open.extend(value.map(|value| (area, value.clone(), format)));
    }
    open.retain(|(area, ..)| area.end.0 >= index);
    for (area, value, format) in open {
        let column = area.start.1 as usize;
        row.values.resize(row.values.len().max(column + 1), Value::Null);
        row.values[column] = value.clone();
        row.formats.extend(format.clone().map(|format| (column, format)));
        row.merged.push(*area);
    }
}
