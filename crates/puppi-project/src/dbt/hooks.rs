//! No hook is run. One that could change rows fails its model, and any other is listed.

use std::sync::LazyLock;

use itertools::Itertools;
use puppi_runtime::jinja::{Compiled, Node, Renderer};
use regex::Regex;
use serde_json::Value;

use super::reach::Reach;
use super::{changed, items};

/// Comments.
static NO_CODE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?s)--[^\n]*|/\*.*?\*/|\{#.*?#\}").ok());
/// Statements that leave every row and every result as they are.
static HARMLESS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let starts = r"grant|revoke|analy[sz]e|vacuum|comment|begin|commit|checkpoint|install|load|select|copy\b.*\bto|(create|drop)\s+(unique\s+)?index|create\s+schema|alter\s.*\b(owner|primary\s+key|constraint)";
    Regex::new(&format!(r"(?is)^({starts})\b")).ok()
});
static WRITES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(insert\s+into|update\s+\S.*\sset|delete\s+from|merge\s+into|truncate|alter\s+table|drop\s+(table|view)|create\s+(or\s+replace\s+)?(temp\w*\s+)?(table|view|macro|function)|\w+_relation\(this)\b").ok()
});

pub enum Hook {
    Empty,
    Harmless,
    /// With its statements, as far as they are known.
    Writes(String),
}

/// Each is SQL, or has it as `sql`.
pub fn written(hooks: &Value) -> Vec<String> {
    let all = if hooks.is_array() { items(hooks) } else { std::slice::from_ref(hooks) };
    all.iter().filter_map(|own| own.get("sql").unwrap_or(own).as_str()).map(String::from).collect()
}

pub fn judge(hook: &str, node: &std::sync::Arc<Node>, renderer: &Renderer, reach: &Reach) -> Hook {
    let code = |text: &str| NO_CODE.as_ref().map_or(text.into(), |own| own.replace_all(text, " ").into_owned());
    let is = |pattern: &Option<Regex>, text: &str| pattern.as_ref().is_some_and(|own| own.is_match(text));
    let compiled = renderer.compile(&changed(node, |own| own.code = hook.into()), false).map(|(own, _)| own);
    let text = code(match &compiled {
        Ok(Compiled::Fixed(text) | Compiled::Varying(Some(text))) => text,
        _ => "",
    });
    let statements = text.split(';').map(str::trim).filter(|own| !own.is_empty()).collect_vec();
    let is_known = matches!(compiled, Ok(Compiled::Fixed(_)));
    match statements.iter().find(|own| !is(&HARMLESS, own)) {
        Some(_) => Hook::Writes(text),
        None if is_known && statements.is_empty() => Hook::Empty,
        None if !is_known && reach.of(hook).iter().any(|own| is(&WRITES, &code(own))) => Hook::Writes(hook.into()),
        None => Hook::Harmless,
    }
}
