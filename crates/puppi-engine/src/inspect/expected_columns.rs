//! The columns that each asset can be expected to have, found without running anything.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::columns::reading::read_columns;
use puppi_core::declare::asset::{Asset, Cast, Role};
use puppi_core::declare::graph::Graph;
use puppi_core::declare::incremental::{VALID_FROM, VALID_TO};
use puppi_core::declare::producer::Producer;
use puppi_core::state::asset_state::AssetState;
use puppi_core::{AssetKey, Context, Error, Result};
use puppi_sql::{Query, Sql, Tables};
use puppi_table::Table;
use serde::Serialize;
use ts_rs::TS;

use crate::Project;

const SAVED_FILE: &str = "puppi.columns.json";

pub(crate) type States = HashMap<AssetKey, AssetState>;
type Saved = BTreeMap<AssetKey, IndexMap<String, Encoding>>;

#[derive(Debug, Serialize, TS)]
pub struct Unplannable {
    pub key: AssetKey,
    pub error: String,
}

#[derive(Default)]
pub(crate) struct Planned {
    /// A table with no rows for each asset whose columns are known.
    pub tables: Tables,
    /// Of each model that plans, its query and the columns that this gives.
    pub queries: HashMap<AssetKey, (Sql, Query, Vec<ReadColumn>)>,
    pub unplannable: Vec<Unplannable>,
    pub not_judged: Vec<AssetKey>,
}

#[derive(Debug, Serialize)]
pub struct SavedColumns {
    pub file: &'static str,
    pub assets: Vec<AssetKey>,
    /// The assets that have no latest, and so are left out.
    pub missing: Vec<AssetKey>,
}

fn stored_columns(asset: &Asset, states: &States) -> Option<Vec<ReadColumn>> {
    Some(read_columns(&states.get(&asset.key)?.latest.as_ref()?.write.observed, asset.schema()))
}

impl Project {
    /// The active deployment's assets and their states, of which there may be none.
    pub(crate) async fn stored_state(&self) -> Result<(Graph, States)> {
        let Some(mut catalog) = self.look().await? else { return Ok(Default::default()) };
        Ok((catalog.active().await?.map(|active| active.manifest.assets).unwrap_or_default(), catalog.states().await?))
    }

    /// Writes the columns of each latest to a file, for a copy of the project that has no catalog.
    pub async fn save_columns(&self) -> Result<SavedColumns> {
        let (mut catalog, deployment) = self.look_deployed().await?;
        let (states, mut saved, mut missing) = (catalog.states().await?, Saved::new(), Vec::new());
        for asset in deployment.manifest.assets.iter().filter(|asset| asset.role != Role::Destination) {
            match stored_columns(asset, &states) {
                Some(all) => {
                    _ = saved.insert(asset.key.clone(), all.into_iter().map(|own| (own.name, own.encoding)).collect())
                }
                None => missing.push(asset.key.clone()),
            }
        }
        let failed = || format!("cannot write {SAVED_FILE}");
        let text = serde_json::to_string_pretty(&saved).with_context(failed)?;
        std::fs::write(self.root().join(SAVED_FILE), text + "\n").with_context(failed)?;
        Ok(SavedColumns { file: SAVED_FILE, assets: saved.into_keys().collect(), missing })
    }

