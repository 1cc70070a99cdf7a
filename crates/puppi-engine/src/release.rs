//! Publishing a held write, or waiving a quarantined latest. The producer never runs.

use std::sync::Arc;

use chrono::Utc;
use itertools::Itertools;
use puppi_core::asset::Asset;
use puppi_core::check::{CheckKind, CheckResult, Outcome, Severity};
use puppi_core::contract::{self, Fault};
use puppi_core::event::{Event, EventKind};
use puppi_core::judgement::Judgement;
use puppi_core::materialization::{Materialization, Standing, Write};
use puppi_core::state::StillBlocked;
use puppi_core::{AssetKey, Error, MaterializationId, Result};
use puppi_table::checks::{Examination, Sieve, contract_query};
use puppi_table::{Progress, Table, TableWriter, Tables, Written};
use serde::Serialize;

use crate::Project;
use crate::reading::find;
use crate::run::workshop::{Bench, Workshop};
use crate::run::{Inputs, Log, judging};

#[derive(Debug, Clone, Default)]
pub struct Release {
    /// The write that was examined. The release is refused if another has taken its place.
    pub id: Option<MaterializationId>,
    /// Waives whatever still blocks.
    pub reason: Option<String>,
    pub drop_offending: bool,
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
}

impl Project {
    pub async fn release(&self, key: &str, options: Release) -> Result<Released> {
        if options.reason.as_deref().is_some_and(|reason| reason.trim().is_empty()) {
            return Err(
                Error::usage("the reason is empty").hint("it goes on record, so say why the write can be trusted")
            );
        }
        let (mut reading, deployment) = self.reading().await?;
        let workshop = Workshop::new(self, deployment.manifest, None);
        let graph = &workshop.manifest.assets;
        let asset = graph.find(key)?;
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
        let unsettled = !is_latest && asset.checks.iter().any(|check| !examined.standing.judgement.has_settled(check));
        let inputs = match unsettled || options.drop_offending {
            true => Inputs::fix(Some(&mut reading), graph, asset, None).await?,
            false => Ok(Inputs::default()),
        };
        let table = reading.open(examined.clone(), asset.schema()).await?.table;
        drop(reading);

        let baseline = state.latest.as_ref().map(|latest| latest.write.observed.rows);
        // With an input unfit to read, the checks that need it do not run, and so need a reason like any failure.
        let tables = inputs.map(|inputs| inputs.tables).unwrap_or_default();
        let trial = Trial { workshop: &workshop, asset, tables, baseline };
        let derived = if options.drop_offending { trial.without_offenders(&table).await? } else { None };
        let mut judgement = if derived.is_some() { Judgement::default() } else { examined.standing.judgement.clone() };
        if let Some(derived) = &derived {
            trial.judge(&derived.table(asset.schema()), &mut judgement).await?;
        } else if unsettled {
            trial.judge(&table, &mut judgement).await?;
        }
        self.publish_examined(&asset.key, &examined, state.latest_id(), judgement, derived, options.reason.as_deref())
            .await
    }

    async fn publish_examined(
        &self,
        key: &AssetKey,
        examined: &Materialization,
        latest_then: Option<MaterializationId>,
        judgement: Judgement,
        derived: Option<Written>,
        reason: Option<&str>,
    ) -> Result<Released> {
        let (mut catalog, deployment) = self.change_deployed().await?;
        let asset = deployment.manifest.assets.find(key.as_str())?;
        let mut state = catalog.state(key).await?;
        if state.latest_id() != latest_then || ![state.held_id(), latest_then].contains(&Some(examined.id)) {
            return Err(superseded(key, examined.id));
        }
        let mut candidate =
            Materialization { standing: Standing { judgement, ..examined.standing.clone() }, ..examined.clone() };
        let mut events = Vec::new();
        if let Some(Written { observed, content, contents, .. }) = &derived {
            candidate.write =
                Write { at: Utc::now(), run: None, observed: observed.clone(), content: *content, ..candidate.write };
            candidate.id = catalog.add_materialization(key, &candidate.write, contents).await?;
            let dropped = examined.write.observed.rows - observed.rows;
            events
                .push(Event { materialization: candidate.id, kind: EventKind::Derived { from: examined.id, dropped } });
        }
        let (latest, rows) = (candidate.id, candidate.write.observed.rows);
        let mut change = state
            .release(candidate, asset, reason)
            .map_err(|blocked| refusal(key, examined.id, &blocked, derived.is_some()))?;
        change.events.splice(..0, events);
        catalog.save(key, &state, &change).await?;
        derived.inspect(|derived| derived.staging.keep());
        catalog.commit("release").await?;

        let checks =
            change.updated.iter().flat_map(|released| released.standing.judgement.checks()).cloned().collect_vec();
        let waived = checks.iter().filter(|check| check.waived).cloned().collect();
        let (dropped, downstream) = (examined.write.observed.rows - rows, deployment.manifest.assets.dependents(key));
        Ok(Released { key: key.clone(), latest, examined: examined.id, rows, dropped, waived, checks, downstream })
    }
}

fn superseded(key: &AssetKey, id: MaterializationId) -> Error {
    Error::failed(format!(
        "{id} is not, or is no longer, the write of {key} that awaits a decision; nothing was released"
    ))
    .hint(format!("`puppi quarantine {key}` shows the one that is"))
}

