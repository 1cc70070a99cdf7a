//! A client's connection, as messages in and out.

use std::time::Duration;

use bytes::BytesMut;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage};
use puppi_core::limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Fault, Outcome};
use crate::connections::Stream;

pub struct Link {
    pub stream: Stream,
    pub stage: DecodeContext,
    pub input: BytesMut,
    /// What is yet to be sent.
    pub output: BytesMut,
}

pub fn gone() -> Fault {
    Fault::said("08006", "the client has gone").fatal()
}

impl Link {
    pub fn new(stream: Stream) -> Self {
        Self { stream, stage: DecodeContext::default(), input: BytesMut::new(), output: BytesMut::new() }
    }

    pub async fn receive(&mut self) -> Outcome<PgWireFrontendMessage> {
        loop {
            let waiting = self.input.len();
            match PgWireFrontendMessage::decode(&mut self.input, &self.stage) {
                Ok(Some(message)) if waiting - self.input.len() <= limits::STATEMENT_BYTES => return Ok(message),
                Ok(None) if self.input.len() <= limits::STATEMENT_BYTES => self.read().await?,
                Ok(_) => {
                    let limit =
                        format!("the message is larger than {} MiB, which is the limit", limits::STATEMENT_BYTES >> 20);
                    return Err(Fault::said("54000", limit).fatal());
                }
                Err(cause) => return Err(Fault::of_protocol(cause).fatal()),
            }
        }
    }

    async fn read(&mut self) -> Outcome {
        self.input.reserve(4096);
        self.stream.read_buf(&mut self.input).await.ok().filter(|read| *read > 0).map(drop).ok_or_else(gone)
    }

    /// Returns once the client has closed its side. What it sends meanwhile is kept.
    pub async fn closed(&mut self) -> Fault {
        while self.input.len() <= limits::STATEMENT_BYTES {
            if let Err(fault) = self.read().await {
                return fault;
            }
        }
        std::future::pending().await
    }

    pub fn put(&mut self, message: impl Message) {
        // Only a message of gigabytes cannot be encoded.
        let _ = message.encode(&mut self.output);
    }

    pub fn put_fault(&mut self, Fault { code, error, is_fatal }: &Fault) {
        let mut fields = fields(if *is_fatal { "FATAL" } else { "ERROR" }, code, &error.message);
        fields.extend(error.to_string().split_once("\nhint: ").map(|(_, hint)| (b'H', hint.replace('\0', ""))));
        self.put(ErrorResponse::new(fields));
    }

    pub fn put_notice(&mut self, message: &str) {
        self.put(NoticeResponse::new(fields("WARNING", "01000", message)));
    }

    /// A client may take as long over its rows as it may between two statements.
    pub async fn flush(&mut self) -> Outcome {
        let send = async {
            self.stream.write_all_buf(&mut self.output).await?;
            self.stream.flush().await
        };
        tokio::time::timeout(Duration::from_secs(limits::IDLE_SECONDS), send)
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(gone)
    }
}

/// A zero byte would end the field, and start one of the user's choosing.
fn fields(severity: &str, code: &str, message: &str) -> Vec<(u8, String)> {
    let message = limits::clip(message.replace('\0', ""));
    vec![(b'S', severity.into()), (b'V', severity.into()), (b'C', code.into()), (b'M', message)]
}
