//! Publishing a held write, or waiving a quarantined latest. The producer never runs.

use chrono::Utc;
use itertools::Itertools;
use puppi_core::columns::reading::read_columns;
use puppi_core::declare::asset::Asset;
use puppi_core::judge::result::CheckResult;
use puppi_core::judge::verdicts::{Verdicts, Waiver};
use puppi_core::judge::{contract, history_check};
use puppi_core::state::asset_state::StillBlocked;
use puppi_core::state::event::{Event, EventKind};
use puppi_core::state::materialization::{Materialization, Write, WriteStatus};
use puppi_core::{Action, AssetKey, CommitId, Error, MaterializationId, Result, Stop};
use puppi_table::increment::Merged;
use serde::Serialize;

use super::recheck::{Derived, Recheck};
use crate::run::Inputs;
use crate::run::base::BaseWrite;
use crate::run::context::RunContext;
use crate::store::reading::find;
use crate::{Project, Report};

#[derive(Debug, Clone, Default)]
pub struct Release {
    /// The write that was examined. The release is refused if another has taken its place.
    pub id: Option<MaterializationId>,
    pub reason: Option<String>,
    /// The checks that the reason waives.
    pub waive: Vec<String>,
    pub drop_offending: bool,
}

impl Release {
    /// A reason that names no check accepts the write as it is. It does not cover a write that nobody has seen yet.
    fn waiver(&self) -> Option<Waiver<'_>> {
        let checks = (self.drop_offending || !self.waive.is_empty()).then_some(&self.waive[..]);
        self.reason.as_deref().map(|reason| Waiver { reason, checks })
    }

    fn validate(&self, asset: &Asset) -> Result<()> {
        if self.reason.as_deref().map_or(!self.waive.is_empty(), |reason| reason.trim().is_empty()) {
            return Err(
                Error::usage("the reason is empty").hint("it goes on record, so say why the write can be trusted")
            );
        }
        let own = asset.checks.iter().map(|check| check.name.as_str());
        let known = own.chain([contract::CHECK, history_check::LOST_ROWS, history_check::ROLLED_BACK]).collect_vec();
        match self.waive.iter().find(|name| !known.contains(&name.as_str())) {
            Some(name) => {
                Err(Error::usage(format!("{} has no check named \"{name}\"", asset.key)).suggest(name, known))
            }
            None => Ok(()),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Released {
    pub key: AssetKey,
    pub latest: MaterializationId,
    /// The write that was released, or that latest was derived from.
    pub examined: MaterializationId,
    pub rows: u64,
    pub dropped: u64,
    pub waived: Vec<CheckResult>,
    pub checks: Vec<CheckResult>,
    pub downstream: Vec<AssetKey>,
    pub commit: Option<CommitId>,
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
            None => state.in_question().cloned(),
        };
        let examined = examined
            .ok_or_else(|| Error::failed(format!("{key} has no held write, and its latest is not quarantined")))?;
        let is_latest = state.latest_id() == Some(examined.id);
        if !(state.held_id() == Some(examined.id) || is_latest && examined.quarantined()) {
            return Err(superseded(&asset.key, examined.id));
        }
        if let Some(base) = examined.write.base().filter(|base| !is_latest && state.latest_id() != Some(*base)) {
            return Err(Error::failed(format!(
                "{} is a batch on top of {base}, which is no longer the latest of {key}; nothing was released",
                examined.id
            ))
            .action(Action::run(key), "fetches a batch for the latest that it has now"));
        }
        let unsettled = !is_latest && asset.checks.iter().any(|check| !examined.status.verdicts.has_settled(check));
        let inputs = match unsettled || options.drop_offending {
            true => match Inputs::fix(Some(&mut reading), graph, asset, None).await {
                Ok(inputs) => inputs,
                // The checks that need such an input do not run, and so need a reason like any failure.
                Err(Stop::Blocked(_)) => Inputs::default(),
                Err(Stop::Failed(error)) => return Err(error),
            },
            false => Inputs::default(),
        };
        let opened = reading.open(examined.clone(), asset.schema()).await?;
        // A quarantined latest is filtered whole, and a held batch alone.
        let base = examined.write.base().filter(|_| asset.incremental.is_some());
        let base = match state.latest.clone().filter(|latest| base == Some(latest.id)) {
            Some(base) => Some(reading.open(base, asset.schema()).await?),
            None => None,
        };
        reading.close().await?;

        let base = BaseWrite { latest: state.latest.clone(), opened: base, ..BaseWrite::default() };
        let recheck = Recheck::new(&context, asset, inputs, base).await?;
        let derived = if options.drop_offending { recheck.without_offenders(&opened).await? } else { None };
        // Leaving out more rows does not make up for those that the write has lost.
        let mut afresh = Verdicts::default();
        afresh.record_history(examined.status.verdicts.of_history().cloned());
        let verdicts = match &derived {
            Some(derived) => recheck.judge_derived(&derived.table, afresh).await?,
            // No row offends any more, perhaps because an input was mended.
            None if options.drop_offending && !is_latest => recheck.settle(&opened, afresh).await?,
            None if unsettled => recheck.settle(&opened, examined.status.verdicts.clone()).await?,
            None => examined.status.verdicts.clone(),
        };
        self.publish_examined(&asset.key, &examined, state.moved_in, verdicts, derived, &options).await
    }

    async fn publish_examined(
        &self,
        key: &AssetKey,
        examined: &Materialization,
        moved_in: CommitId,
        verdicts: Verdicts,
        mut derived: Option<Derived>,
        options: &Release,
    ) -> Result<Released> {
        if let Some(derived) = &mut derived {
            self.prepare_files(key, &mut derived.table.written, true).await?;
        }
        let (mut commit, deployment) = self.begin_commit_deployed().await?;
        let asset = deployment.manifest.assets.find(key.as_str())?;
        let mut state = commit.catalog.state(key).await?;
        if state.moved_in != moved_in || ![state.held_id(), state.latest_id()].contains(&Some(examined.id)) {
            return Err(superseded(key, examined.id));
        }
        let mut candidate =
            Materialization { status: WriteStatus { verdicts, ..examined.status.clone() }, ..examined.clone() };
        let mut events = Vec::new();
        let dropped = derived.as_ref().map_or(0, |derived| derived.dropped);
        if let Some(Merged { written, increment, .. }) = derived.map(|derived| derived.table) {
            let (observed, content) = (written.observed.clone(), written.content);
            let (at, derived_from) = (Utc::now(), Some(examined.id));
            candidate.write = Write { at, run: None, observed, content, increment, derived_from, ..candidate.write };
            candidate.id = commit.add_write(key, &candidate.write, written).await?;
            events
                .push(Event { materialization: candidate.id, kind: EventKind::Derived { from: examined.id, dropped } });
        }
        let (latest, rows) = (candidate.id, candidate.write.observed.rows);
        let other_held = state.held_id().filter(|held| *held != examined.id);
        let mut change = state
            .release(candidate, asset, options.waiver())
            .map_err(|blocked| refusal(key, examined.id, &blocked, options))?;
        change.events.splice(..0, events);
        commit.apply(key, &state, &change).await?;
        let commit = commit.finish("release").await?;

        let checks =
            change.updated.iter().flat_map(|released| released.status.verdicts.checks()).cloned().collect_vec();
        let waived = checks.iter().filter(|check| check.waived).cloned().collect();
        for latest in &change.updated {
            self.warn_of_types(asset, latest);
        }
        if let Some(ended) = other_held.filter(|_| state.held.is_none()) {
            self.report(Report::Warning(&format!(
                "{ended} is no longer held, since {latest} is newer; a query can still read it as \"{key}@{ended}\""
            )));
        }
        let downstream = deployment.manifest.assets.dependents(key);
        Ok(Released {
            key: key.clone(),
            latest,
            examined: examined.id,
            rows,
            dropped,
            waived,
            checks,
            downstream,
            commit,
        })
    }

    /// One waived value changes what every row of its column reads as.
    fn warn_of_types(&self, asset: &Asset, latest: &Materialization) {
        for column in read_columns(&latest.write.observed, asset.schema()) {
            let (declared, read) =
                (asset.schema().and_then(|schema| schema.kind_of(&column.name)), column.encoding.kind());
            if let Some((declared, read)) = declared.zip(read).filter(|(declared, read)| declared != read) {
                self.report(Report::Warning(&format!(
                    "every row of \"{}\" now reads as {read}, not {declared}, in all that is built on {}; {} undoes this",
                    column.name, asset.key, Action::Rollback { key: asset.key.clone() }
                )));
            }
        }
    }
}

