//! A project's folder becomes a manifest.
//!
//! This crate knows nothing of the catalog or of rows. Each language has a folder, and all of them have their
//! declarations validated in `options`.

mod clash;
mod inspector;
mod options;
pub mod typescript;

pub use inspector::{Inspector, SqlFacts};
