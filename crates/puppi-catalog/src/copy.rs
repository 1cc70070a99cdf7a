//! Copying one catalog's history into another, row for row.

use itertools::Itertools;
use puppi_core::{Digest, Result};

use crate::Transaction;
use crate::statement::{Cell, Statement, query};

/// Each table with its columns of numbers and of text, after those that it refers to.
const TABLES: &[(&str, &[&str], &[&str])] = &[
    ("code", &[], &["digest", "bundle"]),
    ("deployments", &["id", "assets"], &["environment", "created_at", "created_by", "json"]),
    ("activations", &["id", "deployment", "commit_id"], &["environment", "activated_at", "activated_by"]),
    ("runs", &["id", "cancelled"], &["environment", "owner", "json"]),
    ("attempts", &["run", "place", "number"], &["json"]),
    ("logs", &["id", "run"], &["json"]),
    ("commits", &["id"], &["environment", "committed_at", "committed_by"]),
    ("files", &["added_by"], &["id", "asset", "bytes_digest", "json"]),
    (
        "materializations",
        &["id", "parent", "removed"],
        &["environment", "asset", "status", "json", "changes", "listing", "origins"],
    ),
    ("statuses", &["materialization"], &["environment", "asset", "json"]),
    ("profiles", &["materialization"], &["asset", "json"]),
    ("refs", &["held", "materialization", "moved_in"], &["environment", "asset", "part"]),
    ("partitions", &["starts", "ends", "materialization", "moved_in"], &["environment", "asset"]),
    ("inboxes", &[], &["environment", "asset", "json"]),
    ("failures", &[], &["environment", "asset", "json"]),
    ("events", &["id", "commit_id"], &["environment", "asset", "happened_at", "caused_by", "json"]),
    (
        "environments",
        &["commit_id", "sees", "parent_deployment", "prod_deployment"],
        &["name", "parent", "created_at", "created_by"],
    ),
    ("promotions", &["commit_id"], &["json"]),
    ("ticks", &[], &["asset", "json"]),
    ("outbox", &["id"], &["environment", "created_at", "claimed_until", "json"]),
    ("places", &[], &["name", "server", "json"]),
    ("writers", &["adopted"], &["name"]),
];

impl Transaction {
    /// Removes the whole history.
    pub async fn clear(&mut self) -> Result<()> {
        for (table, ..) in TABLES.iter().rev() {
            self.execute(query(format!("delete from {table}"))).await?;
        }
        Ok(())
    }

    /// Fingerprints the whole history, and adds it to `target` if there is one.
    pub async fn copy(&mut self, mut target: Option<&mut Transaction>) -> Result<Digest> {
        // A sum, since two databases give the rows in different orders.
        let mut sum = 0_u128;
        for (table, numbers, texts) in TABLES {
            let (columns, width) = ([*numbers, *texts].concat().join(", "), numbers.len() + texts.len());
            let mut place = 0;
            while let page @ [_, ..] = &mut self.inner.page(table, &columns, &mut place).await?[..] {
                // SQLite gives a null no type, and PostgreSQL needs one.
                for cell in page.iter_mut().flat_map(|row| &mut row[..numbers.len()]) {
                    if let Cell::Text(None) = cell {
                        *cell = Cell::Number(None);
                    }
                }
                let digests = page.iter().map(|row| Digest::of_value(&(table, row.split_at(numbers.len()))));
                sum = digests.fold(sum, |sum, digest| sum.wrapping_add(digest.0));
                let Some(target) = target.as_deref_mut() else { continue };
                let places =
                    |row| format!("({})", (1..=width).map(|column| format!("${}", row * width + column)).join(", "));
                let insert =
                    format!("insert into {table} ({columns}) values {}", (0..page.len()).map(places).join(", "));
                target.execute(Statement { values: page.concat(), ..query(insert) }).await?;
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
                   where t.type = 'table' and t.name not in ('format', 'settings', 'leases', 'pins', 'asset_locks', 'tokens')";
        let stored = catalog.read().await.unwrap().all::<(String,)>(query(all)).await.unwrap();
        let copied = TABLES.iter().flat_map(|(table, numbers, texts)| {
            numbers.iter().chain(*texts).map(move |name| (format!("{table}.{name}"),))
        });
        assert_eq!(stored.into_iter().sorted().collect_vec(), copied.sorted().collect_vec());
    }
}
