//! What `modules` has of Python's `re`, `itertools` and `pytz`.

use itertools::Itertools;
use minijinja::Value;
use regex::{Captures, Regex, RegexBuilder};

use super::collections::{dict, list, tuple};
use super::objects::{Arguments, NONE, Outcome, fault, function, giving, object};

pub fn module(name: &str) -> Option<Value> {
    Some(match name {
        "re" => object("re", re),
        "itertools" => object("itertools", itertools),
        "pytz" => object("pytz", |name| match name {
            "utc" | "UTC" => Some("UTC".into()),
            "timezone" => Some(function(|given| given.value(0, "zone"))),
            _ => None,
        }),
        _ => return None,
    })
}

fn itertools(name: &str) -> Option<Value> {
    let lists =
        |given: &[Value]| given.iter().map(|own| own.try_iter().map(Vec::from_iter)).collect::<Outcome<Vec<_>>>();
    let chosen = move |given: &Arguments| {
        let items = lists(&[given.value(0, "iterable")?])?.concat();
        Outcome::Ok((given.number(1, "r")?.map_or(items.len(), |own| own as usize), items.into_iter()))
    };
    Some(match name {
        "chain" => function(move |given| Ok(list(lists(&given.listed)?.concat()))),
        "product" => function(move |given| {
            let times = given.number(usize::MAX, "repeat")?.unwrap_or(1) as usize;
            Ok(list(vec![lists(&given.listed)?; times].concat().into_iter().multi_cartesian_product().map(tuple)))
        }),
        "combinations" => {
            function(move |given| chosen(&given).map(|(size, all)| list(all.combinations(size).map(tuple))))
        }
        "permutations" => {
            function(move |given| chosen(&given).map(|(size, all)| list(all.permutations(size).map(tuple))))
        }
        _ => return None,
    })
}

fn re(name: &str) -> Option<Value> {
    let flags_at = match name {
        "I" | "IGNORECASE" => return Some(2.into()),
        "M" | "MULTILINE" => return Some(8.into()),
        "S" | "DOTALL" => return Some(16.into()),
        "X" | "VERBOSE" => return Some(64.into()),
        "escape" => return Some(function(|given| Ok(regex::escape(&given.text(0, "pattern")?).into()))),
        "compile" => 1,
        "match" | "search" | "fullmatch" | "findall" | "finditer" => 2,
        "split" => 3,
        "sub" => 4,
        _ => return None,
    };
    let name = name.to_owned();
    Some(function(move |mut given| {
        let flags = given.number(flags_at, "flags")?.unwrap_or(0);
        let letters: String = [(2, 'i'), (8, 'm'), (16, 's'), (64, 'x')]
            .iter()
            .filter(|(bit, _)| flags & bit != 0)
            .map(|own| own.1)
            .collect();
        let pattern = format!("(?{letters}:{})", given.text(0, "pattern")?);
        if name == "compile" {
            return Ok(object(pattern.clone(), move |name| {
                let (pattern, name) = (pattern.clone(), name.to_owned());
                Some(function(move |given| with_pattern(&pattern, &name, &given)))
            }));
        }
        given.listed.drain(..given.listed.len().min(1));
        with_pattern(&pattern, &name, &given)
    }))
}

fn with_pattern(pattern: &str, name: &str, given: &Arguments) -> Outcome {
    let (start, end) = (if name.ends_with("match") { r"\A" } else { "" }, if name == "fullmatch" { r"\z" } else { "" });
    let regex = RegexBuilder::new(&format!("{start}{}{end}", pattern.replace(r"\Z", r"\z"))).build().map_err(fault)?;
    let text = given.text(usize::from(name == "sub"), "string")?;
    let groups = |found: &Captures| {
        found.iter().skip(1).map(|own| Value::from(own.map_or("", |own| own.as_str()))).collect_vec()
    };
    Ok(match name {
        "match" | "search" | "fullmatch" => regex.captures(&text).map_or_else(NONE, |own| found(&regex, &own)),
        "finditer" => list(regex.captures_iter(&text).map(|own| found(&regex, &own))),
        "findall" => list(regex.captures_iter(&text).map(|own| match own.len() {
            1 => own[0].into(),
            2 => groups(&own).remove(0),
            _ => tuple(groups(&own)),
        })),
        "split" => {
            let most = given.number(1, "maxsplit")?.filter(|own| *own > 0).map_or(usize::MAX, |own| own as usize);
            let (mut pieces, mut done) = (Vec::new(), 0);
            for own in regex.captures_iter(&text).take(most) {
                pieces.extend([text[done..own.get_match().start()].into()].into_iter().chain(groups(&own)));
                done = own.get_match().end();
            }
            list(pieces.into_iter().chain([Value::from(&text[done..])]))
        }
        "sub" => {
            let escapes = Regex::new(r"\\(?:g<(\w+)>|(\d+)|([nt\\]))|\$").map_err(fault)?;
            let respelt = |own: &Captures| match own.get(1).or(own.get(2)) {
                Some(group) => format!("${{{}}}", group.as_str()),
                None => own[0].replace('$', "$$").replace(r"\n", "\n").replace(r"\t", "\t").replace(r"\\", r"\"),
            };
            let (replacement, most) = (given.text(0, "repl")?, given.number(2, "count")?.unwrap_or(0) as usize);
            regex.replacen(&text, most, escapes.replace_all(&replacement, respelt)).into_owned().into()
        }
        other => return Err(fault(format!("a pattern has no `{other}`"))),
    })
}

fn found(regex: &Regex, found: &Captures) -> Value {
    let all = found.iter().map(|own| own.map_or_else(NONE, |own| own.as_str().into())).collect_vec();
    let named = dict(regex.capture_names().zip(&all).filter_map(|(name, own)| Some((name?, own.clone()))));
    let place = found.get_match().range();
    object(&found[0], move |name| {
        let (all, named) = (all.clone(), named.clone());
        Some(match name {
            "group" => function(move |given| {
                let which = given.get(0, "group").unwrap_or(0.into());
                which.as_usize().map_or_else(
                    || named.get_item(&which),
                    |at| all.get(at).cloned().ok_or_else(|| fault("there is no such group")),
                )
            }),
            "groups" => giving(tuple(all.into_iter().skip(1))),
            "groupdict" => giving(named),
            "start" => giving(place.start),
            "end" => giving(place.end),
            _ => return None,
        })
    })
}
