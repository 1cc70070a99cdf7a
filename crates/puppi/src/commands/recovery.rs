//! `release` and `rollback`.

use puppi_core::AssetKey;
use puppi_core::judge::result::Outcome;
use puppi_core::wording::listed;
use puppi_engine::{Released, RolledBack};

use crate::terminal::Page;
use crate::terminal::text::{self, bold, indent, rows};

pub fn released(done: &Released, page: &mut Page) {
    page.line(bold(format!("Released {}: latest is {}, with {}.", done.key, done.latest, rows(done.rows))));
    if done.dropped > 0 {
        page.line(format!("  {} left out. {} keeps every row, as evidence.", rows(done.dropped), done.examined));
    }
    done.checks
        .iter()
        .filter(|check| check.result != Outcome::Pass)
        .for_each(|check| page.line(indent(&text::check(check), 2)));
    downstream(&done.downstream, page);
}

pub fn rolled_back(done: &RolledBack, page: &mut Page) {
    page.line(bold(format!(
        "Rolled {} back from {}: latest is {}, with {}.",
        done.key,
        done.replaced,
        done.latest,
        rows(done.rows)
    )));
    downstream(&done.downstream, page);
}

/// The dependents are named one by one, since `key+` would run the asset itself again.
fn downstream(dependents: &[AssetKey], page: &mut Page) {
    if !dependents.is_empty() {
        page.line(format!("  Downstream of it: {}.", listed(dependents)));
        page.next(&[(format!("puppi run {}", itertools::join(dependents, " ")), "build on it")]);
    }
}
