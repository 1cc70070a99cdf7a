//! `quarantine`.

use console::style;
use itertools::Itertools;
use puppi_core::declare::check::Severity;
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::wording::listed;
use puppi_engine::{Evidence, Finding, QuarantineEntry, Sample, Value};

use crate::terminal::text::{self, ago, bold, dim, indent, moment, rows, safe, shell_word, state};
use crate::terminal::{Page, table};

pub fn list(cases: &[QuarantineEntry], page: &mut Page) {
    let Some(first) = cases.first() else { return page.line("Nothing is held or quarantined.") };
    for case in cases {
        let what = if case.state == "held" { "the newest write" } else { "latest" };
        page.gap();
        page.line(format!(
            "{}  {} since {} ({})",
            bold(&case.key),
            state(case.state),
            moment(case.since),
            ago(case.since)
        ));
        page.line(dim(format!("{}, {what}, with {}", case.materialization, rows(case.rows))));
        case.checks.iter().for_each(|check| page.line(indent(&text::check(check), 2)));
        if !case.downstream.is_empty() {
            page.line(format!("  This holds up {}.", listed(&case.downstream)));
        }
    }
    page.next(&[(format!("puppi quarantine {}", first.key), "see the offending rows")]);
}

pub fn evidence(evidence: &Evidence, page: &mut Page) {
    let Evidence { key, materialization: id, findings, .. } = evidence;
    let state = match evidence.state {
        "held" => format!("is {}", state("held")),
        "quarantined" => format!("is latest, and {}", state("quarantined")),
        "latest" => "is latest, and not quarantined".into(),
        _ => "is neither latest nor held".into(),
    };
    page.line(format!(
        "{}: {id} {state} ({}, written {}).",
        bold(key),
        rows(evidence.rows),
        moment(evidence.created_at)
    ));
    findings.iter().for_each(|finding| draw(finding, page));
    if findings.is_empty() {
        page.line("Nothing is wrong with it under the active deployment.");
    }
    let blocking =
        findings.iter().filter(|finding| finding.severity == Severity::Block && !finding.waived).collect_vec();
    let release = format!("puppi release {key} --id {id}");
    let mut steps = Vec::new();
    match evidence.state {
        "held" if blocking.is_empty() => steps.push((release, "publish it")),
        "held" | "quarantined" => {
            let droppable = |finding: &&Finding| {
                finding.result == Outcome::NotRun
                    || finding.count.is_some_and(|count| count < evidence.rows) && !finding.check.starts_with("unique")
            };
            steps.extend(
                (!blocking.is_empty() && blocking.iter().all(droppable))
                    .then(|| (format!("{release} --drop-offending"), "publish the other rows")),
            );
            steps.push((format!("{release} --reason \"...\""), "accept it as it is, on record"));
            steps.push((format!("puppi diff {key}"), "compare it with the write before"));
        }
        _ => {}
    }
    page.next(&steps);
}

fn draw(finding: &Finding, page: &mut Page) {
    let detail = [finding.detail.clone(), finding.hint.text().map(|hint| format!("hint: {hint}"))]
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a}\n{b}"));
    page.gap();
    page.line(text::check(&CheckResult {
        waived: finding.waived,
        ..CheckResult::new(&finding.check, finding.severity, finding.result, detail)
    }));
    if !finding.rows.rows.is_empty() {
        page.gap();
        page.line(indent(&offending_rows(finding), 4));
        let more = finding.count.unwrap_or(0).saturating_sub(finding.rows.rows.len() as u64);
        if more > 0 {
            page.line(dim(format!("    and {} more", indicatif::HumanCount(more))));
        }
    }
    if let Some(query) = &finding.query {
        page.gap();
        page.line(format!("    {}", style(safe(&format!("puppi query {}", shell_word(query)))).cyan()));
    }
}

/// The bad cells are marked by brackets as well as by colour.
fn offending_rows(finding: &Finding) -> String {
    let mut sample: Sample = finding.rows.clone();
    let placed = usize::from(!finding.places.is_empty());
    if placed == 1 {
        sample.columns.insert(0, String::new());
        sample
            .rows
            .iter_mut()
            .zip(&finding.places)
            .for_each(|(row, place)| row.insert(0, Value::Text(place.clone().into())));
    }
    table::values(&sample, |column, value| match column {
        _ if column < placed => dim(table::cell(value)),
        _ if finding.columns.contains(&sample.columns[column]) => {
            style(format!("»{}«", console::strip_ansi_codes(&table::short_cell(value)))).red().bold().to_string()
        }
        _ => table::short_cell(value),
    })
}
