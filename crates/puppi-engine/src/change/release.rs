//! Publishing a held write, or waiving a quarantined latest. The producer never runs.

use chrono::Utc;
use itertools::Itertools;
use puppi_core::columns::reading::read_columns;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::incremental::OnChange;
use puppi_core::judge::result::CheckResult;
use puppi_core::judge::verdicts::{Verdicts, Waiver};
use puppi_core::judge::{contract, undeclared};
use puppi_core::state::asset_state::StillBlocked;
use puppi_core::state::event::{Event, EventKind};
use puppi_core::state::files_read::Arrival;
use puppi_core::state::materialization::{Materialization, Write, WriteStatus};
use puppi_core::{Action, AssetKey, CommitId, Digest, Error, MaterializationId, ReleaseChoices, Result, Stop};
use puppi_table::increment::Merged;
use serde::Serialize;
use ts_rs::TS;

use super::consent::check_expected;
use super::recheck::{Derived, LeftOut, Mending, Recheck};
use crate::run::Inputs;
use crate::run::atomic;
use crate::run::base::BaseWrite;
use crate::run::context::RunContext;
use crate::store::reading::find;
use crate::{Consent, Project};

#[derive(Debug, Clone, Default)]
pub struct Release {
    /// The write that was examined. The release is refused if another has taken its place.
    pub id: Option<MaterializationId>,
    pub reason: Option<String>,
    /// The checks that the reason waives.
    pub waive: Vec<String>,
    pub drop_offending: bool,
    /// Converts values to their declared types.
    pub cast: bool,
    /// What the write's changed files are.
    pub changed_file: Option<OnChange>,
    pub consent: Consent,
}

impl Release {
    /// A reason that names no check accepts the write as it is. It does not cover a write that nobody has seen yet:
    /// one that is made of the examined one has only those checks waived that held it.
    fn covered(&self, examined: &Materialization, is_derived: bool) -> Option<Vec<String>> {
        match self.drop_offending || self.cast || !self.waive.is_empty() {
            true => Some(self.waive.clone()),
            false => is_derived.then(|| examined.status.verdicts.blocking().map(String::from).collect()),
        }
    }

    fn validate(&self, asset: &Asset) -> Result<()> {
        self.reason.as_deref().or((!self.waive.is_empty()).then_some("")).map(check_reason).transpose()?;
        let own = asset.checks.iter().map(|check| check.name.as_str());
        let known = own.chain([contract::CHECK]).chain(undeclared::ALL).collect_vec();
        match self.waive.iter().find(|name| !known.contains(&name.as_str())) {
            Some(name) => {
                Err(Error::usage(format!("{} has no check named \"{name}\"", asset.key)).suggest(name, known))
            }
            None => Ok(()),
        }
    }
}

pub(super) fn check_reason(reason: &str) -> Result<()> {
    match reason.trim() {
        "" => Err(Error::usage("the reason is empty").hint("it goes on record, so say why")),
        _ => Ok(()),
    }
}

#[derive(Debug, Serialize, TS)]
pub struct Released {
    pub key: AssetKey,
    pub latest: MaterializationId,
    /// The write that was released, or that latest was derived from.
    pub examined: MaterializationId,
    pub partition: Option<String>,
    pub rows: u64,
    pub dropped: u64,
    pub left_out: LeftOut,
    pub waived: Vec<CheckResult>,
    pub checks: Vec<CheckResult>,
    /// How many writes are still held, and how many files wait for the next run.
    pub held: usize,
    pub waiting: usize,
    pub downstream: Vec<AssetKey>,
    /// What else follows from it.
    pub warnings: Vec<String>,
    pub commit: Option<CommitId>,
    pub dry_run: bool,
    /// Stands for all that it does. Give a dry run's as `expect` to get just that, or a refusal.
    pub fingerprint: Digest,
}

