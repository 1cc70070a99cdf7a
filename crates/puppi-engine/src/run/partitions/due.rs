//! Which partitions a run builds.

use std::collections::{HashMap, HashSet};

use chrono::Utc;
use itertools::Itertools;
use puppi_catalog::Transaction;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::graph::Graph;
use puppi_core::declare::partition::{ALL_TIME, Partition, Partitioning};
use puppi_core::judge::undeclared::LOST_ROWS;
use puppi_core::plan::partitions::{self, InputRows, Inputs};
use puppi_core::plan::staleness::Reason;
use puppi_core::state::attempt::RunStatus;
use puppi_core::state::materialization::Materialization;
use puppi_core::{Action, AssetKey, Error, Result, RunId, Stop};

use crate::run::ActiveRun;
use crate::run::store::RunStore;

pub(super) struct Due {
    pub partition: Partition,
    /// With fewer, it is held for the rows that it would lose.
    pub fewest_rows: u64,
    pub is_newest: bool,
}

/// Refuses a backfill that would build nothing.
pub(crate) fn check_range(graph: &Graph, selection: &[AssetKey], range: [Option<&str>; 2]) -> Result<()> {
    let declared = selection.iter().filter_map(|key| graph.get(key.as_str())?.partition.as_ref());
    let counts: Vec<_> = declared.map(|own| own.between(range, Utc::now()).map(|all| all.len())).try_collect()?;
    match counts.iter().max() {
        None => Err(Error::usage("no asset that is selected has partitions, so there is nothing to backfill")),
        Some(0) => Err(Error::usage("there is no partition in that range")
            .hint("it goes from the earlier partition to the later, between the asset's `start` and now")),
        Some(_) => Ok(()),
    }
}

/// Of those of its inputs that have a latest.
pub(crate) async fn input_rows(catalog: &mut Transaction, graph: &Graph, asset: &Asset) -> Result<Inputs> {
    let mut all = Inputs::new();
    for input in asset.inputs.iter().filter_map(|key| graph.get(key.as_str())).collect_vec() {
        let Some(latest) = catalog.latest(&input.key).await? else { continue };
        let (parts, files) = match latest.write.has_partitions_of(input) {
            true => (catalog.partitions(input, ALL_TIME).await?, Vec::new()),
            false => (Vec::new(), catalog.contents(latest.id).await?.files),
        };
        all.insert(input.key.clone(), InputRows::new(input, &latest, &parts, files));
    }
    Ok(all)
}

pub(super) async fn find(run: &ActiveRun, asset: &Asset, declared: &Partitioning) -> Result<Vec<Due>, Stop> {
    let (ActiveRun { context, options, started_at, .. }, graph) = (run, &run.context.manifest.assets);
    let mut all = declared.between(options.range().unwrap_or_default(), *started_at)?;
    // A partition is not due before all that it is made of has ended.
    for input in asset.inputs.iter().filter(|_| options.range().is_none()) {
        if let Some(theirs) = graph.find(input.as_str())?.partition.as_ref().filter(|own| !own.current) {
            let present = theirs.calendar.times()?.containing(started_at.timestamp());
            all.retain(|own| own.to.second <= present.from.second);
        }
    }
    let newest = declared.clip(i64::MIN..declared.calendar.times()?.containing(started_at.timestamp()).from.second).end;
    let due =
        |partition: Partition, fewest_rows| Due { is_newest: partition.to.second >= newest, partition, fewest_rows };
    let (RunStore::Catalog { run: id, .. }, Some((first, last))) = (&run.store, all.first().zip(all.last())) else {
        return Ok(all.into_iter().map(|partition| due(partition, 0)).collect());
    };

    let mut catalog = context.project.catalog().await?.read().await?;
    let (state, starts_again) =
        (catalog.state(&asset.key).await?, options.full_refresh && run.named.contains(&asset.key));
    if state.latest.as_ref().is_some_and(|own| own.write.increment.is_some() && !own.write.has_partitions_of(asset))
        && !starts_again
    {
        let error =
            Error::failed("its stored rows are not partitioned as it now declares, and may not be there to read again");
        return Err(Stop::Blocked(error.action(Action::full_refresh(&asset.key), "builds it from nothing")));
    }
    let has_new_code = state.latest.as_ref().is_none_or(|own| !own.write.code.gives_same_rows(&asset.code));
    if run.is_sparing(asset) && asset.role == Role::Source && !has_new_code {
        return Ok(Vec::new());
    }
    // A review tries changed code on the newest partition.
    let lookback =
        if run.is_sparing(asset) { u32::from(options.reviewed.is_some() && has_new_code) } else { declared.lookback };
    let parts = catalog.partitions(asset, first.from.second..last.to.second).await?;
    let looked_back: HashSet<_> = parts.iter().rev().take(lookback as usize).map(|own| own.id).collect();
    let start = |own: &Materialization| own.write.partition().map(|own| own.from.second);
    let [parts, held] =
        [parts, state.held].map(|all| all.into_iter().map(|own| (start(&own), own)).collect::<HashMap<_, _>>());
    let done = done_by(&mut catalog, run, *id).await?;
    let is_done = |part: &Materialization| part.write.run.is_some_and(|run| done.contains(&run));
    let compares = options.range().is_none() && !parts.is_empty() || parts.values().any(is_done);
    let inputs = if compares { input_rows(&mut catalog, graph, asset).await? } else { Inputs::new() };
    drop(catalog);

    let judge = |partition: Partition| {
        let key = Some(partition.from.second);
        let Some(part) = parts.get(&key) else { return Some(due(partition, 0)) };
        let (held, rows) = (held.get(&key), part.write.observed.rows);
        let reason = partitions::outdated(asset, part, &inputs, |reads| context.outside.digest(reads));
        if is_done(part) && reason.is_none() && held.is_none() {
            return None;
        }
        // A person who names a partition asks for its rows to be replaced, whatever comes.
        if options.range().is_some() {
            return Some(due(partition, 0));
        }
        let is_of_code = matches!(reason, Some(Reason::CodeChanged | Reason::ReadChanged));
        let is_rebuilt = options.force || options.full_refresh || is_of_code && asset.rebuilds_on_code_change();
        let fewest_rows = match partitions::is_repeatable(asset, part, &inputs) {
            true => 0,
            false if is_rebuilt || held.is_some_and(|own| own.status.verdicts.result(LOST_ROWS).is_some()) => rows,
            false => rows.min(1),
        };
        let is_due = is_rebuilt || held.is_some() || looked_back.contains(&part.id) || reason.is_some() && !is_of_code;
        is_due.then(|| due(partition, fewest_rows))
    };
    Ok(all.into_iter().filter_map(judge).collect())
}

/// The runs whose partitions need not be built again: this one, and the same backfill if that was cut short.
async fn done_by(catalog: &mut Transaction, run: &ActiveRun, id: RunId) -> Result<HashSet<RunId>> {
    let Some(range) = run.options.range().filter(|_| !run.options.force) else { return Ok([id].into()) };
    let same =
        catalog.earlier_backfills(id, range).await?.into_iter().filter(|own| own.selectors == run.options.selectors);
    let cut_short = same.take_while(|own| matches!(own.status, RunStatus::Interrupted | RunStatus::Cancelled));
    Ok(cut_short.filter_map(|own| own.id).chain([id]).collect())
}
