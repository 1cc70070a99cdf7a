//! What every route takes and gives: JSON, pages of lists, and errors in the command line's shape.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use puppi_core::user::User;
use puppi_core::{Error, ErrorKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::service::Service;

pub type Reply = Result<Response, Refusal>;

pub struct Refusal(pub StatusCode, pub Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::Usage => StatusCode::BAD_REQUEST,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Project => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Failed | ErrorKind::Invalid => StatusCode::CONFLICT,
            ErrorKind::Unavailable | ErrorKind::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

pub fn no_route() -> Refusal {
    Error::not_found("there is no such route").into()
}

pub fn ok(value: impl Serialize) -> Reply {
    Ok(Json(value).into_response())
}

/// The query string.
pub struct Asked<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(asked)| Self(asked))
            .map_err(|cause| Error::usage(cause.body_text()).into())
    }
}

impl Asked<Vec<(String, String)>> {
    /// The values of a parameter that may be given several times.
    pub fn each(self, name: &str) -> Vec<String> {
        self.0.into_iter().filter(|(own, value)| own == name && !value.is_empty()).map(|(_, value)| value).collect()
    }
}

/// A JSON body. Its content type is required, since a form on another site cannot send it.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let parsed = Json::from_request(request, state).await;
        parsed.map(|Json(body)| Self(body)).map_err(|cause| Refusal(cause.status(), Error::usage(cause.body_text())))
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Paging {
    limit: Option<u32>,
    #[serde(default)]
    pub offset: u32,
}

impl Paging {
    pub fn limit(self, usual: u32, most: u32) -> u32 {
        self.limit.unwrap_or(usual).min(most)
    }

    pub fn page(self, all: Vec<impl Serialize>) -> Reply {
        let total = all.len() as u64;
        listing(total, all.into_iter().skip(self.offset as usize).take(self.limit(1000, 5000) as usize).collect())
    }
}

pub fn listing(total: u64, page: Vec<impl Serialize>) -> Reply {
    Ok(([("x-total-count", total.to_string())], Json(page)).into_response())
}

/// The service for the request's user, in the environment that `?env=` names, or else in the server's own.
pub struct On(pub Service);

impl std::ops::Deref for On {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.0
    }
}

impl FromRequestParts<Arc<Service>> for On {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Refusal> {
        let named = Asked::<Vec<(String, String)>>::from_request_parts(parts, service).await?.each("env").pop();
        let environment = named.map_or_else(|| Ok(service.project.environment().clone()), |name| name.parse())?;
        let user = parts.extensions.get::<User>().cloned().ok_or_else(no_route)?;
        Ok(Self(service.for_user(user).in_environment(&environment).await?))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}
