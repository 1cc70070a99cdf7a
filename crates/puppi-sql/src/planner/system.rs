//! The system's tables, functions and types, in a query.

use std::ops::ControlFlow;

use datafusion::datasource::provider_as_source;
use datafusion::sql::sqlparser::ast::{self, JoinOperator, SelectItem, TableFactor};
use itertools::Itertools;
use puppi_core::declare::dialect::Dialect;
use puppi_core::{Error, Result};

use super::scope::Relation;
use super::{Planner, Typed, nodes};
use crate::dialect::{self, differences};
use crate::errors::does_not_parse;
use crate::functions::kernel::Kernel;
use crate::query::table_name;
use crate::system::{self, MemoryTable};
use crate::types::Type;

impl Planner<'_> {
    pub(super) fn is_for_client(&self) -> bool {
        self.query.settings.is_client
    }

    /// The table of this name, if it is the system's or is in memory.
    pub(super) fn system_table(&self, written: &str) -> Option<Result<Relation>> {
        let tables = self.context.tables;
        if let Some(rows) = tables.in_memory(written) {
            return Some(self.memory_table(written, rows));
        }
        let name = system::table_named(written, self.is_for_client())?;
        let Some(text) = system::view(&name) else {
            let spelt = name.replace('/', ".");
            let missing =
                || Err(Error::not_found(format!("there is no table {spelt}")).suggest(&spelt, system::views()));
            let rows = tables.listing().table(&name, &tables.client).unwrap_or_else(missing);
            return Some(rows.and_then(|rows| self.memory_table(&name, &rows)));
        };
        let planner = Self { dialect: differences(Dialect::Postgres), ctes: Vec::new(), outer: Vec::new(), ..*self };
        Some(
            dialect::parser(text)
                .and_then(|mut own| own.parse_query().map_err(does_not_parse))
                .and_then(|own| planner.query(&own)),
        )
    }

    fn memory_table(&self, name: &str, rows: &MemoryTable) -> Result<Relation> {
        let scan = nodes::scan(&format!("{name}()"), provider_as_source(rows.0.clone()))?;
        let each = nodes::columns(&scan)
            .zip(scan.schema().fields())
            .map(|(own, field)| (field.name().clone(), Typed::of_field(own, field)));
        self.computed(scan.clone(), each)
    }

    pub(super) fn system_function(&self, name: &str, given: &[Typed]) -> Option<Result<Typed>> {
        let function = self.is_for_client().then(|| system::function(name))??;
        let start = if function.takes_last { given.len().saturating_sub(1) } else { 0 };
        let call = || {
            let too_few = || super::values::cannot_take(name, given);
            let used = given.get(start..start + function.parameters.len()).ok_or_else(too_few)?;
            let values: Vec<_> = used
                .iter()
                .zip(&function.parameters)
                .map(|(own, kind)| self.cast(own.clone(), kind).map(|cast| cast.expr))
                .try_collect()?;
            let body = function.with(self.context.tables.client.clone(), self.context.tables.listing());
            if values.is_empty() {
                return Typed::constant(body(&[])?, function.result.clone());
            }
            let kernel = Kernel::by_row(name, (function.parameters.clone(), &function.result), true, body);
            Ok(self.value(kernel.call(values), function.result.clone()))
        };
        Some(call())
    }

    /// A cast to a type such as `regclass` gives the oid of a name, and the name of an oid.
    pub(super) fn system_cast(&self, value: &Typed, name: &str) -> Option<Result<Typed>> {
        match name {
            _ if !self.is_for_client() => None,
            "oid" => Some(self.cast(value.clone(), &Type::Integer)),
            "\"char\"" => Some(self.cast(value.clone(), &Type::Text)),
            "regproc" => Some(self.expand("replace($1::text, 'pg_catalog.', '')", vec![value.clone()])),
            _ => self.system_function(
                &format!("_{name}_{}", if value.kind.is_text() { "oid" } else { "name" }),
                std::slice::from_ref(value),
            ),
        }
    }

    /// Tools ask about indexes, policies and the like in the most arcane SQL that PostgreSQL has. Where a `select` needs a row
    /// of a catalog that is always empty, it has no rows whatever else it says, and so need not plan.
    pub(super) fn known_to_be_empty(&self, select: &ast::Select) -> Option<Relation> {
        let is_grouped = matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if !keys.is_empty());
        if !self.is_for_client() || !self.needs_an_empty_table(select) || !is_grouped && has_aggregate(select) {
            return None;
        }
        let name = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
            SelectItem::UnnamedExpr(own) => Some(super::relations::client_name(own)),
            _ => None,
        };
        let names: Vec<_> = select.projection.iter().map(name).collect::<Option<_>>()?;
        let none = nodes::limit(nodes::one_row(), 0, Some(0)).ok()?;
        self.computed(none, names.into_iter().map(|name| (name, Typed::null(Type::Null)))).ok()
    }

    fn needs_an_empty_table(&self, select: &ast::Select) -> bool {
        select.from.iter().any(|own| self.join_is_empty(own))
    }

    fn join_is_empty(&self, tables: &ast::TableWithJoins) -> bool {
        tables.joins.iter().fold(self.table_is_empty(&tables.relation), |is_empty, next| match next.join_operator {
            JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
                is_empty || self.table_is_empty(&next.relation)
            }
            JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => is_empty,
            _ => false,
        })
    }

    fn table_is_empty(&self, table: &TableFactor) -> bool {
        match table {
            TableFactor::Table { name, .. } => {
                matches!(self.cte(name), Ok(None))
                    && system::table_named(&table_name(name), true).is_some_and(|own| system::is_always_empty(&own))
            }
            TableFactor::NestedJoin { table_with_joins, .. } => self.join_is_empty(table_with_joins),
            TableFactor::Derived { subquery, .. } => {
                subquery.body.as_select().is_some_and(|own| self.known_to_be_empty(own).is_some())
            }
            _ => false,
        }
    }
}

/// Whether the `select` itself calls one, and not a subquery of it.
fn has_aggregate(select: &ast::Select) -> bool {
    struct Search(usize);
    impl ast::Visitor for Search {
        type Break = ();

        fn pre_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
            self.0 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
            self.0 -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, syntax: &ast::Expr) -> ControlFlow<()> {
            let is_aggregate = matches!(syntax, ast::Expr::Function(call)
                if call.over.is_none() && super::AGGREGATES.contains(&super::expressions::function_name(&call.name).as_str()));
            if is_aggregate && self.0 == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }
    select.having.is_some() || ast::Visit::visit(&select.projection, &mut Search(0)).is_break()
}
