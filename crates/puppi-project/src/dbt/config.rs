//! A node's config, from its layers.

use puppi_core::Result;
use serde_json::{Map, Value};

pub type Config = Map<String, Value>;

/// These are rendered when they are used.
const RENDERED_LATER: [&str; 14] = [
    "vars",
    "on_run_start",
    "on_run_end",
    "pre_hook",
    "post_hook",
    "query_comment",
    "sql_header",
    "tests",
    "data_tests",
    "description",
    "columns",
    "loaded_at_query",
    "relation",
    "tables",
];

fn plain(name: &str) -> String {
    name.trim_start_matches('+').trim().replace('-', "_")
}

/// With its Jinja rendered, but for what has to wait.
pub fn rendered(value: &Value, render: &impl Fn(&Value) -> Result<Value>) -> Result<Value> {
    let Value::Object(members) = value else {
        return if value.is_string() || value.is_array() { render(value) } else { Ok(value.clone()) };
    };
    let member = |(name, own): (&String, &Value)| {
        let is_a_folder = own.is_object() && name != "vars" && !name.contains("hook") && !name.starts_with("query");
        let waits = RENDERED_LATER.contains(&&*plain(name)) && !is_a_folder;
        Ok((name.clone(), if waits { own.clone() } else { rendered(own, render).map_err(|own| own.within(name))? }))
    };
    members.iter().map(member).collect::<Result<_>>().map(Value::Object)
}

/// Tags and hooks add up, a few settings are merged, and any other takes the place of the one before.
pub fn apply(config: &mut Config, layer: &Value) {
    let listed = |own: &Value| {
        own.as_array().cloned().unwrap_or_else(|| (!own.is_null()).then(|| own.clone()).into_iter().collect())
    };
    for (name, value) in layer.as_object().into_iter().flatten() {
        let name = plain(name);
        let own = config.entry(&name).or_insert(Value::Null);
        match (name.as_str(), own.as_object_mut().zip(value.as_object())) {
            ("tags" | "pre_hook" | "post_hook", _) => *own = [listed(own), listed(value)].concat().into(),
            ("meta" | "column_types" | "contract" | "freshness" | "snapshot_meta_column_names", Some((all, more))) => {
                for (name, value) in more {
                    match all
                        .get_mut(name)
                        .and_then(Value::as_object_mut)
                        .zip(value.as_object())
                        .filter(|_| name == "puppi")
                    {
                        Some((options, more)) => options.extend(more.clone()),
                        None => _ = all.insert(name.clone(), value.clone()),
                    }
                }
            }
            _ => *own = value.clone(),
        }
    }
}

/// What a section of `dbt_project.yml` says on the way down to a node.
pub fn apply_tree(config: &mut Config, section: &Value, fqn: &[String]) {
    let levels = fqn.iter().scan(section, |level, name| level.get(name).inspect(|below| *level = below));
    for level in [section].into_iter().chain(levels) {
        let own =
            level.as_object().into_iter().flatten().filter(|(name, own)| name.starts_with('+') || !own.is_object());
        apply(config, &own.map(|(name, own)| (name.clone(), own.clone())).collect::<Config>().into());
    }
}
