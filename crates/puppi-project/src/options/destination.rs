//! The options of a destination.

use puppi_connect::SINKS;
use puppi_core::Error;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::options::values::Columns;
use puppi_core::declare::options::{OptionError, Parsed, names, part};
use puppi_core::declare::producer::{Connector, Destination, Producer, WriteMode};
use serde::Deserialize;
use serde_json::Value;

use super::values::{AssetName, key, one_of};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    from: AssetName,
    write: Option<Write>,
    primary_key: Option<Columns>,
    on_new_column: Option<OnNewColumn>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum OnNewColumn {
    Fail,
    Add,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Write {
    Replace,
    Append,
    Merge,
}

fn sink_kinds() -> Vec<&'static str> {
    SINKS.iter().map(|(kind, _)| *kind).collect()
}

pub fn option_names() -> Vec<&'static str> {
    [names::<Options>(), &sink_kinds()].concat()
}

pub fn fill_in(asset: &mut Asset, given: &Value) -> Parsed<()> {
    let Options { from, write, primary_key, on_new_column } = part(given)?;
    let write = match (write, primary_key) {
        (Some(Write::Merge), Some(Columns(key))) => WriteMode::Merge(key),
        (Some(Write::Merge), None) => return Err(OptionError::missing("", "primaryKey")),
        (_, Some(_)) => return Err(OptionError::at("primaryKey", Error::project("only write: \"merge\" uses one"))),
        (Some(Write::Append), None) => WriteMode::Append,
        (Some(Write::Replace) | None, None) => WriteMode::Replace,
    };
    let (kind, options) = one_of(given, &sink_kinds())?;
    let connector = Connector { kind: kind.into(), options: options.clone() };
    let destination = Destination { connector, write, adds_columns: on_new_column == Some(OnNewColumn::Add) };
    puppi_connect::sink(&destination)?;
    (asset.producer, asset.inputs) = (Producer::Sink(destination), vec![key(&from.0)?]);
    Ok(())
}
