//! Windows, their frames, and the functions that need one.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, ident,
};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArgumentClause, FunctionArguments, NamedWindowExpr, WindowSpec, WindowType,
};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::{Binder, calls};
use crate::corrections::for_window;
use crate::errors::unsupported;
use crate::planner::scope::Match;
use crate::planner::steps::Step;
use crate::planner::values::cannot_take;
use crate::planner::{Typed, nodes};
use crate::types::Type;

pub const WINDOW_FUNCTIONS: [&str; 11] = [
    "row_number",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
    "ntile",
    "lag",
    "lead",
    "first_value",
    "last_value",
    "nth_value",
];

#[derive(Clone)]
pub struct Over {
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
    frame: WindowFrame,
}

pub fn null_treatment(call: &ast::Function) -> Option<NullTreatment> {
    let clauses = if let FunctionArguments::List(list) = &call.args { &list.clauses[..] } else { &[] };
    let inside = clauses
        .iter()
        .find_map(|own| if let FunctionArgumentClause::IgnoreOrRespectNulls(own) = own { Some(*own) } else { None });
    inside.or(call.null_treatment).map(Into::into)
}

impl Binder<'_, '_> {
    pub(super) fn check_allows(&self, name: &str, call: &ast::Function) -> Result<()> {
        let Some(clause) =
            self.plain.filter(|_| call.over.is_none() || !self.query.is_rule() || !self.outer.is_empty())
        else {
            return Ok(());
        };
        let (what, hint) = match (call.over.is_some(), clause) {
            (true, _) => ("window", "compute it in a subquery, or filter by it with `qualify`"),
            (false, "a rule") => ("aggregate", "add `over ()` to compare each row with it, or write the rule as `sql`"),
            (false, "`where`") => ("aggregate", "filter groups with `having`"),
            _ => ("aggregate", "compute it in a subquery"),
        };
        Err(Error::invalid(format!("{clause} cannot have the {what} {name}")).hint(hint))
    }

    /// With what it takes from a named window.
    fn specification(&self, window: &WindowType, depth: usize) -> Result<WindowSpec> {
        let (name, own) = match window {
            WindowType::WindowSpec(own) => (own.window_name.as_ref(), Some(own)),
            WindowType::NamedWindow(name) => (Some(name), None),
        };
        let found =
            name.and_then(|name| self.windows.iter().find(|window| Match::AnyCase.holds(&name.value, &window.0.value)));
        let base = match (found.filter(|_| depth <= self.windows.len()).map(|window| &window.1), own) {
            (Some(NamedWindowExpr::NamedWindow(other)), _) => {
                self.specification(&WindowType::NamedWindow(other.clone()), depth + 1)?
            }
            (Some(NamedWindowExpr::WindowSpec(other)), _) => {
                self.specification(&WindowType::WindowSpec(other.clone()), depth + 1)?
            }
            (None, Some(own)) if name.is_none() => return Ok(own.clone()),
            (None, _) => {
                return Err(Error::invalid(format!("there is no window {}", name.into_iter().join("")))
                    .hint("define it in a `window` clause"));
            }
        };
        let Some(own) = own else { return Ok(base) };
        Ok(WindowSpec {
            order_by: [base.order_by, own.order_by.clone()].concat(),
            window_frame: own.window_frame.clone().or(base.window_frame),
            ..base
        })
    }

