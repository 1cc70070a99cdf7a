//! Running an asset's checks on a write. Every check runs, whatever the others gave.

use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{Check, CheckKind};
use puppi_core::fail_point::step;
use puppi_core::judge::contract::{self};
use puppi_core::judge::dependence;
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::judge::thresholds::Delivered;
use puppi_core::judge::verdicts::Verdicts;
use puppi_core::{Context, Error, Result};
use puppi_sql::Sql;
use puppi_sql::checks::{Subject, Verdict};
use puppi_table::{Table, Value};

use super::attempt_context::AttemptContext;
use super::base::BaseWrite;
use super::drift;

const SHOWN_ROWS: usize = 3;

/// Records a result for each check that `verdicts` has none for. A check that threw is `not_run`,
/// and the first such error is returned. The contract is for [`Verdicts::conform`] to add.
pub(crate) async fn judge(
    work: &mut AttemptContext<'_>,
    whole: &Table,
    batch: &Table,
    deliveries: Option<&[Delivered]>,
    verdicts: &mut Verdicts,
) -> Result<Option<Error>> {
    step("check.start").context("cannot check the write")?;
    let pending: Vec<_> = work.asset.checks.iter().filter(|check| !verdicts.has_settled(check)).collect();
    let mut thrown = judge_these(work, pending.clone(), [whole, batch], deliveries, verdicts).await?;
    // The rows that were stored before a check was declared have yet to meet it.
    let base = work.base.opened.as_ref().filter(|_| batch.rows() < whole.rows());
    let is_new = |check: &&Check| {
        !check.sees_whole_table()
            && base.is_some_and(|base| base.materialization.status.verdicts.predate(check))
            && verdicts.result(&check.name).is_some_and(|result| result.result == Outcome::Pass)
    };
    let new: Vec<_> = pending.into_iter().filter(is_new).collect();
    if !new.is_empty() {
        thrown = thrown.or(judge_these(work, new, [whole, whole], None, verdicts).await?);
    }
    work.end_session().await?;
    step("check.end").context("cannot check the write")?;
    Ok(thrown)
}

/// Like [`judge`], for some checks. It leaves the session of their code open.
pub(crate) async fn judge_these(
    work: &mut AttemptContext<'_>,
    pending: Vec<&Check>,
    [whole, batch]: [&Table; 2],
    deliveries: Option<&[Delivered]>,
    verdicts: &mut Verdicts,
) -> Result<Option<Error>> {
    let (asset, name, log) = (work.asset, work.asset.output_table(), work.host.log.clone());
    work.host.offer(&name, batch);
    let (others, mut built_in): (Vec<_>, Vec<_>) =
        pending.into_iter().partition(|check| matches!(check.kind, CheckKind::Custom { .. } | CheckKind::Drift(_)));
    let mut thrown = None;
    let mut record = |check: &Check, outcome: Result<_>, waived| {
        let result = match outcome {
            Ok((outcome, detail)) => check.result(outcome, Option::map(detail, |detail| log.clean(detail))),
            Err(error) => {
                let result =
                    check.not_run(log.clean(format!("it threw: {}", error.message.lines().next().unwrap_or_default())));
                thrown.get_or_insert(error.within(format!("the check \"{}\" could not finish", check.name)));
                result
            }
        };
        verdicts.record(check, CheckResult { waived, ..result });
    };

    built_in.retain(|check| match (&check.kind, deliveries.filter(|_| check.on_batch)) {
        (CheckKind::Volume(volume), Some(deliveries)) => {
            record(check, Ok(volume.judge_each(deliveries)), false);
            false
        }
        _ => true,
    });
    let (templates, built_in): (Vec<_>, Vec<_>) = built_in.into_iter().partition(|check| check.kind.is_template());
    for check in templates {
        record(check, judge_template(work, check, [whole, batch]).await, false);
    }
    if !built_in.is_empty() {
        let subject = Subject::new(&work.sql().await?, asset, work.host.tables(), whole, batch);
        let BaseWrite { latest, opened: base, .. } = &work.base;
        let of_base = base.as_ref().map(|base| &base.materialization.status.verdicts);
        let outcomes = subject.judge(&built_in, latest.as_ref().map(|latest| &latest.write)).await;
        for (check, mut outcome) in built_in.iter().zip(outcomes) {
            let mut seen = if check.sees_whole_table() { whole } else { batch };
            let lacks_newest = of_base.is_some_and(|base| dependence::has_waived_moments(base, check));
            if lacks_newest && batch.rows() > 0 {
                let alone = Subject::new(&subject.sql, asset, work.host.tables(), batch, batch);
                (seen, outcome) = (batch, alone.judge(&[check], None).await.remove(0));
            }
            let excuse = why_not_run(asset, check, seen, outcome.is_err(), &subject.sql);
            let idle = (seen.rows() == 0 && whole.rows() > 0).then(|| "the batch has no rows".to_owned());
            let outcome = outcome.map(|(outcome, detail)| (outcome, detail.or(idle)));
            let outcome = excuse.map_or(outcome, |reason| Ok((Outcome::NotRun, Some(reason))));
            let waived = match outcome {
                Ok((Outcome::Fail, _)) if of_base.is_some_and(|base| dependence::has_waived_repeats(base, check)) => {
                    let older_rows = whole.rows() - batch.rows();
                    subject.examine(true).offenders().count_after(&check.kind, older_rows).await? == 0
                }
                Ok((Outcome::NotRun, _)) => lacks_newest && batch.rows() == 0,
                _ => false,
            };
            record(check, outcome, waived);
        }
    }
    for check in others {
        if let CheckKind::Drift(declared) = &check.kind {
            let is_delivery = deliveries.is_none_or(|all| !all.is_empty());
            record(check, drift::judge(work, declared, batch, is_delivery).await, false);
            continue;
        }
        let outcome = work.session().await?.check(&check.name, &name, batch.rows()).await;
        if outcome.is_err() {
            work.discard_session();
        }
        record(check, outcome, false);
    }
    Ok(thrown)
}

