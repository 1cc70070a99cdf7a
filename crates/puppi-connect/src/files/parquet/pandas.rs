//! What pandas keeps in a file's notes, and not in its columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Int64Array;
use puppi_core::columns::encoding::Encoding;
use puppi_core::{Error, Result, Timestamp};
use puppi_table::values::Column;
use serde_json::Value;

/// An index that counts up in even steps, of which only the ends are stored.
pub struct RangeIndex {
    pub name: String,
    /// Otherwise the file is a part of the table that the index numbers, and nothing says which rows it has.
    pub is_whole: bool,
    start: i64,
    step: i64,
}

impl RangeIndex {
    pub fn column(&self, rows: Range<u64>) -> Column {
        let values =
            Int64Array::from_iter_values(rows.map(|row| self.start.wrapping_add(self.step.wrapping_mul(row as i64))));
        Column::typed(&self.name, Arc::new(values), Encoding::Integer)
    }
}

/// An index with no name only numbers the rows.
pub fn range_indexes(note: &str, rows: i64) -> Vec<RangeIndex> {
    let index = |index: &Value| {
        let (start, stop, step) = (index["start"].as_i64()?, index["stop"].as_i64()?, index["step"].as_i64()?);
        let name = index["name"].as_str().map(String::from).or(index["name"].as_number().map(ToString::to_string))?;
        let length =
            (i128::from(stop) - i128::from(start) + i128::from(step - step.signum())).checked_div(step.into())?;
        Some(RangeIndex { name, is_whole: length.max(0) == rows.into(), start, step })
    };
    let note: Value = serde_json::from_str(note).unwrap_or_default();
    note["index_columns"].as_array().into_iter().flatten().filter_map(index).collect()
}

pub fn frequency(note: &str) -> String {
    serde_json::from_str::<Value>(note).unwrap_or_default()["freq"].as_str().unwrap_or_default().to_owned()
}

/// A period as pandas shows it. It is stored as a count of such periods since 1970.
pub fn period(ordinal: i64, frequency: &str) -> Result<String> {
    let year = |each: i64| 1970_i64.saturating_add(ordinal.div_euclid(each));
    let moment = |seconds: i64, pattern| {
        Some(Timestamp::from_timestamp(ordinal.checked_mul(seconds)?, 0)?.format(pattern).to_string())
    };
    let spelt = match frequency.split('-').next().unwrap_or_default() {
        "Y" | "A" => Some(year(1).to_string()),
        "Q" => Some(format!("{}Q{}", year(4), ordinal.rem_euclid(4) + 1)),
        "M" => Some(format!("{}-{:02}", year(12), ordinal.rem_euclid(12) + 1)),
        "D" => moment(86_400, "%F"),
        "h" | "H" => moment(3600, "%F %H:%M"),
        "min" | "T" => moment(60, "%F %H:%M"),
        "s" | "S" => moment(1, "%F %T"),
        _ => None,
    };
    spelt.ok_or_else(|| {
        Error::failed(format!("a pandas Period with the frequency \"{frequency}\" cannot be read"))
            .hint("save it as a timestamp or as text")
    })
}
