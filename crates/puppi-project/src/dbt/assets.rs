//! From a model, a seed, a snapshot or a source to its asset.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use puppi_core::declare::asset::{Asset, Cast, Role};
use puppi_core::declare::check::Check;
use puppi_core::declare::incremental::{Incremental, OnCodeChange};
use puppi_core::declare::producer::{Producer, Template};
use puppi_core::sql_text::{is_plain_name, table_named};
use puppi_core::{AssetKey, Error, Result};
use puppi_runtime::jinja::{self, Compiled, Kind, Node, Renderer};
use serde_json::{Map, Value, json};

use super::hooks::{self, Hook};
use super::nodes::Parsed;
use super::packages::{Packages, shown};
use super::profile::Profile;
use super::reach::Reach;
use super::sources::{self, Provided};
use super::{LeftOut, changed, contract, seeds, text};
use crate::data_declaration::{Declared, Declarer, Place, add_checks, add_to_rows};

const MATERIALIZATIONS: [&str; 8] =
    ["table", "view", "ephemeral", "incremental", "materialized_view", "external", "seed", "snapshot"];
/// Settings that decide which rows an incremental model has, and that are not followed.
const OWN_MERGES: [&str; 5] = [
    "merge_clauses",
    "merge_update_condition",
    "merge_insert_condition",
    "merge_update_set_expressions",
    "merge_on_using_columns",
];
/// Settings that change no row.
const OF_THE_DATABASE: [&str; 4] = ["grants", "indexes", "persist_docs", "location"];
/// It stands where the options need a query and the attempt will render one.
const NO_QUERY: &str = "select 1";

pub struct Assets<'a> {
    pub renderer: &'a Renderer,
    pub declarer: &'a Declarer<'a>,
    pub reach: Reach<'a>,
    pub left_out: &'a LeftOut,
    packages: &'a Packages<'a>,
    profile: &'a Profile,
    /// The statements of the project's own hooks that write.
    run_hooks: Vec<String>,
    /// The files that models read by themselves.
    pub files: Mutex<BTreeMap<AssetKey, Provided>>,
}

pub struct Built {
    pub declared: Declared,
    pub node: Arc<Node>,
    pub place: Place,
    pub printed: Vec<String>,
}

/// What makes a node's rows.
#[derive(Default)]
struct Making {
    /// Of the options, those that say so.
    options: Map<String, Value>,
    template: Option<Template>,
    casts: Vec<Cast>,
    checks: Vec<Check>,
}

impl<'a> Assets<'a> {
    pub fn new(
        renderer: &'a Renderer,
        declarer: &'a Declarer,
        packages: &'a Packages,
        profile: &'a Profile,
        left_out: &'a LeftOut,
    ) -> Self {
        let (reach, mut run_hooks) = (Reach::new(renderer.templates()), Vec::new());
        for (package, name) in packages.all.iter().cartesian_product(["on-run-start", "on-run-end"]) {
            let node = Arc::new(Node { package: package.name.clone(), ..Node::default() });
            for hook in hooks::written(&package.settings[name]) {
                match hooks::judge(&hook, &node, renderer, &reach) {
                    Hook::Empty => continue,
                    Hook::Writes(text) => run_hooks.push(text.to_lowercase()),
                    Hook::Harmless => {}
                }
                left_out.add(format!("{name} hooks"), &package.name);
            }
        }
        Self { renderer, declarer, reach, left_out, packages, profile, run_hooks, files: Mutex::default() }
    }

    pub fn of_source(&self, Provided { node, options }: &Provided) -> Result<Built> {
        let mut options = options.clone();
        let is_all_text =
            options.get_mut("file").and_then(|own| own.as_object_mut()?.shift_remove(sources::ALL_TEXT)).is_some();
        let casts = seeds::casts_of_external(self.declarer.root, &options["file"], is_all_text);
        let making = Making { options: options.as_object().cloned().unwrap_or_default(), casts, ..Making::default() };
        self.declare(node, node.node.clone(), Vec::new(), making)
    }

