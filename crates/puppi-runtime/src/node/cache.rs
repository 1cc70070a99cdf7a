//! Writing a deployment's compiled code where Node can load it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use puppi_core::{Context, Digester, Result};

use super::sdk;
use crate::Bundle;

pub fn write_modules(bundle: &Bundle, folder: &Path) -> Result<()> {
    write_all(folder, &bundle.modules)
}

/// Unpacks the code and the SDK into a folder of `cache`, unless they are there and whole.
pub fn unpack(bundle: &Bundle, cache: &Path) -> Result<PathBuf> {
    let mut name = Digester::default();
    sdk::SOURCES.iter().for_each(|(_, text)| _ = name.add(text));
    let folder = cache.join(name.add_digest(bundle.digest()).finish().to_string());
    // The cache is not synced, so after a power cut any of its files may be cut short.
    let seal = || {
        let mut seal = Digester::default();
        for name in bundle.modules.keys().cloned().chain(sdk::SOURCES.iter().map(|(name, _)| sdk::file(name))) {
            seal.add(fs::read(folder.join(name)).unwrap_or_default());
        }
        seal.finish().to_string()
    };
    if fs::read_to_string(folder.join("seal")).ok() != Some(seal()) {
        write_sdk(&folder)?;
        write_modules(bundle, &folder)?;
        write_all(&folder, [("seal", seal())])?;
    }
    Ok(folder)
}

pub fn write_sdk(folder: &Path) -> Result<()> {
    write_all(folder, sdk::compiled()?)
}

/// Each file appears whole, since another process, or another run of this one, may be loading the same folder.
fn write_all(folder: &Path, files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) -> Result<()> {
    static DRAFTS: AtomicU32 = AtomicU32::new(0);
    let write = || {
        fs::create_dir_all(folder)?;
        let draft = folder.join(format!("draft-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)));
        files.into_iter().try_for_each(|(name, content)| {
            fs::write(&draft, content).and_then(|()| fs::rename(&draft, folder.join(name)))
        })
    };
    write().with_context(|| format!("cannot write compiled code to {}", folder.display()))
}
