//! Opening the catalog and the storage, and reading writes from them.

pub(crate) mod continuity;
pub(crate) mod dead_runs;
mod files;
pub(crate) mod locations;
pub(crate) mod reading;
pub(crate) mod reserve;
pub(crate) mod snapshots;
