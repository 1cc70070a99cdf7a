//! Options are in snake case in Python, and in camel case everywhere else.

use heck::{ToLowerCamelCase, ToSnakeCase};
use puppi_core::declare::options::OptionError;
use puppi_core::{Error, Hint, Step};
use serde_json::Value;

pub fn from_python(options: &Value) -> Value {
    renamed(options, &[], &|name| if name == "schema_contract" { name.into() } else { name.to_lower_camel_case() })
}

pub fn in_python(options: &Value) -> Value {
    renamed(options, &[], &python_name)
}

fn python_name(name: &str) -> String {
    if name == "from" { "from_".into() } else { name.to_snake_case() }
}

fn renamed(value: &Value, path: &[&str], rename: &impl Fn(&str) -> String) -> Value {
    // Here the names are those of the user's columns and checks.
    let is_users = matches!(
        path,
        ["schema"]
            | ["checks", "rules" | "references" | "custom"]
            | ["checks", "references", _, "columns"]
            | ["file", _]
    );
    let member = |(name, inner): (&String, &Value)| match name.starts_with('$') {
        true => (name.clone(), inner.clone()),
        false => {
            (if is_users { name.clone() } else { rename(name) }, renamed(inner, &[path, &[name]].concat(), rename))
        }
    };
    match value {
        Value::Object(members) => Value::Object(members.iter().map(member).collect()),
        Value::Array(items) => items.iter().map(|item| renamed(item, path, rename)).collect(),
        other => other.clone(),
    }
}

/// With each option's name as Python spells it. A word that the declaration has as it is stays so.
pub fn reworded(OptionError { error, word }: OptionError, declared: &Value) -> OptionError {
    let declared = declared.to_string();
    let word_in_python = |word: &str| {
        let is_camel = word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase) && !word.contains('_');
        if is_camel && !declared.contains(word) { python_name(word) } else { word.to_owned() }
    };
    let is_inside = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let text = |text: &str| {
        let piece = |piece: &str| {
            let word = piece.trim_end_matches(|c| !is_inside(c));
            word_in_python(word) + &piece[word.len()..]
        };
        text.split_inclusive(|c| !is_inside(c)).map(piece).collect::<String>()
    };
    let steps = error.hint.0.into_iter().map(|step| Step { text: text(&step.text), ..step });
    let error = Error { message: text(&error.message), hint: Hint(steps.collect()), ..error };
    OptionError { error, word: word.map(|word| word_in_python(&word)) }
}
