//! Deploying the working tree, and activating a deployment.

use puppi_core::user::{User, UserRole};
use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use itertools::Itertools;
use puppi_catalog::{DeploymentSummary, Transaction};
use puppi_core::declare::deployment::{Deployment, Manifest};
use puppi_core::judge::result::CheckResult;
use puppi_core::plan::rebuild::{self, Rebuilt};
use puppi_core::state::asset_state::{AssetState, Change};
use puppi_core::state::event::EventKind;
use puppi_core::wording::listed;
use puppi_core::{Action, AssetKey, DeploymentId, Digest, Error, MaterializationId, Result};
use puppi_project::{FRONTENDS, Folder, Loaded};
use serde::Serialize;
use ts_rs::TS;

use super::consent::check_expected;
use crate::commit::Commit;
use crate::secrets::Secrets;
use crate::{Project, Report, alerts};

#[derive(Debug, Clone, Default, Serialize, TS)]
pub struct Activation {
    /// `None` for a dry run.
    pub deployment: Option<DeploymentId>,
    /// The keys whose latest became quarantined, and those whose quarantine cleared.
    pub quarantined: Vec<AssetKey>,
    pub cleared: Vec<AssetKey>,
    /// Those whose latest was quarantined before, and is after.
    pub still_quarantined: Vec<AssetKey>,
    /// The assets whose stored rows the next run builds again from nothing.
    pub rebuilt: Vec<Rebuilt>,
    /// Whether a new deployment was stored.
    pub created: bool,
    /// Whether another deployment is now the active one.
    pub activated: bool,
    pub assets: usize,
    /// Each latest whose contract newly fails, at either severity.
    pub mismatches: Vec<Affected>,
    /// Stands for all that it does. Give a dry run's as `expect` to get just that, or a refusal.
    pub fingerprint: Digest,
}

#[derive(Debug, Clone, Serialize, TS)]
pub struct Affected {
    pub key: AssetKey,
    pub materialization: MaterializationId,
    pub check: CheckResult,
    pub dependents: Vec<AssetKey>,
}

#[derive(Debug, Serialize, TS)]
pub struct Overview {
    pub name: String,
    pub version: &'static str,
    pub environment: String,
    pub deployment: Option<DeploymentId>,
    /// Who is asking.
    pub user: User,
}

#[derive(Debug, Clone, Copy)]
pub enum DeploymentChoice {
    Id(DeploymentId),
    Previous,
}

impl DeploymentChoice {
    pub(crate) async fn find(self, catalog: &mut Transaction) -> Result<Deployment> {
        let id = match self {
            Self::Id(id) => id,
            Self::Previous => catalog.previous_id().await?.ok_or_else(|| {
                Error::failed("no deployment was active before this one").action(Action::ListDeployments, "lists them")
            })?,
        };
        find_deployment(catalog, id).await
    }
}

impl Project {
    /// Snapshots the working tree. A project that does not load changes nothing.
    #[tracing::instrument(skip_all)]
    pub async fn deploy(&self, activate: bool, expect: Option<Digest>) -> Result<Activation> {
        let loaded = self.load().await?;
        let (old, states) = self.stored_state().await?;
        let graph = &loaded.manifest.assets;
        for (key, why) in &loaded.refused {
            self.report(Report::Warning(&format!("{key} cannot be built: {why}")));
        }
        for model in self.plan_models(&old, graph, &states, &graph.affected_since(&old)).await?.unplannable {
            self.report(Report::Warning(&format!(
                "{} does not plan against its inputs' columns: {}",
                model.key, model.error
            )));
        }
        self.deploy_loaded(loaded, activate, expect).await
    }

