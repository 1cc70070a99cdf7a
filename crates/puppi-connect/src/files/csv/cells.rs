//! Text has no types: reading a column of cells as values.

use base64::prelude::{BASE64_STANDARD, Engine};
use puppi_core::columns::extent::MAX_SAFE_INTEGER;
use puppi_core::declare::schema::ColumnType;
use puppi_table::Value;
use puppi_table::values::{Column, spelling};

use super::clues::{Clues, Reading};
use super::grid::{Cell, Grid};
use super::quick;
use crate::files::Request;
use crate::files::cell_rules::CellRules;
use crate::files::dates::{self, Spelt};
use crate::files::numbers::{Number, special_float};

/// The column, how it was read, and what in these rows bears on how it should be.
/// A file that `has_semicolons` between its cells may have decimal commas.
pub(super) fn read_column(
    grid: &Grid,
    index: usize,
    (request, file, name): (&Request, usize, &str),
    has_semicolons: bool,
) -> (Column, Reading, Clues) {
    let (rules, declared, known) = (request.rules.of(name), request.declared(name), request.known.get(file, name));
    let marks_vary = has_semicolons && rules.decimal_mark.is_none();
    let shortcut = |kind| {
        let points = known.map_or(!marks_vary && rules.decimal_mark != Some(b','), |known| known.mark == b'.');
        let applies = !request.careful && grid.rows() > 0 && (kind != ColumnType::Float || points);
        let (array, encoding) = applies.then(|| quick::column(grid, index, kind, rules))??;
        let is_rounded = kind == ColumnType::Float && declared.is_none() && quick::has_rounded(grid, index);
        (!is_rounded).then(|| Column::untyped_if_null(name, array, encoding))
    };
    if known.is_none() && (declared.is_some() || rules.date_format.is_none()) {
        let plain =
            [ColumnType::Integer, ColumnType::Float, ColumnType::Boolean, ColumnType::Date, ColumnType::Timestamp];
        if let Some(column) =
            declared.as_ref().map_or(&plain[..], std::slice::from_ref).iter().find_map(|kind| shortcut(*kind))
        {
            let quoted_empty = declared.is_none()
                && column.observed.nulls.rows > 0
                && grid.column(index).any(|cell| cell.quoted && cell.text.is_empty());
            let kind = column.observed.kind();
            return (column, Reading::plain(kind.or(declared), rules), Clues::of_plain(kind, quoted_empty));
        }
    }
    let clues = if known.is_some() {
        Clues::default()
    } else {
        Clues::gather(grid.column(index), &grid.lines, declared, marks_vary, rules)
    };
    let reading = known.unwrap_or_else(|| clues.reading(declared, rules));
    let column = match (reading.kind.and_then(shortcut), reading.kind) {
        (Some(column), _) => column,
        (None, kind) if grid.rows() == 0 => Column::without_rows(name, kind),
        (None, _) => {
            request.column(name, &grid.column(index).map(|cell| read(cell, reading, rules)).collect::<Vec<_>>())
        }
    };
    (column, reading, clues)
}

/// A cell as the type that it is being read as, or else as what it is. It is never rounded or dropped.
fn read<'a>(cell: Cell<'a>, reading: Reading, rules: &CellRules) -> Value<'a> {
    let text = cell.text.trim_matches([' ', '\t']);
    match reading.kind {
        _ if rules.is_null(cell.text) => Value::Null,
        Some(ColumnType::String) if cell.quoted || !text.is_empty() => Value::Text(cell.text.into()),
        _ if cell.text.is_empty() => Value::Null,
        kind => kind.and_then(|kind| typed(text, kind, reading, rules)).unwrap_or(Value::Text(cell.text.into())),
    }
}

fn typed<'a>(text: &'a str, kind: ColumnType, reading: Reading, rules: &CellRules) -> Option<Value<'a>> {
    let number = || Number::parse(text, reading.mark, rules.decimal_mark.is_some());
    match kind {
        ColumnType::Integer => number()?.narrowest(),
        ColumnType::Float => {
            let Some(number) = number() else { return special_float(text).map(Value::Float) };
            match number.is_plain_whole().then(|| number.narrowest()).flatten() {
                // As a float it would be rounded. As an integer it satisfies the declaration, and is kept.
                Some(Value::Integer(integer)) if integer.unsigned_abs() > MAX_SAFE_INTEGER as u64 => {
                    Some(Value::Integer(integer))
                }
                _ => number.float().map(Value::Float),
            }
        }
        ColumnType::Decimal => number()?.exact().map(Value::Decimal),
        ColumnType::Boolean => match text.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Some(Value::Boolean(true)),
            "false" | "f" | "no" | "n" | "0" => Some(Value::Boolean(false)),
            _ => None,
        },
        ColumnType::Date | ColumnType::Timestamp => {
            Spelt::read(text, rules.date_format.as_ref())?.value(reading.order, Some(kind))
        }
        ColumnType::Time => dates::parse_time(text).filter(|_| !text.contains(['+', '-'])).map(Value::Time),
        ColumnType::Interval => spelling::parse_interval(text),
        ColumnType::Json => Some(Value::declared_json(text.into())).filter(|value| !matches!(value, Value::Text(_))),
        ColumnType::Binary => BASE64_STANDARD.decode(text).ok().map(|bytes| Value::Binary(bytes.into())),
        ColumnType::String => None,
    }
}
