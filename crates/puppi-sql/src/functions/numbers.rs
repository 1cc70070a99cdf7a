//! Arithmetic on integers and floats, the mathematical functions, and numbers as text.

use std::fmt::{self, Display};
use std::str::FromStr;

use arrow::array::ArrayRef;
use arrow::datatypes::{Float64Type, Int64Type};
use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use puppi_core::{Error, Result};

use super::datum::{Datum, out_of_range};
use super::definition::{Definition, native, rust, sql};
use super::kernel::{Kernel, map, pair};
use crate::types::Type;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    pub fn named(symbol: &str) -> Option<Self> {
        [Self::Add, Self::Subtract, Self::Multiply, Self::Divide, Self::Remainder]
            .into_iter()
            .find(|own| own.symbol() == symbol)
    }

    fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%"][self as usize]
    }

    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::Remainder)
    }
}

impl Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.symbol())
    }
}

pub fn division_by_zero() -> Error {
    Error::failed("division by zero").hint("divide by nullif(divisor, 0) to get null there")
}

pub fn integer_overflow(what: impl Display) -> Error {
    Error::failed(format!("integer overflow: {what} is out of range")).hint("cast to numeric, which has more digits")
}

pub fn invalid(text: &str, kind: &str) -> Error {
    let shown: String = text.chars().take(60).collect();
    Error::failed(format!("{shown:?} is not a valid {kind}")).hint("try_cast gives null where a cast would fail")
}

pub fn integer_arithmetic(operator: Operator, returns: &Type) -> Kernel {
    let kind = returns.clone();
    let run = move |given: &[ArrayRef]| {
        let why = |a, b| if b == 0 { division_by_zero() } else { integer_overflow(format!("{a} {operator} {b}")) };
        match operator {
            Operator::Add => pair::<Int64Type, Int64Type>(given, &kind, i64::checked_add, why),
            Operator::Subtract => pair::<Int64Type, Int64Type>(given, &kind, i64::checked_sub, why),
            Operator::Multiply => pair::<Int64Type, Int64Type>(given, &kind, i64::checked_mul, why),
            Operator::Divide => pair::<Int64Type, Int64Type>(given, &kind, i64::checked_div, why),
            Operator::Remainder => {
                pair::<Int64Type, Int64Type>(given, &kind, |a, b| (b != 0).then(|| a.wrapping_rem(b)), why)
            }
        }
    };
    Kernel::new(operator.symbol(), returns, run).failing(operator.divides())
}

pub fn float_arithmetic(operator: Operator) -> Kernel {
    let each = move |a: f64, b: f64| {
        let (result, is_lost) = match operator {
            Operator::Add => (a + b, false),
            Operator::Subtract => (a - b, false),
            Operator::Multiply => (a * b, a * b == 0.0 && a != 0.0 && b != 0.0),
            Operator::Divide => (a / b, b == 0.0 && !a.is_nan() || a / b == 0.0 && a != 0.0 && b.is_finite()),
            Operator::Remainder => (a % b, b == 0.0),
        };
        (!(is_lost || result.is_infinite() && a.is_finite() && b.is_finite())).then_some(result)
    };
    let why = move |a, b| match b == 0.0 {
        true => division_by_zero(),
        false => Error::failed(format!("float overflow: {a:e} {operator} {b:e} is out of range")),
    };
    Kernel::new(operator.symbol(), &Type::Float, move |given| {
        pair::<Float64Type, Float64Type>(given, &Type::Float, each, why)
    })
    .failing(operator.divides())
}

/// Arrow tells `-0.0` from `0.0`, and one NaN from another. SQL has one of each.
fn canonical(number: f64) -> f64 {
    if number.is_nan() { f64::NAN } else { number + 0.0 }
}

pub fn float_key() -> Kernel {
    Kernel::new("float_key", &Type::Float, |given| {
        map::<Float64Type, Float64Type>(&given[0], &Type::Float, |own| Ok(canonical(own)))
    })
}

