//! Where DataFusion 55 would give wrong values from a right plan, or fail on one, and what is done instead.
//!
//! The cases in `tests/sql` hold each against PostgreSQL, so a correction can go once they pass without it.

mod frames;
mod guards;

pub use self::frames::for_window;
pub use self::guards::{can_fail, guarded, safe_first};
