//! A project in TypeScript: its snapshot, its declarations, and the code that each asset reaches.

mod analysis;
mod bundling;
pub(crate) mod declaration;
mod ignored;
mod load;
mod locations;
mod packages;
mod snapshot;

pub use self::bundling::completed;
pub use self::declaration::check_declared;
pub use self::ignored::named_strings;
pub use self::load::{Loaded, load};
pub use self::locations::locations;
pub use self::packages::{file_digest, package_digest};
pub use self::snapshot::{changed_sources, lock_file_digest, relative_path};

pub const CONFIG_FILE: &str = "puppi.config.ts";
