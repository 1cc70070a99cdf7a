//! Running a job's stages, one after another.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::JobId;
use ballista_core::serde::protobuf::{JobStatus, executor_status, job_status};
use ballista_scheduler::cluster::ClusterState;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use puppi_core::{Context, Error, Result};
use puppi_sql::cluster::{Job, Message, Reply, Slice, Task, VERSION, lost};
use tokio::sync::mpsc::{self, Receiver};

use crate::outputs::Location;
use crate::task_plan::{Assignment, TaskPlan};

/// A job fails once the cluster has had no executor for this long.
const PATIENCE: Duration = Duration::from_secs(20);
/// How often a job is started, if executors are lost with rows that it needs.
const TRIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Jobs {
    pub ballista: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    pub executors: Arc<dyn ClusterState>,
    pub session: Arc<SessionContext>,
}

/// A task that Ballista has. Dropping it stops the task, and removes what it gave.
struct Submitted {
    jobs: Jobs,
    id: JobId,
    /// Until it has ended.
    statuses: Option<Receiver<JobStatus>>,
}

impl Submitted {
    async fn outcome(&mut self) -> Result<Location> {
        let outcome = match &mut self.statuses {
            Some(statuses) => outcome(statuses).await,
            None => None,
        };
        self.statuses = None;
        outcome.ok_or_else(|| lost("its task did not finish"))
    }
}

async fn outcome(statuses: &mut Receiver<JobStatus>) -> Option<Location> {
    loop {
        match statuses.recv().await?.status {
            Some(job_status::Status::Successful(mut done)) => return Location::of(done.partition_location.pop()?),
            Some(job_status::Status::Failed(_)) => return None,
            _ => {}
        }
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        let (ballista, id, statuses) = (self.jobs.ballista.clone(), self.id.clone(), self.statuses.take());
        tokio::spawn(async move {
            // Ballista cannot cancel a job that it is still planning, so it is asked until the job has ended.
            if let Some(mut statuses) = statuses {
                while ballista.cancel_job(id.clone()).await.is_ok()
                    && tokio::time::timeout(PAUSE, outcome(&mut statuses)).await.is_err()
                {}
            }
            ballista.state.executor_manager.clean_up_job_data(id);
        });
    }
}

impl Jobs {
    pub fn executor_count(&self) -> usize {
        let statuses = self.executors.executor_heartbeats().into_values().filter_map(|own| own.status?.status);
        statuses.filter(|own| matches!(own, executor_status::Status::Active(_))).count()
    }

    pub async fn run(self, job: Job) -> Reply {
        let failed = |error| Reply::Done { executors: 0, tasks: vec![vec![Message::of_error(error)]] };
        let tries = async {
            for _ in 1..TRIES {
                match self.try_once(&job).await {
                    Ok(Reply::Done { tasks, .. }) if tasks.iter().flatten().any(Message::is_lost) => {}
                    Ok(done) => return done,
                    Err(_) => {}
                }
            }
            self.try_once(&job).await.unwrap_or_else(failed)
        };
        tokio::select! { reply = tries => reply, error = self.without_executors() => failed(error) }
    }

    async fn without_executors(&self) -> Error {
        let mut last_seen = tokio::time::Instant::now();
        while last_seen.elapsed() < PATIENCE {
            tokio::time::sleep(PAUSE).await;
            if self.executor_count() > 0 {
                last_seen = tokio::time::Instant::now();
            }
        }
        Error::unavailable(format!("the cluster has had no executor for {}s", PATIENCE.as_secs()))
            .hint("start one with `puppi cluster executor`")
    }

    async fn try_once(&self, job: &Job) -> Result<Reply> {
        let executors = self.executor_count().max(1) as u64;
        let stages: Vec<Vec<_>> = match executors == 1 || job.stages.is_empty() {
            true => vec![vec![None]],
            false => {
                let slices = |(place, most): (usize, &u64)| {
                    let count = executors.min(*most);
                    (0..count).map(|index| Some((place, Slice { index, count }))).collect()
                };
                job.stages.iter().enumerate().map(slices).collect()
            }
        };
        let (mut earlier, mut kept) = (Vec::new(), Vec::new());
        for slices in stages {
            let submit = |stage| {
                let task = Task { version: VERSION.to_owned(), work: job.work.clone(), stage };
                self.submit(Assignment { task, earlier: earlier.clone() })
            };
            let mut tasks = try_join_all(slices.into_iter().map(submit)).await?;
            earlier.push(try_join_all(tasks.iter_mut().map(Submitted::outcome)).await?);
            kept.push(tasks);
        }
        let read = |own: Location| own.messages().map(|own| own.unwrap_or_else(Message::of_error)).collect();
        let tasks = join_all(earlier.pop().into_iter().flatten().map(read)).await;
        Ok(Reply::Done { executors: kept.iter().map(Vec::len).max().unwrap_or(1), tasks })
    }

    async fn submit(&self, assignment: Assignment) -> Result<Submitted> {
        let (subscriber, statuses) = mpsc::channel(16);
        let submitted = self.ballista.submit_physical_plan(
            "",
            self.session.clone(),
            TaskPlan::new(assignment, None),
            Some(subscriber),
        );
        let id = submitted.await.context("the scheduler cannot take a task")?;
        Ok(Submitted { jobs: self.clone(), id, statuses: Some(statuses) })
    }
}
