//! Running a model on the rows that a test gives it. Nothing that is stored is read or changed.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;
use puppi_core::columns::encoding::ReadColumn;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::Severity;
use puppi_core::declare::deployment::Manifest;
use puppi_core::declare::graph::Graph;
use puppi_core::declare::producer::Producer;
use puppi_core::{AssetKey, Digest, Error, Result};
use puppi_project::Loaded;
use puppi_project::unit_tests::{self, Rows, UnitTest};
use puppi_sql::Tables;
use puppi_table::{Table, Value};
use serde::Serialize;
use ts_rs::TS;

use super::fixtures;
use crate::run::Built;
use crate::run::context::{RunContext, UnitTestSetting};
use crate::{OperationContext, Project, Report, Sample};

/// The last digits of a sum of floats depend on the order of its rows.
const FLOAT_TOLERANCE: f64 = 1e-12;

#[derive(Debug, Serialize, TS)]
pub struct UnitTestResult {
    pub name: String,
    pub file: String,
    pub model: AssetKey,
    pub passed: bool,
    /// Why the model could not be built or compared.
    pub error: Option<String>,
    /// The expected rows that it did not give, and those that it gave in their place.
    pub missing: Sample,
    pub unexpected: Sample,
}

impl Project {
    /// Those of the working tree's selected models.
    pub async fn unit_tests(&self, selectors: &[String], exclude: &[String]) -> Result<Vec<UnitTestResult>> {
        let own = self.context().reporter.clone();
        let reporter = Arc::new(move |report: Report<'_>| {
            if matches!(report, Report::Warning(_) | Report::Log(_)) {
                own(report);
            }
        });
        let apart = self.detached(OperationContext { reporter, ..self.context().clone() });
        let results = async {
            let loaded = apart.load().await?;
            let graph = &loaded.manifest.assets;
            let selected: HashSet<_> = self.select(graph, selectors, exclude).await?.0.into_iter().collect();
            let mut tests = unit_tests::find(self.root(), &loaded.unit_test_files, graph)?;
            tests.retain(|test| selected.contains(&test.model));
            // Stored writes tell of the columns that nothing declares, if the catalog is at hand.
            let (old, states) = self.stored_state().await.unwrap_or_default();
            let inputs = tests
                .iter()
                .filter_map(|test| graph.get(test.model.as_str()))
                .flat_map(|model| model.inputs.iter().chain([&model.key]))
                .collect();
            let (known, mut results) = (apart.plan_models(&old, graph, &states, &inputs).await?.tables, Vec::new());
            for test in &tests {
                let (UnitTest { name, file, model, .. }, outcome) =
                    (test, apart.unit_test(&loaded, &known, test).await);
                let error = outcome.as_ref().err().map(ToString::to_string);
                let [missing, unexpected] = outcome.unwrap_or_default();
                let passed = error.is_none() && missing.rows.is_empty() && unexpected.rows.is_empty();
                results.push(UnitTestResult {
                    name: name.clone(),
                    file: file.clone(),
                    model: model.clone(),
                    passed,
                    error,
                    missing,
                    unexpected,
                });
            }
            Ok(results)
        };
        (results.await, apart.leave().await).0
    }

    /// Gives the rows that are missing, and those that are not expected.
    async fn unit_test(
        &self,
        Loaded { manifest, code, .. }: &Loaded,
        known: &Tables,
        test: &UnitTest,
    ) -> Result<[Sample; 2]> {
        let (graph, scratch) = (&manifest.assets, self.scratch_storage().await?);
        let mut model =
            Asset { checks: Vec::new(), set_aside: None, retries: 0, ..graph.find(test.model.as_str())?.clone() };
        model.contract.iter_mut().for_each(|contract| contract.severity = Severity::Warn);
        let (sql, none, mut inputs) =
            (self.sql().await?.in_dialect(model.dialect), Rows::Listed(Vec::new()), Built::new());
        for key in &model.inputs {
            let rows = test.given.iter().find(|(own, _)| own == key).map_or(&none, |(_, rows)| rows);
            let columns = known.get(key.as_str()).map_or(&[][..], Table::sql_columns);
            let table = fixtures::table(&sql, rows, columns, self.stage(&scratch, key).await?).await;
            inputs.insert(
                key.clone(),
                (table.map_err(|error| error.within(format!("the rows of {key}")))?, Digest::default()),
            );
        }
        let mut latest = None;
        if let Some(rows) = &test.latest {
            let columns = known.get(model.key.as_str()).map_or(&[][..], Table::sql_columns);
            let table = fixtures::table(&sql, rows, columns, self.stage(&scratch, &model.key).await?).await;
            latest = Some(table.map_err(|error| error.within("the rows of `this`"))?);
        }
        if test.is_of_template {
            (model.producer, model.incremental, model.partition) = (Producer::Template(Default::default()), None, None);
        }
        let first =
            model.partition.as_ref().map(|own| own.calendar.times().map(|times| times.containing(own.start).name));
        let partition = test.partition.clone().or(first.transpose()?);
        let assets = graph.iter().filter(|own| model.inputs.contains(&own.key)).cloned().chain([model.clone()]);
        let manifest = Manifest { assets: Graph::already_ordered(assets), ..manifest.clone() };
        let mut context = RunContext::new(self, manifest, Some(code.clone()));
        context.unit_test = Some(UnitTestSetting { latest, overrides: test.overrides.clone() });
        let actual = self.build_from(context, &model.key, inputs, partition).await?;

        let named: Vec<ReadColumn> = match &test.expect {
            Rows::Query(_) => Vec::new(),
            Rows::Listed(rows) | Rows::Csv(rows) => actual
                .sql_columns()
                .iter()
                .filter(|own| rows.iter().any(|row| row.contains_key(&own.name)))
                .cloned()
                .collect(),
        };
        let expected = fixtures::table(&sql, &test.expect, &named, self.stage(&scratch, &model.key).await?).await;
        differences(&expected.map_err(|error| error.within("the expected rows"))?, &actual).await
    }
}

