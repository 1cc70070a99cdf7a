//! Judging each file of a batch by itself, so that no clean file makes up for a bad one.

use itertools::Itertools;
use puppi_core::Result;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::check::{Check, CheckKind, Severity};
use puppi_core::judge::result::Outcome;
use puppi_core::judge::verdicts::Verdicts;
use puppi_core::judge::{contract, undeclared};
use puppi_sql::checks::Subject;
use puppi_table::increment::{Merged, Merger};
use puppi_table::values::cast::Casts;
use puppi_table::{RowFilter, Staging, Table};

use super::arrived::Arrived;
use super::attempt_context::AttemptContext;

/// `verdicts` are those of the batch as a whole. Records what only a file by itself shows, and gives the indexes of the
/// files that something would hold.
pub(super) async fn judge(
    work: &mut AttemptContext<'_>,
    merged: &Merged,
    staging: &Staging,
    verdicts: &mut Verdicts,
) -> Result<Vec<usize>> {
    let (asset, arrived) = (work.asset, work.files.as_mut().and_then(|files| files.arrived.take()));
    let Some((Arrived { table, files, added_column, is_changed }, declared)) = arrived.zip(asset.incremental.as_ref())
    else {
        return Ok(Vec::new());
    };
    let (merger, mut failing) = (Merger { declared, schema: asset.schema(), staging }, Vec::new());
    let mut known = work.base.opened.as_ref().map(|base| base.table.observed()).filter(|known| known.rows > 0);
    for (index, (name, _, own)) in files.iter().enumerate() {
        // Rows that delete their keys need not fit it, so then only the rows that are left are judged.
        let breaks_contract = !is_changed
            && declared.deleted.is_none()
            && contract::judge(asset, own).is_some_and(|verdict| verdict.to_check().blocks());
        let lacks_key =
            || merger.missing_column(own, false).map(|error| undeclared::file_unreadable(error.within(name)));
        let fault = undeclared::foreign_file(name, own, known, added_column.as_deref()).or_else(lacks_key);
        if breaks_contract || fault.is_some() {
            work.faults.extend(fault.filter(|_| !breaks_contract));
            failing.push(index);
        } else if own.rows > 0 {
            known = known.or(Some(own));
        }
    }
    if files.len() < 2 {
        return Ok(failing);
    }

    for check in &asset.checks {
        let failures = match &check.kind {
            CheckKind::Volume(volume) if check.on_batch => {
                let deliveries = merged.deliveries.iter().flatten();
                let failed = deliveries.filter(|one| volume.judge_each(std::slice::from_ref(one)).0 == Outcome::Fail);
                let names: std::collections::HashSet<_> = failed.filter_map(|one| one.file.as_ref()).collect();
                files.iter().positions(|(name, ..)| names.contains(name)).collect()
            }
            CheckKind::Drift(_) => work.profiled.failing.clone(),
            CheckKind::Custom { .. } => judge_custom(work, check, (&table, &files), staging, verdicts).await?,
            kind if kind.tolerance().is_some() => {
                // With no offender in the batch, and every row in it, no file has one.
                let result = verdicts.result(&check.name).filter(|result| result.result != Outcome::NotRun);
                if result.is_none_or(|result| result.detail.is_none() && merged.batch() == table.rows()) {
                    continue;
                }
                let whole = merged.written.table(asset.schema());
                let subject = Subject::new(&work.host.sql().await?, asset, work.host.tables(), &whole, &table);
                judge_rule(check, &subject, &files, verdicts).await
            }
            _ => continue,
        };
        failing.extend(failures.into_iter().filter(|_| check.severity == Severity::Block));
    }
    work.end_session().await.map(|()| failing)
}

async fn judge_custom(
    work: &mut AttemptContext<'_>,
    check: &Check,
    (table, files): (&Table, &[(String, u64, Observed)]),
    staging: &Staging,
    verdicts: &mut Verdicts,
) -> Result<Vec<usize>> {
    let (mut failing, mut first, output) = (Vec::new(), 0, work.asset.output_table());
    let every_row = RowFilter::keeping_all(table);
    for (index, (name, rows, _)) in files.iter().enumerate() {
        let own = every_row.write_stretch(table, first..first + rows, staging.another(), None, &Casts::new()).await?;
        first += rows;
        work.host.offer(&output, &table.with_files(own.files));
        match work.session().await?.check(&check.name, &output, *rows).await {
            Ok((Outcome::Fail, detail)) if failing.is_empty() => {
                let detail = [name.clone()].into_iter().chain(detail).join(": ");
                verdicts.record(check, check.result(Outcome::Fail, Some(work.host.log.clean(detail))));
            }
            Ok((Outcome::Fail, _)) => {}
            Ok(_) => continue,
            Err(_) => work.discard_session(),
        }
        failing.push(index);
    }
    Ok(failing)
}

/// Where the offenders cannot be traced to their files, every file has to be judged alone.
async fn judge_rule(
    check: &Check,
    subject: &Subject,
    files: &[(String, u64, Observed)],
    verdicts: &mut Verdicts,
) -> Vec<usize> {
    let (examination, mut clean) = (subject.examine(false), RowFilter::keeping_all(&subject.batch));
    let offenders = examination.offenders();
    let is_traced = match offenders.numbered(&check.kind).await {
        Ok(Some(plan)) => offenders.mark(&plan, &mut clean).await.is_ok(),
        _ => false,
    };
    if !is_traced {
        return (0..files.len()).collect();
    }
    let (mut failing, mut first) = (Vec::new(), 0);
    for (index, (name, rows, _)) in files.iter().enumerate() {
        let (outcome, detail) = check.kind.judge_offenders(clean.slice(first..first + rows).dropped(), *rows);
        first += rows;
        if outcome == Outcome::Fail {
            if failing.is_empty() {
                verdicts.record(check, check.result(outcome, detail.map(|detail| format!("{name}: {detail}"))));
            }
            failing.push(index);
        }
    }
    failing
}
