//! The names that dbt gives every template, such as `ref`, `config` and `var`.

use chrono::Utc;
use itertools::Itertools;
use md5::{Digest, Md5};
use minijinja::Value;
use puppi_core::state::attempt::LogLevel;

use super::collections::{dict, from_json, list, set, to_json, tuple};
use super::dates::{self, Moment};
use super::objects::{Arguments, CALL, NONE, Outcome, fault, function, giving, object};
use super::project::{Kind, Node, Reference};
use super::python::json_text;
use super::relation::{self, Relation};
use super::render::{Render, Stage};
use super::{adapter, modules};

/// The release whose behaviour this follows.
const DBT_VERSION: &str = "1.11.0";

pub fn member(render: &Render, name: &str) -> Option<Value> {
    let with = |body: fn(&Render, Arguments) -> Outcome| {
        let render = render.clone();
        function(move |given| body(&render, given))
    };
    let having = |members: fn(&Render, &str) -> Option<Value>| {
        let render = render.clone();
        object(name, move |own| members(&render, own))
    };
    let (node, templates) = (&render.node, render.templates());
    Some(match name {
        "ref" => with(reference),
        "source" => with(|render, given| {
            relation_of(
                render,
                Reference::Source { source: given.text(0, "source_name")?, table: given.text(1, "table_name")? },
            )
        }),
        "this" => Value::from_object(Relation::at(&node.place, None)),
        "config" => having(config),
        "var" => having(var),
        "env_var" => with(env_var),
        "target" => from_json(&templates.target),
        "model" => from_json(&node.described()),
        "graph" => graph(render),
        "execute" => render.executes().into(),
        "is_incremental" => with(|render, _| {
            let may_be = render.node.has_batches() && render.node.kind == Kind::Model || render.node.is_microbatch();
            render.found.lock().varies |= may_be;
            let has_latest = |given: &crate::Given| given.latest.is_some() && given.overrides.is_none();
            Ok((may_be && matches!(&render.stage, Stage::Run(own) if has_latest(&own.given))).into())
        }),
        "adapter" => having(adapter::member),
        "api" => object(name, relation::api),
        "builtins" => having(member),
        "modules" => having(|render, name| {
            let render = render.clone();
            modules::module(name).or_else(|| (name == "datetime").then(|| dates::module(move || clock(&render))))
        }),
        "flags" => having(|render, name| match name {
            "FULL_REFRESH" => {
                render.found.lock().varies |= render.node.has_batches();
                Some(
                    (render.node.has_batches() && matches!(&render.stage, Stage::Run(own) if own.given.is_refresh))
                        .into(),
                )
            }
            "WHICH" => Some("build".into()),
            "EMPTY" | "STORE_FAILURES" => Some(false.into()),
            _ => None,
        }),
        "exceptions" => having(|render, name| match name {
            "warn" => member(render, "print"),
            _ => Some(function(|given| Err(fault(given.listed.iter().chain(given.named.values()).join(" "))))),
        }),
        "run_started_at" => Value::from_object(Moment::in_utc(clock(render))),
        "invocation_id" => {
            let hash = Md5::digest(clock(render).to_rfc3339());
            uuid::Builder::from_random_bytes(hash.into()).into_uuid().to_string().into()
        }
        "project_name" => templates.root.as_str().into(),
        "dbt_version" => DBT_VERSION.into(),
        "database" => node.place.database.as_str().into(),
        "schema" => node.place.schema.as_str().into(),
        "return" => with(|render, given| {
            *render.returned.lock() = Some(given.get(0, "data").unwrap_or_else(NONE));
            Err(fault("`return` is outside a macro"))
        }),
        "render" => with(|render, given| render.rendered(&given.text(0, "string")?).map(Value::from)),
        "print" => with(|render, given| Ok(say(render, given.text(0, "msg")?, true))),
        "log" => with(|render, given| {
            Ok(say(render, given.text(0, "msg")?, given.get(1, "info").iter().any(Value::is_true)))
        }),
        "load_result" => {
            with(|render, given| Ok(render.results.lock().get(&given.text(0, "name")?).cloned().unwrap_or_else(NONE)))
        }
        "_run_statement" => with(|render, given| {
            let table = adapter::query(render, &given.text(1, "sql")?)?;
            let result = dict([("data", table.get_attr("rows")?), ("table", table), ("response", "OK".into())]);
            render.results.lock().insert(given.text(0, "name")?, result);
            Ok(NONE())
        }),
        "_test_arguments" => with(|render, _| {
            let as_template = |text: &str| {
                let call = text.split_once('(').filter(|_| text.trim_end().ends_with(')'));
                let is_call = call.is_some_and(|(name, _)| ["ref", "source", "var", "env_var"].contains(&name.trim()));
                if is_call { format!("{{{{ {text} }}}}") } else { text.to_owned() }
            };
            render.evaluated(&render.node.properties["arguments"], as_template)
        }),
        other => return converter(other),
    })
}

