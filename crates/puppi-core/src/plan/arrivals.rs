//! What each file that an incremental source finds is: one that it knows, a new one, or a version of an earlier one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use crate::declare::incremental::OnChange;
use crate::state::files_read::{Arrival, FileRead, FilesRead, Relation, Stamp};
use crate::state::inbox::{Refusal, Sighting};
use crate::{Digest, Result};

pub struct Found {
    pub name: String,
    pub stamp: Stamp,
}

/// For the found file with this index, the digest of each of these beginnings that ends between two rows.
pub type Beginnings<'a> = &'a dyn Fn(usize, &BTreeSet<u64>) -> Result<HashSet<Digest>>;

/// The name and the value in each of a path's folders that is a Hive partition, such as `year=2025`, the innermost first.
pub fn partition_folders(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('=')).filter(|(name, _)| !name.is_empty())
}

/// All that a source knows of its files.
pub struct KnownFiles<'a> {
    pub read: &'a FilesRead,
    /// Held or waiting.
    pub pending: &'a [Arrival],
    /// How many of the first of those are held.
    pub held: usize,
    pub refused: &'a [(Arrival, Refusal)],
    /// The names of files that are there, and are not to be looked at yet.
    pub arriving: &'a [String],
    pub on_change: Option<OnChange>,
    pub has_key: bool,
    /// Whether a version is a time of change, which a move keeps and another file with the same bytes does not have.
    pub versions_are_times: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Survey {
    /// Each with its index among the found files. One that has the number of a pending arrival takes its place.
    pub arrivals: Vec<(usize, Arrival)>,
    /// The numbers of pending arrivals that no longer stand for anything.
    pub withdrawn: Vec<u64>,
    pub sightings: BTreeMap<u64, Sighting>,
    pub passed_over: Vec<(String, Refusal)>,
}

impl KnownFiles<'_> {
    /// The indexes of the files that cannot be told without their bytes.
    pub fn unfamiliar(&self, found: &[Found]) -> Vec<usize> {
        let read = self.read.files().into_values().filter(|read| !read.gone).map(|read| (&read.name, &read.stamp));
        let others = self.pending.iter().chain(self.refused.iter().map(|(past, _)| past));
        let known = read.chain(others.map(|other| (&other.name, &other.stamp))).into_group_map();
        let is_known = |Found { name, stamp }: &Found| {
            known.get(name).into_iter().flatten().any(|then| then.version.is_empty() || then.has_same_version(stamp))
        };
        found.iter().positions(|file| !is_known(file)).collect()
    }

    /// The files that are [`KnownFiles::unfamiliar`] must have their digests.
    pub fn survey(&self, found: &[Found], beginnings: Beginnings) -> Result<Survey> {
        let mut sorting =
            Sorting { known: self, found, beginnings, absent: self.read.files(), survey: Survey::default() };
        sorting.absent.retain(|_, read| read.gone || !self.arriving.contains(&read.name));
        let mut rest = (0..found.len()).collect_vec();
        sorting.take_those_in_place(&mut rest);
        sorting.take_moved(&mut rest);
        sorting.take_pending_and_refused(&mut rest);
        sorting.relate(&rest)?;
        let names: HashSet<_> = found.iter().map(|file| &file.name).collect();
        for read in sorting.absent.values().filter(|read| !read.gone && !names.contains(&read.name)) {
            let sighting = Sighting { name: read.name.clone(), stamp: read.stamp.clone(), gone: true };
            sorting.survey.sightings.insert(read.file, sighting);
        }
        Ok(sorting.survey)
    }
}

struct Sorting<'a> {
    known: &'a KnownFiles<'a>,
    found: &'a [Found],
    beginnings: Beginnings<'a>,
    /// The files of the table that have not been found so far.
    absent: BTreeMap<u64, &'a FileRead>,
    survey: Survey,
}

impl<'a> Sorting<'a> {
    fn named(&self) -> HashMap<&'a str, &'a FileRead> {
        self.absent.values().filter(|read| !read.gone).map(|read| (read.name.as_str(), *read)).collect()
    }

