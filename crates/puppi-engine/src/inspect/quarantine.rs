//! What is held or quarantined, why, and in which rows.

use itertools::Itertools;
use puppi_core::columns::origin;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{CheckKind, Severity};
use puppi_core::declare::graph::Graph;
use puppi_core::declare::incremental::OnChange;
use puppi_core::judge::advice::{self, Prospects};
use puppi_core::judge::contract::{self, ColumnFault, Fault};
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::judge::undeclared;
use puppi_core::sql_text::{identifier, table_named};
use puppi_core::state::event::EventKind;
use puppi_core::state::files_read::Arrival;
use puppi_core::state::materialization::Materialization;
use puppi_core::{Action, AssetKey, Hint, MaterializationId, Result, Timestamp};
use puppi_sql::checks::{Examination, Subject, contract_query, offending_query};
use puppi_sql::{Plan, Tables};
use puppi_table::values::cast;
use serde::Serialize;
use ts_rs::TS;

use super::finding::Finding;
use super::query::BATCH;
use crate::run::checks::columns_used;
use crate::store::reading::{Opened, Reading, newest_or};
use crate::{Project, Sample};

/// A write that awaits a decision, or rows that do.
#[derive(Debug, Serialize, TS)]
pub struct QuarantineEntry {
    pub key: AssetKey,
    pub materialization: MaterializationId,
    #[ts(type = r#""held" | "quarantined" | "set_aside""#)]
    pub state: &'static str,
    /// Since when the asset has been in this state without a break.
    pub since: Timestamp,
    /// How many the write has, or how many it has set aside.
    pub rows: u64,
    /// The delivered files that a held write is of.
    pub files: Vec<String>,
    pub partition: Option<String>,
    /// The results that block.
    pub checks: Vec<CheckResult>,
    pub downstream: Vec<AssetKey>,
}

#[derive(Debug, Serialize, TS)]
pub struct Evidence {
    pub key: AssetKey,
    pub materialization: MaterializationId,
    #[ts(type = r#""held" | "quarantined" | "latest" | "past""#)]
    pub state: &'static str,
    pub rows: u64,
    pub created_at: Timestamp,
    /// The delivered files that it was held for, and how many wait behind it.
    pub files: Vec<String>,
    pub waiting: usize,
    pub partition: Option<String>,
    pub findings: Vec<Finding>,
    /// The rows that it has set aside, by what is wrong with them.
    pub set_aside: Vec<Finding>,
    /// What can be done about it, if it awaits a decision.
    #[serde(flatten)]
    pub next: Hint,
}

impl Project {
    pub async fn quarantine(&self) -> Result<Vec<QuarantineEntry>> {
        let Some(mut catalog) = self.look().await? else { return Ok(Vec::new()) };
        let Some(deployment) = catalog.active().await? else { return Ok(Vec::new()) };
        let (graph, states) = (&deployment.manifest.assets, catalog.states().await?);
        let mut entries = Vec::new();
        for (key, state) in graph
            .keys()
            .filter_map(|key| states.get_key_value(key))
            .filter(|(_, state)| state.in_question().is_some() || state.set_aside() > 0)
        {
            let events = catalog.events(key).await?;
            let ends_hold = |kind: &EventKind| {
                matches!(
                    kind,
                    EventKind::Published { .. }
                        | EventKind::HoldEnded { .. }
                        | EventKind::Rejected { .. }
                        | EventKind::Released { replaced: Some(_), .. }
                )
            };
            let holds = events.iter().rev().take_while(|logged| !ends_hold(&logged.event.kind));
            let held_since = holds.filter(|logged| matches!(logged.event.kind, EventKind::Held { .. })).last();
            let quarantined_since = events.iter().rfind(|logged| {
                matches!(logged.event.kind, EventKind::Quarantined { .. } | EventKind::FailedNewChecks { .. })
            });
            let quarantined = state.latest.iter().filter(|latest| latest.quarantined());
            let held = state.held.iter().map(|held| {
                (held, "held", held_since.filter(|_| held.write.arrivals.is_empty() && held.write.part.is_none()))
            });
            for (write, name, since) in quarantined.map(|latest| (latest, "quarantined", quarantined_since)).chain(held)
            {
                entries.push(QuarantineEntry {
                    key: key.clone(),
                    materialization: write.id,
                    state: name,
                    since: since.map_or(write.write.at, |logged| logged.at),
                    rows: write.write.observed.rows,
                    files: if write.status.published { Vec::new() } else { write.write.file_names() },
                    partition: write.write.partition_name(),
                    checks: write.status.verdicts.checks().iter().filter(|check| check.blocks()).cloned().collect(),
                    downstream: graph.dependents(key),
                });
            }
            entries.extend(state.latest.iter().filter(|_| state.set_aside() > 0).map(|latest| QuarantineEntry {
                key: key.clone(),
                materialization: latest.id,
                state: "set_aside",
                since: latest.write.at,
                rows: state.set_aside(),
                files: Vec::new(),
                partition: None,
                checks: Vec::new(),
                downstream: Vec::new(),
            }));
        }
        entries.sort_by_key(|entry| entry.state == "set_aside");
        Ok(entries)
    }

