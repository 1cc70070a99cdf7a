//! What a task gives, and what the scheduler tells the sender of a job.

use std::fmt;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use puppi_core::state::materialization::DataFile;
use puppi_core::{Context, Digest, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

/// A task gives any number of rows, and then one ending.
pub(super) enum Content {
    Rows(RecordBatch),
    End(Result<Option<Stored>>),
}

/// The files that a task wrote, each of which knows its own columns.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    pub content: Digest,
    pub files: Vec<DataFile>,
}

/// An error on its way between machines.
#[derive(Serialize, Deserialize)]
pub struct Fault {
    message: String,
    hint: Option<String>,
    may_pass: bool,
    is_lost: bool,
}

#[derive(Debug)]
struct Lost;

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an executor was lost")
    }
}

impl std::error::Error for Lost {}

/// What an executor had made is gone with it, so the job has to start again.
pub fn lost(cause: impl fmt::Display) -> Error {
    Error::unavailable(format!("{Lost}: {cause}")).caused_by(Lost)
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let is_lost = error.cause.as_ref().is_some_and(|cause| cause.is::<Lost>());
        Self { is_lost, may_pass: error.may_pass(), hint: error.hint.text(), message: error.message }
    }
}

impl From<Fault> for Error {
    fn from(Fault { message, hint, may_pass, is_lost }: Fault) -> Self {
        let error = Self::new(if may_pass { ErrorKind::Failed } else { ErrorKind::Invalid }, message);
        let error = hint.into_iter().fold(error, Self::hint);
        if is_lost { error.caused_by(Lost) } else { error }
    }
}

/// Its first byte tells rows, in Arrow's format, from an ending, in JSON.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Message(pub Vec<u8>);

const ROWS: u8 = 0;
const END: u8 = 1;

impl Message {
    pub(super) fn of_rows(rows: &RecordBatch) -> Result<Self> {
        let write = || {
            let mut writer = StreamWriter::try_new(vec![ROWS], rows.schema_ref())?;
            writer.write(rows).and_then(|()| writer.into_inner())
        };
        write().map(Self).context("cannot send rows")
    }

    pub(super) fn of_end(outcome: Result<Option<Stored>>) -> Self {
        Self([vec![END], serde_json::to_vec(&outcome.map_err(Fault::from)).unwrap_or_default()].concat())
    }

    pub fn of_error(error: Error) -> Self {
        Self::of_end(Err(error))
    }

    pub(super) fn content(&self) -> Result<Content> {
        const FAILED: &str = "cannot read what an executor gave";
        match self.0.split_first() {
            Some((&ROWS, rows)) => {
                let rows =
                    StreamReader::try_new(rows, None).and_then(|mut all| all.next().transpose()).context(FAILED)?;
                rows.map(Content::Rows).ok_or_else(|| Error::failed(FAILED))
            }
            other => {
                let outcome: Result<_, Fault> =
                    serde_json::from_slice(other.unzip().1.unwrap_or_default()).context(FAILED)?;
                Ok(Content::End(outcome.map_err(Error::from)))
            }
        }
    }

    /// Whether it is an ending whose error is [`lost`].
    pub fn is_lost(&self) -> bool {
        self.0.first() == Some(&END)
            && matches!(self.content(), Ok(Content::End(Err(error))) if Fault::from(error.clone()).is_lost)
    }
}

impl From<Message> for String {
    fn from(message: Message) -> Self {
        BASE64_STANDARD.encode(message.0)
    }
}

impl TryFrom<String> for Message {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

/// One line of the scheduler's answer.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// It is sent each second, so that either side notices when the other has gone.
    Working { executors: usize },
    /// The most executors that a stage was split between, and what each task of the last stage gave.
    Done { executors: usize, tasks: Vec<Vec<Message>> },
}
