//! Numbers as people write them.

use std::borrow::Cow;

use puppi_table::Value;
use puppi_table::values::spelling::decimal_parts;

/// An exponent may move the point this far before the number is given up as text.
const FARTHEST_POINT: i64 = 400;

/// A number in the usual syntax: a sign, digits with a point, and an exponent.
pub struct Number<'a>(Cow<'a, str>);

impl<'a> Number<'a> {
    /// `mark` is the decimal mark. With `grouped`, thousands may be set apart by the other mark or by spaces.
    pub fn parse(text: &'a str, mark: u8, grouped: bool) -> Option<Self> {
        let text = if grouped { ungroup(text, mark) } else { text.into() };
        let text: Cow<str> = match mark {
            b',' if text.contains('.') => return None,
            b',' if text.contains(',') => text.replace(',', ".").into(),
            _ => text,
        };
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
        (decimal_parts(mantissa).is_some() && exponent.parse::<i32>().is_ok()).then_some(Self(text))
    }

    /// Whether it is written with neither a point nor an exponent.
    pub fn is_plain_whole(&self) -> bool {
        !self.0.contains(['.', 'e', 'E'])
    }

    /// A leading zero or plus is lost in a number, and is usually part of a code or a phone number.
    pub fn looks_like_a_code(&self) -> bool {
        matches!(self.0.trim_start_matches('-').as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
    }

    /// Every digit, with the exponent worked in.
    pub fn exact(&self) -> Option<Cow<'a, str>> {
        let Some((mantissa, exponent)) = self.0.split_once(['e', 'E']) else { return Some(self.0.clone()) };
        let (negative, whole, fraction) = decimal_parts(mantissa)?;
        let point =
            whole.len() as i64 + exponent.parse::<i64>().ok().filter(|exponent| exponent.abs() <= FARTHEST_POINT)?;
        let digits = format!(
            "{}{whole}{fraction:0<1$}",
            "0".repeat((1 - point).max(0) as usize),
            (point - whole.len() as i64).max(0) as usize
        );
        let (whole, fraction) = digits.split_at(point.max(1) as usize);
        Some(
            format!(
                "{}{whole}{}{fraction}",
                if negative { "-" } else { "" },
                if fraction.is_empty() { "" } else { "." }
            )
            .into(),
        )
    }

    /// A float, unless it is too large or too small for one to hold.
    pub fn float(&self) -> Option<f64> {
        let float: f64 = self.0.parse().ok()?;
        let has_digits =
            || self.0.split(['e', 'E']).next().is_some_and(|mantissa| mantissa.contains(|c| ('1'..='9').contains(&c)));
        (float.is_finite() && (float != 0.0 || !has_digits())).then_some(float)
    }

    /// A float that gives these digits back: as its shortest spelling, or, with an exponent, printed to as many places.
    pub fn exact_float(&self) -> Option<f64> {
        fn digits(text: &str) -> impl Iterator<Item = u8> {
            let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
            mantissa.trim_matches(['-', '+', '0', '.']).bytes().filter(u8::is_ascii_digit)
        }
        let (float, count) = (self.float()?, digits(&self.0).count());
        let is_same = |printed: String| digits(&printed).eq(digits(&self.0));
        let is_printed = || self.0.contains(['e', 'E']) && is_same(format!("{float:.0$e}", count - 1));
        (count <= 15 || is_same(format!("{float:e}")) || is_printed()).then_some(float)
    }

    /// An integer if it is whole, however it is written; otherwise what it is.
    pub fn narrowest(&self) -> Option<Value<'a>> {
        let exact = self.exact()?;
        let (negative, whole, fraction) = decimal_parts(&exact)?;
        if fraction.bytes().all(|digit| digit == b'0') {
            let digits = format!("{}{}", if negative { "-" } else { "" }, if whole.is_empty() { "0" } else { whole });
            return Some(Value::whole(digits.into()));
        }
        Some(self.exact_float().map_or(Value::Decimal(exact), Value::Float))
    }
}

fn ungroup(text: &str, mark: u8) -> Cow<'_, str> {
    let separators = [if mark == b',' { '.' } else { ',' }, ' ', '\u{a0}', '\u{202f}', '\''];
    let whole = text.split(char::from(mark)).next().unwrap_or_default();
    let mut groups = whole.trim_start_matches(['-', '+']).split(separators);
    let regular = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3);
    if regular && whole.contains(separators) {
        format!("{}{}", whole.replace(separators, ""), &text[whole.len()..]).into()
    } else {
        text.into()
    }
}

/// Whether the one mark in a number could as well be setting thousands apart, as in `1.234`.
pub fn could_be_grouped(text: &str) -> bool {
    let parts = text.trim_start_matches('-').split_once(['.', ',']);
    parts.is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && rest.len() == 3
            && rest.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// `NaN` and the infinities, as tools write them.
pub fn special_float(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|_| text.trim_start_matches(['-', '+']).starts_with(char::is_alphabetic))
}
