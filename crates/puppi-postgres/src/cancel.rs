//! Asking a server to stop a query.
//!
//! The driver closes its request as soon as it is sent, and PgBouncer then drops it. `psql` waits for the server to close.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use postgres_openssl::{MakeTlsConnector, TlsConnector};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::Host;
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres::{CancelToken, Config};
use tokio_util::either::Either;

/// `config` has the one host that the query is on.
pub async fn cancel(token: CancelToken, config: Config, mut tls: MakeTlsConnector) -> Option<()> {
    let port = *config.get_ports().first()?;
    let (socket, name) = match (config.get_hosts().first()?, config.get_hostaddrs().first()) {
        (Host::Tcp(name), Some(number)) => (Either::Left(TcpStream::connect((*number, port)).await.ok()?), &**name),
        (Host::Tcp(name), None) => (Either::Left(TcpStream::connect((&**name, port)).await.ok()?), &**name),
        (Host::Unix(folder), _) => {
            (Either::Right(UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await.ok()?), "")
        }
    };
    let tls = MakeTlsConnect::<Socket>::make_tls_connect(&mut tls, name).ok()?;
    token.cancel_query_raw(Waiting(socket), Waiting(tls)).await.ok()
}

type Socket = Waiting<Either<TcpStream, UnixStream>>;

/// A stream that is shut down by waiting for its other end to close.
#[derive(Debug)]
struct Waiting<T>(T);

impl TlsConnect<Socket> for Waiting<TlsConnector> {
    type Stream = Waiting<postgres_openssl::TlsStream<Socket>>;
    type Error = <TlsConnector as TlsConnect<Socket>>::Error;
    type Future = BoxFuture<'static, Result<Self::Stream, Self::Error>>;

    fn connect(self, socket: Socket) -> Self::Future {
        self.0.connect(socket).map_ok(Waiting).boxed()
    }
}

impl<T: TlsStream + Unpin> TlsStream for Waiting<T> {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.channel_binding()
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Waiting<T> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, into: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, into)
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Waiting<T> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let _ = ready!(self.poll_read(context, &mut ReadBuf::new(&mut [0])));
        Poll::Ready(Ok(()))
    }
}
