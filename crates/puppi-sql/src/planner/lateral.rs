//! Turns a subquery that uses the row around it into joins.
//!
//! The subquery is run once for all the distinct values that it takes from outside, which become columns of its own and
//! are joined back. This is the method of Neumann and Kemper, "Unnesting Arbitrary Queries" (2015). Where the subquery
//! only equates those values with its own columns, the distinct values are never computed.

use std::sync::Arc;

use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, FetchType, Join, JoinType, LogicalPlan, Operator, Projection, SkipType, SortExpr, ident, lit,
};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::nodes::can_differ;
use super::{Planner, nodes};

/// The rows around a subquery, and the names of those columns of theirs that it uses.
pub struct Outer<'p, 'a> {
    planner: &'p Planner<'a>,
    plan: LogicalPlan,
    used: Vec<String>,
}

/// A subquery's rows for every value from outside, and the columns that have those values.
type Keyed = (LogicalPlan, Vec<Expr>);

pub fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(own) => is_one_row(&own.input),
        LogicalPlan::Aggregate(own) => own.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(own) => own.produce_one_row,
        _ => false,
    }
}

fn matches(left: &[Expr], right: &[Expr]) -> Vec<Expr> {
    left.iter().zip(right).map(|(a, b)| nodes::same(a.clone(), b.clone())).collect()
}

impl<'p, 'a> Outer<'p, 'a> {
    pub fn new(planner: &'p Planner<'a>, plan: LogicalPlan, inner: &LogicalPlan) -> Self {
        let used = nodes::outer_columns(inner)
            .into_iter()
            .map(|(_, column)| column.name)
            .filter(|name| nodes::has(&plan, name))
            .collect();
        Self { planner, plan, used }
    }

    pub fn is_used(&self) -> bool {
        !self.used.is_empty()
    }

    fn is_used_by(&self, plan: &LogicalPlan) -> bool {
        nodes::outer_columns(plan).iter().any(|(_, column)| self.used.contains(&column.name))
    }

    fn place(&self, value: &Expr) -> Option<usize> {
        let Expr::OuterReferenceColumn(_, column) = value else { return None };
        self.used.iter().position(|name| *name == column.name)
    }

    fn own_columns(&self) -> Vec<Expr> {
        self.used.iter().map(ident).collect()
    }

    /// With `keys` in place of the outer columns.
    fn local(&self, value: &Expr, keys: &[Expr]) -> Expr {
        nodes::replaced(value.clone(), |part| self.place(part).map(|at| keys[at].clone()))
    }

    fn all_local(&self, values: &[Expr], keys: &[Expr]) -> Vec<Expr> {
        values.iter().map(|value| self.local(value, keys)).collect()
    }

    fn with_keys(&self, plan: LogicalPlan, values: Vec<Expr>) -> Result<Keyed> {
        let names = values.iter().map(|_| self.planner.fresh("outer")).collect_vec();
        let plan = nodes::extend(plan, values.into_iter().zip(&names).map(|(value, name)| value.alias(name)))?;
        Ok((plan, names.iter().map(ident).collect()))
    }

    /// The distinct values that the subquery takes from outside.
    fn distinct(&mut self) -> Result<Keyed> {
        if self.used.is_empty() {
            return Ok((nodes::one_row(), Vec::new()));
        }
        // The joins of earlier subqueries add no values, and to repeat them would double the plan with each one.
        let mut source = &self.plan;
        while let LogicalPlan::Projection(Projection { input: below, .. })
        | LogicalPlan::Join(Join { left: below, join_type: JoinType::Left, .. }) = source
            && self.used.iter().all(|name| nodes::has(below, name))
        {
            source = below;
        }
        let source = match can_differ(source) {
            true => {
                self.plan = self.planner.repeatable(self.plan.clone())?;
                &self.plan
            }
            false => source,
        };
        let (plan, keys) = self.with_keys(source.clone(), self.own_columns())?;
        Ok((nodes::aggregate(plan, keys.clone(), Vec::new())?, keys))
    }

    /// Each outer row beside each of its rows of `inner` that meets `on`, or beside nulls if a left join finds none.
    pub fn join(mut self, kind: JoinType, inner: &LogicalPlan, on: Vec<Expr>) -> Result<LogicalPlan> {
        if !self.is_used() {
            return nodes::join(self.plan, kind, inner.clone(), on);
        }
        if kind == JoinType::Inner {
            return nodes::filter(self.beside(None, inner)?, on);
        }
        let mut source = inner;
        while let (LogicalPlan::Projection(own), true) = (source, on.is_empty() && kind != JoinType::Left) {
            source = &own.input;
        }
        if let LogicalPlan::Filter(own) = source
            && !self.is_used_by(&own.input)
        {
            let condition = self.local(&own.predicate, &self.own_columns());
            return nodes::join(self.plan, kind, (*own.input).clone(), on.into_iter().chain([condition]));
        }
        let (inner, keys) = self.keyed(inner)?;
        let on = matches(&self.own_columns(), &keys).into_iter().chain(on);
        nodes::join(self.plan, kind, inner, on)
    }

