//! Read-only SQL over stored materializations.

use puppi_core::declare::graph::Graph;
use puppi_core::state::materialization::Materialization;
use puppi_core::wording::listed;
use puppi_core::{Action, AssetKey, Error, Result};
use puppi_sql::{ANNOTATED, Rows, Tables};
use puppi_table::Table;

use crate::store::reading::{Reading, find, never_built};
use crate::{Project, Report};

/// Added to a table's name, this names the rows that its last write brought.
pub(crate) const BATCH: &str = ":batch";

impl Project {
    /// `"key"` is latest, `"key@held"` the held write, and `"key@ID"` any stored materialization.
    #[tracing::instrument(name = "plan", skip_all)]
    pub async fn query(&self, text: &str) -> Result<Rows> {
        let sql = self.sql().await?;
        let query = sql.parse(text)?;
        query.check_only_reads()?;
        let mut tables = Tables::default();
        if !query.tables().is_empty() {
            let (mut reading, deployment) = self.reading().await?;
            for name in query.tables().iter().map(|name| name.trim_end_matches(ANNOTATED)) {
                tables.insert(name, &self.open_named(&mut reading, &deployment.manifest.assets, name).await?);
            }
            reading.close().await?;
        }
        sql.run(&query, &tables, &[]).await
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
        let (name, only_batch) = name.strip_suffix(BATCH).map_or((name, false), |name| (name, true));
        let (key, version) = name.split_once('@').unwrap_or((name, "latest"));
        let found = match version {
            "latest" | "held" => {
                let key = &graph.find_table(key).map_err(|error| unquoted(error, key, graph))?.key;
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
        reading.open(found, schema).await?.table.batch(rows, schema)
    }
}

/// `from core/customer` and `from core.customer` are the usual first tries.
fn unquoted(error: Error, name: &str, graph: &Graph) -> Error {
    let dotted = graph.keys().find(|key| key.as_str().replace('/', ".") == name);
    dotted.map_or(error.clone(), |key| error.hint(format!("write a key in double quotes: \"{key}\"")))
}
