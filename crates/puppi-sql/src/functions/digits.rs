//! A decimal as Arrow stores it, which is its digits with no point.

use std::sync::LazyLock;

use arrow::datatypes::i256;
use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, RoundingMode, Zero};
use puppi_core::{Error, Result};

use crate::types::{DIGITS, Decimal};

/// Ten to the power of each index.
static POWERS: LazyLock<Vec<i256>> =
    LazyLock::new(|| (0..=DIGITS).map(|power| i256::from_i128(10).wrapping_pow(power.into())).collect());

pub fn power(exponent: u8) -> i256 {
    POWERS[usize::from(exponent)]
}

pub fn fits(digits: i256, precision: u8) -> bool {
    let limit = power(precision);
    digits < limit && digits > -limit
}

pub fn overflow(value: Option<BigDecimal>, kind: Decimal) -> Error {
    let value = value.map_or("the result".into(), |value| value.normalized().to_plain_string());
    Error::failed(format!("decimal overflow: {value} is out of range for decimal({}, {})", kind.precision, kind.scale))
        .hint(if kind.precision < DIGITS { "cast to more digits" } else { "round the operands, or cast one to double" })
}

pub fn value(digits: i256, kind: Decimal) -> BigDecimal {
    let value = BigDecimal::new(BigInt::from_signed_bytes_le(&digits.to_le_bytes()), kind.scale.into());
    let trimmed = kind.free.then(|| value.normalized());
    trimmed.map_or(value, |short| short.with_scale(short.fractional_digit_count().max(0)))
}

/// Rounded to the scale, with halves away from zero.
pub fn digits(value: &BigDecimal, kind: Decimal) -> Result<i256> {
    let too_large = || overflow((value.order_of_magnitude() < 100).then(|| value.clone()), kind);
    if !value.is_zero() && value.order_of_magnitude() >= kind.whole().into() {
        return Err(too_large());
    }
    let (digits, _) = value.with_scale_round(kind.scale.into(), RoundingMode::HalfUp).into_bigint_and_scale();
    let (given, mut bytes) = (digits.to_signed_bytes_le(), [if digits.sign() == Sign::Minus { 0xff } else { 0 }; 32]);
    bytes.get_mut(..given.len()).ok_or_else(too_large)?.copy_from_slice(&given);
    Some(i256::from_le_bytes(bytes)).filter(|digits| fits(*digits, kind.precision)).ok_or_else(too_large)
}
