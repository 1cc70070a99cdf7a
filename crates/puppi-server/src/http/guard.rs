//! Who may ask. Neither another user of the machine nor, through a browser, a page on another site may reach the API.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use puppi_core::user::hide_evidence;
use puppi_core::{Context, Error};

use super::reply::{Refusal, Reply};
use super::roles;
use crate::service::Service;

const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub struct Guard {
    /// On loopback, the names allowed besides its own. Elsewhere the token guards, under any name.
    pub hosts: Option<Vec<String>>,
}

impl Guard {
    /// A name of an attacker's can be made to resolve to loopback.
    fn knows(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_matches(['[', ']']);
        let is_own =
            name.parse().is_ok_and(|address: IpAddr| address.is_loopback()) || name.eq_ignore_ascii_case("localhost");
        let is_allowed = |allowed: &String| [name, host].iter().any(|given| allowed.eq_ignore_ascii_case(given));
        is_own || self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(is_allowed))
    }
}

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

pub async fn check_place(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let host = text(&request, header::HOST).unwrap_or_default();
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, place)| place.eq_ignore_ascii_case(host));
    let refuse = |error| Refusal(StatusCode::FORBIDDEN, error).into_response();
    let mut response = if !guard.knows(host) {
        refuse(
            Error::usage("this server does not answer to that host name")
                .hint("`puppi serve --allow-host NAME` allows one"),
        )
    } else if !text(&request, header::ORIGIN).is_none_or(is_own) {
        refuse(Error::usage("requests from another origin are refused"))
    } else {
        next.run(request).await
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub async fn check_token(State(service): State<Arc<Service>>, mut request: Request, next: Next) -> Reply {
    let given = text(&request, header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token);
    let Some(user) = service.user_of(given).await? else {
        let error = Error::usage("this server needs a token")
            .hint("send the header `Authorization: Bearer TOKEN`, with your own, with PUPPI_TOKEN or else with the one in .puppi/token");
        return Ok(([(header::WWW_AUTHENTICATE, "Bearer")], Refusal(StatusCode::UNAUTHORIZED, error)).into_response());
    };
    user.require(roles::needed(request.method(), request.uri().path()), "use this route")?;
    let sees_evidence = user.sees_evidence();
    request.extensions_mut().insert(user);
    let response = next.run(request).await;
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if sees_evidence || !is_json || !response.status().is_success() {
        return Ok(response);
    }
    let ((mut head, body), failed) = (response.into_parts(), "cannot read the answer");
    let bytes = axum::body::to_bytes(body, usize::MAX).await.context(failed)?;
    if bytes.is_empty() {
        return Ok(Response::from_parts(head, Body::empty()));
    }
    let mut answer = serde_json::from_slice(&bytes).context(failed)?;
    hide_evidence(&mut answer);
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, answer.to_string().into()))
}
