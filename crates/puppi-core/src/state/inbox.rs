//! The files of an incremental file source that are not in its table: those that wait, and those that are not wanted.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::files_read::{FileRead, FilesRead, Stamp};
use crate::MaterializationId;
use crate::declare::incremental::OnChange;

/// One version of one file, as it was delivered.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Arrival {
    /// Its place in the order of arrival. A corrected file takes that of the one that it corrects.
    pub number: u64,
    pub name: String,
    pub stamp: Stamp,
    pub relation: Relation,
    /// How many rows it has, once it has been read.
    pub rows_read: Option<u64>,
    /// The write that keeps its bytes while it is held or waits, so that the file itself may be moved away.
    pub copy: Option<MaterializationId>,
    /// It was seen gone while it waited, so its name is free for another file.
    pub gone: bool,
}

/// What an arrival has to do with a [`FileRead::file`] that is in the table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Relation {
    #[default]
    New,
    /// It begins with that file, whose `skip` rows are not added again.
    Grown {
        file: u64,
        skip: u64,
    },
    /// It may be a correction of that file or a new delivery, and nobody has said which.
    Changed {
        file: u64,
    },
    Replaces {
        file: u64,
    },
}

impl Arrival {
    pub fn is_undecided(&self) -> bool {
        matches!(self.relation, Relation::Changed { .. })
    }

    /// Ties a changed file to the version that is in the table now, and decides what it is where that can be told.
    pub fn decide(&mut self, read: &FilesRead, choice: Option<OnChange>) {
        let (Relation::Changed { file } | Relation::Replaces { file }) = self.relation else { return };
        let under_other_name = read.0.values().rfind(|old| old.file == file).filter(|old| old.name != self.name);
        let old = under_other_name.or_else(|| read.0.values().rfind(|old| old.name == self.name));
        self.relation = match (old, choice) {
            (None, _) | (_, Some(OnChange::Append)) => Relation::New,
            (Some(FileRead { file, rows_read, .. }), choice) => {
                let replaces = (choice.is_some() || *rows_read == Some(0)) && read.can_locate(*file);
                if replaces { Relation::Replaces { file: *file } } else { Relation::Changed { file: *file } }
            }
        };
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    Rejected,
    RolledBack,
}

/// Where a file of the table was last seen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sighting {
    pub name: String,
    pub stamp: Stamp,
    pub gone: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inbox {
    /// Stored, and not yet judged, since a file before them is held.
    pub waiting: Vec<Arrival>,
    /// Not to be read again.
    pub refused: Vec<(Arrival, Refusal)>,
    /// The files that have been moved or touched since latest was written, which takes no new write.
    pub sightings: BTreeMap<u64, Sighting>,
}

impl Inbox {
    /// What latest has read, with each file where it was last seen.
    pub fn locate(&self, read: &FilesRead) -> FilesRead {
        let (mut located, last) = (read.clone(), read.files());
        for own in located.0.values_mut() {
            let sighting =
                self.sightings.get(&own.file).filter(|seen| seen.stamp.has_same_bytes(&last[&own.file].stamp));
            if let Some(Sighting { name, stamp, gone }) = sighting.cloned() {
                own.stamp = if own.stamp.has_same_bytes(&stamp) { stamp } else { own.stamp.clone() };
                (own.name, own.gone) = (name, gone);
            }
        }
        located
    }

    pub fn reject(&mut self, arrivals: &[Arrival]) {
        self.refused.extend(arrivals.iter().map(|one| (Arrival { copy: None, ..one.clone() }, Refusal::Rejected)));
    }

    /// Latest moved from the write that had read `left` to the one that has read `now`. Gives the files that it lost.
    pub fn roll_back(&mut self, left: &FilesRead, now: &FilesRead) -> Vec<String> {
        let is_back = |past: &Arrival| {
            now.0.values().any(|read| read.name == past.name && read.stamp.has_same_bytes(&past.stamp))
        };
        self.refused.retain(|(past, _)| !is_back(past));
        let arrival = |FileRead { file, number, name, stamp, rows_read, .. }| {
            let relation = Relation::Grown { file, skip: 0 };
            (Arrival { number, name, stamp, relation, rows_read, ..Arrival::default() }, Refusal::RolledBack)
        };
        let (left, files) = (self.locate(left), now.files());
        for FileRead { file, name, stamp, gone, .. } in left.files().into_values().cloned() {
            let has_moved = |then: &&FileRead| {
                then.stamp.has_same_bytes(&stamp) && (&then.name, &then.stamp, then.gone) != (&name, &stamp, gone)
            };
            if files.get(&file).is_some_and(has_moved) {
                self.sightings.insert(file, Sighting { name, stamp, gone });
            }
        }
        let lost = left.lacking_from(now).cloned().map(arrival).collect_vec();
        let names = lost.iter().map(|(lost, _)| lost.name.clone()).unique().collect();
        self.refused.extend(lost);
        names
    }
}
