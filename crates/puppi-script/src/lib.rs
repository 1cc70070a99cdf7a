//! A project's TypeScript: snapshotting it, extracting its declarations, and running it on Node.
//!
//! This crate knows nothing of the catalog or of DataFusion. [`load`] turns a working tree into a
//! [`Loaded`] project. [`Workers`] run its functions, and ask for emit, query and rows through
//! [`Host`], which the engine implements. The SDK and the worker are the TypeScript in `sdk/`.

mod analysis;
mod bundle;
mod clash;
mod compile;
mod declaration;
mod homes;
mod ignored;
mod load;
mod options;
mod packages;
mod sdk;
mod snapshot;
mod worker;

pub use bundle::Bundle;
pub use compile::strip_types;
pub use homes::homes;
pub use ignored::named_strings;
pub use load::{CONFIG_FILE, Inspector, Loaded, SqlFacts, load};
pub use packages::{file_digest, package_digest};
pub use sdk::{TYPES_FILE, editor_types};
pub use snapshot::{changed_sources, lock_file_digest, relative_path};
pub use worker::{Host, Read, Session, Traces, Workers};
