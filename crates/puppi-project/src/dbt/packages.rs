//! The project and its packages, as files: their settings, macros, vars and YAML properties.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::{Context, Digest, Error, Result};
use puppi_runtime::jinja::{BUILT_IN, Block, Macros, Renderer, Templates, Variable, blocks};
use regex::Regex;
use serde_json::{Map, Value};

use super::profile::{IN_PROJECT_FILE, Profile};
use super::{CONFIG_FILE, LeftOut, at_once, config, items, text};
use crate::frontend::Folder;
use crate::working_tree::{entries, files_under, listing, locate_position, relative_path, text_of};
use crate::yaml;

/// Each setting that lists folders, and the folder that it stands for by default.
const PATHS: [(&str, &str); 6] = [
    ("model-paths", "models"),
    ("seed-paths", "seeds"),
    ("snapshot-paths", "snapshots"),
    ("test-paths", "tests"),
    ("macro-paths", "macros"),
    ("analysis-paths", "analyses"),
];

pub struct Packages<'a> {
    folder: &'a Path,
    /// The project itself comes first.
    pub all: Vec<Package>,
    /// It has no nodes.
    pub renderer: Renderer,
    /// Each `docs` block's text.
    pub docs: HashMap<String, String>,
    pub materializations: Vec<String>,
    pub sources: Mutex<BTreeMap<String, Digest>>,
}

pub struct Package {
    pub name: String,
    /// Its `dbt_project.yml`, rendered but for its vars and hooks.
    pub settings: Value,
    files: Vec<File>,
    pub properties: Vec<Properties>,
}

pub struct File {
    /// The default name of the folder that it is in, such as `models`.
    among: &'static str,
    /// From the project's folder, and from that one.
    pub path: String,
    pub within: String,
}

pub struct Properties {
    pub file: String,
    pub folders: Vec<String>,
    pub content: Value,
}

impl File {
    pub fn folders(&self) -> Vec<String> {
        self.within.split('/').dropping_back(1).map(String::from).collect()
    }

    pub fn stem(&self) -> &str {
        Path::new(&self.within).file_stem().and_then(|own| own.to_str()).unwrap_or_default()
    }

    fn is(&self, extensions: &[&str]) -> bool {
        self.path.rsplit_once('.').is_some_and(|(_, own)| extensions.iter().any(|one| own.eq_ignore_ascii_case(one)))
    }
}

impl Package {
    pub fn files<'a>(&'a self, among: &'a str, extensions: &'a [&str]) -> impl Iterator<Item = &'a File> {
        self.files.iter().filter(move |own| own.among == among && own.is(extensions))
    }
}

impl<'a> Packages<'a> {
    pub fn root(&self) -> &Package {
        &self.all[0]
    }

    /// A run tells when a file that was read has changed since.
    pub fn text(&self, file: &str) -> Result<String> {
        let text = text_of(self.folder, file)?;
        self.sources.lock().insert(file.into(), Digest::of(&text));
        Ok(text)
    }

    pub fn blocks(&self, file: &str) -> Result<Vec<Block>> {
        let text = self.text(file)?;
        blocks(file, &text).map_err(|line| {
            Error::project(format!("{file}: this block has no end")).at(Some(locate_position(file, &text, line, 1)))
        })
    }

    pub fn read(folder: &Folder<'a>, profile: &Profile, left_out: &LeftOut) -> Result<Self> {
        let vars = [(IN_PROJECT_FILE.into(), profile.vars.clone())].into();
        let (dialect, target, has_database) = (profile.dialect, profile.target.clone(), profile.has_database);
        let renderer = Renderer::new(Templates { dialect, target, has_database, vars, ..Templates::default() });
        let (all, docs, materializations, sources) = Default::default();
        let mut packages = Self { folder: folder.root, all, renderer, docs, materializations, sources };
        let mut wanted = Vec::new();
        packages.add("", &folder.variable, &mut wanted)?;
        let installed = packages.root().settings["packages-install-path"].as_str().unwrap_or("dbt_packages").to_owned();
        for path in
            entries(&folder.root.join(installed)).into_iter().flatten().filter(|own| own.join(CONFIG_FILE).is_file())
        {
            packages.add(&(relative_path(folder.root, &path) + "/"), &folder.variable, &mut wanted)?;
        }
        let is_there = |name: &str| packages.all.iter().any(|own| name.replace('-', "_").contains(&own.name));
        wanted
            .iter()
            .filter(|own| !is_there(own))
            .for_each(|own| left_out.add("packages that `dbt deps` has not installed", own));

        let (macros, root) = (packages.read_blocks()?.into(), packages.root());
        let order = |own: &Value| {
            Some((text(&own["macro_namespace"])?, items(&own["search_order"]).iter().filter_map(text).collect()))
        };
        let vars = packages.all.iter().map(|own| (own.name.clone(), packages.vars_of(own, &profile.vars)));
        packages.renderer = Renderer::new(Templates {
            root: root.name.clone(),
            vars: vars.collect(),
            dispatch: items(&root.settings["dispatch"]).iter().filter_map(order).collect(),
            macros,
            ..packages.renderer.templates().clone()
        });
        Ok(packages)
    }