    fn recognise(&mut self, read: &FileRead, Found { name, stamp }: &Found) {
        self.absent.remove(&read.file);
        if read.gone || read.name != *name || !read.stamp.version.is_empty() && !read.stamp.has_same_version(stamp) {
            self.survey.sightings.insert(read.file, Sighting { name: name.clone(), stamp: stamp.clone(), gone: false });
        }
    }

    fn take_those_in_place(&mut self, rest: &mut Vec<usize>) {
        let (named, found) = (self.named(), self.found);
        let pending = self.known.pending.iter().into_group_map_by(|pending| pending.name.as_str());
        rest.retain(|index| {
            let file = &found[*index];
            let is_same = |read: &&&FileRead| read.stamp.version.is_empty() || read.stamp.has_same_bytes(&file.stamp);
            let Some(read) = named.get(file.name.as_str()).filter(is_same) else { return true };
            self.recognise(read, file);
            // Either the change was undone, or a full refresh has published it.
            let is_over = |pending: &&&Arrival| {
                pending.stamp.has_same_bytes(&read.stamp)
                    || pending.relation != Relation::New
                        && self.known.on_change != Some(OnChange::Append)
                        && pending.number > read.number
            };
            let over = pending.get(file.name.as_str()).into_iter().flatten().filter(is_over);
            self.survey.withdrawn.extend(over.map(|pending| pending.number));
            false
        });
    }

    fn take_moved(&mut self, rest: &mut Vec<usize>) {
        let can_tell = |read: &&FileRead| self.known.versions_are_times || !read.gone;
        let mut by_version =
            self.absent.values().copied().filter(can_tell).into_group_map_by(|read| &read.stamp.version);
        let found = self.found;
        rest.retain(|index| {
            let file = &found[*index];
            let Some(alike) = by_version.get_mut(&file.stamp.version) else { return true };
            // In another partition, the same bytes are other rows.
            let moved = alike.iter().position(|read| {
                read.stamp.has_same_bytes(&file.stamp)
                    && partition_folders(&read.name).eq(partition_folders(&file.name))
            });
            moved.map(|moved| self.recognise(alike.remove(moved), file)).is_none()
        });
    }

    fn take_pending_and_refused(&mut self, rest: &mut Vec<usize>) {
        let refused = self.known.refused.iter().map(|(past, refusal)| (past, Some(*refusal)));
        let others = self.known.pending.iter().map(|pending| (pending, None)).chain(refused).collect_vec();
        let by_name = others.iter().into_group_map_by(|(other, _)| &other.name);
        let by_version = others.iter().into_group_map_by(|(other, _)| &other.stamp.version);
        let names: HashSet<_> = self.found.iter().map(|file| &file.name).collect();
        rest.retain(|index| {
            let Found { name, stamp } = &self.found[*index];
            let moved =
                by_version.get(&stamp.version).into_iter().flatten().filter(|(other, _)| !names.contains(&other.name));
            let mut candidates = by_name.get(name).into_iter().flatten().chain(moved);
            let Some((_, refusal)) = candidates.find(|(other, _)| other.stamp.has_same_bytes(stamp)) else {
                return true;
            };
            self.survey.passed_over.extend(refusal.map(|refusal| (name.clone(), refusal)));
            false
        });
    }

    fn begins_with(&self, index: usize, earlier: &Stamp) -> Result<bool> {
        let Some(digest) = earlier.digest.filter(|_| earlier.bytes < self.found[index].stamp.bytes) else {
            return Ok(false);
        };
        Ok((self.beginnings)(index, &[earlier.bytes].into())?.contains(&digest))
    }

