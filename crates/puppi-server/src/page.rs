//! The page's files, embedded in the binary.

use std::borrow::Cow;

use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};
use puppi_core::Error;

use crate::reply::Reply;

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/page");

/// Every view's link gives this, and the page draws the view.
pub async fn index() -> Reply {
    file(Path("index.html".into())).await
}

pub async fn file(Path(path): Path<String>) -> Reply {
    let missing = || Error::not_found("there is no such file");
    let text = read(&path).ok_or_else(missing)?;
    let (kind, body) = match path.rsplit('.').next().unwrap_or_default() {
        "ts" => ("text/javascript", puppi_script::strip_types(&path, &text)?.into()),
        "html" => ("text/html", text),
        "css" => ("text/css", text),
        "svg" => ("image/svg+xml", text),
        _ => return Err(missing().into()),
    };
    Ok(([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], body).into_response())
}

/// For work on the page, a debug build reads it from the folder that `PUPPI_PAGE_DIR` names.
fn read(path: &str) -> Option<Cow<'static, str>> {
    match std::env::var_os("PUPPI_PAGE_DIR").filter(|_| cfg!(debug_assertions)) {
        Some(_) if path.split('/').any(|part| part.is_empty() || part == "..") => None,
        Some(folder) => std::fs::read_to_string(std::path::Path::new(&folder).join(path)).ok().map(Cow::Owned),
        None => PAGE.get_file(path)?.contents_utf8().map(Cow::Borrowed),
    }
}
