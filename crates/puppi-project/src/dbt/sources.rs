//! Where each of dbt's sources gets its rows.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{Check, CheckKind, Freshness, Severity, Test};
use puppi_core::sql_text::{identifier, is_plain_name};
use puppi_core::{AssetKey, Context, Error, Result};
use puppi_runtime::jinja::{Kind, Node, Place};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::nodes::{Parsed, key_part};
use super::profile::Profile;
use super::{LeftOut, changed, text};
use crate::data_declaration::add_checks;

/// Among the options of a file, this one is ours alone.
pub const ALL_TEXT: &str = "all_varchar";

/// A source that is an asset of its own, with the options that say where it reads.
pub struct Provided {
    pub node: Parsed,
    pub options: Value,
}

/// Gives each source the key of the asset that has its rows, or else says what to declare.
pub fn provide(nodes: &mut [Parsed], declared: &[&str], profile: &Profile) -> Vec<Provided> {
    let name =
        |Place { database, schema, identifier }: &Place| [database, schema, identifier].map(|own| own.to_lowercase());
    let built: HashMap<_, _> =
        nodes.iter().filter_map(|own| Some((name(&own.node.place), own.node.key.clone()?))).collect();
    let mut provided = Vec::new();
    for source in nodes.iter_mut().filter(|own| own.node.kind == Kind::Source) {
        let (node, group) = (&source.node, text(&source.node.properties["source_name"]).unwrap_or_default());
        let own = format!("{}/{}", key_part(&group), key_part(&node.name));
        let Place { schema, identifier: table, .. } = &node.place;
        let in_postgres = profile.url_variable.as_ref().map(|url| {
            json!({ "postgres": { "url": { "env": url }, "query": format!("select * from {}.{}", identifier(schema), identifier(table)) } })
        });
        let (key, options) = match (built.get(&name(&node.place)), external(node), in_postgres) {
            _ if declared.contains(&&*own) => (own.parse(), None),
            (Some(key), ..) => (Ok(key.clone()), None),
            (_, Some(Ok(file)), _) => (own.parse(), Some(json!({ "file": file }))),
            (_, Some(Err(error)), _) => (Err(error), None),
            (.., Some(options)) => (own.parse(), Some(options)),
            _ => (
                Err(Error::project("no seed or model builds its table, and the profile's database cannot be read")),
                None,
            ),
        };
        let refusal = key.as_ref().err().map(|why| {
            format!(
                "the source {group}.{} has no rows here: {}\nhint: declare it in puppi.yml, or in a src/pipeline.py beside that file:\n  sources:\n    - key: {own}\n      file: data/{}.csv",
                node.name, why.message, key_part(&node.name)
            )
        });
        source.node = changed(node, |node| (node.key, node.refusal) = (key.ok(), refusal));
        provided.extend(options.map(|options| Provided { node: source.clone(), options }));
    }
    provided
}

/// The `file` option that reads dbt-duckdb's `external_location`.
fn external(node: &Node) -> Option<Result<Value>> {
    let (meta, Place { database, schema, identifier }) = (node.setting("meta"), &node.place);
    let mut location =
        node.setting("external_location").as_str().or(meta["external_location"].as_str())?.trim().to_owned();
    let own = [("name", &node.name), ("identifier", identifier), ("schema", schema), ("database", database)];
    let of_meta = meta.as_object().into_iter().flatten().filter_map(|(name, own)| Some((name.as_str(), text(own)?)));
    for (name, value) in own.into_iter().map(|(name, own)| (name, own.clone())).chain(of_meta) {
        let spellings = [format!("${{{name}}}"), format!("${name}"), format!("{{{name}}}"), format!("%({name})s")];
        location = spellings.iter().fold(location, |all, own| all.replace(own, &value));
    }
    Some(file_option(&location))
}

/// The source of a file that a model's SQL reads by itself.
pub fn of_file(model: &Node, key: &AssetKey, location: &str) -> Result<Provided> {
    let (package, file, name) = (model.package.clone(), model.file.clone(), key.to_string());
    let node = Node { kind: Kind::Source, package, file, name, key: Some(key.clone()), ..Node::default() }.into();
    let node = Parsed { node, references: Vec::new(), described_in: None, printed: Vec::new() };
    Ok(Provided { node, options: json!({ "file": file_option(location)? }) })
}

