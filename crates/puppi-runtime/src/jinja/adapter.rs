//! dbt's `adapter`, which here can look at an attempt's inputs and change nothing.

use chrono::DateTime;
use futures::TryStreamExt;
use itertools::Itertools;
use minijinja::Value;
use puppi_core::Result;
use puppi_core::columns::encoding::ReadColumn;
use puppi_core::sql_text::identifier;
use puppi_table::Value as Cell;

use super::collections::{list, table, tuple};
use super::dates::Moment;
use super::objects::{Arguments, NONE, Outcome, fault, function, giving, object, refusing};
use super::project::{Kind, Node};
use super::relation::{Relation, column, listed_type};
use super::render::{Attempt, Render};
use crate::Read;

/// A template holds them all at once.
const MOST_ROWS: usize = 1_000_000;

pub fn member(render: &Render, name: &str) -> Option<Value> {
    // While a node is parsed there is no database to ask.
    let asking = |unasked: Value, body: fn(&Render, Arguments) -> Outcome| {
        let render = render.clone();
        if render.executes() { function(move |given| body(&render, given)) } else { giving(unasked) }
    };
    let nothing = || list(Vec::<Value>::new());
    Some(match name {
        "dispatch" => {
            let render = render.clone();
            function(move |given| {
                render.dispatch(&given.text(0, "macro_name")?, given.given_text(1, "macro_namespace").as_deref())
            })
        }
        "type" => giving(render.templates().target["type"].as_str().unwrap_or_default()),
        "quote" => function(|given| Ok(identifier(&given.text(0, "identifier")?).into())),
        "behavior" => object(name, |_| Some(object("flag", |_| Some(false.into())))),
        "get_relation" => {
            asking(NONE(), |render, given| Ok(existing(render, &Relation::created(&given))?.unwrap_or_else(NONE)))
        }
        "get_columns_in_relation" => asking(nothing(), |render, given| {
            let relation = given.value(0, "relation")?;
            let relation = Relation::of(&relation)?;
            existing(render, relation)?.map_or(Ok(list(Vec::<Value>::new())), |_| {
                described(render, &format!("select * from {}", relation.name()))
            })
        }),
        "get_column_schema_from_query" => asking(nothing(), |render, given| described(render, &given.text(0, "sql")?)),
        "execute" => asking(tuple(["OK".into(), table(Vec::new(), Vec::new())]), |render, given| {
            Ok(tuple(["OK".into(), query(render, &given.text(0, "sql")?)?]))
        }),
        _ if !render.executes() => giving(NONE()),
        other => {
            refusing(format!("adapter.{other} is not supported: the profile's database is never changed or listed"))
        }
    })
}

pub fn relation_type(node: &Node) -> &'static str {
    if node.materialized() == "view" { "view" } else { "table" }
}

/// The relation as it is, if it is a table that has been built or can be read.
fn existing(render: &Render, relation: &Relation) -> Outcome<Option<Value>> {
    let parts = relation.parts.iter().map(String::as_str).filter(|own| !own.is_empty()).collect_vec();
    let exists = |node: &Node| match &node.key {
        key @ Some(_) if *key == render.node.key && render.node.kind != Kind::Test => {
            Ok(render.attempt()?.given.latest.is_some())
        }
        None if render.templates().has_database => Err(fault(node.refusal.as_deref().unwrap_or_default())),
        key => Ok(key.is_some()),
    };
    match render.renderer.at(&parts).first() {
        Some(node) => {
            Ok(exists(node)?.then(|| Value::from_object(Relation::at(&node.place, Some(relation_type(node))))))
        }
        None if render.templates().has_database => {
            Err(fault(format!("{} is no model, seed or source, so it is not known whether it exists", relation.name())))
        }
        None => Ok(None),
    }
}

impl Attempt {
    /// The SQL names assets.
    pub fn columns(&self, sql: &str) -> Result<Vec<ReadColumn>> {
        self.handle.block_on(self.host.columns(sql))
    }
}

fn described(render: &Render, sql: &str) -> Outcome {
    let sql = render.reading_assets(sql).map_err(fault)?;
    let kind = |own: &ReadColumn| listed_type(puppi_sql::type_name(own.encoding), render.templates().dialect);
    Ok(list(render.attempt()?.columns(&sql).map_err(fault)?.iter().map(|own| column(&own.name, &kind(own)))))
}

/// Anything but a query is refused.
pub fn query(render: &Render, sql: &str) -> Outcome {
    let sql = render.reading_assets(sql).map_err(fault)?;
    let attempt = render.attempt()?;
    let columns = attempt.columns(&sql).map_err(fault)?;
    let read = async {
        let (mut batches, mut rows) =
            (attempt.host.read(Read::Query { sql, parameters: Vec::new() }, false).await?.stream, Vec::new());
        while let Some(batch) = batches.try_next().await?.filter(|_| rows.len() <= MOST_ROWS) {
            rows.extend((0..batch.rows()).map(|row| batch.row(row).zip(&columns).map(value).collect_vec()));
        }
        Result::Ok(rows)
    };
    match attempt.handle.block_on(read).map_err(|error: puppi_core::Error| fault(error))? {
        rows if rows.len() > MOST_ROWS => Err(fault(format!("a template's query can give at most {MOST_ROWS} rows"))),
        rows => Ok(table(columns.into_iter().map(|own| own.name).collect(), rows)),
    }
}

fn value((cell, column): (Cell, &ReadColumn)) -> Value {
    let moment = |micros| Moment::in_utc(DateTime::from_timestamp_micros(micros).unwrap_or_default());
    match cell {
        Cell::Null => NONE(),
        Cell::Boolean(own) => own.into(),
        Cell::Integer(own) => own.into(),
        Cell::Float(own) => own.into(),
        Cell::Decimal(digits) if let Ok(own) = digits.parse::<i128>() => own.into(),
        // With more digits than a float has, it stays text.
        Cell::Decimal(digits)
            if let Ok(own) = digits.parse::<f64>()
                && digits.trim_end_matches('0').len() <= 16 =>
        {
            own.into()
        }
        Cell::Date(days) => {
            Value::from_object(Moment { offset: None, is_date: true, ..moment(i64::from(days) * 86_400_000_000) })
        }
        Cell::Timestamp(nanos) => {
            let own = moment((nanos / 1000) as i64);
            Value::from_object(Moment {
                offset: own.offset.filter(|_| column.encoding == column.encoding.general()),
                ..own
            })
        }
        other => other.to_string().into(),
    }
}
