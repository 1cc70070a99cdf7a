//! The verdicts on a write, and the waivers against them.

pub mod contract;
pub mod dependence;
pub mod history_check;
pub mod result;
pub mod thresholds;
pub mod verdicts;
