//! An open connection, and ending it so that no query is left running.

use std::ops::Deref;
use std::sync::LazyLock;
use std::time::Duration;

use postgres_openssl::{MakeTlsConnector, TlsStream};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_postgres::{Client, Config, Socket};
use tokio_util::task::TaskTracker;

use crate::cancel::cancel;

/// An idle connection has closed by then.
const IDLE: Duration = Duration::from_millis(50);
const TO_CANCEL: Duration = Duration::from_secs(2);

static OPEN: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Dropping it cancels its query, and undoes its transaction.
pub struct Connection {
    client: Client,
    _dropped: oneshot::Sender<()>,
}

impl Connection {
    pub(crate) fn start(
        client: Client,
        mut socket: tokio_postgres::Connection<Socket, TlsStream<Socket>>,
        config: Config,
        tls: MakeTlsConnector,
    ) -> Self {
        let (token, (sender, dropped)) = (client.cancel_token(), oneshot::channel());
        OPEN.spawn(async move {
            tokio::select! { _ = &mut socket => return, _ = dropped => {} }
            if timeout(IDLE, &mut socket).await.is_err() {
                // A pooler passes the request on only while the connection is open.
                let _ = timeout(TO_CANCEL, async { tokio::join!(cancel(token, config, tls), socket) }).await;
            }
        });
        Self { client, _dropped: sender }
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Gives the connections that were dropped time to cancel their queries, before the process exits.
pub async fn closed() {
    OPEN.close();
    let _ = timeout(IDLE + TO_CANCEL, OPEN.wait()).await;
}

/// The server's own words, or else the cause.
pub fn said(error: &tokio_postgres::Error) -> String {
    let cause = || std::error::Error::source(error).map_or(error.to_string(), ToString::to_string);
    let words = error.as_db_error().map_or_else(cause, |said| said.message().to_owned());
    // OpenSSL starts with its code and the place in its source.
    match words.rsplit_once(": ").filter(|_| words.contains("certificate verify failed")) {
        Some((_, reason)) => format!("the server's certificate is not trusted: {reason}"),
        None => words,
    }
}
