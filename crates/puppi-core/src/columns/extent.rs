//! What a column's encoding must be able to hold.

use serde::{Deserialize, Serialize};

use super::encoding::{Encoding, Form};
use crate::declare::schema::ColumnType;

/// The largest whole number that a float holds with no neighbour rounding to it.
pub const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

/// Grows with each value seen. The encoding of a larger extent holds every value of a smaller one
/// exactly, so widening a column never loses anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// One bit for each type, by its place in [`ColumnType::ALL`].
    pub kinds: u16,
    /// An integer that a float would round.
    pub unsafe_integer: bool,
    pub whole_digits: usize,
    pub scale: usize,
    pub needs_nanos: bool,
    pub beyond_nanos: bool,
    pub calendar_interval: bool,
    pub tagged: bool,
    /// Values that came in different forms have the general one.
    pub form: Form,
}

impl Extent {
    /// The extent of a column in this encoding, before any value is seen.
    pub fn of(encoding: Encoding) -> Self {
        let (form, encoding) = (encoding.form(), encoding.general());
        Self {
            form,
            kinds: encoding.kind().map_or(0, bit),
            scale: match encoding {
                Encoding::Decimal(scale) | Encoding::WideDecimal(scale) => scale.into(),
                _ => 0,
            },
            needs_nanos: encoding == Encoding::TimestampNanos,
            calendar_interval: encoding == Encoding::Interval,
            tagged: encoding == Encoding::Tagged,
            ..Self::default()
        }
    }

    #[inline]
    pub fn include_kind(&mut self, kind: ColumnType) {
        self.kinds |= bit(kind);
    }

    #[inline]
    pub fn include_integer(&mut self, integer: i64) {
        let size = integer.unsigned_abs();
        self.unsafe_integer |= size > MAX_SAFE_INTEGER as u64;
        self.include_digits(size.checked_ilog10().map_or(0, |log| log as usize + 1), 0);
    }

    #[inline]
    pub fn include_digits(&mut self, whole: usize, fraction: usize) {
        (self.whole_digits, self.scale) = (self.whole_digits.max(whole), self.scale.max(fraction));
    }

    #[inline]
    pub fn include_timestamp(&mut self, nanos: i128) {
        self.needs_nanos |= nanos % 1000 != 0;
        self.beyond_nanos |= i64::try_from(nanos).is_err();
    }

    pub fn include_interval(&mut self, months: i32, days: i32) {
        self.calendar_interval |= months != 0 || days != 0;
    }

    pub fn merge(&mut self, other: Self) {
        self.form = match (self.kinds, other.kinds) {
            (0, _) => other.form,
            (_, 0) => self.form,
            _ if self.form == other.form => self.form,
            _ => Form::General,
        };
        self.kinds |= other.kinds;
        self.unsafe_integer |= other.unsafe_integer;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.tagged |= other.tagged;
        self.needs_nanos |= other.needs_nanos;
        self.beyond_nanos |= other.beyond_nanos;
        self.calendar_interval |= other.calendar_interval;
    }

    pub fn encoding(&self) -> Encoding {
        match self.form {
            // SQL can give a decimal more digits than its type has.
            Form::Precision(digits) if self.whole_digits + self.scale > digits.into() => self.general_encoding(),
            form => self.general_encoding().with_form(form),
        }
    }

    fn general_encoding(&self) -> Encoding {
        use ColumnType::*;
        let mut kinds = ColumnType::ALL.into_iter().filter(|kind| self.kinds & bit(*kind) != 0);
        match (kinds.next(), kinds.next(), kinds.next()) {
            _ if self.tagged => Encoding::Tagged,
            (None, ..) => Encoding::Null,
            (Some(Integer), Some(Float), None) if !self.unsafe_integer => Encoding::Float,
            (Some(Decimal), None, _) | (Some(Integer), Some(Decimal), None) => match self.whole_digits + self.scale {
                0..=38 => Encoding::Decimal(self.scale as u8),
                39..=76 => Encoding::WideDecimal(self.scale as u8),
                _ => Encoding::Tagged,
            },
            (Some(Timestamp), None, _) if self.needs_nanos && self.beyond_nanos => Encoding::Tagged,
            (Some(Timestamp), None, _) if self.needs_nanos => Encoding::TimestampNanos,
            (Some(Interval), None, _) if !self.calendar_interval => Encoding::Duration,
            (Some(only), None, _) => Encoding::plain(only),
            _ => Encoding::Tagged,
        }
    }
}

fn bit(kind: ColumnType) -> u16 {
    1 << kind as u16
}
