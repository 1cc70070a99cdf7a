//! A project's folder becomes a manifest.
//!
//! This crate knows nothing of the catalog or of rows. Each language has a folder here that implements [`Frontend`],
//! and a line in [`FRONTENDS`]. All of them have their declarations validated in `options`, and joined in `graph`.

mod contract;
mod data_declaration;
mod dbt;
mod declaration;
mod frontend;
mod graph;
mod ignored;
mod load;
mod options;
mod python;
mod sql;
mod typescript;
pub mod unit_tests;
mod working_tree;
mod yaml;

pub use contract::export_contract;
pub use dbt::derived_variable;
pub use declaration::check_declared;
pub use frontend::{Arguments, Folder, Frontend, StartingSource};
pub use load::{Loaded, load};
use puppi_core::{Error, Result};
pub use working_tree::{changed_sources, file_digest, relative_path};

/// Of the config files that a folder has, that of the first has its settings. dbt comes last, as its sources and tests can
/// be of any other's assets.
pub const FRONTENDS: &[&dyn Frontend] = &[&typescript::TypeScript, &sql::SqlFiles, &python::Python, &dbt::Dbt];

pub fn frontend(language: &str) -> Result<&'static dyn Frontend> {
    let found = FRONTENDS.iter().copied().find(|frontend| frontend.language() == language);
    found.ok_or_else(|| Error::invalid(format!("this puppi does not know {language}")).hint("upgrade puppi"))
}

/// The language whose config file is in `folder`, which makes that a project's folder.
pub fn marking(folder: &std::path::Path) -> Option<&'static dyn Frontend> {
    FRONTENDS.iter().copied().find(|frontend| folder.join(frontend.config_file()).is_file())
}

/// Fingerprints the lock files of all the languages' packages.
pub fn lock_file_digest(root: &std::path::Path) -> Option<puppi_core::Digest> {
    let digests = FRONTENDS.iter().filter_map(|frontend| frontend.lock_file_digest(root));
    digests.reduce(|one, other| puppi_core::Digest::of_value(&(one, other)))
}
