//! Read-only SQL over stored materializations.

use puppi_core::declare::asset::Role;
use puppi_core::declare::deployment::Deployment;
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::graph::Graph;
use puppi_core::sql_text::table_named;
use puppi_core::state::materialization::Materialization;
use puppi_core::wording::listed;
use puppi_core::{Action, AssetKey, Environment, Error, Result};
use puppi_sql::{ANNOTATED, Rows, Tables};
use puppi_table::Table;
use puppi_table::set_aside::SetAsideRows;

use crate::project::nothing_deployed;
use crate::store::reading::{Reading, find, never_built};
use crate::{Project, Report};

/// Added to a table's name, this names the rows that its last write brought.
pub(crate) const BATCH: &str = ":batch";
/// This names the rows that it has set aside. `"key@rejected"` is short for `"key@latest:rejected"`.
pub(crate) const REJECTED: &str = ":rejected";

impl Project {
    /// `"key"` is latest, `"key@held"` the held write, `"key@rejected"` the rows that are set aside, `"key@ID"` any
    /// stored materialization, and `"key@NAME"` another environment's latest. The dialect is the project's unless one is given.
    #[tracing::instrument(name = "plan", skip_all)]
    pub async fn query(&self, text: &str, dialect: Option<Dialect>) -> Result<Rows> {
        let (sql, mut tables) = (self.sql().await?, Tables::default());
        let query = sql.parse(text)?;
        query.check_only_reads()?;
        let config = if query.tables().is_empty() && !query.lists_tables() {
            if dialect.is_none() { self.active().await?.map(|deployment| deployment.manifest.config) } else { None }
        } else {
            let (mut reading, Deployment { manifest, .. }) = self.reading().await?;
            for name in query.tables().iter().map(|name| name.trim_end_matches(ANNOTATED)) {
                tables.insert(name, &self.open_named(&mut reading, &manifest.assets, name).await?);
            }
            for asset in manifest.assets.iter().filter(|asset| query.lists_tables() && asset.role != Role::Destination)
            {
                if let Some(latest) = reading.catalog.state(&asset.key).await?.latest {
                    tables.insert(asset.key.as_str(), &reading.open(latest, asset.schema()).await?.table);
                }
            }
            reading.close().await?;
            Some(manifest.config)
        };
        let sql = sql.in_dialect(dialect.or(config.map(|config| config.dialect)).unwrap_or_default());
        sql.run(&sql.parse(text)?, &tables, &[]).await
    }

    pub(crate) fn warn_if_quarantined(&self, key: &AssetKey, read: &Materialization) {
        if read.quarantined() {
            let (checks, which) =
                (listed(read.status.verdicts.blocking()), if read.status.published { "latest" } else { "write" });
            self.report(Report::Warning(&format!(
                "the {which} of {key} is quarantined by {checks}; see {}",
                Action::ShowQuarantine { key: key.clone() }
            )));
        }
    }

    async fn open_named(&self, reading: &mut Reading<'_>, graph: &Graph, name: &str) -> Result<Table> {
        if let Some((key, Ok(environment))) = name.split_once('@').map(|(key, own)| (key, own.parse::<Environment>())) {
            reading.catalog.environment_named(&environment).await?;
            let own = reading.catalog.enter(&environment);
            let theirs = reading.catalog.active().await?.ok_or_else(nothing_deployed)?.manifest.assets;
            let table = Box::pin(self.open_named(reading, &theirs, key)).await;
            reading.catalog.enter(&own);
            return table;
        }
        let (name, only_batch) = name.strip_suffix(BATCH).map_or((name, false), |name| (name, true));
        let (name, is_set_aside) = name.strip_suffix(REJECTED).map_or((name, false), |name| (name, true));
        let (key, version, is_set_aside) = match name.split_once('@').unwrap_or((name, "latest")) {
            (key, "rejected") => (key, "latest", true),
            (key, version) => (key, version, is_set_aside),
        };
        let key = table_named(key, graph.keys()).map_or(key, AssetKey::as_str);
        let found = match version {
            "latest" | "held" => {
                let key = &graph.find_table(key)?.key;
                let state = reading.catalog.state(key).await?;
                match (version, state.latest.clone(), state.first_held().cloned()) {
                    ("held", _, held) => held.ok_or_else(|| Error::failed(format!("{key} has no held write")))?,
                    (_, Some(latest), _) => latest,
                    (_, None, Some(_)) => {
                        return Err(Error::failed(format!("{key} has no latest: its only write is held"))
                            .hint(format!("query \"{key}@held\" to see it")));
                    }
                    _ => return Err(never_built(key)),
                }
            }
            // By its id, a materialization can be read even after its asset has left the project.
            id => {
                let parsed: AssetKey = key.parse()?;
                find(&mut reading.catalog, &parsed, id.parse()?)
                    .await
                    .map_err(|error| graph.find(key).err().unwrap_or(error))?
            }
        };
        if version == "latest" {
            self.warn_if_quarantined(&key.parse()?, &found);
        }
        let schema = graph.get(key).and_then(|asset| asset.schema());
        let rows = if only_batch { found.write.batch() } else { found.write.observed.rows };
        let opened = reading.open(found, schema).await?;
        if !is_set_aside {
            return opened.table.batch(rows, schema);
        }
        let scratch = self.scratch_storage().await?;
        let staging = self.stage(&scratch, &key.parse()?).await?;
        let stored = match graph.get(key) {
            Some(asset) => reading.set_aside_of(asset, &opened).await?,
            None => vec![opened.set_aside.clone()],
        };
        SetAsideRows::of_all(&stored, schema).await?.view(&opened.table, schema, staging).await
    }
}
