//! What one attempt works with: the producer of its rows, and the worker and SQL that its checks use.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use parking_lot::Mutex;
use puppi_core::declare::asset::{Asset, Compute, Producer, Role};
use puppi_core::declare::incremental::CURSOR_PARAMETER;
use puppi_core::declare::setting::parse_scheduler_url;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::reads::{EVERY_PACKAGE, Reads};
use puppi_core::wording::listed;
use puppi_core::{Error, Result};
use puppi_runtime::node::{Session, Traces};
use puppi_sql::{Cluster, Output, Ran, Sql, Tables};
use puppi_table::{Progress, Staging, TableWriter, Written};

use super::Log;
use super::base::BaseWrite;
use super::context::RunContext;
use super::host::AttemptHost;

/// Where one asset is produced and checked. It takes a Node worker only if it has code to run.
pub(crate) struct AttemptContext<'a> {
    pub context: &'a RunContext,
    pub asset: &'a Asset,
    pub base: BaseWrite,
    pub progress: Progress,
    pub host: Arc<AttemptHost>,
    session: Option<Session>,
    started: SystemTime,
    /// What a model's code read, once its worker has ended.
    pub reads: Option<Reads>,
    /// Where its SQL has been said to run.
    told: Arc<Mutex<HashSet<Ran>>>,
}

impl<'a> AttemptContext<'a> {
    pub async fn new(
        context: &'a RunContext,
        asset: &'a Asset,
        inputs: Tables,
        base: BaseWrite,
        log: Arc<Log>,
    ) -> Result<Self> {
        let (progress, cursor) = (Progress::default(), base.cursor(asset).await?);
        let host = Arc::new(AttemptHost::new(context, asset, inputs, cursor, log, progress.clone()));
        Ok(Self {
            context,
            asset,
            base,
            progress,
            host,
            session: None,
            started: SystemTime::now(),
            reads: None,
            told: Arc::default(),
        })
    }

    pub async fn session(&mut self) -> Result<&mut Session> {
        let session = match self.session.take() {
            Some(session) => session,
            None => {
                // Packages are looked at before they are loaded, so that one that changes meanwhile counts as changed.
                self.packages().iter().for_each(|name| _ = self.context.outside.package(name));
                let session = self.context.workers().await?.begin(self.asset, self.host.clone()).await?;
                puppi_project::typescript::check_declared(self.asset, &session.declared).map(|()| session)?
            }
        };
        Ok(self.session.insert(session))
    }

    /// Kills the worker, whose code has thrown and may have left anything running.
    pub fn discard_session(&mut self) {
        self.session = None;
        self.host.volatile.store(true, Ordering::Relaxed);
    }

    /// The packages whose change makes a run build the asset again.
    fn packages(&self) -> BTreeSet<String> {
        match &self.asset.packages {
            _ if self.asset.role == Role::Source => BTreeSet::new(),
            Some(reached) => reached.iter().cloned().collect(),
            None => [EVERY_PACKAGE.to_owned()].into(),
        }
    }

    /// Ends the worker and notes what its code read. It fails if the code threw after it had returned.
    pub async fn end_session(&mut self) -> Result<()> {
        let Some(session) = self.session.take() else { return Ok(()) };
        let Traces { variables, mut files, file_times, volatile, volatile_at_load } = session.end().await?;
        if self.asset.role == Role::Source {
            return Ok(());
        }
        // A deploy that lists an asset's packages has also told whether it reaches such top-level code.
        self.host.volatile.fetch_or(volatile || volatile_at_load && self.asset.packages.is_none(), Ordering::Relaxed);
        if volatile {
            let what = "the clock, random numbers, the network or another process";
            self.host.log.keep(LogLevel::Debug, format!("its code read {what}, so no run skips it"));
        }
        files.extend(self.context.manifest.left_out.iter().cloned());
        let mut reads = Reads { variables, files, file_times, packages: self.packages(), digest: None };
        reads.digest = self.context.outside.digest_as_read(&reads, self.started);
        self.reads = Some(reads);
        Ok(())
    }

