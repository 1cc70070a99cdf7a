//! From a working tree to a manifest and its code. A project that does not load is refused whole.

use std::path::Path;

use itertools::Itertools;
use puppi_core::declare::asset::{Asset, Producer};
use puppi_core::declare::check::CheckKind;
use puppi_core::declare::deployment::{Config, Manifest};
use puppi_core::declare::graph::{Graph, GraphError};
use puppi_core::{Context, Digest, Error, ErrorKind, Result};
use puppi_runtime::node::Worker;
use puppi_runtime::node::bundle::{Bundle, write_sdk};
use serde_json::json;

use super::analysis::{Analysis, Declared, Fingerprints};
use super::declaration::{Declaration, Site, function_text, locate_word};
use super::snapshot::{Snapshot, lock_file_digest};
use super::{CONFIG_FILE, bundling};
use crate::Inspector;
use crate::clash::clash;
use crate::options::{self, OptionError};

const DEFAULT_ENTRY: &str = "src/pipeline.ts";

pub struct Loaded {
    pub manifest: Manifest,
    pub bundle: Bundle,
    /// What the code printed while it loaded.
    pub printed: Vec<String>,
}

/// What the worker says once the code has loaded.
#[derive(serde::Deserialize)]
struct Described {
    declarations: Vec<Declaration>,
    /// For each time that top-level code read the clock, the network or the like, the calls that led to it.
    volatile: Vec<Vec<Site>>,
}

/// `scratch` must be an empty folder three levels below `root`.
pub async fn load(root: &Path, scratch: &Path, inspector: &dyn Inspector) -> Result<Loaded> {
    let config_code = Snapshot::take(root, &root.join(CONFIG_FILE))?;
    Analysis::new(&config_code).check_imports()?;
    write_sdk(scratch)?;
    let mut worker = Worker::start(root, scratch).await?;
    let mut printed = Vec::new();
    let mut evaluate = async |snapshot: &Snapshot, command: &str| {
        let bundle = bundling::bundle(snapshot);
        bundle.write_modules(scratch)?;
        let value = worker.load(json!({ "type": command, "url": format!("./{}", bundle.entry) }), &mut printed).await;
        let refuse = |error: Error| {
            Error { kind: ErrorKind::Project, ..error }.within(format!("{} does not load", snapshot.modules[0].path))
        };
        Ok::<_, Error>((value.map_err(refuse)?, bundle))
    };

    let (config, _) = evaluate(&config_code, "config").await?;
    let (config, locations) = options::config(&config).map_err(|OptionError { error, word }| {
        Error { kind: ErrorKind::Project, ..error }
            .within(CONFIG_FILE)
            .at(word.and_then(|word| locate_word(&config_code.modules[0], 0, &word)))
    })?;
    if locations != super::locations(root)? {
        return Err(crate::typescript::locations::computed());
    }
    let snapshot = Snapshot::take(root, &entry(root, &config)?)?;
    let analysis = Analysis::new(&snapshot);
    analysis.check_imports()?;
    let (declarations, bundle) = evaluate(&snapshot, "declarations").await?;
    let Described { declarations, volatile } =
        serde_json::from_value(declarations).context("cannot read the declarations")?;
    let bundle = bundling::without_ignored(bundle, root, &snapshot);

    let manifest = Manifest {
        assets: graph(&snapshot, &analysis.of(&declarations), &declarations, &volatile, inspector)?,
        config,
        code: bundle.digest(),
        sources: config_code.sources().chain(snapshot.sources()).collect(),
        lock_file: lock_file_digest(root),
        variables: analysis.variables(),
        left_out: bundle.left_out.values().cloned().collect(),
    };
    Ok(Loaded { manifest, bundle, printed })
}

fn entry(root: &Path, config: &Config) -> Result<std::path::PathBuf> {
    let entry = config.entry.as_deref().unwrap_or(DEFAULT_ENTRY);
    root.join(entry).canonicalize().map_err(|cause| {
        Error::project(format!("cannot read {entry}: {cause}"))
            .hint(format!("declare assets there, or set `entry` in {CONFIG_FILE}"))
    })
}

