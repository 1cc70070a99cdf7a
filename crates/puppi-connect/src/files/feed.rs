//! The files that a source's path matches, for an incremental source to take one delivery at a time.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use itertools::Itertools;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::incremental::{OnChange, OnHold};
use puppi_core::declare::options::values::Length;
use puppi_core::declare::schema::{Column, ColumnType, Schema};
use puppi_core::declare::setting;
use puppi_core::plan::arrivals::Found;
use puppi_core::state::files_read::Stamp;
use puppi_core::wording::listed;
use puppi_core::{Context, Digest, Error, Result};
use puppi_table::threads::blocking;
use puppi_table::{Progress, Staging, Written};
use tempfile::TempDir;
use twox_hash::XxHash3_128;

use super::objects::Objects;
use super::open::{self, Input};
use super::options::FileSource;
use super::{Fault, Read, Request};
use crate::Access;

pub struct FileFeed {
    source: FileSource,
    objects: Option<Objects>,
    inputs: Vec<(Input, Option<Standing>)>,
    /// Where scratch folders go, and this feed's own once it needs one.
    scratch: (PathBuf, Option<TempDir>),
    /// In path order.
    pub found: Vec<Found>,
    /// Those that are passed over, since they have yet to settle.
    pub arriving: Vec<String>,
}

/// A file's bytes on this machine: in the file itself, in a download, or in a copy that was stored.
#[derive(Clone)]
pub struct LocalFile {
    pub(super) input: Input,
    pub(super) stamp: Stamp,
    /// How it stood when it was listed, if others may write to it.
    pub(super) listed: Option<Standing>,
}

/// Any write to a file changes this, even one that keeps its size and sets its time back.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Standing {
    number: u64,
    bytes: u64,
    modified: SystemTime,
    changed: SystemTime,
}

impl Standing {
    fn of(input: &Input) -> Result<Self> {
        let read = |found: std::fs::Metadata| {
            let changed = UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
            Ok(Self { number: found.ino(), bytes: found.len(), modified: found.modified()?, changed })
        };
        input.path.metadata().and_then(read).with_context(|| format!("cannot read {}", input.name))
    }

    /// File times move in ticks, and a second write in the same tick would not show. This is how long that can still last.
    fn rest_of_tick(&self) -> Duration {
        let is_coarse = self.changed.duration_since(UNIX_EPOCH).is_ok_and(|since| since.subsec_nanos() == 0);
        Duration::from_millis(if is_coarse { 2000 } else { 20 }).saturating_sub(distance(self.changed))
    }
}

/// How far a time is from now. Another machine's clock may be ahead.
fn distance(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_else(|ahead| ahead.duration())
}

pub struct FileBatch {
    pub written: Written,
    /// What was observed in each file by itself.
    pub each_file: Vec<Observed>,
    /// The undeclared columns whose types were told from their cells.
    pub inferred: Vec<String>,
    /// Whatever was detected and is not the default.
    pub detected: Vec<String>,
}

