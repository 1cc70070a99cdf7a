//! One delivery to a table, in one transaction. The table itself is never dropped, so its views and grants stay.

use itertools::Itertools;
use puppi_core::columns::encoding::ReadColumn;
use puppi_core::declare::producer::WriteMode;
use puppi_core::declare::setting::Setting;
use puppi_core::fail_point::step;
use puppi_core::sql_text::identifier;
use puppi_core::state::place::{Content, Place};
use puppi_core::{AssetKey, Context, Error, Result};

use super::columns;
use super::encode::type_name;
use super::session::Session;
use super::turn::{self, LOCK};
use crate::Delivery;

/// Beside the table, it says what each destination last delivered. It commits with the rows, which the catalog cannot.
const RECEIPTS: &str = "puppi_deliveries";

/// PostgreSQL keeps this much of a name.
pub const NAME_BYTES: usize = 63;

/// The table `$1`, and whatever holds its rows: its partitions, or the tables behind a view.
pub(super) const PARTS: &str = "
    with recursive parts (part) as (
      select $1::regclass::oid
      union select inner_part from parts, lateral (
        select inhrelid from pg_inherits where inhparent = part
        union select refobjid from pg_rewrite rule join pg_depend on (classid, objid) = ('pg_rewrite'::regclass, rule.oid)
        where ev_class = part and refclassid = 'pg_class'::regclass) found (inner_part))";

pub(super) fn kept_name(name: &str) -> &str {
    &name[..name.floor_char_boundary(NAME_BYTES)]
}

/// Quoted.
pub(super) fn column_name(name: &str) -> String {
    identifier(kept_name(name))
}

pub struct PostgresDestination {
    pub url: Setting,
    pub schema: Option<String>,
    pub table: String,
    pub write: WriteMode,
    pub adds_columns: bool,
}

pub struct TableDelivery<'a> {
    pub(super) session: Session,
    pub(super) to: &'a PostgresDestination,
    key: &'a AssetKey,
    /// Quoted, with their schema.
    pub(super) table: String,
    receipts: String,
    /// Whether this delivery made the table or cleared it.
    pub(super) emptied: bool,
}

/// The table as a delivery finds it.
pub struct Found {
    pub place: Place,
    /// Its number, which a table that is made anew does not have.
    pub stamp: String,
    pub has_rows: bool,
}

/// The write that a table last got. With its time, it names one even among projects whose ids are the same.
#[derive(PartialEq)]
pub struct Receipt {
    pub asset: String,
    pub materialization: String,
    pub written_at: String,
}

