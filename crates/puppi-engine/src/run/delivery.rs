//! An attempt at a destination. Its materialization records which version of its input was delivered.

use std::ops::Range;

use puppi_catalog::Transaction;
use puppi_core::asset::Asset;
use puppi_core::destination::{Destination, PostgresDestination, WriteMode};
use puppi_core::fail_point::step;
use puppi_core::materialization::Materialization;
use puppi_core::{AssetKey, Context, Error, Result, staleness};
use puppi_table::increment::Extended;
use puppi_table::postgres::{Delivery, Receipt};
use puppi_table::{Progress, Table, Written, file_delivery};

use super::footing::Footing;
use super::ledger::Ending;
use super::product::Product;
use super::{Inputs, Running};
use crate::continuity::{self, Continuity};
use crate::reading::find;

pub(super) struct Courier<'a> {
    pub run: &'a Running,
    pub asset: &'a Asset,
    pub inputs: &'a Inputs,
    pub footing: &'a Footing,
    pub progress: Progress,
}

/// The stretches of rows to send, or why none may be.
type Plan = Result<Vec<(Table, Range<u64>)>, String>;

impl Courier<'_> {
    /// Whether what was delivered may be taken to be still there.
    pub async fn is_in_place(&self, to: &Destination) -> Result<bool> {
        match to {
            Destination::File(file) => {
                file_delivery::is_delivered(&self.run.workshop.surroundings(&file.path).await?, file).await
            }
            Destination::Postgres(_) => Ok(true),
        }
    }

    pub async fn deliver(&self, to: &Destination) -> Result<Ending> {
        let (key, version) = self.inputs.versions.first_key_value().ok_or_else(|| Error::failed("it has no input"))?;
        let (project, table) = (&self.run.workshop.project, self.inputs.tables.get(key.as_str())?);
        match to {
            Destination::File(file) => {
                self.mark_begun().await?;
                file_delivery::deliver(table, &self.run.workshop.surroundings(&file.path).await?, file, &self.progress)
                    .await?;
            }
            Destination::Postgres(to) => {
                let input = find(&mut project.catalog().await?.read().await?, key, version.materialization).await?;
                if let Err(reason) = self.send(to, key, &input, table).await? {
                    let again = format!("`puppi run --full-refresh {}`", self.asset.key);
                    return Ok(Ending::Blocked(format!(
                        "{reason}; {again} empties the table and delivers everything again"
                    )));
                }
            }
        }
        step("deliver.done").context("cannot record the delivery")?;
        let table = Extended { written: Written::delivered(self.progress.rows()), increment: None, flaw: None };
        let product = Product { inputs: self.inputs.versions.clone(), ..Product::of(table) };
        Ok(Ending::Written(Box::new(product), self.footing.latest.clone().map(Box::new)))
    }

    async fn mark_begun(&self) -> Result<()> {
        let mut catalog = self.run.workshop.project.write_in_person().await?;
        let mut state = catalog.state(&self.asset.key).await?;
        let change = state.begin_delivery();
        catalog.save(&self.asset.key, &state, &change).await?;
        catalog.commit("deliver_start").await
    }

    async fn send(
        &self,
        to: &PostgresDestination,
        key: &AssetKey,
        input: &Materialization,
        table: &Table,
    ) -> Result<Result<(), String>> {
        if let WriteMode::Merge(primary_key) = &to.write {
            let names = || table.columns().iter().map(|column| &column.name);
            if let Some(name) = primary_key.iter().find(|name| !names().any(|own| own == *name)) {
                return Err(Error::failed(format!("`primaryKey` names \"{name}\", which {key} does not have"))
                    .suggest(name, names()));
            }
        }
        let url = self.run.workshop.secrets.resolve(&to.url)?;
        let Some(mut delivery) = Delivery::begin(&url, to, &self.asset.key, table.columns()).await? else {
            return Ok(Ok(()));
        };
        let replaces = to.write == WriteMode::Replace || self.run.options.full_refresh;
        let everything = Ok(vec![(table.clone(), 0..table.rows())]);
        let plan = match delivery.receipt(key).await?.filter(|_| !replaces) {
            Some(receipt) => self.rest(&receipt, to, key, input, table).await?,
            None if !replaces
                && to.write == WriteMode::Append
                && self.footing.latest.is_some()
                && delivery.has_rows().await? =>
            {
                Err("the table has rows, and no record of which were delivered".into())
            }
            None => everything,
        };
        let stretches = match plan {
            Ok(stretches) => stretches,
            Err(reason) => return Ok(Err(reason)),
        };
        self.mark_begun().await?;
        if replaces {
            delivery.clear().await?;
        }
        for (table, rows) in stretches {
            delivery.add(&table, rows, &self.progress).await?;
        }
        delivery.commit((to.write != WriteMode::Replace).then(|| receipt(key, input))).await.map(Ok)
    }

    /// What has been published since `receipt`.
    async fn rest(
        &self,
        receipt: &Receipt,
        to: &PostgresDestination,
        key: &AssetKey,
        input: &Materialization,
        table: &Table,
    ) -> Result<Plan> {
        let Running { workshop, .. } = self.run;
        let from = workshop.manifest.assets.find(key.as_str())?;
        let (mut reading, _) = workshop.project.reading().await?;
        let Some(then) = delivered(&mut reading.catalog, key, receipt).await? else {
            return Ok(Err(format!("the table last got rows that are not in the history of {key}")));
        };
        let steps = match continuity::since(&mut reading.catalog, key, then.id, input.id).await? {
            Continuity::Unbroken(steps) => steps.into_iter().skip(1).collect::<Vec<_>>(),
            Continuity::Broken(how) => return Ok(Err(how)),
        };
        let last = |table: &Table, rows: u64| (table.clone(), table.rows().saturating_sub(rows)..table.rows());
        if input.write.increment.is_none() {
            let is_new = staleness::version(from, &then).identity != staleness::version(from, input).identity;
            return Ok(Ok(vec![last(table, if is_new { table.rows() } else { 0 })]));
        }
        // New rows are at the table's end. Where some replaced others, the end has older rows too, which only a merge can take again.
        let brought: u64 = steps.iter().map(|step| step.write.batch()).sum();
        if to.write != WriteMode::Append || then.write.observed.rows + brought == table.rows() {
            return Ok(Ok(vec![last(table, brought)]));
        }
        let mut batches = Vec::new();
        for step in steps {
            if step.standing.removed {
                return Ok(Err(format!("the batch {} of {key} was removed before it was delivered", step.id)));
            }
            let rows = step.write.batch();
            batches.push(last(&reading.open(step, from.schema()).await?.table, rows));
        }
        reading.close().await.map(|()| Ok(batches))
    }
}

fn receipt(key: &AssetKey, delivered: &Materialization) -> Receipt {
    let (asset, materialization) = (key.to_string(), delivered.id.to_string());
    Receipt { asset, materialization, written_at: delivered.write.at.to_rfc3339() }
}

async fn delivered(catalog: &mut Transaction, key: &AssetKey, given: &Receipt) -> Result<Option<Materialization>> {
    let Ok(id) = given.materialization.parse() else { return Ok(None) };
    Ok(catalog.materialization(key, id).await?.filter(|found| receipt(key, found) == *given))
}
