//! A statement's result, sent some rows at a time.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use pgwire::messages::data::{FieldDescription, RowDescription};
use puppi_core::{Error, Result};
use puppi_engine::{Rows, Snapshot};
use puppi_sql::system::types::ClientType;
use puppi_table::values::Column;
use puppi_table::{Batch, Chunk, Value};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::cells::{Writer, put_row};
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
