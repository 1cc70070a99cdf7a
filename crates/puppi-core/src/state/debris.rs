//! What each file in storage is to a catalog. A catalog can be lost, or restored from an older copy,
//! so a file that it does not name is debris only if it knows who left it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

/// A process that wrote data files, as a catalog knows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Own,
    /// It wrote for a catalog that this one has replaced.
    Adopted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileUse {
    /// A materialization needs it.
    Needed,
    /// Only materializations that `gc` has removed name it.
    Expired,
    /// A process of this catalog wrote it, and has not stored it. It is debris once that process is dead.
    Unstored,
    /// The catalog has no use for it, and cannot prove that nothing else has.
    Kept,
    /// The catalog has never heard of it, so storage is ahead of the catalog.
    Unknown,
}

/// What a catalog knows of storage. A catalog that is not there knows nothing.
#[derive(Debug, Default)]
pub struct Knowledge {
    /// Each file that a materialization names, and whether it is still needed.
    pub named: HashMap<String, bool>,
    pub writers: HashMap<String, Writer>,
    /// How many writers may have left debris before the catalog kept a record of them.
    pub unrecorded_writers: usize,
    /// The original of a copy may have stored files that the copy saw only being begun.
    pub is_copy: bool,
}

/// The writer whose name a file's starts with. `None` for a file that puppi did not name.
pub fn writer_of(path: &str) -> Option<&str> {
    let (writer, number) = path.rsplit('/').next()?.strip_suffix(".parquet")?.split_once('-')?;
    let is_hex = |text: &str| !text.is_empty() && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    (writer.len() == 16 && is_hex(writer) && is_hex(number)).then_some(writer)
}

impl Knowledge {
    /// What each of these files is, in their order.
    pub fn sort<'p>(&self, paths: impl Iterator<Item = &'p str> + Clone) -> Vec<FileUse> {
        let have_stored: HashSet<_> = self.named.keys().filter_map(|path| writer_of(path)).collect();
        let is_stranger = |writer: &&str| !self.writers.contains_key(*writer) && !have_stored.contains(writer);
        let strangers = paths.clone().filter_map(writer_of).filter(is_stranger).unique().count();
        let sort = |path: &str| match (self.named.get(path), writer_of(path)) {
            (Some(true), _) => FileUse::Needed,
            (Some(false), _) => FileUse::Expired,
            (None, None) => FileUse::Kept,
            (None, Some(writer)) => match self.writers.get(writer) {
                Some(Writer::Own) if !self.is_copy => FileUse::Unstored,
                Some(Writer::Adopted) => FileUse::Kept,
                None if self.unrecorded_writers >= strangers.max(1) => FileUse::Kept,
                _ => FileUse::Unknown,
            },
        };
        paths.map(sort).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::FileUse::*;
    use super::*;

    fn file(writer: u8, number: u8) -> String {
        format!("a/{writer:016x}-{number}.parquet")
    }

    #[test]
    fn only_what_a_known_writer_left_can_be_debris() {
        let files = [file(1, 0), file(1, 1), file(1, 2), file(2, 0), file(3, 0), file(4, 0), "a/mine.parquet".into()];
        let mut known = Knowledge {
            named: [(file(1, 0), true), (file(1, 1), false)].into(),
            writers: [(format!("{:016x}", 1), Writer::Own), (format!("{:016x}", 2), Writer::Adopted)].into(),
            ..Knowledge::default()
        };
        let sort = |known: &Knowledge| known.sort(files.iter().map(String::as_str));
        assert_eq!(sort(&known), [Needed, Expired, Unstored, Kept, Unknown, Unknown, Kept]);
        known.unrecorded_writers = 1;
        assert_eq!(sort(&known)[4..6], [Unknown; 2]);
        (known.unrecorded_writers, known.is_copy) = (2, true);
        assert_eq!(sort(&known), [Needed, Expired, Unknown, Kept, Kept, Kept, Kept]);
        assert_eq!(sort(&Knowledge::default())[..6], [Unknown; 6]);
    }
}
