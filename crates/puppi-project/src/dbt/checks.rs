//! From dbt's tests to checks on the unpublished write.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::check::{Check, CheckKind, Severity, Test};
use puppi_core::declare::dialect::Dialect;
use puppi_core::sql_text::{is_plain_name, table_named};
use puppi_core::{AssetKey, Digest, Error, Result};
use puppi_runtime::jinja::{Compiled, LANGUAGE, Node, Reference, Renderer};

use super::assets::{Assets, numbered};
use super::nodes::Parsed;
use super::{LeftOut, at_once, changed, items, text};
use crate::data_declaration::add_checks;

const ANY: &str = "!= 0";

pub struct Resolved {
    node: Arc<Node>,
    /// The asset that it would best be a check of comes first.
    pub reads: Vec<AssetKey>,
}

/// As in dbt, a test of something that is not enabled is not either.
pub fn resolve(
    tests: &[&Parsed],
    renderer: &Renderer,
    disabled: &HashSet<String>,
    left_out: &LeftOut,
) -> Vec<Resolved> {
    let resolved = |Parsed { node, references, .. }: &&Parsed| {
        let mut reads = Vec::new();
        // A generic test's own table is the last of its arguments.
        for reference @ (Reference::Model { name, .. } | Reference::Source { table: name, .. }) in
            references.iter().rev()
        {
            match renderer.find(&node.package, reference).map(|own| &own.key) {
                Ok(Some(key)) => reads.push(key.clone()),
                Err(_) if disabled.contains(name) => return None,
                _ => return (left_out.add("tests of a model or a source that is not here", &node.name), None).1,
            }
        }
        if reads.is_empty() {
            let cause = node.refusal.as_ref().map_or("it reads no model", |own| own.lines().next().unwrap_or_default());
            left_out.add(format!("tests that gate nothing ({cause})"), &node.name);
        }
        (!reads.is_empty()).then(|| Resolved { node: node.clone(), reads: reads.into_iter().unique().collect() })
    };
    tests.iter().filter_map(resolved).collect()
}

/// Makes each test a check of the last of its assets to be built, and gives those that an attempt has to render.
pub fn attach(tests: Vec<Resolved>, all: &mut [&mut Asset], assets: &Assets) -> Vec<Arc<Node>> {
    let places: HashMap<_, _> = all.iter().map(|own| own.key.clone()).zip(0_usize..).collect();
    let (mut gated, mut counts) = (Vec::new(), HashMap::new());
    for Resolved { node, reads } in tests {
        let reads = reads.iter().filter_map(|key| places.get(key).copied()).collect_vec();
        // One that none of the others is built from can wait for them all, and so there is no cycle.
        let above = upstream(all, &places, &reads);
        let last = reads
            .iter()
            .filter(|own| !above.contains(own))
            .min_by_key(|own| all[**own].role == Role::Source && **own != reads[0]);
        let Some(&at) = last else { continue };
        let others = reads.iter().filter(|own| **own != at).map(|own| all[*own].key.clone()).collect_vec();
        all[at].inputs = all[at].inputs.drain(..).chain(others).unique().collect();
        let name = numbered(node.name.clone(), &mut counts);
        gated.push((at, changed(&node, |own| (own.key, own.name) = (Some(all[at].key.clone()), name))));
    }
    let made = at_once(&gated, |(at, node)| checks(node, all[*at], assets));
    let mut rendered = Vec::new();
    for ((at, node), (checks, inputs, refusal)) in gated.iter().zip(made) {
        let asset = &mut *all[*at];
        if checks.iter().any(|own| own.kind.is_template()) {
            if asset.language != LANGUAGE {
                assets
                    .left_out
                    .add("tests that look at the columns of an asset which is declared outside dbt", &node.name);
                continue;
            }
            rendered.push(changed(node, |own| own.refusal = refusal));
        }
        asset.inputs = asset.inputs.drain(..).chain(inputs).filter(|own| *own != asset.key).unique().collect();
        asset.always |= checks
            .iter()
            .filter_map(|own| own.kind.sql())
            .any(|own| assets.declarer.sql.parse(own).is_ok_and(|own| own.is_volatile()));
        asset.checks.extend(checks);
    }
    gated.iter().map(|(at, _)| *at).unique().for_each(|at| add_checks(all[at]));
    rendered
}

/// All that these are built from.
fn upstream(all: &[&mut Asset], places: &HashMap<AssetKey, usize>, assets: &[usize]) -> HashSet<usize> {
    let (mut found, mut pending) = (HashSet::new(), if assets.len() > 1 { assets.to_vec() } else { Vec::new() });
    while let Some(at) = pending.pop() {
        pending.extend(all[at].inputs.iter().filter_map(|key| places.get(key)).filter(|own| found.insert(**own)));
    }
    found
}

