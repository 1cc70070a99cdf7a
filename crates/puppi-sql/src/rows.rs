//! A running query's result.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use puppi_core::columns::encoding::{Encoding, ReadColumn, general};
use puppi_core::declare::schema;
use puppi_core::{Context, Error, Result};
use puppi_table::values::{Chunk, Column, arrays, from_arrow};
use puppi_table::{Batch, TableWriter, Value, Written};
use tokio::task::JoinSet;

use crate::execution::{Batches, Execution};
use crate::functions::decimals;
use crate::planner::Mark;
use crate::{Output, explain};

pub struct Rows {
    /// The result's names and marks.
    schema: SchemaRef,
    pub(super) shown: Shown,
    pub(super) execution: Execution,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shown {
    Rows,
    Steps,
    StepsAfterARun,
}

impl Rows {
    pub(super) fn new(logical: &LogicalPlan, shown: Shown, execution: Execution) -> Self {
        let schema = match shown {
            Shown::Rows => logical.schema().inner().clone(),
            _ => Arc::new(Schema::new(vec![Field::new("plan", DataType::Utf8, false)])),
        };
        Self { schema, shown, execution }
    }

    fn observer(&self, declared: Option<&schema::Schema>, observe: Observe) -> Observer {
        Observer {
            places: vec![0; self.schema.fields().len()],
            schema: self.schema.clone(),
            declared: declared.cloned(),
            observe,
        }
    }

    fn no_rows(&self) -> RecordBatch {
        RecordBatch::new_empty(if self.shown == Shown::Rows { self.execution.schema() } else { self.schema.clone() })
    }

    /// Each holds all the values that [`Rows::batches`] gives for it.
    pub fn columns(&self) -> Result<Vec<ReadColumn>> {
        self.stored_columns().map(|columns| general(&columns))
    }

    /// As the query gave them, though two are the same.
    pub fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| Mark::repeated_name(field).unwrap_or(field.name()).clone()).collect()
    }

    pub(super) fn stored_columns(&self) -> Result<Vec<ReadColumn>> {
        let each = |(field, array): (&Arc<Field>, _)| {
            let encoding = from_arrow::observe_to_store(&marked(field, None), array, None)?.observed.encoding;
            Ok(ReadColumn { name: field.name().clone(), encoding })
        };
        self.schema.fields().iter().zip(self.no_rows().columns()).map(each).collect()
    }

    /// Runs the query. Unless its rows are wanted `in_one_piece`, they come in a part for each core.
    async fn parts(&self, in_one_piece: bool) -> datafusion::error::Result<Vec<Batches>> {
        if self.shown == Shown::Rows {
            return self.execution.result(in_one_piece).await;
        } else if self.shown == Shown::StepsAfterARun {
            stream::iter(self.execution.result(true).await?).flatten().try_for_each(async |_| Ok(())).await?;
        }
        let lines = StringArray::from(self.execution.query.lines(self.shown == Shown::StepsAfterARun));
        Ok(vec![stream::iter([Ok(RecordBatch::try_new(self.schema.clone(), vec![Arc::new(lines)])?)]).boxed()])
    }

    /// The result, in order.
    pub fn batches(self) -> BoxStream<'static, Result<Batch>> {
        self.observed_by(from_arrow::observe)
    }

    /// The result with its columns. With `in_sql_types`, they have the encodings that a write would store.
    pub fn with_columns(self, in_sql_types: bool) -> Result<puppi_table::Batches> {
        Ok(match in_sql_types {
            true => puppi_table::Batches {
                columns: self.stored_columns()?,
                stream: self.observed_by(from_arrow::observe_to_store),
            },
            false => puppi_table::Batches { columns: self.columns()?, stream: self.batches() },
        })
    }

    fn observed_by(self, observe: Observe) -> BoxStream<'static, Result<Batch>> {
        let mut observer = self.observer(None, observe);
        let batches = stream::once(async move { self.parts(true).await.map(|parts| stream::iter(parts).flatten()) });
        batches.try_flatten().map(move |batch| Ok(observer.chunk(&batch.map_err(explain)?)?.into())).boxed()
    }

    pub async fn collect(self) -> Result<Vec<Vec<Value<'static>>>> {
        self.batches().map_ok(|batch| batch.to_rows().collect::<Vec<_>>()).try_concat().await
    }

    /// A batch of this query's that was computed elsewhere.
    pub(super) fn values(&self, batch: &RecordBatch) -> Result<Vec<Vec<Value<'static>>>> {
        Ok(Batch::from(self.observer(None, from_arrow::observe).chunk(batch)?).to_rows().collect())
    }

    /// A result can be shown with two columns of one name, but not stored.
    pub(super) fn check_names(&self) -> Result<()> {
        self.schema.fields().iter().find_map(|field| Mark::repeated_name(field)).map_or(Ok(()), |name| {
            Err(Error::failed(format!("the query gives two columns named \"{name}\"")).hint("rename one with `as`"))
        })
    }

    /// Stores the result's columns, with no rows.
    async fn write_none(&self, Output { staging, progress, declared, .. }: &Output<'_>) -> Result<Written> {
        let mut writer = TableWriter::new(staging.clone(), progress.clone());
        writer.write(self.observer(*declared, from_arrow::observe_to_store).chunk(&self.no_rows())?).await?;
        writer.finish(*declared).await
    }

    pub(super) async fn write(self, output: &Output<'_>) -> Result<Written> {
        self.check_names()?;
        let Output { ref staging, ref progress, declared, in_one_piece } = *output;
        let mut tasks = JoinSet::new();
        let partitions = self.parts(in_one_piece).await.map_err(explain)?;
        for (index, partition) in partitions.into_iter().enumerate() {
            let writer = TableWriter::new(staging.clone(), progress.clone());
            let write = write_partition(partition, writer, self.observer(declared, from_arrow::observe_to_store));
            tasks.spawn(async move { write.await.map(|writer| (index, writer)) });
        }
        let mut writers = Vec::new();
        while let Some(done) = tasks.join_next().await {
            writers.push(done.context("the query stopped on a fault in the SQL engine")??);
        }
        writers.sort_by_key(|(index, _)| *index);
        let mut writers = writers.into_iter().map(|(_, writer)| writer).filter(|writer| !writer.is_blank());
        let Some(first) = writers.next() else { return self.write_none(output).await };
        let mut written = TableWriter::finish_all(first, writers.collect(), declared).await?;
        // A query's rows have no numbers that a user could look up.
        written.locate(|_| None);
        Ok(written)
    }
}

