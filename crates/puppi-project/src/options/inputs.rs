//! The inputs that an asset's code, SQL and checks name.

use itertools::Itertools;
use puppi_core::Error;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::CheckKind;
use puppi_core::declare::incremental::CURSOR_PARAMETER;
use puppi_core::declare::options::{OptionError, Parsed};
use puppi_sql::{ANNOTATED, CHECKED_ROWS, Sql};

use super::values::key;

/// Adds those inputs to the declared ones, and notes SQL whose result changes by itself.
pub fn complete<'a>(asset: &mut Asset, named: impl Iterator<Item = &'a String>, sql: &Sql) -> Parsed<()> {
    let mut tables = named.cloned().collect_vec();
    let mut queries = Vec::new();
    if let Some(text) = asset.producer.sql() {
        let query = sql.parse(text).map_err(|error| OptionError::new(error, "sql"))?;
        if query.uses_cursor() {
            check_has_cursor(asset)?;
        }
        queries.push(query);
    }
    for check in &asset.checks {
        let query = match &check.kind {
            CheckKind::Expect { predicate, .. } => sql.parse_predicate(predicate),
            CheckKind::Offenders { sql: text, .. } => sql.parse(text),
            CheckKind::References(reference) if reference.asset != asset.key => {
                tables.push(reference.asset.to_string());
                continue;
            }
            _ => continue,
        };
        let query = query.and_then(|query| match query.uses_cursor() {
            true => Err(Error::project(format!("a rule cannot use {CURSOR_PARAMETER}")).hint("it sees only the batch")),
            false => Ok(query),
        });
        queries.push(
            query.map_err(|error| OptionError::new(error.within(format!("rule \"{}\"", check.name)), &check.name))?,
        );
    }
    for query in queries {
        if query.lists_tables() {
            let error = Error::project("its SQL asks which tables there are, which is known only in `puppi query`");
            return Err(OptionError::new(
                error.hint("`describe` gives the columns of one input"),
                "information_schema",
            ));
        }
        asset.always |= query.is_volatile();
        let read = query.tables().iter().map(|table| table.trim_end_matches(ANNOTATED).to_owned());
        tables.extend(read.filter(|table| *table != asset.output_table() && table != CHECKED_ROWS));
    }
    let keys: Vec<_> = tables.iter().map(|table| key(table)).try_collect()?;
    asset.inputs = asset.inputs.drain(..).chain(keys).unique().collect();
    Ok(())
}

pub fn check_has_cursor(asset: &Asset) -> Parsed<()> {
    if asset.incremental.as_ref().is_some_and(|incremental| incremental.cursor.is_some()) {
        return Ok(());
    }
    let error = Error::project(format!("its SQL uses {CURSOR_PARAMETER}, and it has no cursor"));
    Err(OptionError::new(error.hint("add mode: \"incremental\" and cursor: \"column\""), CURSOR_PARAMETER))
}
