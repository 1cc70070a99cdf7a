//! Workbooks. Cells carry their own types, and formulas give the value that was saved with them.

use std::fs::File;
use std::io::{self, BufReader, Read};

use crate::files::options::Sheet;
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use itertools::Itertools;
use puppi_core::declare::schema::ColumnType;
use puppi_core::wording::listed;
use puppi_core::{Context, Error, Result, limits};
use puppi_table::values::Column;
use puppi_table::values::spelling::{self, DAY_NANOS};
use puppi_table::{Chunk, Value};
use zip::ZipArchive;

use super::csv::clues::{Clues, Reading};
use super::dates::{Spelt, parse_time};
use super::header::{self, HEAD_ROWS, HeadRow, Heading};
use super::{Block, Feed};

const BLOCK_CELLS: usize = 1 << 17;

type Workbook = Xlsx<BufReader<File>>;
/// A row's number, and its cells up to the last that has a value.
type Row = (u64, Vec<Value<'static>>);

pub(super) fn read(file: File, feed: &Feed) -> Result<()> {
    let failed = || format!("{} is a damaged workbook", feed.name);
    let mut workbook: Workbook = Xlsx::new(BufReader::new(check_size(file, feed.name)?)).with_context(failed)?;
    let (sheet, head) = choose_sheet(&mut workbook, feed)?;
    let place = |row: u64| format!("{} row {row} of sheet \"{sheet}\"", feed.name);
    let (headings, above) = header::read(&head, feed, place)?;
    let header_row = above.checked_sub(1).map_or(0, |header| head[header].line);

    let mut rows = Vec::new();
    each_row(&mut workbook, &sheet, feed, |row| {
        if row.0 > header_row {
            if row.1.len() > headings.len() {
                return Err(header::too_long(&place(row.0), row.1.len(), headings.len())
                    .hint("name it in the header; if there are title rows, declare a schema or set `skip`"));
            }
            rows.push(row);
        }
        if rows.len() * headings.len() >= BLOCK_CELLS {
            push(std::mem::take(&mut rows), &headings, feed)?;
        }
        Ok(true)
    })?;
    push(rows, &headings, feed)
}

/// The sizes that an archive states are checked first, being free, and then the real ones.
fn check_size(file: File, name: &str) -> Result<File> {
    let limit = limits::WORKBOOK_UNPACKED_BYTES;
    let measure = || {
        let mut archive = ZipArchive::new(file)?;
        let stated = (0..archive.len()).try_fold(0_u64, |sum, index| {
            archive.by_index_raw(index).map(|member| sum.saturating_add(member.size()))
        })?;
        let mut size = if stated > limit { stated } else { 0 };
        for index in 0..archive.len() {
            size += io::copy(&mut archive.by_index(index)?.take((limit + 1).saturating_sub(size)), &mut io::sink())?;
        }
        io::Result::Ok((size, archive.into_inner()))
    };
    match measure().with_context(|| format!("{name} is a damaged workbook"))? {
        (size, _) if size > limit => {
            Err(Error::failed(format!("{name} unpacks to more than {} GiB, which is the limit", limit >> 30))
                .hint("save it as CSV"))
        }
        (_, file) => Ok(file),
    }
}

/// The sheet asked for; or else the visible one whose header names the most declared columns, the first among equals.
fn choose_sheet(workbook: &mut Workbook, feed: &Feed) -> Result<(String, Vec<HeadRow>)> {
    let sheets =
        workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect_vec();
    let names = || sheets.iter().map(|sheet| sheet.name.clone());
    let missing = |which: &dyn std::fmt::Display| {
        Error::failed(format!("{} has no sheet {which}", feed.name)).hint(format!("its sheets are {}", listed(names())))
    };
    let candidates = match &feed.request.source.sheet {
        Some(Sheet::Name(name)) => vec![
            names()
                .find(|known| known == name)
                .ok_or_else(|| missing(&format!("\"{name}\"")).suggest(name, names()))?,
        ],
        Some(Sheet::Number(number)) => vec![names().nth(number - 1).ok_or_else(|| missing(number))?],
        None => sheets
            .iter()
            .filter(|sheet| sheet.visible == SheetVisible::Visible)
            .map(|sheet| sheet.name.clone())
            .collect(),
    };
    let mut heads = Vec::new();
    for sheet in &candidates {
        let mut head = Vec::new();
        each_row(workbook, sheet, feed, |(line, values)| {
            let text =
                |value: &Value| if *value == Value::Null { String::new() } else { value.to_string().trim().to_owned() };
            head.push(HeadRow { line, cells: values.iter().map(text).collect() });
            Ok(head.len() < HEAD_ROWS)
        })?;
        heads.push((sheet.clone(), head));
    }
    let best = heads
        .into_iter()
        .min_by_key(|(_, head)| (head.is_empty(), std::cmp::Reverse(header::locate(head, feed.request).1)));
    let (sheet, head) = best.ok_or_else(|| missing(&"that is visible"))?;
    if candidates.len() > 1 {
        feed.note(format!("read the sheet \"{sheet}\", one of {}", candidates.len()))?;
    }
    Ok((sheet, head))
}

/// Visits the rows that have a value, until `visit` returns false.
fn each_row(
    workbook: &mut Workbook,
    sheet: &str,
    feed: &Feed,
    mut visit: impl FnMut(Row) -> Result<bool>,
) -> Result<()> {
    let failed = || format!("cannot read the sheet \"{sheet}\" of {}", feed.name);
    let mut cells = workbook.worksheet_cells_reader(sheet).with_context(failed)?;
    let mut row: Row = (0, Vec::new());
    while let Some(cell) = cells.next_cell_with_formula().with_context(failed)? {
        let (number, column) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize);
        let value = match (&cell.value, cell.formula) {
            // A program wrote it and no spreadsheet has worked it out. It is evidence, not an empty cell.
            (DataRef::Empty, Some(formula)) => Value::Text(format!("={formula}").into()),
            (saved, _) => value(saved),
        };
        if value == Value::Null || number <= feed.request.source.skip.unwrap_or(0) {
            continue;
        }
        if number != row.0 {
            let full = std::mem::replace(&mut row, (number, Vec::new()));
            if !full.1.is_empty() && !visit(full)? {
                return Ok(());
            }
        }
        limits::check_columns(column + 1).map_err(|error| error.within(failed()))?;
        row.1.resize(row.1.len().max(column + 1), Value::Null);
        row.1[column] = value;
    }
    if row.1.is_empty() { Ok(()) } else { visit(row).map(drop) }
}

