//! `union`, `intersect`, `except` and `values`, which give rows from several places one set of columns.

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};
use itertools::Itertools;
use puppi_core::{Error, Result};

use crate::errors::{explain, unsupported};
use crate::planner::expressions::Binder;
use crate::planner::scope::{self, Column, Relation};
use crate::planner::{Planner, Typed, nodes};
use crate::types::Type;

impl Planner<'_> {
    #[recursive::recursive]
    pub(super) fn body(&self, body: &SetExpr) -> Result<Relation> {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.written_rows(values),
            SetExpr::SetOperation { op, set_quantifier, left, right } => {
                let (mut first, mut parts) = (left, vec![right]);
                while let SetExpr::SetOperation { op: SetOperator::Union, set_quantifier: own, left, right } = &**first
                    && (op, set_quantifier) == (&SetOperator::Union, own)
                {
                    first = left;
                    parts.push(right);
                }
                let mut parts: Vec<_> =
                    parts.into_iter().chain([first]).rev().map(|own| self.body(own)).try_collect()?;
                if matches!(set_quantifier, ByName | AllByName | DistinctByName) {
                    parts = self.by_name(parts)?;
                }
                self.combined(*op, parts, matches!(set_quantifier, All | AllByName))
            }
            other => Err(unsupported(other, "SQL here is read-only, and starts with `select`")),
        }
    }

    /// Each with the columns of all, and nulls in those that it lacks.
    fn by_name(&self, parts: Vec<Relation>) -> Result<Vec<Relation>> {
        let names = parts
            .iter()
            .flat_map(|part| &part.columns)
            .map(|own| own.name.clone())
            .unique_by(|name| name.to_lowercase())
            .collect_vec();
        let each = |part: Relation| {
            let value = |name: &String| {
                Ok((name.clone(), scope::find_any(&part.columns, name)?.map_or(Typed::null(Type::Null), Column::value)))
            };
            self.computed(part.plan.clone(), names.iter().map(value).collect::<Result<Vec<_>>>()?)
        };
        parts.into_iter().map(each).collect()
    }

    pub(super) fn common_kinds(&self, parts: &[&Relation]) -> Result<Vec<Type>> {
        let count = parts.iter().map(|part| part.columns.len()).all_equal_value().map_err(|_| {
            Error::invalid(format!(
                "these queries give {} columns, and must all give as many",
                parts.iter().map(|part| part.columns.len()).join(" and ")
            ))
            .hint("select null for a missing one, or use `union all by name`")
        })?;
        let kind = |at: usize| {
            self.unify_or_text(
                parts.iter().map(|part| part.columns[at].value()).collect(),
                &format!("the column \"{}\"", parts[0].columns[at].name),
            )
        };
        (0..count).map(|at| Ok(kind(at)?.1)).collect()
    }

    /// Its rows in these columns.
    pub(super) fn recast(&self, rows: Relation, columns: &[Column]) -> Result<LogicalPlan> {
        let each = |(own, to): (&Column, &Column)| {
            let value =
                if to.kind == Type::Text { self.to_text(own.value())? } else { self.cast(own.value(), &to.kind)? };
            Ok(value.expr.alias(&to.id))
        };
        nodes::project(rows.plan, rows.columns.iter().zip(columns).map(each).collect::<Result<Vec<_>>>()?)
    }

    fn combined(&self, operator: SetOperator, mut parts: Vec<Relation>, keeps_repeats: bool) -> Result<Relation> {
        let (kinds, names) = (self.common_kinds(&parts.iter().collect_vec())?, parts[0].columns.clone());
        let new_columns = || {
            names
                .iter()
                .zip(&kinds)
                .map(|(own, kind)| Column { also: own.also.clone(), ..self.column(&own.name, kind.clone()) })
                .collect_vec()
        };
        let columns = new_columns();
        let plan = if operator == SetOperator::Union {
            nodes::union(parts.into_iter().map(|part| self.recast(part, &columns)).try_collect()?)?
        } else {
            // To count repeats, each copy of a row is numbered, and must find the copy of its own number.
            let mut side = |columns: &[Column]| {
                let (plan, mut keys): (_, Vec<_>) = (
                    self.recast(parts.remove(0), columns)?,
                    columns.iter().map(|own| Ok(self.key(own.value())?.expr)).collect::<Result<_>>()?,
                );
                if !keeps_repeats {
                    return Ok::<_, Error>((plan, keys));
                }
                let (plan, copy) = nodes::numbered(plan, &self.fresh("copy"), keys.clone(), Vec::new())?;
                keys.push(copy);
                Ok((plan, keys))
            };
            let ((left, own), (right, theirs)) = (side(&columns)?, side(&new_columns())?);
            let kind = if operator == SetOperator::Intersect { JoinType::LeftSemi } else { JoinType::LeftAnti };
            nodes::join(left, kind, right, own.into_iter().zip(theirs).map(|(a, b)| nodes::same(a, b)))?
        };
        Ok(Relation::new(if keeps_repeats { plan } else { self.distinct(plan, &columns)? }, columns))
    }

    fn written_rows(&self, values: &ast::Values) -> Result<Relation> {
        let mut binder = Binder::new(self, &[], Some("`values`"));
        let rows: Vec<_> = values.rows.iter().map(|row| binder.bind_all(&row.content)).try_collect()?;
        let width = rows
            .iter()
            .map(Vec::len)
            .all_equal_value()
            .map_err(|_| Error::invalid("each row of `values` must have as many values"))?;
        self.rows_of(
            self.take(binder.steps, nodes::one_row())?,
            (1..=width).map(|at| format!("column{at}")).collect(),
            rows,
        )
    }

    /// These rows, whose values are constants or are computed from the one row of `input`.
    pub(super) fn rows_of(&self, input: LogicalPlan, names: Vec<String>, rows: Vec<Vec<Typed>>) -> Result<Relation> {
        let (mut columns, mut cells) = (Vec::new(), vec![Vec::new(); rows.len()]);
        for (at, name) in names.iter().enumerate() {
            let (values, kind) =
                self.unify(rows.iter().map(|row| row[at].clone()).collect(), "a column of `values`")?;
            cells.iter_mut().zip(values).for_each(|(row, value)| row.push(value.expr));
            columns.push(self.column(name, kind));
        }
        let named = |plan: LogicalPlan, values: Vec<Expr>| {
            nodes::project(plan, values.into_iter().zip(&columns).map(|(value, own)| value.alias(&own.id)))
        };
        let plan = if cells.is_empty() {
            nodes::limit(
                named(input, columns.iter().map(|own| Typed::null(own.kind.clone()).expr).collect())?,
                0,
                Some(0),
            )?
        } else if cells.len() > 1 && cells.iter().flatten().all(|cell| cell.as_literal().is_some()) {
            let table = LogicalPlanBuilder::values(cells).and_then(LogicalPlanBuilder::build).map_err(explain)?;
            named(table.clone(), nodes::columns(&table).collect())?
        } else {
            nodes::union(cells.into_iter().map(|row| named(input.clone(), row)).try_collect()?)?
        };
        Ok(Relation::new(plan, columns))
    }
}