fn refusal(key: &AssetKey, id: MaterializationId, StillBlocked(judgement): &StillBlocked, derived: bool) -> Error {
    let line = |check: &CheckResult| {
        format!("\n{} {}: {}", check.name, check.result, check.detail.as_deref().unwrap_or("no detail"))
    };
    let checks = judgement.checks().iter().filter(|check| check.blocks()).map(line).join("");
    let (which, or_drop) = if derived {
        (" without its offending rows", "")
    } else {
        ("", ", or --drop-offending to publish the other rows")
    };
    Error::failed(format!("{id} of {key}{which} still does not pass, so nothing was released{checks}"))
        .hint(format!("add --reason \"...\" to waive this on record{or_drop}"))
}

/// Checks stored rows outside any run.
struct Trial<'a> {
    workshop: &'a Workshop,
    asset: &'a Asset,
    tables: Tables,
    baseline: Option<u64>,
}

impl Trial<'_> {
    /// A check that throws is left `not_run`, which blocks until it is waived.
    async fn judge(&self, table: &Table, judgement: &mut Judgement) -> Result<()> {
        let Workshop { project, secrets, .. } = self.workshop;
        let log = Arc::new(Log::new(project, secrets.clone(), &self.asset.key, 1));
        let mut bench = Bench::new(self.workshop, self.asset, self.tables.clone(), log.clone());
        let limit = self.asset.timeout.unwrap_or(std::time::Duration::MAX);
        let outcome = tokio::time::timeout(limit, judging::judge(&mut bench, table, self.baseline, judgement)).await;
        let outcome = bench.finish(outcome.unwrap_or_else(|_| Err(Error::failed("the checks timed out")))).await;
        outcome.map(drop).map_err(|error| Error { message: log.clean(error.message), ..error })
    }

    /// `None` if no row offends. The contract's offenders go first: until they have, rules cannot read the columns as declared.
    async fn without_offenders(&self, table: &Table) -> Result<Option<Written>> {
        let sound = self.sift(table, true).await?;
        let table = sound.as_ref().map_or(table.clone(), |sound| sound.table(self.asset.schema()));
        Ok(self.sift(&table, false).await?.or(sound))
    }

    async fn sift(&self, table: &Table, by_contract: bool) -> Result<Option<Written>> {
        let (project, asset) = (&self.workshop.project, self.asset);
        let (name, mut tables) = (asset.output_table(), self.tables.clone());
        tables.insert(&name, table);
        let examination = Examination {
            sql: project.sql().await?,
            tables: &tables,
            table,
            name: &name,
            key: asset.key.as_str(),
            baseline: None,
            now: Utc::now(),
        };
        let queries = if by_contract {
            contract_offenders(asset, &examination)?
        } else {
            rule_offenders(asset, &examination).await?
        };
        let mut sieve = Sieve::keeping_all(table);
        for query in queries {
            examination.offenders().mark(&query, &mut sieve).await?;
        }
        match sieve.dropped() {
            0 => Ok(None),
            all if all == table.rows() => {
                Err(Error::failed("every row offends, so there would be nothing left to publish")
                    .hint(format!("`puppi quarantine {}` shows why", asset.key)))
            }
            _ => {
                let staging = project.storage().await?.stage(&asset.key, project.presence().await?.name());
                sieve.write(table, TableWriter::new(staging, Progress::default()), asset.schema()).await.map(Some)
            }
        }
    }
}

fn contract_offenders(asset: &Asset, examination: &Examination) -> Result<Vec<String>> {
    let observed = examination.table.observed();
    let problems = contract::judge(asset, observed)
        .filter(|verdict| verdict.severity == Severity::Block)
        .into_iter()
        .flat_map(|verdict| verdict.problems);
    let query = |problem: contract::Problem| match problem.breach.fault {
        Fault::Missing => Err(Error::failed(format!("{}, which leaving out rows cannot mend", problem.message))),
        _ => Ok(contract_query(&problem.breach, observed, examination.name, true)),
    };
    problems.map(query).collect()
}

/// Only what blocks is left out: a warning, or a share within tolerance, would have been published anyway.
async fn rule_offenders(asset: &Asset, examination: &Examination<'_>) -> Result<Vec<String>> {
    let by_row = |kind: &CheckKind| {
        matches!(kind, CheckKind::Expect { .. } | CheckKind::Offenders { .. } | CheckKind::References(_))
    };
    let checks =
        asset.checks.iter().filter(|check| check.severity == Severity::Block && by_row(&check.kind)).collect_vec();
    let mut queries = Vec::new();
    for (check, verdict) in checks.iter().zip(examination.judge(&checks).await) {
        if verdict.is_ok_and(|(outcome, _)| outcome == Outcome::Fail) {
            queries.push(examination.offenders().numbered(&check.kind).await?.ok_or_else(|| {
                Error::failed(format!(
                    "the rows that the rule \"{}\" selects cannot be matched to rows of the write",
                    check.name
                ))
                .hint("have its SQL select whole rows of ctx.output")
            })?);
        }
    }
    Ok(queries)
}
