//! Loading a project's Python: its declarations, and the fingerprints of their code.

use std::collections::BTreeMap;
use std::sync::Arc;

use heck::ToSnakeCase;
use itertools::Itertools;
use puppi_core::declare::check::CheckKind;
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::fingerprint::{Fingerprint, Version2};
use puppi_core::declare::options::OptionError;
use puppi_core::{Context, Digest, Error, ErrorKind, Result};
use puppi_runtime::Bundle;
use puppi_runtime::python::{self, IMPORTS_FILE, LANGUAGE};
use serde::Deserialize;
use serde_json::{Value, json};

use super::names;
use crate::data_declaration::Place;
use crate::declaration::{Declaration, NOT_IN_CHECKED, NOT_IN_ROWS, NOT_IN_VERSION_1};
use crate::frontend::{Folder, Part};
use crate::working_tree::text_of;
use crate::{contract, ignored, options};

/// What the worker says once the code has loaded.
#[derive(Deserialize)]
struct Described {
    assets: Vec<DescribedAsset>,
    /// The text of each of the project's modules that the code can import, by its path.
    modules: BTreeMap<String, String>,
    variables: Vec<String>,
    imports: Value,
}

#[derive(Deserialize)]
struct DescribedAsset {
    declaration: Declaration,
    file: String,
    line: usize,
    /// The inputs that its functions name, and those of them that `run` does.
    named: Vec<String>,
    named_by_run: Vec<String>,
    /// Digests of the code that can change its rows, of that and its checks', and of each custom check's.
    rows: String,
    checked: String,
    checks: BTreeMap<String, String>,
    /// Whether that code reads what changes by itself, such as the clock.
    volatile: bool,
}

pub async fn load(
    &Folder { root, scratch, sql, .. }: &Folder<'_>,
    entry: &str,
    dialect: Dialect,
    known: &[&str],
) -> Result<Part> {
    text_of(root, entry)?;
    let mut part = Part::default();
    let left_out =
        json!([NOT_IN_ROWS, NOT_IN_CHECKED].map(|all| all.iter().map(|name| name.to_snake_case()).collect_vec()));
    let described = python::describe(root, scratch, entry, left_out, &mut part.printed).await;
    let described = described
        .map_err(|error| Error { kind: ErrorKind::Project, ..error }.within(format!("{entry} does not load")))?;
    let Described { assets, modules, variables, imports } =
        serde_json::from_value(described).context("cannot read the declarations")?;
    let texts: BTreeMap<_, Arc<str>> = modules.iter().map(|(path, text)| (path, text.as_str().into())).collect();
    let keys = assets.iter().filter_map(|own| own.declaration.key()).chain(known.iter().copied()).collect_vec();
    let (sql, mut places) = (sql.in_dialect(dialect), Vec::new());

    for described in &assets {
        let DescribedAsset { declaration: as_typed, file, line, .. } = described;
        let text = texts.get(file).cloned().unwrap_or_default();
        let start = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let place = Place { file: file.clone(), text, start };
        let refusal = |error| {
            let OptionError { error, word } = names::reworded(error, &as_typed.options);
            as_typed.refusal(error).at(word.and_then(|word| place.locate(&word)))
        };
        let options = names::from_python(&as_typed.options);
        let given = Declaration { role: as_typed.role, options, asked: as_typed.asked.clone(), sites: Vec::new() };
        let expanded = contract::expand(&given, root, &keys, &sql).map_err(refusal)?;
        let in_full = expanded.as_ref().map_or(&given, |own| &own.declaration);
        let mut asset = options::asset(in_full, LANGUAGE, &described.named, &sql).map_err(refusal)?;
        asset.declaration = as_typed.digest(NOT_IN_VERSION_1);
        asset.declared_at = format!("{file}:{line}");
        let has_code = asset.has_code();
        let digest = |left_out, code: &String, inputs| {
            Digest::of_value(&(in_full.digest(left_out), asset.dialect, has_code.then_some(code), inputs))
        };
        let (rows, checked) = (
            digest(NOT_IN_ROWS, &described.rows, &described.named_by_run),
            digest(NOT_IN_CHECKED, &described.checked, &described.named),
        );
        asset.code = Fingerprint { version_1: checked, version_2: Some(Version2 { rows, checked }) };
        asset.always |= has_code && described.volatile;
        // An attempt notes its packages among the files that it read.
        asset.packages = Some(Vec::new());
        for check in &mut asset.checks {
            if let CheckKind::Custom { code } = &mut check.kind {
                *code = Digest::of_value(&described.checks.get(&check.name));
            }
        }
        part.assets.push(asset);
        part.sources.extend(expanded.iter().map(|own| own.source.clone()));
        part.warnings.extend(expanded.and_then(|own| own.warning));
        places.push(place);
    }
    part.sources.extend(modules.iter().map(|(path, text)| (path.clone(), Digest::of(text))));
    let all = modules.clone().into_iter().chain([(IMPORTS_FILE.into(), imports.to_string())]).collect();
    let bundle = Bundle { entry: entry.into(), modules: all, left_out: BTreeMap::new() };
    let bundle = Some(ignored::leave_out(bundle, root, modules.keys().map(|path| (path, path))));
    Ok(Part { bundle, variables, locate: Some(Box::new(move |asset, word| places[asset].locate(word))), ..part })
}
