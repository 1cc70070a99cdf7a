//! The means to run a deployment's code, which a run's attempts share.

use std::sync::Arc;

use puppi_connect::FileAccess;
use puppi_core::Result;
use puppi_core::declare::deployment::Manifest;
use puppi_core::declare::setting::split_s3;
use puppi_project::typescript::completed;
use puppi_runtime::node::Workers;
use puppi_runtime::node::bundle::Bundle;
use tokio::sync::OnceCell;

use super::outside::Outside;
use crate::Project;
use crate::secrets::Secrets;

pub(crate) struct RunContext {
    pub project: Project,
    pub manifest: Manifest,
    pub secrets: Arc<Secrets>,
    pub outside: Outside,
    /// The working tree's code, for a local run. A deployment's is fetched when it is first needed.
    undeployed: Option<Bundle>,
    workers: OnceCell<Workers>,
}

impl RunContext {
    pub fn new(project: &Project, manifest: Manifest, undeployed: Option<Bundle>) -> Self {
        let secrets = Arc::new(Secrets::of(project, Some(&manifest)));
        let outside = Outside::new(project.root(), secrets.clone());
        Self { project: project.clone(), manifest, secrets, outside, undeployed, workers: OnceCell::new() }
    }

    /// What it takes to reach the file at `path`.
    pub async fn file_access(&self, path: &str) -> Result<FileAccess> {
        let s3 = if split_s3(path).is_some() { self.secrets.s3_access()? } else { Default::default() };
        Ok(FileAccess { root: self.project.root().to_owned(), scratch: self.project.locks().await?.scratch(), s3 })
    }

    pub fn is_local(&self) -> bool {
        self.undeployed.is_some()
    }

    pub async fn workers(&self) -> Result<&Workers> {
        let project = &self.project;
        let unpack = || async {
            match &self.undeployed {
                Some(bundle) => {
                    Workers::new(project.root(), &project.locks().await?.scratch(), &completed(bundle, project.root())?)
                }
                None => {
                    let bundle = project.catalog().await?.read().await?.code(self.manifest.code).await?;
                    // The cache outlives the process, and so is no place for what was left out of the deployment.
                    let cache = match self.manifest.left_out.is_empty() {
                        true => project.state_folder().join("code"),
                        false => project.locks().await?.scratch(),
                    };
                    Workers::new(project.root(), &cache, &completed(&bundle, project.root())?)
                }
            }
        };
        self.workers.get_or_try_init(unpack).await
    }
}
