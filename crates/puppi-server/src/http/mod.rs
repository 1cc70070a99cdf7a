//! The API, and who may use it.

pub(crate) mod api;
pub(crate) mod connection;
mod environments;
pub(crate) mod guard;
pub(crate) mod layout;
pub(crate) mod reply;
mod roles;
pub mod types;
