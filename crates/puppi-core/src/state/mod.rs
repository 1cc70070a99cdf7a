//! What is on record of each asset and run, and how events change it.

pub mod asset_state;
pub mod attempt;
pub mod change_set;
pub mod cursor;
pub mod debris;
pub mod event;
pub mod files_read;
pub mod inbox;
pub mod incident;
pub mod increment;
pub mod materialization;
pub mod partition;
pub mod place;
pub mod reads;
pub mod retention;
pub mod rollback;
pub mod safe_point;
pub mod table_write;
