//! Taking rows out of a destination's table, and out of no other.

use itertools::Itertools;
use puppi_core::{Error, Result};
use puppi_table::{Progress, Table};

use super::rows::INCOMING;
use super::table::{PARTS, TableDelivery, column_name};

/// Each table whose foreign key passes on a delete from `$1`, and whether it is part of `$1`. Then how many of its rows
/// this transaction has deleted or changed, which is null if the server does not count them.
const FOLLOWERS: &str = "
    , followers (follower) as (
      select conrelid from pg_constraint where contype = 'f' and confdeltype in ('c', 'n', 'd') and confrelid in (table parts))
    select follower::regclass::text, follower in (table parts),
           case when current_setting('track_counts')::boolean
             then pg_stat_get_xact_tuples_deleted(follower) + pg_stat_get_xact_tuples_updated(follower) end
    from followers group by follower order by follower";

impl TableDelivery<'_> {
    /// `truncate` would hold readers up, and show some of them an empty table.
    pub async fn clear(&mut self) -> Result<()> {
        self.emptied = true;
        self.delete(None).await.map(drop)
    }

    /// Removes the rows whose key one of `earlier` has, and `latest` has not. Gives their number.
    pub async fn remove_keys(&self, key: &[String], earlier: &[Table], latest: &Table) -> Result<u64> {
        let names = key.iter().map(|name| column_name(name)).join(", ");
        for (keys, tables) in [("puppi_earlier", earlier), ("puppi_latest", std::slice::from_ref(latest))] {
            let create =
                format!("create temp table {keys} on commit drop as select {names} from {} limit 0", self.table);
            self.session.execute(&create).await?;
            for table in
                tables.iter().map(|table| table.project(key)).filter(|table| table.columns().len() == key.len())
            {
                let routes = self.routes(table.columns()).await?;
                let converted = self.stage(&routes, &table, 0..table.rows(), &Progress::default()).await?;
                self.drain(&format!("insert into pg_temp.{keys} select {converted} from {INCOMING}")).await?;
            }
        }
        self.delete(Some(format!("({names}) in (table pg_temp.puppi_earlier except table pg_temp.puppi_latest)"))).await
    }

    /// After [`Self::remove_keys`], the rows whose key `latest` has not.
    pub async fn count_unpublished(&self, key: &[String]) -> Result<u64> {
        let same =
            key.iter().map(|name| column_name(name)).map(|name| format!("own.{name} = latest.{name}")).join(" and ");
        let lacking = format!("not exists (select from pg_temp.puppi_latest latest where {same})");
        let count = format!("(select count(*) from {} own where {lacking})", self.table);
        Ok(self.session.value::<i64>(&count, &[]).await? as u64)
    }

    /// With no condition, every row. If that touches other rows, it fails, and so is undone.
    async fn delete(&self, condition: Option<String>) -> Result<u64> {
        let (table, followers) = (&self.table, format!("{PARTS} {FOLLOWERS}"));
        let delete = format!("delete from {table} where {}", condition.as_deref().unwrap_or("true"));
        let before = self.session.fetch(&followers, &[table]).await?;
        let deleted = self.session.change(&delete).await?;
        let mut own = 0;
        for (before, after) in before.iter().zip(self.session.fetch(&followers, &[table]).await?) {
            let counts: Option<(i64, i64)> = Option::zip(before.get(2), after.get(2));
            let touched = counts.map_or(deleted, |(before, after)| (after - before) as u64);
            let (other, is_itself): (String, bool) = (after.get(0), after.get(1));
            own += if is_itself { touched } else { 0 };
            if own > deleted || !is_itself && touched > 0 {
                return Err(Error::failed(format!(
                    "deleting rows of {table} would delete or change rows of {other}, whose foreign key follows them"
                ))
                .hint(match condition {
                    None => "with write: \"merge\" and a `primaryKey`, rows are updated in place",
                    Some(_) => "remove the rows that refer to them first",
                }));
            }
        }
        Ok(deleted)
    }
}
