//! Reading one declared value, with errors that name it.

use std::time::Duration;

use itertools::Itertools;
use puppi_core::declare::setting::Setting;
use puppi_core::{AssetKey, Error};
use serde_json::Value;

use crate::typescript::declaration::function_text;

/// An error, and the word in the user's code to point at, unless that line must not be shown.
pub struct OptionError {
    pub error: Error,
    pub word: Option<String>,
}

impl OptionError {
    pub fn new(error: Error, word: &str) -> Self {
        Self { error, word: Some(word.to_owned()) }
    }
}

pub type Parsed<T> = Result<T, OptionError>;

#[derive(Clone)]
pub struct Field<'a> {
    pub value: &'a Value,
    pub name: &'a str,
    /// Such as `checks.volume.min`.
    path: String,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, name: "", path: String::new() }
    }

    fn child(&self, name: &'a str, value: &'a Value) -> Self {
        Self { value, name, path: if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) } }
    }

    /// Refuses this value.
    pub fn refuse(&self, error: Error) -> OptionError {
        let error = if self.path.is_empty() { error } else { error.within(&self.path) };
        OptionError::new(error, self.value.as_str().filter(|text| !text.is_empty()).unwrap_or(self.name))
    }

    pub fn expected(&self, what: &str) -> OptionError {
        let found = match self.value {
            value if function_text(value).is_some() => "a function".into(),
            value if value.get("$env").is_some() => "env(...)".into(),
            Value::Object(other) => other.get("$other").and_then(Value::as_str).unwrap_or("an object").into(),
            Value::Array(_) => "a list".into(),
            other => other.to_string(),
        };
        self.refuse(Error::project(format!("expected {what}, found {found}")))
    }

    /// An object's members, whatever they are called.
    pub fn entries(&self) -> Parsed<Vec<Self>> {
        let object =
            self.value.as_object().filter(|object| !object.contains_key("$function") && !object.contains_key("$other"));
        Ok(object
            .ok_or_else(|| self.expected("an object"))?
            .iter()
            .map(|(name, value)| self.child(name, value))
            .collect())
    }

    /// An object with none but these options.
    pub fn object(&self, known: &[&str]) -> Parsed<Self> {
        let Some(unknown) = self.entries()?.into_iter().find(|entry| !known.contains(&entry.name)) else {
            return Ok(self.clone());
        };
        let error = Error::project(format!("unknown option \"{}\"", unknown.path))
            .hint(format!("the options are {}", known.join(", ")));
        Err(OptionError::new(error.suggest(unknown.name, known), unknown.name))
    }

    pub fn get(&self, name: &'a str) -> Option<Self> {
        self.value.get(name).filter(|value| !value.is_null()).map(|value| self.child(name, value))
    }

    pub fn optional<T>(&self, name: &'a str, parse: impl FnOnce(&Self) -> Parsed<T>) -> Parsed<Option<T>> {
        self.get(name).as_ref().map(parse).transpose()
    }

    pub fn required<T>(&self, name: &'a str, parse: impl FnOnce(&Self) -> Parsed<T>) -> Parsed<T> {
        self.optional(name, parse)?.ok_or_else(|| self.refuse(Error::project(format!("`{name}` is missing"))))
    }

    /// The one of these options that is given.
    pub fn one_of(&self, names: &[&'a str]) -> Parsed<(&'a str, Self)> {
        let given = names.iter().filter_map(|name| Some((*name, self.get(name)?)));
        given
            .exactly_one()
            .map_err(|_| self.refuse(Error::project(format!("give exactly one of `{}`", names.join("`, `")))))
    }

    pub fn list<T>(&self, parse: impl Fn(&Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list"))?;
        let item = |(index, value)| parse(&Self { value, name: self.name, path: format!("{}[{index}]", self.path) });
        items.iter().enumerate().map(item).collect()
    }

    pub fn one_or_list<T>(&self, parse: impl Fn(&Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if self.value.is_array() { self.list(parse) } else { Ok(vec![parse(self)?]) }
    }

    /// One column's name, or a list of them.
    pub fn columns(&self, parse: impl Fn(&Self) -> Parsed<String>) -> Parsed<Vec<String>> {
        self.not_empty(self.one_or_list(parse)?)
    }

    pub fn not_empty<T>(&self, columns: Vec<T>) -> Parsed<Vec<T>> {
        if columns.is_empty() { Err(self.refuse(Error::project("name at least one column"))) } else { Ok(columns) }
    }

    pub fn string(&self) -> Parsed<String> {
        self.value.as_str().map(String::from).ok_or_else(|| self.expected("a string"))
    }

    /// Text, or `env("NAME")`.
    pub fn setting(&self) -> Parsed<Setting> {
        match (self.value.as_str(), self.value["$env"].as_str()) {
            (Some(text), _) => Ok(Setting::Text(text.to_owned())),
            (_, Some(name)) if !name.is_empty() && !name.contains(['=', '\0', '/', ':']) => {
                Ok(Setting::Env(name.to_owned()))
            }
            _ => Err(self.expected("a string, or env(\"NAME\") with the name of a variable")),
        }
    }

    pub fn sql(&self) -> Parsed<String> {
        self.string().map_err(|_| self.expected("a function that returns SQL text"))
    }

    pub fn boolean(&self) -> Parsed<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn function(&self) -> Parsed<()> {
        function_text(self.value).map(drop).ok_or_else(|| self.expected("a function"))
    }

    pub fn whole(&self, min: u64, max: u64) -> Parsed<u64> {
        let range = if max == u64::MAX { format!("{min} or more") } else { format!("from {min} to {max}") };
        self.value
            .as_u64()
            .filter(|number| (min..=max).contains(number))
            .ok_or_else(|| self.expected(&format!("a whole number, {range}")))
    }

    pub fn fraction(&self, max: f64) -> Parsed<f64> {
        let range = if max.is_finite() { format!("from 0 to {max}") } else { "0 or more".into() };
        let number = self.value.as_f64().filter(|number| (0.0..=max).contains(number));
        number.ok_or_else(|| self.expected(&format!("a fraction, {range} (0.1 is 10%)")))
    }

    pub fn duration(&self) -> Parsed<Duration> {
        let parsed = self
            .value
            .as_str()
            .and_then(|text| humantime::parse_duration(text).ok())
            .filter(|length| !length.is_zero());
        parsed.ok_or_else(|| self.expected("a duration such as \"90s\", \"10m\", \"24h\" or \"30d\""))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let (given, names) = (self.value.as_str().unwrap_or_default(), choices.iter().map(|(name, _)| name));
        choices.iter().find(|(name, _)| *name == given).map(|(_, choice)| *choice).ok_or_else(|| {
            let mistake = self.expected(&names.clone().map(|name| format!("\"{name}\"")).join(" or "));
            OptionError { error: mistake.error.suggest(given, names), ..mistake }
        })
    }

    pub fn key(&self) -> Parsed<AssetKey> {
        self.string()?.parse().map_err(|error| OptionError::new(error, self.value.as_str().unwrap_or_default()))
    }

    /// A key, or what `source` or `model` returned.
    pub fn asset(&self) -> Parsed<AssetKey> {
        self.get("key").as_ref().unwrap_or(self).key()
    }
}
