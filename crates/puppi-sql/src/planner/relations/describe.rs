//! `describe` and `show`, which tell of tables and read none of their rows.

use datafusion::sql::sqlparser::ast::Statement;
use puppi_core::Result;

use crate::planner::scope::Relation;
use crate::planner::{Planner, Typed, nodes};
use crate::query::read_only;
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
                return self.system_table("information_schema/tables").unwrap_or_else(|| Err(read_only()));
            }
            _ => return Err(read_only()),
        };
        self.table_of(
            &["column_name", "data_type", "is_nullable"],
            rows.columns.iter().map(|own| texts([&own.name, &type_name(&own.kind), "YES"])).collect(),
        )
    }
}
