//! Parquet from other tools.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::{LogicalType, Type};
use parquet::schema::types::TypePtr;
use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Context, Error, Result, limits};
use puppi_table::read::batch_rows;
use puppi_table::values::{Column, arrays, from_arrow};
use puppi_table::{Chunk, Value};

use super::{Block, Feed, Request};

pub(super) fn read(file: File, feed: &Feed) -> Result<()> {
    let failed = || format!("{} is a damaged Parquet file, or uses a feature that cannot be read", feed.name);
    let builder =
        ParquetRecordBatchReaderBuilder::try_new(file.try_clone().with_context(failed)?).with_context(failed)?;
    let (schema, stored) =
        (builder.schema().clone(), Arc::new(builder.parquet_schema().root_schema().get_fields().to_vec()));
    limits::check_columns(schema.fields().len()).map_err(|error| error.within(feed.name))?;
    if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
        return Err(Error::failed(format!("{} has two columns named \"{name}\"", feed.name)));
    }
    let (rows, is_empty) = (batch_rows(builder.metadata()), builder.metadata().file_metadata().num_rows() == 0);
    let mut coarse = coarse_timestamps(file, &schema, &stored, rows).with_context(failed)?;
    let no_rows = is_empty.then(|| Ok(RecordBatch::new_empty(schema.clone())));
    let mut next = 1;
    for batch in builder.with_batch_size(rows).build().with_context(failed)?.chain(no_rows) {
        let (batch, coarse) =
            (batch.with_context(failed)?, coarse.as_mut().and_then(Iterator::next).transpose().with_context(failed)?);
        let (request, stored, name, mut block) =
            (feed.request.clone(), stored.clone(), feed.name.to_owned(), Block::default());
        block.lines.push_consecutive(next, batch.num_rows() as u64);
        next += batch.num_rows() as u64;
        feed.push(move || {
            let column = |((field, array), stored): ((&Arc<Field>, &ArrayRef), &TypePtr)| {
                let coarse = coarse.as_ref().and_then(|coarse| coarse.column_by_name(field.name()));
                observe(field, array, stored, coarse, &request)
                    .map_err(|error| error.within(format!("{name}: column \"{}\"", field.name())))
            };
            let columns = batch
                .schema_ref()
                .fields()
                .iter()
                .zip(batch.columns())
                .zip(stored.iter())
                .map(column)
                .collect::<Result<_>>()?;
            Ok(Block { chunk: Chunk { rows: batch.num_rows(), columns }, ..block })
        })?;
    }
    Ok(())
}

/// Read as nanoseconds, Spark's INT96 timestamps wrap around beyond the years 1677 to 2262. Read
/// again as microseconds they do not, and the two together give the exact moment.
fn coarse_timestamps(
    file: File,
    schema: &Schema,
    stored: &[TypePtr],
    rows: usize,
) -> parquet::errors::Result<Option<ParquetRecordBatchReader>> {
    let is_int96 = |index: &usize| {
        let in_nanos = matches!(schema.field(*index).data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _));
        in_nanos && stored[*index].is_primitive() && stored[*index].get_physical_type() == Type::INT96
    };
    let wide = (0..stored.len()).filter(is_int96).collect_vec();
    if wide.is_empty() {
        return Ok(None);
    }
    let mut fields = schema.fields().iter().map(|field| Field::clone(field)).collect_vec();
    wide.iter().for_each(|index| fields[*index].set_data_type(DataType::Timestamp(TimeUnit::Microsecond, None)));
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(
        file,
        ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))),
    )?;
    let projection = ProjectionMask::roots(builder.parquet_schema(), wide);
    builder.with_projection(projection).with_batch_size(rows).build().map(Some)
}

fn observe(
    field: &Field,
    array: &ArrayRef,
    stored: &TypePtr,
    coarse: Option<&ArrayRef>,
    request: &Request,
) -> Result<Column> {
    let (name, declared) = (field.name(), request.declared(field.name()));
    let rebuilt = |values: Vec<Value>, otherwise| {
        if values.iter().any(|value| *value != Value::Null) { Column::from_values(name, &values) } else { otherwise }
    };
    let logical = stored.get_basic_info().logical_type_ref();
    let is_json = matches!(logical, Some(LogicalType::Json));
    let column = from_arrow::observe_to_store(field, array, is_json.then_some(ColumnType::Json))?;
    let array = column.array.clone();
    let strings_stand_for_more = matches!(
        declared,
        Some(ColumnType::Date | ColumnType::Timestamp | ColumnType::Decimal | ColumnType::Time | ColumnType::Interval)
    );
    Ok(match (column.observed.encoding, coarse) {
        (Encoding::Text, _) if strings_stand_for_more || !request.rules.of(name).nulls.is_empty() => {
            let rules = request.rules.of(name);
            let values = array
                .as_string::<i32>()
                .iter()
                .map(|text| text.map_or(Value::Null, |text| rules.typed_string(text.into(), declared)));
            Column::from_values(name, &values.collect_vec())
        }
        (Encoding::Binary, _) if matches!(logical, Some(LogicalType::Uuid)) => {
            let spell = |bytes: &[u8]| {
                [0..4, 4..6, 6..8, 8..10, 10..16]
                    .map(|group| format!("{:02x}", bytes[group].iter().format("")))
                    .join("-")
            };
            let values = array
                .as_binary::<i32>()
                .iter()
                .map(|bytes| bytes.map_or(Value::Null, |bytes| Value::Text(spell(bytes).into())));
            Column::typed(name, arrays::build(&values.collect_vec(), Encoding::Text), Encoding::Text)
        }
        (encoding, Some(coarse)) => {
            let wrapped = arrays::convert(&array, encoding, Encoding::TimestampNanos)?;
            let pairs = coarse
                .as_primitive::<TimestampMicrosecondType>()
                .iter()
                .zip(wrapped.as_primitive::<TimestampNanosecondType>().values());
            let exact = |micros: i64, nanos: i64| {
                Value::Timestamp(i128::from(micros) * 1000 + i128::from(nanos.wrapping_sub(micros.wrapping_mul(1000))))
            };
            rebuilt(
                pairs.map(|(micros, nanos)| micros.map_or(Value::Null, |micros| exact(micros, *nanos))).collect(),
                column,
            )
        }
        _ => column,
    })
}