    /// Makes an arrival of each of these files, which all have bytes that are new at their names.
    fn relate(&mut self, rest: &[usize]) -> Result<()> {
        let KnownFiles { read, pending, held, refused, on_change, .. } = self.known;
        let mut relations = HashMap::new();
        self.relate_grown(rest, &mut relations)?;
        self.relate_copies(rest, &mut relations)?;

        let numbers =
            read.0.values().map(|read| read.number.max(read.file)).chain(pending.iter().map(|one| one.number));
        let mut next = numbers.chain(refused.iter().map(|(past, _)| past.number)).max().unwrap_or(0);
        let (named, used) = (self.named(), read.0.values().map(|read| &read.name).collect::<HashSet<_>>());
        let pending: HashMap<_, _> =
            pending.iter().enumerate().map(|(place, pending)| (&pending.name, (pending, place >= *held))).collect();
        for index in rest.iter().copied() {
            let Found { name, stamp } = &self.found[index];
            let before = named.get(name.as_str());
            let changed = before.map_or(Relation::New, |old| Relation::Changed { file: old.file });
            let (mut number, mut relation) = (None, relations.remove(&index).unwrap_or(changed));
            if let Some((pending, is_waiting)) = pending.get(name).filter(|(pending, _)| !pending.gone) {
                // Where one name is used for delivery after delivery, another version of it is no correction.
                let is_reused = used.contains(name) && (before.is_none() || *on_change != Some(OnChange::Replace));
                if self.begins_with(index, &pending.stamp)? {
                    (number, relation) = (Some(pending.number), pending.relation);
                } else if matches!(pending.relation, Relation::Grown { .. }) {
                    number = Some(pending.number);
                } else if *is_waiting && *on_change != Some(OnChange::Replace) {
                    // Had it not had to wait, it would be in the table by now.
                    relation =
                        if relation == Relation::New { Relation::Changed { file: pending.number } } else { relation };
                } else if !is_reused {
                    number = Some(pending.number);
                }
            }
            next += u64::from(number.is_none());
            let (number, name, stamp) = (number.unwrap_or(next), name.clone(), stamp.clone());
            self.survey.arrivals.push((index, Arrival { number, name, stamp, relation, ..Arrival::default() }));
        }
        Ok(())
    }

    /// Rows that were refused are passed over too, unless a rejected file is complete only now.
    fn relate_grown(&mut self, rest: &[usize], relations: &mut HashMap<usize, Relation>) -> Result<()> {
        let refused = self.known.refused.iter().filter_map(|(past, _)| match past.relation {
            Relation::Grown { file, .. } => Some((past.name.as_str(), (file, &past.stamp, past.rows_read))),
            _ => None,
        });
        let read = self.named().into_iter().map(|(name, read)| (name, (read.file, &read.stamp, read.rows_read)));
        let earlier = read.chain(refused).into_group_map();
        for index in rest {
            for (file, stamp, rows) in earlier.get(self.found[*index].name.as_str()).into_iter().flatten().rev() {
                if let Some(skip) = *rows
                    && self.begins_with(*index, stamp)?
                {
                    relations.insert(*index, Relation::Grown { file: *file, skip });
                    self.absent.remove(file);
                    break;
                }
            }
        }
        Ok(())
    }

