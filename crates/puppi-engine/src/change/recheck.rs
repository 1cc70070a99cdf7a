//! Checking a stored write outside any run, and leaving out its offending rows.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use puppi_core::columns::origin::Origin;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{CheckKind, Severity};
use puppi_core::judge::contract::{self, Fault};
use puppi_core::judge::result::Outcome;
use puppi_core::judge::verdicts::Judgement;
use puppi_core::{Error, Result};
use puppi_sql::Tables;
use puppi_sql::checks::{Subject, contract_query};
use puppi_table::increment::Extended;
use puppi_table::{Sieve, Staging, Table, Written};

use crate::run::attempt_context::Bench;
use crate::run::base::Footing;
use crate::run::context::Workshop;
use crate::run::{Log, checks};
use crate::store::reading::Opened;

pub(crate) struct Trial<'a>(Bench<'a>);

/// A write without its offending rows.
pub(crate) struct Derived {
    pub table: Extended,
    pub dropped: u64,
}

impl<'a> Trial<'a> {
    pub async fn new(workshop: &'a Workshop, asset: &'a Asset, inputs: Tables, footing: Footing) -> Result<Self> {
        let log = Arc::new(Log::new(&workshop.project, workshop.secrets.clone(), &asset.key, 1));
        Bench::new(workshop, asset, inputs, footing, log).await.map(Self)
    }

    /// `judgement` of the write, with a result for each check that had none.
    pub async fn settle(
        self,
        Opened { table, materialization, .. }: &Opened,
        judgement: Judgement,
    ) -> Result<Judgement> {
        let batch = table.batch(materialization.write.batch(), self.0.asset.schema())?;
        self.judge(table, &batch, judgement).await
    }

    pub async fn judge_derived(self, derived: &Extended, judgement: Judgement) -> Result<Judgement> {
        let schema = self.0.asset.schema();
        let whole = derived.written.table(schema);
        self.judge(&whole, &whole.batch(derived.batch(), schema)?, judgement).await
    }

    /// A check that throws is left `not_run`, which blocks until it is waived.
    async fn judge(self, whole: &Table, batch: &Table, mut judgement: Judgement) -> Result<Judgement> {
        let Self(mut bench) = self;
        if let Some(base) = &bench.footing.base {
            judgement.inherit(&base.materialization.standing.judgement, batch.observed());
        }
        let (limit, log) = (bench.asset.timeout.unwrap_or(Duration::MAX), bench.host.log.clone());
        let outcome = tokio::time::timeout(limit, checks::judge(&mut bench, whole, batch, &mut judgement)).await;
        let outcome = bench.finish(outcome.unwrap_or_else(|_| Err(Error::failed("the checks timed out")))).await;
        outcome.map(|_| judgement).map_err(|error| Error { message: log.clean(error.message), ..error })
    }

    /// `None` if no row offends. The contract's offenders go first: until they have, rules cannot read the columns as declared.
    pub async fn without_offenders(&self, opened: &Opened) -> Result<Option<Derived>> {
        let Bench { asset, footing, workshop, .. } = &self.0;
        let (write, schema) = (&opened.materialization.write, asset.schema());
        let rows = if footing.base.is_some() { write.batch() } else { write.observed.rows };
        let (batch, origins) = match &opened.arrived {
            Some((arrived, origins)) if rows == write.batch() && !opened.materialization.standing.published => {
                (arrived.clone(), &origins[..])
            }
            _ => (opened.table.batch(rows, schema)?, if rows == write.batch() { &opened.origins[..] } else { &[] }),
        };
        let rows = batch.rows();
        let project = &workshop.project;
        let staging = project.stage(project.storage_to_change().await?, &asset.key).await?;
        let mut catalog = project.write_in_person().await?;
        catalog.add_writer(project.presence().await?.name()).await?;
        catalog.commit("writer").await?;

        let sound = self.sift(&self.subject(&opened.table, &batch).await?, origins, true, &staging).await?;
        let rest = sound.as_ref().map_or(batch, |sound| sound.table(schema));
        let origins = sound.as_ref().map_or(origins, |sound| &sound.origins);
        let whole = if footing.base.is_some() { &opened.table } else { &rest };
        let sifted = self.sift(&self.subject(whole, &rest).await?, origins, false, &staging).await?;
        let Some(mut kept) = sifted.or(sound) else { return Ok(None) };
        kept.read = opened.read.clone();
        let dropped = rows - kept.observed.rows;
        let mut table = footing.complete(asset, kept, &staging).await?;
        table.flaw.take().map_or(Ok(()), Err)?;
        table.written.arrived = None;
        Ok(Some(Derived { table, dropped }))
    }

    async fn subject(&self, whole: &Table, batch: &Table) -> Result<Subject> {
        let Bench { asset, host, .. } = &self.0;
        Ok(Subject::new(&host.sql().await?, asset, host.tables(), whole, batch))
    }

    async fn sift(
        &self,
        subject: &Subject,
        origins: &[Origin],
        by_contract: bool,
        staging: &Staging,
    ) -> Result<Option<Written>> {
        let (asset, table) = (self.0.asset, &subject.batch);
        let queries =
            if by_contract { contract_offenders(asset, subject)? } else { rule_offenders(asset, subject).await? };
        let mut sieve = Sieve::keeping_all(table);
        for query in queries {
            subject.examine(false).offenders().mark(&query, &mut sieve).await?;
        }
        match sieve.dropped() {
            0 => Ok(None),
            all if all == table.rows() && self.0.footing.base.is_none() => {
                Err(Error::failed("every row offends, so there would be nothing left to publish")
                    .hint(format!("`puppi quarantine {}` shows why", asset.key)))
            }
            _ => {
                let mut kept = sieve.write(table, staging.another(), asset.schema()).await?;
                kept.origins = sieve.origins(origins);
                Ok(Some(kept))
            }
        }
    }
}

fn contract_offenders(asset: &Asset, subject: &Subject) -> Result<Vec<String>> {
    let observed = subject.batch.observed();
    let problems = contract::judge(asset, observed)
        .filter(|verdict| verdict.severity == Severity::Block)
        .into_iter()
        .flat_map(|verdict| verdict.problems);
    let query = |problem: contract::Problem| match problem.breach.fault {
        Fault::Missing => Err(Error::failed(format!("{}, which leaving out rows cannot mend", problem.message))),
        _ => Ok(contract_query(&problem.breach, observed, subject.examine(false).name, true)),
    };
    problems.map(query).collect()
}

/// Only what blocks is left out: a warning, or a share within tolerance, would have been published anyway.
async fn rule_offenders(asset: &Asset, subject: &Subject) -> Result<Vec<String>> {
    let by_row = |kind: &CheckKind| {
        matches!(kind, CheckKind::Expect { .. } | CheckKind::Offenders { .. } | CheckKind::References(_))
    };
    let checks =
        asset.checks.iter().filter(|check| check.severity == Severity::Block && by_row(&check.kind)).collect_vec();
    let mut queries = Vec::new();
    for (check, verdict) in checks.iter().zip(subject.judge(&checks, None).await) {
        if verdict.is_ok_and(|(outcome, _)| outcome == Outcome::Fail) {
            queries.push(subject.examine(false).offenders().numbered(&check.kind).await?.ok_or_else(|| {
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
