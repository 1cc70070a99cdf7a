//! Values and users' text, made fit for a terminal.

use std::fmt::Display;

use chrono::Utc;
use console::{Style, style};
use indicatif::HumanCount;
use itertools::Itertools;
use puppi_core::Timestamp;
use puppi_core::declare::check::Severity;
use puppi_core::judge::result::{CheckResult, Outcome};
use puppi_core::wording::span;

/// Control characters, and those that reorder the text around them.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, keep: &[char], spell: fn(char) -> String) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) && !keep.contains(&c) { out.push_str(&spell(c)) } else { out.push(c) }
    }
    out
}

/// Shows control characters as escapes, and keeps line breaks and tabs.
pub fn safe(text: &str) -> String {
    escape(text, &['\n', '\t'], |c| c.escape_default().to_string())
}

/// Like [`safe`], on one line.
pub fn inline(text: &str) -> String {
    escape(text, &[], |c| c.escape_default().to_string())
}

/// JSON allows some control characters raw. As escapes they mean the same.
pub fn escape_json(json: &str) -> String {
    escape(json, &['\n', '\t'], |c| format!("\\u{:04x}", c as u32))
}

pub fn indent(text: &str, spaces: usize) -> String {
    text.lines().map(|line| if line.is_empty() { String::new() } else { format!("{:spaces$}{line}", "") }).join("\n")
}

pub fn rows(count: u64) -> String {
    format!("{} row{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn ago(then: Timestamp) -> String {
    match (Utc::now() - then).to_std().unwrap_or_default() {
        age if age.as_secs() < 60 => "just now".into(),
        age => format!("{} ago", span(age).split(' ').next().unwrap_or_default()),
    }
}

pub fn moment(at: Timestamp) -> String {
    at.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn took(from: Timestamp, to: Option<Timestamp>) -> String {
    to.map(|to| span((to - from).to_std().unwrap_or_default())).unwrap_or_default()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn bold(text: impl Display) -> String {
    style(text).bold().to_string()
}

pub fn dim(text: impl Display) -> String {
    style(text).dim().to_string()
}

/// The colour of a word for a state.
pub fn tone(word: &str) -> Style {
    match word {
        "published" | "delivered" | "passed" | "success" | "current" | "active" | "cleared" | "released" | "added" => {
            Style::new().green()
        }
        "held" | "quarantined" | "failed" | "failed_by_check" | "interrupted" | "breaking" | "removed" => {
            Style::new().red()
        }
        "skipped" | "unchanged" | "missing" => Style::new().dim(),
        _ => Style::new().yellow(),
    }
}

pub fn state(word: &str) -> String {
    tone(word).apply_to(word).to_string()
}

/// `✗ schema_contract failed`, with its detail below.
pub fn check(check: &CheckResult) -> String {
    let (mark, word) = match check.result {
        Outcome::Pass => ("✓", "passed"),
        _ if check.blocks() => ("✗", "failed"),
        _ => ("!", "warned"),
    };
    let aside = match (check.waived, check.severity) {
        (true, _) => " (waived)",
        (_, Severity::Warn) if check.result != Outcome::Pass => " (a warning)",
        _ => "",
    };
    let detail = check.detail.as_deref().map(|detail| format!("\n{}", indent(&safe(detail), 4))).unwrap_or_default();
    format!("{} {} {}{aside}{detail}", tone(word).apply_to(mark), inline(&check.name), check.result)
}
