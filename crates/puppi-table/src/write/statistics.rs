//! A file's statistics for the planner. Ranges come from the Parquet encoder, and distinct counts from a sample of
//! the rows, so neither costs a pass over the values.

use arrow::array::ArrayRef;
use itertools::Itertools;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use puppi_core::columns::encoding::ReadColumn;
use twox_hash::XxHash3_64;

use crate::Value;
use crate::values::arrays;

/// A sample has between this many rows and twice as many, or all the rows if they are fewer.
const SAMPLE_ROWS: u64 = 512;

/// One row of each stretch of rows, at a place that looks random. When there are too many, the stretches double in length.
/// The result does not depend on how the rows were split into chunks.
#[derive(Default)]
pub struct Sample {
    /// A stretch has two to the power of this many rows.
    doublings: u32,
    /// For each column, the stretch of each sampled value that is not null, and its hash.
    columns: Vec<Vec<(u64, u64)>>,
}

impl Sample {
    /// Adds rows of which the first is number `first`. Columns keep their places from one call to the next.
    pub fn add(&mut self, first: u64, layout: &[ReadColumn], arrays: &[ArrayRef]) {
        let end = first + arrays.first().map_or(0, |array| array.len() as u64);
        while end > (2 * SAMPLE_ROWS) << self.doublings {
            self.doublings += 1;
            for column in &mut self.columns {
                column.retain(|(stretch, _)| stretch % 2 == half(self.doublings, stretch / 2));
                column.iter_mut().for_each(|(stretch, _)| *stretch /= 2);
            }
        }
        let row_of =
            |stretch| (1..=self.doublings).rev().fold(stretch, |stretch, level| 2 * stretch + half(level, stretch));
        let stretches = (first >> self.doublings..=end >> self.doublings).map(|stretch| (stretch, row_of(stretch)));
        let rows = stretches.filter(|(_, row)| (first..end).contains(row)).collect_vec();
        self.columns.resize_with(layout.len(), Vec::new);
        let mut spelt = String::new();
        for ((sampled, column), array) in self.columns.iter_mut().zip(layout).zip(arrays) {
            sampled.extend(rows.iter().filter_map(|(stretch, row)| {
                let hash = match arrays::value_at(array, column.encoding, (row - first) as usize) {
                    Value::Null => return None,
                    Value::Integer(integer) => integer as u64,
                    Value::Float(float) => float.to_bits(),
                    Value::Timestamp(nanos) => nanos as u64,
                    Value::Date(days) => days as u64,
                    Value::Text(text) => XxHash3_64::oneshot(text.as_bytes()),
                    other => {
                        spelt.clear();
                        other.write_json(&mut spelt);
                        XxHash3_64::oneshot(spelt.as_bytes())
                    }
                };
                Some((*stretch, hash))
            }));
        }
    }

    /// How many of a column's `values` differ, by the estimator of Haas and Stokes that PostgreSQL uses too.
    pub fn distinct(&self, column: usize, values: u64) -> u64 {
        let hashes = self.columns.get(column).into_iter().flatten().map(|(_, hash)| *hash).sorted_unstable();
        let counts = hashes.dedup_with_count().map(|(count, _)| count).collect_vec();
        let (sampled, once) =
            (counts.iter().sum::<usize>() as f64, counts.iter().filter(|count| **count == 1).count() as f64);
        match counts.len() {
            0 => values,
            seen => (sampled * seen as f64 / (sampled - once + once * sampled / values as f64)).round() as u64,
        }
    }
}

/// Which half of a stretch of this level has its sampled row.
fn half(level: u32, stretch: u64) -> u64 {
    XxHash3_64::oneshot_with_seed(level.into(), &stretch.to_le_bytes()) % 2
}

/// The least and greatest value of a Parquet column, if the encoder kept them and they fit.
pub fn range(groups: &[RowGroupMetaData], leaf: usize) -> Option<(i64, i64)> {
    let wide = |bytes: &[u8]| i64::try_from(i128::from_be_bytes(bytes.try_into().ok()?)).ok();
    let mut ends = Vec::new();
    for group in groups {
        match group.column(leaf).statistics()? {
            all_null if all_null.min_bytes_opt().is_none() => {}
            Statistics::Int32(own) => ends.extend([*own.min_opt()?, *own.max_opt()?].map(i64::from)),
            Statistics::Int64(own) => ends.extend([*own.min_opt()?, *own.max_opt()?]),
            own @ Statistics::FixedLenByteArray(_) => {
                ends.extend([wide(own.min_bytes_opt()?)?, wide(own.max_bytes_opt()?)?])
            }
            _ => return None,
        }
    }
    ends.into_iter().minmax().into_option()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use puppi_core::columns::encoding::Encoding;

    use super::*;

    fn estimate(rows: u64, chunk: u64, value: fn(u64) -> u64) -> u64 {
        let (mut sample, layout) = (Sample::default(), [ReadColumn { name: "v".into(), encoding: Encoding::Integer }]);
        for first in (0..rows).step_by(chunk as usize) {
            let values = Int64Array::from_iter_values((first..rows.min(first + chunk)).map(|row| value(row) as i64));
            sample.add(first, &layout, &[Arc::new(values)]);
        }
        sample.distinct(0, rows)
    }

    #[test]
    fn distinct_values_are_counted_in_few_rows_and_estimated_in_many() {
        assert_eq!([estimate(1000, 7, |row| row % 300), estimate(500_000, 8192, |row| row)], [300, 500_000]);
        assert_eq!(estimate(500_000, 8192, |row| row % 64), 64);
        let of_many = estimate(500_000, 8192, |row| row % 4096);
        assert!((3000..5500).contains(&of_many), "{of_many}");
        assert_eq!(estimate(500_000, 1001, |row| row % 4096), of_many);
    }
}
