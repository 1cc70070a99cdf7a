//! A project of SQL files: `puppi.yml` has its settings, sources and destinations, and `models/` a file for each model.

mod model_file;
pub mod scaffold;
pub mod settings;

use std::path::Path;

use async_trait::async_trait;
use itertools::Itertools;
use puppi_core::declare::asset::Role;
use puppi_core::declare::deployment::Locations;
use puppi_core::{Digest, Result};

use self::settings::{CONFIG_FILE, Settings};
use crate::data_declaration::Declarer;
use crate::frontend::{Folder, Frontend, Part, StartingSource};
use crate::working_tree::{files_under, listing};

const MODELS: &str = "models";

pub struct SqlFiles;

#[async_trait]
impl Frontend for SqlFiles {
    fn language(&self) -> &'static str {
        "sql"
    }

    fn config_file(&self) -> &'static str {
        CONFIG_FILE
    }

    fn locations(&self, root: &Path) -> Result<Locations> {
        Ok(Settings::read(root)?.map(|own| own.locations()).transpose()?.unwrap_or_default())
    }

    async fn load(&self, &Folder { root, sql, .. }: &Folder<'_>, earlier: &mut [Part]) -> Result<Option<Part>> {
        let Some(settings) = Settings::read(root)? else { return Ok(None) };
        let config = settings.config(Part::config_of(earlier))?;
        let mut declarations = settings.declarations("sources", Role::Source)?;
        let mut part = Part { sources: [(CONFIG_FILE.into(), Digest::of(&*settings.text))].into(), ..Part::default() };
        // In a dbt project, those files are dbt's.
        if !root.join(crate::dbt::CONFIG_FILE).is_file() {
            let files = files_under(root, MODELS);
            part.sources.extend([listing(MODELS, &files)]);
            for file in files.iter().filter(|file| file.to_lowercase().ends_with(".sql")) {
                let (options, place) = model_file::read(root, file, sql)?;
                part.sources.insert(file.clone(), Digest::of(&*place.text));
                declarations.push((Role::Model, options, place));
            }
        }
        declarations.extend(settings.declarations("destinations", Role::Destination)?);

        let known = earlier.iter().flat_map(|part| &part.assets).map(|own| own.key.as_str());
        let keys = declarations.iter().filter_map(|(_, options, _)| options["key"].as_str()).chain(known).collect_vec();
        let sql = &sql.in_dialect(settings.dialect()?.unwrap_or(config.dialect));
        let declarer = Declarer { root, language: self.language(), keys: &keys, sql };
        for (role, options, place) in &declarations {
            let mut declared = declarer.declare(*role, options, place)?;
            if *role == Role::Model {
                (declared.asset.labels, declared.asset.declared_at) =
                    (vec![format!("path:{}", place.file)], place.file.clone());
            }
            part.add(declared);
        }
        let locate = move |asset: usize, word: &str| declarations[asset].2.locate(word);
        Ok(Some(Part { config: Some(config), locate: Some(Box::new(locate)), ..part }))
    }

    fn scaffold(&self, name: &str, source: Option<&StartingSource>) -> Vec<(&'static str, String)> {
        [scaffold::files(name, source), self.editor_files()].concat()
    }

    fn editor_files(&self) -> Vec<(&'static str, String)> {
        vec![(scaffold::SCHEMA_FILE, include_str!("../../templates/puppi.schema.json").into())]
    }
}
