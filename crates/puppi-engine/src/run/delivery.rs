//! An attempt at a destination: the sink delivers, and asks the catalog about earlier deliveries through this.
//! The attempt's materialization records which write of the input was delivered.

use std::time::Duration;

use async_trait::async_trait;
use puppi_connect::{Access, Delivery, DeliveryRecords, Since, Sink};
use puppi_core::declare::producer::{Destination, WriteMode};
use puppi_core::fail_point::step;
use puppi_core::plan::delivery::{Undelivered, needs_refresh, undelivered};
use puppi_core::state::materialization::Materialization;
use puppi_core::state::place::{Content, Place, PlaceRecord};
use puppi_core::state::reads::Reads;
use puppi_core::{AssetKey, Context, Digest, Error, MaterializationId, Result, Stop};
use puppi_table::{Table, compare};

use super::ActiveRun;
use super::attempt_context::AttemptContext;
use crate::Project;
use crate::locks::{self, Locks};
use crate::store::continuity::{self, Continuity};
use crate::store::reading::find;

pub(super) struct DeliveryAttempt<'a> {
    run: &'a ActiveRun,
    work: &'a AttemptContext<'a>,
    project: &'a Project,
    key: &'a AssetKey,
    to: &'a Destination,
    sink: Box<dyn Sink>,
    access: Access,
    input: &'a AssetKey,
    latest: Materialization,
    table: Table,
    locks: &'a dyn Locks,
    lease: Option<Duration>,
}

impl<'a> DeliveryAttempt<'a> {
    pub async fn new(run: &'a ActiveRun, work: &'a AttemptContext<'a>, to: &'a Destination) -> Result<Self> {
        let (input, version) = work.inputs.first_key_value().ok_or_else(|| Error::invalid("it has no input"))?;
        let (project, access) = (&run.context.project, run.context.access().await?);
        let latest = find(&mut project.catalog().await?.read().await?, input, version.materialization).await?;
        let (sink, table) = (puppi_connect::sink(to)?, work.host.tables().get(input.as_str())?.clone());
        let (locks, lease) = (project.locks().await?, project.catalog().await?.lease());
        Ok(Self { run, work, project, key: &work.asset.key, to, sink, access, input, latest, table, locks, lease })
    }

    pub async fn is_in_place(&self) -> Result<bool> {
        self.sink.is_in_place(&self.delivery()).await
    }

    /// Gives the variables that say where it delivered, whose change makes the destination stale.
    pub async fn deliver(&self) -> Result<Reads, Stop> {
        let delivered = self.sink.deliver(&self.delivery()).await;
        if let Err(Stop::Failed(_)) = delivered {
            // Another process ends the connection of one whose lease has lapsed, and then that is the cause to name.
            self.confirm().await?;
        }
        delivered?;
        step("deliver.done").context("cannot record the delivery")?;
        let variables = self.to.connector.variables().into_iter().map(String::from).collect();
        let reads = Reads { variables, ..Reads::default() };
        Ok(Reads { digest: self.run.context.outside.digest(&reads), ..reads })
    }

    fn delivery(&self) -> Delivery<'_> {
        let (Self { key, input, latest, table, access, .. }, options) = (self, &self.run.options);
        let (full_refresh, is_named) = (options.full_refresh, self.run.named.contains(*key));
        let (adopts, progress) = (options.adopt && is_named, &self.work.progress);
        let (log, process) = (&*self.work.host.log, (self.locks.name(), self.lease));
        Delivery {
            key,
            input,
            latest,
            table,
            full_refresh,
            is_named,
            adopts,
            access,
            progress,
            log,
            process,
            records: self,
        }
    }

    /// Where and how a destination of the running deployment delivers now.
    fn address(&self, key: &AssetKey) -> Option<Digest> {
        let to = self.run.context.manifest.assets.get(key.as_str())?.producer.destination()?;
        Some(Digest::of_value(&(to, puppi_connect::sink(to).ok()?.server(&self.access).ok()?)))
    }

    fn is_same_place(&self, other: &Destination) -> bool {
        let is_same = |other: Box<dyn Sink>| other.location(&self.access.root) == self.sink.location(&self.access.root);
        other.connector.kind == self.to.connector.kind && puppi_connect::sink(other).is_ok_and(is_same)
    }
}

