//! Read-only SQL over stored materializations.

use std::sync::Arc;

use puppi_core::declare::asset::Role;
use puppi_core::declare::dialect::Dialect;
use puppi_core::sql_text::table_named;
use puppi_core::state::materialization::Materialization;
use puppi_core::user::UserRole;
use puppi_core::wording::listed;
use puppi_core::{Action, AssetKey, Environment, Error, Result};
use puppi_sql::system::{Client, ListedTable, Listing};
use puppi_sql::{ANNOTATED, Query, Rows, Tables};
use puppi_table::Table;
use puppi_table::set_aside::SetAsideRows;

use super::status;
use crate::store::reading::{find, never_built};
use crate::{Project, Report, Snapshot};

/// Added to a table's name, this names the rows that its last write brought.
pub(crate) const BATCH: &str = ":batch";
/// This names the rows that it has set aside. `"key@rejected"` is short for `"key@latest:rejected"`.
pub(crate) const REJECTED: &str = ":rejected";

impl Project {
    /// `"key"` is latest, `"key@held"` the held write, `"key@rejected"` the rows that are set aside, `"key@ID"` any
    /// stored materialization, and `"key@NAME"` another environment's latest. The dialect is the project's unless one is given.
    #[tracing::instrument(name = "plan", skip_all)]
    pub async fn query(&self, text: &str, dialect: Option<Dialect>) -> Result<Rows> {
        let sql = self.sql().await?;
        let query = sql.parse(text)?;
        query.check_only_reads()?;
        let (tables, own) = if query.tables().is_empty() && !query.lists_tables() {
            let active = if dialect.is_none() { self.active().await? } else { None };
            (Tables::default(), active.map(|deployment| deployment.manifest.config.dialect))
        } else {
            let client = Client {
                database: self.environment().to_string(),
                user: self.user().name.clone(),
                ..Client::default()
            };
            let snapshot = Snapshot::take(self, None).await?;
            (snapshot.tables(self, &query, client.into()).await?, Some(snapshot.deployment.manifest.config.dialect))
        };
        let sql = sql.in_dialect(dialect.or(own).unwrap_or_default());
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

    pub(crate) fn check_may_read(&self, write: &Materialization) -> Result<()> {
        if write.status.published {
            Ok(())
        } else {
            self.user().require(UserRole::Operator, "read a write that was not published")
        }
    }
}

impl Snapshot {
    /// Those that a query names, as far as `reader` may read them. It is told of a latest that is quarantined.
    pub async fn tables(&self, reader: &Project, query: &Query, client: Arc<Client>) -> Result<Tables> {
        let mut tables = Tables::for_client(client.clone());
        for written in query.tables().iter().map(|name| name.trim_end_matches(ANNOTATED)) {
            let name = self.name_meant(written, &client);
            match self.is_of_asset(&name) {
                false if let Some(rows) = status::table(self, reader, &name).await => {
                    tables.insert_rows(written, rows?)
                }
                _ => tables.insert(written, &self.open_named(reader, &name).await?),
            }
        }
        tables.listing =
            Some(if query.lists_tables() { self.listing(!client.settings.is_empty()) } else { Arc::default() });
        Ok(tables)
    }

    fn is_of_asset(&self, name: &str) -> bool {
        let (graph, key) = (&self.deployment.manifest.assets, name.split(['@', ':']).next().unwrap_or(name));
        graph.get(key).is_some() || table_named(key, graph.keys()).is_some()
    }

    /// A name may start with the database's, and one with no schema is looked up in the client's.
    fn name_meant(&self, written: &str, client: &Client) -> String {
        let in_path = client.search_path().into_iter().filter(|_| !written.contains('/'));
        let in_path =
            in_path.map(|schema| if schema == "public" { written.to_owned() } else { format!("{schema}/{written}") });
        let in_database = written
            .strip_prefix(&client.database)
            .and_then(|rest| rest.strip_prefix('/'))
            .filter(|rest| rest.contains('/'));
        let mut names = in_path.chain([written].into_iter().chain(in_database).map(String::from));
        names.find(|name| self.is_of_asset(name) || status::is_table(name)).unwrap_or(written.into())
    }

    fn listing(&self, with_status: bool) -> Arc<Listing> {
        let list = || {
            let assets = self.deployment.manifest.assets.iter().filter(|asset| asset.role != Role::Destination);
            let stored = assets.filter_map(|asset| {
                let observed = &self.states.get(&asset.key)?.latest.as_ref()?.write.observed;
                Some(ListedTable::stored(asset.key.as_str(), asset.description.as_deref(), observed, asset.schema()))
            });
            Arc::new(stored.chain(status::listed(|key| with_status && !self.is_of_asset(key))).collect())
        };
        self.listing.get_or_init(list).clone()
    }

    async fn open_named(&self, reader: &Project, name: &str) -> Result<Table> {
        let (project, graph) = (&self.project, &self.deployment.manifest.assets);
        if let Some((key, Ok(environment))) = name.split_once('@').map(|(key, own)| (key, own.parse::<Environment>())) {
            return match environment == *project.environment() {
                true => Box::pin(self.open_named(reader, key)).await,
                false => {
                    Box::pin(Self::take(&project.in_environment(&environment), None).await?.open_named(reader, key))
                        .await
                }
            };
        }
        let (name, only_batch) = name.strip_suffix(BATCH).map_or((name, false), |name| (name, true));
        let (name, is_set_aside) = name.strip_suffix(REJECTED).map_or((name, false), |name| (name, true));
        let (key, version, is_set_aside) = match name.split_once('@').unwrap_or((name, "latest")) {
            (key, "rejected") => (key, "latest", true),
            (key, version) => (key, version, is_set_aside),
        };
        let key =
            graph.get(key).map(|own| &own.key).or_else(|| table_named(key, graph.keys())).map_or(key, AssetKey::as_str);
        let by_id;
        let found = match version {
            "latest" | "held" => {
                let key = &graph.find_table(key)?.key;
                let state = self.states.get(key);
                match (version, state.and_then(|own| own.latest.as_ref()), state.and_then(|own| own.first_held())) {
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
                let (parsed, mut reading): (AssetKey, _) = (key.parse()?, project.reading().await?.0);
                by_id = find(&mut reading.catalog, &parsed, id.parse()?)
                    .await
                    .map_err(|error| graph.find(key).err().unwrap_or(error))?;
                reading.pin(&[by_id.id]).await?;
                reading.close().await?;
                &by_id
            }
        };
        match version {
            "latest" => reader.warn_if_quarantined(&key.parse()?, found),
            _ => reader.check_may_read(found)?,
        }
        let schema = graph.get(key).and_then(|asset| asset.schema());
        if !is_set_aside {
            return self
                .open(key, found)
                .await?
                .batch(if only_batch { found.write.batch() } else { found.write.observed.rows }, schema);
        }
        reader.user().require(UserRole::Operator, "read rows that were set aside")?;
        let staging = project.stage(&project.scratch_storage().await?, &key.parse()?).await?;
        let mut reading = project.reading().await?.0;
        let opened = reading.open(found.clone(), schema).await?;
        let stored = match graph.get(key) {
            Some(asset) => reading.set_aside_of(asset, &opened).await?,
            None => vec![opened.set_aside.clone()],
        };
        reading.close().await?;
        SetAsideRows::of_all(&stored, schema).await?.view(&opened.table, schema, staging).await
    }
}
