//! All that rendering needs of a dbt project. A deployment stores it.

use std::collections::BTreeMap;
use std::sync::Arc;

use puppi_core::AssetKey;
use puppi_core::declare::dialect::Dialect;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The package of the macros that every project has.
pub const BUILT_IN: &str = "dbt";

/// By package, and then by name.
pub type Macros = BTreeMap<String, BTreeMap<String, Macro>>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Templates {
    /// The name of the project itself, among its packages.
    pub root: String,
    pub dialect: Dialect,
    /// What `target` gives. It has no secret.
    pub target: Value,
    /// Whether the profile names a database that may hold tables which puppi cannot read.
    pub has_database: bool,
    /// By package, as its nodes see them.
    pub vars: BTreeMap<String, Map<String, Value>>,
    /// For a package whose macros can be overridden, the packages to look in.
    pub dispatch: BTreeMap<String, Vec<String>>,
    pub macros: Arc<Macros>,
    pub nodes: Vec<Arc<Node>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Macro {
    pub file: String,
    pub line: usize,
    pub parameters: Vec<String>,
    /// A template that starts by giving the parameters their defaults.
    pub body: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Model,
    Seed,
    Snapshot,
    Source,
    Test,
}

/// Where dbt would put a table, which is the name that templates know it by.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub database: String,
    pub schema: String,
    pub identifier: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reference {
    Model { package: Option<String>, name: String, version: Option<String> },
    Source { source: String, table: String },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Node {
    pub kind: Kind,
    pub package: String,
    pub name: String,
    /// Its package, its folders and its name.
    pub fqn: Vec<String>,
    pub file: String,
    pub code: String,
    pub config: Map<String, Value>,
    /// What YAML says of it, such as `columns`, `source_name`, `version` or a generic test's `arguments`.
    pub properties: Value,
    pub place: Place,
    /// The asset that has its rows, or that a test is a check of.
    pub key: Option<AssetKey>,
    /// The ids of the nodes that it names.
    pub depends_on: Vec<String>,
    /// Why it cannot be built, or for a source, read.
    pub refusal: Option<String>,
}

impl Node {
    pub fn id(&self) -> String {
        let kind = json!(self.kind);
        let source = self.properties["source_name"].as_str().filter(|_| self.kind == Kind::Source);
        let version = self.version().map(|own| format!("v{own}"));
        let parts = [kind.as_str(), Some(&self.package), source, Some(&self.name), version.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(".")
    }

    pub fn version(&self) -> Option<&str> {
        self.properties["version"].as_str()
    }

    pub fn setting(&self, name: &str) -> &Value {
        self.config.get(name).unwrap_or(&Value::Null)
    }

    /// A setting that is text, or a list of it.
    pub fn list(&self, name: &str) -> Vec<&str> {
        match self.setting(name) {
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
            one => one.as_str().into_iter().filter(|own| !own.is_empty()).collect(),
        }
    }

    pub fn materialized(&self) -> &str {
        self.setting("materialized").as_str().unwrap_or_default()
    }

    pub fn is_microbatch(&self) -> bool {
        self.materialized() == "incremental" && self.setting("incremental_strategy") == "microbatch"
    }

    /// Whether each run adds to what it has stored.
    pub fn has_batches(&self) -> bool {
        self.kind == Kind::Snapshot
            || self.materialized() == "incremental" && !self.is_microbatch() && self.setting("full_refresh") != true
    }

    /// As `model` and `graph` give it.
    pub(super) fn described(&self) -> Value {
        let columns = self.properties["columns"].as_array().into_iter().flatten();
        let columns: Map<_, _> = columns.filter_map(|own| Some((own["name"].as_str()?.into(), own.clone()))).collect();
        let Place { database, schema, identifier } = &self.place;
        let mut all = self.properties.as_object().cloned().unwrap_or_default();
        let own = json!({
            "unique_id": self.id(), "resource_type": self.kind, "package_name": self.package, "name": self.name,
            "fqn": self.fqn, "original_file_path": self.file, "path": self.file.split_once('/').map(|own| own.1),
            "raw_code": self.code, "config": self.config, "columns": columns, "depends_on": { "nodes": self.depends_on },
            "database": database, "schema": schema, "alias": identifier, "identifier": identifier,
            "tags": self.list("tags"), "meta": self.config.get("meta").unwrap_or(&json!({})),
            "description": self.properties["description"].as_str().unwrap_or_default(), "version": self.version(),
        });
        all.extend(own.as_object().cloned().unwrap_or_default());
        all.into()
    }
}
