//! Values that are written out: numbers, text, intervals, arrays and structs.

use datafusion::sql::sqlparser::ast::{self, Value};
use itertools::Itertools;
use puppi_core::declare::incremental::CURSOR_PARAMETER;
use puppi_core::{Error, Result};

use super::Binder;
use crate::errors::unsupported;
use crate::functions::numbers::parse_decimal;
use crate::planner::Typed;
use crate::types::Type;

impl Binder<'_, '_> {
    pub(super) fn literal(&mut self, syntax: &ast::Expr) -> Result<Typed> {
        use ast::Expr::*;
        match syntax {
            Value(own) => self.plain_value(&own.value),
            TypedString(own) => self.cast_to_named(self.plain_value(&own.value.value)?, &own.data_type),
            Interval(own) => {
                let (value, unit) = (self.bind(&own.value)?, own.last_field.as_ref().or(own.leading_field.as_ref()));
                let has_colon = value.as_text().is_some_and(|text| text.contains(':'));
                match unit {
                    None => self.cast(value, &Type::Interval),
                    // PostgreSQL drops the fields below the unit, and reads `1:30` by it.
                    Some(_)
                        if has_colon
                            && own.last_field.as_ref().is_some_and(|last| *last == ast::DateTimeField::Second)
                            && own.leading_field == Some(ast::DateTimeField::Minute) =>
                    {
                        Err(unsupported(syntax, "leave the unit out, as in interval '01:30:00'"))
                    }
                    Some(unit) => {
                        let is_text = value.kind.is_text();
                        let interval = self.call("_interval", vec![value, Typed::text(&unit.to_string())])?;
                        let cuts = is_text
                            && !self.dialect.own_types
                            && ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE"].contains(&unit.to_string().as_str());
                        if cuts {
                            self.call("date_trunc", vec![Typed::text(&unit.to_string()), interval])
                        } else {
                            Ok(interval)
                        }
                    }
                }
            }
            Array(own) => self.bind_all(&own.elem).and_then(|items| self.array(items)),
            Tuple(values) | Struct { values, .. } => {
                let field = |(own, at): (&ast::Expr, usize)| match own {
                    Named { expr, name } => Ok((name.value.clone(), self.bind(expr)?)),
                    other if matches!(syntax, Tuple(_)) => Ok((format!("f{}", at + 1), self.bind(other)?)),
                    other => Ok((format!("c{at}"), self.bind(other)?)),
                };
                let fields = values.iter().zip(0..).map(field).collect::<Result<_>>()?;
                self.record(fields)
            }
            Dictionary(fields) => {
                let values = self.bind_all(fields.iter().map(|field| &*field.value))?;
                self.record(fields.iter().map(|field| field.key.value.clone()).zip(values).collect())
            }
            Map(own) => {
                let (keys, values) = (
                    self.bind_all(own.entries.iter().map(|own| &*own.key))?,
                    self.bind_all(own.entries.iter().map(|own| &*own.value))?,
                );
                self.call("map", vec![self.array(keys)?, self.array(values)?])
            }
            other => self.bind(other),
        }
    }

    pub(super) fn record(&self, fields: Vec<(String, Typed)>) -> Result<Typed> {
        let given =
            fields.into_iter().flat_map(|(name, value)| [Ok(Typed::text(&name)), self.stored(value)]).try_collect()?;
        self.native_named("named_struct", given)
    }

    /// A number with a point is exact, and is a float only once it is stored.
    pub(super) fn number(&self, digits: &str) -> Result<Typed> {
        let digits = &digits.replace('_', "");
        if let Ok(whole) = digits.parse() {
            return Ok(Typed::integer(whole));
        }
        let is_float = self.dialect.own_types && digits.contains(['e', 'E']);
        let exact = Typed::decimal(parse_decimal(digits)?, !self.dialect.own_types && digits.contains(['.', 'e', 'E']))
            .filter(|_| !is_float);
        exact.map_or_else(|| self.cast(Typed::text(digits), &Type::Float), Ok)
    }

    fn plain_value(&self, value: &Value) -> Result<Typed> {
        match value {
            Value::Null => Ok(Typed::null(Type::Null)),
            Value::Boolean(own) => Ok(Typed::boolean(*own)),
            Value::Number(digits, _) => self.number(digits),
            Value::HexStringLiteral(digits) => self.cast(Typed::text(&format!("\\x{digits}")), &Type::Binary),
            Value::Placeholder(name) if name == CURSOR_PARAMETER => Ok(self.query.settings.cursor()),
            Value::Placeholder(name) => {
                if let Some(edge) = self.query.settings.edge(name) {
                    return edge;
                }
                let given = self.arguments.as_deref().unwrap_or(self.context.parameters);
                let position = name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
                let value = position.and_then(|own| given.get(own)).cloned().ok_or_else(|| {
                    Error::invalid(format!("{name} has no value"))
                        .hint("ctx.query takes the values of $1, $2 and so on")
                })?;
                match position.and_then(|own| self.query.settings.parameter_types.get(own)?.as_ref()) {
                    Some(kind) if self.arguments.is_none() => self.expand(&format!("$1::{kind}"), vec![value]),
                    _ => Ok(value),
                }
            }
            other => other
                .clone()
                .into_string()
                .map(|text| Typed::text(&text))
                .ok_or_else(|| unsupported(other, "write it in 'single quotes'")),
        }
    }
}
