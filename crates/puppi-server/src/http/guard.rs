//! Who may ask. Neither another user of the machine nor, through a browser, a page on another site may reach the API.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use puppi_core::{Digest, Error};
use subtle::ConstantTimeEq;

use super::reply::Refusal;

const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub struct Guard {
    pub token: String,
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

pub async fn check_token(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let given = text(&request, header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token);
    // Digests have one length, so the time taken tells nothing of the token.
    if Digest::of(&guard.token).0.ct_eq(&Digest::of(given).0).into() {
        return next.run(request).await;
    }
    let error = Error::usage("this server needs its token")
        .hint("send the header `Authorization: Bearer TOKEN`, with PUPPI_TOKEN or else the one in .puppi/token");
    ([(header::WWW_AUTHENTICATE, "Bearer")], Refusal(StatusCode::UNAUTHORIZED, error)).into_response()
}
