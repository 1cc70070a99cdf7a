//! Validating what users declare, in any language. Every option is known, or the project is refused with a suggestion.
//!
//! The structs here have the options that all assets share. Each source and sink has its own, in `puppi-connect`.

mod checks;
mod config;
mod destination;
mod inputs;
mod json_schema;
mod mode;
mod schema;
mod table;
mod values;

use puppi_core::Error;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::options::values::Length;
use puppi_core::declare::options::{OptionError, Parsed, check_names, names, part};
use puppi_core::declare::producer::Producer;
use puppi_sql::Sql;
use serde::Deserialize;

pub use self::config::{config, locations};
use self::values::{Retries, ScheduleOptions, key};
use crate::declaration::{Declaration, NOT_IN_VERSION_1};

#[derive(Deserialize)]
struct Options {
    key: String,
    description: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    #[serde(default)]
    always: bool,
    timeout: Option<Length>,
    #[serde(default)]
    retries: Retries,
    schedule: Option<ScheduleOptions>,
}

/// The asset, less its place and its code fingerprints. `named` is the inputs that its code names, and `sql`
/// is in the project's dialect.
pub fn asset(declaration: &Declaration, language: &str, named: &[String], sql: &Sql) -> Parsed<Asset> {
    let (role, given) = (declaration.role, &declaration.options);
    let is_given = |kind: &&str| !given[kind].is_null();
    if let Some(kind) = table::source_kinds().find(is_given).filter(|_| role == Role::Model) {
        let error = Error::project(format!("a model cannot have `{kind}`")).hint("declare it with `source`");
        return Err(OptionError::new(error, kind));
    }
    let own = if role == Role::Destination { destination::option_names() } else { table::option_names(role) };
    check_names(given, &[names::<Options>(), &own].concat())?;
    let options: Options = part(given)?;
    if let Some(tag) =
        options.tags.iter().find(|tag| tag.is_empty() || tag.ends_with('+') || tag.contains(char::is_whitespace))
    {
        return Err(OptionError::at(
            "tags",
            Error::project(format!("no selector could name the tag \"{tag}\"")).hint("use one word"),
        ));
    }
    let mut asset = Asset {
        key: key(&options.key)?,
        role,
        producer: Producer::Code,
        language: language.to_owned(),
        inputs: Vec::new(),
        declared_at: String::new(),
        declaration: declaration.digest(NOT_IN_VERSION_1),
        code: Default::default(),
        description: options.description,
        tags: options.tags,
        labels: Vec::new(),
        casts: Vec::new(),
        incremental: None,
        existing_keys: None,
        partition: None,
        on_code_change: None,
        contract: None,
        checks: Vec::new(),
        set_aside: None,
        always: options.always,
        timeout: options.timeout.map(|limit| limit.0),
        retries: options.retries.0,
        retention: None,
        compute: None,
        dialect: sql.dialect(),
        schedule: options.schedule.map(ScheduleOptions::validate).transpose()?,
        packages: None,
    };
    match role {
        Role::Destination => destination::fill_in(&mut asset, given)?,
        _ => table::fill_in(&mut asset, given)?,
    }
    inputs::complete(&mut asset, declaration.asked.iter().chain(named), sql)?;
    Ok(asset)
}
