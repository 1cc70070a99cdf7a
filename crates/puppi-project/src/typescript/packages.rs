//! Fingerprinting a file, or a package with all that it depends on, as it is on disk now.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::state::reads::EVERY_PACKAGE;
use puppi_core::{Digest, Digester};

use super::snapshot::{PROJECT_FROM_SNAPSHOT, lock_file_digest};

/// A larger file is known by its size and its time of change.
const READ_BYTES: u64 = 16 << 20;
/// Node's own modules that reach outside the process in ways that a worker does not see.
const UNSEEN: [&str; 4] = ["sqlite", "dns", "dns/promises", "wasi"];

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

fn entries(folder: &Path) -> Option<Vec<PathBuf>> {
    let entries: Vec<_> = fs::read_dir(folder).ok()?.map_ok(|entry| entry.path()).try_collect().ok()?;
    Some(entries.into_iter().sorted().collect())
}

/// Of the package that `specifier` imports from. `None` if it has native code, which may read anything.
pub fn package_digest(root: &Path, specifier: &str) -> Option<Digest> {
    if specifier == EVERY_PACKAGE {
        return Some(lock_file_digest(root).unwrap_or_default());
    }
    if UNSEEN.contains(&specifier.trim_start_matches("node:")) {
        return None;
    }
    // A snapshot names some packages' files by their path.
    let (from, inner) =
        match specifier.strip_prefix(PROJECT_FROM_SNAPSHOT).and_then(|path| path.rsplit_once("node_modules/")) {
            Some((above, inner)) => (root.join(above), inner),
            None => (root.to_owned(), specifier),
        };
    let name = inner.split('/').take(if inner.starts_with('@') { 2 } else { 1 }).join("/");
    let (mut all, mut seen, mut pending) = (Digester::default(), HashSet::new(), Vec::from_iter(find(&from, &name)));
    while let Some(package) = pending.pop() {
        if seen.insert(package.clone()) {
            add_folder(&package, &mut all)?;
            pending.extend(dependencies(&package).iter().filter_map(|name| find(&package, name)));
        }
    }
    Some(all.finish())
}

fn find(from: &Path, name: &str) -> Option<PathBuf> {
    from.ancestors().find_map(|folder| folder.join("node_modules").join(name).canonicalize().ok())
}

fn dependencies(package: &Path) -> Vec<String> {
    let manifest = fs::read(package.join("package.json")).unwrap_or_default();
    let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap_or_default();
    let lists = ["dependencies", "peerDependencies", "optionalDependencies"].map(|list| manifest[list].as_object());
    lists.into_iter().flatten().flat_map(|list| list.keys().cloned()).collect()
}

fn add_folder(folder: &Path, all: &mut Digester) -> Option<()> {
    for entry in entries(folder)?.iter().filter(|entry| !entry.ends_with("node_modules")) {
        all.add(entry.file_name()?.as_encoded_bytes());
        match entry.extension() {
            _ if entry.is_dir() && !entry.is_symlink() => add_folder(entry, all)?,
            Some(extension) if extension == "node" => return None,
            _ => _ = all.add_digest(file_digest(entry)?),
        }
    }
    Some(())
}