impl FileFeed {
    /// Files that were read may since have been moved away, all of them, and then there `may_be_none`.
    pub(super) async fn list(source: &FileSource, access: &Access, may_be_none: bool) -> Result<Self> {
        let (objects, inputs) = match setting::split_s3(&source.path) {
            Some((bucket, pattern)) => {
                let objects = Objects::open(bucket, pattern, access).await?;
                let inputs = objects.matching(pattern).await?;
                if inputs.is_empty() && !may_be_none {
                    return Err(Error::failed(format!("no file matches \"{}\"", source.path)));
                }
                (Some(objects), inputs)
            }
            None if may_be_none => (None, open::matching(&access.root, &source.path)?),
            None => (None, open::find(&access.root, &source.path)?),
        };
        let scratch = (access.scratch.clone(), None);
        let mut feed = Self {
            source: source.clone(),
            objects,
            inputs: Vec::new(),
            scratch,
            found: Vec::new(),
            arriving: Vec::new(),
        };
        inputs.into_iter().try_for_each(|input| feed.add(input))?;
        if feed.found.is_empty() && !may_be_none {
            return Err(Error::failed(format!("{} has yet to settle", listed(&feed.arriving)))
                .hint("it changed more recently than `settle` allows; run it again later"));
        }
        let standings = feed.inputs.iter().filter_map(|(_, standing)| *standing);
        if let Some(wait) = standings.map(|standing| standing.rest_of_tick()).max().filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
        }
        Ok(feed)
    }

    fn add(&mut self, input: Input) -> Result<()> {
        let (standing, bytes, modified, version) = match &input.object {
            Some(object) => {
                let version = object.e_tag.clone().unwrap_or_else(|| object.last_modified.to_rfc3339());
                (None, object.size, object.last_modified.into(), version)
            }
            None => {
                let standing @ Standing { bytes, modified, .. } = Standing::of(&input)?;
                let version = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string();
                (Some(standing), bytes, modified, version)
            }
        };
        if self.source.settle.is_some_and(|Length(settle)| distance(modified) < settle) {
            self.arriving.push(input.name);
        } else {
            self.found.push(Found { name: input.name.clone(), stamp: Stamp { bytes, version, digest: None } });
            self.inputs.push((input, standing));
        }
        Ok(())
    }

    /// For the log, if any file is passed over.
    pub fn note_of_arriving(&self) -> Option<String> {
        (!self.arriving.is_empty()).then(|| format!("passed over what has yet to settle: {}", listed(&self.arriving)))
    }

    pub fn on_change(&self) -> Option<OnChange> {
        self.source.on_change
    }

    pub fn on_hold(&self) -> OnHold {
        self.source.on_hold.unwrap_or_default()
    }

    /// The column that puppi adds to each file's own.
    pub fn added_column(&self) -> Option<&str> {
        self.source.file_column.as_deref()
    }

    pub fn versions_are_times(&self) -> bool {
        self.objects.is_none()
    }

    pub(super) async fn download(&self, indexes: &[usize]) -> Result<Vec<Input>> {
        let inputs = indexes.iter().map(|index| self.inputs[*index].0.clone()).collect_vec();
        if let Some(objects) = &self.objects {
            objects.download(&inputs).await?;
        }
        Ok(inputs)
    }

    /// Brings these files to this machine, and gives each its digest.
    pub async fn fetch(&mut self, indexes: &[usize]) -> Result<()> {
        let inputs = self.download(indexes).await?;
        let digests: Vec<_> = blocking(move || inputs.iter().map(|input| hash(input, &[].into())).collect()).await?;
        indexes.iter().zip(digests).for_each(|(index, (digest, _))| self.found[*index].stamp.digest = Some(digest));
        Ok(())
    }

    /// Of a file that was fetched: the digest of each of these beginnings that ends between two lines.
    pub fn beginnings(&self, index: usize, lengths: &BTreeSet<u64>) -> Result<HashSet<Digest>> {
        Ok(hash(&self.inputs[index].0, lengths)?.1)
    }

    /// A folder that lasts as long as the feed.
    pub fn scratch(&mut self) -> Result<&Path> {
        let (parent, own) = &mut self.scratch;
        let folder =
            own.take().map_or_else(|| tempfile::tempdir_in(parent), Ok).context("cannot make a scratch folder")?;
        Ok(own.insert(folder).path())
    }

    pub fn local(&self, index: usize) -> LocalFile {
        let ((input, listed), stamp) = (self.inputs[index].clone(), self.found[index].stamp.clone());
        LocalFile { input, stamp, listed }
    }

    /// Reads files into one write. `stored` are the columns of the table that it will be added to.
    pub async fn read(
        &self,
        files: &[LocalFile],
        (declared, stored): (Option<&Schema>, Option<&Observed>),
        staging: Arc<Staging>,
        progress: Progress,
    ) -> Result<FileBatch, Fault> {
        let request = Request::new(&self.source, reading_schema(declared, stored).as_ref())?;
        let read = request.read(files.iter().map(|file| file.input.clone()).collect(), staging, progress).await;
        // The rows could be of two versions, and an error could come of that alone.
        for LocalFile { input, listed, .. } in files {
            if listed.is_some() && *listed != Standing::of(input).ok() {
                return Err(Error::changed_meanwhile(&input.name).into());
            }
        }
        let Read { written, detected, each_file, inferred } = read?;
        Ok(FileBatch { written, each_file, inferred, detected })
    }
}

/// A column that is text in the stored table stays text, as it would if all the files were read at once.
fn reading_schema(declared: Option<&Schema>, stored: Option<&Observed>) -> Option<Schema> {
    let mut schema = declared.cloned();
    let stored = stored.into_iter().flat_map(|stored| &stored.columns);
    for column in stored.filter(|column| column.kind() == Some(ColumnType::String)) {
        if declared.is_none_or(|declared| declared.column(&column.name).is_none()) {
            let text = Column { nullable: true, optional: true, ..Column::new(&column.name, ColumnType::String) };
            schema.get_or_insert_default().columns.push(text);
        }
    }
    schema
}

/// The digest of the whole file, and those of [`FileFeed::beginnings`].
fn hash(input: &Input, lengths: &BTreeSet<u64>) -> Result<(Digest, HashSet<Digest>)> {
    let read = || -> io::Result<_> {
        let (mut file, mut hasher) = (BufReader::with_capacity(1 << 16, File::open(&input.path)?), XxHash3_128::new());
        let (mut beginnings, mut done, mut last) = (HashSet::new(), 0, [0; 2]);
        for length in lengths.iter().copied().chain([u64::MAX]) {
            let mut part = (&mut file).take(length - done);
            while let bytes @ [_, ..] = part.fill_buf()? {
                hasher.write(bytes);
                let read = bytes.len();
                last = bytes.last_chunk().copied().unwrap_or([last[1], bytes[read - 1]]);
                part.consume(read);
                done += read as u64;
            }
            // The zero is that of UTF-16.
            let ends_line = matches!(last, [_, b'\n' | b'\r'] | [b'\n', 0]);
            match file.fill_buf()?.first() {
                None => break,
                Some(next) if ends_line || b"\r\n".contains(next) => _ = beginnings.insert(Digest(hasher.finish_128())),
                Some(_) => {}
            }
        }
        Ok((Digest(hasher.finish_128()), beginnings))
    };
    read().with_context(|| format!("cannot read {}", input.name))
}
