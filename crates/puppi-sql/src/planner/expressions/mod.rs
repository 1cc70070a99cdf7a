//! From the syntax of an expression to a typed value.

mod aggregates;
mod calls;
mod literals;
mod names;
mod subqueries;
mod windows;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;

use datafusion::logical_expr::{Expr, Like, Operator, SortExpr};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Spanned, TrimWhereField, UnaryOperator,
};
use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::Result;

pub use self::aggregates::AGGREGATES;
#[cfg(test)]
pub use self::calls::SET_FUNCTIONS;
pub use self::calls::{function_name, positional};
pub use self::windows::WINDOW_FUNCTIONS;
use super::scope::Column;
use super::steps::Step;
use super::{Planner, Typed};
use crate::errors::{placed, unsupported};
use crate::types::Type;

/// What a query groups its rows by, and computes of each group.
#[derive(Default)]
pub struct Groups {
    /// Each key's name in the plan, and its value.
    pub keys: Vec<(String, Typed)>,
    /// Each call, and its name in the plan.
    pub aggregates: IndexMap<Expr, String>,
    /// Each call of `grouping`, with the positions of its keys.
    pub groupings: Vec<(String, Vec<usize>)>,
    /// What the keys and the aggregates' arguments need.
    pub steps: Vec<Step>,
}

/// Binds the expressions of one clause, or of one `select`, to the columns that they see.
pub struct Binder<'a, 's> {
    planner: Planner<'a>,
    columns: Rc<[Column]>,
    /// The positions of the columns that have each name in any letter case, since a wide query has many to look up.
    places: OnceCell<HashMap<String, Vec<usize>>>,
    /// The clause that is being bound, if it allows no aggregate and no window.
    pub plain: Option<&'static str>,
    pub steps: Vec<Step>,
    pub groups: Groups,
    /// Expressions that were bound with steps, which must not be taken twice.
    pub known: Vec<(&'s ast::Expr, Typed)>,
    pub aliases: Vec<(&'s str, &'s ast::Expr)>,
    pub windows: &'s [ast::NamedWindowDefinition],
    /// The order that the rows come in.
    pub order: Vec<SortExpr>,
    /// In a function's definition, what `$1` and so on stand for.
    arguments: Option<Vec<Typed>>,
}

impl<'a> Deref for Binder<'a, '_> {
    type Target = Planner<'a>;

    fn deref(&self) -> &Planner<'a> {
        &self.planner
    }
}

fn comparison(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}

