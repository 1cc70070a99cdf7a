//! A source of files: which of them to read, and under which types.

use std::collections::BTreeMap;
use std::path::Path;

use async_trait::async_trait;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::options::{OptionError, Parsed};
use puppi_core::declare::producer::Mending;
use puppi_core::declare::schema::{Column, ColumnType, Schema};
use puppi_core::declare::setting;
use puppi_core::wording::listed;
use puppi_core::{Action, Error, Result};
use puppi_table::Written;
use puppi_table::threads::blocking;
use serde_json::Value;

use super::arrivals::Arrivals;
use super::dates::DateFormat;
use super::objects::Objects;
use super::open::{self, Input, resolve};
use super::options::FileSource;
use super::{Read, Request, text};
use crate::{Source, SourceRequest};

pub fn source(options: &Value) -> Parsed<Box<dyn Source>> {
    let source = FileSource::parse(options)?;
    validate(&source).map_err(|error| OptionError::at("file", error).on(options))?;
    Ok(Box::new(source))
}

/// Refuses options that could never work, so that a deploy can.
fn validate(source: &FileSource) -> Result<()> {
    setting::check_path(&source.path).map_err(|error| error.hint("a source with `run` can fetch anything"))?;
    source.encoding.as_deref().map(text::encoding_named).transpose()?;
    source.date_format.as_deref().map(DateFormat::parse).transpose().map(drop)
}

#[async_trait]
impl Source for FileSource {
    /// Reads every file that the path matches, in path order. An incremental source passes over those that it has read.
    async fn read(&self, request: SourceRequest<'_>) -> Result<Written> {
        let SourceRequest { asset, access, stored, files_read, staging, progress, log, .. } = request;
        // Files that were read may since have been moved away, all of them.
        let may_be_none = !files_read.is_empty();
        let (objects, found) = match setting::split_s3(&self.path) {
            Some((bucket, pattern)) => {
                let objects = Objects::open(bucket, pattern, access).await?;
                let found = objects.matching(pattern).await?;
                if found.is_empty() && !may_be_none {
                    return Err(Error::failed(format!("no file matches \"{}\"", self.path)));
                }
                (Some(objects), found)
            }
            None if may_be_none => (None, open::matching(&access.root, &self.path)?),
            None => (None, open::find(&access.root, &self.path)?),
        };
        let Arrivals { new, changed, stamps } = match asset.incremental {
            Some(_) => blocking(move || Arrivals::among(found, files_read)).await?,
            None => Arrivals { new: found, changed: Vec::new(), stamps: BTreeMap::new() },
        };
        if let Some(objects) = &objects {
            objects.download(&new).await?;
        }
        let schema = reading_schema(asset.schema(), stored);
        let Read { written, detected } = Request::new(self, schema.as_ref())?.read(new, staging, progress).await?;
        detected.into_iter().for_each(|note| log.note(note));
        if !changed.is_empty() {
            log.warn(format!(
                "{} has changed since it was published, and is not read again; {} starts again from the files that are there now",
                listed(&changed),
                Action::full_refresh(&asset.key)
            ));
        }
        Ok(Written { read: stamps, ..written })
    }

    fn needs_cursor(&self) -> bool {
        false
    }

    fn reads_file(&self, root: &Path, path: &str) -> bool {
        let (pattern, path) = (resolve(root, &self.path), resolve(root, path));
        let is_linked = |input: &Input| resolve(root, &input.name) == path;
        pattern == path
            || glob::Pattern::new(&pattern).is_ok_and(|pattern| open::fits(&pattern, &path))
            || open::matching(root, &self.path).is_ok_and(|found| found.iter().any(is_linked))
    }

    fn mending(&self) -> Option<Mending> {
        Some(Mending::FileOptions)
    }
}

/// A column that is text in the stored table stays text, as it would if all the files were read at once.
fn reading_schema(declared: Option<&Schema>, stored: Option<&Observed>) -> Option<Schema> {
    let mut schema = declared.cloned();
    let stored = stored.into_iter().flat_map(|stored| &stored.columns);
    for column in stored.filter(|column| column.kind() == Some(ColumnType::String)) {
        if declared.is_none_or(|declared| declared.column(&column.name).is_none()) {
            let text = Column { name: column.name.clone(), kind: ColumnType::String, nullable: true, optional: true };
            schema.get_or_insert_default().columns.push(text);
        }
    }
    schema
}