fn graph(
    snapshot: &Snapshot,
    declared: &Declared,
    declarations: &[Declaration],
    volatile: &[Vec<Site>],
    inspector: &dyn Inspector,
) -> Result<Graph> {
    // A read that was traced to no place could be any asset's.
    let (is_untraced, volatile) =
        (volatile.iter().any(Vec::is_empty), declared.statements_at(volatile.iter().flatten()));
    let mut fingerprints = Fingerprints::new(declared, &volatile);
    let asset = |declaration: &Declaration| {
        let refuse = |OptionError { error, word }| {
            let subject = declaration.key().map_or("an asset".into(), |key| format!("\"{key}\""));
            Error { kind: ErrorKind::Project, ..error }
                .within(subject)
                .at(word.and_then(|word| declaration.locate(snapshot, &word)))
        };
        let mut asset = options::asset(declaration, &declared.named_inputs(declaration), inspector).map_err(refuse)?;
        asset.declared_at = declaration.place(snapshot);
        let reach = fingerprints.asset(declaration, Digest::of_value(&(asset.declaration, &asset.inputs)));
        asset.code = reach.digest;
        if asset.has_code() {
            asset.always |= is_untraced || reach.is_volatile;
            asset.packages = Some(reach.packages.into_iter().collect());
        }
        for check in &mut asset.checks {
            if let CheckKind::Custom { code } = &mut check.kind {
                let function =
                    function_text(&declaration.options["checks"]["custom"][&check.name]["run"]).unwrap_or_default();
                *code = fingerprints.check(declaration, &check.name, function).unwrap_or(asset.code);
            }
        }
        Ok(asset)
    };
    let assets: Vec<Asset> = declarations.iter().map(asset).collect::<Result<_>>()?;
    let graph = Graph::new(&assets).map_err(|error| {
        let at = |asset: usize, word: &str| declarations[asset].locate(snapshot, word);
        match error {
            GraphError::Duplicate { first, second } => {
                Error::project(format!("the key \"{}\" is declared twice", assets[first].key))
                    .hint(format!("it was first declared at {}; rename one of them", assets[first].declared_at))
                    .at(at(second, "key"))
            }
            GraphError::UnknownInput { asset, input } => {
                let others = assets.iter().map(|other| &other.key).filter(|key| **key != assets[asset].key);
                let how = if matches!(assets[asset].producer, Producer::Sql(_)) { "selects from" } else { "reads" };
                Error::project(format!("\"{}\" {how} \"{input}\", and there is no such asset", assets[asset].key))
                    .hint("declare it, or import the file that does")
                    .suggest(input.as_str(), others)
                    .at(at(asset, input.as_str()))
            }
            GraphError::ReadsDestination { asset, input } => {
                Error::project(format!("\"{}\" reads \"{input}\", which is a destination", assets[asset].key))
                    .hint("read the asset that it delivers")
                    .at(at(asset, input.as_str()))
            }
            GraphError::Cycle(cycle) => {
                let path = cycle.iter().chain(&cycle[..1]).map(|asset| &assets[*asset].key).join(" → ");
                Error::project(format!("these assets read each other in a cycle: {path}"))
                    .hint("remove one of these inputs")
                    .at(at(cycle[0], assets[cycle[1 % cycle.len()]].key.as_str()))
            }
        }
    })?;
    for (asset, declaration) in assets.iter().zip(declarations) {
        if let Producer::Delivery(to) = &asset.producer
            && let Some(clash) = clash(&graph, asset, to, inspector)
        {
            let (place, hint) = (to.place(), "give it a place of its own, or unite the inputs in one model");
            let error = Error::project(format!("\"{}\" delivers to {place}, {clash}", asset.key)).hint(hint);
            return Err(error.at(declaration.locate(snapshot, &place)));
        }
    }
    Ok(graph)
}
