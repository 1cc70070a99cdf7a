//! Arithmetic, `||`, and the logic of three values.

use datafusion::logical_expr::utils::{split_binary_owned, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Operator as Logic, binary_expr};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::{Planner, Typed};
use crate::functions::numbers::{self, Operator};
use crate::functions::{decimals, json};
use crate::types::{Decimal, Timestamp, Type};

impl Planner<'_> {
    pub(in crate::planner) fn operate(&self, left: Typed, symbol: &str, right: Typed) -> Result<Typed> {
        let could_be_number =
            |own: &Typed| own.kind.is_number() || own.kind.is_json() || matches!(own.kind, Type::Quoted | Type::Null);
        let are_numbers =
            [&left, &right].into_iter().all(could_be_number) && !(left.kind.is_json() && right.kind == Type::Quoted);
        match Operator::named(symbol) {
            Some(operator) if are_numbers => {
                let (left, right) = (self.as_number(left.clone(), &right.kind)?, self.as_number(right, &left.kind)?);
                let has = |kind| left.kind == kind || right.kind == kind;
                let in_32_bits = self.dialect.own_types && has(Type::Real) && !has(Type::Float);
                let narrowed = |own| if in_32_bits { self.cast(own, &Type::Real) } else { Ok(own) };
                let (left, right) = (narrowed(left)?, narrowed(right)?);
                if !matches!(operator, Operator::Add | Operator::Subtract)
                    && self.dialect.functions.contains_key(symbol)
                {
                    narrowed(self.call(symbol, vec![left, right])?)
                } else {
                    self.arithmetic(left, operator, right)
                }
            }
            Some(Operator::Add | Operator::Subtract) => {
                let is_day = |own: &Typed| own.kind.stored() == Type::Date;
                let is_days = |own: &Typed| {
                    let interval = self
                        .cast(own.clone(), &Type::Interval)
                        .ok()
                        .filter(|_| matches!(own.kind, Type::Interval | Type::Quoted));
                    interval.and_then(|own| own.inspect(|own| own.interval().nanoseconds)) == Some(0)
                };
                let as_date =
                    !self.dialect.own_types && (is_day(&left) && is_days(&right) || is_days(&left) && is_day(&right));
                // Days can be added to such a date, as to any other.
                let left = if is_day(&left) && right.kind.is_integer() { self.stored(left)? } else { left };
                let moved = self.call(symbol, vec![left, right])?;
                Ok(if moved.kind == Type::LOCAL {
                    moved.with_kind(Type::Timestamp(Timestamp { as_date, ..Timestamp::default() }))
                } else {
                    moved
                })
            }
            _ if symbol == "||" => self.concatenate(left, right),
            _ if ["@>", "<@", "&&"].contains(&symbol) => {
                self.call(symbol, vec![self.innermost(left)?, self.innermost(right)?])
            }
            _ => self.call(symbol, vec![left, right]),
        }
    }

    /// Quoted text, a null or a JSON value as the number that goes with `other`.
    pub(in crate::planner) fn as_number(&self, value: Typed, other: &Type) -> Result<Typed> {
        match &value.kind {
            Type::Null => self.cast(value, &Type::Integer),
            Type::Quoted if other.is_integer() || other.is_float() => self.cast(value, other),
            Type::Quoted | Type::Json(_) => self.to_decimal(value, true),
            _ => Ok(value),
        }
    }

    pub(in crate::planner) fn arithmetic(&self, left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
        let has = |kind| left.kind == kind || right.kind == kind;
        if left.kind.is_integer() && right.kind.is_integer() && !(has(Type::Whole) && operator == Operator::Divide) {
            let kind = if has(Type::Whole) { Type::Whole } else { Type::Integer };
            return Ok(self.value(numbers::integer_arithmetic(operator, &kind).call(vec![left.expr, right.expr]), kind));
        }
        if has(Type::Float) || has(Type::Real) {
            let is_real = !has(Type::Float) && (left.kind == right.kind || self.dialect.own_types);
            let given = vec![self.cast(left, &Type::Float)?.expr, self.cast(right, &Type::Float)?.expr];
            return self.cast(
                self.value(numbers::float_arithmetic(operator).call(given), Type::Float),
                if is_real { &Type::Real } else { &Type::Float },
            );
        }
        let [left, right] = [left, right]
            .map(|own| own.as_integer().and_then(|small| Typed::decimal(small.into(), true)).unwrap_or(own));
        let [a, b] = [&left, &right].map(|own| own.kind.exact().unwrap_or(Decimal::INTEGER));
        let (kind, kernel) = decimals::arithmetic(operator, a, b);
        Ok(self.value(kernel.call(vec![left.expr, right.expr]), kind))
    }

    pub(in crate::planner) fn negative(&self, value: Typed) -> Result<Typed> {
        let value = self.as_number(value, &Type::Null)?;
        match value.kind.clone() {
            Type::Integer | Type::Whole => self.arithmetic(Typed::integer(0), Operator::Subtract, value),
            kind @ Type::Decimal(_) => match value.inspect(|own| -own.decimal()) {
                Some(constant) => Typed::constant(constant.into(), kind),
                None => Ok(Typed::new(Expr::Negative(value.expr.into()), kind)),
            },
            Type::Real | Type::Float | Type::Interval => self.call("_negative", vec![value]),
            other => Err(Error::invalid(format!("{other} cannot be negative")).hint("cast it to a number")),
        }
    }

    fn concatenate(&self, left: Typed, right: Typed) -> Result<Typed> {
        let is_document = |own: &Typed| {
            own.kind == Type::JSON
                || own.as_text().is_some_and(|text| text.starts_with(['{', '[']) && json::is_valid(text))
        };
        let is_list = |own: &Typed| {
            matches!(own.kind, Type::List(_) | Type::Null) || own.as_text().is_some_and(|text| text.starts_with('{'))
        };
        match (&left.kind, &right.kind) {
            (Type::List(_), _) | (_, Type::List(_)) if is_list(&left) && is_list(&right) => {
                self.call("array_cat", self.unify(vec![left, right], "an array")?.0)
            }
            (Type::List(_), _) => self.call("array_append", vec![left, right]),
            (_, Type::List(_)) => self.call("array_prepend", vec![left, right]),
            (Type::Json(_), _) | (_, Type::Json(_)) if is_document(&left) && is_document(&right) => {
                self.call("_join_json", vec![left, right])
            }
            (Type::Binary, Type::Binary) => {
                Ok(self.value(binary_expr(left.expr, Logic::StringConcat, right.expr), Type::Binary))
            }
            _ => self.call("||", vec![self.written(left)?, self.written(right)?]),
        }
    }

    /// The value as a condition of `clause`.
    pub(in crate::planner) fn truth(&self, value: Typed, clause: &str) -> Result<Expr> {
        match &value.kind {
            Type::Integer if self.dialect.own_types => Ok(self.cast(value, &Type::Boolean)?.expr),
            Type::Boolean | Type::Null | Type::Quoted | Type::Json(_) => Ok(self.cast(value, &Type::Boolean)?.expr),
            other => {
                Err(Error::invalid(format!("{clause} needs a boolean, and not {other}"))
                    .hint("compare it, as in `x <> 0`"))
            }
        }
    }

    pub(in crate::planner) fn not(&self, value: Typed) -> Result<Typed> {
        Ok(self.condition(Expr::Not(self.truth(value, "`not`")?.into())))
    }
}

/// The conditions that must all hold. One that every branch of an `or` has comes out of it, so that it can join tables.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    let factored = |part: Expr| {
        let branches =
            split_binary_owned(part.clone(), Logic::Or).into_iter().map(split_conjunction_owned).collect_vec();
        let is_shared = |own: &&Expr| !own.is_volatile() && branches.iter().all(|branch| branch.contains(own));
        let shared =
            if branches.len() > 1 { branches[0].iter().filter(is_shared).cloned().collect_vec() } else { Vec::new() };
        if shared.is_empty() {
            return vec![part];
        }
        let rest =
            branches.into_iter().map(|branch| branch.into_iter().filter(|own| !shared.contains(own)).reduce(Expr::and));
        let rest = rest.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().reduce(Expr::or));
        shared.into_iter().chain(rest).collect()
    };
    split_conjunction_owned(condition).into_iter().flat_map(factored).collect()
}
