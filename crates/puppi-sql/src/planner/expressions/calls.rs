//! A call as it is written: with named arguments, a window, or a result of many rows.

use datafusion::logical_expr::ident;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::{AGGREGATES, Binder, WINDOW_FUNCTIONS};
use crate::errors::unsupported;
use crate::functions::dates::calendar::Unit;
use crate::planner::Typed;
use crate::planner::steps::Step;
use crate::types::Type;

/// The functions that give rows. Each column has a name, and the list of its values, in which `$*` is all the arguments.
pub const SET_FUNCTIONS: [(&str, &[(&str, &str)]); 11] = [
    ("unnest", &[]),
    ("generate_series", &[("value", "_generate_series($*)")]),
    ("regexp_matches", &[("regexp_matches", "_regexp_matches($*)")]),
    ("regexp_split_to_table", &[("regexp_split_to_table", "regexp_split_to_array($*)")]),
    ("string_to_table", &[("string_to_table", "string_to_array($*)")]),
    ("json_array_elements jsonb_array_elements", &[("value", "_json_items($1)")]),
    ("json_array_elements_text jsonb_array_elements_text", &[("value", "_json_texts(_json_items($1))")]),
    ("json_each jsonb_each", &[("key", "json_keys($1)"), ("value", "_json_values($1)")]),
    ("json_each_text jsonb_each_text", &[("key", "json_keys($1)"), ("value", "_json_texts(_json_values($1))")]),
    ("json_object_keys jsonb_object_keys", &[("json_object_keys", "json_keys($1)")]),
    ("generate_subscripts", &[("generate_subscripts", "_positions($*)")]),
];

const INTERVAL_PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

pub fn function_name(name: &ObjectName) -> String {
    let parts = name.0.iter().filter_map(|part| part.as_ident()).map(|part| part.value.to_lowercase());
    parts.skip_while(|part| part == "pg_catalog").join(".")
}

fn listed(call: &ast::Function) -> &[FunctionArg] {
    if let FunctionArguments::List(list) = &call.args { &list.args } else { &[] }
}

pub fn positional(given: &[FunctionArg]) -> Result<Vec<&ast::Expr>> {
    let each = given.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(own)) => Ok(own),
        other => Err(unsupported(other, "give each argument by its position")),
    });
    each.collect()
}

pub fn arguments(call: &ast::Function) -> Result<Vec<&ast::Expr>> {
    positional(listed(call))
}

fn set_function(name: &str) -> Option<&'static [(&'static str, &'static str)]> {
    SET_FUNCTIONS.iter().find(|(names, _)| names.split(' ').any(|own| own == name)).map(|(_, columns)| *columns)
}

