//! An error is a kind, a cause and a hint.

use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

use serde::Serialize;
use ts_rs::TS;

use crate::hint::{Action, Hint};
use crate::wording::did_you_mean;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The request makes no sense.
    Usage,
    /// The request names something that does not exist.
    NotFound,
    /// The user's role does not allow it.
    Forbidden,
    /// The project's code or declarations do not load.
    Project,
    /// The operation was tried and did not work, or was refused.
    Failed,
    /// Like `Failed`, for a fault in what the user wrote, such as SQL that does not plan. Trying again cannot help.
    #[serde(rename = "failed")]
    #[ts(skip)]
    Invalid,
    /// The catalog, the storage or a server could not be used. The same request may work later.
    Unavailable,
    /// The operation was cancelled from outside.
    Interrupted,
}

#[derive(Debug, Clone, Serialize, TS)]
#[ts(rename = "ApiError")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    #[serde(flatten)]
    pub hint: Hint,
    pub location: Option<Box<SourceLocation>>,
    /// The error that this one words, for code that must tell causes apart.
    #[serde(skip)]
    pub cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// Why an attempt ended with no write.
#[derive(Debug)]
pub enum Stop {
    /// It must not go on until something else is mended, such as an input that is quarantined.
    Blocked(Error),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A stretch of one of the project's source files.
#[derive(Debug, Clone, Serialize, TS)]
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
        Self { kind, message: message.to_string(), hint: Hint::default(), location: None, cause: None }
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

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    pub fn changed_meanwhile(file: &str) -> Self {
        Self::failed(format!("{file} changed while it was read"))
            .hint("write it under another name and then rename it, or set `settle` and `retries`")
    }

    /// A library's error, after what was being done.
    pub fn of(doing: impl Display, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let cause = cause.into();
        let error = Self::failed(format!("{doing}: {cause}")).caused_by(cause);
        match error.is_disk_full() {
            true => error.within("the disk is full").action(Action::Gc, "frees space"),
            false => error,
        }
    }

    pub fn is_disk_full(&self) -> bool {
        self.has_cause(&[io::ErrorKind::StorageFull, io::ErrorKind::QuotaExceeded])
    }

    /// Whether the disk takes no writes, from this user or from any.
    pub fn is_unwritable(&self) -> bool {
        self.is_disk_full() || self.has_cause(&[io::ErrorKind::ReadOnlyFilesystem, io::ErrorKind::PermissionDenied])
    }

    fn has_cause(&self, kinds: &[io::ErrorKind]) -> bool {
        let causes = std::iter::successors(std::error::Error::source(self), |cause| cause.source());
        causes.filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|cause| kinds.contains(&cause.kind()))
    }

    /// Replaces the hint with advice.
    pub fn hint(self, advice: impl Display) -> Self {
        Self { hint: Hint::advice(Some(advice)), ..self }
    }

    /// Adds an action to the hint, and says what it does.
    pub fn action(mut self, action: Action, effect: impl Display) -> Self {
        self.hint.0.extend(Hint::action(action, effect).0);
        self
    }

    pub fn caused_by(self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { cause: Some(cause.into().into()), ..self }
    }

    /// Whether the same work could succeed if it were tried again.
    pub fn may_pass(&self) -> bool {
        matches!(self.kind, ErrorKind::Failed | ErrorKind::Unavailable)
    }

    /// Replaces the hint with the candidate nearest to `given`, if one is near.
    pub fn suggest<S: AsRef<str>>(self, given: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        match did_you_mean(given, candidates) {
            Some(suggestion) => self.hint(suggestion),
            None => self,
        }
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
        match self.hint.text() {
            Some(hint) => write!(f, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_deref()?)
    }
}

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

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> Context<T> for Result<T, E> {
    fn with_context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| Error::of(doing(), cause))
    }
}
