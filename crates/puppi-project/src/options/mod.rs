//! Validating what users declare. Every option is known, or the project is refused with a suggestion.

mod checks;
mod config;
mod destination;
mod field;
mod file;
mod incremental;
mod json_schema;
mod postgres;
mod schema;

use itertools::Itertools;
use puppi_core::declare::asset::{Asset, Producer, Role};
use puppi_core::declare::check::CheckKind;
use puppi_core::declare::incremental::CURSOR_PARAMETER;
use puppi_core::declare::retention::Retention;
use puppi_core::declare::schedule::Schedule;
use puppi_core::declare::schema::Contract;
use puppi_core::{AssetKey, Digest, Error};

pub use self::config::{config, locations};
pub use self::field::OptionError;
use self::field::{Field, Parsed};
use crate::Inspector;
use crate::typescript::declaration::Declaration;

/// The asset, less its place and its code fingerprints. `named` is the inputs that its code names.
pub fn asset(declaration: &Declaration, named: &[String], inspector: &dyn Inspector) -> Parsed<Asset> {
    const COMMON: [&str; 6] = ["key", "description", "always", "timeout", "retries", "schedule"];
    const OF_TABLES: [&str; 8] = ["compute", "schema", "checks", "mode", "cursor", "primaryKey", "deps", "retention"];
    let (role, given) = (declaration.role, Field::root(&declaration.options));
    let producers = if role == Role::Source { &["run", "sql", "file", "postgres"][..] } else { &["run", "sql"] };
    if let Some(outside) = given.get("file").or(given.get("postgres")).filter(|_| role == Role::Model) {
        let what = if outside.name == "file" { "a file" } else { "a database" };
        return Err(OptionError::new(
            Error::project(format!("a model cannot read {what}")).hint("declare it with `source`"),
            outside.name,
        ));
    }
    let is_table = role != Role::Destination;
    let own = if is_table { [&OF_TABLES, producers].concat() } else { destination::OPTIONS.into() };
    let options = given.object(&[&COMMON, &own[..]].concat())?;
    let (producer, inputs) = match is_table {
        true => (
            producer(options.one_of(producers)?, inspector)?,
            options.optional("deps", |deps| deps.list(Field::asset))?,
        ),
        false => (
            Producer::Delivery(Box::new(destination::parse(&options)?)),
            Some(vec![options.required("from", Field::asset)?]),
        ),
    };
    let (severity, checks) = options.optional("checks", checks::parse)?.unwrap_or_default();
    let schema = options.optional("schema", schema::parse)?;
    let mut asset = Asset {
        key: options.required("key", Field::key)?,
        role,
        producer,
        inputs: inputs.unwrap_or_default(),
        declared_at: String::new(),
        declaration: declaration.digest(),
        code: Digest::default(),
        description: options.optional("description", Field::string)?,
        incremental: if is_table { incremental::parse(&options, schema.as_ref())? } else { None },
        contract: schema.map(|schema| Contract { schema, severity }),
        checks,
        always: options.optional("always", Field::boolean)?.unwrap_or(false),
        timeout: options.optional("timeout", Field::duration)?,
        retries: options.optional("retries", |retries| retries.whole(0, 100))?.unwrap_or(0) as u32,
        retention: options.optional("retention", retention)?,
        compute: options.optional("compute", config::compute)?,
        schedule: options.optional("schedule", schedule)?,
        packages: None,
    };
    complete_inputs(&mut asset, declaration.asked.iter().chain(named), inspector)?;
    Ok(asset)
}

fn producer((name, field): (&str, Field), inspector: &dyn Inspector) -> Parsed<Producer> {
    Ok(match name {
        "run" => field.function().map(|()| Producer::Script)?,
        "sql" => Producer::Sql(field.sql()?),
        "file" => Producer::File(Box::new(file::parse(&field, inspector)?)),
        _ => postgres::source(&field)?,
    })
}

/// Adds the inputs that code, SQL and checks name, and notes SQL whose result changes by itself.
fn complete_inputs<'a>(
    asset: &mut Asset,
    named: impl Iterator<Item = &'a String>,
    inspector: &dyn Inspector,
) -> Parsed<()> {
    let mut tables = named.cloned().collect_vec();
    let mut statements = Vec::new();
    if let Producer::Sql(sql) = &asset.producer {
        let facts = inspector.query(sql).map_err(|error| OptionError::new(error, "sql"))?;
        if facts.uses_cursor {
            asset_has_cursor(asset)?;
        }
        statements.push(facts);
    }
    if matches!(&asset.producer, Producer::Postgres { query, .. } if query.contains(CURSOR_PARAMETER)) {
        asset_has_cursor(asset)?;
    }
    for check in &asset.checks {
        let facts = match &check.kind {
            CheckKind::Expect { predicate, .. } => inspector.predicate(predicate),
            CheckKind::Offenders { sql, .. } => inspector.query(sql),
            CheckKind::References(reference) if reference.asset != asset.key => {
                tables.push(reference.asset.to_string());
                continue;
            }
            _ => continue,
        };
        let facts = facts.and_then(|facts| match facts.uses_cursor {
            true => Err(Error::project(format!("a rule cannot use {CURSOR_PARAMETER}")).hint("it sees only the batch")),
            false => Ok(facts),
        });
        statements.push(
            facts.map_err(|error| OptionError::new(error.within(format!("rule \"{}\"", check.name)), &check.name))?,
        );
    }
    for facts in statements {
        asset.always |= facts.volatile;
        tables.extend(facts.tables.into_iter().filter(|table| *table != asset.output_table()));
    }
    let keys = tables
        .iter()
        .map(|table| table.parse::<AssetKey>().map_err(|error| OptionError::new(error, table)))
        .collect::<Parsed<Vec<_>>>()?;
    asset.inputs = asset.inputs.drain(..).chain(keys).unique().collect();
    Ok(())
}

fn asset_has_cursor(asset: &Asset) -> Parsed<()> {
    if asset.incremental.as_ref().is_some_and(|incremental| incremental.cursor.is_some()) {
        return Ok(());
    }
    let error = Error::project(format!("its SQL uses {CURSOR_PARAMETER}, and it has no cursor"));
    Err(OptionError::new(error.hint("add mode: \"incremental\" and cursor: \"column\""), CURSOR_PARAMETER))
}

fn schedule(field: &Field) -> Parsed<Schedule> {
    match field.object(&["cron", "timezone", "every"])?.one_of(&["cron", "every"])? {
        ("cron", cron) => {
            let timezone = field.optional("timezone", Field::string)?;
            Schedule::cron(&cron.string()?, timezone.as_deref()).map_err(|error| field.refuse(error))
        }
        (_, every) => match field.object(&["every"]).and_then(|_| every.duration())? {
            period if period.as_secs() == 0 => Err(every.expected("at least \"1s\"")),
            period => Ok(Schedule::Every(period)),
        },
    }
}

fn retention(field: &Field) -> Parsed<Retention> {
    let options = field.object(&["keep", "maxAge"])?;
    Ok(Retention {
        keep: options.optional("keep", |keep| keep.whole(0, u64::MAX))?,
        max_age: options.optional("maxAge", Field::duration)?,
    })
}
