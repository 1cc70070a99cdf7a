//! Telling a webhook what needs a person. An alert names assets, files, checks and columns, and never holds a value or an error's text.

use std::collections::HashSet;
use std::time::Duration;

use chrono::Utc;
use itertools::Itertools;
use puppi_catalog::{Alert, Transaction};
use puppi_connect::Variables;
use puppi_core::declare::deployment::Config;
use puppi_core::declare::graph::Graph;
use puppi_core::declare::setting::{self, CONNECT_TIMEOUT};
use puppi_core::state::asset_state::Change;
use puppi_core::state::attempt::{Attempt, AttemptStatus, Failure};
use puppi_core::state::incident::{Cause, Notice};
use puppi_core::wording::listed;
use puppi_core::{Action, AssetKey, Context, DeploymentId, Error, Result, RunId, Step};
use serde_json::json;

use crate::secrets::Secrets;
use crate::{Activation, Project, Report};

/// How long a process has to post an alert before another may.
const CLAIM: Duration = Duration::from_secs(30);
const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 86_400);

/// Puts alerts in the outbox, if the active deployment has a webhook.
pub(crate) async fn add(catalog: &mut Transaction, alerts: Vec<String>) -> Result<()> {
    let active = if alerts.is_empty() { None } else { catalog.active().await? };
    let Some(config) = active.map(|active| active.manifest.config).filter(|config| config.webhook.is_some()) else {
        return Ok(());
    };
    for alert in alerts {
        catalog.add_alert(&format!("{}: {alert}", config.name.as_deref().unwrap_or("puppi"))).await?;
    }
    Ok(())
}

pub(crate) fn of_change(key: &AssetKey, change: &Change) -> Vec<String> {
    let subject = |files: &[String]| {
        if files.is_empty() { format!("a write of {key}") } else { format!("{} of {key}", listed(files)) }
    };
    let cause = |Cause { check, columns }: &Cause| {
        if columns.is_empty() { check.clone() } else { format!("{check} on {}", listed(columns)) }
    };
    let alert = |notice: &Notice| match notice {
        Notice::Held { write, files, causes } => {
            let show = Action::ShowQuarantine { key: key.clone() };
            format!("{} is held by {} ({write}). See {show}.", subject(files), causes.iter().map(cause).join(" and "))
        }
        Notice::HoldEnded { files } => format!("the hold on {} has ended.", subject(files)),
        Notice::QuarantineCleared { latest } => format!("the quarantine of {key} is cleared. Its latest is {latest}."),
        Notice::NewColumns(names) => {
            format!("{key} has {}: {}.", if names.len() == 1 { "a new column" } else { "new columns" }, listed(names))
        }
    };
    change.notices.iter().map(alert).collect()
}

pub(crate) fn of_activation(id: DeploymentId, Activation { quarantined, cleared, .. }: &Activation) -> Vec<String> {
    let alerts = [
        (quarantined, format!("quarantined the latest of {}. See {}", listed(quarantined), Action::ListQuarantine)),
        (cleared, format!("cleared the quarantine of {}", listed(cleared))),
    ];
    alerts
        .into_iter()
        .filter(|(keys, _)| !keys.is_empty())
        .map(|(_, what)| format!("deployment {id} {what}."))
        .collect()
}

pub(crate) fn of_death(id: RunId) -> Vec<String> {
    vec![format!("run {id} failed. Its process died. See {}.", Action::ShowRun { id })]
}

