//! Whose a file or a table is: what the catalog says that puppi left there, and which destination did.

use puppi_core::declare::asset::Producer;
use puppi_core::declare::destination::{Destination, PostgresDestination, WriteMode};
use puppi_core::declare::setting;
use puppi_core::state::place::{Content, Place, PlaceRecord};
use puppi_core::{AssetKey, Digest, Result};

use super::{Delivery, OrBlocked};

impl Delivery<'_> {
    /// Whether the run's selectors name this destination itself.
    pub(super) fn is_named(&self) -> bool {
        self.run.named.contains(&self.asset.key)
    }

    pub(super) fn adopts(&self) -> bool {
        self.run.options.adopt && self.is_named()
    }

    pub(super) fn refusal(&self, finding: &str, adoption: &str) -> String {
        let (place, key) = (self.to.place(), &self.asset.key);
        format!("{place} {finding}, so nothing was written; `puppi run {key} --adopt` {adoption}")
    }

    /// Where and how a destination of the running deployment delivers now.
    fn address(&self, key: &AssetKey) -> Option<Digest> {
        let Producer::Delivery(to) = &self.run.context.manifest.assets.get(key.as_str())?.producer else {
            return None;
        };
        let server = match &**to {
            Destination::File(_) => None,
            Destination::Postgres(to) => {
                let url = setting::parse_postgres_url(&self.run.context.secrets.resolve(&to.url).ok()?).ok()?;
                let options: Vec<_> = url.query_pairs().filter(|(name, _)| name != "password").collect();
                Some(format!("{}@{}{} {options:?}", url.username(), setting::address(&url), url.path()))
            }
        };
        Some(Digest::of_value(&(to, server)))
    }

    /// What this destination, as it is declared now, last left in the place.
    pub(super) async fn last_left(&self, place: &Place) -> Result<Option<Content>> {
        // After a restore, the place may have had a later delivery than the history knows of.
        let delivered = self.base.latest.iter().flat_map(|latest| latest.write.inputs.values());
        let delivered = delivered.map(|input| input.materialization).next();
        let records = self.run.context.project.catalog().await?.read().await?.places(place).await?;
        let is_own = |record: &PlaceRecord| {
            record.after.last_sent() == delivered
                && record.destination == self.asset.key
                && Some(record.address) == self.address(&self.asset.key)
        };
        Ok(records.into_iter().map(|(_, record)| record).next().filter(is_own).map(|record| record.after))
    }

    /// What puppi may have left in the place, the likeliest first. It is blocked while another destination delivers there.
    pub(super) async fn known(&self, place: &Place) -> Result<OrBlocked<Vec<Content>>> {
        let mut catalog = self.run.context.project.catalog().await?.read().await?;
        let Some((server, record)) = catalog.places(place).await?.into_iter().next() else { return Ok(Ok(Vec::new())) };
        let other = &record.destination;
        if *other != self.asset.key && server == place.server && self.address(other) == Some(record.address) {
            let advice = "give each a place of its own, or unite their inputs in one model";
            return Ok(Err(format!("{} is where `puppi run {other}` delivers too; {advice}", self.to.place())));
        }
        let finished = catalog.state(other).await?.latest.is_some_and(|latest| !latest.status.overwritten);
        Ok(Ok(record.contents(finished)))
    }

    /// Format 1 kept no record of places. If its deliveries went where this one goes, the most rows that they left.
    pub(super) async fn delivered_unrecorded(&self) -> Result<Option<u64>> {
        let mut catalog = self.run.context.project.catalog().await?.read().await?;
        for (key, state) in catalog.states().await? {
            let Some(last) =
                state.latest.filter(|last| last.write.reads.is_none() && last.write.observed.columns.is_empty())
            else {
                continue;
            };
            let Some(run) = last.write.run else { continue };
            let Some(id) = catalog.run(run).await?.and_then(|run| run.deployment) else { continue };
            let deployment = catalog.deployment(id).await?;
            let then = deployment.as_ref().and_then(|deployment| deployment.manifest.assets.get(key.as_str()));
            if let Some(Producer::Delivery(to)) = then.map(|asset| &asset.producer)
                && to.is_same_place(self.to)
            {
                let adds = matches!(&**to, Destination::Postgres(PostgresDestination { write, .. }) if *write != WriteMode::Replace);
                return Ok(Some(match (last.status.overwritten, adds) {
                    (true, false) => u64::MAX,
                    (_, false) => last.write.observed.rows,
                    (_, true) => {
                        catalog.history(&key).await?.values().map(|delivery| delivery.write.observed.rows).sum()
                    }
                }));
            }
        }
        Ok(None)
    }

    /// Call just before the delivery commits. If the process dies then, the destination is left stale.
    pub(super) async fn record(&self, place: &Place, before: Content, after: Content) -> Result<()> {
        let key = &self.asset.key;
        let record =
            PlaceRecord { destination: key.clone(), address: self.address(key).unwrap_or_default(), before, after };
        let mut catalog = self.run.context.project.write_while_alive().await?;
        let mut state = catalog.state(key).await?;
        let change = state.begin_delivery();
        catalog.save(key, &state, &change).await?;
        catalog.put_place(place, &record).await?;
        catalog.commit("deliver_start").await
    }
}