    pub(super) fn over(&mut self, window: &WindowType) -> Result<Over> {
        let own = self.specification(window, 0)?;
        let keys: Vec<_> = self.bind_all(&own.partition_by)?.into_iter().map(|value| self.key(value)).try_collect()?;
        let partition = keys.into_iter().filter(|key| !key.is_constant()).map(|key| key.expr).collect();
        let Some(frame) = &own.window_frame else {
            let order = self.bind_order(&own.order_by)?;
            return Ok(Over { partition, frame: WindowFrame::new((!order.is_empty()).then_some(false)), order });
        };
        let ends = [&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&ast::WindowFrameBound::CurrentRow)];
        let written = ends.iter().filter_map(|end| match end {
            ast::WindowFrameBound::Preceding(own) | ast::WindowFrameBound::Following(own) => own.as_deref(),
            ast::WindowFrameBound::CurrentRow => None,
        });
        let (offsets, units) = (self.bind_all(written)?, WindowFrameUnits::from(frame.units));
        let refused = || {
            unsupported(
                format!("the frame {} between {} and {}", frame.units, ends[0], ends[1]),
                "its ends are constants that are not negative, and `range` needs one number, date or timestamp to order by",
            )
        };
        let (mut order, offsets) = match &own.order_by[..] {
            _ if units != WindowFrameUnits::Range || offsets.is_empty() => {
                let count =
                    |own: &Typed| Some(ScalarValue::UInt64(Some(u64::try_from(own.as_integer()?).ok()?.min(1 << 40))));
                (self.bind_order(&own.order_by)?, offsets.iter().map(count).collect::<Option<Vec<_>>>())
            }
            [by] => {
                let value = self.bind(&by.expr)?;
                let (key, offsets) = self.distances(value, offsets).map_err(|error| refused().caused_by(error))?;
                (vec![self.ordering(key, &by.options)?], offsets)
            }
            _ => return Err(refused()),
        };
        let mut offsets = offsets.ok_or_else(refused)?.into_iter();
        let [start, end] = ends.map(|end| {
            let mut offset =
                |own: &Option<_>| own.as_ref().and_then(|_| offsets.next()).unwrap_or(ScalarValue::UInt64(None));
            match end {
                ast::WindowFrameBound::CurrentRow => WindowFrameBound::CurrentRow,
                ast::WindowFrameBound::Preceding(own) => WindowFrameBound::Preceding(offset(own)),
                ast::WindowFrameBound::Following(own) => WindowFrameBound::Following(offset(own)),
            }
        });
        if order.is_empty() && units != WindowFrameUnits::Rows {
            order.push(Typed::integer(1).expr.sort(true, false));
        }
        Ok(Over { partition, order, frame: WindowFrame::new_bounds(units, start, end) })
    }

    /// The key of a `range` frame, and its offsets, in types that can be added without overflow.
    fn distances(&self, key: Typed, offsets: Vec<Typed>) -> Result<(Typed, Option<Vec<ScalarValue>>)> {
        let (key, offsets) = match key.kind {
            Type::Date | Type::Timestamp(_) => {
                let key = if key.kind == Type::Date { self.cast(key, &Type::LOCAL)? } else { key };
                (key, offsets.into_iter().map(|own| self.cast(own, &Type::Interval)).try_collect()?)
            }
            _ => {
                let (all, kind) = self.unify([key].into_iter().chain(offsets).collect(), "a frame")?;
                let kind =
                    kind.exact().map_or(Type::Float, |own| Type::Decimal(own.resized(own.whole() + 1, own.scale)));
                let mut all: Vec<_> = all.into_iter().map(|own| self.cast(own, &kind)).try_collect()?;
                (all.remove(0), all)
            }
        };
        let valid = |own: &Typed| {
            own.expr
                .as_literal()
                .filter(|own| !own.is_null() && ScalarValue::new_zero(&own.data_type()).is_ok_and(|zero| **own >= zero))
                .cloned()
        };
        Ok((key, offsets.iter().map(valid).collect()))
    }

    fn add_window(&mut self, mut call: WindowFunction, over: Over) -> Expr {
        (call.params.partition_by, call.params.order_by, call.params.window_frame) =
            (over.partition, over.order, over.frame);
        let call = Expr::from(call);
        let known = self.steps.iter().find_map(|step| {
            if let Step::Window(name, own) = step { (*own == call).then(|| name.clone()) } else { None }
        });
        ident(known.unwrap_or_else(|| {
            let name = self.fresh("window");
            self.steps.push(Step::Window(name.clone(), call));
            name
        }))
    }

    pub(super) fn aggregate_over(
        &mut self,
        AggregateFunction { func, params }: AggregateFunction,
        returns: &DataType,
        over: Over,
    ) -> Expr {
        let (function, values) = for_window(func, params.args, params.filter.map(|own| *own), params.distinct, returns);
        let mut call = WindowFunction::new(WindowFunctionDefinition::AggregateUDF(function), values);
        (call.params.distinct, call.params.null_treatment) = (params.distinct, params.null_treatment);
        self.add_window(call, over)
    }

    pub(super) fn window_function(&mut self, name: &str, call: &ast::Function) -> Result<Typed> {
        self.check_allows(name, call)?;
        let Some(window) = call.over.as_ref().filter(|_| call.filter.is_none()) else {
            return Err(unsupported(call, "only an aggregate takes `filter`"));
        };
        let (mut over, given, nulls) =
            (self.over(window)?, self.bind_all(calls::arguments(call)?)?, null_treatment(call));
        if over.order.is_empty()
            && matches!(name, "row_number" | "lag" | "lead" | "ntile")
            && self.groups.keys.is_empty()
            && self.groups.aggregates.is_empty()
        {
            over.order = self.order.clone();
        }
        if !name.ends_with("_value") {
            over.frame = WindowFrame::new((!over.order.is_empty()).then_some(true));
        }
        let constant = |own: &Typed, least: i64| {
            let refused = || {
                Error::invalid(format!("{name} takes a constant integer, and one that is in range"))
                    .hint("for one that varies, join on row_number()")
            };
            own.as_integer()
                .filter(|count| (least..=i32::MAX.into()).contains(count))
                .map(Typed::integer)
                .ok_or_else(refused)
        };
        let given = match (name, &given[..]) {
            ("lag" | "lead", [value, offset, default]) => {
                // DuckDB gives the default the value's own type, even if that rounds it.
                let rounds = self.dialect.own_types && value.kind.is_number() && default.kind.is_number();
                let default = if rounds { self.cast(default.clone(), &value.kind)? } else { default.clone() };
                let ([value, default], offset) = (
                    self.unify(vec![value.clone(), default], name)?
                        .0
                        .try_into()
                        .map_err(|_| cannot_take(name, &given))?,
                    constant(offset, i32::MIN.into())?,
                );
                let found = self.windowed(name, vec![value.clone(), offset.clone()], nulls, over.clone())?;
                let reached = if nulls == Some(NullTreatment::IgnoreNulls) {
                    found.clone()
                } else {
                    self.windowed(name, vec![Typed::boolean(true), offset], None, over)?
                };
                return Ok(Typed::new(
                    nodes::case([(reached.expr.is_not_null(), found.expr)], Some(default.expr)),
                    value.kind,
                ));
            }
            ("lag" | "lead", [value, offset]) => vec![value.clone(), constant(offset, i32::MIN.into())?],
            ("nth_value", [value, place]) => vec![value.clone(), constant(place, 1)?],
            ("ntile", [count]) => vec![constant(count, 1)?],
            ("lag" | "lead" | "first_value" | "last_value", [_])
            | ("row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist", []) => given,
            _ => return Err(cannot_take(name, &given)),
        };
        self.windowed(name, given, nulls, over)
    }

    fn windowed(&mut self, name: &str, given: Vec<Typed>, nulls: Option<NullTreatment>, over: Over) -> Result<Typed> {
        let kind = given.first().map(|own| own.kind.clone().settled()).filter(|_| name != "ntile");
        if kind == Some(Type::Null) {
            return Ok(Typed::null(Type::Null));
        }
        let function =
            self.context.state.window_functions().get(name).ok_or_else(|| cannot_take(name, &given))?.clone();
        let mut call = WindowFunction::new(function, given.into_iter().map(|own| own.expr).collect());
        call.params.null_treatment = nulls;
        let value = self.add_window(call, over);
        Ok(match kind {
            Some(kind) => Typed::new(value, kind),
            None if matches!(name, "percent_rank" | "cume_dist") => Typed::new(value, Type::Float),
            None => Typed::new(datafusion::logical_expr::cast(value, DataType::Int64), Type::Integer),
        })
    }
}
