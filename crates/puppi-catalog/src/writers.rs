//! The processes that have written data files for this catalog. Only their files can be its debris.

use std::collections::HashMap;

use puppi_core::Result;
use puppi_core::state::debris::Writer;

use crate::Transaction;
use crate::statement::query;

const UNRECORDED: &str = "unrecorded_writers";
const INSTANCE: &str = "instance";

impl Transaction {
    /// Must be committed before the process makes its first file.
    pub async fn add_writer(&mut self, name: &str) -> Result<()> {
        self.execute(query("insert into writers (name, adopted) values ($1, 0) on conflict do nothing").bind(name))
            .await
    }

    /// Its files can no longer be proved to be debris.
    pub async fn forget_writer(&mut self, name: &str) -> Result<()> {
        self.execute(query("delete from writers where name = $1 and adopted = 0").bind(name)).await
    }

    pub async fn writers(&mut self) -> Result<HashMap<String, Writer>> {
        let rows = self.all::<(String, i64)>(query("select name, adopted from writers")).await?;
        let writer = |adopted| if adopted == 1 { Writer::Adopted } else { Writer::Own };
        Ok(rows.into_iter().map(|(name, adopted)| (name, writer(adopted))).collect())
    }

    /// How many writers may have left debris before this catalog kept a record of them.
    pub async fn unrecorded_writers(&mut self) -> Result<usize> {
        Ok(self.setting(UNRECORDED).await?.and_then(|count| count.parse().ok()).unwrap_or(0))
    }

    /// Accounts for every file in storage: what these writers left is kept for good.
    pub async fn adopt_writers(&mut self, names: &[&str]) -> Result<()> {
        for name in names {
            let put = query(
                "insert into writers (name, adopted) values ($1, 1) on conflict (name) do update set adopted = 1",
            );
            self.execute(put.bind(*name)).await?;
        }
        self.put_setting(UNRECORDED, "0").await
    }

    /// Whether these tables were loaded from a dump of those that [`Transaction::mark_original`] marked.
    pub async fn is_copy(&mut self) -> Result<bool> {
        let marked = self.setting(INSTANCE).await?;
        Ok(marked.is_some() && marked != self.instance().await?)
    }

    pub async fn mark_original(&mut self) -> Result<()> {
        match self.instance().await? {
            Some(instance) => self.put_setting(INSTANCE, &instance).await,
            None => Ok(()),
        }
    }

    /// PostgreSQL numbers its databases and tables afresh when it loads a dump.
    async fn instance(&mut self) -> Result<Option<String>> {
        if !self.is_shared {
            return Ok(None);
        }
        let select =
            "select oid || ' ' || 'settings'::regclass::oid from pg_database where datname = current_database()";
        Ok(self.first(query(select)).await?.map(|(instance,)| instance))
    }
}