impl Binder<'_, '_> {
    pub(super) fn function(&mut self, call: &ast::Function) -> Result<Typed> {
        let name = function_name(&call.name);
        if let FunctionArguments::Subquery(query) = &call.args {
            return if name == "array" {
                self.collected(query)
            } else {
                Err(unsupported(call, "put the subquery in brackets of its own"))
            };
        }
        if call.over.is_some() && WINDOW_FUNCTIONS.contains(&name.as_str()) {
            return self.window_function(&name, call);
        }
        if AGGREGATES.contains(&name.as_str()) || self.context.state.aggregate_functions().contains_key(&name) {
            return self.aggregate(&name, call);
        }
        let has_clauses = matches!(&call.args, FunctionArguments::List(list) if !list.clauses.is_empty() || list.duplicate_treatment.is_some());
        if WINDOW_FUNCTIONS.contains(&name.as_str()) {
            return Err(Error::invalid(format!("{name} needs a window")).hint("add `over (order by ...)`"));
        } else if has_clauses || call.over.is_some() || call.filter.is_some() || !call.within_group.is_empty() {
            return Err(Error::invalid(format!("there is no aggregate or window function {name}"))
                .hint("the manual's SQL page lists them")
                .suggest(&name, AGGREGATES));
        } else if name.starts_with('_') && self.arguments.is_none() {
            return Err(Error::invalid(format!("there is no function {name}")));
        }
        if set_function(&name).is_some() && !self.dialect.functions.contains_key(name.as_str()) {
            if let Some(clause) = self.plain.filter(|clause| *clause != "`group by`") {
                return Err(
                    Error::invalid(format!("{name} gives rows, which {clause} cannot take")).hint("call it in `from`")
                );
            }
            let lists = self.lists(&name, &arguments(call)?)?;
            let mut items = lists.into_iter().map(|(name, list)| (name, self.unnested(list))).collect_vec();
            return if items.len() == 1 { Ok(items.remove(0).1) } else { self.record(items) };
        }
        let named = listed(call).iter().filter_map(|argument| match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => Some((name.value.clone(), value)),
            _ => None,
        });
        let (names, values): (Vec<_>, Vec<_>) = named.unzip();
        match name.as_str() {
            "struct_pack" if names.len() == listed(call).len() => {
                self.bind_all(values).and_then(|own| self.record(names.into_iter().zip(own).collect()))
            }
            "row" => self.literal(&ast::Expr::Tuple(arguments(call)?.into_iter().cloned().collect())),
            "make_interval" => {
                let given = listed(call).iter().take(listed(call).len() - names.len()).cloned().collect_vec();
                let mut parts = self.bind_all(positional(&given)?)?;
                parts.resize(INTERVAL_PARTS.len().max(parts.len()), Typed::integer(0));
                for (own, value) in names.iter().zip(values) {
                    let at = INTERVAL_PARTS.iter().position(|part| own.eq_ignore_ascii_case(part));
                    parts[at.ok_or_else(|| {
                        Error::invalid(format!("make_interval has no {own}"))
                            .hint(format!("it has {}", INTERVAL_PARTS.join(", ")))
                    })?] = self.bind(value)?;
                }
                self.call(&name, parts)
            }
            _ => {
                let given = arguments(call)?
                    .into_iter()
                    .enumerate()
                    .map(|(at, own)| self.argument(&name, at, own, listed(call).len()))
                    .try_collect()?;
                self.call(&name, given)
            }
        }
    }

    /// The unit in `dateadd(day, 1, at)` is a word, and no column.
    fn argument(&mut self, function: &str, at: usize, syntax: &ast::Expr, count: usize) -> Result<Typed> {
        let takes_unit = at == 0
            && matches!(
                (function, count),
                ("dateadd" | "date_add" | "datediff" | "date_diff", 3) | ("date_trunc" | "date_part", 2)
            );
        match syntax {
            ast::Expr::Identifier(word)
                if takes_unit && word.quote_style.is_none() && Unit::named(&word.value).is_ok() =>
            {
                self.bind(syntax).ok().filter(|own| own.kind.is_text()).map_or_else(|| Ok(Typed::text(&word.value)), Ok)
            }
            // As an argument of a function of arrays, a series is one.
            ast::Expr::Function(inner)
                if (function == "unnest" || function.starts_with("array_"))
                    && function_name(&inner.name) == "generate_series" =>
            {
                self.apply("_generate_series", arguments(inner)?)
            }
            other => self.bind(other),
        }
    }

    /// For each column of a function that gives rows, its name and the list of its values.
    pub(in crate::planner) fn lists(&mut self, name: &str, given: &[&ast::Expr]) -> Result<Vec<(String, Typed)>> {
        let given: Vec<_> = given.iter().map(|own| self.argument(name, 0, own, 0)).try_collect()?;
        let columns = match name {
            "range" => &[("value", "range($*)")][..],
            "unnest"
                if !given.is_empty()
                    && given.iter().all(|own| matches!(own.kind, Type::List(_) | Type::Json(_) | Type::Null)) =>
            {
                let items = |own| Ok((name.to_owned(), self.innermost(self.to_list(own, Type::Text)?)?));
                return given.into_iter().map(items).collect();
            }
            "unnest" => {
                return Err(crate::planner::values::cannot_take(name, &given)
                    .hint("it takes arrays; split text with string_to_array"));
            }
            _ => set_function(name).ok_or_else(|| {
                Error::invalid(format!("there is no function {name} that gives rows"))
                    .hint("the manual's SQL page lists them; a file is read by a source")
            })?,
        };
        let each = |own| if name.starts_with("jsonb_") { self.call("_jsonb", vec![own]) } else { Ok(own) };
        let given: Vec<_> = given.into_iter().map(each).try_collect()?;
        let all = (1..=given.len()).map(|at| format!("${at}")).join(", ");
        columns
            .iter()
            .map(|(name, text)| Ok((name.to_string(), self.expand(&text.replace("$*", &all), given.clone())?)))
            .collect()
    }

    /// One item of the list in each row.
    pub(in crate::planner) fn unnested(&mut self, list: Typed) -> Typed {
        let name = self.fresh("item");
        self.steps.push(Step::Unnest(name.clone(), list.expr));
        Typed::new(ident(name), list.kind.item())
    }
}
