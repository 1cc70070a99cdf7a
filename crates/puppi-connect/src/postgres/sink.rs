//! Delivering to a table: whose its rows are, which to take out of it, and which to send.

use std::path::Path;

use async_trait::async_trait;
use itertools::Itertools;
use puppi_core::declare::options::{self, OptionError, Parsed};
use puppi_core::declare::postgres_url::PostgresUrl;
use puppi_core::declare::producer::{Destination, WriteMode};
use puppi_core::declare::setting::Setting;
use puppi_core::plan::delivery::needs_refresh;
use puppi_core::state::materialization::Materialization;
use puppi_core::state::place::Content;
use puppi_core::wording::count;
use puppi_core::{Action, AssetKey, Error, Result, Stop};
use puppi_table::Table;
use serde::Deserialize;

use super::table::{Found, NAME_BYTES, PostgresDestination, Receipt, TableDelivery};
use crate::{Access, Delivery, Since, Sink};

#[derive(Deserialize)]
struct Options {
    url: Setting,
    table: String,
    schema: Option<String>,
}

pub fn sink(Destination { connector, write, adds_columns }: &Destination) -> Parsed<Box<dyn Sink>> {
    let Options { url, table, schema } = options::parse("postgres", &connector.options)?;
    PostgresUrl::check_option("postgres.url", &url)?;
    let (schema, table) = match table.split_once('.').filter(|_| schema.is_none()) {
        Some((schema, table)) => (Some(schema.to_owned()), table.to_owned()),
        None => (schema, table),
    };
    if schema.iter().chain([&table]).any(|name| name.is_empty() || name.len() > NAME_BYTES) {
        let error = Error::project(format!("a name in PostgreSQL has from 1 to {NAME_BYTES} bytes"));
        return Err(OptionError::at("postgres", error));
    }
    Ok(Box::new(PostgresDestination { url, schema, table, write: write.clone(), adds_columns: *adds_columns }))
}

/// What a table has had of the input, by its receipt.
enum Received {
    Nothing,
    Write(Box<Materialization>),
    /// A write that this catalog does not have.
    Unknown,
}

#[async_trait]
impl Sink for PostgresDestination {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<(), Stop> {
        let Delivery { key, input, latest, table, records, .. } = *delivery;
        self.check_key(delivery)?;
        let url = delivery.access.variables.resolve(&self.url)?;
        let Some(mut target) = TableDelivery::begin(&url, self, delivery, table.columns()).await? else {
            return Ok(());
        };
        let (found, receipt) = (target.look().await?, target.receipt(input).await?);
        let (before, received) = self.recognise(delivery, &target, &found, received(delivery, receipt).await?).await?;

        let (mut after, everything) = (before.clone(), vec![(table.clone(), 0..table.rows())]);
        let stretches = match &received {
            _ if self.write == WriteMode::Replace || delivery.full_refresh => {
                self.make_room(delivery, &mut target, &mut after).await.map(|()| everything)?
            }
            Received::Write(delivered) => match records.since(delivered).await? {
                Since::Added(stretches) => stretches,
                Since::Corrected(sent) => {
                    self.take_back(delivery, &mut target, &mut after, sent).await.map(|()| everything)?
                }
            },
            Received::Unknown => {
                return Err(needs_refresh(
                    key,
                    format!("the table last got rows that are not in the history of {input}"),
                ));
            }
            Received::Nothing if self.write == WriteMode::Append && before.rows > 0 => {
                return Err(needs_refresh(key, "the table has rows, and no record of which were delivered"));
            }
            Received::Nothing => everything,
        };
        let mut added = 0;
        for (table, rows) in stretches {
            if self.adds_columns {
                target.add_columns(table.columns()).await?;
            }
            added += target.add(&table, rows, delivery.progress).await?;
        }
        // A merge rewrites rows that are there, so their transactions tell nothing.
        let merges = matches!(self.write, WriteMode::Merge(_));
        after.note_added(added, if merges { None } else { target.transaction().await? });
        // Only a merge ever looks back at what was sent.
        after.note_sent(input, latest.id, latest.write.base().is_some() || !merges);
        records.record(&found.place, before, after).await?;
        Ok(target.commit((self.write != WriteMode::Replace).then(|| receipt_for(input, latest)), delivery).await?)
    }

