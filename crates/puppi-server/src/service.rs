//! What all requests and the scheduler share.

use puppi_core::state::attempt::RunStatus;
use puppi_core::wording::listed;
use puppi_core::{Context, Error, Result};
use puppi_engine::{Project, Report, Started};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::http::layout::Layouts;

/// Requests that read rows wait their turn beyond this many, which bounds their memory.
const VISITS: usize = 8;

pub struct Service {
    pub project: Project,
    pub stop: CancellationToken,
    pub layouts: Layouts,
    tasks: TaskTracker,
    visits: Semaphore,
}

impl Service {
    pub fn new(project: Project, stop: CancellationToken) -> Self {
        Self { project, stop, layouts: Layouts::default(), tasks: TaskTracker::new(), visits: Semaphore::new(VISITS) }
    }

    /// Does an operation to its end, even if its client goes away, and then lets go of what it read.
    pub async fn visit<T, F>(&self, operation: impl FnOnce(Project) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let _turn = self.visits.acquire().await;
        let project = self.project.for_operation();
        let work = operation(project.clone());
        let task = self.tasks.spawn(async move { (work.await, project.leave().await).0 });
        task.await.context("puppi met a fault of its own")?
    }

    /// Builds a run in the background. `project` is the visit that started it.
    pub fn follow(&self, project: Project, started: Started) {
        self.tasks.spawn(async move {
            let name = started.id().map(|id| format!("run {id}")).unwrap_or_default();
            match started.finish().await {
                Ok(outcome) if outcome.run.status == RunStatus::Success => {
                    project.report(Report::Notice(&format!("{name} succeeded")))
                }
                Ok(outcome) => {
                    let unbuilt = outcome.attempts.iter().filter(|attempt| !attempt.status.is_good());
                    let keys = listed(unbuilt.map(|attempt| &attempt.asset));
                    project.report(Report::Warning(&format!("{name} did not build {keys}")));
                }
                Err(error) => project.report(Report::Warning(&error.within(name).to_string())),
            }
            project.leave().await;
        });
    }

    pub fn warn(&self, error: &Error) {
        self.project.report(Report::Warning(&error.to_string()));
    }

    /// Waits for cancelled runs to record that they were.
    pub async fn wind_down(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}
