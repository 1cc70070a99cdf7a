//! Stored columns under the names that a schema gives them now. Nothing that is stored changes.

use std::borrow::Cow;

use itertools::Itertools;

use super::extent::Extent;
use super::observed::{Observed, ObservedColumn, Tally};
use crate::declare::schema::{Column, Schema};

impl Observed {
    /// The names under which a declared column is stored, sorted.
    pub fn spellings(&self, declared: &Column) -> Vec<String> {
        declared.names().filter(|name| self.column(name).is_some()).cloned().sorted().collect()
    }

    /// With each column that has been renamed under its new name. Where several of its names are stored, they are one
    /// column, in which each row has the first value that it has under any of them.
    pub fn renamed(&self, schema: Option<&Schema>) -> Cow<'_, Self> {
        let mut observed = Cow::Borrowed(self);
        for declared in schema.into_iter().flat_map(|schema| &schema.columns) {
            if !declared.renamed_from.iter().any(|name| self.column(name).is_some()) {
                continue;
            }
            let stored = declared.names().filter_map(|name| self.column(name));
            let Some(mut joined) = stored.clone().cloned().reduce(|one, other| join(one, other, self.rows)) else {
                continue;
            };
            joined.nulls.rows = self.joint_nulls.get(&self.spellings(declared)).copied().unwrap_or(joined.nulls.rows);
            let absences: Option<Vec<_>> = stored.map(|column| self.absent.get(&column.name)).collect();
            let absence = absences.filter(|all| all.iter().map(|absence| &absence.first_file).all_equal());

            let Self { columns, absent, .. } = observed.to_mut();
            let is_own = |name: &String| declared.names().contains(name);
            let place = columns.iter().position(|column| is_own(&column.name)).unwrap_or(0);
            columns.retain(|column| !is_own(&column.name));
            columns.insert(place, ObservedColumn { name: declared.name.clone(), ..joined });
            absent.retain(|name, _| !is_own(name));
            absent.extend(absence.map(|all| (declared.name.clone(), all[0].clone())));
        }
        observed
    }
}

fn join(mut one: ObservedColumn, other: ObservedColumn, rows: u64) -> ObservedColumn {
    let mut extent = Extent::of(one.encoding);
    extent.merge(Extent::of(other.encoding));
    one.encoding = if one.encoding == other.encoding { one.encoding } else { extent.encoding() };
    for (kind, tally) in other.types {
        let own = one.types.entry(kind).or_default();
        let first = if own.rows == 0 { tally.first } else { own.first.take().zip(tally.first).map(|(a, b)| a.min(b)) };
        *own = Tally { rows: own.rows + tally.rows, first };
    }
    // For rows that were stored before the names were declared to be one. Each row has one of the names, unless there
    // are more values than rows. Then all that either lacks may be lacking.
    let nulls = (one.nulls.rows + other.nulls.rows).checked_sub(rows).unwrap_or(one.nulls.rows.min(other.nulls.rows));
    ObservedColumn { nulls: Tally { rows: nulls, first: None }, ..one }
}

#[cfg(test)]
mod tests {
    use crate::samples::{observed, schema};

    #[test]
    fn two_spellings_are_one_column_that_is_null_only_where_both_are() {
        let mut declared = schema(&[("new", "float")]);
        declared.columns[0].renamed_from = vec!["old".into()];
        for (old, new, joined) in [
            ("integer null", "null float", "float"),
            ("integer null", "null null", "integer|null"),
            ("integer null", "string string", "mixed"),
        ] {
            let stored = observed(&[("old", old), ("other", "date date"), ("new", new)]);
            let renamed = stored.renamed(Some(&declared));
            let columns: Vec<_> =
                renamed.columns.iter().map(|column| (column.name.as_str(), column.spelling())).collect();
            assert_eq!(columns, [("new", joined.to_owned()), ("other", "date".to_owned())]);
        }
    }
}
