//! Taking connections, so that clients which stall cannot use up the files that schedules and other clients need.

use std::collections::VecDeque;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use openssl::ssl::{Ssl, SslAcceptor, SslMethod};
use puppi_core::{Context, Error, Result, limits};
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

pub const STALL: Duration = Duration::from_secs(limits::STALL_SECONDS);

/// A connection is not closed to make room for another while this is upgraded.
pub type Busy = Weak<()>;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

pub async fn serve<F: Future<Output = ()> + Send + 'static>(
    listener: std::net::TcpListener,
    talk: impl Fn(TcpStream, Busy) -> F,
) -> Result<()> {
    // A listener is watched by the threads that it is given to.
    let listener = TcpListener::from_std(listener).context("cannot listen")?;
    let most =
        getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize / 4).min(limits::CONNECTIONS);
    let mut open = VecDeque::<(AbortOnDropHandle<()>, Arc<()>)>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|(task, _)| !task.is_finished());
        // The oldest that is waiting for its client makes room. With none, the new one is closed.
        if open.len() >= most {
            let Some(idle) = open.iter().position(|(_, busy)| Arc::strong_count(busy) == 1) else { continue };
            open.remove(idle);
        }
        let _ = stream.set_nodelay(true);
        let busy = Arc::new(());
        let task = tokio::spawn(talk(stream, Arc::downgrade(&busy)));
        open.push_back((AbortOnDropHandle::new(task), busy));
        // The new one reads its request, and the one that made room closes, before the next is taken.
        tokio::task::yield_now().await;
    }
}

#[derive(Clone)]
pub struct Tls(SslAcceptor);

impl Tls {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self> {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).context("cannot set up TLS")?;
        let read = |file: &Path| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        read(certificate)?;
        builder
            .set_certificate_chain_file(certificate)
            .map_err(|_| Error::usage(format!("{} is no certificate in PEM", certificate.display())))?;
        // With a passphrase given, OpenSSL asks the terminal for none.
        let own = openssl::pkey::PKey::private_key_from_pem_passphrase(&read(key)?, b"");
        let own =
            own.map_err(|_| Error::usage(format!("{} is no private key in PEM, or has a passphrase", key.display())))?;
        let fits = builder.set_private_key(&own).and_then(|()| builder.check_private_key());
        fits.map_err(|_| Error::usage(format!("{} is not the key of {}", key.display(), certificate.display())))?;
        Ok(Self(builder.build()))
    }

    /// `None` if the client does not finish the handshake.
    pub async fn accept(&self, stream: impl Duplex + 'static) -> Option<Stream> {
        let mut stream = tokio_openssl::SslStream::new(Ssl::new(self.0.context()).ok()?, stream).ok()?;
        tokio::time::timeout(STALL, Pin::new(&mut stream).accept()).await.ok()?.ok()?;
        Some(Box::new(stream))
    }
}
