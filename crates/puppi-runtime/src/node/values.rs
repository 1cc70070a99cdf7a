//! JavaScript's values, to and from columns.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{Float64Type, Int64Type};
use puppi_core::columns::encoding::Encoding;
use puppi_core::columns::extent::MAX_SAFE_INTEGER;
use puppi_core::columns::observed::Tally;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::{Context, Result};
use puppi_table::values::{BatchColumn, Column, arrays, is_safe_integer, spelling};
use puppi_table::{Batch, Chunk, Value};

use super::cells::{CellColumn, Cells, Tag};

const MILLISECOND_NANOS: i128 = 1_000_000;
/// Of a JavaScript date from 1970.
const FURTHEST_MILLIS: f64 = 8.64e15;

impl Cells {
    /// Observes every emitted value.
    pub fn into_chunk(self, schema: Option<&Schema>) -> Result<Chunk> {
        let observe = |column: CellColumn| {
            let declared = schema.and_then(|schema| schema.kind_of(&column.name));
            observe(column, declared)
        };
        Ok(Chunk { rows: self.rows, columns: self.columns.into_iter().map(observe).collect::<Result<_>>()? })
    }

    pub fn of(batch: Batch) -> Self {
        Self { rows: batch.rows, columns: batch.columns.iter().map(to_cells).collect() }
    }
}

fn value(column: &CellColumn, row: usize, declared: Option<ColumnType>) -> Value<'_> {
    match column.tag(row) {
        Tag::Null => Value::Null,
        Tag::Number => Value::number(column.numbers[row]),
        Tag::Boolean => Value::Boolean(column.numbers[row] != 0.0),
        Tag::Date if !(-FURTHEST_MILLIS..=FURTHEST_MILLIS).contains(&column.numbers[row]) => {
            Value::Text("Invalid Date".into())
        }
        Tag::Date => {
            let nanos: u32 = if column.offsets.is_empty() { 0 } else { column.text(row).parse().unwrap_or(0) };
            Value::moment(i128::from(column.numbers[row] as i64) * MILLISECOND_NANOS + i128::from(nanos), declared)
        }
        Tag::String => Value::string(column.text(row).into(), declared),
        Tag::BigInt if spelling::decimal_parts(column.text(row)).is_none() => Value::Text(column.text(row).into()),
        Tag::BigInt => Value::whole(column.text(row).into()),
        Tag::Json => Value::declared_json(column.text(row).into()),
        Tag::Binary => {
            Value::from_display(column.text(row), ColumnType::Binary).unwrap_or(Value::Text(column.text(row).into()))
        }
    }
}

fn observe(column: CellColumn, declared: Option<ColumnType>) -> Result<Column> {
    let rows = column.tags.len();
    let nulls = || {
        let valid = BooleanBuffer::collect_bool(rows, |row| column.tags[row] != Tag::Null as u8);
        Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
    };
    let strings_stay_strings = declared.is_none_or(|kind| kind == ColumnType::String);
    let mut tags = column.tags_used().filter(|tag| *tag != Tag::Null);
    // The usual column holds one sort of value, and becomes an array without being taken apart.
    Ok(match (tags.next(), tags.next()) {
        (Some(Tag::Number), None) => numbers(&column.name, &column.numbers, nulls()),
        (Some(Tag::Boolean), None) => {
            let values = BooleanBuffer::collect_bool(rows, |row| column.numbers[row] != 0.0);
            Column::typed(&column.name, Arc::new(BooleanArray::new(values, nulls())), Encoding::Boolean)
        }
        (Some(Tag::String), None) if strings_stay_strings => {
            let nulls = nulls();
            let array =
                StringArray::try_new(OffsetBuffer::new(column.offsets.into()), column.text.into_bytes().into(), nulls);
            Column::typed(&column.name, Arc::new(array.context("cannot read the emitted text")?), Encoding::Text)
        }
        _ => Column::from_values(&column.name, &(0..rows).map(|row| value(&column, row, declared)).collect::<Vec<_>>()),
    })
}

