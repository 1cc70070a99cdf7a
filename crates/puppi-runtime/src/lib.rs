//! Running users' code.
//!
//! This crate knows nothing of the catalog, or of what makes a declaration valid. Each language has a folder here that
//! implements [`Runtime`], a line in [`RUNTIMES`], and its SDK in `sdk/`. Running code asks for rows, variables and its
//! log through [`Host`], which the engine implements.

mod bundle;
pub mod cache;
mod host;
pub mod jinja;
pub mod node;
pub mod python;
mod runtime;
mod worker;

use std::path::Path;

pub use bundle::Bundle;
pub use host::{Host, Read};
use puppi_core::{Error, Result};
pub use runtime::{Given, Rendered, Runtime, Session, Traces};
pub use worker::Worker;

type Open = fn(root: &Path, cache: &Path, bundle: &Bundle) -> Result<Box<dyn Runtime>>;

/// Each runtime, by the language that it runs.
pub const RUNTIMES: &[(&str, Open)] =
    &[(node::LANGUAGE, node::open), (python::LANGUAGE, python::open), (jinja::LANGUAGE, jinja::open)];

/// Makes a deployment's code ready to run, in a folder of `cache`, which must be two folders below `root`.
pub fn open(language: &str, root: &Path, cache: &Path, bundle: &Bundle) -> Result<Box<dyn Runtime>> {
    match RUNTIMES.iter().find(|(name, _)| *name == language) {
        Some((_, open)) => open(root, cache, bundle),
        None => Err(Error::invalid(format!("this puppi cannot run {language}")).hint("upgrade puppi")),
    }
}