/// Records which assets fail after a run, and tells of those that have begun to or no longer do. A held write has an
/// alert of its own, and so has whatever an asset is blocked by.
pub(crate) async fn note_failures(
    catalog: &mut Transaction,
    id: RunId,
    graph: &Graph,
    attempts: &[Attempt],
) -> Result<()> {
    let bad: HashSet<_> =
        attempts.iter().filter(|attempt| !attempt.status.is_good()).map(|attempt| &attempt.asset).collect();
    let is_held_up = |attempt: &Attempt| {
        let is_of_quarantine =
            |step: &Step| matches!(step.action, Some(Action::ListQuarantine | Action::Rollback { .. }));
        let mut inputs = graph.get(attempt.asset.as_str()).into_iter().flat_map(|asset| &asset.inputs);
        inputs.any(|input| bad.contains(input)) || attempt.steps.iter().any(is_of_quarantine)
    };
    let (before, [mut failed, mut blocked, mut mended]) = (catalog.failures().await?, [const { Vec::new() }; 3]);
    for attempt in attempts {
        let (key, status) = (&attempt.asset, attempt.status);
        match status {
            AttemptStatus::Cancelled => {}
            AttemptStatus::Blocked if is_held_up(attempt) => {}
            AttemptStatus::Failed | AttemptStatus::Blocked if attempt.materialization.is_none() => {
                let error = attempt.error.clone().unwrap_or_default();
                catalog.put_failure(key, Some(&Failure { run: id, status, error })).await?;
                let group = if status == AttemptStatus::Failed { &mut failed } else { &mut blocked };
                group.extend((!before.contains_key(key)).then_some(key));
            }
            _ if before.contains_key(key) => {
                catalog.put_failure(key, None).await?;
                mended.extend(status.is_good().then_some(key));
            }
            _ => {}
        }
    }
    let groups = [("Failed", failed), ("Blocked", blocked)].into_iter().filter(|(_, keys)| !keys.is_empty());
    let how = groups.map(|(word, keys)| format!(" {word}: {}.", listed(keys))).join("");
    let began = (!how.is_empty()).then(|| format!("run {id} failed.{how} See {}.", Action::ShowRun { id }));
    let ended = (!mended.is_empty()).then(|| format!("run {id} built {}, which had failed before.", listed(mended)));
    add(catalog, began.into_iter().chain(ended).collect()).await
}

impl Project {
    /// Posts the outbox, in order. An alert that fails stays there with those after it, for the next call.
    pub async fn post_alerts(&self) -> Result<()> {
        while let Some((alert, config)) = self.claim_alert().await? {
            let posted = self.post(&config, &alert.message).await;
            let is_old = alert.created_at + GIVE_UP_AFTER < Utc::now();
            let mut catalog = self.catalog().await?.write().await?;
            match posted.is_ok() || is_old {
                true => catalog.remove_alert(&alert).await?,
                false => catalog.claim_alert(&alert, alert.created_at).await?,
            }
            catalog.commit("alert").await?;
            match posted {
                Err(error) if is_old => {
                    self.report(Report::Warning(&format!("an alert was given up after three days: {error}")))
                }
                posted => posted.map_err(|error| error.within("an alert was not posted, and will be tried again"))?,
            }
        }
        Ok(())
    }

    async fn claim_alert(&self) -> Result<Option<(Alert, Config)>> {
        let free = async |mut catalog: Transaction| {
            let alert = catalog.oldest_alert().await?.filter(|alert| alert.claimed_until <= Utc::now());
            Ok::<_, Error>(alert.map(|alert| (alert, catalog)))
        };
        let Some(catalog) = self.look().await? else { return Ok(None) };
        if free(catalog).await?.is_none() {
            return Ok(None);
        }
        let Some((alert, mut catalog)) = free(self.catalog().await?.write().await?).await? else { return Ok(None) };
        let config = catalog.active().await?.map(|active| active.manifest.config).unwrap_or_default();
        catalog.claim_alert(&alert, Utc::now() + CLAIM).await?;
        catalog.commit("alert").await.map(|()| Some((alert, config)))
    }

    /// With the webhook gone from the config, there is nobody to tell.
    async fn post(&self, config: &Config, message: &str) -> Result<()> {
        let Some(webhook) = &config.webhook else { return Ok(()) };
        let url = Secrets::new(self.root()).resolve(webhook)?;
        let url = setting::parse_web_url(&url).map_err(|error| error.within("notify.webhook"))?;
        // Slack takes these three for markup, with which a name could mention a whole channel.
        let text = message.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let client = reqwest::Client::builder().timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let request = client.build().context("cannot start an HTTP client")?.post(url.clone());
        match request.json(&json!({ "text": text })).send().await {
            Ok(answer) if answer.status().is_success() => Ok(()),
            Ok(answer) => {
                Err(Error::failed(format!("the webhook at {} answered {}", setting::address(&url), answer.status())))
            }
            Err(error) => {
                let cause = (!error.is_timeout()).then(|| puppi_core::root_cause(&error.without_url()));
                Err(setting::unreachable("the webhook", &url, cause))
            }
        }
    }
}
