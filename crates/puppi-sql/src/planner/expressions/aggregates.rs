//! Aggregates, of a group or of a window. Each is made of a few of DataFusion's, on values that those get right.

use std::sync::Arc;

use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr, ident};
use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::windows::{Over, null_treatment};
use super::{Binder, calls};
use crate::corrections::can_fail;
use crate::errors::unsupported;
use crate::functions::numbers;
use crate::planner::values::cannot_take;
use crate::planner::{Typed, nodes};
use crate::types::{DIGITS, Decimal, Json, Type};

pub const AGGREGATES: &[&str] = &[
    "count",
    "count_if",
    "countif",
    "sum",
    "avg",
    "mean",
    "product",
    "min",
    "max",
    "arg_min",
    "arg_max",
    "argmin",
    "argmax",
    "min_by",
    "max_by",
    "any_value",
    "arbitrary",
    "first",
    "last",
    "bool_and",
    "bool_or",
    "every",
    "array_agg",
    "list",
    "string_agg",
    "group_concat",
    "listagg",
    "json_agg",
    "jsonb_agg",
    "json_group_array",
    "json_object_agg",
    "jsonb_object_agg",
    "json_group_object",
    "median",
    "mode",
    "percentile_cont",
    "percentile_disc",
    "quantile_cont",
    "quantile_disc",
    "quantile",
    "variance",
    "approx_count_distinct",
    "grouping",
    "grouping_id",
];

/// What a call says beside its arguments.
#[derive(Clone, Default)]
struct Clauses {
    distinct: bool,
    filter: Option<Expr>,
    order: Vec<SortExpr>,
    nulls: Option<NullTreatment>,
    over: Option<Over>,
}

impl Clauses {
    /// For an aggregate that neither order nor repeats can change.
    fn as_set(&self) -> Self {
        Self { distinct: false, ..self.unordered() }
    }

    fn unordered(&self) -> Self {
        Self { order: Vec::new(), ..self.clone() }
    }

    fn only(&self, condition: Expr) -> Self {
        Self { filter: self.filter.iter().cloned().chain([condition]).reduce(Expr::and), ..self.clone() }
    }

    fn given(&self, value: &Typed) -> Self {
        self.only(value.expr.clone().is_not_null())
    }
}

impl Binder<'_, '_> {
    pub(super) fn aggregate(&mut self, name: &str, call: &ast::Function) -> Result<Typed> {
        self.check_allows(name, call)?;
        let over = call.over.as_ref().map(|window| self.over(window)).transpose()?;
        // An aggregate's arguments are computed before the rows are grouped, and a window's after.
        let bound = match over {
            Some(_) => self.aggregate_arguments(call),
            None => self.before_grouping("an aggregate's argument", |this| this.aggregate_arguments(call)),
        };
        let (given, clauses, is_descending) = bound?;
        if over.is_none()
            && !given.is_empty()
            && given.iter().all(|own| own.expr.contains_outer() && !own.expr.any_column_refs())
        {
            return Err(unsupported(call, "an aggregate of an outer query's columns belongs in that query"));
        }
        self.composed(name, given, &Clauses { over, ..clauses }, Typed::boolean(is_descending))
    }

    pub(in crate::planner) fn before_grouping<T>(
        &mut self,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (plain, known) = (self.plain.replace(clause), std::mem::take(&mut self.known));
        std::mem::swap(&mut self.steps, &mut self.groups.steps);
        let bound = bind(self);
        std::mem::swap(&mut self.steps, &mut self.groups.steps);
        (self.plain, self.known) = (plain, known);
        bound
    }

