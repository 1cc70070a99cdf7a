//! A model's enforced contract.

use itertools::Itertools;
use puppi_core::declare::check::{Check, CheckKind, Severity};
use puppi_core::declare::dialect::Dialect;
use puppi_core::sql_text::identifier;
use puppi_core::{Error, Result};
use puppi_runtime::jinja::Node;
use puppi_sql::cursor::without_ending;
use serde_json::{Value, json};

use super::{LeftOut, items, text};

/// The `schema` option, and a check for each constraint.
pub fn enforced(node: &Node, left_out: &LeftOut) -> Result<Option<(Value, Vec<Check>)>> {
    let (columns, mut checks) = (items(&node.properties["columns"]), Vec::new());
    if node.setting("contract")["enforced"] != true {
        return Ok(None);
    }
    let of_columns = columns
        .iter()
        .flat_map(|column| items(&column["constraints"]).iter().map(|own| (own, vec![column["name"].clone()])));
    let of_model = items(&node.properties["constraints"]).iter().map(|own| (own, items(&own["columns"]).to_vec()));
    let mut required = Vec::new();
    for (constraint, names) in of_columns.chain(of_model) {
        let (kind, columns) =
            (text(&constraint["type"]).unwrap_or_default(), names.iter().filter_map(text).collect_vec());
        required.extend(names.into_iter().filter(|_| kind == "not_null" || kind == "primary_key"));
        let name = text(&constraint["name"]).unwrap_or_else(|| [&kind].into_iter().chain(&columns).join("."));
        let kind = match (kind.as_str(), text(&constraint["expression"])) {
            ("not_null", _) => continue,
            ("unique" | "primary_key", _) => CheckKind::Unique { columns },
            ("check", Some(predicate)) => CheckKind::Expect { predicate, tolerance: 0.0 },
            (other, _) => {
                left_out.add(format!("{other} constraints"), &node.name);
                continue;
            }
        };
        checks.push(Check { name, severity: Severity::Block, kind, on_batch: false });
    }
    let column = |own: &Value| {
        let unknown = || {
            Error::invalid(format!("{}: its contract gives {} no `data_type` that is known", node.file, own["name"]))
        };
        let kind = own["data_type"].as_str().and_then(contract_type).ok_or_else(unknown)?;
        Ok(json!({ "name": text(&own["name"]), "type": kind, "nullable": !required.contains(&own["name"]) }))
    };
    Ok(Some((json!({ "columns": columns.iter().map(column).collect::<Result<Vec<_>>>()? }), checks)))
}

/// PostgreSQL rounds what is put in a contract's `numeric(p, s)`.
pub fn rounded(node: &Node, sql: String, dialect: Dialect) -> String {
    let cast = |own: &Value| {
        let (name, kind) = (identifier(own["name"].as_str()?), own["data_type"].as_str()?);
        (contract_type(kind) == Some("decimal") && kind.contains('('))
            .then(|| format!("cast({name} as {kind}) as {name}"))
    };
    let casts = items(&node.properties["columns"]).iter().filter_map(cast).join(", ");
    let rounds = node.setting("contract")["enforced"] == true && dialect == Dialect::Postgres && !casts.is_empty();
    if rounds { format!("select * replace ({casts}) from ({}\n) as given", without_ending(&sql)) } else { sql }
}

/// The type of puppi's contract that a SQL type is.
pub fn contract_type(sql: &str) -> Option<&'static str> {
    let sql = sql.trim().to_lowercase();
    Some(match sql.split(['(', ' ']).next()? {
        _ if sql.ends_with(']') => "json",
        "text" | "string" | "varchar" | "char" | "character" | "bpchar" | "nvarchar" | "uuid" => "string",
        "int" | "integer" | "bigint" | "smallint" | "tinyint" | "int2" | "int4" | "int8" | "long" | "uinteger" => {
            "integer"
        }
        "float" | "float4" | "float8" | "real" | "double" => "float",
        "numeric" | "decimal" | "hugeint" | "ubigint" => "decimal",
        "bool" | "boolean" => "boolean",
        "timestamp" | "timestamptz" | "datetime" => "timestamp",
        "json" | "jsonb" | "struct" | "map" => "json",
        "bytea" | "blob" => "binary",
        "date" => "date",
        "time" => "time",
        "interval" => "interval",
        _ => return None,
    })
}