/// With the assets that they read, and why the test cannot be run. Such a test fails its attempt, as it would in dbt.
fn checks(node: &Arc<Node>, asset: &Asset, assets: &Assets) -> (Vec<Check>, Vec<AssetKey>, Option<String>) {
    let setting = |name: &str, default: &str| text(node.setting(name)).unwrap_or(default.into());
    let (failures, warn_if, error_if) =
        (setting("fail_calc", "count(*)"), setting("warn_if", ANY), setting("error_if", ANY));
    let blocks = !setting("severity", "error").eq_ignore_ascii_case("warn");
    if node.setting("store_failures") == true {
        assets.left_out.add("`store_failures`, as the quarantine keeps the rows", &node.name);
    }
    let severity = if blocks { Severity::Block } else { Severity::Warn };
    let check = |name: String, severity, kind| Check { name, severity, kind, on_batch: false };
    let is_plain = failures == "count(*)" && [&warn_if, &error_if] == [ANY; 2] && node.setting("limit").is_null();
    // The rows of earlier batches have passed a check that blocks, so the batch alone tells.
    if let Some(kind) = built_in(node, assets).filter(|_| is_plain && (blocks || asset.incremental.is_none())) {
        return (vec![check(node.name.clone(), severity, kind)], Vec::new(), None);
    }
    let (sql, inputs, refusal) = match compiled(node, assets) {
        Ok((sql, inputs)) => (sql, inputs, None),
        Err(error) => (None, Vec::new(), Some(error.to_string())),
    };
    if let Some(sql) = sql.clone().filter(|_| is_plain && asset.set_aside.is_some() && asset.incremental.is_none()) {
        return (vec![check(node.name.clone(), severity, CheckKind::Offenders { sql, tolerance: 0.0 })], inputs, None);
    }
    let code = if sql.is_some() { Digest::default() } else { assets.reach.fingerprint(node) };
    let test = |fails_if| CheckKind::Test(Test { sql: sql.clone(), code, failures: failures.clone(), fails_if });
    let (warns, fails) = (format!("{failures} {warn_if}"), format!("{failures} {error_if}"));
    let mut all = vec![check(node.name.clone(), severity, test(if blocks { fails.clone() } else { warns.clone() }))];
    if blocks && warns != fails {
        all.push(check(format!("{}.warn", node.name), Severity::Warn, test(format!("{warns} and not {fails}"))));
    }
    (all, inputs, refusal)
}

/// Its SQL, unless only an attempt can tell.
fn compiled(node: &Arc<Node>, assets: &Assets) -> Result<(Option<String>, Vec<AssetKey>)> {
    node.refusal.as_ref().map_or(Ok(()), |why| Err(Error::invalid(why)))?;
    let (compiled, found) = assets.renderer.compile(node, true)?;
    let Compiled::Fixed(sql) = compiled else { return Ok((None, found.inputs)) };
    let query = assets.declarer.sql.parse(&sql)?;
    let named = query
        .tables()
        .iter()
        .filter_map(|name| table_named(name, assets.declarer.keys).filter(|_| found.inputs.is_empty()));
    let inputs = named.filter_map(|own| own.parse().ok()).collect_vec().into_iter().chain(found.inputs).collect();
    Ok((Some(sql), inputs))
}

/// One of dbt's own tests as the check of puppi's that means the same. Those share a scan, and know their rows.
fn built_in(node: &Node, assets: &Assets) -> Option<CheckKind> {
    let (kind, arguments, templates) =
        (node.properties["generic"].as_str()?, &node.properties["arguments"], assets.renderer.templates());
    let is_own = |name: &String| name.ends_with(&format!("test_{kind}")) || name.ends_with("get_where_subquery");
    let is_overridden = [&templates.root, &node.package].iter().any(|own| templates.macros[*own].keys().any(is_own));
    let column = arguments["column_name"].as_str().filter(|own| is_plain_name(own) && !is_overridden)?;
    if !node.setting("where").is_null() || node.refusal.is_some() || templates.dispatch.contains_key("dbt") {
        return None;
    }
    let expect = |predicate: String| {
        assets.declarer.sql.parse_predicate(&predicate).ok().map(|_| CheckKind::Expect { predicate, tolerance: 0.0 })
    };
    match kind {
        "not_null" => expect(format!("{column} is not null")),
        "unique" if templates.dialect == Dialect::DuckDb || column == column.to_lowercase() => {
            Some(CheckKind::Unique { columns: vec![column.into()] })
        }
        "accepted_values" => {
            let mark = if arguments["quote"] == false { "" } else { "'" };
            let value = |own| text(own).filter(|own| !own.contains(['{', '('])).map(|own| format!("{mark}{own}{mark}"));
            expect(format!(
                "{column} in ({})",
                items(&arguments["values"]).iter().map(value).collect::<Option<Vec<_>>>()?.join(", ")
            ))
        }
        _ => None,
    }
}
