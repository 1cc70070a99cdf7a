//! What the planner is told about a column of a data file. It guides plans, and no result rests on it.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnStatistics {
    pub nulls: u64,
    /// Counted in a small file, and estimated from a sample in a large one.
    pub distinct: u64,
    /// The least and the greatest value of a column that is stored as whole numbers, in its encoding's units.
    pub range: Option<(i64, i64)>,
}

impl ColumnStatistics {
    /// Of several files together. Each is given with its number of rows.
    pub fn of_all(files: &[(u64, Self)]) -> Self {
        let with_values = || files.iter().filter(|(rows, own)| own.nulls < *rows);
        let ranges: Option<Vec<_>> = with_values().map(|(_, own)| own.range).collect();
        let range =
            ranges.and_then(|ranges| ranges.into_iter().reduce(|one, other| (one.0.min(other.0), one.1.max(other.1))));
        // Where a tenth of a file's values differ, another file is taken to bring others. Fewer are taken to recur.
        let (growing, recurring): (Vec<_>, Vec<_>) = with_values().partition(|(rows, own)| own.distinct * 10 > *rows);
        let distinct = (growing.iter().map(|(_, own)| own.distinct).sum::<u64>())
            .max(recurring.iter().map(|(_, own)| own.distinct).max().unwrap_or(0));
        let room = range.map_or(u64::MAX, |(least, greatest)| greatest.abs_diff(least).saturating_add(1));
        Self { nulls: files.iter().map(|(_, own)| own.nulls).sum(), distinct: distinct.min(room), range }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_add_up_across_files_and_categories_do_not() {
        let file = |nulls, distinct, range| (100, ColumnStatistics { nulls, distinct, range });
        let keys = [file(0, 100, Some((1, 100))), file(100, 0, None), file(10, 90, Some((101, 200)))];
        assert_eq!(
            ColumnStatistics::of_all(&keys),
            ColumnStatistics { nulls: 110, distinct: 190, range: Some((1, 200)) }
        );
        assert_eq!(ColumnStatistics::of_all(&[file(0, 3, None), file(0, 4, None)]).distinct, 4);
        assert_eq!(ColumnStatistics::of_all(&[file(0, 50, Some((1, 60))); 2]).distinct, 60);
    }
}
