//! The `from` clause: tables, functions that give rows, and joins.

use datafusion::catalog::TableFunctionArgs;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, JoinType, Operator};
use datafusion::sql::sqlparser::ast::{
    self, Ident, JoinConstraint, JoinOperator, Spanned, TableAlias, TableFactor, TableWithJoins,
};
use itertools::Itertools;
use puppi_core::columns::encoding::Encoding;
use puppi_core::{Error, Result};

use crate::errors::{explain, placed, unsupported};
use crate::planner::expressions::{Binder, function_name, positional};
use crate::planner::lateral::Outer;
use crate::planner::scope::{self, Column, Relation};
use crate::planner::{Planner, Source, Typed, nodes};
use crate::query::table_name;
use crate::types::{Json, Type};

impl Planner<'_> {
    pub(super) fn from(&self, tables: &[TableWithJoins]) -> Result<Relation> {
        let Some((first, rest)) = tables.split_first() else { return Ok(Relation::new(nodes::one_row(), Vec::new())) };
        rest.iter().try_fold(self.joined(first)?, |left, next| {
            let right = self.inside(left.columns[..].into()).joined(next)?;
            self.join(left, JoinType::Inner, right, &JoinConstraint::None)
        })
    }

    fn joined(&self, tables: &TableWithJoins) -> Result<Relation> {
        tables.joins.iter().try_fold(self.table(&tables.relation)?, |left, next| {
            use JoinOperator::*;
            let (kind, constraint) = match &next.join_operator {
                Join(on) | Inner(on) | CrossJoin(on) => (JoinType::Inner, on),
                Left(on) | LeftOuter(on) => (JoinType::Left, on),
                Right(on) | RightOuter(on) => (JoinType::Right, on),
                FullOuter(on) => (JoinType::Full, on),
                Semi(on) | LeftSemi(on) => (JoinType::LeftSemi, on),
                Anti(on) | LeftAnti(on) => (JoinType::LeftAnti, on),
                RightSemi(on) => return self.join(self.table(&next.relation)?, JoinType::LeftSemi, left, on),
                RightAnti(on) => return self.join(self.table(&next.relation)?, JoinType::LeftAnti, left, on),
                _ => {
                    return Err(placed(
                        unsupported(next, "use `left join lateral (... order by ... limit 1) on true`"),
                        || next.span(),
                    ));
                }
            };
            let is_apart =
                matches!(next.relation, TableFactor::Derived { lateral: false, .. }) && !self.dialect.own_types;
            let right = if is_apart {
                self.table(&next.relation)?
            } else {
                self.inside(left.columns[..].into()).table(&next.relation)?
            };
            self.join(left, kind, right, constraint).map_err(|error| placed(error, || next.span()))
        })
    }

    fn join(
        &self,
        mut left: Relation,
        kind: JoinType,
        mut right: Relation,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let mut columns = [&left.columns[..], &right.columns].concat();
        let shared = match constraint {
            JoinConstraint::Using(names) => {
                names.iter().filter_map(|name| name.0.last()?.as_ident().cloned()).collect()
            }
            JoinConstraint::Natural => {
                let own = left
                    .columns
                    .iter()
                    .filter(|own| !own.is_hidden && !matches!(scope::find_any(&right.columns, &own.name), Ok(None)));
                own.map(|own| Ident::new(&own.name)).collect()
            }
            _ => Vec::new(),
        };
        let (mut on, mut keys, mut merged) = (Vec::new(), Vec::new(), Vec::new());
        for name in &shared {
            let (own, theirs) = (scope::require(&left.columns, name)?, scope::require(&right.columns, name)?);
            on.push(self.compare(own.value(), Operator::Eq, theirs.value())?.expr);
            keys.push(if kind == JoinType::Full {
                let value = self.call("coalesce", vec![own.value(), theirs.value()])?;
                let key = self.column(&own.name, value.kind);
                merged.push(value.expr.alias(&key.id));
                key
            } else {
                // It is one side's column itself, so `group by` takes the two names for one key.
                let side = if kind == JoinType::Right { theirs } else { own };
                Column { id: side.id.clone(), ..self.column(&own.name, side.kind.clone()) }
            });
            columns
                .iter_mut()
                .filter(|column| column.id == own.id || column.id == theirs.id)
                .for_each(|column| column.is_hidden = true);
        }
        for (at, column) in columns.iter_mut().enumerate() {
            column.is_optional |= kind == JoinType::Full
                || kind == if at < left.columns.len() { JoinType::Right } else { JoinType::Left };
        }
        let mut after = Vec::new();
        if let JoinConstraint::On(condition) = constraint {
            let mut binder = Binder::new(self, &columns, Some("`on`"));
            on = match kind {
                JoinType::Inner => binder.keep(condition, "`on`")?,
                _ => crate::planner::values::conjuncts(binder.bind_condition(condition, "`on`")?),
            };
            // A subquery in an outer join is computed on the side whose columns it uses.
            for step in binder.steps {
                let uses = |side: &Relation| step.reads().iter().any(|name| nodes::has(&side.plan, name));
                match (uses(&left), uses(&right)) {
                    _ if kind == JoinType::Inner => after.push(step),
                    (_, false) => left.plan = self.take(vec![step], left.plan)?,
                    (false, true) => right.plan = self.take(vec![step], right.plan)?,
                    _ => {
                        return Err(unsupported(
                            "a subquery that uses both sides of an outer join",
                            "join `lateral` a subquery that has the condition",
                        ));
                    }
                }
            }
        }
        if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            (columns, keys) = (left.columns, Vec::new());
        }
        let outer = Outer::new(self, left.plan, &right.plan);
        if outer.is_used() && matches!(kind, JoinType::Right | JoinType::Full) {
            return Err(Error::invalid("the right side of a right or full join cannot use the left side's columns")
                .hint("use a left join"));
        }
        let plan = self.take(after, outer.join(kind, &right.plan, on)?)?;
        Ok(Relation::new(nodes::extend(plan, merged)?, [keys, columns].concat()))
    }

    fn table(&self, table: &TableFactor) -> Result<Relation> {
        let rows = match table {
            TableFactor::Table { name, alias, args: None, sample: None, version: None, .. } => {
                self.named_table(name, alias.as_ref())
            }
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality,
                ..
            }
            | TableFactor::Function { name, alias, args, with_ordinality, .. } => positional(args)
                .and_then(|given| self.function_rows(&function_name(name), &given, *with_ordinality, alias.as_ref())),
            TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. } => {
                self.function_rows("unnest", &array_exprs.iter().collect_vec(), *with_ordinality, alias.as_ref())
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => {
                self.query(subquery).and_then(|rows| rows.named(None, alias.as_ref()))
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => self.joined(table_with_joins),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.joined(table_with_joins).and_then(|rows| rows.named(None, alias.as_ref()))
            }
            TableFactor::Pivot { .. } => {
                Err(unsupported("`pivot`", "give each column an aggregate with `filter (where ...)`"))
            }
            TableFactor::Unpivot { .. } => Err(unsupported("`unpivot`", "join `lateral (values ('a', a), ('b', b))`")),
            other => Err(unsupported(other, "to sample rows, filter by random()")),
        };
        rows.map_err(|error| placed(error, || table.span()))
    }

    pub(super) fn named_table(&self, name: &ast::ObjectName, alias: Option<&TableAlias>) -> Result<Relation> {
        let written = table_name(name);
        let rows = match self.cte(name)? {
            Some(rows) => rows,
            None => self.system_table(&written).unwrap_or_else(|| self.stored_table(&written))?,
        };
        rows.named(Some(&written), alias)
    }

    pub(super) fn stored_table(&self, name: &str) -> Result<Relation> {
        let Source { rows, table } = (self.context.source)(name)?;
        let scan = nodes::scan(name, rows)?;
        let encodings = table.sql_columns().iter().map(|own| Some(own.encoding)).chain(std::iter::repeat(None));
        let each = |((column, field), encoding): ((Expr, &arrow::datatypes::FieldRef), Option<Encoding>)| {
            let value = Typed::of_field(column, field);
            let is_mixed = || table.observed().column(field.name()).is_some_and(|own| own.types.len() > 1);
            let kind = if encoding == Some(Encoding::Json) {
                Type::Json(if is_mixed() { Json::Mixed } else { Json::Document })
            } else if encoding == Some(Encoding::Real) {
                Type::Real
            } else {
                value.kind.clone()
            };
            (field.name().clone(), value.with_kind(kind))
        };
        self.computed(scan.clone(), nodes::columns(&scan).zip(scan.schema().fields()).zip(encodings).map(each))
    }

    fn function_rows(
        &self,
        name: &str,
        given: &[&ast::Expr],
        is_numbered: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let mut binder = Binder::new(self, &[], Some("a function in `from`"));
        let series = self.context.state.table_functions().get(name).filter(|_| !is_numbered);
        let bounds = series
            .and_then(|_| binder.bind_all(given.iter().copied()).ok())
            .filter(|all| (1..=3).contains(&all.len()) && all.iter().all(|own| own.as_integer().is_some()));
        let mut rows = match series.zip(bounds) {
            // A series of constant integers is made as it is read, however long it is.
            Some((series, bounds)) => {
                let bounds = bounds.into_iter().map(|own| own.expr).collect_vec();
                let scan = nodes::scan(
                    &format!("{name}()"),
                    provider_as_source(
                        series
                            .create_table_provider_with_args(TableFunctionArgs::new(&bounds, self.context.state))
                            .map_err(explain)?,
                    ),
                )?;
                self.computed(
                    scan.clone(),
                    nodes::columns(&scan).map(|own| ("value".into(), Typed::new(own, Type::Integer))),
                )?
            }
            None => {
                binder.steps.clear();
                let mut lists = binder.lists(name, given)?;
                if is_numbered {
                    let lengths = lists.iter().map(|(_, list)| self.call("len", vec![list.clone()])).try_collect()?;
                    lists.push((
                        "ordinality".into(),
                        self.call("_generate_series", vec![Typed::integer(1), self.call("greatest", lengths)?])?,
                    ));
                }
                let items = lists.into_iter().map(|(name, list)| (name, binder.unnested(list))).collect_vec();
                let items = if let [(_, only)] = &items[..]
                    && name == "unnest"
                {
                    self.spread(only).unwrap_or(Ok(items))?
                } else {
                    items
                };
                self.computed(self.take(binder.steps, nodes::one_row())?, items)?
            }
        };
        // The one column of such a function also goes by its name, and by its alias.
        let is_alone = rows.columns.len() == 1 + usize::from(is_numbered);
        if let Some(Column { name: own, also, .. }) = rows.columns.first_mut().filter(|_| is_alone) {
            *also =
                [name, own].into_iter().chain(alias.map(|alias| &alias.name.value[..])).map(str::to_owned).collect();
            if !name.starts_with("json") && (own != "value" || self.dialect.own_types) {
                *own = alias.filter(|_| !self.dialect.own_types).map_or(name, |alias| &alias.name.value).to_owned();
            }
        }
        let mut rows = rows.named(Some(name), alias)?;
        // In PostgreSQL the alias stands for the value, and not for a row, even where the column has another name.
        if let [only] = &mut rows.columns[..]
            && !self.dialect.own_types
        {
            only.also.extend(only.table.clone());
        }
        Ok(rows)
    }

    /// The fields of a struct.
    pub(in crate::planner) fn spread(&self, value: &Typed) -> Option<Result<Vec<(String, Typed)>>> {
        let Type::Other(arrow::datatypes::DataType::Struct(fields)) = &value.kind else { return None };
        let field =
            |name: &String| Ok((name.clone(), self.native_named("get_field", vec![value.clone(), Typed::text(name)])?));
        Some(fields.iter().map(|own| field(own.name())).collect())
    }
}
