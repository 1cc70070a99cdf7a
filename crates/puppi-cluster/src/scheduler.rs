//! The scheduler's one port: Ballista's service for the executors, and puppi's for the senders of jobs.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{FutureExt, StreamExt, stream};
use puppi_core::{Context, Result};
use puppi_sql::cluster::{JOBS_PATH, Reply, VERSION, VERSION_HEADER};
use tokio::net::TcpListener;

use crate::jobs::Jobs;
use crate::task_plan::Codec;
use crate::{HEARTBEAT_SECONDS, MESSAGE_BYTES, listen};

pub struct Scheduler {
    listener: TcpListener,
    pub address: SocketAddr,
    jobs: Jobs,
}

impl Scheduler {
    pub async fn bind(host: &str, port: u16) -> Result<Self> {
        const FAILED: &str = "cannot start the scheduler";
        let (listener, address) = listen(host, port).await?;
        let config = SchedulerConfig {
            bind_port: address.port(),
            override_physical_codec: Some(Arc::new(Codec::default())),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: 5 * HEARTBEAT_SECONDS,
            expire_dead_executor_interval_seconds: 1,
            // A job does its own waiting, and removes its own rows.
            no_executors_grace_period_seconds: 3600,
            finished_job_data_clean_up_interval_seconds: 0,
            finished_job_state_clean_up_interval_seconds: 5,
            grpc_client_max_message_size: MESSAGE_BYTES,
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await.context(FAILED)?;
        let (executors, session) =
            (cluster.cluster_state(), SessionContext::new_with_config(SessionConfig::new_with_ballista()));
        let ballista = create_scheduler(cluster, Arc::new(config)).await.context(FAILED)?;
        Ok(Self { listener, address, jobs: Jobs { ballista, executors, session: Arc::new(session) } })
    }

    pub async fn serve(self) -> Result<()> {
        let own: axum::routing::MethodRouter<Jobs> =
            get(async || ()).post(run).layer(middleware::from_fn(of_one_version));
        let own = own.layer(DefaultBodyLimit::max(MESSAGE_BYTES as usize)).with_state(self.jobs.clone());
        let routes = tonic::service::Routes::new(SchedulerGrpcServer::new(self.jobs.ballista)).into_axum_router();
        let routes = routes.layer(middleware::from_fn(only_from_executors)).route(JOBS_PATH, own);
        let listener = axum::serve::ListenerExt::tap_io(self.listener, |own| _ = own.set_nodelay(true));
        axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>())
            .await
            .context("the scheduler stopped")
    }
}

/// Ballista's own clients could have the executors read and write any file, and its own SQL gives other values.
async fn only_from_executors(request: Request, next: Next) -> Response {
    const CALLS: [&str; 4] = ["/RegisterExecutor", "/HeartBeatFromExecutor", "/UpdateTaskStatus", "/ExecutorStopped"];
    match CALLS.iter().any(|call| request.uri().path().ends_with(call)) {
        true => next.run(request).await,
        false => {
            tonic::Status::unimplemented("this scheduler takes jobs only from a puppi of its own version").into_http()
        }
    }
}

async fn of_one_version(request: Request, next: Next) -> Response {
    let mut response = match request.headers().get(VERSION_HEADER).is_some_and(|its| its == VERSION) {
        true => next.run(request).await,
        false => (StatusCode::CONFLICT, format!("this scheduler is puppi {VERSION}")).into_response(),
    };
    response.headers_mut().insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
    response
}

/// The job runs as long as its answer is being read.
async fn run(State(jobs): State<Jobs>, body: axum::body::Bytes) -> Result<Body, (StatusCode, String)> {
    let job = serde_json::from_slice(&body).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let running = Some(jobs.clone().run(job).boxed());
    let replies = stream::unfold((jobs, running), async |(jobs, running)| {
        let mut running = running?;
        Some(match tokio::time::timeout(Duration::from_secs(1), &mut running).await {
            Ok(done) => (done, (jobs, None)),
            Err(_) => (Reply::Working { executors: jobs.executor_count() }, (jobs, Some(running))),
        })
    });
    Ok(Body::from_stream(replies.map(|reply| serde_json::to_string(&reply).map(|line| line + "\n"))))
}
