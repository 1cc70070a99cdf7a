//! A statement's result, sent some rows at a time.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use bytes::{BufMut, BytesMut};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use pgwire::messages::data::{FieldDescription, RowDescription};
use puppi_core::columns::encoding::Encoding;
use puppi_core::{Error, Result};
use puppi_engine::{Rows, Snapshot};
use puppi_sql::system::types::{ClientType, write_list, write_text};
use puppi_table::values::{BatchColumn, Column, arrays, from_arrow};
use puppi_table::{Batch, Chunk, Value};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::parameters::is_binary;
use super::{Fault, Outcome};

/// Rows go out once there are this many bytes of them.
const SEND_BYTES: usize = 64 << 10;

pub struct Cursor {
    pub columns: Vec<(String, ClientType)>,
    /// Whether it outlasts its transaction.
    pub is_held: bool,
    batches: BoxStream<'static, Result<Batch>>,
    /// The batch that is being sent, and its next row.
    current: (Batch, usize),
    /// Its files stay for as long as this does.
    _snapshot: Option<Arc<Snapshot>>,
}

/// What ends a statement early.
pub struct Limits {
    pub cancel: CancellationToken,
    pub deadline: Instant,
}

impl Limits {
    pub async fn reached(&self) -> Fault {
        tokio::select! {
            () = self.cancel.cancelled() => Fault::said("57014", "canceling statement due to user request"),
            () = tokio::time::sleep_until(self.deadline) => {
                let limit = format!("the server's limit is {} seconds, and `puppi query` has none", puppi_core::limits::STATEMENT_SECONDS);
                Fault::new("57014", Error::failed("canceling statement due to statement timeout").hint(limit))
            }
        }
    }
}

impl Cursor {
    pub fn of(rows: Rows, snapshot: Option<Arc<Snapshot>>) -> Result<Self> {
        let (names, own) = (rows.names(), rows.with_columns(true)?);
        let columns = names.into_iter().zip(own.columns.iter().map(|column| ClientType::of(column.encoding))).collect();
        Ok(Self { columns, is_held: false, batches: own.stream, current: Default::default(), _snapshot: snapshot })
    }

    pub fn of_texts(columns: &[(&str, Vec<&str>)]) -> Self {
        let column = |(name, texts): &(&str, Vec<&str>)| {
            Column::from_values(name, &texts.iter().map(|own| Value::Text((*own).into())).collect::<Vec<_>>())
        };
        let batch =
            Chunk { rows: columns.first().map_or(0, |own| own.1.len()), columns: columns.iter().map(column).collect() }
                .into();
        let columns = columns.iter().map(|(name, _)| (name.to_string(), ClientType::named("text"))).collect();
        Self {
            columns,
            is_held: false,
            batches: futures::stream::empty().boxed(),
            current: (batch, 0),
            _snapshot: None,
        }
    }

    pub fn oids(&self) -> Vec<u32> {
        self.columns.iter().map(|(_, kind)| kind.oid()).collect()
    }

    pub fn description(&self, formats: &[i16]) -> RowDescription {
        let field = |(position, (name, kind)): (usize, &(String, ClientType))| {
            let (length, format) =
                (if kind.is_list { -1 } else { kind.item.length }, is_binary(formats, position).into());
            FieldDescription::new(name.replace('\0', ""), 0, 0, kind.oid(), length, kind.modifier, format)
        };
        RowDescription::new(self.columns.iter().enumerate().map(field).collect())
    }

    /// Sends up to `most` rows, or with no formats passes over them, and gives how many there were.
    pub async fn send(&mut self, link: &mut Link, most: u64, formats: Option<&[i16]>, limits: &Limits) -> Outcome<u64> {
        let (mut sent, mut text) = (0, String::new());
        while sent < most {
            if self.current.1 == self.current.0.rows() {
                let next = tokio::select! {
                    biased;
                    fault = limits.reached() => return Err(fault),
                    next = self.batches.try_next() => next?,
                    fault = link.closed() => return Err(fault),
                };
                let Some(batch) = next else {
                    self.batches = futures::stream::empty().boxed();
                    break;
                };
                self.current = (batch, 0);
            }
            let (batch, next) = &mut self.current;
            let writers = batch.columns.iter().zip(&self.columns).enumerate();
            let writers = writers
                .map(|(at, (own, (_, kind)))| Writer::new(own, *kind, formats.is_some_and(|all| is_binary(all, at))));
            let writers: Vec<_> = writers.collect::<Result<_>>()?;
            while *next < batch.rows() && sent < most {
                if formats.is_some() {
                    let start = link.output.len();
                    put_row(&mut link.output, &writers, *next, &mut text)
                        .inspect_err(|_| link.output.truncate(start))?;
                }
                (*next, sent) = (*next + 1, sent + 1);
                if link.output.len() >= SEND_BYTES {
                    tokio::select! {
                        biased;
                        flushed = link.flush() => flushed?,
                        fault = limits.reached() => return Err(fault),
                    }
                }
            }
        }
        Ok(sent)
    }
}

/// Writes a length, and then what `write` does. `own` is whether the length counts itself.
fn with_length(out: &mut BytesMut, own: bool, write: impl FnOnce(&mut BytesMut) -> Result<()>) -> Result<()> {
    let start = out.len();
    out.put_i32(0);
    write(out)?;
    let length = (out.len() - start - if own { 0 } else { 4 }) as i32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

fn put_row(out: &mut BytesMut, writers: &[Writer], row: usize, text: &mut String) -> Result<()> {
    out.put_u8(b'D');
    with_length(out, true, |out| {
        out.put_i16(writers.len() as i16);
        writers.iter().try_for_each(|writer| writer.put(out, row, text))
    })
}

/// Writes the cells of one column of a batch.
struct Writer<'a> {
    column: &'a BatchColumn,
    kind: ClientType,
    is_binary: bool,
    /// Those of all the rows, if it is an array.
    items: Option<Column>,
}

impl<'a> Writer<'a> {
    fn new(column: &'a BatchColumn, kind: ClientType, is_binary: bool) -> Result<Self> {
        let items = match column.array.data_type() {
            DataType::List(item) if kind.is_list => {
                Some(from_arrow::observe_to_store(item, column.array.as_list::<i32>().values(), None)?)
            }
            _ => None,
        };
        Ok(Self { column, kind, is_binary, items })
    }

    fn put(&self, out: &mut BytesMut, row: usize, text: &mut String) -> Result<()> {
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
