//! What every language does to declare assets.

use std::collections::BTreeMap;
use std::path::Path;

use async_trait::async_trait;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::deployment::{Config, Locations};
use puppi_core::declare::schema::Schema;
use puppi_core::{AssetKey, Digest, Result, SourceLocation};
use puppi_runtime::Bundle;
use puppi_runtime::jinja::Variable;
use puppi_sql::Sql;
use serde_json::{Value, json};

use crate::data_declaration::Declared;

#[async_trait]
pub trait Frontend: Sync {
    /// The name that its assets, and the runtime that runs their functions, go by.
    fn language(&self) -> &'static str;

    /// The file that marks a project's folder, and holds its settings.
    fn config_file(&self) -> &'static str;

    /// Reads `catalog` and `storage` from the config file. Every command asks, so it runs none of the user's code.
    fn locations(&self, root: &Path) -> Result<Locations>;

    /// What the folder declares in this language, if anything. The language of its config file is the first to load.
    async fn load(&self, folder: &Folder<'_>, earlier: &mut [Part]) -> Result<Option<Part>>;

    /// An option, ready to paste into a declaration.
    fn spell(&self, name: &str, value: &Value) -> String {
        crate::yaml::spell(&json!({ name: value })).trim_end().to_owned()
    }

    fn spell_schema(&self, schema: &Schema) -> String {
        self.spell("schema", &schema.to_options())
    }

    /// The files of a new project, by their paths. The first two must not exist yet.
    fn scaffold(&self, name: &str, source: Option<&StartingSource>) -> Vec<(&'static str, String)>;

    /// The files that tell editors about the SDK. A deploy refreshes those that the project has.
    fn editor_files(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// A stored bundle with what was left out of it, as the working tree has that now.
    fn complete(&self, bundle: Bundle, _root: &Path) -> Result<Bundle> {
        Ok(bundle)
    }

    /// Each string that a file which was left out gives a name to, with that name. Any of them may be a secret.
    fn named_strings(&self, _file: &Path) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Fingerprints an installed package. With `None`, no run skips an asset that uses it.
    fn package_digest(&self, _root: &Path, _name: &str) -> Option<Digest> {
        None
    }

    fn lock_file_digest(&self, _root: &Path) -> Option<Digest> {
        None
    }
}

/// A project that is being loaded.
pub struct Folder<'a> {
    pub root: &'a Path,
    /// An empty folder, three levels below the root.
    pub scratch: &'a Path,
    pub sql: &'a Sql,
    pub arguments: &'a Arguments,
    pub variable: Variable,
}

/// What a command gives to the templates of a project.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Arguments {
    /// Names and values, as YAML.
    pub vars: Option<String>,
    pub target: Option<String>,
}

/// What a project declares in one language.
#[derive(Default)]
pub struct Part {
    /// The project's, as far as this language and those before it say.
    pub config: Option<Config>,
    pub assets: Vec<Asset>,
    pub locate: Option<Locate>,
    /// The code that its runtime runs.
    pub bundle: Option<Bundle>,
    /// The files that it was made from, by their path from the project's folder.
    pub sources: BTreeMap<String, Digest>,
    /// The variables that the code names.
    pub variables: Vec<String>,
    /// What the code printed while it loaded.
    pub printed: Vec<String>,
    pub warnings: Vec<String>,
    /// The assets that no attempt can build, and why.
    pub refused: Vec<(AssetKey, String)>,
    /// The YAML files outside `tests` that may have unit tests.
    pub unit_test_files: Vec<String>,
}

impl Part {
    pub fn config_of(parts: &[Self]) -> Option<&Config> {
        parts.iter().rev().find_map(|part| part.config.as_ref())
    }

    pub(crate) fn add(&mut self, Declared { asset, source, warning }: Declared) {
        self.assets.push(asset);
        self.sources.extend(source);
        self.warnings.extend(warning);
    }
}

/// The source of a project that is started from a file.
pub struct StartingSource {
    pub key: AssetKey,
    pub path: String,
    pub encoding: Option<String>,
    /// By column.
    pub nulls: BTreeMap<String, Vec<String>>,
    pub schema: Schema,
}

impl StartingSource {
    /// Its `file` option.
    pub(crate) fn file(&self) -> Value {
        let nulls = (!self.nulls.is_empty()).then(|| ("nulls", json!(self.nulls)));
        match self.encoding.iter().map(|own| ("encoding", json!(own))).chain(nulls).collect::<Vec<_>>() {
            none if none.is_empty() => json!(self.path),
            more => [("path", json!(self.path))].into_iter().chain(more).collect(),
        }
    }
}

/// Where a word stands in the declaration of the asset at a position.
pub type Locate = Box<dyn Fn(usize, &str) -> Option<SourceLocation> + Send + Sync>;
