//! One rendering of a node: the names that it sees, its calls of macros, and the tables in the SQL that comes out.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use minijinja::{Environment, Value};
use parking_lot::Mutex;
use puppi_core::{AssetKey, Error, Result};
use serde_json::{Map, Value as Json};
use tokio::runtime::Handle;

use super::collections::{dict, from_json, list, to_json, tuple};
use super::objects::{Arguments, Outcome, call, fault, function, giving, object};
use super::project::{BUILT_IN, Kind, Macro, Macros, Node, Reference, Templates};
use super::syntax::{blocks, only_expression, rewritten};
use super::{files, python};
use crate::{Given, Host};

const DEEPEST_CALL: usize = 200;

/// Gives a variable of the environment.
pub type Variable = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// A project's templates, ready to render.
#[derive(Clone)]
pub struct Renderer(Arc<Prepared>);

/// Gives the names that every template has.
type Member = fn(&Render, &str) -> Option<Value>;

struct Prepared {
    templates: Templates,
    environment: Environment<'static>,
    member: Member,
    /// The places of the nodes, by their name and by their identifier in lower case.
    by_name: HashMap<String, Vec<usize>>,
    by_identifier: HashMap<String, Vec<usize>>,
}

pub(super) enum Stage {
    /// A value in a YAML file.
    Setting(Variable),
    /// `execute` is false, and the node says what it is and what it reads.
    Parse(Variable),
    Deploy,
    Run(Box<Attempt>),
}

pub(super) struct Attempt {
    pub host: Arc<dyn Host>,
    pub handle: Handle,
    pub given: Given,
}

/// What a rendering did besides making text.
#[derive(Default)]
pub struct Found {
    /// What each call of `config` gave.
    pub configs: Vec<Map<String, Json>>,
    pub references: Vec<Reference>,
    /// The assets that its SQL reads.
    pub inputs: Vec<AssetKey>,
    /// Those that its SQL reads by itself, each as the key that it is given and what the SQL said.
    pub files: Vec<(AssetKey, String)>,
    pub printed: Vec<String>,
    pub variables: BTreeSet<String>,
    /// Whether it read the clock.
    pub is_volatile: bool,
    /// Whether another run could render it otherwise, and whether only an attempt can render it at all.
    pub(super) varies: bool,
    pub(super) needs_attempt: bool,
}

pub enum Compiled {
    /// Every attempt would give this.
    Fixed(String),
    /// With what a first run would give, if that is known.
    Varying(Option<String>),
}

fn macro_in<'a>(macros: &'a Macros, package: &str, name: &str) -> Option<&'a Macro> {
    static OWN: LazyLock<HashMap<String, Macro>> = LazyLock::new(|| {
        let all = blocks("puppi's own macros", include_str!("macros.sql")).unwrap_or_default();
        all.into_iter().map(|block| (block.name, block.content)).collect()
    });
    if package == BUILT_IN { OWN.get(name) } else { macros.get(package)?.get(name) }
}

impl Renderer {
    pub(super) fn with_members(templates: Templates, member: Member) -> Self {
        let (mut environment, macros) = (python::environment(), templates.macros.clone());
        environment.set_loader(move |name| {
            let found = name.split_once('.').and_then(|(package, name)| macro_in(&macros, package, name));
            Ok(found.map(|own| rewritten(&own.body)))
        });
        let by = |name: fn(&Node) -> String| templates.nodes.iter().map(|own| name(own)).zip(0..).into_group_map();
        let (by_name, by_identifier) = (by(|own| own.name.clone()), by(|own| own.place.identifier.to_lowercase()));
        Self(Arc::new(Prepared { templates, environment, member, by_name, by_identifier }))
    }

    pub fn templates(&self) -> &Templates {
        &self.0.templates
    }

    fn nodes<'a>(&'a self, places: Option<&'a Vec<usize>>) -> impl Iterator<Item = &'a Arc<Node>> + Clone {
        places.into_iter().flatten().map(|at| &self.0.templates.nodes[*at])
    }

    pub(super) fn of_asset(&self, key: &AssetKey, check: Option<&str>) -> Option<&Arc<Node>> {
        let is_meant = |own: &Node| match check {
            Some(name) => own.kind == Kind::Test && own.name == name.trim_end_matches(".warn"),
            None => !matches!(own.kind, Kind::Test | Kind::Source),
        };
        self.templates().nodes.iter().find(|own| own.key.as_ref() == Some(key) && is_meant(own))
    }