    pub(crate) async fn deploy_loaded(
        &self,
        loaded: Loaded,
        activate: bool,
        expect: Option<Digest>,
    ) -> Result<Activation> {
        self.user().require(UserRole::Admin, "deploy")?;
        let Loaded { manifest, code, .. } = loaded;
        self.refresh_editor_files();
        let mut commit = self.begin_commit().await?;
        let catalog = &mut commit.catalog;
        let newest = catalog.deployments().await?.first().map(|newest| newest.id);
        if newest.is_none() && catalog.setting(crate::upkeep::migrate::AWAITED).await?.is_some() {
            return Err(Error::failed("a migration into this catalog has begun, and has not finished").action(
                Action::Migrate,
                "finishes it, on the machine that began it; to start afresh instead, name another catalog",
            ));
        }
        if newest.is_none() && self.is_shared() && self.catalog_file().exists() {
            self.check_nothing_stays_behind().await?;
        }
        let mut same = None;
        for id in [catalog.active_id().await?, newest].into_iter().flatten() {
            if same.is_none() && catalog.deployment(id).await?.is_some_and(|known| known.manifest == manifest) {
                same = Some(id);
            }
        }
        let id = match same {
            Some(id) => id,
            None => {
                for bundle in code.values() {
                    catalog.add_code(bundle.digest(), bundle).await?;
                }
                catalog.add_deployment(&manifest).await?
            }
        };
        let deployment = Deployment { id, manifest };
        let activation = match activate {
            true => make_active(&mut commit, &deployment, expect).await?,
            false => Activation {
                deployment: Some(id),
                assets: deployment.manifest.assets.iter().len(),
                ..Activation::default()
            },
        };
        commit.finish("activate").await?;
        Ok(Activation { created: same.is_none(), ..activation })
    }

    /// Once a shared catalog has a deployment, the local history can no longer be moved into it.
    async fn check_nothing_stays_behind(&self) -> Result<()> {
        let local = self.open_local_catalog().await?;
        let states = local.read().await?.states().await;
        local.close();
        let has_history = |state: &AssetState| state.latest.iter().any(|latest| latest.write.increment.is_some());
        let keys =
            states?.into_iter().filter(|(_, state)| has_history(state)).map(|(key, _)| key).sorted().collect_vec();
        if !keys.is_empty() {
            let message =
                format!("the shared catalog is empty, and the rows of {} would stay behind in .puppi", listed(keys));
            return Err(Error::failed(message)
                .hint("to start afresh, move .puppi away")
                .action(Action::Migrate, "takes them along"));
        }
        let aside = format!("the history in .puppi stays behind, as {} fills only an empty catalog", Action::Migrate);
        self.report(Report::Warning(&format!("this starts the shared catalog afresh: {aside}")));
        Ok(())
    }

    /// Makes a stored deployment the active one. No asset runs, and no data file is opened.
    pub async fn activate(&self, target: DeploymentChoice, expect: Option<Digest>) -> Result<Activation> {
        self.look().await?.ok_or_else(crate::project::nothing_deployed)?;
        let mut commit = self.begin_commit().await?;
        let deployment = target.find(&mut commit.catalog).await?;
        let activation = make_active(&mut commit, &deployment, expect).await?;
        commit.finish("activate").await?;
        Ok(activation)
    }

    /// The project's name, and its active deployment.
    pub async fn overview(&self) -> Result<Overview> {
        let active = self.active().await?;
        let folder = || self.root().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = active.as_ref().and_then(|active| active.manifest.config.name.clone()).unwrap_or_else(folder);
        Ok(Overview {
            name,
            version: env!("CARGO_PKG_VERSION"),
            environment: self.environment().to_string(),
            deployment: active.map(|active| active.id),
            user: self.user().clone(),
        })
    }

    /// Newest first.
    pub async fn deployments(&self) -> Result<Vec<DeploymentSummary>> {
        match self.look().await? {
            Some(mut catalog) => catalog.deployments().await,
            None => Ok(Vec::new()),
        }
    }

