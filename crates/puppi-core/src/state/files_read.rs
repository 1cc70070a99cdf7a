//! The files that an incremental file source has read, and which rows of its table each of them gave.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use crate::columns::origin::Origin;
use crate::declare::incremental::OnChange;
use crate::judge::thresholds::Delivered;
use crate::{Digest, MaterializationId};

/// Tells one version of a file from another without reading it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stamp {
    pub bytes: u64,
    /// Its time of change, or an object store's tag. Empty for a file that was read before its source was incremental.
    pub version: String,
    pub digest: Option<Digest>,
}

impl Stamp {
    pub fn has_same_version(&self, other: &Self) -> bool {
        (self.bytes, &self.version) == (other.bytes, &other.version)
    }

    pub fn has_same_bytes(&self, other: &Self) -> bool {
        self.digest.zip(other.digest).map_or(self.has_same_version(other), |(own, theirs)| own == theirs)
    }
}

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

/// One reading of a file. A file that grew has been read several times.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FileRead {
    /// The same for each reading of one file, whatever it is named.
    pub file: u64,
    /// Its place in the order of arrival. Of two rows with one key, the later arrival wins.
    pub number: u64,
    pub name: String,
    pub stamp: Stamp,
    /// How many rows the file had.
    pub rows_read: Option<u64>,
    /// How many of the table's rows it still has. Format 1 did not always record enough to tell.
    pub rows: Option<u64>,
    /// Its name is free for another file.
    pub gone: bool,
}

/// Each reading, by a position that stays the same from one write to the next. The table ends in their rows, in this order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FilesRead(pub BTreeMap<u64, FileRead>);

