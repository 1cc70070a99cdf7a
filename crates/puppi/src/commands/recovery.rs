//! `release`, `reject` and `rollback`.

use puppi_core::judge::result::Outcome;
use puppi_core::wording::{count, listed};
use puppi_core::{Action, AssetKey};
use puppi_engine::{Rejected, Released, RolledBack};

use crate::terminal::Page;
use crate::terminal::text::{self, bold, indent, inline, rows};

pub fn released(done: &Released, page: &mut Page) {
    page.line(bold(format!("Released {}: latest is {}, with {}.", done.key, done.latest, rows(done.rows))));
    if done.dropped > 0 {
        page.line(format!("  {} left out. {} keeps every row, as evidence.", rows(done.dropped), done.examined));
    }
    done.checks
        .iter()
        .filter(|check| check.result != Outcome::Pass)
        .for_each(|check| page.line(indent(&text::check(check), 2)));
    if !what_is_left(&done.key, done.held, done.waiting, page) {
        downstream(&done.downstream, page);
    }
}

pub fn rejected(done: &Rejected, page: &mut Page) {
    page.line(bold(format!("Rejected {} of {}. It is kept as evidence.", done.materialization, done.key)));
    not_read_again(&done.files, page);
    what_is_left(&done.key, done.held, done.waiting, page);
}

fn not_read_again(files: &[String], page: &mut Page) {
    if !files.is_empty() {
        page.line(format!("  Not read again while unchanged: {}.", inline(&listed(files))));
    }
}

/// Gives whether anything is.
fn what_is_left(key: &AssetKey, held: usize, waiting: usize, page: &mut Page) -> bool {
    if held > 0 {
        page.line(format!("  Still held: {}.", count(held, "write")));
        page.next(&[(format!("puppi quarantine {key}"), "see the next one")]);
    } else if waiting > 0 {
        page.line(format!("  Waiting: {}.", count(waiting, "file")));
        page.next(&[(format!("puppi run {key}+"), "judge what waits, and build on it")]);
    }
    held + waiting > 0
}

pub fn rolled_back(done: &RolledBack, page: &mut Page) {
    page.line(bold(format!(
        "Rolled {} back from {}: latest is {}, with {}.",
        done.key,
        done.replaced,
        done.latest,
        rows(done.rows)
    )));
    not_read_again(&done.files, page);
    if let Some(file) = done.files.first().cloned() {
        page.line(format!("  {} takes one back.", inline(&Action::Reread { key: done.key.clone(), file }.to_string())));
    }
    downstream(&done.downstream, page);
}

/// The dependents are named one by one, since `key+` would run the asset itself again.
fn downstream(dependents: &[AssetKey], page: &mut Page) {
    if !dependents.is_empty() {
        page.line(format!("  Downstream of it: {}.", listed(dependents)));
        page.next(&[(format!("puppi run {}", itertools::join(dependents, " ")), "build on it")]);
    }
}
