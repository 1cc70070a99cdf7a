//! What stands around a query's body: `with`, `order by` and `limit`.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, SortExpr, ident, lit};
use datafusion::sql::sqlparser::ast::{self, LimitClause, SetExpr, SetOperator, SetQuantifier, Spanned};
use itertools::Itertools;
use puppi_core::{Error, Result};

use crate::errors::{explain, placed, unsupported};
use crate::planner::nodes::{any_node, can_differ};
use crate::planner::scope::Cte;
use crate::planner::scope::{Column, Relation};
use crate::planner::{Planner, Typed, nodes};
use crate::query::names_cte;
use crate::tables::source::Source;
use crate::types::{Decimal, Type};

/// The names of scans that are no stored table end in brackets.
const EARLIER_ROWS: &str = "earlier_rows()";

impl Planner<'_> {
    #[recursive::recursive]
    pub(in crate::planner) fn query(&self, query: &ast::Query) -> Result<Relation> {
        self.unplaced_query(query).map_err(|error| placed(error, || query.span()))
    }

    fn unplaced_query(&self, query: &ast::Query) -> Result<Relation> {
        if let Some(lock) = query.locks.first() {
            return Err(unsupported(lock, "SQL here is read-only"));
        } else if let Some(step) = query.pipe_operators.first() {
            return Err(unsupported(format!("|> {step}"), "name each step in a `with` clause"));
        }
        let mut planner = self.clone();
        for (cte, is_recursive) in
            query.with.iter().flat_map(|with| with.cte_tables.iter().map(|cte| (cte, with.recursive)))
        {
            let mut rows = if is_recursive { planner.recursive(cte)? } else { planner.query(&cte.query)? }
                .named(None, Some(&cte.alias))?;
            if self.query.mentions(&cte.alias.name.value) > 1 {
                rows.plan = self.repeatable(rows.plan)?;
            }
            planner.ctes.push(Rc::new(Cte { name: cte.alias.name.value.clone(), rows }));
        }
        let mut rows = match &*query.body {
            SetExpr::Select(select) => planner.select(select, query.order_by.as_ref())?,
            body => planner.ordered(planner.body(body)?, query.order_by.as_ref())?,
        };
        let (count, skip) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|own| &own.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let (mut count, skip) = (self.row_count(count)?, self.row_count(skip)?.unwrap_or(0));
        match &query.fetch {
            Some(fetch) if fetch.percent || fetch.with_ties && rows.order.is_empty() => {
                return Err(unsupported(fetch, "filter by rank() with `qualify`"));
            }
            Some(fetch) => {
                count = if fetch.quantity.is_some() { self.row_count(fetch.quantity.as_ref())? } else { Some(1) }
            }
            None => {}
        }
        if let Some(last) = count.take_if(|_| query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties)) {
            let (ranked, rank) =
                nodes::ranked(rows.plan, rank_udwf(), &self.fresh("rank"), Vec::new(), rows.order.clone())?;
            rows.plan =
                nodes::sort(nodes::filter(ranked, [rank.lt_eq(lit((skip + last) as i64))])?, rows.order.clone());
        }
        if count.is_some() || skip > 0 {
            rows.plan = nodes::limit(rows.plan, skip, count)?;
        }
        Ok(rows)
    }

    /// The rows of the `with` query of this name, in columns of their own.
    pub(in crate::planner) fn cte(&self, name: &ast::ObjectName) -> Result<Option<Relation>> {
        let Some(Cte { rows, .. }) = self.ctes.iter().rev().find(|cte| names_cte(name, &cte.name)).map(|cte| &**cte)
        else {
            return Ok(None);
        };
        let columns = rows.columns.iter().map(|own| Column { id: self.fresh(&own.name), ..own.clone() }).collect_vec();
        let keys = rows.order.iter().map(|_| self.fresh("order")).collect_vec();
        let values = rows.columns.iter().zip(&columns).map(|(old, new)| ident(&old.id).alias(&new.id));
        let plan = nodes::project(
            rows.plan.clone(),
            values.chain(rows.order.iter().zip(&keys).map(|(own, name)| own.expr.clone().alias(name))),
        )?;
        Ok(Some(Relation {
            plan,
            columns,
            order: rows
                .order
                .iter()
                .zip(&keys)
                .map(|(own, name)| SortExpr { expr: ident(name), ..own.clone() })
                .collect(),
        }))
    }

    /// A plan that is read twice must give the same rows twice, so one that might not is run once and kept.
    /// So is one that drops repeated rows, which are costly to find.
    pub(in crate::planner) fn repeatable(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let is_a_step = any_node(
            &plan,
            |node| matches!(node, LogicalPlan::TableScan(scan) if scan.table_name.table() == EARLIER_ROWS),
        ) && !any_node(&plan, |node| matches!(node, LogicalPlan::RecursiveQuery(_)));
        let drops_repeats =
            any_node(&plan, |node| matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_)));
        if !(can_differ(&plan) || drops_repeats) || is_a_step || !nodes::outer_columns(&plan).is_empty() {
            return Ok(plan);
        }
        let names = plan.schema().fields().iter().map(|field| field.name().clone()).collect_vec();
        let kept = nodes::scan("kept()", Arc::new(Source::kept(plan)))?;
        nodes::project(kept.clone(), nodes::columns(&kept).zip(names).map(|(column, name)| column.alias(name)))
    }

    /// `start union all step`, where the step reads the rows that were added last.
    fn recursive(&self, cte: &ast::Cte) -> Result<Relation> {
        let name = &cte.alias.name.value;
        let (start, quantifier, step) = match &*cte.query.body {
            SetExpr::SetOperation { op: SetOperator::Union, left, set_quantifier, right }
                if crate::query::reads(right, name) =>
            {
                (left, set_quantifier, right)
            }
            _ => return self.query(&cte.query),
        };
        if cte.query.with.is_some() || cte.query.order_by.is_some() || cte.query.limit_clause.is_some() {
            return Err(unsupported(
                "`with`, `order by` or `limit` in a recursive query",
                "put it in the query that reads this one",
            ));
        }
        let mut start = self.body(start)?.named(None, Some(&cte.alias))?;
        // The step can need wider types than the start has, and then is planned again with those.
        for _ in 0..4 {
            start = self.computed(start.plan, start.columns.iter().map(|own| (own.name.clone(), own.value())))?;
            let fields = start.columns.iter().map(|own| arrow::datatypes::Field::new(&own.id, own.kind.arrow(), true));
            let table = self.fresh(name);
            let earlier = nodes::scan(
                EARLIER_ROWS,
                provider_as_source(Arc::new(CteWorkTable::new(
                    &table,
                    arrow::datatypes::Schema::new(fields.collect_vec()).into(),
                ))),
            )?;
            let own = start
                .columns
                .iter()
                .zip(nodes::columns(&earlier))
                .map(|(own, value)| (own.name.clone(), Typed::new(value, own.kind.clone())));
            let mut planner = self.clone();
            planner.ctes.push(Rc::new(Cte { name: name.clone(), rows: self.computed(earlier.clone(), own)? }));
            let next = planner.body(step)?;
            let kinds = self.common_kinds(&[&start, &next])?;
            if start.columns.iter().zip(&kinds).all(|(own, kind)| own.kind == *kind) {
                let next = self.recast(next, &start.columns)?;
                let all = LogicalPlanBuilder::from(start.plan).to_recursive_query(
                    table,
                    next,
                    *quantifier != SetQuantifier::All,
                );
                return Ok(Relation::new(all.and_then(LogicalPlanBuilder::build).map_err(explain)?, start.columns));
            }
            let widest = |(own, kind): (&Column, Type)| match kind {
                Type::Decimal(wider) if own.kind != kind => {
                    self.column(&own.name, Type::Decimal(Decimal { as_float: wider.as_float, ..Decimal::FREE }))
                }
                other => self.column(&own.name, other),
            };
            let columns = start.columns.iter().zip(kinds).map(widest).collect_vec();
            start = Relation::new(self.recast(start, &columns)?, columns);
        }
        Err(Error::invalid(format!("the columns of {name} change their types at each step")).hint("cast them"))
    }
}
