//! Checking a stored write outside any run, and leaving out its offending rows.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use puppi_core::columns::origin::Origin;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{CheckKind, Severity};
use puppi_core::judge::contract::{self, Fault};
use puppi_core::judge::result::Outcome;
use puppi_core::judge::verdicts::Verdicts;
use puppi_core::{Action, Error, Result};
use puppi_sql::Plan;
use puppi_sql::checks::Subject;
use puppi_table::increment::Merged;
use puppi_table::{RowFilter, Staging, Table, Written};

use crate::run::attempt_context::AttemptContext;
use crate::run::base::BaseWrite;
use crate::run::context::RunContext;
use crate::run::{Inputs, Log, checks};
use crate::store::reading::Opened;

pub(crate) struct Recheck<'a>(AttemptContext<'a>);

/// A write without its offending rows.
pub(crate) struct Derived {
    pub table: Merged,
    pub dropped: u64,
}

impl<'a> Recheck<'a> {
    pub async fn new(context: &'a RunContext, asset: &'a Asset, inputs: Inputs, base: BaseWrite) -> Result<Self> {
        let log = Arc::new(Log::new(&context.project, context.secrets.clone(), &asset.key, 1));
        AttemptContext::new(context, asset, inputs, base, log).await.map(Self)
    }

    /// `verdicts` of the write, with a result for each check that had none.
    pub async fn settle(self, Opened { table, materialization, .. }: &Opened, verdicts: Verdicts) -> Result<Verdicts> {
        let batch = table.batch(materialization.write.batch(), self.0.asset.schema())?;
        self.judge(table, &batch, verdicts).await
    }

    pub async fn judge_derived(self, derived: &Merged, verdicts: Verdicts) -> Result<Verdicts> {
        let schema = self.0.asset.schema();
        let whole = derived.written.table(schema);
        self.judge(&whole, &whole.batch(derived.batch(), schema)?, verdicts).await
    }

    /// A check that throws is left `not_run`, which blocks until it is waived.
    async fn judge(self, whole: &Table, batch: &Table, mut verdicts: Verdicts) -> Result<Verdicts> {
        let Self(mut work) = self;
        if let Some(base) = &work.base.opened {
            verdicts.inherit(&base.materialization.status.verdicts, batch.observed());
        }
        let (limit, log) = (work.asset.timeout.unwrap_or(Duration::MAX), work.host.log.clone());
        let outcome = tokio::time::timeout(limit, checks::judge(&mut work, whole, batch, &mut verdicts)).await;
        work.stop_code().await;
        let outcome = outcome.unwrap_or_else(|_| Err(Error::failed("the checks timed out")));
        outcome.map(|_| verdicts).map_err(|error| Error { message: log.clean(error.message), ..error })
    }

    /// `None` if no row offends. The contract's offenders go first: until they have, rules cannot read the columns as declared.
    pub async fn without_offenders(&self, opened: &Opened) -> Result<Option<Derived>> {
        let AttemptContext { asset, base, context, .. } = &self.0;
        let (write, schema) = (&opened.materialization.write, asset.schema());
        let rows = if base.opened.is_some() { write.batch() } else { write.observed.rows };
        let (batch, origins) = match &opened.arrived {
            Some((arrived, origins)) if rows == write.batch() && !opened.materialization.status.published => {
                (arrived.clone(), origins.read().await?)
            }
            _ => (
                opened.table.batch(rows, schema)?,
                if rows == write.batch() { opened.origins.read().await? } else { Vec::new() },
            ),
        };
        let (rows, origins) = (batch.rows(), &origins[..]);
        let project = &context.project;
        let staging = project.stage(project.storage_to_change().await?, &asset.key).await?;
        let mut commit = project.begin_commit().await?;
        commit.catalog.add_writer(project.locks().await?.name()).await?;
        commit.finish("writer").await?;

        let sound = self.filter_rows(&self.subject(&opened.table, &batch).await?, origins, true, &staging).await?;
        let rest = sound.as_ref().map_or(batch, |sound| sound.table(schema));
        let origins = sound.as_ref().map_or(origins, |sound| &sound.origins);
        let whole = if base.opened.is_some() { &opened.table } else { &rest };
        let filtered = self.filter_rows(&self.subject(whole, &rest).await?, origins, false, &staging).await?;
        let Some(mut kept) = filtered.or(sound) else { return Ok(None) };
        kept.read = opened.read.clone();
        let dropped = rows - kept.observed.rows;
        let mut table = base.merge(asset, kept, &staging).await?;
        table.key_error.take().map_or(Ok(()), Err)?;
        table.written.arrived = None;
        Ok(Some(Derived { table, dropped }))
    }

    async fn subject(&self, whole: &Table, batch: &Table) -> Result<Subject> {
        let AttemptContext { asset, host, .. } = &self.0;
        Ok(Subject::new(&host.sql().await?, asset, host.tables(), whole, batch))
    }

    async fn filter_rows(
        &self,
        subject: &Subject,
        origins: &[Origin],
        by_contract: bool,
        staging: &Staging,
    ) -> Result<Option<Written>> {
        let (asset, table) = (self.0.asset, &subject.batch);
        let plans =
            if by_contract { contract_offenders(asset, subject)? } else { rule_offenders(asset, subject).await? };
        let mut kept_rows = RowFilter::keeping_all(table);
        for plan in plans {
            subject.examine(false).offenders().mark(&plan, &mut kept_rows).await?;
        }
        match kept_rows.dropped() {
            0 => Ok(None),
            all if all == table.rows() && self.0.base.opened.is_none() => {
                Err(Error::failed("every row offends, so there would be nothing left to publish")
                    .action(Action::ShowQuarantine { key: asset.key.clone() }, "shows why"))
            }
            _ => {
                let mut kept = kept_rows.write(table, staging.another(), asset.schema()).await?;
                kept.origins = kept_rows.origins(origins);
                Ok(Some(kept))
            }
        }
    }
}

fn contract_offenders(asset: &Asset, subject: &Subject) -> Result<Vec<Plan>> {
    let observed = subject.batch.observed();
    let problems = contract::judge(asset, observed)
        .filter(|verdict| verdict.severity == Severity::Block)
        .into_iter()
        .flat_map(|verdict| verdict.problems);
    let plan = |problem: contract::Problem| match problem.column_fault.fault {
        Fault::Missing => Err(Error::failed(format!("{}, which leaving out rows cannot mend", problem.message))),
        _ => Ok(subject.examine(false).offenders().of_contract(&problem.column_fault)),
    };
    problems.map(plan).collect()
}

/// Only what blocks is left out: a warning, or a share within tolerance, would have been published anyway.
async fn rule_offenders(asset: &Asset, subject: &Subject) -> Result<Vec<Plan>> {
    let by_row = |kind: &CheckKind| {
        matches!(kind, CheckKind::Expect { .. } | CheckKind::Offenders { .. } | CheckKind::References(_))
    };
    let checks =
        asset.checks.iter().filter(|check| check.severity == Severity::Block && by_row(&check.kind)).collect_vec();
    let mut plans = Vec::new();
    for (check, verdict) in checks.iter().zip(subject.judge(&checks, None).await) {
        if verdict.is_ok_and(|(outcome, _)| outcome == Outcome::Fail) {
            plans.push(subject.examine(false).offenders().numbered(&check.kind).await?.ok_or_else(|| {
                Error::failed(format!(
                    "the rows that the rule \"{}\" selects cannot be matched to rows of the write",
                    check.name
                ))
                .hint("have its SQL select whole rows of ctx.output")
            })?);
        }
    }
    Ok(plans)
}
