//! An asset as a contract. A check that the standard has no word for is a custom rule, which puppi reads back.

use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{Check, CheckKind, Reference, Severity, Volume};
use puppi_core::declare::schema::Column;
use puppi_core::sql_text::{identifier, is_plain_name};
use puppi_core::{AssetKey, Context, Result};
use serde_json::{Map, Value, json};

use super::ENGINE;
use super::columns::logical_type;
use super::quality::closed;

/// As YAML. `columns` are those of its schema, or if it has none, of its data.
pub fn export_contract(asset: &Asset, columns: &[Column]) -> Result<String> {
    let mut properties = columns.iter().map(property).collect_vec();
    let (mut quality, mut relationships) = (Vec::new(), Vec::new());
    let is_plain = |check: &Check| check.severity == Severity::Block && !check.on_batch;
    for check in &asset.checks {
        let (place, relationship) = match &check.kind {
            CheckKind::Unique { columns: key } => (columns.iter().position(|own| [own.name.clone()] == key[..]), None),
            CheckKind::References(reference) => (None, relationship(&asset.key, reference)),
            _ => (None, None),
        };
        match (place, relationship) {
            (Some(place), _) if is_plain(check) => properties[place]["unique"] = json!(true),
            (_, Some(relationship)) if is_plain(check) => relationships.push(relationship),
            _ => {
                quality.push(standard_rule(check).filter(|_| !check.on_batch).unwrap_or_else(|| own_rule(asset, check)))
            }
        }
    }
    if asset.contract.as_ref().is_some_and(|own| own.severity == Severity::Warn) {
        quality.push(json!({ "type": "custom", "engine": ENGINE, "implementation": { "schema_contract": { "severity": "warn" } } }));
    }
    let table = json!({
        "name": table_name(&asset.key),
        "physicalName": asset.key,
        "logicalType": "object",
        "physicalType": "table",
        "description": asset.description,
        "properties": properties,
        "relationships": relationships,
        "quality": quality,
    });
    let contract = json!({
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": asset.key,
        "name": asset.key,
        "version": "1.0.0",
        "status": "active",
        "schema": [table],
    });
    serde_saphyr::to_string(&without_blanks(contract)).context("cannot write the contract")
}

fn table_name(key: &AssetKey) -> &str {
    key.as_str().rsplit('/').next().unwrap_or_default()
}

fn without_blanks(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        Value::Object(fields) => {
            let given = fields.into_iter().filter(|(_, own)| !own.is_null() && *own != json!([]));
            given.map(|(name, own)| (name, without_blanks(own))).collect()
        }
        other => other,
    }
}

fn property(Column { name, kind, nullable, optional, renamed_from }: &Column) -> Value {
    let ours = [
        ("optional", optional.then_some(json!(true))),
        ("renamedFrom", (!renamed_from.is_empty()).then(|| json!(renamed_from))),
    ];
    let ours = ours.into_iter().filter_map(|(name, value)| Some(json!({ "property": name, "value": value? })));
    json!({
        "name": name,
        "logicalType": logical_type(*kind),
        "physicalType": kind.name(),
        "required": !nullable,
        "customProperties": ours.collect_vec(),
    })
}

/// The standard has no tolerance, and takes only plain names.
fn relationship(key: &AssetKey, Reference { columns, asset, targets, tolerance }: &Reference) -> Option<Value> {
    let ends = |key: &AssetKey, names: &[String]| {
        let end = |name: &String| {
            [table_name(key), name]
                .into_iter()
                .all(|own| own.is_ascii() && is_plain_name(own))
                .then(|| format!("{}.{name}", table_name(key)))
        };
        names.iter().map(end).collect::<Option<Vec<_>>>().filter(|_| *tolerance == 0.0)
    };
    let ours = json!([{ "property": "asset", "value": asset }]);
    Some(
        json!({ "type": "foreignKey", "from": ends(key, columns)?, "to": ends(asset, targets)?, "customProperties": ours }),
    )
}

fn standard_rule(check: &Check) -> Option<Value> {
    let mut rule = match &check.kind {
        CheckKind::Unique { columns } => {
            json!({ "metric": "duplicateValues", "arguments": { "properties": columns }, "mustBe": 0 })
        }
        CheckKind::Expect { predicate, tolerance: 0.0 } => {
            json!({ "type": "sql", "query": format!("select count(*) from {{object}} where not ({})", closed(predicate)), "mustBe": 0 })
        }
        CheckKind::Volume(Volume { min, max, max_drop: None, max_growth: None }) => match (min, max) {
            (Some(min), Some(max)) if min == max => json!({ "metric": "rowCount", "mustBe": min }),
            (Some(min), Some(max)) => json!({ "metric": "rowCount", "mustBeBetween": [min, max] }),
            _ => json!({ "metric": "rowCount", "mustBeGreaterOrEqualTo": min, "mustBeLessOrEqualTo": max }),
        },
        CheckKind::Custom { .. } | CheckKind::Test(_) => {
            json!({ "type": "text", "description": "A check in the producer's own code." })
        }
        _ => return None,
    };
    rule["name"] = json!(check.name);
    rule["severity"] = json!(if check.severity == Severity::Warn { "warning" } else { "error" });
    Some(rule)
}

fn own_rule(asset: &Asset, check: &Check) -> Value {
    let (sort, mut options) = match &check.kind {
        CheckKind::Unique { columns } => ("unique", json!({ "columns": columns })),
        CheckKind::Expect { predicate, tolerance } => ("rules", json!({ "expect": predicate, "tolerance": tolerance })),
        CheckKind::Offenders { sql, tolerance } => (
            "rules",
            json!({ "sql": sql.replace(&identifier(&asset.output_table()), "{object}"), "tolerance": tolerance }),
        ),
        CheckKind::References(Reference { columns, asset, targets, tolerance }) => {
            let pairs: Map<_, _> = columns.iter().cloned().zip(targets.iter().map(|name| json!(name))).collect();
            ("references", json!({ "asset": asset, "columns": pairs, "tolerance": tolerance }))
        }
        CheckKind::Volume(own) => {
            ("volume", json!({ "min": own.min, "max": own.max, "maxDrop": own.max_drop, "maxGrowth": own.max_growth }))
        }
        CheckKind::Freshness(own) => (
            "freshness",
            json!({ "column": own.column, "maxAge": humantime::format_duration(own.max_age).to_string() }),
        ),
        CheckKind::Drift(own) => ("drift", json!({ "columns": own.columns, "sensitivity": own.sensitivity })),
        CheckKind::Custom { .. } | CheckKind::Test(_) => ("custom", json!({})),
    };
    options["severity"] = json!(check.severity);
    options["scope"] = json!(check.on_batch.then_some("batch"));
    let implementation = match sort {
        "rules" => json!({ sort: { &check.name: options } }),
        "references" => json!({ sort: { check.name.trim_start_matches("references."): options } }),
        _ => json!({ sort: options }),
    };
    json!({ "name": check.name, "type": "custom", "engine": ENGINE, "implementation": implementation })
}
