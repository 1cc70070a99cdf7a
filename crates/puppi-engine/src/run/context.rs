//! The means to run a deployment's code, which a run's attempts share.

use std::collections::BTreeMap;
use std::sync::Arc;

use puppi_connect::Access;
use puppi_core::declare::deployment::Manifest;
use puppi_core::{Error, Result};
use puppi_runtime::{Bundle, Runtime};
use tokio::sync::OnceCell;

use super::outside::Outside;
use crate::Project;
use crate::secrets::Secrets;

pub(crate) struct RunContext {
    pub project: Project,
    pub manifest: Manifest,
    pub secrets: Arc<Secrets>,
    pub outside: Outside,
    pub unit_test: Option<UnitTestSetting>,
    /// The working tree's code, for a local run. A deployment's is fetched when it is first needed.
    undeployed: Option<BTreeMap<String, Bundle>>,
    runtimes: BTreeMap<String, OnceCell<Box<dyn Runtime>>>,
}

/// What a unit test gives its model besides the inputs.
pub(crate) struct UnitTestSetting {
    pub latest: Option<puppi_table::Table>,
    pub overrides: serde_json::Value,
}

impl RunContext {
    pub fn new(project: &Project, manifest: Manifest, undeployed: Option<BTreeMap<String, Bundle>>) -> Self {
        let secrets = Arc::new(Secrets::of(project, Some(&manifest)));
        let outside = Outside::new(project.root(), secrets.clone());
        let runtimes = manifest.code.keys().map(|language| (language.clone(), OnceCell::new())).collect();
        Self { project: project.clone(), manifest, secrets, outside, unit_test: None, undeployed, runtimes }
    }

    pub async fn access(&self) -> Result<Access> {
        let (root, scratch) = (self.project.root().to_owned(), self.project.locks().await?.scratch());
        Ok(Access { root, scratch, variables: self.secrets.clone() })
    }

    pub fn is_local(&self) -> bool {
        self.undeployed.is_some()
    }

    pub async fn runtime(&self, language: &str) -> Result<&dyn Runtime> {
        let runtime = self.runtimes.get(language);
        let runtime = runtime.ok_or_else(|| Error::invalid(format!("the deployment has no code in {language}")))?;
        runtime.get_or_try_init(|| self.open_runtime(language)).await.map(Box::as_ref)
    }

    async fn open_runtime(&self, language: &str) -> Result<Box<dyn Runtime>> {
        let project = &self.project;
        let bundle = match &self.undeployed {
            Some(code) => code[language].clone(),
            None => project.catalog().await?.read().await?.code(self.manifest.code[language]).await?,
        };
        // The cache outlives the process, and so is no place for code that no deployment has.
        let cache = match self.is_local() || !bundle.left_out.is_empty() {
            true => project.locks().await?.scratch(),
            false => project.state_folder().join("code"),
        };
        let bundle = puppi_project::frontend(language)?.complete(bundle, project.root())?;
        puppi_runtime::open(language, project.root(), &cache, &bundle)
    }
}
