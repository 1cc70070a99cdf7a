//! What the optimizer is told about a table's columns.

use std::collections::HashMap;

use puppi_core::columns::encoding::ReadColumn;
use puppi_core::columns::statistics::ColumnStatistics;
use puppi_table::Table;

use super::columns::Known;

/// For each column, from the files that have statistics of it.
pub fn of_table(table: &Table) -> Vec<Option<Known>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (layout, files) in table.stretches() {
        for file in table.checked_files()[files].iter().map(|file| &file.stored().data) {
            for (column, own) in layout.iter().zip(&file.statistics) {
                by_name.entry(&column.name).or_default().push((file.rows, *own));
            }
        }
    }
    let each = |column: &ReadColumn| {
        let ColumnStatistics { nulls, distinct, range } = ColumnStatistics::of_all(by_name.get(&column.name)?);
        Some(Known { rows: table.rows() as f64, nulls: nulls as f64, distinct: distinct as f64, range })
    };
    table.sql_columns().iter().map(each).collect()
}
