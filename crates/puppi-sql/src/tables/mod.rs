//! Stored tables as DataFusion sees them.

pub mod annotated;
pub mod kept;
pub mod provider;
mod statistics;
