//! `puppi serve`: the web page, the HTTP API, the SQL port and the scheduler.
//!
//! This crate knows no rule. Each route calls one operation of `puppi-engine`, as a command does.
//! The page is the TypeScript in `page/`, embedded and compiled as it is served.

mod connections;
mod http;
mod page;
mod scheduler;
mod service;
mod wire;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::get;
use axum::{Router, middleware};
use puppi_core::{Context, Error, Result};
use puppi_engine::{Project, threads};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::connections::Tls;
use crate::http::guard::Guard;
pub use crate::http::types::api_types;
use crate::http::{api, connection, guard};
use crate::service::Service;

const TOKEN_VARIABLE: &str = "PUPPI_TOKEN";

pub struct Options {
    pub host: String,
    pub port: u16,
    pub sql_port: Option<u16>,
    /// Names other than its own under which a server on loopback is reached, such as a proxy's.
    pub allowed_hosts: Vec<String>,
    /// The files of a certificate and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
}

/// A server that is listening, and has yet to answer.
pub struct Server {
    http: (TcpListener, SocketAddr),
    sql: Option<(TcpListener, SocketAddr)>,
    guard: Guard,
    tls: Option<Tls>,
    token: String,
    /// Whether the token is the project's own, and not one that the user set.
    made_token: bool,
    project: Project,
}

async fn listen(address: SocketAddr, option: &str) -> Result<(TcpListener, SocketAddr)> {
    let bound = tokio::net::TcpListener::bind(address).await.and_then(|own| Ok((own.local_addr()?, own.into_std()?)));
    let bound = bound.with_context(|| format!("cannot listen on {address}"));
    bound.map(|(address, own)| (own, address)).map_err(|error| error.hint(format!("`{option} N` takes another port")))
}

impl Server {
    pub async fn bind(
        project: &Project,
        Options { host, port, sql_port, allowed_hosts, tls }: Options,
    ) -> Result<Self> {
        let failed = || format!("cannot listen on {host}:{port}");
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await.with_context(failed)?;
        let wanted = found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| Error::failed(failed()))?;
        let token = project.secret(TOKEN_VARIABLE)?.filter(|token| !token.is_empty());
        if token.is_none() && !wanted.ip().is_loopback() && project.tokens().await?.is_empty() {
            return Err(Error::usage(format!(
                "{host} can be reached from other machines, so the server needs a token"
            ))
            .hint(format!(
                "give each user one with `puppi token create`, or set {TOKEN_VARIABLE} to a long random string"
            )));
        }
        let tls = tls.map(|(certificate, key)| Tls::read(&certificate, &key)).transpose()?;
        // A project that cannot be opened is better told of now than on every request.
        project.overview().await?;
        let http = listen(wanted, "--port").await?;
        let sql = match sql_port {
            Some(port) => Some(listen(SocketAddr::new(wanted.ip(), port), "--sql-port").await?),
            None => None,
        };
        let (made_token, token) = (token.is_none(), token.map_or_else(|| project.own_token(), Ok)?);
        let guard = Guard { hosts: wanted.ip().is_loopback().then_some(allowed_hosts) };
        Ok(Self { http, sql, guard, tls, token, made_token, project: project.clone() })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.http.1)
    }

    pub fn sql_url(&self) -> Option<String> {
        self.sql.as_ref().map(|(_, address)| format!("postgres://{address}/{}", self.project.environment()))
    }

    /// The address that signs a browser in. A token that the user set is theirs to give out, and is left off.
    pub fn link(&self) -> String {
        if self.made_token { format!("{}/#token={}", self.url(), self.token) } else { self.url() }
    }

    /// Serves until `stop`, which also cancels the runs that this server started.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        threads::control()?.spawn(self.serve(stop, Handle::current())).await.context("the server stopped")?
    }

    async fn serve(self, stop: CancellationToken, for_rows: Handle) -> Result<()> {
        let service = Arc::new(Service::new(self.project, &self.token, stop.clone(), for_rows));
        let with_token = || middleware::from_fn_with_state(service.clone(), guard::check_token);
        let routes = Router::new()
            .nest("/api/v1", api::routes().layer(with_token()))
            .route("/metrics", get(api::metrics).layer(with_token()))
            .route("/healthz", get(api::health))
            .route("/static/{*path}", get(page::file))
            .fallback(get(page::index))
            .layer(middleware::from_fn_with_state(Arc::new(self.guard), guard::check_place))
            .with_state(service.clone());
        let tls = self.tls;
        let sql = async {
            let Some((listener, _)) = self.sql else { return std::future::pending().await };
            let serving = threads::for_clients()?.spawn(wire::serve(listener, service.for_clients()?, tls.clone()));
            AbortOnDropHandle::new(serving).await.context("the SQL port stopped")?
        };
        let http =
            connections::serve(self.http.0, |stream, busy| connection::talk(stream, tls.clone(), routes.clone(), busy));
        let work = async { tokio::join!(scheduler::keep_time(&service), scheduler::post_alerts(&service)) };
        let outcome = tokio::select! {
            failed = http => failed,
            failed = sql => failed,
            _ = work => Ok(()),
            () = stop.cancelled() => Ok(()),
        };
        stop.cancel();
        service.wind_down().await;
        outcome
    }
}
