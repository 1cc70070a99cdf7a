//! Delivering to a table: which rows to take out of it, and which to send.

use std::ops::Range;

use puppi_catalog::Transaction;
use puppi_connect::postgres::{Found, Receipt, TableDelivery};
use puppi_core::declare::destination::{PostgresDestination, WriteMode};
use puppi_core::plan::delivery::{Undelivered, undelivered};
use puppi_core::state::materialization::Materialization;
use puppi_core::state::place::Content;
use puppi_core::wording::count;
use puppi_core::{AssetKey, Error, Result};
use puppi_table::{Table, compare};

use super::{Delivery, OrBlocked};
use crate::store::continuity::{self, Continuity};
use crate::store::reading::find;

/// Stretches of rows to send.
type Stretches = Vec<(Table, Range<u64>)>;

/// What a table has had of the input, by its receipt.
enum Received {
    Nothing,
    Write(Box<Materialization>),
    /// A write that this catalog does not have.
    Unknown,
}

impl Delivery<'_> {
    pub(super) async fn is_in_table(&self, to: &PostgresDestination) -> Result<bool> {
        let url = self.run.context.secrets.resolve(&to.url)?;
        let (key, _, table) = self.input()?;
        let Some(mut delivery) = TableDelivery::begin(&url, to, &self.asset.key, &[]).await? else {
            return Ok(table.columns().is_empty());
        };
        let found = delivery.look().await?;
        let Some(left) = self.last_left(&found.place).await?.filter(|left| left.stamp == found.stamp) else {
            return Ok(false);
        };
        let has_receipt =
            delivery.receipt(key).await?.and_then(|last| last.materialization.parse().ok()) == left.last_sent();
        Ok(match to.write {
            WriteMode::Replace => delivery.has_only(&left).await?,
            WriteMode::Append => has_receipt,
            WriteMode::Merge(_) => has_receipt && (found.has_rows || table.rows() == 0),
        })
    }

    pub(super) async fn send_table(&self, to: &PostgresDestination) -> Result<OrBlocked<()>> {
        let (key, version, table) = self.input()?;
        check_key(to, key, table)?;
        let url = self.run.context.secrets.resolve(&to.url)?;
        let Some(mut delivery) = TableDelivery::begin(&url, to, &self.asset.key, table.columns()).await? else {
            return Ok(Ok(()));
        };
        let (found, receipt) = (delivery.look().await?, delivery.receipt(key).await?);
        let mut catalog = self.run.context.project.catalog().await?.read().await?;
        let input = find(&mut catalog, key, version.materialization).await?;
        let received = received(&mut catalog, key, receipt).await?;
        drop(catalog);
        let (before, received) = match self.recognise(&mut delivery, to, &found, received).await? {
            Ok(recognised) => recognised,
            Err(reason) => return Ok(Err(reason)),
        };

        let (mut after, everything) = (before.clone(), vec![(table.clone(), 0..table.rows())]);
        let is_refresh = to.write == WriteMode::Replace || self.run.options.full_refresh;
        let plan = match &received {
            _ if is_refresh => self.make_room(&mut delivery, to, &mut after).await?.map(|()| everything),
            Received::Write(then) => self.rest(then, to, &input).await?.map_err(|why| self.needs_refresh(&why)),
            Received::Unknown => {
                Err(self.needs_refresh(&format!("the table last got rows that are not in the history of {key}")))
            }
            Received::Nothing if to.write == WriteMode::Append && before.rows > 0 => {
                Err(self.needs_refresh("the table has rows, and no record of which were delivered"))
            }
            Received::Nothing => Ok(everything),
        };
        let stretches = match plan {
            Ok(stretches) => stretches,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut added = 0;
        for (table, rows) in stretches {
            added += delivery.add(&table, rows, &self.progress).await?;
        }
        // A merge rewrites rows that are there, so their transactions tell nothing.
        let transaction = if matches!(to.write, WriteMode::Merge(_)) { None } else { delivery.transaction().await? };
        after.note_added(added, transaction);
        // Only a merge ever looks back at what was sent.
        after.note_sent(key, input.id, input.write.base().is_some() || !matches!(to.write, WriteMode::Merge(_)));
        self.record(&found.place, before, after).await?;
        delivery.commit((to.write != WriteMode::Replace).then(|| receipt_for(key, &input))).await.map(Ok)
    }

    /// What puppi has in the table. It is blocked if the table is somebody else's.
    async fn recognise(
        &self,
        delivery: &mut TableDelivery<'_>,
        to: &PostgresDestination,
        found: &Found,
        received: Received,
    ) -> Result<OrBlocked<(Content, Received)>> {
        let known = match self.known(&found.place).await? {
            Ok(known) => known,
            Err(reason) => return Ok(Err(reason)),
        };
        let nothing = Content { stamp: found.stamp.clone(), ..Content::default() };
        let last = if let Received::Write(then) = &received { Some(then.id) } else { None };
        let mut candidates: Vec<_> = known.iter().filter(|left| left.stamp == found.stamp).collect();
        // After a crash the table has one of two contents. Its receipt tells which, or else its rows do.
        if let [newer, older] = candidates[..] {
            let is_older = match last {
                Some(_) => newer.last_sent() != last,
                None => delivery.count_others(older).await? < delivery.count_others(newer).await?,
            };
            candidates.drain(..usize::from(is_older));
        }
        let left = candidates.first().map(|left| (*left).clone());
        if !found.has_rows {
            // Whoever emptied an `append` table has had its rows. One that was made anew has had none.
            let goes_on = to.write == WriteMode::Append && (left.is_some() || known.is_empty()) && last.is_some();
            return Ok(Ok((nothing, if goes_on { received } else { Received::Nothing })));
        }
        if let Some(left) = left {
            return Ok(Ok((left, received)));
        }
        let unrecorded = if known.is_empty() { self.delivered_unrecorded().await? } else { None };
        if unrecorded.is_none() && !(known.is_empty() && last.is_some()) && !self.adopts() {
            let adoption = if to.write == WriteMode::Replace { "replaces them" } else { "delivers beside them" };
            let finding = match known.is_empty() {
                true => "holds rows that puppi did not deliver",
                false => "was made anew since puppi delivered to it, and has rows",
            };
            return Ok(Err(self.refusal(finding, adoption)));
        }
        let rows = unrecorded.unwrap_or(0).min(delivery.count().await?);
        let sent = last.map(|id| Ok::<_, Error>((self.input()?.0.clone(), id))).transpose()?;
        Ok(Ok((Content { rows, sent: sent.into_iter().collect(), ..nothing }, received)))
    }

    /// Takes puppi's own rows out, before all of latest is sent.
    async fn make_room(
        &self,
        delivery: &mut TableDelivery<'_>,
        to: &PostgresDestination,
        own: &mut Content,
    ) -> Result<OrBlocked<()>> {
        let ((input, _, table), key, place) = (self.input()?, &self.asset.key, self.to.place());
        if let WriteMode::Merge(primary_key) = &to.write {
            let (mut reading, _) = self.run.context.project.reading().await?;
            let mut earlier = Vec::new();
            for (key, id) in own.sent.drain(..) {
                if let Some(sent) = reading.catalog.materialization(&key, id).await?.filter(|sent| !sent.status.removed)
                {
                    earlier.push(reading.open(sent, None).await?.table);
                }
            }
            reading.close().await?;
            own.rows = own.rows.saturating_sub(delivery.remove_keys(primary_key, &earlier, table).await?);
            return Ok(Ok(()));
        }
        if to.write == WriteMode::Replace {
            let others = delivery.count_others(own).await?;
            if others > 0 && !self.adopts() {
                let finding = format!(
                    "holds {} that puppi did not deliver, or that others wrote again since",
                    count(others, "row")
                );
                return Ok(Err(self.refusal(&finding, "replaces them")));
            }
            delivery.clear().await?;
        } else {
            let is_own = delivery.has_only(own).await?;
            match own.rows {
                // Others have changed the table, so puppi's rows cannot be told from theirs.
                _ if !is_own && self.adopts() => {}
                _ if !is_own && delivery.count().await? > 0 => {
                    return Ok(Err(format!(
                        "others have changed the rows of {place}; delete those that puppi delivered, \
                         and `puppi run {key} --full-refresh --adopt` then adds latest beside the rest"
                    )));
                }
                rows if rows > table.rows() && !self.is_named() => {
                    let more = count(rows - table.rows(), "more row");
                    return Ok(Err(format!(
                        "{place} has {more} than {input}; `puppi run {key} --full-refresh` gives them up"
                    )));
                }
                _ => delivery.clear().await?,
            }
        }
        (own.rows, own.sent) = (0, Vec::new());
        Ok(Ok(()))
    }

    fn needs_refresh(&self, reason: &str) -> String {
        format!("{reason}; `puppi run --full-refresh {}` puts latest in place of what was delivered", self.asset.key)
    }

    /// What has been published since the table got `then`.
    async fn rest(
        &self,
        then: &Materialization,
        to: &PostgresDestination,
        input: &Materialization,
    ) -> Result<OrBlocked<Stretches>> {
        let (context, (key, _, table)) = (&self.run.context, self.input()?);
        let schema = context.manifest.assets.find(key.as_str())?.schema();
        let (mut reading, _) = context.project.reading().await?;
        let steps = match continuity::since(&mut reading.catalog, key, then.id, input.id).await? {
            Continuity::Unbroken(steps) => steps.into_iter().skip(1).collect::<Vec<_>>(),
            Continuity::Broken(how) => return Ok(Err(how)),
        };
        let last = |table: &Table, rows: u64| (table.clone(), table.rows().saturating_sub(rows)..table.rows());
        match undelivered(then, &steps, input, &to.write) {
            Undelivered::Last(rows) => return Ok(Ok(vec![last(table, rows)])),
            Undelivered::AllUnlessReordered => {
                let delivered = reading.open(then.clone(), schema).await?.table;
                reading.close().await?;
                let is_same = compare::same_rows(&delivered, table).await?;
                return Ok(Ok(vec![last(table, if is_same { 0 } else { table.rows() })]));
            }
            Undelivered::EachBatch => {}
        }
        let mut batches = Vec::new();
        for step in steps {
            if step.status.removed {
                return Ok(Err(format!("the batch {} of {key} was removed before it was delivered", step.id)));
            }
            let rows = step.write.batch();
            batches.push(last(&reading.open(step, schema).await?.table, rows));
        }
        reading.close().await.map(|()| Ok(batches))
    }
}

fn check_key(to: &PostgresDestination, input: &AssetKey, table: &Table) -> Result<()> {
    let WriteMode::Merge(primary_key) = &to.write else { return Ok(()) };
    let names = || table.columns().iter().map(|column| &column.name);
    match primary_key.iter().find(|name| !names().any(|own| own == *name)) {
        Some(name) => {
            Err(Error::failed(format!("`primaryKey` names \"{name}\", which {input} does not have"))
                .suggest(name, names()))
        }
        None => Ok(()),
    }
}

fn receipt_for(key: &AssetKey, delivered: &Materialization) -> Receipt {
    let (asset, materialization) = (key.to_string(), delivered.id.to_string());
    Receipt { asset, materialization, written_at: delivered.write.at.to_rfc3339() }
}

async fn received(catalog: &mut Transaction, key: &AssetKey, receipt: Option<Receipt>) -> Result<Received> {
    let Some(receipt) = receipt else { return Ok(Received::Nothing) };
    let Ok(id) = receipt.materialization.parse() else { return Ok(Received::Unknown) };
    let found = catalog.materialization(key, id).await?.filter(|found| receipt_for(key, found) == receipt);
    Ok(found.map_or(Received::Unknown, |found| Received::Write(Box::new(found))))
}
