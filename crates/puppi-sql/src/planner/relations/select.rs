//! One `select`, clause by clause in the order that they apply.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, ident, lit};
use datafusion::sql::sqlparser::ast::{
    self, Distinct, ExcludeSelectItem, GroupByExpr, OrderByKind, RenameSelectItem, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::groups::{grouped_name, grouping_sets};
use crate::errors::unsupported;
use crate::planner::expressions::{Binder, function_name};
use crate::planner::scope::{self, Column, Match, Relation};
use crate::planner::steps::Step;
use crate::planner::{Planner, Typed, nodes};

/// A column of the result, before it is bound.
struct Item<'s> {
    name: String,
    also: Vec<String>,
    source: Source<'s>,
}

enum Source<'s> {
    Written(&'s ast::Expr),
    /// One of those that `*` stands for.
    Column(Typed),
}

impl<'s> Item<'s> {
    fn of(column: &Column) -> Self {
        Self { name: column.name.clone(), also: column.also.clone(), source: Source::Column(column.value()) }
    }

    /// With no alias, a column keeps its name, also through a cast, and anything else is named as it is written.
    fn unnamed(syntax: &'s ast::Expr, spelling: &dyn Fn(&String) -> String, earlier: &HashSet<String>) -> Self {
        let mut inner = syntax;
        while let ast::Expr::Nested(own) | ast::Expr::Cast { expr: own, .. } = inner {
            inner = own;
        }
        let written = match inner {
            ast::Expr::Identifier(name) => Some(&name.value),
            ast::Expr::CompoundIdentifier(path) => path.last().map(|name| &name.value),
            _ => None,
        };
        let name =
            written.map(spelling).filter(|name| !matches!(syntax, ast::Expr::Cast { .. }) || !earlier.contains(name));
        let text = syntax.to_string();
        let text = (1..)
            .map(|copy| if copy == 1 { text.clone() } else { format!("{text}:{}", copy - 1) })
            .find(|own| !earlier.contains(own));
        let also = if let ast::Expr::Function(call) = inner { vec![function_name(&call.name)] } else { Vec::new() };
        Self { name: name.or(text).unwrap_or_default(), also, source: Source::Written(syntax) }
    }

    fn bind(&self, binder: &mut Binder<'_, 's>) -> Result<Typed> {
        let (syntax, steps) = match &self.source {
            Source::Column(value) => return Ok(value.clone()),
            Source::Written(syntax) => (*syntax, binder.steps.len()),
        };
        let value = binder.bind(syntax)?;
        if binder.steps.len() > steps {
            binder.known.push((syntax, value.clone()));
        }
        Ok(value)
    }
}

/// What PostgreSQL calls a column that has no alias.
pub fn client_name(syntax: &ast::Expr) -> String {
    match syntax {
        ast::Expr::Nested(inner) | ast::Expr::Cast { expr: inner, .. } => client_name(inner),
        ast::Expr::Identifier(name) => name.value.clone(),
        ast::Expr::CompoundIdentifier(path) => path.last().map(|name| name.value.clone()).unwrap_or_default(),
        ast::Expr::Function(call) => function_name(&call.name),
        ast::Expr::Subquery(query) => match query.body.as_select().and_then(|own| own.projection.first()) {
            Some(ast::SelectItem::ExprWithAlias { alias, .. }) => alias.value.clone(),
            Some(ast::SelectItem::UnnamedExpr(inner)) => client_name(inner),
            _ => "?column?".into(),
        },
        ast::Expr::Case { .. } => "case".into(),
        ast::Expr::Exists { .. } => "exists".into(),
        ast::Expr::Extract { .. } => "extract".into(),
        _ => "?column?".into(),
    }
}

