//! The files that an incremental source has yet to take, in their order of arrival.
//!
//! As many as pass go into one write. One that does not is read alone and held, and those after it wait or go on.

mod read;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use puppi_connect::files::{self, FileFeed, LocalFile};
use puppi_core::declare::asset::Asset;
use puppi_core::declare::incremental::OnHold;
use puppi_core::declare::producer::Producer;
use puppi_core::judge::undeclared;
use puppi_core::plan::arrivals::{KnownFiles, Survey};
use puppi_core::state::attempt::{AttemptStatus, FileOutcome, LogLevel};
use puppi_core::state::files_read::{Arrival, FilesRead, Relation};
use puppi_core::state::inbox::{Inbox, Refusal};
use puppi_core::state::materialization::{InputVersion, Materialization};
use puppi_core::wording::listed;
use puppi_core::{Action, AssetKey, Error, MaterializationId, Result, limits};
use puppi_table::{Staging, Written};

use super::arrived::Arrived;
use super::base::BaseWrite;
use super::checked_write::CheckedWrite;
use super::record::AttemptRecord;
use super::{ActiveRun, Log};

/// So many names of held files are in an attempt's record.
const NAMED: usize = 20;

pub(crate) struct FileQueue {
    feed: FileFeed,
    entries: Vec<Entry>,
    /// How many of the first entries the present write has, and how many the next may have.
    taken: usize,
    most: usize,
    pub(super) arrived: Option<Arrived>,
    /// The asset's held writes and its inbox, as this attempt last saw them in the catalog; and the inbox as it is to be.
    pub(super) held: Vec<Materialization>,
    pub(super) stored_inbox: Inbox,
    inbox: Inbox,
    /// The numbers of held files that need no decision any more.
    withdrawn: HashSet<u64>,
    /// It builds from nothing a table that is published, so it takes every file or none.
    is_refresh: bool,
    is_blocked: bool,
    /// With no new file there is still a write to check, as a table can grow stale.
    owes_a_write: bool,
    published: u64,
    newly_held: Option<Materialization>,
}

struct Entry {
    arrival: Arrival,
    /// `None` while its bytes are only in its copy.
    local: Option<LocalFile>,
    is_suspect: bool,
}