    /// A node that cannot be built as dbt would becomes an asset whose attempts say why.
    pub fn build(&self, parsed: &Parsed) -> Result<Built> {
        let found = parsed.references.iter().map(|own| self.renderer.find(&parsed.node.package, own)).collect_vec();
        let mut inputs = found.iter().flatten().filter_map(|own| own.key.clone()).collect_vec();
        let ids = found.iter().flatten().map(|own| own.id()).unique().collect();
        let (node, mut printed) = (changed(&parsed.node, |own| own.depends_on = ids), parsed.printed.clone());
        let missing = found.into_iter().find_map(Result::err).map(|own| own.within(&node.file));
        let making = missing.map_or_else(|| self.making(&node, &mut inputs, &mut printed), Err);
        let refusal = making.as_ref().err().map(ToString::to_string);
        let node = changed(&node, |own| own.refusal = refusal);
        let refused = || Making { template: Some(Template::default()), ..Making::default() };
        let built = self.declare(parsed, node, inputs, making.unwrap_or_else(|_| refused()))?;
        Ok(Built { printed, ..built })
    }

    fn making(&self, node: &Arc<Node>, inputs: &mut Vec<AssetKey>, printed: &mut Vec<String>) -> Result<Making> {
        if let Some(why) = node.refusal.as_ref().or(self.profile.refusal.as_ref().filter(|_| node.kind != Kind::Seed)) {
            return Err(Error::invalid(why));
        }
        self.check_settings(node).and_then(|()| self.check_hooks(node)).map_err(|own| own.within(&node.file))?;
        if node.kind == Kind::Seed {
            let (content, dialect) = (self.packages.text(&node.file)?, self.profile.dialect);
            let (file, casts) = (seeds::file(node, &content, dialect), seeds::casts(node, &content, dialect)?);
            return Ok(Making { options: Map::from_iter([("file".into(), file)]), casts, ..Making::default() });
        }
        let (compiled, found) = self.renderer.compile(node, true)?;
        inputs.extend(found.inputs);
        printed.extend(found.printed);
        for (key, location) in found.files {
            let is_read =
                |sql: &String| self.declarer.sql.parse(sql).is_ok_and(|own| own.tables().contains(&key.to_string()));
            if matches!(&compiled, Compiled::Fixed(sql) | Compiled::Varying(Some(sql)) if !is_read(sql)) {
                continue;
            }
            let source = sources::of_file(node, &key, &location).map_err(|own| own.within(&node.file))?;
            self.files.lock().insert(key.clone(), source);
            inputs.push(key);
        }
        let (schema, checks) = contract::enforced(node, self.left_out)?.unzip();
        let options = schema.into_iter().map(|own| ("schema".into(), own)).collect();
        let mut making = Making { options, checks: checks.unwrap_or_default(), ..Making::default() };
        let sql = match compiled {
            Compiled::Fixed(sql) if !node.has_batches() => Some(contract::rounded(node, sql, self.profile.dialect)),
            Compiled::Fixed(sql) | Compiled::Varying(Some(sql)) => {
                self.check_query(node, &sql)?;
                making.template =
                    Some(Template { first_run: Some(jinja::first_run(node, &sql)), ..Template::default() });
                None
            }
            Compiled::Varying(None) => making.template.replace(Template::default()).and(None),
        };
        sql.iter().try_for_each(|own| self.check_query(node, own))?;
        making.options.extend(sql.map(|own| ("sql".into(), own.into())));
        if node.is_microbatch() {
            let [by, column, start] =
                ["batch_size", "event_time", "begin"].map(|own| text(node.setting(own)).unwrap_or_default());
            let (start, lookback) = (start.get(..10).unwrap_or(&start), node.setting("lookback").as_u64().unwrap_or(1));
            // dbt builds the batch that is under way, and so many before it.
            making.options.insert(
                "partition".into(),
                json!({ "by": by, "column": column, "start": start, "lookback": lookback + 1, "current": true }),
            );
        }
        Ok(making)
    }

    /// Refuses SQL that does not parse, or reads a table that is no asset.
    fn check_query(&self, node: &Node, sql: &str) -> Result<()> {
        let query = self.declarer.sql.parse(sql).map_err(|own| own.within(&node.file))?;
        let is_known = |name: &&String| {
            let name = name.strip_prefix("public/").unwrap_or(name);
            name.ends_with("@latest")
                || self.files.lock().contains_key(name)
                || self.declarer.keys.binary_search(&name).is_ok()
                || table_named(name, self.declarer.keys).is_some()
        };
        query.tables().iter().find(|name| !is_known(name)).map_or(Ok(()), |name| {
            let error = Error::invalid(format!(
                "{}: it reads {}, which is no model, seed or source",
                node.file,
                name.replace('/', ".")
            ));
            Err(error.hint("declare it as a source, and read it with source()"))
        })
    }

