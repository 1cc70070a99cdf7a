//! Finding the header of a CSV file or a sheet, and naming its columns.

use std::collections::{HashMap, HashSet};

use crate::files::options::Header;
use puppi_core::declare::schema::Column;
use puppi_core::wording::count;
use puppi_core::{Error, Result, limits};

use super::dates::Spelt;
use super::numbers::Number;
use super::{Feed, Request};

/// How many rows at the top are searched for the header.
pub const HEAD_ROWS: usize = 100;

/// One of the first rows that are not blank.
pub struct HeadRow {
    pub line: u64,
    pub cells: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Heading {
    pub name: String,
    /// The header gave it no name. It is a column only if it has values.
    pub unnamed: bool,
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

fn has_header(request: &Request) -> bool {
    matches!(request.source.header, None | Some(Header::Present(true)))
}

/// Which row is the header, and how many declared columns it names.
pub fn locate(rows: &[HeadRow], request: &Request) -> (usize, usize) {
    let declared: HashSet<_> = request
        .schema
        .iter()
        .flat_map(|schema| &schema.columns)
        .flat_map(Column::names)
        .map(|name| fold(name))
        .collect();
    let named = |row: &HeadRow| {
        row.cells.iter().map(|cell| fold(cell)).filter(|cell| declared.contains(cell)).collect::<HashSet<_>>().len()
    };
    if !has_header(request) {
        return (0, 0);
    }
    if request.is_first_look {
        return (first_look(rows), 0);
    }
    // Rows above the header are left out, so a lower row is the header only if it names half the
    // required columns, and those above it do not look like a table of their own.
    let required = request.schema.iter().flat_map(|schema| &schema.columns).filter(|column| !column.optional).count();
    let below_titles = |index: usize| {
        let (row, above) = (&rows[index], &rows[..index]);
        let as_wide = above.iter().filter(|title| filled(title) >= filled(row));
        let set_apart = above.last().is_some_and(|title| title.line + 1 < row.line);
        as_wide.clone().all(|title| named(title) == 0) && (set_apart || as_wide.count() < 2)
    };
    let searched = if request.source.skip.is_some() { 1 } else { rows.len() };
    let candidates = rows.iter().take(searched).map(named).enumerate();
    let candidates =
        candidates.filter(|(index, named)| *index == 0 || named * 2 >= required.max(1) && below_titles(*index));
    candidates.min_by_key(|(index, named)| (std::cmp::Reverse(*named), *index)).unwrap_or((0, 0))
}

fn filled(row: &HeadRow) -> usize {
    row.cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// With no schema to go by, the header is the fullest row of words above the first full row that has numbers or dates.
fn first_look(rows: &[HeadRow]) -> usize {
    let is_value = |cell: &String| Number::parse(cell, b'.', false).is_some() || Spelt::parse(cell).is_some();
    let (has_values, fullest) =
        (|row: &HeadRow| row.cells.iter().any(is_value), rows.iter().map(filled).max().unwrap_or(0));
    // A title may have a number in it too.
    let data = rows.iter().skip(1).position(|row| filled(row) == fullest && has_values(row)).map(|place| place + 1);
    let names = |row: &HeadRow| {
        // The first columns may have no names. Among rows of text, nothing else tells such a header from a title.
        let unnamed = row.cells.iter().take_while(|cell| cell.is_empty()).count();
        filled(row) + if unnamed + filled(row) == fullest && (unnamed == 1 || data.is_none()) { unnamed } else { 0 }
    };
    let above = rows[..data.unwrap_or(rows.len())].iter().enumerate();
    let candidates = above.filter(|(_, row)| names(row) * 2 > fullest && (data.is_none() || !has_values(row)));
    candidates.min_by_key(|(_, row)| std::cmp::Reverse(names(row))).map_or(0, |(index, _)| index)
}

/// The columns, and how many of `rows` come before the data.
pub fn read(rows: &[HeadRow], feed: &Feed, place: impl Fn(u64) -> String) -> Result<(Vec<Heading>, usize)> {
    let request = feed.request;
    let (index, _) = locate(rows, request);
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let (cells, above) = match (&request.source.header, rows.get(index)) {
        (Some(Header::Names(names)), _) => (names.clone(), 0),
        (_, None) => return Err(Error::failed(format!("{}: the file is empty", place(1)))),
        (Some(Header::Present(false)), _) => {
            let declared = request.schema.iter().flat_map(|schema| &schema.columns).map(|column| column.name.clone());
            let own = declared
                .filter(|name| Some(name) != request.source.file_column.as_ref())
                .map(Some)
                .chain(std::iter::repeat(None));
            (own.zip(1..=width).map(|(name, number)| name.unwrap_or_else(|| format!("column_{number}"))).collect(), 0)
        }
        (_, Some(header)) => (header.cells.clone(), index + 1),
    };
    if index > 0 {
        feed.note(format!("the header is on line {}, below {}", rows[index].line, count(index, "title row")))?;
    }
    let at_header = |error: Error| error.within(place(rows.get(index).map_or(1, |row| row.line)));
    limits::check_columns(cells.len()).map_err(at_header)?;
    Ok((name(&cells, feed).map_err(at_header)?, above))
}

fn name(cells: &[String], feed: &Feed) -> Result<Vec<Heading>> {
    let written: HashSet<_> = cells.iter().map(String::as_str).collect();
    let declared =
        feed.request.schema.iter().flat_map(|schema| &schema.columns).flat_map(Column::names).map(String::as_str);
    let unclaimed: HashMap<_, _> =
        declared.filter(|name| !written.contains(name)).map(|name| (fold(name), name)).collect();
    let mut taken = HashMap::new();
    let mut headings = Vec::new();
    for (cell, number) in cells.iter().zip(1..) {
        let unnamed = cell.trim().is_empty();
        let name = match unclaimed.get(&fold(cell)).filter(|_| feed.request.declared(cell).is_none()) {
            Some(declared) => {
                feed.note(format!("the header \"{cell}\" is read as \"{declared}\""))?;
                declared.to_string()
            }
            None if unnamed => std::iter::successors(Some(format!("column_{number}")), |name| Some(format!("{name}_")))
                .find(|name| !written.contains(name.as_str()))
                .unwrap_or_default(),
            None => cell.clone(),
        };
        if let Some((first, first_cell)) = taken.insert(name.clone(), (number, cell)) {
            let how = if first_cell == cell {
                format!("are both named \"{cell}\"")
            } else {
                format!("(\"{first_cell}\" and \"{cell}\") would both be \"{name}\"")
            };
            return Err(Error::failed(format!("columns {first} and {number} {how}"))
                .hint("rename one, or give all the names with `header: [...]` and `skip: 1`"));
        }
        headings.push(Heading { name, unnamed });
    }
    Ok(headings)
}

/// A row with a value beyond the header's last column.
pub fn too_long(place: &str, cells: usize, columns: usize) -> Error {
    Error::failed(format!(
        "{place}: the row has {cells} cells, and the header has {columns}, so column {} has no name",
        columns + 1
    ))
    .hint("a value that holds the delimiter needs quotes, or `escape` to be set; if there are title rows, declare a schema or set `skip`")
}
