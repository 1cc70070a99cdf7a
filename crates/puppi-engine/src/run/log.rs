//! One attempt's log: masked, capped, shown as it comes and saved as it goes.

use std::sync::Arc;

use chrono::Utc;
use parking_lot::Mutex;
use puppi_core::state::attempt::{LogLevel, LogLine};
use puppi_core::{AssetKey, Error, limits};

use crate::secrets::Secrets;
use crate::{Project, Report};

pub(crate) struct Log {
    project: Project,
    secrets: Arc<Secrets>,
    asset: AssetKey,
    attempt: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    unsaved: Vec<LogLine>,
    lines: usize,
    bytes: usize,
    capped: bool,
}

impl Log {
    pub fn new(project: &Project, secrets: Arc<Secrets>, asset: &AssetKey, attempt: u32) -> Self {
        Self { project: project.clone(), secrets, asset: asset.clone(), attempt, state: Mutex::default() }
    }

    /// Text from user code, made fit to store.
    pub fn clean(&self, text: String) -> String {
        limits::clip(self.secrets.mask(text))
    }

    pub fn mask(&self, error: Error) -> Error {
        self.secrets.mask_error(error)
    }

    pub fn add(&self, level: LogLevel, message: String) {
        let mut state = self.state.lock();
        if state.capped {
            return;
        }
        state.capped = state.lines >= limits::LOG_LINES || state.bytes >= limits::LOG_BYTES;
        let line = match state.capped {
            true => self.line(
                LogLevel::Warn,
                format!(
                    "the log is capped at {} lines or {} MiB; the rest was dropped",
                    limits::LOG_LINES,
                    limits::LOG_BYTES >> 20
                ),
            ),
            false => self.line(level, self.clean(message)),
        };
        state.lines += 1;
        state.bytes += line.message.len();
        self.project.report(Report::Log(&line));
        state.unsaved.push(line);
    }

    /// A warning of the engine's own, which is shown even where log lines are not.
    pub fn warn(&self, message: String) {
        let message = self.clean(message);
        self.project.report(Report::Warning(&format!("{}: {message}", self.asset)));
        self.keep(LogLevel::Warn, message);
    }

    /// Saves a line that is reported in another way, whatever the cap.
    pub fn keep(&self, level: LogLevel, message: String) {
        self.state.lock().unsaved.push(self.line(level, message));
    }

    pub fn has_unsaved(&self) -> bool {
        !self.state.lock().unsaved.is_empty()
    }

    /// Masked again, for a secret that was asked for after a line had shown it.
    pub fn take_unsaved(&self) -> Vec<LogLine> {
        let lines = std::mem::take(&mut self.state.lock().unsaved);
        lines.into_iter().map(|line| LogLine { message: self.secrets.mask(line.message), ..line }).collect()
    }

    fn line(&self, level: LogLevel, message: String) -> LogLine {
        LogLine { asset: self.asset.clone(), attempt: self.attempt, at: Utc::now(), level, message }
    }
}

impl puppi_connect::SourceLog for Log {
    fn note(&self, message: String) {
        self.add(LogLevel::Info, message);
    }

    fn warn(&self, message: String) {
        Log::warn(self, message);
    }
}