    /// A file with the bytes of one that has just gone, or that begins with them, may be that file or a new delivery.
    fn relate_copies(&mut self, rest: &[usize], relations: &mut HashMap<usize, Relation>) -> Result<()> {
        let with_rows = self.absent.values().copied().filter(|read| read.rows_read != Some(0));
        let candidates = with_rows.filter_map(|read| Some((read.stamp.digest?, read))).into_group_map();
        let just_gone = candidates.values().flatten().filter(|read| !read.gone && !self.known.has_key);
        let lengths: BTreeSet<_> = just_gone.map(|read| read.stamp.bytes).collect();
        for index in rest.iter().filter(|index| !relations.contains_key(index)).collect_vec() {
            let Found { name, stamp } = &self.found[*index];
            let may_have_grown = lengths.first().is_some_and(|least| *least < stamp.bytes);
            let beginnings = if may_have_grown { (self.beginnings)(*index, &lengths)? } else { HashSet::new() };
            let alike = stamp.digest.iter().chain(&beginnings).filter_map(|digest| candidates.get(digest)).flatten();
            let is_back = |read: &FileRead| read.name == *name && read.stamp.has_same_bytes(stamp);
            let mut alike = alike.filter(|read| self.absent.contains_key(&read.file) && (!read.gone || is_back(read)));
            if let Some(old) = alike.next() {
                relations.insert(*index, Relation::Changed { file: old.file });
                self.absent.remove(&old.file);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file is `name=bytes@version`, and each byte is a row.
    fn file(spelt: &str) -> (Found, String) {
        let (version, bytes, name) = spelt.rsplitn(3, ['=', '@']).collect_tuple().unwrap();
        let stamp = Stamp { bytes: bytes.len() as u64, version: version.into(), digest: Some(Digest::of(bytes)) };
        (Found { name: name.into(), stamp }, bytes.into())
    }

    /// A file that was read is marked `-` if it was seen gone, `?` if it is held, `+` if it waits, and `!` if it was rejected.
    fn survey(known: &str, found: &str) -> String {
        let (mut read, mut pending, mut refused) = (FilesRead::default(), Vec::new(), Vec::new());
        for (number, spelt) in (1..).zip(known.split(' ')) {
            let (Found { name, stamp }, _) = file(spelt.trim_start_matches(['-', '?', '+', '!']));
            let (rows, gone) = (Some(stamp.bytes), spelt.starts_with('-'));
            let arrival = Arrival { number, name: name.clone(), stamp: stamp.clone(), ..Arrival::default() };
            match &spelt[..1] {
                "?" | "+" => pending.push(arrival),
                "!" => refused.push((arrival, Refusal::Rejected)),
                _ => read.push(FileRead { file: number, number, name, stamp, rows_read: rows, rows, gone }),
            }
        }
        let (found, bytes): (Vec<_>, Vec<_>) = found.split_whitespace().map(file).unzip();
        let beginnings = |index: usize, lengths: &BTreeSet<u64>| {
            Ok(lengths.iter().filter_map(|length| bytes[index].get(..*length as usize)).map(Digest::of).collect())
        };
        let (read, pending, refused) = (&read, &pending[..], &refused[..]);
        let held = known.matches('?').count();
        let known = KnownFiles {
            read,
            pending,
            held,
            refused,
            arriving: &[],
            on_change: None,
            has_key: false,
            versions_are_times: true,
        };
        let Survey { arrivals, sightings, .. } = known.survey(&found, &beginnings).unwrap();
        let seen =
            sightings.iter().map(|(file, seen)| format!("{file} {}", if seen.gone { "gone" } else { &seen.name }));
        arrivals.iter().map(|(_, one)| format!("{} {} {:?}", one.number, one.name, one.relation)).chain(seen).join("; ")
    }

    #[test]
    fn each_file_is_told_by_its_name_its_bytes_and_its_version() {
        for (known, found, expected) in [
            ("a=xy@1", "a=xy@1", ""),
            ("a=xy@1", "a=xy@2", "1 a"),
            ("a=xy@1", "", "1 gone"),
            ("a=xy@1", "b=xy@1", "1 b"),
            ("p=1/a=xy@1", "p=1/b=xy@1", "1 p=1/b"),
            ("p=1/a=xy@1", "p=2/a=xy@1", "2 p=2/a Changed { file: 1 }"),
            ("-a=xy@1", "a=xy@1", "1 a"),
            ("a=xy@1", "a=z@2 b=xy@1", "2 a New; 1 b"),
            ("a=xy@1", "a=xy@1 b=xy@2", "2 b New"),
            ("a=xy@1", "a=xyz@2", "2 a Grown { file: 1, skip: 2 }"),
            ("a=xy@1", "a=xz@2", "2 a Changed { file: 1 }"),
            ("a=xy@1", "b=xy@2", "2 b Changed { file: 1 }"),
            ("a=xy@1", "b=xyz@2", "2 b Changed { file: 1 }"),
            ("-a=xy@1", "a=xyz@2", "2 a New"),
            ("-a=xy@1", "b=xy@2", "2 b New"),
            ("-a=xy@1", "a=xy@2", "2 a Changed { file: 1 }"),
            ("?a=xy@1", "b=xy@1", ""),
            ("?a=xy@1", "a=z@2", "1 a New"),
            ("+a=xy@1", "a=z@2", "2 a Changed { file: 1 }"),
            ("+a=xy@1", "a=xyz@2", "1 a New"),
            ("-a=w@1 ?a=xy@2", "a=z@3", "3 a New"),
            ("!a=xy@1", "a=xy@2", ""),
            ("!a=xy@1", "a=xyz@2 b=xy@3", "2 a New; 3 b New"),
        ] {
            assert_eq!(survey(known, found), expected, "{found} after {known}");
        }
    }
}