    /// The outer rows, with a column `name` that is true where `inner` has a row and null where it has none.
    pub fn marked(mut self, name: &str, inner: &LogicalPlan) -> Result<LogicalPlan> {
        let (inner, keys) = self.keyed(inner)?;
        let found = if keys.is_empty() {
            nodes::limit(inner, 0, Some(1))?
        } else {
            nodes::aggregate(inner, keys.clone(), Vec::new())?
        };
        let found = nodes::project(found, keys.iter().cloned().chain([lit(true).alias(name)]))?;
        let on = matches(&self.own_columns(), &keys);
        nodes::join(self.plan, JoinType::Left, found, on)
    }

    /// Each of the `rows`, which are the outer ones unless they are given, beside its rows of `inner`.
    #[recursive::recursive]
    fn beside(&mut self, rows: Option<&Keyed>, inner: &LogicalPlan) -> Result<LogicalPlan> {
        let own = rows.map_or_else(|| self.own_columns(), |(_, keys)| keys.clone());
        let left = |this: &Self| rows.map_or(&this.plan, |(plan, _)| plan).clone();
        match inner {
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Ok(left(self)),
            _ if !self.is_used_by(inner) => nodes::join(left(self), JoinType::Inner, inner.clone(), []),
            LogicalPlan::Projection(node) => {
                let joined = self.beside(rows, &node.input)?;
                nodes::project(joined, nodes::columns(&left(self)).chain(self.all_local(&node.expr, &own)))
            }
            LogicalPlan::Filter(node) => {
                nodes::filter(self.beside(rows, &node.input)?, [self.local(&node.predicate, &own)])
            }
            LogicalPlan::Unnest(node) => nodes::unnest(self.beside(rows, &node.input)?, node.exec_columns.clone()),
            // An aggregate of no rows is still a row, in which a count is 0.
            LogicalPlan::Aggregate(node) if node.group_expr.is_empty() => {
                let (input, keys) = self.keyed(&node.input)?;
                let names = node.aggr_expr.iter().map(|_| self.planner.fresh("aggregate")).collect_vec();
                let calls = self.all_local(&node.aggr_expr, &keys).into_iter().map(Expr::unalias).collect_vec();
                let grouped = nodes::aggregate(
                    input,
                    keys.clone(),
                    calls.iter().zip(&names).map(|(call, name)| call.clone().alias(name)).collect(),
                )?;
                let value = |((call, name), field): ((&Expr, &String), &arrow::datatypes::FieldRef)| {
                    let counts = matches!(call, Expr::AggregateFunction(own) if ["count", "regr_count", "approx_distinct"].contains(&own.func.name()));
                    let zero = datafusion::common::ScalarValue::new_zero(field.data_type()).ok().filter(|_| counts);
                    zero.map_or(ident(name), |zero| nodes::or_else(ident(name), lit(zero))).alias(field.name())
                };
                let joined = nodes::join(left(self), JoinType::Left, grouped, matches(&own, &keys))?;
                nodes::project(
                    joined,
                    nodes::columns(&left(self)).chain(calls.iter().zip(&names).zip(node.schema.fields()).map(value)),
                )
            }
            _ => {
                let (plan, keys) = self.keyed(inner)?;
                nodes::join(left(self), JoinType::Inner, plan, matches(&own, &keys))
            }
        }
    }

    /// For each outer column, a value of the subquery's own that a condition makes equal to it.
    fn equated(&self, condition: &Expr) -> Option<Vec<Expr>> {
        let sides = split_conjunction(condition).into_iter().filter_map(|part| match part {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => Some([(left, right), (right, left)]),
            _ => None,
        });
        let pairs = sides.flatten().filter(|(_, own)| !own.contains_outer() && !own.is_volatile()).collect_vec();
        (0..self.used.len())
            .map(|at| pairs.iter().find(|(outer, _)| self.place(outer) == Some(at)).map(|(_, own)| (***own).clone()))
            .collect()
    }