    async fn is_in_place(&self, delivery: &Delivery<'_>) -> Result<bool> {
        let Delivery { input, table, access, records, .. } = delivery;
        let url = access.variables.resolve(&self.url)?;
        let Some(target) = TableDelivery::begin(&url, self, delivery, &[]).await? else {
            return Ok(table.columns().is_empty());
        };
        let found = target.look().await?;
        let Some(left) = records.last_left(&found.place).await?.filter(|left| left.stamp == found.stamp) else {
            return Ok(false);
        };
        let has_receipt =
            target.receipt(input).await?.and_then(|last| last.materialization.parse().ok()) == left.last_sent();
        let is_there = match self.write {
            WriteMode::Replace => target.has_only(&left).await?,
            WriteMode::Append => has_receipt,
            WriteMode::Merge(_) => has_receipt && (found.has_rows || table.rows() == 0),
        };
        target.leave().await.map(|()| is_there)
    }

    fn name(&self) -> String {
        self.schema.iter().chain([&self.table]).join(".")
    }

    fn location(&self, _: &Path) -> String {
        serde_json::json!([self.url, self.schema, self.table]).to_string()
    }

    fn server(&self, access: &Access) -> Result<String> {
        let mut url = PostgresUrl::parse(&access.variables.resolve(&self.url)?)?;
        url.0.retain(|name, _| !name.ends_with("password"));
        Ok(format!("{:?}", url.0))
    }
}

impl PostgresDestination {
    fn check_key(&self, Delivery { input, table, .. }: &Delivery<'_>) -> Result<()> {
        let WriteMode::Merge(primary_key) = &self.write else { return Ok(()) };
        let names = || table.columns().iter().map(|column| &column.name);
        match primary_key.iter().find(|name| !names().any(|own| own == *name)) {
            Some(name) => Err(Error::invalid(format!("`primaryKey` names \"{name}\", which {input} does not have"))
                .suggest(name, names())),
            None => Ok(()),
        }
    }

    /// What puppi has in the table. It is blocked if the table is somebody else's.
    async fn recognise(
        &self,
        delivery: &Delivery<'_>,
        target: &TableDelivery<'_>,
        found: &Found,
        received: Received,
    ) -> Result<(Content, Received), Stop> {
        let known = delivery.records.known(&found.place).await?;
        let nothing = Content { stamp: found.stamp.clone(), ..Content::default() };
        let last = if let Received::Write(then) = &received { Some(then.id) } else { None };
        let mut candidates: Vec<_> = known.iter().filter(|left| left.stamp == found.stamp).collect();
        // After a crash the table has one of two contents. Its receipt tells which, or else its rows do.
        if let [newer, older] = candidates[..] {
            let is_older = match last {
                Some(_) => newer.last_sent() != last,
                None => target.count_others(older).await? < target.count_others(newer).await?,
            };
            candidates.drain(..usize::from(is_older));
        }
        let left = candidates.first().map(|left| (*left).clone());
        if !found.has_rows {
            // Whoever emptied an `append` table has had its rows. One that was made anew has had none.
            let goes_on = self.write == WriteMode::Append && (left.is_some() || known.is_empty()) && last.is_some();
            return Ok((nothing, if goes_on { received } else { Received::Nothing }));
        }
        if let Some(left) = left {
            return Ok((left, received));
        }
        let unrecorded = if known.is_empty() { delivery.records.delivered_unrecorded().await? } else { None };
        if unrecorded.is_none() && !(known.is_empty() && last.is_some()) && !delivery.adopts {
            let adoption = if self.write == WriteMode::Replace { "replaces them" } else { "delivers beside them" };
            let finding = match known.is_empty() {
                true => "holds rows that puppi did not deliver",
                false => "was made anew since puppi delivered to it, and has rows",
            };
            return Err(delivery.refusal(&self.name(), finding, adoption));
        }
        let rows = unrecorded.unwrap_or(0).min(target.count().await?);
        let sent = last.map(|id| (delivery.input.clone(), id)).into_iter().collect();
        Ok((Content { rows, sent, ..nothing }, received))
    }

