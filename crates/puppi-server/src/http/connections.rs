//! Taking connections, so that clients which stall cannot use up the files that schedules and other clients need.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use puppi_core::{Error, limits};
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutStream;
use tokio_util::task::AbortOnDropHandle;

use super::reply::Refusal;

const STALL: Duration = Duration::from_secs(limits::STALL_SECONDS);

/// Each request that is being answered has a share in its connection's.
type Busy = Arc<()>;

pub async fn serve(listener: TcpListener, routes: Router) {
    let most =
        getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize / 4).min(limits::CONNECTIONS);
    let mut open = VecDeque::<(AbortOnDropHandle<()>, Busy)>::new();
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
        let busy = Busy::default();
        let task = tokio::spawn(talk(stream, routes.clone(), Arc::downgrade(&busy)));
        open.push_back((AbortOnDropHandle::new(task), busy));
        // The new one reads its request, and the one that made room closes, before the next is taken.
        tokio::task::yield_now().await;
    }
}

async fn talk(stream: TcpStream, routes: Router, busy: std::sync::Weak<()>) {
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(STALL));
    let routes = TowerToHyperService::new(routes);
    let answer = service_fn(async |request| match whole(request).await {
        Ok(request) => {
            let _busy = busy.upgrade();
            routes.call(request).await
        }
        Err(refusal) => Ok::<Response, _>(refusal.into_response()),
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(STALL);
    // A client that went away is nobody's concern.
    let _ = builder.serve_connection(TokioIo::new(Box::pin(stream)), answer).await;
}

async fn whole(request: Request<Incoming>) -> Result<Request<Body>, Refusal> {
    let (head, body) = request.into_parts();
    match tokio::time::timeout(STALL, axum::body::to_bytes(Body::new(body), limits::BODY_BYTES)).await {
        Ok(Ok(bytes)) => Ok(Request::from_parts(head, bytes.into())),
        Ok(Err(_)) => {
            let limit =
                format!("the request's body is larger than {} KiB, which is the limit", limits::BODY_BYTES >> 10);
            Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, Error::usage(limit)))
        }
        Err(_) => Err(Refusal(StatusCode::REQUEST_TIMEOUT, Error::usage("the request's body did not arrive in time"))),
    }
}
