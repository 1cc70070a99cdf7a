//! The options that say which of its stored rows an asset keeps from one run to the next.

use std::time::UNIX_EPOCH;

use puppi_connect::Source;
use puppi_core::Error;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{Check, CheckKind, Severity};
use puppi_core::declare::incremental::{Incremental, OnCodeChange};
use puppi_core::declare::options::values::{Columns, SqlText};
use puppi_core::declare::options::{OptionError, Parsed, names, part};
use puppi_core::declare::partition::{Calendar, Partitioning, Period};
use puppi_core::declare::schema::{ColumnType, Schema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::inputs;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    #[serde(default)]
    mode: Mode,
    cursor: Option<String>,
    primary_key: Option<Columns>,
    deleted: Option<String>,
    existing_keys: Option<SqlText>,
    partition: Option<PartitionOptions>,
    on_code_change: Option<OnCodeChange>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Full,
    Incremental,
    History,
}

#[derive(Deserialize)]
struct PartitionOptions {
    by: Period,
    column: String,
    start: String,
    end: Option<String>,
    timezone: Option<String>,
    #[serde(default)]
    lookback: u32,
    #[serde(default)]
    current: bool,
}

pub fn option_names() -> &'static [&'static str] {
    names::<Options>()
}

/// The asset has its contract and its checks already.
pub fn fill_in(asset: &mut Asset, given: &Value, source: Option<&dyn Source>) -> Parsed<()> {
    let mut options: Options = part(given)?;
    let refuse = |option, why: &str| Err(OptionError::at(option, Error::project(why)));
    if let Some(partition) = options.partition.take() {
        if options.mode != Mode::Full {
            return refuse("partition", "each partition is built whole, so leave `mode` out");
        }
        if source.is_some_and(|source| !source.answers_queries()) {
            return refuse("partition", "files cannot be read by partition; partition a model that reads them");
        }
        asset.partition = Some(partitioning(partition, asset.schema())?);
    }
    asset.incremental = incremental(&options, asset.schema(), source.is_none_or(Source::needs_cursor))?;
    (asset.existing_keys, asset.on_code_change) = (options.existing_keys.map(|own| own.0), options.on_code_change);
    if asset.on_code_change.is_some() && !asset.keeps_rows() {
        return refuse("onCodeChange", "it is only for an incremental, history or partitioned asset");
    }
    if asset.is_history() && asset.existing_keys.is_some() {
        return refuse("existingKeys", "a history table gets all the current rows, and closes each key that they lack");
    }
    judge_current_rows(asset);
    source.map_or(Ok(()), |source| inputs::check_parameters(asset, &source.parameters()))
}

fn incremental(options: &Options, schema: Option<&Schema>, needs_cursor: bool) -> Parsed<Option<Incremental>> {
    use ColumnType::{Binary, Boolean, Interval};
    let Options { mode, cursor, primary_key, deleted, existing_keys, .. } = options;
    let of_keys = [("deleted", deleted.is_some()), ("existingKeys", existing_keys.is_some())];
    let given = [("cursor", cursor.is_some()), ("primaryKey", primary_key.is_some())].into_iter().chain(of_keys);
    let needs_key = *mode == Mode::History || of_keys.iter().any(|(_, is_given)| *is_given);
    match (mode, given.into_iter().find(|(_, is_given)| *is_given)) {
        (Mode::Full, None) => return Ok(None),
        (Mode::Full, Some((stray, _))) => return Err(OptionError::only_incremental(stray)),
        (Mode::Incremental, _) if cursor.is_none() && needs_cursor => return Err(OptionError::missing("", "cursor")),
        _ if needs_key && primary_key.is_none() => return Err(OptionError::missing("", "primaryKey")),
        _ => {}
    }
    let primary_key = primary_key.as_ref().map(|key| key.0.clone()).unwrap_or_default();
    if let Some(schema) = schema {
        cursor.iter().try_for_each(|name| check_column("cursor", name, schema))?;
        primary_key.iter().try_for_each(|name| check_column("primaryKey", name, schema))?;
        deleted.iter().try_for_each(|name| check_column("deleted", name, schema))?;
        if let Some(kind @ (Boolean | Binary | Interval)) = cursor.as_ref().and_then(|name| schema.kind_of(name)) {
            return Err(OptionError::at("cursor", Error::project(format!("a {kind} column cannot be a cursor"))));
        }
    }
    let (cursor, deleted, is_history) = (cursor.clone(), deleted.clone(), *mode == Mode::History);
    Ok(Some(Incremental { cursor, primary_key, deleted, is_history }))
}

/// In a history table each key has one current row, and `volume` counts the current rows.
fn judge_current_rows(asset: &mut Asset) {
    let Some(Incremental { primary_key, is_history: true, .. }) = &asset.incremental else { return };
    let (checks, kind) = (&mut asset.checks, CheckKind::Unique { columns: primary_key.clone() });
    checks.iter_mut().for_each(|check| check.on_batch = matches!(check.kind, CheckKind::Volume(_)));
    if !checks.iter().any(|check| check.kind == kind) {
        checks.insert(0, Check { name: "primary_key".into(), severity: Severity::Block, kind, on_batch: false });
    }
}

fn partitioning(options: PartitionOptions, schema: Option<&Schema>) -> Parsed<Partitioning> {
    let PartitionOptions { by, column, start, end, timezone, lookback, current } = options;
    schema.map_or(Ok(()), |schema| check_column("partition.column", &column, schema))?;
    let fits = |kind: &ColumnType| *kind == ColumnType::Timestamp || *kind == ColumnType::Date && by != Period::Hour;
    if let Some(kind) = schema.and_then(|schema| schema.kind_of(&column)).filter(|kind| !fits(kind)) {
        let error = Error::project(format!("a table cannot be partitioned by {by} on a {kind} column"));
        return Err(OptionError::at("partition.column", error));
    }
    let calendar = Calendar { by, column, timezone: timezone.unwrap_or("UTC".into()) };
    let times = calendar.times().map_err(|error| OptionError::at("partition.timezone", error))?;
    let span = |option, text: &str| times.parse(text).map_err(|error| OptionError::at(option, error));
    let start = times.containing(span("partition.start", &start)?.start).from.second;
    let end = end.map(|end| span("partition.end", &end).map(|span| span.end)).transpose()?;
    if end.is_some_and(|end| end <= start) {
        return Err(OptionError::at("partition.end", Error::project("it is before `start`")));
    }
    let (partitioning, now) =
        (Partitioning { calendar, start, end, lookback, current }, UNIX_EPOCH.elapsed().unwrap_or_default());
    partitioning.check_size(now.as_secs() as i64).map_err(|error| OptionError::at("partition.start", error))?;
    Ok(partitioning)
}

/// A schema need not declare every column, but an earlier name, or one that differs only in case, is a slip.
fn check_column(option: &str, name: &str, schema: &Schema) -> Parsed<()> {
    let meant = schema.columns.iter().find(|column| column.names().any(|own| own.eq_ignore_ascii_case(name)));
    let meant = meant.map(|column| &column.name);
    match meant.filter(|_| schema.column(name).is_none()) {
        Some(meant) => {
            let error =
                Error::project(format!("there is no column \"{name}\"")).hint(format!("did you mean \"{meant}\"?"));
            Err(OptionError::at(option, error).on(&json!(name)))
        }
        None => Ok(()),
    }
}
