//! Where the columns of a result come from.

pub mod json;
