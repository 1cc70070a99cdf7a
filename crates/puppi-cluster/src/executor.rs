//! An executor, which joins its scheduler whenever that is there.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::executor_server::TERMINATING;
use ballista_executor::metrics::ExecutorMetricCollectionPolicy;
use futures::{StreamExt, stream};
use puppi_core::declare::setting;
use puppi_core::{Context, Error, Result};
use puppi_sql::cluster::{Executor, Message, greet};
use puppi_table::S3Access;
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::engine::Engine;
use crate::outputs::Location;
use crate::task_plan::{Assignment, Codec, Start};
use crate::{HEARTBEAT_SECONDS, MESSAGE_BYTES, listen};

/// It listens on `port` and the next one, or on two free ones if that is 0. `say` is told when it joins and when it waits.
/// A signal ends it, and must also cancel `stop`.
pub async fn serve(
    scheduler: &Url,
    (host, port): (&str, u16),
    stop: CancellationToken,
    say: impl Fn(String),
) -> Result<()> {
    if port == u16::MAX {
        return Err(Error::usage(format!("an executor takes its port and the next, and {port} is the last")));
    }
    let folder =
        tempfile::Builder::new().prefix("puppi-executor-").tempdir().context("cannot make a folder for tasks")?;
    let access = S3Access(std::env::vars().filter(|(name, _)| name.starts_with("AWS_")).collect());
    let start = starter(Executor::new(access, folder.path().to_owned())?);
    let mut is_waiting = false;
    while let Some(greeted) = stop.run_until_cancelled(greet(scheduler)).await {
        match greeted {
            Ok(()) => {
                let config = config(scheduler, (host, port), folder.path(), start.clone()).await?;
                let health = config.health.clone();
                let joined = async {
                    while !health.is_ready() {
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                    say(format!("Working for the scheduler at df://{}", setting::address(scheduler)));
                    std::future::pending().await
                };
                tokio::select! { ended = work(config) => ended, never = joined => never }
                    .unwrap_or_else(|error| say(error.message));
                is_waiting = false;
            }
            Err(error) if !error.may_pass() => return Err(error),
            Err(error) if !std::mem::replace(&mut is_waiting, true) => say(format!("{}; trying again", error.message)),
            Err(_) => {}
        }
        stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(250))).await;
    }
    Ok(())
}

/// Tasks run on the threads of the caller, which are for rows.
fn starter(executor: Executor) -> Start {
    let (executor, threads) = (Arc::new(executor), Handle::current());
    Arc::new(move |Assignment { task, earlier }| {
        let (executor, (out, mut given)) = (executor.clone(), mpsc::channel(2));
        let read =
            move |stage: usize| earlier.get(stage).into_iter().flatten().cloned().map(Location::messages).collect();
        let running =
            AbortOnDropHandle::new(threads.spawn(async move { executor.run(task, Arc::new(read), out).await }));
        let panic = async {
            running.await.err().map(|error| Message::of_error(Error::of("puppi met a fault of its own", error)))
        };
        stream::poll_fn(move |context| given.poll_recv(context))
            .chain(stream::once(panic).filter_map(async |own| own))
            .boxed()
    })
}

async fn config(
    scheduler: &Url,
    (host, port): (&str, u16),
    folder: &Path,
    start: Start,
) -> Result<ExecutorProcessConfig> {
    let ((_first, rows), (_second, tasks)) = (listen(host, port).await?, listen(host, port + port.min(1)).await?);
    let bind_host = if rows.is_ipv6() { format!("[{}]", rows.ip()) } else { rows.ip().to_string() };
    let endpoint = format!("http://{}", setting::address(scheduler));
    Ok(ExecutorProcessConfig {
        // With none, the scheduler takes the address that the executor calls it from.
        external_host: Some(bind_host.clone()).filter(|_| !rows.ip().is_unspecified()),
        bind_host,
        port: rows.port(),
        grpc_port: tasks.port(),
        scheduler_host: scheduler.host_str().unwrap_or_default().to_owned(),
        scheduler_port: scheduler.port().unwrap_or_default(),
        // The scheduler does not know under which name the executors reach it.
        override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(endpoint.parse()?))),
        override_physical_codec: Some(Arc::new(Codec { start: Some(start), ..Codec::default() })),
        override_execution_engine: Some(Arc::new(Engine)),
        work_dir: Some(folder.join("rows").display().to_string()),
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        metric_collection_policy: ExecutorMetricCollectionPolicy::Off,
        grpc_max_decoding_message_size: MESSAGE_BYTES,
        grpc_max_encoding_message_size: MESSAGE_BYTES,
        ..ExecutorProcessConfig::default()
    })
}

/// Until the scheduler is lost or gives this executor up, or a signal comes. Ballista has threads of its own, so that busy
/// tasks delay no heartbeat, and they end with it.
async fn work(config: ExecutorProcessConfig) -> Result<()> {
    TERMINATING.store(false, Ordering::Release);
    let threads = Builder::new_multi_thread().worker_threads(2).enable_all().build().context("cannot start threads")?;
    let ended = threads.spawn(start_executor_process(Arc::new(config))).await;
    threads.shutdown_background();
    ended.context("the executor stopped")?.context("the executor stopped")
}
