//! Materializations, each asset's latest and held write, and the log of how they came to be.

use std::collections::HashMap;

use puppi_core::state::asset_state::{AssetState, Change};
use puppi_core::state::event::LoggedEvent;
use puppi_core::state::materialization::{Contents, Materialization, Write, WriteStatus};
use puppi_core::state::rollback::History;
use puppi_core::{AssetKey, MaterializationId, Result};
use sqlx::query;

use crate::Transaction;
use crate::records::{decode, encode};
use crate::transaction::{Statement, moment, now};

macro_rules! select_states {
    ($rest:literal) => {
        query(concat!(
            "select a.asset, coalesce(a.latest, 0), m.id, m.status, m.json
             from assets a join materializations m on m.id = a.latest or m.id = a.held ",
            $rest
        ))
    };
}

fn materialization((id, status, write): (i64, String, String)) -> Result<Materialization> {
    Ok(Materialization { id: MaterializationId(id), status: decode(&status)?, write: decode(&write)? })
}

impl Transaction {
    /// Every asset that has a latest or a held write, whether or not it is still deployed.
    pub async fn states(&mut self) -> Result<HashMap<AssetKey, AssetState>> {
        self.collect_states(select_states!("")).await
    }

    pub async fn state(&mut self, key: &AssetKey) -> Result<AssetState> {
        Ok(self
            .collect_states(select_states!("where a.asset = $1").bind(key.as_str()))
            .await?
            .remove(key)
            .unwrap_or_default())
    }

    async fn collect_states(&mut self, statement: Statement<'_>) -> Result<HashMap<AssetKey, AssetState>> {
        let mut states = HashMap::<_, AssetState>::new();
        for (key, latest, id, status, write) in self.all::<(String, i64, i64, String, String)>(statement).await? {
            let state = states.entry(key.parse()?).or_default();
            *(if id == latest { &mut state.latest } else { &mut state.held }) =
                Some(materialization((id, status, write))?);
        }
        Ok(states)
    }

    pub async fn history(&mut self, key: &AssetKey) -> Result<History> {
        let rows = self
            .all(query("select id, status, json from materializations where asset = $1").bind(key.as_str()))
            .await?;
        rows.into_iter().map(|row| materialization(row).map(|found| (found.id, found))).collect()
    }

    /// The writes that a rollback moved latest away from, newest first.
    pub async fn rolled_back(&mut self, key: &AssetKey) -> Result<Vec<Materialization>> {
        let select = query(
            r#"select id, status, json from materializations
               where asset = $1 and status like '%"rolled_back":true%' order by id desc"#,
        );
        self.all(select.bind(key.as_str())).await?.into_iter().map(materialization).collect()
    }

    pub async fn materialization(&mut self, key: &AssetKey, id: MaterializationId) -> Result<Option<Materialization>> {
        let select = query("select id, status, json from materializations where id = $1 and asset = $2");
        self.first(select.bind(id.0).bind(key.as_str())).await?.map(materialization).transpose()
    }

    pub async fn has_materializations(&mut self) -> Result<bool> {
        Ok(self.number(query("select coalesce(max(id), 0) from materializations")).await? > 0)
    }

    pub async fn contents(&mut self, id: MaterializationId) -> Result<Contents> {
        Ok(self
            .records(query("select contents from materializations where id = $1").bind(id.0))
            .await?
            .pop()
            .unwrap_or_default())
    }

    /// The files of every materialization that `gc` has not removed.
    pub async fn all_contents(&mut self) -> Result<Vec<(AssetKey, MaterializationId, Contents)>> {
        let rows = self
            .all::<(String, i64, String, String)>(query(
                "select asset, id, status, contents from materializations order by id",
            ))
            .await?;
        let mut stored = Vec::new();
        for (key, id, status, contents) in rows {
            if !decode::<WriteStatus>(&status)?.removed {
                stored.push((key.parse()?, MaterializationId(id), decode(&contents)?));
            }
        }
        Ok(stored)
    }

    /// The path of every file that a materialization names, and whether one that `gc` has not removed does.
    pub async fn named_files(&mut self) -> Result<HashMap<String, bool>> {
        let mut named = HashMap::new();
        for (status, contents) in
            self.all::<(String, String)>(query("select status, contents from materializations")).await?
        {
            let is_needed = !decode::<WriteStatus>(&status)?.removed;
            for file in decode::<Contents>(&contents)?.all_files() {
                *named.entry(file.path.clone()).or_default() |= is_needed;
            }
        }
        Ok(named)
    }

    /// Oldest first.
    pub async fn events(&mut self, key: &AssetKey) -> Result<Vec<LoggedEvent>> {
        let rows = self
            .all(
                query("select happened_at, caused_by, json from events where asset = $1 order by id")
                    .bind(key.as_str()),
            )
            .await?;
        rows.into_iter()
            .map(|(at, by, event): (String, _, String)| {
                Ok(LoggedEvent { at: moment(&at)?, by, event: decode(&event)? })
            })
            .collect()
    }

    /// Gives a write its id. It has no status until a [`Change`] that names it is saved.
    pub async fn add_materialization(
        &mut self,
        key: &AssetKey,
        write: &Write,
        contents: &Contents,
    ) -> Result<MaterializationId> {
        let insert = query(
            "insert into materializations (id, asset, status, json, contents)
             select coalesce(max(id), 0) + 1, $1, '{}', $2, $3 from materializations returning id",
        );
        self.number(insert.bind(key.as_str()).bind(encode(write)?).bind(encode(contents)?)).await.map(MaterializationId)
    }

    /// Records an asset's new state together with the events that explain it.
    pub async fn save(&mut self, key: &AssetKey, state: &AssetState, change: &Change) -> Result<()> {
        for updated in &change.updated {
            self.execute(
                query("update materializations set status = $1 where id = $2")
                    .bind(encode(&updated.status)?)
                    .bind(updated.id.0),
            )
            .await?;
        }
        for event in &change.events {
            let insert = query(
                "insert into events (id, asset, happened_at, caused_by, json)
                 select coalesce(max(id), 0) + 1, $1, $2, $3, $4 from events",
            );
            self.execute(insert.bind(key.as_str()).bind(now()).bind(self.actor.user.clone()).bind(encode(event)?))
                .await?;
        }
        if change.events.is_empty() {
            return Ok(());
        }
        let point = query(
            "insert into assets (asset, latest, held) values ($1, $2, $3)
             on conflict (asset) do update set latest = excluded.latest, held = excluded.held",
        );
        self.execute(
            point.bind(key.as_str()).bind(state.latest_id().map(|id| id.0)).bind(state.held_id().map(|id| id.0)),
        )
        .await
    }
}
