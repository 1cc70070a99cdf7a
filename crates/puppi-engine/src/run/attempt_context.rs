//! What one attempt works with: its inputs and base, the user's code, and SQL.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use parking_lot::Mutex;
use puppi_connect::Variables;
use puppi_core::declare::asset::{Asset, Compute, Role};
use puppi_core::declare::producer::Producer;
use puppi_core::declare::setting::parse_scheduler_url;
use puppi_core::judge::result::CheckResult;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::materialization::InputVersion;
use puppi_core::state::reads::{EVERY_PACKAGE, Reads};
use puppi_core::{AssetKey, Error, Result};
use puppi_runtime::{Session, Traces};
use puppi_sql::{Cluster, Ran, Sql};
use puppi_table::{Progress, Staging, TableWriter, Written};

use super::base::BaseWrite;
use super::context::RunContext;
use super::cores::Turn;
use super::file_queue::FileQueue;
use super::host::AttemptHost;
use super::partitions::work::PartitionWork;
use super::profiled::Profiled;
use super::{Inputs, Log};

/// Where one asset is produced and checked. It starts a runtime only if it has code to run.
pub(crate) struct AttemptContext<'a> {
    pub context: &'a RunContext,
    pub asset: &'a Asset,
    pub inputs: BTreeMap<AssetKey, InputVersion>,
    pub base: BaseWrite,
    /// For an incremental file source, the files that it has yet to take.
    pub files: Option<FileQueue>,
    pub partition: Option<PartitionWork>,
    /// The undeclared checks that failed while the rows were made.
    pub faults: Vec<CheckResult>,
    /// What `drift` saw of the write that was last checked.
    pub profiled: Profiled,
    pub progress: Progress,
    /// Where its SQL runs.
    pub compute: Option<&'a Compute>,
    /// For a large query, its turn on the run's cores.
    pub turn: Option<Turn>,
    pub host: Arc<AttemptHost>,
    session: Option<Box<dyn Session>>,
    started: SystemTime,
    /// What a model's code read, once its session has ended.
    pub reads: Option<Reads>,
    /// Where its SQL has been said to run.
    told: Arc<Mutex<HashSet<Ran>>>,
}

impl<'a> AttemptContext<'a> {
    pub async fn new(
        context: &'a RunContext,
        asset: &'a Asset,
        inputs: Inputs,
        base: BaseWrite,
        log: Arc<Log>,
    ) -> Result<Self> {
        let (progress, cursor) = (Progress::default(), base.cursor(asset).await?);
        let host = Arc::new(AttemptHost::new(context, asset, inputs.tables, (&base, cursor), log, progress.clone()));
        Ok(Self {
            context,
            asset,
            inputs: inputs.versions,
            base,
            files: None,
            partition: None,
            faults: Vec::new(),
            profiled: Profiled::default(),
            progress,
            compute: asset
                .compute
                .as_ref()
                .or(context.manifest.config.compute.as_ref())
                .filter(|_| !context.is_local()),
            turn: None,
            host,
            session: None,
            started: SystemTime::now(),
            reads: None,
            told: Arc::default(),
        })
    }

    pub async fn session(&mut self) -> Result<&mut Box<dyn Session>> {
        let session = match self.session.take() {
            Some(session) => session,
            None => {
                // Packages are looked at before they are loaded, so that one that changes meanwhile counts as changed.
                self.packages().iter().for_each(|name| _ = self.context.outside.package(&self.asset.language, name));
                let session =
                    self.context.runtime(&self.asset.language).await?.begin(self.asset, self.host.clone()).await?;
                session.declared().map_or(Ok(()), |declared| puppi_project::check_declared(self.asset, declared))?;
                session
            }
        };
        Ok(self.session.insert(session))
    }

    pub async fn run_code(&mut self, staging: Arc<Staging>) -> Result<Written> {
        let host = self.host.clone();
        *host.writer.lock().await = Some(TableWriter::new(staging, Progress::default()));
        self.session().await?.run(&host.given).await?;
        let writer = host.writer.lock().await.take();
        writer.ok_or_else(|| Error::failed("the write was closed early"))?.finish(self.asset.schema()).await
    }

    /// Stops code that has thrown and may have left anything running.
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

    /// Ends the session and notes what the code read. It fails if the code threw after it had returned.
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
        let mut reads = Reads {
            language: self.asset.language.clone(),
            variables,
            files,
            file_times,
            packages: self.packages(),
            digest: None,
        };
        reads.digest = self.context.outside.digest_as_read(&reads, self.started);
        self.reads = Some(reads);
        Ok(())
    }

    /// SQL for the asset's query and its built-in checks, on its cluster if it has one. The log says where they ran.
    pub async fn sql(&self) -> Result<Sql> {
        let (sql, secrets) = (self.host.sql().await?, &self.context.secrets);
        let Some(Compute::Ballista(url)) = self.compute else {
            return Ok(self.turn.as_ref().map_or(sql.clone(), |turn| sql.on_cores(turn.cores())));
        };
        let scheduler = secrets
            .resolve(url)
            .and_then(|url| parse_scheduler_url(&url))
            .map_err(|error| error.within("compute.ballista"))?;
        let (log, told) = (self.host.log.clone(), self.told.clone());
        let tell = move |ran: Ran| match ran {
            _ if !told.lock().insert(ran.clone()) => {}
            Ran::Remotely(1) => log.add(LogLevel::Debug, "SQL ran on the Ballista cluster".into()),
            Ran::Remotely(count) => {
                log.add(LogLevel::Debug, format!("SQL ran on the Ballista cluster, split between {count} executors"))
            }
            Ran::NotYet => log.add(LogLevel::Warn, "SQL waits, since the cluster has no executor".into()),
            Ran::Locally(why) => log.add(LogLevel::Warn, format!("SQL runs locally, since {why}")),
        };
        Ok(sql.on(Cluster { scheduler, tell: Arc::new(tell) }))
    }

    /// The rows of its inputs, if it is a query on this machine and they are enough to keep a core busy.
    pub fn rows_of_a_large_query(&self) -> Option<u64> {
        let is_here = matches!(self.asset.producer, Producer::Sql(_) | Producer::Template(_))
            && !matches!(self.compute, Some(Compute::Ballista(_)));
        Some(self.host.tables().rows()).filter(|rows| is_here && *rows >= puppi_sql::ROWS_FOR_A_CORE)
    }

    /// Tells code that is still running to stop, and then stops it.
    pub async fn stop_code(&mut self) {
        if let Some(session) = self.session.take() {
            session.abort().await;
        }
    }
}
