//! Stored tables as SQL sees them.

pub mod annotated;
pub mod fields;
pub mod source;
