//! Errors in SQL, as users should read them.

use std::fmt::{self, Display};

use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::Span;
use itertools::Itertools;
use puppi_core::wording::listed;
use puppi_core::{Error, ErrorKind, limits};
use puppi_table::read::own_cause;

/// Carries an error of puppi's own through DataFusion.
pub fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub fn explain(error: DataFusionError) -> Error {
    own_cause(&error).unwrap_or_else(|| reword(error.find_root()).caused_by(error))
}

fn reword(error: &DataFusionError) -> Error {
    match error {
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let names = valid_fields.iter().map(|column| column.name()).unique().collect_vec();
                let missing = Error::invalid(format!("there is no column \"{}\"", field.name()));
                missing.hint(format!("the columns are {}", listed(&names))).suggest(field.name(), &names)
            }
            other => Error::invalid(other),
        },
        DataFusionError::ResourcesExhausted(_) => crate::execution::memory::exhausted(),
        DataFusionError::ArrowError(cause, _) => Error::failed(cause),
        DataFusionError::Execution(message) if message.contains("more than one row") => too_many_rows(),
        DataFusionError::Execution(message) => Error::failed(message.replace("Utf8View", "text")),
        DataFusionError::Plan(message) if !message.contains('{') => Error::invalid(message.replace("Utf8View", "text")),
        // These quote DataFusion's own data structures, which follow the first colon or bracket.
        DataFusionError::Plan(message)
        | DataFusionError::NotImplemented(message)
        | DataFusionError::Internal(message) => {
            let start = message.split([':', '(', '{', '\n']).next().unwrap_or_default().trim();
            Error::invalid(format!("the SQL engine cannot run this query: {start}")).hint("split it into two models")
        }
        other => Error::failed(other.strip_backtrace()),
    }
}

pub fn does_not_parse(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
            Error::invalid(format!("the SQL does not parse: {message}"))
        }
    }
}

/// The line and the column at which the parser gave up, which it tells only in its message.
pub fn position_of_syntax_error(error: &Error) -> Option<(usize, usize)> {
    let (line, column) = error.message.rsplit_once(" at Line: ")?.1.split_once(", Column: ")?;
    line.parse().ok().zip(column.parse().ok())
}

pub fn too_deep() -> Error {
    Error::invalid(format!("the SQL nests more than {} deep, which is the limit", limits::SQL_DEPTH))
        .hint("name the inner queries in a `with` clause")
}

pub fn too_many_rows() -> Error {
    Error::failed("a subquery that stands for one value gave more than one row")
        .hint("use an aggregate, or `order by ... limit 1`")
}

pub fn unsupported(construct: impl Display, way_round: &str) -> Error {
    let whole = construct.to_string();
    let shown: String = whole.trim().chars().take(80).collect();
    Error::invalid(format!("{shown}{} is not supported", if shown.len() < whole.trim().len() { "…" } else { "" }))
        .hint(way_round)
}

/// The cause of an error that already says where in the SQL it is.
#[derive(Debug)]
struct Placed(u64, u64);

impl Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a fault in the SQL")
    }
}

impl std::error::Error for Placed {}

/// The line and the column of what does not plan.
pub fn position_of_fault(error: &Error) -> Option<(u64, u64)> {
    error.cause.as_ref()?.downcast_ref().map(|Placed(line, column)| (*line, *column))
}

/// Adds the line and the column, unless a smaller part of the SQL has given its own.
pub fn placed(error: Error, span: impl FnOnce() -> Span) -> Error {
    if error.kind != ErrorKind::Invalid || error.cause.as_ref().is_some_and(|cause| cause.is::<Placed>()) {
        return error;
    }
    match span().start {
        start if start.line == 0 => error,
        start => Error {
            message: format!("{} (line {}, column {} of the SQL)", error.message, start.line, start.column),
            ..error
        }
        .caused_by(Placed(start.line, start.column)),
    }
}
