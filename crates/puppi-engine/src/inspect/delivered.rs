//! The files that were delivered to a source, and what became of each.

use puppi_core::state::files_read::Arrival;
use puppi_core::state::inbox::Refusal;
use puppi_core::{MaterializationId, Result};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::Project;

/// What awaits a decision comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Held,
    Waiting,
    Rejected,
    RolledBack,
    Published,
}

impl FileState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Waiting => "waiting",
            Self::Rejected => "rejected",
            Self::RolledBack => "rolled back",
            Self::Published => "published",
        }
    }
}

#[derive(Debug, Serialize, TS)]
pub struct DeliveredFile {
    pub name: String,
    pub state: FileState,
    /// How many rows it has, if it has been read.
    pub rows: Option<u64>,
    /// The write that it is held in.
    pub held_write: Option<MaterializationId>,
    /// Another version of it is published, and nobody has said whether this one replaces that or adds to it.
    pub changed: bool,
}

impl DeliveredFile {
    fn new(name: &str, state: FileState, rows: Option<u64>) -> Self {
        Self { name: name.to_owned(), state, rows, held_write: None, changed: false }
    }

    fn of(arrival: &Arrival, state: FileState) -> Self {
        Self { changed: arrival.is_undecided(), ..Self::new(&arrival.name, state, arrival.rows_read) }
    }
}

impl Project {
    /// By their state, with the newest of the published ones first. A file that changed is listed for each version.
    pub async fn delivered_files(&self, key: &str) -> Result<Vec<DeliveredFile>> {
        let (mut reading, deployment) = self.reading().await?;
        let asset = deployment.manifest.assets.find_table(key)?;
        let (state, inbox) = (reading.catalog.state(&asset.key).await?, reading.catalog.inbox(&asset.key).await?);
        let (mut files, mut read_whole) = (Vec::new(), Vec::new());
        for held in state.held {
            let (id, write) = (held.id, &held.write);
            let own = |arrival| DeliveredFile { held_write: Some(id), ..DeliveredFile::of(arrival, FileState::Held) };
            files.extend(write.arrivals.iter().map(own));
            if write.arrivals.is_empty() {
                read_whole.push((reading.open(held, None).await?.origins, FileState::Held, Some(id)));
            }
        }
        files.extend(inbox.waiting.iter().map(|arrival| DeliveredFile::of(arrival, FileState::Waiting)));
        files.extend(inbox.refused.iter().map(|(arrival, refusal)| match refusal {
            Refusal::Rejected => DeliveredFile::of(arrival, FileState::Rejected),
            Refusal::RolledBack => DeliveredFile::of(arrival, FileState::RolledBack),
        }));
        if let Some(latest) = state.latest {
            let read = inbox.locate(&reading.catalog.files_read(latest.id).await?);
            let published = read.files().into_values().rev();
            files.extend(published.map(|own| DeliveredFile::new(&own.name, FileState::Published, own.rows_read)));
            if read.is_empty() {
                read_whole.push((reading.open(latest, None).await?.origins, FileState::Published, None));
            }
        }
        reading.close().await?;
        for (origins, state, held_write) in read_whole {
            files.extend(origins.read().await?.iter().rev().map(|origin| DeliveredFile {
                held_write,
                ..DeliveredFile::new(&origin.file, state, Some(origin.lines.rows()))
            }));
        }
        files.sort_by_key(|file| file.state);
        Ok(files)
    }
}
