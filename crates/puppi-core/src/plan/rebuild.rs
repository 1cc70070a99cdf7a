//! When an incremental asset carries on from latest, and when it starts again.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use ts_rs::TS;

use crate::declare::asset::{Asset, Role};
use crate::declare::graph::Graph;
use crate::state::asset_state::AssetState;
use crate::state::materialization::Materialization;
use crate::{Action, AssetKey, Error, MaterializationId};

/// Whether a change of code makes the asset start again from nothing.
pub fn is_rebuilt(asset: &Asset, latest: &Materialization) -> bool {
    asset.rebuilds_on_code_change() && !latest.write.code.gives_same_rows(&asset.code)
}

/// An asset whose stored rows the next run will not keep.
#[derive(Debug, Clone, Serialize, TS)]
pub struct Rebuilt {
    pub key: AssetKey,
    pub rows: u64,
}

/// Those whose code has changed, and the incremental models that have read their rows.
pub fn from_nothing(graph: &Graph, states: &HashMap<AssetKey, AssetState>) -> Vec<Rebuilt> {
    let (mut restarted, mut all) = (HashSet::new(), Vec::new());
    for asset in graph.iter() {
        let Some(latest) = states.get(&asset.key).and_then(|state| state.latest.as_ref()) else { continue };
        let input_restarts = asset.inputs.iter().any(|input| restarted.contains(input));
        let follows =
            input_restarts && asset.role == Role::Model && asset.batches().is_some() && !asset.finds_its_own_batches();
        let is_rebuilt = follows || is_rebuilt(asset, latest);
        all.extend(is_rebuilt.then(|| Rebuilt { key: asset.key.clone(), rows: latest.write.observed.rows }));
        if is_rebuilt && asset.incremental.is_some() || input_restarts && !asset.keeps_rows() {
            restarted.insert(&asset.key);
        }
    }
    all
}

/// The write that `later` carries on from: the base of a batch, or what a whole table replaced.
pub fn predecessor(later: &Materialization) -> Option<MaterializationId> {
    later.write.increment.as_ref().map_or(later.status.replaced, |increment| increment.base)
}

/// What to say when a batch meets a quarantined latest.
pub fn quarantined_base(asset: &Asset, base: MaterializationId) -> Error {
    let key = &asset.key;
    Error::failed(format!("its latest, {base}, is quarantined, and an append never clears a quarantine"))
        .action(Action::ShowQuarantine { key: key.clone() }, "shows why, and how to release it")
        .action(Action::Rollback { key: key.clone() }, "goes back to an earlier write")
        .action(Action::full_refresh(key), "starts again")
}
