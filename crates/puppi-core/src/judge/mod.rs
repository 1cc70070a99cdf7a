//! The verdicts on a write, and the waivers against them.

pub mod advice;
pub mod contract;
pub mod dependence;
pub mod proposal;
pub mod result;
pub mod thresholds;
pub mod undeclared;
pub mod verdicts;
