//! Parsed SQL, and what can be told about it without any table.

use std::ops::ControlFlow;

use datafusion::logical_expr::Volatility;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, visit_expressions};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use puppi_core::{Error, Result, limits};

use super::{Sql, explain};

#[derive(Debug, Clone)]
pub struct Query {
    statement: Statement,
    tables: Vec<String>,
    volatile: bool,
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
    /// Parses one expression, as the query that would select by it.
    pub fn parse_predicate(&self, text: &str) -> Result<Query> {
        check_size(text)?;
        let parse = || {
            let mut parser = Parser::new(&GenericDialect).with_recursion_limit(limits::SQL_DEPTH).try_with_sql(text)?;
            parser.parse_expr().and_then(|_| parser.expect_token(&Token::EOF))
        };
        parse().map_err(|error| explain(error.into()))?;
        self.parse(&format!("select 1 where {text}"))
    }

    pub fn parse(&self, text: &str) -> Result<Query> {
        check_size(text)?;
        let statement =
            self.state.sql_to_statement(text, &self.state.config_options().sql_parser.dialect).map_err(explain)?;
        let references = self.state.resolve_table_references(&statement).map_err(explain)?;
        let tables = references
            .iter()
            .map(ToString::to_string)
            .filter(|name| !self.state.table_functions().contains_key(name))
            .collect();
        let (mut volatile, mut names) = (false, Vec::new());
        if let Statement::Statement(inner) = &statement {
            let _ = visit_expressions(inner, |expression| {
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
        Ok(Query { statement, tables, volatile, names })
    }
}

/// A chain of operators parses into a tree as deep as the chain is long, and code that walks the
/// tree recurses, so the chain is measured before there is a tree.
fn check_size(text: &str) -> Result<()> {
    // Text that does not tokenize is for the parser to report.
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize().unwrap_or_default();
    let (mut chains, mut unions) = (vec![0], 0);
    for token in tokens {
        let last = chains.len() - 1;
        match token {
            Token::LParen | Token::LBracket => chains.push(chains[last] + 1),
            Token::RParen | Token::RBracket => chains.truncate(last.max(1)),
            Token::Comma => chains[last] = last.checked_sub(1).map_or(0, |outer| chains[outer]),
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN => unions += 1,
                Keyword::WHEN | Keyword::SELECT => chains[last] = last.checked_sub(1).map_or(0, |outer| chains[outer]),
                Keyword::AND | Keyword::OR | Keyword::NOT | Keyword::IS | Keyword::LIKE => chains[last] += 1,
                _ => {}
            },
            Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Period | Token::Eq => {}
            _ => chains[last] += 1,
        }
        if chains.len() > limits::SQL_DEPTH {
            return Err(super::errors::too_deep());
        }
        if unions.max(chains[chains.len() - 1]) > limits::SQL_CHAIN {
            return Err(Error::failed(format!(
                "the SQL chains more than {} operators, which is the limit",
                limits::SQL_CHAIN
            ))
            .hint("use `in (...)` or a join in place of a long chain"));
        }
    }
    Ok(())
}
