//! One attempt's use of a worker.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::schema::Schema;
use puppi_core::judge::result::Outcome;
use puppi_core::state::attempt::LogLevel;
use puppi_core::{Context, Error, Result};
use puppi_table::Batch;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Worker;
use super::protocol::{Frame, Message, Opening, Page, Pages, SentRows};
use crate::{Given, Host, Read, Rendered, Session, Traces};

/// How long code has to react to `ctx.signal` before its worker is killed.
const GRACE: Duration = Duration::from_millis(500);

/// Dropping it kills the worker.
struct WorkerSession {
    worker: Worker,
    host: Arc<dyn Host>,
    /// A command was given up on while the worker was still at it.
    busy: bool,
    declared: Value,
    schema: Option<Schema>,
    /// For each open stream, where to send the ids of the requests that it is to answer.
    streams: HashMap<u64, (mpsc::UnboundedSender<u64>, AbortOnDropHandle<()>)>,
    /// The rows that follow the last page read, and where they start.
    pages: Mutex<Option<(u64, Pages)>>,
}

/// Has the worker load the code at `entry`, for an attempt at `asset`.
pub(crate) async fn begin(
    mut worker: Worker,
    entry: &str,
    asset: &Asset,
    host: Arc<dyn Host>,
) -> Result<Box<dyn Session>> {
    // No run skips a source, so what it reads is of no interest.
    let (load, mut printed) =
        (json!({ "type": "load", "url": entry, "watch": asset.role != Role::Source }), Vec::new());
    if let Err(error) = worker.load(load, &mut printed).await {
        printed.into_iter().for_each(|line| host.log(LogLevel::Info, line));
        return Err(error.within("the deployed code does not load"));
    }
    let mut session = WorkerSession {
        worker,
        host,
        busy: false,
        declared: Value::Null,
        schema: asset.schema().cloned(),
        streams: HashMap::new(),
        pages: None.into(),
    };
    let columns = asset.schema().map(|schema| schema.columns.iter().map(|column| &column.name).collect::<Vec<_>>());
    let begin = json!({ "type": "begin", "key": asset.key, "inputs": asset.inputs, "columns": columns });
    session.declared = session.obey(begin).await?;
    Ok(Box::new(session))
}

#[async_trait]
impl Session for WorkerSession {
    fn declared(&self) -> Option<&Value> {
        Some(&self.declared)
    }

    async fn run(&mut self, given: &Given) -> Result<Option<Rendered>> {
        self.obey(json!({ "type": "run", "given": given })).await.map(|_| None)
    }

    async fn check(&mut self, name: &str, table: &str, rows: u64) -> Result<(Outcome, Option<String>)> {
        let verdict = self.obey(json!({ "type": "check", "name": name, "table": table, "rows": rows })).await?;
        Ok((Outcome::failed_if(verdict["result"] != "pass"), verdict["detail"].as_str().map(String::from)))
    }

    async fn end(mut self: Box<Self>) -> Result<Traces> {
        serde_json::from_value(self.obey(json!({ "type": "end" })).await?).context("cannot tell what the code read")
    }

    async fn abort(mut self: Box<Self>) {
        if !self.busy {
            return;
        }
        self.worker.command(json!({ "type": "abort" }));
        let host = self.host.clone();
        let mut log = |level, line| host.log(level, line);
        let settle = async {
            while self.worker.next(&mut log).await.is_ok_and(|message| !matches!(message, Message::Done(_))) {}
        };
        let _ = tokio::time::timeout(GRACE, settle).await;
    }
}

impl WorkerSession {
    /// Gives a command, and serves the worker's requests until it is done.
    async fn obey(&mut self, command: Value) -> Result<Value> {
        self.worker.command(command);
        self.busy = true;
        let outcome = self.serve().await;
        self.busy = false;
        outcome
    }

    async fn serve(&mut self) -> Result<Value> {
        let host = self.host.clone();
        loop {
            match self.worker.next(&mut |level, line| host.log(level, line)).await? {
                Message::Done(value) => return Ok(value),
                Message::Emit(rows) => {
                    for chunk in rows.into_chunks(self.schema.as_ref())? {
                        host.emit(chunk).await?;
                    }
                }
                Message::Progress(rows) => host.emitted(rows),
                Message::Open(opening, parameters) => self.open(opening, parameters)?,
                Message::Next { stream, id } => _ = self.streams.get(&stream).map(|(requests, _)| requests.send(id)),
                Message::Close { stream } => _ = self.streams.remove(&stream),
                Message::Page { table, from } => {
                    let page = self.page(table, from).await;
                    self.worker.unblock(Frame::answer(0, page)).await;
                }
                Message::Secret(name) => {
                    let header = match host.secret(&name) {
                        Ok(Some(value)) => json!({ "value": value }),
                        Ok(None) => json!({}),
                        Err(error) => json!({ "error": error.to_string() }),
                    };
                    self.worker.unblock(Frame::new(header, Vec::new())).await;
                }
                Message::Log(..) | Message::Failed(_) => {}
            }
        }
    }

    fn open(&mut self, opening: Opening, parameters: Option<Box<dyn SentRows>>) -> Result<()> {
        let Opening { stream, table, from, sql, arrow, .. } = opening;
        let chunks = parameters.map(|row| row.into_chunks(None)).transpose()?.unwrap_or_default();
        let parameters = chunks.into_iter().find_map(|chunk| Batch::from(chunk).to_rows().next()).unwrap_or_default();
        let read = match sql {
            Some(sql) => Read::Query { sql, parameters },
            None => Read::Table { name: table.unwrap_or_default(), from },
        };
        let (host, commands, language) = (self.host.clone(), self.worker.commands.clone(), self.worker.language);
        let (sender, mut requests) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let mut batches = std::pin::pin!(
                futures::stream::once(host.read(read, arrow)).map_ok(|rows| language.pages(rows, arrow)).try_flatten()
            );
            loop {
                // A batch is read before it is asked for.
                let batch = batches.try_next().await;
                let last = !matches!(batch, Ok(Some(_)));
                let Some(id) = requests.recv().await else { return };
                if commands.send(Frame::answer(id, batch)).is_err() || last {
                    return;
                }
            }
        });
        self.streams.insert(stream, (sender, AbortOnDropHandle::new(task)));
        Ok(())
    }

    async fn page(&mut self, table: String, from: u64) -> Result<Option<Page>> {
        let mut rows = match self.pages.get_mut().take() {
            Some((next, rows)) if next == from => rows,
            _ => self.worker.language.pages(self.host.read(Read::Table { name: table, from }, false).await?, false),
        };
        let page = rows.next().await.transpose()?.ok_or_else(|| Error::failed(format!("there is no row {from}")))?;
        *self.pages.get_mut() = Some((from + page.rows as u64, rows));
        Ok(Some(page))
    }
}
