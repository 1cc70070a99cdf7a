//! The record of an attempt while it goes on, and how each ending shows in it.

use std::sync::Arc;

use chrono::Utc;
use puppi_catalog::Transaction;
use puppi_core::plan::decision::Decision;
use puppi_core::state::attempt::{Attempt, AttemptStatus, LogLevel};
use puppi_core::{Error, Result, RunId};

use super::Log;
use super::checked::CheckedWrite;

/// An attempt in progress.
pub(super) struct AttemptRecord {
    pub place: usize,
    pub attempt: Attempt,
    pub log: Arc<Log>,
}

impl AttemptRecord {
    pub fn end(&mut self, status: AttemptStatus) {
        (self.attempt.status, self.attempt.finished_at) = (status, Some(Utc::now()));
    }

    pub fn fail(&mut self, status: AttemptStatus, error: &Error) {
        let message = self.log.clean(error.to_string());
        if status == AttemptStatus::Failed {
            self.log.keep(LogLevel::Error, message.clone());
        }
        (self.attempt.error, self.attempt.materialization) = (Some(message), None);
        self.end(status);
    }

    pub fn block(&mut self, reason: String) {
        self.attempt.error = Some(reason);
        self.end(AttemptStatus::Blocked);
    }

    /// Ends the attempt by the decision on its write. If a check threw, the write is kept only where another check holds it.
    pub fn judged(&mut self, checked: &CheckedWrite, decision: &Decision) -> Result<()> {
        let verdicts = &checked.candidate.verdicts;
        match decision {
            Decision::Blocked(reason) => {
                self.block(reason.clone());
                return Ok(());
            }
            Decision::Store { note } => self.attempt.error = note.clone(),
            Decision::Unchanged => {}
        }
        self.attempt.checks = verdicts.checks().to_vec();
        match &checked.thrown {
            Some(error) if verdicts.has_blocking_failure() => self.fail(AttemptStatus::Failed, error),
            Some(error) => return Err(error.clone()),
            None => {
                self.end(if verdicts.quarantined() { AttemptStatus::FailedByCheck } else { AttemptStatus::Success })
            }
        }
        self.attempt.rows = Some(checked.candidate.write.observed.rows);
        self.attempt.batch = checked.candidate.write.increment.as_ref().map(|increment| increment.batch);
        Ok(())
    }

    pub async fn save(&self, catalog: &mut Transaction, run: RunId) -> Result<()> {
        catalog.put_attempt(run, self.place, &self.attempt).await?;
        catalog.add_log(run, &self.log.take_unsaved()).await
    }
}
