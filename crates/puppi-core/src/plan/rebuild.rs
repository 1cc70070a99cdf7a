//! When an incremental asset carries on from latest, and when it starts again.

use crate::declare::asset::{Asset, Role};
use crate::declare::incremental::CURSOR_PARAMETER;
use crate::state::materialization::Materialization;
use crate::{Error, MaterializationId};

/// Whether a change of code makes the asset start again from nothing. A source may not be able to.
pub fn is_rebuilt(asset: &Asset, latest: &Materialization) -> bool {
    asset.role != Role::Source && latest.write.code != asset.code
}

/// The write that `later` carries on from: the base of a batch, or what a whole table replaced.
pub fn predecessor(later: &Materialization) -> Option<MaterializationId> {
    later.write.increment.as_ref().map_or(later.status.replaced, |increment| increment.base)
}

/// What to say when a batch meets a quarantined latest.
pub fn quarantined_base(asset: &Asset, base: MaterializationId) -> String {
    let key = &asset.key;
    format!(
        "its latest, {base}, is quarantined, and an append never clears a quarantine: \
         use `puppi release {key}`, `puppi rollback {key}` or `puppi run --full-refresh {key}`"
    )
}

/// Before it has a value, an undeclared cursor has no type, and `$cursorFrom - interval '1 day'` is taken for an interval.
pub fn hint_at_cursor(asset: &Asset, error: Error) -> Error {
    let cursor = asset.incremental.as_ref().and_then(|incremental| incremental.cursor.as_ref());
    match cursor.filter(|_| asset.cursor_kind().is_none() && error.message.to_lowercase().contains("interval")) {
        Some(name) => error.hint(format!(
            "declare \"{name}\" in the schema, so that {CURSOR_PARAMETER} has its type from the first run"
        )),
        None => error,
    }
}
