//! Which materializations `gc` may remove.

use std::collections::HashSet;

use itertools::Itertools;

use super::asset_state::AssetState;
use super::event::LoggedEvent;
use super::files_read::Arrival;
use super::materialization::Materialization;
use super::rollback::{self, History};
use crate::declare::asset::Asset;
use crate::declare::retention::Retention;
use crate::{MaterializationId, Timestamp};

impl Retention {
    /// What is past retention, and every copy of delivered files, less what [`needed`] gives.
    pub fn expired(
        &self,
        history: &History,
        needed: &HashSet<MaterializationId>,
        now: Timestamp,
    ) -> Vec<MaterializationId> {
        let young =
            |at: Timestamp| self.max_age.is_some_and(|max_age| (now - at).to_std().unwrap_or_default() < max_age);
        let (copies, tables): (Vec<_>, Vec<_>) =
            history.values().rev().filter(|stored| !stored.status.removed).partition(|stored| stored.write.is_copy);
        let keep = if *self == Self::default() { tables.len() } else { self.keep.unwrap_or(0) as usize };
        // Each partition keeps that many, and so does the table that they make.
        let alike = tables.into_iter().into_group_map_by(|stored| stored.write.partition_name()).into_values();
        let past = alike.flat_map(|own| own.into_iter().skip(keep)).filter(|stored| !young(stored.write.at));
        let past = past.sorted_by_key(|stored| std::cmp::Reverse(stored.id));
        past.chain(copies).map(|stored| stored.id).filter(|id| !needed.contains(id)).collect()
    }
}

/// What outlives any retention: latest, the held writes, the copies of files that are held or wait, the rollback target,
/// and what was rolled back since latest was written, which the next write is compared with. So does each partition
/// of those tables, with the write that it would be rolled back to.
pub fn needed(
    history: &History,
    events: &[LoggedEvent],
    state: &AssetState,
    waiting: &[Arrival],
    asset: &Asset,
) -> HashSet<MaterializationId> {
    let target = state.latest.as_ref().and_then(|latest| rollback::target(history, events, latest, asset));
    let rolled_back = history.values().filter(|past| past.status.rolled_back && Some(past.id) > state.latest_id());
    let files = state.held.iter().flat_map(|held| &held.write.arrivals).chain(waiting);
    let parts = state.latest.iter().chain(&target).flat_map(|table| rollback::parts_of(history, table).into_values());
    let parts = parts.filter_map(|id| history.get(&id)).flat_map(|part| {
        let differs = |own: &&Materialization| own.write.content != part.write.content;
        [part].into_iter().chain(rollback::earlier(history, part).find(differs))
    });
    let writes = state.latest.iter().chain(&state.held).chain(&target).chain(rolled_back).chain(parts);
    writes.map(|write| write.id).chain(files.filter_map(|file| file.copy)).collect()
}

/// What a destination that appends still needs of its input: the write that it last delivered, and each one since.
pub fn undelivered(input: &History, delivered: Option<MaterializationId>) -> impl Iterator<Item = MaterializationId> {
    let is_needed = move |stored: &&Materialization| {
        Some(stored.id) == delivered
            || Some(stored.id) > delivered && stored.status.published && stored.write.increment.is_some()
    };
    input.values().filter(is_needed).map(|stored| stored.id)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::samples::{asset, written};

    #[test]
    fn what_recovery_needs_outlives_any_retention() {
        let (strict, mut state, mut history) = (asset("a", &[("v", "integer")]), AssetState::default(), History::new());
        for (id, values) in (1..).zip(["integer", "integer", "integer", "null", "integer", "null"]) {
            history.extend(
                state.store(written(id, values), &strict, &[].into()).updated.into_iter().map(|new| (new.id, new)),
            );
        }
        let now = Timestamp::from_timestamp(7, 0).unwrap();
        let expired = |keep, age: Option<u64>| {
            let retention = Retention { keep, max_age: age.map(Duration::from_secs) };
            let needed = needed(&history, &[], &state, &[], &strict);
            retention.expired(&history, &needed, now).iter().map(|id| id.0).collect::<Vec<_>>()
        };
        assert_eq!(expired(None, None), [0; 0]);
        assert_eq!(expired(Some(0), None), [4, 2, 1]);
        assert_eq!(expired(Some(5), None), [1]);
        assert_eq!(expired(None, Some(4)), [2, 1]);
        assert_eq!(expired(Some(1), Some(6)), [1]);
    }
}
