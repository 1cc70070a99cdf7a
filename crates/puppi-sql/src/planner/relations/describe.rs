//! `describe`, `show` and `information_schema`, which tell of tables and read none of their rows.

use datafusion::sql::sqlparser::ast::Statement;
use itertools::Itertools;
use puppi_core::{Error, Result};

use crate::planner::scope::Relation;
use crate::planner::{Planner, Typed, nodes};
use crate::query::{LISTINGS, read_only};
use crate::types::Type;

/// PostgreSQL's name for the type.
fn type_name(kind: &Type) -> String {
    match kind.stored() {
        Type::Integer => "bigint".into(),
        Type::Float | Type::Real => "double precision".into(),
        Type::Decimal(_) => "numeric".into(),
        Type::Binary => "bytea".into(),
        Type::Time => "time without time zone".into(),
        Type::Timestamp(own) => format!("timestamp {} time zone", if own.zoned { "with" } else { "without" }),
        Type::List(item) => format!("{}[]", type_name(&item)),
        other => other.to_string(),
    }
}

fn texts<const N: usize>(values: [&str; N]) -> Vec<Typed> {
    values.map(Typed::text).into()
}

impl Planner<'_> {
    fn table_of(&self, names: &[&str], rows: Vec<Vec<Typed>>) -> Result<Relation> {
        self.rows_of(nodes::one_row(), names.iter().map(ToString::to_string).collect(), rows)
    }

    pub(super) fn description(&self, statement: &Statement) -> Result<Relation> {
        let rows = match statement {
            Statement::ExplainTable { table_name, .. } => self.named_table(table_name, None)?,
            Statement::Explain { statement, .. } if let Statement::Query(query) = &**statement => self.query(query)?,
            Statement::ShowTables { .. } => {
                return self.listing(&format!("{LISTINGS}tables")).unwrap_or_else(|| Err(read_only()));
            }
            _ => return Err(read_only()),
        };
        self.table_of(
            &["column_name", "data_type", "is_nullable"],
            rows.columns.iter().map(|own| texts([&own.name, &type_name(&own.kind), "YES"])).collect(),
        )
    }

    /// The table of `information_schema` that has this name. The key `core/sale` is the table `sale` in the schema `core`.
    pub(super) fn listing(&self, name: &str) -> Option<Result<Relation>> {
        const PLACE: [&str; 3] = ["table_catalog", "table_schema", "table_name"];
        let (name, keys) =
            (name.to_lowercase(), self.context.tables.names().filter(|key| !key.contains(['@', ':'])).sorted());
        let place = |key: &str| {
            let (schema, table) = key.rsplit_once('/').unwrap_or(("public", key));
            texts(["puppi", schema, table])
        };
        let columns = |key: &String| {
            let (table, rows) = (self.context.tables.get(key)?, self.stored_table(key)?);
            let each = rows.columns.iter().zip(1..).map(|(own, at)| {
                let has_nulls = table.observed().column(&own.name).is_none_or(|own| own.nulls.rows > 0);
                [
                    place(key),
                    texts([&own.name]),
                    vec![Typed::integer(at)],
                    texts([&type_name(&own.kind), if has_nulls { "YES" } else { "NO" }]),
                ]
                .concat()
            });
            Ok(each.collect_vec())
        };
        Some(match name.strip_prefix(LISTINGS)? {
            "tables" => self.table_of(
                &[&PLACE[..], &["table_type"]].concat(),
                keys.map(|key| [place(key), texts(["BASE TABLE"])].concat()).collect(),
            ),
            "columns" => keys.map(columns).flatten_ok().collect::<Result<_>>().and_then(|rows| {
                self.table_of(
                    &[&PLACE[..], &["column_name", "ordinal_position", "data_type", "is_nullable"]].concat(),
                    rows,
                )
            }),
            "schemata" => self.table_of(
                &["catalog_name", "schema_name"],
                keys.map(|key| place(key)[..2].to_vec()).unique_by(|own| own[1].expr.clone()).collect(),
            ),
            other => Err(Error::invalid(format!("information_schema has no table {other}"))
                .hint("it has tables, columns and schemata")),
        })
    }
}