/// Turns a float's bits into an integer that is in the same order, and back.
fn flipped(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

pub fn float_to_rank() -> Kernel {
    let rank = |own: f64| Ok(flipped(if own.is_nan() { f64::NAN } else { own }.to_bits() as i64));
    Kernel::new("float_to_rank", &Type::Integer, move |given| {
        map::<Float64Type, Int64Type>(&given[0], &Type::Integer, rank)
    })
}

pub fn rank_to_float() -> Kernel {
    let float = |own| Ok(f64::from_bits(flipped(own) as u64));
    Kernel::new("rank_to_float", &Type::Float, move |given| {
        map::<Int64Type, Float64Type>(&given[0], &Type::Float, float)
    })
}

/// The fewest digits that give the same float, with an exponent outside `1e-4` to ten to the power of `large`.
pub fn float_text<F: Display + fmt::LowerExp + Into<f64> + Copy>(number: F, large: i32) -> String {
    let (wide, scientific): (f64, _) = (number.into(), format!("{number:e}"));
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        None if wide.is_nan() => "NaN".into(),
        None => format!("{}Infinity", if wide < 0.0 { "-" } else { "" }),
        Some((_, exponent)) if (-4..large).contains(&exponent) => number.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
    }
}

pub fn parse_decimal(text: &str) -> Result<BigDecimal> {
    let is_plain = text.len() < 2000 && !text.contains('_');
    let parsed =
        BigDecimal::from_str(text.trim()).ok().filter(|own| is_plain && own.fractional_digit_count().abs() < 2000);
    parsed.ok_or_else(|| invalid(text, "decimal"))
}

pub fn parse_float(text: &str) -> Result<f64> {
    let text = text.trim();
    let is_kept = |own: &f64| {
        !text.contains(|c: char| c.is_ascii_digit())
            || own.is_finite() && (*own != 0.0 || parse_decimal(text).is_ok_and(|exact| exact.is_zero()))
    };
    text.parse().ok().filter(is_kept).ok_or_else(|| invalid(text, "float"))
}

/// With the 15 digits that every float is good for.
pub fn float_as_decimal(number: f64, digits: usize) -> Result<BigDecimal> {
    let text = format!("{number:.*e}", digits - 1);
    let value = BigDecimal::from_str(&text)
        .map_err(|_| Error::failed(format!("a decimal cannot be {}", float_text(number, 15))));
    value.map(|own| own.normalized())
}

pub fn nearest_float(value: &BigDecimal) -> f64 {
    value.to_scientific_notation().parse().unwrap_or(f64::NAN)
}

pub fn float_as_integer(number: f64) -> Result<Datum<'static>> {
    let fits = (i64::MIN as f64..-(i64::MIN as f64)).contains(&number);
    if fits { Ok((number as i64).into()) } else { Err(integer_overflow(float_text(number, 15))) }
}

fn rounded(value: BigDecimal, places: &Datum, mode: RoundingMode) -> BigDecimal {
    value.with_scale_round(places.integer().clamp(-400, 400), mode)
}

/// As the same number would be as a decimal.
fn rounded_float(a: &[Datum], mode: RoundingMode) -> Result<Datum<'static>> {
    let number = a[0].float();
    // A float with no fraction at this place must not lose its last digits.
    if !number.is_finite() || number.abs() * 10_f64.powf(a[1].integer() as f64) >= 1e15 {
        return Ok(number.into());
    }
    Ok(nearest_float(&rounded(float_as_decimal(number, 15)?, &a[1], mode)).into())
}

/// Fails where finite arguments give no finite result.
fn defined(name: &str, a: &[Datum], function: fn(f64, f64) -> f64) -> Result<Datum<'static>> {
    let (x, y) = (a[0].float(), a.get(1).map_or(0.0, Datum::float));
    match function(x, y) {
        result
            if result.is_nan() && !x.is_nan() && !y.is_nan()
                || result.is_infinite() && x.is_finite() && y.is_finite() =>
        {
            let given: Vec<_> = a.iter().map(|own| float_text(own.float(), 15)).collect();
            Err(Error::failed(format!("{name}({}) is out of range", given.join(", ")))
                .hint("leave such values out with `case`"))
        }
        result => Ok(result.into()),
    }
}

/// A whole power of a decimal is exact, and so rounds as it should.
fn exact_power(a: &[Datum]) -> Result<Datum<'static>> {
    let (base, exponent) = (a[0].decimal(), a[1].integer());
    match (0..=400).contains(&exponent) {
        true => {
            Ok(nearest_float(&base.powi(exponent)).into()).and_then(|own: Datum| defined("power", &[own], |x, _| x))
        }
        false => defined("power", &[nearest_float(&base).into(), (exponent as f64).into()], f64::powf),
    }
}

