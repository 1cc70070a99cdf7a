//! `verify`, `gc`, `backup`, `restore` and `migrate`.

use indicatif::HumanBytes;
use itertools::Itertools;
use puppi_core::Action;
use puppi_core::wording::{count, listed};
use puppi_engine::{Backup, Collected, Migration, Restored, Verification};

use crate::terminal::Page;
use crate::terminal::text::{bold, inline, safe, tone};

pub fn verification(verification: &Verification, page: &mut Page) {
    let marked = |list, mark| std::iter::zip(list, std::iter::repeat(mark));
    let (past, failed) = (tone("warn").apply_to("!"), tone("failed").apply_to("✗"));
    for (damage, mark) in marked(&verification.past, &past).chain(marked(&verification.problems, &failed)) {
        let whose = damage
            .key
            .iter()
            .map(ToString::to_string)
            .chain(damage.materialization.map(|id| id.to_string()))
            .map(|name| name + " ")
            .join("");
        page.line(format!("{mark} {whose}{}", safe(&damage.message)));
    }
    page.gap();
    let read = format!(
        "{} in {} ({})",
        count(verification.materializations, "materialization"),
        count(verification.files, "file"),
        HumanBytes(verification.bytes)
    );
    match verification.problems.len() {
        0 if verification.past.is_empty() => page.line(bold(format!("Verified {read}: all is whole."))),
        0 => {
            page.line(bold(format!("Verified {read}: all that is in use is whole. Do not roll back to a write above.")))
        }
        problems => page.line(bold(format!("Verified {read}, and found {}.", count(problems, "problem")))),
    }
    let step = |action: &Action| match action {
        Action::Reject { .. } => (action.command(), "give up the held write"),
        _ => (action.command(), "build it again, if there is no backup to restore"),
    };
    let steps =
        verification.problems.iter().filter_map(|damage| damage.action.as_ref()).map(step).unique().collect_vec();
    if !steps.is_empty() {
        page.next(&steps);
    }
}

pub fn collected(done: &Collected, page: &mut Page) {
    if !done.kept.is_empty() {
        let kept = count(done.kept.len(), "data file");
        page.line(format!("Kept {kept} that this catalog cannot prove to be its own. `--json` lists them."));
    }
    if done.removed.is_empty() && done.files == 0 {
        return page.line("There is nothing to remove. Materializations are kept unless `retention` says otherwise.");
    }
    let (what, debris) = (count(done.removed.len(), "materialization"), count(done.debris, "file"));
    page.line(bold(format!(
        "{} {what} and {debris} of debris, {} in all.",
        if done.dry_run { "Would remove" } else { "Removed" },
        HumanBytes(done.bytes)
    )));
    for (key, removed) in &done.removed.iter().chunk_by(|removed| &removed.key) {
        page.line(format!("  {key}: {}", listed(removed.map(|removed| removed.materialization))));
    }
}

fn contents(backup: &Backup) -> String {
    let (stored, files) = (count(backup.materializations, "materialization"), count(backup.files, "file"));
    format!("{stored} in {files} ({})", HumanBytes(backup.bytes))
}

pub fn backed_up(done: &Backup, page: &mut Page) {
    page.line(bold(format!("Saved the catalog and {} as {}.", contents(done), inline(&done.file.to_string_lossy()))));
}

pub fn restored(done: &Restored, page: &mut Page) {
    page.line(bold(format!("Restored and verified the catalog and {}.", contents(&done.backup))));
    if let Some(replaced) = &done.replaced {
        page.line(format!("  The catalog that this replaced is kept as {}.", inline(&replaced.to_string_lossy())));
    }
}

pub fn migrated(done: &Migration, page: &mut Page) {
    if done.already_done {
        return page.line("This project has already been migrated.");
    }
    let (stored, files) = (count(done.materializations, "materialization"), count(done.files, "file"));
    page.line(bold(format!("Migrated and verified {stored} in {files} ({}).", HumanBytes(done.bytes))));
    page.line(match &done.storage {
        Some(url) => format!("  The data is in {}. The copy in .puppi/data is no longer used.", inline(url)),
        None => "  The data stays in .puppi/data, where only this machine can read it.".into(),
    });
    page.next(&[("puppi deploy".into(), "deploy the changed config")]);
}