fn numbers(name: &str, numbers: &[f64], nulls: Option<NullBuffer>) -> Column {
    // Null rows hold 0, which is whole.
    let floats = numbers.iter().filter(|number| !is_safe_integer(**number)).count();
    if floats == 0 {
        let array = Int64Array::new(numbers.iter().map(|number| *number as i64).collect(), nulls);
        return Column::typed(name, Arc::new(array), Encoding::Integer);
    }
    // Adding 0 turns -0 into 0, as it would be among integers.
    let array: ArrayRef = Arc::new(Float64Array::new(numbers.iter().map(|number| number + 0.0).collect(), nulls));
    let mut column = Column::typed(name, array.clone(), Encoding::Float);
    let integers = numbers.len() - array.null_count() - floats;
    for (kind, rows, whole) in [(ColumnType::Float, floats, false), (ColumnType::Integer, integers, true)] {
        if let Some(first) =
            (0..numbers.len()).find(|row| is_safe_integer(numbers[*row]) == whole && array.is_valid(*row))
        {
            column.observed.types.insert(kind, Tally::new(rows as u64, first as u64));
        }
    }
    if integers > 0 {
        let largest = numbers.iter().filter(|number| is_safe_integer(**number)).map(|number| number.abs() as i64).max();
        Value::Integer(largest.unwrap_or(0)).widen(&mut column.extent);
    }
    column
}

fn to_cells(BatchColumn { name, encoding, array }: &BatchColumn) -> CellColumn {
    let uniform = |tag: Tag| CellColumn {
        name: name.clone(),
        tags: match array.nulls() {
            Some(nulls) => nulls.iter().map(|valid| if valid { tag } else { Tag::Null } as u8).collect(),
            None => vec![tag as u8; array.len()],
        },
        ..CellColumn::default()
    };
    let safe = |integer: &i64| integer.unsigned_abs() <= MAX_SAFE_INTEGER as u64;
    match encoding {
        Encoding::Integer if array.as_primitive::<Int64Type>().values().iter().all(safe) => {
            let numbers = array.as_primitive::<Int64Type>().values().iter().map(|integer| *integer as f64).collect();
            return CellColumn { numbers, ..uniform(Tag::Number) };
        }
        Encoding::Float => {
            return CellColumn {
                numbers: array.as_primitive::<Float64Type>().values().to_vec(),
                ..uniform(Tag::Number)
            };
        }
        Encoding::Boolean => {
            return CellColumn {
                numbers: array.as_boolean().values().iter().map(f64::from).collect(),
                ..uniform(Tag::Boolean)
            };
        }
        Encoding::Text => {
            let strings = array.as_string::<i32>();
            let (offsets, start) = (strings.value_offsets(), strings.value_offsets()[0]);
            if let Ok(text) =
                simdutf8::basic::from_utf8(&strings.value_data()[start as usize..offsets[array.len()] as usize])
            {
                return CellColumn {
                    offsets: offsets.iter().map(|at| at - start).collect(),
                    text: text.into(),
                    ..uniform(Tag::String)
                };
            }
        }
        _ => {}
    }
    let mut column = CellColumn { name: name.clone(), offsets: vec![0], ..CellColumn::default() };
    for value in arrays::values(array, *encoding) {
        let (tag, number) = match &value {
            Value::Null => (Tag::Null, 0.0),
            Value::Boolean(boolean) => (Tag::Boolean, f64::from(*boolean)),
            Value::Integer(integer) if safe(integer) => (Tag::Number, *integer as f64),
            Value::Integer(_) => (Tag::BigInt, 0.0),
            Value::Float(float) => (Tag::Number, *float),
            Value::Timestamp(nanos) => (Tag::Date, nanos.div_euclid(MILLISECOND_NANOS) as f64),
            Value::Json(_) => (Tag::Json, 0.0),
            Value::Binary(_) => (Tag::Binary, 0.0),
            _ => (Tag::String, 0.0),
        };
        // Writing to a String cannot fail.
        let _ = match value {
            Value::Timestamp(nanos) if nanos % MILLISECOND_NANOS != 0 => {
                write!(column.text, "{:06}", nanos.rem_euclid(MILLISECOND_NANOS))
            }
            _ if tag.is_textual() => write!(column.text, "{value}"),
            _ => Ok(()),
        };
        column.tags.push(tag as u8);
        column.numbers.push(number);
        column.offsets.push(column.text.len() as i32);
    }
    column
}
