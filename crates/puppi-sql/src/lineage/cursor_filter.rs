//! Which inputs an incremental model's query filters by its cursor. The others are only looked things up in.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, Query, SetExpr, TableFactor, Visit, Visitor, visit_expressions,
};
use puppi_core::Result;

use crate::{Sql, Tables};

/// Stands for the cursor while the query is looked at.
const MARKER: &str = "puppi_cursor_from";

#[derive(Default)]
pub struct CursorFilter {
    pub inputs: Vec<String>,
    /// Whether one of its rows can depend on several rows of an input.
    pub groups: bool,
    /// The columns that it compares with the cursor.
    pub columns: Vec<String>,
}

#[derive(Default)]
struct Search {
    /// The columns that are compared with the cursor, each with the table's name before it if it has one.
    compared: Vec<Vec<Ident>>,
    aliases: HashMap<String, String>,
    /// Each mention of a table, and of a function.
    tables: Vec<String>,
    calls: Vec<String>,
    groups: bool,
}

impl Visitor for Search {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if let SetExpr::Select(select) = &*query.body {
            self.groups |= !matches!(&select.group_by, GroupByExpr::Expressions(none, _) if none.is_empty())
                || select.distinct.is_some();
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, .. } = table
            && let Some(name) = name.0.last().and_then(|name| name.as_ident())
        {
            self.aliases.insert(alias.as_ref().map_or(name, |alias| &alias.name).value.clone(), name.value.clone());
            self.tables.push(name.value.clone());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        use BinaryOperator::{Gt, GtEq, Lt, LtEq};
        self.calls.extend(if let Expr::Function(call) = expression {
            Some(call.name.to_string().to_lowercase())
        } else {
            None
        });
        if matches!(expression, Expr::BinaryOp { op: Gt | GtEq | Lt | LtEq, .. } | Expr::Between { .. }) {
            let mut names = Vec::new();
            let _ = visit_expressions(expression, |part| {
                match part {
                    Expr::Identifier(name) => names.push(vec![name.clone()]),
                    Expr::CompoundIdentifier(path) => names.push(path.clone()),
                    _ => {}
                }
                ControlFlow::<()>::Continue(())
            });
            if names.iter().any(|name| name[0].value == MARKER) {
                self.compared.extend(names);
            }
        }
        ControlFlow::Continue(())
    }
}

impl Sql {
    /// Where the compared columns cannot be traced to an input, it is those that have the cursor's column, or else all.
    pub fn cursor_filter(&self, text: &str, cursor: &str, tables: &Tables) -> Result<CursorFilter> {
        let (query, mut search) = (Self { cursor: MARKER.into(), ..self.clone() }.parse(text)?, Search::default());
        if let Statement::Statement(statement) = query.statement() {
            let _ = statement.visit(&mut search);
        }
        let has =
            |input: &str, name: &str| tables.get(input).is_ok_and(|table| table.observed().column(name).is_some());
        let is_compared = |input: &str| {
            search.compared.iter().filter_map(|path| path.split_last()).any(|(column, before)| {
                let table = before.last().and_then(|table| search.aliases.get(&table.value));
                has(input, &column.value)
                    && table.filter(|own| query.tables().contains(own)).is_none_or(|own| own == input)
            })
        };
        let tests: [&dyn Fn(&str) -> bool; 3] = [&is_compared, &|input| has(input, cursor), &|_| true];
        let passing = |test: &&dyn Fn(&str) -> bool| {
            query.tables().iter().filter(|input| test(input)).cloned().collect::<Vec<_>>()
        };
        let inputs = tests.iter().map(passing).find(|inputs| !inputs.is_empty()).unwrap_or_default();
        let spans_rows = |name: &String| {
            self.state.aggregate_functions().contains_key(name) || self.state.window_functions().contains_key(name)
        };
        let is_read_twice = |input: &String| search.tables.iter().filter(|table| *table == input).count() > 1;
        let groups = search.groups || search.calls.iter().any(spans_rows) || inputs.iter().any(is_read_twice);
        let columns = search.compared.iter().filter_map(|path| path.last()).map(|name| name.value.clone()).collect();
        Ok(CursorFilter { inputs, groups, columns })
    }
}