    /// What a node of the package `from` means by it.
    pub fn find(&self, from: &str, reference: &Reference) -> Result<&Arc<Node>> {
        let (Reference::Model { name, .. } | Reference::Source { table: name, .. }) = reference;
        let is_meant = |own: &&Arc<Node>| match reference {
            Reference::Source { source, .. } => own.kind == Kind::Source && own.properties["source_name"] == *source,
            Reference::Model { package, version, .. } => {
                !matches!(own.kind, Kind::Source | Kind::Test)
                    && package.as_ref().is_none_or(|package| *package == own.package)
                    && own.version() == version.as_deref().or(own.properties["latest_version"].as_str())
            }
        };
        let found = self.nodes(self.0.by_name.get(name)).filter(is_meant);
        found.min_by_key(|own| (own.package != self.templates().root, own.package != from)).ok_or_else(|| {
            let what = match reference {
                Reference::Source { source, table } => format!("the source {source}.{table}"),
                Reference::Model { .. } => format!("the model \"{name}\""),
            };
            Error::invalid(format!("it reads {what}, which does not exist or is not enabled"))
                .suggest(name, self.0.by_name.keys())
        })
    }

    /// The nodes that a name of up to three parts stands for in SQL. Those that have an asset come first.
    pub fn at(&self, parts: &[&str]) -> Vec<&Arc<Node>> {
        let Some((identifier, above)) = parts.split_last() else { return Vec::new() };
        let default = |name: &str| self.templates().target[name].as_str().unwrap_or_default();
        let is_there = |own: &&Arc<Node>| {
            let (database, schema) = (&own.place.database, &own.place.schema);
            own.kind != Kind::Test
                && schema.eq_ignore_ascii_case(above.last().unwrap_or(&default("schema")))
                && above.iter().rev().nth(1).is_none_or(|given| database.eq_ignore_ascii_case(given))
        };
        let found = self.nodes(self.0.by_identifier.get(&identifier.to_lowercase())).filter(is_there);
        found.sorted_by_key(|own| (own.key.is_none(), own.kind != Kind::Source)).collect()
    }

    /// A value of a YAML file with its Jinja rendered. Text that is one expression has that expression's type.
    pub fn setting(&self, package: &str, value: &Json, variable: &Variable) -> Result<Json> {
        let node = Node { package: package.into(), ..Node::default() };
        let render = Render::new(self, node.into(), Stage::Setting(variable.clone()));
        render
            .evaluated(value, |text| text.to_owned())
            .map(|own| to_json(&own))
            .map_err(|own| Error::project(detail(&own)))
    }

    /// Gives what was found up to the error, if there is one.
    pub fn parse(&self, node: &Arc<Node>, variable: &Variable) -> (Found, Option<Error>) {
        let render = Render::new(self, node.clone(), Stage::Parse(variable.clone()));
        let text = render.text();
        (render.take_found(), text.err())
    }

    /// What a macro such as `generate_schema_name` gives for a node's own choice.
    pub fn name_for(&self, node: &Arc<Node>, generator: &str, chosen: &Json, variable: &Variable) -> Result<String> {
        let render = Render::new(self, node.clone(), Stage::Setting(variable.clone()));
        let own = render.macro_of(&self.templates().root, generator).or_else(|| render.macro_of(BUILT_IN, generator));
        let listed = vec![from_json(chosen), from_json(&node.described())];
        let name = call(&own.unwrap_or_default(), Arguments { listed, ..Arguments::default() });
        name.map(|own| own.to_string().trim().to_owned()).map_err(|own| Error::project(detail(&own)))
    }

    /// As far as a deploy can. The text of a hook is left as it is, and a query reads assets.
    pub fn compile(&self, node: &Arc<Node>, is_query: bool) -> Result<(Compiled, Found)> {
        let render = Render::new(self, node.clone(), Stage::Deploy);
        let (text, found) = (if is_query { render.sql() } else { render.text() }, render.take_found());
        let compiled = match text {
            _ if found.needs_attempt => Compiled::Varying(None),
            text if found.varies => Compiled::Varying(Some(text?)),
            text => Compiled::Fixed(text?),
        };
        Ok((compiled, found))
    }
}

fn detail(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), String::from)
}

#[derive(Clone)]
pub(super) struct Render(Arc<State>);

