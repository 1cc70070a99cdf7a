//! The record of an attempt while it goes on, and how each ending shows in it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use puppi_catalog::Transaction;
use puppi_core::plan::decision::Decision;
use puppi_core::state::attempt::{Attempt, AttemptStatus, LogLevel};
use puppi_core::state::materialization::Materialization;
use puppi_core::{Error, ErrorKind, Hint, Result, RunId, Stop};
use tokio_util::sync::CancellationToken;

use super::Log;
use super::checked_write::CheckedWrite;

/// How soon an attempt shows in the catalog as running. A quicker one is written once, when it ends.
pub(super) const FIRST_HEARTBEAT: Duration = Duration::from_millis(50);

/// An attempt in progress.
#[derive(Clone)]
pub(super) struct AttemptRecord {
    pub place: usize,
    pub attempt: Attempt,
    pub log: Arc<Log>,
    /// Whether it failed in a way that another attempt might not.
    pub may_pass: bool,
    /// When it had its asset to itself, from which its time limit counts.
    pub began: Instant,
    /// Cancelled if it loses its lock on the asset.
    pub lock_lost: CancellationToken,
    /// It is of one partition. Only its log is saved, and the attempt's own record sums up the rest.
    pub is_of_partition: bool,
}

impl AttemptRecord {
    pub fn end(&mut self, status: AttemptStatus) {
        (self.attempt.status, self.attempt.finished_at) = (status, Some(Utc::now()));
    }

    pub fn has_ended(&self) -> bool {
        self.attempt.status != AttemptStatus::Running
    }

    /// It goes on after a write.
    pub fn resume(&mut self) {
        (self.attempt.status, self.attempt.finished_at, self.may_pass) = (AttemptStatus::Running, None, false);
    }

    /// Ends it with a held write, which may be an earlier attempt's. A local run's has no id.
    pub fn end_held(&mut self, held: &Materialization, is_stored: bool) {
        let Attempt { materialization, rows, batch, checks, .. } = &mut self.attempt;
        (*materialization, *rows, *batch) =
            (is_stored.then_some(held.id), Some(held.write.observed.rows), Some(held.write.batch()));
        *checks = held.status.verdicts.checks().to_vec();
        self.end(AttemptStatus::FailedByCheck);
    }

    fn explain(&mut self, error: &Error) {
        let Hint(steps) = self.log.mask(error.clone()).hint;
        self.attempt.error = Some(self.log.clean(error.to_string()));
        self.attempt.steps = if steps.iter().any(|step| step.action.is_some()) { steps } else { Vec::new() };
    }

    pub fn stop(&mut self, stop: &Stop) {
        let (status, error) = match stop {
            Stop::Blocked(reason) => (AttemptStatus::Blocked, reason),
            Stop::Failed(error) if error.kind == ErrorKind::Interrupted => (AttemptStatus::Cancelled, error),
            Stop::Failed(error) => (AttemptStatus::Failed, error),
        };
        self.explain(error);
        if status == AttemptStatus::Failed {
            self.log.keep(LogLevel::Error, self.attempt.error.clone().unwrap_or_default());
        }
        (self.attempt.materialization, self.may_pass) = (None, status == AttemptStatus::Failed && error.may_pass());
        self.end(status);
    }

    /// Ends the attempt by the decision on its write. If a check threw, the write is kept only where another check holds it.
    pub fn judged(&mut self, checked: &CheckedWrite, decision: &Decision) -> Result<(), Stop> {
        let verdicts = &checked.candidate.verdicts;
        match decision {
            Decision::Blocked(reason) => return Err(Stop::Blocked(reason.clone())),
            Decision::Store { note } => note.iter().for_each(|note| self.explain(note)),
            Decision::Unchanged => {}
        }
        self.attempt.checks = verdicts.checks().to_vec();
        match &checked.thrown {
            Some(error) if verdicts.has_blocking_failure() => self.stop(&error.clone().into()),
            Some(error) => return Err(error.clone().into()),
            None => {
                self.end(if verdicts.quarantined() { AttemptStatus::FailedByCheck } else { AttemptStatus::Success })
            }
        }
        if checked.may_set_aside && !verdicts.quarantined() {
            *self.attempt.set_aside.get_or_insert(0) += checked.candidate.write.set_aside.read;
        }
        self.attempt.rows = Some(checked.candidate.write.observed.rows);
        self.attempt.batch = checked.candidate.write.increment.as_ref().map(|increment| increment.batch);
        Ok(())
    }

    pub async fn save(&self, catalog: &mut Transaction, run: RunId) -> Result<()> {
        if !self.is_of_partition {
            catalog.put_attempt(run, self.place, &self.attempt).await?;
        }
        catalog.add_log(run, &self.log.take_unsaved()).await
    }
}
