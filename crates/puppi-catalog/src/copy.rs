//! Copying one catalog's history into another, row for row.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use puppi_core::{Context, Digest, Result};
use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query};

use crate::Transaction;
use crate::records::DAMAGED;

/// Each table with its columns of numbers and of text, after those that it refers to.
const TABLES: &[(&str, &[&str], &[&str])] = &[
    ("code", &[], &["digest", "bundle"]),
    ("deployments", &["id", "assets"], &["created_at", "created_by", "json"]),
    ("activations", &["id", "deployment", "commit_id"], &["environment", "activated_at", "activated_by"]),
    ("runs", &["id", "cancelled"], &["owner", "json"]),
    ("attempts", &["run", "place", "number"], &["json"]),
    ("logs", &["id", "run"], &["json"]),
    ("commits", &["id"], &["environment", "committed_at", "committed_by"]),
    ("files", &["added_by"], &["id", "asset", "bytes_digest", "json"]),
    ("materializations", &["id", "parent", "removed"], &["asset", "status", "json", "changes", "listing", "origins"]),
    ("statuses", &["materialization"], &["environment", "asset", "json"]),
    ("refs", &["held", "materialization", "moved_in"], &["environment", "asset"]),
    ("inboxes", &[], &["environment", "asset", "json"]),
    ("failures", &[], &["environment", "asset", "json"]),
    ("events", &["id", "commit_id"], &["environment", "asset", "happened_at", "caused_by", "json"]),
    ("ticks", &[], &["asset", "json"]),
    ("outbox", &["id"], &["created_at", "claimed_until", "json"]),
    ("places", &[], &["name", "server", "json"]),
    ("writers", &["adopted"], &["name"]),
];
const ROWS_AT_ONCE: usize = 50;

#[derive(Serialize)]
struct Values(Vec<Option<i64>>, Vec<Option<String>>);

impl Values {
    fn of(row: &AnyRow, numbers: usize) -> Result<Self> {
        let texts = (numbers..row.len()).map(|column| row.try_get(column)).try_collect();
        Ok(Self(
            (0..numbers).map(|column| row.try_get(column)).try_collect().context(DAMAGED)?,
            texts.context(DAMAGED)?,
        ))
    }
}

impl Transaction {
    /// Removes the whole history.
    pub async fn clear(&mut self) -> Result<()> {
        for (table, ..) in TABLES.iter().rev() {
            self.execute(query(AssertSqlSafe(format!("delete from {table}")))).await?;
        }
        Ok(())
    }

    /// Fingerprints the whole history, and adds it to `target` if there is one.
    pub async fn copy(&mut self, mut target: Option<&mut Transaction>) -> Result<Digest> {
        // A sum, since two databases give the rows in different orders.
        let mut sum = 0_u128;
        for (table, numbers, texts) in TABLES {
            let (columns, width) = ([*numbers, *texts].concat().join(", "), numbers.len() + texts.len());
            let select = query(AssertSqlSafe(format!("select {columns} from {table}")));
            let mut pages =
                select.fetch(&mut *self.inner).try_chunks(ROWS_AT_ONCE).map_err(|failure| failure.1).boxed();
            while let Some(page) = self.backend.call(pages.try_next()).await? {
                let page: Vec<_> = page.iter().map(|row| Values::of(row, numbers.len())).try_collect()?;
                sum = page.iter().fold(sum, |sum, row| sum.wrapping_add(Digest::of_value(&(table, row)).0));
                let Some(target) = target.as_deref_mut() else { continue };
                let places =
                    |row| format!("({})", (1..=width).map(|column| format!("${}", row * width + column)).join(", "));
                let insert =
                    format!("insert into {table} ({columns}) values {}", (0..page.len()).map(places).join(", "));
                let bound = page.into_iter().fold(query(AssertSqlSafe(insert)), |insert, Values(numbers, texts)| {
                    texts
                        .into_iter()
                        .fold(numbers.into_iter().fold(insert, |insert, value| insert.bind(value)), |insert, value| {
                            insert.bind(value)
                        })
                });
                target.execute(bound).await?;
            }
        }
        Ok(Digest(sum))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_column_of_the_history_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        let actor = crate::Actor { environment: Default::default(), user: "tester".into() };
        let catalog = crate::Catalog::open(&folder.path().join("catalog.db"), actor).await.unwrap();
        let all = "select t.name || '.' || c.name from sqlite_master t, pragma_table_info(t.name) c
                   where t.type = 'table' and t.name not in ('format', 'settings', 'leases', 'pins', 'asset_locks')";
        let stored = catalog.read().await.unwrap().all::<(String,)>(query(all)).await.unwrap();
        let copied = TABLES.iter().flat_map(|(table, numbers, texts)| {
            numbers.iter().chain(*texts).map(move |name| (format!("{table}.{name}"),))
        });
        assert_eq!(stored.into_iter().sorted().collect_vec(), copied.sorted().collect_vec());
    }
}