impl FileQueue {
    /// `None` for an asset whose rows do not come in files.
    pub(super) async fn open(
        run: &ActiveRun,
        asset: &Asset,
        base: &mut BaseWrite,
        inputs: &BTreeMap<AssetKey, InputVersion>,
        log: &Log,
    ) -> Result<Option<Self>> {
        let (Producer::Source { connector, .. }, Some(declared)) = (&asset.producer, asset.batches()) else {
            return Ok(None);
        };
        let may_be_none =
            base.opened.is_some() || base.latest.is_none() && !base.held.is_empty() || !base.inbox.waiting.is_empty();
        let Some(mut feed) = puppi_connect::source(connector)?.feed(&run.context.access().await?, may_be_none).await?
        else {
            return Ok(None);
        };
        let stored_inbox = base.inbox.clone();
        if run.named.contains(&asset.key) && !run.options.reread.is_empty() {
            take_back(&mut base.inbox, &run.options.reread)?;
            base.rolled_back.clear();
        }
        base.locate_files().await?;

        let is_refresh = base.opened.is_none() && base.latest.is_some();
        let of_holds = base.held.iter().flat_map(|held| &held.write.arrivals);
        let pending = of_holds.chain(&base.inbox.waiting).cloned().collect_vec();
        let arriving = feed.arriving.clone();
        feed.note_of_arriving().into_iter().for_each(|note| log.add(LogLevel::Info, note));
        let known = KnownFiles {
            arriving: &arriving,
            read: base.opened.as_ref().map_or(const { &FilesRead(BTreeMap::new()) }, |base| &base.read),
            pending: if is_refresh { &[] } else { &pending },
            held: pending.len() - base.inbox.waiting.len(),
            refused: &base.inbox.refused,
            on_change: feed.on_change(),
            has_key: !declared.primary_key.is_empty(),
            versions_are_times: feed.versions_are_times(),
        };
        feed.fetch(&known.unfamiliar(&feed.found)).await?;
        let Survey { arrivals, withdrawn, sightings, passed_over } =
            known.survey(&feed.found, &|index, lengths| feed.beginnings(index, lengths))?;
        for (refusal, word) in [(Refusal::Rejected, "rejected"), (Refusal::RolledBack, "rolled back")] {
            let names = listed(passed_over.iter().filter(|(_, own)| *own == refusal).map(|(name, _)| name));
            if !names.is_empty() {
                log.add(LogLevel::Info, format!("passed over what was {word}: {names}"));
            }
        }
        base.inbox.sightings.extend(sightings);
        base.locate_files().await?;

        let entry = |arrival, local| Entry { arrival, local, is_suspect: false };
        let mut entries: BTreeMap<_, _> = BTreeMap::new();
        if !is_refresh {
            let found: HashSet<_> = feed.found.iter().map(|file| &file.name).chain(&arriving).collect();
            let versions: HashSet<_> = feed.found.iter().map(|file| &file.stamp.version).collect();
            for waiting in &base.inbox.waiting {
                let gone =
                    !versions.contains(&waiting.stamp.version) && (waiting.gone || !found.contains(&waiting.name));
                entries.insert(waiting.number, entry(Arrival { gone, ..waiting.clone() }, None));
            }
        }
        let offset = if is_refresh { pending.iter().map(|pending| pending.number).max().unwrap_or(0) } else { 0 };
        for (index, mut arrival) in arrivals {
            arrival.number += offset;
            arrival.relation = if is_refresh { Relation::New } else { arrival.relation };
            entries.insert(arrival.number, entry(arrival, Some(feed.local(index))));
        }
        // A held file is judged again only when something has changed that bears on its verdict.
        let (has_more, withdrawn) = (!entries.is_empty(), withdrawn.into_iter().collect::<HashSet<_>>());
        for Materialization { write, status, .. } in base.held.iter().filter(|_| !is_refresh) {
            let identity = |input: &InputVersion| input.identity;
            let is_judged_again = run.options.force
                || run.options.local
                || !write.code.has_same_rows_and_checks(&asset.code)
                || !write.inputs.values().map(identity).eq(inputs.values().map(identity))
                || write
                    .arrivals
                    .iter()
                    .any(|file| entries.contains_key(&file.number) || withdrawn.contains(&file.number))
                || has_more && status.verdicts.is_held_by_measures(asset);
            for file in write.arrivals.iter().filter(|_| is_judged_again) {
                entries.entry(file.number).or_insert_with(|| entry(file.clone(), None));
            }
        }
        entries.retain(|number, entry| !withdrawn.contains(number) || entry.local.is_some());

        let mut queue = Self {
            feed,
            entries: entries.into_values().collect(),
            taken: 0,
            most: usize::MAX,
            arrived: None,
            held: base.held.clone(),
            stored_inbox,
            inbox: base.inbox.clone(),
            withdrawn,
            is_refresh,
            is_blocked: !run.options.local
                && base.opened.as_ref().is_some_and(|base| base.materialization.quarantined()),
            owes_a_write: false,
            published: 0,
            newly_held: None,
        };
        queue.owes_a_write = queue.entries.is_empty() && base.opened.is_some() && queue.waits_from() == u64::MAX;
        if queue.entries.is_empty() && base.opened.is_none() && (is_refresh || queue.standing().next().is_none()) {
            let file = passed_over.first().map(|(name, _)| name.clone()).unwrap_or_default();
            let error = Error::failed("there is no file to read but those that were rejected or rolled back");
            return Err(error.action(Action::Reread { key: asset.key.clone(), file }, "reads one again"));
        }
        Ok(Some(queue))
    }

    /// The held files that this attempt is not going to judge again.
    fn standing(&self) -> impl Iterator<Item = &Materialization> {
        let is_open = |file: &Arrival| {
            self.withdrawn.contains(&file.number)
                || self.entries.binary_search_by_key(&file.number, |entry| entry.arrival.number).is_ok()
        };
        self.held.iter().filter(move |held| !held.write.arrivals.is_empty() && !held.write.arrivals.iter().any(is_open))
    }

