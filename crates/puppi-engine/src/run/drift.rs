//! Running `drift`: profiling what a write brought, and finding the published history to compare it with.

use chrono::Utc;
use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::Drift;
use puppi_core::declare::partition::Partition;
use puppi_core::drift::WINDOW;
use puppi_core::drift::profile::Profile;
use puppi_core::judge::result::Outcome;
use puppi_core::state::materialization::Materialization;
use puppi_core::{Error, MaterializationId, Result};
use puppi_sql::checks::Verdict;
use puppi_table::Table;
use puppi_table::profile::{Part, profiles};

use super::attempt_context::AttemptContext;
use super::profiled::Profiled;
use crate::Project;

/// The search for history gives up after this many writes that brought nothing.
const MOST_IDLE: usize = 1000;

/// Each file of a batch is compared with the history and the files before it.
#[tracing::instrument(name = "drift", skip_all)]
pub(super) async fn judge(
    work: &mut AttemptContext<'_>,
    drift: &Drift,
    batch: &Table,
    is_delivery: bool,
) -> Result<Verdict> {
    let (asset, base) = (work.asset, &work.base);
    work.profiled = Profiled::default();
    if !is_delivery || asset.incremental.is_some() && batch.rows() == 0 {
        return Ok((Outcome::Pass, Some("there are no new rows to compare".into())));
    }
    if asset.incremental.is_some() && base.opened.is_none() && base.latest.is_some() {
        return Ok((Outcome::Pass, Some("a table that is built again is not compared with its batches".into())));
    }
    let (table, parts) = match work.files.as_ref().and_then(|files| files.arrived.as_ref()) {
        Some(arrived) => {
            let part = |(name, rows, _): &(String, u64, _)| Part { file: Some(name.clone()), rows: *rows };
            (&arrived.table, arrived.files.iter().map(part).collect())
        }
        None => (batch, vec![Part { file: None, rows: batch.rows() }]),
    };
    let earlier = work.context.project.profiled_history(asset, (base.latest.as_ref(), base.partition.as_ref()), WINDOW);
    let (new, writes) = tokio::try_join!(biased; profiles(table, &parts, Utc::now()), earlier)?;
    let mut history = writes.iter().flat_map(|write| write.profiles.clone()).collect_vec();
    let known = batch.columns().iter().map(|column| &column.name);
    let known =
        known.chain(history.iter().flat_map(|old| &old.columns).map(|column| &column.name)).unique().collect_vec();
    if let Some(name) = drift.columns.iter().flatten().find(|name| !known.contains(name) && batch.rows() > 0) {
        return Err(Error::invalid(format!("there is no column \"{name}\"")).suggest(name, known));
    }

    let (mut own, mut failing, mut verdict) = (Vec::new(), Vec::new(), (Outcome::Pass, None));
    for (place, profile) in new.into_iter().enumerate() {
        if profile.file.is_some() && profile.rows == 0 {
            continue;
        }
        let (outcome, detail) = drift.judge(&history, &profile);
        if failing.is_empty() {
            let file = profile.file.as_ref().filter(|_| outcome == Outcome::Fail && parts.len() > 1);
            verdict = (outcome, detail.map(|detail| file.into_iter().chain([&detail]).join(": ")));
        }
        if outcome == Outcome::Fail {
            failing.push(place)
        } else {
            history.push(profile.clone())
        }
        own.push(profile);
    }
    let made = writes.into_iter().filter(|write| !write.is_stored);
    work.profiled = Profiled { own, failing, earlier: made.map(|write| (write.id, write.profiles)).collect() };
    Ok(verdict)
}

pub(crate) struct ProfiledWrite {
    pub id: MaterializationId,
    pub profiles: Vec<Profile>,
    is_stored: bool,
}

impl Project {
    /// The writes that led to `latest`, oldest first, as far back as it takes to have `wanted` profiles. Held and
    /// rolled-back writes are not among them. For a partitioned asset, they are the partitions before this one.
    pub(crate) async fn profiled_history(
        &self,
        asset: &Asset,
        (latest, partition): (Option<&Materialization>, Option<&Partition>),
        wanted: usize,
    ) -> Result<Vec<ProfiledWrite>> {
        let Some(mut catalog) = self.look().await? else { return Ok(Vec::new()) };
        let (mut next, mut found, mut count) = (latest.filter(|_| asset.partition.is_none()).cloned(), Vec::new(), 0);
        let before = i64::MIN..partition.map_or(i64::MAX, |own| own.from.second);
        for one in catalog.last_partitions(asset, before, wanted).await?.into_iter().rev() {
            let stored = catalog.profiles(one.id).await?;
            found.push((one, stored));
        }
        for _ in 0..wanted + MOST_IDLE {
            let Some(one) = next.take().filter(|_| count < wanted) else { break };
            if let Some(id) = one.status.replaced {
                next = catalog.materialization(&asset.key, id).await?;
            }
            if one.is_a_delivery() {
                let stored = catalog.profiles(one.id).await?;
                count += stored.as_ref().map_or(usize::from(!one.status.removed), Vec::len);
                found.push((one, stored));
            }
        }
        drop(catalog);
        let mut writes = Vec::new();
        for (one, stored) in found.into_iter().rev() {
            let is_stored = stored.is_some() || one.status.removed;
            let profiles = if is_stored { stored.unwrap_or_default() } else { self.profile_again(asset, &one).await? };
            writes.push(ProfiledWrite { id: one.id, profiles, is_stored });
        }
        Ok(writes)
    }

    /// From its stored rows: for a write that a release made, or one from before `drift` was declared.
    pub(crate) async fn profile_again(&self, asset: &Asset, stored: &Materialization) -> Result<Vec<Profile>> {
        let (opened, write) = (self.open(stored, asset.schema()).await?, &stored.write);
        let origins = if write.increment.is_some() { opened.origins.read().await? } else { Vec::new() };
        let files = origins.into_iter().map(|own| Part { rows: own.lines.rows(), file: Some(own.file) });
        let mut parts = files.filter(|part| part.rows > 0).tail(WINDOW).collect_vec();
        if parts.is_empty() {
            parts.push(Part { file: None, rows: write.batch() });
        }
        let before = write.batch().saturating_sub(parts.iter().map(|part| part.rows).sum());
        parts.insert(0, Part { file: None, rows: before });
        Ok(profiles(&opened.table.batch(write.batch(), asset.schema())?, &parts, write.at).await?.split_off(1))
    }
}
