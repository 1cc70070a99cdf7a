//! Delivering to a Delta Lake table, in a folder or a bucket.
//!
//! Each of the input's stored files becomes one file of the table. So a version adds and removes just those that the input has.

mod folder;
mod log;
mod rows;

use std::collections::HashMap;
use std::path::Path;

use async_trait::async_trait;
use itertools::Itertools;
use puppi_core::declare::options::{self, OptionError, Parsed};
use puppi_core::declare::producer::{Connector, Destination, WriteMode};
use puppi_core::declare::setting;
use puppi_core::state::place::{Content, Place};
use puppi_core::{Digest, Error, Result, Stop};
use serde_json::{Value, json};

use self::folder::Folder;
use self::log::Log;
use crate::{Access, Delivery, Sink};

/// The tag of a data file that says which stored file it has the rows of.
const SOURCE: &str = "puppi.source";
const FILE_START: &str = "part-puppi-";

struct Delta {
    path: String,
}

pub fn sink(Destination { connector: Connector { options, .. }, write, .. }: &Destination) -> Parsed<Box<dyn Sink>> {
    let refuse = |error| OptionError::at("delta", error).on(options);
    if *write != WriteMode::Replace {
        return Err(refuse(
            Error::project("a Delta table always has the published rows, and gets only what changed")
                .hint("remove `write`"),
        ));
    }
    let path: String = options::parse("delta", options)?;
    setting::check_path(&path).map_err(refuse)?;
    Ok(Box::new(Delta { path: path.trim_end_matches('/').to_owned() }))
}

#[async_trait]
impl Sink for Delta {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<(), Stop> {
        let Delivery { access, records, table, latest, .. } = delivery;
        let (place, folder) = (self.place(access), Folder::open(&self.path, access).await?);
        let (known, mut log) = (records.known(&place).await?, Log::read(&folder).await?);
        if !delivery.adopts {
            if log.version.is_some() && known.iter().all(|left| Some(&left.stamp) != log.stamp.as_ref()) {
                let finding = if known.is_empty() {
                    "is a table that puppi did not deliver"
                } else {
                    "was written to by somebody else"
                };
                return Err(delivery.refusal(&self.path, finding, "replaces its rows, in a new version"));
            }
            if log.version.is_none()
                && folder.names("").await?.iter().any(|name| !name.starts_with(FILE_START) && !name.starts_with('.'))
            {
                return Err(delivery.refusal(
                    &self.path,
                    "has files that puppi did not deliver",
                    "starts a table beside them",
                ));
            }
        }
        log.check_writable().map_err(|error| error.within(&self.path))?;

        let (columns, version, now) =
            (rows::columns(table)?, log.version.map_or(0, |own| own + 1), chrono::Utc::now().timestamp_millis());
        let (fields, known_fields) = (rows::fields(&columns), log.fields());
        // A reader takes a column that a file lacks for nulls. Any other change needs every file again.
        let keeps_files =
            known_fields.iter().all(|own| fields.contains(own)) && !delivery.full_refresh && log.stamp.is_some();
        let kept = log
            .files
            .values()
            .filter(|_| keeps_files)
            .filter_map(|add| Some((add["tags"][SOURCE].as_str()?, &add["path"])));
        let (mut sent, mut actions): (HashMap<_, _>, _) = (kept.collect(), Vec::new());
        let (mut staying, mut seen) = (std::collections::HashSet::new(), HashMap::new());
        for (file, range) in table.file_rows().filter(|(_, range)| !range.is_empty()).collect_vec() {
            let copy = seen.entry(&file.data.path).and_modify(|count| *count += 1).or_insert(0);
            let source = Digest::of_value(&(&file.data.path, file.data.bytes_digest(), *copy)).to_string();
            if let Some(path) = sent.remove(source.as_str()) {
                staying.insert(path.as_str());
                continue;
            }
            // The next try writes the same bytes under the same name, so a crash leaves nothing behind.
            let name = format!("{FILE_START}{version}-{}.snappy.parquet", Digest::of_value(&(&source, &fields)));
            let draft = folder.draft(&name)?;
            let (size, stats) = rows::write(table, range, &columns, draft.path(), delivery.progress).await?;
            folder.put(&name, draft).await?;
            let tags = json!({ SOURCE: source });
            let add = json!({ "path": name, "partitionValues": {}, "size": size, "modificationTime": now, "dataChange": true, "stats": stats, "tags": tags });
            actions.push(json!({ "add": add }));
        }
        let gone = log.files.keys().filter(|path| !staying.contains(&Some(path.as_str())));
        actions.extend(
            gone.map(|path| json!({ "remove": { "path": path, "deletionTimestamp": now, "dataChange": true } })),
        );
        actions.extend(log.metadata_for(&fields, now));

        // A delivery that was killed after its commit has nothing left to send.
        let write = format!("{}@{}", delivery.input, latest.id);
        let is_done = actions.is_empty() && log.stamp.is_some();
        let before = Content { stamp: log.stamp.clone().unwrap_or_default(), ..Content::default() };
        let stamp = if is_done { before.stamp.clone() } else { uuid::Uuid::new_v4().to_string() };
        let mut after = Content { stamp: stamp.clone(), rows: table.rows(), ..Content::default() };
        after.note_sent(delivery.input, latest.id, true);
        records.record(&place, before, after).await?;
        if !is_done {
            log.commit(&folder, (stamp, write, now), actions, records.confirm()).await?;
        }
        Ok(())
    }

    async fn is_in_place(&self, Delivery { access, records, .. }: &Delivery<'_>) -> Result<bool> {
        let found = Log::read(&Folder::open(&self.path, access).await?).await?.stamp;
        Ok(records.last_left(&self.place(access)).await?.is_some_and(|left| Some(left.stamp) == found))
    }

    fn name(&self) -> String {
        self.path.clone()
    }

    fn location(&self, root: &Path) -> String {
        crate::files::resolve(root, &self.path)
    }

    fn file(&self) -> Option<&str> {
        Some(&self.path)
    }
}

impl Delta {
    fn place(&self, access: &Access) -> Place {
        Place { name: self.location(&access.root), server: String::new() }
    }
}

type Action = Value;
