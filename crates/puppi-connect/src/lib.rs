//! The outside world: the files and databases that a project reads, and delivers to.
//!
//! This crate knows nothing of the catalog.

mod access;
pub mod files;
pub mod postgres;

pub use access::FileAccess;
