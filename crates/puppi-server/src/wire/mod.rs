//! The SQL port: PostgreSQL's protocol, read only.
//!
//! `startup` signs a client in, `session` answers its messages, `statements` does what each says, and `cursor` sends the rows.

mod cells;
mod cursor;
mod link;
mod parameters;
mod plain_text;
mod session;
mod settings;
mod startup;
mod statements;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use puppi_core::{Error, ErrorKind, Result};
use puppi_engine::Snapshots;
use tokio_util::sync::CancellationToken;

use crate::connections::{self, Tls};
use crate::service::Service;

/// What all sessions share.
struct Port {
    service: Service,
    tls: Option<Tls>,
    snapshots: Snapshots,
    /// By each session's number: its secret, and what cancels the statement that it is at.
    sessions: Mutex<HashMap<i32, (i32, CancellationToken)>>,
}

pub async fn serve(listener: std::net::TcpListener, service: Service, tls: Option<Tls>) -> Result<()> {
    let port = Arc::new(Port { service, tls, snapshots: Snapshots::default(), sessions: Mutex::default() });
    tokio::select! {
        failed = connections::serve(listener, |stream, busy| startup::talk(stream, port.clone(), busy)) => failed,
        () = port.snapshots.expire() => Ok(()),
    }
}

/// An error, with PostgreSQL's code for its kind.
#[derive(Debug)]
struct Fault {
    code: &'static str,
    error: Error,
    /// Whether it ends the session.
    is_fatal: bool,
}

type Outcome<T = ()> = Result<T, Fault>;

impl Fault {
    fn new(code: &'static str, error: Error) -> Self {
        Self { code, error, is_fatal: false }
    }

    fn said(code: &'static str, message: impl std::fmt::Display) -> Self {
        Self::new(code, Error::failed(message))
    }

    fn fatal(self) -> Self {
        Self { is_fatal: true, ..self }
    }

    fn of_protocol(message: impl std::fmt::Display) -> Self {
        Self::said("08P01", message)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::NotFound => "42P01",
            ErrorKind::Forbidden => "42501",
            ErrorKind::Usage | ErrorKind::Project | ErrorKind::Invalid => "42000",
            ErrorKind::Failed => "22000",
            ErrorKind::Unavailable => "58000",
            ErrorKind::Interrupted => "57014",
        };
        Self::new(code, error)
    }
}