    /// What is wrong with the write named, or else the held one, or else latest; with up to `limit` rows for each finding.
    pub async fn evidence(&self, key: &str, id: Option<MaterializationId>, limit: usize) -> Result<Evidence> {
        let (mut reading, deployment) = self.reading().await?;
        let graph = &deployment.manifest.assets;
        let asset = graph.find_table(key)?;
        let examined = newest_or(&mut reading.catalog, &asset.key, id).await?;
        let state = reading.catalog.state_of(asset, examined.write.partition()).await?;
        let (tables, versions) = open_inputs_as_read(&mut reading, graph, asset, &examined).await?;
        let opened = reading.open(examined, asset.schema()).await?;
        let set_aside = reading.set_aside_of(asset, &opened).await?;
        let waiting = reading.catalog.inbox(&asset.key).await?.waiting.len();
        let mut can_replace = true;
        if let Some(latest) =
            state.latest_id().filter(|_| opened.materialization.write.arrivals.iter().any(Arrival::is_undecided))
        {
            let (read, mut files) =
                (reading.catalog.files_read(latest).await?, opened.materialization.write.arrivals.clone());
            files.iter_mut().for_each(|file| file.decide(&read, Some(OnChange::Replace)));
            can_replace = !files.iter().any(Arrival::is_undecided);
        }
        reading.close().await?;

        let examined = &opened.materialization;
        let batch = opened.table.batch(examined.write.batch(), asset.schema())?;
        let subject = Subject::new(self.sql().await?, asset, tables, &opened.table, &batch);
        let search =
            FindingSearch { subject, asset, opened: &opened, origins: opened.origins.read().await?, versions, limit };
        let mut findings = search.contract().await?;
        for result in examined
            .status
            .verdicts
            .checks()
            .iter()
            .filter(|result| result.name != contract::CHECK && result.result != Outcome::Pass)
        {
            findings.extend(search.check(result).await?);
        }
        if findings.iter().any(|finding| !finding.columns.is_empty()) {
            let lineage = self.lineage_below(graph, &self.stored_state().await?.1, [&asset.key].into()).await?;
            for Finding { columns, feeds, .. } in &mut findings {
                *feeds = columns
                    .iter()
                    .flat_map(|column| lineage.feeds(&asset.key, column))
                    .unique_by(ToString::to_string)
                    .collect();
            }
        }
        let state = match Some(examined.id) {
            _ if state.is_held(examined.id) => "held",
            id if id == state.latest_id() && examined.quarantined() => "quarantined",
            id if id == state.latest_id() => "latest",
            _ => "past",
        };
        let mut next = Hint::default();
        let set_aside = super::set_aside::findings(asset, &opened, &set_aside, limit).await?;
        if state == "latest" && !set_aside.is_empty() {
            next = advice::for_rows_set_aside(&asset.key);
        }
        if matches!(state, "held" | "quarantined") {
            let mended = if state == "held" { &batch } else { &opened.table };
            let casts = cast::to_declared(mended.observed(), asset.schema());
            let blocking = || findings.iter().filter(|finding| finding.severity == Severity::Block && !finding.waived);
            let can_be_dropped = |finding: &Finding| {
                finding.count.is_none_or(|count| count < mended.rows() && (limit == 0 || !finding.places.is_empty()))
            };
            let casts = !casts.is_empty() && cast::is_possible(mended, &casts).await?;
            let is_one_write = examined.write.part_change.is_none();
            let mut now = examined.clone();
            now.status.verdicts.recheck_contract(asset, &examined.write.observed);
            next = advice::steps(
                asset,
                &now,
                Prospects {
                    some_rows_pass: is_one_write && blocking().all(can_be_dropped),
                    casts: is_one_write && casts,
                    can_replace,
                },
            );
        }
        Ok(Evidence {
            key: asset.key.clone(),
            materialization: examined.id,
            state,
            rows: opened.table.rows(),
            created_at: examined.write.at,
            files: examined.write.file_names(),
            waiting,
            partition: examined.write.partition_name(),
            findings,
            set_aside,
            next,
        })
    }
}