impl Project {
    #[tracing::instrument(skip_all)]
    pub async fn release(&self, key: &str, options: Release) -> Result<Released> {
        let (mut reading, deployment) = self.reading().await?;
        let context = RunContext::new(self, deployment.manifest, None);
        let graph = &context.manifest.assets;
        let asset = graph.find_table(key)?;
        options.validate(asset)?;
        let state = reading.catalog.state(&asset.key).await?;
        let examined = match options.id {
            Some(id) => Some(find(&mut reading.catalog, &asset.key, id).await?),
            None if options.cast && state.quarantined() => state.latest.clone(),
            None => state.in_question().cloned(),
        };
        let examined = examined
            .ok_or_else(|| Error::failed(format!("{key} has no held write, and its latest is not quarantined")))?;
        check_fits_partitions(asset, &examined, &options)?;
        let state = reading.catalog.state_of(asset, examined.write.partition()).await?;
        let (is_latest, is_of_files) = (
            state.latest_id() == Some(examined.id),
            !examined.write.arrivals.is_empty() && asset.incremental.is_some(),
        );
        if !(state.is_held(examined.id) || is_latest && examined.quarantined()) {
            return Err(superseded(&asset.key, examined.id, "released"));
        }
        let is_of_files = is_of_files && !is_latest;
        if !is_latest {
            atomic::check_built_on_published(&mut reading.catalog, graph, &asset.key, &examined).await?;
        }
        if let Some(base) =
            examined.write.base().filter(|base| !is_latest && !is_of_files && state.latest_id() != Some(*base))
        {
            return Err(Error::failed(format!(
                "{} is a batch on top of {base}, which is no longer the latest of {key}; nothing was released",
                examined.id
            ))
            .action(Action::run(key), "fetches a batch for the latest that it has now"));
        }
        let is_undecided = !is_latest && examined.write.arrivals.iter().any(Arrival::is_undecided);
        if options.changed_file.is_some() && !is_undecided {
            return Err(Error::usage(format!(
                "{} of {key} is not held for a changed file, so there is nothing to choose",
                examined.id
            )));
        }
        let unsettled = !is_latest && asset.checks.iter().any(|check| !examined.status.verdicts.has_settled(check));
        // Held files join the table as it is now, whatever has been published since.
        let joins_again = is_of_files && (unsettled || is_undecided || examined.write.base() != state.latest_id());
        let inputs = match unsettled || joins_again || options.drop_offending || options.cast {
            true => match Inputs::fix(Some(&mut reading), graph, asset, None).await {
                Ok(inputs) => inputs,
                // The checks that need such an input do not run, and so need a reason like any failure.
                Err(Stop::Blocked(_)) => Inputs::default(),
                Err(Stop::Failed(error)) => return Err(error),
            },
            false => Inputs::default(),
        };
        let opened = reading.open(examined.clone(), asset.schema()).await?;
        // A quarantined latest is mended whole, and a held batch alone.
        let is_batch = |latest: &Materialization| {
            is_of_files || asset.incremental.is_some() && examined.write.base() == Some(latest.id)
        };
        let mut base = BaseWrite {
            latest: state.latest.clone(),
            partition: examined.write.partition().cloned(),
            inbox: reading.catalog.inbox(&asset.key).await?,
            ..BaseWrite::default()
        };
        if let Some(latest) = state.latest.clone().filter(is_batch) {
            base.opened = Some(reading.open(latest, asset.schema()).await?);
        }
        base.set_aside = base.opened.as_ref().unwrap_or(&opened).set_aside.clone();
        reading.close().await?;
        if is_of_files {
            base.locate_files().await?;
        }

        let recheck = Recheck::new(&context, asset, inputs, base).await?;
        let mending = Mending {
            cast: options.cast,
            drop_offending: options.drop_offending,
            changed_file: options.changed_file,
            joins_again,
        };
        let derived = recheck.derive(&opened, mending).await?;
        // Leaving out more rows does not make up for those that the write has lost.
        let mut afresh = Verdicts::default();
        let is_chosen = |result: &&CheckResult| result.name == undeclared::FILE_CHANGED && derived.is_some();
        afresh.record_undeclared(examined.status.verdicts.undeclared().filter(|result| !is_chosen(result)).cloned());
        afresh.record_undeclared(derived.iter().filter_map(|derived| derived.undecided.clone()));
        let verdicts = match &derived {
            Some(derived) => recheck.judge_derived(&derived.table, afresh).await?,
            // No row offends any more, perhaps because an input was mended.
            None if options.drop_offending && !is_latest => recheck.settle(&opened, afresh).await?,
            None if unsettled => recheck.settle(&opened, examined.status.verdicts.clone()).await?,
            None => examined.status.verdicts.clone(),
        };
        match self.publish_examined(&asset.key, &examined, state.moved_in, verdicts, derived, &options).await? {
            Ok(released) => Ok(released),
            Err(blocked) => Err(self.refusal(&asset.key, examined.id, &blocked, &options).await),
        }
    }

