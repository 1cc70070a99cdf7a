//! Observing what a Python worker emits: dicts, or a slice of a data frame.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field, Float64Type};
use arrow::ipc::reader::StreamDecoder;
use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::{Context, Error, Result, limits};
use puppi_table::values::{Column, arrays, from_arrow, is_safe_integer};
use puppi_table::{Chunk, Value};
use serde::Deserialize;

use super::pickle::{Item, Reader};
use crate::worker::SentRows;

/// Rows with many columns between them are observed this many cells at a time.
const CHUNK_CELLS: usize = 1 << 20;

#[derive(Deserialize)]
struct Layout {
    /// How many rows came before these.
    before: u64,
    /// The body starts with this many bytes of an Arrow stream. Pickles follow, each a list of dicts or a dict of lists.
    #[serde(default)]
    arrow: usize,
    #[serde(default)]
    tagged: bool,
    /// A frame's columns, in order. Those that Arrow lacks are in the dicts, for the same rows.
    names: Option<Vec<String>>,
    /// Whether it is of pandas, which makes floats of integers as soon as one is missing.
    #[serde(default)]
    pandas: bool,
}

pub struct Received {
    layout: Layout,
    body: Buffer,
}

impl Received {
    pub fn new(cells: serde_json::Value, frame: Vec<u8>, start: usize) -> Option<Self> {
        let (layout, body) = (Layout::deserialize(cells).ok()?, Buffer::from(frame).slice(start));
        (layout.arrow <= body.len()).then_some(Self { layout, body })
    }

    fn dicts(&self, schema: Option<&Schema>, most_cells: usize) -> Result<Vec<Chunk>> {
        let mut pickles = Reader::new(&self.body[self.layout.arrow..], self.layout.tagged);
        let (mut chunks, mut columns, mut number) = (Vec::new(), Columns::default(), self.layout.before);
        while !pickles.is_done() {
            let (stretches, is_by_column) = match pickles.next() {
                Some(Item::List(rows)) => (rows, false),
                Some(lists @ Item::Dict(_)) => (vec![lists], true),
                _ => return Err(Error::failed("cannot read the emitted rows")),
            };
            for stretch in stretches {
                number += columns.add(stretch, is_by_column, number + 1)?;
                if columns.rows * columns.all.len() >= most_cells {
                    chunks.push(std::mem::take(&mut columns).into_chunk(schema));
                }
            }
        }
        chunks.extend((columns.rows > 0).then(|| columns.into_chunk(schema)));
        Ok(chunks)
    }

    fn frame(&self, names: &[String], schema: Option<&Schema>) -> Result<Vec<Chunk>> {
        let (mut decoder, mut bytes, mut batches) =
            (StreamDecoder::new(), self.body.slice_with_length(0, self.layout.arrow), Vec::new());
        while !bytes.is_empty() {
            batches.extend(decoder.decode(&mut bytes).context("cannot read the emitted frame")?);
        }
        let loose = self.dicts(schema, usize::MAX)?.pop();
        if let Some(fields) = decoder.schema().filter(|_| batches.is_empty() || loose.is_some()) {
            batches = vec![arrow::compute::concat_batches(&fields, &batches).context("cannot read the emitted frame")?];
        }
        let chunk = |batch: Option<&RecordBatch>| {
            let rows = loose.as_ref().map(|own| own.rows).or(batch.map(RecordBatch::num_rows)).unwrap_or_default();
            let mut found: IndexMap<_, _> =
                loose.iter().flat_map(|own| &own.columns).map(|own| (own.observed.name.clone(), own.clone())).collect();
            for (field, array) in batch.iter().flat_map(|own| own.schema_ref().fields().iter().zip(own.columns())) {
                let column = self.observe(field, array, schema.and_then(|own| own.kind_of(field.name())));
                found.insert(
                    field.name().clone(),
                    column.map_err(|error| error.within(format!("column \"{}\"", field.name())))?,
                );
            }
            let column = |name: &String| {
                let none = || Column::without_rows(name, schema.and_then(|own| own.kind_of(name)));
                Some(found.swap_remove(name).unwrap_or_else(none)).filter(|own| own.array.len() == rows)
            };
            let columns = names
                .iter()
                .map(column)
                .collect::<Option<_>>()
                .ok_or_else(|| Error::failed("cannot read the emitted frame"))?;
            Ok(Chunk { rows, columns })
        };
        if batches.is_empty() {
            Ok(vec![chunk(None)?])
        } else {
            batches.iter().map(|batch| chunk(Some(batch))).try_collect()
        }
    }