/// A test whose SQL depends on the write's columns or rows. That SQL is not kept, so its verdict has the first offending rows.
async fn judge_template(work: &mut AttemptContext<'_>, check: &Check, [whole, batch]: [&Table; 2]) -> Result<Verdict> {
    let (asset, mut check) = (work.asset, check.clone());
    work.host.offer(&asset.output_table(), whole);
    let text = async { work.session().await?.render_test(&check.name).await }.await;
    work.host.offer(&asset.output_table(), batch);
    if let CheckKind::Test(test) = &mut check.kind {
        test.sql = Some(text?);
    }
    let subject = Subject::new(&work.sql().await?, asset, work.host.tables(), whole, batch);
    let (outcome, Some(detail)) = subject.judge(&[&check], None).await.remove(0)? else {
        return Ok((Outcome::Pass, None));
    };
    let examination = subject.examine(true);
    let offenders = examination.offenders();
    let (names, rows) = offenders.sample(&offenders.plan(&check.kind, false)?, false, SHOWN_ROWS).await?;
    let line = |(_, values): (_, Vec<Value>)| {
        names.iter().zip(values).map(|(name, value)| format!("{name}: {}", value.to_json())).join(", ")
    };
    Ok((outcome, Some([detail].into_iter().chain(rows.into_iter().map(line)).join("\n"))))
}

/// Why a check's answer on these rows means nothing, if they break the contract.
pub(super) fn why_not_run(asset: &Asset, check: &Check, rows: &Table, errored: bool, sql: &Sql) -> Option<String> {
    let verdict = contract::judge(asset, rows.observed()).filter(|verdict| !verdict.problems.is_empty())?;
    dependence::why_not_run(check, &columns_used(check, sql), errored, &verdict, rows.columns())
}

/// The names that a check uses as columns.
pub(crate) fn columns_used(check: &Check, sql: &Sql) -> Vec<String> {
    let named = |query: Result<puppi_sql::Query>| query.map(|query| query.column_names().to_vec()).unwrap_or_default();
    match &check.kind {
        CheckKind::Unique { columns } => columns.clone(),
        CheckKind::References(reference) => reference.columns.clone(),
        CheckKind::Freshness(freshness) => vec![freshness.column.clone()],
        CheckKind::Expect { predicate, .. } => named(sql.parse_predicate(predicate)),
        CheckKind::Offenders { sql: text, .. } => named(sql.parse(text)),
        CheckKind::Test(test) => test.sql.iter().flat_map(|text| named(sql.parse(text))).collect(),
        CheckKind::Volume(_) | CheckKind::Custom { .. } | CheckKind::Drift(_) => Vec::new(),
    }
}
