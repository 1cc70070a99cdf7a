//! Putting a value in the place of `$cursorFrom`, in our own SQL and in a database's.

use datafusion::sql::sqlparser::dialect::Dialect;
pub use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use puppi_core::declare::asset::Asset;
use puppi_core::declare::incremental::CURSOR_PARAMETER;
use puppi_core::{Error, ErrorKind, Result};

use crate::explain;

/// A query, cut at each `$cursorFrom` that is not inside a string, a name or a comment.
#[derive(Debug, Clone)]
pub struct CursorQuery(Vec<String>);

impl CursorQuery {
    pub fn new(text: &str, dialect: &dyn Dialect) -> Result<Self> {
        if !text.contains(CURSOR_PARAMETER) {
            return Ok(Self(vec![text.to_owned()]));
        }
        let tokens = Tokenizer::new(dialect, text).tokenize_with_location();
        let (mut pieces, mut start) = (Vec::new(), 0);
        for token in tokens.map_err(|error| explain(ParserError::from(error).into()))? {
            if matches!(&token.token, Token::Placeholder(name) if name == CURSOR_PARAMETER) {
                let at = offset(text, token.span.start);
                pieces.push(text[start..at].to_owned());
                start = at + CURSOR_PARAMETER.len();
            }
        }
        pieces.push(text[start..].to_owned());
        Ok(Self(pieces))
    }

    pub fn uses_cursor(&self) -> bool {
        self.0.len() > 1
    }

    pub fn with(&self, expression: &str) -> String {
        self.0.join(expression)
    }
}

/// Lines and columns count from 1, and columns count characters.
fn offset(text: &str, Location { line, column }: Location) -> usize {
    let start: usize = text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
    start + text[start..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
}

/// Before it has a value, an undeclared cursor has no type, and `$cursorFrom - interval '1 day'` is taken for an interval.
pub fn hint_at_type(asset: &Asset, query: &str, error: Error) -> Error {
    let cursor = asset.incremental.as_ref().and_then(|incremental| incremental.cursor.as_ref());
    let shifts_cursor = query.contains(CURSOR_PARAMETER) && query.to_lowercase().contains("interval");
    match cursor.filter(|_| error.kind == ErrorKind::Invalid && shifts_cursor && asset.cursor_kind().is_none()) {
        Some(name) => error.hint(format!(
            "declare \"{name}\" in the schema, so that {CURSOR_PARAMETER} has its type from the first run"
        )),
        None => error,
    }
}

/// The warning for a first run whose query gave no rows, as every later run's will.
pub fn stuck_on_null() -> String {
    let hint = format!("no row compares with null, so write `where {CURSOR_PARAMETER} is null or ...`");
    format!("the query gave no rows while {CURSOR_PARAMETER} was null; {hint}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parameter_itself_is_replaced() {
        let text = "select 'é $cursorFrom', E'\\' $cursorFrom', $q$ $cursorFrom $q$, \"$cursorFrom\" -- $cursorFrom\r\n\
                    /* $cursorFrom */ where é > {}::date or $cursorFromTo or {} is null";
        let query = CursorQuery::new(&text.replace("{}", CURSOR_PARAMETER), &PostgreSqlDialect {}).unwrap();
        assert_eq!(query.with("1"), text.replace("{}", "1"));
        assert!(!CursorQuery::new("select '$cursorFrom'", &PostgreSqlDialect {}).unwrap().uses_cursor());
    }
}
