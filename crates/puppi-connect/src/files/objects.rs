//! A source's files in a bucket. They are downloaded whole, since the readers seek and may read twice.

use futures::{StreamExt, TryStreamExt};
use glob::Pattern;
use itertools::Itertools;
use object_store::ObjectMeta;
use puppi_core::{Context, Error, Result};
use puppi_table::bucket::{self, Bucket};
use tempfile::TempDir;

use super::open::{Input, fits, is_stray};
use crate::Access;

const AT_ONCE: usize = 8;

/// Dropping it removes what was downloaded.
pub struct Objects {
    bucket: Bucket,
    folder: TempDir,
}

impl Objects {
    pub async fn open(bucket: &str, pattern: &str, access: &Access) -> Result<Self> {
        let folder = tempfile::tempdir_in(&access.scratch).context("cannot make a scratch folder")?;
        Ok(Self { bucket: Bucket::open(bucket, pattern, &access.variables.s3_access()?).await?, folder })
    }

    /// In the order of their keys. An object of that very key wins over the key as a pattern.
    pub async fn matching(&self, pattern: &str) -> Result<Vec<Input>> {
        let found = match (self.bucket.head(&bucket::key(pattern)?).await?, pattern.find(['*', '?', '['])) {
            (Some(object), _) => vec![object],
            (None, None) => Vec::new(),
            (None, Some(wild)) => {
                let prefix = bucket::key(pattern[..wild].rsplit_once('/').map_or("", |(folder, _)| folder))?;
                let pattern = Pattern::new(pattern).with_context(|| format!("\"{pattern}\" is not a valid pattern"))?;
                let wanted = |ObjectMeta { location, .. }: &ObjectMeta| {
                    let key = bucket::unreadable_key(location.as_ref()).unwrap_or_else(|| location.to_string());
                    std::future::ready(fits(&pattern, &key) && !location.filename().is_some_and(is_stray))
                };
                let listed = self.bucket.store.list(Some(&prefix)).try_filter(wanted).try_collect().await;
                listed.map_err(|error| self.bucket.failed("list", &prefix, &error))?
            }
        };
        if let Some(key) = found.iter().find_map(|object| bucket::unreadable_key(object.location.as_ref())) {
            return Err(Error::failed(format!("{} matches the path, and cannot be read", self.bucket.url(key)))
                .hint("rename it, so that its key has no //, /./, /../ or control character"));
        }
        let input = |(index, object): (usize, ObjectMeta)| Input {
            path: self.folder.path().join(index.to_string()),
            name: self.bucket.url(&object.location),
            object: Some(object),
        };
        Ok(found.into_iter().sorted_by(|a, b| a.location.cmp(&b.location)).enumerate().map(input).collect())
    }

    pub async fn download(&self, inputs: &[Input]) -> Result<()> {
        let objects = inputs.iter().filter_map(|input| Some((input.object.as_ref()?, &input.path)));
        let downloads =
            objects.map(|(object, path)| self.bucket.download(&object.location, object.e_tag.clone(), path));
        futures::stream::iter(downloads.collect_vec()).buffer_unordered(AT_ONCE).try_collect().await
    }
}
