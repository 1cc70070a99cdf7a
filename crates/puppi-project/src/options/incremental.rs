//! The options `mode`, `cursor` and `primaryKey`.

use puppi_core::Error;
use puppi_core::declare::incremental::Incremental;
use puppi_core::declare::schema::{ColumnType, Schema};

use super::field::{Field, Parsed};

pub fn parse(options: &Field, schema: Option<&Schema>) -> Parsed<Option<Incremental>> {
    let mode = options.optional("mode", |mode| mode.choice(&[("full", false), ("incremental", true)]))?;
    if mode != Some(true) {
        return match ["cursor", "primaryKey"].into_iter().find_map(|name| options.get(name)) {
            Some(stray) => {
                Err(stray.refuse(Error::project("only an incremental asset has one").hint("add mode: \"incremental\"")))
            }
            None => Ok(None),
        };
    }
    let cursor = |cursor: &Field| {
        use ColumnType::{Binary, Boolean, Interval};
        let name = column(cursor, schema)?;
        match schema.and_then(|schema| schema.kind_of(&name)) {
            Some(kind @ (Boolean | Binary | Interval)) => {
                Err(cursor.refuse(Error::project(format!("a {kind} column cannot be a cursor"))))
            }
            _ => Ok(name),
        }
    };
    let cursor = match options.get("file") {
        Some(_) => options.optional("cursor", cursor)?,
        None => Some(options.required("cursor", cursor)?),
    };
    let primary_key = options.optional("primaryKey", |key| key.columns(|name| column(name, schema)))?;
    Ok(Some(Incremental { cursor, primary_key: primary_key.unwrap_or_default() }))
}

/// A schema need not declare every column, but a name that differs from a declared one only in case is a slip.
fn column(field: &Field, schema: Option<&Schema>) -> Parsed<String> {
    let name = field.string()?;
    let declared =
        schema.filter(|schema| schema.column(&name).is_none()).into_iter().flat_map(|schema| &schema.columns);
    match declared.map(|column| &column.name).find(|declared| declared.eq_ignore_ascii_case(&name)) {
        Some(meant) => {
            Err(field.refuse(Error::project(format!("there is no column \"{name}\"")).suggest(&name, [meant])))
        }
        None => Ok(name),
    }
}
