//! Rendering a dbt project's Jinja.
//!
//! A deploy renders each node twice: once to learn its config and its inputs, and once for its SQL. A node that asks for
//! what only an attempt knows, such as `is_incremental()` or `run_query`, is rendered again in each attempt.

mod adapter;
mod collections;
mod dates;
mod files;
mod materialize;
mod members;
mod modules;
mod objects;
mod project;
mod python;
mod relation;
mod render;
mod syntax;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use puppi_core::declare::asset::Asset;
use puppi_core::judge::result::Outcome;
use puppi_core::{AssetKey, Context, Error, Result};
use puppi_table::threads::blocking;
use tokio::runtime::Handle;

pub use self::materialize::first_run;
pub use self::project::{BUILT_IN, Kind, Macro, Macros, Node, Place, Reference, Templates};
use self::render::{Attempt, Render, Stage};
pub use self::render::{Compiled, Found, Renderer, Variable};
pub use self::syntax::{Block, blocks};
use crate::{Bundle, Given, Host, Rendered, Runtime, Session, Traces};

pub const LANGUAGE: &str = "dbt";
const MODULE: &str = "templates.json";

pub fn bundle(templates: &Templates) -> Result<Bundle> {
    let text = serde_json::to_string(templates).context("cannot store the templates")?;
    Ok(Bundle { entry: MODULE.into(), modules: [(MODULE.into(), text)].into(), left_out: Default::default() })
}

pub(crate) fn open(_: &Path, _: &Path, bundle: &Bundle) -> Result<Box<dyn Runtime>> {
    let text = bundle.modules.get(MODULE).map_or("", String::as_str);
    Ok(Box::new(Renderer::new(serde_json::from_str(text).context("cannot read the deployed templates")?)))
}

#[async_trait]
impl Runtime for Renderer {
    async fn begin(&self, asset: &Asset, host: Arc<dyn Host>) -> Result<Box<dyn Session>> {
        let (renderer, key) = (self.clone(), asset.key.clone());
        Ok(Box::new(JinjaSession { renderer, key, host, variables: BTreeSet::new(), volatile: false }))
    }
}

struct JinjaSession {
    renderer: Renderer,
    key: AssetKey,
    host: Arc<dyn Host>,
    variables: BTreeSet<String>,
    volatile: bool,
}

impl JinjaSession {
    /// Works with the asset's node, or with its test of this name, on a thread that may wait for the host.
    async fn with_node<T: Send + 'static>(
        &mut self,
        test: Option<&str>,
        given: Given,
        work: fn(&Render) -> Result<T>,
    ) -> Result<T> {
        let node = self.renderer.of_asset(&self.key, test);
        let node = node.ok_or_else(|| Error::invalid("the deployment has no template for it"))?;
        if let Some(why) = &node.refusal {
            return Err(Error::invalid(why));
        }
        let attempt = Attempt { host: self.host.clone(), handle: Handle::current(), given };
        let render = Render::new(&self.renderer, node.clone(), Stage::Run(attempt.into()));
        let (made, found) = blocking(move || Ok((work(&render)?, render.take_found()))).await?;
        self.variables.extend(found.variables);
        self.volatile |= found.is_volatile;
        Ok(made)
    }
}

#[async_trait]
impl Session for JinjaSession {
    fn declared(&self) -> Option<&serde_json::Value> {
        None
    }

    async fn run(&mut self, given: &Given) -> Result<Option<Rendered>> {
        self.with_node(None, given.clone(), materialize::rows).await.map(Some)
    }

    async fn render_test(&mut self, name: &str) -> Result<String> {
        self.with_node(Some(name), Given::default(), Render::sql).await
    }

    async fn check(&mut self, name: &str, _: &str, _: u64) -> Result<(Outcome, Option<String>)> {
        Err(Error::invalid(format!("{name} is no function")))
    }

    async fn end(self: Box<Self>) -> Result<Traces> {
        Ok(Traces { variables: self.variables, volatile: self.volatile, ..Traces::default() })
    }

    async fn abort(self: Box<Self>) {}
}

impl Renderer {
    pub fn new(templates: Templates) -> Self {
        Self::with_members(templates, members::member)
    }
}
