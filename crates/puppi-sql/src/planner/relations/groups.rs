//! `group by` and `distinct`.

use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, ident, lit};
use datafusion::sql::sqlparser::ast::{self, GroupByWithModifier};
use itertools::Itertools;
use puppi_core::{Error, Result};

use crate::errors::{explain, unsupported};
use crate::planner::expressions::Groups;
use crate::planner::scope::Column;
use crate::planner::{Planner, Typed, nodes, totals};
use crate::types::Type;

const MOST_SETS: usize = 4096;

/// Each set of keys that `group by` asks for.
pub fn grouping_sets<'s>(
    written: &'s [ast::Expr],
    modifiers: &[GroupByWithModifier],
) -> Result<Vec<Vec<&'s ast::Expr>>> {
    type Sets<'s> = Vec<Vec<&'s ast::Expr>>;
    let too_many = || {
        Error::invalid(format!("`group by` has more than {MOST_SETS} sets, which is the limit"))
            .hint("list those that you need in `grouping sets`")
    };
    let rollup = |parts: Sets<'s>| (0..=parts.len()).rev().map(|count| parts[..count].concat()).collect_vec();
    let cube = |parts: Sets<'s>| {
        (parts.len() <= 12)
            .then(|| parts.into_iter().powerset().map(|own| own.concat()).collect_vec())
            .ok_or_else(too_many)
    };
    let lists = |all: &'s [Vec<ast::Expr>]| all.iter().map(|own| own.iter().collect()).collect_vec();
    let each = written.iter().map(|own| match own {
        ast::Expr::Rollup(parts) => Ok(rollup(lists(parts))),
        ast::Expr::Cube(parts) => cube(lists(parts)),
        ast::Expr::GroupingSets(sets) => Ok(lists(sets)),
        ast::Expr::Tuple(parts) => Ok(vec![parts.iter().collect()]),
        other => Ok(vec![vec![other]]),
    });
    match modifiers {
        [] => each.into_iter().try_fold(vec![Vec::new()], |all: Sets, own| {
            let all =
                all.into_iter().cartesian_product(own?).map(|(a, b)| [a, b].concat()).take(MOST_SETS + 1).collect_vec();
            if all.len() > MOST_SETS { Err(too_many()) } else { Ok(all) }
        }),
        [GroupByWithModifier::Rollup] => Ok(rollup(written.iter().map(|own| vec![own]).collect())),
        [GroupByWithModifier::Cube] => cube(written.iter().map(|own| vec![own]).collect()),
        [other, ..] => Err(unsupported(other, "use `group by grouping sets (...)`")),
    }
}

/// A key that is a column keeps its name, so that a subquery after the grouping can refer to it.
pub fn grouped_name((name, value): &(String, Typed)) -> &str {
    value.expr.try_as_col().map_or(name, |column| &column.name)
}

