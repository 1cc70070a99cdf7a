//! Operations that tell what is there.

pub(crate) mod assets;
pub(crate) mod check;
pub(crate) mod contract;
pub(crate) mod delivered;
pub(crate) mod diff;
pub(crate) mod expected_columns;
pub(crate) mod files;
pub(crate) mod finding;
pub(crate) mod lineage;
pub(crate) mod partitions;
pub(crate) mod preview;
pub(crate) mod profile;
pub(crate) mod quarantine;
pub(crate) mod query;
pub(crate) mod runs;
mod set_aside;
mod status;
pub(crate) mod suggest;
mod working_tree;