    /// Loads the working tree.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn load(&self) -> Result<Loaded> {
        let scratch = self.locks().await?.scratch().join(uuid::Uuid::new_v4().to_string());
        let variables = Arc::new(Secrets::of_environment(self.root(), self.environment()));
        let folder = Folder {
            root: self.root(),
            scratch: &scratch,
            sql: self.sql().await?,
            arguments: &self.context().arguments,
            variable: Arc::new(move |name| variables.value(name).ok().flatten()),
        };
        let loaded = puppi_project::load(&folder).await;
        let secrets = Secrets::of(self, loaded.as_ref().ok().map(|loaded| &loaded.manifest));
        let loaded = loaded.map_err(|error| secrets.mask_error(error))?;
        loaded.warnings.iter().for_each(|warning| self.report(Report::Warning(&secrets.mask(warning.clone()))));
        loaded.printed.iter().for_each(|line| self.report(Report::Printed(&secrets.mask(line.clone()))));
        secrets.check_absent_from(&loaded.manifest, &loaded.code)?;
        Ok(loaded)
    }

    fn refresh_editor_files(&self) {
        for (name, text) in FRONTENDS.iter().flat_map(|frontend| frontend.editor_files()) {
            let file = self.root().join(name);
            if fs::read_to_string(&file).is_ok_and(|old| old != text) && fs::write(&file, text).is_ok() {
                self.report(Report::Notice(&format!("updated {name} to this version's SDK")));
            }
        }
    }
}

pub(crate) async fn find_deployment(catalog: &mut Transaction, id: DeploymentId) -> Result<Deployment> {
    catalog.deployment(id).await?.ok_or_else(|| {
        Error::not_found(format!("there is no deployment {id}")).action(Action::ListDeployments, "lists them")
    })
}

async fn make_active(commit: &mut Commit, deployment: &Deployment, expect: Option<Digest>) -> Result<Activation> {
    let states = commit.catalog.states().await?;
    make_active_over(commit, deployment, states, expect).await
}

/// `states` are the environment's, as the commit has them.
pub(super) async fn make_active_over(
    commit: &mut Commit,
    deployment: &Deployment,
    mut states: HashMap<AssetKey, AssetState>,
    expect: Option<Digest>,
) -> Result<Activation> {
    let catalog = &mut commit.catalog;
    let before = catalog.active_id().await?;
    let activated = before != Some(deployment.id);
    if activated {
        catalog.set_active(deployment.id).await?;
    }
    let (activation, changes) = recheck(&deployment.manifest, &mut states, before, deployment.id);
    check_expected(expect, activation.fingerprint)?;
    for (key, change) in changes {
        commit.apply(key, &change).await?;
    }
    alerts::add(&mut commit.catalog, alerts::of_activation(deployment.id, &activation)).await?;
    Ok(Activation { deployment: Some(deployment.id), activated, ..activation })
}

/// Judges every latest against its new contract. A dry run does this too, and saves nothing.
pub(crate) fn recheck<'g>(
    manifest: &'g Manifest,
    states: &mut HashMap<AssetKey, AssetState>,
    before: Option<DeploymentId>,
    id: DeploymentId,
) -> (Activation, Vec<(&'g AssetKey, Change)>) {
    let graph = &manifest.assets;
    let mut activation = Activation { assets: graph.iter().len(), ..Activation::default() };
    let mut changes = Vec::new();
    for asset in graph.iter() {
        let Some(state) = states.get_mut(&asset.key) else { continue };
        let (was_quarantined, change) = (state.quarantined(), state.activate(asset, id));
        activation.still_quarantined.extend((was_quarantined && state.quarantined()).then(|| asset.key.clone()));
        let Some(event) = change.events.first() else { continue };
        match &event.kind {
            EventKind::Quarantined { .. } => activation.quarantined.push(asset.key.clone()),
            EventKind::Cleared { .. } => activation.cleared.push(asset.key.clone()),
            _ => {}
        }
        let failure = change
            .updated
            .iter()
            .filter_map(|latest| latest.status.verdicts.result(puppi_core::judge::contract::CHECK));
        activation.mismatches.extend(failure.filter(|check| check.detail.is_some() && !check.waived).map(|check| {
            Affected {
                key: asset.key.clone(),
                materialization: event.materialization,
                check: check.clone(),
                dependents: graph.dependents(&asset.key),
            }
        }));
        changes.push((&asset.key, change));
    }
    activation.rebuilt = rebuild::from_nothing(graph, states);
    // A run that adds rows meanwhile changes nothing that was agreed to.
    let keys = activation.rebuilt.iter().map(|own| &own.key).collect_vec();
    let agreed = Activation { rebuilt: Vec::new(), ..activation.clone() };
    activation.fingerprint = Digest::of_value(&(before, &manifest.code, &manifest.sources, agreed, keys));
    (activation, changes)
}
