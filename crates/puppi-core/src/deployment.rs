//! An immutable snapshot of a project's declarations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::asset::Compute;
use crate::graph::Graph;
use crate::retention::Retention;
use crate::setting::Setting;
use crate::{DeploymentId, Digest};

/// What `puppi.config.ts` exports.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub name: Option<String>,
    pub entry: Option<String>,
    pub retention: Option<Retention>,
    pub webhook: Option<Setting>,
    pub compute: Option<Compute>,
}

/// Where the catalog and the data are, if not in the project's folder. It is read before there is a catalog
/// to ask, and so is no part of a deployment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Homes {
    pub catalog: Option<Setting>,
    pub storage: Option<Setting>,
}

/// Everything about a deployment but its code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub config: Config,
    pub assets: Graph,
    /// Fingerprints the compiled code.
    pub code: Digest,
    /// The files that it was made from, by their path from the project's folder.
    pub sources: BTreeMap<String, Digest>,
    /// The package manager's lock file. Packages stay in `node_modules`, outside the snapshot.
    pub lock_file: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Deployment {
    pub id: DeploymentId,
    pub manifest: Manifest,
}