/// The functions that only make one value of another.
fn converter(name: &str) -> Option<Value> {
    let default = |given: &Arguments| given.get(1, "default").unwrap_or_else(NONE);
    Some(match name {
        "fromjson" => function(move |own| {
            Ok(serde_json::from_str(&own.text(0, "string")?).map_or(default(&own), |own| from_json(&own)))
        }),
        "fromyaml" => function(move |own| {
            Ok(serde_saphyr::from_str(&own.text(0, "value")?).map_or(default(&own), |own| from_json(&own)))
        }),
        "tojson" => function(|own| {
            Ok(json_text(&to_json(&own.value(0, "value")?), own.get(2, "sort_keys").iter().any(Value::is_true)).into())
        }),
        "toyaml" => {
            function(|own| serde_saphyr::to_string(&to_json(&own.value(0, "value")?)).map(Value::from).map_err(fault))
        }
        "local_md5" => function(|own| Ok(format!("{:x}", Md5::digest(own.text(0, "value")?)).into())),
        "set" | "set_strict" => function(move |own| Ok(own.value(0, "value")?.try_iter().map_or(default(&own), set))),
        "zip" | "zip_strict" => function(|own| {
            let lists: Vec<Vec<_>> = own.listed.iter().map(|own| own.try_iter().map(Vec::from_iter)).try_collect()?;
            let length = lists.iter().map(Vec::len).min().unwrap_or(0);
            Ok(list((0..length).map(|at| tuple(lists.iter().map(|own| own[at].clone())))))
        }),
        _ => return None,
    })
}

/// It stands still in a run, so that all its models agree.
fn clock(render: &Render) -> chrono::DateTime<Utc> {
    let mut found = render.found.lock();
    (found.varies, found.is_volatile) = (true, true);
    match &render.stage {
        Stage::Run(attempt) => attempt.given.started_at.unwrap_or_else(Utc::now),
        // What a deploy stores must not change with the time.
        Stage::Deploy => Default::default(),
        _ => Utc::now(),
    }
}

fn say(render: &Render, message: String, is_shown: bool) -> Value {
    match &render.stage {
        Stage::Run(attempt) => attempt.host.log(if is_shown { LogLevel::Info } else { LogLevel::Debug }, message),
        _ => render.found.lock().printed.extend(is_shown.then_some(message)),
    }
    "".into()
}

fn reference(render: &Render, given: Arguments) -> Outcome {
    let version = given.given_text(usize::MAX, "v").or_else(|| given.given_text(usize::MAX, "version"));
    let mut names = given.listed.iter().rev().map(ToString::to_string);
    let name = names.next().ok_or_else(|| fault("`ref` needs a model's name"))?;
    relation_of(render, Reference::Model { name, package: names.next(), version })
}

