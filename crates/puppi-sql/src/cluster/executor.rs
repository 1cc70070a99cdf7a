//! Running one task of a job.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use puppi_core::{Error, Result};
use puppi_table::{S3Access, Storage};
use tokio::sync::mpsc::Sender;

use super::client::{VERSION, other_version};
use super::job::{Files, Task, Work};
use super::messages::{Content, Message, Stored, lost};
use crate::errors::{explain, external};
use crate::execution::{Batches, Share};
use crate::{Output, Rows, Sql};

pub type Messages = BoxStream<'static, Result<Message>>;

pub struct Executor {
    sql: Sql,
    access: S3Access,
    scratch: PathBuf,
    storages: Mutex<HashMap<String, Storage>>,
}

/// The rows that a task gave. They count only if its ending follows them.
fn rows_of(messages: Messages) -> Batches {
    let next = |mut messages: Messages| async move {
        match messages.try_next().await?.ok_or_else(|| lost("its rows end too soon"))?.content()? {
            Content::Rows(rows) => Ok::<Option<(RecordBatch, _)>, Error>(Some((rows, messages))),
            Content::End(outcome) => outcome.map(|_| None),
        }
    };
    stream::try_unfold(messages, next).map_err(external).boxed()
}

impl Executor {
    pub fn new(access: S3Access, scratch: PathBuf) -> Result<Self> {
        Ok(Self { sql: Sql::new()?, access, scratch, storages: Mutex::default() })
    }

    /// `earlier` gives what each task of an earlier stage gave.
    pub async fn run(
        &self,
        task: Task,
        earlier: Arc<dyn Fn(usize) -> Vec<Messages> + Send + Sync>,
        out: Sender<Message>,
    ) {
        let outcome = self.work(task, earlier, &out).await;
        // Where nobody listens, the job is over.
        let _ = out.send(Message::of_end(outcome)).await;
    }

    async fn work(
        &self,
        task: Task,
        earlier: Arc<dyn Fn(usize) -> Vec<Messages> + Send + Sync>,
        out: &Sender<Message>,
    ) -> Result<Option<Stored>> {
        if task.version != VERSION {
            return Err(other_version("an executor", VERSION, &task.version));
        }
        let work = Work::read(&task.work)?;
        let storage = match &work.storage {
            Some((url, owner)) => Some(self.storage(url, owner).await?),
            None => None,
        };
        let output = work.output.clone();
        let (mut rows, stages) = work.planned(&self.sql, storage.as_ref())?;
        let mut unfinished = None;
        if let Some((place, slice)) = task.stage {
            let read = |(stage, at): (&crate::optimizer::Stage, usize)| {
                let earlier = earlier.clone();
                (stage.clone(), Box::new(move || earlier(at).into_iter().map(rows_of).collect()) as Box<_>)
            };
            let (own, earlier) =
                (stages.get(place).map(|own| (own.clone(), slice)), stages.iter().zip(0..place).map(read));
            rows.execution.share = Arc::new(Share { own, earlier: earlier.collect() });
            unfinished = stages.get(place).filter(|_| place + 1 < stages.len());
        }
        let mut batches = match (unfinished, output.zip(storage)) {
            (Some(stage), _) => rows.execution.stage_rows(stage).await.map_err(explain)?,
            (None, Some((files, storage))) => return self.store(rows, files, &storage).await.map(Some),
            (None, None) => stream::iter(rows.execution.result(true).await.map_err(explain)?).flatten().boxed(),
        };
        while let Some(batch) = batches.try_next().await.map_err(explain)? {
            out.send(Message::of_rows(&batch)?).await.map_err(|_| Error::interrupted())?;
        }
        Ok(None)
    }

    async fn storage(&self, url: &str, owner: &Option<String>) -> Result<Storage> {
        let known = self.storages.lock().get(url).cloned();
        let storage = match known {
            Some(known) => known,
            None => Storage::connect(url, &self.access).await.map_err(|error| error.within("on an executor"))?,
        };
        self.storages.lock().insert(url.to_owned(), storage.clone());
        if storage.owner().await.map_err(|error| error.within("on an executor"))? != *owner {
            return Err(Error::invalid(format!("the executors reach another store than this machine does at {url}"))
                .hint("give them the same AWS_* variables"));
        }
        Ok(storage)
    }

    async fn store(
        &self,
        rows: Rows,
        Files { naming, declared, in_one_piece }: Files,
        storage: &Storage,
    ) -> Result<Stored> {
        let (staging, declared) = (storage.stage_part(naming, &self.scratch), declared.as_ref());
        let mut written = rows.write(&Output { staging, progress: Default::default(), declared, in_one_piece }).await?;
        written.make_durable().await?;
        written.keep();
        Ok(Stored { content: written.content, files: written.files.iter().map(|file| file.data.clone()).collect() })
    }
}
