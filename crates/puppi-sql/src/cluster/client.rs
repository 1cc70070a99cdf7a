//! Sending a query to the scheduler, and taking its result.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use puppi_core::declare::setting::{self, CONNECT_TIMEOUT};
use puppi_core::{Context, Digest, Error, Result, root_cause};
use puppi_table::read::CheckedFile;
use puppi_table::{Storage, Table, Value, Written};
use reqwest::{Method, Response};
use url::Url;

use super::job::{Files, Job, Question, Work};
use super::messages::{Content, Message, Reply, Stored, lost};
use crate::rows::Shown;
use crate::{Output, Rows, Sql, Tables};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// In each request and each answer. A page in a browser cannot send it to another site.
pub const VERSION_HEADER: &str = "puppi-version";
pub const JOBS_PATH: &str = "/puppi/jobs";
/// A scheduler that says nothing for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Cluster {
    pub scheduler: Url,
    pub tell: Arc<dyn Fn(Ran) + Send + Sync>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Ran {
    /// Split between this many executors.
    Remotely(usize),
    /// For this reason.
    Locally(String),
    /// The cluster has no executor.
    NotYet,
}

pub(super) fn other_version(what: &str, its: &str, wanted: &str) -> Error {
    Error::invalid(format!("{what} is puppi {its}, and not {wanted}")).hint("install the same version on every machine")
}

/// Fails unless a scheduler of this version answers.
pub async fn greet(scheduler: &Url) -> Result<()> {
    ask(scheduler, Method::GET, Vec::new()).await.map(drop)
}

async fn ask(scheduler: &Url, method: Method, body: Vec<u8>) -> Result<Response> {
    let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
    let client =
        client.connect_timeout(CONNECT_TIMEOUT).read_timeout(SILENCE).build().context("cannot make a client")?;
    let address = setting::address(scheduler);
    let request = client.request(method, format!("http://{address}{JOBS_PATH}")).header(VERSION_HEADER, VERSION);
    let answer = request.body(body).send().await.map_err(|error| unreachable(scheduler, &error))?;
    match answer.headers().get(VERSION_HEADER).map(|own| String::from_utf8_lossy(own.as_bytes())) {
        None => Err(Error::invalid(format!("the server at {address} is not puppi's scheduler"))
            .hint("start one with `puppi cluster scheduler`, in place of Ballista's own")),
        Some(its) if its != VERSION => Err(other_version(&format!("the scheduler at {address}"), &its, VERSION)),
        _ if answer.status().is_success() => Ok(answer),
        _ => {
            Err(Error::failed(format!("the scheduler refused the query: {}", answer.text().await.unwrap_or_default())))
        }
    }
}

fn unreachable(scheduler: &Url, error: &reqwest::Error) -> Error {
    setting::unreachable("the Ballista scheduler", scheduler, Some(root_cause(error)))
}

/// The rows that tasks gave, and the files that they wrote.
type Given = (Vec<arrow::array::RecordBatch>, Vec<Stored>);

