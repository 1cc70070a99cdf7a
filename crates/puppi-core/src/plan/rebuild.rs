//! When an incremental asset carries on from latest, and when it starts again.

use crate::declare::asset::{Asset, Role};
use crate::state::materialization::Materialization;
use crate::{Action, Error, MaterializationId};

/// Whether a change of code makes the asset start again from nothing. A source may not be able to.
pub fn is_rebuilt(asset: &Asset, latest: &Materialization) -> bool {
    asset.role != Role::Source && !latest.write.code.gives_same_rows(&asset.code)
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
