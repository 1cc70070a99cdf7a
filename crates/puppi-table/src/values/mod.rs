//! Values in memory: one at a time, and in columns.

pub(crate) mod arrays;
mod batch;
mod cells;
mod chunk;
pub(crate) mod from_arrow;
mod nested;
pub(crate) mod spelling;
mod value;

pub use batch::Batch;
pub(crate) use batch::BatchColumn;
pub use chunk::Chunk;
pub(crate) use chunk::Column;
pub(crate) use puppi_core::extent::Extent;
pub use value::Value;
