//! Exact arithmetic. A result has as many digits as it can need, up to 76, and past that it fails.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, i256};
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed};
use puppi_core::Result;

use super::digits::{digits, fits, overflow, power, value};
use super::kernel::{Kernel, map, pair};
use super::numbers::{Operator, division_by_zero};
use crate::types::{DIGITS, Decimal, PLACES, Type};

/// The digits of integers or decimals, in 128 bits or in 256.
fn widened(values: &ArrayRef, wide: bool) -> ArrayRef {
    match (values.data_type(), wide) {
        (DataType::Int64, false) => Arc::new(values.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from)),
        (DataType::Int64, true) => Arc::new(values.as_primitive::<Int64Type>().unary::<_, Decimal256Type>(i256::from)),
        (DataType::Decimal128(..), true) => {
            Arc::new(values.as_primitive::<Decimal128Type>().unary::<_, Decimal256Type>(i256::from_i128))
        }
        _ => values.clone(),
    }
}

/// Drops the last `places` digits.
fn shortened(digits: i256, places: u8, mode: RoundingMode) -> i256 {
    let unit = power(places);
    let kept = match digits.to_i128().zip(unit.to_i128()) {
        Some((digits, unit)) => i256::from_i128(digits / unit),
        None => digits / unit,
    };
    let rest = digits.wrapping_sub(kept.wrapping_mul(unit));
    let away = match mode {
        RoundingMode::Down => false,
        RoundingMode::Floor => rest.is_negative(),
        RoundingMode::Ceiling => rest.is_positive(),
        _ => rest.wrapping_abs() >= unit.wrapping_sub(rest.wrapping_abs()),
    };
    if away { kept.wrapping_add(rest.signum()) } else { kept }
}

/// Gives an integer or a decimal the type `to`, which is one of those too, after rounding it to `places`.
pub fn rescale(from: Decimal, to: &Type, places: u8, mode: RoundingMode) -> Kernel {
    let (kind, places) = (to.clone(), places.min(from.scale));
    let target = to.exact().unwrap_or(Decimal::INTEGER);
    let (dropped, factor) = (from.scale - places, power(target.scale - places));
    let always_fits = dropped == 0 && target.whole() >= from.whole() && !to.is_integer();
    let run = move |arguments: &[ArrayRef]| {
        let given = widened(&arguments[0], target.is_wide() || !always_fits);
        let each = |digits: i256| {
            let kept = if dropped == 0 { digits } else { shortened(digits, dropped, mode) };
            let scaled = if factor == i256::ONE { Some(kept) } else { kept.checked_mul(factor) };
            scaled.filter(|own| fits(*own, target.precision)).ok_or_else(|| overflow(Some(value(digits, from)), target))
        };
        match (target.is_wide(), always_fits) {
            (false, true) => {
                let (all, factor) = (given.as_primitive::<Decimal128Type>(), factor.as_i128());
                let all = if factor == 1 { all.clone() } else { all.unary(|digits| digits.wrapping_mul(factor)) };
                Ok(Arc::new(all.with_data_type(kind.arrow())) as ArrayRef)
            }
            (true, true) if factor == i256::ONE => {
                Ok(Arc::new(given.as_primitive::<Decimal256Type>().clone().with_data_type(kind.arrow())) as ArrayRef)
            }
            (true, _) => map::<Decimal256Type, Decimal256Type>(&given, &kind, each),
            _ if kind.is_integer() => map::<Decimal256Type, Int64Type>(&given, &kind, |digits| {
                let whole = each(digits).ok().and_then(|own| own.as_i128().try_into().ok());
                whole.ok_or_else(|| super::numbers::integer_overflow(value(digits, from).to_plain_string()))
            }),
            _ => map::<Decimal256Type, Decimal128Type>(&given, &kind, |digits| each(digits).map(i256::as_i128)),
        }
    };
    Kernel::new(format!("rescale[{}.{},{places},{mode:?}]", target.precision, target.scale), to, run)
        .failing(!always_fits)
}