/// In the columns that are expected, whatever the order of the rows.
async fn differences(expected: &Table, actual: &Table) -> Result<[Sample; 2]> {
    let names = puppi_table::compare::names;
    let columns = if expected.rows() == 0 { names(actual) } else { names(expected) };
    if let Some(name) = columns.iter().find(|name| actual.rows() > 0 && actual.observed().column(name).is_none()) {
        return Err(Error::failed(format!("the model gives no column \"{name}\"")).suggest(name, names(actual)));
    }
    let (mut missing, mut unexpected) = (rows(expected, &columns).await?, rows(actual, &columns).await?);
    missing.retain(|row| {
        let found = unexpected.iter().position(|other| row.iter().zip(other).all(|(one, other)| is_same(one, other)));
        found.map(|place| unexpected.remove(place)).is_none()
    });
    Ok([missing, unexpected].map(|rows| Sample { columns: columns.clone(), rows }))
}

async fn rows(table: &Table, columns: &[String]) -> Result<Vec<Vec<Value<'static>>>> {
    let places =
        columns.iter().filter_map(|name| table.columns().iter().position(|own| own.name == *name)).collect_vec();
    let all = table.read(0..table.rows()).map_ok(|batch| batch.to_rows().collect_vec()).try_concat().await?;
    Ok(all.into_iter().map(|row| places.iter().map(|place| row[*place].clone()).collect()).collect())
}

/// Numbers are compared by their values, and JSON by its content.
fn is_same(one: &Value, other: &Value) -> bool {
    let digits = |value: &Value| {
        let text =
            matches!(value, Value::Integer(_) | Value::Decimal(_) | Value::Float(_)).then(|| value.to_string())?;
        Some(if text.contains('.') && !text.contains('e') {
            text.trim_end_matches('0').trim_end_matches('.').into()
        } else {
            text
        })
    };
    let content = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
    match (one, other) {
        (Value::Float(one), Value::Float(other)) if one.is_finite() && other.is_finite() => {
            (one - other).abs() <= one.abs() * FLOAT_TOLERANCE
        }
        (Value::Float(one), Value::Float(other)) if one.is_nan() => other.is_nan(),
        (Value::Json(one), Value::Json(other)) => content(one) == content(other),
        _ => one == other || digits(one).is_some_and(|own: String| Some(own) == digits(other)),
    }
}
