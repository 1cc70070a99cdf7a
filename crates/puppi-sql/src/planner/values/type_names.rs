//! A cast to a type as SQL names it, with its length or its digits.

use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef};
use itertools::Itertools;
use puppi_core::{Error, Result};

use super::{Planner, Typed};
use crate::types::{DIGITS, Decimal, Timestamp, Type};

impl Planner<'_> {
    pub(in crate::planner) fn cast_to_named(&self, value: Typed, name: &ast::DataType) -> Result<Typed> {
        use ArrayElemTypeDef::{AngleBracket, Parenthesis, SquareBracket};
        match name {
            ast::DataType::Array(AngleBracket(item) | SquareBracket(item, _) | Parenthesis(item)) => {
                let list = self.to_list(value.clone(), Type::Text)?;
                self.each_item(list, |own| self.cast_to_named(own, item))
                    .inspect(|own| self.note_wanted(&value, &own.kind))
            }
            ast::DataType::Struct(fields, _) => {
                let field = |(own, at): (&ast::StructField, usize)| {
                    let (name, kind) =
                        (own.field_name.as_ref().map_or(format!("c{at}"), |name| name.value.clone()), &own.field_type);
                    Ok(arrow::datatypes::Field::new(
                        name,
                        self.cast_to_named(Typed::null(Type::Null), kind)?.kind.arrow(),
                        true,
                    ))
                };
                self.cast(
                    value,
                    &Type::Other(arrow::datatypes::DataType::Struct(
                        fields.iter().zip(0..).map(field).collect::<Result<_>>()?,
                    )),
                )
            }
            other => {
                let written = other.to_string().to_lowercase();
                self.cast_to_spelt(
                    value,
                    self.dialect.types.iter().find(|(own, _)| *own == written).map_or(&written, |(_, meant)| meant),
                )
            }
        }
    }

    /// An array or a JSON array as a list. Text is read as a list of `item`.
    pub(in crate::planner) fn to_list(&self, value: Typed, item: Type) -> Result<Typed> {
        match &value.kind {
            Type::List(_) => Ok(value),
            Type::Json(_) => self.cast(value, &Type::Json(crate::types::Json::Item).list()),
            _ => self.cast(value, &item.list()),
        }
    }

    /// PostgreSQL has no arrays of arrays, but arrays of several dimensions, whose items are the innermost ones.
    pub(in crate::planner) fn innermost(&self, value: Typed) -> Result<Typed> {
        match value.kind.item() {
            inner @ Type::List(_) if !self.dialect.own_types => {
                self.innermost(self.native_named("flatten", vec![value])?.with_kind(inner))
            }
            _ => Ok(value),
        }
    }

    fn cast_to_spelt(&self, value: Typed, spelt: &str) -> Result<Typed> {
        let (before, rest) = spelt.split_once('(').unwrap_or((spelt, ")"));
        let (sizes, after) = rest.split_once(')').unwrap_or_default();
        let (name, sizes) = (
            format!("{before}{after}"),
            sizes.split(',').filter_map(|size| size.trim().parse::<i64>().ok()).collect_vec(),
        );
        let sized = |function: &str, value: Typed, size: i64| self.call(function, vec![value, Typed::integer(size)]);
        let bits = |value: Typed, bits: i64| sized("_within", self.cast(value, &Type::Integer)?, bits);
        let timestamp = |value: Typed, zoned: bool, digits: Option<&i64>| {
            let nanos = digits.map_or(matches!(value.kind, Type::Timestamp(own) if own.nanos), |own| *own > 6);
            let own = self.cast(value, &Type::Timestamp(Timestamp { zoned, nanos, as_date: false }))?;
            if let Some(digits @ ..6) = digits { sized("_rounded", own, *digits) } else { Ok(own) }
        };
        if let Some(cast) = self.system_cast(&value, name.trim_start_matches("pg_catalog.")) {
            return cast;
        }
        match (name.trim_start_matches("pg_catalog."), &sizes[..]) {
            ("tinyint", _) => bits(value, 8),
            ("smallint" | "int2", _) => bits(value, 16),
            ("int" | "integer" | "int4", _) => bits(value, 32),
            ("bigint" | "int8" | "int64" | "long" | "hugeint" | "ubigint" | "uinteger", _) => self.cast(value, &Type::Integer),
            (own, _) if own.contains("int") && own.ends_with(" unsigned") => self.cast(value, &Type::Integer),
            ("real" | "float4", _) | ("float", [1..=24]) => self.cast(value, &Type::Real),
            ("float" | "float8" | "float64" | "double" | "double precision", _) => self.cast(value, &Type::Float),
            ("numeric" | "decimal" | "dec", []) => {
                self.note_wanted(&value, &Type::Decimal(Decimal::FREE));
                self.to_decimal(value, false)
            }
            ("numeric" | "decimal" | "dec", &[precision, ref scale @ ..]) => {
                let scale = scale.first().copied().unwrap_or(0);
                if !(1..=DIGITS.into()).contains(&precision) || !(0..=precision).contains(&scale) {
                    return Err(Error::invalid(format!("{spelt} is past the limit of {DIGITS} digits, or has a scale outside them")).hint("use numeric"));
                }
                // DuckDB scales a float before it rounds it, and PostgreSQL rounds its first 15 digits.
                let value = match value.kind.is_float() && self.dialect.own_types {
                    true => self.expand(&format!("$1::text::numeric * 1e-{scale}"), vec![sized("_scaled", value, scale)?])?,
                    false => value,
                };
                self.cast(value, &Type::Decimal(Decimal::new(precision as u8, scale as u8)))
            }
            ("varchar" | "character varying" | "char varying" | "nvarchar", &[length]) if !self.dialect.ignores_length => {
                sized("left", self.cast(value, &Type::Text)?, length)
            }
            ("char" | "character", length) | ("bpchar", length @ [_]) if !self.dialect.ignores_length => {
                sized("_unpadded", self.cast(value, &Type::Text)?, length.first().copied().unwrap_or(1))
            }
            ("bpchar", _) if !self.dialect.ignores_length => sized("_unpadded", self.cast(value, &Type::Text)?, -1),
            ("text" | "string" | "varchar" | "character varying" | "char varying" | "nvarchar" | "char" | "character" | "bpchar" | "name", _) => {
                self.cast(value, &Type::Text)
            }
            ("uuid", _) => self.call("_uuid", vec![self.cast(value, &Type::Text)?]),
            ("bool" | "boolean", _) => self.cast(value, &Type::Boolean),
            ("json", _) => self.cast(value, &Type::JSON),
            ("jsonb", _) => self.call("_jsonb", vec![self.cast(value, &Type::JSON)?]),
            ("bytea" | "blob" | "binary" | "varbinary" | "bytes", _) => self.cast(value, &Type::Binary),
            ("date", _) => self.cast(value, &Type::Date),
            ("time" | "time without time zone", [] | [6..=9]) => self.cast(value, &Type::Time),
            ("time" | "time without time zone", &[digits]) => {
                self.expand("_rounded(date '2000-01-01' + $1::time, $2)::time", vec![value, Typed::integer(digits)])
            }
            ("timestamp" | "datetime" | "timestamp_ntz" | "timestamp without time zone", digits) => timestamp(value, false, digits.first()),
            ("timestamptz" | "timestamp with time zone", digits) => timestamp(value, true, digits.first()),
            ("interval", _) => self.cast(value, &Type::Interval),
            _ => Err(Error::invalid(format!("there is no type {spelt}"))
                .hint("the types are boolean, bigint, double, numeric, text, json, bytea, date, time, timestamp, timestamptz and interval")),
        }
    }
}
