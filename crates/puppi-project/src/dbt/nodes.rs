//! Finding the nodes of every package, and parsing each for its config and for what it reads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use puppi_core::{Error, Result};
use puppi_runtime::jinja::{Found, Kind, Node, Place, Reference, Variable};
use serde_json::{Value, json};

use super::config::{self, Config};
use super::packages::{File, Package, Packages, Properties};
use super::{LeftOut, at_once, items, text};

/// What YAML can give a generic test beside its arguments.
const TEST_SETTINGS: [&str; 13] = [
    "severity",
    "tags",
    "enabled",
    "where",
    "limit",
    "warn_if",
    "error_if",
    "fail_calc",
    "store_failures",
    "store_failures_as",
    "meta",
    "database",
    "schema",
];
const NOT_BUILT: [&str; 5] = ["exposures", "metrics", "semantic_models", "saved_queries", "functions"];

#[derive(Clone)]
pub struct Parsed {
    pub node: Arc<Node>,
    pub references: Vec<Reference>,
    /// The file that has its YAML properties.
    pub described_in: Option<String>,
    pub printed: Vec<String>,
}

pub struct Nodes {
    pub enabled: Vec<Parsed>,
    /// The names of the others.
    pub disabled: HashSet<String>,
}

/// A node before it is rendered. Its `properties` have the config that YAML gives it.
struct Draft<'a> {
    node: Node,
    package: &'a Package,
    described_in: Option<String>,
}

struct Finder<'a> {
    packages: &'a Packages<'a>,
    package: &'a Package,
    variable: &'a Variable,
    drafts: Vec<Draft<'a>>,
}

pub fn parse(packages: &Packages, variable: &Variable, left_out: &LeftOut) -> Result<Nodes> {
    let mut drafts = Vec::new();
    for package in &packages.all {
        let mut finder = Finder { packages, package, variable, drafts: Vec::new() };
        finder.find_files()?;
        finder.describe(left_out)?;
        drafts.extend(finder.drafts);
    }
    let all: Vec<_> = at_once(&drafts, |own| own.parsed(packages, variable)).into_iter().try_collect()?;
    let (enabled, disabled): (Vec<_>, Vec<_>) = all.into_iter().partition(|own| own.node.setting("enabled") != false);
    Ok(Nodes { enabled, disabled: disabled.into_iter().map(|own| own.node.name.clone()).collect() })
}

/// A key has only letters, digits, `_` and `-` in each part.
pub fn key_part(name: &str) -> String {
    name.replace(|own: char| !own.is_alphanumeric() && own != '-', "_")
}

