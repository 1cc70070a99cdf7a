//! The `unit_tests` of `tests/**/*.yml` and of a dbt project, in dbt's format.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::graph::Graph;
use puppi_core::{AssetKey, Error, ErrorKind, Result};
use puppi_runtime::jinja;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::working_tree::{read, relative_path};
use crate::yaml;

const FOLDER: &str = "tests";

pub struct UnitTest {
    pub name: String,
    pub file: String,
    pub model: AssetKey,
    pub given: Vec<(AssetKey, Rows)>,
    pub expect: Rows,
    /// The one to build, of a partitioned model.
    pub partition: Option<String>,
    /// The rows of `this`, which the model reads as its own latest.
    pub latest: Option<Rows>,
    /// Whether the model is rendered for the test, and the `macros`, `vars` and `env_vars` that it then sees.
    pub is_of_template: bool,
    pub overrides: Value,
}

pub enum Rows {
    Listed(Vec<Map<String, Value>>),
    /// Each value is text or null, whatever its type.
    Csv(Vec<Map<String, Value>>),
    Query(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    name: String,
    model: String,
    #[serde(default)]
    given: Vec<Fixture>,
    expect: Fixture,
    #[serde(default)]
    overrides: Overrides,
    #[serde(default)]
    config: Config,
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
    #[serde(rename = "versions")]
    _versions: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Overrides {
    partition: Option<String>,
    macros: Option<Map<String, Value>>,
    vars: Option<Map<String, Value>>,
    env_vars: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize)]
struct Config {
    enabled: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fixture {
    input: Option<String>,
    #[serde(default)]
    format: Format,
    rows: Option<Value>,
    /// The name of a file under `tests`, less its extension.
    fixture: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Dict,
    Csv,
    Sql,
}

/// In the order of their files.
pub fn find(root: &Path, others: &[String], graph: &Graph) -> Result<Vec<UnitTest>> {
    let mut walk = ignore::WalkBuilder::new(root.join(FOLDER));
    let files = walk
        .standard_filters(false)
        .hidden(true)
        .build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .chain(others.iter().map(|file| root.join(file)))
        .sorted()
        .dedup()
        .collect_vec();
    let mut all = Vec::new();
    for path in files.iter().filter(|path| path.extension().is_some_and(|own| own == "yml" || own == "yaml")) {
        let file = relative_path(root, path);
        let in_file = |error: Error| Error { kind: ErrorKind::Project, ..error }.within(&file);
        let text = text_of(path).map_err(in_file)?;
        let parsed = if others.contains(&file) { yaml::parse_as_dbt(&file, &text) } else { yaml::parse(&text) };
        let tests = parsed.map_err(in_file)?.get_mut("unit_tests").map(Value::take);
        tests.iter().try_for_each(|tests| yaml::check_digits(&text, tests)).map_err(in_file)?;
        let tests = match tests {
            Some(Value::Array(tests)) => tests,
            None | Some(Value::Null) => continue,
            Some(_) => return Err(in_file(Error::project("`unit_tests` must be a list"))),
        };
        for (place, test) in tests.into_iter().enumerate() {
            let name = test["name"].as_str().map_or(format!("test {}", place + 1), |name| format!("\"{name}\""));
            all.extend(unit_test(test, &file, &files, graph).map_err(|error| in_file(error.within(name)))?);
        }
    }
    Ok(all)
}

fn text_of(path: &Path) -> Result<String> {
    read(path).map_err(|cause| Error::project(format!("it cannot be read: {cause}")))
}

fn unit_test(given: Value, file: &str, files: &[PathBuf], graph: &Graph) -> Result<Option<UnitTest>> {
    let Declared { name, model, given, expect, overrides, config, .. } =
        serde_json::from_value(given).map_err(Error::project)?;
    if config.enabled == Some(false) {
        return Ok(None);
    }
    let model = asset(graph, &model)?;
    if model.role == Role::Destination || model.producer.connector().is_some() {
        return Err(Error::project(format!("{} has no SQL or code to test", model.key)));
    }
    let input = |fixture: Fixture| {
        let name = fixture.input.clone().ok_or_else(|| Error::project("an entry of `given` has no `input`"))?;
        let key = if name.trim() == "this" { &model.key } else { &asset(graph, &name)?.key };
        if !model.inputs.contains(key) && *key != model.key {
            return Err(
                Error::project(format!("{key} is no input of {}", model.key)).suggest(key.as_str(), &model.inputs)
            );
        }
        Ok((key.clone(), fixture.rows(files).map_err(|error| error.within(key))?))
    };
    let mut given: Vec<_> = given.into_iter().map(input).try_collect()?;
    if let Some(key) = given.iter().map(|(key, _)| key).duplicates().next() {
        return Err(Error::project(format!("{key} is given twice")));
    }
    let latest = given.extract_if(.., |(key, _)| *key == model.key).next().map(|(_, rows)| rows);
    let (Overrides { partition, macros, vars, env_vars }, is_of_template) =
        (overrides, model.language == jinja::LANGUAGE);
    if !is_of_template && [&macros, &vars, &env_vars].iter().any(|own| own.is_some()) {
        return Err(Error::project("only a dbt model has macros and variables to override"));
    }
    let expect = expect.rows(files).map_err(|error| error.within("expect"))?;
    Ok(Some(UnitTest {
        name,
        file: file.into(),
        model: model.key.clone(),
        given,
        expect,
        partition,
        latest,
        is_of_template,
        overrides: serde_json::json!({ "macros": macros, "vars": vars, "env_vars": env_vars }),
    }))
}

/// By its key, or as `ref('name')` or `source('group', 'name')`. A name is also the end of one key.
fn asset<'g>(graph: &'g Graph, given: &str) -> Result<&'g Asset> {
    let call = given.trim().strip_suffix(')').and_then(|own| own.split_once('('));
    let parts = call
        .map_or(vec![given], |(_, inner)| inner.split(',').map(|own| own.trim().trim_matches(['\'', '"'])).collect());
    let (key, ending) = (parts.join("/"), format!("/{}", parts.last().unwrap_or(&given)));
    let by_ending = || graph.iter().filter(|own| format!("/{}", own.key).ends_with(&ending)).exactly_one().ok();
    let label = format!("source:{}", parts.join("."));
    let by_source = graph.iter().find(|own| own.labels.contains(&label));
    let version = parts.last().and_then(|own| own.split_once('=')).map(|(_, own)| own.trim().trim_matches(['\'', '"']));
    let by_version = version.and_then(|own| graph.get(&format!("{}_v{own}", parts[parts.len().saturating_sub(2)])));
    by_source.or(by_version).or(graph.get(&key)).or_else(by_ending).map_or_else(|| graph.find(&key), Ok)
}