impl<'a> Binder<'a, '_> {
    pub fn new(planner: &Planner<'a>, columns: &[Column], plain: Option<&'static str>) -> Self {
        let (steps, groups, known, aliases, windows, order) = Default::default();
        Self {
            planner: planner.clone(),
            columns: columns.into(),
            places: OnceCell::new(),
            plain,
            steps,
            groups,
            known,
            aliases,
            windows,
            order,
            arguments: None,
        }
    }

    pub fn of_definition(planner: Planner<'a>, arguments: Vec<Typed>) -> Self {
        Self { arguments: Some(arguments), ..Self::new(&planner, &[], Some("a function")) }
    }

    #[recursive::recursive]
    pub fn bind(&mut self, syntax: &ast::Expr) -> Result<Typed> {
        if let Some((_, known)) = self.known.iter().find(|(own, _)| *own == syntax) {
            return Ok(known.clone());
        }
        let bound = self.bind_new(syntax);
        bound.map_err(|error| if self.arguments.is_none() { placed(error, || syntax.span()) } else { error })
    }

    pub fn bind_all<'e>(&mut self, syntax: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Typed>> {
        syntax.into_iter().map(|own| self.bind(own)).collect()
    }

    pub fn bind_condition(&mut self, syntax: &ast::Expr, clause: &str) -> Result<Expr> {
        let value = self.bind(syntax)?;
        self.truth(value, clause).map_err(|error| placed(error, || syntax.span()))
    }

    fn apply<'e>(&mut self, function: &str, arguments: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Typed> {
        let given = self.bind_all(arguments)?;
        self.call(function, given)
    }

    fn unless(&self, is_negated: bool, value: Typed) -> Result<Typed> {
        if is_negated { self.not(value) } else { Ok(value) }
    }

    fn bind_new(&mut self, syntax: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        match syntax {
            Nested(inner) => self.bind(inner),
            Identifier(name) => self.name(std::slice::from_ref(name)),
            CompoundIdentifier(path) => self.name(path),
            CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Value(_) | TypedString(_) | Interval(_) | Array(_) | Tuple(_) | Struct { .. } | Dictionary(_) | Map(_) => {
                self.literal(syntax)
            }
            Function(call) => self.function(call),
            BinaryOp { left, op, right } => self.binary(left, op, right),
            UnaryOp { op, expr } => self.unary(op, expr),
            Cast { kind, expr, data_type, array: false, format: None } => match (kind, self.bind(expr)?) {
                (CastKind::Cast | CastKind::DoubleColon, value) => self.cast_to_named(value, data_type),
                (_, value) => self.or_null(vec![value], |mut own| self.cast_to_named(own.remove(0), data_type)),
            },
            IsNull(inner) | IsUnknown(inner) | IsNotNull(inner) | IsNotUnknown(inner) => {
                let test = if matches!(syntax, IsNull(_) | IsUnknown(_)) { Expr::is_null } else { Expr::is_not_null };
                Ok(self
                    .row(inner)?
                    .into_iter()
                    .map(|own| self.condition(test(own.expr)))
                    .reduce(|a, b| self.condition(a.expr.and(b.expr)))
                    .unwrap_or(Typed::boolean(true)))
            }
            IsTrue(inner) | IsFalse(inner) | IsNotTrue(inner) | IsNotFalse(inner) => {
                let value = Typed::new(self.bind_condition(inner, "`is true`")?, Type::Boolean);
                let operator = if matches!(syntax, IsTrue(_) | IsFalse(_)) {
                    Operator::IsNotDistinctFrom
                } else {
                    Operator::IsDistinctFrom
                };
                self.compare(value, operator, Typed::boolean(matches!(syntax, IsTrue(_) | IsNotTrue(_))))
            }
            IsDistinctFrom(left, right) => self.compared(left, Operator::IsDistinctFrom, right),
            IsNotDistinctFrom(left, right) => self.compared(left, Operator::IsNotDistinctFrom, right),
            Between { expr, negated, low, high } => {
                let [value, low, high] = [self.bind(expr)?, self.bind(low)?, self.bind(high)?];
                let within = self
                    .compare(value.clone(), Operator::GtEq, low)?
                    .expr
                    .and(self.compare(value, Operator::LtEq, high)?.expr);
                self.unless(*negated, self.condition(within))
            }
            InList { expr, list, negated } => {
                let mut value = self.row(expr)?;
                let found = match value.len() {
                    1 => self.bind_all(list).and_then(|list| self.is_in(value.remove(0), list))?,
                    _ => {
                        let each = list.iter().map(|own| {
                            self.row(own).and_then(|own| self.compare_rows(value.clone(), Operator::Eq, own))
                        });
                        each.map_ok(|own| own.expr)
                            .process_results(|all| all.tree_reduce(Expr::or))?
                            .map_or(Typed::boolean(false), |all| Typed::new(all, Type::Boolean))
                    }
                };
                self.unless(*negated, found)
            }
            Like { negated, any, expr, pattern, escape_char } | ILike { negated, any, expr, pattern, escape_char } => {
                self.like(expr, pattern, escape_char.as_ref(), [*any, matches!(syntax, ILike { .. }), *negated])
            }
            SimilarTo { negated, expr, pattern, escape_char } => {
                let given = vec![self.bind(expr)?, self.pattern("_similar", pattern, escape_char.as_ref())?];
                self.unless(*negated, self.call("regexp_like", given)?)
            }
            Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Exists { .. } | Subquery(_) | InSubquery { .. } | AnyOp { .. } | AllOp { .. } => self.subquery(syntax),
            AtTimeZone { timestamp, time_zone } => self.apply("timezone", [&**time_zone, timestamp]),
            Extract { field, expr, .. } => {
                self.bind(expr).and_then(|own| self.extract(Typed::text(field.to_string().trim_matches('\'')), own))
            }
            Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.apply("ceil", [&**expr])
            }
            Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.apply("floor", [&**expr])
            }
            Position { expr, r#in } => self.apply("strpos", [&**r#in, expr]),
            Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let (text, from) =
                    (self.bind(expr)?, substring_from.as_ref().map_or(Ok(Typed::integer(1)), |own| self.bind(own))?);
                let given = [text, from].into_iter().chain(self.bind_all(substring_for.as_deref())?).collect();
                self.call(if *shorthand { "substr" } else { "substring" }, given)
            }
            Trim { expr, trim_where, trim_what, trim_characters } => {
                let function = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                self.apply(
                    function,
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                )
            }
            Overlay { expr, overlay_what, overlay_from, overlay_for } => self
                .apply("overlay", [expr, overlay_what, overlay_from].into_iter().chain(overlay_for).map(|own| &**own)),
            Collate { expr, collation }
                if ["C", "POSIX", "default"]
                    .contains(&collation.to_string().trim_start_matches("pg_catalog.").trim_matches('"')) =>
            {
                self.bind(expr)
            }
            Collate { .. } => {
                Err(unsupported(syntax, "text is in the order of its code points; to ignore letter case, use lower()"))
            }
            Rollup(_) | Cube(_) | GroupingSets(_) => Err(unsupported(syntax, "it belongs in `group by`")),
            _ => Err(unsupported(
                syntax,
                "write it with the functions on the manual's SQL page, or in a model in Python or TypeScript",
            )),
        }
    }

    /// The values of `(a, b)` or `row(a, b)`, or the one value of anything else.
    fn row(&mut self, syntax: &ast::Expr) -> Result<Vec<Typed>> {
        match syntax {
            ast::Expr::Tuple(values) => self.bind_all(values),
            ast::Expr::Function(call) if function_name(&call.name) == "row" => self.bind_all(calls::arguments(call)?),
            other => self.bind_all([other]),
        }
    }

    fn compared(&mut self, left: &ast::Expr, operator: Operator, right: &ast::Expr) -> Result<Typed> {
        let (left, right) = (self.row(left)?, self.row(right)?);
        self.compare_rows(left, operator, right)
    }

    fn binary(&mut self, left: &ast::Expr, operator: &BinaryOperator, right: &ast::Expr) -> Result<Typed> {
        use BinaryOperator::*;
        match operator {
            _ if let Some(operator) = comparison(operator) => self.compared(left, operator, right),
            And | Or => {
                let (left, right) =
                    (self.bind_condition(left, "`and` or `or`")?, self.bind_condition(right, "`and` or `or`")?);
                Ok(self.condition(if *operator == And { left.and(right) } else { left.or(right) }))
            }
            PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch => self.like(
                left,
                right,
                None,
                [
                    false,
                    matches!(operator, PGILikeMatch | PGNotILikeMatch),
                    matches!(operator, PGNotLikeMatch | PGNotILikeMatch),
                ],
            ),
            PGRegexNotMatch | PGRegexNotIMatch => {
                self.apply(&operator.to_string()[1..], [left, right]).and_then(|own| self.not(own))
            }
            Overlaps => {
                let ends = [self.row(left)?, self.row(right)?].concat();
                let end = |at: usize| {
                    if ends.get(at - 1).is_some_and(|own| own.kind == Type::Interval) {
                        format!("${} + ${at}", at - 1)
                    } else {
                        format!("${at}")
                    }
                };
                let ends = self.expand(&format!("array[$1, {}, $3, {}]", end(2), end(4)), ends.clone())?;
                let ordered =
                    ["least($1[1], $1[2])", "greatest($1[1], $1[2])", "least($1[3], $1[4])", "greatest($1[3], $1[4])"];
                let given = ordered
                    .iter()
                    .map(|own| self.expand(own, vec![ends.clone()]))
                    .chain([Ok(ends.clone())])
                    .try_collect()?;
                self.expand(
                    "case when $1 = $3 or $1 < $4 and $3 < $2 then true when not $5 @> $5 then null else false end",
                    given,
                )
            }
            _ => {
                let (left, right) = (self.bind(left)?, self.bind(right)?);
                self.operate(left, &operator.to_string(), right)
            }
        }
    }

    fn unary(&mut self, operator: &UnaryOperator, operand: &ast::Expr) -> Result<Typed> {
        if let (
            UnaryOperator::Minus,
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }),
        ) = (operator, operand)
        {
            return self.number(&format!("-{digits}"));
        }
        let value = self.bind(operand)?;
        match operator {
            UnaryOperator::Not => self.not(value),
            UnaryOperator::Minus => self.negative(value),
            UnaryOperator::Plus => self.as_number(value, &Type::Null),
            other => self.call(&other.to_string(), vec![value]),
        }
    }

    fn pattern(&mut self, function: &str, pattern: &ast::Expr, escape: Option<&ast::ValueWithSpan>) -> Result<Typed> {
        let escape = escape.map(|own| ast::Expr::Value(own.clone()));
        self.apply(function, [pattern].into_iter().chain(&escape))
    }

    fn like(
        &mut self,
        text: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<&ast::ValueWithSpan>,
        [is_any, ignores_case, is_negated]: [bool; 3],
    ) -> Result<Typed> {
        let text = self.bind(text).and_then(|own| self.to_text(own))?.expr;
        let (list, is_all) = match pattern {
            ast::Expr::Nested(list) if is_any => (Some(&**list), false),
            ast::Expr::Function(call) if function_name(&call.name) == "all" => (calls::arguments(call)?.pop(), true),
            _ => (is_any.then_some(pattern), false),
        };
        let patterns = match list {
            None => std::slice::from_ref(pattern),
            Some(ast::Expr::Array(ast::Array { elem: all, .. }) | ast::Expr::Tuple(all)) => all,
            Some(other) => return Err(unsupported(other, "write the patterns out, as in array['a%', 'b%']")),
        };
        let each = patterns.iter().map(|own| {
            let pattern = self.pattern("_like", own, escape)?.expr;
            Ok(self
                .condition(Expr::Like(Like::new(is_negated, text.clone().into(), pattern.into(), None, ignores_case)))
                .expr)
        });
        let all = each.collect::<Result<Vec<_>>>()?.into_iter().reduce(if is_all { Expr::and } else { Expr::or });
        Ok(all.map_or(Typed::boolean(is_all), |all| self.condition(all)))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Typed> {
        let operand = self.bind_all(operand)?.pop();
        let mut condition = |branch: &ast::CaseWhen| match &operand {
            Some(value) => {
                self.bind(&branch.condition).and_then(|own| Ok(self.compare(value.clone(), Operator::Eq, own)?.expr))
            }
            None => self.bind_condition(&branch.condition, "`when`"),
        };
        let conditions: Vec<_> = branches.iter().map(&mut condition).try_collect()?;
        let values = self.bind_all(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let (values, kind) = self.unify_or_text(values, "`case`")?;
        let mut values = values.into_iter().map(|own| own.expr);
        Ok(self.choice(conditions.into_iter().zip(values.by_ref()).collect(), values.next(), kind))
    }

    /// How to sort by a value.
    pub fn ordering(&self, value: Typed, options: &ast::OrderByOptions) -> Result<SortExpr> {
        let is_ascending = options.asc.unwrap_or(true);
        Ok(self
            .key(value)?
            .expr
            .sort(is_ascending, options.nulls_first.unwrap_or(!is_ascending && !self.dialect.nulls_last)))
    }

    fn bind_order(&mut self, order: &[ast::OrderByExpr]) -> Result<Vec<SortExpr>> {
        let each = order.iter().map(|own| self.bind(&own.expr).and_then(|value| self.ordering(value, &own.options)));
        each.filter_ok(|own| own.expr.as_literal().is_none()).collect()
    }
}
