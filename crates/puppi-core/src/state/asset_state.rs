//! How each event changes an asset's state. Latest moves nowhere else.

use super::event::{Event, EventKind};
use super::materialization::Materialization;
use crate::declare::asset::Asset;
use crate::judge::contract;
use crate::judge::verdicts::{Verdicts, Waiver};
use crate::{CommitId, DeploymentId, MaterializationId, RunId};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct AssetState {
    pub latest: Option<Materialization>,
    pub held: Option<Materialization>,
    /// The commit that last moved latest, as the catalog gave it. Whoever looked earlier compares it to see if latest has moved.
    pub moved_in: CommitId,
}

/// What the catalog must record, beside the new state, in the same transaction.
#[derive(Debug, Default, PartialEq)]
#[must_use]
pub struct Change {
    pub events: Vec<Event>,
    /// Materializations whose status is new or has changed.
    pub updated: Vec<Materialization>,
    /// Whether a quarantined latest was replaced or waived.
    pub clears_quarantine: bool,
}

impl Change {
    fn of(materialization: &Materialization, kind: EventKind) -> Self {
        Self {
            events: vec![Event { materialization: materialization.id, kind }],
            updated: vec![materialization.clone()],
            clears_quarantine: false,
        }
    }
}

/// Why a write was not released.
#[derive(Debug, PartialEq)]
pub struct StillBlocked(pub Verdicts);

impl AssetState {
    pub fn latest_id(&self) -> Option<MaterializationId> {
        self.latest.as_ref().map(|latest| latest.id)
    }

    pub fn held_id(&self) -> Option<MaterializationId> {
        self.held.as_ref().map(|held| held.id)
    }

    pub fn quarantined(&self) -> bool {
        self.latest.as_ref().is_some_and(Materialization::quarantined)
    }

    /// The write that awaits a decision: the held one, or else a quarantined latest.
    pub fn in_question(&self) -> Option<&Materialization> {
        self.held.as_ref().or(self.latest.as_ref().filter(|latest| latest.quarantined()))
    }

    /// Publishes or holds a new write, as the asset's active declaration has it.
    pub fn store(&mut self, mut new: Materialization, asset: &Asset) -> Change {
        new.status.verdicts.conform(asset, &new.write.observed);
        let (run, checks) = (new.write.run, new.status.verdicts.checks().to_vec());
        if new.quarantined() {
            return Change::of(self.held.insert(new), EventKind::Held { run, checks });
        }
        let (replaced, clears_quarantine) = (self.latest_id(), self.quarantined());
        Change { clears_quarantine, ..Change::of(self.publish(new), EventKind::Published { run, replaced, checks }) }
    }

    /// A run found nothing to build.
    pub fn skip(&mut self, run: RunId) -> Change {
        let events =
            self.held.take().map(|held| Event { materialization: held.id, kind: EventKind::HoldEnded { run } });
        Change { events: events.into_iter().collect(), ..Change::default() }
    }

    /// A destination is about to be written. If its process dies meanwhile, it is left stale.
    pub fn begin_delivery(&mut self) -> Change {
        self.latest.iter_mut().for_each(|latest| latest.status.overwritten = true);
        Change { updated: self.latest.iter().cloned().collect(), ..Change::default() }
    }

    /// A deployment became active: latest is judged against its contract, and stays latest.
    pub fn activate(&mut self, asset: &Asset, deployment: DeploymentId) -> Change {
        let Some(latest) = &mut self.latest else { return Change::default() };
        let before = latest.status.verdicts.clone();
        let verdicts = &mut latest.status.verdicts;
        verdicts.recheck_contract(asset, &latest.write.observed);
        if *verdicts == before {
            return Change::default();
        }
        let contract = verdicts.result(contract::CHECK).cloned();
        let kind = match (before.quarantined(), verdicts.quarantined()) {
            (false, true) => EventKind::Quarantined { deployment, contract },
            (true, false) => EventKind::Cleared { deployment },
            _ => EventKind::Rechecked { deployment, contract },
        };
        Change::of(latest, kind)
    }

