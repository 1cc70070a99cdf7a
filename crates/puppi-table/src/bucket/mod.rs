//! An S3 bucket: reaching it, and moving whole files to and from it.

mod listing;
mod object;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::client::HttpError;
use object_store::path::Path as Key;
use object_store::{
    Attributes, BackoffConfig, ClientOptions, GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt,
    RetryConfig,
};
use puppi_core::declare::setting::{self, CONNECT_TIMEOUT};
use puppi_core::fail_point::step;
use puppi_core::{Context, Error, Result, root_cause};
use tokio::io::AsyncWriteExt;
use url::Url;

pub use self::listing::unreadable_key;

/// A larger file goes up in parts of this size, or of a size that makes no more than S3 takes.
const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 9_000;
/// A server that is busy, or cut off, is asked again for this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// A download is given up once this many tries in a row have brought nothing.
const FRUITLESS_TRIES: u32 = 3;

/// The `AWS_*` variables.
#[derive(Clone, Default)]
pub struct S3Access(pub Vec<(String, String)>);

#[derive(Clone)]
pub struct Bucket {
    pub store: Arc<dyn ObjectStore>,
    pub name: String,
    endpoint: Url,
    /// For a store like this one, whose requests are changed on their way.
    builder: Arc<AmazonS3Builder>,
}

/// The builder has the secret key.
impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.url(""))
    }
}

