//! The `schema` option, in its three forms.

use itertools::Itertools;
use puppi_core::declare::schema::{Column, Schema};
use puppi_core::{Error, limits};

use super::field::{Field, OptionError, Parsed};
use super::json_schema;

pub fn parse(field: &Field) -> Parsed<Schema> {
    let is_long = field.value.as_object().is_some_and(|object| object.values().any(serde_json::Value::is_array));
    let columns = match field.value.get("$jsonSchema") {
        Some(standard) => json_schema::columns(standard).map_err(|error| field.refuse(error))?,
        None if is_long => field.object(&["columns"])?.required("columns", |columns| columns.list(long_form))?,
        None => field.entries()?.iter().map(|entry| typed(entry.name, entry)).collect::<Parsed<_>>()?,
    };
    limits::check_columns(columns.len()).map_err(|error| field.refuse(error))?;
    if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
        return Err(OptionError::new(Error::project(format!("the schema has two columns named \"{name}\"")), name));
    }
    Ok(Schema { columns })
}

fn typed(name: &str, kind: &Field) -> Parsed<Column> {
    let spelling = kind.value.as_str().ok_or_else(|| kind.expected("a type such as \"string\" or \"integer|null\""))?;
    Column::parse(name, spelling)
        .map_err(|error| OptionError::new(error.within(format!("column \"{name}\"")), spelling))
}

fn long_form(field: &Field) -> Parsed<Column> {
    let options = field.object(&["name", "type", "nullable", "optional"])?;
    let name = options.required("name", Field::string)?;
    let column = options.required("type", |kind| typed(&name, kind))?;
    let optional = options.optional("optional", Field::boolean)?.unwrap_or(false);
    let nullable = options.optional("nullable", Field::boolean)?.unwrap_or(false);
    Ok(Column { nullable: column.nullable || nullable || optional, optional, ..column })
}