    /// Makes `examined` latest, if nothing blocks it under `asset` but what the waiver covers.
    pub fn release(
        &mut self,
        mut examined: Materialization,
        asset: &Asset,
        waiver: Option<Waiver>,
    ) -> Result<Change, StillBlocked> {
        let is_latest = self.latest_id() == Some(examined.id);
        let Materialization { write, status, .. } = &mut examined;
        // Latest passed the checks of its day. One added since makes it stale, not quarantined.
        if is_latest {
            status.verdicts.recheck_contract(asset, &write.observed);
        } else {
            status.verdicts.conform(asset, &write.observed);
        }
        let waived = waiver.map(|waiver| status.verdicts.waive(asset, &write.observed, waiver)).unwrap_or_default();
        if status.verdicts.quarantined() {
            return Err(StillBlocked(examined.status.verdicts));
        }
        let reason = waiver.map(|waiver| waiver.reason.to_owned());
        let (replaced, clears_quarantine) = (self.latest_id().filter(|_| !is_latest), self.quarantined());
        let latest = if is_latest { self.latest.insert(examined) } else { self.publish(examined) };
        Ok(Change { clears_quarantine, ..Change::of(latest, EventKind::Released { replaced, reason, waived }) })
    }

    /// Moves latest to `target`, which [`crate::state::rollback`] chose.
    pub fn roll_back(&mut self, mut target: Materialization) -> Change {
        let Some(mut left) = self.latest.take() else { return Change::default() };
        // Going forward again, to undo a rollback, says nothing against the write that it leaves.
        (left.status.rolled_back, target.status.rolled_back) = (target.id < left.id, false);
        let mut change = Change::of(self.latest.insert(target), EventKind::RolledBack { replaced: left.id });
        change.clears_quarantine = left.quarantined();
        change.updated.push(left);
        change
    }

    /// Gives up the files of writes that [`crate::state::retention`] found expired.
    pub fn remove(&self, expired: impl Iterator<Item = Materialization>) -> Change {
        let mut change = Change::default();
        for mut gone in expired {
            gone.status.removed = true;
            change.events.push(Event { materialization: gone.id, kind: EventKind::Removed });
            change.updated.push(gone);
        }
        change
    }

    fn publish(&mut self, mut new: Materialization) -> &Materialization {
        (new.status.published, new.status.replaced) = (true, self.latest_id());
        self.held = None;
        self.latest.insert(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::declare::check::Severity;
    use crate::samples::{asset, written};

    const DEPLOYMENT: DeploymentId = DeploymentId(1);

    fn pointers(state: &AssetState) -> (Option<i64>, Option<i64>, bool) {
        (state.latest_id().map(|id| id.0), state.held_id().map(|id| id.0), state.quarantined())
    }

    fn with_held_write() -> (AssetState, Asset) {
        let (mut state, strict) = (AssetState::default(), asset("a", &[("v", "integer")]));
        let _ = state.store(written(1, "integer"), &strict);
        let _ = state.store(written(2, "integer null"), &strict);
        assert_eq!(pointers(&state), (Some(1), Some(2), false));
        (state, strict)
    }

    #[test]
    fn a_pass_or_a_skip_ends_a_hold() {
        let (mut state, strict) = with_held_write();
        let _ = state.store(written(3, "integer"), &strict);
        assert_eq!(pointers(&state), (Some(3), None, false));
        assert_eq!(state.latest.unwrap().status.replaced, Some(MaterializationId(1)));

        let (mut state, _) = with_held_write();
        assert_eq!(state.skip(RunId(1)).events.len(), 1);
        assert_eq!(pointers(&state), (Some(1), None, false));
    }

    #[test]
    fn an_activation_moves_the_quarantine_and_never_latest() {
        let (mut state, strict) = with_held_write();
        let mut warning = asset("a", &[("v", "string")]);
        warning.contract.as_mut().unwrap().severity = Severity::Warn;
        let tight = asset("a", &[("v", "string")]);
        for (declared, quarantined) in [
            (&tight, true),
            (&strict, false),
            (&warning, false),
            (&tight, true),
            (&asset("a", &[]), false),
            (&asset("a", &[("v", "integer|null")]), false),
        ] {
            assert_eq!(state.activate(declared, DEPLOYMENT).events.len(), 1);
            assert_eq!(pointers(&state), (Some(1), Some(2), quarantined));
            assert_eq!(state.activate(declared, DEPLOYMENT), Change::default());
        }
    }

    #[test]
    fn a_release_needs_a_pass_or_a_reason() {
        let (mut state, strict) = with_held_write();
        let held = state.held.clone().unwrap();
        assert!(state.release(held.clone(), &strict, None).is_err());
        assert_eq!(pointers(&state), (Some(1), Some(2), false));
        let waiver = |checks| Some(Waiver { reason: "known", checks });
        assert!(state.release(held.clone(), &strict, waiver(Some(&[]))).is_err());
        for (declared, reason) in [(&strict, waiver(None)), (&asset("a", &[("v", "integer|null")]), None)] {
            let mut state = state.clone();
            let _ = state.release(held.clone(), declared, reason).unwrap();
            assert_eq!(pointers(&state), (Some(2), None, false));
        }
    }
}