    /// Adds the package in the folder `at`, and those that it names by a path. The others that it names are `wanted`.
    fn add(&mut self, at: &str, variable: &Variable, wanted: &mut Vec<String>) -> Result<()> {
        let read = |name: &str| {
            let file = format!("{at}{name}");
            let written = yaml::parse_as_dbt(&file, &self.text(&file)?)?;
            config::rendered(&written, &|own| self.renderer.setting(IN_PROJECT_FILE, own, variable))
                .map_err(|own| own.within(file))
        };
        let settings = read(CONFIG_FILE)?;
        let name = text(&settings["name"]).ok_or_else(|| Error::project(format!("{at}{CONFIG_FILE} has no `name`")))?;
        if name == BUILT_IN || self.all.iter().any(|own| own.name == name) {
            return Ok(());
        }
        let lists =
            ["packages.yml", "dependencies.yml"].into_iter().filter(|own| self.folder.join(at).join(own).is_file());
        let lists: Vec<_> = lists.map(read).try_collect()?;
        let mut files = Vec::new();
        for (setting, among) in PATHS {
            let paths =
                settings.get(setting).map_or(vec![among.into()], |own| items(own).iter().filter_map(text).collect());
            for path in paths.iter().map(|own| format!("{at}{}", own.trim_start_matches("./").trim_end_matches('/'))) {
                let found = files_under(self.folder, &path);
                self.sources.lock().extend([listing(&path, &found)]);
                let within = |file: &str| file.strip_prefix(&format!("{path}/")).unwrap_or(file).to_owned();
                files.extend(found.into_iter().map(|file| File { among, within: within(&file), path: file }));
            }
        }
        let in_yaml = files.iter().filter(|own| own.is(&["yml", "yaml"])).unique_by(|own| &own.path).collect_vec();
        let properties = at_once(&in_yaml, |own| {
            let content = yaml::parse_as_dbt(&own.path, &self.text(&own.path)?)?;
            Ok::<_, Error>(Properties { file: own.path.clone(), folders: own.folders(), content })
        });
        self.all.push(Package { name, settings, properties: properties.into_iter().try_collect()?, files });
        for entry in lists.iter().flat_map(|own| items(&own["packages"])) {
            wanted.extend(entry["package"].as_str().filter(|_| at.is_empty()).map(String::from));
            let Some(path) = entry["local"].as_str() else { continue };
            let failed = || format!("cannot find the package {path}");
            match self.folder.join(at).join(path).canonicalize() {
                Ok(found) => self.add(
                    format!("{}/", relative_path(self.folder, &found)).trim_start_matches('/'),
                    variable,
                    wanted,
                )?,
                Err(cause) if at.is_empty() => Err(cause).with_context(failed)?,
                // An installed package has left its own folder, and what it names is installed beside it.
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Takes the `docs` blocks and the materializations too.
    fn read_blocks(&mut self) -> Result<Macros> {
        let docs = Regex::new(r"(?s)\{%-?\s*docs\s+(\w+)\s*-?%\}(.*?)\{%-?\s*enddocs").context("cannot find docs")?;
        let (mut macros, mut described, mut materializations) = (Macros::new(), HashMap::new(), Vec::new());
        for package in self.all.iter().rev() {
            let own = macros.entry(package.name.clone()).or_default();
            let generic = package.files("tests", &["sql"]).filter(|own| own.within.starts_with("generic/"));
            for file in package.files("macros", &["sql"]).chain(generic) {
                for Block { keyword, name, content } in self.blocks(&file.path)? {
                    match keyword.as_str() {
                        "macro" => _ = own.insert(name, content),
                        "materialization" => materializations.push((package.name == self.root().name, name)),
                        _ => _ = own.insert(format!("test_{name}"), content),
                    }
                }
            }
            for file in package.files.iter().filter(|own| own.is(&["md"])) {
                described.extend(
                    docs.captures_iter(&self.text(&file.path)?)
                        .map(|own| (own[1].to_owned(), own[2].trim().to_owned())),
                );
            }
        }
        // Only the project itself can take the place of one of dbt's.
        (self.docs, self.materializations) =
            (described, materializations.into_iter().filter(|own| own.0).map(|own| own.1).collect());
        Ok(macros)
    }

    /// The package's own, then the project's, then those of the command line.
    fn vars_of(&self, package: &Package, given: &Map<String, Value>) -> Map<String, Value> {
        let layers = [package, self.root()]
            .into_iter()
            .flat_map(|own| [&own.settings["vars"], &own.settings["vars"][&package.name]]);
        layers
            .filter_map(Value::as_object)
            .chain([given])
            .flatten()
            .map(|(name, own)| (name.clone(), own.clone()))
            .collect()
    }
}

/// For a file that is shown beside an error.
pub fn shown(root: &Path, file: &str) -> Arc<str> {
    text_of(root, file).unwrap_or_default().into()
}
