//! The operators, methods, filters and tests that Jinja has from Python, and MiniJinja lacks or has otherwise.

use itertools::Itertools;
use minijinja::formatting::{FormatStyle, format};
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{AutoEscape, Environment, State, Value};
use serde_json::Value as Json;

use super::collections::{dict, from_json, given_pairs, is_list, list, own, set, to_json, tuple};
use super::dates;
use super::objects::{Arguments, Outcome, fault, function, is_function, is_given};

pub fn environment() -> Environment<'static> {
    let mut all = Environment::new();
    all.set_auto_escape_callback(|_| AutoEscape::None);
    all.set_unknown_method_callback(method);
    all.set_formatter(|output, state, value| {
        match f64::try_from(value.clone()).ok().filter(|_| value.is_number() && !value.is_integer()) {
            // SQL takes a number with an exponent for a float, and one without for a decimal.
            Some(float) if float.is_normal() && !(1e-4..1e16).contains(&float.abs()) => {
                let text = format!("{float:e}");
                let (digits, exponent) = text.split_once('e').unwrap_or_default();
                Ok(write!(output, "{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))?)
            }
            _ => minijinja::escape_formatter(output, state, value),
        }
    });
    all.add_filter("truncate", |text: &str, length: Option<usize>, cuts_words: Option<bool>, end: Option<&str>| {
        let (length, end) = (length.unwrap_or(255), end.unwrap_or("..."));
        let start: String = text.chars().take(length.saturating_sub(end.chars().count())).collect();
        let start = start.rsplit_once(' ').filter(|_| cuts_words != Some(true)).map_or(&*start, |(words, _)| words);
        if text.chars().count() <= length + 5 { text.to_owned() } else { [start, end].concat() }
    });
    all.add_function("_own", own);
    all.add_function("_add", |left: Value, right: Value| add(&left, 1, &right));
    all.add_function("_subtract", |left: Value, right: Value| add(&left, -1, &right));
    all.add_function("_percent", percent);
    all.add_global("dict", function(|given| given_pairs(given).map(dict)));
    all.add_filter("tojson", |value: Value, _: Kwargs| json_text(&to_json(&value), true));
    all.add_filter("as_text", |value: Value| value.to_string());
    all.add_filter("as_native", native);
    all.add_filter("as_bool", |value: Value| converted(value, ValueKind::Bool));
    all.add_filter("as_number", |value: Value| converted(value, ValueKind::Number));
    all.add_filter("is_list", |value: Value| is_list(&value));
    all.add_filter("wordcount", |text: &str| text.split_whitespace().count());
    all.add_test("iterable", |value: Value| !value.is_none() && value.try_iter().is_ok());
    all.add_test("sequence", |value: Value| value.is_undefined() || value.len().is_some());
    all.add_test("callable", |value: Value| is_function(&value));
    all
}

fn add(left: &Value, sign: i32, right: &Value) -> Outcome {
    if let Some(moved) = dates::add(left, sign, right) {
        return Ok(moved);
    }
    let refusal = || fault(format!("{} cannot be used on {left:?} and {right:?}", if sign > 0 { "+" } else { "-" }));
    let joined = || Outcome::Ok(left.try_iter()?.chain(right.try_iter()?));
    match (left.as_str().zip(right.as_str()), whole(left).zip(whole(right))) {
        (Some((left, right)), _) if sign > 0 => Ok([left, right].concat().into()),
        (_, Some((left, right))) => left.checked_add(right * i128::from(sign)).map(Value::from).ok_or_else(refusal),
        _ if sign > 0 && left.is_tuple() => joined().map(tuple),
        _ if is_list(left) && is_list(right) && sign > 0 => joined().map(list),
        // Sets are lists here.
        _ if is_list(left) && is_list(right) => {
            let others = right.try_iter()?.collect_vec();
            Ok(list(left.try_iter()?.filter(|own| !others.contains(own))))
        }
        _ if left.is_number() && right.is_number() => {
            Ok((f64::try_from(left.clone())? + f64::from(sign) * f64::try_from(right.clone())?).into())
        }
        _ => Err(refusal()),
    }
}

fn whole(value: &Value) -> Option<i128> {
    i128::try_from(value.clone()).ok().filter(|_| value.is_integer() || value.kind() == ValueKind::Bool)
}

fn percent(left: Value, right: Value) -> Outcome {
    if let Some(text) = left.as_str() {
        let values = if right.is_tuple() { right.try_iter()?.collect() } else { vec![right] };
        return format(FormatStyle::Printf, text, &values).map(Value::from);
    }
    // The remainder has the sign of the divisor.
    match whole(&left).zip(whole(&right)) {
        _ if !right.is_true() => Err(fault("division by zero")),
        Some((left, right)) => Ok(((left % right + right) % right).into()),
        None => {
            let (left, right) = (f64::try_from(left)?, f64::try_from(right)?);
            Ok((left - right * (left / right).floor()).into())
        }
    }
}

/// The value that a text spells in Python, or else the text.
fn native(value: Value) -> Value {
    let Some(text) = value.as_str() else { return value };
    let is_literal = text.trim().starts_with(|own: char| own.is_ascii_digit() || "-[{'\"".contains(own));
    match text.trim() {
        "True" => true.into(),
        "False" => false.into(),
        "None" => ().into(),
        _ => serde_saphyr::from_str(text).ok().filter(|_| is_literal).map_or(value, |own| from_json(&own)),
    }
}

fn converted(value: Value, kind: ValueKind) -> Outcome {
    Some(native(value.clone())).filter(|own| own.kind() == kind).ok_or_else(|| fault(format!("{value:?} is no {kind}")))
}

/// As Python spells it, since it may end up in a row.
pub fn json_text(json: &Json, is_sorted: bool) -> String {
    match json {
        Json::Array(items) => format!("[{}]", items.iter().map(|own| json_text(own, is_sorted)).join(", ")),
        Json::Object(members) => {
            let members = members.iter().sorted_by_key(|(name, _)| is_sorted.then_some(*name));
            let member = |(name, own): (&String, _)| {
                format!("{}: {}", json_text(&name.clone().into(), false), json_text(own, is_sorted))
            };
            format!("{{{}}}", members.map(member).join(", "))
        }
        other => {
            let spelt =
                |unit: u16| if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
            other.to_string().encode_utf16().map(spelt).collect()
        }
    }
}

fn method(state: &mut State, value: &Value, name: &str, values: &[Value]) -> Outcome {
    let given = Arguments::of(values);
    let own = match value.as_str() {
        Some(text) => text_method(text, name, &given)?,
        None if is_list(value) => set_method(value, name, &given)?,
        None => None,
    };
    own.map_or_else(
        || minijinja_contrib::pycompat::unknown_method_callback(state, value, name, values).and_then(self::own),
        Ok,
    )
}

fn text_method(text: &str, name: &str, given: &Arguments) -> Outcome<Option<Value>> {
    let other = || given.text(0, "text");
    let padding = |default: &str| {
        let count =
            (given.number(0, "width")?.unwrap_or(0).clamp(0, 1 << 20) as usize).saturating_sub(text.chars().count());
        Outcome::Ok(given.given_text(1, "fillchar").as_deref().unwrap_or(default).repeat(count))
    };
    Ok(Some(match name {
        "title" => {
            let each = |(before, own): (char, char)| {
                if before.is_alphabetic() { own.to_lowercase().to_string() } else { own.to_uppercase().to_string() }
            };
            " ".chars().chain(text.chars()).tuple_windows().map(each).collect::<String>().into()
        }
        "casefold" => text.to_lowercase().into(),
        "removeprefix" => text.strip_prefix(&other()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(&other()?).unwrap_or(text).into(),
        "ljust" => format!("{text}{}", padding(" ")?).into(),
        "rjust" => (padding(" ")? + text).into(),
        "zfill" => {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
            format!("{sign}{}{digits}", padding("0")?).into()
        }
        "index" => text
            .find(&other()?)
            .map(|at| text[..at].chars().count())
            .ok_or_else(|| fault("the text is not found"))?
            .into(),
        "partition" | "rpartition" => {
            let (separator, is_first) = (other()?, name == "partition");
            let found = if is_first { text.split_once(&separator) } else { text.rsplit_once(&separator) };
            let whole = if is_first { [text, "", ""] } else { ["", "", text] };
            tuple(found.map_or(whole, |(before, after)| [before, &separator, after]).map(Value::from))
        }
        "rsplit" if given.get(0, "sep").iter().any(is_given) => {
            let most =
                given.number(1, "maxsplit")?.and_then(|own| usize::try_from(own + 1).ok()).filter(|own| *own > 0);
            list(text.rsplitn(most.unwrap_or(usize::MAX), &given.text(0, "sep")?).collect_vec().into_iter().rev())
        }
        _ => return Ok(None),
    }))
}

fn set_method(set: &Value, name: &str, given: &Arguments) -> Outcome<Option<Value>> {
    let others = || Outcome::Ok(given.value(0, "other")?.try_iter()?.collect_vec());
    let mut items = set.try_iter()?;
    Ok(Some(match name {
        "union" => self::set(items.chain(others()?)),
        "intersection" => others().map(|others| list(items.filter(|own| others.contains(own))))?,
        "difference" => add(set, -1, &list(others()?))?,
        "issubset" => others().map(|others| items.all(|own| others.contains(&own)))?.into(),
        _ => return Ok(None),
    }))
}
