//! What was observed in a write's columns, and how their values are laid out.

pub mod encoding;
pub mod extent;
pub mod observed;
pub mod origin;
pub mod reading;
mod renaming;
pub mod statistics;
