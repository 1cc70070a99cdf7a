//! Choosing the definition of a function that fits its arguments best, and calling it.

use std::sync::Arc;

use datafusion::logical_expr::{ScalarUDF, lit};
use itertools::Itertools;
use puppi_core::declare::dialect::Dialect;
use puppi_core::{Error, Result};

use super::{Planner, Typed};
use crate::dialect::{self, differences};
use crate::errors::does_not_parse;
use crate::functions::SHARED;
use crate::functions::definition::{Body, Definition};
use crate::functions::kernel::Kernel;
use crate::planner::expressions::Binder;
use crate::types::{self, Type};

/// The type that a signature's name stands for where nothing says more.
fn named(name: &str) -> Type {
    match name {
        "boolean" => Type::Boolean,
        "integer" => Type::Integer,
        "whole" => Type::Whole,
        "float" | "strictly_float" => Type::Float,
        "decimal" => Type::Decimal(types::Decimal::FREE),
        "number" => Type::NUMBER,
        "nanos" => Type::Decimal(types::Decimal::new(38, 0)),
        "fraction" => Type::Decimal(types::Decimal { free: true, as_float: true, ..types::Decimal::new(30, 9) }),
        "json" | "asjson" => Type::JSON,
        "binary" => Type::Binary,
        "date" => Type::Date,
        "time" => Type::Time,
        "timestamp" => Type::LOCAL,
        "timestamptz" => Type::ZONED,
        "interval" => Type::Interval,
        "list" => Type::Text.list(),
        _ => name.strip_suffix("[]").map_or(Type::Text, |item| named(item).list()),
    }
}

fn has_struct(kind: &Type) -> bool {
    matches!(kind, Type::Other(_)) || matches!(kind, Type::List(item) if has_struct(item))
}

/// The type that a parameter gives an argument, and how far that is from its own.
fn conversion(parameter: &str, given: &Type, is_first: bool) -> Option<(Type, u32)> {
    use Type::*;
    let (kept, wanted) = (given.clone(), named(parameter));
    Some(match (parameter, given) {
        ("any", _) => (kept, 5),
        ("astext" | "asjson", _) => (wanted, 0),
        ("timestamp", Timestamp(own)) | ("timestamptz", Timestamp(own @ types::Timestamp { zoned: true, .. })) => {
            (Timestamp(types::Timestamp { as_date: false, ..*own }), 0)
        }
        ("number", _) if given.is_number() => (kept, 0),
        ("float" | "strictly_float", Real | Float)
        | ("integer", Whole)
        | ("decimal", Decimal(_))
        | ("list", List(_))
        | ("json", Json(_)) => (kept, 0),
        ("strictly_float", _) => return None,
        ("text", Quoted) => (Text, 0),
        _ if *given == wanted => (kept, 0),
        ("number", Null | Quoted) => (Integer, 2),
        (_, Null) => (wanted, 1),
        ("decimal", Integer | Whole) => (Decimal(types::Decimal::INTEGER), 1),
        ("float", Decimal(_)) | ("timestamp", Date) | ("json", Text | Quoted | List(_) | Other(_)) => (wanted, 1),
        ("float", Integer | Whole) | ("text", Json(_)) => (wanted, 2),
        ("timestamp", Quoted) => (Type::ZONED, 2),
        ("binary", Quoted) | ("text", List(_) | Other(_)) => (wanted, 4),
        ("list", Json(_)) => (Json(types::Json::Item).list(), 3),
        (_, Quoted) => (wanted, 2),
        ("number" | "decimal", Json(_)) => (Type::NUMBER, 3),
        ("integer" | "float" | "boolean", Json(_)) => (wanted, 3),
        ("timestamp", Text | Json(_)) => (Type::ZONED, 4),
        ("text[]", List(_) | Json(_)) => (wanted, 3),
        ("json[]", List(own)) if own.is_json() => (kept, 0),
        ("float[]", List(own)) if own.is_number() || **own == Null => (wanted, 1),
        ("integer", Text) => (wanted, 8),
        ("text", _) if is_first => (wanted, 9),
        _ => return None,
    })
}