    fn check_settings(&self, node: &Node) -> Result<()> {
        let refuse = |what: String| Err(Error::invalid(format!("{what} is not supported")));
        let (materialized, has) =
            (node.materialized(), |name: &&str| !node.setting(name).is_null() && *node.setting(name) != json!({}));
        if !MATERIALIZATIONS.contains(&materialized)
            || self.packages.materializations.iter().any(|own| own == materialized)
        {
            return refuse(format!("the custom materialization \"{materialized}\""));
        }
        OF_THE_DATABASE.into_iter().filter(has).for_each(|own| self.left_out.add(format!("`{own}`"), &node.name));
        if materialized == "external" {
            self.left_out.add("the file of an external model, which a destination can write", &node.name);
        }
        let strategy =
            node.setting(if node.kind == Kind::Snapshot { "strategy" } else { "incremental_strategy" }).as_str();
        let needed: &[&str] = match (materialized, strategy) {
            ("snapshot", Some("timestamp")) => &["unique_key", "updated_at"],
            ("snapshot", Some("check")) => &["unique_key", "check_cols"],
            ("snapshot", None) => &["strategy"],
            ("incremental", Some("microbatch")) if node.setting("batch_size") == "year" => {
                return refuse("a `batch_size` of a year".into());
            }
            ("incremental", Some("microbatch")) => &["event_time", "begin", "batch_size"],
            ("incremental", _) if let Some(name) = OWN_MERGES.into_iter().find(has) => {
                return refuse(format!("`{name}`"));
            }
            ("incremental", None | Some("append" | "delete+insert" | "merge" | "default")) => &[],
            ("incremental" | "snapshot", Some(other)) => return refuse(format!("the strategy \"{other}\"")),
            _ => &[],
        };
        needed
            .iter()
            .find(|name| !has(name))
            .map_or(Ok(()), |name| Err(Error::invalid(format!("its config has no `{name}`"))))
    }

    fn check_hooks(&self, node: &Arc<Node>) -> Result<()> {
        let refusal = |whose: &str, text: &str| {
            let start = text.split_whitespace().take(8).join(" ");
            Err(Error::invalid(format!("{whose} could change rows, and no hook is run: {start}"))
                .hint("make that change in a model's query"))
        };
        for name in ["pre_hook", "post_hook", "sql_header"] {
            for hook in hooks::written(node.setting(name)) {
                match hooks::judge(&hook, node, self.renderer, &self.reach) {
                    Hook::Empty => {}
                    Hook::Harmless => self.left_out.add("hooks that change no row", &node.name),
                    Hook::Writes(text) => return refusal(&format!("its {name}"), &text),
                }
            }
        }
        let table = node.place.identifier.to_lowercase();
        let reaches_it = |text: &&String| {
            let words = text
                .split(|own: char| !own.is_alphanumeric() && own != '_')
                .filter(|own| !own.is_empty())
                .collect_vec();
            let sets_zone = words.contains(&"set") && (words.contains(&"timezone") || words.contains(&"zone"));
            sets_zone || words.contains(&&*table)
        };
        self.run_hooks.iter().find(reaches_it).map_or(Ok(()), |text| refusal("a hook of the project", text))
    }