fn relation_of(render: &Render, reference: Reference) -> Outcome {
    if !render.executes() {
        render.found.lock().references.push(reference);
        return Ok(Value::from_object(Relation::at(&render.node.place, None)));
    }
    let node = render.renderer.find(&render.node.package, &reference).map_err(fault)?;
    // A node that is named only when `execute` is true is an input too.
    render.found.lock().inputs.extend(node.key.clone());
    let is_in_batches =
        render.node.is_microbatch() && !matches!(&render.stage, Stage::Run(own) if own.given.partition.is_none());
    let mut relation = Relation::at(&node.place, Some(adapter::relation_type(node)));
    relation.event_time = node.setting("event_time").as_str().filter(|_| is_in_batches).map(String::from);
    Ok(Value::from_object(relation))
}

fn config(render: &Render, name: &str) -> Option<Value> {
    let (render, is_of_meta, is_required) = (render.clone(), name.starts_with("meta_"), name.ends_with("require"));
    Some(match name {
        CALL => function(move |Arguments { listed, named }| {
            let own = listed.first().cloned().unwrap_or_else(|| dict(named));
            render.found.lock().configs.extend(to_json(&own).as_object().cloned());
            Ok("".into())
        }),
        "get" | "require" | "meta_get" | "meta_require" => function(move |given| {
            let (name, node) = (given.text(0, "name")?, &render.node);
            let found = if is_of_meta { &node.setting("meta")[&name] } else { node.setting(&name) };
            match found.is_null() {
                true if is_required && render.executes() => Err(fault(format!("the config has no `{name}`"))),
                true => Ok(given.get(1, "default").unwrap_or_else(NONE)),
                false => Ok(from_json(found)),
            }
        }),
        "persist_relation_docs" | "persist_column_docs" => giving(false),
        other => from_json(render.node.config.get(other)?),
    })
}

fn var(render: &Render, member: &str) -> Option<Value> {
    let (render, only_asks) = (render.clone(), member == "has_var");
    let own = function(move |given| {
        let name = given.text(0, "name")?;
        let declared = render.templates().vars.get(&render.node.package).and_then(|own| own.get(&name));
        match (render.overridden("vars", &name), declared, given.get(1, "default")) {
            (overridden, declared, _) if only_asks => Ok((overridden.is_some() || declared.is_some()).into()),
            (Some(value), ..) | (_, None, Some(value)) => Ok(value),
            (_, Some(own), _) => match own.as_str().filter(|text| text.contains('{')) {
                Some(text) => render.rendered(text).map(Value::from),
                None => Ok(from_json(own)),
            },
            _ if matches!(render.stage, Stage::Parse(_)) => Ok(NONE()),
            _ => Err(fault(format!("the var \"{name}\" is not set; give it in dbt_project.yml or with --vars"))),
        }
    });
    (only_asks || member == CALL).then_some(own)
}

/// No value reaches a deployment's SQL: a node that reads one is rendered in its attempt.
fn env_var(render: &Render, given: Arguments) -> Outcome {
    let name = given.text(0, "var")?;
    let value = match &render.stage {
        _ if let Some(value) = render.overridden("env_vars", &name) => return Ok(value),
        _ if name.starts_with("DBT_ENV_SECRET") && !render.node.package.is_empty() => {
            return Err(fault(format!("{name} is a secret, which only a profile may read")));
        }
        Stage::Setting(variable) | Stage::Parse(variable) => variable(&name),
        _ => render.attempt()?.host.secret(&name).map_err(fault)?,
    };
    render.found.lock().variables.insert(name.clone());
    value
        .map(Value::from)
        .or(given.get(1, "default"))
        .ok_or_else(|| fault(format!("{name} is not set in the environment or in .env")))
}

fn graph(render: &Render) -> Value {
    let nodes = render.templates().nodes.iter().filter(|_| render.executes());
    let (sources, others): (Vec<_>, Vec<_>) = nodes.partition(|own| own.kind == Kind::Source);
    let by_id =
        |nodes: Vec<&std::sync::Arc<Node>>| dict(nodes.iter().map(|own| (own.id(), from_json(&own.described()))));
    let none = ["exposures", "metrics", "groups"].map(|name| (name, by_id(Vec::new())));
    dict([("nodes", by_id(others)), ("sources", by_id(sources))].into_iter().chain(none))
}
