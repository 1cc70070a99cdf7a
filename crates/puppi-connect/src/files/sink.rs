//! Delivering to a file or an object, which is always replaced whole.

use std::io;
use std::path::Path;

use async_trait::async_trait;
use puppi_core::declare::options::{OptionError, Parsed};
use puppi_core::declare::producer::{Connector, Destination, WriteMode};
use puppi_core::declare::setting::split_s3;
use puppi_core::state::place::{Content, Place};
use puppi_core::{Context, Error, Result, Stop};
use puppi_table::bucket::{self, Bucket};
use puppi_table::checksum;
use puppi_table::threads::blocking;

use super::draft::Draft;
use super::open::resolve;
use super::options::FileDestination;
use crate::{Access, Delivery, Sink};

pub fn sink(Destination { connector: Connector { options, .. }, write, .. }: &Destination) -> Parsed<Box<dyn Sink>> {
    if *write != WriteMode::Replace {
        let error = Error::project("a file is always replaced whole").hint("remove `write`");
        return Err(OptionError::at("file", error).on(options));
    }
    Ok(Box::new(FileDestination::parse(options)?))
}

#[async_trait]
impl Sink for FileDestination {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<(), Stop> {
        let Delivery { access, records, table, .. } = delivery;
        let place = self.place(access);
        let known = records.known(&place).await?;
        let bucket = self.bucket(access).await?;
        let scratch = bucket.as_ref().map(|_| tempfile::tempdir_in(&access.scratch));
        let scratch = scratch.transpose().context("cannot make a scratch folder")?;
        let path = scratch.as_ref().map_or(access.root.join(&self.path), |folder| folder.path().join("delivery"));
        let draft = Draft::write(table, &path, self.format, delivery.progress).await?;
        let written = draft.file.clone();
        let stamp =
            blocking(move || checksum::of_file(&written).context("cannot read the delivery back")).await?.to_string();

        let object = match &bucket {
            Some((bucket, key)) => Some(bucket.object(&bucket::key(key)?).await?),
            None => None,
        };
        let found = match &object {
            Some(object) => object.stamp.clone(),
            None => self.stamp(access).await?,
        };
        if let Some(found) = found.as_ref().filter(|found| **found != stamp && !delivery.adopts) {
            if known.is_empty() && records.delivered_unrecorded().await?.is_none() {
                return Err(delivery.refusal(&self.path, "holds content that puppi did not deliver", "replaces it"));
            }
            if !known.is_empty() && known.iter().all(|left| left.stamp != *found) {
                return Err(delivery.refusal(&self.path, "was changed after puppi delivered it", "replaces it"));
            }
        }
        let before = Content { stamp: found.unwrap_or(stamp.clone()), ..Content::default() };
        let mut after = Content { stamp: stamp.clone(), rows: table.rows(), ..Content::default() };
        after.note_sent(delivery.input, delivery.latest.id, true);
        records.record(&place, before, after).await?;
        match object {
            Some(object) => Ok(object.replace(&draft.file, stamp, records.confirm()).await?),
            None => Ok(draft.commit().await?),
        }
    }

    async fn is_in_place(&self, Delivery { access, records, .. }: &Delivery<'_>) -> Result<bool> {
        let path = access.root.join(&self.path);
        // This removes what a delivery that crashed has left beside the file.
        drop(Draft::of(&path));
        let found = self.stamp(access).await?;
        let is_whole = |left: Content| found.map_or(left.rows == 0 && path.exists(), |stamp| stamp == left.stamp);
        Ok(records.last_left(&self.place(access)).await?.is_some_and(is_whole))
    }

    fn name(&self) -> String {
        self.path.clone()
    }

    fn location(&self, root: &Path) -> String {
        resolve(root, &self.path)
    }

    fn file(&self) -> Option<&str> {
        Some(&self.path)
    }
}

impl FileDestination {
    fn place(&self, access: &Access) -> Place {
        Place { name: self.location(&access.root), server: String::new() }
    }

    /// Its bucket and its key there, if it is an object.
    async fn bucket(&self, access: &Access) -> Result<Option<(Bucket, &str)>> {
        let Some((name, key)) = split_s3(&self.path) else { return Ok(None) };
        Ok(Some((Bucket::open(name, key, &access.variables.s3_access()?).await?, key)))
    }

    /// The checksum of what the file holds now. `None` if it is empty, or not there.
    async fn stamp(&self, access: &Access) -> Result<Option<String>> {
        if let Some((bucket, key)) = self.bucket(access).await? {
            return Ok(bucket.object(&bucket::key(key)?).await?.stamp);
        }
        let path = access.root.join(&self.path);
        let read = |path: &Path| match path.metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(found) if !found.is_file() => Err(io::Error::other("it is not a file")),
            Ok(found) if found.len() == 0 => Ok(None),
            _ => checksum::of_file(path).map(|digest| Some(digest.to_string())),
        };
        blocking(move || read(&path).with_context(|| format!("cannot deliver to {}", path.display()))).await
    }
}