pub(super) struct State {
    pub renderer: Renderer,
    pub node: Arc<Node>,
    pub stage: Stage,
    pub found: Mutex<Found>,
    /// What `return` gave, while its error unwinds the macro.
    pub returned: Mutex<Option<Value>>,
    /// Of each `statement`.
    pub results: Mutex<HashMap<String, Value>>,
    depth: AtomicUsize,
}

impl std::ops::Deref for Render {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Render {
    pub fn new(renderer: &Renderer, node: Arc<Node>, stage: Stage) -> Self {
        let (renderer, (found, returned, results, depth)) = (renderer.clone(), Default::default());
        Self(Arc::new(State { renderer, node, stage, found, returned, results, depth }))
    }

    pub fn templates(&self) -> &Templates {
        self.renderer.templates()
    }

    pub fn take_found(&self) -> Found {
        std::mem::take(&mut self.found.lock())
    }

    pub fn executes(&self) -> bool {
        matches!(self.stage, Stage::Deploy | Stage::Run(_))
    }

    /// For what only an attempt knows. At a deploy, this ends the rendering.
    pub fn attempt(&self) -> Outcome<&Attempt> {
        let Stage::Run(attempt) = &self.stage else {
            self.found.lock().needs_attempt = true;
            return Err(fault("this is known only in a run"));
        };
        Ok(attempt)
    }

    /// What a unit test gives a name among its `macros`, `vars` or `env_vars`.
    pub fn overridden(&self, among: &str, name: &str) -> Option<Value> {
        let Stage::Run(attempt) = &self.stage else { return None };
        attempt.given.overrides.as_ref()?[among].get(name).map(from_json)
    }

    fn text(&self) -> Result<String> {
        let Node { file, code, kind, .. } = &*self.node;
        self.rendered(code).map_err(|error| {
            match error.line().filter(|_| *kind != Kind::Test || file.ends_with(".sql")) {
                Some(line) => Error::invalid(format!("{file}:{line}: {}", detail(&error))),
                None => Error::invalid(format!("{file}: {}", detail(&error))),
            }
        })
    }

    /// The node's query, reading assets.
    pub fn sql(&self) -> Result<String> {
        let mut text = self.text()?;
        if let Some(limit) = self.node.setting("limit").as_u64().filter(|_| self.node.kind == Kind::Test) {
            text = format!("select * from ({}\n) as found limit {limit}", puppi_sql::cursor::without_ending(&text));
        }
        self.reading_assets(&text).map_err(|error| error.within(&self.node.file))
    }

    /// With each table named by its asset. The node's own is its latest, or in a test, the write that is checked.
    pub fn reading_assets(&self, sql: &str) -> Result<String> {
        let sql = files::as_assets(sql, &mut self.found.lock().files);
        puppi_sql::rename_tables(&sql, |parts| {
            if parts.iter().any(|own| own.eq_ignore_ascii_case("information_schema")) {
                return Err(Error::invalid("information_schema cannot be read: the profile's database is not there")
                    .hint("adapter.get_relation and adapter.get_columns_in_relation tell of a model's inputs"));
            }
            let Some(node) = self.renderer.at(parts).first().copied() else { return Ok(None) };
            let key = node.key.as_ref().ok_or_else(|| Error::invalid(node.refusal.as_deref().unwrap_or_default()))?;
            if self.node.key.as_ref() == Some(key) {
                let mut found = self.found.lock();
                found.varies |= self.node.kind != Kind::Test;
                return Ok(Some(format!("{key}@{}", if self.node.kind == Kind::Test { "output" } else { "latest" })));
            }
            self.found.lock().inputs.push(key.clone());
            Ok(Some(key.to_string()))
        })
    }

    pub fn rendered(&self, template: &str) -> Outcome<String> {
        self.renderer.0.environment.render_str(&rewritten(template), self.scope(Vec::new()))
    }

    /// With each text in it rendered, once `prepare` has made that a template.
    pub fn evaluated(&self, value: &Json, prepare: fn(&str) -> String) -> Outcome {
        match value {
            Json::Array(items) => {
                items.iter().map(|own| self.evaluated(own, prepare)).collect::<Outcome<Vec<_>>>().map(list)
            }
            Json::Object(members) => {
                let member = |(name, own): (&String, _)| Ok((name.clone(), self.evaluated(own, prepare)?));
                members.iter().map(member).collect::<Outcome<Vec<_>>>().map(dict)
            }
            Json::String(text) => match prepare(text) {
                text if !text.contains('{') => Ok(text.into()),
                text => match only_expression(text.trim_end()) {
                    Some(own) => self.renderer.0.environment.compile_expression(&own)?.eval(self.scope(Vec::new())),
                    None => self.rendered(&text).map(Value::from),
                },
            },
            other => Ok(from_json(other)),
        }
    }

