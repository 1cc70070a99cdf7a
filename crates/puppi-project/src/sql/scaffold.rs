//! The files of a new SQL project.

use serde_json::json;

use super::settings::CONFIG_FILE;
use crate::frontend::StartingSource;
use crate::yaml;

pub const SCHEMA_FILE: &str = "puppi.schema.json";

pub fn files(name: &str, source: Option<&StartingSource>) -> Vec<(&'static str, String)> {
    let start = format!("# yaml-language-server: $schema={SCHEMA_FILE}\n{}\n", yaml::spell(&json!({ "name": name })));
    let Some(StartingSource { key, path, encoding, nulls, schema }) = source else {
        return vec![
            (CONFIG_FILE, start + include_str!("../../templates/sources.yml")),
            ("models/mart/revenue.sql", include_str!("../../templates/revenue.sql").into()),
            ("data/orders.csv", "id,customer,amount,note\n1,north,12.5,\n2,south,30,gift\n3,north,7.25,\n".into()),
        ];
    };
    let more =
        encoding.iter().map(|own| ("encoding", json!(own))).chain((!nulls.is_empty()).then(|| ("nulls", json!(nulls))));
    let file = match more.collect::<Vec<_>>() {
        none if none.is_empty() => json!(path),
        more => [("path", json!(path))].into_iter().chain(more).collect(),
    };
    let sources = json!({ "sources": [{ "key": key, "file": file, "schema": schema.to_options() }] });
    vec![(CONFIG_FILE, start + &yaml::spell(&sources))]
}