/// The float that is nearest to each decimal.
pub fn to_float(from: Decimal) -> Kernel {
    let unit = 10_f64.powi(from.scale.into());
    let nearest = move |digits: i256| match digits.to_i128() {
        // Both are exact as floats, so their quotient is rounded once.
        Some(small) if small.unsigned_abs() < 1 << 53 && from.scale <= 22 => small as i64 as f64 / unit,
        Some(small) => format!("{small}e-{}", from.scale).parse().unwrap_or(f64::NAN),
        None => {
            let (high, unit) = (digits / power(38), power(38));
            let low = digits.wrapping_sub(high.wrapping_mul(unit)).as_i128().unsigned_abs();
            format!("{}{low:038}e-{}", high.as_i128(), from.scale).parse().unwrap_or(f64::NAN)
        }
    };
    Kernel::new("to_float", &Type::Float, move |arguments| {
        map::<Decimal256Type, Float64Type>(&widened(&arguments[0], true), &Type::Float, |digits| Ok(nearest(digits)))
    })
}

/// The type of the result, and what computes it from integers or decimals of these types.
pub fn arithmetic(operator: Operator, left: Decimal, right: Decimal) -> (Type, Kernel) {
    let both = left.with(right);
    let result = match operator {
        Operator::Add | Operator::Subtract => both.resized(both.whole() + 1, both.scale),
        Operator::Remainder => both,
        Operator::Multiply => {
            both.resized(left.whole() + right.whole(), (left.scale + right.scale).min(PLACES.max(both.scale)))
        }
        Operator::Divide => Decimal { as_float: both.as_float, ..Decimal::FREE },
    };
    let (kind, name) = (Type::Decimal(result), format!("{operator}[{}{}]", u8::from(left.free), u8::from(right.free)));
    let [a, b] = [left, right]
        .map(|side| if operator == Operator::Multiply { i256::ONE } else { power(both.scale - side.scale) });
    let returns = kind.clone();
    let run = move |arguments: &[ArrayRef]| {
        let given = [0, 1].map(|side| widened(&arguments[side], result.is_wide()));
        if !result.is_wide() {
            // The result has room for every digit, so only a zero divisor can fail.
            let (a, b, why) = (a.as_i128(), b.as_i128(), |_, _| division_by_zero());
            let both = |x: i128, y: i128| (x.wrapping_mul(a), y.wrapping_mul(b));
            type Narrow = Decimal128Type;
            return match operator {
                Operator::Add => {
                    pair::<Narrow, Narrow>(&given, &kind, |x, y| Some(both(x, y).0.wrapping_add(both(x, y).1)), why)
                }
                Operator::Subtract => {
                    pair::<Narrow, Narrow>(&given, &kind, |x, y| Some(both(x, y).0.wrapping_sub(both(x, y).1)), why)
                }
                Operator::Multiply => pair::<Narrow, Narrow>(&given, &kind, |x, y| Some(x.wrapping_mul(y)), why),
                _ => pair::<Narrow, Narrow>(&given, &kind, |x, y| both(x, y).0.checked_rem(both(x, y).1), why),
            };
        }
        let is_exact = left.scale + right.scale == result.scale;
        let each = |x: i256, y: i256| {
            let digits = match operator {
                Operator::Add => product(x, a)?.checked_add(product(y, b)?),
                Operator::Subtract => product(x, a)?.checked_sub(product(y, b)?),
                Operator::Remainder => product(x, a)?.checked_rem(product(y, b)?),
                Operator::Multiply if is_exact => product(x, y),
                Operator::Multiply => digits(&(value(x, left) * value(y, right)), result).ok(),
                Operator::Divide if y == i256::ZERO => None,
                Operator::Divide => small_quotient(x, left, y, right)
                    .or_else(|| digits(&quotient(&value(x, left), &value(y, right)), result).ok()),
            };
            digits.filter(|own| result.precision < DIGITS || fits(*own, DIGITS))
        };
        let why =
            |_, y| if y == i256::ZERO && operator.divides() { division_by_zero() } else { overflow(None, result) };
        pair::<Decimal256Type, Decimal256Type>(&given, &kind, each, why)
    };
    let kernel = Kernel::new(name, &returns, run).failing(operator.divides());
    (returns, kernel)
}

fn product(a: i256, b: i256) -> Option<i256> {
    let small = |own: i256| i64::try_from(own.to_i128()?).ok().map(i128::from);
    small(a).zip(small(b)).map(|(a, b)| i256::from_i128(a * b)).or_else(|| a.checked_mul(b))
}

