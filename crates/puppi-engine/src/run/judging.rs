//! Running an asset's checks on a write. Every check runs, whatever the others gave.

use chrono::Utc;
use puppi_core::check::{Check, CheckKind};
use puppi_core::contract::{self, Fault, Verdict};
use puppi_core::encoding::Encoding;
use puppi_core::fail_point::step;
use puppi_core::judgement::Judgement;
use puppi_core::{Context, Error, Result};
use puppi_table::checks::Examination;
use puppi_table::{Sql, Table};

use super::workshop::Bench;

/// Records a result for each check that `judgement` has none for. A check that threw is `not_run`,
/// and the first such error is returned. The contract is for [`Judgement::conform`] to add.
pub(crate) async fn judge(
    bench: &mut Bench<'_>,
    table: &Table,
    baseline: Option<u64>,
    judgement: &mut Judgement,
) -> Result<Option<Error>> {
    step("check.start").context("cannot check the write")?;
    let (asset, name, log) = (bench.asset, bench.asset.output_table(), bench.host.log.clone());
    bench.host.offer(&name, table);
    let pending: Vec<_> = asset.checks.iter().filter(|check| !judgement.has_settled(check)).collect();
    let (custom, built_in): (Vec<_>, Vec<_>) =
        pending.into_iter().partition(|check| matches!(check.kind, CheckKind::Custom { .. }));
    let mut thrown = None;
    let mut record = |check: &Check, outcome: Result<_>| {
        let result = match outcome {
            Ok((outcome, detail)) => check.result(outcome, Option::map(detail, |detail| log.clean(detail))),
            Err(error) => {
                let result =
                    check.not_run(log.clean(format!("it threw: {}", error.message.lines().next().unwrap_or_default())));
                thrown.get_or_insert(error.within(format!("the check \"{}\" could not finish", check.name)));
                result
            }
        };
        judgement.record(check, result);
    };

    if !built_in.is_empty() {
        let (sql, tables) = (bench.workshop.project.sql().await?, bench.host.tables());
        let examination = Examination {
            sql,
            tables: &tables,
            table,
            name: &name,
            key: asset.key.as_str(),
            baseline,
            now: Utc::now(),
        };
        let verdict = contract::judge(asset, table.observed());
        let outcomes = examination.judge(&built_in).await;
        for (check, outcome) in built_in.iter().zip(outcomes) {
            let excuse = verdict.as_ref().and_then(|verdict| excuse(check, verdict, outcome.is_err(), table, sql));
            record(check, excuse.map_or(outcome, |reason| Ok((puppi_core::check::Outcome::NotRun, Some(reason)))));
        }
    }
    for check in custom {
        let outcome = bench.session().await?.check(&check.name, &name, table.rows()).await;
        if outcome.is_err() {
            bench.discard_session();
        }
        record(check, outcome);
    }
    bench.end_session().await?;
    step("check.end").context("cannot check the write")?;
    Ok(thrown)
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