impl Fixture {
    fn rows(self, files: &[PathBuf]) -> Result<Rows> {
        let rows = match (self.rows, self.fixture, self.format) {
            (Some(rows), None, _) => rows,
            (None, Some(name), format @ (Format::Csv | Format::Sql)) => {
                let name = format!("{name}.{}", if matches!(format, Format::Csv) { "csv" } else { "sql" });
                let file = files.iter().find(|file| file.ends_with(&name));
                let file = file.ok_or_else(|| Error::project(format!("there is no {name} under {FOLDER}/")))?;
                text_of(file).map_err(|error| error.within(name))?.into()
            }
            _ => return Err(Error::project("it needs `rows`, or a `fixture` with the format csv or sql")),
        };
        match (self.format, rows) {
            (Format::Dict, rows) => serde_json::from_value(rows).map(Rows::Listed).map_err(|_| {
                Error::project("`rows` must be a list of rows, such as [{id: 1}]")
                    .hint("for text, set `format` to csv or sql")
            }),
            (Format::Sql, Value::String(text)) => Ok(Rows::Query(text)),
            (Format::Csv, Value::String(text)) => csv_rows(&text).map(Rows::Csv).map_err(Error::project),
            _ => Err(Error::project("with that format, `rows` must be text")),
        }
    }
}

fn csv_rows(text: &str) -> csv::Result<Vec<Map<String, Value>>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::Headers).from_reader(text.as_bytes());
    let names = reader.headers()?.clone();
    let cell = |(name, text): (&str, &str)| (name.to_owned(), Some(text).filter(|own| !own.is_empty()).into());
    reader.records().map_ok(|row| names.iter().zip(&row).map(cell).collect()).collect()
}
