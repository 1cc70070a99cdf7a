//! Fixing one partition's inputs. Of a partitioned input, only the partitions that its query can read are opened.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::CheckKind;
use puppi_core::declare::partition::{ALL_TIME, Partition, overlap};
use puppi_core::plan::partitions::{InputRows, hull};
use puppi_core::state::materialization::Materialization;
use puppi_core::{Action, AssetKey, Error, MaterializationId, Result, Stop};
use puppi_table::Table;

use crate::run::base::BaseWrite;
use crate::run::inputs::{missing, usable_latest};
use crate::run::{ActiveRun, Inputs};
use crate::store::reading::Reading;

type Opened = (Table, Arc<InputRows>);

/// The writes that have been opened whole, which the next partition is likely to read too.
#[derive(Default)]
pub(super) struct OpenInputs(Mutex<HashMap<MaterializationId, Opened>>);

impl OpenInputs {
    /// It is blocked unless each partitioned input has published all that overlaps the partition.
    pub async fn fix(
        &self,
        run: &ActiveRun,
        asset: &Asset,
        partition: &Partition,
    ) -> Result<(Inputs, Vec<(AssetKey, Arc<InputRows>)>, BaseWrite), Stop> {
        let (project, graph) = (&run.context.project, &run.context.manifest.assets);
        let (mut reading, mut inputs, mut stored) = (project.try_reading().await?, Inputs::default(), Vec::new());
        for key in &asset.inputs {
            let input = graph.find(key.as_str())?;
            let unpublished = run
                .unpublished
                .lock()
                .get(key)
                .and_then(|all| all.iter().find(|own| overlap(&own.span(), &partition.span())).cloned());
            if let Some(theirs) = unpublished {
                return Err(Stop::Blocked(Error::failed(format!("{} of {key} was not published", theirs.name))));
            }
            if let Some((table, _)) = run.store.built().and_then(|built| built.lock().get(key).cloned()) {
                inputs.tables.insert(key.as_str(), &table);
                continue;
            }
            let reading = reading.as_mut().ok_or_else(|| missing(input, asset))?;
            let latest = usable_latest(reading, input, asset, run.context.is_local()).await?;
            inputs.tables.insert(key.as_str(), &reading.open_parts(&latest, &[], input.schema()).await?);
            stored.push((input, latest));
        }
        let Some(mut reading) = reading else {
            return Ok((inputs, Vec::new(), BaseWrite { partition: Some(partition.clone()), ..BaseWrite::default() }));
        };

        // So far the inputs have only their columns. A query that does not plan says so when it is run.
        let mut scans = Vec::new();
        if let Some(text) = asset.producer.sql().filter(|_| stored.iter().any(|(input, _)| input.partition.is_some())) {
            let sql = project.sql().await?.in_dialect(asset.dialect).in_partition(Some(partition));
            scans = sql.parse(text).and_then(|query| sql.scans(&query, &inputs.tables, &[])).unwrap_or_default();
        }
        let mut all = Vec::new();
        for (input, latest) in stored {
            let declared = input.partition.as_ref().filter(|_| latest.write.has_partitions_of(input));
            let spans = declared.filter(|_| !is_read_by_checks(asset, &input.key)).and_then(|own| {
                scans
                    .iter()
                    .filter(|scan| scan.is_of(&input.key))
                    .map(|scan| scan.span(&own.calendar))
                    .collect::<Option<Vec<_>>>()
            });
            let (table, rows) = match spans
                .filter(|spans| !spans.is_empty())
                .and_then(|own| hull(own.into_iter().chain([partition.span()])))
            {
                Some(span) => {
                    let parts = reading.catalog.partitions(input, span).await?;
                    let table = reading.open_parts(&latest, &parts, input.schema()).await?;
                    (table, InputRows::new(input, &latest, &parts, Vec::new()).into())
                }
                None => self.whole(&mut reading, input, latest).await?,
            };
            let needed = declared.map(|own| own.calendar.times().map(|times| times.within(own.clip(partition.span()))));
            if let Some(theirs) = needed.transpose()?.into_iter().flatten().find(|theirs| rows.lacks(theirs)) {
                let error = Error::failed(format!("{} of {} is missing", theirs.name, input.key));
                return Err(Stop::Blocked(
                    error.action(Action::RunWithInputs { key: asset.key.clone() }, "builds its inputs too"),
                ));
            }
            inputs.tables.insert(input.key.as_str(), &table);
            inputs.versions.insert(input.key.clone(), rows.version);
            all.push((input.key.clone(), rows));
        }
        let base = BaseWrite::find(&mut reading, asset, Some(partition.clone()), &inputs, false).await?;
        reading.close().await?;
        Ok((inputs, all, base))
    }

    async fn whole(&self, reading: &mut Reading<'_>, input: &Asset, latest: Materialization) -> Result<Opened> {
        if let Some(opened) = self.0.lock().get(&latest.id) {
            return Ok(opened.clone());
        }
        let (parts, table) = (
            reading.catalog.partitions(input, ALL_TIME).await?,
            reading.open(latest.clone(), input.schema()).await?.table,
        );
        let rows = InputRows::new(input, &latest, &parts, table.files().map(|file| file.data.clone()).collect_vec());
        Ok(self.0.lock().entry(latest.id).or_insert((table, rows.into())).clone())
    }
}

/// Whether a check may read rows of the input that the query does not.
fn is_read_by_checks(asset: &Asset, input: &AssetKey) -> bool {
    let name = input.as_str().rsplit('/').next().unwrap_or_default().to_lowercase();
    asset.checks.iter().any(|check| match &check.kind {
        CheckKind::References(reference) => reference.asset == *input,
        kind if let Some(text) = kind.sql() => text.to_lowercase().contains(&name),
        kind => matches!(kind, CheckKind::Custom { .. } | CheckKind::Test(_)),
    })
}
