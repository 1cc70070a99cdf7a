//! Sizes well above real use, past which puppi refuses quickly. `docs/reference/limits.md` lists them.

use crate::{Error, Result};

/// A key names a folder, and file systems bound a name's length.
pub const KEY_BYTES: usize = 200;
pub const COLUMNS: usize = 10_000;
/// One row, and so also one cell.
pub const ROW_BYTES: usize = 64 << 20;
pub const JSON_DEPTH: usize = 128;
/// Subqueries and parentheses.
pub const SQL_DEPTH: usize = 100;
/// Operators chained in one expression, or queries in one chain of `union`.
pub const SQL_CHAIN: usize = 2_000;
pub const WORKBOOK_UNPACKED_BYTES: u64 = 2 << 30;
/// Of one asset. Past it, its files wait.
pub const HELD_WRITES: usize = 100;
/// The rows that a release left out, and that a source which is read again remembers.
pub const DROPPED_ROWS: usize = 10_000;
/// The rows of one asset that are set aside at a time. Past it, a write with offending rows is held.
pub const SET_ASIDE_ROWS: u64 = 1_000_000;
pub const PARTITIONS: i64 = 200_000;
pub const LOG_LINES: usize = 10_000;
pub const LOG_BYTES: usize = 2 << 20;
/// One log line, one error or one check's detail.
pub const MESSAGE_BYTES: usize = 16 << 10;
/// Of a request to the server.
pub const BODY_BYTES: usize = 256 << 10;
/// Of a query that is sent to the server.
pub const QUERY_SECONDS: u64 = 60;
pub const CONNECTIONS: usize = 512;
/// How long a client may take over its request's head, over its body, or to take more of an answer.
pub const STALL_SECONDS: u64 = 15;
/// Of the SQL port: its sessions, one message to it, and a session's prepared statements and cursors.
pub const SESSIONS: usize = 200;
pub const STATEMENT_BYTES: usize = 4 << 20;
pub const PREPARED_STATEMENTS: usize = 1_000;
pub const CURSORS: usize = 32;
/// How long a statement there may take, and how long a transaction or a cursor may wait for the next.
pub const STATEMENT_SECONDS: u64 = 300;
pub const IDLE_SECONDS: u64 = 600;

pub fn check_columns(columns: usize) -> Result<()> {
    if columns > COLUMNS {
        return Err(Error::failed(format!("the table has more than {COLUMNS} columns, which is the limit"))
            .hint("keep values with open-ended names in one json column"));
    }
    Ok(())
}

/// Cuts a message to [`MESSAGE_BYTES`], saying so.
pub fn clip(mut message: String) -> String {
    if message.len() > MESSAGE_BYTES {
        let cut = message.floor_char_boundary(MESSAGE_BYTES);
        let more = message.len() - cut;
        message.truncate(cut);
        message.push_str(&format!("… ({more} more bytes)"));
    }
    message
}
