//! Telling a webhook what needs a person. An alert names assets and checks, and never holds a value or an error's text.

use std::time::Duration;

use chrono::Utc;
use puppi_catalog::{Alert, Transaction};
use puppi_connect::Variables;
use puppi_core::declare::deployment::Config;
use puppi_core::declare::setting::{self, CONNECT_TIMEOUT};
use puppi_core::judge::result::blocking;
use puppi_core::state::asset_state::Change;
use puppi_core::state::attempt::{Attempt, AttemptStatus, RunStatus};
use puppi_core::state::event::{Event, EventKind};
use puppi_core::wording::listed;
use puppi_core::{Action, AssetKey, Context, DeploymentId, Error, Result, RunId};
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
    let alert = |Event { materialization: id, kind }: &Event| match kind {
        EventKind::Held { checks, .. } => {
            let show = Action::ShowQuarantine { key: key.clone() };
            Some(format!("a write of {key} is held by {} ({id}). See {show}.", listed(blocking(checks))))
        }
        moved if change.clears_quarantine && moved.moves_latest() => {
            Some(format!("the quarantine of {key} is cleared. Its latest is {id}."))
        }
        _ => None,
    };
    change.events.iter().filter_map(alert).collect()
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

pub(crate) fn of_run(id: RunId, status: RunStatus, attempts: &[Attempt]) -> Vec<String> {
    let groups = [
        (AttemptStatus::Failed, "Failed"),
        (AttemptStatus::FailedByCheck, "Held"),
        (AttemptStatus::Blocked, "Blocked"),
    ];
    let group = |(status, word): (AttemptStatus, &str)| {
        let keys = listed(attempts.iter().filter(|attempt| attempt.status == status).map(|attempt| &attempt.asset));
        if keys.is_empty() { keys } else { format!(" {word}: {keys}.") }
    };
    let how = match status {
        RunStatus::Failed => groups.map(group).concat(),
        RunStatus::Interrupted => " Its process died.".into(),
        _ => return Vec::new(),
    };
    vec![format!("run {id} failed.{how} See {}.", Action::ShowRun { id })]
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