    fn observe(&self, field: &Field, array: &ArrayRef, declared: Option<ColumnType>) -> Result<Column> {
        let (name, nulls) = (field.name(), array.logical_null_count());
        let column = from_arrow::observe_to_store(field, array, declared)?;
        let encoding = column.observed.encoding;
        let is_whole = |floats: &ArrayRef| floats.as_primitive::<Float64Type>().iter().flatten().all(is_safe_integer);
        Ok(match (encoding.kind(), declared) {
            (kind, Some(declared)) if kind.is_some_and(|own| declared.accepts(own)) => column,
            (_, Some(_)) if array.is_empty() => Column::without_rows(name, declared),
            (_, Some(_)) if nulls == array.len() => Column::untyped_if_null(name, column.array, encoding),
            (Some(ColumnType::Float), Some(ColumnType::Integer))
                if self.layout.pandas && nulls > 0 && is_whole(&column.array) =>
            {
                from_arrow::observe(field, &arrays::cast(&column.array, &DataType::Int64)?, declared)?
            }
            (Some(ColumnType::String), Some(_)) | (Some(ColumnType::Timestamp), Some(ColumnType::Date)) => {
                as_declared(name, arrays::values(&column.array, encoding), declared)
            }
            _ => column,
        })
    }
}

impl SentRows for Received {
    fn into_chunks(self: Box<Self>, schema: Option<&Schema>) -> Result<Vec<Chunk>> {
        match &self.layout.names {
            Some(names) => self.frame(names, schema),
            None => self.dicts(schema, CHUNK_CELLS),
        }
    }
}

#[derive(Default)]
struct Columns<'a> {
    rows: usize,
    /// A column has no values for the last rows if they lack it.
    all: IndexMap<Cow<'a, str>, Vec<Value<'a>>>,
}

impl<'a> Columns<'a> {
    /// Takes the row numbered `first`, or a list for each column of the rows from there on. Gives how many there were.
    fn add(&mut self, dict: Item<'a>, is_by_column: bool, first: u64) -> Result<u64> {
        let in_row = |error: Error, later: usize| error.within(format!("row {}", first + later as u64));
        let Item::Dict(items) = dict else {
            return Err(in_row(
                Error::failed("a row must be a dict").hint("give each value under its column's name"),
                0,
            ));
        };
        let mut added = 1;
        for (guess, (name, item)) in items.into_iter().tuples().enumerate() {
            let name = name.as_name().unwrap_or_default();
            // Most rows have their keys in one order.
            let place = match self.all.get_index(guess) {
                Some((known, _)) if *known == name => guess,
                _ => self.all.get_index_of(&name).unwrap_or_else(|| self.all.insert_full(name.clone(), Vec::new()).0),
            };
            let values = &mut self.all[place];
            let refusal = |what: String, later| in_row(Error::failed(format!("column \"{name}\": {what}")), later);
            if values.len() > self.rows {
                return Err(refusal("two keys have this name".into(), 0));
            }
            values.resize(self.rows, Value::Null);
            let mut push = |item: Item<'a>| item.into_value().map(|value| values.push(value));
            let pushed = match item {
                Item::List(items) if is_by_column => items.into_iter().try_for_each(push),
                item => push(item),
            };
            added = values.len() - self.rows;
            pushed.ok_or_else(|| {
                refusal(format!("JSON nested more than {} deep cannot be stored", limits::JSON_DEPTH), added)
            })?;
        }
        self.rows += added;
        limits::check_columns(self.all.len()).map(|()| added as u64).map_err(|error| in_row(error, 0))
    }

    fn into_chunk(self, schema: Option<&Schema>) -> Chunk {
        let column = |(name, mut values): (Cow<str>, Vec<Value>)| {
            values.resize(self.rows, Value::Null);
            as_declared(&name, values, schema.and_then(|schema| schema.kind_of(&name)))
        };
        Chunk { rows: self.rows, columns: self.all.into_iter().map(column).collect() }
    }
}

/// Text and midnights can stand for the declared type. Where that holds no float, NaN is pandas' word for null.
fn as_declared(name: &str, mut values: Vec<Value>, declared: Option<ColumnType>) -> Column {
    for value in values.iter_mut().filter(|_| declared.is_some_and(|own| !own.accepts(ColumnType::Float))) {
        match value {
            Value::Text(text) if declared != Some(ColumnType::String) => {
                *value = Value::string(std::mem::take(text), declared)
            }
            Value::Timestamp(nanos) => *value = Value::moment(*nanos, declared),
            Value::Float(number) if number.is_nan() => *value = Value::Null,
            _ => {}
        }
    }
    Column::from_values(name, &values)
}
