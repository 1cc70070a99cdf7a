//! What a stored column reads as.

use super::encoding::{Encoding, ReadColumn};
use super::observed::{Observed, ObservedColumn};
use crate::declare::schema::{ColumnType, Schema};

/// The columns that readers get: the stored ones, as their declared type where they satisfy it,
/// then the declared ones that may be absent and are.
pub fn read_columns(observed: &Observed, schema: Option<&Schema>) -> Vec<ReadColumn> {
    let observed = observed.renamed(schema);
    let stored = observed.columns.iter().map(|column| ReadColumn {
        name: column.name.clone(),
        encoding: read_encoding(column, schema.and_then(|schema| schema.kind_of(&column.name))),
    });
    let absent = schema
        .into_iter()
        .flat_map(|schema| &schema.columns)
        .filter(|column| (column.optional || observed.is_blank()) && observed.column(&column.name).is_none())
        .map(|column| ReadColumn { name: column.name.clone(), encoding: Encoding::plain(column.kind) });
    stored.chain(absent).collect()
}

fn read_encoding(column: &ObservedColumn, declared: Option<ColumnType>) -> Encoding {
    match (declared.filter(|declared| column.satisfies(*declared)), column.encoding) {
        // Too many digits for any decimal encoding; as text they stay exact.
        (Some(ColumnType::Decimal), Encoding::Tagged) => Encoding::Text,
        (Some(declared), stored) if stored.kind() != Some(declared) => Encoding::plain(declared),
        (_, Encoding::Tagged) => Encoding::Json,
        (_, stored) => stored,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{observed, schema};

    #[test]
    fn a_column_reads_as_the_declaration_that_it_satisfies() {
        for (values, declared, read) in [
            ("integer", "float", Encoding::Float),
            ("integer", "decimal", Encoding::Decimal(0)),
            ("string", "json", Encoding::Json),
            ("null", "date|null", Encoding::Date),
            ("float", "integer", Encoding::Float),
            ("integer string", "integer", Encoding::Json),
        ] {
            let columns = read_columns(&observed(&[("c", values)]), Some(&schema(&[("c", declared)])));
            assert_eq!(columns[0].encoding, read, "{values} under {declared}");
        }
    }

    #[test]
    fn only_an_optional_column_is_filled_in() {
        let mut declared = schema(&[("gone", "string|null"), ("maybe", "date|null")]);
        declared.columns[1].optional = true;
        let names: Vec<_> =
            read_columns(&observed(&[("c", "integer")]), Some(&declared)).into_iter().map(|c| c.name).collect();
        assert_eq!(names, ["c", "maybe"]);
    }
}
