//! What the planner is told about a table's files.

use arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use puppi_core::columns::statistics::ColumnStatistics;
use puppi_core::state::materialization::DataFile;

/// Of files that all have this schema. Only the number of rows is given as exact, since DataFusion answers from
/// exact statistics without reading the files.
pub fn of_files(files: &[&DataFile], schema: &Schema) -> Statistics {
    let rows: u64 = files.iter().map(|file| file.rows).sum();
    let mut all = Statistics::new_unknown(schema).with_num_rows(Precision::Exact(rows as usize));
    for (index, (told, field)) in all.column_statistics.iter_mut().zip(schema.fields()).enumerate() {
        let known: Option<Vec<_>> = files.iter().map(|file| Some((file.rows, *file.statistics.get(index)?))).collect();
        let Some(ColumnStatistics { nulls, distinct, range }) = known.as_deref().map(ColumnStatistics::of_all) else {
            continue;
        };
        (told.null_count, told.distinct_count) =
            (Precision::Inexact(nulls as usize), Precision::Inexact(distinct as usize));
        let end = |end: Option<i64>| {
            end.and_then(|end| scalar(end, field.data_type())).map_or(Precision::Absent, Precision::Inexact)
        };
        (told.min_value, told.max_value) = (end(range.map(|range| range.0)), end(range.map(|range| range.1)));
    }
    all
}

fn scalar(units: i64, kind: &DataType) -> Option<ScalarValue> {
    match kind {
        DataType::Decimal128(precision, scale) => Some(ScalarValue::Decimal128(Some(units.into()), *precision, *scale)),
        _ => ScalarValue::Int64(Some(units)).cast_to(kind).ok(),
    }
}