impl FilesRead {
    /// Files of which only the names are known.
    pub fn named(names: impl Iterator<Item = String>) -> Self {
        let read = |(file, name)| (file, FileRead { file, number: file, name, ..FileRead::default() });
        Self((1..).zip(names).map(read).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, read: FileRead) {
        self.0.insert(self.0.last_key_value().map_or(1, |(last, _)| last + 1), read);
    }

    /// The last reading of each file.
    pub fn files(&self) -> BTreeMap<u64, &FileRead> {
        self.0.values().map(|read| (read.file, read)).collect()
    }

    /// Whether the rows of this file can be told from the others.
    pub fn can_locate(&self, file: u64) -> bool {
        self.0.values().all(|read| read.file != file || read.rows.is_some())
    }

    /// Each reading's position, and its rows in a table that has `rows` in all.
    pub fn stretches(&self, rows: u64) -> Vec<(u64, Range<u64>)> {
        let mut next = rows.saturating_sub(self.0.values().filter_map(|read| read.rows).sum());
        let stretch = |(position, read): (&u64, &FileRead)| {
            next += read.rows?;
            Some((*position, next - read.rows?..next))
        };
        self.0.iter().filter_map(stretch).collect()
    }

    /// What each of these files brings, beside what it is compared with: the last delivery that had rows, or for a
    /// correction, the file that it corrects. `last` follows them.
    pub fn deliveries<'a>(&self, arrivals: impl Iterator<Item = (&'a Arrival, u64)>, last: &mut u64) -> Vec<Delivered> {
        let files = self.files();
        let delivered = |(arrival, rows): (&Arrival, u64)| {
            let corrected = match arrival.relation {
                Relation::Changed { file } | Relation::Replaces { file } => {
                    files.get(&file).and_then(|old| old.rows_read)
                }
                _ => None,
            };
            let before = corrected
                .filter(|rows| *rows > 0)
                .unwrap_or_else(|| std::mem::replace(last, if rows > 0 { rows } else { *last }));
            Delivered { file: Some(arrival.name.clone()), rows, before: Some(before) }
        };
        let brings_something =
            |(arrival, rows): &(&Arrival, u64)| *rows > 0 || !matches!(arrival.relation, Relation::Grown { .. });
        arrivals.filter(brings_something).map(delivered).collect()
    }

    /// Adds files, each with the number of rows that it brings. Gives the positions of the readings that they replace.
    pub fn add<'a>(&mut self, arrivals: impl Iterator<Item = (&'a Arrival, u64)>) -> HashSet<u64> {
        let numbers: HashMap<_, _> = self.0.values().map(|read| (read.file, read.number)).collect();
        let (mut replaced, mut names) = (HashSet::new(), HashMap::new());
        for (arrival, rows) in arrivals {
            let (mut file, mut number) = (arrival.number, arrival.number);
            match arrival.relation {
                Relation::Grown { file: grown, .. } => file = grown,
                Relation::Changed { file: old } | Relation::Replaces { file: old } if self.can_locate(old) => {
                    replaced.extend(self.0.iter().filter(|(_, read)| read.file == old).map(|(position, _)| *position));
                    (file, number) = (old, numbers.get(&old).copied().unwrap_or(number));
                }
                _ => {}
            }
            let (name, stamp, rows_read) = (arrival.name.clone(), arrival.stamp.clone(), arrival.rows_read);
            names.insert(&arrival.name, file);
            self.push(FileRead { file, number, name, stamp, rows_read, rows: Some(rows), gone: arrival.gone });
        }
        for read in self.0.values_mut() {
            read.gone |= names.get(&read.name).is_some_and(|file| *file != read.file);
        }
        replaced
    }

    /// Follows a table from whose last `rows` rows some are taken out. `kept` counts those that stay in a stretch of them.
    pub fn recount(&mut self, rows: u64, kept: impl Fn(Range<u64>) -> u64) {
        let before = self.0.values().filter_map(|read| read.rows).sum::<u64>().saturating_sub(rows);
        for (position, Range { start, end }) in self.stretches(before + rows) {
            if start >= before {
                self.0.entry(position).and_modify(|read| read.rows = Some(kept(start - before..end - before)));
            }
        }
    }

    /// With the last readings as their files gave them, before a key left rows out.
    pub fn before_upsert(mut self, origins: &[Origin]) -> Self {
        for (read, origin) in self.0.values_mut().rev().zip(origins.iter().rev()) {
            read.rows = read.rows.map(|_| origin.lines.rows());
        }
        self
    }

    /// The versions of files that these readings have, and those of `other` have not.
    pub fn lacking_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a FileRead> {
        let known: HashSet<_> = other.0.values().map(|read| (read.file, read.stamp.bytes, read.stamp.digest)).collect();
        self.0.values().filter(move |read| !known.contains(&(read.file, read.stamp.bytes, read.stamp.digest)))
    }

    /// The names of the files whose rows a table that was read from `other` cannot have.
    pub fn lost_in<'a>(&'a self, other: &Self) -> Vec<&'a str> {
        let names: HashSet<_> = other.0.values().map(|read| &read.name).collect();
        let digests: HashSet<_> = other.0.values().filter_map(|read| read.stamp.digest).collect();
        let with_rows: HashSet<_> = self.0.values().filter(|read| read.rows != Some(0)).map(|read| read.file).collect();
        let is_there = |read: &FileRead| {
            !read.gone && names.contains(&read.name) || read.stamp.digest.is_some_and(|own| digests.contains(&own))
        };
        let lost = self.files().into_values().filter(|read| with_rows.contains(&read.file) && !is_there(read));
        lost.map(|read| read.name.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_file_gives_up_the_rows_of_all_its_readings_and_keeps_its_number() {
        let arrival =
            |number, name: &str, relation| Arrival { number, name: name.into(), relation, ..Arrival::default() };
        let mut read = FilesRead::named(["old".to_owned()].into_iter());
        let grown = Relation::Grown { file: 2, skip: 2 };
        let first = [arrival(2, "a", Relation::New), arrival(3, "b", Relation::New), arrival(4, "a", grown)];
        assert!(read.add(first.iter().zip([2, 3, 1])).is_empty());
        assert_eq!(read.stretches(10), [(2, 4..6), (3, 6..9), (4, 9..10)]);

        let replaced = read.add([(&arrival(5, "a", Relation::Replaces { file: 2 }), 7)].into_iter());
        assert_eq!((replaced, read.0[&5].file, read.0[&5].number), ([2, 4].into(), 2, 4));
        assert!(!read.can_locate(1));
    }
}
