//! Taking rows out of a destination's table, and out of no other.

use itertools::Itertools;
use puppi_core::sql_text::identifier;
use puppi_core::{Error, Result};
use puppi_table::{Progress, Table};

use super::table::{INCOMING, TableDelivery};

/// The foreign keys by which a delete from the table `$1`, or from a part of it, changes other rows.
const FOLLOWERS: &str = "
    with recursive parts (part) as (select $1::regclass::oid union select inhrelid from pg_inherits join parts on inhparent = part)
    select conrelid::regclass::text, conrelid in (select part from parts),
           string_agg(quote_ident(theirs.attname), ', ' order by place), string_agg(quote_ident(ours.attname), ', ' order by place)
    from pg_constraint key, unnest(conkey, confkey) with ordinality pair (their_column, our_column, place), pg_attribute theirs, pg_attribute ours
    where contype = 'f' and confdeltype in ('c', 'n', 'd') and confrelid in (select part from parts)
      and (theirs.attrelid, theirs.attnum, ours.attrelid, ours.attnum) = (conrelid, their_column, confrelid, our_column)
    group by key.oid, conrelid";

impl TableDelivery<'_> {
    /// `truncate` would hold readers up, and show some of them an empty table.
    pub async fn clear(&mut self) -> Result<()> {
        self.emptied = true;
        self.delete(None).await.map(drop)
    }

    /// Removes the rows whose key one of `earlier` has, and `latest` has not. Gives their number.
    pub async fn remove_keys(&mut self, key: &[String], earlier: &[Table], latest: &Table) -> Result<u64> {
        let names = key.iter().map(|name| identifier(name)).join(", ");
        for (keys, tables) in [("puppi_earlier", earlier), ("puppi_latest", std::slice::from_ref(latest))] {
            let create = format!("create table pg_temp.{keys} as select {names} from {} limit 0", self.table);
            self.server.execute(create).await?;
            for table in
                tables.iter().map(|table| table.project(key)).filter(|table| table.columns().len() == key.len())
            {
                let routes = self.routes(table.columns()).await?;
                let converted = self.stage(&routes, &table, 0..table.rows(), &Progress::default()).await?;
                let keep =
                    format!("insert into pg_temp.{keys} select {converted} from {INCOMING}; drop table {INCOMING}");
                self.server.execute(keep).await?;
            }
        }
        self.delete(Some(format!("({names}) in (table pg_temp.puppi_earlier except table pg_temp.puppi_latest)"))).await
    }

    /// With no condition, every row.
    async fn delete(&mut self, condition: Option<String>) -> Result<u64> {
        let table = self.table.clone();
        let doomed = format!("{table} where {}", condition.as_deref().unwrap_or("true"));
        let followers = self.server.fetch::<(String, bool, String, String)>(FOLLOWERS, &[&table]).await?;
        for (other, _, theirs, ours) in followers.iter().filter(|(_, is_itself, ..)| !is_itself || condition.is_some())
        {
            // Readers go on, and no new row can come to refer to the table.
            self.server.execute(format!("lock table {table} in exclusive mode")).await?;
            let refers = format!("exists (select from {other} where ({theirs}) in (select {ours} from {doomed}))");
            if self
                .is(&format!("{refers} or row_security_active($1::text) and exists (select from {doomed})"), &[other])
                .await?
            {
                return Err(Error::failed(format!(
                    "deleting rows of {table} would delete or change rows of {other}, whose foreign key follows them"
                ))
                .hint(match condition {
                    None => "with write: \"merge\" and a `primaryKey`, rows are updated in place",
                    Some(_) => "remove the rows that refer to them first",
                }));
            }
        }
        self.server.change(format!("delete from {doomed}")).await
    }
}
