//! S3 takes any text as a key, and `object_store` fails a whole listing for one such as `a//b`. So the server's answer
//! is edited before it is parsed: folder markers are left out, and each part of a key that would fail is marked.

use async_trait::async_trait;
use itertools::Itertools;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

/// From a range that Unicode leaves for private use.
const MARK: char = '\u{e000}';

/// The key that a listed one stands for, if it cannot be read.
pub fn unreadable_key(listed: &str) -> Option<String> {
    listed.contains(MARK).then(|| listed.replace(MARK, ""))
}

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        ReqwestConnector::default().connect(options).map(|client| HttpClient::new(Service(client)))
    }
}

#[derive(Debug)]
struct Service(HttpClient);

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = request.uri().query().is_some_and(|query| query.contains("list-type=2"));
        let answer = self.0.execute(request).await?;
        if !is_listing {
            return Ok(answer);
        }
        let (head, body) = answer.into_parts();
        Ok(HttpResponse::from_parts(head, edited(&String::from_utf8_lossy(&body.bytes().await?)).into()))
    }
}

fn edited(listing: &str) -> String {
    let Ok(control) = regex::Regex::new(r"[\x00-\x1f\x7f]|&#(x0*1?[[:xdigit:]]|0*([12]?[0-9]|3[01]));") else {
        return listing.into();
    };
    let entry = |text: &str| {
        let (before, rest) = text.split_once("<Key>")?;
        let (key, after) = rest.split_once("</Key>")?;
        if key.ends_with('/') {
            return Some(after.split_once("</Contents>")?.1.to_owned());
        }
        let part = |part: &str| match part {
            "" | "." | ".." => format!("{MARK}{part}"),
            _ => control.replace_all(part, MARK.to_string()).into(),
        };
        Some(format!("<Contents>{before}<Key>{}</Key>{after}", key.split('/').map(part).join("/")))
    };
    let mut pieces = listing.split("<Contents>");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |all, piece| all + &entry(piece).unwrap_or_else(|| format!("<Contents>{piece}")))
}
