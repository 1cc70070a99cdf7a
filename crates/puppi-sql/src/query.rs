//! Parsed SQL, and what can be told about it without any table.

use std::ops::ControlFlow;

use datafusion::logical_expr::Volatility;
use datafusion::sql::sqlparser::ast::{self, Expr, ObjectName, Statement, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;
use puppi_core::declare::dialect::Dialect;
use puppi_core::{Error, Result};

use crate::cursor::CursorQuery;
use crate::errors::does_not_parse;
use crate::settings::Settings;
use crate::system::types::ClientType;
use crate::{Sql, dialect, system};

/// Those that give the time at which the query started, and the type that they give it in.
pub(crate) const CLOCKS: [(&str, &str); 11] = [
    ("now", "timestamptz"),
    ("current_timestamp", "timestamptz"),
    ("transaction_timestamp", "timestamptz"),
    ("statement_timestamp", "timestamptz"),
    ("get_current_timestamp", "timestamptz"),
    ("clock_timestamp", "timestamptz"),
    ("localtimestamp", "timestamp"),
    ("current_date", "date"),
    ("today", "date"),
    ("current_time", "time"),
    ("localtime", "time"),
];

/// The table that a parsed predicate is about.
pub const CHECKED_ROWS: &str = "puppi_checked_rows";

#[derive(Debug, Clone)]
pub(crate) enum Syntax {
    Statement(Box<Statement>),
    /// A condition that each row must meet.
    Rule(Box<Expr>),
}

#[derive(Debug, Clone)]
pub struct Query {
    pub(crate) syntax: Syntax,
    pub(crate) written: String,
    pub(crate) settings: Settings,
    found: Found,
    tables: Vec<String>,
    volatile: bool,
    text: CursorQuery,
}

impl Query {
    pub(crate) fn rule(&self) -> Option<&Expr> {
        if let Syntax::Rule(condition) = &self.syntax { Some(condition) } else { None }
    }

    pub(crate) fn is_rule(&self) -> bool {
        self.rule().is_some()
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.settings.dialect
    }

    /// How often it has this name in `from`.
    pub(crate) fn mentions(&self, table: &str) -> usize {
        self.found.mentions.iter().filter(|own| own.eq_ignore_ascii_case(table)).count()
    }

    pub(crate) fn has_window(&self) -> bool {
        self.found.has_window
    }

    /// The tables that it reads, as it names them. `core.sale` is given as `core/sale`.
    pub fn tables(&self) -> &[String] {
        &self.tables
    }

    /// Whether it asks which tables there are.
    pub fn lists_tables(&self) -> bool {
        let shows = matches!(&self.syntax, Syntax::Statement(own) if matches!(**own, Statement::ShowTables { .. }));
        let (Found { tables, calls, names_an_oid, .. }, is_client) = (&self.found, self.settings.is_client);
        let calls_one =
            is_client && (*names_an_oid || calls.iter().any(|(name, count)| *count > 0 && system::is_function(name)));
        shows || calls_one || tables.iter().any(|name| system::table_named(name, is_client).is_some())
    }

    /// The greatest number among `$1`, `$2` and so on.
    pub fn parameter_count(&self) -> usize {
        self.found.parameters
    }

    /// With its parameters cast to these types. Text takes the type of what it meets.
    pub fn with_parameter_types(mut self, types: &[Option<ClientType>]) -> Self {
        let name = |own: &Option<ClientType>| {
            own.filter(|own| own.is_list || own.item.category != "S").map(ClientType::spelling)
        };
        self.settings.parameter_types = types.iter().map(name).collect();
        self
    }

    /// Whether it calls a function such as `now()` or `random()`.
    pub fn is_volatile(&self) -> bool {
        self.volatile
    }

    pub fn uses_cursor(&self) -> bool {
        self.text.uses_cursor()
    }

    /// Which of `$cursorFrom`, `$from` and `$to` it uses.
    pub fn parameters(&self) -> Vec<&'static str> {
        self.text.parameters()
    }

    /// For a run that has no cursor yet.
    pub fn check_takes_null(&self) -> Result<()> {
        self.text.check_takes_null()
    }

    /// Every name that it uses as a column.
    pub fn column_names(&self) -> &[String] {
        &self.found.columns
    }

    pub fn check_only_reads(&self) -> Result<()> {
        use Statement::{Explain, ExplainTable, ShowTables};
        match &self.syntax {
            Syntax::Statement(own)
                if !matches!(**own, Statement::Query(_) | Explain { .. } | ExplainTable { .. } | ShowTables { .. }) =>
            {
                Err(read_only())
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn read_only() -> Error {
    Error::failed("SQL here is read-only: only a query such as `select` is allowed")
}

pub(crate) fn table_name(name: &ObjectName) -> String {
    name.0.iter().filter_map(|part| part.as_ident()).map(|part| &part.value).join("/")
}

/// In quotes, a name in another letter case is an asset's, and not the `with` query's.
pub(crate) fn names_cte(written: &ObjectName, cte: &str) -> bool {
    let is_quoted = written.0.iter().filter_map(|part| part.as_ident()).any(|part| part.quote_style.is_some());
    table_name(written) == cte || !is_quoted && table_name(written).to_lowercase() == cte.to_lowercase()
}

pub(crate) fn tables_within(syntax: &impl Visit) -> Vec<String> {
    Found::within(syntax).tables
}

/// Whether a part of a query reads the table of this name.
pub(crate) fn reads(syntax: &impl Visit, table: &str) -> bool {
    tables_within(syntax).iter().any(|own| own.eq_ignore_ascii_case(table))
}

/// The names in a query.
#[derive(Debug, Clone, Default)]
struct Found {
    tables: Vec<String>,
    /// Of tables and of `with` queries.
    mentions: Vec<String>,
    columns: Vec<String>,
    /// With the number of arguments.
    calls: Vec<(String, usize)>,
    has_window: bool,
    names_an_oid: bool,
    parameters: usize,
    /// For each query that is being visited, the names in its `with`, and how many of those can be read by now.
    ctes: Vec<(Vec<String>, usize)>,
}

impl Found {
    fn within(syntax: &impl Visit) -> Self {
        let mut found = Self::default();
        let _ = syntax.visit(&mut found);
        found
    }
}

impl Visitor for Found {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        if let Statement::ExplainTable { table_name: name, .. } = statement {
            self.tables.push(table_name(name));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let names =
            query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.clone()).collect();
        self.ctes.push((names, query.with.as_ref().is_some_and(|with| with.recursive).into()));
        ControlFlow::Continue(())
    }

    /// The first queries within a query are those of its `with`.
    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        self.ctes.pop();
        self.ctes.last_mut().into_iter().for_each(|(_, readable)| *readable += 1);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: None, .. } = table {
            if !self.ctes.iter().flat_map(|(names, count)| names.iter().take(*count)).any(|cte| names_cte(name, cte)) {
                self.tables.push(table_name(name));
            }
            self.mentions.push(table_name(name));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        match expression {
            Expr::Function(call) => {
                let count = if let ast::FunctionArguments::List(list) = &call.args { list.args.len() } else { 0 };
                self.calls.extend(
                    call.name.0.last().and_then(|own| own.as_ident()).map(|own| (own.value.to_lowercase(), count)),
                );
                self.has_window |= call.over.is_some();
            }
            Expr::Cast { data_type, .. } => self.names_an_oid |= data_type.to_string().to_lowercase().contains("reg"),
            Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => {
                self.parameters = self.parameters.max(name.trim_start_matches('$').parse::<u16>().unwrap_or(0).into())
            }
            Expr::Identifier(name) => self.columns.push(name.value.clone()),
            Expr::CompoundIdentifier(path) => self.columns.extend(path.last().map(|name| name.value.clone())),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Sql {
    /// Parses one expression, as a condition on the rows of [`CHECKED_ROWS`].
    pub fn parse_predicate(&self, text: &str) -> Result<Query> {
        let mut parser = dialect::parser(text)?;
        let condition = parser
            .parse_expr()
            .and_then(|own| parser.expect_token(&Token::EOF).map(|_| own))
            .map_err(does_not_parse)?;
        self.query(text, Found::within(&condition), Syntax::Rule(condition.into()))
    }

    /// Each column of `a = 1, b = 2`, with the text of its value.
    pub fn parse_assignments(&self, text: &str) -> Result<Vec<(String, String)>> {
        let assignment = |parser: &mut Parser| {
            let column = parser.parse_identifier()?;
            parser.expect_token(&Token::Eq)?;
            Ok((column.value, parser.parse_expr()?.to_string()))
        };
        let mut parser = dialect::parser(text)?;
        let all = parser.parse_comma_separated(assignment);
        all.and_then(|all| parser.expect_token(&Token::EOF).map(|_| all)).map_err(does_not_parse)
    }

    pub fn parse(&self, text: &str) -> Result<Query> {
        use Keyword::{ALTER, COPY, CREATE, DELETE, DROP, INSERT, UPDATE};
        let mut parser = dialect::parser(text)?;
        if parser.parse_one_of_keywords(&[ALTER, COPY, CREATE, DELETE, DROP, INSERT, UPDATE]).is_some() {
            return Err(read_only());
        }
        let statement = parser.parse_statements().map_err(does_not_parse)?.into_iter().exactly_one();
        let statement = statement.map_err(|_| Error::failed("the SQL must be exactly one statement"))?;
        self.query(text, Found::within(&statement), Syntax::Statement(statement.into()))
    }

    fn query(&self, text: &str, found: Found, syntax: Syntax) -> Result<Query> {
        let changes = |(name, count): &(String, usize)| {
            let is_volatile = self
                .state
                .scalar_functions()
                .get(name)
                .is_some_and(|own| own.signature().volatility != Volatility::Immutable);
            is_volatile
                || CLOCKS.iter().any(|(own, _)| own == name)
                || matches!((name.as_str(), count), ("age", 1) | ("gen_random_uuid", _))
        };
        let volatile = found.calls.iter().any(changes)
            || found
                .columns
                .iter()
                .any(|name| name.to_lowercase().starts_with("current_") && changes(&(name.to_lowercase(), 0)));
        let tables = found
            .tables
            .iter()
            .filter(|name| system::table_named(name, self.settings.is_client).is_none())
            .unique()
            .cloned()
            .collect();
        let (written, text) = (text.to_owned(), CursorQuery::new(text, &GenericDialect)?);
        Ok(Query { syntax, written, settings: self.settings.clone(), found, tables, volatile, text })
    }
}
