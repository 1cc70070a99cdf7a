//! Numbers and booleans in their plainest spellings. Any other gives `None`, and is left to the careful way.
//!
//! Most cells fit in one 64-bit word. Read as one, they need no branch on their length, which a processor cannot predict.

use std::ops::Range;

const ONES: u64 = u64::from_le_bytes([1; 8]);
const POWERS: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// A cell that is not empty.
#[derive(Clone, Copy)]
pub struct Plain<'a> {
    bytes: &'a [u8],
    /// Its first eight bytes, the first of them lowest. Those past its end are arbitrary.
    word: u64,
}

impl<'a> Plain<'a> {
    #[inline]
    pub fn within(text: &'a [u8], range: Range<usize>) -> Self {
        let rest = &text[range.start..];
        let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
        Self { bytes: &text[range], word: u64::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) }
    }

    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.bytes).ok()
    }

    /// Up to 15 digits, which a float holds too.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        let length = self.bytes.len();
        digits_in(self.word, length, length).or_else(|| any_integer(self.bytes))
    }

    #[inline]
    pub fn float(self) -> Option<f64> {
        let length = self.bytes.len();
        let others = self.word ^ (ONES * u64::from(b'.'));
        let points = others.wrapping_sub(ONES) & !others & (ONES << 7);
        let whole = (points.trailing_zeros() as usize / 8).min(length);
        let (before, digits) = (low_bytes(whole), length - usize::from(whole < length));
        let joined = self.word & before | self.word >> 8 & !before;
        match digits_in(joined, digits, whole).filter(|_| length <= 8 && whole > 0) {
            Some(number) => Some(number as f64 / POWERS[digits - whole]),
            None => any_float(self.bytes),
        }
    }

    #[inline]
    pub fn boolean(self) -> Option<bool> {
        // The length goes above the letters, so that one comparison tests both.
        const fn spelt(word: &[u8]) -> u64 {
            let mut bytes = [0, 0, 0, 0, 0, 0, 0, word.len() as u8];
            bytes.split_at_mut(word.len()).0.copy_from_slice(word);
            u64::from_le_bytes(bytes)
        }
        let length = self.bytes.len().min(7);
        let cell = self.word & low_bytes(length) | (length as u64) << 56;
        let among = |words: [u64; 3]| words.iter().map(|word| u8::from(cell == *word)).sum::<u8>();
        let yes = among(const { [spelt(b"true"), spelt(b"True"), spelt(b"TRUE")] });
        let no = among(const { [spelt(b"false"), spelt(b"False"), spelt(b"FALSE")] });
        (yes + no > 0).then_some(yes > 0)
    }
}

#[inline]
fn low_bytes(count: usize) -> u64 {
    !u64::MAX.unbounded_shl(8 * count as u32)
}

/// The number that the first `length` bytes spell, if they are 1 to 8 digits and the first `whole` have no leading zero.
#[inline]
fn digits_in(word: u64, length: usize, whole: usize) -> Option<i64> {
    if !(1..=8).contains(&length) || (word as u8 == b'0') & (whole > 1) {
        return None;
    }
    // The shift drops what follows the digits, and puts zeros in front of them.
    let digits = (word ^ (ONES * u64::from(b'0'))) << (64 - 8 * length);
    if (digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) != 0 {
        return None;
    }
    // Each step joins neighbours: digits into pairs, pairs into fours, and fours into the number.
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64)
}

/// The digits of a number with no plus and no leading zero, and whether it is negative.
fn unsigned(bytes: &[u8]) -> Option<(&[u8], bool)> {
    let digits = bytes.strip_prefix(b"-").unwrap_or(bytes);
    match digits {
        [b'0', b'0'..=b'9', ..] => None,
        [b'0'..=b'9', ..] => Some((digits, digits.len() < bytes.len())),
        _ => None,
    }
}

fn add_digits(sum: i64, digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(sum, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit & 15)))
}

fn any_integer(bytes: &[u8]) -> Option<i64> {
    let (digits, negative) = unsigned(bytes).filter(|(digits, _)| digits.len() <= 15)?;
    add_digits(0, digits).map(|size| if negative { -size } else { size })
}

fn any_float(bytes: &[u8]) -> Option<f64> {
    let (digits, negative) = unsigned(bytes)?;
    let point = digits.iter().position(|byte| *byte == b'.');
    let (whole, fraction) = point.map_or((digits, &[][..]), |point| (&digits[..point], &digits[point + 1..]));
    let size = if whole.len() + fraction.len() <= 15 {
        // Both numbers are exact, so their quotient is the correctly rounded value.
        add_digits(add_digits(0, whole)?, fraction)? as f64 / POWERS[fraction.len()]
    } else {
        point.filter(|_| digits.len() < 40 && whole.iter().chain(fraction).all(u8::is_ascii_digit))?;
        lexical_core::parse(digits).ok()?
    };
    Some(if negative { -size } else { size })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// What follows a cell is in its word, and must not count.
    fn each_setting(cell: &[u8], check: impl Fn(Plain)) {
        for after in [&b""[..], b"12345678", b".5,.", b"\0\0\0\0\0\0\0\0", b"\xff\xff\xff\xff\xff\xff\xff"] {
            check(Plain::within(&[b"7", cell, after].concat(), 1..1 + cell.len()));
        }
    }

    #[test]
    fn a_word_reads_as_its_bytes_do_one_by_one() {
        let all = |letters: &'static [u8], lengths: Range<usize>| {
            lengths.flat_map(move |length| vec![letters.iter().copied(); length].into_iter().multi_cartesian_product())
        };
        for cell in all(b"019.-/:\0\xfa", 1..5).chain(all(b"09.", 5..10)).chain([b"12345678".to_vec()]) {
            each_setting(&cell, |plain| {
                assert_eq!(plain.integer(), any_integer(&cell), "{cell:?}");
                assert_eq!(plain.float().map(f64::to_bits), any_float(&cell).map(f64::to_bits), "{cell:?}");
            });
            if let Some(float) = any_float(&cell) {
                assert_eq!(str::from_utf8(&cell).unwrap().parse(), Ok(float));
            }
        }
    }

    #[test]
    fn a_boolean_is_the_whole_cell() {
        for (cells, read) in [
            ("true True TRUE", Some(true)),
            ("false False FALSE", Some(false)),
            ("t tru tRUE true\0 truer fals falsehood true\0\0\0\x04", None),
        ] {
            for cell in cells.split(' ') {
                each_setting(cell.as_bytes(), |plain| assert_eq!(plain.boolean(), read, "{cell:?}"));
            }
        }
    }
}