    /// Every kind of producer ends in the same value: the files written, and the columns observed.
    pub async fn produce(&mut self, staging: Arc<Staging>) -> Result<Written> {
        let schema = self.asset.schema();
        match &self.asset.producer {
            Producer::Script => {
                *self.host.writer.lock().await = Some(TableWriter::new(staging, Progress::default()));
                let cursor = self.host.cursor.clone();
                self.session().await?.run(cursor.as_ref()).await?;
                let writer = self.host.writer.lock().await.take();
                writer.ok_or_else(|| Error::failed("the write was closed early"))?.finish(schema).await
            }
            Producer::Sql(text) => self.select(text, staging).await.map_err(|error| {
                error.within(format!("in the SQL of {} ({})", self.asset.key, self.asset.declared_at))
            }),
            Producer::File(source) => {
                let access = self.context.file_access(&source.path).await?;
                let holds = self.asset.incremental.as_ref().map(|_| self.base.files_read());
                let schema = self.base.reading_schema(self.asset);
                let read =
                    puppi_connect::files::read(&access, source, schema.as_ref(), holds, staging, self.progress.clone())
                        .await?;
                read.detected.into_iter().for_each(|note| self.host.log.add(LogLevel::Info, note));
                if !read.changed.is_empty() {
                    self.host.log.warn(format!(
                        "{} has changed since it was published, and is not read again; \
                         `puppi run --full-refresh {}` starts again from the files that are there now",
                        listed(&read.changed),
                        self.asset.key
                    ));
                }
                Ok(read.written)
            }
            Producer::Postgres { url, query } => {
                let (url, writer) =
                    (self.context.secrets.resolve(url)?, TableWriter::new(staging, self.progress.clone()));
                let written =
                    puppi_connect::postgres::read(&url, query, self.asset, self.host.cursor.as_ref(), writer).await?;
                if query.contains(CURSOR_PARAMETER) {
                    self.warn_if_stuck(&written);
                }
                Ok(written)
            }
            Producer::Delivery(_) => Err(Error::failed("a destination produces no rows")),
        }
    }

    /// SQL for the asset's query and its built-in checks, on its cluster if it has one. The log says where they ran.
    pub async fn sql(&self) -> Result<Sql> {
        let (sql, RunContext { manifest, secrets, .. }) = (self.host.sql().await?, self.context);
        let compute = self.asset.compute.as_ref().or(manifest.config.compute.as_ref());
        let Some(Compute::Ballista(url)) = compute.filter(|_| !self.context.is_local()) else { return Ok(sql) };
        let scheduler = secrets
            .resolve(url)
            .and_then(|url| parse_scheduler_url(&url))
            .map_err(|error| error.within("compute.ballista"))?;
        let (log, told) = (self.host.log.clone(), self.told.clone());
        let tell = move |ran: Ran| match ran {
            _ if !told.lock().insert(ran.clone()) => {}
            Ran::Remotely => log.add(LogLevel::Debug, "SQL ran on the Ballista cluster".into()),
            Ran::Locally(why) => log.add(LogLevel::Warn, format!("SQL runs locally, since {why}")),
        };
        Ok(sql.on(Cluster { scheduler, tell: Arc::new(tell) }))
    }

    async fn select(&self, text: &str, staging: Arc<Staging>) -> Result<Written> {
        let (asset, sql) = (self.asset, self.sql().await?);
        let query = sql.parse(text)?;
        // A source is the same when its rows are, so its order must not depend on how the query was split.
        // A batch is one file, which knows its own columns.
        let in_one_piece = asset.role == Role::Source || asset.incremental.is_some();
        let target = Output { staging, progress: self.progress.clone(), declared: asset.schema(), in_one_piece };
        let written = sql.write(&query, &self.host.tables(), &target).await?;
        if query.uses_cursor() {
            self.warn_if_stuck(&written);
        } else if self.base.opened.is_some() && asset.incremental.as_ref().is_some_and(|own| own.primary_key.is_empty())
        {
            self.host
                .log
                .warn("its query does not use $cursorFrom, so all the rows that it gives are added again".into());
        }
        Ok(written)
    }

    fn warn_if_stuck(&self, written: &Written) {
        if self.host.cursor.is_none() && written.observed.rows == 0 {
            let hint = "no row compares with null, so write `where $cursorFrom is null or ...`";
            self.host.log.warn(format!("the query gave no rows while $cursorFrom was null; {hint}"));
        }
    }

    /// Passes the outcome on. Code that is still running is told to stop, and then stopped.
    pub async fn finish<T>(mut self, outcome: Result<T>) -> Result<T> {
        if let Some(session) = self.session.take() {
            session.abort().await;
        }
        outcome
    }
}