#[async_trait]
impl DeliveryRecords for DeliveryAttempt<'_> {
    async fn last_left(&self, place: &Place) -> Result<Option<Content>> {
        // After a restore, the place may have had a later delivery than the history knows of.
        let delivered = self.work.base.latest.as_ref().and_then(|latest| latest.write.inputs.values().next());
        let records = self.project.catalog().await?.read().await?.places(place).await?;
        let is_own = |record: &PlaceRecord| {
            record.after.last_sent() == delivered.map(|input| input.materialization)
                && record.destination == *self.key
                && Some(record.address) == self.address(self.key)
        };
        Ok(records.into_iter().map(|(_, record)| record).next().filter(is_own).map(|record| record.after))
    }

    async fn known(&self, place: &Place) -> Result<Vec<Content>, Stop> {
        let mut catalog = self.project.catalog().await?.read().await?;
        let Some((server, record)) = catalog.places(place).await?.into_iter().next() else { return Ok(Vec::new()) };
        let other = &record.destination;
        if other != self.key && server == place.server && self.address(other) == Some(record.address) {
            let error = Error::failed(format!("{} is where {other} delivers too", self.sink.name()));
            let error = error.hint("give each a place of its own, or unite their inputs in one model");
            return Err(Stop::Blocked(
                error.action(puppi_core::Action::ShowAsset { key: other.clone() }, "shows the other"),
            ));
        }
        let finished = catalog.state(other).await?.latest.is_some_and(|latest| !latest.status.overwritten);
        Ok(record.contents(finished))
    }

    async fn delivered_unrecorded(&self) -> Result<Option<u64>> {
        let mut catalog = self.project.catalog().await?.read().await?;
        for (key, state) in catalog.states().await? {
            let is_of_format_1 =
                |last: &Materialization| last.write.reads.is_none() && last.write.observed.columns.is_empty();
            let Some(last) = state.latest.filter(is_of_format_1) else { continue };
            let Some(run) = last.write.run else { continue };
            let Some(id) = catalog.run(run).await?.and_then(|run| run.deployment) else { continue };
            let deployment = catalog.deployment(id).await?;
            let then = deployment.as_ref().and_then(|deployment| deployment.manifest.assets.get(key.as_str()));
            if let Some(to) = then.and_then(|asset| asset.producer.destination()).filter(|to| self.is_same_place(to)) {
                return Ok(Some(match to.write {
                    WriteMode::Replace if last.status.overwritten => u64::MAX,
                    WriteMode::Replace => last.write.observed.rows,
                    _ => catalog.history(&key).await?.values().map(|delivery| delivery.write.observed.rows).sum(),
                }));
            }
        }
        Ok(None)
    }

    async fn record(&self, place: &Place, before: Content, after: Content) -> Result<()> {
        let record = PlaceRecord {
            destination: self.key.clone(),
            address: self.address(self.key).unwrap_or_default(),
            before,
            after,
        };
        let mut commit = self.project.begin_commit().await?;
        let mut state = commit.catalog.state(self.key).await?;
        let change = state.begin_delivery();
        commit.apply(self.key, &change).await?;
        commit.catalog.put_place(place, &record).await?;
        commit.finish("deliver_start").await.map(drop)
    }

    async fn confirm(&self) -> Result<()> {
        self.locks.renew().await
    }

    async fn is_given_up(&self, process: &str) -> Result<bool> {
        let (catalog, state) = (self.project.catalog().await?, self.project.state_folder());
        let mut view = catalog.read().await?;
        Ok(view.writers().await?.contains_key(process) && !locks::is_alive(catalog, &mut view, &state, process).await?)
    }

    async fn write(&self, id: MaterializationId) -> Result<Option<Materialization>> {
        self.project.catalog().await?.read().await?.materialization(self.input, id).await
    }

    async fn tables(&self, writes: &[(AssetKey, MaterializationId)]) -> Result<Vec<Table>> {
        let ((mut reading, _), mut tables) = (self.project.reading().await?, Vec::new());
        for (key, id) in writes {
            if let Some(write) = reading.catalog.materialization(key, *id).await?.filter(|write| !write.status.removed)
            {
                tables.push(reading.open(write, None).await?.table);
            }
        }
        reading.close().await.map(|()| tables)
    }

    async fn since(&self, delivered: &Materialization) -> Result<Since, Stop> {
        let Self { input, latest, table, .. } = self;
        let schema = self.run.context.manifest.assets.find(input.as_str())?.schema();
        let (mut reading, _) = self.project.reading().await?;
        let writes = match continuity::since(&mut reading.catalog, input, delivered.id, latest.id).await? {
            Continuity::Unbroken { writes, .. } => writes.into_iter().skip(1).collect::<Vec<_>>(),
            Continuity::Broken(how) => return Err(needs_refresh(self.key, how)),
        };
        let last = |table: &Table, rows: u64| (table.clone(), table.rows().saturating_sub(rows)..table.rows());
        match undelivered(delivered, &writes, latest, &self.to.write) {
            Undelivered::Last(rows) => Ok(Since::Added(vec![last(table, rows)])),
            Undelivered::AllUnlessReordered => {
                let delivered = reading.open(delivered.clone(), schema).await?.table;
                reading.close().await?;
                let is_same = compare::same_rows(&delivered, table).await?;
                Ok(Since::Added(vec![last(table, if is_same { 0 } else { table.rows() })]))
            }
            Undelivered::EachBatch => {
                let mut batches = Vec::new();
                for write in writes {
                    if write.status.removed {
                        let reason = format!("the batch {} of {input} was removed before it was delivered", write.id);
                        return Err(needs_refresh(self.key, reason));
                    }
                    let rows = write.write.batch();
                    batches.push(last(&reading.open(write, schema).await?.table, rows));
                }
                Ok(reading.close().await.map(|()| Since::Added(batches))?)
            }
            Undelivered::Corrected if delivered.status.removed => Err(needs_refresh(
                self.key,
                format!("rows of {input} have been corrected, and {} is no longer stored", delivered.id),
            )),
            Undelivered::Corrected => {
                let sent = reading.open(delivered.clone(), schema).await?.table;
                Ok(reading.close().await.map(|()| Since::Corrected(sent))?)
            }
        }
    }
}