/// The inputs that a write was checked against, or where those are gone, their latest.
async fn open_inputs_as_read(
    reading: &mut Reading<'_>,
    graph: &Graph,
    asset: &Asset,
    examined: &Materialization,
) -> Result<(Tables, Vec<(AssetKey, MaterializationId)>)> {
    let (mut tables, mut versions) = (Tables::default(), Vec::new());
    for key in &asset.inputs {
        let mut input = match examined.write.inputs.get(key) {
            Some(version) => reading
                .catalog
                .materialization(key, version.materialization)
                .await?
                .filter(|input| !input.status.removed),
            None => None,
        };
        if input.is_none() {
            input = reading.catalog.state(key).await?.latest;
        }
        if let Some(input) = input {
            versions.push((key.clone(), input.id));
            tables.insert(key.as_str(), &reading.open(input, graph.find(key.as_str())?.schema()).await?.table);
        }
    }
    Ok((tables, versions))
}

struct FindingSearch<'a> {
    subject: Subject,
    asset: &'a Asset,
    opened: &'a Opened,
    origins: Vec<origin::Origin>,
    versions: Vec<(AssetKey, MaterializationId)>,
    limit: usize,
}

impl FindingSearch<'_> {
    /// The name in `puppi query` of the whole write, or of its batch.
    fn table(&self, whole: bool) -> String {
        let part = if whole || self.older_rows() == 0 { "" } else { BATCH };
        format!("{}@{}{part}", self.asset.key, self.opened.materialization.id)
    }

    fn older_rows(&self) -> u64 {
        self.subject.whole.rows() - self.subject.batch.rows()
    }

    /// One finding for each problem under the active contract.
    async fn contract(&self) -> Result<Vec<Finding>> {
        let Materialization { write, status, .. } = &self.opened.materialization;
        let mut verdicts = status.verdicts.clone();
        verdicts.recheck_contract(self.asset, &write.observed);
        let mut findings = Vec::new();
        let (Some(verdict), Some(result)) =
            (contract::judge(self.asset, &write.observed), verdicts.result(contract::CHECK))
        else {
            return Ok(findings);
        };
        let of_batch = contract::judge(self.asset, self.subject.batch.observed()).filter(|_| self.older_rows() > 0);
        let in_batch = |column_fault: &ColumnFault| {
            of_batch.iter().flat_map(|verdict| &verdict.problems).find(|own| own.column_fault == *column_fault)
        };
        for problem in verdict.problems {
            // Where a batch brought the problem, its own rows are the ones to see.
            let own = in_batch(&problem.column_fault);
            let whole = own.is_none_or(|own| own.rows < problem.rows);
            // Only the whole write knows which file lacks a column.
            let missing = (problem.column_fault.fault == Fault::Missing).then(|| problem.message.clone());
            let (examination, problem) = (self.subject.examine(whole), own.filter(|_| !whole).unwrap_or(&problem));
            let (column_fault, observed) = (&problem.column_fault, examination.table.observed());
            let mut finding = Finding::new(result, vec![column_fault.column.clone()]);
            self.sample(&mut finding, whole, &examination.offenders().of_contract(column_fault), true).await?;
            findings.push(Finding {
                count: Some(problem.rows),
                waived: verdicts.has_waived(column_fault),
                detail: missing.or(Some(problem.message.clone())),
                hint: Hint::advice(problem.hint.as_ref()),
                query: Some(contract_query(column_fault, observed, &self.table(whole))),
                ..finding
            });
        }
        Ok(findings)
    }

    /// `None` for a check that the asset no longer has.
    async fn check(&self, result: &CheckResult) -> Result<Option<Finding>> {
        let Some(check) = self.asset.checks.iter().find(|check| check.name == result.name) else {
            return Ok(undeclared::is_one(result).then(|| Finding::new(result, Vec::new())));
        };
        // Only stored rows can have failed a check that their own batch passed.
        let is_of_stored = self.opened.materialization.status.published && (result.blocks() || result.waived);
        let mut whole = check.sees_whole_table() || is_of_stored;
        if !whole && result.result == Outcome::Fail && check.kind.tolerance().is_some() && self.older_rows() > 0 {
            whole = self.subject.examine(false).offenders().count(&check.kind).await.is_ok_and(|rows| rows == 0);
        }
        let examination = self.subject.examine(whole);
        let Examination { sql, table, .. } = examination;
        let columns = columns_used(check, sql)
            .into_iter()
            .unique()
            .filter(|name| table.observed().column(name).is_some())
            .collect();
        let mut finding = Finding::new(&CheckResult { severity: check.severity, ..result.clone() }, columns);
        if result.result != Outcome::Fail {
            return Ok(Some(finding));
        }
        if !self.opened.materialization.status.verdicts.has_settled(check) {
            finding.hint = Hint::action(
                Action::release(&self.asset.key),
                "judges the write afresh, as the check has changed since",
            );
        } else if let Some(query) =
            self.query(&check.kind, whole, &examination.offenders().with_nans(&finding.columns).await?)?
        {
            let offenders = examination.offenders();
            (finding.count, finding.query) = (Some(offenders.count(&check.kind).await?), Some(query));
            match offenders.numbered(&check.kind).await? {
                Some(numbered) => self.sample(&mut finding, whole, &numbered, true).await?,
                None => self.sample(&mut finding, whole, &offenders.plan(&check.kind, false)?, false).await?,
            }
        }
        Ok(Some(finding))
    }

    /// The check's query as a user can run it, on the very versions that were checked.
    fn query(&self, kind: &CheckKind, whole: bool, with_nans: &[String]) -> Result<Option<String>> {
        let sql = &self.subject.sql;
        let pinned = |key: &str| {
            let key = table_named(key, self.versions.iter().map(|(input, _)| input))?;
            self.versions.iter().find(|(input, _)| input == key).map(|(key, id)| format!("{key}@{id}"))
        };
        let Some(query) =
            offending_query(&self.subject, kind, with_nans, &self.table(whole), &self.asset.output_table(), |key| {
                pinned(key).unwrap_or(self.table(true))
            })
        else {
            return Ok(None);
        };
        let parsed = sql.parse(&query)?;
        let inputs = parsed
            .tables()
            .iter()
            .filter_map(|key| Some(format!("{} as (select * from {})", identifier(key), identifier(&pinned(key)?))))
            .join(", ");
        Ok(Some(if inputs.is_empty() { query } else { format!("with {inputs} select * from ({query}\n)") }))
    }

    async fn sample(&self, finding: &mut Finding, whole: bool, plan: &Plan, numbered: bool) -> Result<()> {
        let (columns, rows) = self.subject.examine(whole).offenders().sample(plan, numbered, self.limit).await?;
        let place = |row: u64| {
            let row = if whole { row } else { row + self.older_rows() };
            let origin = row.checked_sub(self.older_rows()).and_then(|row| origin::locate(&self.origins, row));
            origin.unwrap_or_else(|| format!("row {}", row + 1))
        };
        finding.places = rows.iter().filter_map(|(row, _)| row.map(place)).collect();
        finding.rows = Sample { columns, rows: rows.into_iter().map(|(_, values)| values).collect() };
        Ok(())
    }
}