fn width_bucket(a: &[Datum]) -> Result<Datum<'static>> {
    let ([value, low, high], count) = ([0, 1, 2].map(|at| a[at].decimal()), a[3].integer());
    if count <= 0 || low == high {
        return Err(Error::failed("width_bucket needs two different bounds, and at least one bucket"));
    }
    let (offset, width) = if low < high { (value - &low, high - low) } else { (&low - value, low - high) };
    let scaled = offset.clone() * count;
    let bucket = (&scaled - &scaled % &width) / &width;
    Ok(match offset.is_negative() {
        true => 0,
        false => (nearest_float(&bucket).round() as i64).min(count).saturating_add(1),
    }
    .into())
}

fn within(a: &[Datum]) -> Result<Datum<'static>> {
    let (number, bits) = (a[0].integer(), a[1].integer());
    match number >> (bits - 1) {
        0 | -1 => Ok(number.into()),
        _ => {
            Err(Error::failed(format!("integer overflow: {number} is out of range for {bits} bits"))
                .hint("cast to bigint"))
        }
    }
}

fn shifted(a: &[Datum], shift: fn(i64, u32) -> Option<i64>) -> Result<Datum<'static>> {
    let result = a[1].integer().try_into().ok().and_then(|bits| shift(a[0].integer(), bits));
    Ok(result.ok_or_else(|| out_of_range("shift"))?.into())
}

