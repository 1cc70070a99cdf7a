//! The `checks` option.

use itertools::Itertools;
use puppi_core::declare::check::{Check, CheckKind, Freshness, Reference, Severity, Volume};
use puppi_core::judge::contract;
use puppi_core::{Digest, Error};

use super::field::{Field, OptionError, Parsed};

/// The contract's severity, and every other check: the built-in ones first, since they cannot throw.
pub fn parse(field: &Field) -> Parsed<(Severity, Vec<Check>)> {
    let options = field.object(&[contract::CHECK, "unique", "rules", "references", "volume", "freshness", "custom"])?;
    let named = |group, parse: fn(&Field) -> Parsed<Check>| {
        options
            .optional(group, |group| group.entries()?.iter().map(parse).collect::<Parsed<Vec<_>>>())
            .map(Option::unwrap_or_default)
    };
    let mut checks = options
        .optional("unique", |all| {
            all.one_or_list(|one| unique(one, all.value.as_array().is_some_and(|all| all.len() > 1)))
        })?
        .unwrap_or_default();
    checks.extend(named("rules", rule)?);
    checks.extend(named("references", reference)?);
    checks.extend(options.optional("volume", volume)?);
    checks.extend(options.optional("freshness", freshness)?);
    checks.extend(named("custom", custom)?);
    if let Some(name) = checks.iter().map(|check| check.name.as_str()).chain([contract::CHECK]).duplicates().next() {
        return Err(OptionError::new(
            Error::project(format!("two checks are named \"{name}\"")).hint("rename one of them"),
            name,
        ));
    }
    let contract = options.optional(contract::CHECK, |contract| severity(&contract.object(&["severity"])?))?;
    Ok((contract.unwrap_or_default(), checks))
}

fn severity(options: &Field) -> Parsed<Severity> {
    let given = options
        .optional("severity", |severity| severity.choice(&[("block", Severity::Block), ("warn", Severity::Warn)]))?;
    Ok(given.unwrap_or_default())
}

fn tolerance(options: &Field) -> Parsed<f64> {
    Ok(options.optional("tolerance", |tolerance| tolerance.fraction(1.0))?.unwrap_or(0.0))
}

fn check(name: impl Into<String>, options: &Field, kind: CheckKind) -> Parsed<Check> {
    let on_batch = options.optional("scope", |scope| scope.choice(&[("table", false), ("batch", true)]))?;
    Ok(Check { name: name.into(), severity: severity(options)?, kind, on_batch: on_batch.unwrap_or(false) })
}

fn unique(field: &Field, one_of_several: bool) -> Parsed<Check> {
    let options = field.object(&["columns", "scope", "severity"])?;
    let columns = options.required("columns", |columns| columns.columns(Field::string))?;
    let name = if one_of_several { format!("unique.{}", columns.join(",")) } else { "unique".into() };
    check(name, &options, CheckKind::Unique { columns })
}

fn rule(field: &Field) -> Parsed<Check> {
    let options = field.object(&["expect", "sql", "tolerance", "severity"])?;
    let tolerance = tolerance(&options)?;
    let kind = match options.one_of(&["expect", "sql"])? {
        ("expect", predicate) => CheckKind::Expect { predicate: predicate.string()?, tolerance },
        (_, sql) => CheckKind::Offenders { sql: sql.sql()?, tolerance },
    };
    check(field.name, &options, kind)
}

fn reference(field: &Field) -> Parsed<Check> {
    let options = field.object(&["asset", "column", "columns", "tolerance", "severity"])?;
    let pairs = match options.one_of(&["column", "columns"])? {
        ("column", target) => vec![(field.name.to_owned(), target.string()?)],
        (_, pairs) => {
            let pair = |pair: &Field| Ok((pair.name.to_owned(), pair.string()?));
            pairs.not_empty(pairs.entries()?.iter().map(pair).collect::<Parsed<_>>()?)?
        }
    };
    let (columns, targets) = pairs.into_iter().unzip();
    let reference = Reference {
        columns,
        targets,
        asset: options.required("asset", Field::asset)?,
        tolerance: tolerance(&options)?,
    };
    check(format!("references.{}", field.name), &options, CheckKind::References(reference))
}

fn volume(field: &Field) -> Parsed<Check> {
    let options = field.object(&["min", "max", "maxDrop", "maxGrowth", "scope", "severity"])?;
    let min = options.optional("min", |min| min.whole(0, u64::MAX))?;
    let volume = Volume {
        min,
        max: options.optional("max", |max| max.whole(min.unwrap_or(0), u64::MAX))?,
        max_drop: options.optional("maxDrop", |drop| drop.fraction(1.0))?,
        max_growth: options.optional("maxGrowth", |growth| growth.fraction(f64::INFINITY))?,
    };
    if volume == Volume::default() {
        return Err(field.refuse(Error::project("give at least one of `min`, `max`, `maxDrop`, `maxGrowth`")));
    }
    check("volume", &options, CheckKind::Volume(volume))
}

fn freshness(field: &Field) -> Parsed<Check> {
    let options = field.object(&["column", "maxAge", "severity"])?;
    let freshness = Freshness {
        column: options.required("column", Field::string)?,
        max_age: options.required("maxAge", Field::duration)?,
    };
    check("freshness", &options, CheckKind::Freshness(freshness))
}

fn custom(field: &Field) -> Parsed<Check> {
    if field.function().is_ok() {
        return Err(field.refuse(Error::project("a custom check is an object").hint("write { run: (ctx) => ... }")));
    }
    let options = field.object(&["run", "severity"])?;
    options.required("run", Field::function)?;
    check(field.name, &options, CheckKind::Custom { code: Digest::default() })
}
