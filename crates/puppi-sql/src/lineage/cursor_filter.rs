//! Which inputs an incremental model's query filters by its cursor. The others are only looked things up in.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, Query, SetExpr, TableFactor, Visit, Visitor, visit_expressions,
};
use puppi_core::Result;
use puppi_core::declare::incremental::CURSOR_PARAMETER;

use crate::planner::AGGREGATES;
use crate::query::{Syntax, table_name};
use crate::{Sql, Tables};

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
            && let Some(last) = name.0.last().and_then(|name| name.as_ident())
        {
            self.aliases
                .insert(alias.as_ref().map_or(last, |alias| &alias.name).value.to_lowercase(), table_name(name));
            self.tables.push(table_name(name));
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
            let (mut names, mut has_cursor) = (Vec::new(), false);
            let _ = visit_expressions(expression, |part| {
                match part {
                    Expr::Identifier(name) => names.push(vec![name.clone()]),
                    Expr::CompoundIdentifier(path) => names.push(path.clone()),
                    Expr::Value(own) => has_cursor |= own.to_string() == CURSOR_PARAMETER,
                    _ => {}
                }
                ControlFlow::<()>::Continue(())
            });
            if has_cursor {
                self.compared.extend(names);
            }
        }
        ControlFlow::Continue(())
    }
}

impl Sql {
    /// Where the compared columns cannot be traced to an input, it is those that have the cursor's column, or else all.
    pub fn cursor_filter(&self, text: &str, cursor: &str, tables: &Tables) -> Result<CursorFilter> {
        let (query, mut search) = (self.parse(text)?, Search::default());
        if let Syntax::Statement(statement) = &query.syntax {
            let _ = statement.visit(&mut search);
        }
        let column = |input: &str, name: &str| {
            let names = tables.get(input).ok()?.observed().columns.iter().map(|own| &own.name);
            names.filter(|own| own.eq_ignore_ascii_case(name)).min_by_key(|own| *own != name).cloned()
        };
        let has = |input: &str, name: &str| column(input, name).is_some();
        let is_compared = |input: &str| {
            search.compared.iter().filter_map(|path| path.split_last()).any(|(column, before)| {
                let table = before.last().and_then(|table| search.aliases.get(&table.value.to_lowercase()));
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
            AGGREGATES.contains(&name.as_str())
                || self.state.aggregate_functions().contains_key(name)
                || self.state.window_functions().contains_key(name)
        };
        let is_read_twice = |input: &String| search.tables.iter().filter(|table| *table == input).count() > 1;
        let groups = search.groups || search.calls.iter().any(spans_rows) || inputs.iter().any(is_read_twice);
        let columns = search
            .compared
            .iter()
            .filter_map(|path| path.last())
            .map(|name| inputs.iter().find_map(|input| column(input, &name.value)).unwrap_or(name.value.clone()))
            .collect();
        let inputs =
            inputs.iter().filter_map(|name| puppi_core::sql_text::table_named(name, tables.names())).cloned().collect();
        Ok(CursorFilter { inputs, groups, columns })
    }
}