impl Planner<'_> {
    /// The dialect's own come first.
    pub(super) fn definitions(&self, name: &str) -> impl Iterator<Item = &'static Definition> + use<> {
        self.dialect.functions.get(name).into_iter().chain(SHARED.get(name)).flatten()
    }

    /// Keeps two dialects' functions of one name apart in a plan.
    pub(super) fn dialect_mark(&self) -> &'static str {
        if self.dialect.functions.is_empty() { "" } else { "'" }
    }

    /// The type of each argument under this definition, and the cost of converting them all.
    fn fit(&self, definition: &Definition, given: &[Typed]) -> Option<(Vec<Type>, u32)> {
        let parameters = definition.parameters(given.len())?;
        let (mut kinds, mut cost): (Vec<Type>, _) = (Vec::new(), 0);
        for (parameter, value) in parameters.iter().zip(given) {
            let (kind, own) = match (*parameter, kinds.first()) {
                ("same", Some(first)) if matches!(first, Type::List(_)) && value.kind.is_json() => (first.clone(), 3),
                ("same", Some(first)) => (first.common(&value.kind)?, if value.kind == Type::Quoted { 2 } else { 0 }),
                ("item", Some(first)) => (first.item().common(&value.kind)?.settled().list(), 0),
                _ => conversion(parameter, &value.kind, kinds.is_empty())?,
            };
            if matches!(*parameter, "same" | "item") {
                kinds[0] = kind.clone();
            }
            kinds.push(kind);
            cost += own;
        }
        for (at, parameter) in parameters.iter().enumerate() {
            kinds[at] = match *parameter {
                "same" => kinds[0].clone(),
                "item" => kinds[0].item(),
                _ => kinds[at].clone(),
            };
            let is_parsed = given[at].kind == Type::Quoted && !kinds[at].is_text() && !kinds[at].is_json();
            let is_unreadable =
                has_struct(&kinds[at]) && matches!(definition.body, Body::Rust(_) | Body::RustWithNulls(_));
            if is_unreadable
                || is_parsed && !self.cast(given[at].clone(), &kinds[at]).is_ok_and(|own| own.is_constant())
            {
                return None;
            }
        }
        Some((kinds, cost))
    }

    fn convert(&self, value: Typed, parameter: &str, kind: &Type) -> Result<Typed> {
        match (parameter, &value.kind) {
            ("astext", Type::Boolean) => self.call("_shown", vec![value]),
            ("astext", _) => self.written(value),
            ("text", _) => self.to_text(value),
            ("asjson", _) => self.to_json(value),
            ("json", Type::Text | Type::Quoted) => Ok(value.with_kind(Type::JSON)),
            ("decimal", Type::Quoted) => self.to_decimal(value, true),
            ("text[]", Type::List(own)) if own.is_json() => self.call("_json_texts", vec![value]),
            ("text[]", Type::List(own)) if matches!(**own, Type::List(_)) => {
                self.convert(self.native_named("flatten", vec![value])?, parameter, kind)
            }
            ("text[]", Type::List(own)) if **own == Type::Boolean => {
                self.each_item(value, |own| self.call("_shown", vec![own]))
            }
            _ => self.cast(value, kind),
        }
    }

    pub(in crate::planner) fn call(&self, name: &str, given: Vec<Typed>) -> Result<Typed> {
        if let Some(value) = self.system_function(name, &given) {
            return value;
        }
        if let Some(special) = self.special(name, &given)? {
            return Ok(special);
        }
        let fitting = self.definitions(name).filter_map(|own| Some((own, self.fit(own, &given)?)));
        let Some((definition, (kinds, _))) = fitting.min_by_key(|(_, (_, cost))| *cost) else {
            let is_ours = self.definitions(name).any(|own| own.parameters(given.len()).is_some())
                && !given.iter().any(|own| has_struct(&own.kind));
            return match self.context.state.scalar_functions().get(name).filter(|_| !is_ours) {
                Some(function) => self.native(function, given),
                None => Err(self.no_such_function(name, &given)),
            };
        };
        let parameters = definition.parameters(given.len()).unwrap_or_default();
        let given: Vec<_> = given
            .into_iter()
            .zip(parameters)
            .zip(&kinds)
            .map(|((own, parameter), kind)| self.convert(own, parameter, kind))
            .try_collect()?;
        let (body, takes_nulls) = match definition.body {
            Body::Sql(text) => return self.expand(text, given),
            Body::Native(name) => return self.native_named(name, given),
            Body::Refused(hint) => return Err(cannot_take(name, &given).hint(hint)),
            Body::Rust(body) => (body, false),
            Body::RustWithNulls(body) => (body, true),
        };
        let (values, kinds): (Vec<_>, Vec<_>) = given.into_iter().map(|own| (own.expr, own.kind)).unzip();
        let kind = match definition.result() {
            "same" => kinds[0].clone(),
            "same[]" => kinds[0].clone().list(),
            "item" => kinds[0].item(),
            "decimal" => Type::Decimal(types::Decimal {
                as_float: kinds[0].exact().is_some_and(|own| own.as_float),
                ..types::Decimal::FREE
            }),
            other => named(other),
        };
        let can_fail =
            !matches!(name, "_key" | "_unquoted" | "||" | "upper" | "lower" | "+" | "-" | "_truncate" | "_field");
        let kernel = Kernel::by_row(format!("{name}{}", self.dialect_mark()), (kinds, &kind), takes_nulls, body);
        Ok(self.value(kernel.failing(can_fail).call(values), kind))
    }

    /// An expression in the default dialect, in which `$1` is the first argument.
    pub(in crate::planner) fn expand(&self, text: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let planner = Self { dialect: differences(Dialect::Postgres), ctes: Vec::new(), outer: Vec::new(), ..*self };
        Binder::of_definition(planner, arguments).bind(&dialect::parser(text)?.parse_expr().map_err(does_not_parse)?)
    }

    pub(in crate::planner) fn native_named(&self, name: &str, given: Vec<Typed>) -> Result<Typed> {
        let function =
            self.context.state.scalar_functions().get(name).ok_or_else(|| self.no_such_function(name, &given))?;
        let item = given.first().map(|own| own.kind.item()).filter(|_| name == "array_element");
        let value = self.native_as_given(function, given)?;
        Ok(if let Some(item) = item { value.with_kind(item) } else { value })
    }

    /// One of DataFusion's functions that has no definition here.
    fn native(&self, function: &Arc<ScalarUDF>, given: Vec<Typed>) -> Result<Typed> {
        let is_of_json = function.name().starts_with("json_");
        let each = |(own, at): (Typed, usize)| match &own.kind {
            kind if kind.is_nested() && is_of_json && at == 0 => self.as_stored_json(own),
            Type::Json(_) if at == 0 && function.name().starts_with("array_") => self.to_list(own, Type::Text),
            Type::Json(types::Json::Item | types::Json::Mixed) if !is_of_json => self.to_text(own),
            Type::Quoted if function.name().starts_with("arrow_") => {
                Ok(Typed::new(lit(own.as_text().unwrap_or_default()), Type::Text))
            }
            kind if kind.stored().is_json() => Ok(own),
            _ => self.stored(own),
        };
        let given: Vec<_> = given.into_iter().zip(0..).map(each).try_collect()?;
        let first = given.first().map(|own| own.kind.clone());
        let value = self.native_as_given(function, given)?;
        Ok(match first {
            _ if function.name() == "json_get_json" => value.with_kind(Type::JSON),
            Some(list @ Type::List(_)) if list.arrow() == value.kind.arrow() => value.with_kind(list),
            _ if value.kind.is_json() => value.with_kind(Type::Text),
            _ => value,
        })
    }

    fn native_as_given(&self, function: &Arc<ScalarUDF>, given: Vec<Typed>) -> Result<Typed> {
        let refusal = cannot_take(function.name(), &given);
        let (call, field) =
            self.coerced(given, |values| function.call(values)).map_err(|error| refusal.caused_by(error))?;
        let Typed { expr, kind } = Typed::of_field(self.value(call, Type::Null).expr, &field);
        Ok(self.value(expr, kind))
    }

    fn no_such_function(&self, name: &str, given: &[Typed]) -> Error {
        let forms = self.definitions(name).map(|own| format!("({})", own.shown())).unique().collect_vec();
        let tried = self
            .definitions(name)
            .filter_map(|own| own.parameters(given.len()))
            .flat_map(|all| all.into_iter().zip(given));
        let mut unparsed = tried
            .filter(|(_, own)| own.kind == Type::Quoted)
            .filter_map(|(parameter, own)| self.cast(own.clone(), &named(parameter)).err());
        match (name.starts_with(|c: char| c.is_alphabetic() || c == '_'), given) {
            (false, [left, right]) => {
                Error::invalid(format!("there is no operator {} {name} {}", left.kind, right.kind))
                    .hint("cast one side")
            }
            _ if forms.len() == 1
                && let Some(error) = unparsed.next() =>
            {
                error
            }
            _ if !forms.is_empty() => cannot_take(name, given).hint(format!("it takes {}", forms.join(" or "))),
            _ if super::SPECIAL_FUNCTIONS.contains(&name) => cannot_take(name, given),
            _ => Error::invalid(format!("there is no function {name}"))
                .hint("the manual's SQL page lists them, and a model in Python or TypeScript can compute anything else")
                .suggest(name, self.function_names()),
        }
    }

    fn function_names(&self) -> impl Iterator<Item = &str> {
        let state = self.context.state;
        let theirs = state
            .scalar_functions()
            .keys()
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys());
        let ours = SHARED
            .keys()
            .chain(&super::SPECIAL_FUNCTIONS)
            .chain(crate::planner::AGGREGATES)
            .filter(|own| !own.starts_with('_'));
        theirs.map(String::as_str).chain(ours.copied()).sorted()
    }
}

pub fn cannot_take(name: &str, given: &[Typed]) -> Error {
    let kinds = given.iter().map(|own| &own.kind).join(", ");
    Error::invalid(format!("{} cannot take ({kinds})", name.trim_start_matches('_')))
        .hint("check the arguments, or cast one")
}
