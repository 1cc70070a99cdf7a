//! Loading a project's TypeScript: its config, its declarations, and the fingerprints of their code.

use std::path::Path;

use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::CheckKind;
use puppi_core::declare::deployment::Config;
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::fingerprint::{Fingerprint, Version2};
use puppi_core::declare::options::OptionError;
use puppi_core::{Context, Digest, Error, ErrorKind, Result};
use puppi_runtime::cache;
use puppi_runtime::node::{self, LANGUAGE, sdk};
use puppi_sql::Sql;
use serde_json::json;

use super::analysis::{Analysis, Declared, Fingerprints};
use super::places::{locate, place};
use super::snapshot::Snapshot;
use super::{CONFIG_FILE, DEFAULT_ENTRY, bundling, locations};
use crate::contract::{self, Expanded};
use crate::declaration::{Declaration, NOT_IN_CHECKED, NOT_IN_ROWS, NOT_IN_VERSION_1, Site, function_text};
use crate::frontend::{Folder, Part};
use crate::options;
use crate::working_tree::locate_word;

/// What the worker says once the code has loaded.
#[derive(serde::Deserialize)]
struct Described {
    declarations: Vec<Declaration>,
    /// For each time that top-level code read the clock, the network or the like, the calls that led to it.
    volatile: Vec<Vec<Site>>,
}

/// `given` is the config of a project that has it in another language.
pub async fn load(&Folder { root, scratch, sql, .. }: &Folder<'_>, given: Option<&Config>) -> Result<Part> {
    let config_code = given.is_none().then(|| Snapshot::take(root, &root.join(CONFIG_FILE))).transpose()?;
    config_code.iter().try_for_each(|own| Analysis::new(own).check_imports())?;
    sdk::write(scratch)?;
    let mut worker = node::start(root, scratch).await?;
    let mut printed = Vec::new();
    let mut evaluate = async |snapshot: &Snapshot, command: &str| {
        let bundle = bundling::bundle(snapshot);
        cache::write_modules(&bundle, scratch)?;
        let value = worker.load(json!({ "type": command, "url": format!("./{}", bundle.entry) }), &mut printed).await;
        let refuse = |error: Error| {
            Error { kind: ErrorKind::Project, ..error }.within(format!("{} does not load", snapshot.modules[0].path))
        };
        Ok::<_, Error>((value.map_err(refuse)?, bundle))
    };

    let config = match &config_code {
        Some(code) => config_from(&evaluate(code, "config").await?.0, code, root)?,
        None => given.cloned().unwrap_or_default(),
    };
    if has_none(root, &config) {
        let sources = config_code.iter().flat_map(Snapshot::sources).collect();
        return Ok(Part { config: Some(config), sources, printed, ..Part::default() });
    }
    let snapshot = Snapshot::take(root, &entry(root, &config)?)?;
    let analysis = Analysis::new(&snapshot);
    analysis.check_imports()?;
    let (described, bundle) = evaluate(&snapshot, "declarations").await?;
    let Described { declarations, volatile } =
        serde_json::from_value(described).context("cannot read the declarations")?;
    let (keys, sql) = (declarations.iter().filter_map(Declaration::key).collect_vec(), sql.in_dialect(config.dialect));
    let expand = |own| contract::expand(own, root, &keys, &sql).map_err(|error| refusal(own, &snapshot, error));
    let contracts: Vec<_> = declarations.iter().map(expand).try_collect()?;
    let (assets, variables) = (
        assets(&snapshot, &analysis.of(&declarations), &declarations, &contracts, &volatile, &sql)?,
        analysis.variables(),
    );
    drop(analysis);
    Ok(Part {
        config: Some(config),
        assets,
        bundle: Some(crate::ignored::leave_out(
            bundle,
            root,
            snapshot.modules.iter().map(|(name, own)| (name, &own.path)),
        )),
        sources: config_code
            .iter()
            .flat_map(Snapshot::sources)
            .chain(snapshot.sources())
            .chain(contracts.iter().flatten().map(|own| own.source.clone()))
            .collect(),
        warnings: contracts.into_iter().filter_map(|own| own?.warning).collect(),
        variables,
        printed,
        locate: Some(Box::new(move |asset, word| locate(&declarations[asset], &snapshot, word))),
        ..Part::default()
    })
}

/// Whether the project declares its assets in Python, and not in TypeScript too.
pub fn has_none(root: &Path, config: &Config) -> bool {
    let is_named = config.entry.as_ref().is_some_and(|entry| !entry.ends_with(".py"));
    !is_named && !root.join(DEFAULT_ENTRY).is_file() && crate::python::entry(root, config).is_some()
}