fn value(cell: &DataRef) -> Value<'static> {
    let text = |text: &str| if text.is_empty() { Value::Null } else { Value::Text(text.to_owned().into()) };
    match cell {
        DataRef::Empty => Value::Null,
        DataRef::Int(integer) => Value::Integer(*integer),
        DataRef::Float(number) => Value::number(*number),
        DataRef::Bool(boolean) => Value::Boolean(*boolean),
        DataRef::String(string) => text(string),
        DataRef::SharedString(string) => text(string),
        DataRef::Error(error) => text(&error.to_string()),
        DataRef::DateTime(serial) => moment(serial).unwrap_or(Value::number(serial.as_f64())),
        DataRef::DateTimeIso(iso) => Spelt::parse(iso)
            .and_then(|spelt| spelt.value(None, Some(ColumnType::Date)))
            .or(parse_time(iso).map(Value::Time))
            .unwrap_or(text(iso)),
        DataRef::DurationIso(iso) => spelling::parse_interval(iso).unwrap_or(text(iso)),
    }
}

/// A number with a date's format. At midnight it is a date, until its column says otherwise.
fn moment(serial: &ExcelDateTime) -> Option<Value<'static>> {
    let days = Some(serial.as_f64()).filter(|days| days.abs() < 3e6)?;
    if serial.is_duration() {
        return Some(Value::Interval { months: 0, days: 0, nanos: serial.as_duration()?.num_nanoseconds()? });
    }
    let nanos = i128::from(serial.as_datetime()?.and_utc().timestamp_micros()) * 1000;
    Some(if (0.0..1.0).contains(&days) {
        Value::Time(nanos.rem_euclid(DAY_NANOS) as i64)
    } else {
        Value::moment(nanos, Some(ColumnType::Date))
    })
}

fn push(mut rows: Vec<Row>, headings: &[Heading], feed: &Feed) -> Result<()> {
    let (request, headings, file) = (feed.request.clone(), headings.to_vec(), feed.index);
    feed.push(move || {
        let mut block = Block { chunk: Chunk { rows: rows.len(), columns: Vec::new() }, ..Block::default() };
        rows.iter().for_each(|(number, _)| block.lines.push(*number));
        for (index, Heading { name, unnamed }) in headings.into_iter().enumerate() {
            let (declared, rules) = (request.declared(&name), request.rules.of(&name));
            let mut values = rows
                .iter_mut()
                .map(|(_, row)| row.get_mut(index).map_or(Value::Null, |value| std::mem::replace(value, Value::Null)))
                .collect_vec();
            let has = |kind| values.iter().any(|value| value.kind() == Some(kind));
            let seen = [ColumnType::Timestamp, ColumnType::Date].into_iter().find(|kind| has(*kind));
            let dates_as = declared.or(request.known.get(file, &name).and_then(|known| known.kind)).or(seen);
            for value in &mut values {
                *value = match std::mem::replace(value, Value::Null) {
                    Value::Text(text) => rules.typed_string(text, declared),
                    number @ (Value::Integer(_) | Value::Float(_)) if rules.is_null_number(&number) => Value::Null,
                    Value::Date(days) if dates_as == Some(ColumnType::Timestamp) => {
                        Value::Timestamp(i128::from(days) * DAY_NANOS)
                    }
                    other => other,
                };
            }
            if seen.is_some() && declared.is_none() {
                block.findings.push((name.clone(), Reading::plain(seen, rules), Clues::of_plain(seen, false)));
            }
            if !unnamed || values.iter().any(|value| *value != Value::Null) {
                block.chunk.columns.push(if rows.is_empty() {
                    Column::without_rows(&name, declared)
                } else {
                    request.column(&name, &values)
                });
            }
        }
        Ok(block)
    })
}