    /// The names that a template sees: a macro's arguments, the project's macros and packages, and then our own.
    fn scope(&self, arguments: Vec<(String, Value)>) -> Value {
        let (render, member) = (self.clone(), self.renderer.0.member);
        object("context", move |name| {
            let of_package = || {
                let (render, package) = (render.clone(), name.to_owned());
                let exists = name == BUILT_IN || render.templates().macros.contains_key(name);
                exists.then(|| {
                    object(name, move |own| {
                        // It is no macro here.
                        let is_member = package == BUILT_IN && own == "is_incremental";
                        render.macro_of(&package, own).or_else(|| member(&render, own).filter(|_| is_member))
                    })
                })
            };
            (arguments.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone()))
                .or_else(|| render.overridden("macros", name).map(giving))
                .or_else(|| render.macro_of(&render.node.package, name))
                .or_else(|| render.macro_of(&render.templates().root, name))
                .or_else(|| member(&render, name))
                .or_else(of_package)
                .or_else(|| render.macro_of(BUILT_IN, name))
        })
    }

    /// One of our own that has only versions for databases is dispatched, so that a project can override it.
    pub fn macro_of(&self, package: &str, name: &str) -> Option<Value> {
        let macros = &self.templates().macros;
        let exists = macro_in(macros, package, name).is_some();
        if !exists && (package != BUILT_IN || macro_in(macros, package, &format!("default__{name}")).is_none()) {
            return None;
        }
        let (render, id) = (self.clone(), format!("{package}.{name}"));
        match self.overridden("macros", &id).or_else(|| self.overridden("macros", name)) {
            Some(value) => Some(giving(value)),
            None if exists => Some(function(move |given| render.call_macro(&id, given))),
            None => self.dispatch(name, Some(BUILT_IN)).ok(),
        }
    }

    pub fn dispatch(&self, name: &str, namespace: Option<&str>) -> Outcome {
        let Templates { root, dispatch, target, .. } = self.templates();
        let packages = match namespace {
            Some(own) if let Some(order) = dispatch.get(own) => order.iter().map(String::as_str).collect(),
            Some(own) => vec![root, own],
            None => vec![&self.node.package, root, BUILT_IN],
        };
        let names = [target["type"].as_str().unwrap_or_default(), "default"].map(|prefix| format!("{prefix}__{name}"));
        let found = packages.iter().cartesian_product(&names).find_map(|(package, name)| self.macro_of(package, name));
        found.ok_or_else(|| {
            fault(format!("there is no macro {} in {}", names.join(" or "), packages.iter().unique().join(" or ")))
        })
    }

    fn call_macro(&self, id: &str, Arguments { listed, mut named }: Arguments) -> Outcome {
        let (package, name) = id.split_once('.').unwrap_or_default();
        let own = macro_in(&self.templates().macros, package, name).ok_or_else(|| fault("there is no such macro"))?;
        let (mut listed, mut arguments, mut left_out) = (listed.into_iter(), Vec::new(), Vec::new());
        for name in &own.parameters {
            let given = listed.next().or_else(|| named.shift_remove(name));
            left_out.extend(given.is_none().then_some(name));
            arguments.push((name.clone(), given.unwrap_or_default()));
        }
        arguments.extend(named.shift_remove("caller").map(|caller| ("caller".into(), caller)));
        let rest = [("_left_out", list(left_out)), ("varargs", tuple(listed)), ("kwargs", dict(named))];
        arguments.extend(rest.map(|(name, value)| (name.into(), value)));
        let text = match self.depth.fetch_add(1, Ordering::Relaxed) {
            DEEPEST_CALL.. => Err(fault(format!("macros call each other more than {DEEPEST_CALL} deep"))),
            _ => self.renderer.0.environment.get_template(id).and_then(|own| own.render(self.scope(arguments))),
        };
        self.depth.fetch_sub(1, Ordering::Relaxed);
        text.map(Value::from).or_else(|error| {
            let (detail, line) = (detail(&error), own.line + error.line().unwrap_or(1) - 1);
            let is_shown = package != BUILT_IN && detail.lines().count() < 8;
            let place = if is_shown { format!("\n  in the macro {name} ({}:{line})", own.file) } else { String::new() };
            self.returned.lock().take().ok_or_else(|| fault(detail + &place))
        })
    }
}
