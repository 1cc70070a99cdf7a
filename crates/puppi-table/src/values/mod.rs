//! Values in memory: one at a time, and in columns.

pub mod arrays;
mod batch;
pub mod cast;
mod chunk;
mod flat;
pub mod from_arrow;
mod from_flat;
mod nested;
pub mod spelling;
mod value;

pub use batch::{Batch, BatchColumn, Batches};
pub use chunk::{Chunk, Column};
pub use puppi_core::columns::extent::Extent;
pub use value::{Value, is_safe_integer};