    #[recursive::recursive]
    fn keyed(&mut self, inner: &LogicalPlan) -> Result<Keyed> {
        let needs_every_value =
            !self.is_used_by(inner) || matches!(inner, LogicalPlan::Aggregate(own) if own.group_expr.is_empty());
        if needs_every_value {
            let distinct = self.distinct()?;
            return Ok((self.beside(Some(&distinct), inner)?, distinct.1));
        }
        match inner {
            LogicalPlan::Filter(node)
                if !self.is_used_by(&node.input)
                    && let Some(values) = self.equated(&node.predicate) =>
            {
                let each = |part: Expr| match part {
                    Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if left == right => {
                        left.is_not_null()
                    }
                    other => other,
                };
                let conditions = split_conjunction(&node.predicate)
                    .into_iter()
                    .map(|part| each(self.local(part, &values)))
                    .collect_vec();
                self.with_keys(nodes::filter((*node.input).clone(), conditions)?, values)
            }
            LogicalPlan::Join(node) => self.keyed_join(node),
            LogicalPlan::Union(node) => {
                let names = self.used.iter().map(|_| self.planner.fresh("outer")).collect_vec();
                let each = |input: &Arc<LogicalPlan>| {
                    let (plan, keys) = self.keyed(input)?;
                    nodes::project(
                        plan,
                        nodes::columns(input).chain(keys.into_iter().zip(&names).map(|(key, name)| key.alias(name))),
                    )
                };
                Ok((nodes::union(node.inputs.iter().map(each).try_collect()?)?, names.iter().map(ident).collect()))
            }
            LogicalPlan::Limit(node) => {
                let (Ok(SkipType::Literal(skip)), Ok(FetchType::Literal(fetch))) =
                    (node.get_skip_type(), node.get_fetch_type())
                else {
                    return Err(refused("this `limit`"));
                };
                let (input, order) = if let LogicalPlan::Sort(own) = &*node.input {
                    (&own.input, &own.expr[..])
                } else {
                    (&node.input, &[][..])
                };
                let (input, keys) = self.keyed(input)?;
                let order =
                    order.iter().map(|own| SortExpr { expr: self.local(&own.expr, &keys), ..own.clone() }).collect();
                let (plan, number) = nodes::numbered(input, &self.planner.fresh("row"), keys.clone(), order)?;
                let last = fetch
                    .map(|count| number.clone().lt_eq(lit(skip.saturating_add(count).min(i64::MAX as usize) as i64)));
                Ok((nodes::filter(plan, last.into_iter().chain([number.gt(lit(skip as i64))]))?, keys))
            }
            LogicalPlan::RecursiveQuery(_) => Err(refused("`with recursive`")),
            _ => {
                let (input, keys) = self.keyed(inner.inputs().first().ok_or_else(|| refused("this table"))?)?;
                Ok((self.keyed_over(inner, input, &keys)?, keys))
            }
        }
    }

    /// A node of one input, done for each value from outside by itself.
    fn keyed_over(&self, node: &LogicalPlan, input: LogicalPlan, keys: &[Expr]) -> Result<LogicalPlan> {
        let with_keys =
            |values: &[Expr]| self.all_local(values, keys).into_iter().chain(keys.iter().cloned()).collect_vec();
        match node {
            LogicalPlan::Projection(own) => nodes::project(input, with_keys(&own.expr)),
            LogicalPlan::Filter(own) => nodes::filter(input, [self.local(&own.predicate, keys)]),
            LogicalPlan::Unnest(own) => nodes::unnest(input, own.exec_columns.clone()),
            LogicalPlan::Sort(_) => Ok(input),
            LogicalPlan::Aggregate(own) => {
                nodes::aggregate(input, with_keys(&own.group_expr), self.all_local(&own.aggr_expr, keys))
            }
            LogicalPlan::Window(own) => {
                let partitioned = |part: &Expr| {
                    let Expr::WindowFunction(mut call) = part.clone() else { return None };
                    call.params.partition_by.extend_from_slice(keys);
                    Some(Expr::WindowFunction(call))
                };
                nodes::window(
                    input,
                    self.all_local(&own.window_expr, keys)
                        .into_iter()
                        .map(|call| nodes::replaced(call, partitioned))
                        .collect(),
                )
            }
            _ => Err(refused("this query")),
        }
    }

    fn keyed_join(&mut self, node: &Join) -> Result<Keyed> {
        let kind = node.join_type;
        let on =
            |this: &Self, keys: &[Expr]| node.filter.iter().map(|condition| this.local(condition, keys)).collect_vec();
        if !self.is_used_by(&node.right) && !matches!(kind, JoinType::Right | JoinType::Full) {
            let (left, keys) = self.keyed(&node.left)?;
            return Ok((nodes::join(left, kind, (*node.right).clone(), on(self, &keys))?, keys));
        }
        let (right, theirs) = self.keyed(&node.right)?;
        if !self.is_used_by(&node.left) && matches!(kind, JoinType::Inner | JoinType::Right) {
            return Ok((nodes::join((*node.left).clone(), kind, right, on(self, &theirs))?, theirs));
        }
        let (left, keys) = self.keyed(&node.left)?;
        let joined = nodes::join(left, kind, right, matches(&keys, &theirs).into_iter().chain(on(self, &keys)))?;
        match kind {
            JoinType::Right => Ok((joined, theirs)),
            JoinType::Full => self.with_keys(
                joined,
                keys.into_iter().zip(theirs).map(|(own, other)| nodes::or_else(own, other)).collect(),
            ),
            _ => Ok((joined, keys)),
        }
    }
}

fn refused(what: &str) -> Error {
    Error::invalid(format!("{what} cannot use a column of the query around it"))
        .hint("compute it for all rows in a `with` clause, and join that")
}
