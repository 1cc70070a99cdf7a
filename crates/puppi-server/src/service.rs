//! What all requests and the scheduler share.

use std::sync::Arc;
use std::time::Duration;

use puppi_core::limits::QUERY_SECONDS;
use puppi_core::state::attempt::RunStatus;
use puppi_core::user::User;
use puppi_core::wording::listed;
use puppi_core::{Context, Digest, Environment, Error, Result};
use puppi_engine::{OperationContext, Project, Report, Started};
use subtle::ConstantTimeEq;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::http::layout::Layouts;

/// Requests that read rows wait beyond this many, which bounds their memory.
const OPERATIONS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Service {
    pub project: Project,
    /// That of the server's own token, which is an admin's.
    own_token: Digest,
    pub stop: CancellationToken,
    pub layouts: Arc<Layouts>,
    /// The threads that operations run on. Requests and the scheduler have others.
    for_rows: Handle,
    tasks: TaskTracker,
    operations: Arc<Semaphore>,
}

impl Service {
    pub fn new(project: Project, own_token: &str, stop: CancellationToken, for_rows: Handle) -> Self {
        Self {
            project,
            own_token: Digest::of(own_token),
            stop,
            for_rows,
            layouts: Arc::default(),
            tasks: TaskTracker::new(),
            operations: Semaphore::new(OPERATIONS_AT_ONCE).into(),
        }
    }

    /// `None` if it is nobody's token.
    pub async fn user_of(&self, token: &str) -> Result<Option<User>> {
        // Digests have one length, so the time taken tells nothing of the token.
        match self.own_token.0.ct_eq(&Digest::of(token).0).into() {
            true => Ok(Some(self.project.user().clone())),
            false if token.is_empty() => Ok(None),
            false => self.project.user_of(token).await,
        }
    }

    pub fn for_user(&self, user: User) -> Self {
        Self {
            project: self.project.for_operation(OperationContext { user, ..self.project.context().clone() }),
            ..self.clone()
        }
    }

    pub fn for_clients(&self) -> Result<Self> {
        Ok(Self { project: self.project.for_clients()?, ..self.clone() })
    }

    /// It fails if there is no such environment.
    pub async fn in_environment(&self, name: &Environment) -> Result<Self> {
        let project = self.project.in_environment(name);
        project.check_environment().await.map(|()| Self { project, ..self.clone() })
    }

    pub fn for_operation(&self) -> Project {
        self.project.for_operation(self.project.context().clone())
    }

    /// Does a read that stops if its client goes away or its time is up, and gives its warnings too.
    pub async fn read<T, F>(&self, read: impl FnOnce(Project) -> F) -> Result<(T, Vec<String>)>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (note, warnings) = std::sync::mpsc::channel();
        let reporter = Arc::new(move |report: Report<'_>| {
            if let Report::Warning(warning) = report {
                let _ = note.send(warning.to_owned());
            }
        });
        let project = self.project.for_operation(OperationContext { reporter, ..self.project.context().clone() });
        let (work, stop) = (read(project.clone()), self.stop.child_token());
        let _stops_with_the_request = stop.clone().drop_guard();
        let limited = async move {
            let outcome =
                tokio::time::timeout(Duration::from_secs(QUERY_SECONDS), stop.run_until_cancelled(work)).await;
            let late = |_| {
                Error::failed(format!(
                    "the query was stopped after {QUERY_SECONDS} seconds, which is the server's limit"
                ))
                .hint("`puppi query` has none")
            };
            outcome.map_err(late)?.ok_or_else(Error::interrupted)?
        };
        Ok((self.finish(project, limited).await?, warnings.try_iter().collect()))
    }

    /// Does an operation to its end, even if its client goes away, and then lets go of what it read.
    pub async fn operate<T, F>(&self, operation: impl FnOnce(Project) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let project = self.for_operation();
        self.finish(project.clone(), operation(project)).await
    }

    async fn finish<T: Send + 'static>(
        &self,
        project: Project,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.operations.acquire().await;
        let task = self.tasks.spawn_on(async move { (work.await, project.leave().await).0 }, &self.for_rows);
        task.await.context("puppi met a fault of its own")?
    }

    /// Builds a run in the background. `project` is the operation that started it.
    pub fn follow(&self, project: Project, started: Started) {
        let run = async move {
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
        };
        self.tasks.spawn_on(run, &self.for_rows);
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
