//! dbt's `Relation` and `Column`.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use minijinja::Value;
use minijinja::value::{Enumerator, Object};
use puppi_core::declare::dialect::Dialect;
use puppi_core::sql_text::identifier;

use super::collections::dict;
use super::objects::{Arguments, CALL, NONE, Outcome, fault, function, giving, is_given, object, pairs};
use super::project::Place;

const PARTS: [&str; 3] = ["database", "schema", "identifier"];

#[derive(Clone, Default)]
pub struct Relation {
    /// Its database, schema and identifier. An empty one is not there.
    pub parts: [String; 3],
    pub kind: Option<String>,
    is_left_out: [bool; 3],
    is_bare: [bool; 3],
    /// In a microbatch model, the column by which only the batch's rows are read.
    pub event_time: Option<String>,
}

impl Relation {
    pub fn at(Place { database, schema, identifier }: &Place, kind: Option<&str>) -> Self {
        Self { parts: [database, schema, identifier].map(String::clone), kind: kind.map(Into::into), ..Self::default() }
    }

    pub fn of(value: &Value) -> Outcome<&Self> {
        value.downcast_object_ref().ok_or_else(|| fault(format!("{value:?} is no relation")))
    }

    pub fn created(given: &Arguments) -> Self {
        let parts = [0, 1, 2].map(|at| given.given_text(at, PARTS[at]).unwrap_or_default());
        Self { parts, kind: given.given_text(3, "type"), ..Self::default() }
    }

    pub fn name(&self) -> String {
        let shown = (0..3).filter(|at| !self.is_left_out[*at] && !self.parts[*at].is_empty());
        shown.map(|at| if self.is_bare[at] { self.parts[at].clone() } else { identifier(&self.parts[at]) }).join(".")
    }

    /// A method that gives a copy, in which `change` has been made for each part that its arguments name.
    fn changing(&self, change: fn(&mut Self, usize, Value)) -> Value {
        let before = self.clone();
        function(move |mut given| {
            let (mut own, path) = (before.clone(), given.named.get("path").and_then(pairs));
            given.named.extend(path.into_iter().flatten().map(|(name, value)| (name.to_string(), value)));
            (0..3)
                .filter_map(|at| Some((at, given.get(at, PARTS[at])?)))
                .for_each(|(at, value)| change(&mut own, at, value));
            own.kind = given.given_text(usize::MAX, "type").or(own.kind);
            Ok(Value::from_object(own))
        })
    }
}

impl fmt::Debug for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.event_time {
            Some(time) => write!(f, "(select * from {} where {time} >= $from and {time} < $to)", self.name()),
            None => f.write_str(&self.name()),
        }
    }
}

/// It is a mapping, as macros that check for a relation expect.
impl Object for Relation {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let part = |at: usize| Some(&self.parts[at]).filter(|own| !own.is_empty()).map_or_else(NONE, Value::from);
        Some(match key.as_str()? {
            "database" => part(0),
            "schema" => part(1),
            "identifier" | "name" | "table" => part(2),
            "type" => self.kind.as_ref().map_or_else(NONE, Value::from),
            "metadata" => dict([("type", "Relation".into())]),
            name @ ("is_table" | "is_view" | "is_cte" | "is_materialized_view") => {
                (self.kind.as_deref() == name.get(3..)).into()
            }
            "render" => giving(self.name()),
            "include" => self.changing(|own, at, value| own.is_left_out[at] = is_given(&value) && !value.is_true()),
            "quote" => self.changing(|own, at, value| own.is_bare[at] = is_given(&value) && !value.is_true()),
            "incorporate" | "replace_path" => self.changing(|own, at, value| {
                own.parts[at] = if is_given(&value) { value.to_string() } else { String::new() }
            }),
            "without_identifier" => {
                giving(Value::from_object(Self { is_left_out: [false, false, true], ..Self::clone(self) }))
            }
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&PARTS)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

/// `kind` is a type as SQL spells it.
pub fn column(name: &str, kind: &str) -> Value {
    let lower = kind.to_lowercase();
    let (base, sizes) = lower.trim_end_matches(')').split_once('(').unwrap_or((&lower, ""));
    let size = |at: usize| {
        sizes.split(',').nth(at).and_then(|own| own.trim().parse::<i64>().ok()).map_or_else(NONE, Value::from)
    };
    let is = |names: &[&str]| names.contains(&base.trim());
    let is_text = is(&["text", "varchar", "character varying", "character"]);
    let is_float = is(&["real", "float", "float4", "float8", "double", "double precision"]);
    let is_integer = is(&["smallint", "integer", "int", "bigint", "hugeint"]);
    // DuckDB lists a decimal with its sizes, and dbt then takes it for no number.
    let is_numeric = is(&["numeric", "decimal"]) && !kind.starts_with("DECIMAL(");
    let own = kind.to_owned();
    dict([
        ("name", name.into()),
        ("column", name.into()),
        ("quoted", identifier(name).into()),
        ("dtype", kind.into()),
        (
            "data_type",
            if is_text && base != "text" && sizes.is_empty() { "character varying(256)" } else { kind }.into(),
        ),
        ("char_size", if is_text { size(0) } else { NONE() }),
        ("numeric_precision", if is_numeric { size(0) } else { NONE() }),
        ("numeric_scale", size(1)),
        ("is_string", giving(is_text)),
        ("is_float", giving(is_float)),
        ("is_integer", giving(is_integer)),
        ("is_numeric", giving(is_numeric)),
        ("is_number", giving(is_float || is_integer || is_numeric)),
        ("string_size", giving(Some(size(0)).filter(is_given).unwrap_or(256.into()))),
        ("can_expand_to", giving(false)),
        ("literal", function(move |given| Ok(format!("{}::{own}", given.text(0, "value")?).into()))),
    ])
}

/// As that database's catalog lists a type.
pub fn listed_type(name: String, dialect: Dialect) -> String {
    match (dialect, name.as_str()) {
        (Dialect::DuckDb, "double precision") => "DOUBLE".into(),
        (Dialect::DuckDb, "bytea") => "BLOB".into(),
        (Dialect::DuckDb, "real") => "FLOAT".into(),
        (Dialect::DuckDb, _) => name.to_uppercase(),
        (Dialect::Postgres, "timestamp" | "time") => name + " without time zone",
        (Dialect::Postgres, _) => name.replace("varchar", "text").replace("decimal", "numeric"),
    }
}

pub fn api(name: &str) -> Option<Value> {
    let translated = |kind: String| if kind.eq_ignore_ascii_case("string") { "TEXT".into() } else { kind };
    let of_column = move |name: &str| {
        Some(match name {
            CALL | "create" | "from_description" => {
                function(move |given| Ok(column(&given.text(0, "column")?, &translated(given.text(1, "dtype")?))))
            }
            "translate_type" => function(move |given| Ok(translated(given.text(0, "dtype")?).into())),
            "string_type" => function(|given| Ok(format!("character varying({})", given.text(0, "size")?).into())),
            "numeric_type" => function(|given| {
                let sizes = given.given_text(1, "precision").zip(given.given_text(2, "scale"));
                let sizes = sizes.map(|(precision, scale)| format!("({precision},{scale})"));
                Ok((given.text(0, "dtype")? + &sizes.unwrap_or_default()).into())
            }),
            _ => return None,
        })
    };
    let create = || function(|given| Ok(Value::from_object(Relation::created(&given))));
    match name {
        "Column" => Some(object("api.Column", of_column)),
        "Relation" => Some(object("api.Relation", move |name| (name == "create").then(create))),
        _ => None,
    }
}
