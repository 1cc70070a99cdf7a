//! Operations on the store itself.

pub(crate) mod backup;
pub(crate) mod gc;
pub(crate) mod inventory;
pub(crate) mod migrate;
pub(crate) mod verify;