impl Planner<'_> {
    /// `sets` has the positions of each set's keys. The result has each key under its [`grouped_name`], and the aggregates.
    pub(super) fn grouped(&self, input: LogicalPlan, groups: Groups, sets: &[Vec<usize>]) -> Result<LogicalPlan> {
        let Groups { keys, aggregates, groupings, steps } = groups;
        let mut aggregates = aggregates.into_iter().map(|(call, name)| (name, call)).collect_vec();
        let mut compared: Vec<_> = keys
            .iter()
            .map(|(name, value)| Ok((name.clone(), self.key(value.clone())?.expr)))
            .collect::<Result<_>>()?;
        let mut input = self.take(steps, input)?;
        let mut shown = aggregates
            .iter()
            .map(|(name, _)| name)
            .chain(groupings.iter().map(|(name, _)| name))
            .map(ident)
            .collect_vec();
        if sets.len() > 1 {
            if !keys.is_empty() && !keys.iter().any(|(_, value)| matches!(value.kind, Type::Interval | Type::Json(_))) {
                input = self.grouped_once(input, &mut compared, &mut aggregates, &mut shown)?;
            }
            let (is_row, set) = (self.fresh("row"), self.fresh("set"));
            input = self.in_each_set(input, &mut compared, sets, [&is_row, &set])?;
            for (_, call) in &mut aggregates {
                if let Expr::AggregateFunction(own) = call {
                    own.params.filter = [ident(&is_row)]
                        .into_iter()
                        .chain(own.params.filter.take().map(|own| *own))
                        .reduce(Expr::and)
                        .map(Box::new);
                }
            }
            compared.push((set.clone(), ident(set)));
        }
        let set = compared.last().filter(|_| sets.len() > 1).map_or(lit(0_i64), |(name, _)| ident(name));
        for ((name, places), value) in groupings.iter().zip(&mut shown[aggregates.len()..]) {
            let bits =
                |set: &Vec<usize>| lit(places.iter().fold(0_i64, |all, at| all << 1 | i64::from(!set.contains(at))));
            *value = nodes::case(sets.iter().zip(0_i64..).map(|(own, at)| (set.clone().eq(lit(at)), bits(own))), None)
                .alias(name);
        }
        let mut calls = aggregates.into_iter().map(|(name, call)| call.alias(name)).collect_vec();
        for key @ (name, value) in &keys {
            let own = match value.kind {
                Type::Null => Typed::null(Type::Null).expr,
                // Its key is not a value of its type, so the group shows one of those that it has.
                Type::Interval | Type::Json(_) => {
                    let first = self.fresh("first");
                    calls.push(first_value(value.expr.clone(), Vec::new()).alias(&first));
                    nodes::case([(ident(name).is_not_null(), ident(first))], None)
                }
                _ => ident(name),
            };
            shown.push(own.alias(grouped_name(key)));
        }
        if compared.is_empty() && calls.is_empty() {
            return Ok(nodes::one_row());
        }
        let names = compared.iter().map(|(name, _)| ident(name)).collect();
        let input = nodes::extend(input, compared.into_iter().take(keys.len()).map(|(name, value)| value.alias(name)))?;
        nodes::project(nodes::aggregate(input, names, calls)?, shown)
    }

    /// Groups by all the keys, where the sets can then be made from those groups, which are fewer than the rows.
    fn grouped_once(
        &self,
        input: LogicalPlan,
        keys: &mut [(String, Expr)],
        aggregates: &mut [(String, Expr)],
        shown: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let with_parts = |(_, call): &(String, Expr)| match call {
            Expr::AggregateFunction(own) if totals::has_parts(own) && !own.params.distinct => {
                Some((self.fresh("part"), own.clone()))
            }
            _ => None,
        };
        let Some(parts) = aggregates.iter().map(with_parts).collect::<Option<Vec<_>>>() else { return Ok(input) };
        let as_column = |(_, key): &mut (String, Expr)| {
            let name = self.fresh("key");
            std::mem::replace(key, ident(&name)).alias(name)
        };
        let input = nodes::extend(input, keys.iter_mut().map(as_column).collect_vec())?;
        let calls = parts.iter().map(|(name, call)| Expr::AggregateFunction(call.clone()).alias(name)).collect();
        let groups = nodes::aggregate(input, keys.iter().map(|(_, key)| key.clone()).collect(), calls)?;
        for (((part, call), (name, total)), value) in parts.iter().zip(aggregates).zip(shown) {
            let kind = groups.schema().field_with_unqualified_name(part).map_err(explain)?.data_type();
            *total = Expr::AggregateFunction(totals::of_parts(call, ident(part)));
            *value = totals::whole(call, ident(&*name), kind).alias(&*name);
        }
        Ok(groups)
    }

    /// Each row once for each set, whose number is in `set`. A key becomes null in the sets that leave it out. If there are
    /// no rows, a set with no keys still gets one, in which `is_row` is null.
    fn in_each_set(
        &self,
        input: LogicalPlan,
        keys: &mut [(String, Expr)],
        sets: &[Vec<usize>],
        [is_row, set]: [&str; 2],
    ) -> Result<LogicalPlan> {
        let row = |(own, number): (&Vec<usize>, i64)| {
            [Typed::integer(number)]
                .into_iter()
                .chain((0..keys.len()).map(|at| Typed::boolean(own.contains(&at))))
                .collect()
        };
        let table = self.rows_of(
            nodes::one_row(),
            vec!["set".into(); keys.len() + 1],
            sets.iter().zip(0..).map(row).collect(),
        )?;
        let (number, has_key) =
            (table.columns[0].value().expr, table.columns[1..].iter().map(|own| own.value().expr).collect_vec());
        let mut values = vec![lit(true).alias(is_row)];
        for ((_, key), is_in_set) in keys.iter_mut().zip(&has_key) {
            let name = self.fresh("key");
            values.push(std::mem::replace(key, nodes::case([(is_in_set.clone(), ident(&name))], None)).alias(name));
        }
        let joined = nodes::join(
            nodes::extend(table.plan, [number.alias(set)])?,
            JoinType::Left,
            nodes::extend(input, values)?,
            [],
        )?;
        nodes::filter(joined, [ident(is_row).is_not_null().or(!has_key.into_iter().fold(lit(false), Expr::or))])
    }

    pub(super) fn distinct(&self, input: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
        let keys = columns.iter().map(|own| (self.fresh(&own.name), own.value())).collect_vec();
        let all = (0..keys.len()).collect();
        if keys.is_empty() {
            nodes::limit(input, 0, Some(1))
        } else {
            self.grouped(input, Groups { keys, ..Groups::default() }, &[all])
        }
    }
}
