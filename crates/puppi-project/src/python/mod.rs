//! The assets that a project declares in Python. Its settings are in another language's config file.

mod load;
mod names;

use std::path::Path;
use std::sync::LazyLock;

use async_trait::async_trait;
use itertools::Itertools;
use puppi_core::Result;
use puppi_core::declare::deployment::{Config, Locations};
use puppi_runtime::Bundle;
use puppi_runtime::python::LANGUAGE;
use regex::Regex;
use serde_json::{Value, json};

use crate::frontend::{Folder, Frontend, Part, StartingSource};
use crate::sql::{SqlFiles, scaffold};
use crate::{ignored, working_tree};

const DEFAULT_ENTRY: &str = "src/pipeline.py";

pub struct Python;

/// The module that declares the project's Python assets, if it has any.
pub fn entry<'a>(root: &Path, config: &'a Config) -> Option<&'a str> {
    let named = config.entry.as_deref().filter(|entry| entry.ends_with(".py"));
    named.map(|entry| entry.trim_start_matches("./")).or(root.join(DEFAULT_ENTRY).is_file().then_some(DEFAULT_ENTRY))
}

#[async_trait]
impl Frontend for Python {
    fn language(&self) -> &'static str {
        LANGUAGE
    }

    fn config_file(&self) -> &'static str {
        SqlFiles.config_file()
    }

    fn locations(&self, root: &Path) -> Result<Locations> {
        SqlFiles.locations(root)
    }

    async fn load(&self, folder: &Folder<'_>, earlier: &mut [Part]) -> Result<Option<Part>> {
        let Some(config) = Part::config_of(earlier) else { return Ok(None) };
        let Some(entry) = entry(folder.root, config) else { return Ok(None) };
        let known = earlier.iter().flat_map(|part| &part.assets).map(|own| own.key.as_str()).collect_vec();
        load::load(folder, entry, config.dialect, &known).await.map(Some)
    }

    fn spell(&self, name: &str, value: &Value) -> String {
        let options = names::in_python(&json!({ name: value }));
        options.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={},", spelt(value, 0))).join("")
    }

    fn scaffold(&self, name: &str, source: Option<&StartingSource>) -> Vec<(&'static str, String)> {
        let pipeline = source.map_or(include_str!("../../templates/pipeline.py").into(), |source| {
            let options = [
                self.spell("key", &json!(source.key)),
                self.spell("file", &source.file()),
                self.spell_schema(&source.schema),
            ];
            format!("from puppi import source\n\nsource(\n    {}\n)\n", options.join("\n").replace('\n', "\n    "))
        });
        [vec![(self.config_file(), scaffold::config(name)), (DEFAULT_ENTRY, pipeline)], SqlFiles.editor_files()]
            .concat()
    }

    fn complete(&self, mut bundle: Bundle, root: &Path) -> Result<Bundle> {
        for (name, path) in &bundle.left_out {
            let text = working_tree::read(&root.join(path)).map_err(|cause| ignored::unreadable(path, cause))?;
            bundle.modules.insert(name.clone(), text);
        }
        Ok(bundle)
    }

    fn named_strings(&self, file: &Path) -> Vec<(String, String)> {
        static NAMED: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(
                r#"(\w+)["']?\s*(?::\s*[\w\[\]]+\s*=|[=:])\s*\(?\s*[rbu]?(?:"""([^"]+)|"([^"\n]+)"|'([^'\n]+)')"#,
            )
            .ok()
        });
        let is_python = file.extension().is_some_and(|own| own == "py");
        let text = working_tree::read(file).ok().filter(|_| is_python).unwrap_or_default();
        let found = NAMED.iter().flat_map(|named| named.captures_iter(&text)).map(|found| found.extract());
        found.map(|(_, [name, value])| (name.to_owned(), value.to_owned())).collect()
    }
}

/// A dict has a line for each member, unless it is a small one inside another.
fn spelt(value: &Value, depth: usize) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(yes) => if *yes { "True" } else { "False" }.into(),
        Value::Array(items) => format!("[{}]", items.iter().map(|item| spelt(item, depth + 1)).join(", ")),
        Value::Object(members) => {
            let mut each = members.iter().map(|(name, value)| format!("{}: {}", json!(name), spelt(value, depth + 1)));
            match depth == 0 || members.values().all(Value::is_object) {
                true => format!(
                    "{{\n{}{}}}",
                    each.map(|own| format!("{}{own},\n", "    ".repeat(depth + 1))).join(""),
                    "    ".repeat(depth)
                ),
                false => format!("{{{}}}", each.join(", ")),
            }
        }
        other => other.to_string(),
    }
}
