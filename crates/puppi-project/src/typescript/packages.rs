//! Fingerprinting a package with all that it depends on, as it is on disk now.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use puppi_core::state::reads::EVERY_PACKAGE;
use puppi_core::{Digest, Digester};

use super::snapshot::{PROJECT_FROM_SNAPSHOT, lock_file_digest};
use crate::working_tree::{entries, file_digest};

/// Node's own modules that reach outside the process in ways that a worker does not see.
const UNSEEN: [&str; 4] = ["sqlite", "dns", "dns/promises", "wasi"];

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