/// The item that a position or a name in `group by` or `order by` means.
fn item_at(syntax: &ast::Expr, items: &[Item]) -> Result<Option<usize>> {
    match syntax {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
            let at = digits.parse::<usize>().ok().filter(|own| (1..=items.len()).contains(own));
            at.map(|own| Some(own - 1)).ok_or_else(|| {
                Error::invalid(format!("the query has no column number {digits}"))
                    .hint(format!("it has {}", items.len()))
            })
        }
        ast::Expr::Identifier(name) => {
            Ok(Match::ALL[..2].iter().find_map(|how| items.iter().position(|own| how.holds(&name.value, &own.name))))
        }
        _ => Ok(None),
    }
}

fn expanded<'s>(
    columns: &[Column],
    table: &[ast::Ident],
    options: &'s WildcardAdditionalOptions,
) -> Result<Vec<Item<'s>>> {
    let matching = |how| {
        Some(columns.iter().filter(|own| own.is_of(table, how)).cloned().collect_vec())
            .filter(|all| !all.is_empty() || table.is_empty())
    };
    let mut own = Match::ALL
        .into_iter()
        .find_map(matching)
        .ok_or_else(|| Error::invalid(format!("there is no table {} in `from`", table.iter().join("."))))?;
    own.iter_mut().for_each(|column| column.is_hidden = false);
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let excepted =
        options.opt_except.iter().flat_map(|own| [&own.first_element].into_iter().chain(&own.additional_elements));
    for name in excluded.iter().filter_map(|name| name.0.last()?.as_ident()).chain(excepted) {
        let how = Match::ALL[..2].iter().find(|how| own.iter().any(|column| how.holds(&name.value, &column.name)));
        let how = *how.ok_or_else(|| scope::missing(&own, std::slice::from_ref(name)))?;
        own.retain(|column| !how.holds(&name.value, &column.name));
    }
    let mut items = own.iter().map(Item::of).collect_vec();
    let place =
        |name| scope::require(&own, name).map(|found| own.iter().take_while(|column| column.id != found.id).count());
    for change in options.opt_replace.iter().flat_map(|own| &own.items) {
        items[place(&change.column_name)?].source = Source::Written(&change.expr);
    }
    let renamed = match &options.opt_rename {
        Some(RenameSelectItem::Single(own)) => std::slice::from_ref(own),
        Some(RenameSelectItem::Multiple(all)) => all,
        None => &[],
    };
    for change in renamed {
        items[place(&change.ident)?].name = change.alias.value.clone();
    }
    Ok(items)
}

