//! A result's rows as PostgreSQL's bytes, in text or in binary.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use bytes::{BufMut, BytesMut};
use puppi_core::columns::encoding::Encoding;
use puppi_core::{Error, Result};
use puppi_sql::system::types::{ClientType, write_list, write_text};
use puppi_table::Value;
use puppi_table::values::{BatchColumn, Column, arrays, from_arrow};

use super::plain_text::PlainText;

/// Writes a length, and then what `write` does. `own` is whether the length counts itself.
fn with_length(out: &mut BytesMut, own: bool, write: impl FnOnce(&mut BytesMut) -> Result<()>) -> Result<()> {
    let start = out.len();
    out.put_i32(0);
    write(out)?;
    let length = (out.len() - start - if own { 0 } else { 4 }) as i32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

pub fn put_row(out: &mut BytesMut, writers: &[Writer], row: usize, text: &mut String) -> Result<()> {
    out.put_u8(b'D');
    with_length(out, true, |out| {
        out.put_i16(writers.len() as i16);
        writers.iter().try_for_each(|writer| writer.put(out, row, text))
    })
}

/// Writes the cells of one column of a batch.
pub struct Writer<'a> {
    column: &'a BatchColumn,
    kind: ClientType,
    is_binary: bool,
    /// Those of all the rows, if it is an array.
    items: Option<Column>,
    plain: Option<PlainText<'a>>,
}

impl<'a> Writer<'a> {
    pub fn new(column: &'a BatchColumn, kind: ClientType, is_binary: bool) -> Result<Self> {
        let items = match column.array.data_type() {
            DataType::List(item) if kind.is_list => {
                Some(from_arrow::observe_to_store(item, column.array.as_list::<i32>().values(), None)?)
            }
            _ => None,
        };
        let (array, encoding) =
            items.as_ref().map_or((&column.array, column.encoding), |own| (&own.array, own.observed.encoding));
        puppi_connect::check_micros(&column.name, array, encoding)?;
        Ok(Self { column, kind, is_binary, items, plain: PlainText::of(column).filter(|_| !is_binary) })
    }

    fn put(&self, out: &mut BytesMut, row: usize, text: &mut String) -> Result<()> {
        if self.plain.as_ref().is_some_and(|own| own.put(out, row).is_some()) {
            return Ok(());
        }
        let Some(items) = self.items.as_ref().filter(|_| self.column.array.is_valid(row)) else {
            return self.put_value(out, arrays::value_at(&self.column.array, self.column.encoding, row), text);
        };
        let ends = &self.column.array.as_list::<i32>().value_offsets()[row..];
        let mut values =
            (ends[0]..ends[1]).map(|at| arrays::value_at(&items.array, items.observed.encoding, at as usize));
        with_length(out, false, |out| {
            if !self.is_binary {
                text.clear();
                return write_list(text, values, self.kind.item).map(|()| out.put_slice(text.as_bytes()));
            }
            // Its dimensions, whether it may have nulls and its items' type; then the length and the first index of a dimension.
            let head = [i32::from(ends[1] > ends[0]), 1, self.kind.item.oid as i32, ends[1] - ends[0], 1];
            head.iter().take(if ends[1] > ends[0] { 5 } else { 3 }).for_each(|own| out.put_i32(*own));
            values.try_for_each(|value| self.put_value(out, value, text))
        })
    }

    fn put_value(&self, out: &mut BytesMut, value: Value, text: &mut String) -> Result<()> {
        let value = match value {
            Value::Null => {
                out.put_i32(-1);
                return Ok(());
            }
            other if self.column.encoding == Encoding::Tagged => Value::Json(other.to_json().into()),
            other => other,
        };
        with_length(out, false, |out| {
            match &value {
                // Clients written in C would cut the text there.
                Value::Text(own) if own.contains('\0') => {
                    let error = Error::failed(format!(
                        "a value of \"{}\" has a zero byte, which PostgreSQL's text cannot",
                        self.column.name
                    ));
                    return Err(error.hint("take it out with replace(), or cast the column to bytea"));
                }
                Value::Text(own) => out.put_slice(own.as_bytes()),
                _ if self.is_binary => {
                    puppi_connect::write_binary(out, &value, self.kind.item.oid).ok_or_else(|| {
                        Error::failed(format!("a value of \"{}\" is out of PostgreSQL's range", self.column.name))
                    })?
                }
                _ => {
                    text.clear();
                    write_text(text, &value, self.kind.item)?;
                    out.put_slice(text.as_bytes());
                }
            }
            Ok(())
        })
    }
}