impl Bucket {
    /// Asks for `key`, so that a server that cannot be reached is told of at once.
    pub async fn open(name: &str, key: &str, access: &S3Access) -> Result<Self> {
        let client = ClientOptions::new().with_connect_timeout(CONNECT_TIMEOUT).with_timeout(Duration::from_secs(120));
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() };
        let retry = RetryConfig { max_retries: 100, retry_timeout: PATIENCE, backoff };
        // An endpoint that is spelt http:// is leave enough.
        let mut builder = AmazonS3Builder::new().with_client_options(client.with_allow_http(true)).with_retry(retry);
        builder = builder.with_http_connector(listing::Connector).with_bucket_name(name);
        for (variable, value) in access.0.iter().filter(|(_, value)| !value.is_empty()) {
            if let Ok(option) = variable.to_lowercase().parse() {
                builder = builder.with_config(option, value);
            }
        }
        let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
            .iter()
            .find_map(|key| builder.get_config_value(key));
        let endpoint = setting::parse_web_url(endpoint.as_deref().unwrap_or("https://s3.amazonaws.com"))
            .map_err(|error| error.within("AWS_ENDPOINT_URL"))?;
        let build = |builder: AmazonS3Builder| builder.build().context("the AWS_* variables are not valid");
        let (bucket, key) = (
            Self {
                store: Arc::new(build(builder.clone())?),
                name: name.to_owned(),
                endpoint,
                builder: builder.clone().into(),
            },
            Key::from(key),
        );
        // While the first request is being tried again, a single one tells a busy server from one that is not there.
        let single = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            let store = build(builder.with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() }));
            Ok::<_, Error>(store?.head(&key).await)
        };
        let asked = async {
            tokio::select! { first = bucket.store.head(&key) => Ok(first), single = single => single }
        };
        match tokio::time::timeout(CONNECT_TIMEOUT, asked).await.ok().transpose()? {
            Some(Err(error)) if is_of_connection(&error) => {
                Err(setting::unreachable("S3", &bucket.endpoint, Some(cause(&error))))
            }
            Some(_) => Ok(bucket),
            None => Err(setting::unreachable("S3", &bucket.endpoint, None::<&str>)),
        }
    }

    pub fn url(&self, key: impl std::fmt::Display) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub fn failed(&self, doing: &str, key: &Key, error: &(dyn std::error::Error + 'static)) -> Error {
        Error::unavailable(format!(
            "cannot {doing} {} at {}: {}",
            self.url(key),
            setting::address(&self.endpoint),
            cause(error)
        ))
    }

    pub async fn head(&self, key: &Key) -> Result<Option<ObjectMeta>> {
        match self.store.head(key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|error| self.failed("read", key, &error)),
        }
    }

    /// The object appears whole or not at all, and on return is durable.
    pub async fn upload(&self, file: &Path, key: &Key) -> Result<()> {
        self.send(file, key, Attributes::new(), async { Ok(()) }).await
    }

    /// Nothing appears unless `last_check` passes, once the parts have gone up.
    async fn send(
        &self,
        file: &Path,
        key: &Key,
        attributes: Attributes,
        last_check: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let reading = || format!("cannot read {}", file.display());
        let local = tokio::fs::File::open(file).await.with_context(reading)?;
        let part = PART_BYTES.max(local.metadata().await.with_context(reading)?.len() / MOST_PARTS);
        let mut object = BufWriter::with_capacity(self.store.clone(), key.clone(), part as usize)
            .with_max_concurrency(4)
            .with_attributes(attributes);
        let sent = tokio::io::copy_buf(&mut tokio::io::BufReader::with_capacity(1 << 20, local), &mut object).await;
        let checked = async {
            sent.map_err(|error| self.failed("write", key, &error))?;
            last_check.await?;
            step("upload.finish").map_err(|error| self.failed("write", key, &error))
        };
        if let Err(error) = checked.await {
            let _ = object.abort().await;
            return Err(error);
        }
        object.shutdown().await.map_err(|error| self.failed("write", key, &error))
    }

    /// Carries on from where it was whenever a request is dropped or runs out of time. The bytes are all of one version
    /// of the object: the one with this `tag`, if it is given.
    pub async fn download(&self, key: &Key, mut tag: Option<String>, file: &Path) -> Result<()> {
        let writing = || format!("cannot write {}", file.display());
        let mut local =
            tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::create(file).await.with_context(writing)?);
        let (mut done, mut fruitless) = (0, 0);
        loop {
            let range = (done > 0).then_some(GetRange::Offset(done));
            let answer = match self
                .store
                .get_opts(key, GetOptions { range, if_match: tag.clone(), ..GetOptions::default() })
                .await
            {
                Ok(answer) if tag.is_none() || bare(&answer.meta.e_tag) == bare(&tag) => answer,
                Ok(_) | Err(object_store::Error::Precondition { .. }) => {
                    return Err(Error::changed_meanwhile(&self.url(key)));
                }
                Err(error) => return Err(self.failed("read", key, &error)),
            };
            let (size, before) = (answer.meta.size, done);
            tag = answer.meta.e_tag.clone();
            let mut pieces = answer.into_stream();
            let dropped = loop {
                match pieces.try_next().await {
                    Ok(Some(piece)) => {
                        done += local.write_all(&piece).await.map(|()| piece.len() as u64).with_context(writing)?
                    }
                    ended => break ended.err(),
                }
            };
            if done == size {
                return local.flush().await.with_context(writing);
            }
            fruitless = if done > before { 0 } else { fruitless + 1 };
            if fruitless == FRUITLESS_TRIES || tag.is_none() {
                let cut = std::io::Error::from(std::io::ErrorKind::UnexpectedEof);
                return Err(
                    dropped.map_or_else(|| self.failed("read", key, &cut), |error| self.failed("read", key, &error))
                );
            }
        }
    }
}

/// Some servers quote a tag in one answer and not in another.
fn bare(tag: &Option<String>) -> Option<&str> {
    tag.as_ref().map(|tag| tag.trim_matches('"'))
}

fn is_of_connection(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source()).any(|cause| cause.is::<HttpError>())
}

pub fn key(text: &str) -> Result<Key> {
    Key::parse(text).with_context(|| format!("\"{text}\" is not a valid key in S3"))
}

/// Of a refusal, only its code and message: the rest of it names the access key.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let text = root_cause(error);
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    match (element("Code"), element("Message")) {
        (Some(code), message) => format!("{code}: {}", message.unwrap_or_default()),
        _ => text.trim_end_matches([':', ' ']).to_owned(),
    }
}