impl<'a> TableDelivery<'a> {
    /// Waits for other deliveries to the table, and creates it with these columns if it is not there.
    /// `None` if it is not, and there are none to create it with.
    pub async fn begin(
        url: &str,
        to: &'a PostgresDestination,
        delivery: &Delivery<'a>,
        columns: &[ReadColumn],
    ) -> Result<Option<Self>> {
        if let Some(name) = columns.iter().map(|column| kept_name(&column.name)).duplicates().next() {
            let same = format!("two columns would be named \"{name}\"");
            return Err(Error::invalid(format!("{same}, since PostgreSQL keeps {NAME_BYTES} bytes of a name"))
                .hint("rename one in a model"));
        }
        let session = Session::begin(url, "read committed").await?;
        session.prepare_for_rows().await?;
        // The lock comes first, since the server would go on remembering that it had found no such table.
        turn::take(&session, &to.table, delivery).await?;
        let name = to.schema.iter().chain([&to.table]).map(|name| identifier(name)).join(".");
        let home = "coalesce((select relnamespace::regnamespace::text from pg_class where oid = to_regclass($1)),
                             nullif($2, ''), quote_ident(current_schema()), 'public')";
        let schema = to.schema.as_deref().map(identifier).unwrap_or_default();
        let schema: String = session.value(home, &[&name, &schema]).await?;
        let (table, receipts) = (format!("{schema}.{}", identifier(&to.table)), format!("{schema}.{RECEIPTS}"));
        let mut own = Self { session, to, key: delivery.key, table, receipts, emptied: false };
        if !own.exists(&own.table).await? {
            if columns.is_empty() {
                return Ok(None);
            }
            own.create(&schema, columns).await?;
        }
        Ok(Some(own))
    }

    async fn exists(&self, table: &str) -> Result<bool> {
        self.session.value("to_regclass($1) is not null", &[table]).await
    }

    async fn create(&mut self, schema: &str, columns: &[ReadColumn]) -> Result<()> {
        if self.session.value("to_regnamespace($1) is null", &[schema]).await? {
            self.session.fetch(LOCK, &[RECEIPTS]).await?;
            self.session.execute(&format!("create schema if not exists {schema}")).await?;
        }
        let mut parts = columns.iter().map(definition).collect_vec();
        if let WriteMode::Merge(key) = &self.to.write {
            parts.push(format!("primary key ({})", key.iter().map(|name| column_name(name)).join(", ")));
        }
        self.emptied = true;
        self.session.execute(&format!("create table {} ({})", self.table, parts.join(", "))).await
    }

    /// Adds those that the table lacks. Its readers then wait until the delivery ends.
    pub async fn add_columns(&self, columns: &[ReadColumn]) -> Result<()> {
        let there = columns::of_table(&self.session, &self.table).await?;
        let new = columns.iter().filter(|own| there.iter().all(|there| there.name != kept_name(&own.name)));
        match new.map(|column| format!("add column {}", definition(column))).join(", ") {
            none if none.is_empty() => Ok(()),
            additions => self.session.execute(&format!("alter table {} {additions}", self.table)).await,
        }
    }

    /// What the table last got from this destination; or else from `input` under another key, which it may have had.
    pub async fn receipt(&self, input: &AssetKey) -> Result<Option<Receipt>> {
        if self.emptied || !self.exists(&self.receipts).await? {
            return Ok(None);
        }
        let select = format!(
            "select asset, materialization, written_at from {} where target = $1 and (destination = $2 or asset = $3)
             order by destination = $2 desc limit 1",
            self.receipts
        );
        let mut found = self.session.fetch(&select, &[&self.to.table, self.key.as_str(), input.as_str()]).await?;
        Ok(found.pop().map(|row| Receipt { asset: row.get(0), materialization: row.get(1), written_at: row.get(2) }))
    }

    pub async fn look(&self) -> Result<Found> {
        let may_ask = "coalesce(has_function_privilege(to_regprocedure('pg_control_system()'), 'execute'), false)";
        let may_ask = self.session.value(may_ask, &[]).await?;
        let system = if may_ask { "(select system_identifier from pg_control_system())" } else { "null" };
        let select = format!(
            "select concat_ws('/', {system}, current_database(), relnamespace::regnamespace, relname), oid::text,
                    concat_ws(':', case when not (here <<= '127.0.0.0/8' or here = '::1') then host(here) end, current_setting('port')),
                    exists (select from {}) from inet_server_addr() here, pg_class where oid = $1::regclass",
            self.table
        );
        let row = self.session.row(&select, &[&self.table]).await?;
        Ok(Found { place: Place { name: row.get(0), server: row.get(2) }, stamp: row.get(1), has_rows: row.get(3) })
    }

    pub async fn count(&self) -> Result<u64> {
        self.count_where("true", &[]).await
    }

    /// How many of the table's rows are not those that puppi `left` there.
    pub async fn count_others(&self, left: &Content) -> Result<u64> {
        match &left.transaction {
            Some(own) => self.count_where("xmin <> $1::xid", &[&own.to_string()]).await,
            None => Ok(self.count().await?.saturating_sub(left.rows)),
        }
    }

    async fn count_where(&self, condition: &str, parameters: &[&str]) -> Result<u64> {
        let count = format!("count(*) from {} where {condition}", self.table);
        self.session.value(&count, parameters).await.map(|rows: i64| rows as u64)
    }

    /// The number that each row of this delivery carries. A view's rows have none, and a trigger's may have others.
    pub async fn transaction(&self) -> Result<Option<u64>> {
        let number =
            "(select txid_current() % 4294967296 from pg_class where oid = $1::regclass and relkind in ('r', 'p')
                       and not exists (select from pg_trigger where tgrelid = $1::regclass and not tgisinternal))";
        Ok(self.session.value::<Option<i64>>(number, &[&self.table]).await?.map(|number| number as u64))
    }

    /// Whether the table has the rows that puppi `left` there, and no others.
    pub async fn has_only(&self, left: &Content) -> Result<bool> {
        if self.count().await? != left.rows {
            return Ok(false);
        }
        let Some(sum) = left.transaction_sum else { return Ok(true) };
        let found = format!("(select coalesce(sum(xmin::text::bigint), 0) % 18446744073709551616 from {})", self.table);
        self.session.value(&format!("{found} = $1::numeric"), &[&sum.to_string()]).await
    }

    /// Commits the rows together with `receipt`. Older receipts for what it replaces no longer hold.
    pub async fn commit(self, receipt: Option<Receipt>, delivery: &Delivery<'_>) -> Result<()> {
        let (receipts, table, key) = (&self.receipts, &self.to.table, self.key.as_str());
        if self.exists(receipts).await? {
            let (emptied, input) = (self.emptied, receipt.as_ref().map_or("", |receipt| &receipt.asset));
            let delete =
                format!("delete from {receipts} where target = $1 and ({emptied} or destination = $2 or asset = $3)");
            self.session.fetch(&delete, &[table, key, input]).await?;
        } else if receipt.is_some() {
            self.session.fetch(LOCK, &[RECEIPTS]).await?;
            let columns = "target text, destination text, asset text not null, materialization text not null,
                           written_at text not null, primary key (target, destination)";
            self.session.execute(&format!("create table if not exists {receipts} ({columns})")).await?;
        }
        if let Some(Receipt { asset, materialization, written_at }) = &receipt {
            let insert = format!("insert into {receipts} values ($1, $2, $3, $4, $5)");
            self.session.fetch(&insert, &[table, key, asset, materialization, written_at]).await?;
        }
        turn::confirm(&self.session, delivery).await?;
        step("deliver.commit").context("cannot deliver")?;
        self.session.execute("commit").await
    }

    /// Ends a transaction that only looked, so that a pooler can use its session again.
    pub async fn leave(self) -> Result<()> {
        self.session.execute("rollback").await
    }
}

fn definition(column: &ReadColumn) -> String {
    format!("{} {}", column_name(&column.name), type_name(column.encoding))
}
