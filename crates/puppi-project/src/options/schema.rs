//! The `schema` option, in its three forms.

use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::declare::options::values::OneOrList;
use puppi_core::declare::options::{self, OptionError, Parsed};
use puppi_core::declare::schema::{Column, Schema};
use puppi_core::{Error, limits, option_value};
use serde::Deserialize;
use serde_json::Value;

use super::json_schema;

#[derive(Deserialize)]
struct LongForm {
    columns: Vec<ColumnOptions>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ColumnOptions {
    name: String,
    #[serde(rename = "type")]
    kind: TypeName,
    #[serde(default)]
    nullable: bool,
    #[serde(default)]
    optional: bool,
    renamed_from: Option<OneOrList<String>>,
}

struct TypeName(String);

option_value!(TypeName, r#"a type such as "string" or "integer|null""#, |value| Some(Self(value.as_str()?.into())));

pub fn parse(value: &Value) -> Parsed<Schema> {
    let is_long = value.as_object().is_some_and(|object| object.values().any(Value::is_array));
    let columns: Vec<_> = match value.get("$jsonSchema") {
        Some(standard) => json_schema::columns(standard).map_err(|error| OptionError::at("schema", error))?,
        None if is_long => {
            options::parse::<LongForm>("schema", value)?.columns.into_iter().map(long_form).try_collect()?
        }
        None => {
            let types: IndexMap<String, TypeName> = options::parse("schema", value)?;
            types.iter().map(|(name, kind)| typed(name, kind)).try_collect()?
        }
    };
    limits::check_columns(columns.len()).map_err(|error| OptionError::at("schema", error))?;
    if let Some(name) = columns.iter().flat_map(Column::names).duplicates().next() {
        return Err(OptionError::new(Error::project(format!("the schema has two columns named \"{name}\"")), name));
    }
    Ok(Schema { columns: columns.into() })
}

fn typed(name: &str, TypeName(spelling): &TypeName) -> Parsed<Column> {
    Column::parse(name, spelling)
        .map_err(|error| OptionError::new(error.within(format!("column \"{name}\"")), spelling))
}

fn long_form(ColumnOptions { name, kind, nullable, optional, renamed_from }: ColumnOptions) -> Parsed<Column> {
    let renamed_from = renamed_from.map(|names| names.0).unwrap_or_default();
    typed(&name, &kind).map(|column| Column {
        nullable: column.nullable || nullable || optional,
        optional,
        renamed_from,
        ..column
    })
}
