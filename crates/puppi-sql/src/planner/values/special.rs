//! The functions whose type depends on more than a signature can say: on all their arguments, or on a constant one.

use bigdecimal::RoundingMode;
use datafusion::logical_expr::{Expr, Operator};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::{Planner, Typed};
use crate::functions::datum::Datum;
use crate::functions::{dates, decimals};
use crate::planner::nodes;
use crate::query::CLOCKS;
use crate::types::{Decimal, Json, PLACES, Timestamp, Type};

pub const SPECIAL_FUNCTIONS: [&str; 19] = [
    "coalesce",
    "ifnull",
    "nvl",
    "nvl2",
    "nullif",
    "if",
    "iff",
    "greatest",
    "least",
    "num_nulls",
    "num_nonnulls",
    "date_part",
    "datepart",
    "try_strptime",
    "typeof",
    "pg_typeof",
    "list_value",
    "as_json",
    "gen_random_uuid",
];

impl Planner<'_> {
    pub(super) fn special(&self, name: &str, given: &[Typed]) -> Result<Option<Typed>> {
        let all = || given.to_vec();
        Ok(Some(match (name, given) {
            ("coalesce" | "ifnull" | "nvl", [_, ..]) => {
                let (mut values, kind) = self.unify(self.text_as_numbers(all())?, name)?;
                let last = values.pop().map(|own| own.expr);
                let branches =
                    values.into_iter().map(|own| (self.condition(own.expr.clone().is_not_null()).expr, own.expr));
                self.choice(branches.collect(), last, kind)
            }
            ("nvl2", [_, _, _]) => self.expand("case when $1 is not null then $2 else $3 end", all())?,
            ("if" | "iff", [_, _, _]) => self.expand("case when $1 then $2 else $3 end", all())?,
            ("nullif", [value, other]) if value.kind == Type::Text && other.kind.is_number() => {
                self.call(name, self.text_as_numbers(all())?)?
            }
            // A series of days is one of dates.
            ("_series", [from, to, step, _])
                if [from, to].iter().all(|own| own.kind.stored() == Type::Date)
                    && step.inspect(|own| own.interval().nanoseconds) == Some(0) =>
            {
                let series = self.expand("_series($1::timestamptz, $2::timestamptz, $3, $4)", all())?;
                series.with_kind(Type::Timestamp(Timestamp { zoned: true, nanos: false, as_date: true }).list())
            }
            ("array_length" | "array_upper", [list, _]) if matches!(list.kind.item(), Type::List(_)) => self.expand(
                "case when $2 = 1 then nullif(len($1), 0) else array_length(array_element($1, 1), $2 - 1) end",
                all(),
            )?,
            ("list_sum", [list]) if list.kind.item().exact().is_some() => {
                let kind = list
                    .kind
                    .item()
                    .exact()
                    .filter(|_| !list.kind.item().is_integer())
                    .map_or(Type::Integer, |own| Type::Decimal(own.resized(own.whole() + 9, own.scale)));
                self.cast(self.call("_exact_sum", all())?, &kind)?
            }
            ("nullif", [value, other]) => {
                let is_same = self.compare(value.clone(), Operator::Eq, other.clone())?.expr;
                let widens = value.kind.is_number() && other.kind.is_number() && !self.dialect.own_types
                    || value.kind == Type::Quoted;
                let value = if widens && value.kind.exact().is_none_or(|own| own.scale == 0) {
                    self.unify(all(), name)?.0.remove(0)
                } else {
                    value.clone()
                };
                self.choice(
                    vec![(is_same, Typed::null(value.kind.clone()).expr)],
                    Some(value.expr),
                    value.kind.settled(),
                )
            }
            ("greatest" | "least", [_, ..]) => self.extreme(name, all())?,
            ("num_nulls" | "num_nonnulls", [_, ..]) => {
                let test = if name == "num_nulls" { "null" } else { "not null" };
                self.expand(&(1..=given.len()).map(|at| format!("(${at} is {test})::bigint")).join(" + "), all())?
            }
            ("round" | "trunc" | "floor" | "ceil" | "ceiling", [value, places @ ..])
                if places.len() < 2 && (value.kind.exact().is_some() || value.kind.is_json()) =>
            {
                self.round(name, self.as_number(value.clone(), &Type::Null)?, places.first())?
            }
            ("date_part" | "datepart", [field, value]) => {
                let part = self.extract(field.clone(), value.clone())?;
                if part.kind.is_integer() { part } else { self.cast(part, &Type::Float)? }
            }
            ("try_strptime", [_, _]) => self.or_null(all(), |own| self.call("strptime", own))?,
            ("typeof" | "pg_typeof", [value]) => Typed::text(&value.kind.stored().to_string()).with_kind(Type::Text),
            ("make_array" | "list_value" | "make_list", _) => self.array(all())?,
            ("as_json", [value]) if value.kind.is_nested() => self.as_stored_json(value.clone())?,
            ("as_json", [value]) => value.clone(),
            ("gen_random_uuid", []) => self.call("uuid", Vec::new())?,
            (_, [] | [_]) if let Some((_, kind)) = CLOCKS.iter().find(|(own, _)| *own == name) => {
                let start = self.context.now;
                let now = Typed::constant(Datum::Timestamp(i128::from(start.timestamp_micros()) * 1000), Type::ZONED)?;
                self.expand(
                    &format!("_rounded($1, $2)::{kind}"),
                    vec![now, given.first().cloned().unwrap_or(Typed::integer(6))],
                )?
            }
            _ => return Ok(None),
        }))
    }

    /// Text that stands beside a number is read as one.
    fn text_as_numbers(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let number = values
            .iter()
            .map(|own| own.kind.stored())
            .find(Type::is_number)
            .map(|own| if let Type::Decimal(_) = own { Type::Decimal(Decimal::FREE) } else { own });
        values
            .into_iter()
            .map(|own| if let (Some(kind), Type::Text) = (&number, &own.kind) { self.cast(own, kind) } else { Ok(own) })
            .collect()
    }

    /// A `case`. A branch whose condition is a constant is settled now.
    pub(in crate::planner) fn choice(
        &self,
        mut branches: Vec<(Expr, Expr)>,
        mut otherwise: Option<Expr>,
        kind: Type,
    ) -> Typed {
        let is_true = |condition: &Expr| condition.as_literal().map(|own| *own == true.into());
        branches.retain(|(condition, _)| is_true(condition) != Some(false));
        if let Some(at) = branches.iter().position(|(condition, _)| is_true(condition).is_some()) {
            otherwise = branches.drain(at..).next().map(|(_, value)| value);
        }
        let kind = if kind == Type::JSON { Type::Json(Json::Chosen) } else { kind };
        match branches.is_empty() || kind == Type::Null {
            true => otherwise
                .filter(|_| kind != Type::Null)
                .map_or(Typed::null(kind.clone()), |value| Typed::new(value, kind)),
            false => Typed::new(nodes::case(branches, otherwise), kind),
        }
    }

    /// Nulls are left out.
    fn extreme(&self, name: &str, given: Vec<Typed>) -> Result<Typed> {
        let (values, kind) = self.unify(given, name)?;
        if matches!(kind, Type::Interval | Type::Json(_) | Type::Null) {
            let text = format!(
                "case when $2 is null or $1 {} $2 then $1 else $2 end",
                if name == "least" { "<=" } else { ">=" }
            );
            return values.into_iter().try_fold(Typed::null(kind), |best, own| self.expand(&text, vec![best, own]));
        }
        Ok(self.native_named(name, values.into_iter().map(|own| self.key(own)).try_collect()?)?.with_kind(kind))
    }

    fn round(&self, name: &str, value: Typed, places: Option<&Typed>) -> Result<Typed> {
        let mode = match name {
            "round" => RoundingMode::HalfUp,
            "trunc" => RoundingMode::Down,
            "floor" => RoundingMode::Floor,
            _ => RoundingMode::Ceiling,
        };
        let (own, is_integer) = (value.kind.exact().unwrap_or(Decimal::INTEGER), value.kind.is_integer());
        let rounded = match (places, places.map_or(Some(0), Typed::as_integer)) {
            (_, Some(0..)) if is_integer && self.dialect.own_types => return Ok(value),
            (_, Some(places @ 0..)) => {
                let places =
                    places.min(if self.dialect.own_types { own.scale } else { PLACES.max(own.scale) }.into()) as u8;
                let kind = Type::Decimal(Decimal {
                    free: false,
                    ..own.resized(own.whole() + u8::from(places < own.scale), places)
                });
                self.value(decimals::rescale(own, &kind, places, mode).call(vec![value.expr]), kind)
            }
            (Some(places), _) if matches!(name, "round" | "trunc") => {
                self.call(&format!("_{name}"), vec![value, places.clone()])?
            }
            _ => return Err(super::cannot_take(name, &[value])),
        };
        if is_integer && name == "round" { self.cast(rounded, &Type::Whole) } else { Ok(rounded) }
    }

    pub(in crate::planner) fn extract(&self, field: Typed, value: Typed) -> Result<Typed> {
        let value = match &value.kind {
            Type::Date | Type::Time | Type::Timestamp(_) | Type::Interval => value,
            Type::Null | Type::Quoted | Type::Text | Type::Json(_) => self.cast(value, &Type::ZONED)?,
            other => {
                return Err(Error::invalid(format!("{other} has no field of a date"))
                    .hint("convert it with to_timestamp or to_date"));
            }
        };
        let name = field.as_text().map(str::to_lowercase);
        let is_whole = name.as_ref().is_some_and(|own| !dates::has_fraction(own));
        let is_common = name.as_ref().is_some_and(|own| ["year", "quarter", "month", "day"].contains(&own.as_str()));
        let part = match &value.kind {
            Type::Date if is_common => self.native_named("date_part", vec![field, value])?.with_kind(Type::Whole),
            kind => {
                let value = if *kind == Type::Date { self.cast(value, &Type::LOCAL)? } else { value };
                self.call(if is_whole { "_field" } else { "_fractional_field" }, vec![field, value])?
            }
        };
        match name.as_deref() {
            _ if !self.dialect.own_types => Ok(part),
            Some("epoch") => self.cast(part, &Type::Float),
            _ if is_whole => self.cast(part, &Type::Integer),
            _ => self.expand("trunc($1)::bigint", vec![part]),
        }
    }

    pub(in crate::planner) fn array(&self, items: Vec<Typed>) -> Result<Typed> {
        let (items, kind) = self.unify(items, "an array")?;
        if items.is_empty() {
            return Typed::constant(Datum::List(Vec::new()), kind.list());
        }
        Ok(self.native_named("make_array", items)?.with_kind(kind.list()))
    }
}
