//! Writing a number by one of PostgreSQL's patterns, such as `FM999,990.00`.

use bigdecimal::{BigDecimal, RoundingMode, Signed};
use puppi_core::{Error, Result};

use super::definition::{Definition, rust, sql};
use super::numbers::parse_decimal;

fn to_char(value: &BigDecimal, given: &str) -> Result<String> {
    let upper = given.to_uppercase();
    let (is_padded, pattern) = (!upper.contains("FM"), upper.replace("FM", "").replace('G', ",").replace('D', "."));
    let is_number = |c: char| "90,.".contains(c);
    let start = pattern.find(is_number).unwrap_or(pattern.len());
    let (before, rest) = pattern.split_at(start);
    let (digits, after) = rest.split_at(rest.find(|c| !is_number(c)).unwrap_or(rest.len()));
    let is_known = |text: &str| text.chars().all(|c| c == 'S' || !c.is_alphanumeric() && c != '"' && !is_number(c));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if !is_known(before) || !is_known(after) && after != "MI" || digits.is_empty() || fraction.contains([',', '.']) {
        return Err(Error::failed(format!("to_char cannot write a number by the pattern {given:?}"))
            .hint("it takes 9, 0, a point, commas, FM, S, MI, and signs such as $ or % at either end"));
    }
    let rounded = value.with_scale_round(fraction.len() as i64, RoundingMode::HalfUp);
    let text = rounded.abs().to_plain_string();
    let (own_whole, own_fraction) = text.split_once('.').unwrap_or((&text, ""));
    let own_whole = if digits.contains('.') { own_whole.trim_start_matches('0') } else { own_whole };
    let slots = whole.matches(['9', '0']).count();
    let overflows = own_whole.len() > slots;
    let (mut shown, mut blanks) = (String::new(), 0);
    let mut own = std::iter::repeat_n(None, slots.saturating_sub(own_whole.len())).chain(own_whole.chars().map(Some));
    for slot in whole.chars() {
        match if slot == ',' { None } else { own.next().flatten() } {
            _ if overflows && slot != ',' => shown.push('#'),
            Some(digit) => shown.push(digit),
            None if slot == '0' || !shown.is_empty() => shown.push(if slot == ',' { ',' } else { '0' }),
            None => blanks += 1,
        }
    }
    if digits.contains('.') {
        let least = if is_padded { fraction.len() } else { fraction.rfind('0').map_or(0, |last| last + 1) };
        let kept = &own_fraction[..own_fraction.trim_end_matches('0').len().max(least)];
        shown += if shown.is_empty() && kept.is_empty() { "0." } else { "." };
        shown += &if overflows { "#".repeat(fraction.len()) } else { kept.to_owned() };
    }
    let (minus, plus) = (
        if rounded.is_negative() {
            "-"
        } else if is_padded {
            " "
        } else {
            ""
        },
        if rounded.is_negative() { "-" } else { "+" },
    );
    let sign = if before.contains('S') {
        plus
    } else if after.contains(['S', 'M']) {
        ""
    } else {
        minus
    };
    let blanks = " ".repeat(if is_padded { blanks } else { 0 });
    Ok(format!("{}{blanks}{sign}{shown}{}", before.replace('S', ""), after.replace("MI", minus).replace('S', plus)))
}

pub const DEFINITIONS: &[Definition] = &[
    rust("to_char(decimal, text) text", |a| Ok(to_char(&a[0].decimal(), a[1].text())?.into())),
    sql("to_char(float, text)", "to_char($1::numeric, $2)"),
    rust("to_number(text, text) decimal", |a| {
        let (text, pattern) = (a[0].text(), a[1].text().to_uppercase().replace('D', "."));
        let digits: String = text.chars().filter(|c| c.is_ascii_digit() || *c == '.').collect();
        let sizes = |own: &str| {
            own.split('.')
                .map(|part| part.matches(|c: char| c.is_ascii_digit()).count())
                .chain([0])
                .take(2)
                .collect::<Vec<_>>()
        };
        if sizes(&digits).iter().zip(sizes(&pattern)).any(|(own, most)| *own > most) {
            return Err(Error::failed(format!("{text:?} has more digits than the pattern {:?}", a[1].text())));
        }
        Ok((parse_decimal(&digits)? * BigDecimal::from(if text.contains(['-', '<']) { -1 } else { 1 })).into())
    }),
];
