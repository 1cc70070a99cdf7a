//! Making a snapshot into the code that a deployment stores, and that code whole again.

use std::collections::BTreeMap;
use std::path::Path;

use puppi_core::Result;
use puppi_runtime::Bundle;

use super::snapshot::Snapshot;

pub fn bundle(snapshot: &Snapshot) -> Bundle {
    let modules = snapshot.modules.iter().map(|(name, module)| (name.clone(), module.runnable())).collect();
    Bundle { entry: snapshot.entry().to_owned(), modules, left_out: BTreeMap::new() }
}

/// With what was left out, as the working tree has it now.
pub fn completed(mut whole: Bundle, root: &Path) -> Result<Bundle> {
    for path in whole.left_out.values() {
        let file = root.join(path).canonicalize().map_err(|cause| crate::ignored::unreadable(path, cause))?;
        for (name, module) in Snapshot::take(root, &file)?.modules {
            whole.modules.entry(name).or_insert_with(|| module.runnable());
        }
    }
    Ok(whole)
}
