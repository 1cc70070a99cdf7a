//! An immutable snapshot of a project's declarations.

use std::collections::BTreeMap;

use super::asset::Compute;
use super::dialect::Dialect;
use super::graph::Graph;
use super::producer::Connector;
use super::retention::Retention;
use super::setting::Setting;
use crate::{DeploymentId, Digest};

/// The settings in the project's config file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config {
    pub name: Option<String>,
    pub entry: Option<String>,
    pub retention: Option<Retention>,
    pub webhook: Option<Setting>,
    pub compute: Option<Compute>,
    /// For the assets that do not say, and for a query of no asset's.
    pub dialect: Dialect,
}

/// Where the catalog and the data are, if not in the project's folder. It is read before there is a catalog
/// to ask, and so is no part of a deployment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Locations {
    pub catalog: Option<Setting>,
    pub storage: Option<Setting>,
}

/// Everything about a deployment but its code.
#[derive(Debug, Clone, PartialEq)]
pub struct Manifest {
    pub config: Config,
    pub assets: Graph,
    /// Fingerprints the compiled code of each language.
    pub code: BTreeMap<String, Digest>,
    /// The files that it was made from, by their path from the project's folder.
    pub sources: BTreeMap<String, Digest>,
    /// The package manager's lock file. Packages stay in `node_modules`, outside the snapshot.
    pub lock_file: Option<Digest>,
    /// The variables that the code names in `env` or `ctx.env`.
    pub variables: Vec<String>,
    /// Those of the sources that git ignores. They may hold secrets, so they stay in the working tree.
    pub left_out: Vec<String>,
}

impl Manifest {
    /// Every variable that the project is known to ask for.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        let connectors = self.assets.iter().filter_map(|asset| asset.producer.connector());
        let named =
            connectors.flat_map(Connector::variables).chain(self.config.webhook.iter().filter_map(Setting::variable));
        named.chain(self.variables.iter().map(String::as_str))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Deployment {
    pub id: DeploymentId,
    pub manifest: Manifest,
}
