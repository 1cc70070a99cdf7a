//! Running users' code.
//!
//! This crate knows nothing of the catalog, or of what makes a declaration valid. Running code asks for rows, variables
//! and its log through [`Host`], which the engine implements. Each language has a folder here, and its SDK in `sdk/`.

mod host;
pub mod node;

pub use host::{Host, Read};
