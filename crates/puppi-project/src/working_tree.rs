//! The project's files as they are on disk now.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::Digest;

/// A larger file is known by its size and its time of change.
const READ_BYTES: u64 = 16 << 20;

/// The files of a deployment that the working tree no longer has as they were.
pub fn changed_sources<'a>(root: &Path, sources: &'a BTreeMap<String, Digest>) -> impl Iterator<Item = &'a str> {
    let changed =
        |(path, digest): &(&String, &Digest)| read(&root.join(path)).map_or(true, |text| Digest::of(text) != **digest);
    sources.iter().filter(changed).map(|(path, _)| path.as_str())
}

pub fn read(file: &Path) -> std::io::Result<String> {
    fs::read_to_string(file).map(|text| text.trim_start_matches('\u{feff}').to_owned())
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