/// PostgreSQL gives a quotient at least 16 significant digits, and no fewer places than either operand has. It estimates
/// them from each operand's first group of four digits, which `lead` gives with the group's position.
fn quotient_places((weight, first): (i64, u128), (other_weight, other_first): (i64, u128), least: i64) -> i64 {
    (16 - (weight - other_weight - i64::from(first <= other_first)) * 4).max(least).clamp(0, PLACES.into())
}

fn lead(digits: u128, scale: i64) -> (i64, u128) {
    let Some(last) = digits.checked_ilog10() else { return (0, 0) };
    let weight = (i64::from(last) - scale).div_euclid(4);
    let shift = weight * 4 + scale;
    (weight, if shift < 0 { digits * 10_u128.pow(-shift as u32) } else { digits / 10_u128.pow(shift as u32) })
}

/// The same as [`quotient`], where all of it fits 128 bits.
fn small_quotient(x: i256, left: Decimal, y: i256, right: Decimal) -> Option<i256> {
    let (a, b) =
        (x.to_i128().filter(|_| !left.free)?.unsigned_abs(), y.to_i128().filter(|_| !right.free)?.unsigned_abs());
    let (scale, other) = (i64::from(left.scale), i64::from(right.scale));
    let places = quotient_places(lead(a, scale), lead(b, other), scale.max(other));
    let scaled = a.checked_mul(10_u128.checked_pow((places - scale + other).try_into().ok()?)?)?;
    let digits =
        i256::from_i128((scaled.checked_add(b / 2)? / b).try_into().ok()?).checked_mul(power(PLACES - places as u8))?;
    Some(if x.is_negative() == y.is_negative() { digits } else { -digits })
}

fn quotient(a: &BigDecimal, b: &BigDecimal) -> BigDecimal {
    let first = |own: &BigDecimal| {
        let (digits, scale) = own
            .abs()
            .with_precision_round(std::num::NonZero::<u64>::MIN.saturating_add(7), RoundingMode::Down)
            .into_bigint_and_scale();
        lead(digits.try_into().unwrap_or(0), scale)
    };
    let ((x, scale), (y, other)) = (a.as_bigint_and_scale(), b.as_bigint_and_scale());
    let places = quotient_places(first(a), first(b), scale.max(other));
    let ten = |exponent: i64| BigInt::from(10).pow(exponent as u32);
    let (above, below) = (x.abs() * ten(places + other), y.abs() * ten(scale));
    BigDecimal::new((above + &below / 2) / below * x.signum() * y.signum(), places)
}

/// Stores wide decimals in 128 bits where they fit, and those of a free scale without the zeros that all of them end in.
/// `places` is the most that earlier rows needed, so that a column's scale only grows.
pub fn compacted(values: &ArrayRef, is_free: bool, places: &mut u8) -> Result<ArrayRef> {
    let (&DataType::Decimal128(_, scale) | &DataType::Decimal256(_, scale)) = values.data_type() else {
        return Ok(values.clone());
    };
    if !is_free && matches!(values.data_type(), DataType::Decimal128(..)) {
        return Ok(values.clone());
    }
    let (wide, scale) = (widened(values, true), scale as u8);
    let all = wide.as_primitive::<Decimal256Type>();
    *places = if is_free { *places } else { scale };
    let mut largest = i256::ZERO;
    for digits in all.iter().flatten() {
        while *places < scale && digits % power(scale - *places) != i256::ZERO {
            *places += 1;
        }
        largest = largest.max(digits.wrapping_abs());
    }
    let dropped = scale - *places;
    let short = |digits| if dropped == 0 { digits } else { shortened(digits, dropped, RoundingMode::Down) };
    match *places <= 38 && fits(short(largest), 38) {
        true => map::<Decimal256Type, Decimal128Type>(&wide, &Type::Decimal(Decimal::new(38, *places)), |own| {
            Ok(short(own).as_i128())
        }),
        false => map::<Decimal256Type, Decimal256Type>(&wide, &Type::Decimal(Decimal::new(DIGITS, *places)), |own| {
            Ok(short(own))
        }),
    }
}
