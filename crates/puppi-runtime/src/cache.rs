//! Writing a deployment's code where a worker can load it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use puppi_core::{Context, Digester, Result};

use crate::Bundle;

/// The files of a language's SDK.
pub(crate) struct Sdk {
    /// Each one's name and source.
    pub sources: &'static [(&'static str, &'static str)],
    /// The path of the file for a name.
    pub file: fn(&str) -> String,
    /// Each file's path and code.
    pub compiled: fn() -> Result<Vec<(String, String)>>,
}

pub fn write_modules(bundle: &Bundle, folder: &Path) -> Result<()> {
    write_all(folder, &bundle.modules)
}

impl Sdk {
    pub fn write(&self, folder: &Path) -> Result<()> {
        write_all(folder, (self.compiled)()?)
    }

    /// Unpacks the code and the SDK into a folder of `cache`, unless they are there and whole.
    pub fn unpack(&self, bundle: &Bundle, cache: &Path) -> Result<PathBuf> {
        let mut name = Digester::default();
        self.sources.iter().for_each(|(_, text)| _ = name.add(text));
        let folder = cache.join(name.add_digest(bundle.digest()).finish().to_string());
        // The cache is not synced, so after a power cut any of its files may be cut short.
        let seal = || {
            let mut seal = Digester::default();
            for name in bundle.modules.keys().cloned().chain(self.sources.iter().map(|(name, _)| (self.file)(name))) {
                seal.add(fs::read(folder.join(name)).unwrap_or_default());
            }
            seal.finish().to_string()
        };
        if fs::read_to_string(folder.join("seal")).ok() != Some(seal()) {
            self.write(&folder)?;
            write_modules(bundle, &folder)?;
            write_all(&folder, [("seal", seal())])?;
        }
        Ok(folder)
    }
}

/// Each file appears whole, since another process, or another run of this one, may be loading the same folder.
fn write_all(folder: &Path, files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) -> Result<()> {
    static DRAFTS: AtomicU32 = AtomicU32::new(0);
    let draft = folder.join(format!("draft-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)));
    let written = files.into_iter().try_for_each(|(name, content)| {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        fs::write(&draft, content).and_then(|()| fs::rename(&draft, file))
    });
    written.with_context(|| format!("cannot write compiled code to {}", folder.display()))
}