impl<'a> Finder<'a> {
    fn add(&mut self, kind: Kind, (file, folders): (&str, Vec<String>), name: &str, code: String) -> &mut Draft<'a> {
        let package = self.package.name.clone();
        let fqn = [vec![package.clone()], folders, vec![name.into()]].concat();
        let node = Node {
            kind,
            package,
            name: name.into(),
            fqn,
            file: file.into(),
            code,
            properties: json!({}),
            ..Node::default()
        };
        self.drafts.push_mut(Draft { node, package: self.package, described_in: None })
    }

    fn find_files(&mut self) -> Result<()> {
        let (package, packages) = (self.package, self.packages);
        let is_singular = |own: &&File| !own.within.starts_with("generic/") && !own.within.starts_with("fixtures/");
        let models = package.files("models", &["sql", "py"]).map(|own| (Kind::Model, own));
        let tests = package.files("tests", &["sql"]).filter(is_singular).map(|own| (Kind::Test, own));
        for file in package.files("seeds", &["csv"]) {
            self.add(Kind::Seed, (&file.path, file.folders()), file.stem(), String::new());
        }
        for (kind, file) in models.chain(tests) {
            let code = packages.text(&file.path);
            let refusal = code.as_ref().err().map(|own| own.message.clone());
            let own = &mut self.add(kind, (&file.path, file.folders()), file.stem(), code.unwrap_or_default()).node;
            own.refusal = refusal
                .or(file.path.ends_with(".py").then(|| format!("{}: a Python model of dbt cannot be run", file.path)));
        }
        for file in package.files("snapshots", &["sql"]) {
            for block in packages.blocks(&file.path)?.into_iter().filter(|own| own.keyword == "snapshot") {
                let (folders, code) =
                    ([file.folders(), vec![file.stem().into()]].concat(), "\n".repeat(block.content.line - 1));
                self.add(Kind::Snapshot, (&file.path, folders), &block.name, code + &block.content.body);
            }
        }
        Ok(())
    }

    fn rendered(&self, entry: &Value, file: &str) -> Result<Value> {
        let render = |own: &Value| self.packages.renderer.setting(&self.package.name, own, self.variable);
        let mut own = config::rendered(entry, &render).map_err(|own| own.within(file))?;
        if !own["name"].is_string() {
            return Err(Error::project(format!("{file}: an entry has no `name`")));
        }
        let doc = |text: &str| {
            let (before, rest) = text.split_once("{{")?;
            let (call, after) = rest.split_once("}}")?;
            Some([before, self.packages.docs.get(call.rsplit(['\'', '"']).nth(1)?)?, after].concat())
        };
        let texts = std::iter::successors(text(&entry["description"]), |own| doc(own)).take(20);
        own["description"] = json!(texts.last().map(|own| own.trim().to_owned()).filter(|own| !own.is_empty()));
        Ok(own)
    }

    /// Gives the nodes what YAML says of them, and adds those that only YAML has.
    fn describe(&mut self, left_out: &LeftOut) -> Result<()> {
        let places: HashMap<_, _> = self
            .drafts
            .iter()
            .zip(0..)
            .map(|(own, at)| ((own.node.kind == Kind::Test, own.node.name.clone()), at))
            .collect();
        for properties @ Properties { file, folders, content } in &self.package.properties {
            for section in ["models", "seeds", "snapshots", "data_tests"] {
                for entry in items(&content[section]) {
                    let entry = self.rendered(entry, file)?;
                    let name = text(&entry["name"]).unwrap_or_default();
                    let find = |name: &str| places.get(&(section == "data_tests", name.to_owned())).copied();
                    for own in versions(&entry) {
                        let version = text(&own["version"]);
                        let in_file = version
                            .iter()
                            .map(|version| text(&own["defined_in"]).unwrap_or(format!("{name}_v{version}")));
                        let at = match own["relation"].as_str().filter(|_| section == "snapshots") {
                            Some(relation) => {
                                self.add(
                                    Kind::Snapshot,
                                    (file, folders.clone()),
                                    &name,
                                    format!("select * from {{{{ {relation} }}}}"),
                                );
                                Some(self.drafts.len() - 1)
                            }
                            None => in_file.chain([name.clone()]).find_map(|own| find(&own)),
                        };
                        let Some(at) = at else {
                            left_out.add("properties of something that has no file", &name);
                            continue;
                        };
                        let model = format!(
                            "ref({}{})",
                            json!(name),
                            version.iter().map(|own| format!(", v={}", json!(own))).join("")
                        );
                        let subject = name.clone() + &version.iter().map(|own| format!("_v{own}")).join("");
                        self.add_tests(&own, properties, &model, ("", &subject))?;
                        let draft = &mut self.drafts[at];
                        (draft.node.name, draft.node.properties, draft.described_in) =
                            (name.clone(), own, Some(file.clone()));
                    }
                }
            }
            items(&content["sources"]).iter().try_for_each(|own| self.add_source(own, properties, left_out))?;
            for section in NOT_BUILT {
                items(&content[section])
                    .iter()
                    .filter_map(|own| own["name"].as_str())
                    .for_each(|own| left_out.add(section.replace('_', " "), own));
            }
        }
        Ok(())
    }

    fn add_source(&mut self, written: &Value, properties: &Properties, left_out: &LeftOut) -> Result<()> {
        let source = self.rendered(written, &properties.file)?;
        let group = text(&source["name"]).unwrap_or_default();
        source.get("overrides").iter().for_each(|_| left_out.add("`overrides` of a source", &group));
        for table in items(&written["tables"]) {
            let (mut table, mut settings) = (self.rendered(table, &properties.file)?, Config::new());
            for own in [&source, &table] {
                let older = ["meta", "tags", "freshness", "loaded_at_field", "loaded_at_query"]
                    .map(|name| Some((name, own.get(name)?.clone())));
                [older.into_iter().flatten().collect(), own["config"].clone()]
                    .iter()
                    .for_each(|layer| config::apply(&mut settings, layer));
            }
            let name = text(&table["name"]).unwrap_or_default();
            let model = format!("source({}, {})", json!(group), json!(name));
            self.add_tests(&table, properties, &model, ("source_", &format!("{group}_{name}")))?;
            let given = |value: &Value, default: Option<String>| {
                text(value)
                    .map(|own| own.trim().to_owned())
                    .filter(|own| !own.is_empty())
                    .or(default)
                    .unwrap_or_default()
            };
            let place = Place {
                database: given(&source["database"], text(&self.packages.renderer.templates().target["database"])),
                schema: given(&source["schema"], Some(group.clone())),
                identifier: given(&table["identifier"], Some(name.clone())),
            };
            (table["source_name"], table["config"]) = (json!(group), settings.into());
            let folders = [properties.folders.clone(), vec![group.clone()]].concat();
            let own = &mut self.add(Kind::Source, (&properties.file, folders), &name, String::new()).node;
            (own.place, own.properties) = (place, table);
        }
        Ok(())
    }

    /// The generic tests of an entry and of its columns. `model` is the call that gives their table.
    fn add_tests(
        &mut self,
        entry: &Value,
        properties: &Properties,
        model: &str,
        (prefix, subject): (&str, &str),
    ) -> Result<()> {
        for (owner, is_column) in items(&entry["columns"]).iter().map(|own| (own, true)).chain([(entry, false)]) {
            for test in items(&owner["tests"]).iter().chain(items(&owner["data_tests"])) {
                let (kind, mut given) = match (test.as_str(), test.as_object()) {
                    (Some(kind), _) => (kind.to_owned(), Config::new()),
                    (_, Some(own)) if let Some(kind) = text(&test["test_name"]) => (kind, own.clone()),
                    (_, Some(own)) if let Ok((kind, given)) = own.iter().exactly_one() => {
                        (kind.clone(), given.as_object().cloned().unwrap_or_default())
                    }
                    _ => {
                        return Err(Error::project(format!(
                            "{}: a test of {subject} is neither a name nor one name with its arguments",
                            properties.file
                        )));
                    }
                };
                let [name, nested, more, _, _] = ["name", "config", "arguments", "test_name", "description"]
                    .map(|own| given.shift_remove(own).unwrap_or_default());
                let mut settings: Config =
                    TEST_SETTINGS.iter().filter_map(|own| given.shift_remove_entry(*own)).collect();
                config::apply(&mut settings, &nested);
                given.extend(more.as_object().cloned().unwrap_or_default());
                if let Some(column) = text(&owner["name"]).filter(|_| is_column) {
                    let column =
                        if owner["quote"] == true { puppi_core::sql_text::identifier(&column) } else { column };
                    given.entry("column_name").or_insert(column.into());
                }
                let (namespace, short) =
                    kind.rsplit_once('.').map_or((String::new(), &*kind), |(own, short)| (format!("{own}."), short));
                let name = text(&name).unwrap_or_else(|| {
                    format!("{}{prefix}{short}_{subject}_{}", namespace.replace('.', "_"), flattened(&given))
                });
                given.insert("model".into(), format!("{{{{ get_where_subquery({model}) }}}}").into());
                let settings =
                    self.rendered(&json!({ "name": name, "config": settings }), &properties.file)?["config"].take();
                // Its tables are known even if its macro is not.
                let code = format!("{{% set given = _test_arguments() %}}{{{{ {namespace}test_{short}(**given) }}}}");
                let own = &mut self.add(Kind::Test, (&properties.file, properties.folders.clone()), &name, code).node;
                own.properties = json!({ "config": settings, "arguments": given, "generic": kind });
            }
        }
        Ok(())
    }
}

