//! The least role that each route needs.

use axum::http::Method;
use puppi_core::user::UserRole::{self, Admin, Operator, Viewer};

/// `KEY` stands for the rest of the path, and `ID` or `NAME` for one part of it.
const ROUTES: &[(&str, UserRole)] = &[
    ("GET /metrics", Viewer),
    ("GET /project", Viewer),
    ("GET /graph", Viewer),
    ("GET /schedules", Viewer),
    ("GET /assets", Viewer),
    ("GET /assets/KEY", Viewer),
    ("GET /quarantine", Viewer),
    ("GET /preview/KEY", Viewer),
    ("GET /delivered/KEY", Viewer),
    ("GET /profile/KEY", Viewer),
    ("GET /contract/KEY", Viewer),
    ("GET /lineage/KEY", Viewer),
    ("POST /query", Viewer),
    ("GET /runs", Viewer),
    ("GET /runs/ID", Viewer),
    ("GET /deployments", Viewer),
    ("GET /deployments/ID", Viewer),
    ("GET /environments", Viewer),
    ("GET /working-tree", Operator),
    ("GET /quarantine/KEY", Operator),
    ("GET /schema/KEY", Operator),
    ("GET /diff/KEY", Operator),
    ("GET /suggest/KEY", Operator),
    ("POST /check", Operator),
    ("POST /test", Operator),
    ("POST /release/KEY", Operator),
    ("POST /reject/KEY", Operator),
    ("POST /replay/KEY", Operator),
    ("POST /rollback/KEY", Operator),
    ("POST /runs", Operator),
    ("GET /runs/ID/logs", Operator),
    ("POST /runs/ID/cancel", Operator),
    ("GET /deployments/ID/forecast", Operator),
    ("GET /environments/NAME/review", Operator),
];

/// A route that is not listed is an admin's, so that a new one is never open by mistake.
pub fn needed(method: &Method, path: &str) -> UserRole {
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    let fits = |route: &str| {
        let Some(pattern) = route.strip_prefix(method).and_then(|rest| rest.strip_prefix(' ')) else { return false };
        let mut parts = path.split('/');
        let starts_so = pattern
            .split('/')
            .all(|own| parts.next().is_some_and(|part| part == own || ["KEY", "ID", "NAME"].contains(&own)));
        starts_so && (pattern.ends_with("KEY") || parts.next().is_none())
    };
    ROUTES.iter().find(|(route, _)| fits(route)).map_or(Admin, |(_, role)| *role)
}
