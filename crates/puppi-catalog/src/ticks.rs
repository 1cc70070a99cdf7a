//! Each schedule's last tick.

use std::collections::HashMap;

use puppi_core::schedule::Schedule;
use puppi_core::{AssetKey, Result, RunId, Timestamp};
use serde::{Deserialize, Serialize};
use sqlx::query;

use crate::Transaction;
use crate::transaction::{decode, encode};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tick {
    pub schedule: Schedule,
    /// When it last fired, or else when a server first saw it.
    pub at: Timestamp,
    pub run: Option<RunId>,
}

impl Transaction {
    pub async fn ticks(&mut self) -> Result<HashMap<AssetKey, Tick>> {
        let rows = self.all::<(String, String)>(query("select asset, record from ticks")).await?;
        rows.into_iter().map(|(key, tick)| Ok((key.parse()?, decode(&tick)?))).collect()
    }

    pub async fn put_tick(&mut self, key: &AssetKey, tick: &Tick) -> Result<()> {
        let put = query(
            "insert into ticks (asset, record) values ($1, $2) on conflict (asset) do update set record = excluded.record",
        );
        self.execute(put.bind(key.as_str()).bind(encode(tick)?)).await
    }

    pub async fn remove_tick(&mut self, key: &AssetKey) -> Result<()> {
        self.execute(query("delete from ticks where asset = $1").bind(key.as_str())).await
    }
}
