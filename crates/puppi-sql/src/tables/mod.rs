//! Stored tables as DataFusion sees them.

pub mod annotated;
pub mod provider;
mod statistics;