    /// The number from which files wait.
    fn waits_from(&self) -> u64 {
        match self.feed.on_hold() {
            _ if self.is_refresh => u64::MAX,
            OnHold::Wait => self.standing().map(|held| held.write.arrivals[0].number).min().unwrap_or(u64::MAX),
            OnHold::Continue if self.standing().count() < limits::HELD_WRITES => u64::MAX,
            OnHold::Continue => 0,
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.owes_a_write
            || !self.is_blocked && self.entries.first().is_some_and(|first| first.arrival.number < self.waits_from())
    }

    /// Chooses the files of the next write. Those that need a choice go together, so that one release makes it.
    fn choose(&mut self, read: &FilesRead) {
        let (waits_from, on_change, mut names) = (self.waits_from(), self.feed.on_change(), HashSet::new());
        let (mut first, mut taken) = (None, 0);
        for Entry { arrival, is_suspect, .. } in self.entries.iter_mut().take(self.most) {
            if !names.insert(arrival.name.clone()) || arrival.number >= waits_from {
                break;
            }
            arrival.decide(read, on_change);
            let kind = (arrival.is_undecided(), *is_suspect);
            if first.is_some_and(|first| first != kind || *is_suspect) {
                break;
            }
            (first, taken) = (Some(kind), taken + 1);
        }
        self.taken = taken;
    }

    /// Of the present write.
    pub(super) fn arrivals(&self) -> Vec<Arrival> {
        self.entries[..self.taken].iter().map(|entry| entry.arrival.clone()).collect()
    }

    /// Whether the write is to be given up for one of fewer files, since it is not the fault of all that it would be held.
    pub(super) fn take_fewer(&mut self, asset: &Asset, checked: &CheckedWrite) -> bool {
        if self.taken < 2 || self.is_refresh {
            return self.taken == 1 && !self.is_refresh && self.take_correction(asset, checked);
        }
        checked.failing_files.iter().for_each(|index| self.entries[*index].is_suspect = true);
        let mut verdicts = checked.candidate.verdicts.clone();
        verdicts
            .checks
            .retain(|result| ![undeclared::FILE_CHANGED, undeclared::ROLLED_BACK].contains(&result.name.as_str()));
        let is_of_some = verdicts.has_blocking_failure() && !verdicts.is_held_by_measures(asset);
        if checked.failing_files.is_empty() && is_of_some {
            self.most = self.taken / 2;
        }
        is_of_some || !checked.failing_files.is_empty()
    }

    /// A file that would be held gives way to the correction that came while it waited.
    fn take_correction(
        &mut self,
        asset: &Asset,
        CheckedWrite { candidate, written, failing_files, .. }: &CheckedWrite,
    ) -> bool {
        let Arrival { number, relation, ref name, .. } = self.entries[0].arrival;
        let is_bad = !failing_files.is_empty()
            || candidate.verdicts.has_blocking_failure() && !candidate.verdicts.is_held_by_measures(asset);
        let is_reused = written.read.0.values().filter(|read| read.name == *name).count() > 1;
        let later = self.entries.iter().position(|entry| entry.arrival.relation == Relation::Changed { file: number });
        let Some(later) = later.filter(|later| *later > 0 && is_bad && !is_reused) else { return false };
        let Entry { arrival, local, .. } = self.entries.remove(later);
        let corrected = Relation::Changed { file: arrival.number };
        for entry in self.entries.iter_mut().filter(|entry| entry.arrival.relation == corrected) {
            entry.arrival.relation = Relation::Changed { file: number };
        }
        self.entries[0] = Entry { arrival: Arrival { number, relation, ..arrival }, local, is_suspect: false };
        true
    }

    /// Whether a write that is held is held for its files, and so stays held until they are dealt with.
    pub(super) fn holds_files(&self) -> bool {
        !self.is_refresh && self.taken > 0
    }

    /// Stores the bytes of the present write's files, or of all that are left, unless they are stored already.
    pub(super) async fn copy(&self, all: bool, staging: Arc<Staging>) -> Result<Option<Written>> {
        let entries = &self.entries[..if all { self.entries.len() } else { self.taken }];
        let new = entries
            .iter()
            .filter(|entry| entry.arrival.copy.is_none())
            .filter_map(|entry| entry.local.clone())
            .collect_vec();
        if new.is_empty() {
            return Ok(None);
        }
        let mut copy = files::copy(&new, staging).await?;
        copy.make_durable().await.map(|()| Some(copy))
    }

    pub(super) fn note_copy(&mut self, all: bool, id: MaterializationId) {
        let count = if all { self.entries.len() } else { self.taken };
        self.entries[..count].iter_mut().for_each(|entry| _ = entry.arrival.copy.get_or_insert(id));
    }

    /// The numbers of the held files that the present write deals with. A refresh does so only if it is published.
    pub(super) fn settled(&mut self, is_published: bool) -> HashSet<u64> {
        let mut numbers = std::mem::take(&mut self.withdrawn);
        let taken = self.entries[..self.taken].iter().map(|entry| &entry.arrival);
        if !self.is_refresh {
            numbers.extend(taken.map(|file| file.number));
        } else if is_published {
            let names: HashSet<_> = taken.map(|file| &file.name).collect();
            self.inbox.waiting.retain(|file| !names.contains(&file.name));
            let held = self.held.iter().flat_map(|held| &held.write.arrivals);
            numbers.extend(held.filter(|file| names.contains(&file.name)).map(|file| file.number));
        }
        numbers
    }

    /// Moves past the present write, if there was one. Gives the inbox, if the catalog is to get it.
    pub(super) fn advance(&mut self, write: Option<&Materialization>, held: Vec<Materialization>) -> Option<Inbox> {
        match write {
            Some(write) if write.quarantined() => {
                self.newly_held.get_or_insert_with(|| write.clone());
                self.most = usize::MAX;
            }
            Some(_) => {
                (self.published, self.most) = (self.published + self.taken as u64, self.most.saturating_mul(2));
                self.inbox.sightings.clear();
            }
            None => {}
        }
        self.entries.drain(..std::mem::take(&mut self.taken));
        // The other files of a write that is no longer held go back to waiting.
        let is_held = |file: &Arrival| {
            held.iter()
                .flat_map(|held| &held.write.arrivals)
                .any(|own| (own.number, own.copy) == (file.number, file.copy))
        };
        if self.is_refresh {
            let before = self.held.iter().flat_map(|held| &held.write.arrivals).filter(|file| !is_held(file));
            let is_read = |file: &Arrival| self.feed.found.iter().any(|found| found.name == file.name);
            self.inbox.waiting.extend(before.filter(|file| !is_read(file)).cloned().collect_vec());
        } else {
            let stored = self.entries.iter().map(|entry| &entry.arrival).filter(|file| file.copy.is_some());
            self.inbox.waiting = stored.filter(|file| !is_held(file)).cloned().collect();
        }
        (self.held, self.owes_a_write) = (held, false);
        (self.inbox != self.stored_inbox).then(|| {
            self.stored_inbox = self.inbox.clone();
            self.inbox.clone()
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Ends the attempt. With `onHold: "continue"`, a file that an earlier run held does not fail it.
    pub(super) fn conclude(&self, record: &mut AttemptRecord, has_latest: bool, is_stored: bool) {
        let holds_up = self.waits_from() < u64::MAX || !has_latest;
        let held = self.standing().sorted_by_key(|held| held.write.arrivals[0].number).collect_vec();
        match self.newly_held.as_ref().or(held.first().copied().filter(|_| holds_up)) {
            // A check that threw has failed the attempt already.
            Some(_) if record.attempt.status == AttemptStatus::Failed => record.may_pass = false,
            Some(held) => record.end_held(held, is_stored),
            None => record.end(AttemptStatus::Success),
        }
        let names = held.iter().flat_map(|held| held.write.file_names()).take(NAMED).collect();
        record.attempt.files = Some(FileOutcome {
            published: self.published,
            held: names,
            waiting: self.inbox.waiting.len().max(self.entries.len()) as u64,
        });
    }
}

/// Lets the refused files that the user named be read again.
fn take_back(inbox: &mut Inbox, patterns: &[String]) -> Result<()> {
    let is_named = |pattern: &str, (file, _): &(Arrival, Refusal)| files::is_named_by(pattern, &file.name);
    if let Some(pattern) = patterns.iter().find(|pattern| !inbox.refused.iter().any(|file| is_named(pattern, file))) {
        let error = Error::invalid(format!("no file that was rejected or rolled back matches \"{pattern}\""));
        return Err(error.suggest(pattern, inbox.refused.iter().map(|(file, _)| &file.name)));
    }
    inbox.refused.retain(|file| !patterns.iter().any(|pattern| is_named(pattern, file)));
    Ok(())
}
