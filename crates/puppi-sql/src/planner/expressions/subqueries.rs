//! Subqueries in an expression: of one value, `exists`, `in`, `any` and `all`.

use datafusion::common::DFSchema;
use datafusion::functions_aggregate::array_agg::array_agg;
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, ExprSchemable, JoinType, LogicalPlan, Operator, Subquery, ident, lit,
};
use datafusion::sql::sqlparser::ast::{self, Spanned};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::{Binder, comparison};
use crate::errors::{explain, placed, too_many_rows, unsupported};
use crate::functions::kernel::Kernel;
use crate::planner::lateral::is_one_row;
use crate::planner::scope::{Column, Relation};
use crate::planner::steps::Step;
use crate::planner::{Typed, nodes};
use crate::types::Type;

impl Binder<'_, '_> {
    fn inner(&self, query: &ast::Query, columns: Option<usize>) -> Result<Relation> {
        let rows = self.inside(self.columns.clone()).query(query)?;
        match columns.filter(|wanted| *wanted != rows.columns.len()) {
            Some(wanted) => {
                Err(Error::invalid(format!("the subquery gives {} columns, and not {wanted}", rows.columns.len()))
                    .hint("for more, join it in `from`"))
            }
            None => Ok(rows),
        }
    }

    /// The value in the one row of `rows`, or null if it has none.
    fn scalar(&mut self, rows: LogicalPlan, value: Typed) -> Result<Typed> {
        let (name, kind) = (self.fresh("subquery"), value.kind.clone().settled());
        let rows = nodes::project(rows, [value.expr.alias(&name)])?;
        if nodes::outer_columns(&rows).is_empty() {
            let subquery = Subquery { subquery: rows.into(), outer_ref_columns: Vec::new(), spans: Default::default() };
            return Ok(Typed::new(Expr::ScalarSubquery(subquery), kind));
        }
        if is_one_row(&rows) {
            self.steps.push(Step::Join(JoinType::Inner, rows));
            return Ok(Typed::new(ident(name), kind));
        }
        let (first, found) = (self.fresh("subquery"), self.fresh("count"));
        let only = nodes::aggregate(
            rows,
            Vec::new(),
            vec![first_value(ident(name), Vec::new()).alias(&first), count(lit(1)).alias(&found)],
        )?;
        self.steps.push(Step::Join(JoinType::Inner, only));
        let is_single = Kernel::by_row("at_most_one", (vec![Type::Integer], &Type::Boolean), false, |a| {
            if a[0].integer() > 1 { Err(too_many_rows()) } else { Ok(true.into()) }
        });
        Ok(Typed::new(nodes::case([(is_single.call(vec![ident(found)]), ident(first))], None), kind))
    }

    fn exists(&mut self, rows: LogicalPlan) -> Result<Typed> {
        let mark = match nodes::outer_columns(&rows).is_empty() {
            true => self.scalar(nodes::limit(rows, 0, Some(1))?, Typed::boolean(true))?.expr,
            false => {
                let name = self.fresh("exists");
                self.steps.push(Step::Mark(name.clone(), rows));
                ident(name)
            }
        };
        Ok(Typed::new(mark.is_not_null(), Type::Boolean))
    }

    /// `array(select ...)`
    pub(super) fn collected(&mut self, query: &ast::Query) -> Result<Typed> {
        let (rows, name) = (self.inner(query, Some(1))?, self.fresh("array"));
        let value = rows.columns[0].value();
        let all = array_agg(value.expr).order_by(rows.order).build().map_err(explain)?;
        let list = self.scalar(
            nodes::aggregate(rows.plan, Vec::new(), vec![all.alias(&name)])?,
            Typed::new(ident(name), value.kind.settled().list()),
        )?;
        self.call("coalesce", vec![list, self.array(Vec::new())?])
    }

    /// The keys of each value here and of its column of the subquery. Those here become columns, which it can refer to.
    fn keys(&mut self, values: Vec<Typed>, columns: &[Column], orders: bool) -> Result<Vec<[Expr; 3]>> {
        let each = |(value, column): (Typed, &Column)| {
            let mut keys = self.comparable(vec![value, column.value()], orders)?;
            let (theirs, own, name) = (keys.remove(1), keys.remove(0), self.fresh("key"));
            let field = theirs.to_field(&schema_of(column)?).map_err(explain)?.1;
            self.steps.push(Step::Compute(name.clone(), own));
            let outer = Expr::OuterReferenceColumn(
                field.as_ref().clone().with_nullable(true).with_name(&name).into(),
                datafusion::common::Column::new_unqualified(&name),
            );
            Ok([ident(name), outer, theirs])
        };
        values.into_iter().zip(columns).map(each).collect()
    }

