//! PostgreSQL as a source and as a destination. Rows cross in binary both ways.

mod columns;
mod decode;
mod encode;
mod moment;
mod removal;
mod rows;
mod session;
mod sink;
mod source;
mod table;
mod turn;

pub use self::decode::binary_value;
pub use self::encode::write_binary;
pub use self::sink::sink;
pub use self::source::source;

/// From 1970 to 2000, where PostgreSQL starts counting.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i128 = EPOCH_DAYS as i128 * 86_400_000_000;
