//! `deploy`, `activate` and `deployments`.

use puppi_core::Result;
use puppi_core::declare::schema_change::SchemaChange;
use puppi_core::wording::{count, listed};
use puppi_engine::{Activation, Changes, DeploymentSummary, Forecast};

use super::failed_if;
use crate::Exit;
use crate::terminal::table::table;
use crate::terminal::text::{self, bold, indent, inline, moment, or_dash, state};
use crate::terminal::{Page, Terminal};

pub fn deployed(done: &Activation, only_stored: bool, page: &mut Page) {
    let (id, assets) = (or_dash(done.deployment), count(done.assets, "asset"));
    if only_stored {
        page.line(bold(format!(
            "{} {id} with {assets}. The active deployment has not changed.",
            if done.created { "Stored" } else { "Already stored as" }
        )));
        return page.next(&[(format!("puppi activate {id}"), "make it the active one")]);
    }
    page.line(bold(match (done.created, done.activated) {
        (false, false) => format!("Nothing has changed: {id} is already active."),
        _ => format!("Deployed {id} with {assets}."),
    }));
    consequences(done, page);
}

pub fn activated(done: &Activation, page: &mut Page) {
    let id = or_dash(done.deployment);
    page.line(bold(if done.activated { format!("Activated {id}.") } else { format!("{id} is already active.") }));
    consequences(done, page);
}

fn consequences(done: &Activation, page: &mut Page) {
    rechecked(done, "is", page);
    match done.quarantined.first() {
        Some(key) => page.next(&[
            ("puppi activate previous".into(), "go back to the schemas that the data fits"),
            ("puppi run".into(), "or replace the data with writes that pass"),
            (format!("puppi quarantine {key}"), "see the offending rows"),
        ]),
        None if done.activated && done.cleared.is_empty() => page.next(&[("puppi run".into(), "build with it")]),
        None => {}
    }
}

pub fn rechecked(done: &Activation, is: &str, page: &mut Page) {
    for affected in &done.mismatches {
        let (key, id) = (bold(&affected.key), affected.materialization);
        page.gap();
        page.line(match affected.check.blocks() {
            true => format!("{key} {is} {}: its latest, {id}, does not fit the schema.", state("quarantined")),
            false => format!("{key} {is} left with a warning: its latest, {id}, does not fit the schema."),
        });
        page.line(indent(&text::check(&affected.check), 2));
        if affected.check.blocks() && !affected.dependents.is_empty() {
            page.line(format!("  This holds up {}.", listed(&affected.dependents)));
        }
    }
    if !done.cleared.is_empty() || !done.still_quarantined.is_empty() || !done.rebuilt.is_empty() {
        page.gap();
    }
    for own in &done.rebuilt {
        page.line(format!("{} {is} due to be built from nothing. It has {}.", bold(&own.key), text::rows(own.rows)));
    }
    for key in &done.still_quarantined {
        page.line(format!("{} {is} still {}.", bold(key), state("quarantined")));
    }
    for key in &done.cleared {
        page.line(format!("{} {is} {}: its latest is no longer quarantined.", bold(key), state("cleared")));
    }
}

/// Fails if anything would be quarantined, or would not plan.
pub fn dry_run(terminal: &Terminal, doing: &str, found: &Forecast) -> Result<Exit> {
    terminal.show(found, |found, page| forecast(doing, found, page))?;
    Ok(failed_if(
        !found.activation.quarantined.is_empty() || !found.unplannable.is_empty() || !found.refused.is_empty(),
    ))
}

fn forecast(doing: &str, forecast: &Forecast, page: &mut Page) {
    let Forecast {
        activation,
        changes: Changes { added, removed, changed },
        unplannable,
        refused,
        not_judged,
        reaches,
        compared,
        not_compared,
        ..
    } = forecast;
    page.line(bold(format!(
        "{doing} would add {}, remove {} and change {}.",
        count(added.len(), "asset"),
        removed.len(),
        changed.len()
    )));
    added.iter().for_each(|key| page.line(format!("  {}    {key}", state("added"))));
    removed.iter().for_each(|key| page.line(format!("  {}  {key}", state("removed"))));
    for asset in changed {
        page.line(format!("  {}  {}", state("changed"), asset.key));
        asset.schema.iter().for_each(|change| page.line(indent(&column_change(change), 13)));
    }
    rechecked(activation, "would be", page);
    let unplannable = unplannable.iter().map(|own| (own, "would not plan against its inputs' columns"));
    for (model, what) in refused.iter().map(|own| (own, "cannot be built")).chain(unplannable) {
        page.gap();
        page.line(format!("{} {what}.", bold(&model.key)));
        page.quote(&model.error, 2);
    }
    page.gap();
    for own in reaches {
        page.line(inline(&format!("{}.{} reaches {}.", own.key, own.column, listed(&own.feeds))));
    }
    page.gap();
    if !not_judged.is_empty() {
        page.line(format!(
            "Could not judge {}: it depends on columns or rows that only a run will tell.",
            listed(not_judged)
        ));
        page.line("Declare its schema, or run `puppi schema --all` where the data is and commit that file.");
    }
    page.line(match (compared, activation.quarantined.len()) {
        (0, _) => "There was no stored data to compare with the schemas.".into(),
        (_, 0) => {
            let more = if activation.still_quarantined.is_empty() { "" } else { " more" };
            format!("Compared {} with stored data: nothing{more} would be quarantined.", count(*compared, "schema"))
        }
        (_, failing) => {
            format!("Compared {} with stored data: {failing} would be quarantined.", count(*compared, "schema"))
        }
    });
    if *compared > 0 && !not_compared.is_empty() {
        page.line(format!("There was no stored data to compare for {}.", listed(not_compared)));
    }
    page.dry_run(activation.fingerprint);
}

pub fn how_changed(SchemaChange { before, after, .. }: &SchemaChange) -> String {
    inline(&match (before, after) {
        (Some(before), Some(after)) => format!("{before} → {after}"),
        (None, after) => format!("added as {}", or_dash(after.as_ref())),
        (_, None) => "dropped".into(),
    })
}

pub fn column_change(change: &SchemaChange) -> String {
    let mark = if change.breaking { state("breaking") } else { String::new() };
    format!("{}: {}  {mark}", inline(&change.column), how_changed(change))
}

pub fn list(all: &[DeploymentSummary], page: &mut Page) {
    if all.is_empty() {
        page.line("Nothing is deployed yet.");
        return page.next(&[("puppi deploy".into(), "")]);
    }
    let row = |one: &DeploymentSummary| {
        vec![
            one.id.to_string(),
            moment(one.created_at),
            inline(&one.created_by),
            one.assets.to_string(),
            if one.active { state("active") } else { String::new() },
        ]
    };
    page.line(table(&["DEPLOYMENT", "CREATED", "BY", "ASSETS", ""], &[3], all.iter().map(row)));
}