/// The end of the name that dbt gives a generic test.
fn flattened(arguments: &Config) -> String {
    let parts = |own: &Value| match own {
        Value::Object(members) => members.values().cloned().collect(),
        Value::Array(all) => all.clone(),
        other => vec![other.clone()],
    };
    let plain = |own: Value| {
        let letters = text(&own)
            .unwrap_or("None".into())
            .chars()
            .map(|own| (own.is_ascii_alphanumeric() || own == '_').then_some(own))
            .collect_vec();
        letters
            .into_iter()
            .dedup_by(|one, next| one.or(*next).is_none())
            .map(|own| own.unwrap_or('_'))
            .collect::<String>()
    };
    arguments.iter().sorted_by_key(|(name, _)| *name).flat_map(|(_, own)| parts(own)).map(plain).join("__")
}

/// An entry for each version of a model, or the entry itself.
fn versions(entry: &Value) -> Vec<Value> {
    let all = items(&entry["versions"]);
    let number = |own: &String| (own.parse::<u64>().ok(), own.clone());
    let latest =
        text(&entry["latest_version"]).or_else(|| all.iter().filter_map(|own| text(&own["v"])).max_by_key(number));
    let version = |own: &Value| {
        let (mut whole, mut settings) = (entry.clone(), Config::new());
        let (added, choice): (Vec<_>, Vec<_>) =
            items(&own["columns"]).iter().partition(|own| own.get("name").is_some());
        let is_taken = |column: &&Value| {
            let is_chosen = |own: &&Value| {
                own["include"].as_array().is_none_or(|names| names.contains(&column["name"]))
                    && !items(&own["exclude"]).contains(&column["name"])
            };
            choice.iter().all(is_chosen) && added.iter().all(|own| own["name"] != column["name"])
        };
        [entry, own].iter().for_each(|layer| config::apply(&mut settings, &layer["config"]));
        whole.as_object_mut().into_iter().for_each(|whole| whole.extend(own.as_object().cloned().unwrap_or_default()));
        whole["columns"] = items(&entry["columns"]).iter().filter(is_taken).chain(added.clone()).cloned().collect();
        (whole["config"], whole["version"], whole["latest_version"]) =
            (settings.into(), json!(text(&own["v"])), json!(latest));
        whole
    };
    if all.is_empty() { vec![entry.clone()] } else { all.iter().map(version).collect() }
}

