//! Files that git ignores. People keep keys in them, so no deployment has a copy.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use puppi_core::Error;
use puppi_runtime::Bundle;

/// By the `.gitignore` files above it, as far up as its repository or else the project's folder, and by git's own lists.
fn is_ignored(root: &Path, file: &Path) -> bool {
    let top = file.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(root);
    let own = file.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let lists = own.map(|folder| Gitignore::new(folder.join(".gitignore")).0);
    let of_git = std::iter::once_with(|| {
        let mut excluded = GitignoreBuilder::new(top);
        excluded.add(top.join(".git/info/exclude"));
        [excluded.build().unwrap_or_else(|_| Gitignore::empty()), GitignoreBuilder::new(top).build_global().0]
    });
    let verdict = |list: Gitignore| {
        let found = list.matched_path_or_any_parents(file.strip_prefix(list.path()).ok()?, false);
        (!found.is_none()).then(|| found.is_ignore())
    };
    lists.chain(of_git.flatten()).find_map(verdict).unwrap_or(false)
}

/// Leaves out the modules that git ignores, unless that is the whole project. `paths` has each one's name and path.
pub fn leave_out<'a>(mut bundle: Bundle, root: &Path, paths: impl Iterator<Item = (&'a String, &'a String)>) -> Bundle {
    if ["puppi.config.ts", "puppi.yml"]
        .map(|own| root.join(own))
        .iter()
        .any(|own| own.is_file() && is_ignored(root, own))
    {
        return bundle;
    }
    for (name, path) in paths {
        if *name != bundle.entry && root.join(path).canonicalize().is_ok_and(|file| is_ignored(root, &file)) {
            bundle.modules.remove(name);
            bundle.left_out.insert(name.clone(), path.clone());
        }
    }
    bundle
}

pub fn unreadable(path: &str, cause: std::io::Error) -> Error {
    Error::failed(format!("cannot read {path}: {cause}"))
        .hint("git ignores it, so no deployment has a copy; put it on each machine that runs the project")
}
