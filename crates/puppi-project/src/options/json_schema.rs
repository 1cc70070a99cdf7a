//! Columns from the JSON Schema that a library such as zod gives.

use puppi_core::declare::schema::{Column, ColumnType};
use puppi_core::{Error, Result};
use serde_json::Value;

pub fn columns(root: &Value) -> Result<Vec<Column>> {
    if root.is_null() {
        return Err(
            Error::project("this schema gives no JSON Schema").hint("use zod 4.2 or later, or list the columns")
        );
    }
    let object = follow(root, root);
    let properties = object["properties"]
        .as_object()
        .ok_or_else(|| Error::project("the schema must describe an object with fixed keys"))?;
    let column = |(name, property): (&String, &Value)| {
        let mut kinds = Vec::new();
        collect(root, property, &mut kinds, 0);
        let optional =
            !object["required"].as_array().is_some_and(|required| required.iter().any(|known| known == name));
        let widest = kinds.iter().flatten().find(|wide| kinds.iter().flatten().all(|kind| wide.accepts(*kind)));
        Column {
            renamed_from: Vec::new(),
            name: name.clone(),
            kind: widest.copied().unwrap_or(ColumnType::Json),
            nullable: optional || kinds.contains(&None),
            optional,
        }
    };
    Ok(properties.iter().map(column).collect())
}

fn follow<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?)).unwrap_or(schema)
}

/// Every type that a value may have; `None` is null.
fn collect(root: &Value, schema: &Value, kinds: &mut Vec<Option<ColumnType>>, depth: usize) {
    let schema = follow(root, schema);
    let list = |value: &'_ Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    if let Some(choices) =
        ["anyOf", "oneOf", "allOf"].iter().find_map(|name| schema[name].as_array()).filter(|_| depth < 16)
    {
        choices.iter().for_each(|choice| collect(root, choice, kinds, depth + 1));
    } else if let Some(values) = schema.get("enum").map(list).or_else(|| Some(vec![schema.get("const")?.clone()])) {
        kinds.extend(values.iter().map(kind_of_value));
    } else if let Some(names) = schema.get("type").map(list) {
        kinds.extend(names.iter().map(|name| kind_named(name.as_str().unwrap_or_default(), schema)));
    } else {
        kinds.extend([Some(ColumnType::Json), None]);
    }
}

fn kind_of_value(value: &Value) -> Option<ColumnType> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(_) => ColumnType::Boolean,
        Value::Number(number) if number.is_i64() => ColumnType::Integer,
        Value::Number(_) => ColumnType::Float,
        Value::String(_) => ColumnType::String,
        _ => ColumnType::Json,
    })
}

fn kind_named(name: &str, schema: &Value) -> Option<ColumnType> {
    Some(match (name, schema["format"].as_str()) {
        ("null", _) => return None,
        ("string", Some("date")) => ColumnType::Date,
        ("string", Some("date-time")) => ColumnType::Timestamp,
        ("string", _) => ColumnType::String,
        ("integer", _) => ColumnType::Integer,
        ("number", _) => ColumnType::Float,
        ("boolean", _) => ColumnType::Boolean,
        _ => ColumnType::Json,
    })
}
