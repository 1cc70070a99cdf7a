//! Making a snapshot into the code that a deployment stores, and that code whole again.

use std::collections::BTreeMap;
use std::path::Path;

use puppi_core::{Error, Result};
use puppi_runtime::Bundle;

use super::CONFIG_FILE;
use super::ignored::is_ignored;
use super::snapshot::Snapshot;

pub fn bundle(snapshot: &Snapshot) -> Bundle {
    let modules = snapshot.modules.iter().map(|(name, module)| (name.clone(), module.runnable())).collect();
    Bundle { entry: snapshot.entry().to_owned(), modules, left_out: BTreeMap::new() }
}

/// Leaves out what git ignores, unless that is the whole project.
pub fn without_ignored(mut bundle: Bundle, root: &Path, snapshot: &Snapshot) -> Bundle {
    if is_ignored(root, &root.join(CONFIG_FILE)) {
        return bundle;
    }
    for (name, module) in &snapshot.modules {
        if *name != bundle.entry && root.join(&module.path).canonicalize().is_ok_and(|file| is_ignored(root, &file)) {
            bundle.modules.remove(name);
            bundle.left_out.insert(name.clone(), module.path.clone());
        }
    }
    bundle
}

/// With what was left out, as the working tree has it now.
pub fn completed(mut whole: Bundle, root: &Path) -> Result<Bundle> {
    for path in whole.left_out.values() {
        let file = root.join(path).canonicalize().map_err(|cause| {
            Error::failed(format!("cannot read {path}: {cause}"))
                .hint("git ignores it, so no deployment has a copy; put it on each machine that runs the project")
        })?;
        for (name, module) in Snapshot::take(root, &file)?.modules {
            whole.modules.entry(name).or_insert_with(|| module.runnable());
        }
    }
    Ok(whole)
}