    fn saved_columns(&self) -> Result<Saved> {
        let refusal = |cause: String| {
            Error::project(format!("cannot read {SAVED_FILE}: {cause}")).hint("`puppi schema --all` writes it again")
        };
        match std::fs::read_to_string(self.root().join(SAVED_FILE)) {
            Ok(text) => {
                serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|own| refusal(own.to_string()))
            }
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Saved::new()),
            Err(cause) => Err(refusal(cause.to_string())),
        }
    }

    /// Plans the `wanted` SQL models against their inputs. `states` are those of the graph `old`.
    pub(crate) async fn plan_models(
        &self,
        old: &Graph,
        new: &Graph,
        states: &States,
        wanted: &HashSet<&AssetKey>,
    ) -> Result<Planned> {
        let (sql, mut saved, mut planned) = (self.sql().await?, self.saved_columns()?, Planned::default());
        let needed = new.with_upstream(wanted.clone());
        for asset @ Asset { key, .. } in new.iter().filter(|asset| needed.contains(&asset.key)) {
            let (stored, tables) = (stored_columns(asset, states), &mut planned.tables);
            let text = asset.planned_sql().filter(|_| wanted.contains(key) || stored.is_none());
            let in_file = saved
                .remove(key)
                .map(|all| all.into_iter().map(|(name, encoding)| ReadColumn { name, encoding }).collect());
            let mut columns = still_promised(asset, old.get(key.as_str()), stored.or(in_file));
            let is_unknown = text.is_none() && matches!(asset.producer, Producer::Template(_)) && wanted.contains(key);
            if is_unknown || text.is_some() && asset.inputs.iter().any(|input| tables.get(input.as_str()).is_err()) {
                planned.not_judged.push(key.clone());
            } else if let Some(text) = text {
                let mut own = columns.clone().unwrap_or_default();
                declare(&mut own, asset);
                tables.insert(asset.latest_table(), &Table::empty(own));
                let as_text = |own: &Cast| ReadColumn { name: own.column.clone(), encoding: Encoding::Text };
                tables.insert(asset.output_table(), &Table::empty(asset.casts.iter().map(as_text).collect()));
                let first =
                    asset.partition.as_ref().map(|own| own.calendar.times().map(|times| times.containing(own.start)));
                let sql = sql
                    .in_dialect(asset.dialect)
                    .with_cursor(None, asset.cursor_kind())
                    .in_partition(first.transpose()?.as_ref());
                let query = sql.parse(&text)?;
                match sql.check(&query, tables).await {
                    Ok(own) if !asset.casts.is_empty() => columns = Some(own),
                    Ok(own) => _ = planned.queries.insert(key.clone(), (sql, query, columns.insert(own).clone())),
                    Err(error) => {
                        let place = asset.place_in_sql(puppi_sql::position_of_fault(&error));
                        let error = if place == asset.declared_at { error } else { error.within(place) };
                        planned.unplannable.push(Unplannable { key: key.clone(), error: error.to_string() });
                    }
                }
            }
            if let Some(mut columns) = columns {
                let cursor = asset.incremental.as_ref().and_then(|own| own.cursor.as_ref());
                let time = columns.iter().find(|own| Some(&own.name) == cursor && own.encoding != Encoding::Text);
                let encoding = time.map_or(Encoding::TimestampMicros, |own| own.encoding);
                let added = [VALID_FROM, VALID_TO].into_iter().filter(|name| asset.is_given_column(name));
                let added = added.filter(|name| columns.iter().all(|own| own.name != *name));
                columns.extend(added.map(|name| ReadColumn { name: name.into(), encoding }).collect::<Vec<_>>());
                declare(&mut columns, asset);
                tables.insert(key.as_str(), &Table::empty(columns));
            }
        }
        Ok(planned)
    }
}

/// The stored columns, less those that the schema no longer promises. `None` if nothing is known.
fn still_promised(asset: &Asset, before: Option<&Asset>, stored: Option<Vec<ReadColumn>>) -> Option<Vec<ReadColumn>> {
    let Some(stored) = stored else { return asset.schema().map(|_| Vec::new()) };
    let declares = |asset: Option<&Asset>, name: &str| Some(asset?.schema()?.column(name).is_some());
    let withdrawn = |name: &str| declares(before, name) == Some(true) && declares(Some(asset), name) == Some(false);
    Some(stored.into_iter().filter(|column| !withdrawn(&column.name)).collect())
}

/// Only a write that has the declared columns will ever be read.
fn declare(columns: &mut Vec<ReadColumn>, asset: &Asset) {
    for declared in asset.schema().into_iter().flat_map(|schema| &schema.columns) {
        let encoding = Encoding::plain(declared.kind);
        match columns.iter_mut().find(|column| column.name == declared.name) {
            Some(column) if column.encoding.kind() != Some(declared.kind) => column.encoding = encoding,
            Some(_) => {}
            None => columns.push(ReadColumn { name: declared.name.clone(), encoding }),
        }
    }
}