fn file_option(location: &str) -> Result<Value> {
    let refusal = || {
        Error::project("its file is read with more than a path and `header`, `delim`, `nullstr`, `skip`, `filename` or `all_varchar`")
            .hint("declare it as a source in puppi.yml")
    };
    if !location.contains('(') {
        return Ok(json!({ "path": location.trim_matches('\''), "trim": false }));
    }
    let call = Regex::new(
        r"(?is)^(?:read_(csv|parquet|json|ndjson)(?:_auto)?|(parquet)_scan)\s*\(\s*\[?\s*'([^']+)'\s*\]?(.*)\)$",
    );
    let option = Regex::new(r"^\s*,\s*(\w+)\s*:?=\s*(?:'([^']*)'|(\w+))").context("cannot read options")?;
    let call = call.context("cannot read options")?.captures(location).ok_or_else(refusal)?;
    let (mut file, mut rest) =
        (Map::from_iter([("path".into(), json!(call[3])), ("trim".into(), false.into())]), &call[4]);
    let format =
        call.get(1).or(call.get(2)).map(|own| own.as_str().to_lowercase()).filter(|own| !own.ends_with("json"));
    file.extend(format.map(|own| ("format".into(), own.into())));
    while !rest.trim().is_empty() {
        let found = option.captures(rest).ok_or_else(refusal)?;
        let value = found.get(2).or(found.get(3)).map_or("", |own| own.as_str());
        let is_true = value == "1" || value.eq_ignore_ascii_case("true");
        let (name, value) = match found[1].to_lowercase().as_str() {
            "header" if is_true => ("header", json!(true)),
            "delim" | "sep" => ("delimiter", json!(value.replace("\\t", "\t"))),
            "nullstr" => ("nulls", json!([value])),
            "skip" => ("skip", json!(value.parse::<u64>().map_err(|_| refusal())?)),
            "all_varchar" if is_true => (ALL_TEXT, json!(true)),
            "filename" if is_true => ("fileColumn", json!("filename")),
            "auto_detect" | "union_by_name" | "hive_partitioning" if is_true => ("", Value::Null),
            _ => return Err(refusal()),
        };
        file.extend((!name.is_empty()).then(|| (name.into(), value)));
        rest = &rest[found[0].len()..];
    }
    Ok(file.into())
}

/// Gives the asset of each source its label and its freshness.
pub fn describe(sources: &[&Parsed], assets: &mut [&mut Asset], left_out: &LeftOut) {
    for node in sources.iter().map(|own| &own.node) {
        let Some(asset) = assets.iter_mut().find(|own| Some(&own.key) == node.key.as_ref()) else { continue };
        let name = format!("{}.{}", text(&node.properties["source_name"]).unwrap_or_default(), node.name);
        asset.labels.extend([format!("source:{name}"), format!("source:{}.{name}", node.package)]);
        // The dates in a seed are sample data, which `dbt build` does not hold against it.
        let is_seed = asset.labels.iter().any(|own| own == "resource_type:seed");
        let limits = [("error_after", Severity::Block), ("warn_after", Severity::Warn)];
        let limits =
            limits.into_iter().filter_map(|(name, severity)| Some((age(&node.setting("freshness")[name])?, severity)));
        for ((max_age, severity), check) in limits.zip(["freshness", "freshness.warn"]).collect_vec() {
            let Some(column) = node.setting("loaded_at_field").as_str() else {
                left_out.add("freshness with no `loaded_at_field`", &name);
                continue;
            };
            let kind = match node.setting("freshness")["filter"].as_str() {
                None if is_plain_name(column) && column == column.to_lowercase() => {
                    CheckKind::Freshness(Freshness { column: column.into(), max_age })
                }
                filter => CheckKind::Test(Test {
                    sql: Some(format!(
                        "select max({column}) as newest from {} where {}",
                        identifier(&asset.output_table()),
                        filter.unwrap_or("true")
                    )),
                    code: Default::default(),
                    failures: "max(newest)".into(),
                    fails_if: format!("coalesce(max(newest) < now() - interval '{} seconds', true)", max_age.as_secs()),
                }),
            };
            if asset.checks.iter().all(|own| own.name != check) {
                asset.checks.push(Check {
                    name: check.into(),
                    severity: if is_seed { Severity::Warn } else { severity },
                    kind,
                    on_batch: false,
                });
                add_checks(asset);
            }
        }
    }
}

fn age(limit: &Value) -> Option<Duration> {
    let unit =
        [("minute", 60), ("hour", 3600), ("day", 86_400)].into_iter().find(|(name, _)| limit["period"] == *name)?.1;
    Some(Duration::from_secs(text(&limit["count"])?.parse::<u64>().ok()?.saturating_mul(unit)))
}