impl Cluster {
    pub(crate) async fn answer(
        &self,
        sql: &Sql,
        question: Question,
        tables: &Tables,
    ) -> Result<Vec<Vec<Value<'static>>>> {
        match self.run(sql, question, tables, None).await? {
            (rows, None) => rows.collect().await,
            (rows, Some((batches, _))) => batches.iter().map(|batch| rows.values(batch)).flatten_ok().collect(),
        }
    }

    pub(crate) async fn write(
        &self,
        sql: &Sql,
        question: Question,
        tables: &Tables,
        output: &Output<'_>,
    ) -> Result<Written> {
        let parts = match self.run(sql, question, tables, Some(output)).await? {
            (rows, None) => return rows.write(output).await,
            (_, Some((_, parts))) => parts,
        };
        let contents = parts.iter().map(|part| part.content).collect_vec();
        let all = parts.into_iter().flat_map(|part| part.files).map(|data| output.staging.adopt(data)).collect_vec();
        // A slice that gave no rows has a file of none, which only an empty table needs.
        let (mut files, empty): (Vec<_>, Vec<_>) = all.into_iter().partition(|file| file.data.rows > 0);
        files.extend(empty.iter().take(usize::from(files.is_empty())).cloned());
        output.staging.discard(|path| empty.iter().any(|own| own.data.path == path) && files[0].data.path != path);
        let is_there = async |file: &puppi_table::StoredFile| CheckedFile::new(file.clone()).footer().await.map(drop);
        futures::future::try_join_all(files.iter().map(is_there)).await.map_err(|error| {
            error.within("an executor's file cannot be read here").hint("give the executors the same AWS_* variables")
        })?;
        let observed = Table::joining(files.clone(), None)?.observed().clone();
        output.progress.add(observed.rows);
        let content = contents.iter().exactly_one().map_or_else(|_| Digest::of_value(&contents), |only| *only);
        Ok(Written { observed, content, files, ..Written::default() })
    }

    /// The query as it is planned here, and what the cluster gave unless it is to run here.
    async fn run(
        &self,
        sql: &Sql,
        question: Question,
        tables: &Tables,
        output: Option<&Output<'_>>,
    ) -> Result<(Rows, Option<Given>)> {
        let (now, plan) = (chrono::Utc::now(), question.plan(sql)?);
        let rows = sql.start_at(now, &plan, tables, &[])?;
        output.map(|_| rows.check_names()).transpose()?;
        let read: Vec<_> = plan
            .tables(tables)
            .into_iter()
            .unique()
            .map(|name| Ok::<_, Error>((name, tables.read_by(name)?)))
            .try_collect()?;
        let locally = |why: String| (self.tell)(Ran::Locally(why));
        let storage = match storage(&read, output) {
            _ if rows.shown != Shown::Rows => Err("it asks for its own plan".into()),
            found => found,
        };
        let storage = match storage {
            Ok(storage) => storage,
            Err(why) => return Ok((rows, None)).inspect(|_| locally(why)),
        };
        let work = Work {
            question,
            settings: sql.settings.clone(),
            now,
            splits_everything: sql.splitting.rows_for_each == 0,
            storage: match storage {
                Some(own) => own.url().zip(Some(own.owner().await?)),
                None => None,
            },
            tables: read
                .iter()
                .map(|(name, table)| (name.trim_end_matches(crate::ANNOTATED).to_owned(), table.description()))
                .collect(),
            plan: rows.execution.query.digest(),
            output: output.map(|own| Files {
                naming: own.staging.naming().clone(),
                declared: own.declared.cloned(),
                in_one_piece: own.in_one_piece,
            }),
        };
        let work = serde_json::value::to_raw_value(&work).context("cannot send the query")?;
        let stages = match Work::read(&work).and_then(|sent| sent.planned(sql, storage)) {
            Ok((_, stages)) => stages.iter().map(|stage| stage.most_slices(sql.splitting.rows_for_each)).collect(),
            Err(error) => return Ok((rows, None)).inspect(|_| locally(error.message)),
        };
        let tasks = self.send(&Job { work: work.into(), stages }).await?;
        given(&tasks, output).map(|given| (rows, Some(given)))
    }

    /// The job stops when this is dropped, since its connection closes.
    async fn send(&self, job: &Job) -> Result<Vec<Vec<Message>>> {
        let mut answer =
            ask(&self.scheduler, Method::POST, serde_json::to_vec(job).context("cannot send the query")?).await?;
        let mut unread = Vec::new();
        while let Some(bytes) = answer.chunk().await.map_err(|error| unreachable(&self.scheduler, &error))? {
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                unread.extend(piece);
                if !piece.ends_with(b"\n") {
                    continue;
                }
                match serde_json::from_slice(&std::mem::take(&mut unread))
                    .context("cannot read the scheduler's answer")?
                {
                    Reply::Working { executors: 0 } => (self.tell)(Ran::NotYet),
                    Reply::Working { .. } => {}
                    Reply::Done { executors: 0, tasks } => return Ok(tasks),
                    Reply::Done { executors, tasks } => {
                        return Ok(tasks).inspect(|_| (self.tell)(Ran::Remotely(executors)));
                    }
                }
            }
        }
        Err(setting::unreachable("the Ballista scheduler", &self.scheduler, Some("it closed the connection")))
    }
}

/// The one bucket that a query reads and writes, if it needs one. Otherwise, why the cluster cannot reach its files.
fn storage<'a>(read: &[(&str, &'a Table)], output: Option<&'a Output>) -> Result<Option<&'a Storage>, String> {
    let mut found = output.map(|own| own.staging.storage());
    if found.is_some_and(|own| own.url().is_none()) {
        return Err("the cluster can write only to `storage` in S3".into());
    }
    for (name, table) in read {
        if table
            .files()
            .any(|file| file.storage.url().is_none() || file.storage.url() != found.get_or_insert(&file.storage).url())
        {
            return Err(format!("{name} is not in S3"));
        }
    }
    Ok(found)
}

/// Fails if any task did, and then leaves the others' files to be removed with the write's.
fn given(tasks: &[Vec<Message>], output: Option<&Output>) -> Result<Given> {
    let (mut given, mut failed) = (Given::default(), None);
    for messages in tasks {
        let mut outcome = Err(lost("its rows end too soon"));
        for message in messages {
            match message.content()? {
                Content::Rows(rows) => given.0.push(rows),
                Content::End(own) => outcome = own,
            }
        }
        failed = failed.or(outcome.map(|stored| given.1.extend(stored)).err());
    }
    let Some(error) = failed else { return Ok(given) };
    given.1.into_iter().flat_map(|part| part.files).for_each(|file| _ = output.map(|own| own.staging.adopt(file)));
    Err(error)
}
