//! The project's files as they are on disk now.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::{Digest, Error, Result, SourceLocation};

/// A larger file is known by its size and its time of change.
const READ_BYTES: u64 = 16 << 20;

/// The files of a deployment that the working tree no longer has as they were.
pub fn changed_sources<'a>(root: &Path, sources: &'a BTreeMap<String, Digest>) -> impl Iterator<Item = &'a str> {
    let changed = |(path, digest): &(&String, &Digest)| match path.strip_suffix('/') {
        Some(folder) => listing(folder, &files_under(root, folder)).1 != **digest,
        None => read(&root.join(path)).map_or(true, |text| Digest::of(text) != **digest),
    };
    sources.iter().filter(changed).map(|(path, _)| path.as_str())
}

pub fn read(file: &Path) -> std::io::Result<String> {
    fs::read_to_string(file).map(|text| text.trim_start_matches('\u{feff}').to_owned())
}

pub fn text_of(root: &Path, file: &str) -> Result<String> {
    read(&root.join(file)).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::InvalidData => Error::project(format!("{file} is not UTF-8")).hint("save it as UTF-8"),
        _ => Error::project(format!("cannot read {file}: {cause}")),
    })
}

/// In order, by their paths from the project's folder. Hidden files are left out, and those that `.dbtignore` lists.
pub fn files_under(root: &Path, folder: &str) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(root.join(folder));
    walk.standard_filters(false).hidden(true).parents(true).follow_links(true).add_custom_ignore_filename(".dbtignore");
    let files = walk.build().flatten().filter(|own| own.file_type().is_some_and(|own| own.is_file()));
    files
        .filter_map(|own| Some(own.path().strip_prefix(root).unwrap_or(own.path()).to_str()?.to_owned()))
        .sorted()
        .collect()
}

/// Among a deployment's sources, this stands for which files a folder has.
pub fn listing(folder: &str, files: &[String]) -> (String, Digest) {
    (format!("{folder}/"), Digest::of_value(&files))
}

/// The first place at or after byte `from` where `word` stands whole.
pub fn locate_word(file: &str, text: &str, from: usize, word: &str) -> Option<SourceLocation> {
    let part_of_word = |c: char| c.is_alphanumeric() || c == '_' || c == '/';
    let whole = |at: &usize| !text[..*at].ends_with(part_of_word) && !text[at + word.len()..].starts_with(part_of_word);
    let is_in_code = |at: &usize| {
        let line = text[..*at].rsplit('\n').next().unwrap_or_default().trim_start();
        !line.starts_with("# ") && !line.starts_with("-- ")
    };
    let found = text[from..].match_indices(word).map(|(at, _)| from + at).filter(whole).find(is_in_code);
    let at = found.filter(|_| !word.is_empty())?;
    Some(SourceLocation::new(file, text, at..at + word.len()))
}

/// Both count from 1, and the column in characters.
pub fn locate_position(file: &str, text: &str, line: usize, column: usize) -> SourceLocation {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let at = text[start..].char_indices().nth(column.saturating_sub(1)).map_or(text.len(), |(at, _)| start + at);
    SourceLocation::new(file, text, at..at + text[at..].find(char::is_whitespace).unwrap_or(text.len() - at))
}

/// Of a file's bytes, or of the names in a folder. `None` for a device or a pipe.
pub fn file_digest(path: &Path) -> Option<Digest> {
    match path.metadata() {
        Err(cause) => Some(Digest::of(cause.kind().to_string())),
        Ok(found) if found.is_dir() => {
            Some(Digest::of_value(&entries(path)?.iter().map(|entry| entry.file_name()).collect_vec()))
        }
        Ok(found) if found.is_file() => content_digest(path, &found),
        Ok(_) => None,
    }
}

fn content_digest(path: &Path, found: &Metadata) -> Option<Digest> {
    /// A server asks again at every request for the state of the assets.
    static KNOWN: LazyLock<Mutex<HashMap<PathBuf, (Digest, Digest)>>> = LazyLock::new(Mutex::default);
    let stamp = Digest::of_value(&(found.len(), found.ino(), found.ctime(), found.ctime_nsec()));
    // The files of `/proc` have no size, and change with no sign of it.
    let known = KNOWN.lock().get(path).copied().filter(|(then, _)| *then == stamp && found.len() > 0);
    let digest = match known {
        Some((_, digest)) => digest,
        None if found.len() > READ_BYTES => stamp,
        None => Digest::of(fs::read(path).ok()?),
    };
    KNOWN.lock().insert(path.to_owned(), (stamp, digest));
    Some(digest)
}

pub fn entries(folder: &Path) -> Option<Vec<PathBuf>> {
    let entries: Vec<_> = fs::read_dir(folder).ok()?.map_ok(|entry| entry.path()).try_collect().ok()?;
    Some(entries.into_iter().sorted().collect())
}

/// The way from one absolute path to another.
pub fn relative_path(root: &Path, file: &Path) -> String {
    let shared = root.components().zip(file.components()).take_while(|(a, b)| a == b).count();
    let up = root.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(file.components().skip(shared)).map(|part| part.as_os_str().to_string_lossy()).join("/")
}
