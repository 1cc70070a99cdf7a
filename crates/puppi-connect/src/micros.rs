//! Delta, PostgreSQL and its clients keep a time only to the microsecond.

use arrow::array::Array;
use puppi_core::columns::encoding::Encoding::{self, Duration, Interval, LocalNanos, Time, TimestampNanos};
use puppi_core::{Error, Result};
use puppi_table::Value;
use puppi_table::values::arrays::value_at;

/// Fails if a value of the column would lose digits there.
pub fn check_micros(name: &str, array: &dyn Array, encoding: Encoding) -> Result<()> {
    let is_finer = |row| match value_at(array, encoding, row) {
        Value::Timestamp(nanos) => nanos % 1000 != 0,
        Value::Time(nanos) | Value::Interval { nanos, .. } => nanos % 1000 != 0,
        _ => false,
    };
    if matches!(encoding, TimestampNanos | LocalNanos | Time | Duration | Interval) && (0..array.len()).any(is_finer) {
        return Err(Error::invalid(format!(
            "a value of \"{name}\" is finer than a microsecond, and would lose digits"
        ))
        .hint("cut it with date_trunc('microseconds', ...), or cast it to text"));
    }
    Ok(())
}