    async fn publish_examined(
        &self,
        key: &AssetKey,
        examined: &Materialization,
        moved_in: CommitId,
        verdicts: Verdicts,
        mut derived: Option<Derived>,
        options: &Release,
    ) -> Result<Result<Released, StillBlocked>> {
        if let Some(derived) = &mut derived {
            self.prepare_files(key, &mut derived.table.written, true).await?;
        }
        let (mut commit, deployment) = self.begin_commit_deployed().await?;
        let asset = deployment.manifest.assets.find(key.as_str())?;
        check_fits_partitions(asset, examined, options)?;
        let mut state = commit.catalog.state_of(asset, examined.write.partition()).await?;
        if state.moved_in != moved_in || !state.is_held(examined.id) && state.latest_id() != Some(examined.id) {
            return Err(superseded(key, examined.id, "released"));
        }
        let mut candidate =
            Materialization { status: WriteStatus { verdicts, ..examined.status.clone() }, ..examined.clone() };
        let mut events = Vec::new();
        let covered = options.covered(examined, derived.is_some());
        let (dropped, left_out) = derived
            .as_mut()
            .map(|derived| (derived.dropped, std::mem::take(&mut derived.left_out)))
            .unwrap_or_default();
        if let Some(Merged { written, increment, set_aside, .. }) = derived.map(|derived| derived.table) {
            let (observed, content) = (written.observed.clone(), written.content);
            let (at, derived_from) = (Utc::now(), Some(examined.id));
            candidate.write = Write {
                at,
                run: None,
                observed,
                content,
                increment,
                set_aside,
                derived_from,
                arrivals: Vec::new(),
                ..candidate.write
            };
            candidate.id = commit.add_write(key, &candidate.write, written).await?;
            events
                .push(Event { materialization: candidate.id, kind: EventKind::Derived { from: examined.id, dropped } });
        }
        let waiver = options.reason.as_deref().map(|reason| Waiver { reason, checks: covered.as_deref() });
        let mut change = match state.release(candidate, asset, waiver) {
            Ok(change) => change,
            Err(blocked) => return Ok(Err(blocked)),
        };
        change.events.splice(..0, events);

        let checks =
            change.updated.iter().flat_map(|released| released.status.verdicts.checks()).cloned().collect_vec();
        let waived = checks.iter().filter(|check| check.waived).cloned().collect();
        let ended = change.ended_holds.iter().filter(|ended| **ended != examined.id).map(|ended| {
            format!("{ended} is no longer held once a newer write is published; a query can still read it as \"{key}@{ended}\"")
        });
        let warnings = change.updated.iter().flat_map(|latest| changed_types(asset, latest)).chain(ended).collect_vec();
        commit.apply_to(asset, change, None).await?;
        let (state, waiting) = (commit.catalog.state(key).await?, commit.catalog.inbox(key).await?.waiting.len());
        let (latest, rows) = state.latest.as_ref().map(|own| (own.id, own.write.observed.rows)).unwrap_or_default();
        let fingerprint = Digest::of_value(&(moved_in, examined.id, rows, dropped, &left_out, &checks, &warnings));
        check_expected(options.consent.expect, fingerprint)?;
        let commit = if options.consent.dry_run { None } else { commit.finish("release").await? };
        let downstream = deployment.manifest.assets.dependents(key);
        Ok(Ok(Released {
            key: key.clone(),
            latest,
            examined: examined.id,
            partition: examined.write.partition_name(),
            rows,
            dropped,
            left_out,
            waived,
            checks,
            held: state.held.len(),
            waiting,
            downstream,
            warnings,
            commit,
            dry_run: options.consent.dry_run,
            fingerprint,
        }))
    }