    /// The values of `within group` come first. The last says whether they are in descending order.
    fn aggregate_arguments(&mut self, call: &ast::Function) -> Result<(Vec<Typed>, Clauses, bool)> {
        let FunctionArguments::List(list) = &call.args else {
            return Err(unsupported(call, "give it arguments in brackets"));
        };
        let mut clauses = Clauses {
            distinct: list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
            nulls: null_treatment(call),
            ..Clauses::default()
        };
        let mut order = &[][..];
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(own) => order = own,
                FunctionArgumentClause::IgnoreOrRespectNulls(_) => {}
                other => return Err(unsupported(other, "an aggregate takes `distinct`, `order by` and `filter`")),
            }
        }
        let is_ordered_set =
            !["string_agg", "listagg", "array_agg"].contains(&calls::function_name(&call.name).as_str());
        let (within, order) = if is_ordered_set || call.within_group.is_empty() {
            (&call.within_group[..], order)
        } else {
            (&[][..], &call.within_group[..])
        };
        let given = match &list.args[..] {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => Vec::new(),
            [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table))] => {
                vec![self.whole_row(&table.0.iter().filter_map(|part| part.as_ident().cloned()).collect_vec())?]
            }
            _ => self.bind_all(within.iter().map(|own| &own.expr).chain(calls::arguments(call)?))?,
        };
        clauses.order =
            if order.is_empty() && call.over.is_none() { self.order.clone() } else { self.bind_order(order)? };
        clauses.filter = call.filter.as_ref().map(|own| self.bind_condition(own, "`filter`")).transpose()?;
        if call.over.is_some() && !clauses.order.is_empty() {
            return Err(unsupported(call, "put the order in `over`"));
        }
        // The rows that `filter` leaves out must not make an argument fail.
        let guard = |own: Typed| match &clauses.filter {
            Some(condition) if can_fail(&own.expr) => {
                Typed::new(nodes::case([(condition.clone(), own.expr)], None), own.kind)
            }
            _ => own,
        };
        Ok((given.into_iter().map(guard).collect(), clauses, within.iter().any(|own| own.options.asc == Some(false))))
    }

    /// DataFusion's aggregate of this name.
    fn of(&mut self, name: &str, given: Vec<Typed>, clauses: &Clauses) -> Result<Typed> {
        let function: Arc<AggregateUDF> =
            self.context.state.aggregate_functions().get(name).ok_or_else(|| cannot_take(name, &given))?.clone();
        let refusal = cannot_take(name, &given);
        let (call, field) =
            self.coerced(given, |values| function.call(values)).map_err(|error| refusal.caused_by(error))?;
        let Expr::AggregateFunction(AggregateFunction { params, .. }) = call else {
            return Ok(Typed::of_field(call, &field));
        };
        let Clauses { distinct, filter, order, nulls, over } = clauses.clone();
        let call = AggregateFunction::new_udf(function, params.args, distinct, filter.map(Box::new), order, nulls);
        if let Some(over) = over {
            return Ok(Typed::of_field(self.aggregate_over(call, field.data_type(), over), &field));
        }
        let own =
            self.groups.aggregates.entry(Expr::AggregateFunction(call)).or_insert_with(|| self.planner.fresh(name));
        Ok(Typed::of_field(ident(&*own), &field))
    }

    fn count(&mut self, value: Option<&Typed>, clauses: &Clauses) -> Result<Typed> {
        let counted = match value {
            Some(own) if clauses.distinct || own.kind == Type::Null => self.key(own.clone())?,
            other => other.cloned().unwrap_or(Typed::integer(1)),
        };
        self.of("count", vec![counted], &clauses.unordered())
    }

    /// DataFusion's sum wraps, so it is given ten more digits than the values can have.
    fn sum(&mut self, value: &Typed, clauses: &Clauses) -> Result<Typed> {
        let value = self.as_number(
            if value.kind == Type::Boolean { self.cast(value.clone(), &Type::Integer)? } else { value.clone() },
            &Type::Null,
        )?;
        match value.kind.exact() {
            Some(own) => {
                let room = Decimal {
                    precision: if own.precision > 28 { own.precision.clamp(39, DIGITS - 10) } else { own.precision },
                    ..own
                };
                let total = self.of("sum", vec![self.cast(value, &Type::Decimal(room))?], &clauses.unordered())?;
                Ok(total.with_kind(Type::Decimal(Decimal { precision: room.precision + 10, ..room })))
            }
            None if value.kind.is_float() => {
                self.of("sum", vec![if clauses.distinct { self.key(value)? } else { value }], &clauses.unordered())
            }
            None if value.kind == Type::Interval && !clauses.distinct => {
                let part = |at| {
                    self.expand(&format!("(_interval_parts($1))[{at}]"), vec![value.clone()])
                        .and_then(|own| self.sum(&own, clauses))
                };
                let totals = (1..=3).map(part).try_collect()?;
                self.expand("_interval_of($1::bigint, $2::bigint + trunc($3 / 8.64e18)::bigint * 100000, ($3 % 8.64e18)::bigint)", totals)
            }
            None => Err(cannot_take("sum", &[value])),
        }
    }

    /// The value of the row whose `by` is the least or the greatest.
    fn extreme(&mut self, function: &str, value: &Typed, by: Option<&Typed>, clauses: &Clauses) -> Result<Typed> {
        let (clauses, kind) = (clauses.as_set(), value.kind.clone().settled());
        let rank = |this: &Self, own: &Typed| match own.kind.is_float() {
            true => Ok(Typed::new(numbers::float_to_rank().call(vec![own.expr.clone()]), Type::Integer)),
            false => this.key(own.clone()),
        };
        let found = match (by, &kind) {
            (_, Type::Null) => self.count(None, &clauses).map(|_| Typed::null(Type::Null))?,
            (None, Type::Real | Type::Float) => Typed::new(
                numbers::rank_to_float().call(vec![self.of(function, vec![rank(self, value)?], &clauses)?.expr]),
                kind.clone(),
            ),
            (Some(_), _) | (None, Type::Interval | Type::Json(_)) => {
                let pair = self.native_named("struct", vec![rank(self, by.unwrap_or(value))?, value.clone()])?;
                let best = self.of(function, vec![pair], &clauses.given(value).given(by.unwrap_or(value)))?;
                self.native_named("get_field", vec![best, Typed::text("c1")])?
            }
            (None, _) => self.of(function, vec![value.clone()], &clauses)?,
        };
        Ok(found.with_kind(if kind == Type::JSON { Type::Json(Json::Chosen) } else { kind }))
    }

    fn collect(&mut self, value: &Typed, clauses: &Clauses) -> Result<Typed> {
        let value = if value.kind == Type::Null { Typed::null(Type::Text) } else { value.clone() };
        let order = if clauses.distinct && clauses.order.is_empty() && clauses.over.is_none() {
            vec![self.key(value.clone())?.expr.sort(true, false)]
        } else {
            clauses.order.clone()
        };
        let all = self
            .of("array_agg", vec![value.clone()], &Clauses { distinct: false, order, ..clauses.clone() })?
            .with_kind(value.kind.settled().list());
        if clauses.distinct { self.call("_distinct", vec![all]) } else { Ok(all) }
    }

    fn composed(&mut self, name: &str, given: Vec<Typed>, clauses: &Clauses, is_descending: Typed) -> Result<Typed> {
        let own_types = self.dialect.own_types;
        match (name, &given[..]) {
            ("count", [] | [_]) => self.count(given.first(), clauses),
            ("approx_count_distinct" | "approx_distinct", [value]) => {
                self.count(Some(value), &Clauses { distinct: true, ..clauses.clone() })
            }
            ("count_if" | "countif", [value]) => {
                let value = Typed::new(self.truth(value.clone(), name)?, Type::Boolean);
                if own_types {
                    self.composed("sum", vec![value], clauses, is_descending)
                } else {
                    self.count(None, &clauses.only(value.expr))
                }
            }
            ("count", [first, ..]) if !clauses.distinct => {
                self.count(Some(first), &given.iter().fold(clauses.clone(), |all, own| all.given(own)))
            }
            ("avg" | "mean", [value]) if matches!(value.kind, Type::Date | Type::Timestamp(_)) => {
                let since = self.composed(
                    name,
                    vec![self.expand("$1::timestamp - timestamp 'epoch'", given.clone())?],
                    clauses,
                    is_descending,
                )?;
                self.expand("timestamp 'epoch' + $1", vec![since])
            }
            ("avg" | "mean" | "median", [value]) if value.kind.is_text() => Err(cannot_take(name, &given)),
            ("sum", [value]) => {
                let total = self.sum(value, clauses)?;
                match value.kind {
                    Type::Integer | Type::Boolean | Type::Null => self.cast(total, &Type::Integer),
                    Type::Whole => self.cast(total, &Type::Whole),
                    _ => Ok(total),
                }
            }
            ("avg" | "mean", [value]) => {
                let (total, count) = (self.sum(value, clauses)?, self.count(Some(value), clauses)?);
                self.operate(total, "/", count)
            }
            ("min" | "max", [value]) => self.extreme(name, value, None, clauses),
            ("arg_min" | "argmin" | "min_by", [value, by]) => self.extreme("min", value, Some(by), clauses),
            ("arg_max" | "argmax" | "max_by", [value, by]) => self.extreme("max", value, Some(by), clauses),
            ("any_value" | "arbitrary" | "first" | "first_value" | "last" | "last_value", [value]) => {
                let own = Clauses {
                    distinct: false,
                    ..if name == "any_value" { clauses.given(value) } else { clauses.clone() }
                };
                Ok(self
                    .of(if name.starts_with("last") { "last_value" } else { "first_value" }, given.clone(), &own)?
                    .with_kind(value.kind.clone().settled()))
            }
            ("bool_and" | "every" | "bool_or", [value]) => {
                let value = Typed::new(self.truth(value.clone(), name)?, Type::Boolean);
                self.of(if name == "bool_or" { name } else { "bool_and" }, vec![value], &clauses.as_set())
            }
            ("array_agg" | "list", [value]) => self.collect(value, clauses),
            ("string_agg" | "group_concat" | "listagg", [value, rest @ ..]) if rest.len() < 2 => {
                let texts = self.collect(&self.to_text(value.clone())?, &clauses.given(value))?;
                self.expand(
                    "case when len($1) > 0 then array_to_string($1, coalesce($2, '')) end",
                    vec![texts, rest.first().cloned().unwrap_or(Typed::text(","))],
                )
            }
            ("json_agg" | "jsonb_agg" | "json_group_array", [value]) => {
                let items = self.collect(&self.to_json(value.clone())?, clauses)?;
                let between = Typed::text(if value.kind.is_nested() { ", \n " } else { ", " });
                match name {
                    "json_agg" => self.call("_json_array", vec![items, between]),
                    _ => self.call(&format!("_{name}"), vec![items]),
                }
            }
            ("json_object_agg" | "jsonb_object_agg" | "json_group_object", [key, value]) => {
                let pairs = self.collect(&self.call("json_object", vec![key.clone(), value.clone()])?, clauses)?;
                self.call(&format!("_{name}"), vec![pairs])
            }
            ("median", [value]) if matches!(value.kind, Type::Integer | Type::Whole | Type::Real | Type::Float) => {
                self.of("median", vec![self.key(self.cast(value.clone(), &Type::Float)?)?], &clauses.unordered())
            }
            ("median" | "mode" | "product", [value])
            | ("percentile_cont" | "quantile_cont" | "percentile_disc" | "quantile_disc" | "quantile", [value, _]) => {
                let value = if value.kind == Type::Date && name != "mode" && !name.contains("disc") {
                    self.cast(value.clone(), &Type::LOCAL)?
                } else {
                    value.clone()
                };
                let is_float = value.kind.is_number()
                    && (name == "percentile_cont" && !own_types || !matches!(value.kind, Type::Decimal(_)));
                let text = match name {
                    "mode" => "_mode($1, $3)",
                    "product" => "_product($1)",
                    "percentile_disc" | "quantile_disc" | "quantile" => "_percentile_disc($1, $2, $3)",
                    _ if is_float => "_percentile_cont($1, $2, $3)",
                    _ => "_percentile_between($1, $2, $3)",
                };
                // DuckDB keeps a decimal's scale.
                let scale = value.kind.exact().filter(|_| own_types && text.contains("between"));
                let text = &scale.map_or(text.to_owned(), |own| format!("trunc({text}, {})", own.scale));
                let (values, share) = (
                    self.collect(&value, &clauses.unordered().given(&value))?,
                    given.get(1).cloned().map_or_else(|| self.number("0.5"), Ok)?,
                );
                let at = |share: Typed| self.expand(text, vec![values.clone(), share, is_descending.clone()]);
                match share.inspect(|own| own.items().len()).filter(|_| matches!(share.kind, Type::List(_))) {
                    Some(count) => self.array(
                        (1..=count as i64)
                            .map(|place| at(self.call("_item", vec![share.clone(), Typed::integer(place)])?))
                            .try_collect()?,
                    ),
                    None => at(share),
                }
            }
            ("grouping" | "grouping_id", [_, ..]) => {
                let places = given
                    .iter()
                    .map(|value| self.groups.keys.iter().position(|(_, own)| own.expr == value.expr))
                    .collect::<Option<Vec<_>>>();
                let places = places.ok_or_else(|| Error::invalid("grouping takes only what is in `group by`"))?;
                let at = self.groups.groupings.iter().position(|(_, own)| *own == places).unwrap_or_else(|| {
                    self.groups.groupings.push((self.planner.fresh(name), places));
                    self.groups.groupings.len() - 1
                });
                Ok(Typed::new(ident(&self.groups.groupings[at].0), Type::Integer))
            }
            _ if AGGREGATES.contains(&name) && name != "variance" => Err(cannot_take(name, &given)),
            _ => {
                let is_of_floats =
                    ["stddev", "var", "corr", "covar", "regr"].iter().any(|start| name.starts_with(start));
                let given = given
                    .into_iter()
                    .map(|own| if is_of_floats { self.cast(own, &Type::Float) } else { self.stored(own) })
                    .try_collect()?;
                self.of(
                    if name == "variance" { "var_samp" } else { name },
                    given,
                    &if is_of_floats { clauses.unordered() } else { clauses.clone() },
                )
            }
        }
    }
}
