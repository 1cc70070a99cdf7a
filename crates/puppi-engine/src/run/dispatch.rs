//! Starting each asset as soon as its inputs are done, a bounded number at a time.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use puppi_core::state::attempt::Attempt;
use tokio::task::JoinSet;

use super::{ActiveRun, retries};

/// Assets that wait on a network leave a core idle, so even a small machine runs this many.
const FEWEST_JOBS: usize = 4;

/// The last attempt of each asset in this part of the selection, in its order. Those before it count as built.
pub(super) async fn build_all(run: &Arc<ActiveRun>, part: Range<usize>) -> Vec<Attempt> {
    let jobs = run
        .options
        .jobs
        .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from).max(FEWEST_JOBS));
    let places: HashMap<_, _> = run.selection.iter().zip(0_usize..).collect();
    let selected_inputs = |key: &puppi_core::AssetKey| {
        let inputs = run.context.manifest.assets.get(key.as_str()).into_iter().flat_map(|asset| &asset.inputs);
        inputs.filter_map(|input| places.get(input).copied()).collect::<Vec<_>>()
    };
    let inputs: Vec<_> = run.selection.iter().map(selected_inputs).collect();
    let mut dependents = vec![Vec::new(); inputs.len()];
    inputs
        .iter()
        .enumerate()
        .for_each(|(place, inputs)| inputs.iter().for_each(|input| dependents[*input].push(place)));
    let mut waiting: Vec<_> = inputs.iter().map(Vec::len).collect();
    dependents[..part.start].iter().flatten().for_each(|dependent| waiting[*dependent] -= 1);
    let mut ready: BTreeSet<_> = part.clone().filter(|place| waiting[*place] == 0).collect();

    let mut done: Vec<Option<Attempt>> = vec![None; inputs.len()];
    let is_partitioned = |place: usize| {
        run.context.manifest.assets.get(run.selection[place].as_str()).is_some_and(|asset| asset.partition.is_some())
    };
    let is_by_partition = |input: &Attempt| run.unpublished.lock().contains_key(&input.asset);
    let mut tasks = JoinSet::new();
    loop {
        while tasks.len() < jobs.max(1)
            && let Some(place) = ready.pop_first()
        {
            let failed_input = inputs[place]
                .iter()
                .filter_map(|input| done[*input].as_ref())
                // Where some of an input's partitions were not published, they hold up only those that overlap them.
                .find(|input| !(input.status.is_good() || is_partitioned(place) && is_by_partition(input)))
                .cloned();
            let run = run.clone();
            tasks.spawn(async move { (place, retries::build(&run, place, failed_input).await) });
        }
        let Some(Ok((place, attempt))) = tasks.join_next().await else { return done.into_iter().flatten().collect() };
        done[place] = Some(attempt);
        for dependent in &dependents[place] {
            waiting[*dependent] -= 1;
            ready.extend((waiting[*dependent] == 0 && part.contains(dependent)).then_some(*dependent));
        }
    }
}
