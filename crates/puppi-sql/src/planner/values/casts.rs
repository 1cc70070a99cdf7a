//! Converting a value to another type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use bigdecimal::RoundingMode;
use datafusion::logical_expr::cast;
use itertools::Itertools;
use puppi_core::{Context, Error, ErrorKind, Result};

use super::{Compiled, Planner, Typed};
use crate::functions::as_json::as_json;
use crate::functions::definition::Body;
use crate::functions::kernel::Kernel;
use crate::functions::numbers::parse_decimal;
use crate::functions::{decimals, json};
use crate::types::{self, Type};

/// Whether a type is one that a conversion's signature names.
fn is_named(kind: &Type, name: &str) -> bool {
    match (name, kind) {
        ("real", _) => *kind == Type::Real,
        ("timestamp", Type::Timestamp(_)) => true,
        _ => kind.to_string() == name,
    }
}

impl Planner<'_> {
    pub(in crate::planner) fn cast(&self, value: Typed, to: &Type) -> Result<Typed> {
        use Type::*;
        use types::Json::{Item, Mixed};
        let from = value.kind.clone();
        self.note_wanted(&value, to);
        if let Some(date) = (*to == Date).then(|| self.query.settings.date_of_edge(&value)).flatten() {
            return date;
        }
        match (&from, to) {
            _ if from == *to => Ok(value),
            (Null, _) => Ok(Typed::null(to.clone())),
            (Json(Item | Mixed), Text) => self.call("_unquoted", vec![value]),
            (Quoted | Json(_), Text) | (Json(_), Json(_)) | (Real, Float) | (Integer | Whole, Integer | Whole) => {
                Ok(value.with_kind(to.clone()))
            }
            (Decimal(_), Decimal(_)) | (Timestamp(_), Timestamp(_)) if from.arrow() == to.arrow() => {
                Ok(value.with_kind(to.clone()))
            }
            (Integer | Whole | Decimal(_), Integer | Whole | Decimal(_)) => {
                let (own, places) =
                    (from.exact().unwrap_or(types::Decimal::INTEGER), to.exact().map_or(0, |own| own.scale));
                Ok(self
                    .value(decimals::rescale(own, to, places, RoundingMode::HalfUp).call(vec![value.expr]), to.clone()))
            }
            (Integer | Whole, Float) => Ok(self.value(cast(value.expr, DataType::Float64), Float)),
            (Decimal(own), Float) => Ok(self.value(decimals::to_float(*own).call(vec![value.expr]), Float)),
            (Integer | Whole | Decimal(_), Real) => self.cast(self.cast(value, &Float)?, to),
            (Json(_), List(_)) => self.cast(self.call("_json_list", vec![value])?.with_kind(Json(Item).list()), to),
            (Json(_), Integer) => self.cast(self.cast(value, &Type::NUMBER)?, to),
            (Json(_), _) if !to.is_nested() => self.cast(self.call("_unquoted", vec![value])?, to),
            (List(item), Json(_)) if item.is_json() => Ok(self.call("_json_array", vec![value])?.with_kind(to.clone())),
            (List(_) | Other(_), Text) => self.nested_text(value),
            (_, Json(own)) if !from.is_text() || matches!(own, Item | Mixed) => {
                Ok(self.to_json(value)?.with_kind(to.clone()))
            }
            (Quoted | Text, List(_)) if value.as_text().is_some_and(|text| text.trim_start().starts_with('[')) => {
                self.cast(self.cast(value, &Type::JSON)?, to)
            }
            (Quoted | Text, List(_)) => self.cast(self.call("_parse_array", vec![value])?, to),
            (List(_), List(item)) => self.each_item(value, |own| self.cast(own, item)),
            (Other(_), Other(kind)) => Ok(self.value(cast(value.expr, kind.clone()), to.clone())),
            _ => self.cast_by_table(value, to),
        }
    }

    fn cast_by_table(&self, value: Typed, to: &Type) -> Result<Typed> {
        let from = &value.kind;
        let found = self.definitions("cast").find(|own| is_named(from, own.spelt()) && is_named(to, own.result()));
        let Some(Body::Rust(convert)) = found.map(|own| own.body) else {
            let hint = match (from, to) {
                (Type::Timestamp(_) | Type::Date | Type::Interval, _) if to.is_number() => {
                    "use extract(epoch from ...)"
                }
                (_, Type::Timestamp(_) | Type::Date) if from.is_number() => {
                    "use to_timestamp, which takes seconds since 1970"
                }
                _ => "cast it to text first",
            };
            return Err(Error::invalid(format!("{from} cannot be cast to {to}")).hint(hint));
        };
        let name = format!(
            "cast{}{}",
            if *from == Type::Real || *to == Type::Real { "_real" } else { "" },
            self.dialect_mark()
        );
        let kernel = Kernel::by_row(name, (vec![from.clone()], to), false, convert)
            .failing(from.is_text() || to.exact().is_some());
        let (is_written, call) = (*from == Type::Quoted && value.is_constant(), kernel.call(vec![value.expr]));
        match is_written {
            true => Ok(Typed::new(
                self.evaluate(&call).map_err(|error| Error { kind: ErrorKind::Invalid, ..error })?,
                to.clone(),
            )),
            false => Ok(self.value(call, to.clone())),
        }
    }

    /// As `cast(x as numeric)` gives it: with the digits that it has.
    pub(in crate::planner) fn to_decimal(&self, value: Typed, as_float: bool) -> Result<Typed> {
        let written = value
            .as_text()
            .filter(|_| value.kind.is_text())
            .map(parse_decimal)
            .transpose()?
            .and_then(|own| Typed::decimal(own, as_float));
        let small = || Typed::decimal(value.as_integer()?.into(), as_float);
        let kind = Type::Decimal(types::Decimal { as_float, ..value.kind.exact().unwrap_or(types::Decimal::FREE) });
        written.or_else(small).map_or_else(|| self.cast(value, &kind), Ok)
    }

    /// As `to_json` gives it: text becomes a JSON string.
    pub(in crate::planner) fn to_json(&self, value: Typed) -> Result<Typed> {
        let spelt = match &value.kind {
            Type::Json(_) => return Ok(value),
            Type::Null => return Ok(Typed::null(Type::JSON)),
            Type::List(item) if item.is_json() => return self.cast(value, &Type::JSON),
            Type::List(_) => return self.to_json(self.each_item(value, |own| self.to_json(own))?),
            Type::Other(_) => {
                let Some(fields) = self.spread(&value) else { return self.as_stored_json(value) };
                let object = self.call(
                    "json_object",
                    fields?.into_iter().flat_map(|(name, own)| [Typed::text(&name), own]).collect(),
                )?;
                return Ok(self
                    .choice(vec![(value.expr.is_not_null(), object.expr)], None, Type::JSON)
                    .with_kind(Type::JSON));
            }
            Type::Integer | Type::Whole | Type::Decimal(_) | Type::Boolean => "$1::text",
            Type::Real | Type::Float => "case when isfinite($1) then $1::text else _quoted($1::text)::text end",
            Type::Timestamp(_) => return self.to_json(self.call("_json_timestamp", vec![value])?),
            _ => "_quoted($1::text)",
        };
        Ok(self.expand(spelt, vec![value])?.with_kind(Type::JSON))
    }

    /// A list or a struct as the JSON text that a reader of the table gets.
    pub(in crate::planner) fn as_stored_json(&self, value: Typed) -> Result<Typed> {
        let value = self.stored(value)?;
        Ok(if value.kind.is_json() { value } else { self.value(as_json(value.expr), Type::JSON) })
    }

    /// As it leaves the query.
    pub(in crate::planner) fn stored(&self, value: Typed) -> Result<Typed> {
        match value.kind.stored() {
            Type::Real if !self.dialect.own_types => self.call("_stored_real", vec![value]),
            kind => self.cast(value, &kind),
        }
    }

    /// Gives all the values one type, as the branches of `case` get.
    pub(in crate::planner) fn unify(&self, values: Vec<Typed>, what: &str) -> Result<(Vec<Typed>, Type)> {
        let has = |test: fn(&Type) -> bool| values.iter().any(|own| test(&own.kind));
        let (has_decimal, has_json) = (has(|kind| matches!(kind, Type::Decimal(_))), has(Type::is_json));
        let has_date = has(|kind| matches!(kind, Type::Timestamp(own) if own.as_date));
        let settle = |value: Typed| match (&value.kind, value.as_text()) {
            (Type::Quoted | Type::Integer, _) if has_decimal && (value.is_constant() || value.kind == Type::Quoted) => {
                self.to_decimal(value, true)
            }
            (Type::Quoted, Some(text)) if has_json && !json::is_valid(text) => Ok(value.with_kind(Type::Text)),
            (Type::Quoted, Some(text)) if has_date && text.contains(':') => self.cast(value, &Type::LOCAL),
            _ => Ok(value),
        };
        let values: Vec<_> = values.into_iter().map(settle).try_collect()?;
        // Quoted text takes the type that all the others have together.
        let mut kinds = values.iter().map(|own| &own.kind).sorted_by_key(|kind| **kind == Type::Quoted);
        let kind = kinds.try_fold(Type::Null, |all, own| {
            all.common(own).ok_or_else(|| {
                Error::invalid(format!("{what} cannot mix {all} and {own}")).hint("cast one to the other's type")
            })
        })?;
        let has_quoted = values.iter().any(|own| own.kind == Type::Quoted);
        let kind = if kind == Type::JSON && has_quoted { Type::Json(types::Json::Chosen) } else { kind.settled() };
        let each = |value: Typed| if kind == Type::Text { self.to_text(value) } else { self.cast(value, &kind) };
        Ok((values.into_iter().map(each).try_collect()?, kind))
    }

    /// The same, except that text and other values can mix, as text.
    pub(in crate::planner) fn unify_or_text(&self, values: Vec<Typed>, what: &str) -> Result<(Vec<Typed>, Type)> {
        let has_text = values.iter().any(|own| own.kind.is_text())
            && values.iter().all(|own| own.kind.is_text() || own.kind.is_number() || own.kind == Type::Null);
        match self.unify(values.clone(), what) {
            Err(_) if has_text => Ok((values.into_iter().map(|own| self.to_text(own)).try_collect()?, Type::Text)),
            unified => unified,
        }
    }

    /// A list with `change` made to each item.
    pub(in crate::planner) fn each_item(
        &self,
        list: Typed,
        change: impl FnOnce(Typed) -> Result<Typed>,
    ) -> Result<Typed> {
        let (name, item, compute) = self.compile(vec![list.kind.item()], |mut given| change(given.remove(0)))?;
        let (field, kind) = (Arc::new(Field::new_list_field(item.arrow(), true)), item.list());
        let run = move |given: &[ArrayRef]| {
            let lists = given[0].as_list::<i32>();
            let (first, last) = (lists.value_offsets()[0] as usize, lists.value_offsets()[lists.len()] as usize);
            let (items, ends) = (
                compute(&[lists.values().slice(first, last - first)])?,
                OffsetBuffer::from_lengths(lists.offsets().lengths()),
            );
            Ok(Arc::new(
                ListArray::try_new(field.clone(), ends, items, lists.nulls().cloned()).context("cannot make a list")?,
            ) as ArrayRef)
        };
        Ok(self.value(Kernel::new(format!("each[{name}]"), &kind, run).failing(true).call(vec![list.expr]), kind))
    }

    /// What `build` gives, or null in each row where that fails.
    pub(in crate::planner) fn or_null(
        &self,
        given: Vec<Typed>,
        build: impl FnOnce(Vec<Typed>) -> Result<Typed>,
    ) -> Result<Typed> {
        fn by_halves(compute: &Compiled, given: &[ArrayRef], kind: &DataType) -> Result<ArrayRef> {
            let rows = given.iter().map(|array| array.len()).max().unwrap_or(1);
            let part = |start, count| {
                given
                    .iter()
                    .map(|array| if array.len() == 1 { array.clone() } else { array.slice(start, count) })
                    .collect_vec()
            };
            compute(given).or_else(|_| match rows / 2 {
                0 => Ok(new_null_array(kind, rows)),
                half => {
                    let (first, second) = (
                        by_halves(compute, &part(0, half), kind)?,
                        by_halves(compute, &part(half, rows - half), kind)?,
                    );
                    arrow::compute::concat(&[&first, &second]).context("cannot join the values")
                }
            })
        }
        if given.iter().any(|own| own.kind == Type::Null) {
            return build(given);
        }
        let (name, kind, compute) =
            self.compile(given.iter().map(|own| own.kind.clone().settled()).collect(), build)?;
        let arrow = kind.arrow();
        let kernel =
            Kernel::new(format!("try[{name}]"), &kind, move |given| by_halves(&compute, given, &arrow)).taking_nulls();
        Ok(self.value(kernel.call(given.into_iter().map(|own| own.expr).collect()), kind))
    }
}