    fn declare(
        &self,
        parsed: &Parsed,
        mut node: Arc<Node>,
        mut inputs: Vec<AssetKey>,
        making: Making,
    ) -> Result<Built> {
        let Making { mut options, template, casts, checks } = making;
        let mut own = match &node.setting("meta")["puppi"] {
            Value::Null => Map::new(),
            Value::Object(own) => own.clone(),
            _ => return Err(Error::project(format!("{}: `meta.puppi` must have options", node.file))),
        };
        let has_batches = node.has_batches();
        let policy =
            own.get("onCodeChange").cloned().filter(|_| has_batches).inspect(|_| _ = own.shift_remove("onCodeChange"));
        let tags = node.list("tags").into_iter().map(|own| own.split_whitespace().join("_")).unique().collect_vec();
        options.extend(
            [("key", json!(node.key)), ("description", node.properties["description"].clone()), ("tags", json!(tags))]
                .map(|(name, own)| (name.into(), own)),
        );
        options.extend(template.as_ref().map(|_| ("sql".into(), NO_QUERY.into())));
        let file = parsed
            .described_in
            .as_ref()
            .filter(|_| !own.is_empty() && !node.code.contains("puppi"))
            .unwrap_or(&node.file);
        let mut place = Place { file: node.file.clone(), text: node.code.as_str().into(), start: 0 };
        options.extend(own);
        let (role, options) =
            (if matches!(node.kind, Kind::Seed | Kind::Source) { Role::Source } else { Role::Model }, options.into());
        let mut declared = self.declarer.declare(role, &options, &place).or_else(|_| {
            place = Place { file: file.clone(), text: shown(self.declarer.root, file), start: 0 };
            self.declarer.declare(role, &options, &place)
        })?;

        let asset = &mut declared.asset;
        inputs.retain(|own| *own != asset.key);
        asset.inputs = inputs
            .into_iter()
            .chain(asset.inputs.drain(..).filter(|own| !own.as_str().starts_with("public/")))
            .unique()
            .collect();
        (asset.labels, asset.casts) = (labels(&node), casts);
        let mut counts = HashMap::new();
        asset.checks.extend(checks.into_iter().map(|own| Check { name: numbered(own.name, &mut counts), ..own }));
        if let Some(template) = template {
            let resists_refresh = node.kind == Kind::Snapshot || node.setting("full_refresh") == false;
            asset.producer = Producer::Template(Template { resists_refresh, ..template });
            add_to_rows(asset, &(self.reach.fingerprint(&node), &node.refusal));
        }
        if has_batches {
            self.keep_rows(asset, &mut node, policy)?;
        }
        let casts = asset.casts.clone();
        let content = (node.kind == Kind::Seed).then(|| self.packages.sources.lock().get(&node.file).copied());
        add_to_rows(asset, &(casts, content));
        add_checks(asset);
        Ok(Built { declared, node, place, printed: Vec::new() })
    }

    /// Like dbt, it runs every time, and keeps its rows when its code changes.
    fn keep_rows(&self, asset: &mut Asset, node: &mut Arc<Node>, policy: Option<Value>) -> Result<()> {
        let policy = puppi_core::declare::options::parse("onCodeChange", &policy.unwrap_or_default());
        let policy: Option<_> = policy.map_err(|own| own.error.within(&node.file))?;
        (asset.always, asset.on_code_change) = (true, policy.or(Some(OnCodeChange::Keep)));
        let (incremental, keys) = (asset.incremental.get_or_insert_with(Incremental::default), node.list("unique_key"));
        // A row that is set aside must not take the place of a stored one, and one that is replayed must.
        if asset.set_aside.is_some() && !keys.is_empty() && node.setting("incremental_strategy") != "append" {
            let more =
                ["predicates", "incremental_predicates", "merge_update_columns", "merge_exclude_columns", "strategy"];
            if !keys.iter().all(|own| is_plain_name(own)) || more.iter().any(|own| !node.setting(own).is_null()) {
                return Err(Error::project(format!(
                    "{}: rows can be set aside only where each simply replaces the one with its `unique_key`",
                    node.file
                )));
            }
            incremental.primary_key = keys.into_iter().map(String::from).collect();
            *node = changed(node, |own| _ = own.config.insert("incremental_strategy".into(), "append".into()));
        }
        Ok(())
    }
}

/// The second of two equal names ends in `_2`.
pub fn numbered(name: String, counts: &mut HashMap<String, usize>) -> String {
    match *counts.entry(name.clone()).and_modify(|own| *own += 1).or_insert(1) {
        1 => name,
        count => format!("{name}_{count}"),
    }
}

fn labels(node: &Node) -> Vec<String> {
    let kind = text(&json!(node.kind)).unwrap_or_default();
    let of_config = ["materialized", "schema", "incremental_strategy", "group"]
        .map(|own| Some(format!("config.{own}:{}", node.setting(own).as_str()?)));
    let mut all =
        vec![format!("resource_type:{kind}"), format!("package:{}", node.package), format!("path:{}", node.file)];
    if node.kind != Kind::Source {
        all.extend([0, 1].map(|from| format!("fqn:{}", node.fqn[from..].join("."))));
        all.extend(node.file.rsplit('/').next().map(|own| format!("file:{own}")));
        all.extend(node.version().map(|own| format!("fqn:{}.v{own}", node.name)));
    }
    all.into_iter().chain(of_config.into_iter().flatten()).collect()
}
