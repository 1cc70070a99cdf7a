//! One connection's requests, each of which must arrive whole and in time.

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
use tokio::net::TcpStream;
use tokio_io_timeout::TimeoutStream;

use super::reply::Refusal;
use crate::connections::{Busy, STALL, Stream, Tls};

pub async fn talk(stream: TcpStream, tls: Option<Tls>, routes: Router, busy: Busy) {
    let stream: Stream = match tls {
        Some(tls) => {
            let Some(stream) = tls.accept(stream).await else { return };
            stream
        }
        None => Box::new(stream),
    };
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