pub const DEFINITIONS: &[Definition] = &[
    rust("cast(text) integer", |a| match a[0].text().trim().parse::<i64>() {
        Ok(number) => Ok(number.into()),
        Err(_) if a[0].text().trim().parse::<i128>().is_ok() => Err(integer_overflow(a[0].text())),
        Err(_) => Err(invalid(a[0].text(), "integer")),
    }),
    rust("cast(text) float", |a| Ok(parse_float(a[0].text())?.into())),
    rust("cast(text) decimal", |a| Ok(parse_decimal(a[0].text())?.into())),
    rust("cast(text) boolean", |a| match a[0].text().trim().to_lowercase().as_str() {
        "t" | "tr" | "tru" | "true" | "y" | "ye" | "yes" | "on" | "1" => Ok(true.into()),
        "f" | "fa" | "fal" | "fals" | "false" | "n" | "no" | "of" | "off" | "0" => Ok(false.into()),
        _ => Err(invalid(a[0].text(), "boolean")),
    }),
    rust("cast(float) integer", |a| float_as_integer(a[0].float().round_ties_even())),
    rust("cast(real) decimal", |a| Ok(float_as_decimal(a[0].float(), 6)?.into())),
    rust("cast(float) decimal", |a| Ok(float_as_decimal(a[0].float(), 15)?.into())),
    rust("cast(float) float", |a| Ok(a[0].clone())),
    rust("cast(boolean) integer", |a| Ok(i64::from(a[0].boolean()).into())),
    rust("cast(boolean) float", |a| Ok(f64::from(u8::from(a[0].boolean())).into())),
    rust("cast(integer) boolean", |a| Ok((a[0].integer() != 0).into())),
    rust("cast(boolean) text", |a| Ok(a[0].boolean().to_string().into())),
    rust("cast(integer) text", |a| Ok(a[0].integer().to_string().into())),
    rust("cast(real) text", |a| Ok(float_text(a[0].float() as f32, 6).into())),
    rust("cast(float) text", |a| Ok(float_text(a[0].float(), 15).into())),
    rust("cast(decimal) text", |a| Ok(a[0].decimal().to_plain_string().into())),
    rust("_within(integer, integer) integer", within),
    rust("_stored_real(float) float", |a| Ok((a[0].float() as f32).to_string().parse().unwrap_or(f64::NAN).into())),
    rust("_negative(float) same", |a| Ok((-a[0].float()).into())),
    rust("_round(number, integer) decimal", |a| Ok(rounded(a[0].decimal(), &a[1], RoundingMode::HalfUp).into())),
    rust("_trunc(number, integer) decimal", |a| Ok(rounded(a[0].decimal(), &a[1], RoundingMode::Down).into())),
    rust("round(float) float", |a| Ok(a[0].float().round_ties_even().into())),
    rust("round(float, integer) float", |a| rounded_float(a, RoundingMode::HalfUp)),
    rust("trunc(float) float", |a| Ok(a[0].float().trunc().into())),
    rust("trunc(float, integer) float", |a| rounded_float(a, RoundingMode::Down)),
    rust("floor(float) float", |a| Ok(a[0].float().floor().into())),
    rust("ceil ceiling(float) float", |a| Ok(a[0].float().ceil().into())),
    rust("abs(integer) same", |a| {
        Ok(a[0].integer().checked_abs().ok_or_else(|| integer_overflow(-i128::from(i64::MIN)))?.into())
    }),
    rust("abs(decimal) same", |a| Ok(a[0].decimal().abs().into())),
    rust("abs(float) same", |a| Ok(a[0].float().abs().into())),
    sql("sign(decimal)", "_whole(case when $1 > 0 then 1 when $1 < 0 then -1 when $1 = 0 then 0 end)"),
    rust("sign signum(float) float", |a| {
        Ok(f64::from(i8::from(a[0].float() > 0.0) - i8::from(a[0].float() < 0.0)).into())
    }),
    rust("_whole(integer) whole", |a| Ok(a[0].clone())),
    sql("mod(number, number)", "$1 % $2"),
    sql("div //(integer, integer)", "$1 / $2"),
    sql("div //(decimal, decimal)", "trunc(($1 - $1 % $2) / $2)"),
    rust("power pow ^(decimal, integer) float", exact_power),
    rust("power pow ^(float, float) float", |a| defined("power", a, f64::powf)),
    rust("sqrt(float) float", |a| defined("sqrt", a, |x, _| x.sqrt())),
    rust("exp(float) float", |a| defined("exp", a, |x, _| x.exp())),
    rust("ln(float) float", |a| defined("ln", a, |x, _| x.ln())),
    rust("log log10(float) float", |a| defined("log", a, |x, _| x.log10())),
    rust("log2(float) float", |a| defined("log2", a, |x, _| x.log2())),
    rust("log(float, float) float", |a| {
        // `log(10, 1000)` must be 3, since its floor is taken.
        defined("log", a, |base, x| {
            Some(x.log(base).round()).filter(|whole| base.powf(*whole) == x).unwrap_or(if base > 0.0 {
                x.log(base)
            } else {
                f64::NAN
            })
        })
    }),
    rust("asin(float) float", |a| defined("asin", a, |x, _| x.asin())),
    rust("acos(float) float", |a| defined("acos", a, |x, _| x.acos())),
    rust("acosh(float) float", |a| defined("acosh", a, |x, _| x.acosh())),
    rust("atanh(float) float", |a| defined("atanh", a, |x, _| x.atanh())),
    rust("sin(float) float", |a| defined("sin", a, |x, _| x.sin())),
    rust("cos(float) float", |a| defined("cos", a, |x, _| x.cos())),
    rust("tan(float) float", |a| defined("tan", a, |x, _| x.tan())),
    native("isnan(float)", "isnan"),
    rust("isinf(float) boolean", |a| Ok(a[0].float().is_infinite().into())),
    rust("isfinite(float) boolean", |a| Ok(a[0].float().is_finite().into())),
    rust("width_bucket(decimal, decimal, decimal, integer) integer", width_bucket),
    sql("width_bucket(float, float, float, integer)", "width_bucket($1::numeric, $2::numeric, $3::numeric, $4)"),
    rust("trim_scale(decimal) decimal", |a| Ok(a[0].clone())),
    rust("&(integer, integer) integer", |a| Ok((a[0].integer() & a[1].integer()).into())),
    rust("|(integer, integer) integer", |a| Ok((a[0].integer() | a[1].integer()).into())),
    rust("# xor(integer, integer) integer", |a| Ok((a[0].integer() ^ a[1].integer()).into())),
    rust("~(integer) integer", |a| Ok((!a[0].integer()).into())),
    rust("<<(integer, integer) integer", |a| shifted(a, i64::checked_shl)),
    rust(">>(integer, integer) integer", |a| shifted(a, i64::checked_shr)),
];
