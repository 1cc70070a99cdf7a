//! DataFusion's errors, as users should read them.

use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;
use itertools::Itertools;
use puppi_core::wording::listed;
use puppi_core::{Error, ErrorKind, limits};
use puppi_table::read::own_cause;

pub fn explain(error: DataFusionError) -> Error {
    if let Some(own) = own_cause(&error) {
        return own;
    }
    let mut explained = reword(&error);
    let names_null_type = explained.message.split(|c: char| !c.is_alphanumeric()).any(|word| word == "Null");
    if names_null_type && explained.hint.is_empty() && !matches!(error.find_root(), DataFusionError::ArrowError(..)) {
        explained = explained.hint("a column of nothing but nulls has no type: declare one in its schema, or cast it");
    }
    if is_in_the_text(error.find_root()) {
        explained.kind = ErrorKind::Invalid;
    }
    explained.caused_by(error)
}

/// Whether the SQL itself is at fault, whatever the rows.
fn is_in_the_text(error: &DataFusionError) -> bool {
    use DataFusionError::*;
    matches!(error, SQL(..) | SchemaError(..) | Plan(_) | NotImplemented(_) | Collection(_))
}

fn reword(error: &DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::SQL(cause, _) => match &**cause {
            ParserError::RecursionLimitExceeded => too_deep(),
            ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
                Error::failed(format!("the SQL does not parse: {message}"))
            }
        },
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let names = valid_fields.iter().map(|column| column.name()).unique().collect_vec();
                let missing = Error::failed(format!("there is no column \"{}\"", field.flat_name()));
                match names[..] {
                    [] => missing.hint("text goes in 'single quotes'; \"double quotes\" make a name"),
                    _ if names.contains(&field.name()) => {
                        let same = valid_fields.iter().filter(|column| column.name() == field.name());
                        missing.hint(format!("did you mean {}?", listed(same.map(|column| column.quoted_flat_name()))))
                    }
                    _ => missing.hint(format!("the columns are {}", listed(&names))).suggest(field.name(), &names),
                }
            }
            other => Error::failed(other),
        },
        DataFusionError::ResourcesExhausted(_) => super::memory::exhausted(),
        DataFusionError::ArrowError(cause, _) => Error::failed(cause),
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => {
            // What comes before these words lists every signature that was tried, and calls the mismatch a bug.
            let start = message.find("No function matches").unwrap_or(0);
            Error::failed(message[start..].replace("Utf8View", "string"))
        }
        DataFusionError::Collection(all) => Error::failed(all.iter().map(DataFusionError::strip_backtrace).join("\n")),
        other => Error::failed(other.strip_backtrace()),
    }
}

pub(super) fn too_deep() -> Error {
    Error::failed(format!("the SQL nests more than {} deep, which is the limit", limits::SQL_DEPTH))
        .hint("name the inner queries in a `with` clause")
}