impl<'a> Planner<'a> {
    fn items<'s>(&self, select: &'s ast::Select, columns: &[Column]) -> Result<Vec<Item<'s>>> {
        let (mut items, mut earlier, mut counted) = (Vec::<Item>::new(), HashSet::new(), 0);
        let exact: HashSet<_> = columns.iter().map(|own| &own.name).collect();
        let spelling = |name: &String| match exact.contains(name) {
            true => name.clone(),
            false => {
                columns.iter().map(|own| &own.name).find(|own| Match::AnyCase.holds(name, own)).unwrap_or(name).clone()
            }
        };
        for item in &select.projection {
            earlier.extend(items[std::mem::replace(&mut counted, items.len())..].iter().map(|own| own.name.clone()));
            match item {
                SelectItem::UnnamedExpr(own) if self.is_for_client() => items.push(Item {
                    name: spelling(&client_name(own)),
                    also: Vec::new(),
                    source: Source::Written(own),
                }),
                SelectItem::UnnamedExpr(own) => items.push(Item::unnamed(own, &spelling, &earlier)),
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.push(Item { name: alias.value.clone(), also: Vec::new(), source: Source::Written(expr) })
                }
                SelectItem::Wildcard(_) if select.from.is_empty() => {
                    return Err(Error::invalid("`select *` needs a table").hint("add `from`"));
                }
                SelectItem::Wildcard(options) => items.extend(expanded(columns, &[], options)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    let table = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect_vec();
                    let fields = || self.spread(&scope::find_any(columns, &table.last()?.value).ok()??.value())?.ok();
                    let fields = |error| {
                        fields()
                            .map(|all| {
                                all.into_iter()
                                    .map(|(name, own)| Item { name, also: Vec::new(), source: Source::Column(own) })
                                    .collect()
                            })
                            .ok_or(error)
                    };
                    items.extend(expanded(columns, &table, options).or_else(fields)?);
                }
                other => return Err(unsupported(other, "name each column")),
            }
        }
        if select.flavor == ast::SelectFlavor::FromFirstNoSelect {
            items.extend(columns.iter().filter(|own| !own.is_hidden).map(Item::of));
        }
        Ok(items)
    }

    pub(super) fn select(&self, select: &ast::Select, order: Option<&ast::OrderBy>) -> Result<Relation> {
        self.planned_select(select, order).or_else(|error| self.known_to_be_empty(select).ok_or(error))
    }

    fn planned_select(&self, select: &ast::Select, order: Option<&ast::OrderBy>) -> Result<Relation> {
        let has_other_clauses = select.top.is_some()
            || select.into.is_some()
            || !select.lateral_views.is_empty()
            || !select.connect_by.is_empty();
        if has_other_clauses || !select.cluster_by.is_empty() || !select.sort_by.is_empty() || select.exclude.is_some()
        {
            return Err(unsupported(select, "use `limit` for `top`, `order by` to sort, and a model for `into`"));
        }
        let Relation { plan, columns, order: incoming } = self.from(&select.from)?;
        let items = self.items(select, &columns)?;
        let mut binder = Binder::new(self, &columns, Some("`where`"));
        binder.aliases = select
            .projection
            .iter()
            .filter_map(|own| {
                if let SelectItem::ExprWithAlias { expr, alias } = own { Some((&alias.value[..], expr)) } else { None }
            })
            .collect();
        (binder.windows, binder.order) = (&select.named_window, incoming.clone());
        let conditions = select.selection.as_ref().map_or(Ok(Vec::new()), |own| binder.keep(own, "`where`"))?;
        let mut plan = self.take(std::mem::take(&mut binder.steps), nodes::filter(plan, conditions)?)?;

        let sets = self.group_keys(&mut binder, &select.group_by, &items, &columns)?;
        binder.plain = None;
        if let Some(condition) = &select.having {
            let conditions = binder.keep(condition, "`having`")?;
            binder.steps.extend(conditions.into_iter().reduce(Expr::and).map(Step::Filter));
        }
        let mut values: Vec<_> = items.iter().map(|item| item.bind(&mut binder)).try_collect()?;
        let qualify = select.qualify.as_ref().map(|own| binder.bind_condition(own, "`qualify`")).transpose()?;
        let mut order = self.sort_keys(&mut binder, order, &items, &values)?;
        let only_first = if let Some(Distinct::On(keys)) = &select.distinct { &keys[..] } else { &[] };
        let key = |own| {
            item_at(own, &items)?
                .map_or_else(|| binder.bind(own), |at| Ok(values[at].clone()))
                .and_then(|own| Ok(self.key(own)?.expr))
        };
        let mut only_first: Vec<_> = only_first.iter().map(key).try_collect()?;
        binder.steps.extend(qualify.map(Step::Filter));

        let Binder { groups, mut steps, .. } = binder;
        let is_grouped = sets.is_some() || !groups.aggregates.is_empty() || select.having.is_some();
        if is_grouped {
            let keys = groups
                .keys
                .iter()
                .filter(|(_, own)| !own.is_constant())
                .map(|key| (key.1.expr.clone(), ident(grouped_name(key))))
                .rev()
                .collect();
            plan = self.grouped(plan, groups, &sets.unwrap_or(vec![Vec::new()]))?;
            let later = values
                .iter_mut()
                .map(|own| &mut own.expr)
                .chain(order.iter_mut().map(|own| &mut own.expr))
                .chain(&mut only_first);
            let mut used: HashSet<_> = later.flat_map(|own| regroup(own, &keys)).collect();
            for step in &mut steps {
                step.value().map(|own| regroup(own, &keys));
                used.extend(step.reads());
            }
            plan.schema().fields().iter().for_each(|field| _ = used.remove(field.name()));
            if let Some(loose) = columns.iter().find(|own| used.contains(&own.id)) {
                return Err(Error::invalid(format!(
                    "the column \"{}\" must be in `group by`, or in an aggregate",
                    loose.name
                ))
                .hint("if a group has only one value of it, use any_value"));
            }
        }
        plan = self.take(steps, plan)?;
        if !only_first.is_empty() {
            only_first.retain(|own| own.as_literal().is_none());
            let (numbered, number) = nodes::numbered(plan, &self.fresh("row"), only_first, order.clone())?;
            plan = nodes::filter(numbered, [number.eq(lit(1_i64))])?;
        }
        let keeps_order = order.is_empty() && !is_grouped && select.distinct.is_none();
        let mut rows = self.finished(
            plan,
            &items,
            values,
            if keeps_order { incoming } else { order },
            select.distinct == Some(Distinct::Distinct),
        )?;
        if !keeps_order {
            rows.plan = nodes::sort(rows.plan, rows.order.clone());
        }
        Ok(rows)
    }

    /// Binds the keys of `group by`, and gives the positions of each set's.
    fn group_keys<'s>(
        &self,
        binder: &mut Binder<'a, 's>,
        clause: &'s GroupByExpr,
        items: &[Item<'s>],
        columns: &[Column],
    ) -> Result<Option<Vec<Vec<usize>>>> {
        let is_key = |item: &&Item<'s>| {
            let mut trial = Binder::new(self, columns, None);
            (trial.aliases, trial.windows) = (binder.aliases.clone(), binder.windows);
            item.bind(&mut trial).is_ok_and(|own| !own.is_constant())
                && trial.groups.aggregates.is_empty()
                && !trial.steps.iter().any(|step| matches!(step, Step::Window(..)))
        };
        let (all, sets) = match clause {
            GroupByExpr::Expressions(none, _) if none.is_empty() => return Ok(None),
            GroupByExpr::Expressions(written, modifiers) => (Vec::new(), grouping_sets(written, modifiers)?),
            GroupByExpr::All(_) => (items.iter().filter(is_key).collect(), vec![Vec::new()]),
        };
        let mut known = Vec::new();
        let mut add = |item: &Item<'s>| {
            let value = binder.before_grouping("`group by`", |binder| {
                binder.known = std::mem::take(&mut known);
                let value = item.bind(binder);
                known = std::mem::take(&mut binder.known);
                value
            })?;
            binder.known = known.clone();
            let keys = &mut binder.groups.keys;
            Ok(keys.iter().position(|(_, own)| own.expr == value.expr).unwrap_or_else(|| {
                keys.push((self.fresh("key"), value));
                keys.len() - 1
            }))
        };
        let all = all.into_iter().map(&mut add).collect::<Result<Vec<_>>>()?;
        // Here a column's name comes before an alias.
        let mut written = |syntax: &'s ast::Expr| match (syntax, item_at(syntax, items)?) {
            (ast::Expr::Value(_), Some(at)) => add(&items[at]),
            (ast::Expr::Identifier(name), Some(at))
                if !matches!(scope::find_any(columns, &name.value), Ok(Some(_))) =>
            {
                add(&items[at])
            }
            _ => add(&Item { name: String::new(), also: Vec::new(), source: Source::Written(syntax) }),
        };
        let each = sets.into_iter().map(|set| {
            set.into_iter().map(&mut written).process_results(|own| all.iter().copied().chain(own).unique().collect())
        });
        each.collect::<Result<_>>().map(Some)
    }

    /// Here an alias comes before a column's name.
    fn sort_keys(
        &self,
        binder: &mut Binder,
        order: Option<&ast::OrderBy>,
        items: &[Item],
        values: &[Typed],
    ) -> Result<Vec<SortExpr>> {
        let keys: Vec<_> = match order.map(|own| &own.kind) {
            None => Vec::new(),
            Some(OrderByKind::All(options)) => {
                values.iter().map(|own| binder.ordering(own.clone(), options)).try_collect()?
            }
            Some(OrderByKind::Expressions(written)) => {
                let by_function = |syntax: &ast::Expr| {
                    items.iter().position(|item| matches!(syntax, ast::Expr::Identifier(name) if item.also.contains(&name.value.to_lowercase())))
                };
                let each = |own: &ast::OrderByExpr| {
                    let value =
                        item_at(&own.expr, items)?.map_or_else(|| binder.bind(&own.expr), |at| Ok(values[at].clone()));
                    binder.ordering(
                        value.or_else(|error| by_function(&own.expr).map(|at| values[at].clone()).ok_or(error))?,
                        &own.options,
                    )
                };
                written.iter().map(each).try_collect()?
            }
        };
        Ok(keys.into_iter().filter(|own| own.expr.as_literal().is_none()).unique_by(|own| own.expr.clone()).collect())
    }

    /// The result's columns, and a column for each key that it is to be sorted by.
    fn finished(
        &self,
        plan: LogicalPlan,
        items: &[Item],
        values: Vec<Typed>,
        mut order: Vec<SortExpr>,
        is_distinct: bool,
    ) -> Result<Relation> {
        let columns = items
            .iter()
            .zip(&values)
            .map(|(item, value)| Column { also: item.also.clone(), ..self.column(&item.name, value.kind.clone()) })
            .collect_vec();
        let selected =
            values.into_iter().zip(&columns).map(|(value, column)| (value.expr, ident(&column.id))).collect_vec();
        let named = selected.iter().zip(&columns).map(|((value, _), column)| value.clone().alias(&column.id));
        let mut plan = if is_distinct {
            self.distinct(nodes::project(plan, named)?, &columns)?
        } else {
            nodes::extend(plan, named)?
        };
        let (computed, mut keys) =
            (selected.into_iter().filter(|(value, _)| value.as_literal().is_none()).rev().collect(), Vec::new());
        for key in &mut order {
            if regroup(&mut key.expr, &computed).iter().any(|name| !nodes::has(&plan, name)) {
                return Err(Error::invalid("`select distinct` can be ordered only by what it selects")
                    .hint("select it too, or use `group by`"));
            }
            if !key.expr.try_as_col().is_some_and(|own| columns.iter().any(|column| column.id == own.name)) {
                let name = self.fresh("order");
                keys.push(std::mem::replace(&mut key.expr, ident(&name)).alias(name));
            }
        }
        plan = nodes::project(plan, columns.iter().map(|own| ident(&own.id)).chain(keys))?;
        Ok(Relation { plan, columns, order })
    }

    /// The `order by` of a body that is no `select`.
    pub(super) fn ordered(&self, rows: Relation, order: Option<&ast::OrderBy>) -> Result<Relation> {
        if order.is_none() {
            return Ok(rows);
        }
        let (items, values) =
            (rows.columns.iter().map(Item::of).collect_vec(), rows.columns.iter().map(Column::value).collect_vec());
        let mut binder = Binder::new(self, &rows.columns, Some("this `order by`"));
        let order = self.sort_keys(&mut binder, order, &items, &values)?;
        let sorted = self.finished(self.take(binder.steps, rows.plan)?, &items, values, order, false)?;
        Ok(Relation { plan: nodes::sort(sorted.plan, sorted.order.clone()), ..sorted })
    }
}

/// Puts the second of each pair in the place of the first, and gives the names of the columns that are then used.
fn regroup(value: &mut Expr, pairs: &HashMap<Expr, Expr>) -> Vec<String> {
    *value = nodes::replaced(std::mem::take(value), |part| pairs.get(part).cloned());
    value.column_refs().into_iter().map(|column| column.name.clone()).collect()
}
