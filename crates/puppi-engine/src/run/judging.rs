//! Running an asset's checks on a write. Every check runs, whatever the others gave.

use puppi_core::check::{Check, CheckKind, CheckResult, Freshness, Outcome};
use puppi_core::contract::{self, Breach, Fault, Verdict};
use puppi_core::encoding::Encoding;
use puppi_core::fail_point::step;
use puppi_core::judgement::Judgement;
use puppi_core::materialization::Materialization;
use puppi_core::schema::ColumnType;
use puppi_core::{Context, Error, Result};
use puppi_table::checks::Subject;
use puppi_table::{Sql, Table};

use super::bench::Bench;
use super::footing::Footing;
use crate::reading::Opened;

/// Records a result for each check that `judgement` has none for. A check that threw is `not_run`,
/// and the first such error is returned. The contract is for [`Judgement::conform`] to add.
pub(crate) async fn judge(
    bench: &mut Bench<'_>,
    whole: &Table,
    batch: &Table,
    judgement: &mut Judgement,
) -> Result<Option<Error>> {
    step("check.start").context("cannot check the write")?;
    let (asset, name, log) = (bench.asset, bench.asset.output_table(), bench.host.log.clone());
    bench.host.offer(&name, batch);
    let pending: Vec<_> = asset.checks.iter().filter(|check| !judgement.has_settled(check)).collect();
    let (custom, built_in): (Vec<_>, Vec<_>) =
        pending.into_iter().partition(|check| matches!(check.kind, CheckKind::Custom { .. }));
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
        judgement.record(check, CheckResult { waived, ..result });
    };

    if !built_in.is_empty() {
        let subject = Subject::new(&bench.sql().await?, asset, bench.host.tables(), whole, batch);
        let Footing { latest, base, .. } = &bench.footing;
        let outcomes = subject.judge(&built_in, latest.as_ref().map(|latest| &latest.write)).await;
        for (check, mut outcome) in built_in.iter().zip(outcomes) {
            let mut seen = if check.sees_whole_table() { whole } else { batch };
            // A waived value of another type leaves the table with no newest moment, though each later batch has one.
            let lacks_newest = base.as_ref().is_some_and(|base| has_waived_moments(&base.materialization, check));
            if lacks_newest && batch.rows() > 0 {
                let alone = Subject::new(&subject.sql, asset, bench.host.tables(), batch, batch);
                (seen, outcome) = (batch, alone.judge(&[check], None).await.remove(0));
            }
            let verdict = contract::judge(asset, seen.observed());
            let excuse = verdict.and_then(|verdict| excuse(check, &verdict, outcome.is_err(), seen, &subject.sql));
            let idle = (seen.rows() == 0 && whole.rows() > 0).then(|| "the batch has no rows".to_owned());
            let outcome = outcome.map(|(outcome, detail)| (outcome, detail.or(idle)));
            let outcome = excuse.map_or(outcome, |reason| Ok((Outcome::NotRun, Some(reason))));
            let waived = match outcome {
                Ok((Outcome::Fail, _)) => repeats_were_waived(check, base, &subject).await?,
                Ok((Outcome::NotRun, _)) => lacks_newest && batch.rows() == 0,
                _ => false,
            };
            record(check, outcome, waived);
        }
    }
    for check in custom {
        let outcome = bench.session().await?.check(&check.name, &name, batch.rows()).await;
        if outcome.is_err() {
            bench.discard_session();
        }
        record(check, outcome, false);
    }
    bench.end_session().await?;
    step("check.end").context("cannot check the write")?;
    Ok(thrown)
}

/// Whether the check is `freshness`, and values of the wrong type in its column were waived.
fn has_waived_moments(base: &Materialization, check: &Check) -> bool {
    let CheckKind::Freshness(Freshness { column, .. }) = &check.kind else { return false };
    let breach = |kind| Breach { column: column.clone(), fault: Fault::Type(kind) };
    [ColumnType::Timestamp, ColumnType::Date].into_iter().any(|kind| base.standing.judgement.has_waived(&breach(kind)))
}

/// Whether `unique` fails only for rows of the base, where that was waived.
async fn repeats_were_waived(check: &Check, base: &Option<Opened>, subject: &Subject) -> Result<bool> {
    let waived = base.as_ref().is_some_and(|base| base.materialization.standing.judgement.has_waived_check(check));
    let older_rows = subject.whole.rows() - subject.batch.rows();
    Ok(waived
        && matches!(check.kind, CheckKind::Unique { .. })
        && check.sees_whole_table()
        && subject.examine(true).offenders().count_after(&check.kind, older_rows).await? == 0)
}

/// Why a check's answer means nothing, when the contract has found a column gone or of another type.
fn excuse(check: &Check, verdict: &Verdict, errored: bool, table: &Table, sql: &Sql) -> Option<String> {
    let used = columns_used(check, sql);
    let broken = verdict.problems.iter().map(|problem| &problem.breach).filter(|breach| breach.fault != Fault::Nulls);
    let breach = broken
        .clone()
        .find(|breach| used.contains(&breach.column))
        .or_else(|| broken.clone().next().filter(|_| errored))?;
    // Text compares with a number or a date without complaint, and wrongly. Equality of two values is still sound.
    let reads_as_text = |name: &String| {
        table
            .columns()
            .iter()
            .any(|column| column.name == *name && matches!(column.encoding, Encoding::Json | Encoding::Text))
    };
    let misleads = !matches!(check.kind, CheckKind::Unique { .. })
        && broken.clone().any(|breach| used.contains(&breach.column) && reads_as_text(&breach.column));
    let problem = match breach.fault {
        Fault::Type(declared) => format!("is not all {declared}"),
        _ => "is missing".into(),
    };
    (errored || misleads).then(|| format!("the contract failed: {} {problem}", breach.column))
}

/// The names that a check uses as columns.
pub(crate) fn columns_used(check: &Check, sql: &Sql) -> Vec<String> {
    let named =
        |query: Result<puppi_table::Query>| query.map(|query| query.column_names().to_vec()).unwrap_or_default();
    match &check.kind {
        CheckKind::Unique { columns } => columns.clone(),
        CheckKind::References(reference) => reference.columns.clone(),
        CheckKind::Freshness(freshness) => vec![freshness.column.clone()],
        CheckKind::Expect { predicate, .. } => named(sql.parse_predicate(predicate)),
        CheckKind::Offenders { sql: text, .. } => named(sql.parse(text)),
        CheckKind::Volume(_) | CheckKind::Custom { .. } => Vec::new(),
    }
}
