//! A dbt project. Its models, seeds, snapshots and sources become assets, and its tests their checks.
//!
//! What cannot be honoured fails its own model if it could change rows, and is otherwise listed once.

mod assets;
mod checks;
mod config;
mod contract;
mod hooks;
mod nodes;
mod packages;
mod profile;
mod reach;
mod seeds;
mod sources;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::declare::deployment::{Config, Locations};
use puppi_core::wording::listed;
use puppi_core::{Error, Result};
use puppi_runtime::jinja::{self, Kind, LANGUAGE, Node, Renderer, Templates};
use serde_json::Value;

use self::assets::{Assets, Built};
use self::packages::Packages;
use self::profile::Profile;
pub use self::profile::derived_variable;
use crate::data_declaration::Declarer;
use crate::frontend::{Folder, Frontend, Part, StartingSource};

pub const CONFIG_FILE: &str = "dbt_project.yml";
/// Macros and SQL nest, and rendering and parsing them recurse.
const STACK_BYTES: usize = 128 << 20;

pub struct Dbt;

#[async_trait]
impl Frontend for Dbt {
    fn language(&self) -> &'static str {
        LANGUAGE
    }

    fn config_file(&self) -> &'static str {
        CONFIG_FILE
    }

    fn locations(&self, _: &Path) -> Result<Locations> {
        Ok(Locations::default())
    }

    async fn load(&self, folder: &Folder<'_>, earlier: &mut [Part]) -> Result<Option<Part>> {
        match folder.root.join(CONFIG_FILE).is_file() {
            true => load(folder, earlier).map(Some),
            false if *folder.arguments == Default::default() => Ok(None),
            false => Err(Error::usage("only a dbt project has vars and targets")),
        }
    }

    fn scaffold(&self, _: &str, _: Option<&StartingSource>) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

fn load(folder: &Folder<'_>, earlier: &mut [Part]) -> Result<Part> {
    let (left_out, profile) = (LeftOut::default(), Profile::read(folder)?);
    let packages = Packages::read(folder, &profile, &left_out)?;
    let parsed = nodes::parse(&packages, &folder.variable, &left_out)?;
    let (mut nodes, disabled) = (parsed.enabled, parsed.disabled);
    let declared = earlier.iter().flat_map(|part| &part.assets).map(|own| own.key.as_str()).collect_vec();
    let sources = sources::provide(&mut nodes, &declared, &profile);

    let shared = nodes.iter().map(|own| own.node.clone()).collect();
    let renderer = Renderer::new(Templates { nodes: shared, ..packages.renderer.templates().clone() });
    let keys = nodes.iter().filter_map(|own| own.node.key.as_ref()).map(|own| own.as_str().to_owned());
    let keys = keys.chain(declared.iter().map(ToString::to_string)).sorted().dedup().collect_vec();
    let (keys, sql) = (keys.iter().map(String::as_str).collect_vec(), folder.sql.in_dialect(profile.dialect));
    let declarer = Declarer { root: folder.root, language: LANGUAGE, keys: &keys, sql: &sql };
    let assets = Assets::new(&renderer, &declarer, &packages, &profile, &left_out);
    let (tests, others): (Vec<_>, Vec<_>) = nodes.iter().partition(|own| own.node.kind == Kind::Test);
    let (of_sources, tables): (Vec<_>, Vec<_>) = others.into_iter().partition(|own| own.node.kind == Kind::Source);
    let mut built: Vec<Built> = at_once(&tables, |own| assets.build(own)).into_iter().try_collect()?;
    let tests = checks::resolve(&tests, &renderer, &disabled, &left_out);
    let is_read = |key| {
        built.iter().any(|own| own.declared.asset.inputs.contains(key))
            || tests.iter().any(|own| own.reads.contains(key))
    };
    let files = std::mem::take(&mut *assets.files.lock());
    let read = sources
        .iter()
        .chain(files.values())
        .filter(|own| own.node.node.key.as_ref().is_some_and(is_read))
        .collect_vec();
    built.splice(0..0, read.into_iter().map(|own| assets.of_source(own)).collect::<Result<Vec<_>>>()?);

    let own = built.iter_mut().map(|own| &mut own.declared.asset);
    let mut all = earlier.iter_mut().flat_map(|part| &mut part.assets).chain(own).collect_vec();
    sources::describe(&of_sources, &mut all, &left_out);
    let rendered_tests = checks::attach(tests, &mut all, &assets);

    let of_tables = built.iter().map(|own| own.node.clone()).filter(|own| own.kind != Kind::Source);
    let nodes = of_tables.chain(of_sources.iter().map(|own| own.node.clone())).chain(rendered_tests).collect();
    let config = Part::config_of(earlier).cloned().unwrap_or_default();
    let mut part = Part {
        bundle: Some(jinja::bundle(&Templates { nodes, ..renderer.templates().clone() })?),
        config: Some(Config {
            name: config.name.or(Some(packages.root().name.clone())),
            dialect: profile.dialect,
            ..config
        }),
        sources: packages.sources.lock().clone(),
        unit_test_files: packages.root().properties.iter().map(|own| own.file.clone()).collect(),
        ..Part::default()
    };
    let mut places = Vec::new();
    for Built { declared, node, place, printed } in built {
        part.refused.extend(node.refusal.clone().map(|why| (declared.asset.key.clone(), why)));
        part.printed.extend(printed);
        part.add(declared);
        places.push(place);
    }
    part.printed = part.printed.into_iter().unique().collect();
    part.warnings.extend(left_out.warning());
    Ok(Part { locate: Some(Box::new(move |asset, word| places[asset].locate(word))), ..part })
}

/// What cannot be honoured and changes no row, and who has it.
#[derive(Default)]
struct LeftOut(Mutex<BTreeMap<String, Vec<String>>>);

impl LeftOut {
    fn add(&self, what: impl Into<String>, whose: &str) {
        self.0.lock().entry(what.into()).or_default().push(whose.into());
    }

    fn warning(&self) -> Option<String> {
        let all = self.0.lock();
        let lines =
            all.iter().map(|(what, whose)| format!("\n  {what}: {}", listed(whose.iter().sorted().dedup()))).join("");
        (!lines.is_empty()).then(|| format!("puppi leaves out these parts of the dbt project:{lines}"))
    }
}

/// On every core, with the results in order.
fn at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (work, cores) = (&work, std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        let start = |share| {
            let all = move || <[T]>::iter(share).map(work).collect_vec();
            (std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, all), all)
        };
        let threads = items.chunks(items.len().div_ceil(cores).max(16)).map(start).collect_vec();
        let finish = |thread: std::thread::ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|own| std::panic::resume_unwind(own))
        };
        threads.into_iter().flat_map(|(thread, here)| thread.map_or_else(|_| here(), finish)).collect()
    })
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A name or a number, as dbt would print it.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(own) => Some(own.clone()),
        Value::Bool(own) => Some(if *own { "True" } else { "False" }.into()),
        other => Some(other.to_string()),
    }
}

fn changed(node: &Arc<Node>, change: impl FnOnce(&mut Node)) -> Arc<Node> {
    let mut own = Node::clone(node);
    change(&mut own);
    own.into()
}
