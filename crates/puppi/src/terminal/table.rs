//! Aligned columns.

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use console::style;
use puppi_engine::{Sample, Value};

use super::Stdout;
use super::text::{dim, inline};

/// Sample rows are there to be recognised, so a long value is cut. `puppi query` shows it whole.
const SAMPLE_WIDTH: usize = 40;

/// The columns at the positions in `right` are aligned to the right.
pub fn table(header: &[impl AsRef<str>], right: &[usize], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(header.iter().map(|name| style(name.as_ref()).bold().to_string()))
        .add_rows(rows);
    // Room is left for an indent. A table with too many columns to fit is better unwrapped.
    let width = console::Term::stdout().size_checked().map(|(_, width)| width.saturating_sub(4));
    if let Some(width) = width.filter(|width| Stdout::is_terminal() && usize::from(*width) >= header.len() * 12) {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if right.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => dim("null"),
        Value::Text(text) if text.is_empty() => "\"\"".into(),
        other => inline(&other.to_string()),
    }
}

pub fn short_cell(value: &Value) -> String {
    console::truncate_str(&cell(value), SAMPLE_WIDTH, "…").into_owned()
}

/// Rows of values, numbers to the right. `show` draws the value of the column at a position.
pub fn values(sample: &Sample, show: impl Fn(usize, &Value) -> String) -> String {
    let is_number = |value: &Value| matches!(value, Value::Integer(_) | Value::Float(_) | Value::Decimal(_));
    let numeric = (0..sample.columns.len()).filter(|column| sample.rows.iter().any(|row| is_number(&row[*column])));
    let header: Vec<_> = sample.columns.iter().map(|name| inline(name)).collect();
    let row = |row: &Vec<Value>| row.iter().enumerate().map(|(column, value)| show(column, value)).collect();
    table(&header, &numeric.collect::<Vec<_>>(), sample.rows.iter().map(row))
}