    async fn refusal(
        &self,
        key: &AssetKey,
        id: MaterializationId,
        StillBlocked(verdicts): &StillBlocked,
        options: &Release,
    ) -> Error {
        let checks = what_blocks(verdicts);
        let which = if options.drop_offending { " without its offending rows" } else { "" };
        let error = Error::failed(format!("{id} of {key}{which} still does not pass, so nothing was released{checks}"));
        let is_undecided = verdicts.blocking().any(|check| check == undeclared::FILE_CHANGED);
        let Release { drop_offending, cast, changed_file, .. } = *options;
        if !is_undecided && (drop_offending || changed_file.is_some() || options.reason.is_some()) {
            let waive = options.waive.iter().cloned().chain(verdicts.blocking().map(String::from)).collect();
            let how = ReleaseChoices { id: options.id, with_reason: true, waive, drop_offending, cast, changed_file };
            return error.action(Action::Release { key: key.clone(), how }, "waives this on record");
        }
        if cast && !drop_offending {
            let how = ReleaseChoices {
                id: options.id,
                drop_offending: true,
                cast,
                changed_file,
                ..ReleaseChoices::default()
            };
            return error
                .action(Action::Release { key: key.clone(), how }, "leaves out the rows that cannot be converted");
        }
        let steps = self.evidence(key.as_str(), Some(id), 0).await.map(|evidence| evidence.next).unwrap_or_default();
        Error { hint: steps, ..error }
    }
}

/// A held write must be of a partition that the asset has, or of none if it has none.
fn check_fits_partitions(asset: &Asset, examined: &Materialization, options: &Release) -> Result<()> {
    let (Materialization { id, write, status }, key) = (examined, &asset.key);
    if write.part_change.is_some() && (options.cast || options.drop_offending) {
        let error = Error::failed(format!("{id} is all the partitions of {key}, and each is mended by itself"));
        return Err(error.hint("backfill the partitions that do not pass"));
    }
    let declared = write.partition().and_then(|own| asset.find_partition(&own.name).ok());
    if !status.published && (asset.partition.is_some() != declared.is_some() || declared.as_ref() != write.partition())
    {
        let error = Error::failed(format!("the partitions of {key} have changed since {id} was written"));
        return Err(error.action(Action::Reject { key: key.clone(), id: Some(*id) }, "closes it"));
    }
    Ok(())
}

/// A line for each check, after a line break.
pub(super) fn what_blocks(verdicts: &Verdicts) -> String {
    let line = |check: &CheckResult| {
        format!("\n{} {}: {}", check.name, check.result, check.detail.as_deref().unwrap_or("no detail"))
    };
    verdicts.checks().iter().filter(|check| check.blocks()).map(line).join("")
}

/// One waived value changes what every row of its column reads as.
fn changed_types(asset: &Asset, latest: &Materialization) -> impl Iterator<Item = String> {
    read_columns(&latest.write.observed, asset.schema()).into_iter().filter_map(|column| {
        let (declared, read) = (asset.schema()?.kind_of(&column.name)?, column.encoding.kind()?);
        (declared != read).then(|| {
            format!(
                "every row of \"{}\" reads as {read}, not {declared}, in all that is built on {} from this write",
                column.name, asset.key
            )
        })
    })
}

pub(super) fn superseded(key: &AssetKey, id: MaterializationId, done: &str) -> Error {
    Error::failed(format!(
        "{id} is not, or is no longer, the write of {key} that awaits a decision; nothing was {done}"
    ))
    .action(Action::ShowQuarantine { key: key.clone() }, "shows the one that is")
}
