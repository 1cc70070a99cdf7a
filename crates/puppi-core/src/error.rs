//! An error is a kind, a cause and a hint.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::Serialize;

use crate::wording::did_you_mean;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The request makes no sense.
    Usage,
    /// The request names something that does not exist.
    NotFound,
    /// The project's code or declarations do not load.
    Project,
    /// The operation was tried and did not work, or was refused.
    Failed,
    /// The catalog, the storage or a server could not be used. The same request may work later.
    Unavailable,
    /// The operation was cancelled from outside.
    Interrupted,
}

#[derive(Debug, Clone, Serialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The command or edit that mends it.
    pub hint: Option<String>,
    pub location: Option<Box<SourceLocation>>,
}

/// A stretch of one of the project's source files.
#[derive(Debug, Clone, Serialize)]
pub struct SourceLocation {
    pub file: String,
    pub line: usize,
    pub column: usize,
    #[serde(skip)]
    pub text: Arc<str>,
    #[serde(skip)]
    pub bytes: std::ops::Range<usize>,
}

impl SourceLocation {
    pub fn new(file: &str, text: &str, bytes: std::ops::Range<usize>) -> Self {
        let before = text.get(..bytes.start).unwrap_or_default();
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        Self {
            file: file.to_owned(),
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            text: text.into(),
            bytes,
        }
    }
}

impl Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), hint: None, location: None }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn project(message: impl Display) -> Self {
        Self::new(ErrorKind::Project, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Replaces the hint with the candidate nearest to `given`, if one is near.
    pub fn suggest<S: AsRef<str>>(mut self, given: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        self.hint = did_you_mean(given, candidates).or(self.hint);
        self
    }

    pub fn at(mut self, location: Option<SourceLocation>) -> Self {
        self.location = location.map(Box::new);
        self
    }

    /// Says what was being done, in front of the cause.
    pub fn within(mut self, subject: impl Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// The innermost cause of a library's error, which says what happened and leaves out the request.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Turns a library's error into a failure that says what was being done.
pub trait Context<T>: Sized {
    fn with_context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;

    fn context(self, doing: &str) -> Result<T> {
        self.with_context(|| doing)
    }
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn with_context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("{}: {cause}", doing())))
    }
}