async fn write_partition(
    mut partition: Batches,
    mut writer: TableWriter,
    mut observer: Observer,
) -> Result<TableWriter> {
    while let Some(batch) = partition.try_next().await.map_err(explain)? {
        if batch.num_rows() > 0 {
            writer.write(observer.chunk(&batch)?).await?;
        }
    }
    Ok(writer)
}

type Observe = fn(&Field, &ArrayRef, Option<schema::ColumnType>) -> Result<Column>;

/// Observes the batches of one partition. Names and marks are the query's own, and types are those of its arrays.
struct Observer {
    schema: SchemaRef,
    declared: Option<schema::Schema>,
    observe: Observe,
    /// For each decimal of a free scale, the places that its values have needed so far.
    places: Vec<u8>,
}

fn marked(field: &Field, declared: Option<schema::ColumnType>) -> Field {
    let is_json = match Mark::of(field) {
        Mark::Real => return field.clone().with_metadata([(from_arrow::REAL.into(), String::new())].into()),
        Mark::ChosenJson => declared != Some(schema::ColumnType::String),
        mark => matches!(mark, Mark::Json | Mark::JsonItems),
    };
    arrays::field(field.name(), if is_json { Encoding::Json } else { Encoding::Text })
        .with_data_type(field.data_type().clone())
}

/// A JSON string, number or boolean, as a value of that type.
fn as_itself(item: Value<'_>) -> Value<'_> {
    let Value::Json(text) = &item else { return item };
    match serde_json::from_str(text) {
        Ok(serde_json::Value::String(text)) => Value::Text(text.into()),
        Ok(serde_json::Value::Bool(value)) => Value::Boolean(value),
        Ok(serde_json::Value::Number(number)) if text.contains(['e', 'E']) => {
            number.as_f64().map_or(item, Value::Float)
        }
        Ok(serde_json::Value::Number(_)) if text.contains('.') => {
            Value::Decimal(text.clone()).cast(schema::ColumnType::Float)
        }
        Ok(serde_json::Value::Number(_)) => Value::whole(text.clone()),
        _ => item,
    }
}

impl Observer {
    fn chunk(&mut self, batch: &RecordBatch) -> Result<Chunk> {
        let column = |((field, array), places): ((&Arc<Field>, _), _)| {
            let (name, mark) = (field.name(), Mark::of(field));
            let declared = self.declared.as_ref().and_then(|declared| declared.kind_of(name));
            let observed = decimals::compacted(array, mark == Mark::FreeScale, places)
                .and_then(|array| (self.observe)(&marked(field, declared), &array, declared));
            let observed = observed.map_err(|error| error.within(format!("column \"{name}\"")))?;
            Ok(match mark {
                Mark::JsonItems if batch.num_rows() == 0 => Column::without_rows(name, declared),
                Mark::JsonItems if declared != Some(schema::ColumnType::Json) => {
                    let items = arrays::values(&observed.array, observed.observed.encoding);
                    Column::from_values(name, &items.into_iter().map(as_itself).collect::<Vec<_>>())
                }
                _ => observed,
            })
        };
        let columns = self.schema.fields().iter().zip(batch.columns()).zip(&mut self.places).map(column);
        Ok(Chunk { rows: batch.num_rows(), columns: columns.collect::<Result<_>>()? })
    }
}