impl Draft<'_> {
    /// `own` is what its code has given to `config`.
    fn config(&self, packages: &Packages, own: &[Config]) -> Config {
        let Node { kind, fqn, properties, .. } = &self.node;
        let (sections, materialized) = match kind {
            Kind::Model => (&["models"][..], "view"),
            Kind::Seed => (&["seeds"][..], "seed"),
            Kind::Snapshot => (&["snapshots"][..], "snapshot"),
            Kind::Source => (&["sources"][..], "source"),
            Kind::Test => (&["tests", "data_tests"][..], "test"),
        };
        let mut all = Config::from_iter([("materialized".into(), materialized.into())]);
        let from_tree = |all: &mut Config, package: &Package| {
            sections.iter().for_each(|own| config::apply_tree(all, &package.settings[own], fqn))
        };
        from_tree(&mut all, self.package);
        let mut layers =
            vec![json!({ "meta": properties.get("meta").unwrap_or(&json!({})) }), properties["config"].clone()];
        // What a generic test's macro says is only its default.
        let at = if properties["generic"].is_null() { layers.len() } else { 0 };
        layers.splice(at..at, own.iter().cloned().map(Value::Object));
        layers.iter().for_each(|layer| config::apply(&mut all, layer));
        if self.package.name != packages.root().name {
            from_tree(&mut all, packages.root());
        }
        all
    }

    fn parsed(&self, packages: &Packages, variable: &Variable) -> Result<Parsed> {
        let (renderer, mut node) =
            (&packages.renderer, Node { config: self.config(packages, &[]), ..self.node.clone() });
        let target = |name: &str| text(&renderer.templates().target[name]).unwrap_or_default();
        if node.kind != Kind::Source {
            node.place =
                Place { database: target("database"), schema: target("schema"), identifier: node.name.clone() };
        }
        let (mut node, mut found) = (Arc::new(node), Found::default());
        if node.refusal.is_none() && !node.code.is_empty() {
            let error;
            (found, error) = renderer.parse(&node, variable);
            let own = Arc::make_mut(&mut node);
            (own.config, own.refusal) = (self.config(packages, &found.configs), error.map(|own| own.to_string()));
        }
        if let Some(other) = node.config.get("enabled").filter(|own| !own.is_boolean() && !own.is_null()) {
            let error =
                Error::project(format!("{}: `enabled` of {} is {other}, and not true or false", node.file, node.name));
            return Err(error.hint("end its Jinja with `| as_bool`"));
        }
        if !matches!(node.kind, Kind::Source | Kind::Test) && node.setting("enabled") != false {
            let named = |part: &str| match node.setting(&format!("target_{part}")).as_str() {
                Some(name) => Ok(name.to_owned()),
                None => renderer
                    .name_for(&node, &format!("generate_{part}_name"), node.setting(part), variable)
                    .map_err(|own| own.within(&node.file)),
            };
            let place = Place { database: named("database")?, schema: named("schema")?, identifier: named("alias")? };
            let key = key_part(&(node.name.clone() + &node.version().iter().map(|own| format!("_v{own}")).join("")))
                .parse()?;
            let own = Arc::make_mut(&mut node);
            (own.place, own.key) = (place, Some(key));
        }
        Ok(Parsed {
            node,
            references: found.references,
            described_in: self.described_in.clone(),
            printed: found.printed,
        })
    }
}