fn superseded(key: &AssetKey, id: MaterializationId) -> Error {
    Error::failed(format!(
        "{id} is not, or is no longer, the write of {key} that awaits a decision; nothing was released"
    ))
    .action(Action::ShowQuarantine { key: key.clone() }, "shows the one that is")
}

fn refusal(key: &AssetKey, id: MaterializationId, StillBlocked(verdicts): &StillBlocked, options: &Release) -> Error {
    let line = |check: &CheckResult| {
        format!("\n{} {}: {}", check.name, check.result, check.detail.as_deref().unwrap_or("no detail"))
    };
    let checks = verdicts.checks().iter().filter(|check| check.blocks()).map(line).join("");
    let which = if options.drop_offending { " without its offending rows" } else { "" };
    let error = Error::failed(format!("{id} of {key}{which} still does not pass, so nothing was released{checks}"));
    let release =
        |with_reason, waive, drop_offending| Action::Release { key: key.clone(), with_reason, waive, drop_offending };
    if options.drop_offending || !options.waive.is_empty() {
        let waive = options.waive.iter().cloned().chain(verdicts.blocking().map(String::from)).collect();
        error.action(release(true, waive, options.drop_offending), "waives this on record")
    } else if verdicts.of_history().next().is_some() {
        error.action(release(true, Vec::new(), false), "accepts this on record")
    } else {
        error
            .action(release(true, Vec::new(), false), "waives this on record")
            .action(release(false, Vec::new(), true), "publishes the other rows")
    }
}
