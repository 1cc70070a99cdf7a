//! A project in TypeScript: its snapshot, its declarations, and the code that each asset reaches.

mod analysis;
mod bundling;
mod load;
mod locations;
mod packages;
mod places;
mod snapshot;
mod strings;

use std::path::Path;

use async_trait::async_trait;
use itertools::Itertools;
use puppi_core::declare::deployment::{Config, Locations};
use puppi_core::declare::schema::Schema;
use puppi_core::sql_text::is_plain_name;
use puppi_core::{Digest, Result};
use puppi_runtime::Bundle;
use puppi_runtime::node::{LANGUAGE, sdk};
use serde_json::{Value, json};

use crate::frontend::{Folder, Frontend, Part, StartingSource};

const CONFIG_FILE: &str = "puppi.config.ts";
const DEFAULT_ENTRY: &str = "src/pipeline.ts";

pub struct TypeScript;

#[async_trait]
impl Frontend for TypeScript {
    fn language(&self) -> &'static str {
        LANGUAGE
    }

    fn config_file(&self) -> &'static str {
        CONFIG_FILE
    }

    fn locations(&self, root: &Path) -> Result<Locations> {
        locations::read(root)
    }

    async fn load(&self, folder: &Folder<'_>, earlier: &mut [Part]) -> Result<Option<Part>> {
        let (config, has) = (Part::config_of(earlier), |file| folder.root.join(file).is_file());
        let has_entry = |own: &Config| (own.entry.is_some() || has(DEFAULT_ENTRY)) && !load::has_none(folder.root, own);
        match has(CONFIG_FILE) || config.is_some_and(has_entry) {
            true => load::load(folder, config).await.map(Some),
            false => Ok(None),
        }
    }

    fn spell(&self, name: &str, value: &Value) -> String {
        format!("{name}: {},", spelt(value, 0))
    }

    fn spell_schema(&self, schema: &Schema) -> String {
        schema.to_typescript()
    }

    fn scaffold(&self, name: &str, source: Option<&StartingSource>) -> Vec<(&'static str, String)> {
        let config = format!(
            "import {{ defineConfig }} from \"@puppi/sdk\";\n\nexport default defineConfig({{ name: {} }});\n",
            json!(name)
        );
        let pipeline = source.map_or(include_str!("../../templates/pipeline.ts").into(), file_pipeline);
        let tsconfig = ("tsconfig.json", include_str!("../../templates/tsconfig.json").into());
        [vec![(CONFIG_FILE, config), (DEFAULT_ENTRY, pipeline)], self.editor_files(), vec![tsconfig]].concat()
    }

    fn editor_files(&self) -> Vec<(&'static str, String)> {
        vec![(sdk::TYPES_FILE, sdk::editor_types())]
    }

    fn complete(&self, bundle: Bundle, root: &Path) -> Result<Bundle> {
        bundling::completed(bundle, root)
    }

    fn named_strings(&self, file: &Path) -> Vec<(String, String)> {
        strings::named_strings(file)
    }

    fn package_digest(&self, root: &Path, name: &str) -> Option<Digest> {
        packages::package_digest(root, name)
    }

    fn lock_file_digest(&self, root: &Path) -> Option<Digest> {
        snapshot::lock_file_digest(root)
    }
}

fn file_pipeline(StartingSource { key, path, encoding, nulls, schema }: &StartingSource) -> String {
    let of_column = |(name, words): (&String, &Vec<String>)| {
        format!("{}: [{}]", json!(name), words.iter().map(|word| json!(word)).join(", "))
    };
    let nulls = (!nulls.is_empty()).then(|| format!(", nulls: {{ {} }}", nulls.iter().map(of_column).join(", ")));
    let file = match encoding.iter().map(|name| format!(", encoding: {}", json!(name))).chain(nulls).join("") {
        none if none.is_empty() => json!(path).to_string(),
        options => format!("{{ path: {}{options} }}", json!(path)),
    };
    let schema = schema.to_typescript().replace('\n', "\n  ");
    format!(
        "import {{ source }} from \"@puppi/sdk\";\n\nsource({{\n  key: \"{key}\",\n  file: {file},\n  {schema}\n}});\n"
    )
}

/// An object of objects has a line for each.
fn spelt(value: &Value, depth: usize) -> String {
    let Some(fields) = value.as_object() else { return value.to_string() };
    let name = |name: &String| if is_plain_name(name) { name.clone() } else { json!(name).to_string() };
    let mut each = fields.iter().map(|(own, value)| format!("{}: {}", name(own), spelt(value, depth + 1)));
    match fields.values().all(Value::is_object) {
        true => format!(
            "{{\n{}{}}}",
            each.map(|field| format!("{}{field},\n", "  ".repeat(depth + 1))).join(""),
            "  ".repeat(depth)
        ),
        false => format!("{{ {} }}", each.join(", ")),
    }
}
