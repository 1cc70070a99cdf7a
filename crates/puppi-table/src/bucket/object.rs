//! Replacing an object only if it is still the one that was looked at.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path as Key;
use object_store::{Attribute, ClientOptions, GetOptions, HeaderValue};
use puppi_core::{Context, Error, Result};

use super::Bucket;

const STAMP: Attribute = Attribute::Metadata(Cow::Borrowed("puppi-checksum"));

/// What a key had when it was looked at.
pub struct Object<'a> {
    bucket: &'a Bucket,
    key: Key,
    /// The one that it was uploaded with, or an empty one if it has none. `None` if it has no content.
    pub stamp: Option<String>,
    /// The header that says that it has not changed since, if the store tags its objects.
    condition: Option<(&'static str, String)>,
}

impl Bucket {
    pub async fn object(&self, key: &Key) -> Result<Object<'_>> {
        let (stamp, condition) =
            match self.store.get_opts(key, GetOptions { head: true, ..GetOptions::default() }).await {
                Ok(found) => {
                    let stamp = found.attributes.get(&STAMP).map(|stamp| stamp.to_string()).unwrap_or_default();
                    ((found.meta.size > 0).then_some(stamp), found.meta.e_tag.map(|tag| ("if-match", tag)))
                }
                Err(object_store::Error::NotFound { .. }) => (None, Some(("if-none-match", "*".into()))),
                Err(error) => return Err(self.failed("read", key, &error)),
            };
        Ok(Object { bucket: self, key: key.clone(), stamp, condition })
    }
}

impl Object<'_> {
    /// A request can arrive long after it was sent, so the store itself is asked to refuse it if another came first.
    pub async fn replace(self, file: &Path, stamp: String, last_check: impl Future<Output = Result<()>>) -> Result<()> {
        let Self { bucket, key, condition, .. } = self;
        let header = condition.clone().and_then(|(name, value)| Some((name, value.parse().ok()?)));
        let store = (*bucket.builder)
            .clone()
            .with_http_connector(Connector(header))
            .build()
            .context("the AWS_* variables are not valid")?;
        let guarded = Bucket { store: Arc::new(store), ..bucket.clone() };
        let Err(error) = guarded.send(file, &key, [(STAMP, stamp.clone())].into_iter().collect(), last_check).await
        else {
            return Ok(());
        };
        match bucket.object(&key).await {
            Ok(now) if now.condition == condition => Err(error),
            // The first try arrived, and its answer did not.
            Ok(now) if now.stamp == Some(stamp) => Ok(()),
            Ok(_) => Err(Error::failed(format!(
                "{} was written by another process meanwhile, and is left as it is",
                bucket.url(&key)
            ))),
            Err(_) => Err(error),
        }
    }
}

type Header = Option<(&'static str, HeaderValue)>;

/// `object_store` puts no condition on an upload in parts.
#[derive(Debug)]
struct Connector(Header);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        ReqwestConnector::default().connect(options).map(|client| HttpClient::new(Service(client, self.0.clone())))
    }
}

#[derive(Debug)]
struct Service(HttpClient, Header);

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_of_parts = request.uri().query().is_some_and(|query| query.contains("uploadId="));
        let is_last = request.method() == if is_of_parts { "POST" } else { "PUT" }
            && request.headers().contains_key("authorization");
        let Some((name, value)) = self.1.clone().filter(|_| is_last) else { return self.0.execute(request).await };
        let mut guarded = request.clone();
        guarded.headers_mut().insert(name, value);
        match self.0.execute(guarded).await? {
            // This store knows no conditions.
            answer if answer.status() == 501 => self.0.execute(request).await,
            answer => Ok(answer),
        }
    }
}
