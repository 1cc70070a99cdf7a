//! The frames between engine and worker: the lengths of a header and a body, the header as JSON, and the body.
//!
//! User code shares a process with the worker and can write anything, so nothing here is trusted.

use futures::stream::BoxStream;
use puppi_core::declare::schema::Schema;
use puppi_core::state::attempt::LogLevel;
use puppi_core::{Error, Result, limits};
use puppi_table::{Batches, Chunk};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// A batch is a few megabytes and one more row, which base64 makes larger.
const FRAME_BYTES: usize = 4 * limits::ROW_BYTES;

/// How one language's rows cross. A frame's header describes them under `cells`, and its body has them.
pub trait Language: Sync {
    /// That of the program which runs it.
    fn name(&self) -> &'static str;
    fn exit_function(&self) -> &'static str;
    /// `None` if they make no sense.
    fn receive(&self, cells: Value, body: &mut Vec<u8>, start: usize) -> Option<Box<dyn SentRows>>;
    /// The pages to send, as Arrow if the worker has asked for that.
    fn pages(&self, rows: Batches, as_arrow: bool) -> Pages;
}

pub trait SentRows: Send + Sync {
    /// Observes every value.
    fn into_chunks(self: Box<Self>, schema: Option<&Schema>) -> Result<Vec<Chunk>>;
}

pub struct Page {
    pub rows: usize,
    pub cells: Value,
    pub body: Vec<u8>,
}

pub type Pages = BoxStream<'static, Result<Page>>;

pub enum Message {
    Done(Value),
    Failed(String),
    Log(LogLevel, String),
    Emit(Box<dyn SentRows>),
    Progress(u64),
    /// Starts a stream, whose pages are asked for one at a time. A query's parameters are one row.
    Open(Opening, Option<Box<dyn SentRows>>),
    Next {
        stream: u64,
        id: u64,
    },
    Close {
        stream: u64,
    },
    /// The worker blocks until these two are answered.
    Page {
        table: String,
        from: u64,
    },
    Secret(String),
}

#[derive(Deserialize)]
pub struct Opening {
    pub stream: u64,
    pub table: Option<String>,
    #[serde(default)]
    pub from: u64,
    pub sql: Option<String>,
    #[serde(default)]
    pub arrow: bool,
    cells: Option<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Header {
    Done { value: Value },
    Failed { error: String },
    Log { level: LogLevel, message: String },
    Emit { cells: Value },
    Progress { rows: u64 },
    Open(Opening),
    Next { stream: u64, id: u64 },
    Close { stream: u64 },
    Page { table: String, from: u64 },
    Env { name: String },
}

/// The next message, or `None` once the worker is gone.
pub async fn read(
    language: &dyn Language,
    from: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
) -> Option<Result<Message>> {
    let malformed = || {
        Error::failed(format!("the {} worker sent a message that makes no sense", language.name()))
            .hint("does the code write to file descriptors that it did not open?")
    };
    let lengths = from.read_u64_le().await.ok()?;
    let (header, body) = (lengths as u32 as usize, (lengths >> 32) as usize);
    if header + body > FRAME_BYTES {
        return Some(Err(malformed()));
    }
    buffer.clear();
    buffer.reserve(header + body);
    let mut frame = from.take((header + body) as u64);
    while buffer.len() < header + body {
        frame.read_buf(buffer).await.ok().filter(|read| *read > 0)?;
    }
    Some(decode(language, buffer, header).ok_or_else(malformed))
}

fn decode(language: &dyn Language, frame: &mut Vec<u8>, header: usize) -> Option<Message> {
    Some(match serde_json::from_slice(&frame[..header]).ok()? {
        Header::Done { value } => Message::Done(value),
        Header::Failed { error } => Message::Failed(error),
        Header::Log { level, message } => Message::Log(level, message),
        Header::Emit { cells } => Message::Emit(language.receive(cells, frame, header)?),
        Header::Progress { rows } => Message::Progress(rows),
        Header::Open(mut opening) => match opening.cells.take() {
            Some(cells) => Message::Open(opening, Some(language.receive(cells, frame, header)?)),
            None => Message::Open(opening, None),
        },
        Header::Next { stream, id } => Message::Next { stream, id },
        Header::Close { stream } => Message::Close { stream },
        Header::Page { table, from } => Message::Page { table, from },
        Header::Env { name } => Message::Secret(name),
    })
}

/// A frame for the worker, in two parts.
pub struct Frame(pub [Vec<u8>; 2]);

impl Frame {
    pub fn new(header: Value, body: Vec<u8>) -> Self {
        let header = header.to_string();
        let lengths = [header.len(), body.len()].into_iter().flat_map(|length| (length as u32).to_le_bytes());
        Self([lengths.chain(header.bytes()).collect(), body])
    }

    /// The end of a stream is an answer with no page.
    pub fn answer(id: u64, page: Result<Option<Page>>) -> Self {
        let (mut header, mut bytes) = (serde_json::json!({ "type": "answer", "id": id }), Vec::new());
        match page {
            Ok(Some(Page { cells, body, .. })) => (header["cells"], bytes) = (cells, body),
            Ok(None) => {}
            Err(error) => header["error"] = error.to_string().into(),
        }
        Self::new(header, bytes)
    }

    pub async fn write(self, to: &mut (impl AsyncWrite + Unpin)) -> std::io::Result<()> {
        to.write_all(&self.0[0]).await?;
        to.write_all(&self.0[1]).await
    }
}