fn config_from(exported: &serde_json::Value, code: &Snapshot, root: &Path) -> Result<Config> {
    if !exported.is_object() {
        let error = Error::project("it exports no config").hint("write `export default defineConfig({})`");
        return Err(error.within(CONFIG_FILE));
    }
    let (config, locations) = options::config(exported, &[]).map_err(|OptionError { error, word }| {
        Error { kind: ErrorKind::Project, ..error }
            .within(CONFIG_FILE)
            .at(word.and_then(|word| locate_word(CONFIG_FILE, &code.modules[0].source, 0, &word)))
    })?;
    if locations == locations::read(root)? { Ok(config) } else { Err(locations::computed()) }
}

fn entry(root: &Path, config: &Config) -> Result<std::path::PathBuf> {
    let entry = config.entry.as_deref().filter(|entry| !entry.ends_with(".py")).unwrap_or(DEFAULT_ENTRY);
    root.join(entry).canonicalize().map_err(|cause| {
        Error::project(format!("cannot read {entry}: {cause}"))
            .hint(format!("declare assets there, or set `entry` in {CONFIG_FILE}"))
    })
}

fn refusal(declaration: &Declaration, snapshot: &Snapshot, OptionError { error, word }: OptionError) -> Error {
    declaration.refusal(error).at(word.and_then(|word| locate(declaration, snapshot, &word)))
}

fn assets(
    snapshot: &Snapshot,
    declared: &Declared,
    declarations: &[Declaration],
    contracts: &[Option<Expanded>],
    volatile: &[Vec<Site>],
    sql: &Sql,
) -> Result<Vec<Asset>> {
    // A read that was traced to no place could be any asset's.
    let (is_untraced, volatile) =
        (volatile.iter().any(Vec::is_empty), declared.statements_at(volatile.iter().flatten()));
    let [mut whole, mut checked, mut rows] = [NOT_IN_VERSION_1, NOT_IN_CHECKED, NOT_IN_ROWS]
        .map(|left_out| Fingerprints::new(declared, &volatile, left_out));
    let asset = |(declaration, contract): (&Declaration, &Option<Expanded>)| {
        let in_full = contract.as_ref().map_or(declaration, |own| &own.declaration);
        let named = declared.named_inputs(declaration, &declaration.functions());
        let mut asset =
            options::asset(in_full, LANGUAGE, &named, sql).map_err(|error| refusal(declaration, snapshot, error))?;
        asset.declaration = declaration.digest(NOT_IN_VERSION_1);
        asset.declared_at = place(declaration, snapshot);
        // The inputs that SQL and `deps` name are among the declared values. Those that only checks read cannot change rows.
        let read_by_run = declared.named_inputs(declaration, function_text(&declaration.options["run"]).as_slice());
        // The project's dialect changes rows as the asset's own does. The default leaves a fingerprint as it always was.
        let is_inherited = asset.dialect != Dialect::default() && declaration.options["dialect"].is_null();
        let dialect = (is_inherited && asset.has_sql()).then(|| format!("{:?}", asset.dialect));
        let values = |left_out, inputs: Vec<&str>| {
            Digest::of_value(&(in_full.digest(left_out), inputs.into_iter().chain(dialect.as_deref()).collect_vec()))
        };
        let inputs = || asset.inputs.iter().map(|input| input.as_str()).collect();
        let reach = checked.asset(declaration, values(NOT_IN_CHECKED, inputs()));
        let of_rows = rows
            .asset(declaration, values(NOT_IN_ROWS, read_by_run.iter().map(String::as_str).sorted().dedup().collect()));
        asset.code = Fingerprint {
            version_1: whole.asset(declaration, values(NOT_IN_VERSION_1, inputs())).digest,
            version_2: Some(Version2 { rows: of_rows.digest, checked: reach.digest }),
        };
        if asset.has_code() {
            asset.always |= is_untraced || reach.is_volatile;
            asset.packages = Some(reach.packages.into_iter().collect());
        }
        for check in &mut asset.checks {
            if let CheckKind::Custom { code } = &mut check.kind {
                let function =
                    function_text(&declaration.options["checks"]["custom"][&check.name]["run"]).unwrap_or_default();
                *code = whole.check(declaration, &check.name, function).unwrap_or(reach.digest);
            }
        }
        Ok(asset)
    };
    declarations.iter().zip(contracts).map(asset).collect()
}