    /// Makes room for all of latest, which corrects the rows that were `sent`.
    async fn take_back(
        &self,
        Delivery { key, input, table, .. }: &Delivery<'_>,
        target: &mut TableDelivery<'_>,
        own: &mut Content,
        sent: Table,
    ) -> Result<(), Stop> {
        if let WriteMode::Merge(primary_key) = &self.write {
            own.rows = own.rows.saturating_sub(target.remove_keys(primary_key, &[sent], table).await?);
        } else if own.rows == sent.rows() && target.has_only(own).await? {
            target.clear().await?;
            (own.rows, own.sent) = (0, Vec::new());
        } else {
            let doubt = format!("{} does not hold just the rows of {input}, so they cannot be told", self.name());
            return Err(needs_refresh(key, format!("rows that were delivered have been corrected, but {doubt}")));
        }
        Ok(())
    }

    /// Takes puppi's own rows out, before all of latest is sent.
    async fn make_room(
        &self,
        delivery: &Delivery<'_>,
        target: &mut TableDelivery<'_>,
        own: &mut Content,
    ) -> Result<(), Stop> {
        let (Delivery { key, input, table, adopts, .. }, place) = (delivery, self.name());
        match &self.write {
            WriteMode::Merge(primary_key) => {
                let (was_full, sent) = (own.may_have_forgotten(), std::mem::take(&mut own.sent));
                let earlier = delivery.records.tables(&sent).await?;
                own.rows = own.rows.saturating_sub(target.remove_keys(primary_key, &earlier, table).await?);
                let has_forgotten = earlier.len() < sent.len() || was_full;
                let doubtful = if has_forgotten && !adopts { target.count_unpublished(primary_key).await? } else { 0 };
                if doubtful > 0 {
                    let error = Error::failed(format!(
                        "{place} has {} that {input} lacks, and the writes that would tell who delivered them are gone",
                        count(doubtful, "row")
                    ));
                    let error = error.hint("delete those that puppi delivered");
                    return Err(Stop::Blocked(error.action(Action::adopt(key, true), "keeps the rest")));
                }
                return Ok(());
            }
            WriteMode::Replace => {
                let others = target.count_others(own).await?;
                if others > 0 && !adopts {
                    let others = count(others, "row");
                    let finding =
                        format!("holds {others} that puppi did not deliver, or that others wrote again since");
                    return Err(delivery.refusal(&place, &finding, "replaces them"));
                }
                target.clear().await?;
            }
            WriteMode::Append => match target.has_only(own).await? {
                // Others have changed the table, so puppi's rows cannot be told from theirs.
                false if *adopts => {}
                false if target.count().await? > 0 => {
                    return Err(Stop::Blocked(
                        Error::failed(format!("others have changed the rows of {place}"))
                            .hint("delete those that puppi delivered")
                            .action(Action::adopt(key, true), "then adds latest beside the rest"),
                    ));
                }
                _ if own.rows > table.rows() && !delivery.is_named => {
                    let error = Error::failed(format!(
                        "{place} has {} than {input}",
                        count(own.rows - table.rows(), "more row")
                    ));
                    return Err(Stop::Blocked(error.action(Action::full_refresh(key), "gives them up")));
                }
                _ => target.clear().await?,
            },
        }
        (own.rows, own.sent) = (0, Vec::new());
        Ok(())
    }
}

fn receipt_for(key: &AssetKey, delivered: &Materialization) -> Receipt {
    let (asset, materialization) = (key.to_string(), delivered.id.to_string());
    Receipt { asset, materialization, written_at: delivered.write.at.to_rfc3339() }
}

async fn received(delivery: &Delivery<'_>, receipt: Option<Receipt>) -> Result<Received> {
    let Some(receipt) = receipt else { return Ok(Received::Nothing) };
    let Ok(id) = receipt.materialization.parse() else { return Ok(Received::Unknown) };
    let found = delivery.records.write(id).await?.filter(|found| receipt_for(delivery.input, found) == receipt);
    Ok(found.map_or(Received::Unknown, |found| Received::Write(Box::new(found))))
}
