//! Parsed SQL, and what can be told about it without any table.

use std::ops::ControlFlow;

use datafusion::logical_expr::Volatility;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use puppi_core::{Error, Result, limits};

use crate::cursor::CursorQuery;
use crate::tokens::tokenize;
use crate::{Sql, corrections, explain, functions};

/// The table that a parsed predicate is about.
pub const CHECKED_ROWS: &str = "puppi_checked_rows";

#[derive(Debug, Clone)]
pub struct Query {
    statement: Statement,
    tables: Vec<String>,
    volatile: bool,
    text: CursorQuery,
    names: Vec<String>,
}

impl Query {
    pub(super) fn statement(&self) -> &Statement {
        &self.statement
    }

    /// The tables that it reads.
    pub fn tables(&self) -> &[String] {
        &self.tables
    }

    /// Whether it calls a function such as `now()` or `random()`.
    pub fn is_volatile(&self) -> bool {
        self.volatile
    }

    pub fn uses_cursor(&self) -> bool {
        self.text.uses_cursor()
    }

    /// For a run that has no cursor yet.
    pub fn check_takes_null(&self) -> Result<()> {
        self.text.check_takes_null()
    }

    /// Every name that it uses as a column.
    pub fn column_names(&self) -> &[String] {
        &self.names
    }

    pub fn check_only_reads(&self) -> Result<()> {
        let reads = match &self.statement {
            Statement::Statement(inner) => {
                matches!(**inner, ast::Statement::Query(_) | ast::Statement::ExplainTable { .. })
            }
            other => matches!(other, Statement::Explain(_)),
        };
        if reads {
            Ok(())
        } else {
            Err(Error::failed("SQL here is read-only: only a query such as `select` is allowed"))
        }
    }
}

impl Sql {
    /// Parses one expression, as the query that would select by it from [`CHECKED_ROWS`].
    pub fn parse_predicate(&self, text: &str) -> Result<Query> {
        let mut parser = Parser::new(&GenericDialect)
            .with_recursion_limit(limits::SQL_DEPTH)
            .with_tokens_with_locations(tokenize(text)?);
        parser.parse_expr().and_then(|_| parser.expect_token(&Token::EOF)).map_err(|error| explain(error.into()))?;
        self.parse(&format!("select 1 from {CHECKED_ROWS} where {text}"))
    }

    pub fn parse(&self, text: &str) -> Result<Query> {
        let text = CursorQuery::new(text, &GenericDialect)?;
        let tokens = tokenize(&text.with(&self.cursor))?;
        let parser = DFParserBuilder::new(tokens).with_recursion_limit(limits::SQL_DEPTH).build();
        let mut statements = parser.and_then(|mut parser| parser.parse_statements()).map_err(explain)?;
        let statement = statements.pop_front().filter(|_| statements.is_empty());
        let mut statement = statement.ok_or_else(|| Error::failed("the SQL must be exactly one statement"))?;
        let references = self.state.resolve_table_references(&statement).map_err(explain)?;
        let tables = references
            .iter()
            .map(ToString::to_string)
            .filter(|name| !self.state.table_functions().contains_key(name))
            .collect();
        let (mut volatile, mut names) = (false, Vec::new());
        let planned = match &mut statement {
            Statement::Explain(explained) => &mut *explained.statement,
            other => other,
        };
        if let Statement::Statement(inner) = planned {
            let _ = visit_expressions_mut(inner, |expression| {
                corrections::regroup(expression);
                functions::wrap_operands(expression);
                match expression {
                    Expr::Function(call) => {
                        let known = self.state.scalar_functions().get(&call.name.to_string().to_lowercase());
                        volatile |=
                            known.is_some_and(|function| function.signature().volatility != Volatility::Immutable);
                    }
                    Expr::Identifier(name) => names.push(name.value.clone()),
                    Expr::CompoundIdentifier(path) => names.extend(path.last().map(|name| name.value.clone())),
                    _ => {}
                }
                ControlFlow::<()>::Continue(())
            });
        }
        Ok(Query { statement, tables, volatile, text, names })
    }
}
