//! What a scan in a plan reads, where that is puppi's own.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::logical_expr::{LogicalPlan, TableSource};
use itertools::Itertools;
use puppi_table::Table;

use super::fields::sql_field;

pub enum Source {
    Stored(Table, SchemaRef),
    /// A part of a query that is read several times. It runs once.
    Kept(LogicalPlan, SchemaRef),
}

impl Source {
    pub fn stored(table: &Table) -> Self {
        let fields = table.sql_columns().iter().map(|column| sql_field(&column.name, column.encoding));
        Self::Stored(table.clone(), Arc::new(Schema::new(fields.collect_vec())))
    }

    pub fn kept(plan: LogicalPlan) -> Self {
        let field =
            |(at, own): (usize, &FieldRef)| Field::new(format!("{} {at}", own.name()), own.data_type().clone(), true);
        let schema = Schema::new(plan.schema().fields().iter().enumerate().map(field).collect_vec());
        Self::Kept(plan, Arc::new(schema))
    }
}

impl TableSource for Source {
    fn schema(&self) -> SchemaRef {
        let (Self::Stored(_, schema) | Self::Kept(_, schema)) = self;
        schema.clone()
    }
}
