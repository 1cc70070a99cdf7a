//! Reading declared options into serde structs, with errors that name the option and suggest a fix.
//!
//! Every language gives its options as JSON. What JSON cannot spell is an object with one member: `$function` has a
//! function's text, `$env` the name of a variable, and `$other` a description of anything else.

mod given;
pub mod values;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use self::given::{Given, Mistake};
use crate::Error;

/// An error, and the word in the user's code to point at, unless that line must not be shown.
#[derive(Debug)]
pub struct OptionError {
    pub error: Error,
    pub word: Option<String>,
}

pub type Parsed<T> = Result<T, OptionError>;

impl OptionError {
    pub fn new(error: Error, word: &str) -> Self {
        Self { error, word: Some(word.to_owned()) }
    }

    /// Refuses the option at a path such as `checks.volume`. The empty path is the declaration itself.
    pub fn at(path: &str, error: Error) -> Self {
        let name = path.rsplit('.').next().and_then(|last| last.split('[').next()).unwrap_or_default();
        Self::new(if path.is_empty() { error } else { error.within(path) }, name)
    }

    /// Points at the option's value, if that is text.
    pub fn on(self, value: &Value) -> Self {
        Self { word: value.as_str().filter(|text| !text.is_empty()).map(String::from).or(self.word), ..self }
    }

    pub fn missing(path: &str, name: &str) -> Self {
        Self::at(path, Error::project(format!("`{name}` is missing")))
    }

    pub fn not_one_of(path: &str, names: &[&str]) -> Self {
        Self::at(path, Error::project(format!("give exactly one of `{}`", names.join("`, `"))))
    }

    fn unknown(path: &str, name: &str, known: &[&str]) -> Self {
        let error = Error::project(format!("unknown option \"{}\"", below(path, name)));
        Self::new(error.hint(format!("the options are {}", known.join(", "))).suggest(name, known), name)
    }

    pub fn only_incremental(path: &str) -> Self {
        Self::at(path, Error::project("only an incremental asset has one").hint("add mode: \"incremental\""))
    }

    pub fn expected(path: &str, what: &str, found: &Value) -> Self {
        let description = match found {
            _ if found.get("$function").is_some() => "a function".into(),
            _ if found.get("$env").is_some() => "env(...)".into(),
            Value::Object(other) => other.get("$other").and_then(Value::as_str).unwrap_or("an object").into(),
            Value::Array(items) if items.is_empty() => "an empty list".into(),
            Value::Array(_) => "a list".into(),
            other => other.to_string(),
        };
        Self::at(path, Error::project(format!("expected {what}, found {description}"))).on(found)
    }
}

impl From<OptionError> for Error {
    fn from(refusal: OptionError) -> Self {
        refusal.error
    }
}

/// Reads the option at `path`. A member that is null counts as left out, and one that `T` lacks is refused.
pub fn parse<T: DeserializeOwned>(path: &str, value: &Value) -> Parsed<T> {
    serde_path_to_error::deserialize(Given(value)).map_err(|failure| {
        let (path, found) = failure.path().iter().fold((path.to_owned(), value), |(path, value), step| match step {
            Segment::Seq { index } => (format!("{path}[{index}]"), &value[*index]),
            Segment::Map { key } => (below(&path, key), &value[key]),
            _ => (path, value),
        });
        match failure.into_inner() {
            Mistake::Unknown { name, known } => OptionError::unknown(&path, &name, known),
            Mistake::Missing(name) => OptionError::missing(&path, name),
            Mistake::Expected(what) => OptionError::expected(&path, &what, found),
            Mistake::NotAmong(choices) => {
                let what = choices.iter().map(|choice| format!("\"{choice}\"")).join(" or ");
                let refusal = OptionError::expected(&path, &what, found);
                OptionError { error: refusal.error.suggest(found.as_str().unwrap_or_default(), choices), ..refusal }
            }
        }
    })
}

/// The names of a struct's options.
pub fn names<T: DeserializeOwned>() -> &'static [&'static str] {
    match T::deserialize(Given(&json!({ "": null }))) {
        Err(Mistake::Unknown { known, .. }) => known,
        _ => &[],
    }
}

/// Refuses a declaration that has any option but these. Several structs can then each read their [`part`] of it.
pub fn check_names(declaration: &Value, known: &[&str]) -> Parsed<()> {
    let members = given::members(declaration).ok_or_else(|| OptionError::expected("", "an object", declaration))?;
    match members.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(OptionError::unknown("", name, known)),
        None => Ok(()),
    }
}

/// Reads those of a declaration's options that `T` has.
pub fn part<T: DeserializeOwned>(declaration: &Value) -> Parsed<T> {
    parse("", &names::<T>().iter().filter_map(|name| Some((*name, declaration.get(name)?.clone()))).collect())
}

fn below(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::values::{Length, OneOrList};
    use super::*;
    use crate::declare::check::Severity;

    #[derive(Debug, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Outer {
        inner: OneOrList<Inner>,
        max_age: Option<Length>,
    }

    #[derive(Debug, Deserialize)]
    struct Inner {
        #[serde(default)]
        severity: Severity,
        count: u64,
    }

    #[test]
    fn one_value_reads_as_a_list_and_a_null_as_nothing() {
        let outer: Outer = parse("", &json!({ "inner": { "count": 2, "severity": null }, "maxAge": "2m" })).unwrap();
        let [Inner { severity, count }] = outer.inner.0[..] else { unreachable!() };
        assert_eq!((severity, count, outer.max_age.unwrap().0.as_secs()), (Severity::Block, 2, 120));
        assert_eq!(names::<Outer>(), ["inner", "maxAge"]);
    }

    #[test]
    fn a_mistake_is_named_by_its_path_and_points_at_its_word() {
        for (inner, message, word) in [
            (
                json!([{ "count": 1 }, { "cuont": 1 }]),
                "unknown option \"top.inner[1].cuont\"\nhint: did you mean \"count\"?",
                "cuont",
            ),
            (json!({}), "top.inner: `count` is missing", "inner"),
            (json!({ "count": -1 }), "top.inner.count: expected a whole number, 0 or more, found -1", "count"),
            (json!({ "$function": "() => 1" }), "top.inner: expected an object, found a function", "inner"),
            (json!([true]), "top.inner[0]: expected an object, found true", "inner"),
            (
                json!({ "count": 1, "severity": "wran" }),
                "top.inner.severity: expected \"block\" or \"warn\", found \"wran\"\nhint: did you mean \"warn\"?",
                "wran",
            ),
        ] {
            let refusal = parse::<Outer>("top", &json!({ "inner": inner })).unwrap_err();
            assert_eq!((refusal.error.to_string(), refusal.word), (message.into(), Some(word.into())));
        }
    }
}
