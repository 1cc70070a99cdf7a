//! From a working tree to a manifest and its code. A project that does not load is refused whole.

use std::collections::BTreeMap;

use itertools::Itertools;
use puppi_core::declare::deployment::Manifest;
use puppi_core::{AssetKey, Result};
use puppi_runtime::Bundle;

use crate::frontend::Part;
use crate::{FRONTENDS, Folder, Frontend, dbt, graph, lock_file_digest, marking};

pub struct Loaded {
    pub manifest: Manifest,
    /// By language.
    pub code: BTreeMap<String, Bundle>,
    /// What the code printed while it loaded.
    pub printed: Vec<String>,
    pub warnings: Vec<String>,
    /// The assets that no attempt can build, and why.
    pub refused: Vec<(AssetKey, String)>,
    pub unit_test_files: Vec<String>,
}

pub async fn load(folder: &Folder<'_>) -> Result<Loaded> {
    let (mut code, mut parts, first) = (BTreeMap::new(), Vec::new(), marking(folder.root).map(Frontend::language));
    // dbt's config file has none of our settings, and it stays last.
    let comes_later = |own: &&&dyn Frontend| Some(own.language()) != first || own.config_file() == dbt::CONFIG_FILE;
    for frontend in FRONTENDS.iter().sorted_by_key(comes_later) {
        if let Some(mut part) = frontend.load(folder, &mut parts).await? {
            code.extend(part.bundle.take().map(|bundle| (frontend.language().to_owned(), bundle)));
            parts.push(part);
        }
    }
    let manifest = Manifest {
        assets: graph::join(folder.root, &parts)?,
        config: Part::config_of(&parts).cloned().unwrap_or_default(),
        code: code.iter().map(|(language, bundle)| (language.clone(), bundle.digest())).collect(),
        sources: parts.iter().flat_map(|part| part.sources.clone()).collect(),
        lock_file: lock_file_digest(folder.root),
        variables: parts.iter().flat_map(|part| part.variables.clone()).sorted().dedup().collect(),
        left_out: code.values().flat_map(|bundle| bundle.left_out.values().cloned()).collect(),
    };
    Ok(Loaded {
        manifest,
        code,
        printed: parts.iter().flat_map(|part| part.printed.clone()).collect(),
        warnings: parts.iter().flat_map(|part| part.warnings.clone()).collect(),
        refused: parts.iter().flat_map(|part| part.refused.clone()).collect(),
        unit_test_files: parts.into_iter().flat_map(|part| part.unit_test_files).collect(),
    })
}
