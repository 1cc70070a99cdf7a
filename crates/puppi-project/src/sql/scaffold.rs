//! The files of a new SQL project.

use serde_json::json;

use super::settings::CONFIG_FILE;
use crate::frontend::StartingSource;
use crate::yaml;

pub const SCHEMA_FILE: &str = "puppi.schema.json";

/// The config file of a project that declares nothing in it.
pub fn config(name: &str) -> String {
    format!("# yaml-language-server: $schema={SCHEMA_FILE}\n{}", yaml::spell(&json!({ "name": name })))
}

pub fn files(name: &str, source: Option<&StartingSource>) -> Vec<(&'static str, String)> {
    let start = config(name) + "\n";
    let Some(source) = source else {
        return vec![
            (CONFIG_FILE, start + include_str!("../../templates/sources.yml")),
            ("models/mart/revenue.sql", include_str!("../../templates/revenue.sql").into()),
            ("data/orders.csv", "id,customer,amount,note\n1,north,12.5,\n2,south,30,gift\n3,north,7.25,\n".into()),
        ];
    };
    let sources =
        json!({ "sources": [{ "key": source.key, "file": source.file(), "schema": source.schema.to_options() }] });
    vec![(CONFIG_FILE, start + &yaml::spell(&sources))]
}
