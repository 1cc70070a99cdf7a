//! What the runtimes share whose code runs in another process: that process, its frames, and an attempt's use of it.

mod process;
mod protocol;
mod session;

use puppi_core::limits;

pub use self::process::Worker;
pub(crate) use self::process::{Channels, Process, socket_pair, spawn};
pub(crate) use self::protocol::{Frame, Language, Page, Pages, SentRows};
#[cfg(test)]
pub(crate) use self::protocol::{Message, read};
pub(crate) use self::session::begin;

/// Those that an SDK keeps to.
pub(crate) fn limits() -> serde_json::Value {
    serde_json::json!({ "columns": limits::COLUMNS, "rowBytes": limits::ROW_BYTES, "jsonDepth": limits::JSON_DEPTH })
}
