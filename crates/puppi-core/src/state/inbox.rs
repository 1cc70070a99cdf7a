//! The files of an incremental file source that are not in its table: those that wait, and those that are not wanted.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::files_read::{Arrival, FileRead, FilesRead, Relation, Stamp};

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