    /// Whether the comparison holds for any row. As with `or`, it is null where only a null could say.
    fn any_row(&mut self, values: Vec<Typed>, operator: Operator, query: &ast::Query) -> Result<Typed> {
        let rows = self.inner(query, Some(values.len()))?;
        let (keys, plan) = (self.keys(values, &rows.columns, operator != Operator::Eq)?, self.repeatable(rows.plan)?);
        let equal = keys.iter().map(|[_, outer, theirs]| outer.clone().eq(theirs.clone())).collect_vec();
        let (found, unknown) = match (&keys[..], operator) {
            ([[own, outer, theirs]], _) => {
                let kind = outer.get_type(&DFSchema::empty()).map_err(explain)?;
                let mut end = |is_least: bool| {
                    let first = nodes::limit(
                        nodes::sort(plan.clone(), vec![theirs.clone().sort(is_least, false)]),
                        0,
                        Some(1),
                    )?;
                    self.scalar(first, Typed::new(theirs.clone(), Type::Other(kind.clone()))).map(|end| end.expr)
                };
                let found = match operator {
                    Operator::Eq => self.exists(nodes::filter(plan.clone(), equal)?)?.expr,
                    Operator::NotEq => own.clone().not_eq(end(true)?).or(own.clone().not_eq(end(false)?)),
                    _ => datafusion::logical_expr::binary_expr(
                        own.clone(),
                        operator,
                        end(matches!(operator, Operator::Gt | Operator::GtEq))?,
                    ),
                };
                let has_null = self.exists(nodes::filter(plan.clone(), [theirs.clone().is_null()])?)?.expr;
                (found, has_null.or(own.clone().is_null().and(self.exists(plan)?.expr)))
            }
            (_, Operator::Eq) => {
                let unknown = equal.iter().cloned().reduce(Expr::and).map(Expr::is_null);
                (
                    self.exists(nodes::filter(plan.clone(), equal)?)?.expr,
                    self.exists(nodes::filter(plan, unknown)?)?.expr,
                )
            }
            _ => return Err(unsupported(format!("{operator} between several values and a subquery"), "use `exists`")),
        };
        Ok(Typed::new(
            nodes::case([(found, lit(true)), (unknown, Typed::null(Type::Boolean).expr)], Some(lit(false))),
            Type::Boolean,
        ))
    }

    pub(super) fn subquery(&mut self, syntax: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        match syntax {
            Subquery(query) => {
                self.inner(query, Some(1)).and_then(|rows| self.scalar(rows.plan, rows.columns[0].value()))
            }
            Exists { subquery, negated } => self
                .inner(subquery, None)
                .and_then(|rows| self.exists(rows.plan))
                .and_then(|own| self.unless(*negated, own)),
            InSubquery { expr, subquery, negated } => self
                .row(expr)
                .and_then(|values| self.any_row(values, Operator::Eq, subquery))
                .and_then(|own| self.unless(*negated, own)),
            AnyOp { left, compare_op, right, .. } | AllOp { left, compare_op, right } => {
                // Something holds for all if its opposite holds for none.
                let is_all = matches!(syntax, AllOp { .. });
                let operator = comparison(compare_op).and_then(|own| if is_all { own.negate() } else { Some(own) });
                let operator = operator.ok_or_else(|| unsupported(syntax, "`any` and `all` follow a comparison"))?;
                let any = match &**right {
                    Subquery(query) => self.row(left).and_then(|values| self.any_row(values, operator, query))?,
                    list => {
                        let (value, list) = (self.bind(left)?, self.bind(list)?);
                        self.any_item(value, operator, list)?
                    }
                };
                self.unless(is_all, any)
            }
            other => self.bind(other),
        }
    }

    /// Adds steps that keep the rows for which a condition holds. It gives back the parts that need no other step.
    pub(in crate::planner) fn keep(&mut self, syntax: &ast::Expr, clause: &str) -> Result<Vec<Expr>> {
        use ast::Expr::*;
        let (mut parts, mut plain) = (vec![syntax], Vec::new());
        while let Some(part) = parts.pop() {
            let steps = self.steps.len();
            match part {
                Nested(inner) => parts.push(inner),
                BinaryOp { left, op: ast::BinaryOperator::And, right } => parts.extend([&**right, left]),
                Exists { subquery, negated } => {
                    let rows = self.inner(subquery, None)?.plan;
                    self.steps.push(Step::Join(if *negated { JoinType::LeftAnti } else { JoinType::LeftSemi }, rows));
                }
                InSubquery { expr, subquery, negated: false } => {
                    let values = self.row(expr)?;
                    let keyed = self
                        .inner(subquery, Some(values.len()))
                        .and_then(|rows| Ok((self.keys(values, &rows.columns, false)?, rows.plan)));
                    let (keys, rows) = keyed.map_err(|error| placed(error, || part.span()))?;
                    self.steps.push(Step::Join(
                        JoinType::LeftSemi,
                        nodes::filter(rows, keys.into_iter().map(|[_, outer, theirs]| outer.eq(theirs)))?,
                    ));
                }
                _ => match self.bind_condition(part, clause)? {
                    condition if self.steps.len() == steps => {
                        plain.extend(crate::planner::values::conjuncts(condition))
                    }
                    condition => self.steps.push(Step::Filter(condition)),
                },
            }
        }
        Ok(plain)
    }
}

fn schema_of(column: &Column) -> Result<DFSchema> {
    arrow::datatypes::Schema::new(vec![arrow::datatypes::Field::new(&column.id, column.kind.arrow(), true)])
        .try_into()
        .map_err(explain)
}
