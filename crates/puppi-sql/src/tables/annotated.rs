//! A table with what SQL cannot otherwise see: each row's number, and the observed type of each
//! value in a column that has several.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::StreamExt;
use puppi_core::columns::encoding::Encoding;
use puppi_core::columns::observed::Observed;
use puppi_core::{Context, Result};
use puppi_table::values::arrays;
use puppi_table::{Batch, Table};

use super::fields::{sql_array, sql_field};
use crate::errors::external;

/// Added to a table's name, this names its annotated form.
pub const ANNOTATED: &str = ":annotated";

/// Counted from 1.
pub fn row_column(table: &Observed) -> String {
    unused(table, "@row".into())
}

pub fn type_column(table: &Observed, column: &str) -> String {
    unused(table, format!("{column}@type"))
}

/// The table's own columns keep their names, and ours gets another `@` at its end.
fn unused(table: &Observed, name: String) -> String {
    if table.column(&name).is_some() { unused(table, name + "@") } else { name }
}

#[derive(Debug, Clone)]
struct Annotated {
    table: Table,
    /// The positions of the columns that have several types.
    varied: Vec<usize>,
    schema: SchemaRef,
}

pub fn provider(table: &Table) -> datafusion::error::Result<StreamingTable> {
    let stored = &table.observed().columns;
    let varied: Vec<_> = (0..stored.len()).filter(|index| stored[*index].types.len() > 1).collect();
    let own = table.sql_columns().iter().map(|column| sql_field(&column.name, column.encoding));
    let types =
        varied.iter().map(|index| sql_field(&type_column(table.observed(), &stored[*index].name), Encoding::Text));
    let schema = Arc::new(Schema::new(
        own.chain(types).chain([sql_field(&row_column(table.observed()), Encoding::Integer)]).collect::<Vec<_>>(),
    ));
    StreamingTable::try_new(schema.clone(), vec![Arc::new(Annotated { table: table.clone(), varied, schema })])
}

impl Annotated {
    fn annotate(&self, stored: &Batch, first: i64) -> Result<RecordBatch> {
        let own = stored.read_as(self.table.sql_columns())?;
        let mut columns =
            own.columns.iter().map(|column| sql_array(&column.array, column.encoding)).collect::<Result<Vec<_>>>()?;
        for column in self.varied.iter().map(|index| &stored.columns[*index]) {
            let values = arrays::loose_values(&column.array, column.encoding);
            columns.push(Arc::new(
                values.iter().map(|value| value.kind().map(|kind| kind.name())).collect::<StringViewArray>(),
            ));
        }
        columns.push(Arc::new(Int64Array::from_iter_values(first..first + stored.rows as i64)) as ArrayRef);
        RecordBatch::try_new(self.schema.clone(), columns).context("cannot number the rows")
    }
}

impl PartitionStream for Annotated {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (this, mut next) = (self.clone(), 1);
        let batches = self.table.read_stored(0..self.table.rows()).map(move |stored| {
            let batch = stored.and_then(|stored| this.annotate(&stored, next)).map_err(external)?;
            next += batch.num_rows() as i64;
            Ok(batch)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
