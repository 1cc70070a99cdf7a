//! Parquet from other tools.

mod footer;
mod leaves;
mod pandas;

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{ArrowNativeTypeOp, ArrowPrimitiveType, Date32Type, Field, TimestampMicrosecondType};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::schema::ColumnType;
use puppi_core::{Context, Error, Result, limits};
use puppi_table::read::batch_rows;
use puppi_table::values::{Column, arrays, from_arrow};
use puppi_table::{Chunk, Value};

use self::footer::Footer;
use self::leaves::Leaf;
use super::{Block, Feed, Request};

pub(super) fn read(file: File, feed: &Feed) -> Result<()> {
    let failed = || footer::damaged(feed.name);
    let Footer { metadata, in_micros, leaves, mut indexes } = Footer::read(&file, feed.name)?;
    // Where there is a schema, it says whether the column is needed.
    if let Some(lost) = indexes.iter().find(|index| !index.is_whole && feed.request.schema.is_none()) {
        return Err(Error::failed(format!(
            "{}: pandas did not save the values of its index \"{}\"",
            feed.name, lost.name
        ))
        .hint("save the dataset with index=True, or declare a schema to read it without that column"));
    }
    indexes.retain(|index| index.is_whole);
    let schema = metadata.schema().clone();
    limits::check_columns(schema.fields().len()).map_err(|error| error.within(feed.name))?;
    if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
        return Err(Error::failed(format!("{} has two columns named \"{name}\"", feed.name)));
    }
    let (rows, total) = (batch_rows(metadata.metadata()), metadata.metadata().file_metadata().num_rows() as u64);
    let open = |metadata: ArrowReaderMetadata| -> Result<ParquetRecordBatchReader> {
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone().with_context(failed)?, metadata);
        builder.with_batch_size(rows).build().with_context(failed)
    };
    let mut in_micros = in_micros.map(open).transpose()?;
    let no_rows = (total == 0).then(|| Ok(RecordBatch::new_empty(schema.clone())));
    let (shared, mut done) = (Arc::new((leaves, indexes)), 0);
    for batch in open(metadata)?.chain(no_rows) {
        let batch = batch.with_context(failed)?;
        let again = in_micros.as_mut().and_then(Iterator::next).transpose().with_context(failed)?;
        let (request, shared, name, mut block) =
            (feed.request.clone(), shared.clone(), feed.name.to_owned(), Block::default());
        let own = done..done + batch.num_rows() as u64;
        block.lines.push_consecutive(own.start + 1, own.end - own.start);
        done = own.end;
        feed.push(move || {
            let (mut leaves, indexes) = (shared.0.iter(), &shared.1);
            let column = |(index, field): (usize, &Arc<Field>)| {
                let is_json = !field.data_type().is_nested() && leaves.as_slice().first() == Some(&Leaf::Json);
                leaves::convert(batch.column(index), again.as_ref().unwrap_or(&batch).column(index), &mut leaves)
                    .and_then(|array| observe(field, &array, is_json, &request))
                    .map_err(|error| error.within(format!("{name}: column \"{}\"", field.name())))
            };
            let stored: Vec<_> = batch.schema_ref().fields().iter().enumerate().map(column).try_collect()?;
            let columns = stored.into_iter().chain(indexes.iter().map(|index| index.column(own.clone()))).collect();
            Ok(Block { chunk: Chunk { rows: batch.num_rows(), columns }, ..block })
        })?;
    }
    if done != total {
        return Err(Error::failed(format!("{}: it lists {total} rows, and has {done}", failed())));
    }
    Ok(())
}

fn observe(field: &Field, array: &ArrayRef, is_json: bool, request: &Request) -> Result<Column> {
    let (name, declared, rules) = (field.name(), request.declared(field.name()), request.rules.of(field.name()));
    let column = from_arrow::observe_to_store(field, array, is_json.then_some(ColumnType::Json))?;
    if let Some(values) = with_infinities(&column) {
        return Ok(Column::from_values(name, &values));
    }
    let strings_stand_for_more = matches!(
        declared,
        Some(ColumnType::Date | ColumnType::Timestamp | ColumnType::Decimal | ColumnType::Time | ColumnType::Interval)
    );
    if column.observed.encoding != Encoding::Text || !strings_stand_for_more && rules.nulls.is_empty() {
        return Ok(column);
    }
    let texts = column.array.as_string::<i32>().iter();
    let values = texts.map(|text| text.map_or(Value::Null, |text| rules.typed_string(text.into(), declared)));
    Ok(Column::from_values(name, &values.collect_vec()))
}

/// DuckDB writes an infinite date or timestamp as the furthest number. It is text here, as PostgreSQL's is.
fn with_infinities(column: &Column) -> Option<Vec<Value<'_>>> {
    let encoding = column.observed.encoding;
    let signs = match encoding.general() {
        Encoding::Date => furthest::<Date32Type>(&column.array, i32::MAX),
        Encoding::TimestampMicros => furthest::<TimestampMicrosecondType>(&column.array, i64::MAX),
        _ => None,
    }?;
    let value = |(own, word): (_, Option<&'static str>)| word.map_or(own, |word| Value::Text(word.into()));
    Some(arrays::values(&column.array, encoding).into_iter().zip(signs).map(value).collect())
}

fn furthest<T: ArrowPrimitiveType>(array: &ArrayRef, end: T::Native) -> Option<Vec<Option<&'static str>>> {
    let (array, ends) = (array.as_primitive::<T>(), [(end, "infinity"), (end.neg_wrapping(), "-infinity")]);
    let word = |own: T::Native| ends.iter().find(|(end, _)| *end == own).map(|(_, word)| *word);
    array.values().iter().any(|own| word(*own).is_some()).then(|| array.iter().map(|own| own.and_then(word)).collect())
}
